"""Working as one of several copies of a script, started by `torchrun` or by the first of them.

Alone, every function here does the obvious nothing.
"""

import os
import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn

from arena import stops
from arena.common.processes import usable_cores
from arena.common.siblings import Siblings
from arena.errors import RunError
from arena.nn import agent

T = TypeVar("T")
PATIENCE = timedelta(minutes=10)  # for a machine that vanishes; a process that dies is noticed at once


_siblings: Siblings | None = None
_apart = False


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Tensors travel as arrays, which is many times faster."""
        if type(value) is Tensor and value.is_cpu and not value.requires_grad and value.dtype != torch.bfloat16:
            return torch.from_numpy, (value.numpy(),)
        return NotImplemented


def _join_siblings(siblings: Siblings, apart: bool) -> None:
    global _siblings, _apart
    siblings.pickler = _Pickler
    _siblings, _apart = siblings, siblings.share(apart)


def _part_from_siblings(error: BaseException | None) -> None:
    """All but the first exit here."""
    global _siblings, _apart
    siblings, _siblings, _apart = _siblings, None, False
    if siblings and siblings.rank:
        if error and not isinstance(error, SystemExit):
            siblings.report(error)
        raise SystemExit(0)
    if siblings:
        siblings.close()


def join() -> None:
    if int(os.environ.get("WORLD_SIZE", "1")) > 1 and "RANK" in os.environ and size() == 1:
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")) % torch.cuda.device_count())
        own_gpu = torch.cuda.device_count() >= int(os.environ.get("LOCAL_WORLD_SIZE", "1"))  # NCCL will not share one
        with _together():
            dist.init_process_group("cpu:gloo,cuda:nccl" if own_gpu else "gloo", timeout=PATIENCE)


def leave() -> None:
    if size() > 1 and not _siblings:
        dist.destroy_process_group()


def size() -> int:
    if _siblings:
        return _siblings.size
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    if _siblings:
        return _siblings.rank
    return dist.get_rank() if size() > 1 else 0


def leads() -> bool:
    """Whether this is the rank that writes the run."""
    return rank() == 0


def apart() -> bool:
    """Whether the run's own processes each train other members. If not, they share one member's games."""
    return _apart


def own_games(count: int) -> int:
    """How many of a member's games this rank plays."""
    return count if _apart else len(range(rank(), count, size()))


def share(value: T, source: int = 0) -> T:
    """The value that one rank holds, on every rank."""
    if size() == 1:
        return value
    if _siblings:
        return gather(value)[source] if source else _siblings.share(value)
    box = [value]
    with _together():
        dist.broadcast_object_list(box, source, device=torch.device("cpu"))
    return box[0]


def gather(value: T) -> list[T]:
    """Every rank's value, on every rank."""
    if size() == 1:
        return [value]
    if _siblings:
        return _siblings.share(_siblings.collect(value))
    values: list[Any] = [None] * size()
    with _together():
        dist.all_gather_object(values, value)
    return values


def collect(value: T) -> list[T]:
    """Every rank's value on the leading rank, and nothing on the others."""
    if _siblings:
        return _siblings.collect(value)
    values = gather(value)
    return values if leads() else []


def cores() -> int:
    """The cores that every rank can count on. It is the same on all, so that what follows from it is too."""
    if _siblings:
        return max(usable_cores() // size(), 1)
    return min(gather(max(usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", "1")), 1)))


def total(tensor: Tensor) -> Tensor:
    """Sum a tensor over the ranks, in place."""
    if _siblings:
        flat = tensor.detach().cpu().flatten()  # the tensor's own memory, if it lies on the CPU in one piece
        _siblings.add_up(flat.numpy())
        tensor.copy_(flat.view_as(tensor))
    elif size() > 1:
        with _together():
            dist.all_reduce(tensor)
    return tensor


def moments(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The count, mean and variance of all ranks' rows together."""
    if size() == 1 or _apart:
        return agent.moments(rows)
    count = total(rows.new_full((), len(rows)))
    mean = total(rows.sum(0)) / count.clamp_min(1)
    return count, mean, total((rows - mean).square().sum(0)) / count.clamp_min(1)


def average_gradients(parameters: Iterable[nn.Parameter], rows: int) -> None:
    """Turn each rank's gradient of a mean over its `rows` into the gradient of the mean over all ranks' rows."""
    if size() == 1 or _apart:
        return
    weights = [weight for weight in parameters if weight.requires_grad]
    own = [weight.grad * rows if rows and weight.grad is not None else torch.zeros_like(weight) for weight in weights]
    joined = total(torch.cat([*(gradient.flatten() for gradient in own), own[0].new_full((1,), rows)]))
    averaged = (joined[:-1] / joined[-1].clamp_min(1)).split([weight.numel() for weight in weights])
    for weight, gradient in zip(weights, averaged, strict=True):
        weight.grad = gradient.view_as(weight)


class Peers:
    """Who trains a member together: all ranks (unless they are `apart`), or this one alone."""

    def __init__(self, all_ranks: bool) -> None:
        self.moments = moments if all_ranks else agent.moments
        self.average_gradients = average_gradients if all_ranks else lambda parameters, rows: None


class _Relay:
    """Where ranks are `apart`, what the others report is written by the leading one."""

    def __init__(self) -> None:
        self._writers: list[Callable[..., None]] = []
        self._waiting: list[tuple[int, tuple[Any, ...]]] = []

    def to_leader(self, write: Callable[..., None]) -> Callable[..., None]:
        """Every rank must name the same functions, in the same order."""
        self._writers.append(write)
        number = len(self._writers) - 1
        return (lambda *report: self._waiting.append((number, report))) if apart() and not leads() else write

    def deliver(self) -> None:
        for reports in collect(self._waiting) if apart() else ():
            for number, report in reports:
                self._writers[number](*report)
        self._waiting = []


@contextmanager
def _together() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if stops.wanted():  # the other rank has been asked to stop too, and was quicker
            raise stops.Stopped(stops.requests.number) from None
        cause = str(error).splitlines()[0][-200:]
        raise RunError(f"Another rank died or stopped answering, so the job ends ({cause}).") from None
