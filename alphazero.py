"""AlphaZero: a network learns from its own search, and the search from the better network.

Three kinds of process run side by side. Actors play the champion against itself, with search. The trainer teaches the
apprentice what the search found. The evaluator decides when the apprentice has become the next champion.

  An iteration:     a batch of games arrives and joins the replay buffer, and the apprentice takes a few steps.
  Every few:        the apprentice challenges the champion. If it wins, it joins the pool and the actors take it up.

Beside the paper: games open with random moves, the value target blends the result with the search's own values, the
search carries exact results up its tree, and Muon steps the hidden layers. Where moves are dear, a few simulations go
further by Gumbel search (Danihelka et al., 2022). To try an idea, copy this file anywhere.
"""

from arena import heed_signals

heed_signals(__file__)  # so that Ctrl-C is safe during the slow imports too

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from torch import Tensor, nn

from arena.checks import AlphaZeroScript, alphazero_recipe
from arena.games import Games, GameSpec, Host, game_seeds
from arena.nn import Agent, Design, agent_from_snapshot, make_optimizer
from arena.play import duels, find
from arena.run import AUTO, Actors, CommonArgs, Mailbox, Run, launch, setting, switch, usual
from arena.search import Search, SearchPlayer, Trees, cached, draw_moves, network_evaluator, value_units
from arena.train import Apprentice, Examples, ReplayBuffer
from arena_utils import Snapshot

LONGEST_STRETCH = 500  # moves; a longer game goes on in the next batch, so that one which never ends is learnt too


@dataclass
class Args(CommonArgs):
    # `usual` shows the main job's value. Other games get theirs from `alphazero_recipe`, unless you edit the one here.
    # CommonArgs has the game and the run. The main job is Connect Four, with 512 games at once, for 800,000 steps
    # in all. Each opens with 0 to 14 random moves. Its network is 128 units wide, with 1 residual block.

    # Self-play
    num_actors: int = setting(AUTO, at_least=1, at_most=1024, counts="processes")
    """processes that play, each with --num-envs games at once; by default one for each core, up to 8"""
    simulations: int = usual(32, at_least=1, at_most=10**6)
    """simulations for each move"""
    gumbel: bool | None = switch()
    """halve a sample of first moves until one is left, in place of noise; the default unless the game is compiled"""
    gumbel_moves: int = setting(8, at_least=2)
    """the size of that sample"""
    gumbel_scale: float = setting(0.1, above=0)
    """how far the values that it finds move the policy"""
    c_puct: float = setting(1.5, above=0)
    """how strongly search follows the priors, against the values that it has found"""
    root_noise: float = setting(0.25, between=(0, 1))
    """the share of Dirichlet noise in the root's priors"""
    temperature: float = setting(1.0, at_least=0)
    """a game's first moves are drawn in proportion to visits^(1 / temperature)"""
    temperature_moves: int = usual(7, at_least=0)
    """how many moves that is; later ones are greedy"""
    td_lambda: float = setting(0.8, between=(0, 1))
    """how far the value target looks ahead: 0 is the search's own value, and 1 the game's result"""

    # Training
    buffer_size: int = usual(500_000, at_least=1, at_most=10**10, counts="positions")
    """positions kept for replay"""
    warmup_positions: int = usual(4096, at_least=0)
    """positions in the buffer before training starts"""
    replay_ratio: float = usual(4.0, above=0, at_most=10_000)
    """positions trained on for each fresh one"""
    batch_size: int = usual(512, at_least=1, at_most=2**20, counts="rows")
    """positions in one step of training"""
    learning_rate: float = usual(0.006, above=0)
    """the optimiser's step size"""
    anneal_lr: bool = True
    """lower the learning rate in a straight line to 0"""
    vf_coef: float = setting(1.0, at_least=0)
    """the weight of the value loss"""
    optimizer: Literal["muon", "adam"] = setting("muon", fixed=True)
    """muon orthogonalises the steps of hidden matrices and uses Adam for the rest"""

    # Gating
    gating: bool | None = switch()
    """make the apprentice earn its promotion; off by default if the game is in Python"""
    win_ratio: float = setting(0.55, between=(0, 1))
    """the score against the champion that it must exceed"""
    gate_games: int = usual(256, at_least=1, at_most=10**6)
    """games in that match, which are searched with a quarter of the simulations"""
    iterations_per_challenge: int = usual(3, at_least=1)
    """batches of games that the trainer learns from between challenges"""


