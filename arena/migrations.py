"""Bringing what an earlier release stored to today's format. `arena_utils.load_file` does so for every file."""

import re
from typing import Any

import numpy as np
import torch

EXACT = 1e6  # the evidence of a result that was worked out, and not played


def results_into_one_table(state: dict[str, Any]) -> None:
    """Version 1 kept the ladder's, the heat map's and the Nash curriculum's results apart, each in its own form."""
    parts, game = state["parts"], state["game"]
    ladder, history, jury, payoffs = (parts.pop(name, None) or {} for name in ("ladder", "history", "jury", "payoffs"))
    rows: dict[tuple[str, str, str], list[float]] = {}

    def add_row(key: tuple[str, str, str], games: float, score: float, result: float, spread: float) -> None:
        count = min(games, EXACT)
        rows[key] = [count, count, count, score, result, spread, result, spread, count, 0]  # the fields of `Record`

    entries = history.get("entries", [])
    for entry in entries:
        entry["id"] = [int(number) for number in re.findall(r"\d+", entry["name"])]
        for other, result in entry["results"].items():
            # Only the interval was stored, so the games are as many as give one that wide.
            low, high = entry.get("bounds", {}).get(other, (np.nan, np.nan))
            middle, error, key = (low + high) / 2, (high - low) / 2 / 1.96, ("history", entry["name"], other)
            if game.get("stakes_vary") or not game.get("competitive", True):
                add_row(key, np.inf if error == 0 else 100, np.nan, result, error * 100**0.5)
            else:
                games = np.inf if error == 0 else np.fmax(middle * (1 - middle) / error**2 - 1.96**2, 20)
                add_row(key, games, result, np.nan, np.nan)
    ids = [tuple(one) for one in payoffs["ids"].tolist()] if payoffs else []
    for i, j in np.argwhere(np.triu(payoffs["games"].numpy())) if ids else ():
        games, mean = payoffs["games"][i, j].item(), payoffs["means"][i, j].item()
        add_row(("nash", str(ids[i]), str(ids[j])), games, 0.5 + mean, mean, game.get("return_spread", 1))

    parts["results"] = {
        "keys": list(rows),
        "records": torch.tensor(list(rows.values()), dtype=torch.float64),
        "snapshots": {one: str(one) for one in ids},
        "effort": {
            "rating": ladder.get("effort", 0),
            "history": history.get("effort", 0),
            "nash": payoffs.get("effort", 0),
        },
        "game_cost": 0,
    }
    rungs = {f"rung {place}": rung for place, rung in enumerate(ladder.get("rungs", [])) if place}
    parts["ladder"] = {
        "rungs": {name: rung["snapshots"] for name, rung in rungs.items()},
        "given": {name: (rung["rating"], 0.0) for name, rung in rungs.items()},
    }
    parts["history"], parts["payoffs"] = {"entries": entries}, payoffs
    curves, bounds, unknown = jury.get("curves", {}), jury.get("bounds", {}), (np.nan, np.nan)
    parts["evaluator"] = {
        "curves": {
            name: {step: [value, *bounds.get(name, {}).get(step, unknown)] for step, value in curve.items()}
            for name, curve in curves.items()
        },
        "ratings": jury.get("ratings", {}),
        "judged_at": jury.get("judged_at", state["timesteps"]),
        "seconds": ladder.get("seconds", 0.0),
    }
