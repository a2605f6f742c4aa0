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
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from arena.errors import UserError
from arena.judge import plots
from arena.judge.anchors import usual_search
from arena.judge.measure import Measure
from arena.play.loading import is_trained
from arena.tools._results import RunFacts, is_run, python_command, read_run, read_table, run_of, stale_runs
from arena.tools._scripts import script_command
from arena.tools.sweep.comparison import summary_figure
from arena.tools.sweep.curves import curves_figure

MARKS = ("args.yaml", "summary.csv", "improvement.csv", "ratings.csv", "cross_play.csv", "mcts_budgets.csv")
SURE = 0.9  # the share of resamples in which a clear best comes first


def find_folders(roots: list[str]) -> list[Path]:
    """Runs, sweeps and evaluations. A run's own evaluation is shown with the run."""
    found = {path.parent for root in roots for mark in MARKS for path in Path(root).rglob(mark)}
    runs = set(filter(is_run, found))
    return sorted(folder for folder in found if runs.isdisjoint(folder.parents))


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
    if summary := [] if is_run(folder) else result(folder, "summary.csv"):
        return _best_setting(folder, summary)
    ratings = result(folder, "ratings.csv")
    if ratings and not (_mark_if_stale(folder, ratings) and is_run(folder)):
        return _best_in_evaluation(folder, ratings)
    if not is_run(folder):
        return _table(result(folder, "returns.csv") or result(folder, "mcts_strength.csv"))
    facts = _facts(folder)
    _headline("Best so far", str(facts.newest.relative_to(folder)), "It is the newest of the best-rated member.")
    for measure, curve in facts.curves.items():
        st.text(f"{measure.replace('_', ' ').capitalize()}: {curve[max(curve)]:.3g}, at {max(curve):,} timesteps.")
    _offer_play(str(folder), facts)
    if returns := result(folder, "returns.csv") if not facts.spec.competitive else []:
        _mark_if_stale(folder, returns)
        _table(returns)
    elif not ratings:
        st.info("How sure that is: not at all, until it has met the earlier snapshots. This compares them:")
        _offer(*_evaluate(folder))


def win_rates(folder: Path) -> None:
    ratings = result(folder, "ratings.csv")
    cells = result(folder, "win_rates.csv" if ratings else "cross_play.csv")
    if not cells:
        return missing("table of results", *_evaluate(folder)) if is_run(folder) else None
    _mark_if_stale(folder, ratings or cells)
    in_order = sorted(ratings, key=lambda row: int(row["order"]))
    names = list(dict.fromkeys(row["player"] for row in in_order or cells))
    table, in_returns = np.full((len(names),) * 2, np.nan), "return" in cells[0]
    for cell in cells:
        place = names.index(cell["player"]), names.index(cell["opponent"])
        table[place] = float(cell["return" if in_returns else "score"])
    nash = np.array([float(row.get("return_nash_weight", row["nash_weight"])) for row in in_order]) if ratings else None
    st.pyplot(plots.heat_map(names, table, nash, in_returns))
    _table(ratings or result(folder, "returns.csv"))


@st.cache_data(show_spinner=False)
def rating_curves(files: list[tuple[str, int]]) -> dict[str, np.ndarray]:
    """The files' sizes are part of the key, so a run that is still training is read again."""
    points: dict[str, list[tuple[int, float]]] = {}
    for path, _ in files:
        events = list(LegacyEventFileLoader(path).Load())
        if not events:
            _pass_over(f"{path} is damaged, or is not a TensorBoard file.")
        for event in events:
            for value in event.summary.value:
                if value.tag.startswith("rating/"):
                    points.setdefault(value.tag.removeprefix("rating/"), []).append((event.step, value.simple_value))
    return {name: np.array(curve) for name, curve in sorted(points.items())}


def ratings_over_time(folder: Path) -> None:
    facts = _facts(folder) if is_run(folder) else None
    if facts:
        if curves := rating_curves([(str(path), path.stat().st_size) for path in sorted(folder.glob("events.out.*"))]):
            st.pyplot(
                plots.curves(curves, "timesteps", "rating in the run" if facts.spec.competitive else "mean return")
            )
        else:
            st.info("This run has not been rated yet. Let it train for longer.")
    lines: dict[str, list[list[float]]] = {}
    ratings = [row for row in result(folder, "ratings.csv") if row["history"]]
    for row in ratings:
        by = row.get("ranked_by", "elo")
        point = [row["timesteps"], *(row.get(by + end, row[by]) for end in ("", "_low", "_high"))]
        lines.setdefault(row["history"], []).append(list(map(float, point)))
    if lines:
        _mark_if_stale(folder, ratings)
        st.pyplot(
            plots.curves({k: np.array(v) for k, v in lines.items()}, "timesteps", f"snapshots' {Measure(by).words}")
        )
    elif facts and facts.spec.competitive:
        missing("comparison of its snapshots", *_evaluate(folder))


