"""Stepping Python games, in this process or shared among worker processes.

A `Shard` owns some rows of every open batch. All batches pass through one set of arrays, in shared memory where
there are workers, so thirty members' games need no more processes than one member's.
"""

import atexit
import contextlib
import time
import warnings
from collections import ChainMap
from collections.abc import Sequence
from typing import Any

import numpy as np

from arena import stops
from arena.common import processes
from arena.errors import GameError, UserError
from arena.games.adapters.copies import Position
from arena.games.adapters.generators import seeded_globals
from arena.games.adapters.sources import make_adapter
from arena.games.spec import GameSpec
from arena.games.stepping.batch import Arrays, Deal, Games, Where, array_shapes, new_arrays
from arena.games.stepping.bots import Bot
from arena.games.stepping.global_state import GlobalState
from arena.games.stepping.look_ahead import look_ahead
from arena.games.stepping.rollouts import PlainSearch
from arena.games.stepping.slot import Slot
from arena.games.stepping.watchdog import watchdog
from arena.games.views import Fields
from arena.games.worlds.base import Moment, NoWorlds, Past

# Of a decision that is made beside its game: the game, the seat, its past, the opening, the returns so far and a seed.
Start = tuple[int, int, Past, tuple[int, ...], np.ndarray, int]
CLOSING_SECONDS = 2
MAKING_SECONDS = 30  # that a game may take to be made, beyond its timeout, since that includes importing it


class Shard:
    def __init__(self, spec: GameSpec, arrays: Arrays, rows: range, timeout: float, pulse: Any) -> None:
        self.spec, self.arrays, self.rows, self.timeout, self.pulse = spec, arrays, rows, timeout, pulse
        self.batches: dict[int, dict[int, Slot]] = {}
        self._search = PlainSearch(spec, self.pulse)
        self._bots: dict[str, Bot] = {}

    def reset(
        self,
        batch: int,
        seeds: list[int],
        opening: tuple[int, int],
        kwargs: dict,
        global_state: GlobalState | None,
        deal: Deal | None,
    ) -> None:
        slots, spec = self.batches.setdefault(batch, {}), self.spec
        for row in range(self.rows.start, len(seeds), self.rows.step):
            stops.check()
            if row not in slots:
                with watchdog(self.timeout + MAKING_SECONDS), seeded_globals(seeds[row]):
                    game = make_adapter(spec.env_id, kwargs, spec)
                slot = slots[row] = Slot(spec.env_id, game, spec.layout, self.arrays, row, spec.pays_late)
                slot.pulse, slot.global_random, slot.reward_gain = self.pulse, spec.global_random, spec.reward_gain
                slot.scorer = slot.game.scorer if spec.keeps_score else None
            slots[row].global_state = global_state
            with watchdog(self.timeout, self.pulse):
                slots[row].reset(seeds[row], opening, deal)

    def step(self, batch: int, live: list[bool], restart: bool, info_keys: Sequence[str]) -> list[tuple]:
        """Returns (key, row, seat, number) for each of these keys that a mover's `info` holds."""
        found: list[Any] = []
        with watchdog(self.timeout, self.pulse):
            for row, slot in self.batches[batch].items():
                if live[row]:
                    slot.info_keys, slot.info = info_keys, found
                    slot.step(restart)
        return found

    def global_states(self, batch: int) -> dict[int, list[np.ndarray]]:
        return {row: slot.global_states for row, slot in self.batches[batch].items()}

    def at_each(self, batch: int, starts: list[Start], method: str, *arguments: Any) -> dict[tuple[int, int], Any]:
        """One of the next three methods, for each of these rows and seats that is ours."""
        answers, passed = {}, (UserError, GameError) if method == "ask_bot" else NoWorlds
        for row, seat, past, opening, earned, seed in starts:
            if row in self.rows:
                slot = self.batches[batch][row]
                self.pulse[0] += 1
                with watchdog(self.timeout, self.pulse), slot.blame(unless=passed):
                    moment = Moment(Position(slot.game, slot.views), seat, past, opening)
                    answers[row, seat] = getattr(self, method)(moment, earned, seed, *arguments)
        return answers

    def search(self, moment: Moment, earned: np.ndarray, seed: int, simulations: int, exploration: float) -> int:
        return self._search.move(moment, earned, simulations, exploration, seed)

    def look_ahead(self, moment: Moment, earned: np.ndarray, seed: int, groups: np.ndarray) -> Any:
        return look_ahead(self.spec, moment, earned, groups, seed)

    def ask_bot(self, moment: Moment, earned: np.ndarray, seed: int, name: str) -> int:
        self._bots[name] = self._bots.get(name) or Bot(name, self.spec)
        return self._bots[name].move(moment, seed)

    def views(self, batch: int, places: list[tuple[int, int]]) -> dict[tuple[int, int], Any]:
        return {(row, seat): self.batches[batch][row].views[seat] for row, seat in places if row in self.rows}

    def ask(self, batch: int, row: int, method: str, *arguments: Any) -> Any:
        if row not in self.rows:
            return None
        slot = self.batches[batch][row]
        with watchdog(self.timeout), slot.blame():
            return getattr(slot if method == "as_logged" else slot.game, method)(*arguments)

    def close(self) -> None:
        """A game that has failed may hang in `close` too."""
        give_up = time.monotonic() + (CLOSING_SECONDS if stops.wanted() else self.timeout)
        for slots in self.batches.values():
            for slot in slots.values():
                if time.monotonic() < give_up:
                    with watchdog(CLOSING_SECONDS, heeds_stops=False):
                        slot.game.close()


