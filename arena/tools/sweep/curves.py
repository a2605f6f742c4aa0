"""A sweep's learning curves: each run's outside measures, and their spread across seeds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from arena.judge import plots
from arena.judge.statistics import FEWEST_SEEDS, interquartile_mean

MOST_CHARTS = 8


def rows_of(state: dict[str, Any], about: dict[str, Any]) -> list[dict[str, Any]]:
    """One row for each measure and step. Runs of version 0.1 have none."""
    curves = state["parts"].get("jury", {}).get("curves", {})
    return [
        about | {"measure": measure, "timesteps": step, "value": value}
        for measure, curve in curves.items()
        for step, value in sorted(curve.items())
    ]


def curves_figure(rows: Sequence[dict[str, Any]]) -> Any:
    """Only steps that all of a setting's runs have are drawn, so that a curve never changes its seeds."""
    several_games = len({row["game"] for row in rows}) > 1
    found: dict[tuple[str, str], dict[str, dict[int, float]]] = {}
    for row in rows:
        chart = f"{row['game']}\n" * several_games + row["measure"]
        found.setdefault((chart, row["group"]), {}).setdefault(row["run"], {})[int(row["timesteps"])] = float(
            row["value"]
        )
    charts: dict[str, dict[str, np.ndarray]] = {}
    for (chart, group), runs in found.items():
        steps = sorted(set.intersection(*map(set, runs.values())))
        points = [(step, *interquartile_mean([run[step] for run in runs.values()])) for step in steps]
        charts.setdefault(chart, {})[group] = np.reshape(points, (-1, 4))
    title = f"Interquartile mean over seeds, with a 95% bootstrap band where there are {FEWEST_SEEDS} or more"
    return plots.panels(dict(list(charts.items())[:MOST_CHARTS]), "timesteps", title)
