"""What the probe of version 0.1 noted, and its overrides."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from arena.games.spec import GameSpec
from arena.games.traits import declared, with_verdicts


@dataclass
class Findings:
    rewards: list[np.ndarray] = field(default_factory=list)  # [step][seat]
    returns: list[np.ndarray] = field(default_factory=list)  # [whole episode][seat]
    cut_short: int = 0
    starts_alike: bool = True
    ever_changes: bool = False
    seats_see_alike: bool = True


def with_overrides(spec: GameSpec, teams: Sequence[str], competitive: bool | None) -> GameSpec:
    """The spec with what `--teams` and `--competitive` say in place of what was judged."""
    given: dict[str, Any] = {"teams": teams or None, "competitive": competitive}
    given = {name: value for name, value in given.items() if value is not None}
    return with_verdicts(spec, declared(given, spec.seats, "a flag says so"))
