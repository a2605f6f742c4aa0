"""Play everyone against everyone and rank them. Given one run, the players are a spread of its history.

A player is a run, a snapshot, nash:RUN, random, mcts:200, bot, or your own file.py:function.
--attack, --exploitability, --mcts-strength and --background ask another question instead, about each player in turn.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tyro.conf import Positional

from arena import stops
from arena.common.config import parse_tool, report_unused
from arena.common.processes import usable_cores
from arena.errors import UserError
from arena.games import Host
from arena.games.traits import overrides_in
from arena.judge import plots
from arena.play import is_trained
from arena.play.loading import anchored_player, spec_of
from arena.run import setting
from arena.run.machine import tune_process
from arena.search.uct import MAX_SIMULATIONS, check_copyable
from arena.tools._files import ResultFolder
from arena.tools._players import Entry, GameArgs, find_game, load_entries, load_history, readable
from arena.tools._results import is_run
from arena.tools.evaluate import probes
from arena.tools.evaluate.attack import Attack
from arena.tools.evaluate.report import Report, usual_folder, with_interval
from arena.tools.evaluate.round_robin import round_robin

CHEAP_STEP = 2e-4  # seconds


@dataclass
class Args(GameArgs):
    players: Positional[tuple[str, ...]]
    """who plays"""
    games: int = setting(200, at_least=1, at_most=10**7)
    """games for each pair, or at each budget of search"""
    snapshots: int = setting(12, at_least=1, at_most=1000)
    """how many to take from a lone run's history"""
    out: str | None = None
    """where results go; by default RUN/evaluation for a lone run, else a new folder under runs/"""
    max_seconds: float = setting(600, above=0)
    """play fewer games rather than take longer than this"""
    num_workers: int | None = setting(None, at_least=0, at_most=1024)
    """processes that step Python games; by default all cores for a slow game"""
    mcts_strength: bool = False
    """find the least budget at which plain UCT scores --threshold against the player"""
    threshold: float = setting(0.8, between=(0, 1))
    """that score"""
    mcts_cap: int = setting(20_000, at_least=1)
    """the largest budget to try"""
    exploitability: bool = False
    """measure what a best response gains: exactly on small OpenSpiel games, elsewhere by training one"""
    attack: bool = False
    """train a fresh best response in any game, and show its score from varied openings and a game that it won"""
    exploiter_seconds: float = setting(60, above=0)
    """how long a best response trains"""
    background: tuple[str, ...] = ()
    """co-players to measure each player's return among"""
    focal_seats: int = setting(1, at_least=1)
    """how many seats the player has among them"""


def mix_in(
    args: Args, host: Host, entries: list[Entry], background: list[Entry], report: Report, deadline: float
) -> None:
    share = (deadline - time.monotonic()) / len(entries)
    mixed = [entry.player for entry in background], args.focal_seats, args.games, args.seed
    rows = [probes.among_strangers(host, entry, *mixed, time.monotonic() + share) for entry in entries]
    report.finished = all(row["games"] == args.games for row in rows)
    shown = {key: with_interval(key, ".4g") for key in ("focal", "background", "equality")}
    report.table("background", rows, {"player": "{player}"} | shown)


def exploit(args: Args, host: Host, entries: list[Entry], report: Report, deadline: float) -> None:
    """--exploitability and --attack, which share each player's response."""
    seconds = min(args.exploiter_seconds, max(0.7 * (deadline - time.monotonic()) / len(entries) - 5, 1))
    if is_cut := seconds < args.exploiter_seconds and (args.attack or not host.spec.small_tree):
        print(f"Each best response gets {seconds:.0f} s, not {args.exploiter_seconds:g}, to fit --max-seconds.")
    settings = {"max_seconds": seconds, "seed": args.seed} | ({"network": args.network} if args.network else {})
    folders = (probes.fresh_folder(report.results.path, f"response_{number}") for number in range(len(entries)))
    attacks = [Attack(host, entry, next(folders), settings, args.games) for entry in entries]
    score = {"response_score": with_interval("response_score", ".3f")}
    if args.exploitability:
        with report.question("exploitability", seconds=args.exploiter_seconds):
            report.finished = not is_cut
            shown = {"exploitability": "{exploitability:.4f} ({low:.4f} to {high:.4f})", "method": "{method}"}
            rows = [attack.exploitability() for attack in attacks]
            report.table("exploitability", rows, {"player": "{player}"} | shown | score)
    if args.attack:
        with report.question("attack", seconds=args.exploiter_seconds):
            report.finished, rows = not is_cut, [attack.result() for attack in attacks]
            shown = {"response_gain": with_interval("response_gain", ".4f")}
            shown |= {name: "{exact_exploitability:.4f}" for row in rows for name in row if name.startswith("exact")}
            report.table("attack", rows, {"player": "{player}"} | score | shown)
            print("\nThe gain is in returns, and is a lower bound on what the player can be exploited for.")
            print(*(attack.a_win() for attack in attacks), sep="\n")


