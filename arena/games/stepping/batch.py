"""The one interface behind which every game runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from arena import stops
from arena.games.layout import Layout, as_seen
from arena.games.spec import GameSpec
from arena.games.stepping.global_state import GlobalState
from arena.games.stepping.memories import Memories
from arena.games.text import name_moves
from arena.games.views import Fields
from arena.games.worlds.base import Past

Where = tuple[np.ndarray, np.ndarray]  # (games, seats): an index into arrays of [game, seat]
NOTED_OPENING = 32  # moves


class Deal(NamedTuple):
    """A game's chance, as a log records it: the seed of the game's own `reset`, or OpenSpiel's outcomes."""

    seed: int
    outcomes: tuple[int, ...] = ()


class Arrays(NamedTuple):
    """What a batch of games reads and writes at each step."""

    obs: np.ndarray  # [game, seat, observation], valid where `acting`
    mask: np.ndarray  # [game, seat, mask], valid where `acting`
    acting: np.ndarray  # [game, seat]: who must decide now
    rewards: np.ndarray  # [game, seat], paid by the last step, times the spec's `reward_gain`
    terminated: np.ndarray  # [game, seat]: the seat's episode ended for good on the last step
    truncated: np.ndarray  # [game, seat]: it was cut short; never set together with `terminated`
    final_obs: np.ndarray  # [game, seat, observation], valid where `truncated`
    done: np.ndarray  # [game]: the episode ended, and `obs`, `mask` and `acting` belong to the next one
    actions: np.ndarray  # [game, seat, action], filled by the caller where `acting`
    openings: np.ndarray  # [game, move]: the first random moves of an episode of turns and single choices, and then -1
    points: np.ndarray  # [game, seat]: what the last step added to the game's `scores()`, if they are read


def array_shapes(layout: Layout, games: int, seats: int) -> list[tuple[tuple[int, ...], Any]]:
    """The shape and dtype of each field of `Arrays`."""
    observations = (games, seats, layout.observation_size), layout.dtype
    flags = (games, seats), bool
    masks = (games, seats, layout.mask_size), bool
    actions = (games, seats, layout.branches + layout.dimensions), layout.action_dtype
    rewards = (games, seats), np.float32
    done, openings = ((games,), bool), ((games, NOTED_OPENING), np.int32)
    return [observations, masks, flags, rewards, flags, flags, observations, done, actions, openings, rewards]


def new_arrays(layout: Layout, games: int, seats: int) -> Arrays:
    return Arrays(*(np.zeros(shape, dtype) for shape, dtype in array_shapes(layout, games, seats)))


