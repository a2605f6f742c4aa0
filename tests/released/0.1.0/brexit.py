"""BRExIt: a best response to fixed opponents, by expert iteration with opponent models.

Search picks the learner's moves, and the network learns to imitate it. The variants differ in whether a second head
learns to predict the opponent, and in what search expects the opponent to do (Hernandez et al., 2023):

  exit        no head    the learner's own policy
  exit-omfs   a head     the learner's own policy; the head only shapes features
  brexit-oms  a head     that head
  brexit      a head     the opponent's true policy
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from arena.agent import Agent
from arena.apprentice import Apprentice
from arena.args import CommonArgs
from arena.cache import cached
from arena.config import AUTO
from arena.defaults import brexit_defaults
from arena.distributions import ILLEGAL
from arena.launch import configure
from arena.loading import load_player
from arena.matches import duels
from arena.players import NetworkPlayer, Player, find, move_probabilities
from arena.replay import Examples, ReplayBuffer
from arena.run import Run
from arena.search import Search, draw_moves
from arena.tables import write_csv
from arena_envs.batch import Games
from arena_envs.errors import exits_cleanly
from arena_envs.host import game_seeds


@dataclass
class Args(CommonArgs):
    opponents: tuple[str, ...] = ()
    """the players to beat: runs, snapshots, random, mcts:200 or file.py:function; each game draws one"""
    variant: Literal["exit", "exit-omfs", "brexit-oms", "brexit"] = "brexit"
    """how opponents are modelled"""
    one_hot: bool = False
    """the head learns the move that was seen, instead of the opponent's whole distribution"""
    opponent_actions: Literal["argmax", "sample"] = "sample"
    """how opponents choose their moves"""
    target_winrate: float | None = None
    """stop once the bare network scores this against the opponents; a draw is half"""
    eval_games: int = 200
    """games against each opponent after each generation"""

    # Search
    games_per_generation: int = 800
    """games played between rounds of training"""
    simulations: int = 50
    """simulations for each of the learner's moves"""
    c_puct: float = 2.0
    """how strongly search follows the priors, against the values that it has found"""
    root_noise: float = 0.25
    """the share of Dirichlet noise in the root's priors"""
    temperature_moves: int = AUTO
    """for this many moves of a game the learner draws in proportion to visits; then it is greedy"""

    # Training
    buffer_size: int = AUTO
    """positions kept for replay, of the learner and of the opponents each"""
    replay_ratio: float = 8
    """positions trained on for each fresh one"""
    batch_size: int = 256
    """positions in one step of training"""
    learning_rate: float = 6e-3
    """the optimiser's step size"""
    anneal_lr: bool = True
    """lower the learning rate in a straight line to 0"""
    optimizer: Literal["muon", "adam"] = "muon"
    """muon orthogonalises the steps of hidden matrices and uses Adam for the rest"""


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
    """Priors and values for the search. This is where the variants differ."""
    log_probs, values = heads(agent, *agent.tensors(obs, masks, seats))
    probs = log_probs.exp().cpu().numpy()
    opponent_of, own_seat = divmod(pairings, 2)
    priors, theirs = probs[:, 0], seats != own_seat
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
) -> tuple[Examples, list[Examples]]:
    """Play the live games to their ends. Returns the learner's positions, and batches of the opponents'."""
    pairings = rng.integers(2 * len(opponents), size=games.size)  # each is an opponent and a seat for the learner
    opponent_of, own_seat = pairings // 2, pairings[:, None] % 2 == np.arange(2)  # [game], [game, seat]
    evaluate = cached(partial(judge_leaves, args, agent, opponents), games.spec.layout.choices)
    results = np.zeros(games.size)
    ours, theirs, played_in = [], [], []
    while live.any():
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
            played_in.append(where[0])
            early = np.where(games.done, 0, games.lengths)[live] < args.temperature_moves
            games.actions[where] = draw_moves(visits, early.astype(float), rng)[:, None]

        games.step(moving)
        results[games.done] = np.sign(games.returns[own_seat] - games.returns[~own_seat])[games.done]
        live = live & ~games.done

    examples = Examples.join(ours)
    return examples._replace(values=(results[np.concatenate(played_in)] + examples.values) / 2), theirs


