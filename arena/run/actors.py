"""Processes that work beside a trainer. If one fails or dies, the trainer hears why."""

import contextlib
import pickle
import queue
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Any

from arena import stops
from arena.common import processes
from arena.common.freezes import FreezeWatch
from arena.errors import GameError, UserError
from arena.run.machine import tune_process
from arena.run.run import Run


class _Unreadable(GameError):
    pass


class Line:
    """One end of a pipe. Plain pickling, because torch's own would share tensors through file descriptors."""

    def __init__(self, connection: Any) -> None:
        self.connection = connection

    def send(self, message: Any) -> None:
        self.connection.send_bytes(pickle.dumps(message))

    def receive(self) -> Any:
        return pickle.loads(self.connection.recv_bytes())


class Mailbox:
    """An actor's end. A thread keeps reading, so the trainer never waits for an actor that is waiting for it."""

    def __init__(self, connection: Any) -> None:
        self._line, self._arrived = Line(connection), queue.SimpleQueue[Any]()
        self._sender = ThreadPoolExecutor(1)
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, message: Any) -> None:
        """Waits while the trainer is behind."""
        self._sender.submit(self._line.send, message).result()

    def post(self, message: Any) -> None:
        """Send without waiting. The message must not be changed afterwards, and nothing here limits how many wait."""
        self._sender.submit(self._line.send, message)

    def next(self) -> Any:
        """The oldest message, once there is one."""
        if isinstance(message := self._arrived.get(), _Unreadable):
            raise message
        return message

    def newest(self, otherwise: Any = None) -> Any:
        """The newest message that has arrived. If there is none: `otherwise`, or if that is None the next to come."""
        message = self.next() if otherwise is None else otherwise
        while not self._arrived.empty():
            message = self.next()
        return message

    def _listen(self) -> None:
        try:
            while True:
                self._arrived.put(self._line.receive())
        except Exception as error:
            self._arrived.put(_Unreadable(f"It could not read the trainer's message: {error!r}"))
            with contextlib.suppress(EOFError, OSError):
                while True:  # or the trainer's next message would wait for ever
                    self._line.connection.recv_bytes()


class Actors:
    """Each runs `work(args, spec, mailbox, seed)` on one thread, and ends with the run."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._lines: dict[str, Line] = {}
        self._processes: dict[str, Any] = {}
        self._watch = FreezeWatch(2 * run.args.game_timeout)  # a game's own watchdog comes first
        run.exits.callback(lambda: processes.stop(list(self._processes.values()), grace=0))
        run.exits.callback(self._watch.close)

    def start(self, name: str, work: Callable[..., None], seed: int | None = None) -> None:
        ours, theirs = processes.CONTEXT.Pipe()
        run, of_the_library = self.run, work.__module__.startswith("arena.")
        args = (
            SimpleNamespace(**vars(run.args)) if of_the_library else run.args
        )  # so that it need not import the script
        arguments = work, args, run.spec, theirs, run.new_seed() if seed is None else seed
        self._processes[name] = processes.spawn(name, _work, *arguments, with_script=work.__module__ == "__main__")
        self._lines[name] = Line(ours)
        theirs.close()

    def send(self, names: list[str], message: Any) -> None:
        for name in names:
            try:
                with self._watch.awaiting([self._processes[name].pid]):
                    self._lines[name].send(message)
            except OSError:
                self._fail(name)

    def receive(self, names: list[str], patient: Callable[[], bool]) -> Any:
        """A message from whichever of these has been unheard longest. Waits while `patient()`, then gives None."""
        with self._watch.awaiting([self._processes[name].pid for name in names]):
            return self._receive(names, patient)

    def _receive(self, names: list[str], patient: Callable[[], bool]) -> Any:
        while True:
            for name, process in self._processes.items():
                if not process.is_alive():
                    self._fail(name)
            stops.check()
            waiting = patient()
            ready = processes.ready([self._lines[name].connection for name in names], 0.1 if waiting else 0)
            if name := next((name for name, line in self._lines.items() if line.connection in ready), ""):
                self._lines[name] = self._lines.pop(name)
                try:
                    message = self._lines[name].receive()
                except (EOFError, OSError):
                    self._fail(name)
                if isinstance(message, GameError):
                    raise GameError(f"The {name} failed:\n{message}")
                return message
            if not waiting:
                return None

    def _fail(self, name: str) -> None:
        if self._processes[name].pid in self._watch.ended:
            raise GameError(f"The {name} froze: it did nothing for {self._watch.seconds:g} s, twice --game-timeout.")
        with contextlib.suppress(EOFError, OSError):
            while self._lines[name].connection.poll():
                if isinstance(last_words := self._lines[name].receive(), GameError):
                    raise GameError(f"The {name} failed:\n{last_words}")
        raise GameError(f"The {name} {processes.cause_of_death(self._processes[name])}.")


def _work(work: Callable[..., None], args: Any, spec: Any, connection: Any, seed: int) -> None:
    mailbox = Mailbox(connection)
    try:
        tune_process(1, seed)
        work(args, spec, mailbox, seed)
    except Exception as error:
        explained = isinstance(error, GameError | UserError)
        with contextlib.suppress(OSError):
            mailbox.send(GameError(str(error) if explained else traceback.format_exc().rstrip()))
