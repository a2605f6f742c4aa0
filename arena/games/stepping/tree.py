"""Small OpenSpiel games, walked once into arrays and then stepped in compiled code.

The tree only stands in for the game's own calls. No player sees it.
"""

from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from numba import njit

from arena.games.adapters.open_spiel import OpenSpiel
from arena.games.adapters.sources import make_adapter
from arena.games.layout import Layout
from arena.games.rules import random_unit
from arena.games.spec import GameSpec
from arena.games.stepping.batch import Arrays, Games
from arena.games.text import name_moves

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


def walk(game: OpenSpiel, layout: Layout) -> tuple[Tree, list[Any]]:
    states, first, edges = [game.env.new_initial_state()], [], [(0, 1.0)]
    for state in states:  # the list grows as it is read
        first.append(len(states))
        legal = state.legal_actions()
        outcomes = state.chance_outcomes() if state.is_chance_node() else [(action, 1 / len(legal)) for action in legal]
        states += [state.child(action) for action, _ in outcomes]
        edges += outcomes
    movers = np.array([int(state.current_player()) for state in states])
    obs = np.zeros((len(states), layout.observation_size), layout.dtype)
    mask = np.zeros((len(states), layout.mask_size), bool)
    for node in np.flatnonzero(movers >= 0):
        observation, mask[node] = game.look(states[node], int(movers[node]))
        layout.write_observation(movers[node], observation, obs[node])
    actions, chances = map(np.array, zip(*edges, strict=True))
    returns = np.array([state.returns() for state in states])
    return Tree(movers, np.array([*first, len(states)]), actions, chances, returns, obs, mask), states


_last_walked: dict[str, tuple[Tree, list[Any]]] = {}


def tree_of(spec: GameSpec) -> tuple[Tree, list[Any]]:
    """A walk can take seconds, and a run's hosts and members all ask for the same one."""
    if (key := repr((spec.env_id, spec.env_kwargs, spec.layout))) not in _last_walked:
        _last_walked.clear()
        _last_walked[key] = walk(cast(OpenSpiel, make_adapter(spec.env_id, spec.env_kwargs)), spec.layout)
    return _last_walked[key]


class TreeGames(Games):
    def __init__(self, spec: GameSpec, game: OpenSpiel, tree: Tree, states: list[Any], size: int) -> None:
        super().__init__(spec, size)
        self.game, self.tree, self.states = game, tree, states
        self.walkers = np.zeros(size, _WALKER)

    def _reset(self, seeds: np.ndarray, opening: tuple[int, int]) -> None:
        self.walkers["rng"], self._opening = seeds, (int(opening[0]), int(opening[1]))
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

    def _at(self, game: int) -> OpenSpiel:
        self.game.state = self.states[self.walkers["node"][game]]
        return self.game

    def view(self, game: int, seat: int) -> tuple[Any, Any]:
        return self.game.look(self._at(game).state, int(seat))

    def as_logged(self, game: int) -> dict[str, Any]:
        return {"actions": self._at(game).state.history()}

    def text(self, game: int, seat: int) -> str:
        return self._at(game).text(int(seat)) or ""

    def fields(self, game: int, seat: int) -> dict[Any, Any] | None:
        return self._at(game).fields(int(seat))

    def look(self, game: int, seat: int) -> np.ndarray:
        row = np.zeros_like(self.obs[game, seat])
        self.spec.layout.write_observation(seat, self._at(game).observe(int(seat)), row)
        return row

    def move_names(self, game: int, seat: int) -> dict[int, str]:
        legal = np.flatnonzero(self.mask[game, seat]).tolist()
        return name_moves(legal, self._at(game).move_names(int(seat), legal), 0)

    def positions(self, games: np.ndarray) -> list[Any]:
        return [self._at(game).position() for game in games]

    def render(self, game: int) -> None:
        return None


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
    obs, mask, acting, rewards, terminated, _, _, done, actions, openings = arrays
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
