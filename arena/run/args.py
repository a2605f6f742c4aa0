"""The flags that every training script has, and that the library reads."""

from dataclasses import dataclass, field
from typing import Any, Literal

from arena.common.settings import AUTO, setting
from arena.games import GameSpec
from arena.games.traits import TraitArgs
from arena.nn import Design


@dataclass
class CommonArgs(TraitArgs):
    env_id: str = setting("connect_four", fixed=True)
    """a built-in game, a PettingZoo id (classic/tictactoe), openspiel/NAME, a Gymnasium id, or file.py:factory"""
    env_kwargs: dict[str, Any] = field(default_factory=dict, metadata={"fixed": True})
    """arguments for the game, as one YAML or JSON mapping: '{max_cycles: 50}'"""
    exp_name: str | None = None
    """a name for the run's folder; by default the script's"""
    run_dir: str | None = None
    """the run's folder; by default a new one under runs/"""
    resume: str | None = None
    """a run to continue, with its saved settings"""
    config: str | None = None
    """a YAML file of settings, which flags override"""
    total_timesteps: int = setting(AUTO, at_least=1)
    """when to stop; a timestep is one step of one game"""
    max_seconds: float | None = setting(None, above=0)
    """when to stop; given alone, it lifts the default step limit"""
    total_iterations: int | None = setting(None, at_least=1)
    """when to stop; given alone, it lifts the default step limit"""
    seed: int = setting(1, at_least=0, below=2**63, fixed=True)
    """the seed that every random stream derives from"""
    device: str = "auto"
    """cpu, cuda, cuda:1 or mps; auto takes a GPU only for a network large enough to gain from it"""
    num_envs: int = setting(AUTO, at_least=1, at_most=2**22)
    """games played at once"""
    num_processes: int = setting(AUTO, at_least=1, at_most=256)
    """copies of the script that train side by side; by default 1 if --num-threads or --num-workers is given"""
    num_workers: int = setting(AUTO, at_least=0, at_most=1024)
    """processes that step Python games, or threads that step compiled ones; with 0, the trainer steps them"""
    num_threads: int = setting(AUTO, at_least=1, at_most=1024)
    """threads for the network's arithmetic, in each process"""
    precision: Literal["auto", "float32", "bfloat16"] = setting("auto")
    """of the hidden layers' arithmetic in training; auto takes bfloat16 for a board, where the hardware has it"""
    game_timeout: float = setting(60, above=0, at_most=10**9)
    """seconds after which a Python game counts as hung"""
    network: str | None = setting(None, fixed=True)
    """your own network, as file.py:Class"""
    width: int = setting(AUTO, at_least=1, at_most=16_384, fixed=True)
    """the width of the built-in network"""
    depth: int = setting(AUTO, at_least=0, at_most=256, fixed=True)
    """its number of residual blocks"""
    init_from: str | None = None
    """a snapshot or run whose weights to start from"""
    init_timesteps: int = setting(AUTO, at_least=0, fixed=True)
    """how long those weights have trained, as their file says; the longer, the more gently PPO goes on from them"""
    opening_moves: int = setting(AUTO, at_least=0, at_most=10_000)
    """each game opens with up to this many random moves, which are not trained on"""
    max_snapshots: int = setting(64, at_least=0)
    """snapshots kept for each member, evenly spread over the run; 0 keeps all"""
    cache_megabytes: int = setting(128, at_least=0)
    """memory for the cache of snapshots"""
    save_seconds: float = setting(15, at_least=0)
    """how often the state for --resume is saved"""
    capture_video: bool = False
    """put animated games in TensorBoard"""
    track: bool = False
    """mirror TensorBoard to Weights & Biases"""
    wandb_project_name: str = "arena-selfplay"
    """the Weights & Biases project"""
    wandb_entity: str | None = None
    """the Weights & Biases team"""

    def fill(self, values: dict[str, Any]) -> None:
        """Give these values to the settings that are still AUTO."""
        for name, value in values.items():
            if getattr(self, name) is AUTO:
                setattr(self, name, value)

    def limit_by_default(self, timesteps: int) -> float:
        """Stop after `timesteps` unless a limit was given. Returns the run's length, in such runs of about 200 s."""
        if self.total_timesteps is self.max_seconds is self.total_iterations is None:
            self.total_timesteps = timesteps
        limits = (self.total_timesteps, timesteps), (self.max_seconds, 200)
        return min((limit / usual for limit, usual in limits if limit), default=1)


def without_effect(args: CommonArgs, spec: GameSpec, design: Design) -> dict[str, str]:
    """The common settings that this launch will not use, and why."""
    unused = {}
    if args.resume or args.run_dir:
        unused["exp_name"] = "the run's folder is given"
    if args.resume:
        unused["init_from"] = "a resumed run has its own weights"
    if not args.init_from:
        unused["init_timesteps"] = "there is no --init-from"
    if not args.track:
        unused |= dict.fromkeys(["wandb_project_name", "wandb_entity"], "there is no --track")
    if args.network and not (design.memory or getattr(args, "central_critic", False)):
        unused |= dict.fromkeys(["width", "depth"], "--network has its own size")
    if spec.fast:
        unused["game_timeout"] = "the game does not run in Python"
    if spec.small_tree:
        unused["num_workers"] = "the game is stepped from a table"
    return unused


LIMITS = ("total_timesteps", "max_seconds", "total_iterations")
MACHINE_ONLY = ("device", "precision", "num_processes", "num_workers", "num_threads")
