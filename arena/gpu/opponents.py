"""Opponents that keep their games and their networks, and change only their weights."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from arena.nn import Agent
from arena.train import Draw, Population, Seating


@dataclass
class Opponent:
    kind: str  # historical, recent, or own: the learner as it is now, which needs no network of its own
    games: slice  # of each half
    agent: Agent | None
    draw: Draw = field(init=False)

    @property
    def share(self) -> int:
        return self.games.stop - self.games.start

    def take_up(self, population: Population, draw: Callable[[], Draw]) -> None:
        """Load what is drawn. If that snapshot's file is damaged, draw again."""
        self.draw = draw()
        source: Any = self.draw.source
        if self.agent and (snapshot := population.run.pool.get(source)):
            self.agent.load_own_parts(snapshot["weights"])
        elif self.agent:
            population.fill_pool()
            self.take_up(population, draw)


def opponents_for(args: Any, seating: Seating, agent: Agent) -> list[Opponent]:
    """They divide the games as --selfplay-recent-prob would on average. One recent member in so many is the learner."""
    if not seating.num_players:
        return []
    recent, size = args.selfplay_recent_prob, args.num_envs // 2
    historical_end, recent_end = round(size * (1 - recent)), round(size * (1 - recent / args.size_population))
    games = {
        "historical": slice(0, historical_end),
        "recent": slice(historical_end, recent_end),
        "own": slice(recent_end, size),
    }
    present = {kind: own for kind, own in games.items() if own.stop > own.start}
    return [Opponent(kind, own, None if kind == "own" else agent.frozen_copy()) for kind, own in present.items()]


def usual_rows(args: Any, seating: Seating) -> int:
    """How many of a rollout's decisions teach one learner, on average."""
    own_share = args.selfplay_recent_prob / args.size_population
    teaching = bool(args.learn_from_opponents) * (1 if args.opponent_actions == "argmax" else own_share)
    share = (1 + seating.num_players * teaching / seating.num_learners) / seating.num_agents
    return int(args.num_envs * args.num_steps * share)
