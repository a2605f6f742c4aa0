"""Reading a value, as a person typed it, as the type that its setting has."""

import os
import re
import types
import typing
from typing import Any, Literal

from arena.common.documents import FALSE, NULL, TRUE, parse_document, plain, read_number, same_key


def coerce(value: Any, kind: Any) -> Any:
    """`value` as a `kind`. Raises ValueError, saying what was expected."""
    origin, options = typing.get_origin(kind), typing.get_args(kind)
    word = value.strip().lower() if isinstance(value, str) else None
    if origin in (types.UnionType, typing.Union):
        if type(None) in options and (value is None or word in NULL):
            return None
        problems = []
        for option in (option for option in options if option is not type(None)):
            try:
                return coerce(value, option)
            except ValueError as error:
                problems.append(str(error))
        raise ValueError(", or ".join(problems))
    if origin is Literal:
        for option in options:
            if word is not None and same_key(word) == same_key(option):
                return option
        raise ValueError(f"expected {' or '.join(options)}")
    if origin is tuple:
        items = value if isinstance(value, list | tuple) else [] if value is None or word in NULL else [value]
        if options[-1] is not ... and len(items) != len(options):
            raise ValueError(f"expected {len(options)} values")
        return tuple(coerce(item, options[0]) for item in items)
    if origin is dict:
        value = parse_document(value, getattr(value, "place", "the mapping")) if isinstance(value, str) else value
        if (mapping := plain(value)) is not None and not isinstance(mapping, dict):
            raise ValueError("expected a mapping such as '{max_cycles: 50}'")
        if wrong := [key for key, item in (mapping or {}).items() if re.search("[:=]", str(key)) and item is None]:
            raise ValueError(f"{wrong[0]} is one word; write key: value, with a space after the colon")
        return {str(key).replace("-", "_"): item for key, item in (mapping or {}).items()}
    if kind is bool:
        if isinstance(value, bool) or word in (*TRUE, *FALSE, "0", "1"):
            return value is True or word in (*TRUE, "1")
        raise ValueError("expected true or false")
    if kind in (int, float):
        if kind is int and word and re.fullmatch(r"[1-9][0-9]{0,2}(\.[0-9]{3})+", word):
            raise ValueError(f"the point in {word} is ambiguous; write thousands as 1_000 or 1e3")
        number: Any = read_number(value) if isinstance(value, str) else value
        if type(number) not in (int, float) or not abs(number) < 1e300 or (kind is int and number != int(number)):
            raise ValueError("expected a whole number" if kind is int else "expected a number")
        return kind(number)
    if isinstance(value, dict | list) or value is None or word == "":
        raise ValueError("expected one piece of text")
    return os.path.expanduser(str(value))  # a shell leaves `~` in `--out=~/bot.py` and between quotes
