"""A training script as the library sees it, and which runs are its own."""

import filecmp
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from arena import stops
from arena.common.processes import HOME
from arena.common.settings import fill
from arena.errors import UserError
from arena.games import GameSpec
from arena.nn import Design


@dataclass
class Script:
    """A subclass checks the flags of one of our scripts, and of its copies. This one only applies the recipe."""

    file: str
    help: str | None
    settings: type
    recipe: Callable[..., dict[str, Any]]

    original: ClassVar[str] = ""  # runs of version 0.1 recorded this name, whichever copy made them
    shares_members: ClassVar[bool] = True  # whether several processes can train one member together
    may_remember: ClassVar[bool] = False  # whether its recipe asks if the game `forgets`

    def complete(self, args: Any, game: GameSpec) -> dict[str, str]:
        """Fill in what is automatic, and check the whole. Returns the settings that have no effect, and why."""
        fill(args, self.recipe(args, game))
        return {}

    def design(self, args: Any) -> Design:
        return Design(args.width, args.depth, args.network)

    def members(self, args: Any) -> int:
        """How many could train at once, each in its own process; 0 for a script that runs as one."""
        return 0

    def scheme(self, args: Any, game: GameSpec) -> list[str]:
        """What a run says about how it will learn."""
        return []

    def upgrade(self, saved: dict[str, Any]) -> dict[str, Any]:
        """A whole run's settings, with those that its release lacked at the values which keep its scheme."""
        return saved

    @property
    def is_the_program(self) -> bool:
        """Whether it was started from a command line. A program that imports it may have changed its functions."""
        return stops.is_the_program(self.name)

    @property
    def name(self) -> str:
        return Path(self.file).stem

    @property
    def recorded_file(self) -> str:
        path = Path(self.file).resolve()
        return path.name if path.parent == HOME else str(path)

    def require_own(self, run: Path, state: dict[str, Any]) -> None:
        """A script may be edited or moved between launches, but a namesake that differs from it is another."""
        maker = state.get("script_file")
        if maker:
            path = HOME / maker
            own = state["script"] == self.name and (not path.exists() or filecmp.cmp(path, self.file, shallow=False))
            maker = path if state["script"] == self.name else maker
        else:
            own = state["script"] == self.original
        if not own:
            raise UserError(f"{run} was made by {maker or state['script'] + '.py'}. Resume it with that script.")
