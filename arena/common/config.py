"""Settings from flags and files, each read as the type that its `Args` field has."""

import functools
import os
import re
import shlex
import subprocess
import types
import typing
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, fields
from typing import Any, Literal, TypeVar

import tyro
import yaml

from arena.common.documents import FALSE, NULL, TRUE, Word, place_of, plain, read_document, same_key
from arena.common.rllib import cure_for
from arena.common.settings import AUTO, flag, marked, missed_range, unused_notices
from arena.common.values import coerce
from arena.errors import UserError, did_you_mean

T = TypeVar("T")
ANSWER = "Previews: "  # what a script's answer to --check-settings begins with
_kinds = functools.cache(typing.get_type_hints)


def read_settings(cls: type, given: Mapping[str, Any], source: str = "") -> dict[str, Any]:
    """Typed and checked settings from a mapping whose keys are `cls`'s fields, with dashes or underscores."""
    kinds, declared = _kinds(cls), {one.name: one for one in fields(cls)}
    settings: dict[str, Any] = {}
    for key, value in given.items():
        name, place = same_key(key), place_of(key, source)
        if name not in kinds:
            cure = cure_for(key, value, kinds) or f"there is no setting {key}.{did_you_mean(name, kinds)}"
            raise UserError(f"{place}{cure}")
        if name in settings:
            raise UserError(f"{place}{key} is repeated. Keep one.")
        word = str(value).strip().lower()
        is_a_choice = isinstance(value, str) and word in typing.get_args(kinds[name])  # as `none` may be
        automatic = declared[name].default is AUTO and word in (*NULL, "auto") and not is_a_choice
        try:
            settings[name] = None if automatic else coerce(value, kinds[name])
        except ValueError as error:
            raise UserError(f"{place}{key} is {value!r:.80}: {error}.") from None
        if allowed := missed_range(declared[name], settings[name]):
            raise UserError(f"{place}{flag(name)} is {settings[name]}, but it must be {allowed}.")
    return settings


def problems_in(cls: type, given: Mapping[str, Any], source: str = "") -> dict[str, str]:
    """What is wrong with each key's name, type or range, so that all can be reported together."""
    problems = {}
    for key, value in given.items():
        try:
            read_settings(cls, {key: value}, source)
        except UserError as error:
            problems[key] = str(error)
    return problems


def read_config(cls: type, path: str) -> dict[str, Any]:
    document = read_document(path)
    if not isinstance(document, dict):
        raise UserError(f"{path} must hold one mapping of settings, such as size_population: 3.")
    sections = [body for key, body in document.items() if same_key(key) not in ("env_kwargs", "env_config")]
    if any(isinstance(body, dict) and body.keys() & {"run", "stop", "config"} for body in sections):
        sweep = command_line(["python", "-m", "arena", "sweep", path])
        raise UserError(f"{path} describes experiments. Run it with: {sweep}")
    if problems := problems_in(cls, document, path):
        raise UserError("\n".join(problems.values()))
    settings = read_settings(cls, document, path)
    if nested := {"config", "resume"} & {name for name, value in settings.items() if value}:
        raise UserError(f"{path} sets {nested.pop()}, which belongs on the command line.")
    return settings


def parse_flags(cls: type, argv: Sequence[str], description: str | None, prog: str | None = None) -> dict[str, Any]:
    """The settings that the command line gives, and no others."""
    kinds = _kinds(cls)
    registry = tyro.constructors.ConstructorRegistry()

    @registry.primitive_rule
    def as_text(info: tyro.constructors.PrimitiveTypeInfo) -> Any:
        """tyro splits the line and writes the help; values are typed by the code that types a file's."""
        if info.type is bool or info.type is cls:
            return None
        many = tuple in map(typing.get_origin, (info.type, *typing.get_args(info.type)))
        return tyro.constructors.PrimitiveConstructorSpec(
            nargs="*" if many else 1,
            metavar=_metavar(info.type),
            instance_from_str=lambda words: words if many else words[0],
            is_instance=lambda _: True,
            str_from_instance=lambda value: [_shown(value)],
        )

    words = _as_tyro_takes_them(argv, cls)
    automatic = [f.name for f in fields(cls) if f.default is AUTO and type(None) not in typing.get_args(kinds[f.name])]
    required = [f.name for f in fields(cls) if f.default is MISSING and f.default_factory is MISSING]
    shown = cls(**dict.fromkeys(automatic, _Auto()), **dict.fromkeys(required, tyro.MISSING))
    parsed = tyro.cli(cls, args=words, default=shown, registry=registry, description=description, prog=prog)
    named = {same_key(word.partition("=")[0]) for word in words if word.startswith("--")} | set(required)
    return read_settings(cls, {flag(name): getattr(parsed, name) for name in kinds if {name, f"no_{name}"} & named})


