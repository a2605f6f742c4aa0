"""The few shapes that built-in games draw themselves with."""

import numpy as np
from PIL import Image, ImageDraw


class Canvas:
    def __init__(self, width: int, height: int, colour: str) -> None:
        self.image = Image.new("RGB", (width, height), colour)
        self.pen = ImageDraw.Draw(self.image)

    def disc(self, x: float, y: float, radius: float, colour: str, label: str = "") -> None:
        self.pen.ellipse((x - radius, y - radius, x + radius, y + radius), colour)
        if label:
            self.pen.text((x, y), label, "white", anchor="mm")

    def line(self, x0: float, y0: float, x1: float, y1: float, width: int, colour: str) -> None:
        self.pen.line((x0, y0, x1, y1), colour, width)

    def pixels(self) -> np.ndarray:
        return np.array(self.image)
