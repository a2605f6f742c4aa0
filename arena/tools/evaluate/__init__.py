"""Play everyone against everyone and rank them. Given one run, the players are a spread of its history.

A player is a run, a snapshot, random, mcts:200, bot, or your own file.py:function.
--mcts-strength, --exploitability and --background ask another question instead, about each player in turn.
"""

import itertools
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tyro.conf import Positional

from arena import stops
from arena.common.config import parse_tool, report_unused
from arena.common.processes import usable_cores
from arena.errors import UserError
from arena.games import Host
from arena.judge import plots, ranking, tournament
from arena.judge.measure import Measure
from arena.judge.tables import aligned, write_csv
from arena.play import is_trained
from arena.play.matches import match_opening
from arena.play.players import player_that
from arena.run import setting
from arena.run.logger import add_figure
from arena.run.machine import tune_process
from arena.search.uct import MAX_SIMULATIONS, check_copyable
from arena.tools._players import Entry, GameArgs, find_game, load_entries, load_history, readable
from arena.tools.evaluate import probes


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
    exploiter_seconds: float = setting(60, above=0)
    """how long that training takes"""
    background: tuple[str, ...] = ()
    """co-players to measure each player's return among"""
    focal_seats: int = setting(1, at_least=1)
    """how many seats the player has among them"""


