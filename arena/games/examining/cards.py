"""What a card game adds to its description: where its observation records the cards played, and its suits."""

import random
from collections import Counter

import numpy as np

from arena.games.adapters.base import Adapter
from arena.games.adapters.open_spiel import OpenSpiel
from arena.games.examining.suits import with_suits
from arena.games.spec import GameSpec

MOVES, FEWEST_CARDS, FEWEST_ROWS = 1500, 8, 4


def as_a_card_game(spec: GameSpec, game: Adapter, may_be_symmetric: bool) -> GameSpec:
    """Only OpenSpiel lets a deal be chosen, which both experiments need. A small game gains nothing by them."""
    if not isinstance(game, OpenSpiel) or game.env.get_type().chance_mode.name != "EXPLICIT_STOCHASTIC":
        return spec
    if spec.perfect_information or spec.small_tree or not spec.turn_based or spec.layout.grid_shape:
        return spec
    spec.played_cards = _find_played_cards(game)
    return with_suits(spec, game) if may_be_symmetric and not spec.symmetries else spec


def _find_played_cards(game: OpenSpiel) -> list[int]:
    """The record's first entry, its rows, and the cards in a row; nothing if there is none.

    In a record, each card that is played sets its flag in a row after the last, and nothing else changes.
    """
    cards = game.env.max_chance_outcomes()
    if not FEWEST_CARDS <= cards <= game.env.num_distinct_actions():
        return []
    steps = _play(game)
    starts = [int(entry) - action for before, after, action in steps for entry in np.flatnonzero(after > before)]
    if not starts:
        return []
    ((phase, _),) = Counter(start % cards for start in starts).most_common(1)
    starts = sorted({start for start in starts if start % cards == phase and start >= 0})
    size = len(steps[0][0])
    for first in starts:  # a hand or a bid may lie in step with the record by chance
        rows = (min(starts[-1] + cards, size) - first) // cards
        if rows >= FEWEST_ROWS and all(_is_recorded(first, rows, cards, *step) for step in steps):
            return [first, rows, cards]
    return []


def _play(game: OpenSpiel) -> list[tuple[np.ndarray, np.ndarray, int]]:
    """The first seat's observation before and after each of some random moves, and the move."""
    steps: list[tuple[np.ndarray, np.ndarray, int]] = []
    rng, views = random.Random(0), game.reset(0).views
    while len(steps) < MOVES:
        views = views or game.reset(len(steps)).views
        ((seat, (_, mask)),) = views.items()
        before, action = game.observe(0), rng.choice(np.flatnonzero(mask).tolist())
        views = game.step({seat: action}).views
        steps.append((before, game.observe(0) if views else before, action))
    return steps


def _is_recorded(first: int, rows: int, cards: int, before: np.ndarray, after: np.ndarray, action: int) -> bool:
    old, new = (np.flatnonzero(row[first : first + rows * cards]).tolist() for row in (before, after))
    in_a_later_row = len(set(np.array(new) // cards)) == len(new)
    return new == old or (new[:-1] == old and new[-1] % cards == action and in_a_later_row)
