"""One scale of ratings for a whole run.

Random play is the first rung, at 0. A leader that is clearly well above the top rung becomes the next, and its rating
is frozen. Ratings are in Elo, or in returns where stakes vary. Where the game is not competitive, the mean return in
self-play stands in. Budgets are in timesteps, not seconds, so that a seed decides the ratings too.
"""

import itertools
from collections.abc import Sequence
from dataclasses import astuple
from functools import cached_property
from typing import Any

import numpy as np

from arena import stops
from arena.games import Host, game_seeds
from arena.judge.anchors import SearchAnchors, simple_players
from arena.judge.measure import Measure
from arena.judge.pooling import Pooled
from arena.judge.ratings import ELO, log_odds
from arena.judge.records import CERTAIN, Record, meet, self_play
from arena.judge.statistics import FEWEST_GAMES, Estimate
from arena.nn.agent import Agent
from arena.nn.building import agents_from
from arena.play.decisions import Decisions, small_tree_of
from arena.play.players import Player, RandomPlayer, player_of

PROMOTION, PROMOTION_WITH_LUCK = 0.75, 0.62  # the score that it takes; a good card player seldom reaches the first
SHARE, SHARE_WITH_LUCK, FINAL_SHARE = 0.03, 0.09, 0.0075  # of the run's timesteps
LEAST_FINAL_EFFORT, FEWEST_EPISODES = 4000, 4
PACE = 0.25  # how far the truth may move in an e-fold of the run, in stakes
ELO_STAKE, ELO_STAKE_WITH_LUCK = 1000, 2 * ELO  # the second is a stake's worth in an even match; luck caps progress
RIVALS = 3  # the nearest rungs, which an entrant meets
MEANINGS = {
    "elo": "Elo; random play is 0",
    "return": "in returns; random play is 0",
    "worst_return": "its worst mean return, less random play's",
    "exploitability": "random play's exploitability, less its own",
}

_STORED = "rungs", "effort", "matches", "cost", "seconds", "_floor", "_spread"

Met = list[tuple[float, Record]]  # rivals' ratings, and an entrant's records against them


