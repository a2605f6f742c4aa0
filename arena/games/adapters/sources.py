"""From an `--env-id` to a game."""

import contextlib
import importlib
import importlib.util
import os
import pkgutil
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from arena.common.user_code import failure, import_as, is_user_code, load_module, load_object, their_traceback
from arena.errors import UserError, did_you_mean, import_extra
from arena.games.adapters.base import Adapter
from arena.games.adapters.conventions import adapt, bridge_old_selector
from arena.games.adapters.masks import is_a_list
from arena.games.adapters.open_spiel import find_open_spiel
from arena.games.adapters.plain import plain_game, refuse_other_styles
from arena.games.spec import GameSpec

if TYPE_CHECKING:
    from arena.games.rules import Rules

# An install keeps `envs/` inside this package. It is never imported as `envs`: that name is yours.
_PACKAGE = Path(__file__).parents[2]
_ENVS = _PACKAGE / "_envs" if (_PACKAGE / "_envs").is_dir() else _PACKAGE.parent / "envs"
BUILT_IN: dict[str, tuple[str, tuple[Any, ...]]] = {  # id: (module, the first arguments of its `make`)
    **{path.stem: (path.stem, ()) for path in sorted(_ENVS.glob("*.py")) if path.stem != "tennis"},
    "tennis_2t1p": ("tennis", (1,)),
    "tennis_2t2p": ("tennis", (2,)),
}
PACKAGES = {  # what to install for each PettingZoo namespace
    "classic": "'pettingzoo[classic]'",
    "butterfly": "'pettingzoo[butterfly]'",
    "sisl": "'pettingzoo[sisl]'",
    "atari": "multi_agent_ale_py ale-py",
    "mpe": "mpe2",
    "magent2": "magent2",
}
REGISTERED_BY = {"Foraging-": "lbforaging", "rware-": "rware"}  # Gymnasium ids that exist once a package is imported


def built_in_module(name: str) -> ModuleType:
    """A file of `envs/`."""
    return import_as(f"arena._envs.{name}", _ENVS / f"{name}.py")


def make_built_in(env_id: str, kwargs: dict[str, Any]) -> "Rules":
    """Compiled rules: ours, or a user's."""
    from arena.games.rules import Rules

    factory = _find_factory(env_id)
    try:
        rules = factory(**kwargs)
    except (TypeError, ValueError) as error:
        raise UserError(f"{env_id} does not accept --env-kwargs {kwargs}: {error}") from None
    if not isinstance(rules, Rules):
        raise UserError(f"{env_id} gives a {type(rules).__name__}, not compiled Rules.")
    return rules


def with_factory(env_id: str) -> str:
    """A file that is named alone stands for its `make`, if it has one."""
    return f"{env_id}:make" if env_id.endswith(".py") and hasattr(load_module(env_id), "make") else env_id


