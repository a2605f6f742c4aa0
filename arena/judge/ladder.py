"""One scale of ratings for a whole run.

Random play is the first rung, at 0. An entrant that scores 75% against the top rung becomes the next, and its rating
is frozen. Where the game is not competitive, the mean return in self-play stands in. Budgets are in timesteps, not
seconds, so that a seed decides the ratings too.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from arena.games import Host, game_seeds
from arena.judge.ratings import ELO, bradley_terry, log_odds, smoothed
from arena.nn.agent import Agent, NetworkClass, agent_from_snapshot
from arena.play.matches import duels, play
from arena.play.players import Player, RandomPlayer, player_of

PROMOTION = 0.75
SHARE, FINAL_SHARE = 0.04, 0.02  # of the run's timesteps
LEAST_FINAL_EFFORT = 4000


class Ladder:
    """An entrant is one agent, or with fixed seats one for each learning policy."""

    def __init__(self, host: Host, seed: int, network: NetworkClass | None, device: str) -> None:
        self.host, self.spec, self.seed, self.network, self.device = host, host.spec, seed, network, device
        self.rungs: list[dict[str, Any]] = [{"rating": 0.0, "snapshots": []}]
        self.ratings: dict[str, float] = {}
        self.effort = self.matches = 0
        self.seconds = 0.0  # only reported
        length = self.spec.typical_length
        self.rounds = int(np.clip((12_000 if self.spec.fast else 1500) // length, 4, 256))
        self.cost = 2 * self.rounds * length  # of the next match, as far as can be told
        self._players: dict[int, Player] = {}

    def affordable(self, timesteps: int) -> bool:
        return self.effort + self.cost <= SHARE * timesteps

    def rate(self, name: str, agents: Sequence[Agent], max_effort: float = np.inf) -> float | None:
        """The entrant's new rating, or None if its games outlasted the budget."""
        player, limit = player_of(agents), min(max_effort, 4 * self.cost)
        if not self.spec.competitive:
            rating = self._mean_returns([player], 2 * self.rounds, limit)[0]
        else:
            # A rung far above or below says little, so start from the highest that is within reach.
            reach = self.ratings.get(name, np.inf) + 100
            index = max([0] + [i for i, rung in enumerate(self.rungs) if rung["rating"] <= reach])
            rating = self._against(index, player, limit)
            threshold = self.rungs[-1]["rating"] + ELO * log_odds(np.array(PROMOTION))
            if rating >= threshold:
                # A second match, so that a lucky first one is not frozen into the scale.
                rating = self._against(len(self.rungs) - 1, player, limit)
                if rating >= threshold:
                    self.rungs.append({"rating": rating, "snapshots": [agent.snapshot() for agent in agents]})
        if np.isnan(rating):
            self.cost *= 4
            return None
        self.ratings[name] = float(rating)
        return self.ratings[name]

    def conclude(self, entrants: dict[str, list[Agent]], timesteps: int) -> None:
        """Settle the final ratings by a round robin, placed on the scale by the top rung."""
        # A short run gets a larger share, but in a slow game the floor alone could outlast its training.
        least = LEAST_FINAL_EFFORT if self.spec.fast else min(LEAST_FINAL_EFFORT, timesteps / 10)
        budget = max(FINAL_SHARE * timesteps, least)
        players = [player_of(agents) for agents in entrants.values()]
        per_game = self.cost / (2 * self.rounds)
        if per_game * 2 > budget:
            return
        if not self.spec.competitive:
            episodes = int(np.clip(budget / per_game / len(players), 1, 2000))
            found = self._mean_returns(players, episodes, 3 * budget)
        else:
            players.append(self._rung(len(self.rungs) - 1))
            pairs = list(itertools.combinations(range(len(players)), 2))
            rounds = int(np.clip(budget / per_game / len(pairs) / 2, 1, 2000))
            scores, played = duels(self.host, players, pairs, range(rounds), self.seed, max_effort=3 * budget)
            self.effort += played.effort
            points, games = tally(scores, pairs, len(players))
            if not games.sum(1).all():
                return
            elo = bradley_terry(points, games)
            found = elo[:-1] - elo[-1] + self.rungs[-1]["rating"]
        self.ratings |= {name: float(x) for name, x in zip(entrants, found, strict=True) if not np.isnan(x)}

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("rungs", "ratings", "effort", "matches", "cost", "seconds")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state[name] for name in self.state_dict()})

    def anchors(self) -> list[Player]:
        """Random play and the top rung."""
        return [self._rung(index) for index in sorted({0, len(self.rungs) - 1})]

    def _rung(self, index: int) -> Player:
        if not index:
            return RandomPlayer(self.matches)
        if index not in self._players:
            snapshots = self.rungs[index]["snapshots"]
            agents = [agent_from_snapshot(snapshot, self.network).to(self.device) for snapshot in snapshots]
            self._players[index] = player_of(agents)
        return self._players[index]

    def _against(self, index: int, player: Player, limit: float) -> float:
        self.matches += 1
        seed = int(game_seeds(1, self.seed, self.matches)[0])
        players = [player, self._rung(index)]
        scores, played = duels(self.host, players, [(0, 1)], range(self.rounds), seed, max_effort=limit)
        self.effort, self.cost = self.effort + played.effort, played.effort
        scores = scores[~np.isnan(scores)]
        if not len(scores):
            return np.nan
        return float(self.rungs[index]["rating"] + ELO * log_odds(smoothed(scores.sum(), len(scores))))

    def _mean_returns(self, players: list[Player], episodes: int, limit: float) -> np.ndarray:
        returns, effort = self_play_returns(self.host, players, episodes, self.seed, limit)
        self.effort, self.cost = self.effort + effort, round(effort * 2 * self.rounds / episodes / len(players))
        return returns


def self_play_returns(
    host: Host, players: Sequence[Player], episodes: int, seed: int, max_effort: float
) -> tuple[np.ndarray, int]:
    """Each player's mean return with itself in every seat, on the same starts, and the effort spent."""
    seated = np.tile(np.arange(len(players)), episodes)[:, None].repeat(host.spec.num_seats, 1)
    played = play(host, players, seated, game_seeds(episodes, seed).repeat(len(players)), max_effort=max_effort)
    complete = played.finished.reshape(episodes, -1).all(1)
    returns = played.returns.mean(1).reshape(episodes, -1)[complete]
    return returns.mean(0) if complete.any() else np.full(len(players), np.nan), played.effort


def tally(scores: np.ndarray, pairs: Sequence[tuple[int, int]], count: int) -> tuple[np.ndarray, np.ndarray]:
    """Square tables of points and games, from `duels`' scores."""
    points, games = np.zeros((2, count, count))
    first, second = np.array(pairs).T
    played, won = (~np.isnan(scores)).sum((0, 2)), np.nansum(scores, (0, 2))
    games[first, second] = games[second, first] = played
    points[first, second], points[second, first] = won, played - won
    return points, games
