"""What would most help a game, from its traits."""

from arena.games import GameSpec
from arena.games.adapters.copies import obstacle_to_search


def advice(game: GameSpec, memory: bool = False) -> list[str]:
    """Lines for a run's summary, the most helpful first. A policy with a memory can use no search or symmetry."""
    pieces, is_open = [], game.may_show_all and not (game.fast or game.open_spiel)
    if not memory and game.competitive and not obstacle_to_search(game):
        pieces.append("search, which needs no more training: `play --level hard`, or load_policy(simulations=200)")
    if game.turn_based and game.layout.discrete and not (game.fast or game.open_spiel or game.layout.frames):
        pieces.append("compiled rules, which make its moves all but free: see docs/compiled-rules.md")
    if not memory and is_open and game.symmetric is False and not game.mirrored:
        pieces.append("a symmetry, if it has one, in metadata['symmetries']: see docs/own-game.md")
    if not pieces:
        return []
    return ["What would help most:", *(f"{place:3}. {piece}" for place, piece in enumerate(pieces, 1))]
