"""What a field of `Args` may say about itself: its range, and how a resumed run treats it."""

from collections.abc import Callable, Container, Mapping
from dataclasses import Field, field, fields
from typing import Any

AUTO: Any = None  # a default that is chosen once the game is known
UNUSED = "Unused, because"

_RANGES: dict[str, tuple[str, Callable[[float, Any], bool]]] = {
    "at_least": ("at least {0}", lambda value, bound: value >= bound),
    "above": ("above {0}", lambda value, bound: value > bound),
    "at_most": ("at most {0:,}", lambda value, bound: value <= bound),
    "below": ("below {0}", lambda value, bound: value < bound),
    "between": ("from {0[0]} to {0[1]}", lambda value, bounds: bounds[0] <= value <= bounds[1]),
}


def setting(default: Any, *, fixed: bool = False, follows: str = "", counts: str = "", **bounds: Any) -> Any:
    """A field whose numbers must be `at_least`, `above`, `at_most`, `below` or `between` their bounds.

    A resumed run cannot change a `fixed` one, and chooses an automatic one again if the setting that it `follows` is
    given. The estimate of memory multiplies by one that `counts` steps, members, policies, positions,
    rows of a batch, opponents or processes. It adds `more members` to the members.
    """
    if unknown := bounds.keys() - _RANGES.keys():
        raise TypeError(f"setting() has no {unknown.pop()}; a range is {', '.join(_RANGES)}")
    marks = {"fixed": fixed, "follows": follows, "counts": counts, "bounds": bounds}
    return field(default=default, metadata=marks)


def usual(in_the_main_job: Any, **marks: Any) -> Any:
    """An AUTO setting, shown with its value in the main job. A value that has been edited holds for every game."""
    return field(default=AUTO, metadata={**setting(AUTO, **marks).metadata, "usual": [in_the_main_job]})


def switch(fixed: bool = False) -> Any:
    """A field that is None unless `--name` or `--no-name` is given."""
    return field(default=None, metadata={"switch": True, "fixed": fixed})


def marked(cls: Any, mark: str) -> dict[str, Any]:
    """The settings that have this mark, with its value."""
    return {one.name: one.metadata[mark] for one in fields(cls) if one.metadata.get(mark)}


def flag(name: str) -> str:
    return "--" + name.removesuffix("_").replace("_", "-")


def missed_range(declared: Field, given: Any) -> str:
    """A field's range in words, if a number that was given lies outside it."""
    bounds = declared.metadata.get("bounds", {})
    for value in given if isinstance(given, tuple) else [given]:
        if isinstance(value, int | float) and not all(_RANGES[kind][1](value, at) for kind, at in bounds.items()):
            return " and ".join(_RANGES[kind][0].format(at) for kind, at in bounds.items())
    return ""


def unused_notices(unused: Mapping[str, str], given: Container[str]) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for name in filter(given.__contains__, unused):
        by_reason.setdefault(unused[name], []).append(flag(name))
    return [f"{UNUSED} {reason}: {', '.join(names)}" for reason, names in by_reason.items()]
