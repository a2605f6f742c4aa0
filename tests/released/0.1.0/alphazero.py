"""AlphaZero: a network learns from its own search, and the search from the better network.

Three kinds of process run side by side. Actors play the champion against itself, with search. The trainer teaches the
apprentice what the search found. The evaluator decides when the apprentice has become the next champion.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from torch import Tensor

from arena.agent import Agent, agent_from_snapshot
from arena.apprentice import Apprentice
from arena.args import CommonArgs
from arena.cache import cached
from arena.colleagues import Colleagues, Mailbox
from arena.config import AUTO
from arena.defaults import alphazero_defaults
from arena.launch import configure
from arena.matches import duels
from arena.players import find
from arena.replay import Examples, ReplayBuffer
from arena.run import Run
from arena.search import Search, SearchPlayer, draw_moves, network_evaluator
from arena_envs.batch import Games
from arena_envs.errors import exits_cleanly
from arena_envs.host import Host, game_seeds
from arena_envs.spec import GameSpec
from arena_utils import Snapshot


@dataclass
class Args(CommonArgs):
    # Self-play
    num_actors: int = AUTO
    """processes that play; each has --num-envs games at once"""
    simulations: int = AUTO
    """simulations for each move"""
    c_puct: float = 1.5
    """how strongly search follows the priors, against the values that it has found"""
    root_noise: float = 0.25
    """the share of Dirichlet noise in the root's priors"""
    temperature: float = 1.0
    """a game's first moves are drawn in proportion to visits^(1 / temperature)"""
    temperature_moves: int = AUTO
    """how many moves that is; later ones are greedy"""
    td_lambda: float = 0.8
    """how far the value target looks ahead: 0 is the search's own value, and 1 the game's result"""

    # Training
    buffer_size: int = AUTO
    """positions kept for replay"""
    warmup_positions: int = AUTO
    """positions in the buffer before training starts"""
    replay_ratio: float = 4
    """positions trained on for each fresh one"""
    batch_size: int = AUTO
    """positions in one step of training"""
    learning_rate: float = 6e-3
    """the optimiser's step size"""
    anneal_lr: bool = True
    """lower the learning rate in a straight line to 0"""
    vf_coef: float = 1.0
    """the weight of the value loss"""
    optimizer: Literal["muon", "adam"] = "muon"
    """muon orthogonalises the steps of hidden matrices and uses Adam for the rest"""

    # Gating
    gating: bool = True
    """make the apprentice earn its promotion; without it, every challenger becomes champion"""
    win_ratio: float = 0.55
    """the score against the champion that it must exceed"""
    gate_games: int = AUTO
    """games in that match, which are searched with a quarter of the simulations"""
    iterations_per_challenge: int = 3
    """batches of games that the trainer learns from between challenges"""


def self_play(args: Args, games: Games, search: Search, champion: Agent, rng: np.random.Generator) -> Examples:
    """Play every game to its end, and return each position with its visit distribution and its worth to the mover."""
    evaluate, live = cached(network_evaluator(champion), games.spec.layout.choices), np.ones(games.size, bool)
    worth = np.zeros(games.size)  # to seat 0
    plies: list[tuple[Examples, np.ndarray, np.ndarray]] = []  # with the games that moved, and which moved greedily
    while live.any():
        where = find(games.acting & live[:, None])  # (games, seats)
        visits, values = search.run(games.positions(where[0]), evaluate, args.root_noise, rng)
        temperature = np.full(len(visits), args.temperature if len(plies) < args.temperature_moves else 0.0)
        moves = draw_moves(visits, temperature, rng)
        examples = Examples(games.obs[where], games.mask[where], where[1], visits, values)
        plies.append((examples, where[0], moves == visits.argmax(1)))

        games.actions[where] = moves[:, None]
        games.step(live)
        worth[games.done] = np.sign(games.returns[:, 0] - games.returns[:, 1])[games.done]
        live &= ~games.done  # a finished game has restarted, and waits for the next call

    # A result is the truth about one noisy game, and a search's value is a steadier guess. So the result is passed back
    # through the searches as in TD(lambda). What follows an exploring move says nothing of best play, and stops there.
    for examples, played_in, greedy in reversed(plies):
        side = 1 - 2 * examples.seats
        examples.values[:] += args.td_lambda * greedy * (side * worth[played_in] - examples.values)
        worth[played_in] = side * examples.values
    return Examples.join([examples for examples, _, _ in plies])


def actor(args: Args, spec: GameSpec, mailbox: Mailbox, seed: int) -> None:
    """Play batches of games for ever, each with the newest champion that has arrived."""
    games = Host(spec, args.num_envs, num_workers=0).open(args.num_envs)
    games.reset(game_seeds(args.num_envs, seed), (0, args.opening_moves))
    search, rng, snapshot = Search(spec, args.simulations, args.c_puct), np.random.default_rng(seed), None
    while True:
        snapshot = mailbox.newest(otherwise=snapshot)
        champion = agent_from_snapshot(snapshot, args.network).to(args.device)
        mailbox.send(self_play(args, games, search, champion, rng))  # this waits while the trainer is behind


