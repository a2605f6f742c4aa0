"""Other ways to seat and draw opponents than the main job's."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from arena.common.settings import AUTO, setting
from arena.train.curricula import PrioritizedFictitiousSelfPlay


@dataclass
class OpponentArgs:
    policy_sharing: Literal["none", "team", "all"] = setting(AUTO, fixed=True)
    """one agent for each seat, for each team, or for all seats (mirror self-play); with one learner, by default team"""
    shuffle_seats: bool = setting(True, fixed=True)
    """deal agents to seats at random in each episode"""
    curriculum: Literal["uniform", "pfsp", "pfsp-variance", "nash"] = "uniform"
    """historical opponents' weights: even; (1 - x)^p or x(1 - x), of the learner's score x; or their Nash mixture"""
    pfsp_power: float = setting(2, at_least=0)
    """that p"""
    fixed_opponents: tuple[str, ...] = ()
    """outside players to meet too: snapshots, runs, random, bot or file.py:function"""
    fixed_opponent_prob: float = setting(AUTO, between=(0, 1), follows="fixed_opponents")
    """their share of the opponents; 0.25 if there are any"""


def curriculum_for(args: Any, rng: np.random.Generator) -> PrioritizedFictitiousSelfPlay:
    """A member's score against each snapshot, in which a game counts half after 200 more."""
    weighting: Any = "pfsp-variance" if args.curriculum == "pfsp-variance" else "pfsp"
    return PrioritizedFictitiousSelfPlay(weighting=weighting, p=args.pfsp_power, floor=0.01, half_life=200, seed=rng)
