"""List a recorded game's costliest moves, each with a better one and what that would have gained.

A move is judged by what its seat could see, and never by the cards that it could not.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from tyro.conf import Positional

from arena.common.config import parse_tool, report_unused, to_flags
from arena.errors import UserError
from arena.games import Host
from arena.games.adapters.copies import obstacle_to_search
from arena.games.display import Display
from arena.games.traits import overrides_in
from arena.judge.review import Reviewer, as_score, costliest, gain_in_words
from arena.judge.tables import aligned
from arena.play.loading import is_trained
from arena.run import setting
from arena.run.machine import tune_process
from arena.search.budget import Budget
from arena.tools._logs import recorded_game
from arena.tools._players import GameArgs, find_game, load_entries, seat_of
from arena.tools._results import python_command
from arena.tools.play._scene import Scene


@dataclass(kw_only=True)
class Args(GameArgs):
    run: Positional[str]
    """the run or snapshot that judges"""
    log: Positional[str]
    """a log of whole games, as `play --record` writes"""
    game: int | None = setting(None, at_least=1)  # type: ignore[assignment]
    """which of its games, from 1; by default the last"""
    seat: str | None = None
    """whose moves, by name or number, or all; by default the person's, if the log names one"""
    top: int = setting(5, at_least=1)
    """how many moves to list"""
    simulations: int | None = setting(None, at_least=20, at_most=10**6)
    """for each search of a move; by default 400, or 3,000 in compiled rules that hide nothing"""


def main(argv: Sequence[str]) -> None:
    args = parse_tool(Args, argv, "review", __doc__)
    if not is_trained(args.run):
        raise UserError(f"Only a run or a snapshot can judge moves, and {args.run} is neither.")
    unused = {"think_seconds": "each move gets a count of --simulations", "sample": "no move is played"}
    recorded = recorded_game(args.log, args.game)
    spec = find_game(args, [args.run], ["review", *argv], recorded.record)
    if not spec.layout.discrete or spec.layout.frames:
        raise UserError(f"Moves of {spec.env_id} cannot be reviewed: {obstacle_to_search(spec)}.")
    if obstacle := obstacle_to_search(spec):
        unused["simulations"] = obstacle
    report_unused(Args, argv, unused)
    game, display, (entry,) = recorded.replayed(spec), Display(spec), load_entries(args, [args.run], spec)
    named = str(args.seat or recorded.record.get("person", "all"))
    seats = range(spec.num_seats) if named == "all" else [seat_of(named, spec.seats, display.seats)]
    tune_process(1, args.seed)
    assert entry.trained
    with Host.for_logs(spec) as host:
        budget = Budget(args.simulations) if args.simulations else None
        names = Scene(host.open(1), display, seats[0], draws=False).move_names  # as `play` has them
        reviewer = Reviewer(host.open(1), entry.trained, names, budget, args.seed)
        decisions = list(reviewer.review(game.deal, game.turns, seats, game.opening))

    mistakes, whose = costliest(decisions), ", ".join(display.seats[seat] for seat in seats)
    print(f"Reviewed {len(decisions)} moves of {whose} in {recorded.name}.")
    if unsearched := sum(not one.is_searched for one in decisions):
        print(
            f"{unsearched} of them could not be searched, as {obstacle or 'no fair deal was found for them'}. "
            "Those are listed only where the network strongly prefers another move, and their cost is not known."
        )
    if not mistakes:
        return print("None is clearly worse than the bot's choice.")
    gain = f"would have gained, in {'return' if as_score(spec, 1) is None else 'score'}"
    rows = [
        (one.turn + 1, display.seats[one.seat], one.played, one.better, gain_in_words(spec, one.gain))
        for one in mistakes[: args.top]
    ]
    print("\n" + aligned(["move", "seat", "played", "better", gain], rows))
    if len(mistakes) > args.top:
        print(f"--top {len(mistakes)} lists the smaller ones too.")
    start = ["--from", f"{args.log}:{recorded.number}:{mistakes[0].turn + 1}", "--seat", mistakes[0].seat]
    given = {name: getattr(args, name) for name in ("env_id", "env_kwargs", "network") if getattr(args, name)}
    flags = to_flags(given | overrides_in(args))
    print(f"\nTo try the costliest again:\n  {python_command('-m', 'arena', 'play', args.run, *start, *flags)}")
