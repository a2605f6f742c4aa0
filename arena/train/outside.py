"""Measures that owe nothing to a run's own history: exploitability, and games against players that never change."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from arena.judge.ladder import Ladder, self_play_returns
from arena.judge.records import Record, meet
from arena.play import load_player
from arena.play.loading import is_trained
from arena.play.players import Player, RandomPlayer
from arena.run import Run

SHARE, SEARCH_SHARE = 0.0025, 0.015  # of the run's timesteps
FINAL_SHARE, FINAL_SEARCH_SHARE = 0.0025, 0.008
MOST_SEARCH_TIME = 0.08  # of the run's, should search cost far more than its count of moves suggests
SHORT_ROUND = 200  # timesteps, which even the shortest run can spare
LEAST_SCORE = 0.55  # against random play


class Outside:
    """`figures` and `records` are those of the latest measurement."""

    def __init__(self, run: Run, ladder: Ladder, opponents: Sequence[str]) -> None:
        self.run, self.spec, self.ladder = run, run.spec, ladder
        self.figures: dict[str, float] = {}
        self.records: dict[str, Record] = {}
        self.searched: dict[int, Record] = {}
        self._sources = {"random": "random"} if self.spec.num_seats > 1 else {}
        for name in opponents:
            short = Path(name).name
            self._sources[name if name in self._sources or short in self._sources else short] = name
        self._players: dict[str, Player] = {}

    def measure(self, player: Player, timesteps: float, seed: int, last: bool) -> None:
        """Judge the player with the share that is due for so many timesteps."""
        spec, ladder = self.spec, self.ladder
        self.figures, self.records, self.searched = {}, {}, {}
        if ladder.decisions:
            self.figures["exploitability"] = ladder.decisions.exploitability(player)
        effort = timesteps * (FINAL_SEARCH_SHARE if last else SEARCH_SHARE)
        self.searched = ladder.searches.play(
            player, effort, seed, 2 + MOST_SEARCH_TIME * self.run.seconds / (2 if last else 8), last
        )
        if usual := self.searched.get(ladder.searches.usual):
            self.records[f"mcts:{ladder.searches.usual}"] = usual
        self.records |= self._meet_fixed(player, timesteps * (FINAL_SHARE if last else SHARE), seed, last)
        for name, record in self.records.items():
            tag = name.replace(":", "_")
            if not spec.competitive:
                self.figures[f"return_with_{tag}"] = record.earned
            else:
                self.figures[f"{'return' if spec.stakes_vary else 'score'}_vs_{tag}"] = record.payoff(spec)

    def headline(self) -> str:
        """The figure that says most."""
        kind = "return" if self.spec.stakes_vary else "score"
        if self.ladder.decisions:
            return "exploitability"
        if not self.spec.competitive:
            return "return"
        return f"{kind}_vs_mcts_{self.ladder.searches.usual}" if self.ladder.searches.usual else f"{kind}_vs_random"

    def summary(self, player: Player, rating: float | None) -> list[str]:
        """Of the last measurement, with a warning if the player is no better than random play."""
        spec, decisions = self.spec, self.ladder.decisions
        parts = [self._in_words(name, record) for name, record in self.records.items()]
        if not spec.competitive:
            return self._beside_random_return(parts, rating)
        warning = self._warning(self.records.get("random"))
        if decisions:
            own, chance = self.figures["exploitability"], decisions.exploitability(RandomPlayer())
            parts.insert(0, f"exact exploitability {own:.4f} (random play's is {chance:.4f})")
            if own >= chance and not spec.perfect_information:
                warning = "Warning: it is no better than random play: a best response takes at least as much from it."
            elif own < chance / 2:  # an equilibrium need not beat random play
                warning = ""
        acting = "taking its argmax" if player.deterministic else "sampling its moves"
        line = f"Outside measure, {acting}: {'; '.join(parts)}." if parts else "Too short a run for an outside measure."
        return [line, warning] if warning else [line]

    def _meet_fixed(self, player: Player, effort: float, seed: int, last: bool) -> dict[str, Record]:
        run, per_round = self.run, 2 * self.spec.typical_length
        if not self._sources or per_round > max(run.timesteps / 10, SHORT_ROUND):
            return {}
        for name, source in self._sources.items():  # apart from training's own copies, whose streams are not ours
            if name not in self._players or not is_trained(source):
                self._players[name] = load_player(
                    source, self.spec, run.args.network, seed=seed, device=run.args.device
                )
        floor = min(self.ladder.rounds, run.timesteps / 20 / per_round) if last else 1
        rounds = int(np.clip(effort / per_round / len(self._players), max(floor, 1), 2000))
        pairs, limit = [(0, 1 + n) for n in range(len(self._players))], 8 * per_round * rounds * len(self._players)
        records, _ = meet(self.ladder.host, [player, *self._players.values()], pairs, rounds, seed, max_effort=limit)
        return {name: record for name, record in zip(self._players, records, strict=True) if record.games}

    def _in_words(self, name: str, record: Record) -> str:
        if not self.spec.competitive:
            return f"return {record.earned:.4g} with {name} ({record.games} games)"
        low, high = record.bounds(self.spec)
        form, kind = (".3g", "return") if self.spec.stakes_vary else (".2f", "score")
        interval = "" if np.isnan(low) else f"{low:{form}} to {high:{form}}, "
        return f"{kind} {record.payoff(self.spec):{form}} against {name} ({interval}{record.distinct} distinct games)"

    def _warning(self, record: Record | None) -> str:
        if not record:
            return ""
        if record.gain <= 0 if self.spec.stakes_vary else record.score < LEAST_SCORE:
            return "Warning: it is no better than random play."
        if record.games >= 30 and record.verdict(self.spec) < 1:
            return f"Warning: it is no better than random play, as far as {record.games} games can tell."
        return ""

    def _beside_random_return(self, parts: list[str], rating: float | None) -> list[str]:
        run, ladder = self.run, self.ladder
        if rating is None:
            return ["Too short a run for an outside measure."]
        effort = 4 * FINAL_SHARE * run.timesteps + ladder.cost
        (chance,), _ = self_play_returns(ladder.host, [RandomPlayer()], 2 * ladder.rounds, run.args.seed, effort)
        own = f"return {rating:.4g}" + ("" if np.isnan(chance) else f" (random play's is {chance:.4g})")
        line = f"Outside measure: {'; '.join([own, *parts])}."
        return [line, "Warning: it is no better than random play."] if rating <= chance else [line]
