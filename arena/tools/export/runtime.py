"""A trained player in one file, which needs only NumPy. Exported by Arena self-play.

    reset()                          at the start of each game
    act(observation, mask, seat)     a move
    probs(observation, mask, seat)   each move's probability
    value(observation, mask, seat)   what the seat expects to be paid from here on

`observation` is what the game gave, or its numbers in the order of the seat's `parts`, below. `mask` has a 1 for each
legal move, and may be None if the observation holds it. `seat` is a name or a number.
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
    if "counts" in space:
        choices = [rng.choice(len(p), p=p) if samples else p.argmax() for p in _branches(out, space)]
        action = np.array(choices) + space["starts"]
    else:
        size = len(space["low"])
        action = out["mean"][0, :size] + samples * out["spread"][0, :size] * rng.standard_normal(size)
        action = space["centre"] + action * space["radius"]
        action = np.clip(action if "float" in space["dtype"] else action.round(), space["low"], space["high"])
    entries = space.get("entries", [space])
    pieces = np.split(action, np.cumsum([np.prod(entry["shape"], dtype=int) for entry in entries])[:-1])
    actions = [
        int(piece[0]) if entry["type"] == "discrete" else piece.astype(entry["dtype"]).reshape(entry["shape"])
        for piece, entry in zip(pieces, entries)  # noqa: B905
    ]
    return tuple(actions) if "entries" in space else actions[0]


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


def _flags(observation: Any, mask: Any, counts: list[int]) -> np.ndarray:
    mask = observation.get("action_mask") if mask is None and isinstance(observation, dict) else mask
    if mask is None and PLAYER["needs_mask"]:
        raise ValueError("this player was trained with a mask of the legal moves; pass one")
    flags = np.ones(sum(counts)) if mask is None else np.hstack(mask) if np.ndim(mask[0]) else np.asarray(mask)
    if len(flags) != sum(counts) or (counts and not flags.any()):
        raise ValueError(f"the mask must be {sum(counts)} flags, with a 1 for each legal move")
    return flags != 0


def _ask(observations: list[Any], masks: list[Any] | None, seat: int) -> dict[str, np.ndarray]:
    """Follow the seat's steps. Every array is [position, number]."""
    own, count = PLAYER["seats"][seat], len(observations)
    counts = own["action"].get("counts", [])
    flags = [_flags(observations[row], masks[row], counts) if masks else np.ones(sum(counts)) for row in range(count)]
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
