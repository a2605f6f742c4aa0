"""When a run audits what was guessed about its game, and on which episodes. It never touches what training draws from.

The work is counted in moves, never in seconds, so that every machine corrects a run at the same step.
"""

import time
from contextlib import closing
from functools import cached_property
from typing import Any

import numpy as np

from arena import stops
from arena.games import Games, GameSpec, Host, game_seeds
from arena.games.adapters.generators import seeded_globals
from arena.games.adapters.sources import make_adapter
from arena.games.examining import recall
from arena.games.examining.audit import Audit, guesses_in
from arena.games.examining.trial import Trial
from arena.games.stepping.recorder import Recordings
from arena.games.traits import with_readings
from arena.nn import Agent
from arena.play.matches import own_random_streams
from arena.play.players import player_of
from arena.run import Run, ranks

# Shares of a run's timesteps: for replayed moves, for the sample of episodes, and for each experiment on a memory.
REPLAYED, SAMPLED, RECALLED = 0.008, 0.04, 0.025
FAST_THRIFT = 0.1  # where a timestep costs next to nothing, and a replayed move as much as ever
HEAD_START, FEWEST_STEPS, MOST_STEPS = 1000, 100, 1000  # moves that may be replayed at once; those of one experiment
NEWS_CREDIT = 5000  # more moves, kept for games that end in a new way, as skill brings those late
FEWEST_RECALLED, OWN_GAMES, OWN_STEPS = 1200, 16, 32
# An audit is due when the run's length has doubled, after this share of it, and when a game has ended in a new way.
# A memory needs time to be learnt.
STRIDE, LAST_AUDIT, LAST_MEMORY = 0.125, 0.95, 0.6


class Auditor:
    """Each process audits its own games, so that none waits for another. A timestep costs `cost` plain moves."""

    def __init__(self, run: Run, host: Host, cost: float = 1) -> None:
        self.run, self.host, self.spec = run, host, run.spec
        self._thrift = cost * (FAST_THRIFT if run.spec.fast else 1)
        self._recordings, self._is_watching = Recordings(SAMPLED * self._thrift), False
        self.known: dict[str, Any] = {"audited_at": 0, "progress": 0.0, "recalled_at": 0, "moves": 0}
        self._began, self._seconds = time.monotonic(), 0.0
        run.keep("audit", self)

    @property
    def guesses(self) -> set[str]:
        """Without those that a flag has made moot."""
        setup, moot = self.run.setup, set()
        may_get_a_memory = {"memory", "memory_units"} & vars(setup.args).keys() and "memory" not in setup.given
        if setup.design.memory or not may_get_a_memory or self.spec.layout.kind == "picture":
            moot.add("forgets")
        if {"hidden_information", "mixed_strategy"} & setup.given:
            moot.add("independent")
        return guesses_in(self.spec) - moot

    def watch(self, games: Games) -> None:
        """Record a batch that training has just reset. A run that offers none has its players play a small one."""
        if self.guesses - {"forgets"}:
            self._recordings.watch(games)
            self._is_watching = True

    def look(self, agents: list[Agent]) -> None:
        """After an iteration: audit if it is time, and tell the run of any correction."""
        run, known, guesses = self.run, self.known, self.guesses
        is_due = run.timesteps >= 2 * known["audited_at"] or run.progress >= known["progress"] + STRIDE
        is_too_late = run.fraction_done() > LAST_AUDIT or stops.wanted()
        if is_too_late or not (guesses and (is_due or self._recordings.has_news)):
            return
        if is_due:
            known["audited_at"], known["progress"] = run.timesteps, run.progress
        began, seed = time.monotonic(), int(game_seeds(1, run.args.seed, run.timesteps, ranks.rank(), 2)[0] >> 33)
        with seeded_globals(seed), own_random_streams(seed):
            if guesses - {"forgets"}:
                self.spec = self._replay(guesses, agents, seed)
            if "forgets" in guesses:
                self.spec = self._recall(agents, seed)
        run.reconsider(self.spec)
        self._seconds += (now := time.monotonic()) - began
        run.log("charts/audit_time_share", (self._seconds + self._recordings.seconds) / (now - self._began))

    def state_dict(self) -> dict[str, Any]:
        return self.known

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.known = state | {"progress": 0.0}  # the run may have another limit now

    def _replay(self, guesses: set[str], agents: list[Agent], seed: int) -> GameSpec:
        spec, known = self.spec, self.known
        if not self._is_watching:
            self._play(agents)
        credit = HEAD_START + REPLAYED * self._thrift * self.run.timesteps / ranks.size() - known["moves"]
        if credit + NEWS_CREDIT * self._recordings.has_news <= 0:
            guesses = guesses & {"teams"}  # which needs no replay
        steps = int(min(max(credit / 10, FEWEST_STEPS), MOST_STEPS))
        rare, usual = self._recordings.take()
        if not (rare and guesses):
            return spec
        trial = self._trial
        trial.moves, trial.rng = 0, np.random.default_rng(seed)
        with trial.watched():
            spec = Audit(spec, trial, known).run(guesses, rare, usual, steps)
        known["moves"] += trial.moves
        return spec

    def _play(self, agents: list[Agent]) -> None:
        games, player = self._own_games, player_of(agents, sample=True)
        for _ in range(max(OWN_STEPS, self.spec.typical_length)):
            where: Any = games.acting.nonzero()
            games.actions[where] = player.act(games, where)
            games.step()

    def _recall(self, agents: list[Agent], seed: int) -> GameSpec:
        run, moves = self.run, min(int(RECALLED * self._thrift * self.run.timesteps), recall.MOVES)
        if moves < FEWEST_RECALLED or run.timesteps < 4 * self.known["recalled_at"] or run.progress > LAST_MEMORY:
            return self.spec
        self.known["recalled_at"] = run.timesteps
        played = recall.play(self._recalled_games, player_of(agents, sample=True).act, moves, seed)
        reading = recall.judge_forgetting(self.spec, played, "moves of the learner")
        return with_readings(self.spec, {"forgets": reading}) if reading.value and reading.sure else self.spec

    @cached_property
    def _recalled_games(self) -> Games:
        return self.host.open(min(OWN_GAMES, self.host.capacity))

    @cached_property
    def _own_games(self) -> Games:
        """They go on from one audit to the next, so that long ones end too."""
        games = self.host.open(min(OWN_GAMES, self.host.capacity))
        games.reset(game_seeds(games.size, self.run.args.seed, self.run.timesteps, ranks.rank(), 3))
        self._recordings.watch(games)
        return games

    @cached_property
    def _trial(self) -> Trial:
        spec = self.spec
        game = make_adapter(spec.env_id, spec.env_kwargs | spec.frame_ready_kwargs, spec)
        trial = Trial(spec.env_id, self.run.exits.enter_context(closing(game)), self.run.args.game_timeout)
        trial.slot.global_random = spec.global_random
        return trial
