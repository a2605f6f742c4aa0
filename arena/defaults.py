"""The values of `auto` settings. They follow a game's traits and the budget, never its name or a timing."""

from typing import Any

from arena_envs.errors import UserError
from arena_envs.processes import usable_cores
from arena_envs.spec import GameSpec

from .args import PLAYERS_ONLY
from .config import flag
from .seating import Seating


def fill(args: Any, values: dict[str, Any]) -> None:
    """Give these values to the settings that are still automatic."""
    for name, value in values.items():
        if getattr(args, name, 0) is None:
            setattr(args, name, value)


def common_defaults(args: Any, spec: GameSpec, timesteps: int) -> None:
    """`timesteps` is the length of a default run, which takes a few minutes."""
    if args.max_seconds is None and args.total_iterations is None:
        fill(args, {"total_timesteps": timesteps})
    # The budget, in default runs. A long run can feed a larger network.
    budget = min((args.total_timesteps or 1e18) / timesteps, (args.max_seconds or 1e18) / 200)
    budget = 1 if budget > 1e9 else budget
    width, depth = (128, 1) if budget < 5 else (192, 2) if budget < 40 else (256, 4)
    picture = spec.layout.kind == "picture"
    opening = min(spec.typical_length - 1, 40) if spec.compiled else min(spec.typical_length // 2, 20)
    fill(
        args,
        {
            "width": 2 * width if picture else width,
            "depth": depth,
            "opening_moves": opening if spec.suits_openings and not getattr(args, "hidden_information", False) else 0,
            # Beside worker processes, threads that wait for a small network only steal their time.
            "num_threads": min(usable_cores(), 4 if spec.compiled else 8) if spec.compiled or picture else 1,
        },
    )


def ppo_defaults(args: Any, spec: GameSpec) -> list[str]:
    """Complete and check the settings of a PPO script. Returns the names of those that have no effect."""
    if args.fixed_opponent_prob is None:
        args.fixed_opponent_prob = 0.25 if args.fixed_opponents else 0.0
    seating, layout = Seating.from_args(args, spec), spec.layout
    duel = spec.turn_based and spec.competitive
    light = spec.compiled or spec.env_id.startswith("openspiel/")  # steps cost little beside the network
    recipe: dict[str, Any] = {
        "learning_rate": 1e-3,
        "gamma": 0.99,
        "gae_lambda": 0.9,
        "ent_coef": 0.0 if layout.dimensions else 0.01,
        "update_epochs": 4,
    }
    games, steps, minibatch, timesteps = 32, 32, 256, 300_000
    if spec.compiled:
        games, steps, minibatch, timesteps = 512, 16, 1024, 12_000_000
        recipe |= {"learning_rate": 3e-3, "update_epochs": 1}
    elif duel:
        games, steps, minibatch, timesteps = 128, 16, 256, 2_000_000 if light else 1_000_000
        recipe |= {"learning_rate": 2e-3, "update_epochs": 1 if light else 2}
    elif layout.kind == "picture" or spec.num_seats > 16:
        games, steps, timesteps = max(8 // spec.num_seats, 4), 64, 1_000_000 if spec.num_seats < 16 else 100_000
        recipe |= {"learning_rate": 5e-4, "update_epochs": 2}
    if duel:
        recipe |= {"gamma": 1.0, "ent_coef": 0.05}
    if duel and spec.perfect_information:
        # An argmax opponent can be beaten by one memorised line, so explore widely and trust the value over the result.
        recipe |= {
            "ent_coef": 0.3 if layout.choices < 16 else 0.1,
            "gae_lambda": 0.5 if spec.typical_length < 40 else 0.8,
        }
    if args.hidden_information:
        # Entropy that fades slowly makes mirror self-play settle on a mixed strategy instead of cycling.
        steps, minibatch = 32, 1024
        recipe |= {"ent_coef": 0.2, "final_ent_coef": 0.02, "gae_lambda": 0.95}
    fill(args, recipe | {"num_envs": games, "num_steps": steps})
    common_defaults(args, spec, timesteps)
    decisions = int(args.num_envs * args.num_steps * seating.learning_share)
    fill(
        args,
        {
            "final_ent_coef": args.ent_coef,
            "num_minibatches": max(round(decisions / minibatch), 1),
            "iterations_per_reload": 8,
            "clip_rewards": layout.frames.get("grey", False),  # Atari's usual preprocessing
        },
    )

    if decisions < 2 * args.num_minibatches:
        raise UserError(
            f"A batch of {args.num_envs} games × {args.num_steps} steps gives a learner about {decisions} decisions, too "
            f"few for {args.num_minibatches} minibatches. Raise --num-envs or --num-steps, or lower --num-minibatches."
        )
    if args.fixed_opponent_prob and not args.fixed_opponents:
        raise UserError(
            "--fixed-opponent-prob needs --fixed-opponents: a snapshot, a run, random, bot or file.py:function."
        )
    if not seating.num_players:
        return PLAYERS_ONLY
    if getattr(args, "curriculum", "uniform") != "uniform" and not spec.competitive:
        raise UserError(
            f"--curriculum {args.curriculum} weighs opponents by win rate, but {spec.env_id} is not competitive. "
            f"Use --curriculum uniform, or {flag('competitive')} true if it is."
        )
    return []
