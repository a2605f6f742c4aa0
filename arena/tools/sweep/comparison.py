"""Comparing runs. Their own ratings are on separate ladders, so all are scored against one panel of opponents."""

import contextlib
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from arena.errors import UserError
from arena.games import GameSpec, Host
from arena.games.traits import OVERRIDES
from arena.judge import plots
from arena.judge.anchors import search_cost, simple_players, usual_search
from arena.judge.exploitability import small_tree_of
from arena.judge.ladder import self_play_returns
from arena.judge.measure import Measure
from arena.judge.records import meet
from arena.judge.statistics import FEWEST_SEEDS, interquartile_mean, mean_interval
from arena.judge.tables import aligned, write_csv
from arena.play.loading import load_members, load_player
from arena.play.players import Player, player_of
from arena.search.uct import UctPlayer
from arena.tools.sweep import curves
from arena.tools.sweep.experiments import Point
from arena_utils import load_state

MOST_RUNS_ON_PANEL = 8
MOST_EFFORT = 20_000  # Python steps for one member against one opponent, so that slow games get fewer episodes
ENOUGH_SEEDS = 10  # below this, bootstrap intervals are too narrow (Agarwal et al., 2021)
Row = dict[str, Any]


def report(points: Sequence[Point], folder: Path, games: int) -> None:
    by_game: dict[str, list[Point]] = {}
    for point in points:
        game = [point.resolved[name] for name in ("env_id", "env_kwargs", *OVERRIDES)]
        by_game.setdefault(json.dumps(game), []).append(point)
    scored = [_score_runs(own, folder, games) for own in by_game.values()]
    rows, learning = ([row for pair in scored for row in pair[kind]] for kind in (0, 1))
    if not rows:
        raise UserError(f"There are no runs to report on in {folder}. Run the sweep first, or give its --run-dir.")
    summary, written = summarise(rows), ["results.csv", "summary.csv", "summary.png"]
    write_csv(folder / "results.csv", rows)
    write_csv(folder / "summary.csv", summary)
    plots.save(summary_figure(summary), folder / "summary.png")
    if learning:
        write_csv(folder / "curves.csv", learning)
        plots.save(curves.curves_figure(learning), folder / "curves.png")
        written += ["curves.csv", "curves.png"]

    lines = []
    for row in summary:
        interval = "too few seeds" if np.isnan(row["iqm_low"]) else f"{row['iqm_low']:.3f} to {row['iqm_high']:.3f}"
        lines.append([row["group"], row["seeds"], row["ranked_by"].replace("_", " "), f"{row['iqm']:.3f}", interval])
    print(aligned(["Runs, best first", "Seeds", "Measure", "Interquartile mean", "95% interval"], lines))
    if (fewest := min(row["seeds"] for row in summary)) < FEWEST_SEEDS:
        print(f"There are too few seeds for an interval: that takes {FEWEST_SEEDS}. Raise num_samples.")
    elif fewest < ENOUGH_SEEDS:
        print(f"With fewer than {ENOUGH_SEEDS} seeds, bootstrap intervals come out too narrow.")
    print(f"Wrote {', '.join(written)} in {folder}")


def summarise(rows: Sequence[Row]) -> list[Row]:
    """For each group of seeds, best first: the interquartile mean of what its runs' best members are ranked by.

    `best` and `mean` are the plain means over the panel, of the best member and of the mean member.
    """
    groups: dict[tuple[str, str], dict[str, list[Row]]] = {}
    for row in rows:
        groups.setdefault((row["group"], row["measure"]), {}).setdefault(row["run"], []).append(row)
    summary: dict[str, list[Row]] = {}
    for (group, measure), runs in groups.items():
        line: Row = {"group": group, "measure": measure, "seeds": len(runs)}
        for kind in ("best", "mean"):
            by_seed = [np.mean([row["value"] for row in run if row["best"] or kind == "mean"]) for run in runs.values()]
            mean, *bounds = mean_interval(by_seed)
            bounds = np.clip(bounds, 0, 1).tolist() if measure == "score" else bounds
            low, high = bounds if len(runs) >= FEWEST_SEEDS else (np.nan, np.nan)
            line |= {kind: mean, f"{kind}_low": low, f"{kind}_high": high}
        figures = {name: _figure_of([row for row in run if row["best"]]) for name, run in runs.items()}
        line["ranked_by"] = next(iter(runs.values()))[0].get("ranked_by", measure)
        line |= dict(zip(("iqm", "iqm_low", "iqm_high"), interquartile_mean(list(figures.values())), strict=True))
        line["best_run"] = Measure(line["ranked_by"]).best_first(figures, figures.__getitem__)[0]
        summary.setdefault(line["ranked_by"], []).append(line)
    return [line for by in sorted(summary) for line in Measure(by).best_first(summary[by], lambda line: line["iqm"])]


