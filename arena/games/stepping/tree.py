"""Small OpenSpiel games, walked once into arrays and then stepped in compiled code.

The tree only stands in for the game's own calls. No player sees it.
"""

from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from numba import njit

from arena.games.adapters.open_spiel import OpenSpiel
from arena.games.adapters.sources import make_adapter
from arena.games.rules import random_unit
from arena.games.spec import GameSpec
from arena.games.stepping.batch import Arrays, Games

CHANCE, OVER = -1, -4  # OpenSpiel's numbers for these movers
_WALKER = np.dtype([("rng", np.uint64), ("node", np.int64)])


class Tree(NamedTuple):
    """By node. A node's children are numbered from `first[node]` up to `first[node + 1]`."""

    mover: np.ndarray
    first: np.ndarray
    action: np.ndarray  # that leads here
    chance: np.ndarray  # of coming here by chance, or by a random move
    returns: np.ndarray  # [node, seat]
    obs: np.ndarray
    mask: np.ndarray


_last_walked: dict[str, tuple[Tree, tuple[Any, ...]]] = {}


def tree_of(spec: GameSpec) -> tuple[Tree, tuple[Any, ...]]:
    """With each node's state. A walk can take seconds, and a run's hosts, members and judges all ask for the same."""
    if (key := repr((spec.env_id, spec.env_kwargs, spec.layout))) not in _last_walked:
        _last_walked.clear()
        _last_walked[key] = _walked(spec)
    return _last_walked[key]


def _walked(spec: GameSpec) -> tuple[Tree, tuple[Any, ...]]:
    game, layout = cast(OpenSpiel, make_adapter(spec.env_id, spec.env_kwargs)), spec.layout
    states, parents, actions, chances = zip(*game.walk(), strict=True)
    first = np.searchsorted(parents, np.arange(len(states) + 1))
    movers = np.array([int(state.current_player()) for state in states])
    returns = np.array([state.returns() for state in states])
    obs = np.zeros((len(states), layout.observation_size), layout.dtype)
    mask = np.zeros((len(states), layout.mask_size), bool)
    for node in np.flatnonzero(movers >= 0):
        observation, mask[node] = game.look(states[node], int(movers[node]))
        layout.write_observation(movers[node], observation, obs[node])
    return Tree(movers, first, np.array(actions), np.array(chances), returns, obs, mask), states


class TreeGames(Games):
    def __init__(self, spec: GameSpec, size: int) -> None:
        super().__init__(spec, size)
        self.game = cast(OpenSpiel, make_adapter(spec.env_id, spec.env_kwargs))
        self.tree, self.states = tree_of(spec)
        self.walkers = np.zeros(size, _WALKER)

    def _reset(self, seeds: np.ndarray) -> None:
        self.walkers["rng"] = seeds
        _advance(self.tree, self.walkers, self._everything, True, True, self._opening, self.arrays)

    def _step(self, live: np.ndarray) -> None:
        _advance(self.tree, self.walkers, live, False, self.restarts, self._opening, self.arrays)

    def _fill_global_states(self) -> None:
        self.global_states[:] = self._all_observations[self.walkers["node"]]

    @cached_property
    def _all_observations(self) -> np.ndarray:
        """[node, row]"""
        rows = np.zeros((len(self.states), *self.obs.shape[1:]), self.obs.dtype)
        for node in np.flatnonzero(self.tree.mover >= 0):
            for seat, row in enumerate(rows[node]):
                self.spec.layout.write_observation(seat, self.game.at(self.states[node]).observe(seat), row)
        return rows.reshape(len(rows), -1)

    def _ask(self, game: int, method: str, *arguments: Any) -> Any:
        return getattr(self.game.at(self._state(game)), method)(*arguments)

    def _state(self, game: int) -> Any:
        return self.states[self.walkers["node"][game]]

    def view(self, game: int, seat: int) -> tuple[Any, Any]:
        return self.game.look(self._state(game), int(seat))

    def as_logged(self, game: int) -> dict[str, Any]:
        return {"actions": self._state(game).history()}


@njit(cache=True)
def _move_at_random(tree: Tree, walker: Any) -> None:
    luck, child = random_unit(walker), tree.first[walker.node]
    while luck >= tree.chance[child] and child + 1 < tree.first[walker.node + 1]:
        luck -= tree.chance[child]
        child += 1
    walker.node = child


@njit(cache=True)
def _begin(tree: Tree, walker: Any, fewest: int, most: int, noted: np.ndarray) -> None:
    """Start an episode with some random moves, drawing again if they end it."""
    while True:
        walker.node, moves = 0, fewest + int(random_unit(walker) * (most - fewest + 1))
        noted[:] = -1
        made = 0
        while tree.mover[walker.node] == CHANCE or (made < moves and tree.mover[walker.node] != OVER):
            is_a_move = tree.mover[walker.node] != CHANCE
            _move_at_random(tree, walker)
            if is_a_move and made < len(noted):
                noted[made] = tree.action[walker.node]
            made += is_a_move
        if tree.mover[walker.node] != OVER:
            return
        fewest = max(fewest - 1, 0)


@njit(cache=True)
def _advance(
    tree: Tree,
    walkers: np.ndarray,
    live: np.ndarray,
    fresh: bool,
    restarts: bool,
    opening: tuple[int, int],
    arrays: Arrays,
) -> None:
    obs, mask, acting, rewards, terminated, _, _, done, actions, openings, _ = arrays
    for game in np.flatnonzero(live):
        walker = walkers[game]
        if not fresh:
            before = walker.node
            for child in range(tree.first[before], tree.first[before + 1]):
                if tree.action[child] == actions[game, tree.mover[before], 0]:
                    walker.node = child
            if walker.node == before:
                raise ValueError("an illegal action was played")
            while tree.mover[walker.node] == CHANCE:
                _move_at_random(tree, walker)
            done[game] = tree.mover[walker.node] == OVER
            for seat in range(rewards.shape[1]):
                rewards[game, seat] = tree.returns[walker.node, seat] - tree.returns[before, seat]
                terminated[game, seat] = done[game]
        if fresh or (done[game] and restarts):
            _begin(tree, walker, opening[0], opening[1], openings[game])
        for seat in range(acting.shape[1]):
            acting[game, seat] = seat == tree.mover[walker.node]
            if acting[game, seat]:
                for index in range(obs.shape[2]):
                    obs[game, seat, index] = tree.obs[walker.node, index]
                for index in range(mask.shape[2]):
                    mask[game, seat, index] = tree.mask[walker.node, index]
