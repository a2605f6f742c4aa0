"""What a card game adds to its description: its suits, and its record of play."""

from dataclasses import replace

from arena.games.adapters.base import Adapter
from arena.games.adapters.open_spiel import OpenSpiel
from arena.games.examining.record import find_played_cards
from arena.games.examining.suits import find_suits
from arena.games.spec import GameSpec
from arena.games.traits import Verdict, with_verdicts


def as_a_card_game(spec: GameSpec, game: Adapter, may_be_symmetric: bool) -> GameSpec:
    """Only OpenSpiel lets a deal be chosen, which both experiments need. A small game gains nothing by them."""
    if not isinstance(game, OpenSpiel) or game.env.get_type().chance_mode.name != "EXPLICIT_STOCHASTIC":
        return spec
    if spec.perfect_information or spec.small_tree or not spec.turn_based or spec.layout.grid_shape:
        return spec
    spec.played_cards = find_played_cards(game)
    if spec.symmetries or not may_be_symmetric:
        return spec
    suits = find_suits(game, spec.typical_length)
    if suits.deck and not spec.played_cards:  # in a game of tricks, tied weights measure better
        spec.deck, spec.card_planes = list(suits.deck), list(suits.card_planes)
        return with_verdicts(spec, {"symmetric": Verdict(True, "games went alike with suits exchanged")})
    spec.symmetries = [[order.tolist() for order in symmetry] for symmetry in suits.generators]
    return with_verdicts(replace(spec, odd_entries=list(suits.odd_entries)), {"symmetric": suits.verdict})
