"""How good each member is now, measured in games played for the purpose and the same for all."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from arena.common.statistics import Estimate, mean_of
from arena.games import game_seeds
from arena.judge.anchors import simple_makers
from arena.judge.measure import Measure
from arena.nn import Agent, agent_from_snapshot
from arena.play.matches import play
from arena.play.players import NetworkPlayer, Player, RandomPlayer, player_of
from arena.play.records import Record, record_of_returns
from arena.play.table import Matches, Pair, name_of
from arena.train.population import Population

Makers = Mapping[str, Callable[[], Player]]


@dataclass
class CrossPlay:
    fitness: np.ndarray  # [policy, member, (value, low, high)]
    names: list[str]
    table: np.ndarray | None  # each name's (result, low, high) against each, where the game has any


def cross_play(population: Population, games: int, seed: int) -> CrossPlay:
    """The fitness of the main members, each from about `games` games."""
    run, scheduler, measure = population.run, population.evaluator.scheduler, Measure.of(population.run.spec)
    mains = [member for member in population.everyone if member.index < run.args.size_population]
    labels, shape = [member.name for member in mains], (len(population.members), -1, 3)
    names, players = _named([member.player for member in mains])
    if population.seating.trained_seats(0) is not None:
        records = _returns_in_own_seats(population, [(name, "the others") for name in names], players, games, seed)
        by_own_return = Measure("return", "return", together=True)
        return CrossPlay(np.reshape(list(map(by_own_return.estimate, records)), shape), labels, None)
    if not run.spec.competitive:
        scheduler.play(Matches("fitness", [(name, name) for name in players], players, -(-games // 2), seed))
        fitness = [measure.estimate(scheduler.table.record("fitness", name, name)) for name in names]
        return CrossPlay(np.reshape(fitness, shape), labels, None)

    simple = simple_makers(run.spec, seed)
    earlier, their_makers = _named(_earlier_self(population))
    names, labels = [*names, *simple, *earlier], [*labels, *simple, *["earlier"] * len(earlier)]
    pairs = [(names[i], names[j]) for i, j in itertools.combinations(range(len(names)), 2) if i < len(mains)]
    _meet(population, pairs, {**players, **simple, **their_makers}, games / (len(names) - 1), seed)
    met = {
        (i, j): scheduler.table.record("fitness", names[i], names[j])
        for i, j in itertools.permutations(range(len(names)), 2)
    }
    fitness = [_mean_result(measure, [met[pair] for pair in met if pair[0] == i]) for i in range(len(mains))]
    return CrossPlay(np.reshape(fitness, shape), labels, measure.grid(met, len(names)))


def score_against(population: Population, agent: Agent, rivals: Sequence[Agent], games: int, seed: int) -> Estimate:
    """0.5 is even. Where stakes vary, 1 is a usual win in every game."""
    measure, ((own, *others), players) = Measure.of(population.run.spec), _named([agent, *rivals])
    records = _meet(population, [(own, other) for other in others], players, games / len(rivals), seed)
    return Estimate(*map(measure.as_score, _mean_result(measure, records)))


def _named(agents: Sequence[Agent]) -> tuple[list[str], Makers]:
    names = [name_of([agent.state_dict()]) for agent in agents]
    return names, {name: partial(NetworkPlayer, agent) for name, agent in zip(names, agents, strict=True)}


def _meet(population: Population, pairs: list[Pair], players: Makers, games: float, seed: int) -> list[Record]:
    """About so many games for each pair."""
    pairs = [(first, second) for first, second in dict.fromkeys(pairs) if first != second]
    matches = Matches("fitness", pairs, players, int(-(-games // 2)), seed)
    return population.evaluator.scheduler.play(matches) if pairs else []


def _mean_result(measure: Measure, records: list[Record]) -> Estimate:
    """Each rival counts alike."""
    if not (records := [record for record in records if record.games]):
        return Estimate(np.nan, np.nan, np.nan)
    mean = float(np.mean(list(map(measure.cautious, records))))
    margin = mean_of(list(map(measure.estimate, records))).margin
    return Estimate(mean, mean - margin, mean + margin)


def _earlier_self(population: Population) -> list[Agent]:
    """The snapshot from halfway through the first member's history, so that forgetting costs fitness."""
    run = population.run
    history = run.pool.history(0, 0)
    if len(history) < 2 or not (snapshot := run.pool.get(history[len(history) // 2])):
        return []
    return [agent_from_snapshot(snapshot, run.args.network).to(run.args.device)]


def _returns_in_own_seats(
    population: Population, pairs: list[Pair], makers: Makers, games: int, seed: int
) -> list[Record]:
    """With fixed seats: each member's return in its own seats, with every member's (and random play) in the rest."""
    spec, size, players = population.run.spec, population.run.args.size_population, [makers[one]() for one, _ in pairs]
    namesakes = [player_of([members[index].player for members in population.members]) for index in range(size)]
    others = namesakes + [RandomPlayer(seed)] * spec.competitive
    own = population.seating.place_of_seat == np.arange(len(population.members)).repeat(size)[:, None]
    fillers = len(players) + np.arange(games) % len(others)
    seated = np.where(own, np.arange(len(players))[:, None], fillers[:, None, None])  # [game, member, seat]
    seeds = game_seeds(games, seed).repeat(len(players))
    played = play(population.host, players + others, seated.reshape(len(seeds), -1), seeds)
    returns = (played.returns.reshape(seated.shape) * own).sum(2) / own.sum(1)
    records = list(map(record_of_returns, returns[played.finished.reshape(games, -1).all(1)].T))
    (scheduler := population.evaluator.scheduler).catch_up(wait=True)
    return scheduler.table.enter(Matches("fitness", pairs, makers, games, seed), (records, played.effort))
