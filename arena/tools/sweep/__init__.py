"""Run every point of an experiment file, then score all the runs against one panel of opponents.

Run again, it skips finished runs and resumes the others.
"""

import contextlib
import re
import subprocess
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tyro.conf import Positional

from arena import stops
from arena.common.config import command_line, parse_tool, to_flags, to_yaml
from arena.common.processes import usable_cores
from arena.common.rllib import IGNORED, TRANSLATED
from arena.errors import RunError, UserError, did_you_mean
from arena.run import setting, switch
from arena.run.args import LIMITS, MACHINE_ONLY
from arena.tools._results import SWEEP_MARK
from arena.tools._scripts import ask_to_stop, check_settings, script_command, start_script
from arena.tools.sweep.experiments import Point, apply_sizes, name_points, read_with_problems
from arena_utils import ARGS_FILE, load_state, write_whole


@dataclass
class Args:
    file: Positional[str]
    """the experiment file"""
    run_dir: str | None = None
    """where the runs go; by default runs/ and the file's name"""
    dry_run: bool = False
    """check every run and print its command, but start nothing"""
    jobs: int = setting(1, at_least=1)
    """runs at once; they share the cores"""
    index: int | None = None
    """run only this one, counting from 0, for a cluster's job array"""
    report: bool = False
    """only score the runs that are there"""
    games: int = setting(200, at_least=1, at_most=10**7)
    """games between each member and each opponent on the panel; ten times as many in a short game of bluff"""
    nash: bool | None = switch()
    """rank each run by its pool's Nash mixture, not by its best member; by default those with `curriculum: nash`"""


def plan(file: str) -> list[Point]:
    """The distinct runs that a file asks for, each checked by its own script."""
    points, ignored, problems = read_with_problems(file)
    if ignored:
        names = ", ".join(name + " (*)" * matters for name, matters in ignored.items())
        key = ". (*) would have changed learning." if any(ignored.values()) else ""
        print(f"# Ignored, having no counterpart here: {names}{key}")
    for script in dict.fromkeys(point.script for point in points):
        own = [point for point in points if point.script == script]
        problems += _check(script, own)
        if not problems and (sized := [point for point in own if point.sizes]):
            for point in sized:
                apply_sizes(point)
            problems += _check(script, sized)
    if problems:
        problems.sort(key=lambda text: [int(line) for line in re.findall(r", line (\d+): ", text)])
        raise UserError("\n".join([*problems, "No run was started."]))
    distinct: dict[str, Point] = {}
    for point in points:
        distinct.setdefault(to_yaml([point.experiment, point.script, point.resolved], sort_keys=True), point)
    if len(distinct) < len(points):
        print(f"# {len(points) - len(distinct)} of {len(points)} grid points repeat another in all that has an effect.")
    name_points(runs := list(distinct.values()))
    return runs


def _check(script: str, points: list[Point]) -> list[str]:
    """Returns the problems, each once, and says which settings have no effect."""
    problems: dict[str, str] = {}
    notices: Counter[str] = Counter()
    for point, answer in zip(points, check_settings(script, [point.settings for point in points]), strict=True):
        for name, error in answer.get("problems", {}).items():
            if error.startswith("there is no setting"):
                error = f"there is no setting {name}.{did_you_mean(name, [*answer['known'], *TRANSLATED, *IGNORED])}"
            named = [other for other in point.places if re.search(rf"\b{other.replace('_', '[_-]')}\b", error)]
            place = point.places.get(name or next(iter(named), "env_id"))
            problems.setdefault(f"{place}: {error}" if place else error, "" if name else f" (in {point.group})")
        if "error" in answer:
            continue
        notices.update(answer["notices"])
        point.settings = {name: value for name, value in answer["given"].items() if name not in answer["unused"]}
        point.resolved = {name: value for name, value in answer["resolved"].items() if name not in answer["unused"]}
        point.varied = {key: choice for key, choice in point.varied.items() if choice[0] not in answer["unused"]}
    for notice, count in notices.items():
        print(f"# {notice} (at {count} of {len(points)} grid points)")
    return [problem + where for problem, where in problems.items()]


