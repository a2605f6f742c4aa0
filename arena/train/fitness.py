"""How good each member is now, measured in games played for the purpose and the same for all."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from arena.games import game_seeds
from arena.judge.anchors import simple_players
from arena.judge.measure import Measure
from arena.judge.records import Record, meet, self_play
from arena.judge.statistics import Estimate, mean_interval
from arena.nn import Agent, agent_from_snapshot
from arena.play.matches import play
from arena.play.players import NetworkPlayer, Player, RandomPlayer, player_of
from arena.train.population import Population


@dataclass
class CrossPlay:
    fitness: np.ndarray  # [policy, member, (value, low, high)]
    names: list[str]
    table: np.ndarray | None  # each name's (result, low, high) against each, where the game has any


def cross_play(population: Population, games: int, seed: int) -> CrossPlay:
    """The fitness of the main members, each from about `games` games."""
    host, spec, measure = population.host, population.run.spec, Measure.of(population.run.spec)
    mains = [members[: population.run.args.size_population] for members in population.members]
    names = [member.name for members in mains for member in members]
    players: list[Player] = [NetworkPlayer(member.player) for members in mains for member in members]
    if population.seating.trained_seats(0) is not None:
        return CrossPlay(_returns_in_own_seats(population, players, games, seed), names, None)
    if not spec.competitive:
        returns, _ = self_play(host, players, games, seed)
        return CrossPlay(np.reshape(list(map(mean_interval, returns)), (len(mains), -1, 3)), names, None)

    anchors = simple_players(spec, seed) | _earlier_self(population)
    count, total = len(players), len(players) + len(anchors)
    pairs = [pair for pair in itertools.combinations(range(total), 2) if pair[0] < count]
    rounds = -(-games // (2 * (total - 1)))
    records, _ = meet(host, [*players, *anchors.values()], pairs, rounds, seed)
    met = dict(zip(pairs, records, strict=True))
    met |= {(j, i): record.reversed() for (i, j), record in met.items()}
    table = np.full((total, total, 3), np.nan)
    for pair, record in met.items():
        table[pair] = measure.estimate(record)
    fitness = [_mean_result(measure, [met[pair] for pair in sorted(met) if pair[0] == i]) for i in range(count)]
    return CrossPlay(np.reshape(fitness, (len(mains), -1, 3)), [*names, *anchors], table)


def _mean_result(measure: Measure, records: list[Record]) -> Estimate:
    """Each rival counts alike."""
    if not (records := [record for record in records if record.games]):
        return Estimate(np.nan, np.nan, np.nan)
    mean = float(np.mean(list(map(measure.cautious, records))))
    margin = float(np.linalg.norm([measure.estimate(record).margin for record in records])) / len(records)
    return Estimate(mean, mean - margin, mean + margin)


def score_against(population: Population, agent: Agent, rivals: Sequence[Agent], games: int, seed: int) -> Estimate:
    """0.5 is even. Where stakes vary, 1 is a usual win in every game."""
    measure, pairs = Measure.of(population.run.spec), [(0, 1 + index) for index in range(len(rivals))]
    rounds = -(-games // (2 * len(rivals)))
    players = [NetworkPlayer(one) for one in (agent, *rivals)]
    records, _ = meet(population.host, players, pairs, rounds, seed)
    return Estimate(*map(measure.as_score, _mean_result(measure, records)))


def _earlier_self(population: Population) -> dict[str, Player]:
    """The snapshot from halfway through the first member's history, so that forgetting costs fitness."""
    run = population.run
    history = run.pool.history(0, 0)
    if len(history) < 2 or not (snapshot := run.pool.get(history[len(history) // 2])):
        return {}
    return {"earlier": NetworkPlayer(agent_from_snapshot(snapshot, run.args.network).to(run.args.device))}


def _returns_in_own_seats(population: Population, players: list[Player], games: int, seed: int) -> np.ndarray:
    """With fixed seats: each member's return in its own seats, with every member's (and random play) in the rest."""
    spec, size = population.run.spec, population.run.args.size_population
    namesakes = [player_of([members[index].player for members in population.members]) for index in range(size)]
    others = namesakes + [RandomPlayer(seed)] * spec.competitive
    own = population.seating.place_of_seat == np.arange(len(population.members)).repeat(size)[:, None]
    fillers = len(players) + np.arange(games) % len(others)
    seated = np.where(own, np.arange(len(players))[:, None], fillers[:, None, None])  # [game, member, seat]
    seeds = game_seeds(games, seed).repeat(len(players))
    played = play(population.host, players + others, seated.reshape(len(seeds), -1), seeds)
    returns = (played.returns.reshape(seated.shape) * own).sum(2) / own.sum(1)
    complete = played.finished.reshape(games, -1).all(1)
    return np.reshape(list(map(mean_interval, returns[complete].T)), (-1, size, 3))
