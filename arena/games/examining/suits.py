"""Finding the suits of an OpenSpiel game: exchanges of its cards under which replays go alike.

Only the deal is guessed at. An action's image is the one that is legal at the same moments of the replays, and an
observed entry's is the one that takes the same values there.
"""

import itertools
import random
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from arena.games.adapters.open_spiel import OpenSpiel
from arena.games.spec import GameSpec
from arena.games.stepping.host import game_seeds
from arena.games.symmetries import Symmetry, combinations_of, key_of, with_symmetries
from arena.games.traits import Reading, with_readings

MOVES, MOST_NUMBERS, FEWEST_GAMES, MOST_GAMES, FEWEST_SIGHTINGS = 13_000, 20_000_000, 48, 800, 3
MOST_ODD = 0.02  # the share of entries that may have no image
MOST_FORMS = 8  # more would leave too few of a tied network's units free


class _Marks:
    """For each action and each observed entry, a number that sums up all its values so far."""

    def __init__(self, game: OpenSpiel) -> None:
        self._game, self._moves = game, 0
        self.actions = np.zeros(game.env.num_distinct_actions(), np.uint64)
        self.entries = np.zeros(game.observation_spaces[0].shape or 0, np.uint64)

    def add(self, states: list[Any]) -> np.ndarray:
        """Returns the movers' masks."""
        obs, masks = map(np.array, zip(*(self._game.look(one, one.current_player()) for one in states), strict=True))
        weights = game_seeds(len(states), self._moves)
        self.entries += weights @ obs.view(np.uint32)
        self.actions += weights @ masks.view(np.uint8)
        self._moves += len(states)
        return masks > 0


class _Sample:
    """Games of random play, side by side. `rounds` has the actions' marks as they were at each round of moves."""

    def __init__(self, game: OpenSpiel, count: int) -> None:
        rng, self.marks = random.Random(0), _Marks(game)
        playing = states = [game.new_state() for _ in range(count)]
        self.rounds: list[np.ndarray] = []
        times_legal = np.zeros(len(self.marks.actions), int)
        while movers := [state for state in playing if _deal(state, rng)]:
            masks, playing = self.marks.add(movers), []
            self.rounds.append(self.marks.actions.copy())
            times_legal += masks.sum(0)
            # A replay could not tell the image of a rare action, such as a meld, so a game goes on without one.
            for state, known in zip(movers, masks & (times_legal >= FEWEST_SIGHTINGS), strict=True):
                if known.any():
                    state.apply_action(rng.choice(np.flatnonzero(known).tolist()))
                    playing.append(state)
        self.ends = [_standing(state) for state in states]
        self.lines = [[(step.player, step.action) for step in state.full_history()] for state in states]


