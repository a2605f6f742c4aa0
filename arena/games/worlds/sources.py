"""Choosing a game's source of worlds, and saying so when it has none."""

import time
import warnings

import numpy as np

from arena.games.adapters.base import Adapter
from arena.games.adapters.copies import Position, is_open, obstacle_to_a_tree
from arena.games.adapters.open_spiel import OpenSpiel
from arena.games.adapters.plain import Plain
from arena.games.spec import GameSpec
from arena.games.traits import is_open_by_guess
from arena.games.worlds.base import Likely, Moment, NoWorlds, Open, Worlds
from arena.games.worlds.cards import Dealt, can_be_dealt
from arena.games.worlds.open_spiel import Unfolded
from arena.games.worlds.redeals import Redealt
from arena.games.worlds.replays import Replayed
from arena.games.worlds.retraced import Retraced

TOO_FEW = "replays of the game seldom agree with all that a seat has seen"
REDEAL = """Give the game a method that redraws, in place, all that a seat cannot know:

    def redeal(self, agent, rng):
        hidden = [card for card, holder in self.holders.items() if holder != agent]  # the undealt cards too
        holders = rng.permutation([self.holders[card] for card in hidden])
        self.holders.update(zip(hidden, holders))

examples/tricks.py has one. Where seats move at once and nothing else is hidden, it may do nothing. A game of turns that
hides nothing should declare metadata["perfect_information"] instead."""
PLAIN_REDEAL = """If the game hides nothing, declare metadata["perfect_information"] = True. Otherwise give it a method
`redeal(self, seat, rng)` that redraws, in place, all that the seat cannot know: see docs/own-game.md."""
COMPILED_REDEAL = """If the state holds a secret, give `Rules` a function `redeal(state, seat, rng)` that redraws it:
see docs/compiled-rules.md."""
DICE = """If every draw is shown to all seats at once, as with dice or a bag, give this command
--perfect-information true, or put that in the rules' `traits`, which training then follows too."""
LOST = """Search found no moves that lead {} to what the seat sees now. It was only guessed to hide nothing, so the true
game is not searched. If it hides nothing, declare metadata["perfect_information"] = True."""


def source_for(spec: GameSpec, game: Adapter, likely: Likely | None = None) -> Worlds:
    if isinstance(game, OpenSpiel):
        if is_open(spec):
            return Open(spec)
        if game.samples_chance:
            raise NoWorlds(f"Search cannot play {spec.env_id}: it keeps its chance where no copy can redraw it.")
        return (Dealt if can_be_dealt(game) else Unfolded)(spec, likely)
    knows_legal_moves = spec.turn_based or spec.num_seats == 1 or not spec.mask_source or game.can_be_asked
    if is_open(spec) and knows_legal_moves:
        return Retraced(spec) if is_open_by_guess(spec) else Open(spec)
    if game.redealer and knows_legal_moves:
        return Redealt(spec, game)
    return Replayed(spec, likely)


def _cure(spec: GameSpec) -> str:
    is_claimed = spec.perfect_information and spec.turn_based
    refused = f"It is said to be open, but {obstacle_to_a_tree(spec)}. " * is_claimed
    if spec.compiled:
        return (refused or f"{DICE} " * spec.turn_based) + COMPILED_REDEAL
    return "" if spec.open_spiel else refused + (PLAIN_REDEAL if spec.api == Plain.api else REDEAL)


class Determinizer:
    """One player's worlds, move after move.

    If it `insists`, as it has no other way to play, a game that hides things and has none from the first is refused.
    """

    def __init__(self, spec: GameSpec, instead: str, likely: Likely | None = None, insists: bool = False) -> None:
        self.spec, self._instead, self._likely, self._insists = spec, instead, likely, insists
        self.source: Worlds | None = None
        self._has_found = self._has_warned = False

    def draw(self, moment: Moment, count: int, rng: np.random.Generator, deadline: float = np.inf) -> list[Position]:
        """As `Worlds.draw`. When it first has none, it says what the player does `instead`."""
        try:
            self.source = self.source or source_for(self.spec, moment.position.game, self._likely)
            if worlds := self.source.draw(moment, count, rng, deadline if self._has_found else np.inf):
                self._has_found = True
                return worlds
            if self._has_found and time.monotonic() > deadline:
                raise NoWorlds("The time for a move ran out while they were sought.")
            if isinstance(self.source, Retraced):
                raise NoWorlds(LOST.format(self.spec.env_id))
            raise NoWorlds(f"Search finds no worlds in {self.spec.env_id}: {TOO_FEW}. {_cure(self.spec)}".rstrip())
        except NoWorlds as refusal:
            if self._insists and not (self._has_found or is_open_by_guess(self.spec)):
                raise
            if not self._has_warned:
                warnings.warn(f"Where it has no worlds, {self._instead}. {refusal}", stacklevel=1)
            self._has_warned = True
            return []