class Shards:
    """One for each worker. With no workers there is one, in this process."""

    def __init__(self, spec: GameSpec, capacity: int, num_workers: int, timeout: float) -> None:
        self.spec, self.timeout = spec, timeout
        self.workers: list[Any] = []
        self.pipes: list[Any] = []
        self.pulses: list[Any] = []
        self.local: Shard | None = None
        self.batches = 0
        if not num_workers:
            self.arrays = new_arrays(spec.layout, capacity, spec.num_seats)
            self.local = Shard(spec, self.arrays, range(capacity), timeout, [0])
            return
        shapes = array_shapes(spec.layout, capacity, spec.num_seats)
        memory = [processes.CONTEXT.RawArray("b", max(1, int(np.prod(s)) * np.dtype(t).itemsize)) for s, t in shapes]
        self.arrays = _as_arrays(memory, shapes)
        atexit.register(self.close)
        for index in range(num_workers):
            ours, theirs = processes.CONTEXT.Pipe()
            rows = range(index, capacity, num_workers)
            self.pulses.append(processes.CONTEXT.RawArray("q", 1))
            arguments = theirs, spec, memory, shapes, rows, timeout, self.pulses[-1]
            self.workers.append(processes.spawn(f"worker {index}", _serve, *arguments))
            self.pipes.append(ours)
            theirs.close()

    def call(self, method: str, *arguments: Any) -> list[Any]:
        """Call a method of every shard."""
        if self.local:
            return [getattr(self.local, method)(*arguments)]
        for pipe in self.pipes:
            with contextlib.suppress(OSError):  # a dead worker is reported below
                pipe.send((method, arguments))
        # A worker reports a hang by itself, unless it is stuck in compiled code.
        patience = 1.25 * self.timeout + 5 if method != "reset" else self.timeout + 2 * MAKING_SECONDS
        answers = [self._receive(*line, patience) for line in zip(self.workers, self.pipes, self.pulses, strict=True)]
        for answer in answers:
            if isinstance(answer, Exception):
                raise answer
        return answers

    def _receive(self, worker: Any, pipe: Any, pulse: Any, patience: float) -> Any:
        try:
            last = None
            while pulse[0] != last:
                last = pulse[0]
                if processes.answers(pipe, patience):
                    return pipe.recv()
            processes.stop([worker], grace=0)
            cause = f"hung: no answer in {self.timeout:g} s (--game-timeout raises the limit)"
        except (EOFError, OSError):
            cause = processes.cause_of_death(worker)
        return GameError(f"The game {self.spec.env_id} failed: its {worker.name} {cause}.")

    def close(self) -> None:
        if self.local:
            self.local.close()
        for pipe in self.pipes:
            pipe.close()
        processes.stop(self.workers)
        atexit.unregister(self.close)


