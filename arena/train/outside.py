"""Measures that owe nothing to a run's own history: exploitability, and games against players that never change."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from arena import stops
from arena.games import GameSpec, Host
from arena.games.adapters.generators import seeded_globals
from arena.judge.ladder import Ladder
from arena.judge.records import Record, meet, self_play
from arena.judge.statistics import FEWEST_GAMES, Estimate, mean_interval
from arena.judge.verdict import THE_RUN, verdict_in_words
from arena.nn.agent import Agent
from arena.nn.building import agents_from
from arena.play import is_trained, load_player
from arena.play.loading import NASH, path_of
from arena.play.players import Player, RandomPlayer, player_of
from arena.run import Mailbox

SHARE, SEARCH_SHARE, FINAL_SEARCH_SHARE = 0.0025, 0.015, 0.008  # of the run's timesteps
MOST_SEARCH_TIME = 0.08  # of the run's, should search cost far more than its count of moves suggests
SHORT_ROUND = 200  # timesteps, which even the shortest run can spare
VERDICT_ROUNDS, VERDICT_SHARE = 400, 0.05  # for the last match against each fixed opponent, and of the run at most


class Request(NamedTuple):
    steps: list[int]  # of the points that it is for
    contenders: list[str]  # the entrants that may lead
    budget: float  # the timesteps of training that it may spend its share of
    seed: int
    timesteps: int  # of the run so far
    seconds: float


class Outside:
    """`figures` are those of the latest measurement, and `leader` is whose."""

    def __init__(self, args: Any, host: Host, opponents: Sequence[str]) -> None:
        self.args, self.spec, self.ladder = args, host.spec, Ladder(host, args.seed, args.network, args.device)
        self.figures: dict[str, Estimate] = {}
        self.leader = ""
        self._records: dict[str, Record] = {}
        self._thin: dict[str, Record] = {}  # which wait to be pooled with the leader's next games
        self._sources = {"random": "random"} if self.spec.num_seats > 1 else {}
        for name in opponents:
            short = NASH * name.startswith(NASH) + path_of(name).name
            self._sources[name if name in self._sources or short in self._sources else short] = name
        self._players: dict[str, Player] = {}

    def rate(self, request: Request, entrants: dict[str, list[Agent]]) -> None:
        """All are rated. The leader is then measured from outside, and only it may become a rung."""
        ladder, effort = self.ladder, self.ladder.share * request.budget / len(entrants)
        for name, agents in entrants.items():
            if not stops.requests.number:
                ladder.rate(name, agents, effort, request.timesteps)
        leader = max(request.contenders, key=lambda name: ladder.ratings.get(name, -np.inf))
        searched = self._measure(request, leader, player_of(entrants[leader]), last=False)
        ladder.lead(leader, entrants[leader], effort, searched)

    def headline(self) -> str:
        """The figure that says most."""
        if self.ladder.decisions:
            return "exploitability"
        rival = f"mcts_{self.ladder.searches.usual}" if self.ladder.searches.usual else "random"
        return f"{self.ladder.measure.unit}_vs_{rival}" if self.spec.competitive else "return"

    def conclude(self, request: Request, leader: str, player: Player) -> list[str]:
        """Measure the player that a run leaves. Its lines warn if it is not clearly better than random play."""
        spec, decisions = self.spec, self.ladder.decisions
        self._measure(request, leader, player, last=True)
        parts = [self._in_words(name, record) for name, record in self._records.items()]
        if not spec.competitive:
            return self._beside_random_return(request, parts)
        warning = self._warning(self._records.get("random"))
        if decisions:
            own, chance = self.figures["exploitability"].value, decisions.exploitability(RandomPlayer())
            parts.insert(0, f"exact exploitability {own:.4f} (random play's is {chance:.4f})")
            if own >= chance and not spec.perfect_information:
                warning = "Warning: it is no better than random play: a best response takes at least as much from it."
            elif own < chance / 2:  # an equilibrium need not beat random play
                warning = ""
        acting = "taking its argmax" if player.deterministic else "sampling its moves"
        line = f"Outside measure, {acting}: {'; '.join(parts)}." if parts else "Too short a run for an outside measure."
        return [line, warning] if warning else [line]

    def verdicts(self, opponents: Sequence[str]) -> list[str]:
        """On the last match against each of these."""
        met = {name: self._records.get(name) for name, source in self._sources.items() if source in opponents}
        return [
            line
            for name, record in met.items()
            if record and self.spec.competitive
            for line in verdict_in_words(self.spec, THE_RUN, name, record)
        ]

    def _measure(self, request: Request, leader: str, player: Player, last: bool) -> dict[int, Record]:
        """Returns its records against the search anchors."""
        ladder, self.figures = self.ladder, {}
        if ladder.decisions:
            self.figures["exploitability"] = Estimate.about(ladder.decisions.exploitability(player), 0)
        elif not self.spec.competitive and (rating := ladder.shown(leader)):
            self.figures["return"] = rating
        effort = request.budget * (FINAL_SEARCH_SHARE if last else SEARCH_SHARE)
        compiling = 10 * self.spec.compiled  # or a first run would drop the match that later ones play
        seconds = 2 + compiling + MOST_SEARCH_TIME * request.seconds / (2 if last else 8)
        searched, usual = ladder.searches.play(player, effort, request.seed, seconds, last), ladder.searches.usual
        self._records = {f"mcts:{usual}": searched[usual]} if usual in searched else {}
        self._records |= self._meet_fixed(request, player, last)
        self._thin, self.leader = {} if last else self._thin, leader  # the last point is of the player that is left
        for name, record in self._records.items():
            record = self._thin.pop(name).pooled(record) if name in self._thin else record
            if ladder.measure.is_thin(record):
                self._thin[name] = record
            else:
                kind = f"{ladder.measure.unit}_vs" if self.spec.competitive else "return_with"
                self.figures[f"{kind}_{name.replace(':', '_')}"] = ladder.measure.estimate(record)
        return searched

    def _meet_fixed(self, request: Request, player: Player, last: bool) -> dict[str, Record]:
        args, ladder, seed, per_round = self.args, self.ladder, request.seed, 2 * self.spec.typical_length
        if not self._sources or per_round > max(request.timesteps / 10, SHORT_ROUND):
            return {}
        for name, source in self._sources.items():  # apart from training's own copies, whose streams are not ours
            if name not in self._players or not is_trained(source):
                self._players[name] = load_player(source, self.spec, args.network, seed=seed, device=args.device)
        records, count = {}, len(self._players)
        for name, rival in self._players.items():
            wanted = max(ladder.rounds, FEWEST_GAMES // 2) if name == "random" else VERDICT_ROUNDS / count
            floor = min(wanted, max(VERDICT_SHARE * request.timesteps, 3 * SHORT_ROUND) / per_round) if last else 1
            rounds = int(np.clip(request.budget * SHARE / per_round / count, max(floor, 1), 2000))
            limits = {"max_effort": 8 * per_round * max(rounds, 4), "deadline": stops.requests.deadline - 0.5}
            (records[name],), _ = meet(ladder.host, [player, rival], [(0, 1)], rounds, seed, ladder.decisions, **limits)
        return {name: record for name, record in records.items() if record.games}

    def _in_words(self, name: str, record: Record) -> str:
        measure, estimate = self.ladder.measure, self.ladder.measure.estimate(record)
        counted = f"{record.games} games" if record.evidence == record.games else f"{record.distinct} distinct games"
        games = "exactly" if record.exact else f"in {counted}"
        if not self.spec.competitive:
            return f"return {estimate:.4g} with {name} {games}"
        return f"{measure.unit} {estimate:{'.3g' if measure.in_returns else '.2f'}} against {name} {games}"

    def _warning(self, record: Record | None) -> str:
        if not record or (verdict := self.ladder.measure.verdict(record)) > 0:
            return ""
        doubt = "" if verdict or record.exact else f", as far as {record.games} games can tell"
        return f"Warning: it is no better than random play{doubt}."

    def _beside_random_return(self, request: Request, parts: list[str]) -> list[str]:
        ladder = self.ladder
        if not (rated := ladder.pooled.get(self.leader)):
            return ["Too short a run for an outside measure."]
        effort = 4 * SHARE * request.timesteps + ladder.cost
        chance = mean_interval(self_play(ladder.host, [RandomPlayer()], 2 * ladder.rounds, self.args.seed, effort)[0])
        own = f"return {rated.estimate:.4g}" + (
            "" if np.isnan(chance.value) else f", and random play's is {chance:.4g}"
        )
        line = f"Outside measure: {'; '.join([own, *parts])}."
        if np.isnan(chance.margin) or rated.estimate.leads(chance):
            return [line]
        doubt = "" if chance.leads(rated.estimate) else ", as far as these games can tell"
        return [line, f"Warning: it is no better than random play{doubt}."]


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
            mailbox.send((outside.ladder.state_dict(), outside.figures, outside.leader))
