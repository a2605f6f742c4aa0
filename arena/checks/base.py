"""What the checks of all our scripts share."""

from typing import Any

from arena.checks import defaults
from arena.errors import UserError
from arena.games import GameSpec
from arena.run import Script, ranks
from arena_utils import Snapshot


class CheckedScript(Script):
    def inherit(self, args: Any, initial: list[Snapshot], given: set[str]) -> None:
        defaults.inherit(args, initial, given)

    def choose(self, args: Any, game: GameSpec, *more: Any) -> dict[str, Any]:
        """The recipe's values."""
        defaults.keep_edits(args, self.original)
        return self.recipe(args, game, *more)

    def require_one_machine(self) -> None:
        if ranks.size() > 1:
            raise UserError(f"{self.name}.py runs on one machine. Start it with python, not torchrun.")
