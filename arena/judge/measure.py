"""Which of two players is better. Curves, `evaluate`, sweeps and the dashboard all ask this."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, TypeVar

import numpy as np

from arena.games import GameSpec
from arena.judge.ratings import performance
from arena.judge.records import Record
from arena.judge.statistics import t_bound, wilson
from arena.play.matches import match_opening

T = TypeVar("T")
WORDS = {
    "elo": "Elo",
    "score": "score",
    "return": "mean return",
    "worst_return": "worst mean return against any one rival",
    "exploitability": "exact exploitability",
}


@dataclass(frozen=True)
class Measure:
    """`name` is what players are ranked by. Alone, as read from a table, it gives the words and the direction."""

    name: str
    unit: str = "score"  # of a match: a score, a draw being half, or where stakes vary a return
    stake: float = 1.0  # what a win is usually worth
    worst_case: bool = False  # what earns most from weak play is easily exploited, so the worst rival counts
    repeats_count: bool = False  # from a game's real start, a repeat shows what always happens

    @classmethod
    def of(cls, spec: GameSpec, solved: bool = False) -> "Measure":
        """`solved` says that the players' exact exploitability can be had."""
        unit = "return" if spec.stakes_vary or not spec.competitive else "score"
        worst_case = bool(spec.competitive and spec.stakes_vary and not spec.perfect_information)
        name = "worst_return" if worst_case else "return" if unit == "return" else "elo"
        if solved and not spec.perfect_information:
            name = "exploitability"
        return cls(name, unit, spec.stake, worst_case, not match_opening(spec)[1])

    @property
    def words(self) -> str:
        return WORDS[self.name]

    @property
    def exact(self) -> bool:
        return self.name == "exploitability"

    @property
    def in_returns(self) -> bool:
        return self.unit == "return"

    @property
    def even(self) -> float:
        """The result of a match between equals."""
        return 0.0 if self.in_returns else 0.5

    def best_first(self, items: Iterable[T], figure: Callable[[T], float]) -> list[T]:
        return sorted(items, key=figure, reverse=not self.exact)

    def clearly_better(self, exploitability: Any, other: Any) -> Any:
        """Whether the gap between two exact figures is large enough to matter."""
        return exploitability < 0.8 * other - 0.01 * self.stake

    def result(self, record: Record) -> float:
        return record.gain if self.in_returns else record.score

    def cautious(self, record: Record) -> float:
        return record.gain if self.in_returns else record.cautious_score()

    def opposite(self, results: Any) -> Any:
        """The same matches from the other side."""
        return 2 * self.even - results

    def as_score(self, results: Any) -> Any:
        """With 0.5 as even, and 1 as a usual win in every game."""
        return 0.5 + results / (2 * self.stake) if self.in_returns else results

    def interval(self, record: Record, games: float | None = None, level: float = 0.975) -> tuple[float, float]:
        """By default at 95%, from the games that were not repeats."""
        if not (games := record.evidence if games is None else games):
            return np.nan, np.nan
        if self.in_returns:
            error = t_bound(games, level) * record.spread / games**0.5
            return record.gain - error, record.gain + error
        low, high = wilson(record.score, games, NormalDist().inv_cdf(level))
        return float(low), float(high)

    def verdict(self, record: Record, tests: int = 1) -> int:
        """1 for a clear lead, -1 for a clear loss, else 0. One of so many `tests` needs that much more evidence."""
        low, high = self.interval(record, record.games if self.repeats_count else None, 1 - 0.025 / tests)
        return int(low > self.even) - int(high < self.even)

    def rating(self, rivals: np.ndarray, results: np.ndarray, games: np.ndarray) -> float:
        """The rating that explains these results against rivals of those ratings."""
        if not self.in_returns:
            return performance(rivals, results, games)
        return float((rivals + results).min() if self.worst_case else np.average(rivals + results, weights=games))
