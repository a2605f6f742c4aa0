"""The dashboard's page, which Streamlit runs. Names go only to elements that show plain text, never Markdown."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import streamlit as st
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from arena.common.config import command_line
from arena.judge import plots
from arena.judge.tables import read_csv
from arena.tools.sweep.comparison import summary_figure

MARKS = ("args.yaml", "summary.csv", "improvement.csv", "ratings.csv", "cross_play.csv", "mcts_budgets.csv")


def find_folders(roots: list[str]) -> list[Path]:
    """Runs, sweeps and evaluations. A run's own evaluation is shown with the run."""
    found = {path.parent for root in roots for mark in MARKS for path in Path(root).rglob(mark)}
    runs = {folder for folder in found if (folder / "args.yaml").exists()}
    return sorted(folder for folder in found if runs.isdisjoint(folder.parents))


def result(folder: Path, name: str) -> list[dict[str, str]]:
    paths = [path for path in (folder / name, folder / "evaluation" / name) if path.exists()]
    return read_csv(paths[0]) if paths else []


def missing(what: str, *command: Any) -> None:
    st.info(f"There is no {what} here yet. This makes it:")
    st.code(command_line(["python", *command]), language=None)


def player_in(folder: Path) -> Any:
    return folder if (folder / "args.yaml").exists() else "RUN"


def win_rates(folder: Path) -> None:
    ratings, cells = result(folder, "ratings.csv"), result(folder, "win_rates.csv") or result(folder, "cross_play.csv")
    if not cells:
        return missing("table of results", "-m", "arena", "evaluate", player_in(folder))
    in_order = sorted(ratings, key=lambda row: int(row["order"]))
    names = list(dict.fromkeys(row["player"] for row in in_order or cells))
    table = np.full((len(names),) * 2, np.nan)
    for cell in cells:
        place = names.index(cell["player"]), names.index(cell["opponent"])
        table[place] = float(cell["score" if ratings else "return"])
    nash = np.array([float(row["nash_weight"]) for row in in_order]) if ratings else None
    st.pyplot(plots.heat_map(names, table, nash, returns=not ratings))
    st.dataframe([{k: v for k, v in row.items() if k != "order"} for row in ratings] or result(folder, "returns.csv"))


@st.cache_data(show_spinner=False)
def rating_curves(files: list[tuple[str, int]]) -> dict[str, np.ndarray]:
    """The files' sizes are part of the key, so a run that is still training is read again."""
    points: dict[str, list[tuple[int, float]]] = {}
    for path, _ in files:
        for event in LegacyEventFileLoader(path).Load():
            for value in event.summary.value:
                if value.tag.startswith("rating/"):
                    points.setdefault(value.tag.removeprefix("rating/"), []).append((event.step, value.simple_value))
    return {name: np.array(curve) for name, curve in sorted(points.items())}


def ratings_over_time(folder: Path) -> None:
    if curves := rating_curves([(str(path), path.stat().st_size) for path in sorted(folder.glob("events.out.*"))]):
        st.pyplot(plots.curves(curves, "timesteps", "rating on the run's ladder, or mean return"))
    elif (folder / "args.yaml").exists():
        st.info("This run has not been rated yet. Let it train for longer.")
    lines: dict[str, list[list[float]]] = {}
    for row in result(folder, "ratings.csv"):
        if row["history"]:
            point = [float(row[key]) for key in ("timesteps", "elo", "elo_low", "elo_high")]
            lines.setdefault(row["history"], []).append(point)
    if not lines:
        return missing("Elo of a run's snapshots", "-m", "arena", "evaluate", player_in(folder))
    st.pyplot(plots.curves({k: np.array(v) for k, v in lines.items()}, "timesteps", "Elo among the snapshots"))


def search_strength(folder: Path) -> None:
    if not (log := result(folder, "mcts_budgets.csv")):
        return missing("match against UCT", "-m", "arena", "evaluate", player_in(folder), "--mcts-strength")
    st.pyplot(plots.search_curves(log))
    st.dataframe(result(folder, "mcts_strength.csv"))


def family_tree(folder: Path) -> None:
    if not (lineage := result(folder, "lineage.csv")):
        return missing("family tree", "ppo_pbt.py")
    st.pyplot(plots.family_tree(lineage))
    st.dataframe(lineage)


def across_seeds(folder: Path) -> None:
    nearby = (folder, *folder.parents[:2])
    sweep = next((path for path in nearby if result(path, "summary.csv") or result(path, "improvement.csv")), folder)
    if pairs := result(sweep, "improvement.csv"):
        chances = np.array([[float(row[key]) for key in ("probability", "low", "high")] for row in pairs])
        names = [f"{row['variant']} over {row['over']}" for row in pairs]
        st.pyplot(plots.intervals(names, {"": chances}, "probability of improvement (95% bootstrap interval)"))
        st.caption("Games needed to reach the target; empty where it was not reached.")
        st.dataframe(result(sweep, "games_to_target.csv"))
    elif summary := result(sweep, "summary.csv"):
        st.pyplot(summary_figure(summary))
        st.dataframe(summary)
    else:
        missing("comparison of runs", "-m", "arena", "sweep", "FILE", "--report")


VIEWS: dict[str, Callable[[Path], None]] = {
    "Win rates": win_rates,
    "Ratings over time": ratings_over_time,
    "UCT strength": search_strength,
    "Family tree": family_tree,
    "Across seeds": across_seeds,
}


def main() -> None:
    st.set_page_config("Arena self-play")
    if not (folders := find_folders(sys.argv[1:])):
        return missing("run", "ppo_selfplay.py", "--size-population", "3")
    folder = st.sidebar.selectbox("Run or sweep", folders, format_func=lambda path: "/".join(path.resolve().parts[-3:]))
    view = st.sidebar.radio("View", VIEWS)
    st.header(view)
    st.text(str(folder))
    try:
        VIEWS[view](folder)
    except (OSError, ValueError, KeyError) as error:
        st.warning("A results file here cannot be read. Run the command that wrote it again.")
        st.text(f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    main()
