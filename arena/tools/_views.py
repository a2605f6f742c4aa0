"""The dashboard's views of a folder. Names go only to elements that show plain text, never Markdown."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import streamlit as st

from arena.common.config import to_flags
from arena.judge import plots
from arena.judge.anchors import usual_search
from arena.judge.measure import Measure
from arena.judge.ranking import best_in_words, estimate_in
from arena.judge.tables import read_csv
from arena.play.loading import NASH, is_trained, path_of
from arena.run.logger import BOUNDS
from arena.tools import _results
from arena.tools._results import SWEEP_MARK, Result, Row, RunFacts, grouped, is_run, results_in, sweep_command
from arena.tools.sweep import comparison
from arena.tools.sweep.curves import curves_figure

IMPROVEMENT = "improvement.csv"  # from `benchmarks.search variants`


class Folder(NamedTuple):
    path: Path
    run: RunFacts | None
    sweep: Path | None  # that it is, or is a run of
    results: dict[str, Result]

    def table(self, name: str) -> list[Row]:
        return next(filter(None, (result.table(name) for result in self.results.values())), [])


def open_folder(path: Path) -> Folder:
    places = path, *path.parents[:2]
    sweep = next((one for one in places if (one / SWEEP_MARK).exists() or (one / IMPROVEMENT).exists()), None)
    results = results_in(path)
    return Folder(path, _facts(path) if is_run(path) else None, path if "sweep" in results else sweep, results)


def views_of(folder: Folder) -> dict[str, Callable[[Folder], None]]:
    """Those that have something to show, or that a command can fill."""
    run, results = folder.run, folder.results
    is_a_sweep = folder.sweep == folder.path and not (folder.path / IMPROVEMENT).exists()
    views = [
        ("Best player", best_setting, is_a_sweep),
        ("Best player", best_player, run or "round_robin" in results),
        ("Win rates", win_rates, run or "round_robin" in results),
        ("Ratings over time", ratings_over_time, run or any(row["history"] for row in folder.table("ratings.csv"))),
        ("UCT strength", search_strength, (run and usual_search(run.spec)) or "mcts_strength" in results),
        ("Exploitability", lambda folder: _answer(folder.results["exploitability"]), "exploitability" in results),
        ("Attack", lambda folder: _answer(folder.results["attack"]), "attack" in results),
        ("Among others", lambda folder: _answer(folder.results["background"]), "background" in results),
        ("Family tree", family_tree, (folder.path / "lineage.csv").exists()),
        ("Across seeds", across_seeds, folder.sweep),
    ]
    return {title: view for title, view, applies in views if applies}


def best_player(folder: Folder) -> None:
    result, ratings = folder.results.get("round_robin"), folder.table("ratings.csv")
    is_current = _show_conditions(result) if result else False
    if ratings and (is_current or not folder.run):
        return _best_in_evaluation(folder, ratings)
    if run := folder.run:
        about = f"The run's player, after {run.timesteps:,} timesteps", "It is the newest of the highest-rated member."
        _headline(*about)
        for measure, curve in run.curves.items():
            if not np.isnan((last := curve[max(curve)]).margin) or measure == "exploitability":
                figure = last.value if measure == "exploitability" else last
                st.text(f"{measure.replace('_', ' ').capitalize()}: {figure:.3g}, at {max(curve):,} timesteps.")
        _offer_play(str(folder.path), run)
    if not result:
        st.info("Whether it beats the earlier snapshots is not known yet. This compares them:")
        _offer(*_evaluate(folder))
    elif not ratings:
        _table(result.table("returns.csv"))


def _best_in_evaluation(folder: Folder, ratings: list[Row]) -> None:
    _headline(*best_in_words(ratings).splitlines())
    name = ratings[0]["source"]
    source = path_of(name)
    if folder.run and "pool" in source.parts:  # the run may have moved since
        source = folder.path.joinpath(*source.parts[-4:])
    run = next(filter(is_run, (source, *source.parents[:4])), None)
    if run and is_trained(name) and source.exists():
        _offer_play(NASH * name.startswith(NASH) + str(source.resolve()), _facts(run))
    _ratings_table(ratings)


def best_setting(folder: Folder) -> None:
    if not (result := folder.results.get("sweep")):
        return _missing("report", *sweep_command(folder.path))
    _show_conditions(result)
    for game, lines in grouped(result.table("summary.csv"), "game").items():
        _headline(game, comparison.best_in_words(lines))
        if is_run(run := folder.path / lines[0]["best_run"]):
            _offer_play(str(run), _facts(run))
        _settings_table(lines)


def win_rates(folder: Folder) -> None:
    if not (result := folder.results.get("round_robin")):
        return _missing("table of results", *_evaluate(folder))
    _show_conditions(result)
    ratings, cells = result.table("ratings.csv"), result.table("win_rates.csv") or result.table("cross_play.csv")
    in_order = sorted(ratings, key=lambda row: int(row["order"]))
    names = list(grouped(in_order or cells, "player"))
    table, in_returns = np.full((len(names), len(names), 3), np.nan), "return" in cells[0]
    for cell in cells:
        cell |= {"score_low": cell.get("low", ""), "score_high": cell.get("high", "")}
        place = names.index(cell["player"]), names.index(cell["opponent"])
        table[place] = estimate_in(cell, "return" if in_returns else "score")
    nash = np.array([estimate_in(row, _nash_column(row)) for row in in_order]) if ratings else None
    st.pyplot(plots.heat_map(names, table, in_returns, nash))
    if ratings:
        _ratings_table(ratings)
    else:
        _table(result.table("returns.csv"))


def ratings_over_time(folder: Folder) -> None:
    if run := folder.run:
        sizes = [path.stat().st_size for path in sorted(folder.path.glob("events.out.*"))]
        if curves := _rating_curves(str(folder.path), sizes):
            st.pyplot(plots.curves(curves, "timesteps", "rating in the run" if run.spec.competitive else "mean return"))
            has_bounds = all(np.isfinite(curve).all() for curve in curves.values())
            st.caption("Bands are 95% intervals." + " Points without one may be mere noise." * (not has_bounds))
        else:
            st.info("This run has played too few games for a rating, or its TensorBoard files are damaged.")
    if ratings := [row for row in folder.table("ratings.csv") if row["history"]]:
        _show_conditions(folder.results["round_robin"])
        by = ratings[0]["ranked_by"]
        lines = {
            history: np.array([(float(row["timesteps"]), *estimate_in(row, by)) for row in rows])
            for history, rows in grouped(ratings, "history").items()
        }
        st.pyplot(plots.curves(lines, "timesteps", f"snapshots' {Measure(by).words}"))
    elif run and run.spec.competitive:
        _missing("comparison of its snapshots", *_evaluate(folder))


def search_strength(folder: Folder) -> None:
    if not (result := folder.results.get("mcts_strength")):
        return _missing("match against UCT", *_evaluate(folder), "--mcts-strength")
    _answer(result)
    if log := result.table("mcts_budgets.csv"):
        st.pyplot(plots.search_curves(log))


def family_tree(folder: Folder) -> None:
    if lineage := read_csv(folder.path / "lineage.csv"):
        st.pyplot(plots.family_tree(lineage))
        _table(lineage)


def across_seeds(folder: Folder) -> None:
    sweep = folder.sweep or folder.path
    if (sweep / IMPROVEMENT).exists():
        chances = {
            f"{row['variant']} over {row['over']}": [float(row[key]) for key in ("probability", "low", "high")]
            for row in read_csv(sweep / IMPROVEMENT)
        }
        st.pyplot(plots.intervals({"probability of improvement (95% interval)": chances}))
        st.caption("Games needed to reach the target; empty where it was not reached.")
        _table(read_csv(sweep / "games_to_target.csv"))
    elif result := results_in(sweep).get("sweep"):
        _show_conditions(result)
        st.pyplot(comparison.summary_figure(summary := result.table("summary.csv")))
        if learning := result.table("curves.csv"):
            st.pyplot(curves_figure(learning, result.table("results.csv")))
        _settings_table(summary)
    else:
        _missing("report", *sweep_command(sweep))


def _answer(result: Result) -> None:
    _show_conditions(result)
    _table(result.table(f"{result.question}.csv"))


def _show_conditions(result: Result) -> bool:
    """Returns whether the result is complete and current."""
    if isinstance(rules := result.conditions["rules"], dict):  # a sweep's name several games
        kwargs, source = rules["env_kwargs"], rules["fingerprint"]
        st.text(f"Played on {rules['game']}{f' with {kwargs}' * bool(kwargs)}{f', source {source}' * bool(source)}.")
    if doubts := result.doubts():
        st.warning("This result is stale or incomplete. This renews it:")
        _offer(*result.command())
        st.text("\n".join(doubts))
    return not doubts


def _headline(*lines: str) -> None:
    with st.container(border=True):
        for line in lines:
            st.text(line)


def _missing(what: str, *command: Any) -> None:
    st.info(f"There is no {what} here yet. This makes it:")
    _offer(*command)


def _offer(*command: Any) -> None:
    st.code(_results.python_command("-m", "arena", *command), language=None, wrap_lines=True)


def _offer_play(player: str, run: RunFacts) -> None:
    by_hand = run.spec.turn_based and run.spec.layout.discrete
    st.caption("This plays it:" if by_hand else "This records a game of it against itself, as game.gif:")
    _offer("play", *[player] * (1 if by_hand else 2), *to_flags(run.flags))


def _evaluate(folder: Folder) -> list[Any]:
    return ["evaluate", folder.path, *to_flags(_facts(folder.path).flags)]


def _nash_column(row: Row) -> str:
    return "return_nash_weight" if "return_nash_weight" in row else "nash_weight"


def _ratings_table(ratings: list[Row]) -> None:
    """What they are ranked by comes first, and Nash weights are those of the heat map's unit."""
    first = ratings[0]
    figures = first["ranked_by"], "return" if "return" in first else "score", _nash_column(first)
    names = ["player", *(name + end for name in figures for end in ("", "_low", "_high")), "chance_best", "actions"]
    _table([{name: row[name] for name in names if name in row} for row in ratings])


