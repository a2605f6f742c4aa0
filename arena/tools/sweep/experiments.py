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
from arena.common.rllib import CURES, SIZES, STOP, UNITY_OPTIONS, changes_learning, is_for_arena, translated
from arena.common.values import coerce
from arena.errors import UserError, did_you_mean
from arena.tools._scripts import check_settings

MAX_POINTS = 10_000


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


def read_with_problems(path: str) -> tuple[list[Point], dict[str, bool], list[str]]:
    """A faulty key is left out of its points, so that the rest can be checked too."""
    document = read_document(path)
    if not (document and isinstance(document, dict) and all(isinstance(body, dict) for body in document.values())):
        raise UserError(f"{path} must map each experiment's name to its run, env, stop and config. See configs/.")
    repeats = {name: _repeats(body) for name, body in document.items()}
    if (count := sum(count_points(body) * repeats[name] for name, body in document.items())) > MAX_POINTS:
        raise UserError(f"{path} has {count:,} grid points, more than the limit of {MAX_POINTS:,}.")
    points, translator = [], _Translator(Path(path).parent)
    for name, body in document.items():
        for (chosen, choices), repeat in itertools.product(expand(body), range(repeats[name])):
            points.append(point := translator.point_of(str(name), chosen, choices))
            if repeats[name] > 1:
                point.settings["seed"] = _whole(point.settings.get("seed", 1), "seed", least=0) + repeat
                point.varied["seed"] = "seed", point.settings["seed"]
    return points, translator.ignored, list(dict.fromkeys(translator.problems))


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
        settings.setdefault("num_envs", sizes["num_envs_per_worker"] * max(resolved.get("num_workers") or 0, 1))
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


def _whole(value: Any, name: str, least: int = 1) -> int:
    try:
        number = coerce(value, int)
    except ValueError as error:
        raise UserError(f"{place_of(value)}{name} is {value!r:.80}: {error}.") from None
    if number < least:
        raise UserError(f"{place_of(value)}{name} is {number}, but it must be at least {least}.")
    return number


def _repeats(body: dict[str, Any]) -> int:
    return next((_whole(value, key) for key, value in body.items() if same_key(key) == "num_samples"), 1)


class _Translator:
    """From RLlib's names to flags. It gathers the names that are `ignored`, with whether each matters."""

    def __init__(self, folder: Path) -> None:
        self.ignored: dict[str, bool] = {}
        self.problems: list[str] = []
        self._find_script = functools.cache(functools.partial(_find_script, folder))
        self._own_flags = functools.cache(_own_flags)

    def point_of(self, experiment: str, body: dict[str, Any], choices: dict[Any, Any]) -> Point:
        point = Point(experiment, "ppo_selfplay", {}, {})
        entries: list[tuple[str, Any]] = []  # each key as it was written, and its value
        for key, value in body.items():
            try:
                if same_key(key) == "run":
                    point.script = self._find_script(str(value), place_of(key))
                else:
                    entries += _entries_in(key, value)
            except UserError as error:
                self.problems.append(str(error))
        self._add_settings(point, entries)
        for path, choice in choices.items():
            inner = path[1:] if len(path) > 1 and same_key(path[0]) in ("stop", "config") else path
            if inner and not any(translated(str(part)) in self.ignored for part in inner):
                shown = "all" if choice in ("ALL", "All") else plain(choice)
                point.varied[".".join(same_key(str(part)) for part in inner)] = translated(inner[0]), shown
        return point

    def _add_settings(self, point: Point, entries: list[tuple[str, Any]]) -> None:
        game = str(next((value for key, value in entries if translated(key) == "env_id"), ""))
        for key, value in entries:
            name = translated(key)
            if name == "env_kwargs" and isinstance(value, dict):  # Arena-Baselines keeps some settings among these
                entries += [(inner, item) for inner, item in value.items() if is_for_arena(inner, item, game)]
                value = {inner: item for inner, item in value.items() if not is_for_arena(inner, item, game)}
            if point.script == "impala" and name == "num_workers" and "num_actors" not in map(same_key, dict(entries)):
                name, value = "num_actors", "1" if plain(value) == 0 else value  # RLlib's workers hold a policy
            matters = name != "train_mode" if name in UNITY_OPTIONS else changes_learning(name, value)
            if matters is not None and name not in self._own_flags(point.script):
                self.ignored[name] = matters
                continue
            try:
                _place(point, key, name, value)
            except UserError as error:
                self.problems.append(str(error))


def _own_flags(script: str) -> list[str]:
    """A user's script may have a flag, such as `epsilon`, that would otherwise be ignored as RLlib's."""
    return check_settings(script, [{"no such setting": 0}])[0]["known"] if script.endswith(".py") else []


def _entries_in(key: str, value: Any) -> list[tuple[str, Any]]:
    section = same_key(key)
    if section in ("stop", "config"):
        if not isinstance(value, dict) and plain(value) is not None:
            raise UserError(f"{place_of(key)}{key} must be a mapping.")
        entries = list(value.items()) if isinstance(value, dict) else []
        for inner, item in entries if section == "stop" else ():
            if translated(inner) not in STOP.values() and changes_learning(same_key(inner), item) is None:
                usual = ["timesteps_total", "training_iteration", "time_total_s"]
                cure = did_you_mean(inner, usual)
                raise UserError(f"{place_of(inner)}stop takes {', '.join(usual)}, not {inner}.{cure}")
        return entries
    if section == "env" or changes_learning(section, value) is not None:
        return [(key, value)]
    if section != "num_samples":
        known = ["run", "env", "stop", "config", "num_samples"]
        cure = did_you_mean(section, known) or " Flags go under config."
        raise UserError(f"{place_of(key)}an experiment has {', '.join(known)}, but not {key}.{cure}")
    return []


def _place(point: Point, key: str, name: str, value: Any) -> None:
    if name in CURES:
        raise UserError(f"{place_of(key)}{key} {CURES[name]}")
    if name in ("run_dir", "resume", "config"):
        raise UserError(f"{place_of(key)}the sweep chooses {key} for each run. Use the sweep's --run-dir.")
    if name in point.places:
        raise UserError(f"{place_of(key)}{key} sets {name} again (first at {point.places[name]}). Keep one.")
    point.places[name] = getattr(key, "place", "")
    if name in SIZES:
        point.sizes[name] = _whole(value, key)
    else:
        point.settings[name] = plain(value) if isinstance(value, dict) else value


def _find_script(folder: Path, given: str, place: str) -> str:
    """One of ours by its name, or the path of a file, given from the current folder or from the experiment file's."""
    name = re.sub(r"^ppo$", "ppo_selfplay", same_key(given).removesuffix(".py"))
    found = {path.resolve() for base in (Path(), folder) if (path := base / Path(given).expanduser()).is_file()}
    if name.isidentifier() and (ours := HOME / f"{name}.py").is_file():
        if found - {ours}:
            print(f"# run: {given} is {ours}. For your own file of that name, write run: ./{given}")
        return name
    if len(found) > 1:
        raise UserError(f"{place}run is {given}, which may be {' or '.join(sorted(map(str, found)))}. Give one.")
    if not (found and given.endswith(".py")):
        raise UserError(
            f"{place}run is {given}, but it must be PPO, the name of one of our scripts, or a .py file, "
            f"given from the current folder or from {folder.resolve()}."
        )
    return str(found.pop())
