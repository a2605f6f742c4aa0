"""Comparing runs. Their own ratings are on separate ladders, so all are scored against one panel of opponents."""

import contextlib
import math
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from arena.common.statistics import FEWEST_SEEDS, Estimate, interquartile_mean, mean_interval
from arena.errors import UserError
from arena.games import GameSpec, Host
from arena.games.adapters.fingerprint import fingerprint
from arena.games.adapters.sources import make_adapter
from arena.games.text import listed
from arena.games.traits import OVERRIDES
from arena.judge import plots
from arena.judge.anchors import search_cost, simple_players, usual_search
from arena.judge.measure import Measure
from arena.judge.ranking import estimate_in
from arena.judge.tables import aligned, as_csv
from arena.play.decisions import Decisions, small_tree_of
from arena.play.loading import NASH, load_members, load_player
from arena.play.players import Player, player_of, way_of
from arena.play.records import exact_records, meet, self_play
from arena.search.uct import UctPlayer
from arena.tools._files import ResultFolder
from arena.tools._results import Row, grouped
from arena.tools.sweep import curves
from arena.tools.sweep.experiments import Point
from arena_utils import load_state

MOST_RUNS_ON_PANEL = 8
MOST_EFFORT = 20_000  # Python steps for one member against one opponent, so that slow games get fewer episodes


def report(points: Sequence[Point], folder: Path, games: int, nash: bool | None = None) -> None:
    by_game: dict[str, list[Point]] = {}
    for point in points:
        by_game.setdefault(game_of(point), []).append(point)
    if not any((folder / point.name).is_dir() for point in points):
        raise UserError(f"There are no runs to report on in {folder}. Run the sweep first, or give its --run-dir.")
    results = ResultFolder(folder, ["sweep"], "--run-dir")
    scored = [_score_runs(own, folder, games, nash) for own in by_game.values()]
    rows, learning = ([row for pair in scored for row in pair[kind]] for kind in (0, 1))
    if not rows:
        raise UserError(f"No run in {folder} can be read.")
    summary = summarise(rows)
    files = {"results.csv": as_csv(rows), "summary.csv": as_csv(summary)}
    files["summary.png"] = plots.as_png(summary_figure(summary))
    if learning:
        files |= {"curves.csv": as_csv(learning), "curves.png": plots.as_png(curves.curves_figure(learning, rows))}
    runs = {row["run"]: row["timesteps"] for row in rows}
    finished = len(runs) == len(points) and all(row["finished"] for row in rows)
    rules = sorted({(row["game"], row["fingerprint"]) for row in rows})
    conditions = {"rules": rules, "asked": [point.name for point in points], "runs": runs, "games": games}
    results.put("sweep", conditions | {"finished": finished} | ({} if nash is None else {"nash": nash}), files)

    for game, lines in grouped(summary, "game").items():
        print(f"\n{game}, by {Measure(lines[0]['ranked_by']).words}:")
        cells = [[line["group"], line["seeds"], line["actions"], _in_words(line)] for line in lines]
        print(aligned(["Setting", "Seeds", "Actions", "Interquartile mean (95% interval)"], cells))
        print(best_in_words(lines))
    if not finished:
        print("This report is incomplete: some runs are missing or have not finished.")
    print(f"Wrote {', '.join(files)} in {folder}")


def game_of(point: Point) -> str:
    """Settings are compared only within one game, under the same rules."""
    rules = {
        name: value for name in ("env_kwargs", *OVERRIDES) if (value := point.resolved[name]) not in (None, [], (), {})
    }
    return " ".join([point.resolved["env_id"], *(f"{name}={value}" for name, value in rules.items())])


def summarise(rows: Sequence[Row]) -> list[Row]:
    """A line for each setting of each game, best first."""
    summary = []
    for of_game in grouped(rows, "game").values():
        lines = [_line_of(own) for own in grouped(of_game, "group").values()]
        summary += Measure(lines[0]["ranked_by"]).best_first(lines, lambda line: line["iqm"])
    return summary


def _line_of(rows: list[Row]) -> Row:
    """Every figure is in the one measure. Over seeds, `iqm` is the interquartile mean of each run's best member,
    `best` is its plain mean, and `mean` is that of the mean member."""
    first, runs = rows[0], grouped(rows, "run")
    bests = {name: _figure_of([row for row in run if row["best"]]) for name, run in runs.items()}
    means = [np.mean([_figure_of(own) for own in grouped(run, "member").values()]) for run in runs.values()]
    values, by = list(bests.values()), first["ranked_by"]
    line = {"game": first["game"], "group": first["group"], "measure": by, "seeds": len(runs)}
    figures = {"best": mean_interval(values), "mean": mean_interval(means), "iqm": interquartile_mean(values)}
    for name, figure in figures.items():
        value, *bounds = np.clip(figure, 0, 1).tolist() if by == "score" else figure
        line |= Estimate(value, *(bounds if len(runs) >= FEWEST_SEEDS else (np.nan, np.nan))).columns(name)
    best_run = Measure(by).best_first(bests, bests.__getitem__)[0]
    return line | {"actions": first["actions"], "ranked_by": by, "best_run": best_run}


def _figure_of(rows: list[Row]) -> float:
    """From one member's rows."""
    by = rows[0]["ranked_by"]
    if by == "exploitability":
        return rows[0][by]
    values = np.array([row.get("return", row["value"]) for row in rows])
    return float(np.nanmin(values) if by == "worst_return" else np.nanmean(values))