def brexit_loss(agent: Agent, ours: Examples, theirs: Examples | None) -> tuple[Tensor, dict[str, Tensor]]:
    """(policy + value) / sqrt(L) + L, with L the opponent model's cross-entropy; or policy + value without one."""
    log_probs, values = heads(agent, ours.obs, ours.masks, ours.seats)
    parts = {
        "policy_loss": -(ours.policies * log_probs[:, 0]).sum(1).mean(),
        "value_loss": (values - ours.values).square().mean(),
    }
    loss = parts["policy_loss"] + parts["value_loss"]
    if theirs is None:
        return loss, parts
    predicted = heads(agent, theirs.obs, theirs.masks, theirs.seats)[0][:, -1]
    parts["opponent_model_loss"] = model_loss = -(theirs.policies * predicted).sum(1).mean()
    # The root is a weight: the better the model, the more the rest counts. Its gradient would reward a worse model.
    return loss / model_loss.detach().clamp_min(1e-4).sqrt() + model_loss, parts


def train(args: Args, run: Run) -> None:
    modelling = args.variant != "exit"
    apprentice = Apprentice(run, extra_outputs=run.spec.layout.choices * modelling)
    agent, notes, rng = apprentice.agent, apprentice.notes, run.rng
    own_buffer = run.keep("buffer", ReplayBuffer(run.spec, args.buffer_size, args.device))
    their_buffer = run.keep("opponents' buffer", ReplayBuffer(run.spec, args.buffer_size, args.device))
    sample = args.opponent_actions == "sample"
    opponents = [
        load_player(name, run.spec, args.network, seed=run.new_seed(), sample=sample, device=args.device)
        for name in args.opponents
    ]
    search, games = Search(run.spec, args.simulations, args.c_puct), apprentice.host.open(args.num_envs)
    games.reset(game_seeds(args.num_envs, run.new_seed()), (0, args.opening_moves))
    rows = notes.setdefault("winrates", [])
    write_csv(run.path / "winrates.csv", rows, ["generation", "games", "timesteps", "winrate"])

    def reached_target() -> bool:
        return bool(rows) and args.target_winrate is not None and rows[-1]["winrate"] >= args.target_winrate

    while run.continues() and not reached_target():  # an iteration is a generation
        # Play, from both seats, with search as the expert.
        fresh = moves = 0
        for first in range(0, args.games_per_generation, games.size):
            live = first + np.arange(games.size) < args.games_per_generation
            ours, theirs = play_games(args, games, live, search, agent, opponents, rng)
            own_buffer.add(ours)
            for examples in theirs if modelling else ():
                their_buffer.add(examples)
            fresh, moves = fresh + len(ours.obs), moves + sum(len(examples.obs) for examples in (ours, *theirs))

        # The apprentice imitates the expert, and models the opponents.
        for _ in range(max(round(args.replay_ratio * fresh / args.batch_size), 1)):
            observed = their_buffer.sample(args.batch_size, rng) if len(their_buffer) else None
            loss, parts = brexit_loss(agent, own_buffer.sample(args.batch_size, rng), observed)
            apprentice.step(loss)
        for name, part in parts.items():
            run.log(f"losses/{name}", part.item())
        run.require_finite(agent.is_finite())

        # The bare network, without search, plays each opponent.
        pairs, rounds = [(0, 1 + index) for index in range(len(opponents))], range(max(args.eval_games // 2, 1))
        scores, _ = duels(apprentice.host, [NetworkPlayer(agent), *opponents], pairs, rounds, run.new_seed())
        run.log("charts/winrate", scores.mean())
        run.advance(moves)
        apprentice.publish(apprentice.snapshot())
        apprentice.rate()
        played = args.games_per_generation + (rows[-1]["games"] if rows else 0)
        row = {
            "generation": run.iteration,
            "games": played,
            "timesteps": run.timesteps,
            "winrate": float(scores.mean()),
        }
        rows.append(row | dict(zip(args.opponents, scores.mean((0, 2)).tolist(), strict=True)))
        write_csv(run.path / "winrates.csv", rows)

    if rows:
        verdict = "It reached the target" if reached_target() else "It stopped"
        run.summary.append(
            f"{verdict} after {rows[-1]['games']:,} games, scoring {rows[-1]['winrate']:.3f} without search."
        )
    apprentice.rate(last=True)


@exits_cleanly
def main(argv: Sequence[str] | None = None) -> None:
    setup = configure("brexit", Args, brexit_defaults, argv, __doc__)
    with Run(setup) as run:
        train(setup.args, run)


if __name__ == "__main__":
    main()
