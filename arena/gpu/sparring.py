"""Finding a learner's blind spots: the games that it loses to plain search and to the run's sparring partners."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from arena.games import Host, game_seeds
from arena.gpu.games import FixedGames
from arena.judge.sparring import make_partner
from arena.nn import Agent
from arena.play.matches import WATCHED_AFTER, match_opening, outcome
from arena.play.players import NetworkPlayer, find
from arena.run import Run, usable_cores
from arena.search.uct import UctPlayer

SIMULATIONS, MATCHES, REMEMBERED = 100, 16, 8  # matches in a run, and the latest of them whose defeats are revisited
ENOUGH_DEFEATS = 0.02  # of those games. With fewer, games are revisited less often, and with none not at all.


class Sparring:
    """A thread plays each match on the CPU. Only a run that must repeat exactly, as one on a CPU does, waits for it."""

    def __init__(self, run: Run, games: FixedGames) -> None:
        self._run, self._games, self._size = run, games, min(max(run.args.num_envs // 64, 16), 256)
        self._thread, self._host = run.exits.enter_context(ThreadPoolExecutor(1)), Host(run.spec, self._size, 0)
        self._match: Future[tuple[np.ndarray, np.ndarray]] | None = None
        self._played: list[tuple[np.ndarray, np.ndarray]] = []  # each match's scores, and the states of its defeats
        self._due = 0.0  # the run's progress
        self._waits, self._is_over = not (games.on_gpu or run.args.max_seconds), threading.Event()
        run.exits.callback(self._is_over.set)

    def go_on(self, agent: Agent) -> None:
        """Have the games revisit the latest defeats, and begin another match if one is due."""
        run = self._run
        is_due = run.progress >= self._due
        if self._match and (is_due if self._waits else self._match.done()):
            self._played, self._match = [*self._played, self._match.result()][-REMEMBERED:], None
            scores, positions = zip(*self._played, strict=True)
            probability = run.args.revisit_prob * min((np.concatenate(scores) == 0).mean() / ENOUGH_DEFEATS, 1)
            self._games.revisit(np.concatenate(positions, dtype=positions[0].dtype), probability)
            run.log_scores("sparring/score", scores[-1])
            run.log("sparring/revisit_prob", probability)
        if is_due and run.args.revisit_prob and not self._match:
            twin = agent.frozen_copy().cpu()
            twin.precision = "float32"
            partners = list(run.sparring.shares)
            run.sparring.note_training([f"mcts:{SIMULATIONS}", *partners])
            self._match = self._thread.submit(self._play, twin, partners, run.new_seed())
            self._due = run.progress + 1 / MATCHES

    def _play(self, agent: Agent, partners: list[str], seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Search and each partner take an equal part of the games."""
        spec, games, teams = self._run.spec, self._host.open(self._size), np.array(self._run.spec.teams)
        learner, search = NetworkPlayer(agent, sample=False), UctPlayer(SIMULATIONS, seed)
        spare_cores = max(usable_cores() - self._games.shares - 2, 1)  # beside rating and writing
        ours = teams == np.arange(games.size)[:, None] % (teams.max() + 1)  # [game, seat]
        rivals = np.arange(games.size)[:, None] // (teams.max() + 1) % (len(partners) + 1)  # [game, 1]; 0 is search
        players = [make_partner(name, spec, seed) for name in partners]
        games.restarts, live, returns = False, np.ones(games.size, bool), np.zeros(ours.shape)
        seen: list[tuple[np.ndarray, np.ndarray]] = []  # at each step, the games that go on and their states
        games.reset(game_seeds(games.size, seed), match_opening(spec))
        while live.any() and len(seen) < WATCHED_AFTER * spec.typical_length and not self._is_over.is_set():
            seen.append((np.flatnonzero(live), games.positions(np.flatnonzero(live))))
            if len((where := find(games.acting & live[:, None] & ours))[0]):
                games.actions[where] = learner.act(games, where)
            if len((where := find(games.acting & live[:, None] & ~ours & (rivals == 0)))[0]):
                games.actions[where] = search.choose(games.positions(where[0]), spec, spare_cores)[:, None]
            for number, player in enumerate(players, 1):
                if len((where := find(games.acting & live[:, None] & ~ours & (rivals == number)))[0]):
                    games.actions[where] = player.act(games, where)
            games.step(live)
            returns[games.done], live = games.returns[games.done], live & ~games.done
        scores = outcome(*(np.where(side, returns, -np.inf).max(1) for side in (ours, ~ours)))
        lost = [states[scores[rows] == 0] for rows, states in seen]
        return scores, np.concatenate(lost, dtype=lost[0].dtype)
