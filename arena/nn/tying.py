"""Building a game's symmetries into a network, and keeping them there as it learns.

Hidden units come in sets with one unit for each symmetry, which a turn of the input only exchanges. So every weight has
twins. Twins start equal and share their gradients: each position then teaches all its forms, at no cost in the forward
pass. On 6×6 Othello that needs half the games that showing the network turned positions does.
"""

import copy
from functools import partial

import numpy as np
import torch
from torch import Tensor

from arena.games.symmetries import Symmetry, key_of
from arena.nn.features import Features
from arena.nn.networks import Network

MOST_TIED = 16  # more would leave too few units free


def tie(network: Network, group: Symmetry, grid_size: int, features: Features | None) -> bool:
    """`group` holds every symmetry, one to a row. Returns False, and changes nothing, if one fits no layer."""
    if not (every := twins_of(network, group, grid_size, features)):
        return False
    for name, weight in network.named_parameters():
        twins = torch.from_numpy(every[name])
        weight.data.copy_(weight.data.flatten()[twins.amin(0)])
        weight.register_hook(share := _ShareGradient(twins))
        network.shares[name] = share
    return True


def twins_of(network: Network, group: Symmetry, grid_size: int, features: Features | None) -> dict[str, np.ndarray]:
    """For each weight, [symmetry, *its shape]: the place of each entry's twin. Nothing if they cannot be tied."""
    if len(group.cells) > MOST_TIED:
        return {}
    each = [_twins(network, group, index, grid_size, features) for index in range(len(group.cells))]
    return {name: np.stack([found[name] for found in each]) for name in each[0]} if all(each) else {}


def follow_weights(network: Network) -> bool:
    """Share gradients only if the weights are tied, and say whether they are. Those from another run may not be."""
    head = network.head.weight.detach()
    mean = network.shares["head.weight"].mean_of_twins(head)
    tied = bool((head - mean).norm() <= 0.1 * head.norm())  # rounding parts twins a little; strangers differ by 0.7
    for share in network.shares.values():
        share.active = tied
    return tied


def _twins(
    network: Network, group: Symmetry, index: int, grid_size: int, features: Features | None
) -> dict[str, np.ndarray]:
    """For each weight, the place of its twin under one symmetry; nothing if there is none."""
    cells, actions = group.cells[index], group.actions[index]
    members = list(map(Symmetry, *group))
    numbers = {key_of(member): number for number, member in enumerate(members)}
    products = np.array([numbers[key_of(member.after(members[index]))] for member in members])
    units = partial(_in_blocks, products)

    inputs = {}
    if network.encoder:
        windows = network.encoder.cells.numpy().reshape(-1, network.encoder.filters.in_features)  # type: ignore[union-attr, operator, arg-type]
        filters = network.encoder.size // len(windows)
        if network.kind == "lines":  # a line becomes another, read in the same order by the same filters
            found, turned_filters = _turned_lines(windows, cells[:grid_size]), np.arange(filters)
        else:
            found, turned_filters = _turned_windows(windows, cells), units(filters)
        if not found:
            return {}
        inputs["from_grid.weight"] = (found[0][:, None] * filters + turned_filters).ravel()
        inputs["encoder.filters.weight"] = found[1]
    if network.from_vector:
        vector = cells[grid_size:] - grid_size
        if (entries := features.turned(vector, actions) if features else vector) is None:
            return {}
        inputs["from_vector.weight"] = np.r_[entries, len(entries) : network.from_vector.in_features]

    twins = {}
    for name, weight in network.named_parameters():
        rows = turned_filters if name.startswith("encoder") else units(len(weight))
        if name.startswith("head"):  # whose last row is the value's
            rows = np.r_[_in_blocks(actions, len(weight) - 1), -1]
        twins[name] = np.arange(weight.numel()).reshape(weight.shape)[rows]
        if weight.dim() == 2:
            twins[name] = twins[name][:, inputs[name] if name in inputs else units(weight.shape[1])]
    return twins


def _in_blocks(order: np.ndarray, count: int) -> np.ndarray:
    """The same rearrangement in each whole block. What is left over stays in place."""
    whole = count // len(order) * len(order)
    return np.r_[np.arange(whole).reshape(-1, len(order))[:, order].ravel(), whole:count]


def _turned_windows(windows: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Which window each one becomes, and how the inside of every window is rearranged, if that is all that happens."""
    numbers = {frozenset(window): number for number, window in enumerate(windows.tolist())}
    images = [numbers.get(frozenset(window), -1) for window in cells[windows].tolist()]
    inside = (cells[windows[0], None] == windows[images[0]]).argmax(1)
    return (np.array(images), inside) if np.array_equal(cells[windows], windows[images][:, inside]) else None


def _turned_lines(lines: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    numbers = {tuple(line): number for number, line in enumerate(lines.tolist())}
    images = [numbers.get(tuple(line), -1) for line in np.r_[cells, len(cells)][lines].tolist()]
    return None if -1 in images else (np.array(images), np.arange(lines.shape[1]))


class _ShareGradient:
    def __init__(self, twins: Tensor) -> None:
        self.size, self.active = len(twins), True
        self.twin = twins[1].flatten() if self.size == 2 else twins.amin(0).flatten()
        self.shares = 1 / torch.bincount(self.twin, minlength=self.twin.numel()).clamp_min(1)

    def __deepcopy__(self, _: dict) -> "_ShareGradient":
        return copy.copy(self)  # its tables are larger than the weights, and never change

    def __call__(self, gradient: Tensor) -> Tensor:
        return self.mean_of_twins(gradient) if self.active else gradient

    def mean_of_twins(self, gradient: Tensor) -> Tensor:
        self.twin, self.shares = self.twin.to(gradient.device), self.shares.to(gradient.device)
        if self.size == 2:  # the usual case, and twice as fast
            return gradient.flatten().index_select(0, self.twin).view_as(gradient).add_(gradient).mul_(0.5)
        sums = torch.zeros_like(self.shares).index_add_(0, self.twin, gradient.flatten())
        return sums.mul_(self.shares).index_select(0, self.twin).view_as(gradient)
