"""The life of a run: its counters and limits, and the parts that are saved with it."""

import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from arena import stops
from arena.common import trust
from arena.common.config import settings_of
from arena.common.processes import PARENT
from arena.common.statistics import Estimate
from arena.common.user_code import is_user_code
from arena.errors import GameError, RunError
from arena.games import GameSpec, Host, game_seeds, traits
from arena.games.stepping.host import useful_workers
from arena.judge.sparring import Sparring
from arena.nn import Agent
from arena.play.payoffs import Payoffs
from arena.run import folder, messages, ranks
from arena.run.args import LIMITS
from arena.run.logger import Board
from arena.run.machine import tune_process
from arena.run.marks import Marks
from arena.run.progress import Progress
from arena.run.setup import Setup
from arena_utils import POOL_FOLDER, Snapshot, SnapshotId, SnapshotPool, Writer, write_whole

# Closing matches take about this share of a run, and more in Python. They may go so many seconds past --max-seconds.
CLOSING_SHARE, CLOSING_SHARE_IN_PYTHON, OVERTIME = 0.03, 0.055, 3.0
START_SECONDS = 5  # at most, for the closing match against --init-from


class Stateful(Protocol):
    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> Any: ...


Part = TypeVar("Part", bound=Stateful)


class Diverged(RunError):
    """The weights are no longer numbers, so nothing more may be saved."""


class Corrected(Exception):
    """Play has contradicted a guess about the game. The run is saved, and `launch` takes it up again."""


