"""A trained player in one file, which needs only NumPy. Exported by Arena self-play.

    reset()                          at the start of each game
    act(observation, mask, seat)     a move
    probs(observation, mask, seat)   each move's probability
    value(observation, mask, seat)   what the seat expects to be paid from here on

`observation` is what the game gave, or its numbers in the order of the seat's `parts`, below. `mask` has a 1 for each
legal move, as the game gave it, and may be None if the observation holds it. `seat` is a name or a number.
"""

from __future__ import annotations

import base64
from typing import Any

import numpy as np

rng = np.random.default_rng()  # replace it to fix the sampling
_memories: dict[int, np.ndarray] = {}


def reset() -> None:
    _memories.clear()


def act(observation: Any, mask: Any = None, seat: Any = 0, sample: bool | None = None) -> Any:
    """The likeliest move, unless the player was trained to mix its moves or `sample` is true."""
    seat, samples = _number(seat), PLAYER["samples"] if sample is None else sample
    space, out = PLAYER["seats"][seat]["action"], _ask([observation], [mask], seat)
    _memories[seat] = out["memory"]
    choices, reals = [], []
    if "counts" in space:
        drawn = [rng.choice(len(p), p=p) if samples else p.argmax() for p in _branches(out, space)]
        choices = list(np.array(drawn) + space["starts"])
    if size := len(space.get("low", ())):
        x = out["mean"][0, :size] + samples * out["spread"][0, :size] * rng.standard_normal(size)
        reals = list(np.clip(space["centre"] + x * space["radius"], space["low"], space["high"]))
    return _built(space, choices, reals)


def _built(space: dict[str, Any], choices: list[Any], reals: list[Any]) -> Any:
    """An action in the game's own structure. It uses up the numbers that it needs."""
    if "table" in space:
        choices = list(np.add(np.unravel_index(choices.pop(0), space["table"]), space["offsets"]))
    if "entries" not in space:
        x = np.array([(reals if space["type"] == "box" else choices).pop(0) for _ in np.ndindex(*space["shape"])])
        x = (x if "float" in space["dtype"] else x.round()).astype(space["dtype"]).reshape(space["shape"])
        return int(x) if space["type"] == "discrete" else x
    option = int(choices.pop(0)) if "one_of" in space else None
    pieces = [_built(entry, choices, reals) for entry in space["entries"]]
    if option is not None:
        return option, pieces[option]
    return dict(zip(space["keys"], pieces)) if "keys" in space else tuple(pieces)  # noqa: B905


def probs(observation: Any, mask: Any = None, seat: Any = 0) -> np.ndarray:
    if "counts" not in (space := PLAYER["seats"][_number(seat)]["action"]):
        raise ValueError("continuous actions have no probabilities; use act")
    return np.concatenate(_branches(_ask([observation], [mask], _number(seat)), space))


def value(observation: Any, mask: Any = None, seat: Any = 0) -> float:
    return float(_ask([observation], None, _number(seat))["value"][0, 0])


def _number(seat: Any) -> int:
    names = [one["name"] for one in PLAYER["seats"]]
    if str(seat) not in names and seat not in (None, *range(len(names))):
        raise ValueError(f"{seat!r} is not one of the seats, {names}")
    return names.index(str(seat)) if str(seat) in names else int(seat or 0)


def _branches(out: dict[str, np.ndarray], space: dict[str, Any]) -> list[np.ndarray]:
    """Moves that differ from the best only by rounding are made equal to it."""
    rows = out["probs"].astype(float).reshape(-1, PLAYER["choices"])
    rows = np.where(rows > (1 - 2e-5) * rows.max(1, keepdims=True), rows.max(1, keepdims=True), rows)
    return [rows[branch, :count] / rows[branch].sum() for branch, count in enumerate(space["counts"])]


def _numbers(observation: Any, own: dict[str, Any]) -> np.ndarray:
    if isinstance(observation, dict) and own["parts"][0]["path"] == []:
        observation = observation["observation"]
    pieces = []
    for part in own["parts"] if isinstance(observation, (dict, tuple)) else [{"path": []}]:
        piece = observation
        for key in part["path"]:
            piece = piece[key]
        pieces.append(np.asarray(piece, float).ravel())
    if len(numbers := np.concatenate(pieces)) != own["size"] or not np.isfinite(numbers).all():
        raise ValueError(f"the observation must be {own['size']} finite numbers, and it has {len(numbers)}")
    return (numbers - own.get("shift", 0)) * own.get("gain", 1)


def _flags(observation: Any, mask: Any, space: dict[str, Any]) -> np.ndarray:
    mask = observation.get("action_mask") if mask is None and isinstance(observation, dict) else mask
    if mask is None and PLAYER["needs_mask"]:
        raise ValueError("this player was trained with a mask of the legal moves; pass one")
    flags, counts = np.array(_listed(mask, space), bool), space.get("counts", [])
    branches = np.split(flags, np.cumsum(counts, dtype=int))[:-1]  # these are views
    for selector, option, first, end, *_ in space.get("options", ()) if len(flags) == sum(counts) else ():
        if not (branches[selector][option] and all(branch.any() for branch in branches[first:end])):
            branches[selector][option] = False
            for branch in branches[first:end]:
                branch[:] = np.arange(len(branch)) == 0
    if len(flags) != sum(counts) or not all(branch.any() for branch in branches):
        raise ValueError(f"the mask must be {sum(counts)} flags, with a 1 for each legal move")
    return flags


