"""A batch of games whose rules are compiled."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numba import njit

from arena.games.rules import (
    Rules,
    State,
    _add_scores,
    _begin,
    _check_mover,
    _earned,
    _random_move,
    allow,
    as_record,
    observe,
    play,
    random_below,
)
from arena.games.spec import GameSpec
from arena.games.stepping.batch import Arrays, Games
from arena.games.stepping.watchdog import blame
from arena.games.views import Fields, as_view


class CompiledGames(Games):
    def __init__(
        self, spec: GameSpec, game: Rules, size: int, threads: ThreadPoolExecutor | None = None, shares: int = 1
    ) -> None:
        """`threads` step the batch in so many `shares`."""
        super().__init__(spec, size)
        self._threads, self._shares = threads, min(shares, size)
        self.game = game
        self.states = np.repeat(game.blank, size)

    def _reset(self, seeds: np.ndarray) -> None:
        self.states[:] = self.game.blank
        self.states["rng"] = seeds
        if self.deal:  # its chance falls as in a `CompiledGame`, which replays logs
            self.states["rng"] = np.random.SeedSequence(self.deal.seed).generate_state(1, np.uint64)
            self._draws = np.random.default_rng(self.deal.seed).bit_generator
        self._advance(self._everything, fresh=True)

    def _step(self, live: np.ndarray) -> None:
        if self.deal:
            self.states["rng"] = self._draws.random_raw()
        self._advance(live, fresh=False)

    def _advance(self, live: np.ndarray, fresh: bool) -> None:
        advance = _take_turns if self.game.turn_based else _move_together

        def advance_share(rows: slice) -> None:
            arrays = Arrays(*(array[rows] for array in self.arrays))
            advance(self.states[rows], live[rows], fresh, self.restarts, self._opening, self.game.sides, arrays)

        self.in_shares(advance_share)

    def in_shares(self, work: Callable[[slice], None]) -> None:
        def blamed(rows: slice) -> None:
            with blame(self.spec.env_id):
                work(rows)

        if not self._threads:
            return super().in_shares(blamed)
        bounds = np.linspace(0, self.size, self._shares + 1, dtype=int).tolist()
        list(self._threads.map(blamed, map(slice, bounds, bounds[1:])))

    def _fill_global_states(self) -> None:
        self.global_states.fill(0)
        with blame(self.spec.env_id):
            _observe_all(self.states, self.global_states.reshape(self.obs.shape))

    def view(self, game: int, seat: int) -> tuple[Any, Any]:
        observation = self.spec.layout.raw_observation(self.obs[game, seat])
        if not self.game.turn_based:
            return observation, None
        mask = self.mask[game, seat].astype(np.int8)
        return {"observation": observation, "action_mask": mask}, mask

    def own_view(self, game: int, seat: int) -> Fields | str | None:
        with blame(self.spec.env_id):
            if self.game.view:
                return as_view(self.game.view(as_record(self.states, game), seat))
            return self.game.show(as_record(self.states, game)) if self.game.show and self.shows_all else None

    def stats(self, game: int) -> Any:
        with blame(self.spec.env_id):
            return self.game.stats(as_record(self.states, game)) if self.game.stats else None

    def observation(self, game: int, seat: int) -> Any:
        return self.spec.layout.raw_observation(self.look(game, seat))

    def look(self, game: int, seat: int) -> np.ndarray:
        rows = np.zeros_like(self.obs[[game]])
        with blame(self.spec.env_id):
            _observe_all(self.states[[game]], rows)
        return rows[0, seat]

    def move_names(self, game: int, seat: int) -> dict[int, str]:
        names = self.game.action_names or range(self.game.num_actions)
        return {int(action): str(names[action]) for action in np.flatnonzero(self.mask[game, seat])}

    def positions(self, games: np.ndarray) -> np.ndarray:
        return self.states[games]

    def render(self, game: int) -> np.ndarray | None:
        return self.game.draw(as_record(self.states, game)) if self.game.draw else None


@njit(cache=True)
def _observe_all(states: np.ndarray, out: np.ndarray) -> None:
    for game in range(len(states)):
        for seat in range(out.shape[1]):
            observe(states[game], seat, out[game, seat])


@njit(cache=True)
def _open_at_random(state: State, fewest: int, most: int, scratch: np.ndarray, noted: np.ndarray) -> None:
    """Start an episode with some random moves, drawing again if they end it."""
    while True:
        _begin(state)
        noted[:] = -1
        for number in range(fewest + random_below(state, most - fewest + 1)):
            if not state.over:
                noted[number : number + 1] = action = _random_move(state, scratch)
                play(state, action)
        if not state.over:
            return
        fewest = max(fewest - 1, 0)  # so that an opening longer than any game cannot loop for ever


@njit(cache=True, inline="always")
def _play_and_pay(state: State, action: Any, teams: np.ndarray, arrays: Arrays, game: int) -> None:
    for seat in range(len(teams)):
        arrays.rewards[game, seat] = -_earned(state, seat, teams)
    _add_scores(state, arrays, game, True)
    play(state, action)
    _add_scores(state, arrays, game, False)
    arrays.done[game] = state.over
    for seat in range(len(teams)):
        arrays.rewards[game, seat] += _earned(state, seat, teams)
        arrays.terminated[game, seat] = state.over


@njit(cache=True, nogil=True)
def _take_turns(
    states: np.ndarray,
    live: np.ndarray,
    fresh: bool,
    restarts: bool,
    opening: tuple[int, int],
    teams: np.ndarray,
    arrays: Arrays,
) -> None:
    obs, mask, acting, actions = arrays.obs, arrays.mask, arrays.acting, arrays.actions
    scratch = np.zeros(mask.shape[2], np.bool_)
    for game in range(len(states)):
        if not live[game]:
            continue
        state = states[game]
        if not fresh:
            action = actions[game, state.mover, 0]
            if not (0 <= action < mask.shape[2] and mask[game, state.mover, action]):
                raise ValueError("an illegal action was played")
            _play_and_pay(state, action, teams, arrays, game)
        if fresh or (state.over and restarts):
            _open_at_random(state, opening[0], opening[1], scratch, arrays.openings[game])
        if state.over and not 0 <= state.mover < len(teams):
            continue
        _check_mover(state, len(teams))
        for seat in range(len(teams)):
            acting[game, seat] = seat == state.mover
        row, flags = obs[game, state.mover], mask[game, state.mover]
        row[:], flags[:] = 0, False
        observe(state, state.mover, row)
        allow(state, flags)


@njit(cache=True)
def _open_together(state: State, fewest: int, most: int, seats: int, choices: int) -> None:
    """As `_open_at_random`, where all seats move at once."""
    _begin(state)
    while most:
        actions = np.zeros((seats, 2), np.int64)[:, 0]  # strided, as in a step, so that `play` is compiled once
        for _ in range(fewest + random_below(state, most - fewest + 1)):
            for seat in range(seats):
                actions[seat] = random_below(state, choices)
            if not state.over:
                play(state, actions)
        if not state.over:
            return
        fewest = max(fewest - 1, 0)
        _begin(state)


@njit(cache=True, nogil=True)
def _move_together(
    states: np.ndarray,
    live: np.ndarray,
    fresh: bool,
    restarts: bool,
    opening: tuple[int, int],
    teams: np.ndarray,
    arrays: Arrays,
) -> None:
    obs, mask, acting, actions = arrays.obs, arrays.mask, arrays.acting, arrays.actions
    if fresh:
        acting[:] = True
        mask[:] = True
    for game in range(len(states)):
        if not live[game]:
            continue
        state = states[game]
        if not fresh:
            _play_and_pay(state, actions[game, :, 0], teams, arrays, game)
        if fresh or (state.over and restarts):
            _open_together(state, opening[0], opening[1], len(teams), mask.shape[2])
        obs[game] = 0
        for seat in range(len(teams)):
            observe(state, seat, obs[game, seat])
