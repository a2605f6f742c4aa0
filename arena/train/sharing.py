"""One curriculum for games in many processes.

The learner's process serves its curricula from a manager in a thread. A worker's call returns once it has taken effect,
so no result waits in a queue to be lost or sent again, and a worker that dies holds no lock.
"""

import os
import secrets
import sys
import threading
import weakref
from collections.abc import Hashable
from functools import cache
from multiprocessing.managers import BaseManager
from typing import Any

import numpy as np
from torch import Tensor

_served: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()


def plain(value: Any) -> Any:
    """A tensor's or an array's numbers. A tensor is hashed by its identity, so as an id it would match no other."""
    return value.squeeze().tolist() if isinstance(value, Tensor | np.ndarray | np.number) else value


class _Dispatcher:
    def call(self, key: str, method: str, *arguments: Any) -> Any:
        if (curriculum := _served.get(key)) is None:
            raise ConnectionError("the learner has dropped this curriculum")
        return getattr(curriculum, method)(*arguments)


class _Manager(BaseManager):
    dispatcher: Any


_Manager.register("dispatcher", _Dispatcher)


@cache
def _serve(pid: int) -> tuple[Any, bytes]:
    """This process's address, which is a local socket or a named pipe, and the key to it."""
    password = secrets.token_bytes(32)
    # An abstract socket has no path, which a long TMPDIR would push past the limit of 108 bytes.
    address = f"\0arena-{secrets.token_hex(16)}" if sys.platform == "linux" else None
    server: Any = _Manager(address, password).get_server()
    threading.Thread(target=server.serve_forever, name="curricula", daemon=True).start()
    if hasattr(os, "register_at_fork"):  # or a worker would keep the address open after the learner had gone
        os.register_at_fork(after_in_child=server.listener.close)
    return server.address, password


@cache
def _connect(address: Any, password: bytes, pid: int) -> Any:
    (manager := _Manager(address, password)).connect()
    proxy = manager.dispatcher()
    proxy._tls = threading.local()  # after a plain os.fork, it would otherwise share its parent's connection
    return proxy


class SharedCurriculum:
    """A curriculum without its agents, which can be pickled or forked. If the learner has gone, it raises."""

    def __init__(self, curriculum: Any) -> None:
        self._address, self._password = _serve(os.getpid())
        self._key = f"{id(curriculum)}-{secrets.token_hex(4)}"
        _served[self._key] = self._curriculum = curriculum  # which lives as long as its first handle does

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_curriculum": None}

    def __len__(self) -> int:
        return self._call("__len__")

    def sample(self, k: int = 1) -> list[Any]:
        return self._call("sample", k)

    def update_winrate(self, agent_id: Hashable, score: Any) -> None:
        self._call("update_winrate", agent_id, score)

    def update_payoff(self, agent_id: Hashable, payoff: Any) -> None:
        self._call("update_payoff", agent_id, payoff)

    def winrates(self) -> Any:
        return self._call("winrates")

    def _call(self, method: str, *arguments: Any) -> Any:
        try:
            return _connect(self._address, self._password, os.getpid()).call(self._key, method, *map(plain, arguments))
        except (EOFError, FileNotFoundError, ConnectionRefusedError) as error:
            raise ConnectionError("the learner's process, which holds the curriculum, has gone") from error
