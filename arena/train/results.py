"""Whom the learners were given to play, how those games came out, and the curves of both."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from arena.games import GameSpec
from arena.judge.measure import Measure
from arena.play.matches import outcome
from arena.run import Run
from arena.train.member import Member
from arena_utils import Snapshot, SnapshotId

AGE_AT_A_GLANCE = "at_a_glance/3_opponent_age_in_iters"


@dataclass(frozen=True)
class Draw:
    """What a player loads, and by which branch of the rule: recent, historical or fixed.

    A `live` one is the learner itself, as it trains, in place of its newest snapshot.
    """

    kind: str
    source: SnapshotId | str
    live: bool = False


Drawn = dict[tuple[int, ...], list[tuple[Draw, Snapshot | None]]]  # by the learning policies that they may load


@dataclass
class Results:
    """Whole games, as one learner saw them."""

    returns: np.ndarray
    lengths: np.ndarray
    scores: dict[Draw, np.ndarray]  # against each opponent: 1 for a win, 0.5 for a tie, 0 for a loss
    payoffs: dict[Draw, np.ndarray]  # the same, but where stakes vary, more than 1 for a large win


def results_of(
    spec: GameSpec,
    policy: int,
    draws: dict[int, Draw],
    controller: np.ndarray,
    returns: np.ndarray,
    lengths: np.ndarray,
) -> Results:
    """`controller` and `returns` are [game, seat], and `draws` says what each opponent's key had loaded."""
    teams, measure = np.array(spec.teams), Measure.of(spec)
    own = controller == policy
    earned = (returns * own).sum(1) / own.sum(1)
    rivals = teams != teams[own.argmax(1), None]
    scores: dict[Draw, np.ndarray] = {}
    payoffs: dict[Draw, np.ndarray] = {}
    for key, draw in draws.items():
        theirs = rivals & (controller == key)
        if len(met := np.flatnonzero(theirs.any(1))):
            rival_earned = (returns * theirs)[met].sum(1) / theirs[met].sum(1)
            fresh = outcome(earned[met], rival_earned)
            scores[draw] = np.append(scores.get(draw, []), fresh)
            paid = measure.as_score((earned[met] - rival_earned) / 2) if measure.in_returns else fresh
            payoffs[draw] = np.append(payoffs.get(draw, []), paid)
    return Results(earned, lengths, scores, payoffs)


class TrainingLog:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.kinds = {"recent": 0.0, "historical": 0.0, "fixed": 0.0}  # draws over the whole run
        self._members: dict[str, float] = defaultdict(float)  # since this launch
        self.draws = run.relay.to_leader(self._write_draws)
        run.keep("opponents", self)

    def _write_draws(self, draws: list[Draw], shares: Sequence[float] = ()) -> None:
        """`shares` are of the games, if those are not divided evenly."""
        run = self.run
        for draw, share in zip(draws, shares or [1] * len(draws), strict=True):
            self.kinds[draw.kind] = self.kinds.get(draw.kind, 0) + share
            if isinstance(source := draw.source, SnapshotId):
                self._members[f"policy_{source.policy}/member_{source.member}"] += share
                for tag in (f"opponent_age/{draw.kind}", "opponent_age/all", AGE_AT_A_GLANCE):
                    run.log(tag, run.iteration - source.iteration)
        for counts in (self.kinds, self._members):
            for name in filter(counts.get, counts):
                run.log(f"opponent_share/{name}", counts[name] / sum(counts.values()))
        if from_pool := self.kinds["recent"] + self.kinds["historical"]:
            run.log("selfplay/recent_share", self.kinds["recent"] / from_pool)

    def results(self, member: Member, results: Results) -> None:
        run = self.run
        run.log(f"timesteps/{member.name}", member.timesteps)
        if not len(results.returns):
            return
        run.log("charts/episodic_return", results.returns.mean())
        run.log("charts/episodic_length", results.lengths.mean())
        run.log(f"episodic_return/{member.name}", results.returns.mean())
        for kind in {draw.kind for draw in results.scores} if run.spec.competitive else ():
            scores = np.concatenate([scores for draw, scores in results.scores.items() if draw.kind == kind])
            run.log_scores(f"selfplay/score_vs_{kind}", scores)

    def state_dict(self) -> dict[str, float]:
        return self.kinds

    def load_state_dict(self, state: dict[str, float]) -> None:
        self.kinds = state
