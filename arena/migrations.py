"""Bringing what an earlier release stored to today's format. `arena_utils.load_file` does so for every file."""

import re
from typing import Any

import numpy as np
import torch

EXACT = 1e6  # the evidence of a result that was worked out, and not played


def migrate(contents: dict[str, Any]) -> None:
    if contents["version"] == 1 and isinstance(design := contents.get("design"), dict):
        contents["design"] = {"memory": 0, "options": 0, "imitates": False} | design
    if contents["version"] == 1 and contents["kind"] == "state":
        _add_what_early_states_lack(contents)
        _results_into_one_table(contents)
    if contents["kind"] == "state":
        contents.setdefault("shipped", [])  # so a stored run stands for its newest weights, as it did


def _add_what_early_states_lack(state: dict[str, Any]) -> None:
    parts, args = state["parts"], state["args"]
    state |= {"script_file": None, "corrected": None} | state | {"upgrades": _upgrades(args)}
    parts["pool"] = {"ratings": {}, "forgotten": []} | parts["pool"]
    if not (population := parts.get("population")):
        return
    population["members"] = [{"parts": {}} | member for member in population["members"]]
    under_way = population.get("line_ups") or ([population["current"]] if population.get("current") else [])
    counted = state["iteration"] // max(len(under_way), 1) % args["iterations_per_reload"]
    population |= {"line_ups": under_way, "done": population.get("done", counted or None) if under_way else None}
    if trained := parts.get("generations", {}).get("trained"):  # PBT's own schedule; a turn under way starts again
        waiting = [index for index, done in enumerate(trained) if done < args["iterations_per_reload"]]
        population["turns"] = [waiting[::-1] for _ in population["turns"]]


def _upgrades(args: dict[str, Any]) -> dict[str, Any]:
    """The values that keep a run's scheme, for the settings that its release lacked or read otherwise.

    They lie beside its `args`, which stay as its args.yaml has them. Only flags tell which script a copy came from.
    """
    is_ppo, is_impala = "update_epochs" in args, "rho_clip" in args
    lacked: dict[str, Any] = dict(proof_nodes=0, par_return=0, sparring_prob=0.0) if is_ppo or is_impala else {}
    changed: dict[str, Any] = {}
    if is_ppo and "average" not in args:
        lacked |= dict(memory=False, central_critic=False, average="none", floor_coef=0.0)
        changed["learn_from_opponents"] = bool(args.get("learn_from_opponents"))
        if args.get("hidden_information"):  # its snapshots sampled whatever the flag said, and taught nothing
            changed = dict(average="weights", opponent_actions="sample", learn_from_opponents=False)
    if is_impala and "central_critic" not in args:
        lacked |= dict(central_critic=False, learn_from_opponents=False)
        if args.get("mixed_strategy"):  # likewise
            changed["opponent_actions"] = "sample"
    return {name: value for name, value in lacked.items() if name not in args} | changed


def _results_into_one_table(state: dict[str, Any]) -> None:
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

    parts["judge.results"] = {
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
    ratings = ladder.get("ratings", {})
    parts["ladder"]["given"] |= {name: (rating, 0.0) for name, rating in ratings.items()}
    parts["ladder"]["versions"] = {name: {name: 0} for name in ratings}
    by_number = {tuple(map(int, re.findall(r"\d+", name))): rating for name, rating in ratings.items()}
    state["members"].sort(key=lambda own: -by_number.get(tuple(own[0])[len(own) > 1 :], -np.inf))  # the best first
    parts["history"], parts["payoffs"] = {"entries": entries}, payoffs
    curves, bounds, unknown = jury.get("curves", {}), jury.get("bounds", {}), (np.nan, np.nan)
    parts["judge.curves"] = {
        "curves": {
            name: {step: [value, *bounds.get(name, {}).get(step, unknown)] for step, value in curve.items()}
            for name, curve in curves.items()
        },
        "ratings": jury.get("ratings", {}),
        "judged_at": jury.get("judged_at", state["timesteps"]),
        "seconds": ladder.get("seconds", 0.0),
    }
