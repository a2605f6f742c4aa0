"""Who are partners and who are rivals, from what play paid each seat."""

import re
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from arena.games.adapters.base import Adapter
from arena.games.examining.survey import LONG_SURVEY, USUAL_SURVEY, Survey
from arena.games.examining.trial import Episode
from arena.games.spec import numbered
from arena.games.traits import MIXED_MOTIVES, Reading

ENOUGH_GAMES, MOST_GAMES = 30, 200
FEWEST_SWEEPS = 6  # fewer may all have fallen to one seat by luck


class Sides(NamedTuple):
    teams: Reading
    competitive: Reading
    firm: bool = False  # more play would not change it


class Payments:
    """Tables of [sample, seat]. A round lasts until a seat moves again, or taking turns would look like rivalry."""

    def __init__(self, episodes: Sequence[Episode], seats: int) -> None:
        rounds, endings, is_last = [], [], []
        self.choices: list[bytes] = []  # for each round, its actions
        self.tip = 0.0  # the most that a move paid to a seat which played on
        self.paid_in_mid_round = False
        for episode in episodes:
            moved: set[int] = set(range(seats))
            for turn in episode.turns:
                if not moved.isdisjoint(turn.views):
                    rounds.append(np.zeros(seats))
                    is_last.append(False)
                    self.choices.append(b"")
                    moved = set()
                self.paid_in_mid_round |= bool(moved and rounds[-1].any())
                moved.update(turn.views)
                rounds[-1] += turn.rewards
                self.choices[-1] += turn.actions.tobytes()
            if episode.turns:
                rewards, ended = (np.array([turn[column] for turn in episode.turns]) for column in (2, 3))
                self.tip = max(self.tip, np.abs(rewards[~ended]).max(initial=0))
                if episode.finished:
                    endings.append((rewards * ended).sum(0))
                    is_last[-1] = True
        self.rounds, self.endings = np.reshape(rounds, (-1, seats)), np.reshape(endings, (-1, seats))
        self.along_the_way = self.rounds[~np.array(is_last, bool)]

    @property
    def has_finale(self) -> bool:
        """Whether the end pays so much more than the play before it that it is the game's result."""
        if np.abs(self.endings).max(initial=0) > 2 * self.tip:
            return True
        if not len(self.along_the_way) or self.endings.any(1).sum() < 5:
            return False
        usual = np.median(self.along_the_way, 0)
        return bool(np.square(self.endings - usual).mean() > 4 * np.square(self.along_the_way - usual).mean())


def find_sides(survey: Survey, readings: dict[str, Reading]) -> None:
    """Adds `teams` and `competitive`. The survey goes on if they are unsure."""
    count = len(survey.game.seats)
    for moves in (USUAL_SURVEY, LONG_SURVEY):
        with survey.trial.watched():
            survey.extend(moves, until=lambda: len(survey.episodes) > MOST_GAMES)
        if (sides := judge_sides(survey.episodes, survey.game)).firm:
            break
    readings["teams"] = sides.teams
    if not readings.setdefault("competitive", sides.competitive).value and len(set(sides.teams.value)) == count:
        readings["teams"] = Reading([0] * count, "the game is not competitive")


