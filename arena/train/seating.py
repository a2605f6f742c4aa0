"""Who sits where: agents, the seats that each one fills, and how they are dealt."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from arena.games import GameSpec
from arena.games.text import listed


@dataclass
class Seating:
    """A place is the seats that one agent fills. The first `num_learners` agents learn, and the others only play."""

    spec: GameSpec
    place_of_seat: np.ndarray
    num_learners: int
    shuffled: bool

    @classmethod
    def of(cls, args: Any, spec: GameSpec) -> "Seating":
        """By --policy-sharing, --num-learning-policies and --shuffle-seats."""
        places = {"none": range(spec.num_seats), "team": spec.teams, "all": [0] * spec.num_seats}[args.policy_sharing]
        learners = max(places) + 1 if args.num_learning_policies == "all" else args.num_learning_policies
        return cls(spec, np.array(places), learners, args.shuffle_seats)

    @property
    def num_agents(self) -> int:
        return int(self.place_of_seat.max()) + 1

    @property
    def num_players(self) -> int:
        return self.num_agents - self.num_learners

    @property
    def learning_share(self) -> float:
        """The expected number of learning decisions, per learner, in one timestep."""
        seats = self.spec.num_seats / self.num_agents if self.shuffled else len(self.seats_of(0))
        return seats / self.spec.num_seats if self.spec.turn_based else seats

    @property
    def unfilled(self) -> str:
        """The seats of a player that has no learning policy to load, if there is one."""
        return self.names(self.pools()[()][0]) if () in self.pools() else ""

    def seats_of(self, place: int) -> list[int]:
        return np.flatnonzero(self.place_of_seat == place).tolist()

    def trained_seats(self, policy: int) -> list[int] | None:
        """The only seats that a policy ever has, or None if it has them all."""
        return None if self.shuffled or self.num_agents == 1 else self.seats_of(policy)

    def policies_for(self, agent: int) -> tuple[int, ...]:
        """The learning policies that a player may load."""

        def roles(place: int) -> set[str]:
            return {self.spec.roles[seat] for seat in self.seats_of(place)}

        return tuple(p for p in range(self.num_learners) if self.shuffled or roles(p) == roles(agent))

    def pools(self) -> dict[tuple[int, ...], list[int]]:
        """The players, grouped by the policies that they may load. A group shares its draws."""
        pools: dict[tuple[int, ...], list[int]] = {}
        for agent in range(self.num_learners, self.num_agents):
            pools.setdefault(self.policies_for(agent), []).append(agent)
        return pools

    def deal(self, games: int, rng: np.random.Generator) -> np.ndarray:
        """[game, seat]: the agent in each seat."""
        if not self.shuffled:
            return np.tile(self.place_of_seat, (games, 1))
        return rng.random((games, self.num_agents)).argsort(1)[:, self.place_of_seat]

    def names(self, place: int) -> str:
        return listed([self.spec.seats[seat] for seat in self.seats_of(place)])

    def explain(self) -> str:
        """Who learns, in words."""
        if self.num_agents == 1:
            return "one learner takes every seat"
        who = f"{self.num_learners} of {self.num_agents} agents {'learns' if self.num_learners == 1 else 'learn'}"
        places = listed([f"policy_{p} is {self.names(p)}" for p in range(self.num_learners)], "; ")
        return f"{who}, in {'random seats' if self.shuffled else f'fixed seats ({places})'}"
