"""What imitation learns from: whole games in a bounded store, and logs as a stream of them."""

import re
import zlib
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from arena import stops
from arena.errors import UserError
from arena.games import GameSpec
from arena.games.logs.files import Piece, Pieces, files_in
from arena.games.logs.records import Decision, Fault, Reader
from arena.nn import Agent
from arena.nn.recurrent import flags_in
from arena.train.rollout import Batch

TRIAL_PIECES, MOST_NAMED = 60, 10
MOST_TALLIED = 2**20
BYTES = 400 * 2**20  # of a store, by default
_A_SEAT = re.compile(r'"(?:agent|seat)"\s*:(?!\s*null)')


class Lessons(NamedTuple):
    """Decisions, one to a row. Those with the same `tracks` are one seat's in one game, in the order played."""

    obs: np.ndarray
    masks: np.ndarray
    seats: np.ndarray
    actions: np.ndarray
    taught: np.ndarray  # whether the action is a teacher's
    returns: np.ndarray  # NaN where the game's end is not known
    tracks: np.ndarray

    def where(self, rows: np.ndarray) -> "Lessons":
        return Lessons(*(column[rows] for column in self))


class Tally:
    """How often each position has been met, in a table of a fixed size that starts afresh when it is full."""

    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()

    def add(self, obs: np.ndarray, seats: np.ndarray) -> np.ndarray:
        """Count these rows. Returns each one's count, itself included."""
        if len(self._counts) > MOST_TALLIED:
            self._counts.clear()
        counts = np.zeros(len(obs))
        for index, (row, seat) in enumerate(zip(obs, seats.tolist(), strict=True)):
            self._counts[key := zlib.crc32(row.tobytes(), seat)] += 1
            counts[index] = self._counts[key]
        return counts


