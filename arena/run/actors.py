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


def _send(pipe: Any, message: Any) -> None:
    """Plain pickling, because torch's own would share tensors through file descriptors."""
    pipe.send_bytes(pickle.dumps(message))


class Mailbox:
    """An actor's end. A thread keeps reading, so the trainer never waits for an actor that is waiting for it."""

    def __init__(self, pipe: Any) -> None:
        self._pipe, self._arrived = pipe, queue.SimpleQueue[Any]()
        self._sender = ThreadPoolExecutor(1)
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, message: Any) -> None:
        """Waits while the trainer is behind."""
        self._sender.submit(_send, self._pipe, message).result()

    def post(self, message: Any) -> None:
        """Send without waiting. The message must not be changed afterwards, and nothing here limits how many wait."""
        self._sender.submit(_send, self._pipe, message)

    def next(self) -> Any:
        """The oldest message, once there is one."""
        if isinstance(message := self._arrived.get(), GameError):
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
                self._arrived.put(self._pipe.recv())
        except Exception as error:
            self._arrived.put(GameError(f"It could not read the trainer's message: {error!r}"))
            with contextlib.suppress(EOFError, OSError):
                while True:  # or the trainer's next message would wait for ever
                    self._pipe.recv_bytes()


class Actors:
    """Each runs `work(args, spec, mailbox, seed)` on one thread, and ends with the run."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._pipes: dict[str, Any] = {}  # the one that has been unheard longest comes first
        self._processes: dict[str, Any] = {}
        self._watch = FreezeWatch(2 * run.args.game_timeout)  # a game's own watchdog comes first
        run.exits.callback(lambda: processes.stop(list(self._processes.values()), grace=0))
        run.exits.callback(self._watch.close)

    def start(self, name: str, work: Callable[..., None], seed: int | None = None) -> None:
        ours, theirs = processes.CONTEXT.Pipe()
        run, args = self.run, self.run.args
        if work.__module__.startswith("arena."):  # so that it need not import the script
            args = SimpleNamespace(**vars(args))
        arguments = work, args, run.spec, theirs, run.new_seed() if seed is None else seed
        self._processes[name] = processes.spawn(name, _work, *arguments, with_script=work.__module__ == "__main__")
        self._pipes[name] = ours
        theirs.close()

    def send(self, names: list[str], message: Any) -> None:
        for name in names:
            try:
                with self._watch.awaiting([self._processes[name].pid]):
                    _send(self._pipes[name], message)
            except OSError:
                self._fail(name)

    def receive(self, names: list[str], patient: Callable[[], bool]) -> Any:
        """A message from whichever of these has been unheard longest. Waits while `patient()`, then gives None."""
        with self._watch.awaiting([self._processes[name].pid for name in names]):
            waiting = True
            while waiting:
                for name, process in self._processes.items():
                    if not process.is_alive():
                        self._fail(name)
                stops.check()
                waiting = patient()
                ready = processes.ready([self._pipes[name] for name in names], 0.1 if waiting else 0)
                if name := next((name for name, pipe in self._pipes.items() if pipe in ready), ""):
                    self._pipes[name] = self._pipes.pop(name)
                    with contextlib.suppress(EOFError, OSError):
                        return self._read(name)
                    self._fail(name)
        return None

    def _read(self, name: str) -> Any:
        if isinstance(message := self._pipes[name].recv(), GameError):
            raise GameError(f"The {name} failed:\n{message}")
        return message

    def _fail(self, name: str) -> None:
        if self._processes[name].pid in self._watch.ended:
            raise GameError(f"The {name} froze: it did nothing for {self._watch.seconds:g} s, twice --game-timeout.")
        with contextlib.suppress(EOFError, OSError):
            while self._pipes[name].poll():  # it may have said why
                self._read(name)
        raise GameError(f"The {name} {processes.cause_of_death(self._processes[name])}.")


def _work(work: Callable[..., None], args: Any, spec: Any, pipe: Any, seed: int) -> None:
    mailbox = Mailbox(pipe)
    try:
        tune_process(1, seed)
        work(args, spec, mailbox, seed)
    except Exception as error:
        explained = isinstance(error, GameError | UserError)
        with contextlib.suppress(OSError):
            mailbox.send(GameError(str(error) if explained else traceback.format_exc().rstrip()))
