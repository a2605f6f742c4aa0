"""Working as one of several copies of a script, started by `torchrun` or by the first of them.

Alone, every function here does the obvious nothing.
"""

import io
import os
import pickle
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import psutil
import torch
import torch.distributed as dist
from torch import Tensor, nn

from arena import stops
from arena.common.local_ranks import LocalRanks
from arena.common.processes import usable_cores
from arena.errors import RunError, UserError
from arena.nn import scale

T = TypeVar("T")
PATIENCE = timedelta(minutes=10)  # for a machine that vanishes; a process that dies is noticed at once


class _Torchrun:
    """What `LocalRanks` offers, through torch.distributed."""

    def __init__(self) -> None:
        self.rank, self.size = dist.get_rank(), dist.get_world_size()

    def share(self, value: Any) -> Any:
        box = [_packed(value)]
        with _together():
            dist.broadcast_object_list(box, 0, device=torch.device("cpu"))
        return pickle.loads(box[0]) if self.rank else value

    def collect(self, value: Any) -> list[Any]:
        values: list[Any] = [] if self.rank else [None] * self.size
        with _together():
            dist.gather_object(_packed(value), values or None)
        return list(map(pickle.loads, values))


_group: LocalRanks | _Torchrun | None = None
_apart = False


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Tensors travel as arrays, which is many times faster, and names no device that the other rank may lack."""
        if not isinstance(value, Tensor):
            return NotImplemented
        plain = value.detach().cpu()
        array = (plain.view(torch.int16) if plain.dtype == torch.bfloat16 else plain).numpy()
        return _tensor_from, (array, plain.dtype)


def _tensor_from(array: Any, dtype: torch.dtype) -> Tensor:
    return torch.from_numpy(array).view(dtype)


def _packed(value: Any) -> bytes:
    _Pickler(buffer := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
    return buffer.getvalue()


def join_local(others: LocalRanks, apart: bool = False) -> None:
    """The first one's `apart` holds for all."""
    global _group, _apart
    others.pack = _packed
    _group, _apart = others, others.share(apart)


def join(apart: bool = False) -> None:
    """Under torchrun."""
    global _group, _apart
    if int(os.environ.get("WORLD_SIZE", "1")) > 1 and "RANK" in os.environ and not _group:
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")) % torch.cuda.device_count())
        own_gpu = torch.cuda.device_count() >= int(os.environ.get("LOCAL_WORLD_SIZE", "1"))  # NCCL will not share one
        # Gloo would offer the address of this host's name, which on most machines is loopback.
        if "GLOO_SOCKET_IFNAME" not in os.environ and (name := interface_towards(os.environ["MASTER_ADDR"])):
            os.environ["GLOO_SOCKET_IFNAME"] = name
        with _together():
            dist.init_process_group("cpu:gloo,cuda:nccl" if own_gpu else "gloo", timeout=PATIENCE)
        _group, _apart = _Torchrun(), apart


def interface_towards(host: str) -> str | None:
    """The network interface by which this machine reaches that one."""
    try:
        family, kind, _, _, address = socket.getaddrinfo(host, 1, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as probe:
            probe.connect(address)  # which only looks up the route
            own = probe.getsockname()[0]
    except OSError as error:
        raise UserError(f"This host cannot reach {host} ({error}). Check torchrun's --master-addr.") from None
    names = {entry.address: name for name, entries in psutil.net_if_addrs().items() for entry in entries}
    return names.get(own)


def leave(error: BaseException | None) -> None:
    """Of the copies that a run has started, all but the first exit here."""
    global _group, _apart
    group, _group, _apart = _group, None, False
    if isinstance(group, LocalRanks):
        group.leave(error)
    elif group and not error:
        dist.destroy_process_group()


def size() -> int:
    return _group.size if _group else 1


def rank() -> int:
    return _group.rank if _group else 0


def leads() -> bool:
    """Whether this is the rank that writes the run."""
    return rank() == 0


def are_local() -> bool:
    """Whether the run has started copies of its script."""
    return isinstance(_group, LocalRanks)


def apart() -> bool:
    """Whether the ranks each train other members. If not, they share one member's games."""
    return _apart


def own_games(count: int) -> int:
    """How many of a member's games this rank plays."""
    return count if _apart else len(range(rank(), count, size()))


def share(value: T) -> T:
    """The leading rank's value, on every rank."""
    return _group.share(value) if _group else value


def collect(value: T) -> list[T]:
    """Every rank's value on the leading rank, and nothing on the others."""
    return _group.collect(value) if _group else [value]


def gather(value: T) -> list[T]:
    """Every rank's value, on every rank."""
    return share(collect(value))


def cores() -> int:
    """The cores that every rank can count on. It is the same on all, so that what follows from it is too."""
    if are_local():
        return max(usable_cores() // size(), 1)
    return min(gather(max(usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", "1")), 1)))


def total(tensor: Tensor) -> Tensor:
    """Sum a tensor over the ranks, in place."""
    if isinstance(_group, LocalRanks):
        flat = tensor.detach().cpu().flatten()  # the tensor's own memory, if it lies on the CPU in one piece
        _group.add_up(flat.numpy())
        tensor.copy_(flat.view_as(tensor))
    elif _group:
        with _together():
            dist.all_reduce(tensor)
    return tensor


def moments(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The count, mean and variance of all ranks' rows together."""
    if size() == 1 or _apart:
        return scale.moments(rows)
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
        weight.grad = torch.empty_like(weight).copy_(gradient.view_as(weight))  # fused steps need its strides


class Relay:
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
        if not isinstance(error, dist.DistError) and "gloo" not in str(error).lower():  # Gloo raises plain ones
            raise
        cause = str(error).splitlines()[0][-200:]
        raise RunError(f"Another rank died or stopped answering, so the job ends ({cause}).") from None
