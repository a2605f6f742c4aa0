"""The rules for settings that version 0.1 kept by name. Its scripts' fields do not carry them."""

from dataclasses import fields
from types import MappingProxyType
from typing import Any

from arena.common.settings import flag, setting
from arena.errors import UserError

SCRIPTS = ("ppo_selfplay", "ppo_pbt", "alphazero", "brexit")
_FOLLOWS = {"fixed_opponent_prob": "fixed_opponents", "final_ent_coef": "ent_coef"}
_COUNTS = {
    "num_steps": "steps",
    "size_population": "members",
    "num_learning_policies": "policies",
    "buffer_size": "positions",
}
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


def _mark_fields(cls: type) -> None:
    for one in fields(cls):
        if not one.metadata:
            fixed = one.name in FIXED_FOR_A_RUN and one.name != "init_from"
            marks = setting(None, fixed=fixed, follows=_FOLLOWS.get(one.name, ""), counts=_COUNTS.get(one.name, ""))
            one.metadata = MappingProxyType(dict(marks.metadata))
