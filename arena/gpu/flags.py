"""The flags that ppo_gpu.py shares with the library, and those of ppo_selfplay.py that it has only one value for."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from arena.common.settings import AUTO, setting
from arena.run import CommonArgs
from arena.train.extras import PlainExtraArgs


@dataclass
class FixedArgs(CommonArgs, PlainExtraArgs):
    device: str = "auto"
    """cuda, cuda:1 or cpu; auto takes a GPU if there is one"""
    cache_megabytes: int = setting(1024, at_least=0)
    """memory for the cache of snapshots"""
    policy_sharing: Literal["none", "team", "all"] = setting(AUTO, fixed=True)
    """one agent for each seat, for each team, or for all seats (mirror self-play); with one learner, by default team"""

    shuffle_seats: ClassVar[bool] = True
    curriculum: ClassVar[str] = "uniform"
    fixed_opponents: ClassVar[tuple[str, ...]] = ()
    fixed_opponent_prob: ClassVar[float] = 0.0
    optimizer: ClassVar[str] = "muon"
    memory: ClassVar[bool] = False
    central_critic: ClassVar[bool] = False
