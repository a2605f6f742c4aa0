"""Judging a run as it trains: when, whom, and where the figures go. Of all this, only sparring steers training."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from arena import stops
from arena.common.statistics import Estimate
from arena.errors import GameError, UserError
from arena.games import Host
from arena.judge.films import record
from arena.judge.ladder import Frozen, Ladder
from arena.judge.sparring import Sparring
from arena.play.players import player_of
from arena.play.table import Asking, Table
from arena.run import Run
from arena.train.history import History
from arena.train.judging import RunScheduler
from arena.train.member import Member
from arena.train.outside import Outside
from arena.train.shipping import Shipping

SHARE_OF_A_POINT = 0.05  # of the timesteps since the last, which two games may cost
FINAL_SHARE, LEAST_FINAL_EFFORT = 0.0075, 4000  # of the run's timesteps, and in timesteps
PYTHON_THRIFT = 0.65  # where the game is the cost, a judged move in a small batch is dearer than a trained one
MEASURED = "judge.results", "ladder", "history", "judge.sparring", "judge.curves", "payoffs"  # parts of the state
LAST_PROBE = 0.92  # of the run; a blind spot that is found later cannot be cured, and would hold up the closing matches
FIRST_DRAWING = 60  # seconds into a run: a drawing takes one or two

Curves = dict[str, dict[int, Estimate]]  # by name, and then by step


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
        if run.setup.edited and run.setup.state:  # what was measured under other rules says nothing now
            run.setup.state["parts"] |= dict.fromkeys(MEASURED)
            run.pool.ratings.clear()
        # A script may keep parts of its own, under plain names such as "results".
        self.scheduler = RunScheduler(run, host, table := run.keep("judge.results", Table()), opponents)
        self.ladder = run.keep("ladder", Ladder(run.spec, table, self.scheduler.decisions, run.args))
        self.history = run.keep("history", History(run, host, self.ladder))
        run.sparring = run.keep("judge.sparring", Sparring(run.spec, run.args, run.rng, host, table))
        self.outside = Outside(run, self.ladder, opponents)
        self.curves: Curves = {}  # each outside measure
        self.ratings: Curves = {}  # each entrant's
        self._seconds = 0.0  # that training has waited
        self._judged_at = self._looked_at = run.timesteps
        run.keep("judge.curves", self)
        self._draw_after = time.monotonic() + FIRST_DRAWING
        run.before_stopping.append(self._draw_on_leaving)
        self._contenders = [name for name, members in entrants.items() if members[0].index < ranked]
        run.members = list(map(self._numbers, self._ranking()))
        run.best = run.best if run.best in run.members else run.members[0]
        self._studio = host.open(1, render=True) if run.args.capture_video and run.leads else None
        self._fifths = int(5 * run.fraction_done())  # a film is due five times in a run

    def rate(self) -> None:
        """Rate everyone, if the run has passed one of its marks for that. Its end is left to `conclude`."""
        run, steps, iteration = self.run, self._marks(), self._iteration()
        self._looked_at = run.timesteps
        if int(5 * run.progress) > self._fifths:
            self._film()
        with self._timed():
            if steps and self.scheduler.would_wait:
                steps = []
            self.scheduler.catch_up(wait=bool(steps))
            if steps and run.leads and not stops.wanted():
                budget, self._judged_at = (steps[-1] - self._judged_at) * self._cost, steps[-1]
                self.scheduler.start(self._point(steps, budget), lambda: self._adopt(iteration))
            if time.monotonic() > self._draw_after:
                self._draw()

    def conclude(self, save: Callable[[], None] = lambda: None) -> None:
        """End a finished run with a round robin, `save` the members, choose its player, and measure that."""
        run, complete = self.run, self.scheduler.complete
        steps, budget = [run.marks.last(run.timesteps)], run.timesteps * self._cost
        # A short run gets a larger share, but in a slow game the floor alone could outlast its training.
        least = LEAST_FINAL_EFFORT if run.spec.fast else min(LEAST_FINAL_EFFORT, budget / 10)
        with self._timed():
            self.scheduler.catch_up(wait=True)
            if run.signal or not run.leads:
                return
            players = self._freeze(self._contenders)
            complete(self._rate(players, max(FINAL_SHARE * budget, least), last=True))
        if run.signal:
            return
        self._adopt(self._iteration())
        self._show_ratings(steps, players)
        self._film()
        save()
        best = self._ranking()[0]
        shipping = Shipping(run, self.ladder, self.history, players[best], budget)
        with self._timed():
            self._put(steps, complete(self.history.extend(last=True)))
            complete(shipping.choose())
            run.shipped = shipping.player.snapshots if shipping.reasons else []
            run.summary += self._standings() + shipping.reasons
            own_return = shipping.own_return or self.ladder.shown(best)
            figures = complete(self._measure(own_return, shipping.player, steps, budget, last=True))
            run.summary += complete(self.outside.summary(shipping.player, figures))
            figures, lines = complete(run.sparring.conclude(shipping.player, steps[-1], budget))
            run.summary += lines
            self._put(steps, figures)
        run.summary += self.history.warnings()
        run.last_words += self.outside.verdicts()

    def state_dict(self) -> dict[str, Any]:
        def plain(curves: Curves) -> dict[str, Any]:
            return {
                name: {step: list(map(float, point)) for step, point in own.items()} for name, own in curves.items()
            }

        counts = {"judged_at": self._judged_at, "seconds": self._seconds, "trained_on": self.outside.trained_on}
        return {"curves": plain(self.curves), "ratings": plain(self.ratings), **counts}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._judged_at, self._seconds = state["judged_at"], state["seconds"]
        self.curves, self.ratings = stored_curves(state), stored_curves(state, "ratings")

    def _marks(self) -> list[int]:
        run, apart = self.run, 2 * self.run.spec.typical_length / SHARE_OF_A_POINT / self._cost
        steps = run.marks.judged(self._looked_at, run.timesteps, apart)
        return [step for step in steps if run.fraction_done() < 1 or step != run.marks.last(run.timesteps)]

    def _point(self, steps: list[int], budget: float) -> Asking[None]:
        """All that is judged at a mark. Training may go on from the first `yield`, so the weights are taken before."""
        players = self._freeze(self.entrants)
        is_late = self.run.progress > LAST_PROBE
        self.run.sparring.adopt()  # what the last mark found, which by now is known on any machine
        self._put(steps, (yield from self.history.extend()))
        yield from self._rate(players, self.ladder.share * budget)
        self._show_ratings(steps, players)
        leader = self._ranking()[0]
        self.ladder.promote(players[leader])
        yield from self._measure(self.ladder.shown(leader), players[leader], steps, budget)
        if not is_late:
            self._put(steps, (yield from self.run.sparring.probe(players[leader], steps[-1], budget)))

    def _freeze(self, names: Iterable[str]) -> dict[str, Frozen]:
        players = {name: self.ladder.frozen([one.player.snapshot() for one in self.entrants[name]]) for name in names}
        for name, player in players.items():
            self.ladder.note(name, player, self.entrants[name][0].timesteps)
        return players

    def _rate(self, players: dict[str, Frozen], effort: float, last: bool = False) -> Asking[None]:
        if not self.ladder.measure.exact and (not last or effort >= 2 * self.ladder.game_cost()):
            if habits := self.ladder.habits_against_random():
                yield habits
            yield self.ladder.matches(players, effort, last)
        self.ladder.fit()

    def _measure(
        self, rating: Estimate | None, player: Frozen, steps: list[int], budget: float, last: bool = False
    ) -> Asking[dict[str, Estimate]]:
        figures = yield from self.outside.measure(player, steps[-1], budget, last)
        if not self.run.spec.competitive and rating:
            figures["return"] = rating
        for name, estimate in figures.items():
            self.curves.setdefault(name, {}).update(dict.fromkeys(steps, estimate))
        values: dict[str, Any] = {f"outside/{name}": estimate for name, estimate in figures.items()}
        if (headline := self.outside.headline()) in figures:
            values[f"at_a_glance/1_outside_{headline}"] = figures[headline]
        self._put(steps, values | {"charts/rating_time_share": self._seconds / self.run.seconds})
        return figures

    def _show_ratings(self, steps: list[int], names: Iterable[str]) -> None:
        rated = {name: rating for name in names if (rating := self.ladder.shown(name))}
        values = {f"rating/{member.name}": rated[name] for name in rated for member in self.entrants[name]}
        for name, estimate in rated.items():
            self.ratings.setdefault(name, {}).update(dict.fromkeys(steps, estimate))
        if (best := self._ranking()[0]) in rated:
            values["at_a_glance/1_best_rating"] = rated[best]
            self.run.standing = f"{'rating' if self.run.spec.competitive else 'return'} {self._text(rated[best])}"
        self._put(steps, values)
        if self.run.board and rated:
            self.run.board.text("at_a_glance/standings", self._standings(), steps[-1])

    def _standings(self) -> list[str]:
        ranking, lines = self._ranking(), [f"Members, by {self.ladder.meaning()}:"]
        for place, name in enumerate(ranking, 1):
            rating = self._text(self.ladder.shown(name)) or "too short a run to rate"
            lines.append(f"{place:3}. {name}  {rating}  ({self.entrants[name][0].timesteps:,} timesteps)")
        if len(ranking) > 1:
            lead = self.ladder.shown(*ranking[:2])
            amount = f": it leads the second by {self._text(lead)}" if lead else ""
            if lead and lead.low > 0:
                lines.append(f"{ranking[0]} is clearly the best{amount}.")
            else:
                lines.append(f"No member is clearly the best. The run stands for the first{amount}.")
        return lines

    def _draw_on_leaving(self) -> None:
        self.run.exits.callback(self._draw)  # once the state is safe

    def _draw(self) -> None:
        run, began = self.run, time.monotonic()
        if not (run.board and (self.ratings or len(self.history.entries) > 1)):
            return
        from arena.judge import plots

        if self.ratings:  # TensorBoard's own charts give all of a run's curves one colour
            unit, best = "rating" if run.spec.competitive else "mean return", self._ranking()[0]
            run.board.figure("at_a_glance/2_members", plots.members(self.ratings, unit, best), run.timesteps)
        self.history.draw()
        self._draw_after = began + 200 * (time.monotonic() - began)  # 0.5% of the run's time

    def _adopt(self, iteration: int) -> None:
        """Tell the pool and the run of the latest ratings."""
        run = self.run
        for name, rating in self.ladder.ratings.items():
            for member in self._numbers(name):
                start = {0: 0.0} if run.spec.competitive and not run.args.init_from else {}  # as random play
                run.pool.ratings.setdefault(member, start)[iteration] = rating
        run.members = list(map(self._numbers, self._ranking()))
        run.best = run.members[0]

    def _film(self) -> None:
        run, self._fifths = self.run, int(5 * self.run.progress)
        if not (self._studio and run.board) or run.signal:
            return
        best = player_of([member.player for member in self.entrants[self._ranking()[0]]])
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
        ratings, entrants = self.ladder.ratings, self.entrants
        return sorted(self._contenders, key=lambda name: (-ratings.get(name, -np.inf), -entrants[name][0].timesteps))

    def _numbers(self, name: str) -> list[tuple[int, int]]:
        return [(member.policy, member.index) for member in self.entrants[name]]

    def _text(self, rating: Estimate | None) -> str:
        return f"{rating:{'.0f' if self.ladder.measure.name == 'elo' else '.4g'}}" if rating else ""

    def _put(self, steps: list[int], values: dict[str, Any]) -> None:
        if self.run.board:
            self.run.board.put(steps, values)

    @contextmanager
    def _timed(self) -> Iterator[None]:
        began = time.monotonic()
        yield
        self._seconds += time.monotonic() - began


def stored_curves(state: dict[str, Any], kind: str = "curves") -> Curves:
    """The outside measures in an evaluator's state."""
    return {name: {step: Estimate(*point) for step, point in own.items()} for name, own in state.get(kind, {}).items()}
