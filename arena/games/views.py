"""A game's own view for a person, where that is labelled fields."""

from collections.abc import Mapping
from typing import Any

import numpy as np

NEWS = "news"  # the field of a view that says what the last move led to


def panels_of(fields: Mapping[Any, Any]) -> list[dict[str, Any]]:
    """A view's fields: each is `text`, or `cards` with a name and perhaps a caption."""
    panels: list[dict[str, Any]] = []
    for label, value in fields.items():
        if label == NEWS:
            continue
        if isinstance(value, Mapping):
            cards = [{"name": str(card), "caption": str(caption)} for caption, card in value.items()]
            panels.append({"label": str(label), "cards": cards})
        elif isinstance(value, list | tuple | set) or np.ndim(value) == 1:
            panels.append({"label": str(label), "cards": [{"name": str(card), "caption": ""} for card in value]})
        else:
            panels.append({"label": str(label), "text": str(value)})
    return panels


def fields_text(fields: Mapping[Any, Any]) -> str:
    lines = []
    for panel in panels_of(fields):
        cards = [f"{card['name']} ({card['caption']})".removesuffix(" ()") for card in panel.get("cards", ())]
        lines.append(f"{panel['label']}: {panel.get('text', ' '.join(cards) or 'none')}")
    return "\n".join(lines)
