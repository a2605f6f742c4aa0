"""Picture preprocessing. Training and `load_policy` both use this, so they cannot disagree."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from arena.errors import import_extra

SIDE = 84
LARGEST_KEPT = 96


def frame_settings(shape: list[int], turn_based: bool, atari_skip: int | None) -> tuple[dict[str, Any], list[int]]:
    """The preprocessing for pictures of `shape`, and the shape that it gives."""
    height, width, channels = shape
    resize = max(height, width) > LARGEST_KEPT
    grey = bool(atari_skip) and channels == 3  # elsewhere colour may be all that tells two things apart
    stack = 4 if atari_skip else 1 if turn_based else 2  # motion shows only across frames
    if channels not in (1, 3):  # the game has stacked them itself
        stack = 1
    sides = [SIDE, SIDE] if resize else [height, width]
    settings = {"skip": 1 if turn_based else atari_skip or 1, "grey": grey, "resize": resize, "stack": stack}
    return settings, [*sides, (1 if grey else channels) * stack]


def atari_traits(ale: Any, step: Callable[[], None]) -> dict[str, int]:
    """How many frames to skip, so that a decision takes four unless the game or its wrappers already skip some."""
    step()  # the first may include a reset
    before = ale.getFrameNumber()
    step()
    frames = max(ale.getFrameNumber() - before, 1)
    return {"frames_in_a_step": frames, "atari_frame_skip": 4 if frames == 1 else 1}


def _transform(name: str) -> Any:
    return import_extra(f"supersuit.utils.basic_transforms.{name}", "supersuit", "A game that shows pictures")


class Frames:
    """One seat's recent pictures within one episode."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        self.stack: deque[np.ndarray] = deque(maxlen=settings["stack"])
        self.skipped: np.ndarray | None = None

    def skip(self, picture: np.ndarray) -> None:
        """Note a frame on which no decision is made."""
        self.skipped = picture.copy()

    def push(self, picture: np.ndarray) -> np.ndarray:
        """Add a frame and return the stack, oldest first."""
        if self.skipped is not None:
            picture = np.maximum(picture, self.skipped)  # Atari draws some sprites on alternate frames
            self.skipped = None
        picture = picture.astype(np.uint8)
        if self.settings["grey"]:
            picture = _transform("color_reduction").change_observation(picture, None, "full")[..., None]
        if self.settings["resize"]:
            plane = spaces.Box(0, 255, (1, 1), np.uint8)  # SuperSuit reads only the number of axes from it
            resize = _transform("resize")
            planes = [resize.change_observation(p, plane, (SIDE, SIDE, True)) for p in picture.transpose(2, 0, 1)]
            picture = np.stack(planes, axis=2)
        if not self.stack:
            self.stack.extend([np.zeros_like(picture)] * self.settings["stack"])
        self.stack.append(picture)
        return np.concatenate(self.stack, axis=2)
