"""The flags that every training script has, and the range of every number."""

from dataclasses import dataclass, field
from typing import Any

from arena_envs.errors import UserError

from .config import AUTO, flag


@dataclass
class CommonArgs:
    env_id: str = "connect_four"
    """a built-in game, a PettingZoo id (classic/tictactoe), openspiel/NAME, a Gymnasium id, or file.py:factory"""
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    """arguments for the game, as one YAML or JSON mapping: '{max_cycles: 50}'"""
    exp_name: str | None = None
    """a name for the run's folder; by default the script's"""
    run_dir: str | None = None
    """the run's folder; by default a new one under runs/"""
    resume: str | None = None
    """a run to continue, with its saved settings"""
    config: str | None = None
    """a YAML file of settings, which flags override"""
    total_timesteps: int = AUTO
    """when to stop; a timestep is one step of one game"""
    max_seconds: float | None = None
    """when to stop; given alone, it lifts the default step limit"""
    total_iterations: int | None = None
    """when to stop; given alone, it lifts the default step limit"""
    seed: int = 1
    """the seed that every random stream derives from"""
    device: str = "auto"
    """cpu, cuda, cuda:1 or mps; auto takes a GPU only for a network large enough to gain from it"""
    num_envs: int = AUTO
    """games played at once"""
    num_workers: int = AUTO
    """processes that step Python games; 0 steps them in this one"""
    num_threads: int = AUTO
    """threads for the network's arithmetic"""
    game_timeout: float = 60
    """seconds after which a Python game counts as hung"""
    network: str | None = None
    """your own network, as file.py:Class"""
    width: int = AUTO
    """the width of the built-in network"""
    depth: int = AUTO
    """its number of residual blocks"""
    init_from: str | None = None
    """a snapshot or run whose weights to start from"""
    opening_moves: int = AUTO
    """each game opens with up to this many random moves, which are not trained on"""
    teams: tuple[str, ...] = ()
    """a team for each seat (0 1 0 1), or the seats of each team (a,c b,d); by default from the seats' names"""
    competitive: bool | None = None
    """whether one side's gain is another's loss; by default judged from the game's rewards"""
    max_snapshots: int = 64
    """snapshots kept for each member, evenly spread over the run; 0 keeps all"""
    cache_megabytes: int = 128
    """memory for the cache of snapshots"""
    save_seconds: float = 15
    """how often the state for --resume is saved"""
    capture_video: bool = False
    """put animated games in TensorBoard"""
    track: bool = False
    """mirror TensorBoard to Weights & Biases"""
    wandb_project_name: str = "arena-selfplay"
    """the Weights & Biases project"""
    wandb_entity: str | None = None
    """the Weights & Biases team"""


LIMITS = ("total_timesteps", "max_seconds", "total_iterations")
MACHINE_ONLY = ("device", "num_workers", "num_threads")
# What a resumed run cannot change, because its files were made for these values.
FIXED_FOR_A_RUN = [
    "env_id",
    "env_kwargs",
    "seed",
    "network",
    "width",
    "depth",
    "teams",
    "competitive",
    "size_population",
    "num_learning_policies",
    "policy_sharing",
    "shuffle_seats",
    "hidden_information",
    "optimizer",
    "init_from",
    "num_main_exploiters",
    "num_league_exploiters",
    "variant",
]
PLAYERS_ONLY = [
    "selfplay_recent_prob",
    "opponent_actions",
    "curriculum",
    "pfsp_power",
    "num_opponents",
    "fixed_opponents",
    "fixed_opponent_prob",
]

_RANGES: list[tuple[str, Any, str]] = [
    (
        "from 0 to 1",
        lambda x: 0 <= x <= 1,
        """selfplay_recent_prob fixed_opponent_prob gamma gae_lambda resample_prob exploiter_target win_ratio
        target_winrate root_noise td_lambda threshold""",
    ),
    ("from 0 to below 1", lambda x: 0 <= x < 1, "momentum"),
    (
        "at least 1",
        lambda x: x >= 1,
        """size_population num_learning_policies iterations_per_reload total_timesteps total_iterations num_envs
        num_steps num_minibatches update_epochs num_threads width num_opponents fitness_games exploiter_generations
        simulations num_actors buffer_size batch_size gate_games games_per_generation eval_games
        jobs games snapshots mcts_cap focal_seats port iterations_per_challenge""",
    ),
    (
        "above 0",
        lambda x: x > 0,
        "max_seconds game_timeout learning_rate clip_coef max_grad_norm replay_ratio c_puct exploiter_seconds",
    ),
    (
        "at least 0",
        lambda x: x >= 0,
        """seed num_workers depth opening_moves max_snapshots cache_megabytes save_seconds ent_coef final_ent_coef
        vf_coef pfsp_power num_main_exploiters num_league_exploiters temperature_moves warmup_positions
        temperature""",
    ),
]


def check_ranges(args: Any) -> None:
    for allowed, holds, names in _RANGES:
        for name in names.split():
            value = getattr(args, name, None)
            if isinstance(value, int | float) and not holds(value):
                raise UserError(f"{flag(name)} is {value}, but it must be {allowed}.")
    if getattr(args, "max_snapshots", 0) == 1:
        raise UserError(
            "--max-snapshots is 1, but the first and the newest are always kept. Give 2 or more, or 0 for all."
        )
    if (getattr(args, "seed", 0) or 0) >= 2**63:
        raise UserError(f"--seed is {args.seed}, but it must be below 2**63.")
