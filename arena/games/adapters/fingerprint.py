"""A short digest of a game's source, by which an edit is noticed. Comments, docstrings and layout do not count."""

import ast
import hashlib
import importlib.util
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from arena.common.user_code import is_user_code, load_module
from arena.games.adapters.base import Adapter, layers
from arena.games.adapters.sources import BUILT_IN

_DEFINITIONS = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda


def fingerprint(env_id: str, game: Adapter) -> str:
    """Of the file that was named, that of the game's class, and the user's own modules that those import.

    It is empty for a built-in game, and where there is no Python source.
    """
    if env_id in BUILT_IN:
        return ""
    *_, inner = game.env, *layers(game.env)
    waiting = [sys.modules.get(type(inner).__module__)]
    if is_user_code(env_id):
        waiting.append(load_module(env_id.rpartition(":")[0]))
    sources: dict[Path, str] = {}
    while waiting:
        module = waiting.pop()
        if module and (path := _source_file(module)) and path not in sources:
            tree = ast.parse(path.read_bytes())
            if not _is_installed(module):
                waiting += [other for other in _imported(tree, module) if not _is_installed(other)]
            sources[path] = _without_words(tree)
    return hashlib.sha256("\0".join(sorted(sources.values())).encode()).hexdigest()[:12] if sources else ""


def _source_file(module: ModuleType) -> Path | None:
    path = Path(getattr(module, "__file__", None) or "")
    is_ours = module.__name__.partition(".")[0] in ("arena", "arena_utils")
    return path.resolve() if path.suffix == ".py" and path.is_file() and not is_ours else None


def _is_installed(module: ModuleType) -> bool:
    folders = Path(getattr(module, "__file__", None) or "").parts
    in_packages = "site-packages" in folders or "dist-packages" in folders
    return in_packages or module.__name__.partition(".")[0] in sys.stdlib_module_names


def _imported(node: ast.AST, module: ModuleType) -> Iterator[ModuleType]:
    """What the module imports as it loads. What a function imports would count only once it had been called."""
    names = []
    if isinstance(node, ast.Import):
        names = [alias.name for alias in node.names]
    elif isinstance(node, ast.ImportFrom) and (module.__package__ or not node.level):
        package = importlib.util.resolve_name("." * node.level + (node.module or ""), module.__package__)
        names = [package, *(f"{package}.{alias.name}" for alias in node.names)]
    yield from filter(None, map(sys.modules.get, names))
    for child in () if isinstance(node, _DEFINITIONS) else ast.iter_child_nodes(node):
        yield from _imported(child, module)


def _without_words(tree: ast.Module) -> str:
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return ast.unparse(tree)