class Run:
    """A loop of one's own is `while run.continues(): ...; run.advance(timesteps)`.

    Where a script runs as several processes, every rank has one, and only the leading rank's writes anything.
    """

    payoffs: Payoffs  # of its pool, where it has a population
    sparring: Sparring  # its blind spots, where it is judged

    def __init__(self, setup: Setup) -> None:
        self.setup, self.args, self.spec = setup, setup.args, setup.spec
        self.leads = ranks.leads()
        counters = ("iteration", "timesteps", "seconds", "launches")
        saved: dict[str, Any] = ranks.share({name: setup.state[name] if setup.state else 0 for name in counters})
        self.iteration: int = saved["iteration"]
        self.timesteps: int = saved["timesteps"]
        if setup.corrected and self.args.total_timesteps and "total_timesteps" not in setup.given:
            self.args.total_timesteps = max(self.args.total_timesteps, 2 * self.timesteps)  # time to learn anew
        self._earlier_seconds, self._launches = saved["seconds"], saved["launches"]
        self.progress = 0.0  # from 0 to 1, towards the nearest limit
        self.standing = ""  # shown beside the progress bar
        self.best: list[tuple[int, int]] = [(0, 0)]  # the members that `load_policy` takes from this run
        self.members = [self.best]  # all that it could have been
        self.shipped: list[Snapshot] = []  # what it takes in place of their newest snapshots, once the run has ended
        self.summary: list[str] = []  # printed at the end
        self.last_words: list[str] = []  # and after all else
        self.before_stopping: list[Callable[[], None]] = []  # not before timed saves, which must change nothing
        self.board: Board | None = None
        self.marks = Marks(self.args)
        self._parts: dict[str, Stateful] = {}
        self._saved_at = -np.inf
        self._saved_iteration = -1
        self._display, self.exits = Progress(), ExitStack()
        self.has_trained = True  # a script may play for some iterations before it learns anything
        self._streams = 0
        self._error: BaseException | None = None
        self._corrected: GameSpec | None = None
        self.relay = ranks.Relay()
        self._to_board = self.relay.to_leader(self._write)

    def __enter__(self) -> Self:
        args, state = self.args, self.setup.state
        with ExitStack() as exits:
            exits.push(lambda kind, error, traceback: self._leave_ranks(error or self._error))
            exits.enter_context(stops.noting())
            if self.leads:
                self.path = exits.enter_context(folder.holding(self.setup))
                self.board = Board(self.path, args, settings_of(args), state and state["board"], self.timesteps)
                exits.callback(self.board.close)
            else:
                self.path = Path(exits.enter_context(tempfile.TemporaryDirectory()))
            self._writer, sizes = Writer(self.setup.never_waits), (args.max_snapshots, args.cache_megabytes * 2**20)
            exits.callback(self._writer.finish)  # while the folder is still locked
            self.pool = SnapshotPool(self.path / POOL_FOLDER, *sizes, notify=self.say, writer=self._writer)
            self._parts["pool"] = self.pool
            if state:
                self.pool.load_state_dict(state["parts"]["pool"])
                self.best = state["best"]
            self._named: list[SnapshotId] = self.pool.ids()
            self.pool.release(self._named)
            self.pool.tidy(self.iteration)
            if self.setup.corrected and len(self.pool):  # they would carry the old guess into every match
                moved = self.pool.set_aside(self.pool.ids())
                self.setup.notices.append(f"The ratings start afresh, and the snapshots so far are now in {moved}.")
            tune_process(args.num_threads, self.new_seed())
            self.rng = np.random.default_rng(self.new_seed())
            self.exits = exits.pop_all()
        self._began, self._first_timestep = time.monotonic(), self.timesteps
        self._first_progress = self.fraction_done()
        if args.max_seconds and (self.leads or not ranks.are_local()):  # the first of those ends the others
            stops.requests.deadline = self._began + max(args.max_seconds - self._earlier_seconds, 0) + OVERTIME
        for name, kwargs in ((args.env_id, self.spec.env_kwargs), (args.network, None)):
            if name and is_user_code(name):
                trust.remember(name, kwargs)
        if self.board:
            self.say(messages.opening(self.setup, self.path, self._limit_reached()))
            self.board.text("start", self.setup.notices, self.timesteps)
            if self.setup.corrected or not (self.path / "description.txt").exists():
                write_whole(self.path / "description.txt", messages.description(self.setup).encode())
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> bool:
        self._error = error
        cut_short = isinstance(error, stops.Stopped)
        if isinstance(error, KeyboardInterrupt):
            stops.ask(error.number if isinstance(error, stops.Stopped) else signal.SIGINT)
        with self.exits:
            self._display.close()
            finished = (error is None or cut_short) and not self.signal
            if error is None or cut_short or (isinstance(error, GameError | Corrected) and self._saved_iteration >= 0):
                for prepare in self.before_stopping:
                    prepare()
                if self._saved_iteration >= 0 or error is None:  # or some part may not have been restored yet
                    self.save(final=finished)
                self._writer.finish()
            if finished:
                self.say("\n".join(lines := self._closing_lines(cut_short)))
                if self.board:
                    self.board.text("summary", "\n".join(lines).splitlines(), self.timesteps)
            elif isinstance(error, RunError | KeyboardInterrupt | None):
                self.say(messages.stopped(self.path, self.signal))
            number = self.signal
        if number and isinstance(error, KeyboardInterrupt | None):
            sys.exit(128 + number)
        return cut_short

    def _leave_ranks(self, error: BaseException | None) -> None:
        """After a correction, copies of the script are started anew, and torchrun's ranks go on together."""
        if not isinstance(error, Corrected):
            ranks.leave(error)
        elif ranks.are_local():
            ranks.leave(None)

    def _closing_lines(self, cut_short: bool) -> list[str]:
        lines = [*self.summary, *messages.advice(self.spec, self.setup.design.memory > 0)]
        if not (self.iteration and self.has_trained):
            lines = [messages.NEVER_TRAINED]
        elif cut_short or time.monotonic() > stops.requests.deadline:
            lines.append(messages.CUT_SHORT)
        if self.setup.corrected and self._first_progress > 0.5:
            lines.append(messages.CORRECTED_LATE.format(self._first_progress))
        finished = messages.finished(self.setup, self.path, self.timesteps, self.seconds, self._limit_reached())
        return [*lines, finished, *self.last_words]

    @property
    def seconds(self) -> float:
        return self._earlier_seconds + time.monotonic() - self._began

    @contextmanager
    def starting_up(self) -> Iterator[None]:
        """The time inside does not count towards --max-seconds."""
        began, deadline, stops.requests.deadline = time.monotonic(), stops.requests.deadline, np.inf
        yield
        self._began += (spent := time.monotonic() - began)
        stops.requests.deadline = deadline + spent

    @property
    def signal(self) -> int:
        """The signal that has asked the run to stop, or 0."""
        return stops.requests.number

    @property
    def must_stop(self) -> bool:
        """Whether a signal has come, or even the time for closing matches has run out."""
        return stops.wanted()

    @property
    def origin(self) -> dict[str, Any]:
        """What a snapshot records of where it came from."""
        counts = {"iteration": self.iteration, "timesteps": self.timesteps}
        return {"script": self.setup.script, **counts, "init_timesteps": self.args.init_timesteps or 0}

    def prepare(self, agent: Agent) -> Agent:
        """Load any --init-from, and put the agent on --device at --precision."""
        if initial := self.setup.initial:  # with fixed seats, the weights that trained in this agent's
            fitting = [snapshot for snapshot in initial if snapshot["design"]["seats"] == agent.design.seats]
            agent.start_from((fitting or initial)[0]["weights"])
        agent.precision = self.args.precision
        return agent.to(self.args.device).eval()  # dropout and batch statistics would make play and learning differ

    def new_seed(self) -> int:
        """The seed of a stream that no other rank, launch or caller has."""
        self._streams += 1
        return int(game_seeds(1, self.args.seed, self._launches, ranks.rank(), self._streams)[0] >> np.uint64(1))

    def host(self, capacity: int) -> Host:
        """Somewhere to run games, closed with the run."""
        workers = self.args.num_workers
        if workers is None and ranks.size() > 1:
            workers = useful_workers(self.spec, capacity, ranks.cores()) if ranks.are_local() else 0
        return self.exits.enter_context(Host(self.spec, capacity, workers, self.args.game_timeout))

    def keep(self, name: str, part: Part) -> Part:
        """Save `part` with the run from now on, and restore it if this run is a resumed one."""
        self._parts[name] = part
        if saved := ranks.share(self.setup.state and self.setup.state["parts"].pop(name, None)):
            part.load_state_dict(saved)
        return part

    def say(self, message: str) -> None:
        if self.leads:
            self._display.say(message)

    def log(self, tag: str, value: float | Estimate) -> None:
        self._to_board(Board.log, tag, value if isinstance(value, Estimate) else float(value))

    def log_scores(self, tag: str, scores: np.ndarray) -> None:
        """One for each game. Their mean is drawn with its interval, once there are enough."""
        self._to_board(Board.log_score, tag, float(scores.sum()), scores.size)

    def _write(self, method: Callable[..., None], *report: Any) -> None:
        if self.board:
            method(self.board, *report)

    def continues(self) -> bool:
        """Between iterations: save if it is time, and say whether to run another."""
        if time.monotonic() - self._saved_at >= self.args.save_seconds and self._saved_iteration != self.iteration:
            self.save()
        if os.environ.get(PARENT, str(os.getppid())) != str(os.getppid()):
            stops.ask(signal.SIGTERM)
        done, signals, specs = zip(*ranks.gather((self.fraction_done(), self.signal, self._corrected)), strict=True)
        self.progress, self._corrected = min(done[0], 1.0), next(filter(None, specs), None)
        stops.ask(max(signals))
        # Only what was gathered counts. A signal that has come since would stop some ranks and not the others.
        if self._corrected and not any(signals):
            raise Corrected("\n".join(traits.corrections_in_words(self.spec, self._corrected)))
        return self.progress < 1 and not any(signals)

    def reconsider(self, spec: GameSpec) -> None:
        """Take the description that an audit has left. If a trait has changed, `continues` raises `Corrected`."""
        if changed := traits.corrections(self.spec, spec):
            self._corrected = replace(spec, corrected=sorted({*spec.corrected, *changed}))
        else:
            vars(self.spec).update(vars(spec))  # only its evidence has grown

    def fraction_done(self) -> float:
        return max(self._fractions().values())

    def _fractions(self) -> dict[str, float]:
        args, closing = self.args, CLOSING_SHARE if self.spec.fast else CLOSING_SHARE_IN_PYTHON
        seconds = args.max_seconds and args.max_seconds - max(closing * args.max_seconds - OVERTIME, 0)
        if seconds and args.init_from:
            seconds -= min(0.1 * seconds, START_SECONDS)
        limits = args.total_timesteps, seconds, args.total_iterations
        counts = self.timesteps, self.seconds, self.iteration
        return {name: done / limit for name, done, limit in zip(LIMITS, counts, limits, strict=True) if limit}

    def _limit_reached(self) -> str:
        """The clock runs on through the closing matches, so it is named last."""
        reached = [name for name, done in self._fractions().items() if done >= 1]
        return min(reached, key=lambda name: name == "max_seconds", default="")

    def advance(self, timesteps: int) -> None:
        """Count one finished iteration."""
        self.iteration += 1
        self.timesteps += timesteps
        self.marks.unit = self.marks.unit or timesteps
        if not self.board:
            return
        spent, done = time.monotonic() - self._began, min(self.fraction_done(), 1.0)
        speed = (self.timesteps - self._first_timestep) / spent
        self.log("charts/SPS", speed)
        self.log("pool/size", len(self.pool))
        self.board.write_at(self.marks.logged(self.timesteps - timesteps, self.timesteps))
        self.board.send(before=self.marks.last(self.timesteps))
        left = (1 - done) * spent / max(done - self._first_progress, 1e-9)
        self._display.show(done, self.timesteps, speed, left, self.standing)

    def require_finite(self, finite: bool) -> None:
        if not finite:
            raise Diverged(
                f"The loss turned NaN or infinite in iteration {self.iteration + 1}. Those weights were not kept. "
                "Resume with a lower learning rate, and check any loss term or network of your own."
            )

    def save(self, final: bool = False) -> None:
        self._saved_at, self._saved_iteration = time.monotonic(), self.iteration
        if not self.board:
            return
        if final:
            self.board.write_at([self.marks.last(self.timesteps)])
        state = {
            **self.origin,
            "script_file": self.setup.script_file,
            "args": settings_of(self.args),
            "given": sorted(self.setup.given),
            "game": self.spec.to_dict(),
            "corrected": self._corrected and self._corrected.to_dict(),
            "seconds": self.seconds,
            "launches": self._launches + 1,
            "finished": final,
            "best": self.best,
            "members": self.members,
            "shipped": self.shipped,
            "board": self.board.state_dict(),
            "parts": {name: part.state_dict() for name, part in self._parts.items()},
        }
        self._writer.do(folder.save_state, self.path, state)
        previous, self._named = self._named, self.pool.ids()
        self.pool.release([*previous, *self._named])
