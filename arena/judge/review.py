"""What a game's moves cost, as a trained player sees it. Search starts only from what the mover could know."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from arena.common.statistics import Estimate, mean_interval
from arena.games import Deal, Games, GameSpec
from arena.games.adapters.copies import obstacle_to_search
from arena.games.stepping.moments import Moments
from arena.play.levels import fits_a_tree
from arena.play.mixtures import Opinion, Trained
from arena.play.players import by_seat, place_of
from arena.play.transcripts import fill_in
from arena.search import Search, Trees, cached, network_evaluator, value_units
from arena.search.budget import Budget
from arena.search.roots import FairRoots
from arena.search.thinking import Thinker

SIMULATIONS, COMPILED_SIMULATIONS, CANDIDATES = 400, 3000, 4
LEAST_GAIN = 0.1  # of a usual win or loss, which is 5% of a score; a smaller one may be the network's own error
UNLIKELY = 0.02  # without search, a move stands out if the network gives it less than this share of its favourite's
Names = Callable[[Games, int], dict[int, str]]  # of a seat's legal actions, in a batch's first game


@dataclass
class Reviewed:
    """One decision. Returns are in the game's own units."""

    turn: int
    seat: int
    played: str
    expected: float  # the seat's whole return, as the network estimated it before the move
    better: str = ""  # if there clearly was such a move
    gain: Estimate | None = None  # by that move, if search could tell
    is_searched: bool = True  # or had no need to be


def as_score(spec: GameSpec, gain: float) -> float | None:
    """A difference of returns as one of scores, in a game that is only won or lost."""
    if spec.constant_sum is None or spec.stakes_vary:
        return None
    return gain * spec.reward_gain / value_units(spec)[1] / 2


def gain_in_words(spec: GameSpec, gain: Estimate | None) -> str:
    if gain is None:
        return "not known"
    if (score := as_score(spec, 1)) is None:
        return f"{gain:+.3g}"
    return f"{Estimate(*np.clip(np.multiply(gain, score), 0, 1)):+.0%}"


def costliest(decisions: Sequence[Reviewed]) -> list[Reviewed]:
    return sorted((one for one in decisions if one.better), key=lambda one: -one.gain.value if one.gain else 0)


class Reviewer:
    """It replays games in `games`, a batch of one."""

    def __init__(self, games: Games, trained: Trained, names: Names, budget: Budget | None, seed: int) -> None:
        self.spec = spec = games.spec
        self._games, self._trained, self._names = games, Trained([trained.agents]), names
        self._agents, self._moments = by_seat(trained.agents), Moments(spec)
        self._least = LEAST_GAIN * value_units(spec)[1] / spec.reward_gain
        self._tree = self._thinker = None
        if fits_a_tree(spec, self._agents):
            simulations = budget.simulations if budget else COMPILED_SIMULATIONS if spec.compiled else SIMULATIONS
            self._tree = Search(spec, simulations, seed=seed)
            self._roots = FairRoots(spec, "the network alone judges the move", self._tree.rng)
            self._evaluators = {one: cached(network_evaluator(one), spec.layout.choices) for one in self._agents}
        elif not obstacle_to_search(spec):
            self._thinker = Thinker(spec, self._agents, budget or Budget(SIMULATIONS), seed)

    def review(
        self, deal: Deal, turns: Sequence[Mapping[int, Any]], seats: Container[int], first: int = 0
    ) -> Iterator[Reviewed]:
        """These seats' decisions, from the turn `first` on."""
        games = self._games
        games.begin(deal)
        games.past(0, 0)  # from which worlds may be drawn
        for number, turn in enumerate(turns):
            fill_in(games, turn)
            yield from (self._judge(number, seat) for seat in turn if seat in seats and number >= first)
            self._trained.remember(games)
            games.step()

    def _judge(self, turn: int, seat: int) -> Reviewed:
        games, opinion = self._games, self._trained.consider(self._games, seat)
        names, played = self._names(games, seat), int(games.actions[0, seat, 0])
        reviewed = Reviewed(turn, seat, names[played], opinion.expected)
        if len(names) == 1:
            return reviewed
        if found := self._in_a_tree(seat, played) if self._tree else self._in_worlds(seat, played, opinion):
            better, gain = found
            if better != played and gain.value >= self._least and gain.low > 0:
                reviewed.better, reviewed.gain = names[better], gain
            return reviewed
        reviewed.is_searched = False
        if opinion.probs[played] < UNLIKELY * opinion.probs.max():
            reviewed.better = names[int(opinion.probs.argmax())]
        return reviewed

    def _in_a_tree(self, seat: int, played: int) -> tuple[int, Estimate] | None:
        """The best move and the played one then each get a search of their own, since a tree neglects a poor move."""
        search, evaluate = self._tree, self._evaluators[self._agents[seat]]
        roots, _ = self._roots.in_games(self._games, place_of(seat))
        if not (search and len(roots)):
            return None

        def worth(move: int) -> float:
            def alone(trees: Trees) -> tuple:
                trees.confine(np.array([move]))
                trees.simulate(search.simulations)
                return trees.found()

            return float(search.guide(roots, evaluate, alone)[1][0]) / self.spec.reward_gain

        best = int(search.run(roots, evaluate).visits[0].argmax())
        return best, Estimate.about(0 if best == played else worth(best) - worth(played), 0)

    def _in_worlds(self, seat: int, played: int, opinion: Opinion) -> tuple[int, Estimate] | None:
        """The gain is measured in fresh worlds, since the best of several moves may only have been lucky."""
        if not self._thinker:
            return None
        moment, legal = self._moments.of(self._games, 0, seat), np.flatnonzero(self._games.mask[0, seat])
        others = sorted(legal[legal != played], key=lambda move: -opinion.probs[move])[:CANDIDATES]
        returns = self._thinker.returns_of(moment, opinion.memory, moves := np.array([played, *others]))
        if returns is None or np.isnan(returns[:, 0]).any():
            return None
        if (best := int(moves[np.nanargmax(returns.mean(0))])) == played:
            return best, Estimate.about(0, 0)
        if (returns := self._thinker.returns_of(moment, opinion.memory, np.array([played, best]))) is None:
            return None
        gains = returns[:, 1] - returns[:, 0]
        return best, mean_interval(gains) if len(gains) > 1 else Estimate.about(gains[0], 0)
