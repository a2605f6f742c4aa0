"""Logging whom the learners were given to play, and how those games came out."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from arena.run import Run
from arena.train.population import Member
from arena.train.results import Draw, Results
from arena_utils import SnapshotId


class Scoreboard:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.draws = {"recent": 0, "historical": 0, "fixed": 0}  # over the whole run, by kind
        self._members: Counter[str] = Counter()  # since this launch
        self._count_draws = run._relay.to_leader(self._write_draws)
        run.keep("opponents", self)

    def log_draws(self, draws: Iterable[Draw]) -> None:
        self._count_draws(list(draws))

    def _write_draws(self, draws: list[Draw]) -> None:
        run = self.run
        for draw in draws:
            self.draws[draw.kind] = self.draws.get(draw.kind, 0) + 1
            if isinstance(source := draw.source, SnapshotId):
                self._members[f"policy_{source.policy}/member_{source.member}"] += 1
                for tag in (f"opponent_age/{draw.kind}", "opponent_age/all", "at_a_glance/3_age_of_opponents"):
                    run.log(tag, run.iteration - source.iteration)
        for counts in (self.draws, self._members):
            for name in filter(counts.get, counts):
                run.log(f"opponent_share/{name}", counts[name] / sum(counts.values()))
        if from_pool := self.draws["recent"] + self.draws["historical"]:
            run.log("selfplay/recent_share", self.draws["recent"] / from_pool)

    def log_results(self, member: Member, results: Results) -> None:
        run = self.run
        run.log(f"timesteps/{member.name}", member.timesteps)
        if not len(results.returns):
            return
        run.log("charts/episodic_return", results.returns.mean())
        run.log("charts/episodic_length", results.lengths.mean())
        run.log(f"episodic_return/{member.name}", results.returns.mean())
        for kind in {draw.kind for draw in results.scores} if run.spec.competitive else ():
            scores = np.concatenate([scores for draw, scores in results.scores.items() if draw.kind == kind])
            run.log(f"selfplay/score_vs_{kind}", scores.mean())

    def state_dict(self) -> dict[str, int]:
        return self.draws

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.draws = state
