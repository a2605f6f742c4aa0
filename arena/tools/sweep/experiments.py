"""From an experiment file, in the layout of RLlib's Tune, to the runs that it asks for."""

import functools
import itertools
import math
import re
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from arena.common.documents import place_of, plain, read_document, same_key
from arena.common.processes import HOME
from arena.common.values import coerce
from arena.errors import UserError, did_you_mean

MAX_POINTS = 10_000
STOP = {"timesteps_total": "total_timesteps", "training_iteration": "total_iterations", "time_total_s": "max_seconds"}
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
    "monitor": "capture_video",
    "minibatch_size": "sgd_minibatch_size",
    "num_envs_per_env_runner": "num_envs_per_worker",
}
SIZES = ("train_batch_size", "sgd_minibatch_size", "num_envs_per_worker")  # translated once the game is known
CHANGES_LEARNING = """batch_mode observation_filter kl_coeff kl_target use_kl_loss vf_clip_param vf_share_layers model
    lr_schedule entropy_coeff_schedule use_gae use_critic horizon soft_horizon no_done_at_end shuffle_sequences explore
    exploration_config preprocessor_pref clip_actions normalize_actions multiagent restore episode_reward_mean"""
HARMLESS = """num_gpus num_gpus_per_worker num_cpus_per_worker num_cpus_for_driver resources_per_trial checkpoint_freq
    checkpoint_at_end keep_checkpoints_num checkpoint_score_attr max_failures local_dir upload_dir verbose framework
    eager eager_tracing use_pytorch log_level simple_optimizer compress_observations ignore_worker_failures
    evaluation_interval evaluation_num_episodes evaluation_config metrics_smoothing_episodes min_iter_time_s
    timesteps_per_iteration collect_metrics_timeout remote_worker_envs tf_session_args callbacks"""
IGNORED = dict.fromkeys(HARMLESS.split(), False) | dict.fromkeys(CHANGES_LEARNING.split(), True)


@dataclass
class Point:
    experiment: str
    script: str
    settings: dict[str, Any]  # by flag, as the file wrote them
    varied: dict[str, tuple[str, Any]]  # the grid's choices here: the setting that each affects, and its value
    sizes: dict[str, int] = field(default_factory=dict)
    places: dict[str, str] = field(default_factory=dict)  # where each setting stands in the file
    name: str = ""
    resolved: dict[str, Any] = field(default_factory=dict)

    @property
    def group(self) -> str:
        """The name of the runs that differ from this one only in their seed."""
        choices = [f"{key}={value}" for key, (setting, value) in self.varied.items() if setting != "seed"]
        return " ".join([self.experiment, *choices])


def read_experiments(path: str) -> tuple[list[Point], dict[str, bool]]:
    """Every grid point, and the ignored keys with whether each would have changed learning."""
    document = read_document(path)
    if not (document and isinstance(document, dict) and all(isinstance(body, dict) for body in document.values())):
        raise UserError(f"{path} must map each experiment's name to its run, env, stop and config. See configs/.")
    repeats = {name: _repeats(body) for name, body in document.items()}
    if (count := sum(count_points(body) * repeats[name] for name, body in document.items())) > MAX_POINTS:
        raise UserError(f"{path} has {count:,} grid points, more than the limit of {MAX_POINTS:,}.")
    points: list[Point] = []
    ignored: dict[str, bool] = {}
    find_script = functools.cache(functools.partial(_find_script, Path(path).parent))
    for name, body in document.items():
        for (chosen, choices), repeat in itertools.product(expand(body), range(repeats[name])):
            point = _translate(str(name), chosen, choices, ignored, find_script)
            if repeats[name] > 1:
                point.settings["seed"] = _whole(point.settings.get("seed", 1), "seed") + repeat
                point.varied["seed"] = "seed", point.settings["seed"]
            points.append(point)
    return points, ignored


def count_points(node: Any) -> int:
    if (options := _options(node)) is not None:
        return sum(map(count_points, options))
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return math.prod(map(count_points, children))