def make_network(args: Args, run: Run) -> tuple[Agent, Any]:
    """The apprentice and its optimiser. `agent(obs, masks, seats)` gives a distribution over moves, and values."""
    # Millions of Gumbel targets make a policy too sure of itself for the long searches of play, which flatten it.
    flattening = 2.5 if args.gumbel and run.spec.compiled else 1.0
    design = Design(args.width, args.depth, args.network, prior_temperature=flattening)
    # Where a game plays the same flipped or turned, each weight is tied to its images: a position teaches them all.
    agent = Agent(run.spec, design, args.network, tie_mirror_images=True)
    agent.value_scale.mean[...], agent.value_scale.std[...] = value_units(run.spec)  # 0 and 1 for wins and losses
    run.prepare(agent)
    # Muon's steps do not shrink with the gradient, so its matrices decay.
    return agent, make_optimizer(agent, args.optimizer, args.learning_rate, momentum=0.9, weight_decay=0.1)


def gumbel_search(args: Args, rng: np.random.Generator, trees: Trees) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sample moves without replacement, and halve them until one is left. Returns policies, values and those moves."""
    roots = trees.roots()  # arrays of [game, action]
    noise = rng.gumbel(size=roots.priors.shape)
    considered = min(args.gumbel_moves, args.simulations)
    rounds, unspent = max((considered - 1).bit_length(), 1), args.simulations
    left, scores = roots.playable, np.log(roots.priors + 1e-12) + noise
    for done in range(rounds):
        places = np.where(left, -scores, np.inf).argsort(1).argsort(1)  # 0 for the best
        left = left & (places < max(considered >> done, 2))
        # Every move that is left gets a visit while there are any, and odd visits go to the best.
        spent = min(max(unspent // (rounds - done), left.sum(1).max()), unspent)
        trees.simulate(spent, among=left / (1 + places))
        unspent -= spent
        roots = trees.roots()
        left = np.where((left & roots.playable).any(1, keepdims=True), left & roots.playable, roots.playable)

        # An untried move is taken to be as good as its position, which is judged by the network and the tried moves.
        weights, visits = roots.priors * (roots.visits > 0) + 1e-12, roots.visits.sum(1)
        value = (roots.value + visits * np.average(roots.q, 1, weights)) / (1 + visits)
        q = np.where(roots.visits > 0, roots.q, value[:, None])
        # The more a search has seen, the further its values move the priors.
        logits = np.log(roots.priors + 1e-12) + args.gumbel_scale * (50 + roots.visits.max(1, keepdims=True)) * q
        scores = logits + noise
    policies = np.exp(np.where(roots.playable, logits - logits.max(1, keepdims=True), -np.inf))
    policies /= policies.sum(1, keepdims=True)
    values = trees.as_returns((policies * roots.q).sum(1))
    return policies.astype(np.float32), values, np.where(left, scores, -np.inf).argmax(1)


def self_play(args: Args, games: Games, search: Search, champion: Agent, rng: np.random.Generator) -> Examples:
    """Play every game to its end, and return each position with the search's policy and what its mover then gains."""
    spec, live = games.spec, np.ones(games.size, bool)
    evaluate = cached(network_evaluator(champion), spec.layout.choices)
    plies: list[tuple] = []  # each with the games that moved, which moved greedily, and every seat's rewards
    while live.any() and len(plies) < LONGEST_STRETCH:
        where = find(games.acting & live[:, None])  # (games, seats)
        positions = games.positions(where[0])
        if args.gumbel:
            policies, values, moves = search.guide(positions, evaluate, partial(gumbel_search, args, rng))
        else:
            policies, values = search.run(positions, evaluate, args.root_noise, rng)
            temperature = np.full(len(values), args.temperature if len(plies) < args.temperature_moves else 0.0)
            moves = draw_moves(policies, temperature, rng)
        examples = Examples(games.obs[where], games.mask[where], where[1], policies, values)

        games.actions[where] = moves[:, None]
        games.step(live)
        plies.append((examples, where[0], moves == policies.argmax(1), games.rewards[where[0]]))
        live &= ~games.done  # a finished game has restarted, and waits for the next call

    # A result is the truth about one noisy game, and a search's value is a steadier guess. So the result is passed back
    # through the searches as in TD(lambda). What follows an exploring move says nothing of best play, and stops there.
    worth, teams = np.zeros(games.returns.shape), np.array(spec.teams)  # [game, seat]: what is still to be gained
    _, played_in, greedy, _ = plies[-1]
    greedy &= ~live[played_in]  # a game that goes on has no result to pass back
    for examples, played_in, greedy, rewards in reversed(plies):
        worth[played_in] += rewards
        examples.values[:] += args.td_lambda * greedy * (worth[played_in, examples.seats] - examples.values)
        worth[played_in, examples.seats] = examples.values
        if spec.constant_sum is not None:  # then one seat's value gives every seat's
            partners, values = teams[examples.seats, None] == teams, examples.values[:, None]
            worth[played_in] = np.where(partners, values, spec.constant_sum * spec.reward_gain - values)
    return Examples.join([examples for examples, *_ in plies])


