"""Judging a run as it trains: when, whom, and where the figures go. It never touches what training draws from."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from arena.games import Host, game_seeds
from arena.games.slot import seeded_globals
from arena.judge.ladder import SHARE, Ladder
from arena.nn.agent import Agent, load_network_class
from arena.play.players import player_of
from arena.run import Run
from arena.train.history import History
from arena.train.outside import Outside

Entrants = dict[str, list[Agent]]
SHARE_OF_A_POINT = 0.05  # of the timesteps since the last, which two games may cost
PYTHON_THRIFT = 0.65  # where the game is the cost, a judged move in a small batch is dearer than a trained one


class Jury:
    """A timestep of the run costs as much as `cost` plain moves."""

    def __init__(self, run: Run, host: Host, opponents: Sequence[str] = (), cost: float = 1) -> None:
        self.run, self._cost, args = run, cost * (1 if run.spec.fast else PYTHON_THRIFT), run.args
        self.ladder = run.keep("ladder", Ladder(host, args.seed, load_network_class(args.network), args.device))
        self.history = run.keep("history", History(run, host))
        self.outside = Outside(run, self.ladder, opponents)
        self.curves: dict[str, dict[int, float]] = {}  # each outside measure, by step
        self._judged_at = self._looked_at = run.timesteps
        self._said: set[str] = set()
        run.keep("jury", self)

    def due(self) -> list[int]:
        """The marks that the run has passed since this was last asked. Its end is left to `conclude`."""
        run, apart = self.run, 2 * self.run.spec.typical_length / SHARE_OF_A_POINT / self._cost
        steps, self._looked_at = run.marks.judged(self._looked_at, run.timesteps, apart), run.timesteps
        finished = run.fraction_done() >= 1
        steps = [step for step in steps if not (finished and step == run.marks.last(run.timesteps))]
        return steps if run.leads and not run.signal else []

    def rate(self, steps: list[int], entrants: Entrants, leader: str) -> None:
        """The leader is measured from outside, and only it may become a rung, since only it meets the anchors."""
        timesteps, self._judged_at = (steps[-1] - self._judged_at) * self._cost, steps[-1]
        with self._aside():
            self.outside.measure(player_of(entrants[leader]), timesteps, self._seed(), last=False)
            effort = SHARE * timesteps / len(entrants)
            for name, agents in entrants.items():
                searched = self.outside.searched if name == leader else None
                if not self.run.signal:
                    self.ladder.rate(name, agents, effort=effort, searched=searched, promote=name == leader)
        self._log_outside(steps, leader)

    def look_back(self, last: bool = False) -> None:
        with self._aside():
            self.history.update(last, self.ladder.decisions if self.ladder.exact else None)

    def settle(self, entrants: Entrants) -> None:
        with self._aside():
            self.ladder.conclude(entrants, int(self.run.timesteps * self._cost))

    def conclude(self, name: str, agents: list[Agent]) -> list[str]:
        """Measure the player that the run leaves. Returns the lines for its summary."""
        run, player = self.run, player_of(agents)
        with self._aside():
            self.outside.measure(player, run.timesteps * self._cost, self._seed(), last=True)
            lines = self.outside.summary(player, self.ladder.ratings.get(name))
        self.look_back(last=True)
        self._log_outside([run.marks.last(run.timesteps)], name)
        return lines + self.history.warnings()

    def log(self, steps: list[int], values: dict[str, float]) -> None:
        if self.run.board:
            self.run.board.put(steps, values)

    def say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self.run.say(message)

    def shown(self, rating: float) -> str:
        return f"{rating:.0f}" if self.ladder.in_elo else f"{rating:.4g}"

    def state_dict(self) -> dict[str, Any]:
        return {"judged_at": self._judged_at, "curves": self.curves, "headline": self.outside.headline()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._judged_at, self.curves = state["judged_at"], state["curves"]

    def _log_outside(self, steps: list[int], leader: str) -> None:
        figures, headline = dict(self.outside.figures), self.outside.headline()
        if headline == "return" and leader in self.ladder.ratings:
            figures["return"] = self.ladder.ratings[leader]
        for name, value in figures.items():
            self.curves.setdefault(name, {}).update(dict.fromkeys(steps, float(value)))
        values = {f"outside/{name}": value for name, value in figures.items()}
        if headline in figures:
            values[f"at_a_glance/1_outside_{headline}"] = figures[headline]
        self.log(steps, values | {"charts/rating_time_share": self.ladder.seconds / self.run.seconds})
        if self.ladder.samples:
            self.say_once(
                "Games between its networks repeat, so they sample their moves when rated against each other."
            )

    def _seed(self) -> int:
        return int(game_seeds(1, self.run.args.seed, self.run.timesteps, 1)[0] >> 33)

    @contextmanager
    def _aside(self) -> Iterator[None]:
        """Count the time, and keep users' players off training's random streams."""
        began = time.monotonic()
        with seeded_globals(self._seed()):
            yield
        self.ladder.seconds += time.monotonic() - began
