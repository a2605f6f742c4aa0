"""BRExIt: a best response to fixed opponents, by expert iteration with opponent models.

Search picks the learner's moves, and the network learns to imitate it. The variants differ in whether a second head
learns to predict the opponent, and in what search expects the opponent to do (Hernandez et al., 2023):

  exit        no head    the learner's own policy
  exit-omfs   a head     the learner's own policy; the head only shapes features
  brexit-oms  a head     that head
  brexit      a head     the opponent's true policy

An iteration is a generation: play games with search, train on a replay buffer, then test the bare network.
To try an idea, copy this file anywhere.
"""

from arena import heed_signals

heed_signals(__file__)  # so that Ctrl-C is safe during the slow imports too

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from arena.checks import BrexitScript, brexit_recipe
from arena.games import Games, game_seeds
from arena.judge import share_interval, write_csv
from arena.nn import ILLEGAL, Agent, Design, make_optimizer
from arena.play import NetworkPlayer, Player, duels, find, load_player, move_probabilities
from arena.run import CommonArgs, Run, launch, setting, usual
from arena.search import Search, cached, draw_moves, value_units
from arena.train import Apprentice, Examples, ReplayBuffer

LONGEST_STRETCH = 500  # moves; a longer game goes on in the next batch, so that one which never ends is learnt too


@dataclass
class Args(CommonArgs):
    # `usual` shows the main job's value. Other games get theirs from `brexit_recipe`, unless you edit the one here.
    # CommonArgs has the game and the run. The main job is Connect Four, with 800 games at once, for 500,000 steps
    # in all. Each opens with 0 to 14 random moves. Its network is 128 units wide, with 1 residual block.

    opponents: tuple[str, ...] = ()
    """the players to beat: runs, snapshots, random, mcts:200 or file.py:function; each game draws one"""
    variant: Literal["exit", "exit-omfs", "brexit-oms", "brexit"] = setting("brexit", fixed=True)
    """how opponents are modelled"""
    one_hot: bool = False
    """the head learns the move that was seen, instead of the opponent's whole distribution"""
    opponent_actions: Literal["argmax", "sample"] = "sample"
    """how opponents choose their moves"""
    target_winrate: float | None = setting(None, between=(0, 1))
    """stop once the bare network scores this against the opponents; a draw is half"""
    eval_games: int = setting(200, at_least=1, at_most=10**6)
    """games against each opponent after each generation"""

    # Search
    games_per_generation: int = setting(800, at_least=1, at_most=10**7)
    """games played between rounds of training"""
    simulations: int = setting(50, at_least=1, at_most=10**6)
    """simulations for each of the learner's moves"""
    c_puct: float = setting(2.0, above=0)
    """how strongly search follows the priors, against the values that it has found"""
    root_noise: float = setting(0.25, between=(0, 1))
    """the share of Dirichlet noise in the root's priors"""
    temperature_moves: int = usual(7, at_least=0)
    """for this many moves of a game the learner draws in proportion to visits; then it is greedy"""

    # Training
    buffer_size: int = usual(67_200, at_least=1, at_most=10**10, counts="positions")
    """positions kept for replay, of the learner and of the opponents each"""
    replay_ratio: float = setting(8, above=0, at_most=10_000)
    """positions trained on for each fresh one"""
    batch_size: int = setting(256, at_least=1, at_most=2**20, counts="rows")
    """positions in one step of training"""
    learning_rate: float = usual(0.006, above=0)
    """the optimiser's step size"""
    anneal_lr: bool = True
    """lower the learning rate in a straight line to 0"""
    optimizer: Literal["muon", "adam"] = setting("muon", fixed=True)
    """muon orthogonalises the steps of hidden matrices and uses Adam for the rest"""


def make_network(args: Args, run: Run) -> tuple[Agent, Any]:
    """The apprentice and its optimiser. `agent(obs, masks, seats)` gives a distribution over moves, and values."""
    model_outputs = 0 if args.variant == "exit" else run.spec.layout.choices  # the head that models the opponent
    design = Design(args.width, args.depth, args.network, extra_outputs=model_outputs)
    # Where a game plays the same flipped or turned, each weight is tied to its images: a position teaches them all.
    agent = Agent(run.spec, design, args.network, tie_mirror_images=True)
    agent.value_scale.mean[...], agent.value_scale.std[...] = value_units(run.spec)  # 0 and 1 for wins and losses
    run.prepare(agent)
    # Muon's steps do not shrink with the gradient, so its matrices decay.
    return agent, make_optimizer(agent, args.optimizer, args.learning_rate, momentum=0.9, weight_decay=0.1)


