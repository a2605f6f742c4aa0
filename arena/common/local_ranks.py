"""Copies of one script on one machine, which work in step. The first starts the others, and all messages pass it.

They wait by blocking, never by spinning, so a core that another program wants is not wasted.
"""

import os
import pickle
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from arena.common import processes
from arena.common.user_code import import_as
from arena.errors import GameError, RunError, UserError

SLOT_BYTES = 2**21  # of shared memory, twice for each copy; a larger array is summed in pieces


@dataclass
class _Failure:
    error: BaseException


class LocalRanks:
    """`lines` lead from the first copy to each other one, or from another to the first."""

    own: "LocalRanks | None" = None  # in a copy that was started by `start`

    def __init__(self, rank: int, size: int, lines: list[Any], memory: Any) -> None:
        self.rank, self.size, self._lines = rank, size, lines
        self._slots = np.frombuffer(memory, np.uint8).reshape(2, size, SLOT_BYTES)
        self._sums = 0
        self._processes: list[Any] = []
        self.pack: Callable[[Any], bytes] = pickle.dumps

    @classmethod
    def start(cls, size: int, script: str, module: str) -> "LocalRanks":
        """Run `main()` of the file `script`, which this process knows as `module`, in `size - 1` more processes."""
        memory = processes.CONTEXT.RawArray("b", 2 * size * SLOT_BYTES)
        first = cls(0, size, [], memory)
        for rank in range(1, size):
            ours, theirs = processes.CONTEXT.Pipe()
            first._processes.append(
                processes.spawn(f"rank {rank}", _follow, script, module, rank, size, theirs, memory)
            )
            first._lines.append(ours)
            theirs.close()
        return first

    def collect(self, value: Any) -> list[Any]:
        """Every copy's value, in the first. The others get nothing, and do not wait."""
        if self.rank:
            self._send(value)
            return []
        return [value, *map(self._receive, range(self.size - 1))]

    def share(self, value: Any) -> Any:
        """The first copy's value, in all."""
        if self.rank:
            return self._receive(0)
        self._send(value)
        return value

    def add_up(self, array: np.ndarray) -> None:
        """Sum a flat array over the copies, in place. Each adds in the same order, so all get the same bits."""
        length = SLOT_BYTES // array.itemsize
        for start in range(0, len(array), length):
            piece = array[start : start + length]
            self._sums += 1  # the two sets of slots take turns, since a slow copy may still be reading the last
            slots = self._slots[self._sums % 2].view(array.dtype)[:, : len(piece)]
            slots[self.rank] = piece
            self.collect(None)
            self.share(None)
            slots.sum(0, out=piece)

    def leave(self, error: BaseException | None) -> None:
        """The first copy ends the others. Another exits, and has the first raise its error, so that it is said once."""
        if not self.rank:
            for line in self._lines:
                line.close()
            return processes.stop(self._processes, grace=1)
        if error and not isinstance(error, SystemExit):
            if not isinstance(error, RunError | UserError | KeyboardInterrupt):
                error = RunError(f"Training process {self.rank} failed:\n{''.join(traceback.format_exception(error))}")
            self._send(_Failure(error))
        raise SystemExit(0)

    def _send(self, message: Any) -> None:
        packed = self.pack(message)
        for index, line in enumerate(self._lines):
            try:
                line.send_bytes(packed)
            except OSError:
                while True:  # until its last words, or the end of the line
                    self._receive(index)

    def _receive(self, index: int) -> Any:
        try:
            if not self.rank:  # the others are ended by the first
                processes.answers(self._lines[index])
            message = pickle.loads(self._lines[index].recv_bytes())
        except (EOFError, OSError):
            self._mourn(index)
        if isinstance(message, _Failure):
            raise message.error from None
        return message

    def _mourn(self, index: int) -> NoReturn:
        if self.rank:
            raise SystemExit(0)  # the first copy has stopped, and has said why
        # Most often a game has crashed it. The weights here are sound, so the run may save them.
        raise GameError(f"Training process {index + 1} {processes.cause_of_death(self._processes[index])}.") from None


def _follow(script: str, module: str, rank: int, size: int, line: Any, memory: Any) -> None:
    os.environ.pop(processes.PARENT, None)  # the first copy watches that one
    LocalRanks.own = LocalRanks(rank, size, [line], memory)
    # Under this name, pickles find the script's classes on both sides, as they do in `multiprocessing`.
    del sys.modules["__mp_main__"]
    sys.modules["__main__"] = import_as("__mp_main__" if module == "__main__" else module, Path(script))
    sys.modules["__main__"].main()