class LessonStore:
    """Keeps the newest `capacity` decisions, and gives them to `agent` as batches."""

    def __init__(self, agent: Agent, capacity: int) -> None:
        self.agent, self.capacity, self.added = agent, capacity, 0
        self._columns: list[np.ndarray] = []
        self._lengths = np.zeros(capacity, np.int32)  # of each track, at its first row

    @staticmethod
    def usual_capacity(spec: GameSpec) -> int:
        layout = spec.layout
        return min(BYTES // (layout.observation_size * np.dtype(layout.dtype).itemsize + layout.mask_size + 40), 2**21)

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, lessons: Lessons | None) -> None:
        if not (lessons and len(lessons.obs)):
            return
        if len(lessons.obs) > self.capacity and not self.agent.core:  # or a long game's end would never be kept
            lessons = lessons.where(np.random.default_rng(self.added).permutation(len(lessons.obs)) < self.capacity)
        lessons = lessons.where(lessons.tracks.argsort(kind="stable")[: self.capacity])
        self._columns = self._columns or [np.zeros((self.capacity, *x.shape[1:]), x.dtype) for x in lessons[:-1]]
        places = np.arange(self.added, self.added + len(lessons.obs)) % self.capacity
        for column, fresh in zip(self._columns, lessons, strict=False):
            column[places] = fresh
        _, firsts, lengths = np.unique(lessons.tracks, return_index=True, return_counts=True)
        self._lengths[places] = 0
        self._lengths[places[firsts]] = lengths
        self.added += len(places)
        self._firsts = np.flatnonzero(self._lengths)

    def sample(self, count: int, rng: np.random.Generator) -> Batch:
        """About so many rows. An agent with a memory gets whole tracks."""
        if not self.agent.core:
            return self._batch(rng.integers(len(self), size=count), np.arange(count))
        firsts = rng.choice(self._firsts, count)
        return self._tracks(firsts[: 1 + self._lengths[firsts].cumsum().searchsorted(count)])

    def everything(self, rows: int = 2048) -> list[Batch]:
        """In batches of about so many."""
        return (
            [self._tracks(own) for own in np.array_split(self._firsts, -(-len(self) // rows)) if len(own)]
            if self
            else []
        )

    def _tracks(self, firsts: np.ndarray) -> Batch:
        lengths = self._lengths[firsts]
        tracks = np.arange(len(firsts)).repeat(lengths)
        steps = np.arange(len(tracks)) - (lengths.cumsum() - lengths)[tracks]
        return self._batch((firsts[tracks] + steps) % self.capacity, tracks)

    def _batch(self, rows: np.ndarray, tracks: np.ndarray) -> Batch:
        agent = self.agent
        batch = Batch(
            **dict(zip(Lessons._fields, agent.tensors(*(x[rows] for x in self._columns), tracks), strict=True))
        )
        if agent.core:  # a track starts with a blank LSTM, but each row brings its own marks
            floors = 2.0 * batch.tracks[:, None].double()  # so that a running maximum starts afresh in each track
            marks = ((flags_in(agent.layout, batch.obs) + floors).cummax(0).values - floors).float()
            batch.memories = torch.nn.functional.pad(marks, (agent.memory_size - marks.shape[1], 0))
        return batch


@lru_cache(maxsize=1)
def _pieces_of(paths: tuple[str, ...], stamps: Any) -> Pieces:
    """They are tried before the run is made, and then read in it."""
    return Pieces(paths)


class GameLog:
    """The games in these files, over and over in random orders. A share of them is always `held_out`.

    It is tried as it is opened. `faults` names the first records that were left out, and `left_out` counts them all.
    """

    passes: int  # through the whole log
    _next: int

    def __init__(self, args: Any, spec: GameSpec) -> None:
        found = {file: file.stat() for path in args.games for file in files_in(Path(path))}
        stamps = tuple((file, (stat.st_size, stat.st_mtime_ns)) for file, stat in found.items())
        self.pieces, self.spec, self._held_out = _pieces_of(tuple(args.games), stamps), spec, args.held_out
        self._reader, self._rng = Reader(spec, args.gamma, args.game_timeout), np.random.default_rng(args.seed)
        self._order = self._rng.permutation(len(self.pieces)).tolist()
        self._start_counting()
        self._try()
        self._start_counting()

    def read(self, decisions: int) -> tuple[Lessons | None, Lessons | None]:
        """About so many, unless a pass ends first: those to learn from, and in the first pass those held out."""
        both: tuple[list[list[Decision]], ...] = [], []
        while decisions > 0 and not stops.wanted():
            piece = self.pieces[self._order[self._next]]
            is_held_out = piece.digest % 1000 < 1000 * self._held_out and self._next > 0  # so that one always teaches
            if not (is_held_out and self.passes):
                both[is_held_out].extend(games := self._games_in(piece))
                decisions -= sum(map(len, games))
            self._next = (self._next + 1) % len(self._order)
            if not self._next:
                self.passes += 1
                self._require_most()
                break
        return _as_lessons(both[0], self.spec), _as_lessons(both[1], self.spec)

    def report(self) -> list[str]:
        lines = [f"{self.left_out:,} of the {self._read:,} records that were read were left out:"]
        more = [f"  and {self.left_out - len(self.faults):,} more."] * (self.left_out > len(self.faults))
        return [*lines, *(f"  {fault}" for *_, fault in sorted(self.faults)), *more] if self.left_out else []

    def _start_counting(self) -> None:
        self.passes = self.left_out = self._read = self._next = 0
        self.faults: list[tuple[str, int, str]] = []

    def _try(self) -> None:
        """Most of a sample must replay, and the same way twice."""
        pieces = [self.pieces[index] for index in self._order[:TRIAL_PIECES]]
        games = [game for piece in pieces for game in self._games_in(piece)]
        if 2 * self.left_out > self._read:  # a sample may be unlucky
            games += [game for index in self._order[TRIAL_PIECES:1000] for game in self._games_in(self.pieces[index])]
        self._require_most()
        decisions = [decision for game in games for decision in game]
        self.decisions = len(decisions) * self.pieces.records // self._read  # an estimate
        self.has_results = 2 * sum(np.isfinite(decision.result) for decision in decisions) > len(decisions)
        self.has_games = 2 * len(games) <= len(decisions)
        first, second = ([[one.obs.tobytes() for one in game] for game in self._games_in(pieces[0])] for _ in range(2))
        if first != second and len(pieces[0].lines) == 1:
            raise UserError(
                f"{self.spec.env_id} does not repeat under one seed, so its games cannot be replayed. Draw its chance "
                "from the seed that `reset` is given, or log each decision with its observation."
            )

    def _require_most(self) -> None:
        if 2 * self.left_out > self._read:
            cure = "Check that --env-id and --env-kwargs name the game that was logged, and see docs/imitation.md."
            raise UserError(
                "\n".join([f"Most of the log does not replay in {self.spec.env_id}.", *self.report(), cure])
            )

    def _games_in(self, piece: Piece) -> list[list[Decision]]:
        games = []
        for number, text in piece.lines:
            self._read += not self.passes
            try:
                games.append(self._reader.read(text, number % self.spec.num_seats))
            except Fault as fault:
                self.left_out += not self.passes
                if not self.passes and len(self.faults) < MOST_NAMED:
                    self.faults.append((piece.file, number, f"{piece.file}, line {number}: {fault}"))
        names_seats = self.spec.num_seats == 1 or all(_A_SEAT.search(text) for _, text in piece.lines)
        return [[decision for game in games for decision in game]] if piece.game and games and names_seats else games


def _as_lessons(games: Sequence[list[Decision]], spec: GameSpec) -> Lessons | None:
    if not games:
        return None
    obs, masks, seats, actions, returns, taught = map(
        np.array, zip(*(one for game in games for one in game), strict=True)
    )
    tracks = np.arange(len(games)).repeat(list(map(len, games))) * spec.num_seats + seats
    return Lessons(obs, masks, seats, actions, taught, returns.astype(np.float32), tracks)
