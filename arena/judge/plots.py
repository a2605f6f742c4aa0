"""Figures shared by TensorBoard, the tools and the dashboard."""

import io
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

matplotlib.rcParams["text.parse_math"] = False  # names are the user's text, dollar signs and all
BLUE, GREY = "#2166ac", "#999999"


def as_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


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


def in_short(number: float) -> str:
    """As 1.25M or 82k."""
    return EngFormatter(sep="")(float(f"{number:.3g}"))


def heat_map(
    names: Sequence[str],
    table: np.ndarray,
    returns: bool = False,
    nash: np.ndarray | None = None,
    axis: str = "",
    card: bool = False,
) -> Figure:
    """Each row's score (or return) against each column, from [row, column, (value, low, high)].

    `nash` is [player, (weight, low, high)], and stars those who are surely in the equilibrium.
    TensorBoard shrinks a picture to fit a low, wide `card`, so there it has that shape, and no more than it needs.
    """
    labels, values, margins = shortened(names), table[..., 0], (table[..., 2] - table[..., 1]) / 2
    opposed = not returns or np.allclose(values, -values.T, equal_nan=True)  # one's gain is the other's loss
    even, exact = 0.0 if returns else 0.5, not np.nan_to_num(margins, nan=0).any() and not np.isnan(margins).all()
    title = f"Row's {'return' if returns else 'score'} {'against' if opposed else 'with'} column"
    title += ", exactly" if exact else " (± 95%)" + "\nwhite: no clear difference" * opposed
    side, border = min(1.6 + 0.5 * max(len(names), 5), 14), 0.075 * max(map(len, labels))
    size = (4.6, 3) if card else (side + border - 0.3, side + 0.8 * border - 0.3)
    figure, axes = _axes(*size, title=title.partition("\n")[0] if card else title, xlabel=axis)
    reach = np.abs(np.nan_to_num(values)).max() or 1 if returns else 0.5
    style = {"cmap": "RdBu", "vmin": even - reach, "vmax": even + reach} if opposed else {"cmap": "viridis"}
    unclear = opposed & (table[..., 1] <= even) & (table[..., 2] >= even)
    image = axes.imshow(np.where(unclear, even, values), aspect="auto" if card else "equal", **style)
    starred = np.zeros(len(names), bool) if nash is None else nash[:, 1] > 0.005
    if starred.any():
        axes.set_xlabel("★ surely in the Nash equilibrium")
    axes.set_xticks(
        range(len(names)), labels, **({} if card else {"rotation": 45, "ha": "right", "rotation_mode": "anchor"})
    )
    axes.set_yticks(range(len(names)), [label + " ★" * int(star) for label, star in zip(labels, starred, strict=True)])
    for cell, value in np.ndenumerate(values if len(names) <= 24 else np.zeros((0, 0))):
        if not np.isnan(value):
            ink = {"color": ink_on(image.cmap(image.norm(image.get_array()[cell]))), "ha": "center"}
            axes.text(cell[1], cell[0], _briefly(value), va="center" if exact else "bottom", fontsize=10, **ink)
            if not exact:
                margin = "± ?" if np.isnan(margins[cell]) else f"±{_briefly(margins[cell])}"
                axes.text(cell[1], cell[0] + 0.06, margin, va="top", fontsize=9, **ink)
    if len(names) > 24:
        figure.colorbar(image, shrink=0.7)
    return figure


def _briefly(value: float) -> str:
    text = f"{value:.2f}" if abs(value) < 1 else f"{value:.3g}"
    return re.sub(r"^(-?)0\.", r"\1.", text).replace("-.00", ".00")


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


def intervals(charts: Mapping[str, Mapping[str, Sequence[float]]]) -> Figure:
    """For each measure a chart, with a dot and an interval for each name's (value, low, high)."""
    heights = [1.2 + 0.4 * len(rows) for rows in charts.values()]
    figure = Figure(figsize=(9, sum(heights)), layout="constrained")
    every_axes = figure.subplots(len(charts), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (measure, rows) in zip(every_axes, charts.items(), strict=True):
        for place, (name, (value, low, high)) in enumerate(rows.items()):
            errors = np.nan_to_num([[value - low], [high - value]]).clip(0)
            axes.errorbar(value, place, xerr=errors, fmt="o", color=colour_of(name) or BLUE)
        axes.set(xlabel=measure, ylim=(len(rows) - 0.5, -0.5))
        axes.set_yticks(range(len(rows)), shortened(list(rows), 80), fontsize=8)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="x", alpha=0.3)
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


def members(ratings: Mapping[str, Mapping[int, Sequence[float]]], unit: str, best: str) -> Figure:
    """The leading members' (value, low, high) by timestep, in print that can be read on a small card."""
    title = f"{best.removeprefix('policy_0/')} is rated best" if len(ratings) > 1 else ""
    figure, axes = _axes(4.6, 3, xlabel="timesteps", ylabel=f"{unit}, with 95% band", title=title)
    for name in sorted(ratings, key=lambda name: -ratings[name][max(ratings[name])][0])[:6]:
        steps, (value, low, high) = list(ratings[name]), np.array(list(ratings[name].values())).T
        (line,) = axes.plot(steps, value, marker=".", label=name.removeprefix("policy_0/"), color=colour_of(name))
        axes.fill_between(steps, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
        axes.vlines(steps[-1], low[-1], high[-1], color=line.get_color(), linewidth=1)  # one point has no band
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


def search_curves(log: Sequence[Mapping[str, Any]]) -> Figure:
    """UCT's score against each player, by its budget."""
    lines: dict[str, list[list[float]]] = {}
    for row in log:
        lines.setdefault(row["player"], []).append([float(row[key]) for key in ("simulations", "score", "low", "high")])
    arrays = {name: np.array(points) for name, points in lines.items()}
    return curves(arrays, "simulations per move", "UCT's score", log=True, mark=float(log[0]["threshold"]))
