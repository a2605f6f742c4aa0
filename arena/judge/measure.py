"""Which of two players is better. Curves, `evaluate`, sweeps and the dashboard all ask this."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, TypeVar

import numpy as np

from arena.common.ratings import smoothed
from arena.common.statistics import Estimate, share_interval, t_bound
from arena.games import GameSpec
from arena.play.matches import match_opening
from arena.play.records import Record

T = TypeVar("T")
MATERIAL = 0.01  # of a stake: the least exact difference that counts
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
    together: bool = False  # nobody competes, so a match's result is the return itself
    repeats_count: bool = False  # from a game's real start, a repeat shows what always happens

    @classmethod
    def of(cls, spec: GameSpec, solved: bool = False) -> "Measure":
        """`solved` says that the players' exact exploitability can be had."""
        unit = "return" if spec.stakes_vary or not spec.competitive else "score"
        worst_case = spec.is_a_bet
        name = "worst_return" if worst_case else "return" if unit == "return" else "elo"
        if solved and not spec.perfect_information:
            name = "exploitability"
        return cls(name, unit, spec.stake, worst_case, not spec.competitive, not match_opening(spec)[1])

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
        return exploitability < 0.8 * other - MATERIAL * self.stake

    def result(self, record: Record) -> float:
        return record.earned if self.together else record.gain if self.in_returns else record.score

    def cautious(self, record: Record) -> float:
        """A score is drawn towards a half as far as evidence is lacking."""
        return record.gain if self.in_returns else smoothed(record.score, record.evidence)

    def as_score(self, results: Any) -> Any:
        """With 0.5 as even, and 1 as a usual win in every game."""
        return 0.5 + results / (2 * self.stake) if self.in_returns else results

    def estimate(self, record: Record, games: float | None = None, level: float = 0.975) -> Estimate:
        """A match's result, by default with a 95% interval from the games that were not repeats."""
        result = self.result(record)
        if record.exact:
            return Estimate(result, result, result)
        if not (games := record.evidence if games is None else games):
            return Estimate(result, np.nan, np.nan)
        if not self.in_returns:
            return share_interval(result, games, NormalDist().inv_cdf(level))
        spread = record.earned_spread if self.together else record.spread
        error = t_bound(min(games, record.deals), level) * spread / games**0.5
        return Estimate(result, result - error, result + error)

    def grid(self, records: Mapping[tuple[int, int], Record], size: int) -> np.ndarray:
        """[row, column, (result, low, high)], which is NaN where the two have not met."""
        grid = np.full((size, size, 3), np.nan)
        for pair, record in records.items():
            grid[pair] = self.estimate(record)
        return grid

    def counted(self, record: Record) -> float:
        """The games that tell something."""
        return record.games if self.repeats_count and not record.exact else record.evidence

    def side(self, record: Record, tests: int = 1) -> int:
        """1 for a clear lead, -1 for a clear loss, else 0. One of so many `tests` needs that much more evidence."""
        if record.exact and abs(self.as_score(self.result(record)) - 0.5) < MATERIAL / 2:
            return 0
        return self.estimate(record, self.counted(record), 1 - 0.025 / tests).side_of(self.even)
