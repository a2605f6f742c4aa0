"""A sweep's learning curves: each run's outside measures and its script's own tags, and their spread across seeds."""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from arena.common.statistics import FEWEST_SEEDS, interquartile_mean
from arena.judge import plots
from arena.tools._results import Row, grouped, read_scalars
from arena.train.evaluator import stored_curves

MOST_CHARTS, MOST_POINTS = 12, 40
# What our own scripts log. Any other tag is a user's.
OUR_TAGS = re.compile(
    r"(at_a_glance|interval|outside|history|selfplay|opponent_age|opponent_share|pool|gating)/.*|.*/member_\d+"
    r"|charts/(SPS|learning_rate|episodic_return|episodic_length|rating_time_share|policy_lag|buffer_size|winrate)"
    r"|losses/(policy_loss|value_loss|opponent_model_loss|entropy|(old_)?approx_kl|clipfrac|explained_variance|clipped_ratios"
    r"|kl_q_p|q_entropy_\w+)"
)
STYLES = [{"linestyle": dashes, "color": f"C{colour}"} for dashes in ("-", "--", ":") for colour in range(10)]


def rows_of(run: Path, state: dict[str, Any], about: Row) -> list[Row]:
    """One row for each measure and step."""
    rows = [
        about | {"measure": measure, "timesteps": step} | estimate.columns("value")
        for measure, curve in stored_curves(state["parts"].get("judge.curves", {})).items()
        for step, estimate in sorted(curve.items())
    ]
    for tag, curve in read_scalars(run).items():
        if not OUR_TAGS.fullmatch(tag):
            rows += [about | {"measure": tag, "timesteps": step, "value": value} for step, value in curve.items()]
    return rows


def curves_figure(rows: Sequence[Row], results: Sequence[Row] = ()) -> Figure:
    """A chart for each game and measure. `results` name the runs too, since a short one may have no curve at all."""
    every_row = [*results, *rows]
    games, styles = grouped(every_row, "game"), dict(zip(grouped(every_row, "group"), itertools.cycle(STYLES)))
    charts = [chart for own in grouped(rows, "game").values() for chart in grouped(own, "measure").values()]
    title = f"Interquartile mean over seeds, with a 95% band given {FEWEST_SEEDS} seeds. Thin lines are single runs."
    if len(charts) > MOST_CHARTS:
        title += f"\nThese are {MOST_CHARTS} of the {len(charts)} charts in curves.csv."
        charts = charts[:MOST_CHARTS]
    figure = Figure(figsize=(9, 0.8 + 3.2 * len(charts) + 0.2 * len(styles)), layout="constrained")
    figure.suptitle(title, fontsize=10)
    for axes, chart in zip(figure.subplots(len(charts), squeeze=False)[:, 0], charts, strict=True):
        game, measure = chart[0]["game"], chart[0]["measure"].replace("_", " ")
        axes.set(xlabel="timesteps", ylabel=f"{game}\n{measure}" if len(games) > 1 else measure)
        _draw_settings(axes, grouped(chart, "group"), grouped(games[game], "group"), styles)
    handles = [Line2D([], [], **style) for style in styles.values()]  # type: ignore[arg-type]
    figure.legend(handles, plots.shortened(list(styles), 100), loc="outside lower center", fontsize=8)
    return figure


def _draw_settings(axes: Any, measured: dict[str, list[Row]], every: dict[str, list[Row]], styles: Row) -> None:
    """A setting's mean is drawn only if all of its seeds have this measure, and the chart names those without one."""
    notes = []
    for name, (group, rows) in zip(plots.shortened(list(every), 70), every.items(), strict=True):
        curves = [
            np.array(sorted((float(row["timesteps"]), float(row["value"])) for row in run))
            for run in grouped(measured.get(group, []), "run").values()
        ]
        seeds, colour = len(grouped(rows, "run")), styles[group]["color"]
        for curve in curves:
            axes.plot(*curve.T, marker="x", markersize=4, linewidth=0.7, alpha=0.5 if seeds > 1 else 1, **styles[group])
        if len(curves) < seeds:
            notes.append(f"{name} has no mean: {len(curves)} of its {seeds} runs measured this")
        elif seeds > 1:
            steps, mean, low, high = across_seeds(curves).T
            axes.plot(steps, mean, marker="o", markersize=4, **styles[group])
            axes.fill_between(steps, low, high, color=colour, alpha=0.15, linewidth=0)
            axes.vlines(steps[-1], low[-1], high[-1], color=colour, linewidth=1)  # one point has no band
    axes.set_title("\n".join(notes), fontsize=8, loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.3)


def across_seeds(curves: Sequence[np.ndarray]) -> np.ndarray:
    """[point, (step, value, low, high)], over the steps that all runs span, so that a curve keeps its seeds.

    Runs that a clock ends have their points at different steps, so each is read between its own. If they span no
    step together, the one point is that of their ends.
    """
    first, last = max(curve[0, 0] for curve in curves), min(curve[-1, 0] for curve in curves)
    if first > last:
        ends = np.array([curve[-1] for curve in curves])
        return np.array([(ends[:, 0].mean(), *interquartile_mean(ends[:, 1]))])
    steps = np.unique(np.concatenate([curve[:, 0] for curve in curves]))
    steps = steps[(first <= steps) & (steps <= last)]
    steps = steps[np.linspace(0, len(steps) - 1, min(len(steps), MOST_POINTS)).round().astype(int)]
    return np.array([(step, *interquartile_mean([np.interp(step, *one.T) for one in curves])) for step in steps])
