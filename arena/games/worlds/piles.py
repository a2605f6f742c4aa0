"""Which steps of a hand of cards are face down, and who gets them, in each OpenSpiel game that we deal again."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

STOCK = -1  # the holder of cards that are undealt or laid away


class Pile(NamedTuple):
    """Cards that go face down to one holder, from the deck or from a seat. `places` are steps of the history."""

    holder: int
    places: Sequence[int]
    is_shown: bool = False  # face up by now


class Table(NamedTuple):
    """A step that is in no pile is public."""

    cards: int  # actions below this are cards
    first: int  # the place of the first card; chance may choose a dealer or the like before it
    piles: list[Pile]
    follows: bool = True  # a card is illegal only because the seat holds others that it would have to play
    excused: int | None = None  # a card that may be among those others without being the reason
    melds: Mapping[int, Sequence[int]] = {}  # actions that lay down several cards


def _hands(first: int, seats: int, size: int, dealer: int = 0) -> list[Pile]:
    return [Pile((dealer + turn) % seats, range(first + turn, first + seats * size, seats)) for turn in range(seats)]


def _bridge(rules: dict[str, Any], moves: list[int], movers: list[int]) -> Table:
    dummy = next(((movers[place] + 1) % 4 for place in range(52, len(moves)) if moves[place] < 52), None)
    return Table(52, 0, [hand._replace(is_shown=hand.holder == dummy) for hand in _hands(0, 4, 13)])


def _euchre(rules: dict[str, Any], moves: list[int], movers: list[int]) -> Table:
    calls = range(25, 29)  # of trumps; a card right after one is the dealer's discard
    discard = [place for place in range(23, len(moves)) if moves[place - 1] in calls and moves[place] < 24]
    return Table(24, 1, [*_hands(1, 4, 5, dealer=moves[0]), Pile(STOCK, discard)])


def _gin_rummy(rules: dict[str, Any], moves: list[int], movers: list[int]) -> Table:
    ranks, suits, size = rules["num_ranks"], rules["num_suits"], rules["hand_size"]
    hands = [Pile(holder, range(holder * size, (holder + 1) * size)) for holder in range(2)]
    draws = [Pile(movers[place - 1], [place]) for place in range(2 * size + 1, len(moves)) if movers[place] < 0]
    gin = importlib.import_module("pyspiel").gin_rummy
    melds = gin.GinRummyUtils(ranks, suits, size).int_to_meld
    actions = {gin.MELD_ACTION_BASE + number: cards for number, cards in melds.items()}
    return Table(ranks * suits, 0, hands + draws, follows=False, melds=actions)


def _hearts(rules: dict[str, Any], moves: list[int], movers: list[int]) -> Table:
    piles, direction = _hands(1, 4, 13), moves[0]
    for giver in range(4 if direction else 0):
        taker = (giver + direction) % 4 if len(moves) >= 65 else STOCK  # once all twelve cards are passed
        piles.append(Pile(taker, range(len(moves))[53 + 3 * giver : 56 + 3 * giver]))
    return Table(52, 1, piles, excused=43 if rules["can_lead_hearts_instead_of_qs"] else None)


def _oh_hell(rules: dict[str, Any], moves: list[int], movers: list[int]) -> Table:
    return Table(rules["num_suits"] * rules["num_cards_per_suit"], 2, _hands(2, rules["players"], moves[0]))


def _skat(rules: dict[str, Any], moves: list[int], movers: list[int]) -> Table:
    receivers = "000111222..000011112222000111222"  # the dots are the skat
    piles = [Pile(holder, [n for n, mark in enumerate(receivers) if mark == str(holder)]) for holder in range(3)]
    soloist = next((movers[place] for place in range(32, len(moves)) if moves[place] > 32), STOCK)  # 32 passes
    discards = [place for place in range(32, len(moves)) if moves[place] < 32][:2]
    return Table(32, 0, [*piles, Pile(soloist, [9, 10]), Pile(STOCK, discards)])


def _spades(rules: dict[str, Any], moves: list[int], movers: list[int]) -> Table:
    return Table(52, 0, _hands(0, 4, 13))


# From the game's parameters, the actions so far and who made them. None may read a face-down card.
TABLES: dict[str, Callable[[dict[str, Any], list[int], list[int]], Table]] = {
    "bridge": _bridge,
    "euchre": _euchre,
    "gin_rummy": _gin_rummy,
    "hearts": _hearts,
    "oh_hell": _oh_hell,
    "skat": _skat,
    "spades": _spades,
}
