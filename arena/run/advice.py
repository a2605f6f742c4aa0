"""What would most help a game, from its traits."""

from arena.games import GameSpec
from arena.games.adapters.copies import is_open, obstacle_to_search


def advice(game: GameSpec, memory: bool = False) -> list[str]:
    """Lines for a run's summary, the most helpful first. A policy with a memory can use no symmetry."""
    pieces, is_a_board = [], game.may_show_all and not (game.fast or game.open_spiel)
    can_search = not (obstacle_to_search(game) or game.bluffs) and game.num_seats > 1
    if can_search and (is_open(game) or game.redeals):
        pieces.append("search, which needs no more training: `play --level hard`, or load_policy(simulations=200)")
    elif can_search and game.kind == "cards" and not (game.open_spiel or game.compiled):
        pieces.append("search, which needs a `redeal` method unless the game hides little: see docs/search.md")
    if game.turn_based and game.layout.discrete and not (game.fast or game.open_spiel or game.layout.frames):
        pieces.append("compiled rules, which make its moves all but free: see docs/compiled-rules.md")
    if not memory and is_a_board and game.symmetric is False and not game.mirrored:
        pieces.append("a symmetry, if it has one, in metadata['symmetries']: see docs/own-game.md")
    if not pieces:
        return []
    return ["What would help most:", *(f"{place:3}. {piece}" for place, piece in enumerate(pieces, 1))]
