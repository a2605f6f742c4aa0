"""The dashboard's page, which Streamlit runs. Names go only to elements that show plain text, never Markdown."""

import contextlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from arena.errors import UserError
from arena.judge import plots, ranking
from arena.judge.anchors import usual_search
from arena.judge.measure import Measure
from arena.play.loading import NASH, is_trained, path_of
from arena.run.logger import BOUNDS
from arena.tools._files import EARLIER, FILES
from arena.tools._results import (
    SWEEP_MARK,
    RunFacts,
    doubts_about,
    is_run,
    python_command,
    read_run,
    read_scalars,
    read_table,
    rules_in_words,
    run_of,
)
from arena.tools._scripts import script_command
from arena.tools.sweep import comparison
from arena.tools.sweep.curves import curves_figure
from arena_utils import ARGS_FILE, POOL_FOLDER

MARKS = ("summary.csv", "improvement.csv", "ratings.csv", "cross_play.csv", "mcts_budgets.csv")
HIDDEN = "order", "ranked_by", "source", "history", "run_timesteps"


def find_folders(roots: list[str]) -> list[Path]:
    """Runs, sweeps and evaluations, each once, behind links too. A run's usual evaluation is shown with the run."""
    found, seen = [], set()
    for root in roots:
        for top, folders, files in os.walk(root, followlinks=True):
            folder = Path(top)
            if folder.resolve() in seen:
                folders.clear()
                continue
            seen.add(folder.resolve())
            passed = (POOL_FOLDER, "evaluation") if is_run(folder) else (EARLIER,) * any(map(files.count, MARKS))
            folders[:] = sorted(
                (name for name in folders if name not in passed), key=lambda name: (folder / name).is_symlink()
            )
            found += [folder] * bool({ARGS_FILE, SWEEP_MARK, *MARKS} & set(files))
    return sorted(found)


def result(folder: Path, name: str) -> list[dict[str, str]]:
    try:
        return read_table(path) if (path := _path_of(folder, name)) else []
    except UserError as damage:
        _pass_over(str(damage))
        return []


def missing(what: str, *command: Any) -> None:
    st.info(f"There is no {what} here yet. This makes it:")
    _offer(*command)


def best_player(folder: Path) -> None:
    if _sweep_of(folder) == folder:
        return _best_setting(folder)
    ratings = result(folder, "ratings.csv")
    if ratings and not (_mark_if_stale(folder, "ratings.csv") and is_run(folder)):
        return _best_in_evaluation(folder, ratings)
    if not is_run(folder):
        name = "returns.csv" if _path_of(folder, "returns.csv") else "mcts_strength.csv"
        _mark_if_stale(folder, name)
        return _table(result(folder, name))
    facts = _facts(folder)
    _headline(f"The run's player, after {facts.timesteps:,} timesteps", "It is the newest of the highest-rated member.")
    for measure, curve in facts.curves.items():
        if not np.isnan((last := curve[max(curve)]).margin) or measure == "exploitability":
            figure = f"{last.value:.3g}" if measure == "exploitability" else f"{last:.3g}"
            st.text(f"{measure.replace('_', ' ').capitalize()}: {figure}, at {max(curve):,} timesteps.")
    _offer_play(str(folder), facts)
    if returns := result(folder, "returns.csv") if not facts.spec.competitive else []:
        _mark_if_stale(folder, "returns.csv")
        _table(returns)
    elif not ratings:
        st.info("Whether it beats the earlier snapshots is not known yet. This compares them:")
        _offer(*_evaluate(folder))


def win_rates(folder: Path) -> None:
    ratings = result(folder, "ratings.csv")
    cells = result(folder, "win_rates.csv" if ratings else "cross_play.csv")
    if not cells:
        return missing("table of results", *_evaluate(folder)) if is_run(folder) else None
    _mark_if_stale(folder, "ratings.csv" if ratings else "cross_play.csv")
    in_order = sorted(ratings, key=lambda row: int(row["order"]))
    names = list(dict.fromkeys(row["player"] for row in in_order or cells))
    table, in_returns = np.full((len(names), len(names), 3), np.nan), "return" in cells[0]
    for cell in cells:
        cell |= {"score_low": cell.get("low", ""), "score_high": cell.get("high", "")}
        place = names.index(cell["player"]), names.index(cell["opponent"])
        table[place] = ranking.estimate_in(cell, "return" if in_returns else "score")
    nash = np.array([ranking.estimate_in(row, _nash_column(row)) for row in in_order]) if ratings else None
    st.pyplot(plots.heat_map(names, table, in_returns, nash))
    _table(_telling_columns(ratings) if ratings else result(folder, "returns.csv"))


