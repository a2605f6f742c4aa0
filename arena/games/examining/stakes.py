"""What a game pays, from how random play ended: whether every win is worth the same, and whether it costs the loser."""

import numpy as np

from arena.games.examining.trial import Episode
from arena.games.traits import Verdict

ALIKE = 0.2  # wins whose sizes differ by less than this share count as equal
FEWEST_WINS = 3


def judge_stakes(episodes: list[Episode], teams: list[int], most: float = 1) -> tuple[Verdict, float]:
    """The verdict, and a usual stake: half the gap between the winners and the losers.

    A game may say what it pays at `most`.
    """
    finished = [episode for episode in episodes if episode.finished]
    gaps = np.array([_gap(episode, teams) for episode in finished or episodes])
    gaps = gaps[gaps > 1e-9 * gaps.max()]
    if not len(gaps) and most > 1:
        return Verdict(True, f"no side was seen to get ahead, and the game pays up to {most:g}"), most / 10
    if not len(gaps):
        return Verdict(False, "no side was seen to get ahead"), 1.0
    stake = float(gaps.mean() / 2)
    if gaps.min() < (1 - ALIKE) * gaps.max():
        return Verdict(True, f"winners led by {gaps.min():.3g} to {gaps.max():.3g}"), stake
    paid_early = any(turn.rewards.any() for episode in episodes for turn in episode.turns[:-1])
    if len(gaps) < FEWEST_WINS and paid_early:
        return Verdict(True, "few games were seen to end, and points are paid along the way"), stake
    return Verdict(False, f"winners always led by about {2 * stake:.3g}"), stake


def judge_returns(episodes: list[Episode], teams: list[int]) -> tuple[float | None, float]:
    """The constant that two teams' returns add up to, if only the end pays and partners get alike; and their spread."""
    finished = [episode for episode in episodes if episode.finished]
    returns = np.array([np.sum([turn.rewards for turn in episode.turns], 0) for episode in finished or episodes])
    spread = float(returns.std(0).mean() or np.abs(returns).max() or 1)
    paid_early = any(turn.rewards.any() for episode in episodes for turn in episode.turns[:-1])
    if max(teams) != 1 or paid_early or not finished:
        return None, spread
    by_team = returns[:, [teams.index(0), teams.index(1)]]
    sums = by_team.sum(1)
    constant = np.allclose(returns, by_team[:, teams]) and np.ptp(sums) <= 1e-6 * spread
    return float(sums[0]) if constant else None, spread


def _gap(episode: Episode, teams: list[int]) -> float:
    returns = np.sum([turn.rewards for turn in episode.turns], 0)
    return float(np.ptp(np.bincount(teams, returns) / np.bincount(teams)))
