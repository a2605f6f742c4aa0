"""What a person is told about a game, in plain sentences."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from arena.games import GameSpec
from arena.games.text import listed
from arena.judge.review import as_score


def relation(spec: GameSpec, seat: int, other: int) -> str:
    if other == seat:
        return "you"
    return "your partner" if spec.teams[other] == spec.teams[seat] or not spec.competitive else "rival"


def who(spec: GameSpec, seat: int, other: int) -> str:
    return "you" if other == seat else spec.seats[other]


def out_of_turn(spec: GameSpec, seat: int, mover: int, following: int, finished: Sequence[int]) -> str:
    """Where the turn goes, unless that is to the seat after the mover."""
    skipped = [(mover + step) % spec.num_seats for step in range(1, (following - mover - 1) % spec.num_seats + 1)]
    if not (skipped := [other for other in skipped if other not in finished]):
        return ""
    names = listed([who(spec, seat, other) for other in skipped], " and " if len(skipped) == 2 else ", ")
    return (
        f"The turn skips {names}, and {'stays with' if following == mover else 'goes to'} {who(spec, seat, following)}."
    )


def outlook(spec: GameSpec, expected: float) -> dict[str, Any]:
    """The bot's estimate of the person's return. It is a `share` of the win, too, where a game is only won or lost."""
    if (lead := as_score(spec, expected - (spec.constant_sum or 0) / 2)) is None:
        return {"value": expected, "share": None, "text": f"The bot expects you to score {expected:+.2f} in this game."}
    share = float(np.clip(0.5 + lead, 0, 1))
    leader = "you are ahead" if share > 0.55 else "you are behind" if share < 0.45 else "the game is even"
    return {
        "value": share,
        "share": share,
        "text": f"The bot thinks that {leader}: it expects you to score {share:.0%}.",
    }


def result(spec: GameSpec, returns: np.ndarray, seat: int) -> str:
    teams = np.array(spec.teams)
    rivals = np.array([returns[teams == team].mean() for team in set(spec.teams) - {spec.teams[seat]}])
    own, has_partners = returns[teams == teams[seat]].mean(), (teams == teams[seat]).sum() > 1
    points = f"You score {returns[seat]:.4g}."
    if not (spec.competitive and len(rivals)):
        return f"The game is over. {points}"
    you, place = "Your team" if has_partners else "You", 1 + int((rivals > own).sum())
    verb = "win" if own > rivals.max() else "draw" if place == 1 else "lose"
    if len(rivals) > 1 and verb == "lose":
        ending = {1: "st", 2: "nd", 3: "rd"}.get(0 if 10 < place % 100 < 14 else place % 10, "th")
        said = f"{you} come{'s' * int(has_partners)} {place}{ending} of {len(rivals) + 1}."
    else:
        said = "It is a draw." if verb == "draw" else f"{you} {verb}{'s' * int(has_partners)}."
    return f"{said} {points}" if spec.stakes_vary else said