def make_adapter(
    env_id: str | Callable[..., Any],
    kwargs: dict[str, Any],
    like: GameSpec | None = None,
    single_player: bool | None = None,
) -> Adapter:
    """One instance of a Python game, from its id or its factory."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")  # pygame would swallow SIGTERM
    if not (like and like.evidence) or like.old_selector:  # once a game is examined, we know whether it needs that
        bridge_old_selector()
    factory = _find_factory(env_id) if isinstance(env_id, str) else env_id
    env_id = env_id if isinstance(env_id, str) else f"{factory.__module__}:{getattr(factory, '__name__', 'factory')}"
    try:
        if plain := plain_game(factory, kwargs):
            return plain
        made = factory(**kwargs)
        if type(made).__module__ == "arena.games.rules":  # asking by name saves importing numba for other games
            made = importlib.import_module("arena.games.compiled_game").as_game(made)
            game = adapt(made)
            game.api, game.traits = "compiled", made.rules.traits | game.traits
            return game
        game = adapt(made, like, single_player)
        if like and like.evidence:  # the experiments have seen whether its lists are of actions
            game.reads_lists = is_a_list(like.mask_source)
        return game
    except UserError as error:
        raise UserError(f"{env_id}: {error}") from None
    except SystemExit as error:
        raise failure(f"Making {env_id} failed", error) from None
    except Exception as error:
        refuse_other_styles(factory)
        namespace = env_id.split("/")[0]
        if namespace in PACKAGES and (isinstance(error, ImportError) or type(error).__name__ == "FailedToImport"):
            cure = f"pip install {PACKAGES[namespace]}"
            raise UserError(f"{env_id} needs a missing package. Install it: {cure}") from None
        cause = their_traceback(error) if is_user_code(env_id) else f"{type(error).__name__}: {error}"
        given = f" with --env-kwargs {kwargs}" if kwargs else ""
        raise UserError(f"Making {env_id}{given} failed:\n{cause}") from None


def game_name(env_id: str) -> str:
    """The game without its source or version, so that `classic/connect_four-v3` is `connect_four`."""
    if is_user_code(env_id):
        source, _, factory = env_id.rpartition(":")
        return f"{re.split(r'[^A-Za-z0-9_-]', source.removesuffix('.py'))[-1]}.{factory}"
    name = re.sub(r"[-_]v\d+$|\(.*\)$", "", env_id)
    return name.replace("/", "_") if name.startswith("openspiel/") else name.split("/")[-1]


def _find_factory(env_id: str) -> Callable[..., Any]:
    if env_id in BUILT_IN:
        module, arguments = BUILT_IN[env_id]
        return partial(built_in_module(module).make, *arguments)
    if is_user_code(env_id := with_factory(env_id)):
        source, _, name = env_id.rpartition(":")
        may_be_an_id = source and not env_id.endswith(".py") and not hasattr(load_module(source), name)
        return (may_be_an_id and _find_registered(name)) or load_object(env_id)  # as in Gymnasium's `module:Id-v0`
    if env_id.startswith("Arena-"):
        raise UserError(
            f"{env_id} is a Unity game, which is not supported. Use the built-in tennis_2t1p or tennis_2t2p."
        )
    namespace, _, name = env_id.partition("/")
    if factory := find_open_spiel(name) if namespace == "openspiel" else _find_registered(env_id):
        return factory
    raise UserError(
        f"There is no game {env_id!r}.{_suggest(env_id)}\n"
        f"--env-id takes {', '.join(BUILT_IN)}, a PettingZoo id (classic/tictactoe), openspiel/NAME, "
        "a Gymnasium id (CartPole-v1, or module:Id-v0 for one that a module registers) or a factory (game.py:make)."
    )


def _find_registered(env_id: str) -> Callable[..., Any] | None:
    return _find_in_pettingzoo(env_id, env_id.partition("/")[0] if "/" in env_id else "") or _find_in_gymnasium(env_id)


def _find_in_pettingzoo(env_id: str, namespace: str) -> Callable[..., Any] | None:
    import pettingzoo
    from pettingzoo.env_registry.exceptions import PettingZooRegistryError

    fixed = {}
    if namespace == "mpe":
        import_extra("mpe2", PACKAGES[namespace], env_id)
    elif namespace == "magent2":
        import_extra("magent2", PACKAGES[namespace], env_id)
        modules = [name for name in _magent_modules() if env_id.replace("-v", "_v") in (name, name.rpartition("_v")[0])]
        module = modules and importlib.import_module(modules[-1].replace("/", ".environments."))
        return module.parallel_env if module else None
    elif namespace == "atari":
        ale = import_extra("ale_py", PACKAGES[namespace], env_id)
        fixed["auto_rom_install_path"] = str(Path(str(ale.__file__)).parent)
    for api in ("parallel", "aec"):
        with contextlib.suppress(PettingZooRegistryError, ValueError):
            pettingzoo.spec(api, env_id)
            return partial(pettingzoo.make, api, env_id, **fixed)
    return None


def _find_in_gymnasium(env_id: str) -> Callable[..., Any] | None:
    import gymnasium

    def registered() -> bool:
        return env_id in gymnasium.registry or any(name.startswith(f"{env_id}-v") for name in gymnasium.registry)

    for prefix, package in REGISTERED_BY.items():
        if env_id.startswith(prefix) and not registered():
            import_extra(package, package, env_id)
    surely_atari = "NoFrameskip" in env_id or env_id.startswith("ALE/")
    if not registered() and (surely_atari or importlib.util.find_spec("ale_py")):
        ale = import_extra("ale_py", "ale-py", env_id)
        ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
    return partial(gymnasium.make, env_id, disable_env_checker=True) if registered() else None


def _magent_modules() -> list[str]:
    found = importlib.util.find_spec("magent2")
    folders = [str(Path(folder, "environments")) for folder in found.submodule_search_locations or ()] if found else []
    return [f"magent2/{module.name}" for module in pkgutil.iter_modules(folders) if re.search(r"_v\d+$", module.name)]


def _suggest(env_id: str) -> str:
    import gymnasium
    import pettingzoo

    versioned = [*pettingzoo.aec_registry, *_magent_modules()]
    known = [*BUILT_IN, *(re.sub(r"[-_]v\d+$", "", name) for name in versioned), *gymnasium.registry]
    with contextlib.suppress(ImportError):
        known += [f"openspiel/{name}" for name in importlib.import_module("pyspiel").registered_names()]
    same_name = [name for name in known if name.split("/")[-1] == env_id]
    return f" Did you mean {same_name[0]}?" if same_name else did_you_mean(env_id, known)
