"""Let a player take every seat, and report how the game goes: who wins, how long it lasts and what is worth doing.

With --vary, variants of the rules stand side by side, each after a short further training on it.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from tyro.conf import Positional

from arena import stops
from arena.common.config import parse_tool, report_unused, to_flags
from arena.common.statistics import Estimate, mean_interval, share_interval, wilson
from arena.common.values import coerce
from arena.errors import RunError, UserError
from arena.games import GameSpec, Host
from arena.games.display import Display
from arena.games.examining.probe import examine
from arena.games.text import listed
from arena.games.traits import flagged, overrides_in
from arena.judge import plots
from arena.judge.habits import Choice, Observed, first_places, leader
from arena.judge.tables import aligned
from arena.play.loading import anchored_player, is_trained, path_of
from arena.play.matches import match_opening
from arena.run import setting
from arena.run.machine import tune_process
from arena.tools._files import ResultFolder
from arena.tools._players import Entry, GameArgs, find_game, load_entries
from arena.tools._results import is_run
from arena.tools._scripts import check_settings, train_quietly
from arena.tools.evaluate.probes import fresh_folder
from arena.tools.evaluate.report import Report

MOST_SHOWN = 24  # values of one part, on the screen and in the picture; the table has them all
Figures = dict[tuple[str, str], Estimate]  # by what is measured, and of whom or what


@dataclass(kw_only=True)
class Args(GameArgs):
    player: Positional[str]
    """a run, a snapshot, nash:RUN, random, mcts:200, bot or file.py:function"""
    games: int = setting(1000, at_least=2, at_most=10**7)
    """for each variant"""
    vary: str | None = None
    """KEY=A,B: values to compare for one of the game's arguments"""
    train_seconds: float = setting(30, at_least=0)
    """of further training on each variant; 0 judges them all with the player as it is"""
    opening_moves: int | None = setting(None, at_least=0, at_most=32)  # type: ignore[assignment]
    """each game opens with up to this many random moves; by default a few, in open games that always start alike"""
    max_seconds: float = setting(300, above=0)
    """for each variant's games; fewer are played if they would take longer"""
    out: str | None = None
    """the folder for the tables and pictures; by default RUN/report"""


@dataclass
class Variant:
    """What its games showed."""

    figures: dict[str, Figures]  # by table
    choices: list[Choice]
    lengths: np.ndarray


def variants_of(vary: str) -> dict[str, dict[str, Any]]:
    """The game's arguments for each, by its name."""
    key, equals, values = vary.partition("=")
    try:
        given = coerce(f"{{values: [{values}]}}", dict[str, Any])["values"]
    except (ValueError, UserError):
        given = []
    variants = {f"{key.strip()}={value}": {key.strip(): value} for value in given}
    if not (key.strip() and equals and len(variants) == len(given) > 1):
        raise UserError(f"--vary is {vary!r}. Give one of the game's arguments and different values, as in size=5,7.")
    return variants


def fitted(args: Args, spec: GameSpec, entry: Entry, name: str, kwargs: dict[str, Any], folder: Path) -> str:
    """The run of a player that has trained on this variant."""
    settings: dict[str, Any] = {"env_id": spec.env_id, "env_kwargs": spec.env_kwargs | kwargs, "seed": args.seed}
    settings |= flagged(spec) | {"max_seconds": args.train_seconds}
    if network := args.network or entry.agents[0].design.network:
        settings["network"] = network
    start = {"init_from": str(path_of(args.player))}  # for a mixture, its run
    (answer,) = check_settings("ppo_selfplay", [settings | start])
    if "error" in answer:
        print(f"The player's weights do not fit {name}, so a new one trains for it, and may be weak. {answer['error']}")
    else:
        settings |= start
    print(f"Training on {name} for {args.train_seconds:g} s, in {folder}", flush=True)
    train_quietly(to_flags(settings | {"run_dir": folder}))
    return str(folder)


def has_rivals(spec: GameSpec) -> bool:
    return spec.competitive and any(spec.teams)


def results_of(spec: GameSpec, seats: list[str], returns: np.ndarray) -> Figures:
    """From [game, seat]. Teams that come first together divide the win."""
    figures = {("return", seat): mean_interval(own) for seat, own in zip(seats, returns.T, strict=True)}
    if has_rivals(spec):
        first = first_places(spec, returns)
        shares = (first / first.sum(1, keepdims=True)).mean(0)
        for seat, team in zip(seats, spec.teams, strict=True):
            figures["share of wins", seat] = share_interval(shares[team], len(first))
        figures["drawn", "games"] = share_interval(first.all(1).mean(), len(first))
    return figures


def observe(args: Args, spec: GameSpec, entry: Entry, name: str) -> Variant:
    """Play its games, and say what stands out."""
    opening = match_opening(spec) if args.opening_moves is None else (0, args.opening_moves)
    with Host(spec, 64, 0) as host:
        observed = Observed(entry.player, Display(spec))
        played = observed.play(host, args.games, args.seed, opening, time.monotonic() + args.max_seconds)
    returns, seats = played.returns[played.finished], observed.display.seats
    if len(returns) < 2 and stops.wanted():
        raise stops.Stopped(stops.requests.number)
    if len(returns) < 2:
        raise RunError("There was no time for two games. Raise --max-seconds.")
    opened = f", each opened by {opening[0]} to {opening[1]} random moves" * bool(opening[1])
    print(f"\n{name}: {len(returns):,} games{opened}; {len(set(played.lines[played.finished])):,} went differently.")

    if has_rivals(spec) and (ahead := leader(spec, returns)):
        team = " and ".join(seat for seat, own in zip(seats, spec.teams, strict=True) if own == ahead[0])
        print(f"Ahead: {team}, by {ahead[1]:.3g} in returns.")
    elif has_rivals(spec):
        print("No seat is clearly ahead.")
    choices = observed.choices()
    never = defaultdict(list)
    for one in choices:
        if one.share.high < one.at_random / 10:
            never[one.part].append(one.value)
    for part, values in never.items():
        print(f"Almost never chosen, as the {part}: {listed(values)}.")
    figures = {
        "seats": results_of(spec, seats, returns),
        "lengths": {("length", "in steps"): mean_interval(observed.lengths)},
        "choices": {(one.part, one.value): one.share for one in choices},
        "stats": {(stat, "mean"): mean_interval(numbers) for stat, numbers in observed.stats.items()},
    }
    return Variant(figures, choices, np.array(observed.lengths))


