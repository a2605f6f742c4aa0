"""What the games between two players came to, and how much evidence they are."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from arena import stops
from arena.common.statistics import Estimate, mean_interval, share_interval
from arena.games import GameSpec, Host, game_seeds
from arena.play.decisions import Decisions
from arena.play.matches import (
    Played,
    duel_gains,
    duel_seats,
    duels,
    match_opening,
    play,
    rounds_in_a_deal,
    sides_of,
)
from arena.play.players import Player

CERTAIN = 1e6  # the evidence that an exact result counts for


class Alone(NamedTuple):
    """How a player did on one side, with the other player on all the rest."""

    gain: Estimate  # its return, less the mean of all sides'
    firsts: Estimate  # its share of first places; a tie shares one


@dataclass(frozen=True)
class Record:
    """From the first player's side. The default is that of players who have not met."""

    games: int = 0
    distinct: int = 0  # games that were not repeats of one another
    evidence: float = 0.0  # the independent games that they are worth
    score: float = np.nan
    gain: float = np.nan  # its mean return, less the mean of all sides'
    spread: float = np.nan  # the gain's standard deviation in one game, less the luck that swapping seats cancels
    earned: float = np.nan  # its mean return itself
    earned_spread: float = np.nan
    deals: int = 0  # from which the spreads were told
    cut: int = 0  # games that would not end, and were scored by their returns so far
    alone: tuple[Alone, ...] = ()  # with more than two sides: the first player's, and the second's

    @property
    def exact(self) -> bool:
        return self.evidence == CERTAIN

    def reversed(self) -> "Record":
        """From the second player's side. What that one earned is not known."""
        return replace(self, score=1 - self.score, gain=-self.gain, earned=np.nan, alone=self.alone[::-1])

    def pooled(self, other: "Record") -> "Record":
        """As one match. Each mean keeps its weight, and the gap between the two adds to the spread."""
        if other.exact:
            return other
        games, deals = np.array([self.games, other.games]), np.array([self.deals, other.deals])

        def joined(mean: str, spread: str) -> dict[str, Any]:
            means, spreads = (np.array([getattr(one, name) for one in (self, other)]) for name in (mean, spread))
            middle = np.average(means, weights=games)
            squares = (deals - 1) @ np.nan_to_num(spreads) ** 2 + games @ (means - middle) ** 2
            return {mean: float(middle), spread: float(squares / (deals.sum() - 1)) ** 0.5}

        summed = "games", "distinct", "evidence", "deals", "cut"
        counts = {name: getattr(self, name) + getattr(other, name) for name in summed}
        score = float(np.average([self.score, other.score], weights=games))
        return Record(**counts, score=score, **joined("gain", "spread"), **joined("earned", "earned_spread"))


def count_evidence(lines: np.ndarray, seated: np.ndarray) -> tuple[int, float]:
    """How many of these games are distinct, and how many their mean is worth if some recur more often (Kish)."""
    repeats = np.array(list(Counter(zip(lines.tolist(), map(tuple, seated.tolist()), strict=True)).values()))
    return len(repeats), float(repeats.sum() ** 2 / max(np.square(repeats).sum(), 1))


