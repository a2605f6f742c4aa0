"""Which past self to play next. These work in any training loop; see docs/schemes.md for one."""

import copy
import multiprocessing
import os
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np
import psutil
from torch import Tensor, nn

from arena.train.sharing import SharedCurriculum, plain
from arena.train.tasks import with_opponents as with_opponents
from arena_utils import SnapshotId, SnapshotPool

_lock = threading.Lock()  # workers are served by threads; a lock of its own would stop a curriculum from being copied
if hasattr(os, "register_at_fork"):  # none of those threads is forked, so none may hold it then
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class Curriculum:
    """Stored agents, the learner's score against each, and a rule (`weights`) for drawing them.

    Agents go to `folder`, or to a temporary one, behind a cache of `cache_bytes`. A game counts half as much after
    `half_life` further games against the same opponent.
    """

    def __init__(
        self,
        folder: str | Path | None = None,
        *,
        cache_bytes: int = 128 * 2**20,
        half_life: float = 200,
        seed: int | np.random.Generator | None = None,
    ) -> None:
        if not half_life > 0:
            raise ValueError(f"half_life is {half_life}, but it must be above 0")
        if folder and any(Path(folder).expanduser().glob("policy_0/member_0/*.pt")):
            raise FileExistsError(f"{folder} already holds agents; give an empty folder")
        self.folder, self.cache_bytes, self.fade = folder, cache_bytes, 0.5 ** (1 / half_life)
        self.rng = np.random.default_rng(seed)
        self.record: dict[Any, tuple[float, float]] = {}  # id to faded (points, games)
        self.games: Counter[Any] = Counter()  # by id: every result that has been recorded
        self._home = os.getpid()  # the process whose copy counts
        self._handle: SharedCurriculum | None = None  # by which a worker's copy finds that one
        self._drawn: set[Any] = set()  # they may be ids that are kept elsewhere
        self._pool: SnapshotPool | None = None
        self._blanks: list[nn.Module | None] = []  # by id: a module to load its weights into

    def __len__(self) -> int:
        return len(self._blanks)

    def shared(self) -> "SharedCurriculum":
        """What to give to workers, in any process of this machine. They draw ids and send results; agents stay here."""
        if not (self._home != os.getpid() and multiprocessing.parent_process() and psutil.pid_exists(self._home)):
            self._handle = SharedCurriculum(self)
        if self._handle is None:
            raise ValueError("this worker has only a copy of the curriculum; give it `curriculum.shared()`")
        return self._handle

    def add_agent(self, agent: nn.Module | Mapping[str, Tensor]) -> int:
        """Store a copy of a module or a state dict, and return its id."""
        self._home = os.getpid()
        if self._pool is None:
            self._temporary = None if self.folder else tempfile.TemporaryDirectory()
            folder = self._temporary.name if self._temporary else str(self.folder)
            self._pool = SnapshotPool(folder, 0, self.cache_bytes)
        module = agent if isinstance(agent, nn.Module) else None
        weights = agent.state_dict() if isinstance(agent, nn.Module) else agent
        self._pool.add(SnapshotId(0, 0, len(self)), {"weights": weights})
        last = self._blanks[-1] if self._blanks else None
        self._blanks.append(last if _build(last) == _build(module) else copy.deepcopy(module))
        return len(self) - 1

    def get_agent(self, agent_id: int) -> Any:
        """A frozen copy of what was stored, from memory or else from disk."""
        agent_id = plain(agent_id)
        known = self._pool and agent_id in range(len(self))
        if not (self._pool and known and (snapshot := self._pool.get(SnapshotId(0, 0, agent_id)))):
            raise KeyError(f"there is no agent {agent_id!r}")
        if (module := copy.deepcopy(self._blanks[agent_id])) is None:
            return copy.deepcopy(snapshot["weights"])
        module.load_state_dict(snapshot["weights"])
        return module.requires_grad_(False).eval()

    def sample(self, k: int = 1, among: Sequence[Any] | None = None) -> list[Any]:
        """A batch of `k` ids, with replacement. `among` draws from ids kept elsewhere, listed oldest first."""
        ids = range(len(self)) if among is None else among
        if not ids:
            raise ValueError("there is nobody to draw; call add_agent first")
        with _lock:
            weights = self.weights(ids)
            drawn = [ids[index] for index in self.rng.choice(len(ids), k, p=weights / weights.sum())]
            self._drawn.update(drawn)
        return drawn

    def update_winrate(self, agent_id: Hashable, score: float | Sequence[float] | np.ndarray) -> None:
        """Record the learner's result in a game, or in several: 1 for a win, 0.5 for a draw and 0 for a loss."""
        scores = np.atleast_1d(np.asarray(score, float))
        if not ((scores >= 0) & (scores <= 1)).all():
            raise ValueError(f"a score is 1 (win), 0.5 (draw) or 0 (loss), not {score}")
        self.update_payoff(agent_id, scores)

    def update_payoff(self, agent_id: Hashable, payoff: float | Sequence[float] | np.ndarray) -> None:
        """The same where stakes vary: 0.5 is even, and a large win or loss may lie beyond 1 or 0."""
        agent_id, scores = plain(agent_id), np.atleast_1d(np.asarray(payoff, float))
        if not (isinstance(agent_id, SnapshotId) or agent_id in range(len(self)) or agent_id in list(self._drawn)):
            raise KeyError(f"there is no agent {agent_id!r} among {len(self)}; give one id from add_agent or sample")
        if not np.isfinite(scores).all():
            raise ValueError(f"a payoff is a finite number, not {payoff}")
        if not len(scores):
            return
        with _lock:
            points, games = np.multiply(self.record.get(agent_id, (0, 0)), self.fade ** len(scores))
            fresh = self.fade ** np.arange(len(scores))[::-1]
            self.record[agent_id] = float(points + fresh @ scores), float(games + fresh.sum())
            self.games[agent_id] += len(scores)

    def winrates(self, ids: Sequence[Any] | None = None) -> np.ndarray:
        """The learner's score against each. One never played takes its nearest played neighbour's, or else 0.5."""
        ids = range(len(self)) if ids is None else list(map(plain, ids))
        rates, lines = np.full(len(ids), 0.5), np.zeros(len(ids), np.int64)
        if len(ids) and isinstance(ids[0], SnapshotId):  # neighbours come from the same member's history
            lines[:] = [hash((one.policy, one.member)) for one in cast(Sequence[SnapshotId], ids)]
        known = np.fromiter(map(self.record.__contains__, ids), bool, len(ids))  # a pool may hold many thousands
        for line in np.unique(lines[known]):
            own = np.flatnonzero(lines == line)
            played = own[known[own]]
            points, games = np.array([self.record[ids[index]] for index in played]).T
            rates[own] = (points / games)[np.searchsorted((played[:-1] + played[1:]) / 2, own)]
        return rates.clip(0, 1)

    def weights(self, ids: Sequence[Any]) -> np.ndarray:
        raise NotImplementedError


