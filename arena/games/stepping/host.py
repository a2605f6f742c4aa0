"""Opening batches of one game, compiled or not."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np

from arena.common.processes import usable_cores
from arena.errors import UserError
from arena.games.adapters.sources import make_adapter, make_built_in
from arena.games.spec import GameSpec
from arena.games.stepping.batch import Games
from arena.games.stepping.workers import PythonGames, Shards

WORTH_SHARING = 3e-3  # seconds for a batch's step at the probe's pace, below which waking workers costs more
GAMES_FOR_A_THREAD = 2048  # compiled ones, whose step takes about a quarter of a millisecond


class Host:
    """Owns the processes that batches of up to `capacity` games run in. `num_workers=None` decides by speed.

    A compiled game's workers are threads.
    """

    def __init__(self, spec: GameSpec, capacity: int, num_workers: int | None = None, timeout: float = 60) -> None:
        self.spec, self.capacity = spec, capacity
        if num_workers is None:
            num_workers = useful_workers(spec, capacity, usable_cores())
        self.num_workers = 0 if spec.fast else min(num_workers, capacity)
        self._num_threads = num_workers if spec.compiled else 0
        self._threads = ThreadPoolExecutor(num_workers) if self._num_threads > 1 else None
        self._shards = None if spec.fast else Shards(spec, capacity, self.num_workers, timeout)
        self._spare: Games | None = None

    def open(self, size: int, render: bool | str = False, info_keys: Sequence[str] = ()) -> Games:
        """A new batch, to be reset before use. The numbers under `info_keys` in the game's `info` go to `info`.

        `render` is true for pictures, or a render mode.
        """
        if info_keys and (self.spec.compiled or self.spec.open_spiel):
            raise UserError(f"{self.spec.env_id} has no info to read {info_keys[0]!r} from. Use a game that has.")
        if self.spec.small_tree:
            from arena.games.stepping.tree import TreeGames

            return TreeGames(self.spec, size)
        if not self._shards:
            from arena.games.stepping.compiled import CompiledGames

            rules = make_built_in(self.spec.env_id, self.spec.env_kwargs)
            threads = self._threads if size >= self.capacity else None
            return CompiledGames(self.spec, rules, size, threads, self._num_threads)
        drawing = {"render_mode": "rgb_array" if render is True else render} if render else {}
        return PythonGames(self._shards, size, self.spec.env_kwargs | self.spec.frame_ready_kwargs | drawing, info_keys)

    @classmethod
    def for_logs(cls, spec: GameSpec) -> Self:
        """For games that are played one at a time, from a `Deal`. A small game's table cannot follow one."""
        return cls(replace(spec, small_tree=False), 1, 0)

    def can_draw(self) -> bool:
        return self.drawing_mode() == "rgb_array"

    def drawing_mode(self) -> str | None:
        """The best way in which the game can be asked to render itself: as pictures, or else as text."""
        spec = self.spec
        if not self._shards:
            return "rgb_array" if spec.compiled and make_built_in(spec.env_id, spec.env_kwargs).draw else None
        with closing(make_adapter(spec.env_id, spec.env_kwargs, spec)) as game:
            modes = getattr(game.env, "metadata", {}).get("render_modes", ())
        for mode in (mode for mode in ("rgb_array", "ansi") if mode in modes):
            with suppress(UserError):  # some list a mode, but take no such argument
                make_adapter(spec.env_id, spec.env_kwargs | {"render_mode": mode}, spec).close()
                return mode
        return None

    def spare(self, size: int) -> Games:
        """A batch of up to `size` games to play matches in. Python games are slow to make, so they are reused."""
        if not self._shards:
            return self.open(size)
        self._spare = self._spare or self.open(self.capacity)
        return self._spare

    def close(self) -> None:
        if self._shards:
            self._shards.close()
        if self._threads:
            self._threads.shutdown()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()


def useful_workers(spec: GameSpec, capacity: int, cores: int) -> int:
    if spec.compiled:
        return min(cores, capacity // GAMES_FOR_A_THREAD)
    return cores if cores > 1 and spec.step_seconds * capacity > WORTH_SHARING else 0


def game_seeds(count: int, *stream: int) -> np.ndarray:
    """Independent seeds: neighbouring values of `stream` share none."""
    return np.random.SeedSequence([len(stream), *stream]).generate_state(count, np.uint64)
