"""Players and the judging of players. `load_policy` is the way into a trained one."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .policy import load_policy

__all__ = ["load_policy"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that tools which need no torch start at once.
    if name == "load_policy":
        from .policy import load_policy

        return load_policy
    raise AttributeError(f"module 'arena' has no attribute {name!r}")
