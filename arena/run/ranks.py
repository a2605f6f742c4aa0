"""Working as one of several processes under `torchrun`. Alone, every function here does the obvious nothing."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn

from arena.common.processes import usable_cores
from arena.errors import RunError
from arena.nn import agent

T = TypeVar("T")
PATIENCE = timedelta(minutes=10)  # for a machine that vanishes; a process that dies is noticed at once


def join() -> None:
    if int(os.environ.get("WORLD_SIZE", "1")) > 1 and "RANK" in os.environ and size() == 1:
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")) % torch.cuda.device_count())
        with _together():
            dist.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo", timeout=PATIENCE)


def leave() -> None:
    if size() > 1:
        dist.destroy_process_group()


def size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if size() > 1 else 0


def leads() -> bool:
    """Whether this is the rank that writes the run."""
    return rank() == 0


def share(value: T, source: int = 0) -> T:
    """The value that one rank holds, on every rank."""
    if size() == 1:
        return value
    box = [value]
    with _together():
        dist.broadcast_object_list(box, source, device=torch.device("cpu"))
    return box[0]


def gather(value: T) -> list[T]:
    """Every rank's value, on every rank."""
    if size() == 1:
        return [value]
    values: list[Any] = [None] * size()
    with _together():
        dist.all_gather_object(values, value)
    return values


def cores() -> int:
    """The cores that every rank can count on. It is the same on all, so that what follows from it is too."""
    return min(gather(max(usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", "1")), 1)))


def total(tensor: Tensor) -> Tensor:
    """Sum a tensor over the ranks, in place."""
    if size() > 1:
        with _together():
            dist.all_reduce(tensor)
    return tensor


def moments(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The count, mean and variance of all ranks' rows together."""
    if size() == 1:
        return agent.moments(rows)
    count = total(rows.new_full((), len(rows)))
    mean = total(rows.sum(0)) / count.clamp_min(1)
    return count, mean, total((rows - mean).square().sum(0)) / count.clamp_min(1)


def average_gradients(parameters: Iterable[nn.Parameter], rows: int) -> None:
    """Turn each rank's gradient of a mean over its `rows` into the gradient of the mean over all ranks' rows."""
    if size() == 1:
        return
    weights = [weight for weight in parameters if weight.requires_grad]
    own = [weight.grad * rows if rows and weight.grad is not None else torch.zeros_like(weight) for weight in weights]
    joined = total(torch.cat([*(gradient.flatten() for gradient in own), own[0].new_full((1,), rows)]))
    averaged = (joined[:-1] / joined[-1].clamp_min(1)).split([weight.numel() for weight in weights])
    for weight, gradient in zip(weights, averaged, strict=True):
        weight.grad = gradient.view_as(weight)


class Peers:
    """Who trains a member together: all ranks, or this one alone."""

    def __init__(self, all_ranks: bool) -> None:
        self.moments = moments if all_ranks else agent.moments
        self.average_gradients = average_gradients if all_ranks else lambda parameters, rows: None


@contextmanager
def _together() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        cause = str(error).splitlines()[0][-200:]
        raise RunError(f"Another rank died or stopped answering, so the job ends ({cause}).") from None
