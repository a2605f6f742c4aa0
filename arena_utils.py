"""Bookkeeping shared by every script: the files of a run, the snapshot pool, and argmax actions."""

import contextlib
import copy
import io
import itertools
import os
import shutil
import zipfile
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from arena.errors import RunError, UserError
from arena.migrations import migrate

FORMAT = "arena-selfplay"
FORMAT_VERSION = 2
ARGS_FILE, STATE_FILE, PREVIOUS_STATE_FILE, POOL_FOLDER = "args.yaml", "state.pt", "state.previous.pt", "pool"

SET_ASIDE = "set_aside"  # a folder beside the pool
KEPT = ".kept"  # an empty file beside a snapshot, which thinning then leaves on disk
# What rebuilds NumPy's numbers and arrays.
_NUMPY: list[Any] = [np.ndarray, np.dtype, np.zeros(1).__reduce__()[0], np.float64(0).__reduce__()[0]]
_NUMPY += [type(np.dtype(code)) for code in np.typecodes["All"]]

Snapshot = dict[str, Any]  # "weights" holds tensors; the rest is plain description


class DeterministicCategorical(torch.distributions.Categorical):
    """A categorical distribution that always gives its most likely outcome."""

    def sample(self, sample_shape: Any = ()) -> torch.Tensor:
        return self.logits.argmax(-1).expand(*sample_shape, *self.batch_shape)


class DamagedFile(UserError):
    """A file is missing, cut short or altered."""


def write_whole(path: Path, data: bytes) -> None:
    """Write a file so that it holds either its old contents or all of the new ones."""
    partial = path.with_name(path.name + ".partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        cure = (
            "Close any program that has it open, or fix the permissions"
            if isinstance(error, PermissionError)
            else "Free some space or fix the permissions"
        )
        raise RunError(f"Cannot write {path}: {error.strerror}. {cure}.") from None


class Writer:
    """Does a run's writing in order: at once, or `aside` in a thread, whose failure a later call then raises."""

    MOST_WAITING = 16

    def __init__(self, aside: bool = False) -> None:
        self._thread, self._waiting = ThreadPoolExecutor(1) if aside else None, deque[Future[None]]()

    def do(self, write: Callable[..., None], *arguments: Any) -> None:
        if not self._thread:
            return write(*arguments)
        while self._waiting and (self._waiting[0].done() or len(self._waiting) >= self.MOST_WAITING):
            self._waiting[0].result()
            self._waiting.popleft()
        earlier, arguments = list(self._waiting)[-1:], copy.deepcopy(arguments)  # since training changes them

        def after_the_earlier() -> None:
            for one in earlier:  # a state that failed to be written must not be followed by deletions
                one.result()
            write(*arguments)

        self._waiting.append(self._thread.submit(after_the_earlier))

    def finish(self) -> None:
        while self._waiting:
            self._waiting[0].result()
            self._waiting.popleft()


def unused_path(path: Path) -> Path:
    """`path`, or if that is taken, the first free one of `path-2`, `path-3` and so on."""
    numbered = (path.with_name(f"{path.name}-{number}") for number in itertools.count(2))
    return next(one for one in itertools.chain([path], numbered) if not os.path.lexists(one))


def save_file(path: Path, kind: str, contents: dict[str, Any]) -> None:
    buffer = io.BytesIO()
    torch.save({**contents, "format": FORMAT, "version": FORMAT_VERSION, "kind": kind}, buffer)
    if kind == "state":  # which holds whatever a script keeps
        buffer.seek(0)
        with torch.serialization.safe_globals(_NUMPY):
            if unreadable := torch.serialization.get_unsafe_globals_in_checkpoint(buffer):
                raise RunError(
                    f"The run cannot be saved with a {unreadable[0]} in it, since loading runs no code. In notes and "
                    "kept parts, use tensors, arrays of numbers and plain values."
                )
    write_whole(path, buffer.getvalue())


def load_file(path: Path, kind: str, device: str = "cpu") -> dict[str, Any]:
    """Read one of our files. Only tensors, arrays and plain values are accepted, so loading runs no code."""
    try:
        buffer = io.BytesIO(path.read_bytes())
    except OSError as error:
        raise DamagedFile(f"Cannot read {path}: {error.strerror}.") from None
    try:
        with zipfile.ZipFile(buffer) as archive:
            if archive.testzip():  # torch.load does not look at the checksums
                raise zipfile.BadZipFile
        buffer.seek(0)
        with torch.serialization.safe_globals(_NUMPY):
            contents = torch.load(buffer, map_location=device, weights_only=True)
    except Exception:
        raise DamagedFile(f"{path} is damaged, or is not an Arena self-play file.") from None
    if not isinstance(contents, dict) or contents.get("format") != FORMAT or type(contents.get("version")) is not int:
        raise DamagedFile(f"{path} is not an Arena self-play file.")
    if contents["version"] > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {contents['version']}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade Arena self-play to open it."
        )
    if contents.get("kind") != kind:
        raise DamagedFile(f"{path} holds a {contents.get('kind')}, not a {kind}.")
    migrate(contents)
    return contents


