"""Choosing the player that a finished run stands for: its last weights, their argmax, or an earlier snapshot."""

from dataclasses import replace
from typing import Any

import numpy as np

from arena.common.statistics import FEWEST_GAMES, Estimate
from arena.games import game_seeds
from arena.judge.ladder import Frozen, Ladder
from arena.play.loading import keep_player
from arena.play.table import Asking, Matches
from arena.run import Run
from arena.train.history import Entry, History

SHARE, MOST_SHARE = 0.004, 0.05  # of the run's timesteps, for a match; the second, if that is too few games to tell
START_SHARE, START_SHARE_IN_PYTHON = 0.25, 0.1  # for the match against --init-from, which a short run needs most
MOST_ROUNDS, MOST_ROUNDS_IN_PYTHON = 1000, 250
SURE, SURE_OF_A_START = 0.975, 0.9  # how surely the other must be better


class Shipping:
    """Each choice rests on fresh games, since a rival that was picked for its results may only have been lucky."""

    def __init__(self, run: Run, ladder: Ladder, history: History, last: Frozen, budget: float) -> None:
        self._run, self._ladder, self._history, self._budget = run, ladder, history, budget
        self.player = last
        self.reasons: list[str] = []  # why that is no longer the last weights, as they were trained
        self.own_return: Estimate | None = None  # where nobody competes, that of such another player

    def choose(self) -> Asking[None]:
        run, spec = self._run, self._run.spec
        if run.setup.design.imitates or is_a_response(run.args):
            return  # it was trained to copy or to beat somebody else, and not its own past
        # No match shows that an argmax would be seen through, where it must bluff or guess.
        could_be_read = spec.competitive and (spec.bluffs or not spec.turn_based)
        sure = SURE if spec.competitive else 0.5  # between rivals, a level result is just what a needed mixture gives
        may_stop_sampling = not (could_be_read or {"hidden_information", "mixed_strategy"} & run.setup.given)
        if may_stop_sampling and (why := (yield from self._challenge(_argmax_of(self.player), sure, SHARE))):
            self.reasons.append(f"The run's player takes its argmax, since sampling gains nothing: {why}.")
        of_sampling, start = self.reasons, self._history.entry(0) if run.args.init_from else None
        for entry in filter(None, [self._likeliest(start), start]):
            rival = entry.player if self.player.snapshots[0]["design"]["samples"] else _argmax_of(entry.player)
            share = SHARE if entry is not start else START_SHARE if spec.fast else START_SHARE_IN_PYTHON
            if why := (yield from self._challenge(rival, SURE_OF_A_START if entry is start else SURE, share)):
                keep_player(path := self._history.path_of(entry))
                what = "the weights that it started from" if entry is start else "an earlier snapshot"
                self.reasons = [*of_sampling, f"The run stands for {what}, {path}, which did better: {why}."]

    def _likeliest(self, start: Entry | None) -> Entry | None:
        """The snapshot that has looked best so far, unless that is the last or the `start`."""
        entries, ladder = self._history.entries, self._ladder
        if len(entries) < 2:
            return None
        if ladder.measure.exact and ladder.decisions:
            merits = [-ladder.decisions.exploitability(entry.player()) for entry in entries]
        elif self._run.spec.competitive:  # one that beats the last, but loses to another, is only part of a cycle
            merits = list(np.nanmin(ladder.measure.grid(self._history.records(entries), len(entries))[..., 0], 1))
        else:
            merits = [self._run.pool.rating(entry.id) for entry in entries]
        best = entries[np.argmax(merits)]
        return None if max(merits) == merits[-1] or (start and best.id == start.id) else best

    def _challenge(self, rival: Frozen, sure: float, share: float) -> Asking[str]:
        """If the rival is so surely better, it takes the player's place. Returns the evidence, or else nothing."""
        run, ladder, measure, holder = self._run, self._ladder, self._ladder.measure, self.player
        if rival.name == holder.name:
            return ""
        if measure.exact and ladder.decisions:
            exact = [ladder.decisions.exploitability(one()) for one in (rival, holder)]
            self.player = rival if measure.clearly_better(*exact) else holder
            return f"its exploitability is {exact[0]:.4f}, against {exact[1]:.4f}" * (self.player is rival)
        pairs = [(rival.name, holder.name)]
        if measure.together:
            pairs = [(rival.name, rival.name), (holder.name, holder.name)]
        round_cost = 2 * ladder.game_cost() * len(pairs)
        effort = np.clip(FEWEST_GAMES * round_cost, share * self._budget, max(share, MOST_SHARE) * self._budget)
        rounds = min(int(effort / round_cost), MOST_ROUNDS if run.spec.fast else MOST_ROUNDS_IN_PYTHON)
        if 2 * rounds < FEWEST_GAMES:
            return ""
        seed = int(game_seeds(1, run.args.seed, run.timesteps, 3)[0] >> 33)
        records = yield Matches("shipping", pairs, {rival.name: rival, holder.name: holder}, rounds, seed, 4 * effort)
        theirs, ours = (measure.estimate(one, measure.counted(one), sure) for one in (records[0], records[-1]))
        if not (theirs.leads(ours) if measure.together else theirs.low > measure.even):
            return ""
        self.player, self.own_return = rival, measure.estimate(records[0]) if measure.together else None
        if measure.together:
            return f"it returned {theirs.value:.4g}, against {ours.value:.4g}"
        return f"its {measure.unit} was {measure.estimate(records[0]):.3g} in {records[0].games} games"


def is_a_response(args: Any) -> bool:
    """Whether it trains against outside players alone, as brexit.py does."""
    return getattr(args, "fixed_opponent_prob", 0) == 1 or bool(getattr(args, "opponents", ()))


def _argmax_of(player: Frozen) -> Frozen:
    if not player.snapshots[0]["design"]["samples"]:
        return player
    snapshots = [one | {"design": one["design"] | {"samples": False}} for one in player.snapshots]
    return replace(player, snapshots=snapshots, name=f"{player.name} argmax")
