"""One Python game in its row of a batch: seeding, openings, skipped frames, and checks on what it returns."""

import copy
import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from arena.common.user_code import failure
from arena.games.adapters.base import Adapter, Step
from arena.games.adapters.generators import seeded_globals
from arena.games.adapters.open_spiel import OpenSpiel
from arena.games.adapters.plain import Plain
from arena.games.layout import Layout
from arena.games.stepping.batch import Arrays, Deal
from arena.games.stepping.global_state import GlobalState, state_of


class Slot:
    def __init__(
        self, name: str, game: Adapter, layout: Layout, arrays: Arrays, row: int, pays_late: bool | None
    ) -> None:
        self.name, self.game, self.layout, self.arrays, self.row = name, game, layout, arrays, row
        self.views: dict[int, tuple[Any, Any]] = {}
        self.pulse: Any = [0]  # counts the calls of the game, for a watchdog
        self.infos: dict[int, Any] = {}  # of the last step's movers
        self.global_random, self.reward_gain = False, 1.0  # as in the game's description, once it has one
        self.pays_late = pays_late  # None until it is seen to, while a game is examined
        self._largest_reward = float(np.finfo(arrays.rewards.dtype).max) ** 0.5 / 10  # its square must fit
        self.scorer: Callable[[], Any] | None = None  # the game's `scores`, where its points are wanted
        self._scores: list[float] = []
        self.info_keys: Sequence[str] = ()
        self.info: list[tuple[str, int, int, float]] = []  # (key, row, seat, number), until they are taken
        self.global_state: GlobalState | None = None
        self.global_states: list[np.ndarray] = []  # if the last step restarted the game, the final one; the present one
        self._obs, self._mask, self._acting = arrays.obs[row], arrays.mask[row], arrays.acting[row]
        self._rewards, self._actions, self._opening = arrays.rewards[row], arrays.actions[row], arrays.openings[row]
        self._repeats = layout.frames.get("skip", 1)
        self._culprit: int | None = None
        # A plain class's rows are checked as they are made, and its actions count from 0.
        self._gives_rows = isinstance(game, Plain) and not game.form.has_board and "gain" not in layout.parts[0][0]

    def reset(self, seed: int, opening: tuple[int, int] = (0, 0), deal: Deal | None = None) -> None:
        self.rng, self.opening, self._deal = random.Random(seed), opening, deal
        self._culprit = None
        if isinstance(self.game, OpenSpiel):
            self.game.outcomes = list(deal.outcomes) if deal else []
        if deal and self.global_random:
            with seeded_globals(deal.seed):
                self._streams = random.getstate(), np.random.get_state()
        with self.blame():
            self.global_states = []
            self._begin()

    def step(self, restart: bool = True) -> None:
        """Play this row's actions. The row's rewards and end flags must have been cleared."""
        try:
            if self._gives_rows:
                (seat,) = self.views
                self._record(self._call(self.game.step, {seat: self._actions.item(seat)}))
            else:
                self._play({seat: self.layout.read_action(seat, self._actions[seat]) for seat in self.views})
            if self.scorer:
                before, self._scores = self._scores, read_scores(self.scorer(), self.game.seats)
                self.arrays.points[self.row] = [now - then for now, then in zip(self._scores, before, strict=True)]
            if self.views:
                self._show()
                if self.global_state:
                    self.global_states = [self._read_global_state(self.global_state)]
                return
            self.arrays.done[self.row] = True
            for seat in self._playing:  # seats that the game dropped without a word, or might still have paid
                self.arrays.terminated[self.row, seat] = True
            self.global_states = self.global_states[-1:]
            if self.global_state and self.arrays.truncated[self.row].any():
                with suppress(KeyError, ValueError, IndexError):  # some games forget their agents at the end
                    self.global_states = [self._read_global_state(self.global_state)]
            if restart:
                self._begin()
        except (Exception, SystemExit):
            with self.blame():  # entered only on failure: a context manager costs as much as a small game's move
                raise

    def as_logged(self) -> dict[str, Any]:
        if isinstance(self.game, OpenSpiel) and not self.game.samples_chance:
            return {"actions": self.game.state.history()}
        return {"seed": self._seed}

    def fork(self, game: Adapter) -> "Slot":
        """A slot that goes on from here with a copy of the game."""
        twin = copy.copy(self)
        twin.game, twin.rng, twin.scorer = game, copy.copy(self.rng), None
        twin._playing, twin._left, twin._frames = set(self._playing), set(self._left), copy.deepcopy(self._frames)
        return twin

    @contextmanager
    def blame(self, unless: Any = ()) -> Iterator[None]:
        """Turn any failure into one that names the game and the seat."""
        try:
            yield
        except unless:
            raise
        except (Exception, SystemExit) as error:
            seats = list(self.views) if self._culprit is None else [self._culprit]
            names = ", ".join(self.game.seats[seat] for seat in seats[:4]) + (", ..." if len(seats) > 4 else "")
            where = f"at seat {names}" if seats else "while resetting"
            raise failure(f"The game {self.name} failed {where}", error) from None

    def _call(self, method: Callable[[Any], Step], argument: Any) -> Step:
        self.pulse[0] += 1
        if self.global_random and self._deal:  # a log's game is seeded once, and its streams are its own from then on
            random.setstate(self._streams[0])
            np.random.set_state(self._streams[1])
            step, self._streams = method(argument), (random.getstate(), np.random.get_state())
            return step
        if self.global_random:  # before every call, since all the games of a process share these generators
            random.seed(seed := self.rng.getrandbits(32))
            np.random.seed(seed)
        return method(argument)

    def _begin(self) -> None:
        fewest, most = self.opening
        self.views = {}
        for _ in range(1000):
            # Some games reseed themselves from the system on a reset without a seed.
            self._seed = self._deal.seed if self._deal else self.rng.getrandbits(31)
            self.views = self._call(self.game.reset, self._seed).views
            self._opening.fill(-1)
            for number in range(self.rng.randint(fewest, most) if most else 0):
                if self.views:
                    actions = {seat: self._random_action(seat) for seat in self.views}
                    for seat in actions if self.layout.discrete and len(actions) == 1 else ():
                        self._opening[number : number + 1] = actions[seat] - self.layout.actions[seat]["starts"][0]
                    self.views = self._call(self.game.step, actions).views
            if self.views:
                break
            fewest = max(fewest - 1, 0)
        else:
            raise ValueError("nobody can act after `reset`; fill `self.agents` there")
        self._scores = read_scores(self.scorer(), self.game.seats) if self.scorer else []
        self._frames = [self.layout.new_frames() for _ in self.game.seats]
        self._playing: set[int] = set()
        self._left: set[int] = set()
        self._show()
        if self.global_state:
            self.global_states.append(self._read_global_state(self.global_state))

    def _random_action(self, seat: int) -> Any:
        self.layout.write_mask(seat, self.views[seat][1], self._mask[seat])
        if self.layout.discrete:
            legal = self._mask[seat].nonzero()[0]
            return self.layout.read_action(seat, legal[int(self.rng.random() * len(legal)) :])
        rng = np.random.default_rng(self.rng.getrandbits(63))
        return self.layout.read_action(seat, self.layout.random_actions(self._mask[seat, None], rng)[0])

    def _play(self, actions: dict[int, Any]) -> None:
        for repeat in range(self._repeats):
            if repeat:
                if self.views.keys() != actions.keys():
                    return
                for seat, (observation, _) in self.views.items():
                    if frames := self._frames[seat]:
                        frames.skip(self.layout.picture(seat, observation))
            self._record(self._call(self.game.step, actions))

    def _record(self, step: Step) -> None:
        for seat, reward in step.rewards.items():
            self._culprit = seat
            if isinstance(reward, (np.ndarray, list, tuple)):
                if np.size(reward) != 1:
                    raise ValueError(f"the reward has shape {np.shape(reward)}; it must be one number")
                reward = np.ravel(reward)[0]
            scaled = float(reward) * self.reward_gain
            if not abs(scaled) < self._largest_reward:
                raise ValueError(f"the reward is {reward}: NaN, infinite, or too large beside the others to learn from")
            if seat in self._left and seat not in step.views and seat not in self._playing:
                if self.pays_late is not None:
                    raise ValueError("a reward was paid after the seat had finished; keep it in the game until then")
                self.pays_late = True
            self._rewards[seat] += scaled
        for key in self.info_keys:
            holders = [seat for seat, info in step.infos.items() if info and key in info]
            self.info += [(key, self.row, seat, float(step.infos[seat][key])) for seat in holders]
        waits_for_pay = step.terminated if self.pays_late and step.views else []
        for seat in step.terminated:
            self.arrays.terminated[self.row, seat] = not waits_for_pay
        for seat, observation in step.truncated.items():
            self._culprit = seat
            self.arrays.truncated[self.row, seat] = True
            self.layout.write_observation(seat, observation, self.arrays.final_obs[self.row, seat], self._frames[seat])
        if step.terminated or step.truncated:
            self._left.update(step.terminated, step.truncated)
            self._playing.difference_update(step.terminated, step.truncated)
            self._playing.update(waits_for_pay)
        self.views, self.infos, self._culprit = step.views, step.infos, None

    def _read_global_state(self, global_state: GlobalState) -> np.ndarray:
        if global_state.of_state:
            if (state := state_of(self.game)).shape != global_state.shape:
                raise ValueError(f"state() has shape {state.shape}, but it had {global_state.shape}; keep it the same")
            return state.astype(global_state.dtype).ravel()
        rows = np.zeros_like(self._obs)
        for seat, row in enumerate(rows):
            if seat in self.views or (self.layout.frames and seat in self._playing):
                row[:] = self._obs[seat]
            elif self.arrays.truncated[self.row, seat] and seat in self._left:
                row[:] = self.arrays.final_obs[self.row, seat]
            elif seat not in self._left and not self.layout.frames and (seen := self.game.observe(seat)) is not None:
                self.layout.write_observation(seat, seen, row)
        return rows.ravel()

    def _show(self) -> None:
        self._acting.fill(False)
        for seat, (observation, mask) in self.views.items():
            self._culprit = seat
            self._acting[seat] = True
            if self._gives_rows:
                self._obs[seat], self._mask[seat] = observation, mask
            else:
                self.layout.write_observation(seat, observation, self._obs[seat], self._frames[seat])
                self.layout.write_mask(seat, mask, self._mask[seat])
            self._playing.add(seat)
            self._left.discard(seat)
        self._culprit = None


def read_scores(scores: Any, seats: list[str]) -> list[float]:
    """From a list by seat, or a dict by the seat's name."""
    numbers = list(map(float, map(scores.__getitem__, seats) if isinstance(scores, Mapping) else scores))
    if len(numbers) != len(seats) or not math.isfinite(sum(numbers)):
        raise ValueError(
            f"`scores()` gave {scores!r:.80}, but it must give a number for each of the {len(seats)} seats"
        )
    return numbers
