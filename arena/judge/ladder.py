"""One scale of ratings for a whole run.

Random play is the first rung, at 0. An entrant that clearly scores 75% against the top rung becomes the next, and its
rating is frozen. Ratings are in Elo, or in returns where stakes vary. Where the game is not competitive, the mean
return in self-play stands in. Budgets are in timesteps, not seconds, so that a seed decides the ratings too.
"""

import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from arena import stops
from arena.games import Host, game_seeds
from arena.judge.anchors import SearchAnchors, simple_players
from arena.judge.exploitability import Decisions, small_tree_of
from arena.judge.measure import Measure
from arena.judge.ratings import ELO, log_odds
from arena.judge.records import Record, meet
from arena.nn.agent import Agent
from arena.nn.building import agents_from
from arena.play.matches import match_opening, play
from arena.play.players import Player, RandomPlayer, player_of

PROMOTION = 0.75
SHARE, FINAL_SHARE = 0.03, 0.0075  # of the run's timesteps
LEAST_FINAL_EFFORT = 4000
KEPT_EVIDENCE = 0.7  # of an entrant's earlier games, from one rating to the next
RIVALS = 3  # the nearest rungs, which an entrant meets
MEANINGS = {
    "elo": "Elo; random play is 0",
    "return": "in returns; random play is 0",
    "worst_return": "its worst mean return, less random play's",
    "exploitability": "random play's exploitability, less its own",
}

Met = list[tuple[float, Record]]  # rivals' ratings, and an entrant's records against them


