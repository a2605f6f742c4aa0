"""Letting a game's own rules teach. The search is compiled, so it is imported only for a game that can use it."""

import numpy as np

from arena.games import Games, GameSpec, Host, game_seeds

POSITIONS = 1024


def obstacle_to_proofs(spec: GameSpec) -> str:
    if not (spec.compiled and spec.turn_based and spec.perfect_information) or spec.chance_in_play:
        return "proofs need compiled rules, with turns, nothing hidden and no chance in play"
    is_plain = spec.win_or_lose and spec.constant_sum == 0 and not spec.stakes_vary
    return "" if is_plain else "proofs need two sides, of which one wins 1 and the other loses 1"


def prove(games: Games, nodes: int, gamma: float) -> np.ndarray:
    """[game, action]: the mover's discounted return if the move surely wins or loses, and otherwise 0.

    The search goes two plies deeper for as long as that should take no more than `nodes`, so endgames are solved.
    Once it has found a win, slower ones stay unproven.
    """
    from arena.search.proofs import fill_proofs

    proofs = np.zeros((games.size, games.spec.layout.choices), np.float32)
    roots, teams = games.positions(np.arange(games.size)), np.array(games.spec.teams)
    games.in_shares(lambda rows: fill_proofs(roots[rows], teams, nodes, gamma, proofs[rows]))
    return proofs


def share_of_tactics(spec: GameSpec) -> float:
    """How often random play has a move that wins at once, or lets the rival do so, beside one that does not."""
    if obstacle_to_proofs(spec):
        return 0.0
    with Host(spec, POSITIONS, 0) as host:
        (games := host.open(POSITIONS)).reset(game_seeds(POSITIONS, 0), (0, spec.typical_length))
        results = np.ma.array(prove(games, 1, 1.0), mask=~games.mask[games.acting])
    return float((results.max(1) > results.min(1)).mean())
