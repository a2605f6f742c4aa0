"""Writing a network down as steps, by running it on one position and noting each operation of torch's that it uses."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from arena.errors import UserError
from arena.tools.export.program import Array, Grid, Program


class Rounded(NamedTuple):
    """A weight on a grid. A tied matrix keeps one of each set of twin outputs, and turns its input for the others."""

    grid: Grid
    scales: Grid | None = None  # of a matrix's outputs
    turns: np.ndarray | None = None  # [symmetry, input]
    order: np.ndarray | None = None  # each output's place among [symmetry, kept output]


Grids = Mapping[Tensor, Rounded]


def _sum(x: Tensor, dims: Any, keepdim: bool = False) -> Tensor:
    dims = dims if isinstance(dims, tuple) else (dims,)
    rows = x.movedim(dims, tuple(range(-len(dims), 0))).flatten(-len(dims))
    return rows @ torch.ones(rows.shape[-1])


def _with_entries(x: Tensor, key: Any, value: float) -> Tensor:
    kept = torch.ones(x.shape, dtype=torch.bool)
    kept[key] = False
    return torch.where(kept, x, value)


# The runtimes have these, and follow them number by number.
UNARY, BINARY = "exp sqrt tanh".split(), "add sub mul div remainder clamp_min clamp_max eq gt".split()
# These move numbers about, and change none.
REARRANGING = """cat chunk detach expand expand_as flatten flip float gather getitem index_select movedim pad
    repeat_interleave reshape select split stack transpose unflatten view""".split()
# These are made of the others. A result's shape does not matter, since a program's arrays are flat.
COMPOSITE: dict[str, Callable[..., Tensor]] = {
    "abs": lambda x: x.clamp_min(x * -1),
    "addcmul": lambda x, a, b: a * b + x,
    "clamp": lambda x, low, high: x.clamp_min(low).clamp_max(high),
    "cumsum": lambda x, dim: (x.movedim(dim, -1) @ torch.ones(x.shape[dim], x.shape[dim]).triu()).movedim(-1, dim),
    "logsumexp": lambda x, dim: (x - x.log_softmax(dim)).select(dim, 0),
    "maximum": lambda a, b: a.clamp_min(b),
    "relu": lambda x: x.clamp_min(0),
    "rsub": lambda x, y: x * -1 + y,
    "setitem": _with_entries,
    "sigmoid": lambda x: ((x / 2).tanh() + 1) / 2,
    "softmax": lambda x, dim: x.log_softmax(dim).exp(),
    "sum": _sum,
    "where": lambda chosen, a, b: a * chosen + (1 - chosen.float()) * b,
}


def _tensors(value: Any) -> list[Tensor]:
    return [x for x in (value if isinstance(value, list | tuple) else [value]) if isinstance(x, Tensor) and x.numel()]


def _places(x: Tensor, first: int = 0) -> Tensor:
    return torch.arange(first, first + x.numel()).view(x.shape)


class Tracer(TorchFunctionMode):
    """`arrays` has every tensor that depends on the inputs or the weights. Any other becomes a constant."""

    def __init__(self, weights: Mapping[str, Tensor], grids: Grids) -> None:
        super().__init__()
        self.p, self.grids = Program(), grids
        self.arrays = {  # a matrix is stored as [input, output]
            weight: self.p.constant(grids[weight].grid if weight in grids else weight.detach().numpy().T, name)
            for name, weight in weights.items()
            if weight.numel()
        }

    def trace(self, title: str, function: Callable[..., dict[str, Tensor]], **inputs: Tensor) -> None:
        """Add a list of steps, from the arrays that `inputs` names to those that `function` returns."""
        self.p.steps[title] = []
        self.arrays |= {x: Array(name, x.numel()) for name, x in inputs.items()}
        with torch.no_grad(), self:
            outputs = function(**inputs)
        for name, x in outputs.items():
            self.p.step("join", x.numel(), self.array(x), name=name)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **(kwargs or {})), func.__name__.strip("_")
        results = _tensors(args[0] if name == "setitem" else result)
        if results and any(x in self.arrays for arg in args for x in _tensors(arg)):
            if name not in REARRANGING:
                arrays = [self._computed(name, results[0], args, kwargs or {})]
            elif name in ("gather", "getitem", "index_select") and _tensors(args[-1]) and args[-1] in self.arrays:
                arrays = [self._picked(func, *args)]
            else:
                arrays = self._rearranged(func, args, kwargs or {})
            self.arrays.update(zip(results, arrays, strict=True))
        return result

    def array(self, x: Tensor, shape: tuple[int, ...] | None = None) -> Array:
        """Broadcast to `shape`, if that is given."""
        shape = x.shape if shape is None else shape
        if x in self.arrays:
            return self.p.take(self.arrays[x], _places(x).expand(shape))
        return self.p.constant(x.expand(shape))

    def _rearranged(self, func: Any, args: Any, kwargs: Any) -> list[Array]:
        """The same call on the numbers' places shows where each one goes. They count from 1, since padding is 0."""
        sources = _tensors(args[0])
        firsts = np.cumsum([1, *(x.numel() for x in sources)]).tolist()
        places = list(map(_places, sources, firsts))
        moved = func(places if isinstance(args[0], list | tuple) else places[0], *args[1:], **kwargs)
        joined = self.p.join(*map(self.array, sources))
        return [self.p.take(joined, own - 1) for own in _tensors(moved)]

    def _picked(self, func: Any, x: Tensor, *arguments: Any) -> Array:
        """By an index that depends on the position. Each step of the index moves the places on by one stride."""
        *dim, index = arguments
        starts = func(_places(x), *dim, torch.zeros_like(index))
        with self:
            strides = index * int(np.prod(x.shape[(dim or [0])[0] + 1 :]))
            places = strides.reshape(*index.shape, *[1] * (starts.dim() - index.dim())) + starts
        return self.p.step("take", places.numel(), self.array(x), self.array(places))

    def _computed(self, name: str, result: Tensor, args: Any, kwargs: Any) -> Array:
        p, size, (x, *others) = self.p, result.numel(), args
        if name in COMPOSITE:
            with self:
                composed = COMPOSITE[name](*args, **kwargs)
            return self.array(composed)
        if name in UNARY:
            return p.step(name, size, self.array(x))
        if name in BINARY:  # the runtimes repeat the second array, so it needs none of its leading axes of 1
            y = torch.as_tensor(others[0])
            axes = len(list(itertools.dropwhile(lambda length: length == 1, y.shape)))
            shape = (1,) * (result.dim() - axes) + result.shape[result.dim() - axes :]
            return p.step(name, size, self.array(x, result.shape), self.array(y, shape))
        if name in ("argmax", "log_softmax"):  # the runtimes work along the last axis
            order = _places(x).movedim(others[0], -1).flatten()
            rows = p.step(name, size, p.take(self.array(x), order), x.shape[others[0]])
            return rows if name == "argmax" else p.take(rows, order.argsort())
        if name == "matmul":
            return p.step(name, size, self.array(x), self.array(others[0]), x.shape[-1])
        if name == "linear":
            return self._linear(self.array(x), *others)
        if name == "layer_norm":
            rows = p.step("norm", size, self.array(x), x.shape[-1])
            return self._scaled(rows, kwargs["weight"], kwargs["bias"])
        raise UserError(f"Only ONNX can hold this network, which uses torch's {name}. Export that.")

    def _linear(self, x: Array, weight: Tensor, bias: Tensor | None = None) -> Array:
        p, matrix, inner = self.p, self.arrays[weight], weight.shape[1]
        _, scales, turns, order = self.grids.get(weight, [None] * 4)
        x = x if turns is None else p.take(x, turns)
        x = p.step("matmul", x.size * matrix.size // inner**2, x, matrix, inner)
        x = x if scales is None else p.step("mul", x.size, x, p.constant(scales))
        return self._scaled(x if order is None else p.take(x, order), None, bias)

    def _scaled(self, x: Array, weight: Tensor | None, bias: Tensor | None) -> Array:
        x = x if weight is None else self.p.step("mul", x.size, x, self.array(weight))
        return x if bias is None else self.p.step("add", x.size, x, self.array(bias))
