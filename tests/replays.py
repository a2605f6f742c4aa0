"""A stand-in for a CUDA graph on a CPU: a function's tensor operations are noted once, and repeated without its Python.

Like a capture, it refuses to read a value back, to let values decide a shape, and to upload Python's data. And like
one, it freezes Python's numbers, its branches and the place of each tensor.
"""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
CROSSINGS = torch.tensor, torch.Tensor.cpu, torch.Tensor.numpy, torch.Tensor.tolist
BY_VALUE = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class OnTheDevice(TorchFunctionMode):
    """Networks also keep to their fixed shapes under it, as they do on a GPU."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        if function in CROSSINGS:
            raise RuntimeError(f"{function.__name__} cannot be captured")
        return function(*arguments, **options or {})


def needs_the_host(operation, arguments):
    if operation is aten.lift_fresh.default:
        return arguments[0].dim() > 0
    if operation.overloadpacket not in (aten.index, aten.index_put, aten.index_put_):
        return bool(BY_VALUE.intersection(operation.tags))
    by_flags = any(index is not None and index.dtype == torch.bool for index in arguments[1])
    if operation.overloadpacket is not aten.index and arguments[2].dim() == 0:
        return not by_flags  # putting a number at flags is a fill, but at indices it is an upload
    return by_flags


class Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.steps = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        if needs_the_host(operation, arguments):
            raise RuntimeError(f"{operation} cannot be captured")
        made = operation(*arguments, **options or {})
        if not operation.is_view and torch.Tag.inplace_view not in operation.tags:
            self.steps.append((operation, *tree_map_only(torch.Tensor, torch.detach, (arguments, options or {}, made))))
        return made

    @torch.no_grad()
    def replay(self):
        for operation, arguments, options, made in self.steps:
            for place, fresh in zip(tree_leaves(made), tree_leaves(operation(*arguments, **options)), strict=True):
                if isinstance(place, torch.Tensor) and fresh is not None and place.data_ptr() != fresh.data_ptr():
                    place.copy_(fresh)


def replayed(function):
    function()
    with OnTheDevice(), Tape() as tape:
        function()
    return tape.replay
