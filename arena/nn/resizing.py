"""Carrying a player over to the same game with another number of seats, by the names of its inputs and outputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from arena.games import GameSpec
from arena.games.spaces import shape_of
from arena.nn.agent import Agent

Label = tuple[Any, tuple[int, ...], Any]  # what it is part of, its index along that one's axes, and which of its forms


def differ_in_size(ours: GameSpec, theirs: GameSpec) -> bool:
    """Whether both have a `seat` axis, and the same named arrays and moves, but some axis is longer in one."""

    def form(axes: dict[str, Any]) -> Any:
        return axes["move"], {name: array["axes"] for name, array in axes["arrays"].items()}

    if not all("seat" in spec.axes.get("sizes", ()) for spec in (ours, theirs)):
        return False
    return form(ours.axes) == form(theirs.axes) and ours.axes["sizes"] != theirs.axes["sizes"]


@torch.no_grad()
def carry_over(new: Agent, old: Agent) -> None:
    """A new input starts with no weight. A new move or place starts as the last of its kind was."""
    new.inherit(old.state_dict())
    ours, theirs = new.state_dict(), old.state_dict()

    def copy(name: str, labels: Sequence[Label], known: Sequence[Label], is_input: bool = False) -> None:
        places, is_known = _matches(labels, known)
        if name in ours and name in theirs and is_input:
            ours[name].copy_(theirs[name][:, places] * is_known)
        elif name in ours and name in theirs:
            ours[name].copy_(theirs[name].reshape(len(known), -1)[places].view_as(ours[name]))

    for name in ("vector_scale.mean", "vector_scale.std"):
        copy(name, _entries(new), _entries(old))
    copy("network.from_vector.weight", _inputs(new), _inputs(old), is_input=True)
    for name in ("network.head.weight", "network.head.bias"):
        copy(name, _outputs(new), _outputs(old))
    assert new.axes and old.axes
    for number, (group, known) in enumerate(zip(new.axes.groups, old.axes.groups, strict=True)):
        copy(f"axes.groups.{number}.first.weight", group.labels, known.labels, is_input=True)
        copy(f"axes.groups.{number}.head_places", _indices("", group.shape), _indices("", known.shape))


def _matches(labels: Sequence[Label], known: Sequence[Label]) -> tuple[Tensor, Tensor]:
    """For each label, its place among those that are known or else the nearest one's, and whether it is known."""
    places = {label: place for place, label in enumerate(known)}
    last = {name: index for name, index, _ in known}
    nearest = [(name, tuple(map(min, index, last.get(name, index))), form) for name, index, form in labels]
    return torch.tensor([places.get(one, 0) for one in nearest]), torch.tensor([one in places for one in labels])


def _indices(name: Any, shape: Sequence[int]) -> list[Label]:
    return [(name, index, None) for index in np.ndindex(*shape)]


def _entries(agent: Agent) -> list[Label]:
    """Of the observation's vector."""
    axes, layout = agent.spec.axes, agent.layout
    labels = _indices("undeclared", [layout.observation_size])
    for name, array in axes["arrays"].items():
        own = _indices(name, shape_of(array["axes"], axes["sizes"]))
        labels[array["start"] : array["start"] + len(own)] = own
    return labels[layout.grid_size :]


def _inputs(agent: Agent) -> list[Label]:
    """Of the first dense layer: the entries, the flags for those that count, and the seat."""
    entries = _entries(agent)
    counts = [
        (*entries[int(at)][:2], least + n * step)
        for at, least, step, many in agent.spec.counts
        for n in range(int(many))
    ]
    return [*entries, *counts, *_indices("the seat", [agent.spec.num_identities])]


def _outputs(agent: Agent) -> list[Label]:
    axes = agent.spec.axes
    moves = _indices("move", shape_of(axes["move"], axes["sizes"]))
    return [*moves, *_indices("the rest", [agent.network_outputs + 1 - len(moves)])]
