"""Imitation: a policy and a value from a bot, or from recorded games.

  With --teacher:  the teacher and the learner share the seats, and the teacher says what it would do in either place.
                   So the learner is also taught where its own mistakes lead (DAgger; Ross et al., 2011).
  With --games:    logged games are replayed, in a random order and as often as the run's length allows.

An iteration adds a batch of games to a store, and trains on samples from it. Some games are held out, to measure how
often the learner agrees. `ppo_selfplay.py --init-from RUN` goes on from the result.
To try an idea, copy this file anywhere.
"""

from arena import heed_signals

heed_signals(__file__)  # so that Ctrl-C is safe during the slow imports too

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from arena.checks import ImitateScript, imitate_recipe
from arena.games import Games, game_seeds
from arena.nn import Agent, make_optimizer
from arena.play import Aside, Player, find, load_player, remembers
from arena.run import CommonArgs, Run, launch, setting, switch, usual
from arena.train import Apprentice, Batch, GameLog, Lessons, LessonStore, Tally

LONG_GAME = 2000  # steps
MOST_HELD_OUT = 20_000  # decisions


@dataclass
class Args(CommonArgs):
    # `usual` shows the main job's value. Other games get theirs from `imitate_recipe`, unless you edit the one here.
    # CommonArgs has the game and the run. The main job is Connect Four with a --teacher, and 256 games at once, for
    # 300,000 steps. Each opens with 0 to 10 random moves. Its network is 128 units wide, with 1 residual block.

    teacher: str | None = None
    """the player to imitate: file.py:function, bot, mcts:200, a run, a snapshot or nash:RUN"""
    games: tuple[str, ...] = ()
    """logs to imitate: files of JSON lines, or folders of them"""
    learner_share: float = setting(0.8, between=(0, 1))
    """how often a seat is the learner's for a game, and the teacher only labels it"""
    temperature: float = setting(3.0, above=0)
    """the learner's logits are divided by this in those games, or once it had learnt one line it would meet no other"""
    held_out: float = setting(0.05, at_least=0, at_most=0.5, fixed=True)
    """the share of games that are never trained on"""

    # The player
    hidden_information: bool | None = switch(fixed=True)
    """it samples its moves, to mix them as the teacher does; by default where rivals hide things, or move at once"""
    memory: bool | None = switch(fixed=True)
    """remember what each seat has seen in this episode, by an LSTM; by default if its observation forgets"""
    memory_units: int = usual(64, at_least=1, at_most=16_384, fixed=True)
    """the size of that LSTM"""

    # Training
    buffer_size: int = usual(2**21, at_least=1, at_most=10**10, counts="positions")
    """decisions kept to sample from; a longer log streams through"""
    replay_ratio: float = usual(6, above=0, at_most=10_000)
    """decisions trained on for each fresh one"""
    batch_size: int = setting(1024, at_least=1, at_most=2**20, counts="rows")
    """decisions in one step of training"""
    learning_rate: float = setting(8e-3, above=0)
    """Muon's step size, which falls in a straight line to 0"""
    gamma: float = setting(0.99, between=(0, 1))
    """the discount from one of a seat's decisions to its next"""
    vf_coef: float = usual(0.5, at_least=0)
    """the weight of the value loss"""


def make_network(args: Args, run: Run) -> tuple[Agent, Any]:
    agent = run.prepare(Agent(run.spec, run.setup.design, args.network, tie_mirror_images=True))
    # Muon's steps do not shrink with the gradient, so its matrices decay.
    return agent, make_optimizer(agent, "muon", args.learning_rate, momentum=0.9, weight_decay=0.1)


