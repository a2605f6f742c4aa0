"""Lists and moves as short text."""


def name_moves(legal: list[int], names: list[str] | None, start: int) -> dict[int, str]:
    """The game's names for the legal actions, or their numbers where it has no distinct ones."""
    labels = names if names and len(set(names)) == len(legal) else [str(action + start) for action in legal]
    return {action: " ".join(str(label).split()) for action, label in zip(legal, labels, strict=True)}


def listed(items: list[str], separator: str = ", ") -> str:
    return separator.join(items if len(items) <= 8 else [*items[:3], "...", items[-1]])
