"""Worlds of OpenSpiel's card games: the history is blanked where the seat did not see it, and dealt again.

Only `Knowledge.__init__` reads the true history, so two games that look alike get the same worlds from one seed.
"""

import math
import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from arena.games.adapters.base import Adapter
from arena.games.adapters.copies import Position
from arena.games.adapters.open_spiel import OpenSpiel
from arena.games.worlds.base import Moment, Worlds, evenly, pick
from arena.games.worlds.piles import STOCK, TABLES

LONGEST_WEIGHED = 30  # steps; to weigh a longer game would cost more than playing on in it
FIRST_TRIES, USUAL_TRIES, MOST_TRIES = 4, 200, 3000  # deals that fail; the second, once any has fitted
UNSEEN = -1


def can_be_dealt(game: Adapter) -> bool:
    return isinstance(game, OpenSpiel) and game.env.get_type().short_name in TABLES


class Knowledge:
    """What one seat knows of a hand of cards."""

    def __init__(self, game: OpenSpiel, seat: int) -> None:
        self.game, self.moves = game, game.state.history()
        self.movers = [turn.player for turn in game.state.full_history()]
        self.table = TABLES[game.env.get_type().short_name](game.env.get_parameters(), self.moves, self.movers)
        holders = range(len(game.seats) + 1)  # the stock is last
        self.dealt: list[list[int]] = [[] for _ in holders]  # the places of each holder's unseen cards
        self.passed: dict[int, int] = {}  # who got the card of each face-down move by another seat, by its place
        for holder, places, is_shown in self.table.piles:
            if not places or self.movers[places[0]] == seat:
                continue
            is_seen = is_shown or holder == seat
            cards = sorted(self.moves[place] for place in places) if is_seen else [UNSEEN] * len(places)
            for place, card in zip(places, cards, strict=True):
                self.moves[place] = card
                if self.movers[place] >= 0:
                    self.passed[place] = holder
                elif not is_seen:
                    self.dealt[holder].append(place)

        self.shown_at: dict[int, int] = {}  # by card
        self.played: list[list[int]] = [[] for _ in holders]  # the cards that the seat first saw when each played them
        for place, move in list(enumerate(self.moves))[self.table.first :]:
            for card in self.table.melds.get(move, [move] if 0 <= move < self.table.cards else []):
                is_new = self.shown_at.setdefault(card, place) == place
                if is_new and self.movers[place] >= 0 and place not in self.passed:
                    self.played[self.movers[place]].append(card)
        self.unseen = np.array([card for card in range(self.table.cards) if card not in self.shown_at], int)
        self.sizes = np.array([len(self.dealt[holder]) - len(self.played[holder]) for holder in holders])
        for place, taker in self.passed.items():
            self.sizes[self.movers[place]] -= 1
            self.sizes[taker] += taker != seat
        self.sizes[STOCK] = len(self.unseen) - self.sizes[:STOCK].sum()
        self.barred = np.zeros((self.table.cards, len(holders)), bool)  # as `_replay` finds out

    def states(self, count: int, rng: np.random.Generator) -> Iterator[Any]:
        """Up to so many deals in which every move was legal. Each such deal is as likely as another."""
        shuffler, found, failed = random.Random(int(rng.integers(2**31))), 0, 0
        while found < count and failed < (USUAL_TRIES if found else MOST_TRIES):
            patience = failed + max(FIRST_TRIES, failed)  # then the deals are drawn again, with what has been learnt
            for holders in deal(self.barred[self.unseen], self.sizes, count - found + failed, rng):
                if state := self._replay(self._history(holders, shuffler)):
                    yield state
                found, failed = found + bool(state), failed + (not state)
                if found == count or failed == patience:
                    break

    def _history(self, holders: np.ndarray, shuffler: random.Random) -> list[int]:
        """One that leaves the unseen cards with these holders."""
        history, hands = list(self.moves), [list(cards) for cards in self.played]
        for card, holder in zip(self.unseen.tolist(), holders.tolist(), strict=True):
            hands[holder].append(card)
        for taker in sorted(set(self.passed.values())):
            shuffler.shuffle(hands[taker])
        for place, taker in self.passed.items():
            if history[place] == UNSEEN:
                history[place] = hands[taker].pop(0)
            hands[self.movers[place]].append(history[place])  # at the end, so that it is not passed twice
        for hand, dealt in zip(hands, self.dealt, strict=True):
            places = shuffler.sample(dealt, len(dealt))
            for card in hand[: len(places)]:
                latest = self.shown_at.get(card, math.inf)
                history[place := next(place for place in places if place < latest)] = card
                places.remove(place)
        return history

    def _replay(self, history: list[int]) -> Any:
        """The state, or None. A move that is illegal tells which cards its maker cannot hold, as a void does."""
        state = self.game.new_state()
        for mover, move in zip(self.movers, history, strict=True):
            if mover >= 0 and state.current_player() != mover:
                return None
            if mover >= 0 and move not in (legal := state.legal_actions()):
                if self.table.follows:
                    self.barred[[card for card in legal if card != self.table.excused] or legal, mover] = True
                return None
            state.apply_action(move)
        return state


