"""The name that games had in version 0.1. Importing `arena` registers its modules, which are now `arena.games`."""

import arena  # noqa: F401

__path__: list[str] = []
