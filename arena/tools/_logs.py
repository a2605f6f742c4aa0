"""One recorded game, for the tools that go through it again."""

from dataclasses import dataclass
from typing import Any

from arena.errors import UserError
from arena.games import GameSpec
from arena.games.logs.files import Pieces
from arena.games.logs.records import Fault, LoggedGame, Reader, is_a_decision, parsed


@dataclass
class Recorded:
    name: str  # in words
    number: int  # in its log, from 1
    record: dict[str, Any]

    def replayed(self, spec: GameSpec) -> LoggedGame:
        try:
            return Reader(spec).replay(self.record)
        except Fault as fault:
            rules = f"{spec.env_id}{f' with {spec.env_kwargs}' * bool(spec.env_kwargs)}"
            raise UserError(f"Cannot replay {self.name} as {rules}: {fault}.") from None


def recorded_game(log: str, number: int | None) -> Recorded:
    """By default the last."""
    pieces = Pieces([log])
    if not 1 <= (number := len(pieces) if number is None else number) <= len(pieces):
        raise UserError(f"There is no game {number} in {log}. Its games count from 1 to {len(pieces)}.")
    name = f"game {number} of {len(pieces)} in {log}"
    try:
        record = parsed(pieces[number - 1].lines[0][1])
    except Fault as fault:
        raise UserError(f"Cannot read {name}: {fault}.") from None
    if is_a_decision(record):
        raise UserError(
            f"{log} holds single decisions, from which no position can be set up. Give whole games, as in "
            "docs/imitation.md. `play --record` writes those for any game that takes all its chance from its seed."
        )
    if not (isinstance(record.get("env_kwargs", {}), dict) and isinstance(record.get("env_id", ""), str)):
        raise UserError(f'In {name}, "env_id" must be text and "env_kwargs" a mapping.')
    return Recorded(name, number, record)