@st.cache_data(show_spinner=False)
def rating_curves(run: str, sizes: list[int]) -> dict[str, np.ndarray]:
    """The files' sizes are part of the key, so a run that is still training is read again."""
    scalars, curves = read_scalars(Path(run)), {}
    for tag in sorted(tag for tag in scalars if tag.startswith("rating/")):
        low, high = (scalars.get(BOUNDS.format(tag=tag, end=end), {}) for end in ("low", "high"))
        points = [(step, value, low.get(step, np.nan), high.get(step, np.nan)) for step, value in scalars[tag].items()]
        curves[tag.removeprefix("rating/")] = np.array(points)
    return curves


def ratings_over_time(folder: Path) -> None:
    facts = _facts(folder) if is_run(folder) else None
    if facts:
        if curves := rating_curves(str(folder), [path.stat().st_size for path in sorted(folder.glob("events.out.*"))]):
            st.pyplot(
                plots.curves(curves, "timesteps", "rating in the run" if facts.spec.competitive else "mean return")
            )
            has_bounds = all(np.isfinite(curve).all() for curve in curves.values())
            st.caption("Bands are 95% intervals." + " Points without one may be mere noise." * (not has_bounds))
        else:
            st.info("This run has played too few games for a rating, or its TensorBoard files are damaged.")
    lines: dict[str, list[list[float]]] = {}
    ratings = [row for row in result(folder, "ratings.csv") if row["history"]]
    for row in ratings:
        by = row.get("ranked_by", "elo")
        lines.setdefault(row["history"], []).append([float(row["timesteps"]), *ranking.estimate_in(row, by)])
    if lines:
        _mark_if_stale(folder, "ratings.csv")
        st.pyplot(
            plots.curves({k: np.array(v) for k, v in lines.items()}, "timesteps", f"snapshots' {Measure(by).words}")
        )
    elif facts and facts.spec.competitive:
        missing("comparison of its snapshots", *_evaluate(folder))


def search_strength(folder: Path) -> None:
    if not (log := result(folder, "mcts_budgets.csv")):
        return missing("match against UCT", *_evaluate(folder), "--mcts-strength") if is_run(folder) else None
    _mark_if_stale(folder, "mcts_budgets.csv")
    st.pyplot(plots.search_curves(log))
    _table(result(folder, "mcts_strength.csv"))


def family_tree(folder: Path) -> None:
    if lineage := result(folder, "lineage.csv"):
        st.pyplot(plots.family_tree(lineage))
        _table(lineage)


def across_seeds(folder: Path) -> None:
    sweep = _sweep_of(folder) or folder
    if pairs := result(sweep, "improvement.csv"):
        chances = np.array([[float(row[key]) for key in ("probability", "low", "high")] for row in pairs])
        names = [f"{row['variant']} over {row['over']}" for row in pairs]
        st.pyplot(
            plots.intervals({"probability of improvement (95% interval)": dict(zip(names, chances, strict=True))})
        )
        st.caption("Games needed to reach the target; empty where it was not reached.")
        _table(result(sweep, "games_to_target.csv"))
    elif summary := result(sweep, "summary.csv"):
        _mark_if_stale(sweep, "summary.csv")
        st.pyplot(comparison.summary_figure(summary))
        if learning := result(sweep, "curves.csv"):
            st.pyplot(curves_figure(learning))
        _table(_telling_settings(summary))
    else:
        missing("report", *_report(sweep))


VIEWS: dict[str, Callable[[Path], None]] = {
    "Best player": best_player,
    "Win rates": win_rates,
    "Ratings over time": ratings_over_time,
    "UCT strength": search_strength,
    "Family tree": family_tree,
    "Across seeds": across_seeds,
}