def flags_for(point: Point, run: Path, jobs: int) -> list[str] | None:
    """What starts or resumes the point's run, or None if it has finished."""
    cores = usable_cores() // jobs
    share: dict[str, Any] = {}
    if jobs > 1:
        share["num_threads"] = min(point.resolved["num_threads"], cores)
    if jobs > 1 and "num_workers" in point.resolved:  # a game that is stepped from a table has none
        workers = point.resolved["num_workers"]
        share["num_workers"] = 0 if cores == 1 else cores if workers is None else min(workers, cores)
    actors_follow_cores = "num_actors" in point.resolved and "num_actors" not in point.settings
    if jobs > 1 and actors_follow_cores:
        share["num_actors"] = min(point.resolved["num_actors"], cores)
    if not (run / ARGS_FILE).exists():
        return to_flags(point.settings | share | {"run_dir": str(run)})
    if list(run.glob("state*.pt")):
        state = load_state(run, lambda _: None)[0]
        saved = {name: list(value) if isinstance(value, tuple) else value for name, value in state["args"].items()}
        chosen = (set(point.settings) | set(state["given"])) & set(point.resolved) - {*LIMITS, *MACHINE_ONLY}
        if actors_follow_cores:
            chosen.discard("num_actors")
        if changed := sorted(name for name in chosen if saved.get(name) != point.resolved[name]):
            raise UserError(f"{run} holds a run with another {changed[0]}. Move it, or give another --run-dir.")
        if state["finished"] and all(saved[name] == point.resolved[name] for name in LIMITS):
            return None
    return to_flags({"resume": str(run)} | {name: point.resolved[name] for name in LIMITS} | share)


def run_all(waiting: list[tuple[Point, Path, list[str]]], jobs: int) -> list[str]:
    """Returns the names of the runs that failed."""
    running: dict[subprocess.Popen, tuple[Point, Path]] = {}
    failed = []
    try:
        while waiting or running:
            while waiting and len(running) < jobs:
                point, run, flags = waiting.pop(0)
                log = run.with_name(f"{run.name}.log")
                try:
                    log.parent.mkdir(parents=True, exist_ok=True)
                    with log.open("a") as output:
                        running[start_script(point.script, flags, stdout=output, stderr=output)] = point, log
                except OSError as error:
                    raise UserError(f"Cannot write {log}: {error.strerror}. Give a writable --run-dir.") from None
                print(f"{'Resuming' if '--resume' in flags else 'Starting'} {point.name}", flush=True)
            time.sleep(0.1)
            for process in [process for process in running if process.poll() is not None]:
                point, log = running.pop(process)
                print(f"{'FAILED' if process.returncode else 'Finished'} {point.name} (see {log})", flush=True)
                failed += [point.name] * bool(process.returncode)
    finally:
        with stops.noting():  # each needs a few seconds to save
            for process in running:
                ask_to_stop(process)
            for process in running:
                process.wait()
        if running:
            print("The runs are saved, and the same command resumes the sweep.")
    return failed


def main(argv: Sequence[str]) -> None:
    args = parse_tool(Args, argv, "sweep", __doc__)
    folder = Path(args.run_dir or Path("runs", Path(args.file).stem))
    everything = points = plan(args.file)
    if args.index is not None:
        if args.index not in range(len(points)):
            raise UserError(f"--index is {args.index}, but there are {len(points)} runs: give 0 to {len(points) - 1}.")
        points = [points[args.index]]
    if args.report and args.dry_run:
        raise UserError("--report scores the runs that are there, and --dry-run does nothing. Drop one of them.")
    jobs = min(args.jobs, usable_cores(), len(points))
    if args.jobs > usable_cores():
        print(f"# Running {jobs} at once, since there are {usable_cores()} cores.")

    if not args.dry_run and (folder.is_dir() or not args.report):
        with contextlib.suppress(RunError):  # the tasks of a job array all write it
            write_whole(folder / SWEEP_MARK, str(Path(args.file).resolve()).encode())
    waiting, failed = [], []
    for point in [] if args.report else points:
        try:
            flags = flags_for(point, folder / point.name, jobs)
        except UserError as error:
            print(f"# FAILED {point.name}: {error}")
            failed.append(point.name)
            continue
        if args.dry_run:
            print(f"# {everything.index(point)}: {point.name}" + " (finished)" * (flags is None))
            if flags:
                print(command_line([*script_command(point.script), *flags]))
        elif flags is None:
            print(f"Skipping {point.name}, which has finished")
        else:
            waiting.append((point, folder / point.name, flags))
    failed += run_all(waiting, jobs)
    if args.report or not (args.dry_run or args.index is not None or len(failed) == len(points)):
        from arena.tools.sweep.comparison import report

        report(points, folder, args.games, args.nash)
    if failed:
        raise RunError(f"{len(failed)} of {len(points)} runs failed: {', '.join(failed)}")