def load_for_training(args: Args, snapshot: Snapshot) -> Agent:
    agent = agent_from_snapshot(snapshot, args.network).to(args.device)
    agent.design.prior_temperature = 1.0  # these searches improve on the policy as it is
    return agent


def actor(args: Args, spec: GameSpec, mailbox: Mailbox, seed: int) -> None:
    """Play batches of games for ever, each with the newest champion that has arrived."""
    games = Host(spec, args.num_envs, 0, args.game_timeout).open(args.num_envs)
    games.reset(game_seeds(args.num_envs, seed), opening=(0, args.opening_moves))
    search = Search(spec, args.simulations, args.c_puct, seed, args.game_timeout)
    rng, snapshot = np.random.default_rng(seed), None
    while True:
        snapshot = mailbox.newest(otherwise=snapshot)
        champion = load_for_training(args, snapshot)
        champion.precision = args.precision
        mailbox.send(self_play(args, games, search, champion, rng))  # this waits while the trainer is behind


def telling_scores(scores: np.ndarray) -> np.ndarray:
    """[start, seat] scores, less the starts that one seat won for both players: those test neither."""
    return scores[np.abs(scores[:, 0] - scores[:, 1]) < 1]


def evaluator(args: Args, spec: GameSpec, mailbox: Mailbox, seed: int) -> None:
    """Answer each (challenger, champion) with the challenger's scores: greedy play, varied starts, both seats."""
    host = Host(spec, min(args.gate_games, 1024), 0, args.game_timeout)
    search = Search(spec, max(args.simulations // 4, 1), args.c_puct, timeout=args.game_timeout)
    rng = np.random.default_rng(seed)
    while True:
        agents = [load_for_training(args, snapshot) for snapshot in mailbox.newest()]
        players = [SearchPlayer(agent, search) for agent in agents]
        rounds = range(max(args.gate_games // 2, 1))
        scores, played = duels(host, players, [(0, 1)], rounds, int(rng.integers(2**63)))
        _, distinct = np.unique(played.lines.reshape(-1, 2), axis=0, return_index=True)  # a repeat is no new evidence
        mailbox.send(telling_scores(scores[distinct, 0]))


def alphazero_loss(agent: Agent, batch: Examples) -> tuple[Tensor, Tensor]:
    """The policy's cross-entropy with the visits, and the value's squared error."""
    distribution, values = agent(batch.obs, batch.masks, batch.seats)  # logits [batch, 1, action], values [batch]
    policy_loss = -(batch.policies * distribution.logits[:, 0]).sum(1).mean()
    return policy_loss, ((values - batch.values) / agent.value_scale.std).square().mean()


def take_step(args: Args, run: Run, apprentice: Apprentice, loss: Tensor) -> None:
    learning_rate = args.learning_rate * (1 - run.progress if args.anneal_lr else 1)  # progress goes from 0 to 1
    for group in apprentice.optimizer.param_groups:
        group["lr"] = learning_rate
    apprentice.optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(apprentice.agent.parameters(), 1.0)
    apprentice.optimizer.step()
    run.log("charts/learning_rate", learning_rate)


def learn(args: Args, run: Run, apprentice: Apprentice, buffer: ReplayBuffer, fresh: int) -> None:
    """Train on `replay_ratio` positions for each fresh one, so that neither actors nor trainer run away."""
    owed = apprentice.notes.get("owed", 0) + args.replay_ratio * fresh
    steps, apprentice.notes["owed"] = divmod(owed, args.batch_size)
    # Early games are soon out of date, so the window grows with the run.
    window = max(run.timesteps // 3, args.warmup_positions, fresh)
    for _ in range(int(steps)):
        policy_loss, value_loss = alphazero_loss(apprentice.agent, buffer.sample(args.batch_size, run.rng, window))
        take_step(args, run, apprentice, policy_loss + args.vf_coef * value_loss)
    if steps:
        run.has_trained = apprentice.notes["has_trained"] = True
        run.require_finite(apprentice.agent.is_finite())
        run.log("losses/policy_loss", policy_loss.item())
        run.log("losses/value_loss", value_loss.item())


def train(args: Args, run: Run) -> None:
    # Its snapshots are the champions, and the untrained network is champion 0. A searched move costs many plain ones.
    apprentice = Apprentice(run, make_network, cost=args.simulations / 8)
    # The buffer shows each position through a random one of the game's symmetries.
    buffer = run.keep("buffer", ReplayBuffer(run.spec, args.buffer_size, args.device))
    run.has_trained = apprentice.notes.get("has_trained", apprentice.number > 0)
    processes, actors = Actors(run), [f"actor {index}" for index in range(args.num_actors)]
    for name in actors:
        processes.start(name, actor)
    if args.gating:
        processes.start("evaluator", evaluator)
    processes.send(actors, apprentice.newest())

    def challenge() -> Snapshot:
        challenger = apprentice.snapshot()
        apprentice.notes["challenged_at"] = run.iteration
        if args.gating:
            processes.send(["evaluator"], (challenger, apprentice.newest()))
        return challenger

    def settle(challenger: Snapshot, wait: bool) -> bool:
        """Promote the challenger if it has earned it. Returns whether its match is over."""
        if args.gating:
            if (scores := processes.receive(["evaluator"], lambda: wait and not run.must_stop)) is None:
                return False
            run.log_scores("gating/score", scores)
        if not args.gating or (scores.mean() if scores.size else 0.5) > args.win_ratio:
            apprentice.publish(challenger)
            processes.send(actors, challenger)
            run.log("gating/champion", apprentice.number)
        return True

    challenger = None
    while run.continues():
        if not (examples := processes.receive(actors, lambda: not run.signal and run.fraction_done() < 1)):
            continue
        buffer.add(examples)
        if len(buffer) >= args.warmup_positions:
            learn(args, run, apprentice, buffer, len(examples.obs))
        run.log("charts/buffer_size", len(buffer))
        run.log("charts/episodic_length", len(examples.obs) / args.num_envs)
        run.advance(len(examples.obs))

        due = run.iteration >= apprentice.notes.get("challenged_at", 0) + args.iterations_per_challenge
        if run.has_trained and due and not challenger:
            challenger = challenge()
        if challenger and settle(challenger, wait=False):
            challenger = None
        apprentice.rate()

    # The last weights get their match too.
    if challenger:
        settle(challenger, wait=True)
    if run.has_trained and apprentice.notes.get("challenged_at") != run.iteration and not run.must_stop:
        settle(challenge(), wait=True)
    apprentice.rate(last=True)
    if not apprentice.number:
        run.summary.append("Warning: no apprentice passed the gate, so the champion is the network that it began with.")


def main(argv: Sequence[str] | None = None) -> None:
    launch(AlphaZeroScript(__file__, __doc__, Args, alphazero_recipe), train, argv)


if __name__ == "__main__":
    main()
