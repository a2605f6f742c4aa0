"""What the games between two players came to, and how much evidence they are."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from arena import stops
from arena.games import GameSpec, Host
from arena.judge.ratings import smoothed
from arena.play.matches import Played, duel_gains, duel_seats, duels
from arena.play.players import Player


@dataclass(frozen=True)
class Record:
    """From the first player's side. The default is that of players who have not met."""

    games: int = 0
    distinct: int = 0  # games that were not repeats of one another
    evidence: float = 0.0  # the same, less what is lost where some recur more often than others
    score: float = np.nan
    gain: float = np.nan  # its mean return, less the mean of all sides'
    spread: float = np.nan  # the gain's standard deviation in one game, less the luck that swapping seats cancels
    earned: float = np.nan  # its mean return itself

    @property
    def repeats_itself(self) -> bool:
        return 2 * self.distinct < self.games

    def reversed(self) -> "Record":
        """From the second player's side. What that one earned is not known."""
        return replace(self, score=1 - self.score, gain=-self.gain, earned=np.nan)

    def cautious_score(self) -> float:
        """The score, drawn towards a half as far as evidence is lacking."""
        return float(smoothed(self.score * self.evidence, self.evidence))


def count_evidence(lines: np.ndarray, seated: np.ndarray) -> tuple[int, float]:
    """How many of these games are distinct, and how many their mean is worth if some recur more often (Kish)."""
    repeats = np.array(list(Counter(zip(lines.tolist(), map(tuple, seated.tolist()), strict=True)).values()))
    return len(repeats), float(repeats.sum() ** 2 / max(np.square(repeats).sum(), 1))


def records_of(spec: GameSpec, scores: np.ndarray, played: Played) -> list[Record]:
    """One for each pair, from what `duels` returned."""
    seated, returns = (column.reshape(*scores.shape, -1) for column in (played.seated, played.returns))
    gains, lines = duel_gains(spec, returns, range(len(scores))), played.lines.reshape(scores.shape)
    first_players = duel_seats(spec, [(0, 1)], range(len(scores)))[:, 0] == 0  # [round, 2, seat]
    records = []
    for pair in range(scores.shape[1]):
        own = ~np.isnan(scores[:, pair, 0]), pair
        if not (rounds := int(own[0].sum())):
            records.append(Record())
            continue
        evidence = count_evidence(lines[own].ravel(), seated[own].reshape(2 * rounds, -1))
        by_round = gains[own].mean(1)
        spread = 2**0.5 * by_round.std(ddof=1) if rounds > 1 else np.nan
        earned = returns[own][first_players[own[0]]].mean()
        figures = scores[own].mean(), by_round.mean(), spread, earned
        records.append(Record(2 * rounds, *evidence, *map(float, figures)))
    return records


def meet(
    host: Host, players: Sequence[Player], pairs: Sequence[tuple[int, int]], rounds: int, seed: int, **limits: Any
) -> tuple[list[Record], int]:
    """Play so many rounds of two games for each pair. Returns their records, and the effort spent."""
    scores, played = duels(host, players, pairs, range(rounds), seed, **limits)
    if stops.wanted() and not played.finished.all():  # those that did finish are the short ones
        return [Record() for _ in pairs], played.effort
    return records_of(host.spec, scores, played), played.effort
