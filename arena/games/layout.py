"""How every seat's observations, masks and actions fit into arrays of one common shape."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isfinite, prod
from typing import Any

import numpy as np
from gymnasium import spaces

from arena.games.actions import Part, branch_masks, built, taken_apart
from arena.games.adapters.masks import MASK_KEYS, held_by
from arena.games.frames import Frames, frame_settings
from arena.games.spaces import CELL, action_description, observation_parts

SMALLEST_PICTURE = 36  # a side shorter than this belongs to a board


@dataclass
class Layout:
    """An observation is one flat row: a grid (height, width, channels), if there is one, then a vector.

    An action is `branches` choices, each one of up to `choices`, then `dimensions` real numbers on a scale of -1 to 1.
    A mask has a flag for every choice of every branch, then one for every dimension.
    """

    parts: list[list[Part]]  # by seat; where there is a grid, it is the first part
    actions: list[Part]  # by seat
    kind: str  # vector, board, picture, or relations (planes that relate the things an action picks)
    grid_shape: list[int]  # empty for a vector
    vector_size: int
    dtype: str
    frames: dict[str, Any]  # picture preprocessing; empty if there is none
    branches: int
    choices: int
    dimensions: int

    @cached_property
    def grid_size(self) -> int:
        return prod(self.grid_shape) if self.grid_shape else 0

    @cached_property
    def observation_size(self) -> int:
        return self.grid_size + self.vector_size

    @cached_property
    def mask_size(self) -> int:
        return self.branches * self.choices + self.dimensions

    @cached_property
    def action_dtype(self) -> type:
        return np.float32 if self.dimensions else np.int64

    @cached_property
    def discrete(self) -> bool:
        """Whether an action is a single choice, which the game takes as a number."""
        is_plain = not any(space["type"] == "nested" or "table" in space for space in self.actions)
        return self.branches == 1 and not self.dimensions and is_plain

    @cached_property
    def options(self) -> list[list[int]]:
        """Those of any OneOf in the actions, if all seats have the same."""
        first, *others = (space.get("options", []) for space in self.actions)
        return first if all(own == first for own in others) else []

    def new_frames(self) -> Frames | None:
        return Frames(self.frames) if self.frames else None

    def picture(self, seat: int, observation: Any) -> np.ndarray:
        """The raw grid inside an observation, channels last."""
        part = self.parts[seat][0]
        grid = leaf(part, observation).reshape(part["view"])
        return grid.transpose(1, 2, 0) if part["channels_first"] else grid

    def raw_observation(self, row: np.ndarray) -> np.ndarray:
        """The grid of a row, or a compiled game's whole row, in the shape of its space."""
        part = self.parts[0][0]
        if self.grid_shape and part["channels_first"]:
            row = row.reshape(self.grid_shape).transpose(2, 0, 1)
        return row.reshape(part["shape"]).copy()

    def shaped(self, seat: int, observation: Any, reshapes: bool = True) -> Any:
        """An observation that is one array, given with or without a Dict around it, and flat as OpenSpiel's or not."""
        part, *others = self.parts[seat]
        if others or part["path"] not in ([], ["observation"]):
            return observation
        array = observation.get("observation", observation) if isinstance(observation, Mapping) else observation
        if reshapes and np.size(array) == part["size"] and 1 in (np.ndim(array), len(part["shape"])):
            array = np.reshape(array, part["shape"])
        return {"observation": array} if part["path"] else array

    def write_observation(self, seat: int, observation: Any, out: np.ndarray, frames: Frames | None = None) -> None:
        """Fill `out`, whose padding must already be zero. Raises ValueError if the observation breaks its space."""
        parts = self.parts[seat]
        if self.grid_shape:
            grid = self.picture(seat, observation)
            if frames:
                grid = frames.push(grid)
            if grid.dtype.kind == "f" and out.dtype.kind != "f" and not (grid == np.rint(grid)).all():
                raise ValueError(f"the observation holds NaN or fractions, but its space says {self.dtype}")
            height, width, channels = grid.shape
            out[: self.grid_size].reshape(self.grid_shape)[:height, :width, :channels] = grid
            parts = parts[1:]
        at = self.grid_size
        for part in parts:
            value = leaf(part, observation).ravel()
            if part["type"] == "box":
                out[at : at + part["size"]] = value
                at += part["size"]
                continue
            for item, count, start in zip(value, part["counts"], part["starts"], strict=True):
                if not start <= item < start + count:
                    raise ValueError(
                        f"the observation holds {item}, outside its space's {start} to {start + count - 1}"
                    )
                out[at : at + count] = 0
                out[at + int(item) - start] = 1
                at += count
        if out.dtype.kind == "f" and not isfinite(out.dot(out)) and not np.isfinite(out).all():  # the dot is quicker
            raise ValueError("the observation holds NaN or infinity")

    def write_mask(self, seat: int, mask: Any, out: np.ndarray) -> None:
        """Fill `out`, whose padding must already be False. No mask means that every action is legal."""
        space = self.actions[seat]
        counts = space.get("counts", ())
        if self.discrete and type(mask) is list:
            mask = np.asarray(mask)
        if self.discrete and type(mask) is np.ndarray and mask.dtype.kind != "f" and mask.shape == (counts[0],):
            out[: counts[0]] = mask  # the usual case, at a third of the cost
            if np.count_nonzero(mask):
                return
        if self.discrete and mask is None:
            out[: counts[0]] = True
            return
        for branch, legal in enumerate([True] * len(counts) if mask is None else branch_masks(space, mask)):
            out[branch * self.choices : branch * self.choices + counts[branch]] = legal
        if self.discrete:
            return
        for branch in range(len(counts), self.branches):
            out[branch * self.choices] = True  # a branch that this seat lacks has one choice, so it adds no entropy
        first = self.branches * self.choices
        out[first : first + len(space.get("low", ()))] = True

    def rows(self, views: Sequence[tuple[int, Any]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The observations, masks and seats of (seat, (observation, mask)) pairs. A view that is None stays blank."""
        obs = np.zeros((len(views), self.observation_size), self.dtype)
        masks = np.zeros((len(views), self.mask_size), bool)
        for row, (seat, view) in enumerate(views):
            if view:
                self.write_observation(seat, view[0], obs[row])
            self.write_mask(seat, view and view[1], masks[row])
        return obs, masks, np.array([seat for seat, _ in views], np.int64)

    def seen(self, seat: int, view: Any) -> bytes:
        """Equal for views that a network cannot tell apart."""
        return as_seen(*self.rows([(seat, view)])[:2])

    def read_action(self, seat: int, row: np.ndarray) -> Any:
        """The action that the game expects, from a row of the batch."""
        space = self.actions[seat]
        if space["type"] == "discrete":
            return int(row[0]) + space["starts"][0]
        choices = row[: len(space["starts"])] + space["starts"] if "starts" in space else row[:0]
        reals = row[:0]
        if "low" in space:
            centre, radius = box_scale(space)
            reals = centre + radius * row[self.branches : self.branches + len(centre)]
            reals = np.clip(reals, space["low"], space["high"])
        if "entries" in space or "table" in space:
            return built(space, iter(choices), iter(reals))
        action = choices if "starts" in space else reals if "float" in space["dtype"] else np.rint(reals)
        return action.astype(space["dtype"]).reshape(space["shape"])

    def write_action(self, seat: int, action: Any, mask: np.ndarray, out: np.ndarray) -> None:
        """The inverse of `read_action`. Raises ValueError for an illegal action."""
        space = self.actions[seat]
        choices, reals = taken_apart(space, action)
        if reals:
            centre, radius = box_scale(space)
            scaled = (reals - centre) / np.where(radius, radius, 1)
            out[self.branches : self.branches + len(reals)] = np.nan_to_num(scaled)
        for branch, choice in enumerate(np.subtract(choices, space.get("starts", ()))):
            legal = mask[branch * self.choices :][: space["counts"][branch]]
            if np.isnan(choice):  # of an option that was not taken
                choice = legal.argmax()
            elif not (choice % 1 == 0 and 0 <= choice < len(legal) and legal[int(choice)]):
                raise ValueError(f"{action!r} is not a legal action")
            out[branch] = choice

    def random_actions(self, masks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One uniformly drawn legal action for each row of `masks`."""
        legal = masks[:, : self.branches * self.choices].reshape(len(masks), self.branches, self.choices)
        chosen = (legal * (1 + rng.random(legal.shape))).argmax(2)
        if not self.dimensions:
            return chosen
        return np.hstack([chosen, rng.uniform(-1, 1, (len(masks), self.dimensions))]).astype(np.float32)


def as_seen(obs: np.ndarray, mask: np.ndarray) -> bytes:
    return obs.tobytes() + mask.tobytes()


def find_mask(observation: Any, info: Any = None) -> Any:
    """The action mask, from the observation or else from `info`; None if neither has one."""
    for holder in (observation, info):
        if key := held_by(holder, MASK_KEYS):
            return holder[key]
    return None


def make_layout(
    observation_spaces: Sequence[spaces.Space],
    action_spaces: Sequence[spaces.Space],
    turn_based: bool,
    traits: Mapping[str, Any],
) -> Layout:
    parts = [observation_parts(space) for space in observation_spaces]
    actions = list(map(action_description, action_spaces, traits.get("masks") or [None] * len(action_spaces)))
    if "move" in traits and isinstance(arrays := traits.get("observation"), Mapping):
        grids = [_take_declared_grid(seat_parts, arrays) for seat_parts in parts]
    else:
        grids = [[] if traits.get("flat") else _take_grid(seat_parts, traits.get("planes")) for seat_parts in parts]
    kind, dtype = "vector", "float32"
    shape: list[int] = []
    frames: dict[str, Any] = {}
    if all(grids):
        shape = np.max(grids, axis=0).tolist()
        kind = "picture" if min(shape[:2]) >= SMALLEST_PICTURE else traits.get("grid_kind", "board")
        dtypes = {seat_parts[0]["dtype"].replace("bool", "uint8") for seat_parts in parts}
        if kind == "picture" and dtypes == {"uint8"} and not traits.get("raw"):
            frames, shape = frame_settings(shape, turn_based, traits.get("atari_frame_skip"))
        if dtypes in ({"uint8"}, {"int8"}) and all(len(seat_parts) == 1 for seat_parts in parts):
            dtype = dtypes.pop()
    return Layout(
        parts=parts,
        actions=actions,
        kind=kind,
        grid_shape=shape,
        vector_size=max(sum(part["size"] for part in seat_parts[bool(shape) :]) for seat_parts in parts),
        dtype=dtype,
        frames=frames,
        branches=max(len(action.get("counts", ())) for action in actions),
        choices=max(max(action.get("counts", [1])) for action in actions),
        dimensions=max(len(action.get("low", ())) for action in actions),
    )


def _take_grid(parts: list[Part], planes: Sequence[int] | None) -> list[int]:
    """Move the largest grid to the front of `parts` and return its (height, width, channels), or [] if none."""
    for part in sorted(parts, key=lambda part: -part["size"]):
        view = list(planes or part["shape"])
        if part["type"] != "box":
            continue
        if len(view) == 2 and min(view) >= 3 and (view[0] == view[1] or "float" not in part["dtype"]):
            view, first = [*view, 1], False  # other tables of floats are lists of things, not places
        elif len(view) == 3:
            a, b, c = view
            first = bool(planes) or (a != b and (b == c or a <= 4 < min(b, c)))
        else:
            continue
        parts.remove(part)
        parts.insert(0, {**part, "view": view, "channels_first": first})
        return [*view[1:], view[0]] if first else view
    return []


def _take_declared_grid(parts: list[Part], arrays: Mapping[str, Any]) -> list[int]:
    """The same, where only an array whose `cell` axis has a height and a width is a grid."""
    for part in sorted(parts, key=lambda part: -part["size"]):
        axes = [*arrays.values()][0] if len(parts) == len(arrays) == 1 else arrays.get(["", *part["path"]][-1], ())
        axes = list(axes) if isinstance(axes, tuple | list) else [axes]
        if part["type"] == "box" and CELL in axes and len(part["shape"]) == len(axes) + 1 <= 3:
            view, first = [*part["shape"], 1][:3], axes[0] != CELL
            parts.remove(part)
            parts.insert(0, {**part, "view": view, "channels_first": first})
            return [*view[1:], view[0]] if first else view
    return []


def leaf(part: Part, observation: Any) -> np.ndarray:
    """One part of an observation, checked against its shape, and rescaled if the part says so."""
    try:
        for key in part["path"]:
            observation = observation[key]
    except (KeyError, IndexError, TypeError):
        raise ValueError(f"the observation has no entry {part['path']}, but its space does") from None
    value = np.asarray(observation)
    shape = tuple(part["shape"])
    if value.dtype.kind not in "biuf":
        raise ValueError(
            f"the observation is a {type(observation).__name__}, but its space says numbers of shape {shape}"
        )
    if value.shape != shape and not value.size == prod(shape) == 1:
        raise ValueError(f"the observation has shape {value.shape}, but its space says {shape}")
    if "gain" in part:
        return ((value.ravel().astype(float) - part["shift"]) * part["gain"]).reshape(shape)
    return value


def box_scale(space: Part) -> tuple[np.ndarray, np.ndarray]:
    """The centre and radius that map -1 to 1 onto the bounds. An unbounded dimension keeps its own scale."""
    low, high = np.array(space["low"]), np.array(space["high"])
    has_low, has_high = low > -1e30, high < 1e30
    low = np.where(has_low, low, np.where(has_high, high - 2, -1))
    high = np.where(has_high, high, low + 2)
    return (low + high) / 2, (high - low) / 2