def judge_sides(episodes: Sequence[Episode], game: Adapter) -> Sides:
    """Partners' payments move together. Seats that are paid apart are rivals unless play shows otherwise."""
    paid, count = Payments(episodes, len(game.seats)), len(game.seats)
    may_be_parallel = getattr(game.env, "metadata", {}).get("is_parallelizable")
    simultaneous = not game.turn_based or (may_be_parallel and not paid.paid_in_mid_round)
    finale = paid.has_finale
    by_result = finale and bool(_varies(paid.endings).any())
    table = paid.endings if by_result else paid.along_the_way if finale else paid.rounds
    sample = f"final payments in {len(table)} games" if by_result else f"rewards in {len(table):,} rounds"
    enough = by_result and len(table) >= ENOUGH_GAMES
    one_team = partial(_one_team, count)

    amounts = np.unique(paid.rounds[:, 0])
    if _all_equal(paid.rounds) and (np.count_nonzero(amounts) > 1 or _varies(table).any()):
        return one_team(f"all seats were paid alike in {len(paid.rounds):,} rounds", len(amounts) > 5 or enough)
    if _all_equal(paid.rounds) and paid.rounds.max() <= 0 and finale and paid.endings.any():
        return one_team(f"play cannot tell: no seat got ahead of another in {len(paid.rounds):,} rounds", sure=False)
    correlation = correlations(table)
    # Rivals' scores all grow with a game's length, so after several rounds results must agree almost exactly.
    least = 0.9999 if by_result and len(paid.along_the_way) else 0.99
    teams = _partners(table, correlation, least, paid.tip if by_result else None)
    by_windfall = False
    if max(teams) + 1 < count and (usual := _without_windfalls(table, teams, paid.rounds)) is not None:
        others = _partners(usual, correlations(usual), least, paid.tip if by_result else None)
        if by_windfall := max(others) > max(teams):
            teams, enough = others, False
    if not any(teams):
        return one_team(f"all seats' {sample} moved together", enough)

    apart = np.not_equal.outer(teams, teams)
    results = paid.endings if finale else table
    clashes = int(((results.max(1) > 0) & (results.min(1) < 0)).sum())
    mostly_clash = 2 * clashes > results.any(1).sum()
    opposed = mostly_clash or _opposed(correlation, apart, len(table))
    if simultaneous and _is_a_dilemma(paid.rounds, paid.choices):
        mixed = Reading(False, "some outcomes are far better for everyone than others, so the motives are mixed")
        return Sides(Reading([0] * count, MIXED_MOTIVES), mixed, enough)
    wins = paid.endings[(paid.endings > paid.tip).any(1)]
    is_shared = len(wins) and wins.min() > paid.tip and np.ptp(wins, axis=1).max() <= paid.tip + 1e-6 * wins.max()
    if finale and is_shared and paid.endings.min() < -paid.tip:
        return one_team(f"each of {len(wins)} wins in {len(paid.endings)} games paid all seats alike", enough)
    if simultaneous and not (finale or opposed) and table.any():
        if table.any(1).mean() > 0.8 and correlation.min() > 0.25 and correlation[apart].mean() > 0.5:
            return one_team(f"all seats' {sample} rose and fell together")
        if table.min() >= 0 and max(teams) + 1 == count:
            why = f"play cannot tell: seats earned for themselves in {len(table):,} rounds, at nobody's cost"
            return one_team(why, sure=False)

    sure = (opposed or bool(_varies(table).any())) and not by_windfall
    if max(teams) + 1 < count:
        why = f"partners' {sample} moved together"
    elif by_windfall:
        why = f"seats' {sample} moved together only where all, or all but one, were paid alike"
    elif _varies(table).any():
        why = f"no two seats' {sample} moved together"
    else:
        why = "what was paid never varied, so each seat is taken to play for itself"
    if opposed and not _varies(table).any():
        why = "one seat's gain was another's loss"

    # PettingZoo's `red_0` and `red_1` are partners, unless play has found the sides or seen them at odds.
    named = [re.sub(r"_\d+$", "", seat) for seat in game.seats]
    to_join = np.equal.outer(named, named) & apart
    found_all = np.bincount(teams).min() > 1 or (by_result and (opposed or max(teams) + 1 < count))
    joined = _groups(to_join | ~apart)
    if any(joined) and to_join.any() and not found_all and not _opposed(correlation, to_join, len(table)):
        teams, why, enough, sure = joined, "play cannot tell who are partners, so the seats' names decide", False, False
    seen = f"{len(results):,} {'games' if finale else 'rounds'}"
    only_fines = finale and not (len(wins) or mostly_clash)
    if only_fines:
        rivalry = f"play cannot tell: nobody won any of {seen}, and a fine may mark a loser or a partner at fault"
    elif opposed and results.max() > 0:
        rivalry = f"one side gained when another lost, in {seen}"
    elif opposed:
        rivalry = f"the more one side was paid, the less another was, in {seen}"
    else:
        rivalry = "the evidence is thin, and rivals are the safer guess"
    firm = enough or (count == 2 and opposed and clashes > 1)
    competitive = Reading(True, rivalry, opposed and not only_fines)
    return Sides(Reading(teams, why, sure), competitive, firm)


def _one_team(count: int, why: str, firm: bool = False, sure: bool = True) -> Sides:
    rivalry = Reading(False, "no seat was seen to gain by another's loss", sure)
    return Sides(Reading([0] * count, why, sure), rivalry, firm)


