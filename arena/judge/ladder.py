"""A run's ratings: which matches they need, and how the run's table becomes one fit.

Members meet each other and the nearest rungs of a ladder. Its first rung is random play, at 0, and a leader that is
clearly well above the top rung becomes the next. Budgets are in timesteps, so that a seed decides the ratings too.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from arena.common.ratings import ELO, Gap, Ratings, Score, log_odds, smoothed
from arena.common.statistics import FEWEST_GAMES, Estimate
from arena.games import GameSpec, game_seeds
from arena.judge.anchors import simple_makers, usual_rounds
from arena.judge.measure import Measure
from arena.nn.building import agents_from
from arena.play.decisions import Decisions
from arena.play.players import Player, RandomPlayer, player_of
from arena.play.records import Record
from arena.play.table import Matches, Pair, Table, name_of
from arena_utils import Snapshot

PROMOTION, PROMOTION_WITH_LUCK = 0.75, 0.62  # the score that it takes; a good card player seldom reaches the first
SHARE, SHARE_WITH_LUCK = 0.03, 0.09  # of the run's timesteps; with luck, plain search takes few of them
RUNGS_MET, MOST_IN_A_ROUND_ROBIN, FEWEST_EPISODES = 2, 8, 4
PACE = 0.25  # how far a member's rating may move in an e-fold of its training, in stakes
ELO_STAKE, ELO_STAKE_WITH_LUCK = 1000, 2 * ELO  # the second is a stake's worth in an even match; luck caps progress
STYLE = 0.1  # in log-odds, how far a pair's true result strays from their ratings, however many games they play
ZERO = ""  # where a rating is a return in self-play, or is given, it is a lead over nobody
HABITS = "the first rung"  # where it stands for all the simple players
UNRATED = "sparring", "shipping"  # a blind spot is just what no rating explains, and an argmax is no member
MEANINGS = {
    "elo": "Elo; random play is 0",
    "return": "in returns; random play is 0",
    "worst_return": "its worst mean return, less random play's",
    "exploitability": "random play's exploitability, less its own",
}


@dataclass
class Frozen:
    """Weights that no longer change: one snapshot, or with fixed seats one for each policy. Calling makes a player."""

    snapshots: list[Snapshot]
    network: str | None
    device: str
    name: str

    def __call__(self) -> Player:
        return player_of(agents_from(self.snapshots, self.network, self.device))


class Ladder:
    """An entrant is a member, or with fixed seats one of each policy. Each of its versions is a player in `table`."""

    def __init__(self, spec: GameSpec, table: Table, decisions: Decisions | None, args: Any) -> None:
        self.spec, self.table, self.decisions, self._args = spec, table, decisions, args
        self.measure = Measure.of(spec, solved=spec.stakes_vary is not None and bool(decisions))
        self._has_luck = spec.competitive and not spec.perfect_information
        self.share = SHARE_WITH_LUCK if self._has_luck else SHARE
        self.rungs: dict[str, list[Snapshot]] = {}  # above the first, by name
        self.versions: dict[str, dict[str, int]] = {}  # of each entrant, oldest first, with its timesteps then
        self.given: dict[str, tuple[float, float]] = {}  # ratings that need no games, each with its standard error
        self.ratings: dict[str, float] = {}  # each entrant's, by the latest fit
        self._rated: dict[str, str] = {}  # the version that each of those is of
        self._games = Counter[str]()  # of each player in that fit
        self._fitted: Ratings | None = None

    @cached_property
    def random_exploitability(self) -> float:
        assert self.decisions
        return self.decisions.exploitability(RandomPlayer())

    def meaning(self) -> str:
        return f"rating ({MEANINGS[self.measure.name]})" if self.spec.competitive else "mean return"

    def note(self, entrant: str, player: Frozen, timesteps: int) -> None:
        """From now on, these weights are the entrant."""
        versions = self.versions.setdefault(entrant, {})
        versions[player.name] = versions.pop(player.name, timesteps)
        if self.measure.exact and self.decisions and player.name not in self.given:
            gained = self.random_exploitability - self.decisions.exploitability(player())
            self.given[player.name] = gained, 0.0

    def matches(self, entrants: Mapping[str, Frozen], effort: float, last: bool = False) -> Matches:
        """What takes about `effort` timesteps, and at least one round. The `last` are a round robin."""
        seed = int(game_seeds(1, self._args.seed, self.table.effort["rating"])[0])
        players = {player.name: player for player in entrants.values()}
        simple = simple_makers(self.spec, seed)
        pairs = [(name, name) for name in players]
        if self.spec.competitive:
            pairs = self._pairs(entrants, list(simple), last)
        round_cost = 2 * self.game_cost() * len(pairs)
        rounds = int(np.clip(effort / round_cost, 1, 2000))
        if self.spec.compiled and not all(map(self.shown, entrants)):  # a first point costs little more than two games
            rounds = max(rounds, -(-FEWEST_GAMES * len(players) // (2 * len(pairs))))
        rungs = {name: self.frozen(self.rungs[name], name) for _, name in pairs if name in self.rungs}
        return Matches("rating", pairs, simple | rungs | players, rounds, seed, 8 * rounds * round_cost)

    def habits_against_random(self) -> Matches | None:
        """Where bluffing pays, this one match sets the zero of every rating, so it has a size of its own."""
        simple = simple_makers(self.spec, self._args.seed)
        pairs = [("random", habit) for habit in [*simple][1:] if not self.table.record("rating", "random", habit).games]
        return Matches("rating", pairs, simple, usual_rounds(self.spec), self._args.seed) if pairs else None

    def frozen(self, snapshots: list[Snapshot], name: str = "") -> Frozen:
        name = name or name_of([snapshot["weights"] for snapshot in snapshots])
        return Frozen(snapshots, self._args.network, self._args.device, name)

    def fit(self) -> None:
        """Rate everyone anew, from the whole table."""
        gaps = [Gap(name, self._zero, *given) for name, given in self.given.items()]
        rows = [row for row in self.table.rows.items() if not self.measure.exact and row[0][0] not in UNRATED]
        if self.measure.name == "elo":
            scores = [Score(*key[1:], record.score, _worth(record)) for key, record in rows if record.score >= 0]
            stake = ELO_STAKE_WITH_LUCK if self._has_luck else ELO_STAKE
            self._fitted = Ratings(self._zero, scores, [*gaps, *self._drifts(stake)])
        else:
            gaps += self._worst_results(rows) if self.measure.worst_case else self._mean_results(rows)
            spreads = [record.earned_spread for _, record in rows if record.deals > 1 and self.measure.together]
            stake = max([self.spec.return_spread, *spreads]) if self.measure.together else self.measure.stake
            unit = stake or max((abs(gap.size) for gap in gaps), default=0) or 1
            self._fitted = Ratings(self._zero, (), [*gaps, *self._drifts(unit)], unit)
        self._games.clear()
        for (_, *pair), record in rows:
            self._games.update(dict.fromkeys(pair, int(self.measure.counted(record))))
        newest = {entrant: [*versions][-1] for entrant, versions in self.versions.items()}
        self._rated = {entrant: name for entrant, name in newest.items() if name in self._fitted}
        self.ratings = {entrant: self._fitted[name] for entrant, name in self._rated.items()}

    def shown(self, entrant: str, against: str | None = None) -> Estimate | None:
        """Its rating, or its lead over another, unless that rests on too few games. A return says more than a win."""
        named = [one for one in (entrant, against) if one]
        if not (self._fitted and all(one in self._rated for one in named)):
            return None
        estimate = self._fitted.estimate(*(self._rated[one] for one in named))
        if self.measure.exact:
            return Estimate.about(estimate.value, 0)
        fewest = FEWEST_GAMES if self.spec.competitive else FEWEST_EPISODES
        games = min(sum(self._games[name] for name in self.versions[one]) for one in named)
        return estimate if games >= fewest else None

    def promote(self, leader: Frozen) -> None:
        """Make it the next rung, if it is clearly well above the top one."""
        top = [self._zero, *self.rungs][-1]
        if not (self._fitted and leader.name in self._fitted and self.spec.competitive) or self.measure.exact:
            return
        score = PROMOTION_WITH_LUCK if self._has_luck else PROMOTION
        wanted = (2 * score - 1) * self.measure.stake if self.measure.in_returns else ELO * log_odds(score)
        lead = self._fitted.estimate(leader.name, top)
        if lead.value >= wanted and lead.low > wanted / 4:
            self.rungs[leader.name] = leader.snapshots

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("rungs", "versions", "given", "ratings")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.fit()

    @property
    def _zero(self) -> str:
        return "random" if self.spec.competitive else ZERO

    def game_cost(self) -> float:
        """In timesteps. Trained players may last far longer than random ones, so the latest matches tell."""
        return self.table.game_cost or self.spec.typical_length

    def _pairs(self, entrants: Mapping[str, Frozen], simple: list[str], last: bool) -> list[Pair]:
        pairs: list[Pair] = []
        for entrant, player in entrants.items():
            rungs = self._nearest_rungs(self.ratings.get(entrant, np.inf), player.name)
            if self.measure.worst_case:  # the first rung always counts there, with all its habits: it bounds a rating
                rungs = [*simple, *[rung for rung in rungs if rung != "random"][:1]]
            pairs += [(player.name, rung) for rung in rungs]
        # Where bluffing pays, what members take from each other says little of how exploitable they are.
        names = [] if self.measure.worst_case else list(dict.fromkeys(player.name for player in entrants.values()))
        if len(names) <= (MOST_IN_A_ROUND_ROBIN if last else 3):
            pairs += itertools.combinations(names, 2)
        else:
            pairs += itertools.pairwise([*names, names[0]])
        return list(dict.fromkeys(pairs))

    def _nearest_rungs(self, rating: float, own: str) -> list[str]:
        """One that is far above or below says little."""
        levels = {"random": 0.0} | {name: self._fitted[name] for name in self.rungs if self._fitted and name != own}
        rating = min(rating, max(levels.values()))
        return sorted(levels, key=lambda name: abs(levels[name] - rating))[:RUNGS_MET]

    def _drifts(self, stake: float) -> Iterator[Gap]:
        """A little more training changes a member little, so its earlier games count too, unless it has jumped."""
        for versions in self.versions.values() if not self.measure.exact else ():
            for (earlier, then), (later, now) in itertools.pairwise(versions.items()):
                if (folds := math.log(max(now, 1) / max(then, 1))) > 0:
                    yield Gap(later, earlier, 0, PACE * stake * max(folds, folds**0.5), may_jump=True)

    def _mean_results(self, rows: Sequence[tuple[tuple[str, str, str], Record]]) -> Iterator[Gap]:
        for (_, first, second), record in rows:
            if self.measure.together and first == second:
                yield Gap(first, ZERO, record.earned, self._error(record, record.earned_spread))
            elif not self.measure.together and not np.isnan(record.gain):
                yield Gap(first, second, record.gain, self._error(record, record.spread))

    def _worst_results(self, rows: Sequence[tuple[tuple[str, str, str], Record]]) -> Iterator[Gap]:
        """Each player is rated by the one rung that does it most harm. The first is as strong as its best habit."""
        met: dict[str, dict[str, Record]] = {}
        for (purpose, first, second), record in rows:
            if purpose == "rating":
                met.setdefault(first, {})[second] = record
        best = min(met.pop("random", {}).values(), key=lambda record: record.gain, default=None)
        floor = max(-best.gain, 0) if best else 0.0
        yield Gap(HABITS, "random", floor, self._error(best, best.spread) if best else 0)
        levels = dict.fromkeys(simple_makers(self.spec, 0), floor) | {one: own[0] for one, own in self.given.items()}
        for name, records in met.items():  # oldest first
            results = {rung: levels[rung] + record.gain for rung, record in records.items() if rung in levels}
            worst = min(results, key=results.__getitem__)
            levels[name], error = results[worst], self._error(records[worst], records[worst].spread)
            yield Gap(name, worst if worst in self.rungs else HABITS, records[worst].gain, error)

    def _error(self, record: Record, spread: float) -> float:
        """Of a mean return. A few deals may happen to agree, so the spread of random play counts for one more."""
        squares = (record.deals - 1) * np.nan_to_num(spread) ** 2 + self.spec.return_spread**2
        return float(squares / record.deals / record.evidence) ** 0.5


def _worth(record: Record) -> float:
    """The games that a match counts for in Elo, which no number of them makes the whole truth about two players."""
    score = smoothed(record.score, record.evidence)
    return record.evidence / (1 + record.evidence * score * (1 - score) * STYLE**2)
