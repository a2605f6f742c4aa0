"""Measures that owe nothing to a run's own history: exploitability, and games against players that never change."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from arena import stops
from arena.common.statistics import FEWEST_GAMES, Estimate
from arena.games import game_seeds
from arena.judge.anchors import search_cost, usual_rounds, usual_search
from arena.judge.ladder import Frozen, Ladder
from arena.judge.verdict import THE_RUN, verdict_in_words
from arena.play import load_player
from arena.play.loading import NASH, path_of
from arena.play.players import Player, RandomPlayer
from arena.play.records import Record
from arena.play.table import Asking, Matches
from arena.run import Run

SHARE, SEARCH_SHARE, FINAL_SEARCH_SHARE = 0.0025, 0.015, 0.008  # of the run's timesteps
MOST_SEARCH_TIME = 0.04  # of the run's, for one match, should search cost far more than its count of moves suggests
TRAINED_ON = ", which it trained against"
SHORT_ROUND = 200  # timesteps, which even the shortest run can spare
FEWEST_ROUNDS, MOST_ROUNDS = FEWEST_GAMES // 2, 1000
VERDICT_ROUNDS, VERDICT_SHARE = 400, 0.05  # for the last match against each fixed opponent, and of the run at most


class Outside:
    """Measures a run's best player against plain search, random play and the run's fixed `opponents`."""

    def __init__(self, run: Run, ladder: Ladder, opponents: Sequence[str]) -> None:
        self.run, self.spec, self.ladder, self._opponents = run, run.spec, ladder, opponents
        self._simulations = usual_search(run.spec)
        self._search, self._search_cost = f"mcts:{self._simulations}", 2 * search_cost(run.spec, self._simulations)
        self._labels = {"random": "random"} if run.spec.num_seats > 1 else {}  # of each opponent
        for name in opponents:
            short = NASH * name.startswith(NASH) + path_of(name).name
            self._labels[name] = name if short in self._labels.values() else short
        self._saved = defaultdict[str, float](float)  # timesteps, towards the next match against each
        self._records: dict[str, Record] = {}  # of the latest measurement

    @property
    def trained_on(self) -> list[str]:
        """The outside players that training has met, by the names that load them."""
        meets_fixed = getattr(self.run.args, "fixed_opponent_prob", 1)
        return [*(self._opponents if meets_fixed else ()), *self.run.sparring.trained_on]

    def headline(self) -> str:
        """The figure that says most."""
        if self.ladder.decisions:
            return "exploitability"
        rival = f"mcts_{self._simulations}" if self._simulations else "random"
        return f"{self.ladder.measure.unit}_vs_{rival}" if self.spec.competitive else "return"

    def measure(self, player: Frozen, step: int, budget: float, last: bool) -> Asking[dict[str, Estimate]]:
        """Spend a share of `budget` timesteps. A match waits until it can have enough games, or is the `last`."""
        run, measure, self._records = self.run, self.ladder.measure, {}
        seed = int(game_seeds(1, run.args.seed, step, 1)[0] >> 33)
        for name, rounds in self._affordable(step, budget, last).items():
            players: dict[str, Callable[[], Player]] = {player.name: player}
            players[name] = partial(load_player, name, self.spec, run.args.network, seed=seed)
            is_search, seconds = name not in self._labels, stops.requests.deadline - 0.5 - time.monotonic()
            if is_search:
                seconds = 2 + 10 * self.spec.compiled + MOST_SEARCH_TIME * run.seconds  # a first run compiles it
            most_effort = 16 * self.spec.typical_length * max(rounds, 4)
            pairs = [(player.name, name)]
            (record,) = yield Matches("outside", pairs, players, rounds, seed, most_effort, seconds, whole=is_search)
            if record.games:
                self._records[name] = record
            elif is_search:
                self._search_cost *= 4
        kind = f"{measure.unit}_vs" if self.spec.competitive else "return_with"
        figures = {
            f"{kind}_{self._labels.get(name, name).replace(':', '_')}": measure.estimate(record)
            for name, record in self._records.items()
            if measure.counted(record) >= FEWEST_GAMES
        }
        if decisions := self.ladder.decisions:
            figures["exploitability"] = Estimate.about(decisions.exploitability(player()), 0)
        return figures

    def summary(self, player: Frozen, figures: dict[str, Estimate]) -> Asking[list[str]]:
        """The last measurement in words, with a warning if it is not clearly better than random play."""
        parts = [
            self._in_words(self._labels.get(name, name), record) + TRAINED_ON * (name in self.trained_on)
            for name, record in self._records.items()
        ]
        if not self.spec.competitive:
            return (yield from self._beside_random_return(figures.get("return"), parts))
        warning = self._warning(self._records.get("random"))
        if self.ladder.decisions:
            own, chance = figures["exploitability"].value, self.ladder.random_exploitability
            parts.insert(0, f"exact exploitability {own:.4f} (random play's is {chance:.4f})")
            if own >= chance and not self.spec.perfect_information:
                warning = "Warning: it is no better than random play: a best response takes at least as much from it."
            elif own < chance / 2:  # an equilibrium need not beat random play
                warning = ""
        acting = "taking its argmax" if player().deterministic else "sampling its moves"
        line = f"Outside measure, {acting}: {'; '.join(parts)}." if parts else "Too short a run for an outside measure."
        return [line, warning] if warning else [line]

    def verdicts(self) -> list[str]:
        """On the last match against each fixed opponent."""
        lines = []
        for name, record in self._records.items():
            if name in self._opponents and self.spec.competitive:
                lines += verdict_in_words(self.spec, THE_RUN, self._labels[name], record)
        return lines

    def _affordable(self, step: int, budget: float, last: bool) -> dict[str, int]:
        """The rounds to play against each."""
        spec, rounds = self.spec, {}
        if self._simulations and self._search not in self._labels:
            self._saved[self._search] += budget * (FINAL_SEARCH_SHARE if last else SEARCH_SHARE)
            rounds[self._search] = max(self._saved[self._search] / self._search_cost, last)
        cost, count = 2 * spec.typical_length, len(self._labels)
        for name in self._labels if cost <= max(step / 10, SHORT_ROUND) else ():
            self._saved[name] += max(budget * SHARE / count, cost)
            wanted = max(usual_rounds(self.spec), FEWEST_ROUNDS) if name == "random" else VERDICT_ROUNDS / count
            closing = min(wanted, max(VERDICT_SHARE * step, 3 * SHORT_ROUND) / cost)
            rounds[name] = max(self._saved[name] / cost, closing * last)
        fewest = 1 if last or self.ladder.measure.exact else FEWEST_ROUNDS
        due = {name: int(min(own, MOST_ROUNDS)) for name, own in rounds.items() if own >= fewest}
        self._saved |= dict.fromkeys(due, 0.0)
        return due

    def _in_words(self, name: str, record: Record) -> str:
        measure, estimate = self.ladder.measure, self.ladder.measure.estimate(record)
        counted = f"{record.games} games" if record.evidence == record.games else f"{record.distinct} distinct games"
        games = "exactly" if record.exact else f"in {counted}"
        if not self.spec.competitive:
            return f"return {estimate:.4g} with {name} {games}"
        return f"{measure.unit} {estimate:{'.3g' if measure.in_returns else '.2f'}} against {name} {games}"

    def _warning(self, record: Record | None) -> str:
        if not record or (side := self.ladder.measure.side(record)) > 0:
            return ""
        doubt = "" if side or record.exact else f", as far as {record.games} games can tell"
        return f"Warning: it is no better than random play{doubt}."

    def _beside_random_return(self, own: Estimate | None, parts: list[str]) -> Asking[list[str]]:
        if not own:
            return ["Too short a run for an outside measure."]
        rounds, seed = usual_rounds(self.spec), self.run.args.seed
        (record,) = yield Matches("outside", [("random", "random")], {"random": RandomPlayer}, rounds, seed)
        chance = self.ladder.measure.estimate(record)
        beside = f", and random play's is {chance:.4g}" if record.games else ""
        line = f"Outside measure: {'; '.join([f'return {own:.4g}{beside}', *parts])}."
        if np.isnan(chance.margin) or own.leads(chance):
            return [line]
        doubt = "" if chance.leads(own) else ", as far as these games can tell"
        return [line, f"Warning: it is no better than random play{doubt}."]