def _without_windfalls(table: np.ndarray, teams: list[int], rounds: np.ndarray) -> np.ndarray | None:
    """The table without its large rows, if those would look the same without any partners."""
    swings = table - np.median(table, 0)
    large = np.abs(swings).max(1) > np.abs(swings).max() / 3
    usual, rare = table[~large], large.mean() < 0.25
    if not any(teams):  # something befell everyone, in a game that otherwise has winners and losers
        return usual if rare and ((usual.max(1) > 0) & (usual.min(1) < 0)).mean() > 0.5 else None
    apart = np.abs(swings[large] - np.median(swings[large], 1, keepdims=True))
    second, first = np.sort(apart)[:, -2:].T
    if not (first > 2 * second).all():
        return None
    # Each sets one seat against the rest, as shooting the moon does. A true side of one is always the same seat.
    paid_apart = not np.allclose(rounds, rounds[:, [teams.index(team) for team in teams]])
    return usual if len(set(apart.argmax(1))) > 1 or (rare and paid_apart and large.sum() < FEWEST_SWEEPS) else None


def _varies(table: np.ndarray) -> np.ndarray:
    if not len(table):
        return np.zeros(table.shape[1], bool)
    return np.ptp(table, axis=0) > 1e-6 * np.abs(table).max()


def _all_equal(table: np.ndarray) -> bool:
    return bool(np.allclose(table, table[:, :1], rtol=1e-5, atol=0))


def correlations(table: np.ndarray) -> np.ndarray:
    """[seat, seat]; 0 for a seat whose payments never vary."""
    swings = (table - table.sum(0) / max(len(table), 1)) * _varies(table)
    swings /= np.maximum(np.linalg.norm(swings, axis=0), 1e-300)
    return swings.T @ swings


def _opposed(correlation: np.ndarray, pairs: np.ndarray, samples: int) -> bool:
    """Whether these pairs' payments move against each other by more than luck would have it."""
    mean = correlation[pairs].mean()
    return bool(mean < -0.05 and mean * (samples * pairs.sum() / 2) ** 0.5 < -2.5)


def _partners(table: np.ndarray, correlation: np.ndarray, least: float, tip: float | None) -> list[int]:
    """Groups whose payments move together. With a `tip`, the table holds results, which may differ by that much."""
    if not _varies(table).any():
        return list(range(table.shape[1]))
    # One shared windfall would make any two seats correlate, so count the large swings that they have in common.
    swings = table - table.mean(0)
    large = np.sign(swings) * (np.abs(swings) > np.abs(swings).max(0) / 3)
    in_common = (large.T @ large + np.abs(large).T @ np.abs(large)) / 2
    together = (correlation > least) & (in_common >= 3)
    if tip is not None:
        gaps = np.array([np.abs(table - table[:, [seat]]).max(0) for seat in range(table.shape[1])])
        spread = np.ptp(table, axis=0) * _varies(table)
        together |= (gaps <= 2 * tip + 1e-6 * spread) & (gaps < spread / 3) & (in_common >= 2)
    teams = _groups(together)
    if max(teams) + 1 < len(teams) or len(table) < 15:
        return teams
    # Partners may also earn a little for themselves. That is believed only where it splits the seats clearly.
    loose = _groups((correlation > 0.7) & (in_common >= 3))
    same = np.equal.outer(loose, loose)
    others = ~np.eye(len(loose), dtype=bool)
    if any(loose) and (same & others).any() and correlation[same & others].min() - correlation[~same].max() > 0.5:
        return loose
    return teams


def _groups(linked: np.ndarray) -> list[int]:
    labels = np.arange(len(linked))
    linked = linked | linked.T | np.eye(len(linked), dtype=bool)
    while ((lowest := np.where(linked, labels, len(labels)).min(1)) != labels).any():
        labels = lowest
    return numbered(labels.tolist())


def _is_a_dilemma(rounds: np.ndarray, choices: list[bytes]) -> bool:
    """Whether every round pays from a small table, in which one outcome is far better than another for everyone."""
    outcomes = np.unique(rounds, axis=0)
    if len(outcomes) > 9 or len(rounds) < 10 * len(outcomes) or rounds.any(1).mean() < 0.4:
        return False
    if len(outcomes) == np.prod([len(set(own)) for own in outcomes.T]):  # each seat's pay is its own affair
        return False
    if len(set(zip(choices, map(bytes, rounds), strict=True))) > len(set(choices)):  # it is the stakes that vary
        return False
    return bool((outcomes[:, None] - outcomes).min(2).max() > np.ptp(outcomes) / 6)
