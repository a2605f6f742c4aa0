"""The whole of a game as one row, for training alone: its `state()`, or every seat's observation."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from math import ceil, prod
from typing import Any

import numpy as np

from arena.games.adapters.base import Adapter, layers
from arena.games.adapters.generators import seeded_globals
from arena.games.adapters.sources import make_adapter
from arena.games.spec import GameSpec

LONGEST_SIDE = 84  # a larger picture of the state is thinned to this


@dataclass(frozen=True)
class GlobalState:
    of_state: bool
    shape: tuple[int, ...]  # (seats, observation), or the state's: (numbers,) or (height, width, channels)
    dtype: str
    meaning: str  # in words, with the reason

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def bytes(self) -> int:
        return self.size * np.dtype(self.dtype).itemsize


def all_observations(spec: GameSpec, why: str = "") -> GlobalState:
    shape = spec.num_seats, spec.layout.observation_size
    return GlobalState(False, shape, spec.layout.dtype, f"every seat's observation{why}")


def find_global_state(spec: GameSpec) -> GlobalState:
    """The game's `state()` if it gives one, and else every seat's observation."""
    if spec.compiled or spec.open_spiel:
        return all_observations(spec, ", since the game has no state()")
    kwargs = spec.env_kwargs | spec.frame_ready_kwargs
    with seeded_globals(0), closing(make_adapter(spec.env_id, kwargs, spec)) as game:
        game.reset(0)
        try:
            state = state_of(game)
        except NotImplementedError:
            return all_observations(spec, ", since the game has no state()")
        except Exception as error:
            return all_observations(spec, f", since the game's state() failed ({type(error).__name__}: {error})")
    dtype = "uint8" if state.dtype == np.uint8 else "float32"
    return GlobalState(True, state.shape, dtype, f"the game's state(), of {state.size:,} numbers")


def state_of(game: Adapter) -> np.ndarray:
    """As a vector, or as a grid with its channels last."""
    methods = [layer.state for layer in layers(game.env) if callable(getattr(layer, "state", None))]
    if not methods:
        raise NotImplementedError
    state = methods[0]()
    if isinstance(state, np.ndarray) and state.ndim == 3:
        if state.shape[0] < state.shape[1] == state.shape[2]:
            state = state.transpose(1, 2, 0)
        stride = ceil(max(state.shape[:2]) / LONGEST_SIDE)
        state = state[::stride, ::stride]
    else:
        state = _flat(state)
    if not (state.size and np.isfinite(state).all()):
        raise ValueError("state() holds nothing, NaN or infinity")
    return state


def _flat(state: Any) -> np.ndarray:
    if isinstance(state, Mapping):
        state = [state[key] for key in sorted(state, key=str)]
    if isinstance(state, list | tuple):
        return np.concatenate([np.zeros(0, np.float32), *map(_flat, state)])
    return np.asarray(state, np.float32).ravel()