class Ladder:
    """An entrant is one agent, or with fixed seats one for each learning policy."""

    def __init__(self, host: Host, seed: int, network: str | None, device: str) -> None:
        self.host, self.spec, self.seed, self.network, self.device = host, host.spec, seed, network, device
        self.rungs: list[dict[str, Any]] = [{"rating": 0.0, "snapshots": []}]
        self.pooled: dict[str, Pooled] = {}  # each entrant's rating
        self.searches = SearchAnchors(host)
        self.effort = self.matches = 0
        self.seconds = 0.0  # only reported
        length = self.spec.typical_length
        self.rounds = int(np.clip((12_000 if self.spec.fast else 1500) // length, 4, 256))
        self.cost = 2 * self.rounds * length  # of so many rounds, as far as can be told
        self.has_luck = self.spec.competitive and not self.spec.perfect_information
        self._agents: dict[int, list[Agent]] = {}
        self._floor: float | None = None  # what random play loses to the simple player that exploits it best
        self._spread = self.spec.return_spread  # of a game's result, in the latest matches

    @property
    def ratings(self) -> dict[str, float]:
        return {name: pooled.value for name, pooled in self.pooled.items()}

    @property
    def share(self) -> float:
        """Of a run's timesteps. A game with luck needs more, and plain search takes few of them there."""
        return SHARE_WITH_LUCK if self.has_luck else SHARE

    @cached_property
    def decisions(self) -> Decisions | None:
        return small_tree_of(self.spec)

    @cached_property
    def measure(self) -> Measure:
        """A run of version 0.1, which never tested the stakes, keeps its Elo."""
        return Measure.of(self.spec, solved=self.spec.stakes_vary is not None and bool(self.decisions))

    def shown(self, name: str) -> Estimate | None:
        """The entrant's rating, unless it rests on too few games. An episode's return says far more than a win."""
        rated, fewest = self.pooled.get(name), FEWEST_GAMES if self.spec.competitive else FEWEST_EPISODES
        return rated.estimate if rated and rated.games >= fewest else None

    def meaning(self) -> str:
        return f"rating ({MEANINGS[self.measure.name]})" if self.spec.competitive else "mean return"

    def rate(self, name: str, agents: Sequence[Agent], effort: float, timesteps: int) -> None:
        """Add games that take about `effort` to the entrant's rating, unless they take far more."""
        rounds = self._rounds_for(effort)
        if self.spec.compiled and not self.shown(name):  # enough for a point, which there costs little more than two
            rounds = max(rounds, FEWEST_GAMES // 2)
        limit = 8 * self.cost * rounds / self.rounds
        if not self.spec.competitive:
            (fresh,) = self._in_self_play([player_of(agents)], 2 * rounds, limit, timesteps)
        elif self.measure.exact:
            fresh = self._exactly(agents, timesteps)
        else:
            rungs = self._nearest(self.ratings.get(name, np.inf))
            fresh = self._fit(self._meet_rungs(agents, rungs, rounds, limit), timesteps)
        self._add(name, fresh)
        self.cost *= 1 if fresh or stops.wanted() else 4

    def lead(self, name: str, agents: Sequence[Agent], effort: float, searched: dict[int, Record]) -> None:
        """The leader's records against the search anchors count too, and it may become a rung."""
        if name not in self.pooled or self.measure.exact or not self.spec.competitive:
            return
        timesteps, top = self.pooled[name].timesteps, len(self.rungs) - 1
        self._add(name, self._fit(self.searches.rated(searched), timesteps))
        score = PROMOTION_WITH_LUCK if self.has_luck else PROMOTION
        gap = (2 * score - 1) * self.measure.stake if self.measure.in_returns else ELO * log_odds(np.array(score))
        if self.ratings[name] >= self.rungs[top]["rating"] + gap:
            # A second match, so that a lucky first one is not frozen into the scale.
            rounds = self._rounds_for(effort)
            second = self._meet_rungs(agents, [top], rounds, 8 * self.cost * rounds / self.rounds)
            self._add(name, self._fit(second, timesteps))
            clear = all(self.measure.verdict(record) > 0 for _, record in second)
            if clear and self.ratings[name] >= self.rungs[top]["rating"] + gap:
                self.rungs.append({"rating": self.ratings[name], "snapshots": [agent.snapshot() for agent in agents]})
        self.searches.learn(self.ratings[name], searched)

    def conclude(self, entrants: dict[str, list[Agent]], effort: float, timesteps: int) -> None:
        """Settle the final ratings: all meet the same rungs, and each other. The run has taken so much `effort`."""
        # A short run gets a larger share, but in a slow game the floor alone could outlast its training.
        least = LEAST_FINAL_EFFORT if self.spec.fast else min(LEAST_FINAL_EFFORT, effort / 10)
        budget = max(FINAL_SHARE * effort, least)
        rounds, entered = self._rounds_for(budget / len(entrants)), list(entrants.values())
        found: Sequence[Pooled | None]
        if self.measure.exact:
            found = [self._exactly(agents, timesteps) for agents in entered]
        elif self.cost / self.rounds > budget:
            return
        elif not self.spec.competitive:
            found = self._in_self_play([player_of(agents) for agents in entered], 2 * rounds, 3 * budget, timesteps)
        else:
            level = max((self.ratings[name] for name in entrants if name in self.ratings), default=np.inf)
            found = self._round_robin(entered, self._nearest(level), rounds, 3 * budget, timesteps)
        for name, fresh in zip(entrants, found, strict=True):
            self._add(name, fresh)

    def state_dict(self) -> dict[str, Any]:
        state = {name: getattr(self, name) for name in (*_STORED, "ratings")}
        pooled = {name: astuple(one) for name, one in self.pooled.items()}
        return state | {"pooled": pooled, "searches": self.searches.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.searches.load_state_dict(state.get("searches", {}))
        vars(self).update({name: state[name] for name in _STORED if name in state})
        unknown = {name: (rating, 1e9, 0, 1) for name, rating in state["ratings"].items()}  # as earlier releases stored
        self.pooled = {name: Pooled(*fields) for name, fields in state.get("pooled", unknown).items()}

    def _add(self, name: str, fresh: Pooled | None) -> None:
        if fresh and name in self.pooled:
            unit = self.measure.stake if self.spec.competitive else max(self._spread, self.spec.return_spread)
            if not self.measure.in_returns:
                unit = ELO_STAKE_WITH_LUCK if self.has_luck else ELO_STAKE
            fresh = self.pooled[name].then(fresh, PACE * unit)
        self.pooled |= {name: fresh} if fresh else {}

    def _round_robin(
        self, entered: list[list[Agent]], rungs: list[int], rounds: int, limit: float, timesteps: int
    ) -> list[Pooled | None]:
        # Where bluffing pays, what members take from each other says little of how exploitable they are.
        pairs = [] if self.measure.worst_case else list(itertools.combinations(range(len(entered)), 2))
        rounds, seed = max(rounds // 2, 1) if pairs else rounds, self._next_seed()
        met = [self._meet_rungs(agents, rungs, rounds, limit / len(entered), seed) for agents in entered]
        found = [self._fit(own, timesteps) for own in met]
        if not pairs or not all(found):
            return found
        players = [player_of(agents) for agents in entered]
        records = self._play(players, pairs, max(rounds * len(entered) // len(pairs), 1), seed, limit)
        between = dict(zip(pairs, records, strict=True))
        between |= {(j, i): record.reversed() for (i, j), record in between.items()}
        for _, index in itertools.product(range(20), range(len(found))):
            others = [(rival.value, record) for (i, j), record in between.items() if i == index and (rival := found[j])]
            found[index] = self._fit(met[index] + others, timesteps)
        return found

    def _nearest(self, rating: float) -> list[int]:
        """A rung far above or below says little. Where bluffing pays, the first always counts: it bounds the rating."""
        distances = [abs(rung["rating"] - min(rating, self.rungs[-1]["rating"])) for rung in self.rungs]
        nearest = np.argsort(distances, kind="stable").tolist()
        return sorted({0, *nearest[: RIVALS - 1]} if self.measure.worst_case else nearest[:RIVALS])

    def _meet_rungs(
        self, agents: Sequence[Agent], rungs: list[int], rounds: int, limit: float, seed: int | None = None
    ) -> Met:
        """The first rung stands for all the simple players."""
        seed = self._next_seed() if seed is None else seed
        simple = list(simple_players(self.spec, seed).values()) if 0 in rungs else []
        frozen = [index for index in rungs if index]
        players = [player_of(agents), *simple, *map(self._rung, frozen)]
        pairs = [(0, rival) for rival in range(1, len(players))]
        records = self._play(players, pairs, max(rounds // len(pairs), 1), seed, limit)
        ratings = [self._first_rung(simple, limit)] * len(simple) + [self.rungs[index]["rating"] for index in frozen]
        return list(zip(ratings, records, strict=True))

    def _first_rung(self, simple: list[Player], limit: float) -> float:
        """What the simple players are rated, such that random play comes out at 0."""
        if len(simple) > 1 and self._floor is None:
            pairs = [(0, rival) for rival in range(1, len(simple))]
            records = self._play(simple, pairs, self.rounds, self.seed, limit + self.cost * len(pairs))
            self._floor = max([0.0] + [-record.gain for record in records if record.games])
        return self._floor or 0.0

    def _fit(self, met: Met, timesteps: float) -> Pooled | None:
        rows = [(rating, self.measure.result(record), record.evidence) for rating, record in met if record.games]
        if not rows:
            return None
        rivals, results, games = np.array(rows).T
        error = self.measure.rating_error(rivals, results, games, self._spread)
        counted = sum(record.games if self.measure.repeats_count else record.evidence for _, record in met)
        return Pooled(self.measure.rating(rivals, results, games), error, counted, timesteps)

    def _exactly(self, agents: Sequence[Agent], timesteps: int) -> Pooled:
        assert self.decisions
        gained = self.decisions.exploitability(RandomPlayer()) - self.decisions.exploitability(player_of(agents))
        return Pooled(gained, 0.0, CERTAIN, timesteps)

    def _rung(self, index: int) -> Player:
        if index not in self._agents:
            self._agents[index] = agents_from(self.rungs[index]["snapshots"], self.network, self.device)
        return player_of(self._agents[index])

    def _rounds_for(self, effort: float) -> int:
        return int(np.clip(effort * self.rounds / self.cost, 1, 2000))

    def _next_seed(self) -> int:
        self.matches += 1
        return int(game_seeds(1, self.seed, self.matches)[0])

    def _play(
        self, players: list[Player], pairs: list[tuple[int, int]], rounds: int, seed: int, limit: float
    ) -> list[Record]:
        records, effort = meet(self.host, players, pairs, rounds, seed, max_effort=limit * len(pairs))
        self._count(effort, max(sum(record.games for record in records), 2 * rounds * len(pairs)))
        self._note_spreads([(record.spread, record.deals) for record in records])
        return records

    def _in_self_play(self, players: list[Player], episodes: int, limit: float, timesteps: int) -> list[Pooled | None]:
        returns, effort = self_play(self.host, players, episodes, self._next_seed(), limit)
        self._count(effort, episodes * len(players))
        if not (games := returns.shape[1]):
            return [None] * len(players)
        self._note_spreads([(own.std(ddof=1), games) for own in returns if games > 1])
        return [Pooled(own.mean(), max(self._spread, own.std()) / games**0.5, games, timesteps) for own in returns]

    def _note_spreads(self, spreads: list[tuple[float, int]]) -> None:
        """Each comes with its number of deals. A few may happen to agree, so the earlier spread counts for four."""
        values, weights = np.array([(self._spread, 4), *((one, deals - 1) for one, deals in spreads if deals > 1)]).T
        self._spread = float(np.average(values**2, weights=weights)) ** 0.5

    def _count(self, effort: int, games: int) -> None:
        self.effort, self.cost = self.effort + effort, max(round(effort * 2 * self.rounds / games), 1)
