"""Everyone against everyone: the tables, and who is ahead."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from arena.games import Host
from arena.judge import plots, ranking, tournament
from arena.judge.measure import Measure
from arena.judge.tournament import Entry, Tournament
from arena.judge.verdict import verdict_in_words
from arena.play.decisions import small_tree_of
from arena.play.matches import CUT_OFF, match_opening
from arena.tools.evaluate.report import Report, with_interval

MOST_VERDICTS = 5


def round_robin(args: Any, host: Host, entries: list[Entry], report: Report, deadline: float) -> None:
    spec, opening = host.spec, match_opening(host.spec)
    if opening[1]:
        print(f"For variety, games open with {opening[0]} to {opening[1]} random moves.")
    last_game = deadline - min(6, args.max_seconds / 4)
    held = tournament.hold(host, entries, args.games, args.seed, last_game, print, small_tree_of(spec))
    report.finished = held.is_whole
    for name in (entry.name for entry in entries if not any(entry is kept for kept in held.entries)):
        print(f"{name} finished no game in the time allowed, and is left out. Raise --max-seconds.")
    entries = list(held.entries)
    for (i, j), record in held.records.items():
        if i <= j and record.cut and spec.ends:
            print(f"{entries[i].name} and {entries[j].name}: {record.cut} of {record.games} games were {CUT_OFF}.")
    if any(record.evidence < record.games / 4 for record in held.records.values() if not record.exact):
        print("Most games repeat, and a repeat counts once, so intervals are wide.")
    by_role = tournament.returns_by_role(held, spec.roles)
    if spec.competitive:
        _report_ranking(args, host, held, report, deadline)
    else:
        _report_cross_play(held, report)
        by_role.sort(key=lambda row: (row["role"], -row["return"]))
    wanted = not spec.competitive or (len(set(spec.roles)) > 1 and not spec.win_or_lose)
    shown = {"player": "{player}", "role": "{role}", "return": "{return:.4g} ({low:.4g} to {high:.4g})"}
    report.table("returns", by_role, shown if wanted else None)
    if spec.competitive and (len(entries) == 2 or not entries[0].line):
        print()
        for other in range(1, min(len(entries), 1 + MOST_VERDICTS)):
            if met := held.records.get((0, other)):
                print(*verdict_in_words(spec, entries[0].name, entries[other].name, met), sep="\n")


def _report_cross_play(held: Tournament, report: Report) -> None:
    names, table = [entry.name for entry in held.entries], tournament.returns_table(held)
    rows = [
        {"player": names[i], "opponent": names[j]}
        | dict(zip(("return", "return_low", "return_high"), table[i, j], strict=True))
        for i, j in np.argwhere(~np.isnan(table[..., 0]))
    ]
    report.table("cross_play", rows)
    report.figure("cross_play", plots.heat_map(names, table, returns=True))


def _report_ranking(args: Any, host: Host, held: Tournament, report: Report, deadline: float) -> None:
    measure, ranked = ranking.rank(host, held, args.seed, deadline - 2)
    names, by, cells = [entry.name for entry in held.entries], measure.name, []
    for (i, j), record in held.records.items():
        cell: dict[str, Any] = {"player": names[i], "opponent": names[j]}
        cell |= dict(zip(("score", "low", "high"), Measure("score").estimate(record), strict=True))
        cell |= {"distinct_games": record.distinct, "exact": record.exact, "cut_off": record.cut}
        cell |= measure.estimate(record).columns("return") if measure.in_returns else {}
        for alone in record.alone[:1]:
            cell |= alone.gain.columns("alone_return") | alone.firsts.columns("alone_first_places")
        cells.append(cell)
    report.table("win_rates", cells)

    weight = "return_nash_weight" if measure.in_returns else "nash_weight"
    shown = {
        "player": "{player}",
        by: "{exploitability:.4f}" if measure.exact else with_interval(by, ".0f" if by == "elo" else ".3f"),
    }
    shown |= {name: with_interval(name, ".3f") for name in ("return" if measure.in_returns else "score",)}
    shown |= {weight: with_interval(weight, ".2f")} if len(names) > 2 else {}
    report.table("ratings", ranked, shown)
    print("\n" + ranking.best_in_words(ranked, {entry.name: entry.source for entry in held.entries}))

    in_order = sorted(ranked, key=lambda row: row["order"])
    nash = np.array([ranking.estimate_in(row, weight) for row in in_order])
    report.figure("win_rates", plots.heat_map(names, measure.grid(held.records, len(names)), measure.in_returns, nash))
    bars = {row["player"]: ranking.estimate_in(row, by) for row in ranked}
    report.figure(by, plots.intervals({measure.words + " (95% interval)" * (not measure.exact): bars}))
    clearly_beats = ranking.clear_wins(measure, held.records, len(names), len(names) - 1)
    figures = np.array([row[by] for row in in_order])
    better = measure.clearly_better(figures[:, None], figures) if measure.exact else clearly_beats
    _tell_trend(held.entries, clearly_beats, report, better)


def _tell_trend(entries: Sequence[Entry], clearly_beats: np.ndarray, report: Report, better: np.ndarray) -> None:
    """Progress is judged by `better`, which may be known more surely than by who beats whom."""
    upsets, cycles = tournament.upsets(entries, better), ranking.cycles(clearly_beats)
    pairs = itertools.product(enumerate(entries), repeat=2)
    if steps := [(i, j) for (i, a), (j, b) in pairs if a.line == b.line and a.timesteps > b.timesteps]:
        gains = sum(bool(better[pair]) for pair in steps)
        last, first = max(steps, key=lambda pair: entries[pair[0]].timesteps - entries[pair[1]].timesteps)
        if upsets:
            trend = "improved, but not steadily" if better[last, first] else "did not improve steadily"
        elif better[last, first]:
            trend = "improved steadily" if 2 * gains > len(steps) else "improved, and then changed little"
        else:
            trend = "shows little clear gain"
        counts = f"the later is clearly better in {gains} and worse in {len(upsets)}"
        print(f"Training {trend}: of {len(steps)} pairs, {counts}.")
    circles = [("cycle", (*cycle, cycle[0])) for cycle in cycles]
    findings = [*(("beats a later snapshot", pair) for pair in upsets), *circles]
    rows = [{"finding": kind, "players": " > ".join(entries[index].name for index in who)} for kind, who in findings]
    report.table("findings", rows, columns=("finding", "players"))
    for row in rows[: min(len(upsets), 5)] + rows[len(upsets) :][:5]:
        print(f"  {row['finding']}: {row['players']}")
    if len(entries) > 2:
        print(f"Cycles of three clear wins: {len(cycles)}.")