def with_suits(spec: GameSpec, game: OpenSpiel) -> GameSpec:
    """With its `symmetries` and `odd_entries`, or else with its `deck` and `card_planes`, if it has suits."""

    def judged(spec: GameSpec, symmetric: bool, why: str) -> GameSpec:
        return with_readings(spec, {"symmetric": Reading(symmetric, why)})

    size = int(np.prod(game.observation_spaces[0].shape or 0)) + game.env.num_distinct_actions()
    count = min(min(MOVES, MOST_NUMBERS // size) // spec.typical_length, MOST_GAMES)
    if count < FEWEST_GAMES:
        return judged(spec, False, "its games are too long to try exchanging suits")
    few, many = _Sample(game, FEWEST_GAMES), None
    decks: list[Symmetry] = []
    replays: list[_Marks] = []
    grid: np.ndarray = np.zeros(0)
    for tried, cards in _exchanges(game.env.max_chance_outcomes()):
        deck = Symmetry(cards, cards[:0])
        if key_of(deck) in combinations_of(decks) or len(combinations_of([*decks, deck])) > MOST_FORMS:
            continue
        if _replay(game, few, cards) and (marks := _replay(game, many := many or _Sample(game, count), cards)):
            decks.append(deck)
            replays.append(marks)
            grid = tried
    none = judged(spec, False, "no exchange of suits plays the same")
    if not (many and replays):
        return none
    cells = _closed([_sources(marks.entries, many.marks.entries) for marks in replays])
    actions = _closed([_sources(marks.actions, many.marks.actions) for marks in replays])
    generators = list(map(Symmetry, cells, actions))
    if not 1 < (forms := len(combinations_of(generators))) <= MOST_FORMS:
        return none
    pairs = zip(actions, decks, strict=True)
    plays_cards = all(np.array_equal(order[: grid.size], deck.cells.argsort()) for order, deck in pairs)
    # In a game of tricks, tied weights measure better than layers that the cards share.
    if plays_cards and not spec.played_cards and (planes := _planes(generators, grid.size)):
        spec.deck, spec.card_planes = grid.tolist(), planes
        return judged(spec, True, "games went alike with suits exchanged")
    if not all(np.isin(marks.entries, many.marks.entries).all() for marks in replays):
        unmoved = np.all([order == np.arange(len(order)) for order in cells], 0) & (many.marks.entries != 0)
        spec.odd_entries = np.flatnonzero(unmoved).tolist()
    why = f"{forms} forms of each position, since {count} games went alike with suits exchanged"
    return judged(with_symmetries(spec, generators), True, why)


def _planes(generators: list[Symmetry], size: int) -> list[int]:
    """The entries at which a run of flags begins that is rearranged as the cards are."""
    planes: list[int] = []
    for first in range(len(generators[0].cells) - size + 1):
        fits = all(np.array_equal(cells[first : first + size], first + actions[:size]) for cells, actions in generators)
        if fits and (not planes or first >= planes[-1] + size):
            planes.append(first)
    return planes


def _deal(state: Any, rng: random.Random) -> bool:
    """Play any chance. Returns whether a seat must move."""
    while state.is_chance_node():
        state.apply_action(rng.choices(*zip(*state.chance_outcomes(), strict=True))[0])
    return not state.is_terminal()


def _standing(state: Any) -> tuple[int, list[float]]:
    return state.current_player(), state.returns()


def _exchanges(size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Ways to read a deck, as its cards by suit and rank, each with where an exchange of suits sends each card."""
    for suits in (count for count in (4, 3, 2, 5) if size % count == 0 and size > count):
        orders = [list(order) for order in itertools.permutations(range(suits))][1:]
        orders.sort(key=lambda order: sum(place == suit for place, suit in enumerate(order)))  # cycles give the most
        grids = np.arange(size).reshape(suits, -1), np.arange(size).reshape(-1, suits).T
        for order, grid in itertools.product(orders[-24:], grids):  # of five suits, those that move the fewest
            yield grid, grid[order].ravel()[grid.argsort(None)]


def _replay(game: OpenSpiel, sample: _Sample, cards: np.ndarray) -> _Marks | None:
    """The marks of the same games with the cards exchanged, unless they go otherwise."""
    marks, states = _Marks(game), [game.new_state() for _ in sample.lines]
    playing = [(state, _moves_of(state, line, cards)) for state, line in zip(states, sample.lines, strict=True)]
    for wanted in sample.rounds:
        moves = [(state, line, next(line, None)) for state, line in playing]
        if not (movers := [state for state, _, _ in moves if state.current_player() >= 0]):
            return None
        marks.add(movers)
        if not np.array_equal(np.sort(wanted), np.sort(marks.actions)):
            return None
        playing = [(state, line) for state, line, action in moves if action is not None]
        for state, _, action in moves:
            if action is not None:
                fitting = np.flatnonzero(marks.actions == wanted[action]).tolist()
                state.apply_action(action if action in fitting else fitting[0])
    for _, line in playing:
        next(line, None)  # any chance after the last move
    alike = list(map(_standing, states)) == sample.ends
    return marks if alike and np.isin(marks.entries, sample.marks.entries).mean() >= 1 - MOST_ODD else None


def _moves_of(state: Any, line: list[tuple[int, int]], cards: np.ndarray) -> Iterator[int]:
    """Deal the line's cards, exchanged, and give each of its moves. It stops where the game has gone otherwise."""
    has_deck = False  # chance before the first draw from the whole deck, such as the choice of a dealer, is no card
    for mover, action in line:
        if mover != state.current_player():
            return
        if mover >= 0:
            yield action
            continue
        legal = state.legal_actions()
        has_deck = has_deck or len(legal) == len(cards)
        if (outcome := int(cards[action]) if has_deck else action) not in legal:
            return
        state.apply_action(outcome)


def _sources(turned: np.ndarray, plain: np.ndarray) -> np.ndarray:
    """For each of the turned marks, the place of the only plain one that equals it, or -1."""
    places = defaultdict(list)
    for place, mark in enumerate(plain.tolist()):
        places[mark].append(place)
    return np.array([places[mark][0] if len(places[mark]) == 1 else -1 for mark in turned.tolist()])


def _closed(orders: list[np.ndarray]) -> list[np.ndarray]:
    """Whole rearrangements: what has no known image stays in place, and so does all that it is exchanged with."""
    stays = np.any([(order < 0) | ~np.isin(np.arange(len(order)), order) for order in orders], 0)
    while (more := stays | np.any([stays[order] for order in orders], 0)).sum() > stays.sum():
        stays = more
    return [np.where(stays, np.arange(len(order)), order) for order in orders]