def parse_tool(cls: type[T], argv: Sequence[str], name: str, description: str | None) -> T:
    """The arguments of a command of `python -m arena`."""
    return cls(**parse_flags(cls, argv, description, f"python -m arena {name}"))


def report_unused(cls: type, argv: Sequence[str], unused: Mapping[str, str]) -> None:
    """Say which of a command's flags have no effect, and why."""
    for notice in unused_notices(unused, parse_flags(cls, argv, None)):
        print(notice)


def to_flags(settings: Mapping[str, Any]) -> list[str]:
    """The words of a command line that gives these settings."""
    words = []
    for name, value in settings.items():
        if isinstance(value, list | tuple):
            words += [flag(name), *map(str, value)]
        elif isinstance(value, dict):
            words += [flag(name), to_yaml(value, default_flow_style=True).strip()]
        else:
            words += [f"{flag(name)}={value}"] if str(value).startswith("-") else [flag(name), str(value)]
    return words


def command_line(words: Sequence[Any]) -> str:
    """A command that can be pasted into a shell, whatever its words hold."""
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join([str(word) for word in words])


def settings_of(args: Any) -> dict[str, Any]:
    """What describes a run, as opposed to where it is and how it was launched."""
    return {f.name: getattr(args, f.name) for f in fields(args) if f.name not in ("run_dir", "resume", "config")}


def packed(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Settings that can travel as JSON, which would turn a mapping's whole-number keys into text."""
    return {name: {"yaml": to_yaml(value)} if isinstance(value, dict) else value for name, value in settings.items()}


def unpacked(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: coerce(x["yaml"], dict[str, Any]) if isinstance(x, dict) else x for name, x in settings.items()}


def to_yaml(data: Any, sort_keys: bool = False, **style: Any) -> str:
    return yaml.dump(data, Dumper=_Dumper, allow_unicode=True, width=10_000, sort_keys=sort_keys, **style)


class _Dumper(yaml.SafeDumper):
    """Tags text that would be read back as a number or a truth."""

    def process_tag(self) -> None:
        event: Any = self.event
        if isinstance(event, yaml.ScalarEvent) and event.tag == "tag:yaml.org,2002:str" and _looks_typed(event.value):
            event.implicit = (False, False)
        super().process_tag()


def _looks_typed(text: str) -> bool:
    try:
        return not isinstance(plain(Word(text)), str)
    except UserError:
        return True


def _metavar(kind: Any) -> str:
    origin, options = typing.get_origin(kind), typing.get_args(kind)
    if origin is Literal:
        return "|".join(options)
    if origin in (types.UnionType, typing.Union):
        return "|".join(_metavar(option) for option in options if option is not type(None))
    if origin is tuple:
        return f"[{_metavar(options[0])} ...]" if options[-1] is ... else "LOW HIGH"
    return {bool: "true|false", str: "TEXT", int: "INT", float: "FLOAT"}.get(kind, "MAPPING")


class _Auto(int):
    """Stands for AUTO in the help, where tyro wants a default of the field's own type."""


def _shown(value: Any) -> str:
    if value is None or isinstance(value, _Auto):
        return "none" if value is None else "auto"
    return (" ".join(map(str, value)) or "none") if isinstance(value, tuple) else str(value)


def _as_tyro_takes_them(argv: Sequence[str], cls: type) -> list[str]:
    """Let a switch take a word or none (`--track yes`), and keep `-1e-3` from being taken for a flag."""
    kinds, optional = _kinds(cls), marked(cls, "switch")
    words, rest = [], list(argv)
    while rest:
        word = rest.pop(0)
        head, equals, value = word.partition("=")
        name, following = same_key(head) if word.startswith("--") else "", rest[0] if rest and not equals else ""
        if name in optional or kinds.get(name) is bool:
            if not equals:
                value = rest.pop(0) if following.lower() in (*TRUE, *FALSE, "0", "1") else "true"
            is_on = read_settings(cls, {flag(name): value})[name]
            word = f"{flag(name)}={is_on}" if name in optional else flag(name if is_on else f"no_{name}")
        elif name.startswith("no_") and name[3:] in optional and not equals:
            word = f"{flag(name[3:])}=false"
        elif name in kinds and re.fullmatch(r"-[0-9.][0-9._eE+-]*", following):
            word = f"{word}={rest.pop(0)}"
        words.append(word)
    return words
