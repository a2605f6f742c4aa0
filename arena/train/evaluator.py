"""Judging a run as it trains: when, whom, and where the figures go. It never touches what training draws from."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from arena import stops
from arena.errors import GameError, UserError
from arena.games import Host, game_seeds
from arena.games.adapters.generators import seeded_globals
from arena.judge.films import record
from arena.judge.statistics import Estimate
from arena.nn import Agent
from arena.play.players import player_of
from arena.run import Actors, Run
from arena.train.history import History
from arena.train.member import Member
from arena.train.outside import Outside, Request, serve

SHARE_OF_A_POINT = 0.05  # of the timesteps since the last, which two games may cost
PYTHON_THRIFT = 0.65  # where the game is the cost, a judged move in a small batch is dearer than a trained one
FIRST_DRAWING = 60  # seconds into a run: a drawing takes one or two
HELPER, HELPER_START = "rating process", 5  # seconds


class Evaluator:
    """Rates the entrants, and makes the best of the first `ranked` members the one that `load_policy` takes.

    The best is also measured from outside, against `opponents` too. A timestep costs as much as `cost` plain moves.
    `iteration()` numbers the snapshots, where the run's own count does not.
    """

    def __init__(
        self,
        run: Run,
        host: Host,
        entrants: dict[str, list[Member]],
        ranked: int = 1,
        opponents: Sequence[str] = (),
        cost: float = 1,
        iteration: Callable[[], int] | None = None,
    ) -> None:
        self.run, self.entrants, self._cost = run, entrants, cost * (1 if run.spec.fast else PYTHON_THRIFT)
        self._iteration = iteration or (lambda: run.iteration)
        self.outside = Outside(run.args, host, opponents)
        if run.setup.edited and run.setup.state:  # what was measured under other rules says nothing now
            run.setup.state["parts"] |= dict.fromkeys(["ladder", "history", "jury"])
            run.pool.ratings.clear()
        self.ladder, self.history = run.keep("ladder", self.outside.ladder), run.keep("history", History(run, host))
        self.curves: dict[str, dict[int, Estimate]] = {}  # each outside measure, by step
        self.ratings: dict[str, dict[int, Estimate]] = {}  # each entrant's
        self._opponents, self._draw_after = opponents, time.monotonic() + FIRST_DRAWING
        self._judged_at = self._looked_at = run.timesteps
        run.keep("jury", self)  # its name in stored states
        run.before_stopping.append(self._draw_on_leaving)
        self._contenders = [name for name, members in entrants.items() if members[0].index < ranked]
        run.members = list(map(self._numbers, self._contenders))
        run.best = run.best if run.best in run.members else run.members[0]
        self._request: Request | None = None  # that has not been answered yet
        self._rated_at: int | None = None  # the iteration whose ratings are yet to be adopted
        self._studio = host.open(1, render=True) if run.args.capture_video and run.leads else None
        self._fifths = int(5 * run.fraction_done())  # a film is due five times in a run
        # Where the clock ends the run, the first marks come before a new process is ready, and no seed decides them.
        self._helper, self._helps_after = None, time.monotonic() + (HELPER_START if run.args.max_seconds else 0)
        if run.leads and run.setup.rates_aside:
            self._helper = Actors(run)
            self._helper.start(HELPER, serve, seed=0)
            self._helper.send([HELPER], (host.capacity, list(opponents)))

    def rate(self) -> None:
        """Rate everyone, if the run has passed one of its marks for that. Its end is left to `conclude`."""
        run = self.run
        if int(5 * run.progress) > self._fifths:
            self._film()
        with self._aside():
            self.history.update(self.ladder)
            if time.monotonic() > self._draw_after:
                self._draw()
        apart = 2 * run.spec.typical_length / SHARE_OF_A_POINT / self._cost
        steps, self._looked_at = run.marks.judged(self._looked_at, run.timesteps, apart), run.timesteps
        steps = [step for step in steps if run.fraction_done() < 1 or step != run.marks.last(run.timesteps)]
        self._hear(wait=bool(steps))
        if not (steps and run.leads) or stops.wanted():
            return
        request = self._new_request(steps, steps[-1] - self._judged_at)
        self._judged_at, self._rated_at, agents = steps[-1], self._iteration(), self._agents(self.entrants)
        if self._helper and time.monotonic() > self._helps_after:
            snapshots = {name: [agent.snapshot() for agent in own] for name, own in agents.items()}
            self._helper.send([HELPER], (request, snapshots, self.ladder.state_dict()))
            self._request = request
        else:
            with self._aside():
                self.outside.rate(request, agents)
            self._show(request)
            self._adopt(self.entrants)

    def conclude(self, save: Callable[[], None] = lambda: None) -> None:
        """End a finished run with a round robin, rank the members, `save` them, and measure the best from outside."""
        run, agents = self.run, self._agents(self._contenders)
        self._hear(wait=True)
        if run.leads and not run.signal:
            with self._aside():
                self.ladder.conclude(agents, run.timesteps * self._cost, run.timesteps)
        if run.signal or not run.leads:
            return
        self._rated_at, self.outside.leader = self._iteration(), ""
        self._adopt(self._contenders)
        self._show_ratings([run.marks.last(run.timesteps)], self._contenders)
        self._film()
        save()
        request, leader = self._new_request([run.marks.last(run.timesteps)], run.timesteps), self._ranking()[0]
        run.summary += self._standings()
        with self._aside():
            run.summary += self.outside.conclude(request, leader, player_of(agents[leader]))
            self.history.update(self.ladder, last=True)
        self._show_outside(request)
        run.summary += self.history.warnings(self.ladder.measure)
        run.last_words += self.outside.verdicts(self._opponents)

    def state_dict(self) -> dict[str, Any]:
        def columns(curves: dict[str, dict[int, Estimate]], part: Any) -> dict[str, Any]:
            return {name: {step: point[part] for step, point in curve.items()} for name, curve in curves.items()}

        stored = {"curves": columns(self.curves, 0), "bounds": columns(self.curves, slice(1, 3))}
        stored["ratings"] = columns(self.ratings, slice(3))
        return stored | {"judged_at": self._judged_at, "headline": self.outside.headline()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._judged_at, self.curves = state["judged_at"], stored_curves(state)
        for name, curve in state.get("ratings", {}).items():
            self.ratings[name] = {step: Estimate(*point) for step, point in curve.items()}

    def _new_request(self, steps: list[int], timesteps: int) -> Request:
        run = self.run
        return Request(steps, self._ranking(), timesteps * self._cost, self._seed(), run.timesteps, run.seconds)

    def _standings(self) -> list[str]:
        ranking, pooled = self._ranking(), self.ladder.pooled
        lines = [f"Members, by {self.ladder.meaning()}:"]
        for place, name in enumerate(ranking, 1):
            rating = self._shown(name) or "too short a run to rate"
            lines.append(f"{place:3}. {name}  {rating}  ({self.entrants[name][0].timesteps:,} timesteps)")
        rated = [pooled[name].estimate for name in ranking[:2] if name in pooled]
        if len(ranking) > 1 and not (len(rated) == 2 and rated[0].leads(rated[1])):
            lines.append("No member is clearly the best. The run stands for the first.")
        return lines

    def _hear(self, wait: bool) -> None:
        """The helper's ratings are shown at once, but used only from the next mark, which no clock decides."""
        if self._helper and self._request:
            began = time.monotonic()
            answer = self._helper.receive([HELPER], lambda: wait and not stops.wanted())
            self.ladder.seconds += time.monotonic() - began  # only what training has waited
            if answer:
                self.ladder.load_state_dict(answer[0] | {"seconds": self.ladder.seconds})
                self.outside.figures, self.outside.leader = answer[1:]
                self._show(self._request)
                self._request = None
        if wait and not self._request:
            self._adopt(self.entrants)

    def _show(self, request: Request) -> None:
        self._show_ratings(request.steps, self.entrants)
        self._show_outside(request)

    def _show_ratings(self, steps: list[int], names: Iterable[str]) -> None:
        run, best = self.run, self._ranking()[0]
        rated = {name: rating for name in names if (rating := self.ladder.shown(name))}
        values = {f"rating/{member.name}": rated[name] for name in rated for member in self.entrants[name]}
        for name, estimate in rated.items():
            self.ratings.setdefault(name, {}).update(dict.fromkeys(steps, estimate))
        if best in rated:
            values["at_a_glance/1_best_rating"] = rated[best]
            run.standing = f"{'rating' if run.spec.competitive else 'return'} {self._shown(best)}"
        if run.board:
            run.board.put(steps, values)

    def _show_outside(self, request: Request) -> None:
        run, figures, headline = self.run, self.outside.figures, self.outside.headline()
        for name, estimate in figures.items():
            self.curves.setdefault(name, {}).update(dict.fromkeys(request.steps, estimate))
        values: dict[str, Any] = {f"outside/{name}": estimate for name, estimate in figures.items()}
        values["charts/rating_time_share"] = self.ladder.seconds / run.seconds
        if headline in figures:
            values[f"at_a_glance/1_outside_{headline}"] = figures[headline]
        if run.board:
            run.board.put(request.steps, values)

    def _draw_on_leaving(self) -> None:
        self.run.exits.callback(self._draw)  # once the state is safe

    def _draw(self) -> None:
        run, began = self.run, time.monotonic()
        if not (run.board and (self.ratings or len(self.history.entries) > 1)):
            return
        from arena.judge import plots

        if self.ratings:  # TensorBoard's own charts give all of a run's curves one colour
            unit = "rating" if run.spec.competitive else "mean return"
            run.board.figure("at_a_glance/2_members", plots.members(self.ratings, unit), run.timesteps)
        self.history.draw()
        self._draw_after = began + 200 * (time.monotonic() - began)  # 0.5% of the run's time

    def _adopt(self, names: Iterable[str]) -> None:
        run, ratings = self.run, self.ladder.ratings
        if self._rated_at is None:
            return
        for name in filter(ratings.__contains__, names):
            for member in self._numbers(name):
                start = {0: 0.0} if run.spec.competitive and not run.args.init_from else {}  # as random play
                run.pool.ratings.setdefault(member, start)[self._rated_at] = ratings[name]
        run.best, self._rated_at = self._numbers(self._ranking()[0]), None

    def _film(self) -> None:
        run, self._fifths = self.run, int(5 * self.run.progress)
        if not (self._studio and run.board) or run.signal:
            return
        best = player_of(self._agents(self._contenders)[self._ranking()[0]])
        try:
            frames, cause = record(self._studio, [best] * run.spec.num_seats, run.iteration), ""
        except (UserError, GameError) as error:
            frames, cause = [], f"\n{error}"
        if frames:
            run.board.animation("video/self_play", frames, run.timesteps)
        else:
            self._studio = None
            run.say(f"--capture-video is unused: the game draws no picture with render_mode='rgb_array'.{cause}")

    def _ranking(self) -> list[str]:
        """The one that was last measured from outside stays first, so that all the curves of "the best" are its."""
        ratings, entrants = self.ladder.ratings | {self.outside.leader: np.inf}, self.entrants
        return sorted(self._contenders, key=lambda name: (-ratings.get(name, -np.inf), -entrants[name][0].timesteps))

    def _agents(self, names: Iterable[str]) -> dict[str, list[Agent]]:
        return {name: [member.player for member in self.entrants[name]] for name in names}

    def _numbers(self, name: str) -> list[tuple[int, int]]:
        return [(member.policy, member.index) for member in self.entrants[name]]

    def _shown(self, name: str) -> str:
        """Its rating with the interval, or nothing if that rests on too few games."""
        rating = self.ladder.shown(name)
        return f"{rating:{'.0f' if self.ladder.measure.name == 'elo' else '.4g'}}" if rating else ""

    def _seed(self) -> int:
        return int(game_seeds(1, self.run.args.seed, self.run.timesteps, 1)[0] >> 33)

    @contextmanager
    def _aside(self) -> Iterator[None]:
        """Count the time, and keep users' players off training's random streams."""
        began = time.monotonic()
        with seeded_globals(self._seed()):
            yield
        self.ladder.seconds += time.monotonic() - began


def stored_curves(state: dict[str, Any]) -> dict[str, dict[int, Estimate]]:
    """The outside measures in an evaluator's state. Those of earlier releases have no bounds."""
    bounds, unknown = state.get("bounds", {}), (np.nan, np.nan)
    return {
        name: {step: Estimate(value, *bounds.get(name, {}).get(step, unknown)) for step, value in curve.items()}
        for name, curve in state.get("curves", {}).items()
    }
