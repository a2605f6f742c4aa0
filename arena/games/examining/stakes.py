"""What a game pays, from how play ended: whether every win is worth the same, and whether it costs the loser."""

import numpy as np

from arena.games.examining.trial import Episode
from arena.games.spec import GameSpec
from arena.games.traits import Verdict, with_verdicts

ALIKE = 0.2  # wins whose sizes differ by less than this share count as equal
FEWEST_WINS = 3
LEAST_PAR = 0.05  # of the spread of returns


def with_stakes(spec: GameSpec, episodes: list[Episode], is_declared: bool, most: float = 1) -> GameSpec:
    """With what follows from its teams. `is_declared` is of `stakes_vary`. A game may say what it pays at `most`."""
    spec.constant_sum, spec.return_spread = judge_returns(episodes, spec.teams)
    spec.par_return = find_par(episodes, spec.teams, spec.return_spread) if spec.competitive else 0.0
    if not spec.competitive:
        return spec
    stakes, spec.stake = judge_stakes(episodes, spec.teams, most)
    return spec if is_declared else with_verdicts(spec, {"stakes_vary": stakes})


def judge_stakes(episodes: list[Episode], teams: list[int], most: float = 1) -> tuple[Verdict, float]:
    """The verdict, and a usual stake: half the gap between the winners and the losers."""
    finished = [episode for episode in episodes if episode.finished]
    gaps = np.array([np.ptp(_team_returns(episode, teams)) for episode in finished or episodes])
    gaps = gaps[gaps > 1e-9 * gaps.max()]
    if not len(gaps) and most > 1:
        return Verdict(True, f"no side was seen to get ahead, and the game pays up to {most:g}"), most / 10
    if not len(gaps):
        return Verdict(False, "no side was seen to get ahead"), 1.0
    stake = float(gaps.mean() / 2)
    if gaps.min() < (1 - ALIKE) * gaps.max():
        return Verdict(True, f"winners led by {gaps.min():.3g} to {gaps.max():.3g}"), stake
    if len(gaps) < FEWEST_WINS and _pays_early(episodes):
        return Verdict(True, "few games were seen to end, and points are paid along the way"), stake
    return Verdict(False, f"winners always led by about {2 * stake:.3g}"), stake


def judge_returns(episodes: list[Episode], teams: list[int]) -> tuple[float | None, float]:
    """The constant that two teams' returns add up to, if only the end pays and partners get alike; and their spread."""
    finished = [episode for episode in episodes if episode.finished]
    returns = np.array([episode.returns for episode in finished or episodes])
    spread = float(returns.std(0).mean() or np.abs(returns).max() or 1)
    if max(teams) != 1 or _pays_early(episodes) or not finished:
        return None, spread
    by_team = returns[:, [teams.index(0), teams.index(1)]]
    sums = by_team.sum(1)
    constant = np.allclose(returns, by_team[:, teams]) and np.ptp(sums) <= 1e-6 * spread
    return float(sums[0]) if constant else None, spread


def find_par(episodes: list[Episode], teams: list[int], spread: float) -> float:
    """The mean of rival teams' returns, if only the end pays and it costs them more than it gives; else 0.

    A discount shrinks a loss that comes later, so such rivals would learn to put the end off together.
    """
    finished = [episode for episode in episodes if episode.finished]
    if not finished or _pays_early(episodes):
        return 0.0
    par = float(np.mean([_team_returns(episode, teams) for episode in finished]))
    return float(f"{par:.3g}") if par < -LEAST_PAR * spread else 0.0


def _pays_early(episodes: list[Episode]) -> bool:
    return any(turn.rewards.any() for episode in episodes for turn in episode.turns[:-1])


def _team_returns(episode: Episode, teams: list[int]) -> np.ndarray:
    return np.bincount(teams, episode.returns) / np.bincount(teams)
