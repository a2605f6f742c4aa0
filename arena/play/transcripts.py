"""One game as it was played, and its lines in a log that `imitate.py --games` reads."""

import contextlib
import copy
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from arena.errors import RunError, UserError
from arena.games import Deal, Games
from arena.games.adapters.plain import Plain
from arena.games.logs.records import Decision, Fault, Reader
from arena.play.matches import LONGEST_GAME
from arena.play.players import Player, RandomPlayer, find, place_of


class Move(NamedTuple):
    action: np.ndarray  # as a row of the batch
    obs: np.ndarray  # the mover's row, by which a replay is checked
    view: tuple[Any, Any]
    earned: float  # by the seat until then
    logged: Any  # the action as the game takes it, or a plain class's move by its name
    name: str  # for a person to read


class Transcript:
    """Of the first game of a batch that does not restart."""

    def __init__(self, opening: int = 0) -> None:
        self.opening = opening  # so many first turns are random, and teach nothing
        self.turns: list[dict[int, Move]] = []  # by seat

    def step(self, games: Games) -> None:
        """Note the actions that have been filled in, and play them."""
        turn = {}
        for seat in np.flatnonzero(games.acting[0]).tolist():
            view, earned = copy.deepcopy(games.view(0, seat)), float(games.returns[0, seat])
            logged = games.spec.layout.read_action(seat, action := games.actions[0, seat].copy())
            name = games.move_names(0, seat)[action[0]] if games.spec.layout.discrete else str(logged)
            logged = name if games.spec.api == Plain.api else logged
            turn[seat] = Move(action, games.obs[0, seat].copy(), view, earned, logged, name)
        games.step()
        self.turns.append(turn)

    def as_logged(self, games: Games) -> dict[str, Any]:
        spec = games.spec
        alone = spec.turn_based or spec.num_seats == 1
        actions = [next(iter(turn.values())) if alone else turn for turn in self._named(games)]
        returns = dict(zip(spec.seats, games.returns[0].round(6).tolist(), strict=True))
        start = games.as_logged(0) | ({"opening": self.opening} if self.opening else {})
        return start | {"actions": start.get("actions", actions)} | ({"returns": returns} if games.done[0] else {})

    def _named(self, games: Games) -> list[dict[str, Any]]:
        return [{games.spec.seats[seat]: move.logged for seat, move in turn.items()} for turn in self.turns]

    def replays(self, games: Games, times: int) -> bool:
        """Whether its line as a whole game gives the same observations, so many times running."""
        spec, line = games.spec, as_line(self.as_logged(games))
        reader, seen = Reader(spec), [move.obs.tobytes() for turn in self.turns for move in turn.values()]
        try:
            return all([decision.obs.tobytes() for decision in reader.read(line)] == seen for _ in range(times))
        except Fault:
            return False

    def decisions(self, games: Games) -> list[dict[str, Any]]:
        """A record for each."""
        spec, is_over, records = games.spec, bool(games.done[0]), []
        for turn, actions in list(zip(self.turns, self._named(games), strict=True))[self.opening :]:
            for seat, move in turn.items():
                agent, (observation, mask) = spec.seats[seat], move.view
                record = {"game": f"{games.episodes[0]:x}", "agent": agent, "observation": observation}
                record |= {"action_mask": mask, "action": actions[agent]}
                records.append(record | ({"return": games.returns[0, seat] - move.earned} if is_over else {}))
        return records


def play_and_note(games: Games, seated: Sequence[Player], seed: int, opening: int) -> Transcript:
    """One game in a batch of one, with a player for each seat, after so many random turns."""
    spec, transcript, at_random = games.spec, Transcript(opening), RandomPlayer(seed)
    games.begin(Deal(int(seed) % 2**31))
    while not games.done[0] and games.lengths[0] < (LONGEST_GAME if spec.ends else spec.typical_length):
        for seat in find(games.acting)[1]:
            place = place_of(seat)
            games.actions[place] = seated[seat].act(games, place)  # so that any memory sees the opening too
            if len(transcript.turns) < opening:
                games.actions[place] = at_random.act(games, place)
        transcript.step(games)
    return transcript


def fill_in(games: Games, turn: Mapping[int, Move | Decision]) -> None:
    """Set the actions of a turn that is played again, in a game that must look as it did then."""
    found = {} if games.done[0] else {seat: games.obs[0, seat].tobytes() for seat in find(games.acting)[1]}
    if found != {seat: move.obs.tobytes() for seat, move in turn.items()}:
        raise UserError("This game does not repeat under one seed, so an earlier position cannot be set up again.")
    games.actions[0, list(turn)] = [move.action for move in turn.values()]


def as_line(record: dict[str, Any]) -> str:
    return json.dumps(record, default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value))


class Log:
    """A file of JSON lines that games are added to."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in (".jsonl", ".ndjson"):
            raise UserError(f"Games are recorded as JSON lines, so {path} must end in .jsonl.")
        self.path, self.added, self._whole_games = path, 0, True
        self._append("")  # so that a game is not played and then lost

    def add(self, transcript: Transcript, games: Games, **notes: Any) -> None:
        if transcript.turns:
            # A game that ignores its seed may replay by luck, so the first is tried many times.
            self._whole_games = self._whole_games and transcript.replays(games, 1 if self.added else 20)
            records = [transcript.as_logged(games)] if self._whole_games else transcript.decisions(games)
            notes |= {"env_id": games.spec.env_id, "env_kwargs": games.spec.env_kwargs}
            self._append("".join(as_line(record | notes) + "\n" for record in records))
            self.added += 1

    def retract(self) -> None:
        """Take the last game out again, unless something has been written since."""
        with contextlib.suppress(OSError):
            if self.path.stat().st_size == self._last[1]:
                os.truncate(self.path, self._last[0])

    def _append(self, text: str) -> None:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a+b") as file:
                size, _ = file.tell(), file.seek(0)
                encoding = json.detect_encoding(start := file.read(4)).removesuffix("-sig")
                if encoding in ("utf-16", "utf-32"):  # these names would add a second mark of the byte order
                    encoding += "-le" if start[0] == 0xFF else "-be"
                file.seek(max(size - len(newline := "\n".encode(encoding)), 0))
                file.write(newline * (file.read() not in (b"", newline)) + text.encode(encoding))
                self._last = size, file.tell()
        except OSError as error:
            raise RunError(f"Cannot write {self.path}: {error.strerror}.") from None
