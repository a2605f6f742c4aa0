"""OpenSpiel's one-line observations as labelled fields that a person can read."""

import re
from typing import Any

SUITS, RANKS = "♠♥♦♣", "23456789TJQKA"


def fields_of(state: Any, seat: int) -> dict[str, Any] | None:
    """None where the game's own text will do."""
    kind = (game := state.get_game()).get_type()
    if kind.information.name == "PERFECT_INFORMATION" or not kind.provides_observation_string:
        return None
    if kind.short_name == "kuhn_poker":  # whose text is digits with nothing between them
        card = _card(state.history()[seat], game.num_players() + 1, 1)
        stakes = state.observation_tensor(seat)[-game.num_players() :]
        return {"Your card": [card], "In the pot": _by_seat(stakes, seat)}
    text = state.observation_string(seat)
    if not re.fullmatch(r"(\[[^\[\]\n]+\])+", text):
        return None
    fields = dict(_pairs(text))
    if kind.short_name != "leduc_poker":
        return fields
    suits = 1 if game.get_parameters()["suit_isomorphism"] else 2
    cards = {
        key: [_card(int(fields[key]), game.num_players() + 1, suits)] for key in ("Private", "Public") if key in fields
    }
    return {
        "Your card": cards["Private"],
        "Shared card": cards.get("Public", "turned up after the first round"),
        "In the pot": _by_seat(fields["Ante"].split(), seat),
    }


def _pairs(text: str) -> list[tuple[str, str]]:
    entries = [entry.partition(": ") if ": " in entry else entry.rpartition(" ") for entry in text[1:-1].split("][")]
    return [(key, value) for key, _, value in entries]


def _card(number: int, ranks: int, suits: int) -> str:
    """The ranks of a small deck end at the king."""
    rank = RANKS[-1 - ranks :][number // suits] if ranks < len(RANKS) else str(number // suits)
    return rank + SUITS[number % suits] * (suits > 1)


def _by_seat(amounts: Any, seat: int) -> str:
    return ", ".join(f"{'you' if n == seat else f'player_{n}'}: {float(amount):g}" for n, amount in enumerate(amounts))
