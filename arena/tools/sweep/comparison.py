"""Comparing runs. Their own ratings are on separate ladders, so all are scored against one panel of opponents."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from arena.errors import UserError
from arena.games import GameSpec, Host
from arena.games.traits import OVERRIDES
from arena.judge import plots
from arena.judge.ladder import self_play_returns
from arena.judge.statistics import mean_interval
from arena.judge.tables import aligned, write_csv
from arena.play import duels
from arena.play.loading import load_members, load_player
from arena.play.players import Player, player_of
from arena.tools.sweep.experiments import Point
from arena_utils import load_state

MOST_RUNS_ON_PANEL = 8
MOST_EFFORT = 20_000  # Python steps for one member against one opponent, so that slow games get fewer episodes


def report(points: Sequence[Point], folder: Path, games: int) -> None:
    by_game: dict[str, list[Point]] = {}
    for point in points:
        game = [point.resolved[name] for name in ("env_id", "env_kwargs", *OVERRIDES)]
        by_game.setdefault(json.dumps(game), []).append(point)
    rows = [row for own in by_game.values() for row in _score_runs(own, folder, games)]
    if not rows:
        raise UserError(f"There are no runs to report on in {folder}. Run the sweep first, or give its --run-dir.")
    summary = summarise(rows)
    write_csv(folder / "results.csv", rows)
    write_csv(folder / "summary.csv", summary)
    plots.save(summary_figure(summary), folder / "summary.png")

    def shown(row: dict[str, Any], kind: str) -> str:
        spread = f" ± {row[f'{kind}_high'] - row[kind]:.3f}" if row["seeds"] > 1 else ""
        return f"{row[kind]:.3f}{spread}"

    lines = [[row["group"], row["seeds"], row["measure"], shown(row, "best"), shown(row, "mean")] for row in summary]
    print(aligned(["Runs", "Seeds", "Measure", "Best member", "Mean member"], lines))
    print(f"Intervals are 95%, over seeds. Wrote results.csv, summary.csv and summary.png in {folder}")


def summarise(rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """For each group of seeds, the mean over the panel of its runs' best member and of their mean member."""
    groups: dict[tuple[str, str], dict[str, list[dict[str, Any]]]] = {}
    for row in rows:
        groups.setdefault((row["group"], row["measure"]), {}).setdefault(row["run"], []).append(row)
    summary = []
    for (group, measure), runs in groups.items():
        line: dict[str, Any] = {"group": group, "measure": measure, "seeds": len(runs)}
        for kind in ("best", "mean"):
            by_seed = [np.mean([row["value"] for row in run if row["best"] or kind == "mean"]) for run in runs.values()]
            line |= dict(zip((kind, f"{kind}_low", f"{kind}_high"), mean_interval(by_seed), strict=True))
        summary.append(line)
    return sorted(summary, key=lambda line: (line["measure"], -line["best"]))


def summary_figure(summary: Sequence[dict[str, Any]]) -> Any:
    series = {}
    for kind in ("best", "mean"):
        rows = [[float(row[kind + end] or "nan") for end in ("", "_low", "_high")] for row in summary]
        series[f"{kind} member"] = np.array(rows)
    measures = " or ".join(sorted({row["measure"] for row in summary}))
    return plots.intervals([row["group"] for row in summary], series, f"{measures} (95% interval over seeds)")


def _score_runs(points: list[Point], folder: Path, games: int) -> list[dict[str, Any]]:
    states: dict[str, Any] = {}
    for point in points:
        try:
            states[point.name] = load_state(folder / point.name)[0] | {"parts": None}
        except UserError as error:
            print(f"Leaving out {point.name}: {error}")
    if not (points := [point for point in points if point.name in states]):
        return []
    # The game and the networks are the ones that the experiment file names, never ones that a run's files name.
    game = {name: points[0].resolved[name] for name in ("env_id", "env_kwargs")}
    spec = GameSpec.from_dict(states[points[0].name]["game"] | game)
    if not spec.compiled:
        games = min(games, max(MOST_EFFORT // spec.typical_length // (10 if spec.layout.frames else 1), 2))
    rows = []
    with Host(spec, min(games, 64)) as host:
        panel = _panel(spec, points, folder) if spec.competitive else {}
        for point in points:
            state = states[point.name]
            about = {"group": point.group, "run": point.name} | {key: one[1] for key, one in point.varied.items()}
            about |= {"seed": point.resolved["seed"], "timesteps": state["timesteps"], "finished": state["finished"]}
            for name, (agents, best) in load_members(folder / point.name, point.resolved["network"]).items():
                results = _score(host, player_of(agents), panel, games)
                member = {"member": name, "best": best, "measure": "score" if panel else "return"}
                rows += [about | member | {"opponent": rival, "value": value} for rival, value in results.items()]
    return rows


def _panel(spec: GameSpec, points: list[Point], folder: Path) -> dict[str, Player]:
    """Whichever outside players the game has, and the best members of an even spread of the runs."""
    panel = {}
    for name in ("random", "bot", "mcts:100"):
        try:
            panel[name] = load_player(name, spec)
        except UserError:
            continue
    for index in np.unique(np.linspace(0, len(points) - 1, MOST_RUNS_ON_PANEL).round()).astype(int):
        point = points[index]
        panel[point.name] = load_player(str(folder / point.name), spec, point.resolved["network"])
    return panel


def _score(host: Host, player: Player, panel: dict[str, Player], games: int) -> dict[str, float]:
    limit = 50.0 * games * max(len(panel), 1) * host.spec.typical_length
    if not panel:
        return {"itself": float(self_play_returns(host, [player], games, 0, limit)[0][0])}
    pairs = [(0, index + 1) for index in range(len(panel))]
    scores, _ = duels(host, [player, *panel.values()], pairs, range(-(-games // 2)), 0, max_effort=limit)
    return dict(zip(panel, np.nanmean(scores, (0, 2)).tolist(), strict=True))
