"""Playing one Python game under control: with a chosen seed and chosen moves, and from copies."""

import copy
import gc
import pickle
import random
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from hashlib import sha256
from types import BuiltinFunctionType
from typing import Any, NamedTuple

import numpy as np

from arena.errors import GameError, _GameExited
from arena.games.adapters.base import Adapter
from arena.games.adapters.copies import copy_of, is_shared
from arena.games.adapters.masks import first_masks
from arena.games.adapters.plain import Plain
from arena.games.examining.meter import Meter
from arena.games.layout import as_seen, make_layout
from arena.games.stepping.batch import new_arrays
from arena.games.stepping.slot import Slot
from arena.games.stepping.watchdog import watchdog

MOST_OBJECTS = 200_000  # in a game that is worth copying


class Turn(NamedTuple):
    views: dict[int, int]  # for each mover, a digest of its observation and mask
    actions: np.ndarray  # [mover, action]
    rewards: np.ndarray  # [seat]
    ended: np.ndarray  # [seat]

    def went_like(self, other: "Turn") -> bool:
        return self.rewards.tobytes() == other.rewards.tobytes() and self.ended.tobytes() == other.ended.tobytes()


@dataclass
class Episode:
    seed: int
    turns: list[Turn] = field(default_factory=list)
    finished: bool = False
    truncated: bool = False

    @property
    def returns(self) -> np.ndarray:
        return np.sum([turn.rewards for turn in self.turns], 0)


class Trial:
    """It sees observations whole: in double precision, and with no frames skipped."""

    def __init__(self, name: str, game: Adapter, timeout: float = 60) -> None:
        with watchdog(timeout):
            game.traits["masks"] = first_masks(game)
        layout = make_layout(game.observation_spaces, game.action_spaces, game.turn_based, game.traits | {"raw": True})
        self.layout = replace(layout, dtype="float64") if layout.dtype == "float32" else layout
        self.arrays = new_arrays(self.layout, 1, len(game.seats))._replace(rewards=np.zeros((1, len(game.seats))))
        self.slot = Slot(name, game, self.layout, self.arrays, 0, pays_late=None)
        self.rng, self.timeout, self.meter = np.random.default_rng(0), timeout, Meter()
        self.moves = 0  # without those of its copies
        self.views: dict[int, int] = {}
        self.masks = self.arrays.mask[0, :0]  # [mover, mask]
        self._global_states = _global_states()

    def watched(self) -> AbstractContextManager[None]:
        """Inside it, a call of the game that hangs raises."""
        return watchdog(self.timeout, self.slot.pulse)

    def reset(self, seed: int) -> None:
        self.slot.reset(seed)
        self._look(1)

    def notice_global_random(self) -> bool:
        """True once: when the game is first found to have drawn from a global generator. It is seeded from then on."""
        noticed = not self.slot.global_random and _global_states() != self._global_states
        self.slot.global_random |= noticed
        return noticed

    def random_actions(self) -> np.ndarray:
        return self.layout.random_actions(self.masks, self.rng)

    def allows(self, actions: np.ndarray) -> bool:
        """Whether the movers may play these."""
        if len(actions) != len(self.masks):
            return False
        branches = np.arange(self.layout.branches)
        places = branches * self.layout.choices + actions[:, branches].astype(int)
        return bool(np.take_along_axis(self.masks, places, 1).all())

    def step(self, actions: np.ndarray) -> Turn:
        arrays, views = self.arrays, self.views
        for seat, action in zip(views, actions, strict=True):
            arrays.actions[0, seat] = action
        for array in (arrays.rewards, arrays.terminated, arrays.truncated):
            array.fill(0)
        try:
            self.slot.step(restart=False)
        except _GameExited:
            raise
        except GameError as error:
            raise GameError(f"{error}{self._blame_the_move(views, actions, str(error))}") from None
        self._look(len(views))
        return Turn(views, actions, arrays.rewards[0].copy(), arrays.terminated[0] | arrays.truncated[0])

    def random_turns(self, most: int) -> Iterator[Turn]:
        """Play on at random, to the end or for so many steps."""
        for _ in range(most):
            if not self.views:
                return
            yield self.step(self.random_actions())

    def random_positions(self, most: int) -> Iterator[None]:
        """The same, but it pauses at the present position too, and not only after each step."""
        yield
        for _ in self.random_turns(most):
            yield

    def twin(self) -> "Trial":
        """A copy that can be played on. It writes to the same arrays, which neither reads between its steps."""
        twin = copy.copy(self)
        twin.slot = self.slot.fork(copy_of(self.slot.game))
        return twin

    def objects(self) -> list[Any]:
        """All that a copy would have to duplicate, up to a limit."""
        found, seen = [self.slot.game.env], {id(self.slot.game.env)}
        for holder in found:  # the list grows as it is read
            for item in gc.get_referents(holder):
                if id(item) not in seen and not (is_shared(item) or isinstance(item, BuiltinFunctionType)):
                    seen.add(id(item))
                    found.append(item)
            if len(found) > MOST_OBJECTS:
                break
        return found

    def _look(self, moves: int) -> None:
        obs, mask, movers = self.arrays.obs[0], self.arrays.mask[0], sorted(self.slot.views)
        seen = {seat: as_seen(obs[seat], mask[seat]) for seat in movers}
        self.views = {seat: int.from_bytes(sha256(view).digest()[:8]) for seat, view in seen.items()}  # in any process
        self.masks = mask.take(movers, 0)
        self.moves += moves
        self.meter.tick(moves)

    def _blame_the_move(self, views: dict[int, int], actions: np.ndarray, message: str) -> str:
        game_raised = "File " in message and not re.search("it hung|numba cannot", message)
        if len(views) > 1 or not (self.layout.discrete and game_raised):
            return ""
        action = self.layout.read_action(next(iter(views)), actions[0])
        if isinstance(game := self.slot.game, Plain):
            return f"\nThe move was {game.form.moves[action]!r}, which is among `legal_moves()`."
        if source := game.mask_source:
            return f"\nThe move was {action}, which {source} allows. If it is illegal, leave it out of the mask."
        return f"\nThe move was {action}. If it is illegal, give a mask: 0 or 1 for each action in info['action_mask']."


def _global_states() -> tuple[Any, ...]:
    return random.getstate(), pickle.dumps(np.random.get_state())
