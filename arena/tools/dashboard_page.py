"""The dashboard's page, which Streamlit runs: it finds the folders, and lets a person choose one and a view of it."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import streamlit as st

from arena.errors import UserError
from arena.judge import plots
from arena.tools._files import CONDITIONS, EARLIER
from arena.tools._results import SWEEP_MARK, is_run, python_command
from arena.tools._scripts import script_command
from arena.tools._views import IMPROVEMENT, Folder, open_folder, views_of
from arena_utils import POOL_FOLDER


def find_folders(roots: list[Path]) -> list[Path]:
    """Runs, sweeps and evaluations, each once, behind links too. A run's usual evaluation is shown with the run."""
    found, seen = [], set()
    for root in roots:
        for top, folders, files in os.walk(root, followlinks=True):
            folder = Path(top)
            if folder.resolve() in seen:
                folders.clear()
                continue
            seen.add(folder.resolve())
            if is_run(folder) or {CONDITIONS, SWEEP_MARK, IMPROVEMENT} & set(files):
                found.append(folder)
                passed = (POOL_FOLDER, "evaluation") if is_run(folder) else (EARLIER,)
                folders[:] = [name for name in folders if name not in passed]
            folders.sort(key=lambda name: ((folder / name).is_symlink(), name))
    return sorted(found)


def main() -> None:
    st.set_page_config("Arena self-play")
    roots = [Path(root).resolve() for root in sys.argv[1:]]
    folders: dict[Path, Folder] = {}
    for path in find_folders(roots):
        try:
            folders[path] = open_folder(path)
        except UserError as damage:
            st.text(f"Passed over: {damage}")
    if not (paths := [path for path, folder in folders.items() if views_of(folder)]):
        st.info("There is no run here yet. This makes it:")
        first_run = script_command("ppo_selfplay")[1], "--size-population", "3", "--run-dir", roots[0] / "first"
        st.code(python_command(*first_run), language=None, wrap_lines=True)
        return
    folder = folders[_choose(paths)]
    views = views_of(folder)
    view = _remembered(st.sidebar.radio, "View", "view", {view: view for view in views}, next(iter(views)))
    st.header(view)
    st.text(str(folder.path))
    try:
        views[view](folder)
    except (OSError, ValueError, LookupError, UserError) as error:
        st.warning("The results here do not fit together. Run the command that wrote them again.")
        st.text(f"{type(error).__name__}: {error}")


def _choose(folders: list[Path]) -> Path:
    shared = Path(os.path.commonpath([folder.parent for folder in folders]))
    names = [str(folder.relative_to(shared)) for folder in folders]
    newest = max(folders, key=lambda folder: folder.stat().st_mtime)
    # Above the view, since the sidebar would cut off the end of a long name, which is where a sweep's runs differ.
    labels = dict(zip(map(str, folders), plots.shortened(names, 100), strict=True))
    return Path(_remembered(st.selectbox, "Run or sweep", "folder", labels, str(newest)))


def _remembered(widget: Callable[..., Any], title: str, name: str, labels: dict[str, str], default: str) -> str:
    """The address alone holds the choice, and the widget follows it. So both outlast a reload, and heed Back."""
    if st.query_params.get(name) not in labels:
        st.query_params[name] = default
    st.session_state[name] = chosen = st.query_params[name]

    def remember() -> None:
        st.query_params[name] = st.session_state[name]

    widget(title, list(labels), format_func=labels.get, key=name, on_change=remember)
    return chosen


if __name__ == "__main__":
    main()
