"""How good each member is now, measured in games played for the purpose and the same for all."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from arena.games import game_seeds
from arena.judge.anchors import simple_players
from arena.judge.ladder import self_play_returns
from arena.judge.measure import Measure
from arena.judge.records import Record, meet
from arena.nn import Agent, agent_from_snapshot
from arena.play.matches import match_opening, play
from arena.play.players import NetworkPlayer, Player, RandomPlayer, player_of
from arena.train.population import Population


@dataclass
class CrossPlay:
    fitness: np.ndarray  # [policy, member]
    names: list[str]
    table: np.ndarray | None  # each name's result against each, where the game has any


def cross_play(population: Population, games: int, seed: int) -> CrossPlay:
    """The fitness of the main members, each from about `games` games."""
    host, spec, measure = population.host, population.run.spec, Measure.of(population.run.spec)
    mains = [members[: population.run.args.size_population] for members in population.members]
    names = [member.name for members in mains for member in members]
    players: list[Player] = [NetworkPlayer(member.player) for members in mains for member in members]
    limit = _patience(population, games * len(players))
    if population.seating.trained_seats(0) is not None:
        return CrossPlay(_returns_in_own_seats(population, players, games, seed, limit), names, None)
    if not spec.competitive:
        returns, _ = self_play_returns(host, players, games, seed, limit)
        return CrossPlay(returns.reshape(len(mains), -1), names, None)

    anchors = simple_players(spec, seed) | _earlier_self(population)
    count, total = len(players), len(players) + len(anchors)
    pairs = [pair for pair in itertools.combinations(range(total), 2) if pair[0] < count]
    agents = [member.player for members in mains for member in members]
    records = _varied(population, agents, list(anchors.values()), pairs, -(-games // (2 * (total - 1))), seed, limit)
    table, weights = np.full((total, total), np.nan), np.zeros((total, total))
    for (i, j), record in zip(pairs, records, strict=True):
        table[i, j], table[j, i] = measure.cautious(record), measure.cautious(record.reversed())
        weights[i, j] = weights[j, i] = record.games > 0
    with np.errstate(invalid="ignore"):
        fitness = np.nansum(table, 1) / weights.sum(1)
    return CrossPlay(fitness[:count].reshape(len(mains), -1), [*names, *anchors], table)


def score_against(population: Population, agent: Agent, rivals: Sequence[Agent], games: int, seed: int) -> float:
    """0.5 is even. Where stakes vary, 1 is a usual win in every game."""
    measure, pairs = Measure.of(population.run.spec), [(0, 1 + index) for index in range(len(rivals))]
    rounds = -(-games // (2 * len(rivals)))
    records = _varied(population, [agent, *rivals], [], pairs, rounds, seed, _patience(population, games))
    if not (records := [record for record in records if record.games]):
        return np.nan
    return measure.as_score(float(np.mean(list(map(measure.cautious, records)))))


def _varied(
    population: Population,
    agents: list[Agent],
    others: list[Player],
    pairs: list[tuple[int, int]],
    rounds: int,
    seed: int,
    limit: float,
) -> list[Record]:
    """The agents' games are played again, sampling, if most were repeats and the game has no openings to vary them."""
    host = population.host
    players: list[Player] = [NetworkPlayer(agent) for agent in agents]
    records, _ = meet(host, players + others, pairs, rounds, seed, max_effort=limit)
    between_agents = [record for pair, record in zip(pairs, records, strict=True) if max(pair) < len(agents)]
    repeats = 2 * sum(record.repeats_itself for record in between_agents) > len(between_agents)
    if repeats and players[0].deterministic and not match_opening(host.spec)[1]:
        population.run.say_once("Games between members repeat, so they sample their moves when fitness is measured.")
        players = [NetworkPlayer(agent, sample=True) for agent in agents]
        records, _ = meet(host, players + others, pairs, rounds, seed, max_effort=limit)
    return records


def _earlier_self(population: Population) -> dict[str, Player]:
    """The snapshot from halfway through the first member's history, so that forgetting costs fitness."""
    run = population.run
    history = run.pool.history(0, 0)
    if len(history) < 2 or not (snapshot := run.pool.get(history[len(history) // 2])):
        return {}
    return {"earlier": NetworkPlayer(agent_from_snapshot(snapshot, run.args.network).to(run.args.device))}


def _patience(population: Population, games: int) -> float:
    """An effort that only games which never end will reach."""
    return 50 * population.run.spec.typical_length * max(games, population.host.capacity)


def _returns_in_own_seats(
    population: Population, players: list[Player], games: int, seed: int, limit: float
) -> np.ndarray:
    """With fixed seats: each member's return in its own seats, with every member's (and random play) in the rest."""
    spec, size = population.run.spec, population.run.args.size_population
    namesakes = [player_of([members[index].player for members in population.members]) for index in range(size)]
    others = namesakes + [RandomPlayer(seed)] * spec.competitive
    own = population.seating.place_of_seat == np.arange(len(population.members)).repeat(size)[:, None]
    fillers = len(players) + np.arange(games) % len(others)
    seated = np.where(own, np.arange(len(players))[:, None], fillers[:, None, None])  # [game, member, seat]
    seeds = game_seeds(games, seed).repeat(len(players))
    played = play(population.host, players + others, seated.reshape(len(seeds), -1), seeds, max_effort=limit)
    returns = (played.returns.reshape(seated.shape) * own).sum(2) / own.sum(1)
    complete = played.finished.reshape(games, -1).all(1)
    return (returns[complete].mean(0) if complete.any() else np.full(len(players), np.nan)).reshape(-1, size)
