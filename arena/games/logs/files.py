"""Logs of any size, cut into pieces that can be read in any order. A piece is a game, or a run of single decisions."""

import gzip
import io
import itertools
import json
import marshal
import re
import tempfile
import weakref
import zlib
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from arena.errors import UserError

SUFFIXES = ".jsonl", ".ndjson", ".json", ".log", ".txt"
LOOSE_DECISIONS, MOST_DECISIONS = 100, 2000  # in a piece; a name that more share is the title, and not of one game
_A_DECISION = re.compile(r'"(?:observation|obs)"\s*:')
_A_GAME = re.compile(r'"(?:actions|moves)"\s*:\s*\[')
_AN_AGENT = re.compile(r'"(?:agent|seat)"\s*:(?!\s*null)')
_ITS_GAME = re.compile(r'"(?:game|episode)(?:_id)?"\s*:\s*("[^"]*"|\d+)')


class Piece(NamedTuple):
    file: str
    game: str  # the name that its decisions give, if any
    lines: list[tuple[int, str]]  # each record's first line, and its text

    @property
    def digest(self) -> int:
        """The same for all of one game, and for its copies."""
        return zlib.crc32((self.game or self.lines[0][1]).encode())

    @property
    def names_agents(self) -> bool:
        return all(_AN_AGENT.search(text) for _, text in self.lines)


class Pieces:
    """They wait in a temporary file, so a log may go on growing, and takes no memory."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._store, self._ends = tempfile.TemporaryFile(), array("q", [0])  # noqa: SIM115
        weakref.finalize(self, self._store.close)
        self.records = 0
        for file in {file.resolve(): file for path in paths for file in files_in(Path(path))}.values():  # each once
            try:
                opener: Any = gzip.open if file.suffix.lower() == ".gz" else open
                with opener(file, "rb") as data:
                    text = io.TextIOWrapper(data, json.detect_encoding(data.peek(4)[:4]), "replace")
                    for piece in _pieces(str(file), text):
                        self._ends.append(self._ends[-1] + self._store.write(zlib.compress(marshal.dumps(piece[:]), 1)))
                        self.records += len(piece.lines)
            except (OSError, EOFError, zlib.error) as error:
                raise UserError(f"Cannot read {file}: {getattr(error, 'strerror', None) or error}.") from None
        if not self.records:
            raise UserError(f"There are no games in {', '.join(paths)}. Give JSON lines, as in docs/imitation.md.")

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, index: int) -> Piece:
        self._store.seek(self._ends[index])
        return Piece(*marshal.loads(zlib.decompress(self._store.read(self._ends[index + 1] - self._ends[index]))))


def is_a_log(path: Path) -> bool:
    return path.is_file() and path.name.lower().removesuffix(".gz").endswith(SUFFIXES)


def files_in(path: Path) -> list[Path]:
    if not path.exists():
        raise UserError(f"There is no log at {path}.")
    # Hidden folders hold editors' copies, as .ipynb_checkpoints does.
    shown = (file for file in path.rglob("*") if not any(part[0] == "." for part in file.relative_to(path).parts))
    return sorted(filter(is_a_log, shown)) if path.is_dir() else [path]


def _pieces(file: str, text: TextIO) -> Iterator[Piece]:
    for game, group in itertools.groupby(_records(text), lambda line: _game_of(line[1])):
        if game is None:
            yield from (Piece(file, "", [line]) for line in group)
        elif len(first := list(itertools.islice(group, MOST_DECISIONS))) < MOST_DECISIONS and game:
            yield Piece(file, game, first)
        else:
            rest = itertools.chain(first, group)
            while lines := list(itertools.islice(rest, LOOSE_DECISIONS)):
                yield Piece(file, "", lines)


def _game_of(record: str) -> str | None:
    """The game that a single decision names, if any. None for a record of another kind."""
    if not _A_DECISION.search(record) or _A_GAME.search(record):
        return None
    return named[1] if (named := _ITS_GAME.search(record)) else ""


def _records(text: TextIO) -> Iterator[tuple[int, str]]:
    """One to a line, or as `json.dump` writes a list of them: on one line, or indented."""
    lines = enumerate(text, 1)
    for number, line in lines:
        record = line.strip().removeprefix("\ufeff").removesuffix(",")  # files that were joined keep their marks
        if record == "{":
            end, parts = line[: line.index("{")].removeprefix("\ufeff") + "}", [record]
            for _, line in lines:
                parts.append(line.strip())
                if line.startswith(end):
                    break
            yield number, "".join(parts).removesuffix(",")
        elif re.match(r"\[\s*\{", record):
            yield from ((number, one) for one in _listed(record))
        elif record not in ("", "[", "]") and not record.startswith(("#", "//")):
            yield number, record.removesuffix("]") if record.startswith("{") else record


def _listed(record: str) -> list[str]:
    try:
        return list(map(json.dumps, json.loads(record)))
    except ValueError:
        return [record.removeprefix("[")]