def main() -> None:
    st.set_page_config("Arena self-play")
    st.session_state["passed over"] = set()
    roots = [str(Path(root).resolve()) for root in sys.argv[1:]]
    if not (folders := [folder for folder in find_folders(roots) if _is_ours(folder)]):
        first_run = "--size-population", "3", "--run-dir", Path(roots[0], "first")
        return missing("run", script_command("ppo_selfplay")[1], *first_run)
    folder = _choose(folders)
    views = {view: view for view in _views_of(folder)}
    view = _remembered(st.sidebar.radio, "View", "view", views, next(iter(views)))
    st.header(view)
    st.text(str(folder))
    try:
        VIEWS[view](folder)
    except (OSError, ValueError, KeyError, UserError) as error:
        st.warning("The results here do not fit together. Run the command that wrote them again.")
        st.text(f"{type(error).__name__}: {error}")


def _choose(folders: list[Path]) -> Path:
    shared = Path(os.path.commonpath([folder.parent for folder in folders]))
    names = [str(folder.relative_to(shared)) for folder in folders]
    newest = max(folders, key=lambda folder: folder.stat().st_mtime)
    # Above the view, since the sidebar would cut off the end of a long name, which is where a sweep's runs differ.
    options = dict(zip(plots.shortened(names, 100), map(str, folders), strict=True))
    return Path(_remembered(st.selectbox, "Run or sweep", "folder", options, str(newest)))


def _remembered(widget: Callable[..., Any], title: str, name: str, options: dict[str, str], default: str) -> str:
    """The choice is kept in the address, so it outlasts a reload, and a widget that starts afresh with new options."""
    values, key = list(options.values()), "|".join([name, *options])
    chosen = st.query_params[name] = st.query_params[name] if st.query_params.get(name) in values else default

    def remember() -> None:
        st.query_params[name] = options[st.session_state[key]]

    widget(title, list(options), values.index(chosen), key=key, on_change=remember)
    return chosen


def _views_of(folder: Path) -> list[str]:
    """Those that have something to show, or that a command can fill."""
    spec = _facts(folder).spec if is_run(folder) else None
    applies = {
        "Best player": not _path_of(folder, "improvement.csv"),
        "Win rates": spec or _path_of(folder, "win_rates.csv") or _path_of(folder, "cross_play.csv"),
        "Ratings over time": spec or any(row.get("history") for row in result(folder, "ratings.csv")),
        "UCT strength": (spec and usual_search(spec)) or _path_of(folder, "mcts_budgets.csv"),
        "Family tree": _path_of(folder, "lineage.csv"),
        "Across seeds": _sweep_of(folder),
    }
    return [view for view in VIEWS if applies.get(view, True)]


def _is_ours(folder: Path) -> bool:
    if not is_run(folder):
        return any([result(folder, mark) for mark in MARKS]) or (folder / SWEEP_MARK).exists()
    try:
        _facts(folder)
    except UserError as damage:
        _pass_over(str(damage))
        return False
    return True


def _best_in_evaluation(folder: Path, ratings: list[dict[str, str]]) -> None:
    best = ratings[0]
    _headline(*ranking.best_in_words(ratings).splitlines())
    source, kind = path_of(best["source"]), NASH * best["source"].startswith(NASH)
    if is_run(folder) and "pool" in source.parts:  # the run may have moved since
        source = folder.joinpath(*source.parts[-4:])
    if (run := run_of(source)) and is_trained(best["source"]) and source.exists():
        _offer_play(kind + str(source.resolve()), _facts(run))
    _table(_telling_columns(ratings))


def _best_setting(folder: Path) -> None:
    if not (summary := result(folder, "summary.csv")):
        return missing("report", *_report(folder))
    _mark_if_stale(folder, "summary.csv")
    for game, lines in comparison.by_game_in(summary).items():
        _headline(game, comparison.best_in_words(lines))
        if "best_run" in lines[0] and is_run(run := folder / lines[0]["best_run"]):
            _offer_play(str(run), _facts(run))
        _table(_telling_settings(lines))


def _headline(*lines: str) -> None:
    with st.container(border=True):
        for line in lines:
            st.text(line)


