"""What a run tells TensorBoard, and Weights & Biases."""

import contextlib
import importlib
import io
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from arena.errors import RunError

SUFFIX = ".training"  # resuming trims these files, and must leave others alone
EVENT_FILES = f"events.out.tfevents.*{SUFFIX}"
# The Custom Scalars tab: for each question, its charts, and the pattern of the tags on each.
LAYOUT = {
    "1. Is it improving, and which member is best?": {
        "Rating of each member": "rating/",
        "The best member, by measures from outside the run": "outside/",
    },
    "2. Is it going round in circles?": {"Score against past snapshots; under 0.5 is a step back": "history/"},
    "3. Whom has it been playing?": {
        "Age of the opponents drawn, in iterations": "opponent_age/",
        "Share of the opponents drawn": "opponent_share/",
        "Score in training, while exploring": "selfplay/score_vs_",
    },
    "4. Is the update healthy?": {
        "Entropy": "losses/entropy",
        "Size of a step": "losses/(approx_kl|clipfrac)",
        "Steps a second": "charts/SPS",
    },
}


class Board:
    """Scalars are averaged until their next point. A point is held until the run moves on, so that it is sent once."""

    def __init__(
        self, folder: Path, args: Any, settings: dict[str, Any], saved: dict[str, Any] | None, step: int
    ) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self.folder = folder
        # What was logged after the state was saved describes work that will be done again.
        for path in folder.glob(EVENT_FILES) if args.resume else ():
            if size := (saved or {}).get("sizes", {}).get(path.name):
                with path.open("r+b") as file:
                    file.truncate(min(size, path.stat().st_size))
            else:
                path.unlink()
        # TensorBoard reads files in the order of their names, which start with the second they were made in.
        newest = max((path.name.split(".")[3] for path in folder.glob(EVENT_FILES)), default="")
        if newest == str(int(time.time())):
            time.sleep(1)
        self.wandb = None
        if args.track:
            self.wandb = importlib.import_module("wandb").init(
                project=args.wandb_project_name,
                entity=args.wandb_entity,
                name=folder.name,
                config=settings,
                dir=str(folder),
                id=(saved or {}).get("wandb_id"),
                resume="allow",
            )
            self.wandb.define_metric("*", step_metric="global_step")
        with self._writing():
            purge_step = step + 1 if saved else None
            self.writer = SummaryWriter(str(folder), purge_step=purge_step, max_queue=1000, filename_suffix=SUFFIX)
            self.writer.add_custom_scalars({question: _multiline(charts) for question, charts in LAYOUT.items()})
        self._pending: dict[str, list[float]] = defaultdict(list)
        self._held: dict[int, dict[str, float]] = defaultdict(dict)  # by step
        self.table("hyperparameters", ["param", "value"], list(settings.items()), step)

    def log(self, tag: str, value: float) -> None:
        self._pending[tag].append(value)

    def write_at(self, steps: list[int]) -> None:
        """Make points of all that has been logged since the last ones."""
        if steps:
            self.put(steps, {tag: sum(values) / len(values) for tag, values in self._pending.items()})
            self._pending.clear()

    def put(self, steps: list[int], values: dict[str, float]) -> None:
        for step in steps if values else ():
            self._held[step] |= {tag: float(value) for tag, value in values.items()}

    def send(self, before: float = np.inf) -> None:
        for step in sorted(step for step in self._held if step < before):
            values = self._held.pop(step)
            with self._writing():
                for tag, value in values.items():
                    self.writer.add_scalar(tag, value, step)
            if self.wandb:  # its own syncing would read its links to our files, and record every point many times
                self.wandb.log(values | {"global_step": step})

    def table(self, tag: str, header: list[str], rows: list[Any], step: int) -> None:
        lines = ["|".join(header), "|".join("-" * len(header)), *("|".join(map(_as_text, row)) for row in rows)]
        with self._writing():
            self.writer.add_text(tag, "\n".join(f"|{line}|" for line in lines), step)

    def figure(self, tag: str, figure: Any, step: int) -> None:
        self.send(before=step)
        with self._writing():
            add_figure(self.writer, tag, figure, step)
        if self.wandb:
            picture = np.asarray(figure.canvas.buffer_rgba())
            self.wandb.log({tag: importlib.import_module("wandb").Image(picture), "global_step": step})

    def animation(self, tag: str, frames: list[np.ndarray], step: int) -> None:
        """As a GIF: `add_video` writes nothing without an old moviepy."""
        from tensorboard.compat.proto.summary_pb2 import Summary

        self.send(before=step)
        height, width = frames[0].shape[:2]
        image = Summary.Image(height=height, width=width, colorspace=3, encoded_image_string=(gif := as_gif(frames)))
        if self.wandb:
            film = importlib.import_module("wandb").Video(io.BytesIO(gif), format="gif")
            self.wandb.log({tag: film, "global_step": step})
        with self._writing():
            self.writer._get_file_writer().add_summary(Summary(value=[Summary.Value(tag=tag, image=image)]), step)

    def state_dict(self) -> dict[str, Any]:
        self.send()
        with self._writing():
            self.writer.flush()
        sizes = {path.name: path.stat().st_size for path in self.folder.glob(EVENT_FILES)}
        return {"sizes": sizes, "wandb_id": self.wandb and self.wandb.id}

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self.writer.close()
        if self.wandb:
            self.wandb.finish()

    @contextlib.contextmanager
    def _writing(self) -> Any:
        try:
            yield
        except OSError as error:
            raise RunError(f"Cannot write TensorBoard's file in {self.folder}: {error.strerror}.") from None


def add_figure(writer: Any, tag: str, figure: Any, step: int) -> None:
    """`writer.add_figure` would import pyplot, and with it a window system."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    (canvas := FigureCanvasAgg(figure)).draw()
    writer.add_image(tag, np.asarray(canvas.buffer_rgba())[..., :3], step, dataformats="HWC")


def as_gif(frames: list[np.ndarray]) -> bytes:
    from PIL import Image

    first, *rest = (Image.fromarray(frame) for frame in frames)
    pace = 400 if len(frames) < 50 else 50  # a board game's moves need time to be read
    buffer = io.BytesIO()
    first.save(buffer, "GIF", save_all=True, append_images=rest, duration=[pace] * len(rest) + [1500], loop=0)
    return buffer.getvalue()


def _multiline(charts: dict[str, str]) -> dict[str, list[Any]]:
    return {title: ["Multiline", [f"^{tags}"]] for title, tags in charts.items()}


def _as_text(value: Any) -> str:
    """Keep a user's text from being read as Markdown or HTML."""
    return "".join(char if char.isalnum() or char in " .,-/:" else f"&#{ord(char)};" for char in str(value))
