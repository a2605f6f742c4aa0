"""What a game pays, from how play ended: whether every win is worth the same, and whether it costs the loser."""

import numpy as np

from arena.games.examining.trial import Episode
from arena.games.spec import GameSpec
from arena.games.traits import Reading, with_readings

ALIKE = 0.2  # wins whose sizes differ by less than this share count as equal
FEWEST_WINS = 3
LEAST_LOSS = 0.05  # of the spread of returns


def with_stakes(spec: GameSpec, episodes: list[Episode], is_declared: bool, most: float = 1) -> GameSpec:
    """With what follows from its teams. `is_declared` is of `stakes_vary`. A game may say what it pays at `most`."""
    finished = [episode for episode in episodes if episode.finished]
    returns = np.array([episode.returns for episode in finished or episodes])  # [episode, seat]
    by_team = np.array([np.bincount(spec.teams, row) for row in returns]) / np.bincount(spec.teams)
    pays_early = any(turn.rewards.any() for episode in episodes for turn in episode.turns[:-1])
    spec.return_spread = spread = float(returns.std(0).mean() or np.abs(returns).max() or 1)
    spec.constant_sum, spec.par_return = None, 0.0
    if finished and not pays_early:
        spec.constant_sum = _constant_sum(returns, spec.teams, spread)
        # A discount shrinks a loss that comes later, so rivals who mostly lose would learn to put the end off together.
        if spec.competitive and by_team.mean() < -LEAST_LOSS * spread:
            spec.par_return = float(f"{by_team.mean():.3g}")
    if not spec.competitive:
        return spec
    stakes, spec.stake = _judge_stakes(np.ptp(by_team, axis=1), pays_early, most)
    return spec if is_declared else with_readings(spec, {"stakes_vary": stakes})


def _judge_stakes(gaps: np.ndarray, pays_early: bool, most: float) -> tuple[Reading, float]:
    """The reading, and a usual stake: half the gap between the winners and the losers."""
    gaps = gaps[gaps > 1e-9 * gaps.max()]
    if not len(gaps) and most > 1:
        return Reading(True, f"no side was seen to get ahead, and the game pays up to {most:g}"), most / 10
    if not len(gaps):
        return Reading(False, "no side was seen to get ahead"), 1.0
    stake = float(gaps.mean() / 2)
    if gaps.min() < (1 - ALIKE) * gaps.max():
        return Reading(True, f"winners led by {gaps.min():.3g} to {gaps.max():.3g}"), stake
    if len(gaps) < FEWEST_WINS and pays_early:
        return Reading(True, "few games were seen to end, and points are paid along the way"), stake
    return Reading(False, f"winners always led by about {2 * stake:.3g}"), stake


def _constant_sum(returns: np.ndarray, teams: list[int], spread: float) -> float | None:
    """What two teams' returns always add up to, if partners get alike."""
    if max(teams) != 1:
        return None
    firsts = returns[:, [teams.index(0), teams.index(1)]]
    sums = firsts.sum(1)
    return float(sums[0]) if np.allclose(returns, firsts[:, teams]) and np.ptp(sums) <= 1e-6 * spread else None