def gate_score(scores: np.ndarray) -> float:
    """The mean of [start, seat] scores, less the starts that one seat won for both players: those test neither."""
    telling = scores[np.abs(scores[:, 0] - scores[:, 1]) < 1]
    return float(telling.mean()) if len(telling) else 0.5


def evaluator(args: Args, spec: GameSpec, mailbox: Mailbox, seed: int) -> None:
    """Answer each (challenger, champion) with the challenger's score: greedy play, varied starts, both seats."""
    host, search = Host(spec, args.gate_games, num_workers=0), Search(spec, max(args.simulations // 4, 1), args.c_puct)
    rng = np.random.default_rng(seed)
    while True:
        agents = [agent_from_snapshot(snapshot, args.network).to(args.device) for snapshot in mailbox.newest()]
        players = [SearchPlayer(agent, search) for agent in agents]
        scores, _ = duels(host, players, [(0, 1)], range(max(args.gate_games // 2, 1)), int(rng.integers(2**63)))
        mailbox.send(gate_score(scores[:, 0]))


def alphazero_loss(agent: Agent, batch: Examples) -> tuple[Tensor, Tensor]:
    """The policy's cross-entropy with the visits, and the value's squared error."""
    distribution, values = agent(batch.obs, batch.masks, batch.seats)  # logits [batch, 1, action], values [batch]
    policy_loss = -(batch.policies * distribution.logits[:, 0]).sum(1).mean()
    return policy_loss, (values - batch.values).square().mean()


def learn(args: Args, run: Run, apprentice: Apprentice, buffer: ReplayBuffer, fresh: int) -> None:
    """Train on `replay_ratio` positions for each fresh one, so that neither actors nor trainer run away."""
    owed = apprentice.notes.get("owed", 0) + args.replay_ratio * fresh
    steps, apprentice.notes["owed"] = divmod(owed, args.batch_size)
    # Early games are soon out of date, so the window grows with the run.
    window = max(run.timesteps // 3, args.warmup_positions, fresh)
    for _ in range(int(steps)):
        policy_loss, value_loss = alphazero_loss(apprentice.agent, buffer.sample(args.batch_size, run.rng, window))
        apprentice.step(policy_loss + args.vf_coef * value_loss)
    if steps:
        run.require_finite(apprentice.agent.is_finite())
        run.log("losses/policy_loss", policy_loss.item())
        run.log("losses/value_loss", value_loss.item())


def train(args: Args, run: Run, colleagues: Colleagues) -> None:
    apprentice = Apprentice(run)  # its snapshots are the champions, and the untrained network is champion 0
    buffer = run.keep("buffer", ReplayBuffer(run.spec, args.buffer_size, args.device))
    actors = [f"actor {index}" for index in range(args.num_actors)]
    for name in actors:
        colleagues.start(name, actor)
    if args.gating:
        colleagues.start("evaluator", evaluator)
    colleagues.send(actors, apprentice.newest())

    def challenge() -> Snapshot:
        challenger = apprentice.snapshot()
        apprentice.notes["challenged_at"] = run.iteration
        if args.gating:
            colleagues.send(["evaluator"], (challenger, apprentice.newest()))
        return challenger

    def settle(challenger: Snapshot, wait: bool) -> bool:
        """Promote the challenger if it has earned it. Returns whether its match is over."""
        if args.gating:
            if (score := colleagues.receive(["evaluator"], lambda: wait and not run.signal)) is None:
                return False
            run.log("gating/score", score)
        if not args.gating or score > args.win_ratio:
            apprentice.publish(challenger)
            colleagues.send(actors, challenger)
            run.log("gating/champion", apprentice.number)
        return True

    challenger = None
    while run.continues():
        if not (examples := colleagues.receive(actors, lambda: not run.signal and run.fraction_done() < 1)):
            continue
        buffer.add(examples)
        if warm := len(buffer) >= args.warmup_positions:
            learn(args, run, apprentice, buffer, len(examples.obs))
        run.log("charts/buffer_size", len(buffer))
        run.log("charts/episodic_length", len(examples.obs) / args.num_envs)
        run.advance(len(examples.obs))

        due = run.iteration >= apprentice.notes.get("challenged_at", 0) + args.iterations_per_challenge
        if warm and due and not challenger:
            challenger = challenge()
        if challenger and settle(challenger, wait=False):
            challenger = None
        apprentice.rate()

    # The last weights get their match too.
    if challenger:
        settle(challenger, wait=True)
    if (
        not run.signal
        and len(buffer) >= args.warmup_positions
        and apprentice.notes.get("challenged_at") != run.iteration
    ):
        settle(challenge(), wait=True)
    apprentice.rate(last=True)


@exits_cleanly
def main(argv: Sequence[str] | None = None) -> None:
    setup = configure("alphazero", Args, alphazero_defaults, argv, __doc__)
    with Run(setup) as run, Colleagues(run) as colleagues:
        train(setup.args, run, colleagues)


if __name__ == "__main__":
    main()
