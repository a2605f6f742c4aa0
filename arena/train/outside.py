"""Measures that owe nothing to a run's own history: exploitability, and games against players that never change."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from arena import stops
from arena.games import GameSpec, Host
from arena.games.adapters.generators import seeded_globals
from arena.judge.ladder import SHARE as LADDER_SHARE
from arena.judge.ladder import Ladder, self_play_returns
from arena.judge.records import Record, meet
from arena.nn.agent import Agent
from arena.nn.building import agents_from
from arena.play import is_trained, load_player
from arena.play.players import Player, RandomPlayer, player_of
from arena.run import Mailbox

SHARE, SEARCH_SHARE, FINAL_SEARCH_SHARE = 0.0025, 0.015, 0.008  # of the run's timesteps
MOST_SEARCH_TIME = 0.08  # of the run's, should search cost far more than its count of moves suggests
SHORT_ROUND = 200  # timesteps, which even the shortest run can spare
LEAST_SCORE = 0.55  # against random play


class Request(NamedTuple):
    steps: list[int]  # of the points that it is for
    leader: str
    budget: float  # the timesteps of training that it may spend its share of
    seed: int
    timesteps: int  # of the run so far
    seconds: float


class Outside:
    """`figures` and `records` are those of the latest measurement."""

    def __init__(self, args: Any, host: Host, opponents: Sequence[str]) -> None:
        self.args, self.spec, self.ladder = args, host.spec, Ladder(host, args.seed, args.network, args.device)
        self.figures: dict[str, float] = {}
        self.records: dict[str, Record] = {}
        self._sources = {"random": "random"} if self.spec.num_seats > 1 else {}
        for name in opponents:
            short = Path(name).name
            self._sources[name if name in self._sources or short in self._sources else short] = name
        self._players: dict[str, Player] = {}

    def rate(self, request: Request, entrants: dict[str, list[Agent]]) -> None:
        """The leader is measured from outside, and only it may become a rung, since only it meets the anchors."""
        searched = self._measure(request, player_of(entrants[request.leader]), last=False)
        effort = LADDER_SHARE * request.budget / len(entrants)
        for name, agents in entrants.items():
            if not stops.requests.number:
                self.ladder.rate(
                    name, agents, effort, searched if name == request.leader else {}, name == request.leader
                )

    def headline(self) -> str:
        """The figure that says most."""
        if self.ladder.decisions:
            return "exploitability"
        rival = f"mcts_{self.ladder.searches.usual}" if self.ladder.searches.usual else "random"
        return f"{self.ladder.measure.unit}_vs_{rival}" if self.spec.competitive else "return"

    def conclude(self, request: Request, player: Player) -> list[str]:
        """Measure the player that a run leaves. Its lines warn if it is no better than random play."""
        spec, decisions = self.spec, self.ladder.decisions
        self._measure(request, player, last=True)
        parts = [self._in_words(name, record) for name, record in self.records.items()]
        if not spec.competitive:
            return self._beside_random_return(request, parts)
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

    def _measure(self, request: Request, player: Player, last: bool) -> dict[int, Record]:
        """Returns its records against the search anchors."""
        ladder = self.ladder
        self.figures = {"exploitability": ladder.decisions.exploitability(player)} if ladder.decisions else {}
        effort = request.budget * (FINAL_SEARCH_SHARE if last else SEARCH_SHARE)
        seconds = 2 + MOST_SEARCH_TIME * request.seconds / (2 if last else 8)
        searched, usual = ladder.searches.play(player, effort, request.seed, seconds, last), ladder.searches.usual
        self.records = {f"mcts:{usual}": searched[usual]} if usual in searched else {}
        self.records |= self._meet_fixed(request, player, last)
        for name, record in self.records.items():
            if self.spec.competitive:
                self.figures[f"{ladder.measure.unit}_vs_{name.replace(':', '_')}"] = ladder.measure.result(record)
            else:
                self.figures[f"return_with_{name.replace(':', '_')}"] = record.earned
        return searched

    def _meet_fixed(self, request: Request, player: Player, last: bool) -> dict[str, Record]:
        args, seed, per_round = self.args, request.seed, 2 * self.spec.typical_length
        if not self._sources or per_round > max(request.timesteps / 10, SHORT_ROUND):
            return {}
        for name, source in self._sources.items():  # apart from training's own copies, whose streams are not ours
            if name not in self._players or not is_trained(source):
                self._players[name] = load_player(source, self.spec, args.network, seed=seed, device=args.device)
        effort = request.budget * SHARE
        floor = min(self.ladder.rounds, request.timesteps / 20 / per_round) if last else 1
        rounds = int(np.clip(effort / per_round / len(self._players), max(floor, 1), 2000))
        pairs, limit = [(0, 1 + n) for n in range(len(self._players))], 8 * per_round * rounds * len(self._players)
        records, _ = meet(self.ladder.host, [player, *self._players.values()], pairs, rounds, seed, max_effort=limit)
        return {name: record for name, record in zip(self._players, records, strict=True) if record.games}

    def _in_words(self, name: str, record: Record) -> str:
        if not self.spec.competitive:
            return f"return {record.earned:.4g} with {name} ({record.games} games)"
        measure = self.ladder.measure
        (low, high), form = measure.interval(record), ".3g" if measure.in_returns else ".2f"
        interval = "" if np.isnan(low) else f"{low:{form}} to {high:{form}}, "
        result = f"{measure.unit} {measure.result(record):{form}}"
        return f"{result} against {name} ({interval}{record.distinct} distinct games)"

    def _warning(self, record: Record | None) -> str:
        if not record:
            return ""
        if record.gain <= 0 if self.ladder.measure.in_returns else record.score < LEAST_SCORE:
            return "Warning: it is no better than random play."
        if record.games >= 30 and self.ladder.measure.verdict(record) < 1:
            return f"Warning: it is no better than random play, as far as {record.games} games can tell."
        return ""

    def _beside_random_return(self, request: Request, parts: list[str]) -> list[str]:
        ladder = self.ladder
        if (rating := ladder.ratings.get(request.leader)) is None:
            return ["Too short a run for an outside measure."]
        effort = 4 * SHARE * request.timesteps + ladder.cost
        (chance,), _ = self_play_returns(ladder.host, [RandomPlayer()], 2 * ladder.rounds, self.args.seed, effort)
        own = f"return {rating:.4g}" + ("" if np.isnan(chance) else f" (random play's is {chance:.4g})")
        line = f"Outside measure: {'; '.join([own, *parts])}."
        return [line, "Warning: it is no better than random play."] if rating <= chance else [line]


def serve(args: Any, spec: GameSpec, mailbox: Mailbox, seed: int) -> None:
    """In a process beside the run's, answer each request with the ladder's next state and the outside figures."""
    capacity, opponents = mailbox.next()
    with Host(spec, capacity, 0, args.game_timeout) as host:
        outside = Outside(args, host, opponents)
        while True:
            request, snapshots, ladder = mailbox.next()
            outside.ladder.load_state_dict(ladder)
            entrants = {name: agents_from(own, args.network, args.device) for name, own in snapshots.items()}
            with seeded_globals(request.seed):
                outside.rate(request, entrants)
            mailbox.send((outside.ladder.state_dict(), outside.figures))