class Report:
    """Writes results to the output folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.pictures: dict[str, Any] = {}
        self._acting: dict[str, str] = {}
        self._trained_to: dict[str, int | None] = {}

    def note_players(self, entries: list[Entry]) -> None:
        """Say how trained players act: now, and in a column of each table."""
        self._acting = {one.name: "argmax" if one.player.deterministic else "sample" for one in entries if one.agents}
        self._trained_to = {entry.name: entry.run_timesteps for entry in entries}
        words = {"argmax": "take their argmax", "sample": "sample their moves"}
        for way, count in Counter(self._acting.values()).items():
            print(f"Trained players that {words[way]}: {count}.")

    def table(self, name: str, rows: list[dict[str, Any]], shown: dict[str, str] | None = None) -> None:
        """Write a CSV file, and print the columns that `shown` gives a format for."""
        about: dict[str, dict[str, Any]] = {"actions": self._acting, "run_timesteps": self._trained_to}
        noted = [row | {column: known.get(row.get("player", "")) for column, known in about.items()} for row in rows]
        write_csv(self.folder / f"{name}.csv", noted)
        if shown:
            cells = [["-" if row.get(k) is None else form.format(**row) for k, form in shown.items()] for row in rows]
            print("\n" + aligned([key.replace("_", " ") for key in shown], cells))

    def figure(self, name: str, figure: Any) -> None:
        plots.save(figure, self.folder / f"{name}.png")
        self.pictures[name] = figure

    def close(self) -> None:
        from torch.utils.tensorboard import SummaryWriter

        if self.pictures:
            with SummaryWriter(str(self.folder)) as writer:
                for name, figure in self.pictures.items():
                    add_figure(writer, f"evaluation/{name}", figure, 0)
        print(f"\nThe results are in {self.folder}")


def round_robin(args: Args, host: Host, entries: list[Entry], report: Report, deadline: float) -> None:
    spec, names, opening = host.spec, [entry.name for entry in entries], match_opening(host.spec)
    if opening[1]:
        print(f"For variety, games open with {opening[0]} to {opening[1]} random moves.")
    elif tournament.lacks_variety(host, entries, args.seed, time.monotonic() + args.max_seconds / 10):
        if args.sample is None and not args.simulations and any(entry.agents for entry in entries):
            print("Most games repeat, so trained players sample their moves for variety. --no-sample prevents that.")
            for entry in entries:
                entry.player = player_that(entry.agents, True) if entry.agents else entry.player
        else:
            print("Most games repeat, and a repeat counts once, so intervals will be wide.")
    report.note_players(entries)
    held = tournament.hold(host, entries, args.games, args.seed, deadline - min(6, args.max_seconds / 4), print)
    by_role = tournament.returns_by_role(held, spec.roles)
    if not spec.competitive:
        table = tournament.returns_table(held)
        rows: list[dict[str, Any]] = [
            {"player": names[i], "opponent": names[j], "return": x} for (i, j), x in np.ndenumerate(table) if x == x
        ]
        report.table("cross_play", rows)
        report.figure("cross_play", plots.heat_map(names, table, returns=True))
        by_role.sort(key=lambda row: (row["role"], -row["return"]))
    else:
        report_ranking(args, host, held, report, deadline)
    wanted = not spec.competitive or spec.num_seats > 2 or (len(set(spec.roles)) > 1 and not spec.win_or_lose)
    shown = {"player": "{player}", "role": "{role}", "return": "{return:.4g} ({low:.4g} to {high:.4g})"}
    report.table("returns", by_role, shown if wanted else None)


def report_ranking(args: Args, host: Host, held: tournament.Tournament, report: Report, deadline: float) -> None:
    measure, ranked = ranking.rank(host, held, args.seed, deadline - 2)
    names, by, cells = [entry.name for entry in held.entries], measure.name, []
    for (i, j), record in held.both_ways().items():
        cell = {"player": names[i], "opponent": names[j], "score": record.score}
        (cell["low"], cell["high"]), cell["distinct_games"] = Measure("score").interval(record), record.distinct
        if measure.in_returns:
            cell["return"], (cell["return_low"], cell["return_high"]) = record.gain, measure.interval(record)
        cells.append(cell)
    report.table("win_rates", cells)

    shown = {"player": "{player}"} | ({by: "{exploitability:.4f}"} if measure.exact else {})
    if measure.in_returns:
        shown |= {
            "worst_return": "{worst_return:.3f}",
            "return": "{return:.3f} ({return_low:.3f} to {return_high:.3f})",
        }
        shown |= {"return_nash_weight": "{return_nash_weight:.2f}", "score": "{score:.3f}"}
    else:
        shown |= {"score": "{score:.3f}", "elo": "{elo:.0f} ({elo_low:.0f} to {elo_high:.0f})"}
        shown |= {"nash_weight": "{nash_weight:.2f}", "nash_average": "{nash_average:.2f}"}
        shown["in_support"] = "{in_support:.0%}"
    report.table("ratings", ranked, shown)
    print(f"\nBest by {measure.words}: {ranked[0]['source']}")
    if not measure.exact:
        print(f"It comes first in {ranked[0]['chance_best']:.0%} of resamples of the games.")

    in_order, best_first = sorted(ranked, key=lambda row: row["order"]), [row["player"] for row in ranked]
    weights = np.array([row["return_nash_weight" if measure.in_returns else "nash_weight"] for row in in_order])
    table = held.table("gain" if measure.in_returns else "score")
    report.figure("win_rates", plots.heat_map(names, table, weights, measure.in_returns))
    bars = np.array([[row.get(by + end, row[by]) for end in ("", "_low", "_high")] for row in ranked])
    report.figure(by, plots.intervals(best_first, {by: bars}, measure.words + " (95% interval)" * (not measure.exact)))
    clearly_beats, figures = ranking.clear_wins(measure, held), np.array([row[by] for row in in_order])
    better = measure.clearly_better(figures[:, None], figures) if measure.exact else clearly_beats
    tell_trend(list(held.entries), clearly_beats, report, better)


def tell_trend(entries: list[Entry], clearly_beats: np.ndarray, report: Report, better: np.ndarray) -> None:
    """Progress is judged by `better`, which may be known more surely than by who beats whom."""
    upsets, cycles = tournament.upsets(entries, better), tournament.cycles(clearly_beats)
    pairs = itertools.product(enumerate(entries), repeat=2)
    if steps := [(i, j) for (i, a), (j, b) in pairs if a.line == b.line and a.timesteps > b.timesteps]:
        gains = sum(bool(better[pair]) for pair in steps)
        verdict = "improved steadily" if 2 * gains > len(steps) else "shows little gain"
        if upsets:
            verdict = "did not improve steadily"
        counts = f"the later is clearly better in {gains} and worse in {len(upsets)}"
        print(f"Training {verdict}: of {len(steps)} pairs, {counts}.")
    circles = [("cycle", (*cycle, cycle[0])) for cycle in cycles]
    findings = [*(("beats a later snapshot", pair) for pair in upsets), *circles]
    rows = [{"finding": kind, "players": " > ".join(entries[index].name for index in who)} for kind, who in findings]
    write_csv(report.folder / "findings.csv", rows, ["finding", "players"])
    for row in rows[: min(len(upsets), 5)] + rows[len(upsets) :][:5]:
        print(f"  {row['finding']}: {row['players']}")
    print(f"Cycles of three clear wins: {len(cycles)}.")


def search_strength(args: Args, host: Host, entries: list[Entry], report: Report, deadline: float) -> None:
    verdicts, log = [], []
    for index, entry in enumerate(entries):
        own_deadline = time.monotonic() + (deadline - time.monotonic()) / (len(entries) - index)
        measure = probes.uct_measure(host, entry, args.games, args.seed, own_deadline)
        verdict, rows = probes.least_budget(measure, args.threshold, args.mcts_cap)
        limit = "the cap" if verdict["largest_tried"] == args.mcts_cap else "out of time"
        found = verdict["simulations"] or f"more than {verdict['largest_tried']} ({limit})"
        interval = f"{verdict['low']} to {verdict['high']}" if verdict["high"] else f"above {verdict['low']}"
        about = {"player": entry.name, "threshold": args.threshold}
        verdicts.append(about | verdict | {"result": f"{found}; {interval}"})
        log += [about | row for row in rows]
    print(f"\nThe simulations with which UCT scores {args.threshold}, and their interval:", end="")
    report.table("mcts_strength", verdicts, {"player": "{player}", "result": "{result}"})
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
    if args.simulations and not (spec.fast or spec.open_spiel):
        if args.num_workers:
            raise UserError("--simulations copies a Python game in this process, so --num-workers must be 0.")
        args.num_workers = 0
    if args.exploitability and args.simulations:
        raise UserError("--exploitability judges the bare network. Drop --simulations.")
    if args.background and args.focal_seats >= spec.num_seats:
        raise UserError(f"--focal-seats is {args.focal_seats}, which leaves the background none of {spec.num_seats}.")


def without_effect(args: Args, spec: Any, of_a_history: bool) -> dict[str, str]:
    unused = {} if of_a_history else {"snapshots": "no lone run's history is ranked"}
    if not args.mcts_strength:
        unused |= dict.fromkeys(["threshold", "mcts_cap"], "there is no --mcts-strength")
    if not args.exploitability:
        unused["exploiter_seconds"] = "there is no --exploitability"
    if not args.background:
        unused["focal_seats"] = "there is no --background"
    if not any(map(is_trained, [*args.players, *args.background])):
        unused |= dict.fromkeys(["simulations", "sample", "network"], "no player is a trained one")
    return unused | ({"num_workers": "the game is stepped from a table"} if spec.small_tree else {})


def main(argv: Sequence[str]) -> None:
    began = time.monotonic()
    args = parse_tool(Args, argv, "evaluate", __doc__)
    if not args.players:
        raise UserError("Name at least one player: python -m arena evaluate RUN")
    args.players = readable(args.players)
    deadline, spec = began + args.max_seconds, find_game(args, [*args.players, *args.background])
    check(args, spec)
    first = Path(args.players[0])
    lone_run = len(args.players) == 1 and is_trained(args.players[0]) and first.is_dir()
    probing = args.mcts_strength or args.exploitability or args.background
    report_unused(Args, argv, without_effect(args, spec, lone_run and not probing))
    if lone_run and not probing:
        entries = load_history(args, first, args.snapshots, spec)
    else:
        entries = load_entries(args, args.players, spec)
    if len(entries) < 2 and not probing:
        entries += load_entries(args, ["random"], spec)
        entries[-1].name += " (2)" * (len(entries) > 1 and entries[0].name == "random")
    background = [entry.player for entry in load_entries(args, args.background, spec)]
    by_default = first / "evaluation" if lone_run else probes.fresh_folder(Path("runs"), "evaluation")
    report = Report(Path(args.out or by_default))
    try:
        report.folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"Cannot make {report.folder}: {error.strerror}. Give a writable folder with --out.") from None

    tune_process(usable_cores() if spec.compiled else 1, args.seed)
    with (
        stops.noting(deadline + 1),
        Host(spec, 8 if spec.layout.frames or spec.num_seats > 16 else 64, args.num_workers) as host,
    ):
        if probing:
            report.note_players(entries)
        else:
            round_robin(args, host, entries, report, deadline)
        if background:
            share = (deadline - time.monotonic()) / len(entries)
            mixed = background, args.focal_seats, args.games, args.seed
            rows = [probes.among_strangers(host, entry, *mixed, time.monotonic() + share) for entry in entries]
            figures = ("focal", "background", "equality")
            shown = {key: f"{{{key}:.4g}} ({{{key}_low:.4g}} to {{{key}_high:.4g}})" for key in figures}
            report.table("background", rows, {"player": "{player}"} | shown)
        if args.exploitability:
            seconds = min(args.exploiter_seconds, max(0.7 * (deadline - time.monotonic()) / len(entries) - 5, 1))
            if seconds < args.exploiter_seconds and not spec.small_tree:
                print(f"Each best response gets {seconds:.0f} s, not {args.exploiter_seconds:g}, to fit --max-seconds.")
            settings = {"max_seconds": seconds, "seed": args.seed} | ({"network": args.network} if args.network else {})
            rows = [
                probes.exploitability(host, entry, probes.fresh_folder(report.folder, "response"), settings, args.games)
                for entry in entries
            ]
            shown = {"player": "{player}", "exploitability": "{exploitability:.4f}", "method": "{method}"}
            report.table("exploitability", rows, shown | {"response_score": "{response_score:.3f}"})
        if args.mcts_strength:
            search_strength(args, host, entries, report, deadline - min(2, args.max_seconds / 4))
    report.close()
