"""What a run tells TensorBoard, and Weights & Biases."""

import contextlib
import importlib
import io
import re
import time
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from arena.common.statistics import FEWEST_GAMES, Estimate, share_interval
from arena.errors import RunError, UserError, import_extra

SUFFIX = ".training"  # resuming trims these files, and must leave others alone
GIF_COMMENT = b"Recorded by Arena self-play"
EVENT_FILES = f"events.out.tfevents.*{SUFFIX}"
BOUNDS = "interval/{tag}/{end}"  # the tags of a figure's 95% interval, low and high
# The Custom Scalars tab. For each question, how its tags start; each tag that has been written gets a chart.
QUESTIONS = {
    "1. Is it improving? Ratings and outside measures, with 95% intervals": ("outside/", "rating/"),
    "2. Is it going round in circles? The newest snapshot against past ones": ("history/",),
    "3. Whom has it been playing, and how did it score while exploring?": ("opponent_age/all", "selfplay/"),
    "4. Is the update healthy?": ("losses/entropy", "losses/approx_kl", "losses/clipfrac", "charts/SPS"),
}
MOST_CHARTS = 12  # for one question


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
            wandb = importlib.import_module("wandb")
            where = {"project": args.wandb_project_name, "entity": args.wandb_entity, "dir": str(folder)}
            try:
                earlier = (saved or {}).get("wandb_id")
                self.wandb = wandb.init(**where, name=folder.name, config=settings, id=earlier, resume="allow")
            except wandb.Error as error:
                raise RunError(f"Weights & Biases refused the run ({error}). Drop --track, or mend that.") from None
            self.wandb.define_metric("*", step_metric="global_step")
        with self._writing():
            purge_step = step + 1 if saved else None
            self.writer = SummaryWriter(str(folder), purge_step=purge_step, max_queue=1000, filename_suffix=SUFFIX)
        self._pending: dict[str, list[float]] = defaultdict(list)
        self._scores: dict[str, tuple[float, int]] = {}  # the points and the games that no figure has covered yet
        self._tags: set[str] = set((saved or {}).get("tags", ()))
        self._held: dict[int, dict[str, float]] = defaultdict(dict)  # by step
        self.table("hyperparameters", ["param", "value"], list(settings.items()), step)

    def log(self, tag: str, value: float | Estimate) -> None:
        for name, number in _with_bounds({tag: value}).items():
            self._pending[name].append(number)

    def log_score(self, tag: str, points: float, games: int) -> None:
        earlier = self._scores.get(tag, (0.0, 0))
        self._scores[tag] = earlier[0] + points, earlier[1] + games

    def write_at(self, steps: list[int]) -> None:
        """Make points of all that has been logged since the last ones."""
        if steps:
            self.put(steps, {tag: sum(values) / len(values) for tag, values in self._pending.items()})
            self._pending.clear()
            for tag, (points, games) in list(self._scores.items()):
                if games >= FEWEST_GAMES:
                    self.put(steps, {tag: share_interval(points / games, games)})
                    del self._scores[tag]

    def put(self, steps: list[int], values: Mapping[str, float | Estimate]) -> None:
        for step in steps if values else ():
            self._held[step] |= _with_bounds(values)

    def send(self, before: float = np.inf) -> None:
        for step in sorted(step for step in self._held if step < before):
            values = self._held.pop(step)
            with self._writing():
                for tag, value in values.items():
                    self.writer.add_scalar(tag, value, step)
                if values.keys() - self._tags:
                    self._tags |= values.keys()
                    self.writer.add_custom_scalars(_layout(self._tags))  # TensorBoard takes the latest
            if self.wandb:  # its own syncing would read its links to our files, and record every point many times
                self.wandb.log(values | {"global_step": step})

    def table(self, tag: str, header: list[str], rows: list[Any], step: int) -> None:
        lines = ["|".join(header), "|".join("-" * len(header)), *("|".join(map(_as_text, row)) for row in rows)]
        with self._writing():
            self.writer.add_text(tag, "\n".join(f"|{line}|" for line in lines), step)

    def text(self, tag: str, lines: list[str], step: int) -> None:
        with self._writing():
            self.writer.add_text(
                tag, "\n\n".join(_as_text(line.strip()).replace(".", "&#46;", 1) for line in lines), step
            )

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
        return {"sizes": sizes, "tags": sorted(self._tags), "wandb_id": self.wandb and self.wandb.id}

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


def require_wandb_key() -> None:
    """Before anything is made. At a terminal, this asks for the key."""
    wandb = import_extra("wandb", "wandb", "--track")
    try:
        if wandb.setup().settings.mode in ("online", "shared"):
            wandb.login(verify=False)
    except wandb.Error as error:
        raise UserError(
            f"--track cannot log in to Weights & Biases ({error}). Run `wandb login`, or set WANDB_MODE=offline."
        ) from None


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
    first.save(
        buffer,
        "GIF",
        save_all=True,
        append_images=rest,
        duration=[pace] * len(rest) + [1500],
        loop=0,
        comment=GIF_COMMENT,
    )
    return buffer.getvalue()


def _with_bounds(values: Mapping[str, float | Estimate]) -> dict[str, float]:
    numbers = {}
    for tag, value in values.items():
        numbers[tag] = float(value.value if isinstance(value, Estimate) else value)
        if isinstance(value, Estimate) and not np.isnan(value.margin):
            numbers |= {BOUNDS.format(tag=tag, end=end): float(getattr(value, end)) for end in ("low", "high")}
    return numbers


def _layout(tags: set[str]) -> dict[str, dict[str, list[Any]]]:
    layout: dict[str, dict[str, list[Any]]] = {}
    for question, starts in QUESTIONS.items():
        for tag in sorted(tag for tag in tags if tag.startswith(starts))[:MOST_CHARTS]:
            bounds = [BOUNDS.format(tag=tag, end=end) for end in ("low", "high")]
            chart = ["Margin", [tag, *bounds]] if bounds[0] in tags else ["Multiline", [f"^{re.escape(tag)}$"]]
            note = " (lower is better)" * tag.endswith("exploitability") + " (iterations)" * ("opponent_age" in tag)
            layout.setdefault(question, {})[tag + note] = chart
    return layout


def _as_text(value: Any) -> str:
    """Keep a user's text from being read as Markdown or HTML."""
    return "".join(char if char.isalnum() or char in " .,-/:" else f"&#{ord(char)};" for char in str(value))
