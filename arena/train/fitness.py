"""How good each member is now, measured in games played for the purpose and the same for all."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from arena.games import game_seeds
from arena.judge.ladder import self_play_returns, tally
from arena.nn import Agent
from arena.play.matches import duels, play
from arena.play.players import NetworkPlayer, Player, RandomPlayer, player_of
from arena.train.standings import Standings


@dataclass
class CrossPlay:
    fitness: np.ndarray  # [policy, member]
    names: list[str]
    table: np.ndarray | None  # each name's score against each, where the game has scores


def cross_play(standings: Standings, games: int, seed: int) -> CrossPlay:
    """The fitness of the main members, each from about `games` games."""
    population, host, spec = standings.population, standings.host, standings.run.spec
    mains = [members[: population.ranked] for members in population.members]
    names = [member.name for members in mains for member in members]
    players: list[Player] = [NetworkPlayer(member.player) for members in mains for member in members]
    limit = _patience(standings, games * len(players))
    if population.seating.trained_seats(0) is not None:
        return CrossPlay(_returns_in_own_seats(standings, players, games, seed, limit), names, None)
    if not spec.competitive:
        returns, _ = self_play_returns(host, players, games, seed, limit)
        return CrossPlay(returns.reshape(len(mains), -1), names, None)

    count, anchors = len(players), standings.ladder.anchors()
    pairs = [pair for pair in itertools.combinations(range(count + len(anchors)), 2) if pair[0] < count]
    rounds = range(-(-games // (2 * (count + len(anchors) - 1))))
    scores, _ = duels(host, players + anchors, pairs, rounds, seed, max_effort=limit)
    points, played = tally(scores, pairs, count + len(anchors))
    with np.errstate(invalid="ignore"):
        fitness, table = points.sum(1) / played.sum(1), points / played
    return CrossPlay(fitness[:count].reshape(len(mains), -1), [*names, "random", "top rung"][: len(table)], table)


def score_against(standings: Standings, agent: Agent, rivals: Sequence[Agent], games: int, seed: int) -> float:
    players = [NetworkPlayer(one) for one in (agent, *rivals)]
    pairs, rounds = [(0, index) for index in range(1, len(players))], range(-(-games // (2 * len(rivals))))
    scores, _ = duels(standings.host, players, pairs, rounds, seed, max_effort=_patience(standings, games))
    return float(np.nanmean(scores)) if not np.isnan(scores).all() else np.nan


def _patience(standings: Standings, games: int) -> float:
    """An effort that only games which never end will reach."""
    return 50 * standings.run.spec.typical_length * max(games, standings.host.capacity)


def _returns_in_own_seats(
    standings: Standings, players: list[Player], games: int, seed: int, limit: float
) -> np.ndarray:
    """With fixed seats: each member's return in its own seats, with every line-up (and random play) in the others."""
    population, spec, size = standings.population, standings.run.spec, standings.population.ranked
    line_ups = [player_of([members[index].player for members in population.members]) for index in range(size)]
    others = line_ups + [RandomPlayer(seed)] * spec.competitive
    own = population.seating.place_of_seat == np.arange(len(population.members)).repeat(size)[:, None]
    fillers = len(players) + np.arange(games) % len(others)
    seated = np.where(own, np.arange(len(players))[:, None], fillers[:, None, None])  # [game, member, seat]
    seeds = game_seeds(games, seed).repeat(len(players))
    played = play(standings.host, players + others, seated.reshape(len(seeds), -1), seeds, max_effort=limit)
    returns = (played.returns.reshape(seated.shape) * own).sum(2) / own.sum(1)
    complete = played.finished.reshape(games, -1).all(1)
    return (returns[complete].mean(0) if complete.any() else np.full(len(players), np.nan)).reshape(-1, size)