class Games(ABC):
    """A batch of games that restart by themselves. Each draws all its chance from its own seed."""

    def __init__(self, spec: GameSpec, size: int) -> None:
        self.spec, self.size = spec, size
        self.arrays = arrays = new_arrays(spec.layout, size, spec.num_seats)
        self.obs, self.mask, self.acting, self.rewards = arrays[:4]
        self.terminated, self.truncated, self.final_obs, self.done, self.actions, self.openings = arrays[4:-1]
        self.points = arrays.points
        self.points_log: list[np.ndarray] | None = None  # if it is a list, each step's points join it
        self.openings.fill(-1)
        self.returns = np.zeros((size, spec.num_seats))  # of the episode so far; whole where `done`
        self.lengths = np.zeros(size, np.int64)
        self.episodes = np.zeros(size, np.uint64)  # a number for each game's episode, which follows from its seed
        self.info: dict[str, np.ndarray] = {}  # on request: [game, seat] for each key, as the last step's movers got it
        self.restarts = True  # if not, a finished game stays as it ended, and must not be stepped again
        self.luck: np.ndarray | None = None  # in a match, a seed for each game, from which networks sample their moves
        self.memories = Memories(size, spec.num_seats)
        self.global_state: GlobalState | None = None
        self.shows_all = spec.may_show_all  # in `own_view`
        self.deal: Deal | None = None  # of a batch of one that a log can replay
        self.watcher: Callable[[np.ndarray], None] | None = None  # told after each step who acted in it
        self._everything, self._opening = np.ones(size, bool), (0, 0)
        self._pasts: list[dict[int, Past]] = []  # by game and seat, once they have been asked for

    def past(self, game: int, seat: int) -> Past:
        """The seat's earlier decisions in this episode. They are kept from the first call on."""
        self._pasts = self._pasts or [{} for _ in range(self.size)]
        return self._pasts[game].get(seat, ())

    def opening(self, game: int) -> tuple[int, ...]:
        """The random moves that came before any seat's `past`."""
        return tuple(move for move in self.openings[game].tolist() if move >= 0)

    def keep_global_state(self, global_state: GlobalState) -> None:
        """From the next reset, fill `global_states` [game, row], and after a truncation `final_global_states`."""
        self.global_state = global_state
        self.global_states, self.final_global_states = np.zeros((2, self.size, global_state.size), global_state.dtype)

    def begin(self, deal: Deal) -> None:
        """In a batch of one, start the one game that this deal gives in a log."""
        self.restarts = False
        self.reset(np.array([deal.seed % 2**64], np.uint64), deal=deal)

    def reset(self, seeds: np.ndarray, opening: tuple[int, int] = (0, 0), deal: Deal | None = None) -> None:
        """Start afresh. Every episode opens with between `opening[0]` and `opening[1]` random moves."""
        self.deal = deal
        for array in (self.rewards, self.terminated, self.truncated, self.done, self.returns, self.lengths):
            array[:] = 0
        self._opening = int(opening[0]), int(opening[1])
        self._reset(np.asarray(seeds, np.uint64))
        self.episodes[: len(seeds)] = seeds
        self.memories.end(self._everything)
        self._pasts = [{} for _ in self._pasts]
        if self.global_state:
            self._fill_global_states()

    def step(self, live: np.ndarray | None = None) -> None:
        """Play `actions` in every game, or only in those where `live` is set."""
        stops.check()
        live = self._everything if live is None else live
        (finished,) = self.done.nonzero()
        self.returns[finished] = self.lengths[finished] = 0
        for array in (self.rewards, self.terminated, self.truncated, self.done):
            array.fill(0)
        for game, seat in np.argwhere(self.acting & live[:, None]).tolist() if self._pasts else ():
            decision = as_seen(self.obs[game, seat], self.mask[game, seat]), int(self.actions[game, seat, 0])
            self._pasts[game][seat] = *self.past(game, seat), decision
        acted = self.acting & live[:, None] if self.watcher else self.acting
        self._step(live)
        self.episodes += self.done
        self.memories.end(self.done)
        for game in np.flatnonzero(self.done).tolist() if self._pasts else ():
            self._pasts[game] = {}
        if self.global_state:
            self._fill_global_states()
        gain = self.spec.reward_gain
        self.returns += self.rewards if gain == 1 else self.rewards.astype(float) / gain
        self.lengths += live
        if self.points_log is not None:
            self.points_log.append(self.points.copy())
        if self.watcher:
            self.watcher(acted)

    def in_shares(self, work: Callable[[slice], None]) -> None:
        """Call `work` for slices that cover the batch: side by side, where the games have threads."""
        work(slice(None))

    @abstractmethod
    def _fill_global_states(self) -> None: ...

    @abstractmethod
    def _reset(self, seeds: np.ndarray) -> None: ...

    @abstractmethod
    def _step(self, live: np.ndarray) -> None: ...

    @abstractmethod
    def view(self, game: int, seat: int) -> tuple[Any, Any]:
        """An acting seat's observation and mask as the game itself gave them."""

    def views(self, where: Where) -> list[tuple[Any, Any]]:
        return [self.view(game, seat) for game, seat in zip(*where, strict=True)]

    def _ask(self, game: int, method: str, *arguments: Any) -> Any:
        """Call a method of this game's adapter. Compiled rules have none, and answer None."""
        return None

    def as_logged(self, game: int) -> dict[str, Any]:
        """What a log's record needs of this episode beside the seats' moves: a `seed`, or OpenSpiel's own `actions`."""
        return self._ask(game, "as_logged") or {"seed": self.deal.seed if self.deal else 0}

    def own_view(self, game: int, seat: int) -> Fields | str | None:
        """What the game itself shows a person in this seat, if anything."""
        return self._ask(game, "own_view", int(seat))

    def stats(self, game: int) -> Any:
        """What the game's own `stats()` gives, if it has one."""
        return self._ask(game, "stats")

    def observation(self, game: int, seat: int) -> Any:
        """The seat's observation as the game gives it, whether or not it acts; None where the game gives none."""
        is_asked = self.acting[game, seat] and not self.done[game]
        return self.view(game, seat)[0] if is_asked else self._ask(game, "observe", int(seat))

    def look(self, game: int, seat: int) -> np.ndarray | None:
        """The same as a row."""
        if self.spec.layout.frames or (observation := self._ask(game, "observe", int(seat))) is None:
            return self.obs[game, seat].copy() if self.acting[game, seat] else None
        self.spec.layout.write_observation(seat, observation, row := np.zeros_like(self.obs[game, seat]))
        return row

    def move_names(self, game: int, seat: int) -> dict[int, str]:
        """The name of each legal action of an acting seat."""
        legal = np.flatnonzero(self.mask[game, seat]).tolist()
        names = self._ask(game, "move_names", int(seat), legal)
        return name_moves(legal, names, self.spec.layout.actions[seat]["starts"][0])

    def positions(self, games: np.ndarray) -> Any:
        """These games' states, for search. They hold until the games are stepped."""
        return [self._ask(game, "position") for game in games]

    def render(self, game: int) -> np.ndarray | None:
        """A picture of the game, if it can draw one."""
        picture = self._ask(game, "render")
        return picture if isinstance(picture, np.ndarray) else None
