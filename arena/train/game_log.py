"""Recorded games as a stream of lessons."""

from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from arena import stops
from arena.errors import UserError
from arena.games import GameSpec
from arena.games.logs.files import Piece, Pieces, files_in
from arena.games.logs.records import Decision, Fault, Reader
from arena.train.replay import Lessons

TRIAL_PIECES, MOST_NAMED = 60, 10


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
        decisions = list(chain(*games))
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
            lines = f"Most of the log does not replay in {self.spec.env_id}.", *self.report(), cure
            raise UserError("\n".join(lines))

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
        is_one_game = piece.game and games and (self.spec.num_seats == 1 or piece.names_agents)
        return [list(chain(*games))] if is_one_game else games


def _as_lessons(games: list[list[Decision]], spec: GameSpec) -> Lessons | None:
    if not games:
        return None
    rows = [vars(decision).values() for decision in chain(*games)]
    obs, masks, seats, actions, returns, taught = map(np.array, zip(*rows, strict=True))
    tracks = np.arange(len(games)).repeat(list(map(len, games))) * spec.num_seats + seats
    return Lessons(obs, masks, seats, actions, taught, returns.astype(np.float32), tracks)
