"""The experiment on whether a copy gives away what is to come.

Two games that look alike are given the same fresh chance and the same moves. If they then go differently, the
difference was in them already: a shuffled deck, a coin that has been tossed, or a generator that was not found.
"""

import itertools
import random
from collections.abc import Iterator

import numpy as np

from arena.games.adapters.generators import Generators
from arena.games.examining.trial import Trial
from arena.games.traits import Reading

STARTS, START_PAIRS, MOVES_AFTER_START = 400, 12, 100
MOVES_LATER, TRIES = 300, 6


def find_hidden_start(trial: Trial) -> Reading | None:
    """The quick half of `judge_copies`, for a game that has not claimed to be open."""
    return _hidden_start(list(_alike_at_the_start(trial))) if _can_be_reseeded(trial) else None


def judge_copies(trial: Trial) -> Reading:
    if not _can_be_reseeded(trial):
        return Reading(False, "some of its chance comes from no generator that could be found and reseeded")
    starts = list(_alike_at_the_start(trial))
    if not starts and trial.slot.game.api == "compiled" and trial.slot.game.turn_based:
        return _judge_draws(trial)
    if not starts:
        return Reading(False, f"no two of {STARTS} starts looked alike, so play cannot tell what a start hides")
    if hidden := _hidden_start(starts):
        return hidden
    if not _keep_in_step(starts):
        return Reading(False, "it draws something that is shown only later, such as a shuffled deck", disproves=True)
    why = f"in {len(starts)} pairs of games that looked alike, the same fresh chance gave the same future"
    return Reading(True, why)


def _judge_draws(trial: Trial) -> Reading:
    from arena.games.rule_chance import unseen_draw  # which imports numba

    if unseen := unseen_draw(trial.slot.game.env.rules, trial.layout):
        return Reading(False, unseen)
    return Reading(True, "in random play, each draw of its rules changed what every seat saw")


def _can_be_reseeded(trial: Trial) -> bool:
    trial.reset(0)
    return all(_go_alike(trial, trial, seed) for seed in range(3))


def _hidden_start(starts: list[tuple[Trial, Trial]]) -> Reading | None:
    if all(_go_alike(one, other, seed) for seed, (one, other) in enumerate(starts)):
        return None
    return Reading(False, "its start hides something, such as a shuffled deck", disproves=True)


def _go_alike(one: Trial, other: Trial, seed: int) -> bool:
    return _play_on(one, seed)[1] == _play_on(other, seed)[1]


def _play_on(trial: Trial, seed: int, move: np.ndarray | None = None) -> tuple[Trial, list[object]]:
    """A copy after this move, or after many at random, and all that it showed and paid. The seed decides its chance."""
    twin = trial.twin()
    twin.rng, twin.slot.rng = np.random.default_rng(seed), random.Random(seed)
    with Generators(twin.slot.game) as generators:
        generators.reseed(1000 * seed)
        turns = twin.random_turns(MOVES_AFTER_START) if move is None else [twin.step(move)]
        return twin, [(twin.views, turn.rewards.tolist()) for turn in turns]


def _alike_at_the_start(trial: Trial) -> Iterator[tuple[Trial, Trial]]:
    first: dict[tuple, int] = {}
    pairs = 0
    for seed in range(STARTS):
        trial.reset(seed)
        if (earlier := first.setdefault(tuple(trial.views.items()), seed)) != seed:
            later = trial.twin()
            trial.reset(earlier)
            yield trial.twin(), later
            if (pairs := pairs + 1) == START_PAIRS:
                return


def _keep_in_step(starts: list[tuple[Trial, Trial]]) -> bool:
    """Play pairs to their ends with different chance that looks alike, so that whatever it hides piles up in them.

    Returns whether the same chance would still have shown both the same, at every move.
    """
    seeds, pairs = itertools.count(), itertools.cycle(starts)
    one, other = next(pairs)
    for _ in range(MOVES_LATER):
        if not one.views:
            one, other = next(pairs)
        one.rng = np.random.default_rng(seed := next(seeds))
        actions = one.random_actions()
        (ours, seen), (theirs, seen_too) = (_play_on(trial, seed, actions) for trial in (one, other))
        if seen != seen_too:
            return False
        found: tuple[dict[str, Trial], ...] = {repr(seen): ours}, {}
        for side in (1, 0) * TRIES:
            twin, seen = _play_on((one, other)[side], next(seeds), actions)
            found[side][repr(seen)] = twin
            if repr(seen) in found[1 - side]:
                ours, theirs = (outcomes[repr(seen)] for outcomes in found)
                break
        one, other = ours, theirs
    return True