def _settings_table(summary: list[Row]) -> None:
    names = "group", "ranked_by", "iqm", "iqm_low", "iqm_high", "seeds", "actions", "best_run", "game"
    _table([{name: row[name] for name in names} for row in summary])


def _table(rows: list[Row]) -> None:
    """Numbers are shown, and so sorted, as numbers."""
    frame = pd.DataFrame(rows).drop(columns="run_timesteps", errors="ignore")
    for name in frame:
        if name in ("player", "group"):
            frame[name] = plots.shortened(list(frame[name]))
        else:
            with contextlib.suppress(ValueError):
                frame[name] = pd.to_numeric(frame[name])
    st.dataframe(frame.dropna(axis=1, how="all"), hide_index=True)


@st.cache_data(show_spinner=False)
def _rating_curves(run: str, sizes: list[int]) -> dict[str, np.ndarray]:
    """The files' sizes are part of the key, so a run that is still training is read again."""
    scalars, curves = _results.read_scalars(Path(run)), {}
    for tag in sorted(tag for tag in scalars if tag.startswith("rating/")):
        low, high = (scalars.get(BOUNDS.format(tag=tag, end=end), {}) for end in ("low", "high"))
        points = [(step, value, low.get(step, np.nan), high.get(step, np.nan)) for step, value in scalars[tag].items()]
        curves[tag.removeprefix("rating/")] = np.array(points)
    return curves


def _facts(run: Path) -> RunFacts:
    return _read_run(str(run), [path.stat().st_mtime_ns for path in sorted(run.glob("state*.pt"))])


@st.cache_data(show_spinner=False, max_entries=2000)
def _read_run(run: str, saved_at: list[int]) -> RunFacts:
    return _results.read_run(Path(run))
