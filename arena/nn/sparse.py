"""A first layer for wide observations in which few entries are set, as in a record of the cards played."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import has_torch_function

LEAST_INPUTS, LEAST_ROWS, DENSEST = 512, 16, 0.1  # beyond these, a plain product is as fast


class SparseLinear(nn.Linear):
    """`nn.Linear`, but where it pays on a CPU, it adds up only the columns of the entries that are not 0."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        if inputs >= LEAST_INPUTS:  # the same shape, but each column lies together in memory
            self.weight.data = self.weight.data.T.contiguous().T

    def forward(self, x: Tensor) -> Tensor:
        is_recorded = torch.jit.is_tracing() or torch.compiler.is_compiling() or has_torch_function((x,))
        if not is_recorded and self.in_features >= LEAST_INPUTS and len(x) >= LEAST_ROWS and _is_plain(x):
            numbers = x.contiguous().numpy().ravel()
            if len(places := np.flatnonzero(numbers != 0)) <= DENSEST * len(numbers):
                rows, columns = np.divmod(places, self.in_features)
                return _Product.apply(self.weight, rows, columns, numbers[places], len(x)) + self.bias
        return super().forward(x)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, rows: np.ndarray, columns: np.ndarray, values: np.ndarray, size: int) -> Any:
        ctx.entries, ctx.inputs = (rows, columns, values), weight.shape[1]
        return _sums(weight.detach().T, columns, values, rows, size)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        rows, columns, values = ctx.entries
        order = columns.astype(np.min_scalar_type(ctx.inputs)).argsort(kind="stable")  # by radix, in a small type
        by_column = _sums(gradient.contiguous(), rows[order], values[order], columns[order], ctx.inputs)
        return by_column.T, None, None, None, None


def _sums(table: Tensor, picks: np.ndarray, weights: np.ndarray, groups: np.ndarray, size: int) -> Tensor:
    """For each of `size` groups, the weighted sum of the table's rows that it picks. `groups` is sorted."""
    indices, starts, scales = map(torch.from_numpy, (picks, groups.searchsorted(np.arange(size)), weights))
    return nn.functional.embedding_bag(indices, table, starts, mode="sum", per_sample_weights=scales)


def _is_plain(x: Tensor) -> bool:
    return x.is_cpu and x.dtype == torch.float32 and not x.requires_grad and not torch.is_autocast_enabled("cpu")
