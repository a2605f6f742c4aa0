"""A progress bar on a terminal, and plain lines anywhere else."""

import sys
import time

from tqdm import tqdm

LINE_SECONDS = 10


class Progress:
    def __init__(self) -> None:
        self.bar: tqdm | None = None
        self._last_line = float("-inf")

    def say(self, message: str) -> None:
        tqdm.write(message)
        sys.stdout.flush()

    def show(self, fraction: float, timesteps: int, speed: float, seconds_left: float, standing: str) -> None:
        left = tqdm.format_interval(seconds_left)
        text = f"{timesteps:,} steps, {speed:,.0f} steps/s, {left} left" + (f", {standing}" if standing else "")
        if sys.stdout.isatty():
            if self.bar is None:
                shape = "{percentage:3.0f}%|{bar}| {desc}"
                self.bar = tqdm(total=1.0, file=sys.stdout, bar_format=shape, dynamic_ncols=True, miniters=0)
            self.bar.set_description_str(text, refresh=False)
            self.bar.update(fraction - self.bar.n)
        elif time.monotonic() - self._last_line > LINE_SECONDS:
            self._last_line = time.monotonic()
            self.say(f"{fraction:4.0%}  {text}")

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
            self.bar = None
