"""Importing a game, network or player that the user names as `file.py:name` or `package.module:name`."""

import ast
import importlib
import importlib.util
import os
import pickle
import sys
import traceback
import zlib
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from arena.errors import GameError, UserError, _GameExited, did_you_mean

IN_A_PACKAGE = (
    "\nInstall what is missing. If it is your own, run from the folder that holds your package, "
    "and write package.module:NAME in place of the file's path."
)
_from_the_program: dict[str, Any] = {}


def is_user_code(name: str) -> bool:
    return ":" in name or name.endswith(".py")


def anchored(name: str) -> str:
    """The name with its file's path made absolute, so that it means the same from any folder."""
    source, _, attribute = name.rpartition(":")
    return f"{Path(source).expanduser().resolve()}:{attribute}" if source.endswith(".py") else name


def load_object(name: str) -> Any:
    source, _, attribute = name.rpartition(":")
    if not source or name.endswith(".py"):
        raise UserError(f"{name} names no function or class. Write it as {name}:NAME.")
    module = load_module(source)
    if not hasattr(module, attribute):
        raise UserError(f"{source} defines no {attribute!r}.{did_you_mean(attribute, dir(module))}")
    if source == "__main__":
        _from_the_program[attribute] = getattr(module, attribute)
    return getattr(module, attribute)


def of_the_program() -> bytes | None:
    """What has been named as `__main__:NAME`, by value: a child process cannot import a notebook."""
    try:
        return cloudpickle.dumps(_from_the_program) if _from_the_program else None
    except (TypeError, pickle.PicklingError) as error:
        raise UserError(f"What __main__ defines cannot go to another process ({error}). Put it in a file.") from None


def load_module(source: str) -> ModuleType:
    try:
        return _import_file(Path(source).expanduser()) if source.endswith(".py") else _import_module(source)
    except UserError:
        raise
    except SystemExit as error:
        raise failure(f"Importing {source} failed", error) from None
    except Exception as error:
        cure = IN_A_PACKAGE if isinstance(error, ImportError) and source.endswith(".py") else ""
        raise UserError(f"Importing {source} failed:\n{their_traceback(error)}{cure}") from None


def failure(what: str, error: BaseException) -> GameError:
    """What to raise when a user's code has raised or exited."""
    if isinstance(error, SystemExit):
        return _GameExited(f"{what}, by calling sys.exit. Raise an error instead:\n{their_traceback(error)}")
    return GameError(f"{what}:\n{their_traceback(error)}")


def their_traceback(error: BaseException) -> str:
    """The error with only the frames that lie outside this package."""
    ours = str(Path(__file__).parents[1]) + os.sep
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith((ours, "<frozen"))]
    return "".join(traceback.format_list(frames) + traceback.format_exception_only(error)).rstrip()


def _import_module(name: str) -> ModuleType:
    _search_in(Path.cwd())  # console commands, unlike `python -m`, do not look there by themselves
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name and f"{name}.".startswith(f"{error.name}."):
            raise UserError(f"There is no module {name}. Install it, or give a file's path: game.py:make.") from None
        raise


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise UserError(f"There is no file {path}. Give its path from the current folder, or an absolute one.")
    path = path.resolve()
    root = path.parent
    for folder, is_inside in list(_folders_imported_from(path)):
        if is_inside:
            root = min(root, folder)
        else:
            _search_in(folder)
    while (root / "__init__.py").exists():
        root = root.parent
    # The file's neighbours, whether it calls them `rules` or `envs.rules`.
    for folder in (path.parent, path.parent.parent if path.parent.name == "envs" else root, root):
        _search_in(folder)
    if root != path.parent:
        parts = path.relative_to(root).with_suffix("").parts
        if parts[0] not in sys.modules:  # or a file named like its package would be found in the package's place
            sys.path.insert(0, str(root))
            if (spec := PathFinder.find_spec(parts[0], [str(root)])) and not spec.origin:  # it has no __init__.py
                sys.modules[parts[0]] = importlib.util.module_from_spec(spec)
        module = importlib.import_module(".".join(parts).removesuffix(".__init__"))
        if Path(module.__file__ or "").resolve() != path:
            raise UserError(f"{path} is in a package named like another, {module.__file__}. Rename one of them.")
        return module
    return import_as(f"{path.stem}_{zlib.crc32(bytes(path)):08x}", path)  # two files called game.py stay apart


def _folders_imported_from(path: Path) -> Iterator[tuple[Path, bool]]:
    """The folders above a file that hold a package which it imports from, and whether the file is in that package.

    Without `__init__.py` files, nothing else shows where a package begins.
    """
    for node in ast.walk(tree := ast.parse(path.read_bytes(), path)):
        if isinstance(node, ast.ImportFrom) and node.level:
            if node in tree.body and node.level < len(path.parents):  # one under `try` has another to fall back on
                yield path.parents[node.level], True
        elif isinstance(node, ast.Import | ast.ImportFrom):
            package, *rest = f"{getattr(node, 'module', '')}.{node.names[0].name}".strip(".").split(".")
            installed = None if package in sys.modules else importlib.util.find_spec(package)
            file = installed.origin if installed else getattr(sys.modules.get(package), "__file__", None)
            if not rest or package in sys.stdlib_module_names or (file and Path(file).parent != path.parent):
                continue
            for folder in path.parents:
                if (inner := folder / package / rest[0]).is_dir() or inner.with_suffix(".py").is_file():
                    yield folder, path.is_relative_to(folder / package)
                    break


def import_as(name: str, path: Path) -> ModuleType:
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _search_in(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
