"""Figures shared by TensorBoard, the tools and the dashboard."""

import io
import os
import re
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
    return name if len(name) <= most else f"{name[: most // 2]}…{name[-most // 2 :]}"


def shortened(names: Sequence[str], most: int = 44) -> list[str]:
    """Distinct labels. If any name is long, the words that all of them share give way, and never those that differ."""
    if len(names) < 2 or max(map(len, names)) <= most:
        return [_short(name, most) for name in names]
    words = [re.findall(r"[^/\\, ]+[/\\, ]*|[/\\, ]+", name) for name in names]
    shared = set.intersection(*map(set, words))
    labels = [re.sub("…+", "…", "".join("…" if word in shared else word for word in own)) for own in words]
    if len(start := os.path.commonprefix(labels)) > most // 2:  # one long word
        labels = ["…" + label[len(start) - 4 :] for label in labels]
    for candidates in ([_short(label, most) for label in labels], labels):
        if len(set(candidates)) == len(set(names)):
            return candidates
    return list(names)


def colour_of(name: str) -> str | None:
    """A member's colour, from its name in full (policy_0/member_1) or in short (p0/m1); None for anyone else."""
    found = re.search(r"(?:^|/)p(?:olicy_)?(\d+)/m(?:ember_)?(\d+)", name)
    return f"C{(int(found[2]) + 5 * int(found[1])) % 10}" if found else None


def heat_map(
    names: Sequence[str], scores: np.ndarray, nash: np.ndarray | None = None, returns: bool = False, note: str = ""
) -> Figure:
    """Each row's score (or return) against each column. Players in the Nash support are marked with their weight."""
    side = min(3.5 + 0.3 * len(names), 16)
    figure, axes = _axes(side + 2, side, title=f"Row's {'mean return' if returns else 'score'} against column{note}")
    style: dict[str, Any] = {"cmap": "viridis"} if returns else {"cmap": "RdBu", "vmin": 0, "vmax": 1}
    if returns and np.allclose(scores, -scores.T, equal_nan=True):  # one's gain is the other's loss
        reach = np.abs(np.nan_to_num(scores)).max() or 1
        style = {"cmap": "RdBu", "vmin": -reach, "vmax": reach}
    figure.colorbar(image := axes.imshow(scores, **style), shrink=0.7)
    labels = shortened(names)
    weights = np.zeros(len(names)) if nash is None else nash
    rows = [f"{n}  ★ {w:.2f}" if w > 0.005 else n for n, w in zip(labels, weights, strict=True)]
    axes.set_xticks(range(len(names)), labels, rotation=60, ha="right", fontsize=8)
    axes.set_yticks(range(len(names)), rows, fontsize=8)
    if nash is not None:
        axes.set_xlabel("★ weight in the Nash equilibrium", fontsize=8)
    for (row, column), score in np.ndenumerate(scores if len(names) <= 24 else np.zeros((0, 0))):
        if not np.isnan(score):
            colour = ink_on(image.cmap(image.norm(score)))
            text = (
                f"{round(score, 2) if abs(score) < 1 else score:.3g}" if returns else f"{score:.2f}".removeprefix("0")
            )
            axes.text(column, row, text, ha="center", va="center", fontsize=7, color=colour)
    return figure


def ink_on(background: Sequence[float]) -> str:
    """Black or white, whichever has more contrast."""
    luminance = np.power(background[:3], 2.2) @ [0.2126, 0.7152, 0.0722]
    return "black" if luminance > 0.18 else "white"


