"""What the library knows about each script's flags: which clash, which have no effect, and what a run says of them.
A copy of a script keeps its original's class."""

from arena.checks.defaults import (
    alphazero_recipe,
    brexit_recipe,
    gpu_recipe,
    imitate_recipe,
    impala_recipe,
    pbt_recipe,
    ppo_recipe,
)
from arena.checks.gpu import GPUScript
from arena.checks.imitation import ImitateScript
from arena.checks.search import AlphaZeroScript, BrexitScript
from arena.checks.self_play import ImpalaScript, PBTScript, PPOScript
