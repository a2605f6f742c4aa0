"""Playing compiled rules with chosen draws: to follow another game's chance, and to find chance that nobody is shown.

A steered state is the game's own, with a list of the numbers that its next `start` or `play` will draw.
"""

import warnings
from typing import Any, NamedTuple

import numpy as np
from numba import njit, types
from numba.core.errors import NumbaExperimentalFeatureWarning
from numba.extending import lower_cast

from arena.games.layout import Layout
from arena.games.rules import MOST_DRAWS, Rules, State, _begin, _earned, allow, observe, play, steered_type

START = -1  # in place of an action
ALONE, PATIENCE = 2000, 4000  # tries: before earlier steps are redrawn too, and before a search starts afresh
VARIANTS, TESTED_STEPS = 128, 300


class Seen(NamedTuple):
    """What a game showed, by step. Step 0 is before the start."""

    actions: np.ndarray  # that led to it
    movers: np.ndarray  # -1 where it is over
    obs: np.ndarray
    masks: np.ndarray
    returns: np.ndarray


warnings.filterwarnings("ignore", ".*Record", NumbaExperimentalFeatureWarning)


@lower_cast(types.Record, types.Record)
def _as_plain(context: Any, builder: Any, steered: Any, plain: Any, pointer: Any) -> Any:
    """For rules that copy their state. numba allows it, since one type begins with the other, but cannot do it."""
    return builder.bitcast(pointer, context.get_value_type(plain))