@torch.inference_mode()
def play_games(args: Args, run: Run, games: Games, agent: Agent, teacher: Player | None, met: Tally) -> Lessons:
    """Play a batch of games to their ends. Without a teacher, they teach only the value.

    Some games never end. So only a third of the long ones go on, and a third of those each time their length doubles.
    """
    games.reset(game_seeds(games.size, run.new_seed()), opening=(0, args.opening_moves))
    is_teachers = run.rng.random(games.acting.shape) >= (args.learner_share if teacher else 1)  # [game, seat]
    live, is_over = np.ones(games.size, bool), np.zeros(games.size, bool)
    long_game = max(LONG_GAME, min(run.spec.typical_length, args.buffer_size // games.size))
    steps: list[tuple] = []
    while live.any() and (not steps or run.fraction_done() < 1):
        where = find(games.acting & live[:, None])  # (games, seats)
        distribution, _ = agent.decide(games, where)
        own = distribution.flattened(args.temperature if teacher else 1).sample().cpu().numpy()
        labels, taught = own.copy(), np.zeros(len(own), bool)
        if teacher:  # its time goes mostly on positions that are new, but one with a memory must see them all
            is_wanted = run.rng.random(len(own)) < met.add(games.obs[where], where[1]) ** -0.5
            if (taught := is_teachers[where] | is_wanted | remembers(teacher)).any():
                labels[taught] = teacher.act(games, (where[0][taught], where[1][taught]))
        columns = games.obs[where], games.mask[where], where[1], labels, taught
        games.actions[where] = np.where(is_teachers[where][:, None], labels, own)
        games.step(live)
        steps.append((where, columns, games.rewards.copy()))
        is_over |= live & games.done
        live &= ~games.done
        if len(steps) == long_game:
            live &= (run.rng.random(games.size) < 1 / 3) & (long_game < args.buffer_size)
            long_game *= 2

    # Backwards, each seat's return from each of its decisions. A game that did not end has none.
    to_come, rows = np.where(is_over[:, None], np.zeros_like(games.rewards), np.nan), []  # [game, seat]
    for where, columns, rewards in reversed(steps):
        to_come += rewards
        rows.append((*columns, to_come[where], where[0] * run.spec.num_seats + where[1]))
        to_come[where] *= args.gamma
    return Lessons(*(np.concatenate(column) for column in zip(*reversed(rows), strict=True)))


def imitation_loss(args: Args, agent: Agent, mb: Batch) -> tuple[Tensor, dict[str, Tensor]]:
    """The cross-entropy of the teacher's moves, and the value's error where the game's result is known."""
    distribution, values = agent.evaluate(mb)
    policy_loss = -(distribution.log_prob(mb.actions) * mb.taught).sum() / mb.taught.sum().clamp_min(1)
    known = mb.returns.isfinite()
    errors = (values - mb.returns.nan_to_num()) / (agent.value_scale.std + 1e-12)
    value_loss = 0.5 * (errors * known).square().sum() / known.sum().clamp_min(1)
    return policy_loss + args.vf_coef * value_loss, {"policy_loss": policy_loss, "value_loss": value_loss}


def update(args: Args, run: Run, apprentice: Apprentice, store: LessonStore, steps: int) -> None:
    agent, optimizer = apprentice.agent, apprentice.optimizer
    recent = store.sample(4 * args.batch_size, run.rng)
    agent.track_inputs(recent)
    if len(returns := recent.returns[recent.returns.isfinite()]):  # the value head learns standardised returns
        agent.value_scale.update(returns.new_full((), len(returns)), returns.mean(), returns.var(correction=0))
    for _ in range(steps):
        for group in optimizer.param_groups:
            group["lr"] = args.learning_rate * max(1 - run.fraction_done(), 0)
        loss, figures = imitation_loss(args, agent, store.sample(args.batch_size, run.rng))
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(agent.parameters(), 1.0)
        optimizer.step()
        if run.fraction_done() >= 1:
            break
    for name, figure in figures.items():
        run.log(f"losses/{name}", figure.item())


@torch.inference_mode()
def agreement(agent: Agent, batches: list[Batch]) -> np.ndarray:
    """For each taught decision that left a choice: whether the learner's likeliest move is the teacher's."""
    agrees = [np.zeros(0, bool)]
    for batch in batches:
        same = (agent.evaluate(batch)[0].mode() - batch.actions).abs().amax(1) < 0.1  # a continuous one, of -1 to 1
        has_choice = batch.masks.sum(1) > agent.layout.branches
        agrees.append(same[batch.taught & has_choice].cpu().numpy())
    return np.concatenate(agrees)


def train(args: Args, run: Run) -> None:
    apprentice = Apprentice(run, make_network, 1, [args.teacher] if args.teacher else [])
    agent, log = apprentice.agent, GameLog(args, run.spec) if args.games else None
    store, held_out = LessonStore(agent, args.buffer_size), LessonStore(agent, MOST_HELD_OUT)
    teacher, met = None, Tally()  # how often each position has been met
    if args.teacher:  # `Aside` keeps any memory of its own apart from the learner's
        teacher = Aside(load_player(args.teacher, run.spec, args.network, seed=run.new_seed(), device=args.device))
    games = apprentice.host.open(args.num_envs)
    games.restarts = False

    while run.continues():
        decisions = fresh = args.num_envs * run.spec.typical_length if log else 0
        if log and (not log.passes or store.added >= args.buffer_size):  # a log that fits is read only once
            for lessons, place in zip(log.read(fresh), (store, held_out), strict=True):
                place.add(lessons)
        if teacher or (log and not log.has_results and run.iteration % 4 == 0):
            lessons = play_games(args, run, games, agent, teacher, met)
            unseen = (run.rng.random(games.size) < args.held_out)[lessons.tracks // run.spec.num_seats]
            kept = lessons.taught | bool(args.memory or not teacher)
            store.add(lessons.where(kept & ~unseen))
            held_out.add(lessons.where(kept & unseen) if teacher else None)
            decisions, fresh = decisions + len(kept), fresh + int(lessons.taught.sum())

        if store:
            update(args, run, apprentice, store, max(round(args.replay_ratio * fresh / args.batch_size), 1))
            for name, source in {"trained_on": store, "held_out": held_out}.items():
                if source and len(agrees := agreement(agent, [source.sample(2048, run.rng)])):
                    run.log(f"agreement/{name}", agrees.mean())
        run.advance(decisions)
        apprentice.publish(apprentice.snapshot())
        apprentice.rate()

    run.summary += log.report() if log else []
    if len(agrees := agreement(agent, held_out.everything())):
        run.summary.append(f"In games that were held out, it agrees on {agrees.mean():.1%} of {len(agrees):,} choices.")
    else:
        run.summary.append("No game with a choice in it was held out, so its agreement is not known.")
    apprentice.rate(last=True)


def main(argv: Sequence[str] | None = None) -> None:
    launch(ImitateScript(__file__, __doc__, Args, imitate_recipe), train, argv)


if __name__ == "__main__":
    main()