class SelfPlay(Curriculum):
    """Always the newest."""

    def weights(self, ids: Sequence[Any]) -> np.ndarray:
        return (np.arange(len(ids)) == len(ids) - 1).astype(float)


class FictitiousSelfPlay(Curriculum):
    """Uniformly from the whole history."""

    def weights(self, ids: Sequence[Any]) -> np.ndarray:
        return np.ones(len(ids))


class PrioritizedFictitiousSelfPlay(Curriculum):
    """By the learner's score x: `pfsp` weighs by (1 - x)^p and `pfsp-variance` by x(1 - x), or a function of x does.

    No weight falls below `floor`.
    """

    def __init__(
        self,
        folder: str | Path | None = None,
        *,
        weighting: Literal["pfsp", "pfsp-variance"] | Callable[[np.ndarray], np.ndarray] = "pfsp",
        p: float = 2,
        floor: float = 0.01,
        **options: Any,
    ) -> None:
        if not (weighting in ("pfsp", "pfsp-variance") or callable(weighting)) or not (p >= 0 and floor > 0):
            raise ValueError("weighting must be pfsp, pfsp-variance or a function, p at least 0, and floor above 0")
        super().__init__(folder, **options)
        self.weighting, self.p, self.floor = weighting, p, floor

    def weights(self, ids: Sequence[Any]) -> np.ndarray:
        x = self.winrates(ids)
        if callable(self.weighting):
            return np.maximum(self.weighting(x), self.floor)
        return np.maximum((1 - x) ** self.p if self.weighting == "pfsp" else x * (1 - x), self.floor)


def _build(module: nn.Module | None) -> Any:
    """Equal for modules that can take each other's weights."""
    return None if module is None else (repr(module), [tensor.shape for tensor in module.state_dict().values()])
