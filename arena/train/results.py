"""How a learner's finished games came out, against each opponent."""

from dataclasses import dataclass, field

import numpy as np

from arena.play.matches import outcome
from arena_utils import SnapshotId


@dataclass(frozen=True)
class Draw:
    """What a player loads, and by which branch of the rule: recent, historical or fixed."""

    kind: str
    source: SnapshotId | str


@dataclass
class Results:
    """Whole games, as one learner saw them."""

    returns: np.ndarray
    lengths: np.ndarray
    scores: dict[Draw, np.ndarray]  # against each opponent: 1 for a win, 0.5 for a tie, 0 for a loss
    # The same, but where stakes vary, a half plus its lead in usual stakes: 1 for a usual win, more for a large one.
    payoffs: dict[Draw, np.ndarray] = field(default_factory=dict)


def results_of(
    policy: int,
    draws: dict[int, Draw],
    teams: np.ndarray,
    controller: np.ndarray,
    returns: np.ndarray,
    lengths: np.ndarray,
    stake: float | None = None,
) -> Results:
    """`controller` and `returns` are [game, seat], and `draws` says what each player's key had loaded.

    `stake` is what a win is usually worth, where stakes vary.
    """
    own = controller == policy
    earned = (returns * own).sum(1) / own.sum(1)
    rivals = teams != teams[own.argmax(1), None]
    scores: dict[Draw, np.ndarray] = {}
    payoffs: dict[Draw, np.ndarray] = {}
    for key, draw in draws.items():
        theirs = rivals & (controller == key)
        if len(met := np.flatnonzero(theirs.any(1))):
            rival_earned = (returns * theirs)[met].sum(1) / theirs[met].sum(1)
            fresh = outcome(earned[met], rival_earned)
            scores[draw] = np.append(scores.get(draw, []), fresh)
            paid = 0.5 + (earned[met] - rival_earned) / (4 * stake) if stake else fresh
            payoffs[draw] = np.append(payoffs.get(draw, []), paid)
    return Results(earned, lengths, scores, payoffs)