def summary_figure(summary: Sequence[Row]) -> Any:
    kinds = {"iqm": "interquartile mean"} if "iqm" in summary[0] else {"best": "best member", "mean": "mean member"}
    series = {}
    for kind, title in kinds.items():
        rows = [
            [float(row[kind + end]) if row[kind + end] != "" else np.nan for end in ("", "_low", "_high")]
            for row in summary
        ]
        series[title] = np.array(rows)
    measures = " or ".join(sorted({row.get("ranked_by") or row["measure"] for row in summary})).replace("_", " ")
    middle = "interquartile mean" if "iqm" in kinds else "mean"
    label = f"{measures}: {middle} over seeds (95% interval, given {FEWEST_SEEDS} seeds)"
    return plots.intervals([row["group"] for row in summary], series, label)


def _figure_of(rows: list[Row]) -> float:
    """From one member's rows."""
    by = rows[0].get("ranked_by")
    if by == "exploitability":
        return rows[0][by]
    values = np.array([row.get("return", row["value"]) for row in rows])
    return float(np.nanmin(values) if by == "worst_return" else np.nanmean(values))


def _score_runs(points: list[Point], folder: Path, games: int) -> tuple[list[Row], list[Row]]:
    """Each member's results against the panel, and each run's learning curves."""
    found, learning = [], []
    for point in points:
        try:
            state = load_state(folder / point.name)[0]
            members = load_members(folder / point.name, point.resolved["network"])
        except UserError as error:
            print(f"Leaving out {point.name}: {error}")
            continue
        about = {"group": point.group, "run": point.name} | {key: one[1] for key, one in point.varied.items()}
        about["seed"] = point.resolved["seed"]
        learning += curves.rows_of(state, about | {"game": Path(point.resolved["env_id"]).name})
        found.append((about | {"timesteps": state["timesteps"], "finished": state["finished"]}, members))
        # The game and the networks are the ones that the experiment file names, never ones that a run's files name.
        spec = GameSpec.from_dict(state["game"] | {name: point.resolved[name] for name in ("env_id", "env_kwargs")})
    if not found:
        return [], []
    decisions = small_tree_of(spec)
    measure = Measure.of(spec, solved=bool(decisions))
    if measure.worst_case and spec.typical_length <= 10:  # the worst of several noisy returns needs more games
        games *= 10
    if not spec.compiled:
        games = min(games, max(MOST_EFFORT // spec.typical_length // (10 if spec.layout.frames else 1), 2))
    bests = {about["run"]: player_of(agents) for about, members in found for agents, best in members.values() if best}
    panel = _panel(spec, bests) if spec.competitive else {}
    by = "score" if measure.name == "elo" else measure.name  # against one panel, scores need no scale
    rows = []
    with Host(spec, min(games, 64)) as host:
        for about, members in found:
            for name, (agents, best) in members.items():
                player = player_of(agents)
                member = {"member": name, "best": best, "measure": "score" if panel else "return"}
                more: Row = {"actions": "argmax" if player.deterministic else "sample", "ranked_by": by}
                if measure.exact and decisions:
                    more[by] = decisions.exploitability(player)
                rows += [about | member | result | more for result in _score(host, player, panel, games)]
    return rows, learning


def _panel(spec: GameSpec, bests: dict[str, Player]) -> dict[str, Player]:
    """Whichever outside players the game has, and the best members of an even spread of the runs."""
    panel = simple_players(spec, 0)
    with contextlib.suppress(UserError):
        panel["bot"] = load_player("bot", spec)
    if simulations := usual_search(spec):
        simulations = 100 if spec.open_spiel else simulations
        panel[f"mcts:{simulations}"] = UctPlayer(simulations)
    spread = np.unique(np.linspace(0, len(bests) - 1, MOST_RUNS_ON_PANEL).round()).astype(int)
    return panel | dict(list(bests.items())[index] for index in spread)


def _score(host: Host, player: Player, panel: dict[str, Player], games: int) -> list[Row]:
    spec, rows = host.spec, []
    limit = 50.0 * max(games, host.capacity) * spec.typical_length
    if not panel:
        return [{"opponent": "itself", "value": float(self_play_returns(host, [player], games, 0, limit)[0][0])}]
    for name, rival in panel.items():
        affordable = 10 * MOST_EFFORT / search_cost(spec, rival.simulations) if isinstance(rival, UctPlayer) else games
        (record,), _ = meet(host, [player, rival], [(0, 1)], math.ceil(min(games, affordable) / 2), 0, max_effort=limit)
        row = {"opponent": name, "value": record.score, "distinct_games": record.distinct}
        rows.append(row | {"return": record.gain} if Measure.of(spec).in_returns else row)
    return rows
