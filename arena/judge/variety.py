"""Telling snapshots apart by how they play, so that a sample of a history misses no phase of it."""

import numpy as np

from arena.games import GameSpec, Host, game_seeds
from arena.play.players import Player, RandomPlayer, find, move_probabilities

POSITIONS = 256
UNLIKE = 0.75  # players that differ in this share of their moves


class Positions:
    """Decisions met in random play."""

    def __init__(self, host: Host) -> None:
        games, player = host.spare(16), RandomPlayer()
        seen: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        games.restarts = True
        games.reset(game_seeds(games.size, 0))
        while sum(len(seats) for _, _, seats in seen) < POSITIONS:
            where = find(games.acting)
            seen.append((games.obs[where], games.mask[where], where[1]))
            games.actions[where] = player.act(games, where)
            games.step()
        self._columns = [np.concatenate(column)[:POSITIONS] for column in zip(*seen, strict=True)]

    def style_of(self, player: Player) -> np.ndarray:
        return move_probabilities(player, *self._columns)


def can_compare(spec: GameSpec) -> bool:
    """Styles need discrete actions. Pictures make them too dear."""
    return spec.competitive and spec.layout.discrete and spec.layout.kind != "picture"


def difference(style: np.ndarray, other: np.ndarray) -> float:
    """The share of moves in which two styles differ."""
    return float(np.abs(style - other).sum(1).mean() / 2)


def cover_every_phase(styles: list[np.ndarray], chosen: list[int]) -> list[int]:
    """Swap choices that play much like another for snapshots that play like none. The first and last stay."""
    apart = np.array([[difference(one, other) for other in styles] for one in styles])
    chosen = list(chosen)
    for _ in chosen[1:-1]:
        missed = int(apart[:, chosen].min(1).argmax())
        nearest = np.sort(apart[np.ix_(chosen, chosen)], 1)[1:-1, 1]
        if apart[missed, chosen].min() <= max(2 * nearest.min(), UNLIKE / 2):
            break
        chosen[1 + nearest.argmin()] = missed
    return sorted(chosen)
