"""How much a player can be exploited: exactly where the game is small, and else by training a response to it."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from arena import stops
from arena.common.config import to_flags
from arena.common.statistics import Estimate, mean_interval
from arena.games import Host, game_seeds
from arena.games.traits import OPENNESS, flagged, traits_of
from arena.judge.measure import Measure
from arena.play import load_player
from arena.play.decisions import Decisions, walk_decisions
from arena.play.matches import duel_seats, match_opening, play, sides_of
from arena.play.players import parts_of
from arena.play.records import Record, exact_records, meet
from arena.play.transcripts import Log, play_and_note
from arena.tools._players import Entry
from arena.tools._scripts import train_quietly

SEARCH_SECONDS = 20  # for a game that the response wins, one game at a time


class Attack:
    """On one player. The response is trained in `folder` by these `settings`, when a question first needs it."""

    def __init__(self, host: Host, entry: Entry, folder: Path, settings: dict[str, Any], games: int) -> None:
        self._host, self._entry, self._folder, self._settings, self._games = host, entry, folder, settings, games
        self._seed: int = settings["seed"]
        decisions = walk_decisions(host.spec) if entry.agents or entry.source == "random" else None
        self._tree: Decisions | None = decisions if decisions and decisions.knows(entry.player) else None
        self._players: list[Any] = []  # the response and the player

    def exploitability(self) -> dict[str, Any]:
        """From the game's real start."""
        if self._tree:
            exact = self._tree.exploitability(self._entry.player)
            return {"player": self._entry.name, "method": "exact", "exploitability": exact, "low": exact, "high": exact}
        bound = dict(zip(("exploitability", "low", "high"), np.maximum(self._gain((0, 0)), 0), strict=True))
        score = self._score(self._record()) if self._host.spec.competitive else {}
        return {"player": self._entry.name, "method": "lower bound", **bound, **score}

    def result(self) -> dict[str, Any]:
        """From varied openings, where the game has no chance of its own to vary it."""
        record = self._record()
        gain = Estimate.about(record.gain, 0) if record.exact else self._gain(match_opening(self._host.spec))
        exact = {"exact_exploitability": self._tree.exploitability(self._entry.player)} if self._tree else {}
        about = {"player": self._entry.name, "seconds": self._settings["max_seconds"], "response": str(self._folder)}
        return about | self._score(record) | gain.columns("response_gain") | exact

    def a_win(self) -> str:
        """A game that the response wins, in words. It is logged in the response's folder too."""
        spec, name, deadline = self._host.spec, self._entry.name, time.monotonic() + SEARCH_SECONDS
        if spec.layout.frames:
            return f"A log holds no pictures. To film a game, give `play` both {self._folder} and {name}."
        games, sides, tried = self._host.open(1), sides_of(spec), 0
        for tried, seed in enumerate(game_seeds(self._games, self._seed), 1):
            attacks = sides == tried % (sides.max() + 1)
            seated = [self._with_response()[not own] for own in attacks]
            transcript = play_and_note(games, seated, seed, match_opening(spec)[1] // 2)
            if games.done[0] and games.returns[0, attacks].max() > games.returns[0, ~attacks].max():
                players = {seat: "response" if own else name for seat, own in zip(spec.seats, attacks, strict=True)}
                (log := Log(self._folder / "win.jsonl")).add(transcript, games, players=players)
                moves = ", ".join("+".join(move.name for move in turn.values()) for turn in transcript.turns)
                opening = f", after {transcript.opening} random moves" * bool(transcript.opening)
                seat = spec.seats[attacks.argmax()]
                return f"As {seat}, the response beat {name} in this game{opening} ({log.path}):\n  {moves}"
            if time.monotonic() > deadline:
                break
        return f"The response won none of {tried} further games against {name}."

    def _with_response(self) -> list[Any]:
        if self._players:
            return self._players
        spec, entry, settings = self._host.spec, self._entry, self._settings
        print(f"Training a best response to {entry.name} for {settings['max_seconds']:.0f} s, in {self._folder}")
        game = {"env_id": spec.env_id, "env_kwargs": spec.env_kwargs, "run_dir": self._folder}
        sides = {name: value for name, value in traits_of(spec).items() if name not in OPENNESS} | flagged(spec)
        sides |= {"policy_sharing": "team" if any(spec.teams) else "none"}
        sides["opponent_actions"] = "argmax" if parts_of(entry.player)[0].deterministic else "sample"
        if spec.competitive:  # against a player that never adapts, nothing is gained by mixing
            sides["hidden_information"] = False
        if any(agent.memory_size for agent in entry.agents or ()):  # or the response would be the weaker by its design
            sides["memory"] = True
        train_quietly(to_flags(game | sides | settings | {"fixed_opponents": [entry.source], "fixed_opponent_prob": 1}))
        self._players = [load_player(str(self._folder), spec, settings.get("network")), entry.player]
        return self._players

    def _record(self) -> Record:
        exact = exact_records(self._tree, self._with_response(), [(0, 1)]).get((0, 1))
        return exact or meet(self._host, self._with_response(), [(0, 1)], -(-self._games // 2), self._seed)[0][0]

    def _score(self, record: Record) -> dict[str, float]:
        return Measure("score").estimate(record).columns("response_score") if record.games else {}

    def _gain(self, opening: tuple[int, int]) -> Estimate:
        """What one team gets with the response, less what it gets in the same games without."""
        host, players, seeds = self._host, self._with_response(), game_seeds(self._games, self._seed)
        deviating = duel_seats(host.spec, [(0, 1)], range(self._games))[:, 0, 0]
        seatings = deviating, np.ones_like(deviating)
        tried, usual = (play(host, players, seated, seeds, opening=opening) for seated in seatings)
        if not (tried.finished.all() and usual.finished.all()):
            raise stops.Stopped(stops.requests.number)
        return mean_interval(((tried.returns - usual.returns) * (deviating == 0)).sum(1) / (deviating == 0).sum(1))
