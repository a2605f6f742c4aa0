"""A figure that moves as a run trains, told from all its games so far."""

import math
from dataclasses import dataclass

from arena.judge.statistics import Estimate

CONTRADICTION = 3  # standard errors


@dataclass(frozen=True)
class Pooled:
    value: float
    error: float  # the standard error
    games: float  # that it is worth
    timesteps: float  # of the run, when it held

    def __post_init__(self) -> None:
        vars(self).update({name: float(number) for name, number in vars(self).items()})  # it is stored, so plain

    @property
    def estimate(self) -> Estimate:
        return Estimate.about(self.value, self.error)

    def then(self, fresh: "Pooled", pace: float) -> "Pooled":
        """Earlier games count too, unless the fresh ones contradict them.

        The truth may have moved by `pace` for each e-fold of the run's length. It keeps moving one way, so that is
        added to the earlier error, and not to its square.
        """
        earlier = self.error + pace * abs(math.log(max(fresh.timesteps, 1) / max(self.timesteps, 1)))
        if not fresh.error or abs(fresh.value - self.value) > CONTRADICTION * math.hypot(earlier, fresh.error):
            is_one_player = fresh.timesteps == self.timesteps  # so it is two rivals' ratings that disagree
            return self if is_one_player and self.error < fresh.error else fresh
        share = earlier**2 / (earlier**2 + fresh.error**2)  # of the fresh games
        games = fresh.games + self.games * (self.error / earlier if earlier else 1)
        value = self.value + share * (fresh.value - self.value)
        return Pooled(value, fresh.error * share**0.5, games, fresh.timesteps)
