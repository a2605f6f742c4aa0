"""The names that RLlib's Tune files and Arena-Baselines use, and what each means here."""

import re
from typing import Any

from arena.common.documents import plain, same_key
from arena.common.user_code import is_user_code

STOP = {
    "timesteps_total": "total_timesteps",
    "num_env_steps_sampled": "total_timesteps",
    "num_env_steps_sampled_lifetime": "total_timesteps",
    "env_runners/num_env_steps_sampled_lifetime": "total_timesteps",
    "training_iteration": "total_iterations",
    "time_total_s": "max_seconds",
}
TRANSLATED = {
    "env": "env_id",
    "env_config": "env_kwargs",
    "lr": "learning_rate",
    "lambda": "gae_lambda",
    "lambda_": "gae_lambda",
    "clip_param": "clip_coef",
    "entropy_coeff": "ent_coef",
    "vf_loss_coeff": "vf_coef",
    "grad_clip": "max_grad_norm",
    "num_sgd_iter": "update_epochs",
    "num_epochs": "update_epochs",
    "sample_batch_size": "num_steps",
    "rollout_fragment_length": "num_steps",
    "num_rollout_workers": "num_workers",
    "num_env_runners": "num_workers",
    "is_shuffle_agents": "shuffle_seats",
    "playing_policy_load_recent_prob": "selfplay_recent_prob",
    "vtrace_clip_rho_threshold": "rho_clip",
    "monitor": "capture_video",
    "record_env": "capture_video",
    "minibatch_size": "sgd_minibatch_size",
    "num_envs_per_env_runner": "num_envs_per_worker",
    "train_batch_size_per_learner": "train_batch_size",
}
SIZES = ("train_batch_size", "sgd_minibatch_size", "num_envs_per_worker")  # translated once the game is known
CHANGES_LEARNING = """batch_mode observation_filter kl_coeff kl_target use_kl_loss vf_clip_param vf_share_layers model
    lr_schedule entropy_coeff_schedule use_gae use_critic horizon soft_horizon no_done_at_end shuffle_sequences explore
    exploration_config preprocessor_pref clip_actions normalize_actions multiagent restore episode_reward_mean
    episode_return_mean episodes_total model_config model_config_dict rl_module_spec grad_clip_by count_steps_by
    shuffle_batch_per_epoch policies policies_to_train policy_mapping_fn opt_type decay epsilon vtrace
    vtrace_clip_pg_rho_threshold vtrace_drop_last_ts replay_proportion replay_buffer_num_slots broadcast_interval
    sample_async synchronize_filters update_worker_filter_stats use_worker_filter_stats"""
HARMLESS = """resources_per_trial keep_checkpoints_num max_failures local_dir storage_path upload_dir verbose framework
    eager eager_tracing eager_max_retraces use_pytorch log_level log_sys_usage simple_optimizer compress_observations
    ignore_worker_failures ignore_env_runner_failures recreate_failed_workers recreate_failed_env_runners
    restart_failed_env_runners restart_failed_sub_environments metrics_smoothing_episodes min_iter_time_s
    metrics_num_episodes_for_smoothing timesteps_per_iteration collect_metrics_timeout remote_worker_envs
    remote_env_batch_wait_ms tf_session_args local_tf_session_args callbacks disable_env_checking render_env
    create_env_on_driver create_env_on_local_worker num_learners num_learner_workers placement_strategy
    num_aggregation_workers num_multi_gpu_tower_stacks learner_queue_size learner_queue_timeout sample_timeout_s
    keep_per_episode_custom_metrics always_attach_evaluation_results pass_criteria frameworks"""
IGNORED = dict.fromkeys(HARMLESS.split(), False) | dict.fromkeys(CHANGES_LEARNING.split(), True)
# Whole families: resources, checkpoints, reports, and the switches among RLlib's own implementations.
_HARMLESS_FAMILIES = re.compile(
    r"num_[cg]pus.*|checkpoint_.*|evaluation_.*|min_.*_per_(iteration|reporting)|torch_compile_.*|enable_.*"
    r"|_(enable|disable|fake)_.*"
)
UNITY_OPTIONS = ("train_mode", "sensors", "obs_type", "multi_agent_obs")  # of Arena's games, in env_config
# Arena-Baselines' options that have no exact counterpart. Switched off, they are harmless.
CURES = {
    "policy_assignment": "has been replaced: self_play is num_learning_policies: 1, "
    "and independent is num_learning_policies: all.",
    "share_layer_policies": "has been replaced: policy_sharing: team gives a team one network, and all gives "
    "every seat one.",
    "actor_critic_obs": "has been replaced: central_critic: true shows the critic the whole game.",
}


def translated(key: str) -> str:
    return (STOP | TRANSLATED).get(same_key(key), same_key(key))


def is_for_arena(key: str, value: Any, game: str) -> bool:
    """Whether a key of env_config is Arena-Baselines' own. Its files give Unity's options to every game, Atari too."""
    name = same_key(key)
    if name == "obs_type" and not str(plain(value)).startswith(("visual", "vector")):  # Atari has one of its own
        return game.startswith(("Arena-", "tennis_"))
    return name in ("is_shuffle_agents", *CURES) or (name in UNITY_OPTIONS and not is_user_code(game))


def changes_learning(name: str, value: Any) -> bool | None:
    """For a key that is ignored, whether it would have. None for any other."""
    if name in CURES:
        return False if plain(value) in (None, False, []) else None
    return False if _HARMLESS_FAMILIES.fullmatch(name) else IGNORED.get(name.rpartition("/")[2])


def cure_for(key: str, value: Any, known: Any) -> str:
    """What to write in a flat file of settings instead of this key, if it is one of theirs."""
    name = translated(key)
    if changes_learning(name, value) is not None:
        return f"{key} has no counterpart here. Remove it."
    if name in CURES:
        return f"{key} {CURES[name]}"
    if name in SIZES and "num_steps" in known:
        return f"{key} is RLlib's. A batch is num_envs × num_steps, and is split into num_minibatches."
    return f"{key} is called {name} here. Write that." if name in known else ""