class PythonGames(Games):
    def __init__(self, shards: Shards, size: int, kwargs: dict[str, Any], info_keys: Sequence[str] = ()) -> None:
        super().__init__(shards.spec, size)
        self.shards, self.batch, self.kwargs = shards, shards.batches, kwargs
        shards.batches += 1
        self.info = {key: np.zeros_like(self.rewards) for key in info_keys}
        self._unseen_keys, self._steps = set(info_keys), 0
        self._shared = Arrays(*(array[:size] for array in shards.arrays))

    def _reset(self, seeds: np.ndarray) -> None:
        self.shards.call("reset", self.batch, seeds.tolist(), self._opening, self.kwargs, self.global_state, self.deal)
        self._collect(slice(None))

    def _step(self, live: np.ndarray) -> None:
        shared = self._shared
        shared.actions[:] = self.actions
        for array in (shared.rewards, shared.terminated, shared.truncated, shared.done, *self.info.values()):
            array.fill(0)
        for found in self.shards.call("step", self.batch, live.tolist(), self.restarts, list(self.info)):
            for key, game, seat, number in found:
                self.info[key][game, seat] += number
                self._unseen_keys.discard(key)
        self._steps += 1
        if self._unseen_keys and self._steps == 2 * self.spec.typical_length:
            warnings.warn(f"No info of {self.spec.env_id} has held {self._unseen_keys}, so it reads 0.", stacklevel=1)
        self._collect(slice(None) if live.all() else live)
        self.rewards[:], self.done[:], self.points[:] = shared.rewards, shared.done, shared.points
        self.terminated[:], self.truncated[:] = shared.terminated, shared.truncated
        self.final_obs[self.truncated] = shared.final_obs[self.truncated]

    def _collect(self, rows: slice | np.ndarray) -> None:
        shared = self._shared
        self.acting[rows], self.mask[rows] = shared.acting[rows], shared.mask[rows]
        self.openings[rows] = shared.openings[rows]
        movers: Any = rows
        if self.spec.turn_based:  # most seats wait, and their observations may be wide
            movers = np.zeros_like(self.acting)
            movers[rows] = self.acting[rows]
        self.obs[movers] = shared.obs[movers]

    def _fill_global_states(self) -> None:
        for game, rows in ChainMap(*self.shards.call("global_states", self.batch)).items():
            self.final_global_states[game], self.global_states[game] = rows[0], rows[-1]

    def _ask(self, game: int, method: str, *arguments: Any) -> Any:
        answers = self.shards.call("ask", self.batch, int(game), method, *arguments)
        return answers[game % len(answers)]

    def view(self, game: int, seat: int) -> tuple[Any, Any]:
        return self.views((np.array([game]), np.array([seat])))[0]

    def views(self, where: Where) -> list[tuple[Any, Any]]:
        """One message to each worker serves them all."""
        places = list(zip(where[0].tolist(), where[1].tolist(), strict=True))
        found = ChainMap(*self.shards.call("views", self.batch, places))
        return [found[place] for place in places]

    def own_view(self, game: int, seat: int) -> Fields | str | None:
        own = super().own_view(game, seat)
        if not own and self.shows_all and self.kwargs.get("render_mode") == "ansi":
            own = text if isinstance(text := self._ask(game, "render"), str) else None
        return own

    def positions(self, games: np.ndarray) -> list[Any]:
        if self.spec.open_spiel:
            return super().positions(games)
        if not self.shards.local:
            raise UserError("Search copies Python games in its own process. Pass --num-workers 0.")
        slots = [self.shards.local.batches[self.batch][game] for game in games]
        return [Position(slot.game, slot.views) for slot in slots]

    def at_each(self, starts: list[Start], method: str, *arguments: Any) -> list[Any]:
        """What a shard's `search`, `look_ahead` or `ask_bot` finds from each of these. Workers do so side by side."""
        answers = ChainMap(*self.shards.call("at_each", self.batch, starts, method, *arguments))
        return [answers[start[:2]] for start in starts]


def _as_arrays(memory: list[Any], shapes: list[tuple[tuple[int, ...], Any]]) -> Arrays:
    return Arrays(*(np.ndarray(shape, dtype, block) for block, (shape, dtype) in zip(memory, shapes, strict=True)))


def _serve(pipe: Any, spec: GameSpec, memory: list, shapes: list, rows: range, timeout: float, pulse: Any) -> None:
    shard = Shard(spec, _as_arrays(memory, shapes), rows, timeout, pulse)
    with contextlib.suppress(EOFError, OSError), contextlib.closing(shard):
        while True:
            method, arguments = pipe.recv()
            try:
                pipe.send(getattr(shard, method)(*arguments))
            except (GameError, UserError) as error:
                pipe.send(error)
