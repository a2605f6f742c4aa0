"""A training script as the library sees it, and which runs are its own."""

import filecmp
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from arena import stops
from arena.common.processes import HOME
from arena.errors import UserError
from arena.games import GameSpec
from arena.nn import Design


@dataclass
class Script:
    """`complete(args, game, stated)` fills in automatic settings and checks the whole. `stated` names the settings
    that a flag, a file or a resumed run gave. It returns those without effect, each with the reason.
    """

    file: str | None
    settings: type
    complete: Callable[[Any, GameSpec, set[str]], dict[str, str]]
    copy_of: str  # runs of version 0.1 recorded this name, whichever copy made them
    design: Callable[[Any], Design] | None = None  # of its agents, where the common flags do not say it all
    # Without this, it runs as one process. With it: how many members could train at once, each in its own.
    members: Callable[[Any], int] | None = None
    shares_members: bool = True  # whether several processes can also train one member together

    @property
    def is_the_program(self) -> bool:
        """Whether it was started from a command line. A program that imports it may have changed its functions."""
        return stops.is_the_program(self.name)

    @property
    def name(self) -> str:
        return Path(self.file).stem if self.file else self.copy_of

    @property
    def recorded_file(self) -> str | None:
        if not self.file:
            return None
        path = Path(self.file).resolve()
        return path.name if path.parent == HOME else str(path)

    def require_own(self, run: Path, state: dict[str, Any]) -> None:
        """A script may be edited or moved between launches, but a namesake that differs from it is another."""
        maker = state.get("script_file")
        if maker and self.file:
            path = HOME / maker
            own = state["script"] == self.name and (not path.exists() or filecmp.cmp(path, self.file, shallow=False))
            maker = path if state["script"] == self.name else maker
        else:
            own = state["script"] == self.copy_of
        if not own:
            raise UserError(f"{run} was made by {maker or state['script'] + '.py'}. Resume it with that script.")
