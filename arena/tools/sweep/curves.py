"""A sweep's learning curves: each run's outside measures and its script's own tags, and their spread across seeds."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from arena.judge import plots
from arena.judge.statistics import BOOTSTRAP_SEEDS, FEWEST_SEEDS, interquartile_mean
from arena.tools._results import read_scalars
from arena.train.evaluator import stored_curves

MOST_CHARTS, MOST_POINTS = 12, 40
# What our own scripts log. Any other tag is a user's.
OUR_TAGS = re.compile(
    r"(at_a_glance|interval|outside|history|selfplay|opponent_age|opponent_share|pool|gating)/.*|.*/member_\d+"
    r"|charts/(SPS|learning_rate|episodic_return|episodic_length|rating_time_share|policy_lag|buffer_size|winrate)"
    r"|losses/(policy_loss|value_loss|opponent_model_loss|entropy|(old_)?approx_kl|clipfrac|explained_variance|clipped_ratios"
    r"|kl_q_p|q_entropy_\w+)"
)


def rows_of(run: Path, state: dict[str, Any], about: dict[str, Any]) -> list[dict[str, Any]]:
    """One row for each measure and step."""
    rows = [
        about | {"measure": measure, "timesteps": step} | estimate.columns("value")
        for measure, curve in stored_curves(state["parts"].get("jury", {})).items()
        for step, estimate in sorted(curve.items())
    ]
    for tag, curve in read_scalars(run).items():
        if not OUR_TAGS.fullmatch(tag):
            rows += [about | {"measure": tag, "timesteps": step, "value": value} for step, value in curve.items()]
    return rows


def curves_figure(rows: Sequence[dict[str, Any]]) -> Any:
    several_games = len({row["game"] for row in rows}) > 1
    found: dict[tuple[str, str], dict[str, list[list[float]]]] = {}
    for row in rows:
        chart, point = (
            f"{row['game']}\n" * several_games + row["measure"],
            [float(row["timesteps"]), float(row["value"])],
        )
        found.setdefault((chart, row["group"]), {}).setdefault(row["run"], []).append(point)
    charts: dict[str, dict[str, list[np.ndarray]]] = {}
    for (chart, group), runs in found.items():
        singles = [np.array(sorted(points)) for points in runs.values()]
        shown = singles if 1 < len(singles) < BOOTSTRAP_SEEDS else []
        charts.setdefault(chart, {})[group] = [across_seeds(singles), *shown]
    title = (
        f"Interquartile mean over seeds, with a 95% band where there are {FEWEST_SEEDS} or more. Thin lines are runs."
    )
    return plots.panels(dict(list(charts.items())[:MOST_CHARTS]), "timesteps", title)


def across_seeds(curves: Sequence[np.ndarray]) -> np.ndarray:
    """[point, (step, value, low, high)], over the steps that all runs span, so that a curve keeps its seeds.

    Runs that a clock ends have their points at different steps, so each is read between its own.
    """
    first, last = max(curve[0, 0] for curve in curves), min(curve[-1, 0] for curve in curves)
    steps = np.unique(np.concatenate([curve[:, 0] for curve in curves]))
    steps = steps[(first <= steps) & (steps <= last)]
    steps = steps[np.unique(np.linspace(0, len(steps) - 1, min(len(steps), MOST_POINTS)).round().astype(int))]
    points = [(step, *interquartile_mean([np.interp(step, *curve.T) for curve in curves])) for step in steps]
    return np.reshape(points, (-1, 4))