def family_tree(lineage: Sequence[Mapping[str, Any]]) -> Figure:
    """A line for each member, and an arrow from each parent to the member that copied it."""
    members = sorted({(int(row["policy"]), int(row["member"])) for row in lineage})
    title = "Family tree (arrow: copy; cross: restart)"
    figure, axes = _axes(9, 1.5 + 0.35 * len(members), title=title, xlabel="generation")
    last = max(int(row["generation"]) for row in lineage) + 1
    names = [f"policy_{policy}/member_{index}" for policy, index in members]
    axes.hlines(range(len(names)), 0, last, colors=list(map(colour_of, names)), linewidth=3)
    for row in lineage:
        place, generation = members.index((int(row["policy"]), int(row["member"]))), int(row["generation"])
        if row["event"] == "copy":
            parent = members.index((int(row["policy"]), int(row["parent"])))
            arrow = {"arrowstyle": "->", "color": colour_of(names[parent])}
            axes.annotate("", (generation, place), (generation - 0.4, parent), arrowprops=arrow)
        elif row["event"] == "restart":
            axes.plot(generation, place, "kx", zorder=3)
    axes.set_yticks(range(len(members)), names, fontsize=8)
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
        for row, name in enumerate(names if len(series) == 1 else ()):
            if colour := colour_of(name):
                axes.errorbar(value[row], places[row], xerr=errors[:, row, None], fmt="o", color=colour)
    axes.set_yticks(range(len(names)), shortened(names, 80), fontsize=8)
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
    for name, points in lines.items():
        x, y, *bounds = points[np.argsort(points[:, 0])].T
        drawn += axes.plot(x, y, marker="o" if len(x) < 30 else "", color=colour_of(name))
        if bounds:
            axes.fill_between(x, *bounds, color=drawn[-1].get_color(), alpha=0.15)
    if mark is not None:
        axes.axhline(mark, color=GREY, linestyle="--")
    if log:
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
    axes.grid(alpha=0.3)
    axes.legend(drawn[:16], [f" {name}" for name in shortened(list(lines), 70)][:16], fontsize=8)
    return figure


def panels(charts: Mapping[str, Mapping[str, np.ndarray]], xlabel: str, title: str) -> Figure:
    """A chart for each measure, of lines that are [point, (x, y, low, high)]. A name has one colour in all."""
    names = list(dict.fromkeys(name for lines in charts.values() for name in lines))
    figure = Figure(figsize=(9, 0.8 + 3.2 * len(charts) + 0.2 * len(names)), layout="constrained")
    figure.suptitle(title, fontsize=10)
    drawn = {}
    for axes, (measure, lines) in zip(figure.subplots(len(charts), squeeze=False)[:, 0], charts.items(), strict=True):
        axes.set(xlabel=xlabel, ylabel=measure.replace("_", " "))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.3)
        for name, (x, y, low, high) in ((name, points.T) for name, points in lines.items()):
            colour, dashes = f"C{names.index(name) % 10}", ("-", "--", ":")[names.index(name) // 10 % 3]
            (drawn[name],) = axes.plot(x, y, dashes, color=colour, marker="o", markersize=3)
            axes.fill_between(x, low, high, color=colour, alpha=0.15)
    labels = [f" {label}" for label in shortened(names, 100)]
    figure.legend([drawn[name] for name in names], labels, loc="outside lower center", fontsize=8)
    return figure


def members(ratings: Mapping[tuple[int, int], Mapping[int, float]]) -> Figure:
    """Each member's rating by iteration, in print that can be read on a small card."""
    figure, axes = _axes(5, 3, xlabel="iteration", ylabel="rating, or mean return")
    for (policy, member), curve in sorted(ratings.items()):
        name = f"p{policy}/member_{member}"
        axes.plot(list(curve), list(curve.values()), label=f"{name}: {curve[max(curve)]:.4g}", color=colour_of(name))
    axes.legend(handles=sorted(axes.lines, key=lambda line: -line.get_ydata()[-1])[:6], title="best first")
    return figure


def search_curves(log: Sequence[Mapping[str, Any]]) -> Figure:
    """UCT's score against each player, by its budget."""
    lines: dict[str, list[list[float]]] = {}
    for row in log:
        lines.setdefault(row["player"], []).append([float(row[key]) for key in ("simulations", "score", "low", "high")])
    arrays = {name: np.array(points) for name, points in lines.items()}
    return curves(arrays, "simulations per move", "UCT's score", log=True, mark=float(log[0]["threshold"]))
