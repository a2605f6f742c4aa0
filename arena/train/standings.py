"""Rating a population's members as they train, and choosing the best, which `load_policy` takes from the run."""

import time

import numpy as np

from arena.games import Host
from arena.judge.ladder import FINAL_SHARE, SHARE, Ladder, self_play_returns
from arena.nn.agent import load_network_class
from arena.play.players import RandomPlayer, player_of
from arena.train.camera import Camera
from arena.train.history import History
from arena.train.population import Member, Population

LEAST_GAIN = 35  # in Elo over random play: a score of 55%


class Standings:
    def __init__(self, population: Population, host: Host) -> None:
        self.population, self.host, self.run = population, host, population.run
        run, args = self.run, self.run.args
        self.ladder = run.keep("ladder", Ladder(host, args.seed, load_network_class(args.network), args.device))
        self.history = run.keep("history", History(run, host))
        self.camera = Camera(run, host) if args.capture_video and run.leads else None
        self._contenders = {name: own for name, own in self.entrants().items() if own[0].index < population.ranked}
        run.members = [[(member.policy, member.index) for member in own] for own in self._contenders.values()]
        run.best = run.best if run.best in run.members else run.members[0]

    def entrants(self) -> dict[str, list[Member]]:
        """What gets a rating: each member, or with fixed seats each line-up of same-numbered members."""
        if self.population.seating.trained_seats(0) is None:
            return {member.name: [member] for member in self.population.everyone}
        return {f"member_{index}": list(own) for index, own in enumerate(zip(*self.population.members, strict=True))}

    def rate(self) -> None:
        """Rate whoever has waited longest, for as long as the budget for rating allows."""
        run, rated_at = self.run, self.population.rated_at
        if self.camera and self.camera.due():
            self._film()
        self.history.update()
        if not run.leads or run.signal or not self.ladder.affordable(run.timesteps):
            return
        entrants, began = self.entrants(), time.monotonic()
        for name in sorted(entrants, key=lambda name: rated_at.get(name, -1)):
            trained = sum(member.iterations for member in entrants[name])
            if run.signal or not self.ladder.affordable(run.timesteps):
                break
            if trained != rated_at.get(f"trained {name}"):
                rated_at |= {name: run.iteration, f"trained {name}": trained}
                agents = [member.player for member in entrants[name]]
                if self.ladder.rate(name, agents, 2 * SHARE * run.timesteps - self.ladder.effort) is not None:
                    self._report([name])
        self._count_time(began)

    def conclude(self) -> None:
        """End a finished run with a round robin, and rank the members."""
        run, ratings, began = self.run, self.ladder.ratings, time.monotonic()
        if not run.leads or run.signal:
            return
        agents = {name: [member.player for member in members] for name, members in self._contenders.items()}
        self.ladder.conclude(agents, run.timesteps)
        self._count_time(began)
        self._report([name for name in agents if name in ratings])
        self._film()
        self.population.snapshot_all()
        self.history.update(last=True)
        run.summary.append(f"Members, by {'rating (random play is 0)' if run.spec.competitive else 'mean return'}:")
        for place, name in enumerate(self._ranking(), 1):
            rating = self._shown(ratings[name]) if name in ratings else "too short a run to rate"
            run.summary.append(f"{place:3}. {name}  {rating}  ({self._contenders[name][0].timesteps:,} timesteps)")
        run.summary += [*self._against_random_play(), *self.history.warnings()]

    def _against_random_play(self) -> list[str]:
        run, best = self.run, self.ladder.ratings.get(self._ranking()[0])
        if best is None:
            return []
        if run.spec.competitive:
            return [f"Warning: it is no better than random play, being rated {best:.0f}."] if best < LEAST_GAIN else []
        episodes, effort = 2 * self.ladder.rounds, FINAL_SHARE * run.timesteps + self.ladder.cost
        (chance,), _ = self_play_returns(self.host, [RandomPlayer()], episodes, run.args.seed, effort)
        if np.isnan(chance):
            return []
        if best <= chance:
            return [f"Warning: it is no better than random play, which returns {chance:.4g}."]
        return [f"Random play returns {chance:.4g}."]

    def _count_time(self, began: float) -> None:
        self.ladder.seconds += time.monotonic() - began
        self.run.log("charts/rating_time_share", self.ladder.seconds / self.run.seconds)

    def _film(self) -> None:
        if self.camera:
            self.camera.film(player_of([self.population.members[p][index].player for p, index in self.run.best]))

    def _ranking(self) -> list[str]:
        ratings, contenders = self.ladder.ratings, self._contenders
        return sorted(contenders, key=lambda name: (-ratings.get(name, -np.inf), -contenders[name][0].timesteps))

    def _shown(self, rating: float) -> str:
        return f"{rating:.0f}" if self.run.spec.competitive else f"{rating:.4g}"

    def _report(self, names: list[str]) -> None:
        run, entrants, ratings, best = self.run, self.entrants(), self.ladder.ratings, self._ranking()[0]
        for name in names:
            for member in entrants[name]:
                run.log(f"rating/{member.name}", ratings[name])
                start = {0: 0.0} if run.spec.competitive and not run.args.init_from else {}  # as random play
                run.pool.ratings.setdefault((member.policy, member.index), start)[run.iteration] = ratings[name]
        run.best = [(member.policy, member.index) for member in entrants[best]]
        if best in ratings:
            run.standing = f"{'rating' if run.spec.competitive else 'return'} {self._shown(ratings[best])}"
            run.log("at_a_glance/1_best_rating", ratings[best])
