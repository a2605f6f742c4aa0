"""Running functions as CUDA graphs, which replay their kernels without Python.

Such a function may only read and write tensors that stay where they are. It must never read a value back, make a shape
that depends on values, or upload a number that changes.
"""

import gc
from collections.abc import Callable
from contextlib import suppress
from itertools import chain, repeat
from typing import Any

import torch
from torch import Tensor

from arena.errors import UserError
from arena.nn.fast import compile_plainly
from arena.run import Run
from arena.train import Member, Population

Function = Callable[[], None]


class Graphs:
    def __init__(self, run: Run) -> None:
        self._run, self._captures = run, run.args.device.startswith("cuda")
        if self._captures:
            gc.collect()  # an earlier run's graphs must not be freed in the middle of a capture
            run.exits.enter_context(torch.cuda.device(torch.device(run.args.device)))
            # Graphs run in turn, so they can share scratch memory, if they are captured on one stream.
            self._pool, self._side = torch.cuda.graph_pool_handle(), torch.cuda.Stream()
            matmul = torch.backends.cuda.matmul
            run.exits.callback(setattr, matmul, "allow_tf32", matmul.allow_tf32)
            matmul.allow_tf32 = True

    def fused(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """With --compile, its small operations are joined into fewer kernels."""
        if not self._run.args.compile:
            return function
        # The first call is plain, so that the compiler need not follow what a network works out only once.
        versions = chain([function], repeat(compile_plainly(function)))
        return lambda *inputs: next(versions)(*inputs)

    def of(self, function: Function) -> Function:
        """What replays the function on a GPU. Capturing runs it too. Elsewhere, the function itself."""
        if not self._captures:
            return function
        try:
            return capture(function, self._pool, self._side)
        except torch.OutOfMemoryError:
            raise UserError("The GPU's memory is too small for this run. Lower --num-envs or --width.") from None
        except NotCaptured as error:
            self._captures = False
            self._run.say(f"A CUDA graph could not be captured, so this run goes on more slowly without: {error}")
            return function


class NotCaptured(Exception):
    """The function runs, but not as a graph."""


def capture(function: Function, pool: Any, side: Any) -> Function:
    graph = torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(2):  # libraries choose their kernels in the first calls
            function()
        try:
            with torch.cuda.graph(graph, pool, side, capture_error_mode="thread_local"):  # the writer may be copying
                function()
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            # Until some capture ends well, torch's generator takes itself to be in one, and refuses to draw.
            with suppress(RuntimeError), torch.cuda.graph(torch.cuda.CUDAGraph(), capture_error_mode="thread_local"):
                torch.zeros(1, device="cuda")
            raise NotCaptured(str(error.__context__ or error).strip().partition("\n")[0]) from None
        finally:
            torch.cuda.synchronize()
    return graph.replay


def stand_in(member: Member, population: Population) -> Member:
    """A graph knows one network and one optimiser. Each member's numbers are copied in for its turn, and back."""
    twin = population.new_member(member.policy, member.index)
    twin.agent.load_state_dict(member.agent.state_dict())  # which finds whether the weights are tied
    return twin


@torch.no_grad()
def copy_member(source: Member, target: Member) -> None:
    """Its weights, its scales and its optimiser's state."""
    torch._foreach_copy_(_tensors(target), _tensors(source))


def _tensors(member: Member) -> list[Tensor]:
    moments = [tensor for own in member.optimizer.state.values() for tensor in own.values()]
    return [tensor for tensor in (*member.agent.state_dict().values(), *moments) if tensor.numel()]