def load_state(run: Path, notify: Callable[[str], None] = print) -> tuple[dict[str, Any], bool]:
    """A run's newest readable state, and whether that is the previous one."""
    if not (run / STATE_FILE).exists() and not (run / PREVIOUS_STATE_FILE).exists():
        raise UserError(f"{run} is not a run: it has no {STATE_FILE}. Give a folder that a training script wrote.")
    try:
        return load_file(run / STATE_FILE, "state"), False
    except DamagedFile as damage:
        try:
            state = load_file(run / PREVIOUS_STATE_FILE, "state")
        except DamagedFile as other:
            raise DamagedFile(f"{damage} There is nothing to fall back on: {other}") from None
        notify(f"{damage} Falling back to the previous state, from iteration {state['iteration']}.")
        return state, True


class SnapshotId(NamedTuple):
    policy: int
    member: int
    iteration: int

    @property
    def path(self) -> Path:
        """Where the snapshot lies within a pool."""
        return Path(f"policy_{self.policy}", f"member_{self.member}", f"iteration_{self.iteration:06d}.pt")


class SnapshotPool:
    """Every member's history: snapshots that never change, on disk, behind a bounded cache.

    A history longer than `max_snapshots` (0 for no limit) is thinned. Thinning only forgets a snapshot; its file goes
    when `release` learns that no saved state names it, unless `keep_snapshot` has marked it.
    """

    def __init__(
        self,
        folder: str | Path,
        max_snapshots: int = 0,
        cache_bytes: int = 128 * 2**20,
        device: str = "cpu",
        notify: Callable[[str], None] = print,
        writer: Writer | None = None,
    ) -> None:
        self.folder, self.max_snapshots, self.cache_bytes = Path(folder).expanduser(), max_snapshots, cache_bytes
        self.device, self.notify, self._writer = device, notify, writer or Writer()
        self.in_use: Callable[[], set[Any]] = set  # ids that thinning must keep
        self.cached_bytes = 0
        self.ratings: dict[tuple[int, int], dict[int, float]] = {}  # by (policy, member), then by iteration
        self._histories: dict[tuple[int, int], list[SnapshotId]] = {}
        self._cache: OrderedDict[SnapshotId, Snapshot] = OrderedDict()
        self._forgotten: set[SnapshotId] = set()
        self._forgotten_before: set[SnapshotId] = set()  # by the launch that saved the state
        self._named: set[SnapshotId] = set()
        self._has_thinned = False

    def __len__(self) -> int:
        return sum(map(len, self._histories.values()))

    def ids(self) -> list[SnapshotId]:
        return [snapshot for _, history in sorted(self._histories.items()) for snapshot in history]

    def history(self, policy: int, member: int) -> list[SnapshotId]:
        """A member's snapshots, oldest first."""
        return self._histories.get((policy, member), [])

    def rating(self, snapshot_id: SnapshotId) -> float:
        """Read off its member's curve of ratings, since few snapshots are rated themselves; 0 until there is one."""
        curve = self.ratings.get(snapshot_id[:2]) or {0: 0.0}
        return float(np.interp(snapshot_id.iteration, list(curve), list(curve.values())))

    def add(self, snapshot_id: SnapshotId, snapshot: Snapshot) -> None:
        history = self._histories.setdefault(snapshot_id[:2], [])
        if history and history[-1].iteration >= snapshot_id.iteration:
            raise ValueError(f"{snapshot_id} is not newer than {history[-1]}, and snapshots never change")
        weights = {name: tensor.detach().to("cpu", copy=True) for name, tensor in snapshot["weights"].items()}
        self._writer.do(save_file, self.folder / snapshot_id.path, "snapshot", {**snapshot, "weights": weights})
        history.append(snapshot_id)
        self._remember(snapshot_id, {**snapshot, "weights": {k: v.to(self.device) for k, v in weights.items()}})
        self._thin(history)

    def get(self, snapshot_id: SnapshotId) -> Snapshot | None:
        """The snapshot, to be read and not changed. If its file is damaged, it is named, left out, and None."""
        if snapshot_id in self._cache:
            self._cache.move_to_end(snapshot_id)
            return self._cache[snapshot_id]
        if not (self.folder / snapshot_id.path).exists():
            self._writer.finish()
        try:
            snapshot = load_file(self.folder / snapshot_id.path, "snapshot", self.device)
        except DamagedFile as damage:
            if snapshot_id in self.history(*snapshot_id[:2]):
                self.history(*snapshot_id[:2]).remove(snapshot_id)
                self.notify(f"{damage} It is left out of the pool.")
            return None
        self._remember(snapshot_id, snapshot)
        return snapshot

    def release(self, named: Iterable[SnapshotId]) -> None:
        """Learn which snapshots the saved states name, and delete the thinned ones that they do not."""
        self._named = set(named)
        for snapshot_id in self._forgotten - self._named:
            self._delete(snapshot_id)

    def state_dict(self) -> dict[str, Any]:
        ids = torch.tensor(self.ids(), dtype=torch.int64).reshape(-1, 3)
        forgotten = sorted(map(list, self._forgotten))
        return {"ids": ids, "forgotten": forgotten, "has_thinned": self._has_thinned, "ratings": self.ratings}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._histories, self._has_thinned, self.ratings = {}, state["has_thinned"], state["ratings"]
        self._forgotten_before = {SnapshotId(*row) for row in state["forgotten"]}
        for snapshot_id in listed_snapshots(state):
            self._histories.setdefault(snapshot_id[:2], []).append(snapshot_id)

    def tidy(self, iteration: int) -> None:
        """On resuming at `iteration`: leave out what has gone missing, and set aside what the state does not know."""
        listed, unknown = {self.folder / snapshot_id.path: snapshot_id for snapshot_id in self.ids()}, []
        for path in self.folder.glob("policy_*/member_*/iteration_*.pt"):
            numbers = [part.partition("_")[2].removesuffix(".pt") for part in path.parts[-3:]]
            if listed.pop(path, None) or not all(map(str.isdecimal, numbers)):
                continue
            found = SnapshotId(*map(int, numbers))
            stays = found.iteration < iteration and path.with_suffix(KEPT).exists()  # nothing will take its name
            if found in self._forgotten_before:
                self._forgotten.add(found)
            elif path == self.folder / found.path and not stays:
                unknown.append(found)
        for partial in self.folder.glob("policy_*/member_*/iteration_*.pt.partial"):
            partial.unlink()
        for missing in listed.values():
            self.get(missing)
        if unknown:
            self.notify(f"Snapshots that the resumed state does not know are now in {self.set_aside(unknown)}.")

    def set_aside(self, ids: Iterable[SnapshotId]) -> Path:
        """Move these snapshots out of the pool, into a new folder beside it, and return that. They load from there."""
        ids, folder = set(ids), unused_path(self.folder.parent / SET_ASIDE)
        # With fixed seats, a snapshot loads each other policy's nearest, so those are copied along.
        everyone = sorted({*ids, *self.ids()})
        histories = {key: list(history) for key, history in itertools.groupby(everyone, lambda one: one[:2])}
        partners = {
            min(history, key=lambda other: abs(other.iteration - one.iteration))
            for one in ids
            for (_, member), history in histories.items()
            if member == one.member
        }
        for one in ids & set(self.ids()):
            self.history(*one[:2]).remove(one)
        for one in ids & self._cache.keys():
            self.cached_bytes -= _bytes(self._cache.pop(one))
        try:
            for one in ids | partners:
                for name in (one.path, one.path.with_suffix(KEPT)):
                    if (self.folder / name).exists():
                        (target := folder / POOL_FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
                        (shutil.move if one in ids else shutil.copy)(self.folder / name, target)
        except OSError as error:
            raise RunError(f"Cannot write {folder}: {error.strerror}. Free some space or fix permissions.") from None
        return folder

    def _remember(self, snapshot_id: SnapshotId, snapshot: Snapshot) -> None:
        self._cache[snapshot_id] = snapshot
        self.cached_bytes += _bytes(snapshot)
        while self.cached_bytes > self.cache_bytes:
            self.cached_bytes -= _bytes(self._cache.popitem(last=False)[1])

    def _thin(self, history: list[SnapshotId]) -> None:
        """Forget the snapshots whose loss leaves the smallest gaps."""
        wanted = list(history)
        while self.max_snapshots and len(wanted) > self.max_snapshots:
            del wanted[min(range(1, len(wanted) - 1), key=lambda i: wanted[i + 1].iteration - wanted[i - 1].iteration)]
        # One that is in use goes later. Dropping another in its place would leave only recent ones.
        for dropped in sorted(set(history) - set(wanted) - self.in_use()) if len(wanted) < len(history) else ():
            history.remove(dropped)
            if dropped in self._cache:
                self.cached_bytes -= _bytes(self._cache.pop(dropped))
            self._forgotten.add(dropped)
            if dropped not in self._named:
                self._delete(dropped)
            if not self._has_thinned:
                self._has_thinned = True
                self.notify(
                    f"A history has reached {self.max_snapshots} snapshots and will be thinned evenly from now on "
                    "(--max-snapshots 0 keeps them all)."
                )

    def _delete(self, snapshot_id: SnapshotId) -> None:
        self._forgotten.discard(snapshot_id)
        path = self.folder / snapshot_id.path
        if snapshot_id not in self.history(*snapshot_id[:2]) and not path.with_suffix(KEPT).exists():
            self._writer.do(Path.unlink, path, True)


def keep_snapshot(path: Path) -> None:
    """Its name has been shown to someone, so its file must stay. Nothing thins a run that cannot be written to."""
    if path.match(f"{POOL_FOLDER}/policy_*/member_*/iteration_*.pt"):
        with contextlib.suppress(OSError):
            path.with_suffix(KEPT).touch()


def listed_snapshots(pool_state: dict[str, Any]) -> list[SnapshotId]:
    return [SnapshotId(*row) for row in pool_state["ids"].tolist()]


def _bytes(snapshot: Snapshot) -> int:
    return sum(tensor.nbytes for tensor in snapshot["weights"].values())