def search_strength(folder: Path) -> None:
    if not (log := result(folder, "mcts_budgets.csv")):
        return missing("match against UCT", *_evaluate(folder), "--mcts-strength") if is_run(folder) else None
    _mark_if_stale(folder, log, "--mcts-strength")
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
        st.pyplot(plots.intervals(names, {"": chances}, "probability of improvement (95% bootstrap interval)"))
        st.caption("Games needed to reach the target; empty where it was not reached.")
        _table(result(sweep, "games_to_target.csv"))
    elif summary := result(sweep, "summary.csv"):
        st.pyplot(summary_figure(summary))
        if learning := result(sweep, "curves.csv"):
            st.pyplot(curves_figure(learning))
        _table(summary)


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
    view = st.sidebar.radio("View", _views_of(folder))
    st.header(view)
    st.text(str(folder))
    try:
        VIEWS[view](folder)
    except (OSError, ValueError, KeyError, UserError) as error:
        st.warning("The results here do not fit together. Run the command that wrote them again.")
        st.text(f"{type(error).__name__}: {error}")


def _choose(folders: list[Path]) -> Path:
    """The choice is kept apart from the widget, which starts afresh when a new folder changes its options."""
    shared = Path(os.path.commonpath([folder.parent for folder in folders]))
    labels = plots.shortened([str(folder.relative_to(shared)) for folder in folders], 32)
    newest = max(folders, key=lambda folder: folder.stat().st_mtime)
    if st.session_state.get("folder") not in folders:
        st.session_state["folder"] = newest
    key, by_label = "|".join(labels), dict(zip(labels, folders, strict=True))

    def remember() -> None:
        st.session_state["folder"] = by_label[st.session_state[key]]

    st.sidebar.selectbox("Run or sweep", labels, folders.index(st.session_state["folder"]), key=key, on_change=remember)
    return st.session_state["folder"]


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
        return any([result(folder, mark) for mark in MARKS[1:]])
    try:
        _facts(folder)
    except UserError as damage:
        _pass_over(str(damage))
        return False
    return True


def _best_in_evaluation(folder: Path, ratings: list[dict[str, str]]) -> None:
    best, by = ratings[0], ratings[0].get("ranked_by", "elo")
    sure = f"Its interval runs from {float(best['elo_low']):.0f} to {float(best['elo_high']):.0f}."
    if Measure(by).exact:
        sure = "That figure is exact, so the order is certain."
    elif "chance_best" in best:
        chance, rival = float(best["chance_best"]), max(ratings[1:], key=lambda row: float(row["chance_best"]))
        sure = f"It comes first in {chance:.0%} of resamples of the games"
        sure += (
            ": a clear lead." if chance >= SURE else f", and {rival['player']} in {float(rival['chance_best']):.0%}."
        )
    _headline(
        "Best", best["player"], f"Of {len(ratings)} players, by {Measure(by).words}: {float(best[by]):.4g}. {sure}"
    )
    source = Path(best["source"])
    if is_run(folder) and "pool" in source.parts:  # the run may have moved since
        source = folder.joinpath(*source.parts[-4:])
    if (run := run_of(source)) and is_trained(best["source"]) and source.exists():
        _offer_play(str(source.resolve()), _facts(run))
    _table(ratings)


def _best_setting(folder: Path, summary: list[dict[str, str]]) -> None:
    best, kind = summary[0], "iqm" if "iqm" in summary[0] else "best"
    sure = "There are too few seeds to say how sure that is."
    if best[f"{kind}_low"]:
        sure = f"Its 95% interval runs from {float(best[f'{kind}_low']):.3g} to {float(best[f'{kind}_high']):.3g}."
    by = best.get("ranked_by", best["measure"]).replace("_", " ")
    _headline("Best setting", best["group"], f"By {by}: {float(best[kind]):.3g}, over {best['seeds']} seeds. {sure}")
    if "best_run" in best and is_run(run := folder / best["best_run"]):
        _offer_play(str(run), _facts(run))
    _table(summary)


def _headline(title: str, name: str, sure: str) -> None:
    with st.container(border=True):
        st.text(f"{title}: {name}")
        st.text(sure)


def _offer_play(player: str, facts: RunFacts) -> None:
    by_hand = facts.spec.turn_based and facts.spec.layout.discrete
    st.caption("This plays it:" if by_hand else "This records a game of it against itself, as game.gif:")
    _offer("-m", "arena", "play", *[player] * (1 if by_hand else 2), *facts.flags)


def _offer(*command: Any) -> None:
    st.code(python_command(*command), language=None, wrap_lines=True)


def _evaluate(run: Path) -> list[Any]:
    return ["-m", "arena", "evaluate", run, *_facts(run).flags]


def _mark_if_stale(folder: Path, rows: list[dict[str, str]], *flags: str) -> bool:
    if sentences := stale_runs(folder, rows):
        st.warning("This evaluation is stale." + " This renews it:" * is_run(folder))
        if is_run(folder):
            _offer(*_evaluate(folder), *flags)
        st.text("\n".join(sentences))
    return bool(sentences)


def _table(rows: list[dict[str, str]]) -> None:
    """Numbers are shown, and so sorted, as numbers."""
    frame = pd.DataFrame(rows).drop(
        columns=["order", "ranked_by", "source", "history", "run_timesteps"], errors="ignore"
    )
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
        if (path / "summary.csv").exists() and (path == folder or folder in runs):
            return path
    return None


def _facts(run: Path) -> RunFacts:
    return _read_run(str(run), [path.stat().st_mtime_ns for path in sorted(run.glob("state*.pt"))])


@st.cache_data(show_spinner=False, max_entries=2000)
def _read_run(run: str, saved_at: list[int]) -> RunFacts:
    return read_run(Path(run))


if __name__ == "__main__":
    main()