def heads(agent: Agent, obs: Tensor, masks: Tensor, seats: Tensor) -> tuple[Tensor, Tensor]:
    """Log-probabilities [batch, head, action], the policy's first and the opponent model's last, and values [batch]."""
    outputs, values = agent.outputs(obs, seats)
    logits = torch.where(masks[:, None], outputs.unflatten(1, (-1, masks.shape[1])), ILLEGAL)
    return logits.log_softmax(2), values


@torch.inference_mode()
def judge_leaves(
    args: Args,
    agent: Agent,
    opponents: list[Player],
    obs: np.ndarray,
    masks: np.ndarray,
    seats: np.ndarray,
    pairings: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Priors and values for the search, where the variants differ. A pairing is seats × the opponent + our seat."""
    log_probs, values = heads(agent, *agent.tensors(obs, masks, seats))
    probs = log_probs.exp().cpu().numpy()
    teams = np.array(agent.spec.teams)
    opponent_of, own_seat = divmod(pairings, len(teams))
    priors, theirs = probs[:, 0], teams[seats] != teams[own_seat]
    if args.variant == "brexit-oms":
        priors[theirs] = probs[theirs, -1]
    elif args.variant == "brexit":
        for index, opponent in enumerate(opponents):
            if (rows := theirs & (opponent_of == index)).any():
                priors[rows] = move_probabilities(opponent, obs[rows], masks[rows], seats[rows])
    return priors, values.cpu().numpy()


def play_games(
    args: Args,
    games: Games,
    live: np.ndarray,
    search: Search,
    agent: Agent,
    opponents: list[Player],
    rng: np.random.Generator,
) -> tuple[list[Examples], list[Examples]]:
    """Play the live games to their ends. Returns batches of the learner's positions, and of the opponents'."""
    teams = np.array(games.spec.teams)
    pairings = rng.integers(len(teams) * len(opponents), size=games.size)  # an opponent, and a seat for the learner
    opponent_of = pairings // len(teams)
    own_seat = teams[pairings % len(teams), None] == teams  # [game, seat]: it plays its partners' seats too
    evaluate = cached(partial(judge_leaves, args, agent, opponents), games.spec.layout.choices)
    earned = np.zeros(games.returns.shape)  # [game, seat]
    ours: list[Examples] = []
    theirs: list[Examples] = []
    turns = []
    while live.any() and len(ours) + len(theirs) // len(opponents) < LONGEST_STRETCH:
        # Opponents catch up first, so that one search serves every game.
        if (moving := live & (games.acting & ~own_seat).any(1)).any():
            for index, opponent in enumerate(opponents):
                if len((where := find(games.acting & (moving & (opponent_of == index))[:, None]))[0]):
                    games.actions[where] = opponent.act(games, where)
                    seen = games.obs[where], games.mask[where], where[1]
                    policy = games.actions[where] == np.arange(games.mask.shape[2])
                    if args.variant != "exit" and not args.one_hot:
                        policy = move_probabilities(opponent, *seen)
                    theirs.append(Examples(*seen, policy, np.zeros(len(policy))))
        else:
            moving, where = live, find(games.acting & live[:, None])
            visits, best_q = search.run(games.positions(where[0]), evaluate, args.root_noise, rng, pairings[live])
            ours.append(Examples(games.obs[where], games.mask[where], where[1], visits, best_q))
            turns.append((where, earned[where]))
            early = np.where(games.done, 0, games.lengths)[live] < args.temperature_moves
            games.actions[where] = draw_moves(visits, early.astype(float), rng)[:, None]

        games.step(moving)
        earned += games.rewards
        live = live & ~games.done

    for examples, (where, before) in zip(ours, turns, strict=True):
        results = earned[where] - before  # from this decision on; a game that goes on has none yet
        examples.values[:] = np.where(live[where[0]], examples.values, (results + examples.values) / 2)
    return ours, theirs


def brexit_loss(agent: Agent, ours: Examples, theirs: Examples | None) -> tuple[Tensor, dict[str, Tensor]]:
    """(policy + value) / sqrt(L) + L, with L the opponent model's cross-entropy; or policy + value without one."""
    log_probs, values = heads(agent, ours.obs, ours.masks, ours.seats)
    parts = {
        "policy_loss": -(ours.policies * log_probs[:, 0]).sum(1).mean(),
        "value_loss": ((values - ours.values) / agent.value_scale.std).square().mean(),
    }
    loss = parts["policy_loss"] + parts["value_loss"]
    if theirs is None:
        return loss, parts
    predicted = heads(agent, theirs.obs, theirs.masks, theirs.seats)[0][:, -1]
    parts["opponent_model_loss"] = model_loss = -(theirs.policies * predicted).sum(1).mean()
    # The root is a weight: the better the model, the more the rest counts. Its gradient would reward a worse model.
    return loss / model_loss.detach().clamp_min(1e-4).sqrt() + model_loss, parts


def take_step(args: Args, run: Run, apprentice: Apprentice, loss: Tensor) -> None:
    learning_rate = args.learning_rate * (1 - run.progress if args.anneal_lr else 1)  # progress goes from 0 to 1
    for group in apprentice.optimizer.param_groups:
        group["lr"] = learning_rate
    apprentice.optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(apprentice.agent.parameters(), 1.0)
    apprentice.optimizer.step()
    run.log("charts/learning_rate", learning_rate)


def train(args: Args, run: Run) -> None:
    modelling = args.variant != "exit"
    # A searched move costs many plain ones, which leaves that much more room for rating.
    apprentice = Apprentice(run, make_network, args.simulations / 8, args.opponents, args.games_per_generation)
    agent, notes, rng = apprentice.agent, apprentice.notes, run.rng
    # A buffer shows each position through a random one of the game's symmetries.
    own_buffer = run.keep("buffer", ReplayBuffer(run.spec, args.buffer_size, args.device))
    their_buffer = run.keep("opponents' buffer", ReplayBuffer(run.spec, args.buffer_size, args.device))
    sample = args.opponent_actions == "sample"
    opponents = [
        load_player(name, run.spec, args.network, seed=run.new_seed(), sample=sample, device=args.device)
        for name in args.opponents
    ]
    search = Search(run.spec, args.simulations, args.c_puct, args.seed + run.iteration, args.game_timeout)
    games = apprentice.host.open(args.num_envs)
    games.reset(game_seeds(args.num_envs, run.new_seed()), opening=(0, args.opening_moves))
    rows = notes.setdefault("winrates", [])
    write_csv(run.path / "winrates.csv", rows, ["generation", "games", "timesteps", "winrate"])

    if {"opponents", "opponent_actions"} & run.setup.changed:  # what was seen and scored says nothing of these
        their_buffer.added, notes["stale_rows"] = 0, len(rows)

    def scored() -> list[dict[str, Any]]:
        return [row for row in rows[notes.get("stale_rows", 0) :] if not np.isnan(row["winrate"])]

    def reached_target() -> bool:
        if args.target_winrate is None or not scored():
            return False
        return scored()[-1]["winrate"] >= args.target_winrate

    while run.continues() and not reached_target():  # an iteration is a generation
        # Play, from every seat, with search as the expert.
        fresh = moves = 0
        for first in range(0, args.games_per_generation, games.size):
            live = first + np.arange(games.size) < args.games_per_generation
            ours, theirs = play_games(args, games, live, search, agent, opponents, rng)
            for examples in ours:
                own_buffer.add(examples)
            for examples in theirs if modelling else ():
                their_buffer.add(examples)
            fresh += sum(len(examples.obs) for examples in ours)
            moves += sum(len(examples.obs) for examples in (*ours, *theirs))

        # The apprentice imitates the expert, and models the opponents.
        parts: dict[str, Tensor] = {}
        for _ in range(max(round(args.replay_ratio * fresh / args.batch_size), 1) if fresh else 0):
            observed = their_buffer.sample(args.batch_size, rng) if len(their_buffer) else None
            loss, parts = brexit_loss(agent, own_buffer.sample(args.batch_size, rng), observed)
            take_step(args, run, apprentice, loss)
        for name, part in parts.items():
            run.log(f"losses/{name}", part.item())
        run.require_finite(agent.is_finite())
        run.has_trained = len(own_buffer) > 0

        # The bare network, without search, plays each opponent.
        pairs, rounds = [(0, 1 + index) for index in range(len(opponents))], range(max(args.eval_games // 2, 1))
        players = [NetworkPlayer(agent), *opponents]
        scores, _ = duels(apprentice.host, players, pairs, rounds, run.new_seed())
        if not run.must_stop:  # or the match was cut short, and has no score
            run.log_scores("charts/winrate", scores)
        run.advance(moves)
        apprentice.publish(apprentice.snapshot())
        apprentice.rate()
        played = args.games_per_generation + (rows[-1]["games"] if rows else 0)
        row: dict[str, Any] = {"generation": run.iteration, "games": played, "timesteps": run.timesteps}
        row |= share_interval(scores.mean(), scores.size).columns("winrate")
        rows.append(row | dict(zip(args.opponents, scores.mean((0, 2)).tolist(), strict=True)))
        write_csv(run.path / "winrates.csv", rows)

    if scored():
        last = scored()[-1]
        verdict = "It reached the target" if reached_target() else "It stopped"
        score = share_interval(last["winrate"], 2 * max(args.eval_games // 2, 1) * len(opponents))
        run.summary.append(f"{verdict} after {last['games']:,} games, scoring {score:.3f} without search.")
    apprentice.rate(last=True)


def main(argv: Sequence[str] | None = None) -> None:
    launch(BrexitScript(__file__, __doc__, Args, brexit_recipe), train, argv)


if __name__ == "__main__":
    main()
