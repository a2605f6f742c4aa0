"""A batch of built-in games, stepped in compiled code."""

from typing import Any

import numpy as np
from numba import njit

from arena.games.batch import Arrays, Games
from arena.games.rules import NOBODY, BuiltIn, State, legal, observe, play, random_bit, random_unit, start
from arena.games.spec import GameSpec


class CompiledGames(Games):
    def __init__(self, spec: GameSpec, game: BuiltIn, size: int) -> None:
        super().__init__(spec, size)
        self.game = game
        self.states = np.repeat(game.blank, size)
        self._teams = np.array(game.teams)
        self._opening = (0, 0)

    def _reset(self, seeds: np.ndarray, opening: tuple[int, int]) -> None:
        self.states[:] = self.game.blank
        self.states["rng"] = seeds
        self._opening = int(opening[0]), int(opening[1])
        self._advance(self._everything, fresh=True)

    def _step(self, live: np.ndarray) -> None:
        self._advance(live, fresh=False)

    def _advance(self, live: np.ndarray, fresh: bool) -> None:
        if self.game.turn_based:
            _take_turns(self.states, live, fresh, self.restarts, self._opening, self._teams, self.arrays)
        else:
            _move_together(self.states, live, fresh, self.restarts, self._teams, self.arrays)

    def view(self, game: int, seat: int) -> tuple[Any, Any]:
        observation = self.spec.layout.raw_observation(self.obs[game, seat])
        if not self.game.turn_based:
            return observation, None
        mask = self.mask[game, seat].astype(np.int8)
        return {"observation": observation, "action_mask": mask}, mask

    def text(self, game: int, seat: int) -> str:
        return self.game.show(self.states[game]) if self.game.show else str(self.obs[game, seat])

    def move_names(self, game: int, seat: int) -> dict[int, str]:
        names = self.game.action_names or range(self.game.num_actions)
        return {int(action): str(names[action]) for action in np.flatnonzero(self.mask[game, seat])}

    def positions(self, games: np.ndarray) -> np.ndarray:
        return self.states[games]

    def render(self, game: int) -> np.ndarray:
        return self.game.draw(self.states[game])


@njit(cache=True)
def _open_at_random(state: State, fewest: int, most: int) -> None:
    """Start an episode with some random moves, drawing again if they end it."""
    while True:
        start(state)
        for _ in range(fewest + int(random_unit(state) * (most - fewest + 1))):
            if not state.over:
                play(state, random_bit(state, legal(state)))
        if not state.over:
            return
        fewest = max(fewest - 1, 0)  # so that an opening longer than any game cannot loop for ever


@njit(cache=True, inline="always")
def _pay(state: State, teams: np.ndarray, rewards: np.ndarray, terminated: np.ndarray, game: int) -> None:
    for seat in range(len(teams)):
        terminated[game, seat] = True
        if state.winner != NOBODY:
            rewards[game, seat] = 1 if teams[seat] == state.winner else -1


@njit(cache=True)
def _take_turns(
    states: np.ndarray,
    live: np.ndarray,
    fresh: bool,
    restarts: bool,
    opening: tuple[int, int],
    teams: np.ndarray,
    arrays: Arrays,
) -> None:
    obs, mask, acting, rewards, terminated, _, _, done, actions = arrays
    for game in range(len(states)):
        if not live[game]:
            continue
        state = states[game]
        if not fresh:
            action = actions[game, state.mover, 0]
            if not (0 <= action < mask.shape[2] and mask[game, state.mover, action]):
                raise ValueError("an illegal action was played")
            play(state, action)
            if state.over:
                _pay(state, teams, rewards, terminated, game)
                done[game] = True
        if fresh or (state.over and restarts):
            _open_at_random(state, opening[0], opening[1])
        for seat in range(len(teams)):
            acting[game, seat] = seat == state.mover
        observe(state, state.mover, obs[game, state.mover])
        bits = legal(state)
        for action in range(mask.shape[2]):
            mask[game, state.mover, action] = bits >> action & 1


@njit(cache=True)
def _move_together(
    states: np.ndarray, live: np.ndarray, fresh: bool, restarts: bool, teams: np.ndarray, arrays: Arrays
) -> None:
    obs, mask, acting, rewards, terminated, _, _, done, actions = arrays
    if fresh:
        acting[:] = True
        mask[:] = True
    for game in range(len(states)):
        if not live[game]:
            continue
        state = states[game]
        if not fresh:
            play(state, actions[game, :, 0])
            if state.over:
                _pay(state, teams, rewards, terminated, game)
                done[game] = True
        if fresh or (state.over and restarts):
            start(state)
        for seat in range(len(teams)):
            observe(state, seat, obs[game, seat])