def search_strength(args: Args, host: Host, entries: list[Entry], report: Report, deadline: float) -> None:
    answers, log = [], []
    for index, entry in enumerate(entries):
        own_deadline = time.monotonic() + (deadline - time.monotonic()) / (len(entries) - index)
        measure = probes.uct_measure(host, entry, args.games, args.seed, own_deadline)
        answer, rows = probes.least_budget(measure, args.threshold, args.mcts_cap)
        limit = "the cap" if answer["largest_tried"] == args.mcts_cap else "out of time"
        found = answer["simulations"] or f"more than {answer['largest_tried']} ({limit})"
        interval = f"{answer['low']} to {answer['high']}" if answer["high"] else f"above {answer['low']}"
        about = {"player": entry.name, "threshold": args.threshold}
        answers.append(about | answer | {"result": f"{found}; {interval}"})
        report.finished &= bool(answer["simulations"]) or limit == "the cap"
        log += [about | row for row in rows]
    print(f"\nThe simulations with which UCT scores {args.threshold}, and their interval:", end="")
    report.table("mcts_strength", answers, {"player": "{player}", "result": "{result}"})
    report.table("mcts_budgets", log)
    if log:
        report.figure("mcts_strength", plots.search_curves(log))


def check(args: Args, spec: Any) -> None:
    if args.mcts_strength:
        check_copyable(spec, "--mcts-strength")
        if not spec.competitive or args.mcts_cap > MAX_SIMULATIONS:
            raise UserError(f"--mcts-strength needs a competitive game and an --mcts-cap up to {MAX_SIMULATIONS:,}.")
    if (args.exploitability or args.background) and spec.num_seats == 1:
        raise UserError(f"--exploitability and --background need other seats, and {spec.env_id} has one.")
    if args.search.searches and not (spec.fast or spec.open_spiel):
        if args.num_workers:
            raise UserError("Search copies a Python game in this process, so --num-workers must be 0.")
        args.num_workers = 0
    if args.attack and not spec.competitive:
        raise UserError(f"--attack needs rivals, and {spec.env_id} has none. See --exploitability, or --competitive.")
    if (args.exploitability or args.attack) and args.search.searches:
        raise UserError("--exploitability and --attack judge the bare network. Drop --simulations and --think-seconds.")
    if args.background and args.focal_seats >= spec.num_seats:
        raise UserError(f"--focal-seats is {args.focal_seats}, which leaves the background none of {spec.num_seats}.")


def without_effect(args: Args, spec: Any, of_a_history: bool) -> dict[str, str]:
    unused = {} if of_a_history else {"snapshots": "no lone run's history is ranked"}
    if not args.mcts_strength:
        unused |= dict.fromkeys(["threshold", "mcts_cap"], "there is no --mcts-strength")
    if not (args.exploitability or args.attack):
        unused["exploiter_seconds"] = "there is no --exploitability or --attack"
    if not args.background:
        unused["focal_seats"] = "there is no --background"
    if not any(map(is_trained, [*args.players, *args.background])):
        unused |= dict.fromkeys(["simulations", "think_seconds", "sample", "network"], "no player is a trained one")
    return unused | ({"num_workers": "the game is stepped from a table"} if spec.small_tree else {})


def games_at_once(args: Args, spec: Any, entries: list[Entry]) -> int:
    if spec.layout.frames or spec.num_seats > 16:
        return 8
    only_networks = all(entry.agents for entry in entries) and not args.search.searches
    # Each network is called at each step, however few of the games are its own.
    return 256 if only_networks and len(entries) > 8 and spec.step_seconds < CHEAP_STEP else 64


def main(argv: Sequence[str]) -> None:
    began = time.monotonic()
    args = parse_tool(Args, argv, "evaluate", __doc__)
    if not args.players:
        raise UserError("Name at least one player: python -m arena evaluate RUN")
    args.players = readable(args.players)
    deadline, spec = began + args.max_seconds, find_game(args, [*args.players, *args.background], ["evaluate", *argv])
    check(args, spec)
    first = Path(args.players[0])
    lone_run = len(args.players) == 1 and is_trained(args.players[0]) and is_run(first)
    probing = [name for name in ("attack", "background", "exploitability", "mcts_strength") if getattr(args, name)]
    report_unused(Args, argv, without_effect(args, spec, lone_run and not probing))
    if lone_run and not probing:
        entries = load_history(args, first, args.snapshots, spec)
    else:
        entries = load_entries(args, args.players, spec)
    if len(entries) < 2 and not probing:
        entries += load_entries(args, ["random"], spec)
        entries[-1].name += " (2)" * (len(entries) > 1 and entries[0].name == "random")
    background = load_entries(args, args.background, spec)
    folder = probes.fresh_folder(Path("runs"), "evaluation")
    if lone_run:
        folder = usual_folder(first, spec_of(first), spec)
    results = ResultFolder(Path(args.out or folder), probing or ["round_robin"], "--out")
    settings = {name: getattr(args, name) for name in ("games", "seed", "simulations", "think_seconds", "sample")}
    report = Report(
        results, spec, entries, list(map(anchored_player, args.players)), settings | {"traits": overrides_in(args)}
    )

    tune_process(1, args.seed)
    with (
        stops.noting(deadline + 1),
        Host(spec, games_at_once(args, spec, entries), args.num_workers) as host,
    ):
        if not probing:
            with report.question("round_robin"):
                round_robin(args, host, entries, report, deadline)
        if background:
            with report.question("background", background=[one.place for one in background], focal=args.focal_seats):
                mix_in(args, host, entries, background, report, deadline)
        if args.exploitability or args.attack:
            exploit(args, host, entries, report, deadline)
        if args.mcts_strength:
            with report.question("mcts_strength", threshold=args.threshold, cap=args.mcts_cap):
                search_strength(args, host, entries, report, deadline - min(2, args.max_seconds / 4))
    print(f"\nThe results are in {results.path}")
