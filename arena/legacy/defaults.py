"""The values of `auto` settings in version 0.1's scripts. Today's scripts hold their own."""

from typing import Any

import numpy as np

from arena.common.config import flag
from arena.common.processes import usable_cores
from arena.errors import UserError
from arena.games import GameSpec
from arena.legacy.args import PLAYERS_ONLY
from arena.legacy.seating import Seating
from arena.play import is_trained
from arena.run import ranks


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
    if spec.small_tree:  # there is little to remember, and every sample counts
        width, depth = 64, 1
    if spec.layout.kind == "relations":  # each node has its own units, and depth is how far it sees
        width, depth = width * 3 // 8, depth + 2
    opening = min(spec.typical_length * 8 // 7, 40) if spec.compiled else min(spec.typical_length // 2, 20)
    fill(
        args,
        {
            "width": 2 * width if picture else width,
            "depth": depth,
            "opening_moves": opening if spec.suits_openings and not getattr(args, "hidden_information", False) else 0,
            # Beside worker processes, threads that wait for a small network only steal their time.
            "num_threads": min(usable_cores(), 8 if picture else 4) if spec.fast or picture else 1,
        },
    )


def _ppo_recipe(spec: GameSpec, hidden_information: bool, share: float) -> dict[str, Any]:
    """`share` is the decisions that a learner makes in one step of one game."""
    layout = spec.layout
    duel = spec.turn_based and spec.competitive
    light = spec.open_spiel  # Python calls, but a step costs little beside the network

    # The cheaper a step, the larger the batch, the fewer the epochs, and the bolder each update can be.
    names = "num_envs", "num_steps", "minibatch", "update_epochs", "learning_rate", "default_timesteps"
    if spec.fast:
        sizes = (2048, 4, 1024, 1, 1.6e-2, 10_000_000) if duel else (512, 32, 2048, 1, 5e-3, 15_000_000)
    elif layout.kind == "picture":
        sizes = max(8 // spec.num_seats, 4), 64, 256, 2, 5e-4, 100_000
    elif spec.num_seats > 16:
        sizes = 4, 64, 1024, 2, 1e-3, 50_000
    elif duel:
        sizes = 256, 8, 512, 1, 8e-3, 2_000_000 if light else 1_000_000
    elif spec.competitive:  # opponents make returns noisy, and a large batch averages that out
        sizes = 128, 32, round(1024 * max(share, 1)), 6, 8e-3, 400_000
    else:  # a step of the optimiser costs more than a small minibatch's gradient, so more seats add no steps
        sizes = 32, 32, round(256 * max(share, 1)), 4 if share > 2 else 6, 4e-3, 300_000
    recipe: dict[str, Any] = dict(zip(names, sizes, strict=True))
    recipe |= {
        "gamma": 0.99,
        "gae_lambda": 0.9,
        "momentum": 0.9,
        "vf_coef": 1.0,
        "ent_coef": 0.0 if layout.dimensions else 0.02,
    }

    if spec.time_limited:  # values beyond the limit are never checked, so a horizon far past it only adds drift
        recipe |= {"gamma": round(min(max(1 - 2.5 / spec.typical_length, 0.9), 0.99), 3), "gae_lambda": 0.8}
        if spec.competitive:  # a short horizon would reward putting a loss off, whatever that costs later
            recipe |= {"gamma": round((1 + recipe["gamma"]) / 2, 3), "gae_lambda": 0.95}
    if duel:
        recipe |= {"gamma": 1.0, "ent_coef": 0.05}
    if duel and spec.perfect_information:
        # An argmax opponent can be beaten by one memorised line, so explore widely and trust the value over the result.
        wide = 0.25 if layout.choices < 16 else 0.12
        recipe |= {"ent_coef": wide, "final_ent_coef": wide / 2, "vf_coef": 2.0}
        recipe["gae_lambda"] = 0.6 if spec.typical_length < 40 else 0.8
        if spec.win_or_lose:  # a slight hurry teaches it to finish won games and to fight on in lost ones
            recipe["gamma"] = round(max(1 - 0.8 / spec.typical_length, 0.95), 3)
    if hidden_information:
        # Entropy that fades slowly makes mirror self-play settle on a mixed strategy instead of cycling.
        # Momentum is lag, which feeds those cycles, and so does the noise of a small batch.
        recipe |= {"ent_coef": 0.2, "final_ent_coef": 0.04, "momentum": 0.0, "gae_lambda": 0.9}
        # So do large steps, which only a longer game needs, to learn its rare positions.
        recipe["learning_rate"] = min(5e-5 * spec.typical_length**3, 3e-3)
        recipe["minibatch"] = 4096 if spec.fast else 1024
        if spec.fast:
            recipe["num_steps"] = min(2 * spec.typical_length, 16)
    return recipe


def ppo_defaults(args: Any, spec: GameSpec, length: float = 1) -> list[str]:
    """Complete and check the settings of a PPO script. Returns the names of those that have no effect.

    `length` stretches the default run, for a script that shares it among many members.
    """
    if args.fixed_opponent_prob is None:
        args.fixed_opponent_prob = 0.25 if args.fixed_opponents else 0.0
    seating, layout = Seating.from_args(args, spec), spec.layout
    recipe = _ppo_recipe(spec, args.hidden_information, seating.learning_share)
    if args.ent_coef is not None:  # a weight that the user chose stays put, unless they also chose its end
        recipe.pop("final_ent_coef", None)
    fill(args, recipe)
    minibatch, timesteps = recipe["minibatch"], round(length * recipe["default_timesteps"])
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
            f"A batch of {args.num_envs} games × {args.num_steps} steps gives a learner about {decisions} "
            f"decisions, too few for {args.num_minibatches} minibatches. "
            "Raise --num-envs or --num-steps, or lower --num-minibatches."
        )
    if args.fixed_opponent_prob and not args.fixed_opponents:
        raise UserError(
            "--fixed-opponent-prob needs --fixed-opponents: a snapshot, a run, random, bot or file.py:function."
        )
    if not seating.num_players:
        return PLAYERS_ONLY
    if args.curriculum != "uniform" and not spec.competitive:
        raise UserError(
            f"--curriculum {args.curriculum} weighs opponents by win rate, but {spec.env_id} is not competitive. "
            f"Use --curriculum uniform, or {flag('competitive')} true if it is."
        )
    return []


def pbt_defaults(args: Any, spec: GameSpec) -> list[str]:
    """As `ppo_defaults`, with generations long enough that measuring fitness takes about a tenth of them."""
    automatic_reload = args.iterations_per_reload is None
    unused = ppo_defaults(args, spec, length=2.6)
    episodes = (15_000 if spec.fast else 2500) // spec.typical_length
    fill(args, {"fitness_games": min(max(episodes, 4), 600)})
    if automatic_reload:
        iterations = 6 * args.fitness_games * spec.typical_length / (args.num_envs * args.num_steps)
        args.iterations_per_reload = max(round(iterations), 8)

    for name in ("learning_rate", "ent_coef", "clip_coef", "gae_lambda", "selfplay_recent_prob"):
        if (bounds := getattr(args, f"{name}_range")) is None:
            continue
        share = name in ("gae_lambda", "selfplay_recent_prob")
        if not (0 <= bounds[0] <= bounds[1] <= 1 if share else 0 < bounds[0] <= bounds[1]):
            allowed = "0 <= LOW <= HIGH <= 1" if share else "0 < LOW <= HIGH"
            raise UserError(f"{flag(name)}-range is {bounds[0]} {bounds[1]}, but it must be LOW HIGH with {allowed}.")
    if args.num_main_exploiters or args.num_league_exploiters:
        seating = Seating.from_args(args, spec)
        if not (spec.competitive and seating.num_learners == 1 and seating.num_players and seating.shuffled):
            raise UserError(
                "A league needs a competitive game in which one learning policy meets players, with seats dealt at "
                "random. Use --num-learning-policies 1 and --policy-sharing none or team, or drop the exploiters."
            )
    return unused and [*unused, "selfplay_recent_prob_range"]


def _search_defaults(args: Any, spec: GameSpec, timesteps: int, positions: int) -> None:
    """`positions` is the most that the replay buffer should hold."""
    from arena.search.positions import check_searchable  # numba takes a moment to import, and only search needs it here

    check_searchable(spec, "Train other games with ppo_selfplay.py or ppo_pbt.py.")
    if ranks.size() > 1:
        raise UserError("The search scripts run on one machine. Start this one with python, not torchrun.")
    layout = spec.layout
    row = layout.observation_size * np.dtype(layout.dtype).itemsize + 3 * layout.choices
    openings = min(spec.typical_length * 2 // 3, 20) if spec.suits_openings else 0
    buffer_size = max(min(positions, 64 * 2**20 // row), 5000)  # it is written whole at every save
    fill(
        args,
        {"opening_moves": openings, "buffer_size": buffer_size, "temperature_moves": max(spec.typical_length // 3, 1)},
    )
    common_defaults(args, spec, timesteps)


def alphazero_defaults(args: Any, spec: GameSpec) -> list[str]:
    fast = spec.compiled
    sizes = {"num_envs": 512 if fast else 32, "gate_games": 256 if fast else 64}
    # The actors have the cores, so the trainer keeps to one thread.
    fill(args, sizes | {"num_actors": min(usable_cores(), 8), "num_threads": 1})
    _search_defaults(args, spec, 800_000 if fast else 100_000, 500_000)
    # A wider network can learn from a deeper search. It takes larger steps, as Muon's own cost is the width cubed.
    wide = args.width > 128
    fill(args, {"simulations": 48 if wide else 32, "batch_size": (512 if fast else 256) * (2 if wide else 1)})
    fill(args, {"warmup_positions": min(8 * args.batch_size, args.buffer_size)})
    if args.warmup_positions > args.buffer_size:
        raise UserError("--warmup-positions is more than --buffer-size, so training would never start. Lower it.")
    return []


def brexit_defaults(args: Any, spec: GameSpec) -> list[str]:
    fill(args, {"num_envs": min(args.games_per_generation, 1024 if spec.compiled else 128)})
    _search_defaults(
        args, spec, 500_000 if spec.compiled else 100_000, 4 * args.games_per_generation * spec.typical_length
    )
    if not args.opponents:
        raise UserError("Name the players to beat: --opponents RUN_OR_SNAPSHOT (or random, or mcts:200).")
    opaque = [name for name in args.opponents if name != "random" and not is_trained(name)]
    if opaque and (args.variant == "brexit" or (args.variant != "exit" and not args.one_hot)):
        raise UserError(
            f"{opaque[0]} shows only its moves, not its policy. Use --variant brexit-oms --one-hot, or --variant exit."
        )
    return []