def expand(node: Any, path: tuple[Any, ...] = ()) -> list[tuple[Any, dict[tuple[Any, ...], Any]]]:
    """Every way of choosing one value from each `grid_search`, with the choices made, by their path."""
    if (options := _options(node)) is not None:
        return [(value, inner | {path: value}) for option in options for value, inner in expand(option, path)]
    if not isinstance(node, dict | list):
        return [(node, {})]
    keys = list(node) if isinstance(node, dict) else range(len(node))
    expanded = []
    for children in itertools.product(*(expand(node[key], (*path, key)) for key in keys)):
        values = [value for value, _ in children]
        choices = {where: choice for _, inner in children for where, choice in inner.items()}
        expanded.append((dict(zip(keys, values, strict=True)) if isinstance(node, dict) else values, choices))
    return expanded


def apply_sizes(point: Point) -> None:
    """Turn RLlib's batch sizes into games, steps and minibatches, starting from the game's defaults."""
    settings, sizes, resolved = point.settings, point.sizes, point.resolved
    if "num_steps" not in resolved:
        raise UserError(f"{point.experiment}: {next(iter(sizes))} applies only to the PPO scripts. Remove it.")
    if "num_envs_per_worker" in sizes:
        settings.setdefault("num_envs", sizes["num_envs_per_worker"] * max(resolved["num_workers"] or 0, 1))
    games, steps = _whole(settings.get("num_envs", resolved["num_envs"]), "num_envs"), resolved["num_steps"]
    if batch := sizes.get("train_batch_size"):
        if "num_envs" not in settings:
            games = max(batch // steps if "num_steps" in settings else min(games, batch // steps), 1)
        steps = max(round(batch / games), 1)
        settings |= {"num_envs": games, "num_steps": steps}
    if minibatch := sizes.get("sgd_minibatch_size"):
        settings.setdefault("num_minibatches", max(round(games * steps / minibatch), 1))


def name_points(points: list[Point]) -> None:
    """Give each point a folder of its own, named by the values that differ within its experiment."""
    taken: set[str] = set()
    for point in points:
        label = ",".join(f"{key}={value}" for key, (_, value) in point.varied.items()) or "run"
        wanted = f"{_file_name(point.experiment)}/{_file_name(label)}"
        names = itertools.chain([wanted], (f"{wanted}-{number}" for number in itertools.count(2)))
        point.name = next(name for name in names if name.lower() not in taken)
        taken.add(point.name.lower())


def _file_name(text: str) -> str:
    safe = re.sub(r"[^\w=,.+-]+", "-", text).strip(".-")
    exact = safe == text and len(safe.encode()) <= 200
    return safe if exact else f"{safe.encode()[:180].decode(errors='ignore')}-{zlib.crc32(text.encode()):08x}"


def _options(node: Any) -> list[Any] | None:
    keys = [key for key in node if same_key(key) == "grid_search"] if isinstance(node, dict) else []
    if not keys:
        return None
    if len(node) > 1 or not (isinstance(node[keys[0]], list) and node[keys[0]]):
        problem = "has other keys beside it" if len(node) > 1 else "is empty or is not a list"
        raise UserError(f"{place_of(keys[0])}grid_search {problem}. Write {{grid_search: [1, 2]}}.")
    return node[keys[0]]


def _whole(value: Any, name: str) -> int:
    try:
        return coerce(value, int)
    except ValueError as error:
        raise UserError(f"{place_of(value)}{name} is {value!r:.80}: {error}.") from None


def _positive(value: Any, name: str) -> int:
    if (number := _whole(value, name)) < 1:
        raise UserError(f"{place_of(value)}{name} is {number}, but it must be at least 1.")
    return number


def _repeats(body: dict[str, Any]) -> int:
    return next((_positive(value, key) for key, value in body.items() if same_key(key) == "num_samples"), 1)


def _translate(
    experiment: str, body: dict[str, Any], choices: dict[Any, Any], ignored: dict[str, bool], find_script: Any
) -> Point:
    point = Point(experiment, "ppo_selfplay", {}, {})
    entries: list[tuple[str, str, Any]] = []  # the key as written, its setting, and its value
    for key, value in body.items():
        section = same_key(key)
        if section in ("stop", "config"):
            if not isinstance(value, dict) and plain(value) is not None:
                raise UserError(f"{place_of(key)}{key} must be a mapping.")
            for inner, item in value.items() if isinstance(value, dict) else ():
                if section == "stop" and same_key(inner) not in (*STOP, *STOP.values(), *IGNORED):
                    cure = did_you_mean(inner, STOP)
                    raise UserError(f"{place_of(inner)}stop takes {', '.join(STOP)}, not {inner}.{cure}")
                entries.append((inner, _setting(inner), item))
        elif section == "run":
            point.script = find_script(str(value), place_of(key))
        elif section == "env" or section in IGNORED:
            entries.append((key, _setting(key), value))
        elif section != "num_samples":
            known = ["run", "env", "stop", "config", "num_samples"]
            cure = did_you_mean(section, known) or " Flags go under config."
            raise UserError(f"{place_of(key)}an experiment has {', '.join(known)}, but not {key}.{cure}")

    for key, name, value in entries:
        if name == "env_kwargs" and isinstance(value, dict):  # some of RLlib's users keep these among the game's
            ours = [inner for inner in value if same_key(inner) in ("is_shuffle_agents", "policy_assignment")]
            entries += [(inner, _setting(inner), value[inner]) for inner in ours]
            value = {inner: item for inner, item in value.items() if inner not in ours}
        if name == "policy_assignment":
            raise UserError(
                f"{place_of(key)}policy_assignment has been replaced: self_play is num_learning_policies: 1, "
                "and independent is num_learning_policies: all."
            )
        if name in ("run_dir", "resume", "config"):
            raise UserError(f"{place_of(key)}the sweep chooses {key} for each run. Use the sweep's --run-dir.")
        if name in point.places:
            raise UserError(f"{place_of(key)}{key} sets {name} again (first at {point.places[name]}). Keep one.")
        point.places[name] = getattr(key, "place", "")
        if name in IGNORED:
            ignored[name] = IGNORED[name]
        elif name in SIZES:
            point.sizes[name] = _positive(value, key)
        else:
            point.settings[name] = plain(value) if isinstance(value, dict) else value

    for path, choice in choices.items():
        inner = path[1:] if len(path) > 1 and same_key(path[0]) in ("stop", "config") else path
        if inner and _setting(inner[0]) not in IGNORED:
            shown = plain(choice)
            shown = shown.lower() if shown in ("ALL", "All") else shown
            point.varied[".".join(same_key(str(part)) for part in inner)] = _setting(inner[0]), shown
    return point


def _find_script(folder: Path, given: str, place: str) -> str:
    """One of ours by its name, or the path of a file, given from the current folder or from the experiment file's."""
    name = re.sub(r"^ppo$", "ppo_selfplay", same_key(given).removesuffix(".py"))
    found = {path.resolve() for base in (Path(), folder) if (path := base / Path(given).expanduser()).is_file()}
    if name.isidentifier() and (ours := HOME / f"{name}.py").is_file():
        if found - {ours}:
            print(f"# run: {given} is {ours}. For your own file of that name, write run: ./{given}")
        return name
    if len(found) > 1:
        raise UserError(
            f"{place}run is {given}, which may be {' or '.join(map(str, sorted(found)))}. Give one of those."
        )
    if not (found and given.endswith(".py")):
        raise UserError(
            f"{place}run is {given}, but it must be PPO, the name of one of our scripts, or a .py file, "
            f"given from the current folder or from {folder.resolve()}."
        )
    return str(found.pop())


def _setting(key: str) -> str:
    return (STOP | TRANSLATED).get(same_key(key), same_key(key))
