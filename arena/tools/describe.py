"""Check a game, and print what training would make of it. A flag overrides the trait that play would find."""

import contextlib
import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tyro.conf import Positional

from arena.common.config import parse_tool
from arena.common.processes import usable_cores
from arena.common.settings import setting
from arena.common.user_code import anchored
from arena.errors import UserError
from arena.games import GameSpec
from arena.games.adapters.copies import is_open, obstacle_to_search
from arena.games.adapters.sources import with_factory
from arena.games.examining.probe import Examination, examine, with_forgetting
from arena.games.stepping.host import WORTH_SHARING
from arena.games.text import listed
from arena.games.traits import TITLES, TraitArgs, explain, is_open_by_guess, overrides_in
from arena.tools._scripts import check_settings

SHOWN = """hidden_information memory central_critic selfplay_recent_prob total_timesteps num_envs num_steps
    num_minibatches update_epochs learning_rate gamma gae_lambda ent_coef final_ent_coef opening_moves width depth"""


@dataclass
class Args(TraitArgs):
    env_id: Positional[str]
    """anything that --env-id takes"""
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    """arguments for the game, as one YAML or JSON mapping"""
    game_timeout: float = setting(60, above=0, at_most=10**9)
    """seconds after which the game counts as hung"""
    json: bool = False
    """print the traits and findings as JSON, and nothing else"""


def as_json(found: Examination) -> dict[str, Any]:
    spec = found.spec
    names = ("env_id", "api", "seats", *TITLES, "forgets", "lines", "redeals", "turn_based", "typical_length")
    return {name: getattr(spec, name) for name in names} | {
        "masked": bool(spec.mask_source),
        "mask_source": spec.mask_source or None,
        "evidence": spec.evidence,
        "findings": found.findings,
    }


def spaces_in_words(found: Examination) -> list[str]:
    spec, lines = found.spec, []
    for column, title in enumerate(("Observations", "Actions")):
        users: dict[str, list[str]] = {}
        for seat, pair in zip(spec.seats, found.spaces, strict=True):
            users.setdefault(" ".join(str(pair[column]).split()), []).append(seat)
        for space, seats in users.items():
            who = "" if len(users) == 1 else f" of {seats[0]}" + (f" and {len(seats) - 1} more" if seats[1:] else "")
            lines.append(f"{title}{who}: {space if len(space) < 300 else space[:300] + '...'}")
    return [*lines, f"Read as: {spec.layout.kind}; " + ("seats take turns." if spec.turn_based else "no turns.")]


def search_in_words(spec: GameSpec) -> str:
    if obstacle := obstacle_to_search(spec):
        return f"cannot play it: {obstacle}"
    if is_open_by_guess(spec):
        return "retraces the game from what a seat has seen. Declaring perfect_information would save that"
    if is_open(spec):
        return "plays in copies of the game"
    if spec.open_spiel:
        return "plays in states that agree with all that a seat has seen"
    if spec.redeals:
        return "plays in worlds from its `redeal`, which passed its tests"
    return "needs a sound `redeal`, unless the game hides so little that replays can find what a seat has seen"


def run_seconds(spec: GameSpec, settings: dict[str, Any], row_seconds: float) -> float:
    """A rough length of a default run: the games' steps, acting, and updates, which cost three times as much a row."""
    step = 0.0 if spec.fast else spec.step_seconds
    cores = usable_cores() if step * settings["num_envs"] > WORTH_SHARING else 1
    movers = 1 if spec.turn_based else spec.num_seats
    network = row_seconds * movers * (1 + 3 * settings["update_epochs"])
    return settings["total_timesteps"] * (step / cores**0.8 + 1.5 * network)


def main(argv: Sequence[str]) -> None:
    args = parse_tool(Args, argv, "describe", __doc__)
    flags = overrides_in(args)
    settings = flags | {"env_id": args.env_id, "env_kwargs": args.env_kwargs, "game_timeout": args.game_timeout}
    with contextlib.redirect_stdout(sys.stderr if args.json else sys.stdout):  # whatever the game prints
        found = examine(anchored(with_factory(args.env_id)), args.env_kwargs, args.game_timeout, flags, afresh=True)
        found = with_forgetting(found, args.game_timeout, afresh=True)
    if args.json:
        return print(json.dumps(as_json(found), indent=2))
    spec = found.spec
    print(f"Game: {args.env_id} ({spec.api})\nSeats: {listed(spec.seats)}")
    print(*spaces_in_words(found), "", *explain(spec), sep="\n")
    speed = "compiled" if spec.fast else f"{1 / spec.step_seconds:,.0f} steps a second on one core"
    print(f"\nSearch {search_in_words(spec)}.")
    print(f"Speed: {speed}. An episode of random play takes about {spec.typical_length:,} steps.")
    print("\nFindings:" if found.findings else "\nFindings: none.", *found.findings, sep="\n- ", flush=True)
    (answer,) = check_settings("ppo_selfplay", [settings])  # which finds the traits in the cache
    if "error" in answer:
        raise UserError(f"ppo_selfplay.py would refuse it: {answer['error']}")
    chosen = answer["resolved"]
    minutes = run_seconds(spec, chosen, answer["row_seconds"]) / 60
    print("\nppo_selfplay.py would choose:", ", ".join(f"{name}={chosen[name]}" for name in SHOWN.split()))
    length = f"{minutes:.0f} min" if minutes > 2.5 else f"{max(round(6 * minutes), 1) * 10} s"
    print(f"A default run would take about {length} here.")
