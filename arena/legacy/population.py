"""`Population` as version 0.1 had it, with members, games and ratings in one, and what took it as an argument."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from arena import train
from arena.games import game_seeds
from arena.legacy.launch import _design
from arena.legacy.seating import Seating
from arena.nn import make_optimizer
from arena.nn.agent import Agent, load_network_class
from arena.run import Run
from arena.train import Member, PrioritizedFictitiousSelfPlay, Standings, Table, Tables
from arena.train.fitness import CrossPlay


class Population(train.Population):
    def __init__(self, run: Run, size: int, num_games: int, helpers: int = 0) -> None:
        self.args, self.num_games, self.network = run.args, num_games, load_network_class(run.args.network)
        seating, self.host = Seating.from_args(run.args, run.spec), run.host(num_games)
        self._tables = Tables(run.pool, self._open_table)
        super().__init__(run, seating, self._make, size, helpers)
        self._standings = Standings(self, self.host, getattr(run.args, "fixed_opponents", ()))
        self.ladder, self.camera = self._standings.ladder, self._standings.camera
        for line in seating.explain():
            run.say(line)

    def overwrite(self, member: Member, source: Member) -> None:
        super().overwrite(member, source)
        self._tables.forget(member)

    def table(self, index: int) -> Table:
        return self._tables[index]

    def entrants(self) -> dict[str, list[Member]]:
        return self._standings.entrants()

    def rate(self) -> None:
        self._standings.rate()

    def conclude(self) -> None:
        self._standings.conclude()

    def _make(self, policy: int, index: int) -> Member:
        args = self.args
        agent = Agent(self.run.spec, _design(args, seats=self.seating.trained_seats(policy)), self.network)
        self.run.setup.apply_init_from(agent)
        agent.to(args.device).eval()
        weighting: Any = "pfsp" if args.curriculum == "uniform" else args.curriculum
        curriculum = PrioritizedFictitiousSelfPlay(weighting=weighting, p=args.pfsp_power, seed=self.run.rng)
        optimizer = make_optimizer(agent, args.optimizer, args.learning_rate, args.momentum)
        average = copy.deepcopy(agent).requires_grad_(False) if args.hidden_information else None
        return Member(policy, index, agent, optimizer, curriculum, average)

    def _open_table(self) -> Table:
        games = self.host.open(self.num_games)
        games.reset(game_seeds(self.num_games, self.run.new_seed()), (0, self.args.opening_moves))
        return Table(games, self.seating, np.random.default_rng(self.run.new_seed()), 3 * self.args.num_opponents)


class Generations(train.Generations):
    def __init__(self, population: Population) -> None:
        super().__init__(population._standings, population._tables, population.args.iterations_per_reload)


def cross_play(population: Population, games: int, seed: int) -> CrossPlay:
    return train.cross_play(population._standings, games, seed)


def score_against(population: Population, agent: Agent, rivals: Sequence[Agent], games: int, seed: int) -> float:
    return train.score_against(population._standings, agent, rivals, games, seed)
