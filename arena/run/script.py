"""A training script as the library sees it, and which runs are its own."""

import filecmp
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from arena.common.processes import HOME
from arena.errors import UserError
from arena.games import GameSpec
from arena.nn import Design
from arena_utils import Snapshot


@dataclass
class Script:
    """A subclass in `arena.checks` completes and checks the flags of one of our scripts, and of its copies."""

    file: str
    help: str | None
    settings: type
    recipe: Callable[..., dict[str, Any]]

    original: ClassVar[str] = ""  # our script, of which this may be a copy
    shares_members: ClassVar[bool] = True  # whether several processes can train one member together
    may_remember: ClassVar[bool] = False  # whether its recipe asks if the game `forgets`
    never_waits: ClassVar[bool] = False  # files are written by a thread, and a rating that would be late is left out

    def complete(self, args: Any, game: GameSpec) -> dict[str, str]:
        """Fill in what is automatic, and check the whole. Returns the settings that have no effect, and why."""
        raise NotImplementedError

    def inherit(self, args: Any, initial: list[Snapshot], given: set[str]) -> None:
        """Take settings from the snapshots of --init-from."""
        raise NotImplementedError

    def design(self, args: Any) -> Design:
        return Design(args.width, args.depth, args.network)

    def members(self, args: Any) -> int:
        """How many could train at once, each in its own process; 0 for a script that runs as one."""
        return 0

    def scheme(self, args: Any, game: GameSpec) -> list[str]:
        """What a run says about how it will learn."""
        raise NotImplementedError

    @property
    def name(self) -> str:
        return Path(self.file).stem

    @property
    def recorded_file(self) -> str:
        path = Path(self.file).resolve()
        return path.name if path.parent == HOME else str(path)

    def require_own(self, run: Path, state: dict[str, Any]) -> None:
        """A script may be edited or moved between launches, but a namesake that differs from it is another."""
        maker = f"{state['script']}.py"
        if not state["script_file"]:  # version 0.1 recorded the original's name, whichever copy made the run
            own = state["script"] == self.original
        elif state["script"] != self.name:
            own, maker = False, state["script_file"]
        else:
            path = HOME / state["script_file"]
            own, maker = not path.exists() or filecmp.cmp(path, self.file, shallow=False), str(path)
        if not own:
            raise UserError(f"{run} was made by {maker}. Resume it with that script.")
