"""What a run says when it begins and when it ends."""

import sys
from pathlib import Path

from arena import stops
from arena.common.config import command_line
from arena.common.settings import flag
from arena.games import GameSpec
from arena.games.adapters.copies import is_open, obstacle_to_search
from arena.games.traits import explain
from arena.run.setup import Setup

NEVER_TRAINED = (
    "Warning: this run never trained, so its player is the one that it started with. Give it a higher limit."
)
CORRECTED_LATE = (
    "Warning: a guess was corrected at {:.0%} of the run. To learn more under it, resume with a higher limit."
)
CUT_SHORT = (
    "The time ran out in the middle of some games, which were left out. `python -m arena evaluate` judges a run."
)


def opening(setup: Setup, path: Path, limit: str) -> str:
    """`limit` names the one that a resumed run has reached already, if any."""
    args, lines = setup.args, setup.notices
    if not args.resume:
        processes = f", {args.num_processes} processes" if args.num_processes > 1 else ""
        evidence = "The evidence for each trait, and the settings chosen, are in the run's description.txt."
        lines = [f"Training on {args.env_id} ({args.device}{processes}) in {path}", *lines, evidence]
    elif not setup.corrected:
        if limit:
            lines = [f"It has reached its limit, {_limit(setup, limit)}. To train further, give a higher one.", *lines]
        state = setup.state or {"iteration": 0, "timesteps": 0}
        lines = [f"Resuming {path} at iteration {state['iteration']}, timestep {state['timesteps']:,}.", *lines]
    return "\n".join(lines)


def description(setup: Setup) -> str:
    args = setup.args
    changed = [name for name, default in vars(type(args)()).items() if getattr(args, name) != default]
    chosen = [f"{name}={getattr(args, name)}" for name in changed if name not in setup.given]
    return "\n".join([*setup.notices, "", *explain(setup.spec), "", "Chosen for this game:", *chosen, ""])


def stopped(path: Path, number: int = 0) -> str:
    launcher = sys.argv[0]
    program = ["python", launcher] if launcher.endswith(".py") else [Path(launcher).name]
    cause = stops.describe(number) if number else "Stopped"
    return f"{cause}; the last good state is saved. To continue:\n  {command_line([*program, '--resume', path])}"


def finished(setup: Setup, path: Path, timesteps: int, seconds: float, limit: str) -> str:
    reached = f", at {_limit(setup, limit)}" if limit else ""
    return (
        f"Finished {timesteps:,} timesteps in {seconds:.0f} s{reached}. The run is in {path}\n"
        f"  {command_line(['tensorboard', '--logdir', path])}\n"
        f"  in Python: policy = arena.load_policy({str(path)!r})"
    )


def advice(game: GameSpec, memory: bool = False) -> list[str]:
    """Lines for a run's summary, the most helpful first. A policy with a memory can use no symmetry."""
    pieces, is_a_board = [], game.may_show_all and not (game.fast or game.open_spiel)
    can_search = not (obstacle_to_search(game) or game.bluffs) and game.num_seats > 1
    if can_search and (is_open(game) or game.redeals):
        pieces.append("search, which needs no more training: `evaluate RUN --simulations 200`; see docs/search.md")
    elif can_search and game.kind == "cards" and not (game.open_spiel or game.compiled):
        pieces.append("search, which needs a `redeal` method unless the game hides little: see docs/search.md")
    if game.turn_based and game.layout.discrete and not (game.fast or game.open_spiel or game.layout.frames):
        pieces.append("compiled rules, which make its moves all but free: see docs/compiled-rules.md")
    if not memory and is_a_board and game.symmetric is False and not game.mirrored:
        pieces.append("a symmetry, if it has one, in metadata['symmetries']: see docs/own-game.md")
    if not pieces:
        return []
    return ["What would help most:", *(f"{place:3}. {piece}" for place, piece in enumerate(pieces, 1))]


def _limit(setup: Setup, name: str) -> str:
    value = f"{getattr(setup.args, name):,}".removesuffix(".0").replace(",", "_")
    return f"{'' if name in setup.given else 'the default '}{flag(name)} {value}"
