"""What an exported Python file gains for a plain class: all that follows the mark is copied into it."""

import copy
from typing import Any

import numpy as np

from arena.tools.export.runtime import PLAYER, act
from arena.tools.export.thinking import think


# COPIED
def move(game: Any, seconds: float = 0) -> Any:
    """One of `game.legal_moves()`, for the seat whose turn it is. With `seconds` it searches, if it has `think`."""
    if game.result() is not None:
        raise ValueError("the game is over, so there is no move to make")
    moves, seat = _numbered_moves(game), game.turn
    if not seconds:
        mask = np.zeros(PLAYER["choices"])
        mask[list(moves)] = 1
        return moves[act(_observed(game, seat), mask, seat)]
    if "think" not in globals():
        raise ValueError("this file searches only a game with no chance and nothing hidden; leave out seconds")
    return moves[think(game, seat, seconds, lambda state, _: _numbered_moves(state), _after, _observed)]


def _numbered_moves(game: Any) -> dict[int, Any]:
    """They are counted through their parts, the last fastest."""
    parts, axes = game.metadata["move"], {"cell": PLAYER["cells"], **game.metadata.get("axes", {})}
    sizes: list[Any] = [axes.get(part, part) for part in (parts if isinstance(parts, (tuple, list)) else [parts])]
    labels = [list(one) if hasattr(one, "__len__") else range(one) for one in sizes]
    if (count := np.prod([len(own) for own in labels])) != PLAYER["choices"]:
        raise ValueError(f"this game declares {count} moves, but the player was trained with {PLAYER['choices']}")
    moves = {}
    for one in game.legal_moves():
        number = 0
        for own, value in zip(labels, [one] if len(labels) == 1 and one in labels[0] else one):  # noqa: B905
            number = number * len(own) + own.index(value)
        moves[number] = one
    return moves


def _observed(game: Any, seat: int) -> Any:
    seen = game.observe(seat)
    if PLAYER["seats"][seat]["parts"][0]["path"]:
        return dict(seen)
    return np.concatenate([np.ravel(seen[name]) for name in game.metadata["observation"]])


def _after(game: Any, seat: int, number: int) -> tuple[Any, int, Any]:
    game = copy.deepcopy(game)
    game.play(_numbered_moves(game)[number])
    return game, game.turn, game.result()