def records_of(spec: GameSpec, scores: np.ndarray, played: Played) -> list[Record]:
    """One for each pair, from what `duels` returned."""
    seated, returns = (column.reshape(*scores.shape, -1) for column in (played.seated, played.returns))
    every_round = np.arange(len(scores))
    gains, lines = duel_gains(spec, returns, range(len(scores))), played.lines.reshape(scores.shape)
    first_players = duel_seats(spec, [(0, 1)], range(len(scores)))[:, 0] == 0  # [round, 2, seat]
    records = []
    for pair in range(scores.shape[1]):
        if not len(rounds := every_round[~np.isnan(scores[:, pair, 0])]):
            records.append(Record())
            continue
        own, games, ours = (rounds, pair), 2 * len(rounds), first_players[rounds]
        distinct, evidence = count_evidence(lines[own].ravel(), seated[own].reshape(games, -1))
        if distinct > 2 * rounds_in_a_deal(spec) and not match_opening(spec)[1]:
            evidence = games  # from the real start, a game that chance or sampling brings again is a fresh draw
        _, deal = np.unique(rounds // rounds_in_a_deal(spec), return_inverse=True)
        gain = _mean_and_spread(gains[own].mean(1), deal)
        earned = _mean_and_spread((returns[own] * ours).sum((1, 2)) / ours.sum((1, 2)), deal)
        alone = _each_alone(spec, returns[own], rounds, deal) if sides_of(spec).max() > 1 else ()
        score, cut = float(scores[own].mean()), int(played.cut.reshape(scores.shape)[own].sum())
        records.append(Record(games, distinct, evidence, score, *gain, *earned, int(deal.max()) + 1, cut, alone))
    return records


def _mean_and_spread(by_round: np.ndarray, deal: np.ndarray) -> tuple[float, float]:
    """The rounds of a deal share their luck, so the spread of one game is told from whole deals."""
    deals, squares = deal.max() + 1, np.square(np.bincount(deal, by_round - by_round.mean())).sum()
    variance = squares / len(by_round) ** 2 * deals / (deals - 1) if deals > 1 else np.nan  # of the mean
    return float(by_round.mean()), float(2 * len(by_round) * variance) ** 0.5


def _each_alone(spec: GameSpec, returns: np.ndarray, rounds: np.ndarray, deal: np.ndarray) -> tuple[Alone, ...]:
    """`returns` is [round, 2, seat]."""
    sides = sides_of(spec)
    by_side = np.stack([returns[..., sides == side].mean(-1) for side in range(sides.max() + 1)], -1)
    on_top = np.isclose(by_side, by_side.max(-1, keepdims=True))
    lone = np.arange(len(rounds)), slice(None), rounds % by_side.shape[-1]
    gains, firsts = by_side[lone] - by_side.mean(-1), on_top[lone] / on_top.sum(-1)
    return tuple(
        Alone(mean_interval(np.bincount(deal, gain) / np.bincount(deal)), share_interval(first.mean(), len(first)))
        for gain, first in zip(gains.T, firsts.T, strict=True)
    )


def exact_record(decisions: Decisions, first: np.ndarray, second: np.ndarray) -> Record:
    """A match summed over every way in which the game can end, from what each player has `allowed`."""
    count = len(decisions.returns)
    return Record(count, count, CERTAIN, *decisions.duel(first, second), 0.0, deals=count)


def exact_records(
    decisions: Decisions | None, players: Sequence[Player], pairs: Sequence[tuple[int, int]]
) -> dict[tuple[int, int], Record]:
    """For those of the pairs that need not play."""
    if not decisions or match_opening(decisions.spec)[1]:
        return {}
    allowed = {index: decisions.allowed(player) for index, player in enumerate(players) if decisions.knows(player)}
    return {(i, j): exact_record(decisions, allowed[i], allowed[j]) for i, j in pairs if i in allowed and j in allowed}


def meet(
    host: Host, players: Sequence[Player], pairs: Sequence[tuple[int, int]], rounds: int, seed: int, **limits: Any
) -> tuple[list[Record], int]:
    """Play about so many rounds of two games for each pair. Returns their records, and the effort spent."""
    whole_deals = -(-rounds // rounds_in_a_deal(host.spec)) * rounds_in_a_deal(host.spec)
    scores, played = duels(host, players, pairs, range(whole_deals), seed, **limits)
    if stops.wanted() and not played.finished.all():  # those that did finish are the short ones
        return [Record()] * len(pairs), played.effort
    return records_of(host.spec, scores, played), played.effort


def self_play(
    host: Host, players: Sequence[Player], episodes: int, seed: int, max_effort: float = np.inf
) -> tuple[np.ndarray, int]:
    """[player, episode]: the mean return with it in every seat, on the same starts for all. Also the effort spent."""
    seated = np.tile(np.arange(len(players)), episodes)[:, None].repeat(host.spec.num_seats, 1)
    played = play(host, players, seated, game_seeds(episodes, seed).repeat(len(players)), max_effort=max_effort)
    complete = played.finished.reshape(episodes, -1).all(1)
    return played.returns.mean(1).reshape(episodes, -1)[complete].T, played.effort


def self_play_records(
    host: Host, players: Sequence[Player], episodes: int, seed: int, max_effort: float
) -> tuple[list[Record], int]:
    returns, effort = self_play(host, players, episodes, seed, max_effort)
    return list(map(record_of_returns, returns)), effort


def record_of_returns(returns: np.ndarray) -> Record:
    """Where a player has no one opponent, only what it earned is known."""
    if not (games := len(returns)):
        return Record()
    spread = float(returns.std(ddof=1)) if games > 1 else np.nan
    return Record(games, games, games, earned=float(returns.mean()), earned_spread=spread, deals=games)