def shown_values(variants: dict[str, Variant]) -> set[tuple[str, str]]:
    """Of each part, those that were most often legal."""
    legal: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for one in (one for variant in variants.values() for one in variant.choices):
        legal[one.part][one.value] += one.legal
    return {(part, value) for part, own in legal.items() for value in sorted(own, key=lambda at: -own[at])[:MOST_SHOWN]}


def write(report: Report, table: str, variants: dict[str, Variant]) -> None:
    """One table, on the screen, as a file and as a picture."""
    figures = {name: variant.figures[table] for name, variant in variants.items()}
    rows = [
        {"variant": name, "measure": measure, "of": whom, **estimate.columns("value")}
        for name, own in figures.items()
        for (measure, whom), estimate in own.items()
    ]
    keys = list(dict.fromkeys(key for own in figures.values() for key in own))
    if not keys:
        return
    if table == "choices":
        for row, one in zip(rows, (one for variant in variants.values() for one in variant.choices), strict=True):
            row |= {"legal": one.legal, "at_random": one.at_random}
        shown, count = shown_values(variants), len(keys)
        keys = [key for key in keys if key in shown]
        print(
            "\nHow often a value is chosen when it is legal" + f" ({len(keys)} of {count:,})" * (len(keys) < count),
            end="",
        )
    report.table(table, rows)
    lines, charts = [], defaultdict[str, dict[str, Estimate]](dict)
    for measure, whom in keys:
        found = {name: own[measure, whom] for name, own in figures.items() if (measure, whom) in own}
        differ = any(one.leads(other) for one in found.values() for other in found.values())
        cells = [f"{found[name]:.3g}" if name in found else "-" for name in figures]
        lines.append([measure, whom, *cells, "differ" * differ])
        title = f"{measure}: share chosen when legal" if table == "choices" else measure
        charts[title] |= {f"{whom}, {name}" if len(figures) > 1 else whom: one for name, one in found.items()}
    print("\n" + aligned([table, "", *(figures if len(figures) > 1 else [""]), ""], lines))
    report.figure(table, ended_by(variants) if table == "lengths" else plots.intervals(charts))


def ended_by(variants: dict[str, Variant]) -> Any:
    lines = {}
    for name, variant in variants.items():
        lengths, counts = np.unique(variant.lengths, return_counts=True)
        shares = counts.cumsum() / counts.sum()
        lines[name] = np.transpose([lengths, shares, *wilson(shares, counts.sum())])
    return plots.curves(lines, "length, in steps", "share of games that have ended")


def main(argv: Sequence[str]) -> None:
    args = parse_tool(Args, argv, "report", __doc__)
    wanted = variants_of(args.vary) if args.vary is not None else {}
    trains = bool(wanted and args.train_seconds and is_trained(args.player))
    unused = {} if wanted and is_trained(args.player) else {"train_seconds": "there is no --vary, or nothing to train"}
    if not is_trained(args.player):
        unused |= dict.fromkeys(["simulations", "think_seconds", "sample", "network"], "the player is no trained one")
    report_unused(Args, argv, unused)
    spec = find_game(args, [args.player], ["report", *argv])
    for kwargs in wanted.values():  # so that a value which the game refuses costs no training
        examine(spec.env_id, spec.env_kwargs | kwargs, flags=overrides_in(args))
    usual = Path(args.player) / "report" if is_run(Path(args.player)) else fresh_folder(Path("runs"), "report")
    results = ResultFolder(Path(args.out or usual), ["report"], "--out")
    asked = "games seed simulations think_seconds sample vary train_seconds opening_moves".split()
    settings = {name: getattr(args, name) for name in asked} | {"traits": overrides_in(args)}
    entries = load_entries(args, [args.player], spec)
    report = Report(results, spec, entries, [anchored_player(args.player)], settings)

    tune_process(1, args.seed)
    with stops.noting(np.inf), report.question("report"):
        variants = {} if wanted else {entries[0].name: observe(args, spec, entries[0], entries[0].name)}
        for number, (name, kwargs) in enumerate(wanted.items()):
            folder = fresh_folder(results.path, f"variant_{number}")
            player = fitted(args, spec, entries[0], name, kwargs, folder) if trains else args.player
            own = replace(args, env_id=spec.env_id, env_kwargs=spec.env_kwargs | kwargs)
            game = find_game(own, [player], ["report", *argv])
            variants[name] = observe(args, game, load_entries(own, [player], game)[0], name)
        report.finished = all(len(variant.lengths) == args.games for variant in variants.values())
        for table in ("seats", "lengths", "choices", "stats"):
            write(report, table, variants)
    print("\nThis is the game as this player plays it, and a stronger one may play it otherwise.")
    print(f"Intervals are at 95%. The tables and pictures are in {results.path}")
