"""Rating a population's members as they train, and choosing the best, which `load_policy` takes from the run."""

from collections.abc import Sequence

import numpy as np

from arena import stops
from arena.games import Host
from arena.play.players import player_of
from arena.train.camera import Camera
from arena.train.jury import Entrants, Jury
from arena.train.population import Member, Population


class Standings:
    """`opponents` names outside players to measure the best member against."""

    def __init__(self, population: Population, host: Host, opponents: Sequence[str] = ()) -> None:
        self.population, self.host, self.run = population, host, population.run
        run = self.run
        self.jury = Jury(run, host, opponents)
        self.ladder = self.jury.ladder
        self.camera = Camera(run, host) if run.args.capture_video and run.leads else None
        self._contenders = {name: own for name, own in self.entrants().items() if own[0].index < population.ranked}
        run.members = [[(member.policy, member.index) for member in own] for own in self._contenders.values()]
        run.best = run.best if run.best in run.members else run.members[0]
        self._asked_at: int | None = None  # the iteration whose ratings the referee is finding, or has found

    def entrants(self) -> dict[str, list[Member]]:
        """What gets a rating: each member, or with fixed seats each line-up of same-numbered members."""
        if self.population.seating.trained_seats(0) is None:
            return {member.name: [member] for member in self.population.everyone}
        return {f"member_{index}": list(own) for index, own in enumerate(zip(*self.population.members, strict=True))}

    def rate(self) -> None:
        """Rate everyone, if the run has passed one of its marks for that."""
        if self.camera and self.camera.due():
            self._film()
        self.jury.look_back()
        steps = self.jury.due()
        self._hear(wait=bool(steps))
        if not steps or stops.wanted():
            return
        entrants = _agents_of(self.entrants())
        if self.jury._has_referee:
            self.jury._ask(steps, entrants, self._ranking()[0])
            self._asked_at = self.run.iteration
        else:
            self.jury.rate(steps, entrants, self._ranking()[0])
            self._report(steps, list(entrants), self.run.iteration)

    def conclude(self) -> None:
        """End a finished run with a round robin, rank the members, and measure the best from outside."""
        run, agents = self.run, _agents_of(self._contenders)
        self._hear(wait=True)
        if not run.leads or run.signal:
            return
        self.jury.settle(agents)
        if run.signal:
            return
        self._report([run.marks.last(run.timesteps)], list(agents), run.iteration)
        ratings = self.ladder.ratings
        self._film()
        self.population.snapshot_all()
        run.summary.append(f"Members, by {self.ladder.meaning()}:")
        for place, name in enumerate(ranking := self._ranking(), 1):
            rating = self.jury.shown(ratings[name]) if name in ratings else "too short a run to rate"
            run.summary.append(f"{place:3}. {name}  {rating}  ({self._contenders[name][0].timesteps:,} timesteps)")
        run.summary += self.jury.conclude(ranking[0], agents[ranking[0]])

    def _film(self) -> None:
        if self.camera:
            self.camera.film(player_of([self.population.members[p][index].player for p, index in self.run.best]))

    def _ranking(self) -> list[str]:
        ratings, contenders = self.ladder.ratings, self._contenders
        return sorted(contenders, key=lambda name: (-ratings.get(name, -np.inf), -contenders[name][0].timesteps))

    def _hear(self, wait: bool) -> None:
        """The referee's ratings are shown at once, but used only from the next mark, which no clock decides."""
        if steps := self.jury._hear(wait):
            self._show(steps, list(self.entrants()))
        if wait and self._asked_at is not None and not self.jury._request:
            self._adopt(list(self.entrants()), self._asked_at)
            self._asked_at = None

    def _report(self, steps: list[int], names: list[str], iteration: int) -> None:
        self._show(steps, names)
        self._adopt(names, iteration)

    def _show(self, steps: list[int], names: list[str]) -> None:
        run, entrants, ratings, best = self.run, self.entrants(), self.ladder.ratings, self._ranking()[0]
        for name in filter(ratings.__contains__, names):
            self.jury.log(steps, {f"rating/{member.name}": ratings[name] for member in entrants[name]})
        if best in ratings:
            run.standing = f"{'rating' if run.spec.competitive else 'return'} {self.jury.shown(ratings[best])}"
            self.jury.log(steps, {"at_a_glance/1_best_rating": ratings[best]})

    def _adopt(self, names: list[str], iteration: int) -> None:
        run, entrants, ratings = self.run, self.entrants(), self.ladder.ratings
        for name in filter(ratings.__contains__, names):
            for member in entrants[name]:
                start = {0: 0.0} if run.spec.competitive and not run.args.init_from else {}  # as random play
                run.pool.ratings.setdefault((member.policy, member.index), start)[iteration] = ratings[name]
        run.best = [(member.policy, member.index) for member in entrants[self._ranking()[0]]]


def _agents_of(entrants: dict[str, list[Member]]) -> Entrants:
    return {name: [member.player for member in members] for name, members in entrants.items()}