def deal(barred: np.ndarray, sizes: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """[deal, card]: holders, drawn evenly from all deals of these hand sizes that avoid `barred[card, holder]`."""
    bound, cards = np.flatnonzero(barred.any(0)), len(barred)
    holders, is_free = np.empty((count, cards), int), np.ones((count, cards), bool)
    if len(bound):
        # [card, room in each bound hand]: the ways to fill that room from this card on
        ways = np.zeros((cards + 1, *sizes[bound] + 1))
        ways[cards].flat[0] = 1
        for card in reversed(range(cards)):
            ways[card] = ways[card + 1]
            for axis in np.flatnonzero(~barred[card, bound]).tolist():
                ways[card].swapaxes(0, axis)[1:] += ways[card + 1].swapaxes(0, axis)[:-1]
        takes = np.eye(len(bound) + 1, len(bound), dtype=int)  # the last choice is any of the free hands
        room = np.tile(sizes[bound], (count, 1))
        for card in range(cards):
            left = room[:, None] - takes  # [deal, choice, bound hand]
            odds = ways[card + 1][tuple(left.T)].T * (left >= 0).all(2) * np.append(~barred[card, bound], True)
            choices = pick(odds, rng.random(count))
            room -= takes[choices]
            holders[:, card], is_free[:, card] = bound.take(choices, mode="clip"), choices == len(bound)
    free = np.repeat(np.arange(len(sizes)), sizes * ~barred.any(0))
    holders[is_free] = rng.permuted(np.tile(free, (count, 1)), axis=1).ravel()
    return holders


class Dealt(Worlds):
    """In a short game, twice as many are drawn, and chosen among by how likely the others' moves were in each."""

    def draw(self, moment: Moment, count: int, rng: np.random.Generator, deadline: float = np.inf) -> list[Position]:
        game: Any = moment.position.game
        seat, view = moment.seat, moment.position.views[moment.seat]
        weighs = self.likely is not None and self.spec.typical_length <= LONGEST_WEIGHED
        states = Knowledge(game, seat).states(count * (1 + weighs), rng)
        if not (alike := [state for state in states if all(map(np.array_equal, game.look(state, seat), view))]):
            return []
        weights = self._likelihoods(game, alike, seat) if weighs else np.ones(len(alike))
        return [Position(game.at(alike[index]), {seat: view}) for index in evenly(weights, count, rng)]

    def _likelihoods(self, game: OpenSpiel, states: list[Any], seat: int) -> np.ndarray:
        worlds, views, moves = [], [], []
        movers = [turn.player for turn in states[0].full_history()]
        for world, state in enumerate(states):
            replay = game.new_state()
            for mover, move in zip(movers, state.history(), strict=True):
                if mover >= 0 and mover != seat and len(replay.legal_actions()) > 1:
                    worlds.append(world)
                    views.append((mover, game.look(replay, mover)))
                    moves.append(move)
                replay.apply_action(move)
        if not moves:
            return np.ones(len(states))
        logs = np.bincount(worlds, np.log(self.chances(views)[np.arange(len(moves)), moves]), len(states))
        return np.exp(logs - logs.max())
