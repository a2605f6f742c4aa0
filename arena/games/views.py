"""What a person is shown of a game, as labelled fields. docs/playing.md has the forms that a game's `view` may take."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

NEWS = "news"  # the field of a view that says what the last move led to
Fields = dict[Any, Any]
Panel = dict[str, Any]  # a `label`, and one of: `text`; `cards`; `rows` of text, with `heads` and `columns` in a table


class Table(NamedTuple):
    heads: list[str]  # of its rows; empty if it has only one
    columns: list[str]
    rows: list[list[str]]


def as_view(view: Any) -> Fields | str | None:
    """From whatever a game's `view` gave."""
    if isinstance(view, Mapping):
        return dict(view)
    return {"Board": view} if _is_a_grid(view) else None if view is None else str(view)


def panels_of(fields: Fields) -> list[Panel]:
    return [{"label": str(label), **_panel(value)} for label, value in fields.items() if label != NEWS]


def fields_text(fields: Fields) -> str:
    lines = []
    for panel in panels_of(fields):
        cards = [f"{card['name']} ({card['caption']})".removesuffix(" ()") for card in panel.get("cards", ())]
        text = _aligned(panel) if "rows" in panel else panel.get("text", ", ".join(cards) or "none")
        lines.append(f"{panel['label']}:\n{text}" if "\n" in text else f"{panel['label']}: {text}")
    return "\n".join(lines)


def _panel(value: Any) -> Panel:
    if isinstance(value, Table):
        return value._asdict()
    if isinstance(value, Mapping):
        return {"cards": [{"name": str(card), "caption": str(caption)} for caption, card in value.items()]}
    if _is_a_grid(value):
        return {"rows": [["" if piece is None else str(piece).strip() for piece in row] for row in value]}
    if _is_a_row(value) or isinstance(value, set):
        return {"cards": [{"name": str(card), "caption": ""} for card in value]}
    return {"text": str(value)}


def _is_a_row(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _is_a_grid(value: Any) -> bool:
    """Lists of one length. Tuples stay cards, since a card is often a suit and a rank."""
    if not (_is_a_row(value) and all(_is_a_row(row) and not isinstance(row, tuple) for row in value)):
        return False
    return len(lengths := set(map(len, value))) == 1 and 0 not in lengths


def _aligned(panel: Panel) -> str:
    rows = [[cell or "." for cell in row] for row in panel["rows"]]
    if "columns" in panel:
        rows.insert(0, panel["columns"])
    if panel.get("heads"):
        rows = [[head, *row] for head, row in zip(["", *panel["heads"]], rows, strict=True)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  " + " ".join(map(str.rjust, row, widths)) for row in rows)