class Ladder:
    """An entrant is one agent, or with fixed seats one for each learning policy."""

    def __init__(self, host: Host, seed: int, network: str | None, device: str) -> None:
        self.host, self.spec, self.seed, self.network, self.device = host, host.spec, seed, network, device
        self.rungs: list[dict[str, Any]] = [{"rating": 0.0, "snapshots": []}]
        self.ratings: dict[str, float] = {}
        self.evidence: dict[str, float] = {}  # the games that each rests on
        self.searches = SearchAnchors(host)
        self.samples = False  # for variety, once games between networks have been seen to repeat
        self.effort = self.matches = 0
        self.seconds = 0.0  # only reported
        length = self.spec.typical_length
        self.rounds = int(np.clip((12_000 if self.spec.fast else 1500) // length, 4, 256))
        self.cost = 2 * self.rounds * length  # of so many rounds, as far as can be told
        self._agents: dict[int, list[Agent]] = {}
        self._floor: float | None = None  # what random play loses to the simple player that exploits it best

    @cached_property
    def decisions(self) -> Decisions | None:
        return small_tree_of(self.spec)

    @cached_property
    def measure(self) -> Measure:
        """A run of version 0.1, which never tested the stakes, keeps its Elo."""
        return Measure.of(self.spec, solved=self.spec.stakes_vary is not None and bool(self.decisions))

    def meaning(self) -> str:
        return f"rating ({MEANINGS[self.measure.name]})" if self.spec.competitive else "mean return"

    def rate(
        self, name: str, agents: Sequence[Agent], effort: float, searched: dict[int, Record], promote: bool = True
    ) -> float | None:
        """The entrant's new rating, from games that take about `effort`, or None if they took far more.

        `searched` holds its records against the search anchors.
        """
        rounds = self._rounds_for(effort)
        limit = 8 * self.cost * rounds / self.rounds
        if not self.spec.competitive:
            rating = self._mean_returns([player_of(agents)], 2 * rounds, limit)[0]
        elif self.measure.exact:
            rating = self._exact_rating(agents)
        else:
            rating = self._climb(name, agents, rounds, limit, searched, promote)
        if np.isnan(rating):
            self.cost *= 1 if stops.wanted() else 4
            return None
        self.ratings[name] = float(rating)
        return self.ratings[name]

    def conclude(self, entrants: dict[str, list[Agent]], timesteps: int) -> None:
        """Settle the final ratings: all meet the same rungs, and each other."""
        # A short run gets a larger share, but in a slow game the floor alone could outlast its training.
        least = LEAST_FINAL_EFFORT if self.spec.fast else min(LEAST_FINAL_EFFORT, timesteps / 10)
        budget = max(FINAL_SHARE * timesteps, least)
        rounds, entered = self._rounds_for(budget / len(entrants)), list(entrants.values())
        if self.measure.exact:
            found = [self._exact_rating(agents) for agents in entered]
        elif self.cost / self.rounds > budget:
            return
        elif not self.spec.competitive:
            found = list(self._mean_returns([player_of(agents) for agents in entered], 2 * rounds, 3 * budget))
        else:
            level = max((self.ratings[name] for name in entrants if name in self.ratings), default=np.inf)
            found = self._round_robin(entered, self._nearest(level), rounds, 3 * budget)
        self.ratings |= {name: float(x) for name, x in zip(entrants, found, strict=True) if not np.isnan(x)}

    def state_dict(self) -> dict[str, Any]:
        names = "rungs", "ratings", "evidence", "effort", "matches", "cost", "seconds", "samples", "_floor"
        return {name: getattr(self, name) for name in names} | {"searches": self.searches.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.searches.load_state_dict(state.get("searches", {}))
        vars(self).update({name: value for name, value in state.items() if name != "searches"})

    def _climb(
        self, name: str, agents: Sequence[Agent], rounds: int, limit: float, searched: dict[int, Record], promote: bool
    ) -> float:
        anchored, top = self.searches.rated(searched), len(self.rungs) - 1
        met = self._meet_rungs(agents, self._nearest(self.ratings.get(name, np.inf)), rounds, limit)
        rating = self._fit(met + anchored)
        gap = self.measure.stake / 2 if self.measure.in_returns else ELO * log_odds(np.array(PROMOTION))
        if promote and rating >= self.rungs[top]["rating"] + gap:
            # A second match, so that a lucky first one is not frozen into the scale.
            second = self._meet_rungs(agents, [top], rounds, limit)
            rating = self._fit(met + second + anchored)
            clear = all(self.measure.interval(record)[0] > self.measure.even for _, record in second)
            if clear and rating >= self.rungs[top]["rating"] + gap:
                self.rungs.append({"rating": rating, "snapshots": [agent.snapshot() for agent in agents]})
        if not np.isnan(rating):
            self.searches.learn(rating, searched)
            if self.measure.name == "elo":
                rating = self._steadied(name, rating, sum(record.evidence for _, record in met + anchored))
        return rating

    def _steadied(self, name: str, rating: float, games: float) -> float:
        """A slow game affords few games for each rating, so earlier ones count too, unless these contradict them."""
        before, kept = self.ratings.get(name, rating), KEPT_EVIDENCE * self.evidence.get(name, 0.0)
        error = 2.5 * ELO * (1 / games + 1 / kept) ** 0.5 if kept else 0.0  # of the difference, at about 3 to 1
        kept *= abs(rating - before) < 2.5 * error
        self.evidence[name] = float(games + kept)
        return (games * rating + kept * before) / (games + kept)

    def _round_robin(self, entered: list[list[Agent]], rungs: list[int], rounds: int, limit: float) -> list[float]:
        # Where bluffing pays, what members take from each other says little of how exploitable they are.
        pairs = [] if self.measure.worst_case else list(itertools.combinations(range(len(entered)), 2))
        rounds, seed = max(rounds // 2, 1) if pairs else rounds, self._next_seed()
        met = [self._meet_rungs(agents, rungs, rounds, limit / len(entered), seed) for agents in entered]
        ratings = [self._fit(own) for own in met]
        if not pairs or np.isnan(ratings).any():
            return ratings
        players = [player_of(agents, self.samples) for agents in entered]
        records = self._play(players, pairs, max(rounds * len(entered) // len(pairs), 1), seed, limit)
        between = dict(zip(pairs, records, strict=True))
        between |= {(j, i): record.reversed() for (i, j), record in between.items()}
        for _, index in itertools.product(range(20), range(len(ratings))):
            others = [(ratings[j], record) for (i, j), record in between.items() if i == index]
            ratings[index] = self._fit(met[index] + others)
        return ratings

    def _nearest(self, rating: float) -> list[int]:
        """A rung far above or below says little. Where bluffing pays, the first always counts: it bounds the rating."""
        distances = [abs(rung["rating"] - min(rating, self.rungs[-1]["rating"])) for rung in self.rungs]
        nearest = np.argsort(distances, kind="stable").tolist()
        return sorted({0, *nearest[: RIVALS - 1]} if self.measure.worst_case else nearest[:RIVALS])

    def _meet_rungs(
        self, agents: Sequence[Agent], rungs: list[int], rounds: int, limit: float, seed: int | None = None
    ) -> Met:
        """The first rung stands for all the simple players. Against them, the entrant acts as it does in use."""
        seed = self._next_seed() if seed is None else seed
        simple = list(simple_players(self.spec, seed).values()) if 0 in rungs else []
        frozen = [index for index in rungs if index]
        players = [player_of(agents), *simple, *map(self._rung, frozen)]
        pairs = [(0, rival) for rival in range(1, len(players))]
        if self.samples:
            pairs[len(simple) :] = [(len(players), rival) for _, rival in pairs[len(simple) :]]
            players.append(player_of(agents, True))
        records = self._play(players, pairs, max(rounds // len(pairs), 1), seed, limit)
        repeats = any(record.repeats_itself for record in records[len(simple) :])
        if repeats and players[0].deterministic and not (self.samples or match_opening(self.spec)[1]):
            self.samples = True
            return self._meet_rungs(agents, rungs, rounds, limit, seed)
        ratings = [self._first_rung(simple, limit)] * len(simple) + [self.rungs[index]["rating"] for index in frozen]
        return list(zip(ratings, records, strict=True))

    def _first_rung(self, simple: list[Player], limit: float) -> float:
        """What the simple players are rated, such that random play comes out at 0."""
        if len(simple) > 1 and self._floor is None:
            pairs = [(0, rival) for rival in range(1, len(simple))]
            records = self._play(simple, pairs, self.rounds, self.seed, limit + self.cost * len(pairs))
            self._floor = max([0.0] + [-record.gain for record in records if record.games])
        return self._floor or 0.0

    def _fit(self, met: Met) -> float:
        rows = [(rating, self.measure.result(record), record.evidence) for rating, record in met if record.games]
        return self.measure.rating(*np.array(rows).T) if rows else np.nan

    def _exact_rating(self, agents: Sequence[Agent]) -> float:
        assert self.decisions
        return self.decisions.exploitability(RandomPlayer()) - self.decisions.exploitability(player_of(agents))

    def _rung(self, index: int) -> Player:
        if index not in self._agents:
            self._agents[index] = agents_from(self.rungs[index]["snapshots"], self.network, self.device)
        return player_of(self._agents[index], self.samples)

    def _rounds_for(self, effort: float) -> int:
        return int(np.clip(effort * self.rounds / self.cost, 1, 2000))

    def _next_seed(self) -> int:
        self.matches += 1
        return int(game_seeds(1, self.seed, self.matches)[0])

    def _play(
        self, players: list[Player], pairs: list[tuple[int, int]], rounds: int, seed: int, limit: float
    ) -> list[Record]:
        records, effort = meet(self.host, players, pairs, rounds, seed, max_effort=limit * len(pairs))
        self._count(effort, 2 * rounds * len(pairs))
        return records

    def _mean_returns(self, players: list[Player], episodes: int, limit: float) -> np.ndarray:
        returns, effort = self_play_returns(self.host, players, episodes, self.seed, limit)
        self._count(effort, episodes * len(players))
        return returns

    def _count(self, effort: int, games: int) -> None:
        self.effort, self.cost = self.effort + effort, max(round(effort * 2 * self.rounds / games), 1)


def self_play_returns(
    host: Host, players: Sequence[Player], episodes: int, seed: int, max_effort: float
) -> tuple[np.ndarray, int]:
    """Each player's mean return with itself in every seat, on the same starts, and the effort spent."""
    seated = np.tile(np.arange(len(players)), episodes)[:, None].repeat(host.spec.num_seats, 1)
    played = play(host, players, seated, game_seeds(episodes, seed).repeat(len(players)), max_effort=max_effort)
    complete = played.finished.reshape(episodes, -1).all(1)
    returns = played.returns.mean(1).reshape(episodes, -1)[complete]
    return returns.mean(0) if complete.any() else np.full(len(players), np.nan), played.effort
