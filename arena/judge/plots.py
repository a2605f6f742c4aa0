"""Figures shared by TensorBoard, the tools and the dashboard."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from arena_utils import write_whole

matplotlib.rcParams["text.parse_math"] = False  # names are the user's text, dollar signs and all
BLUE, ORANGE, GREY = "#2166ac", "#d95f02", "#999999"


def save(figure: Figure, path: Path) -> None:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    write_whole(path, buffer.getvalue())


def _axes(width: float, height: float, **labels: str) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width, height), layout="constrained")
    axes = figure.subplots()
    axes.set(**labels)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _short(name: str, most: int = 44) -> str:
    return name if len(name) <= most else f"…{name[-most:]}"


def heat_map(
    names: Sequence[str], scores: np.ndarray, nash: np.ndarray | None = None, returns: bool = False, note: str = ""
) -> Figure:
    """Each row's score (or return) against each column. Players in the Nash support are marked with their weight."""
    side = min(3.5 + 0.3 * len(names), 16)
    figure, axes = _axes(side + 2, side, title=f"Row's {'mean return' if returns else 'score'} against column{note}")
    style: dict[str, Any] = {"cmap": "viridis"} if returns else {"cmap": "RdBu", "vmin": 0, "vmax": 1}
    figure.colorbar(axes.imshow(scores, **style), shrink=0.7)
    weights = np.zeros(len(names)) if nash is None else nash
    rows = [f"{_short(n)}  ★ {w:.2f}" if w > 0.005 else _short(n) for n, w in zip(names, weights, strict=True)]
    axes.set_xticks(range(len(names)), [_short(name) for name in names], rotation=60, ha="right", fontsize=8)
    axes.set_yticks(range(len(names)), rows, fontsize=8)
    if nash is not None:
        axes.set_xlabel("★ weight in the Nash equilibrium", fontsize=8)
    for (row, column), score in np.ndenumerate(scores if len(names) <= 24 else np.zeros((0, 0))):
        if not np.isnan(score):
            colour = "white" if returns or abs(score - 0.5) > 0.3 else "black"
            text = f"{score:.3g}" if returns else f"{score:.2f}".removeprefix("0")
            axes.text(column, row, text, ha="center", va="center", fontsize=7, color=colour)
    return figure


def family_tree(lineage: Sequence[Mapping[str, Any]]) -> Figure:
    """A line for each member, and an arrow from each parent to the member that copied it."""
    members = sorted({(int(row["policy"]), int(row["member"])) for row in lineage})
    title = "Family tree (arrow: copy; cross: restart)"
    figure, axes = _axes(9, 1.5 + 0.35 * len(members), title=title, xlabel="generation")
    last = max(int(row["generation"]) for row in lineage) + 1
    founders = {member: (index, 0) for index, member in enumerate(members)}  # whose weights, and since when

    def line_until(member: tuple[int, int], end: float) -> None:
        founder, since = founders[member]
        axes.plot([since, end], [members.index(member)] * 2, color=f"C{founder % 10}", linewidth=3)

    for row in lineage:
        member, generation = (int(row["policy"]), int(row["member"])), int(row["generation"])
        if row["event"] == "copy":
            parent = member[0], int(row["parent"])
            line_until(member, generation - 0.4)
            founders[member] = founders[parent][0], generation
            arrow = {"arrowstyle": "->", "color": f"C{founders[parent][0] % 10}"}
            tip, tail = (generation, members.index(member)), (generation - 0.4, members.index(parent))
            axes.annotate("", tip, tail, arrowprops=arrow)
        elif row["event"] == "restart":
            axes.plot(generation, members.index(member), "kx", zorder=3)
    for member in members:
        line_until(member, last)
    axes.set_yticks(range(len(members)), [f"policy_{policy}/member_{index}" for policy, index in members], fontsize=8)
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.invert_yaxis()
    return figure


def intervals(names: Sequence[str], series: Mapping[str, np.ndarray], label: str) -> Figure:
    """A dot and an interval for each name. Each series is [name, (value, low, high)]."""
    figure, axes = _axes(9, 1.4 + 0.4 * len(names), xlabel=label)
    for index, (title, (value, low, high)) in enumerate((title, rows.T) for title, rows in series.items()):
        errors = np.nan_to_num([value - low, high - value]).clip(0)
        places = np.arange(len(names)) + 0.2 * (index - (len(series) - 1) / 2)
        axes.errorbar(value, places, xerr=errors, fmt="o", label=title, color=(BLUE, ORANGE)[index % 2])
    axes.set_yticks(range(len(names)), [_short(name, 80) for name in names], fontsize=8)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.grid(axis="x", alpha=0.3)
    if len(series) > 1:
        figure.legend(loc="outside upper right", ncols=len(series))
    return figure


def curves(
    lines: Mapping[str, np.ndarray], xlabel: str, ylabel: str, log: bool = False, mark: float | None = None
) -> Figure:
    """Each line is [point, (x, y)], or [point, (x, y, low, high)] to shade an interval."""
    figure, axes = _axes(9, 4.5, xlabel=xlabel, ylabel=ylabel, xscale="log" if log else "linear")
    drawn = []
    for points in lines.values():
        x, y, *bounds = points[np.argsort(points[:, 0])].T
        drawn += axes.plot(x, y, marker="o" if len(x) < 30 else "")
        if bounds:
            axes.fill_between(x, *bounds, color=drawn[-1].get_color(), alpha=0.15)
    if mark is not None:
        axes.axhline(mark, color=GREY, linestyle="--")
    if log:
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
    axes.grid(alpha=0.3)
    axes.legend(drawn[:16], [f" {_short(name, 70)}" for name in lines][:16], fontsize=8)
    return figure


def members(ratings: Mapping[tuple[int, int], Mapping[int, float]]) -> Figure:
    """Each member's rating by iteration, in print that can be read on a small card."""
    figure, axes = _axes(5, 3, xlabel="iteration", ylabel="rating, or mean return")
    for (policy, member), curve in sorted(ratings.items()):
        axes.plot(list(curve), list(curve.values()), label=f"p{policy}/member_{member}: {curve[max(curve)]:.4g}")
    axes.legend(handles=sorted(axes.lines, key=lambda line: -line.get_ydata()[-1])[:6], title="best first")
    return figure


def search_curves(log: Sequence[Mapping[str, Any]]) -> Figure:
    """UCT's score against each player, by its budget."""
    lines: dict[str, list[list[float]]] = {}
    for row in log:
        lines.setdefault(row["player"], []).append([float(row[key]) for key in ("simulations", "score", "low", "high")])
    arrays = {name: np.array(points) for name, points in lines.items()}
    return curves(arrays, "simulations per move", "UCT's score", log=True, mark=float(log[0]["threshold"]))
