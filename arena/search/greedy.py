"""Players that look one move ahead, as a beginner does. Each wins at once if it can, and else follows one measure."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from arena.games import Games, GameSpec, Host, Where, game_seeds
from arena.games.adapters.copies import obstacle_to_a_tree
from arena.games.adapters.generators import seeded_globals
from arena.games.rules import _add_scores, _check_mover, _earned, allow, observe, play, random_below
from arena.games.stepping.look_ahead import FIRST_GROUP, MOBILITY, POINTS, RESULT, look_ahead
from arena.games.stepping.moments import Moments
from arena.games.stepping.watchdog import blame
from arena.games.stepping.workers import PythonGames

MOST_TRIED = 32  # moves, in compiled rules
STUDIED_GAMES, MOST_MEASURES = 48, 4
ALIKE = 0.95  # the correlation of two measures that would choose the same moves


class GreedyPlayer:
    """It wants the most of a measure, or with a negative one the least."""

    deterministic = False

    def __init__(self, spec: GameSpec, measure: int, seed: int = 0) -> None:
        self._sign, self._measure = np.sign(measure), min(abs(measure), FIRST_GROUP)
        self._groups = FIRST_GROUP * (groups_of(spec) == abs(measure))
        self._rng, self._moments = np.random.default_rng(seed), Moments(spec)

    def act(self, games: Games, where: Where) -> np.ndarray:
        moves, measures = measures_of_moves(games, where, self._groups, self._rng, self._moments)
        results = measures[..., RESULT]
        merits = np.where(results == results.max(1, keepdims=True), self._sign * measures[..., self._measure], -np.inf)
        return np.take_along_axis(moves, merits.argmax(1)[:, None], 1)  # their order is random, which breaks ties


def groups_of(spec: GameSpec) -> np.ndarray:
    """The measure that each entry of the observation adds to. A plane of a board has one, as has any other entry."""
    layout = spec.layout
    planes = layout.grid_shape[2] if layout.grid_shape else 0
    return FIRST_GROUP + np.r_[np.arange(layout.grid_size) % max(planes, 1), planes + np.arange(layout.vector_size)]


def measure_in_words(spec: GameSpec, measure: int) -> str:
    group, planes = abs(measure) - FIRST_GROUP, spec.layout.grid_shape[2] if spec.layout.grid_shape else 0
    counted = f"of plane {group}" if group < planes else f"of entry {group - planes}"
    named = {POINTS: "points", MOBILITY: "mobility"}
    return f"{'most' if measure > 0 else 'least'} {named.get(abs(measure), counted)}"


def telling_measures(host: Host) -> list[int]:
    """A few that differ between the moves of random positions, and that each choose otherwise than the rest."""
    spec, count = host.spec, min(STUDIED_GAMES, host.capacity)
    with seeded_globals(0):
        (games := host.spare(count)).reset(game_seeds(count, 0), (0, spec.typical_length))
        where: Any = games.acting[:count].nonzero()
        measures = measures_of_moves(games, where, groups_of(spec), np.random.default_rng(0), Moments(spec))[1]
    gains = measures - measures[:, :1]
    how_often = (gains != 0).any(1).mean(0)
    how_often[[POINTS, MOBILITY]] *= 100  # every game's author would think of these
    gains = (gains - gains.mean(1, keepdims=True)).reshape(-1, len(how_often))
    kept: list[int] = []
    for measure in np.argsort(-how_often, kind="stable").tolist():
        if measure == RESULT or not how_often[measure] or len(kept) == MOST_MEASURES:
            continue
        if all(abs(np.corrcoef(gains[:, measure], gains[:, other])[0, 1]) < ALIKE for other in kept):
            kept.append(measure)
    return kept


def measures_of_moves(
    games: Games, where: Where, groups: np.ndarray, rng: np.random.Generator, moments: Moments
) -> tuple[np.ndarray, np.ndarray]:
    """As `look_ahead`, for each of these seats: [row, move] and [row, move, measure]."""
    spec, seeds = games.spec, rng.integers(2**63, size=len(where[0]))
    if spec.compiled and not obstacle_to_a_tree(spec):
        states, moves = games.positions(where[0]), np.zeros((len(seeds), MOST_TRIED), np.int64)
        states["rng"], measures = seeds, np.zeros((*moves.shape, max(groups.max(), FIRST_GROUP) + 1), np.float32)
        scratch = _Scratch(games.obs[0, 0].copy(), games.mask[0, 0].copy(), games.points[:1].copy())
        with blame(spec.env_id):
            _look_ahead_all(states, np.array(spec.teams), groups, spec.keeps_score, scratch, moves, measures)
        return moves, measures
    earned = np.where(games.done[:, None], 0, games.returns)  # a game that has restarted still shows its last
    places = zip(where[0].tolist(), where[1].tolist(), seeds.tolist(), strict=True)
    starts: list[Any] = [(game, seat, (), (), earned[game], seed) for game, seat, seed in places]
    if isinstance(games, PythonGames):
        found = games.at_each(starts, "look_ahead", groups)
    else:
        with blame(spec.env_id):
            found = [look_ahead(spec, moments.of(games, *one[:2]), one[4], groups, one[5]) for one in starts]
    return np.array([own[0] for own in found]), np.array([own[1] for own in found])


class _Scratch(NamedTuple):
    obs: np.ndarray
    mask: np.ndarray
    points: np.ndarray  # [1, seat]


@njit(cache=True, nogil=True)
def _look_ahead_all(
    states: np.ndarray,
    teams: np.ndarray,
    groups: np.ndarray,
    keeps_score: bool,
    scratch: _Scratch,
    moves: np.ndarray,
    measures: np.ndarray,
) -> None:
    after, counted = states[:1].copy(), np.flatnonzero(groups)
    for row in range(len(states)):
        state = states[row]
        scratch.mask[:] = False
        allow(state, scratch.mask)
        legal = np.flatnonzero(scratch.mask)
        for place in range(moves.shape[1]):
            if place >= len(legal):
                moves[row, place], measures[row, place] = moves[row, 0], measures[row, 0]
                continue
            pick = place + random_below(state, len(legal) - place)
            moves[row, place], legal[pick] = legal[pick], legal[place]
            after[0] = state
            play(after[0], moves[row, place])
            _measure(after[0], state.mover, teams, keeps_score, scratch, measures[row, place])
            scratch.obs[:] = 0
            observe(after[0], state.mover, scratch.obs)
            for entry in counted:
                measures[row, place, groups[entry]] += scratch.obs[entry]


@njit(cache=True, inline="always")
def _measure(state: Any, seat: int, teams: np.ndarray, keeps_score: bool, scratch: _Scratch, out: np.ndarray) -> None:
    _add_scores(state, scratch, 0, True)
    best_return = best_points = -np.inf
    for rival in range(len(teams)):
        if teams[rival] != teams[seat]:
            best_return = max(best_return, _earned(state, rival, teams))
            best_points = max(best_points, scratch.points[0, rival])
    lead = _earned(state, seat, teams) - best_return
    out[POINTS] = scratch.points[0, seat] - best_points if keeps_score else lead
    if state.over:
        out[RESULT] = np.sign(lead)
        return
    _check_mover(state, len(teams))
    scratch.mask[:] = False
    allow(state, scratch.mask)
    out[MOBILITY] = np.count_nonzero(scratch.mask) * (1 if teams[state.mover] == teams[seat] else -1)