def _nash_column(row: dict[str, str]) -> str:
    return "return_nash_weight" if "return_nash_weight" in row else "nash_weight"


def _telling_columns(ratings: list[dict[str, str]]) -> list[dict[str, str]]:
    """What they are ranked by comes first, and Nash weights are those of the heat map's unit."""
    first = ratings[0]
    figures = first.get("ranked_by", "elo"), "return" if "return" in first else "score", _nash_column(first)
    names = ["player", *(name + end for name in figures for end in ("", "_low", "_high")), "chance_best", "actions"]
    return [{name: row[name] for name in names if name in row} for row in ratings]


def _telling_settings(summary: list[dict[str, str]]) -> list[dict[str, str]]:
    names = "group", "iqm", "iqm_low", "iqm_high", "seeds", "actions"
    return [{name: row[name] for name in names if name in row} | row for row in summary]


def _offer_play(player: str, facts: RunFacts) -> None:
    by_hand = facts.spec.turn_based and facts.spec.layout.discrete
    st.caption("This plays it:" if by_hand else "This records a game of it against itself, as game.gif:")
    _offer("-m", "arena", "play", *[player] * (1 if by_hand else 2), *facts.flags)


def _offer(*command: Any) -> None:
    st.code(python_command(*command), language=None, wrap_lines=True)


def _evaluate(run: Path) -> list[Any]:
    return ["-m", "arena", "evaluate", run, *_facts(run).flags]


def _report(sweep: Path) -> list[Any]:
    file = (sweep / SWEEP_MARK).read_text(encoding="utf-8") if (sweep / SWEEP_MARK).exists() else "EXPERIMENT.yaml"
    return ["-m", "arena", "sweep", file, "--run-dir", sweep, "--report"]


def _mark_if_stale(folder: Path, name: str) -> bool:
    """Says under which rules the table of this name was made, and whether it is incomplete or out of date."""
    if not (path := _path_of(folder, name)):
        return False
    question = next(question for question, files in FILES.items() if name in files)
    if rules := rules_in_words(path.parent, question):
        st.text(rules)
    if sentences := doubts_about(path.parent, question, result(folder, "results.csv" if question == "sweep" else name)):
        command = _report(folder) if question == "sweep" else _evaluate(folder) if is_run(folder) else []
        st.warning("This result is stale or incomplete." + " This renews it:" * bool(command))
        if command:
            _offer(*command, *["--mcts-strength"] * (question == "mcts_strength"))
        st.text("\n".join(sentences))
    return bool(sentences)


def _table(rows: list[dict[str, str]]) -> None:
    """Numbers are shown, and so sorted, as numbers."""
    frame = pd.DataFrame(rows).drop(columns=list(HIDDEN), errors="ignore")
    for name in frame:
        if name in ("player", "group"):
            frame[name] = plots.shortened(list(frame[name]))
        else:
            with contextlib.suppress(ValueError):
                frame[name] = pd.to_numeric(frame[name])
    st.dataframe(frame.dropna(axis=1, how="all"), hide_index=True)


def _pass_over(reason: str) -> None:
    if reason not in st.session_state.setdefault("passed over", set()):
        st.session_state["passed over"].add(reason)
        st.text(f"Passed over: {reason}")


def _path_of(folder: Path, name: str) -> Path | None:
    return next((path for path in (folder / name, folder / "evaluation" / name) if path.exists()), None)


def _sweep_of(folder: Path) -> Path | None:
    """The sweep that the folder is, or that it is a run of."""
    for path in (folder, *folder.parents[:2]):
        if (path / "improvement.csv").exists():
            return path
        runs = [path / row["run"] for row in result(path, "results.csv") if "run" in row and "group" in row]
        if (path / SWEEP_MARK).exists() or ((path / "summary.csv").exists() and (path == folder or folder in runs)):
            return path
    return None


def _facts(run: Path) -> RunFacts:
    return _read_run(str(run), [path.stat().st_mtime_ns for path in sorted(run.glob("state*.pt"))])


@st.cache_data(show_spinner=False, max_entries=2000)
def _read_run(run: str, saved_at: list[int]) -> RunFacts:
    return read_run(Path(run))


if __name__ == "__main__":
    main()