def best_in_words(lines: Sequence[Row]) -> str:
    """Of one game's lines of a summary."""
    figure = f"{lines[0]['group']}, whose {Measure(lines[0]['ranked_by']).words} is {_in_words(lines[0])}."
    if len(lines) == 1:
        return f"The only setting is {figure}"
    first, second = (estimate_in(line, "iqm") for line in lines[:2])
    if first.leads(second) or second.leads(first):  # a lower exploitability is the better
        return f"Best setting: {figure}"
    return f"No setting has a clear lead. The highest placed is {figure}"


def summary_figure(summary: Sequence[Row]) -> Any:
    games, charts = grouped(summary, "game"), {}
    for game, lines in zip(plots.shortened(list(games), 70), games.values(), strict=True):
        title = f"{game}\n{Measure(lines[0]['ranked_by']).words} over seeds (95% interval, given {FEWEST_SEEDS})"
        charts[title] = {line["group"]: estimate_in(line, "iqm") for line in lines}
    return plots.intervals(charts)


def _in_words(line: Row) -> str:
    if np.isnan((estimate := estimate_in(line, "iqm")).low):
        return f"{estimate.value:.3f} (an interval takes {FEWEST_SEEDS} seeds)"
    return f"{estimate:.3f}"


def _score_runs(points: list[Point], folder: Path, games: int, nash: bool | None) -> tuple[list[Row], list[Row]]:
    """Each member's results against the panel, and each run's learning curves."""
    found, learning = [], []
    for point in points:
        try:
            state = load_state(folder / point.name)[0]
            # The game and the networks are those that the experiment file names, never ones that a run's files name.
            spec = GameSpec.from_dict(state["game"] | {name: point.resolved[name] for name in ("env_id", "env_kwargs")})
            mixes = point.resolved.get("curriculum") == "nash" if nash is None else nash
            members = _players_of(folder / point.name, point.resolved["network"], spec, mixes)
        except UserError as error:
            print(f"Leaving out {point.name}: {error}")
            continue
        about = {"game": game_of(point), "group": point.group, "run": point.name}
        about |= {key: one[1] for key, one in point.varied.items()} | {"seed": point.resolved["seed"]}
        learning += curves.rows_of(folder / point.name, state, about)
        about |= {"timesteps": state["timesteps"], "finished": state["finished"], "fingerprint": spec.fingerprint}
        found.append((about, members))
    if not found:
        return [], []
    source = ""
    if spec.fingerprint:
        with contextlib.closing(make_adapter(spec.env_id, spec.env_kwargs, spec)) as game:
            source = fingerprint(spec.env_id, game)
    if edited := [about["run"] for about, _ in found if about["fingerprint"] not in ("", source) and source]:
        print(
            f"{spec.env_id} has been edited since these trained, and they are judged by it as it is: {listed(edited)}"
        )
    decisions = small_tree_of(spec)
    measure = Measure.of(
        spec, solved=bool(decisions and all(decisions.knows(one) for _, own in found for one, _ in own.values()))
    )
    if measure.worst_case and spec.typical_length <= 10:  # the worst of several noisy returns needs more games
        games *= 10
    if not spec.compiled:
        games = min(games, max(MOST_EFFORT // spec.typical_length // (10 if spec.layout.frames else 1), 2))
    bests = {about["run"]: player for about, members in found for player, best in members.values() if best}
    panel = _panel(spec, bests) if spec.competitive else {}
    by = "score" if measure.name == "elo" else measure.name  # against one panel, scores need no scale
    rows = []
    with Host(spec, min(games, 64)) as host:
        for about, members in found:
            for name, (player, best) in members.items():
                member = {"member": name, "best": best, "measure": "score" if panel else "return"}
                more: Row = {"actions": way_of(player), "ranked_by": by}
                if measure.exact and decisions:
                    more[by] = decisions.exploitability(player)
                rows += [about | member | result | more for result in _score(host, player, panel, games, decisions)]
    return rows, learning


def _players_of(run: Path, network: str | None, spec: GameSpec, mixes: bool) -> dict[str, tuple[Player, bool]]:
    """By name, each with whether the run stands for it."""
    if mixes:
        return {"nash": (load_player(f"{NASH}{run}", spec, network, seed=zlib.crc32(run.name.encode())), True)}
    return {name: (player_of(agents), best) for name, (agents, best) in load_members(run, network).items()}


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


def _score(host: Host, player: Player, panel: dict[str, Player], games: int, decisions: Decisions | None) -> list[Row]:
    spec, measure, rows = host.spec, Measure.of(host.spec), []
    if not panel:
        return [{"opponent": "itself"} | mean_interval(self_play(host, [player], games, 0)[0]).columns("value")]
    for name, rival in panel.items():
        affordable = 10 * MOST_EFFORT / search_cost(spec, rival.simulations) if isinstance(rival, UctPlayer) else games
        rounds = math.ceil(min(games, affordable) / 2)
        exact = exact_records(decisions, [player, rival], [(0, 1)])
        record = exact[0, 1] if exact else meet(host, [player, rival], [(0, 1)], rounds, 0)[0][0]
        row = {
            "opponent": name,
            **Measure("score").estimate(record).columns("value"),
            "distinct_games": record.distinct,
        }
        rows.append(row | measure.estimate(record).columns("return") if measure.in_returns else row)
    return rows
