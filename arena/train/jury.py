"""Judging a run as it trains: when, whom, and where the figures go. It never touches what training draws from."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from arena import stops
from arena.games import Host, game_seeds
from arena.games.slot import seeded_globals
from arena.nn.agent import Agent
from arena.play.players import player_of
from arena.run import Colleagues, Run, ranks, usable_cores
from arena.train import referee
from arena.train.history import History
from arena.train.referee import Entrants

SHARE_OF_A_POINT = 0.05  # of the timesteps since the last, which two games may cost
PYTHON_THRIFT = 0.65  # where the game is the cost, a judged move in a small batch is dearer than a trained one


class Jury:
    """A timestep of the run costs as much as `cost` plain moves."""

    def __init__(self, run: Run, host: Host, opponents: Sequence[str] = (), cost: float = 1) -> None:
        self.run, self._cost = run, cost * (1 if run.spec.fast else PYTHON_THRIFT)
        self.outside = referee.new_outside(run, host, opponents)
        self.ladder = run.keep("ladder", self.outside.ladder)
        self.history = run.keep("history", History(run, host))
        self.curves: dict[str, dict[int, float]] = {}  # each outside measure, by step
        self._judged_at = self._looked_at = run.timesteps
        self._said: set[str] = set()
        self._request: dict[str, Any] | None = None  # that the referee has not answered yet
        run.keep("jury", self)
        self._colleagues = None
        # Without a referee, the other processes wait while this one judges. Where they already outnumber the cores,
        # that costs a few percent, and saves 400 MB.
        if run.leads and ranks._siblings and ranks.size() <= max(usable_cores(), 2):
            self._colleagues = run._exits.enter_context(Colleagues(run))
            settings = SimpleNamespace(**vars(run.args))  # so that it need not import the script
            self._colleagues._start("referee", referee.serve, settings, seed=0)
            self._colleagues.send(["referee"], (host.capacity, list(opponents)))

    def due(self) -> list[int]:
        """The marks that the run has passed since this was last asked. Its end is left to `conclude`."""
        run, apart = self.run, 2 * self.run.spec.typical_length / SHARE_OF_A_POINT / self._cost
        steps, self._looked_at = run.marks.judged(self._looked_at, run.timesteps, apart), run.timesteps
        finished = run.fraction_done() >= 1
        steps = [step for step in steps if not (finished and step == run.marks.last(run.timesteps))]
        return steps if run.leads and not run.signal else []

    def rate(self, steps: list[int], entrants: Entrants, leader: str) -> None:
        """Rate them all, and measure the leader from outside."""
        with self._aside():
            referee.rate_all(self.outside, entrants, leader, self._budget(steps), self._seed())
        self._log_outside(steps, leader)

    @property
    def _has_referee(self) -> bool:
        return self._colleagues is not None

    def _ask(self, steps: list[int], entrants: Entrants, leader: str) -> None:
        """As `rate`, but by the referee's process, while training goes on."""
        assert self._colleagues
        run, snapshots = self.run, {name: [agent.snapshot() for agent in agents] for name, agents in entrants.items()}
        self._request = {"steps": steps, "entrants": snapshots, "leader": leader, "budget": self._budget(steps)}
        self._request |= {"seed": self._seed(), "timesteps": run.timesteps, "seconds": run.seconds}
        self._colleagues.send(["referee"], self._request | {"ladder": self.ladder.state_dict()})

    def _hear(self, wait: bool) -> list[int]:
        """Take the referee's answer, if there is one. Returns the steps that it is for."""
        if not (self._colleagues and self._request):
            return []
        began = time.monotonic()
        answer = self._colleagues.receive(["referee"], lambda: wait and not stops.wanted())
        seconds = self.ladder.seconds + time.monotonic() - began  # only what training has waited
        if answer:
            self.ladder.load_state_dict(answer[0])
        self.ladder.seconds = seconds
        if not answer:
            return []
        request, self._request, self.outside.figures = self._request, None, answer[1]
        self._log_outside(request["steps"], request["leader"])
        return request["steps"]

    def _budget(self, steps: list[int]) -> float:
        timesteps, self._judged_at = steps[-1] - self._judged_at, steps[-1]
        return timesteps * self._cost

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
