"""What would most help a game, from its traits."""

from arena.games import GameSpec
from arena.games.adapters.copies import obstacle_to_search
from arena.games.examining.probe import UNDECLARED


def advice(game: GameSpec, memory: bool = False) -> list[str]:
    """Lines for a run's summary, the most helpful first. A policy with a memory can use no search or symmetry."""
    pieces = []
    if not memory and game.competitive and not obstacle_to_search(game):
        pieces.append("search, which needs no more training: `play --level hard`, or load_policy(simulations=200)")
    if not memory and game.competitive and game.turn_based and game.evidence.get("perfect_information") == UNDECLARED:
        pieces.append("search, if its chance hides nothing, as with dice: train with --perfect-information true")
    if game.turn_based and game.layout.discrete and not game.fast and not game.layout.frames:
        pieces.append("compiled rules, which make its moves all but free: see docs/compiled-rules.md")
    if not memory and game.symmetric is False and game.perfect_information and not (game.mirrored or game.small_tree):
        pieces.append("a symmetry, if it has one, in metadata['symmetries']: see docs/own-game.md")
    if not pieces:
        return []
    return ["What would help most:", *(f"{place:3}. {piece}" for place, piece in enumerate(pieces, 1))]