def retyped(states: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """From steered states to plain ones, or back."""
    twins = np.zeros(len(states), dtype)
    for name in {*(dtype.names or ())} & {*(states.dtype.names or ())}:
        twins[name] = states[name]
    return twins


@njit(cache=True)
def _step(state: State, action: int, draws: np.ndarray) -> None:
    for draw in range(MOST_DRAWS):
        state.steered_draws[draw] = draws[draw]
    state.steered_count, state.rng = 0, np.uint64(draws[-1] * 2.0**53)  # for any draws beyond those
    if action == START:
        _begin(state)
    else:
        play(state, action)


@njit(cache=True)
def _gap(state: State, seen: Seen, step: int, sides: np.ndarray, obs: np.ndarray, mask: np.ndarray) -> float:
    """How far it is from what was seen. The legal moves follow from the rest, so they count for little."""
    gap = 0.0
    for seat in range(len(sides)):
        gap += _apart(_earned(state, seat, sides), seen.returns[step, seat])
    if (-1 if state.over else state.mover) != seen.movers[step]:
        return gap + 1e12
    if not state.over:
        obs[:], mask[:] = 0, False
        observe(state, state.mover, obs)
        allow(state, mask)
        for place in range(len(obs)):
            gap += _apart(np.float64(obs[place]), np.float64(seen.obs[step, place]))
        for action in range(len(mask)):
            gap += 1e-5 * (mask[action] != seen.masks[step, action])
    return gap


@njit(cache=True)
def _apart(ours: float, theirs: float) -> float:
    return 0.0 if abs(ours - theirs) <= 1e-6 + 1e-5 * abs(theirs) else abs(ours - theirs)


@njit(cache=True)
def follow(line: np.ndarray, seen: Seen, last: int, sides: np.ndarray, tries: int, rng: Any) -> np.ndarray:
    """Add step `last` to a line of steered states, with draws under which it shows what was seen. Returns the nearest.

    A deal has too many outcomes to meet by luck, so it changes a draw or two at a time, and keeps what is no worse.
    A deck may have been shuffled long ago, so it changes earlier draws too, where that leaves the past as it was seen.
    """
    obs, mask, draws = seen.obs[0].copy(), seen.masks[0].copy(), np.zeros(MOST_DRAWS)
    trial, nearest = np.empty(last + 1, line.dtype), line[last : last + 1].copy()
    present, least, stalled, earlier = np.inf, np.inf, PATIENCE, np.zeros(last, np.int64)
    for step in range(1, last):
        earlier[step] = earlier[step - 1] + line[step].steered_count
    for tried in range(tries):
        first, changes = last, 1 + (tried % 3 == 0) + (tried % 9 == 0)
        if stalled >= PATIENCE:
            draws[:], present, stalled = rng.random(MOST_DRAWS), np.inf, 0
        else:
            if earlier[-1] and (not line[last].steered_count or (tried > ALONE and tried % 2)):
                first = np.searchsorted(earlier, rng.random() * earlier[-1], side="right")
            draws[:], count = line[first].steered_draws, min(line[first].steered_count, MOST_DRAWS)
            for _ in range(changes):
                draws[int(rng.random() * count)], draws[-1] = rng.random(), rng.random()
        gap, stalled = np.inf, stalled + 1
        for step in range(first, last + 1):
            if step == first:
                trial[step] = line[step - 1]
                _step(trial[step], seen.actions[step], draws)
            else:
                trial[step] = trial[step - 1]
                _step(trial[step], seen.actions[step], line[step].steered_draws)
            gap = _gap(trial[step], seen, step, sides, obs, mask)
            if gap and step < last:
                gap = np.nan  # which is never kept
                break
        if gap <= present:
            present, stalled = gap, stalled * (gap == present)
            for step in range(first, last + 1):
                line[step] = trial[step]
        if gap < least or not tried:
            nearest[0], least = trial[last], gap
        if not least:
            break
    return nearest


@njit(cache=True)
def _outcomes(states: np.ndarray, action: int, draws: np.ndarray, obs: np.ndarray, masks: np.ndarray) -> None:
    for row in range(len(states)):
        _step(states[row], action, draws[row])
        for seat in range(0 if states[row].over else obs.shape[1]):
            observe(states[row], seat, obs[row, seat])
        if not states[row].over:
            allow(states[row], masks[row])


def unseen_draw(rules: Rules, layout: Layout) -> str:
    """In random play, a draw that some seat is not shown when it is made, and that matters later; or nothing."""
    rng, blank = np.random.default_rng(0), retyped(rules.blank, steered_type(rules.blank.dtype))
    own = [name for name in rules.blank.dtype.names or () if name != "rng"]
    results = [name for name in ("mover", "over", "winner", "returns") if name in own]

    def advance(states: np.ndarray, action: int, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        obs = np.zeros((len(states), len(rules.seats), layout.observation_size), layout.dtype)
        _outcomes(states, action, draws, obs, masks := np.zeros((len(states), rules.num_actions), bool))
        return obs, masks

    def go_alike(states: np.ndarray, obs: np.ndarray, masks: np.ndarray) -> bool:
        """To the end of a game, under the same moves and draws."""
        for _ in range(TESTED_STEPS):
            if any((rows != rows[0]).any() for rows in (obs, masks, *(states[name] for name in results))):
                break
            if states["over"][0]:
                return True
            draws = rng.random((1, MOST_DRAWS)).repeat(len(states), 0)
            obs, masks = advance(states, rng.choice(np.flatnonzero(masks[0])), draws)
        return False

    before, action = blank, START
    for _ in range(TESTED_STEPS):
        _, masks = advance(state := before.copy(), action, draws := rng.random((1, MOST_DRAWS)))
        for draw in range(0 if state["over"][0] else min(state["steered_count"][0], MOST_DRAWS)):
            (varied := draws.repeat(VARIANTS, 0))[:, draw] = np.arange(0.5, VARIANTS) / VARIANTS
            obs, allowed = advance(states := before.repeat(VARIANTS), action, varied)
            blind = (obs == obs[0]).all((0, 2))
            fields = [name for name in own if (states[name] != states[name][0]).any()]
            if blind.any() and fields and not go_alike(states, obs, allowed):
                where = "`start`" if action == START else "`play`"
                return f"{where} draws something for `{fields[0]}` that {rules.seats[blind.argmax()]} is not shown"
        before, action = (blank, START) if state["over"][0] else (state, int(rng.choice(np.flatnonzero(masks[0]))))
    return ""
