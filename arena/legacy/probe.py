"""What the probe of version 0.1 noted."""

from dataclasses import dataclass, field

import numpy as np


@dataclass
class Findings:
    rewards: list[np.ndarray] = field(default_factory=list)  # [step][seat]
    returns: list[np.ndarray] = field(default_factory=list)  # [whole episode][seat]
    cut_short: int = 0
    starts_alike: bool = True
    ever_changes: bool = False
    seats_see_alike: bool = True
