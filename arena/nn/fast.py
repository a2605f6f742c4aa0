"""Running a network in bfloat16, or compiled. Both build kernels for each size of batch, so sizes are rounded up."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from arena.errors import RunError


def run_fast(
    network: nn.Module, grid: Tensor | None, vector: Tensor, rounds: bool, compiles: bool
) -> tuple[Tensor, Tensor]:
    """As `network(grid, vector)`. Its rows must not affect each other."""
    rows = len(vector)
    if grid is not None:
        grid = _padded(grid.bfloat16() if rounds else grid)
    call = _compiled(vector.device.type) if compiles else _call
    outputs, value = call(network, grid, _padded(vector), rounds)
    return outputs[:rows], value[:rows]


def _call(network: nn.Module, grid: Tensor | None, vector: Tensor, rounds: bool) -> tuple[Tensor, Tensor]:
    with torch.autocast(vector.device.type, torch.bfloat16, enabled=rounds, cache_enabled=False):
        outputs, value = network(grid, vector)
    return outputs.float(), value.float()


@cache
def _compiled(kind: str) -> Callable[..., Any]:
    return compile_plainly(_call, mode="reduce-overhead" if kind == "cuda" else None)  # which uses CUDA graphs


def compile_plainly(function: Callable[..., Any], mode: str | None = None) -> Callable[..., Any]:
    """For fixed shapes, and with one line in place of the compiler's traceback."""
    from torch._dynamo.exc import ShortenTraceback

    compiled = torch.compile(function, dynamic=False, mode=mode)

    def call(*inputs: Any) -> Any:
        try:
            return compiled(*inputs)
        except ShortenTraceback as error:  # the base of a failed compiler, a missing Triton and a GPU too old for it
            raise RunError(f"torch.compile failed, so train without it: {str(error).splitlines()[0]}") from None

    return call


def _padded(rows: Tensor) -> Tensor:
    """With blank rows up to a multiple of 64, and in a large batch to one of 16 sizes for each doubling."""
    step = max(2 ** len(rows).bit_length() // 32, 64)
    blanks = -len(rows) % step
    return torch.cat([rows, rows.new_zeros(blanks, *rows.shape[1:])]) if blanks else rows
