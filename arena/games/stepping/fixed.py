"""One move in each of many compiled games of turns, with a row for each game's mover alone."""

from typing import NamedTuple

import numpy as np
from numba import njit

from arena.games.rules import State, _add_scores, _check_mover, _earned, allow, observe, play, random_below, random_unit
from arena.games.stepping.compiled import _open_at_random


class Rows(NamedTuple):
    """The games as they stand. A controller below the number of learners is that learner. The next so many are
    opponents, whose moves go to the learner of the same number among them."""

    states: np.ndarray  # [game]
    actions: np.ndarray  # [game], filled by the caller
    obs: np.ndarray  # [game, observation]
    masks: np.ndarray  # [game, action]
    seats: np.ndarray  # [game]: the mover
    controllers: np.ndarray  # [game]: the mover's
    seated: np.ndarray  # [game, seat]: every seat's
    moves: np.ndarray  # [game]: so far in this episode, or -1 in one that did not begin as usual


class Outcomes(NamedTuple):
    """What one step did. The last three are of the episodes that it ended."""

    movers: np.ndarray  # [game]
    rewards: np.ndarray  # [game, seat]
    points: np.ndarray  # [game, seat]
    ended: np.ndarray  # [game]
    lengths: np.ndarray  # [game]; 0 unless the episode was whole
    returns: np.ndarray  # [game, seat]
    seated: np.ndarray  # [game, seat]


class Starts(NamedTuple):
    """How episodes begin."""

    opening: int  # the most random moves
    positions: np.ndarray  # states to begin at instead
    probability: float  # of doing that
    place_of_seat: np.ndarray  # as in a `Seating`
    num_learners: int


@njit(cache=True, nogil=True)
def advance(rows: Rows, out: Outcomes, starts: Starts, sides: np.ndarray, fresh: bool, first: int, end: int) -> None:
    """Step the games from `first` to `end`, or if `fresh`, only begin them."""
    scratch, noted = np.zeros(rows.masks.shape[1], np.bool_), np.zeros(0, np.int32)
    agents = np.arange(starts.place_of_seat.max() + 1)
    for game in range(first, end):
        state = rows.states[game]
        if not fresh:
            _play(state, game, sides, rows, out)
        if fresh or state.over:
            if len(starts.positions) and random_unit(state) < starts.probability:
                pick, rng = random_below(state, len(starts.positions)), state.rng
                rows.states[game] = starts.positions[pick]
                state.rng, rows.moves[game] = rng, -1
            else:
                _open_at_random(state, 0, starts.opening, scratch, noted)
                rows.moves[game] = -1 if fresh else 0
            _deal(state, agents, starts, rows.seated[game])
        _check_mover(state, len(sides))
        rows.seats[game], rows.controllers[game] = state.mover, rows.seated[game, state.mover]
        obs, mask = rows.obs[game], rows.masks[game]
        obs[:], mask[:] = 0, False
        observe(state, state.mover, obs)
        allow(state, mask)


@njit(cache=True, inline="always")
def _play(state: State, game: int, sides: np.ndarray, rows: Rows, out: Outcomes) -> None:
    action = rows.actions[game]
    if not rows.masks[game, action]:
        raise ValueError("the game is not over, but `allow` allows nothing")
    out.movers[game] = state.mover
    for seat in range(len(sides)):
        out.rewards[game, seat] = -_earned(state, seat, sides)
    _add_scores(state, out, game, True)
    play(state, action)
    _add_scores(state, out, game, False)
    rows.moves[game] += rows.moves[game] >= 0
    out.ended[game], out.lengths[game] = state.over, max(rows.moves[game], 0) * state.over
    for seat in range(len(sides)):
        earned = _earned(state, seat, sides)
        out.rewards[game, seat] += earned
        if state.over:
            out.returns[game, seat], out.seated[game, seat] = earned, rows.seated[game, seat]


@njit(cache=True, inline="always")
def _deal(state: State, agents: np.ndarray, starts: Starts, seated: np.ndarray) -> None:
    """Shuffle the agents into their places, by the game's own chance, so that threads change nothing."""
    learners = starts.num_learners
    for place in range(len(agents)):
        other = random_below(state, place + 1)
        agents[place] = agents[other]
        agents[other] = place if place < learners else learners + random_below(state, learners)
    for seat in range(len(seated)):
        seated[seat] = agents[starts.place_of_seat[seat]]