def _listed(mask: Any, space: dict[str, Any]) -> list[Any]:
    """A mask's flags in order. Those of a OneOf begin with one for each option."""
    counts, entries = space.get("counts", []), space.get("entries", [])
    if mask is None or not counts:
        return [1] * sum(counts)
    mask = [mask.get(key) for key in space["keys"]] if isinstance(mask, dict) else mask
    if space["type"] == "nested" and "table" not in space and len(mask) == len(entries) and not np.isscalar(mask[0]):
        flags = [flag for own, entry in zip(mask, entries) for flag in _listed(own, entry)]  # noqa: B905
    else:
        flags = _leaves(mask)
    if set(counts) == {2} and len(flags) == len(counts):  # whether each switch may be on
        return [one for flag in flags for one in (1, flag)]
    return [1] * counts[0] + flags if "one_of" in space and len(flags) == sum(counts[1:]) else flags


def _leaves(x: Any) -> list[Any]:
    return [leaf for item in x for leaf in _leaves(item)] if isinstance(x, (tuple, list)) else np.ravel(x).tolist()


def _ask(observations: list[Any], masks: list[Any] | None, seat: int) -> dict[str, np.ndarray]:
    """Follow the seat's steps. Every array is [position, number]."""
    own, count = PLAYER["seats"][seat], len(observations)
    space = own["action"]
    flags = [_flags(observations[row], masks[row], space) if masks else _listed(None, space) for row in range(count)]
    arrays = {
        **_WEIGHTS,
        "numbers": np.array([_numbers(observation, own) for observation in observations], np.float32),
        "flags": np.array(flags, np.float32),
        "seat": np.array([[seat]], np.float32),
        "memory": _memories.get(seat, np.zeros((1, PLAYER["memory"]), np.float32)),
    }
    for step in (step for name in own["steps"] for step in STEPS[name]):
        name, _, operation, *inputs = step.split()
        arrays[name] = _OPERATIONS[operation](*(int(one) if one.isdigit() else arrays[one] for one in inputs))
    return arrays


def _paired(function: Any) -> Any:
    """Number by number. The second array repeats until it is as long as the first."""
    return lambda a, b: _flat(function(a.reshape(len(a), -1, b.shape[1]), b[:, None]).astype(np.float32, copy=False))


def _flat(x: np.ndarray) -> np.ndarray:
    return x.reshape(len(x), -1)


def _matmul(a: np.ndarray, b: np.ndarray, inner: int) -> np.ndarray:
    if len(b) == 1:
        return (a.reshape(-1, inner) @ b.reshape(inner, -1)).reshape(len(a), -1)
    return _flat(a.reshape(len(a), -1, inner) @ b.reshape(len(b), inner, -1))


def _norm(x: np.ndarray, width: int) -> np.ndarray:
    rows = x.reshape(-1, width) - x.reshape(-1, width).mean(1, keepdims=True)
    return (rows / np.sqrt((rows * rows).mean(1, keepdims=True) + 1e-5)).reshape(x.shape)


def _log_softmax(x: np.ndarray, width: int) -> np.ndarray:
    rows = x.reshape(-1, width) - x.reshape(-1, width).max(1, keepdims=True)
    return (rows - np.log(np.exp(rows).sum(1, keepdims=True))).reshape(x.shape)


_OPERATIONS: dict[str, Any] = {
    "add": _paired(np.add),
    "sub": _paired(np.subtract),
    "mul": _paired(np.multiply),
    "div": _paired(np.divide),
    "remainder": _paired(np.remainder),
    "clamp_min": _paired(np.maximum),
    "clamp_max": _paired(np.minimum),
    "eq": _paired(np.equal),
    "gt": _paired(np.greater),
    "exp": np.exp,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
    "matmul": _matmul,
    "norm": _norm,
    "log_softmax": _log_softmax,
    "argmax": lambda x, width: x.reshape(len(x), -1, width).argmax(2).astype(np.float32),
    "slice": lambda x, start, stop: x[:, start:stop],
    "take": lambda x, places: np.take_along_axis(x, places.astype(int), 1),
    "join": lambda *xs: np.hstack([x.repeat(max(map(len, xs)) // len(x), 0) for x in xs]),
}


def _decoded(count: int, bits: int, least: float, step: float, text: str) -> np.ndarray:
    """32 bits are a float. Fewer count steps from the least value."""
    if bits == 32:
        return np.frombuffer(base64.b64decode(text), "<f4")[None]
    digits = np.unpackbits(np.frombuffer(base64.b64decode(text), np.uint8), count=count * bits).reshape(count, bits)
    return (least + step * (digits @ 2 ** np.arange(bits)[::-1])).astype(np.float32)[None]


# DATA
PLAYER: dict[str, Any] = {}
STEPS: dict[str, list[str]] = {}
WEIGHTS: dict[str, Any] = {}
# END

_WEIGHTS = {name: _decoded(*stored) for name, stored in WEIGHTS.items()}
