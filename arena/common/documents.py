"""Reading YAML and JSON as people write them, and refusing what is ambiguous with the file, line and cause.

Scalars stay text (`Word`) until the setting that they belong to gives them a type. Nothing is ever constructed from a
tag, so a file cannot run code.
"""

import contextlib
import json
import re
from decimal import Decimal
from pathlib import Path
from typing import Any

import yaml

from arena.errors import UserError

MAX_BYTES, MAX_DEPTH, MAX_VALUES = 256 * 1024, 32, 100_000
TRUE, FALSE, NULL = ("true", "yes", "on"), ("false", "no", "off"), ("null", "none", "~", "")
_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_NUMBER = re.compile(rf"[-+]?(?:{_DIGITS}\.?(?:{_DIGITS})?|\.{_DIGITS})(?:[eE][-+]?[0-9]{{1,3}})?")
_COMMA_NUMBER = re.compile(r"[-+]?[0-9][0-9.]*(?:,[0-9]+)+(?:[eE][-+]?[0-9]+)?")
_PLAIN_TAGS = {f"tag:yaml.org,2002:{name}" for name in "str int float bool null map seq merge timestamp value".split()}


class Word(str):
    """A scalar as it was written, and where."""

    place = ""
    literal = False  # tagged !!str, so it is text whatever it looks like


def place_of(value: Any, otherwise: str = "") -> str:
    """`file, line N: ` for a value from a file."""
    place = getattr(value, "place", "") or otherwise
    return f"{place}: " if place else ""


def read_number(text: str) -> int | float | None:
    """The number that `text` spells, or None. `1e6` and `1_000` are whole numbers; `1.0` is not."""
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    if _COMMA_NUMBER.fullmatch(text):
        raise ValueError(f"the comma in {text} is ambiguous; write a decimal point (0.5) or underscores (1_000)")
    if not _NUMBER.fullmatch(text) or len(text) > 64:
        return None
    exact = Decimal(text.replace("_", ""))
    plain_digits = not set(text) & set(".eE")
    whole = plain_digits or ("e" in text.lower() and abs(exact) < 2**53 and exact == exact.to_integral_value())
    return int(exact) if whole else float(exact)


def plain(value: Any) -> Any:
    """Ordinary Python values, where no setting gives a type: whatever looks like a number or a truth is one."""
    if isinstance(value, dict):
        keys = [plain(key) if str(key).removeprefix("-").isdecimal() else str(key) for key in value]
        return dict(zip(keys, map(plain, value.values()), strict=True))
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if not isinstance(value, Word):
        return value
    word = value.strip().lower()
    if value.literal:
        return str(value)
    if word in TRUE + FALSE + NULL:
        return None if word in NULL else word in TRUE
    if word.lstrip("+-") == ".inf":
        return float(word.replace(".", ""))
    try:
        number = read_number(value)
    except ValueError as error:
        raise UserError(f"{place_of(value)}{error}, or tag text as !!str.") from None
    return str(value) if number is None else number


def read_document(path: str | Path) -> Any:
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise UserError(f"{path} is larger than the limit of {MAX_BYTES // 1024} KiB for a settings file.")
    try:
        return parse_document(data.decode(json.detect_encoding(data)), str(path))
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise UserError(f"{path}, line {line}: this is not UTF-8 or UTF-16 text. Save the file as UTF-8.") from None


def parse_document(text: str, name: str) -> Any:
    """Nested dicts, lists and `Word`s, with anchors and merges applied; None for an empty document."""
    text = re.sub(r"\r\n?", "\n", text).replace("\N{NO-BREAK SPACE}", " ").rstrip("\x1a")
    text = re.sub(r"(?m)\t[ \t]*(?=#|$)", " ", text)  # tabs before a comment or the line's end mean nothing
    with contextlib.suppress(ValueError, RecursionError):
        json.loads(text)
        text = text.replace("\t", " ")  # JSON allows tabs where YAML does not
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except RecursionError:
        raise UserError(f"{name} is nested more deeply than the limit of {MAX_DEPTH}.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        cause = ", ".join(filter(None, [error.context, error.problem]))
        cause = "a tab is ambiguous as indentation or spacing; use spaces" if "'\\t'" in cause else cause
        raise UserError(f"{name}, line {line + 1}: {cause}.") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position)
        raise UserError(f"{name}, line {line + 1}: {str(error).splitlines()[0]}.") from None
    return None if root is None else _Reader(name, text).read(root, 0)


def same_key(key: str) -> str:
    name = key.strip().lstrip("-").replace("-", "_").lower()
    return "from_" if name == "from" else name  # which Python keeps for itself


class _Reader:
    def __init__(self, name: str, text: str) -> None:
        self.name, self.text, self.values = name, text, 0

    def place(self, node: yaml.Node) -> str:
        return f"{self.name}, line {node.start_mark.line + 1}"

    def read(self, node: yaml.Node, depth: int) -> Any:
        self.values += 1
        if depth > MAX_DEPTH or self.values > MAX_VALUES:
            limit = f"{MAX_VALUES:,} values or {MAX_DEPTH} levels"
            raise UserError(f"{self.place(node)}: it nests, or its aliases expand, beyond the limit of {limit}.")
        if node.tag not in _PLAIN_TAGS:
            raise UserError(f"{self.place(node)}: the tag {node.tag} is not allowed. Write plain values.")
        if isinstance(node, yaml.ScalarNode):
            word = Word(node.value)
            word.place = self.place(node)
            word.literal = self.text.startswith("!!str", node.start_mark.index) or bool(node.style and not node.value)
            return word
        if node.flow_style:  # type: ignore[attr-defined]
            self.check_commas(node)
        if isinstance(node, yaml.SequenceNode):
            return [self.read(item, depth + 1) for item in node.value]
        return self.read_mapping(node, depth)

    def check_commas(self, node: yaml.Node) -> None:
        """Between brackets YAML reads `0,5` as two items. Refuse that where a decimal comma is as likely."""
        mapping = isinstance(node, yaml.MappingNode)
        items = [item for pair in node.value for item in pair] if mapping else node.value
        gaps = [self.text[a.end_mark.index : b.start_mark.index] for a, b in zip(items, items[1:], strict=False)]
        for left, gap, right in zip(items, gaps, items[1:], strict=False):
            written = self.text[left.start_mark.index : right.end_mark.index]
            like_a_decimal = re.search(",0[0-9]", written) or (written.startswith("0,") and len(items) == 2)
            doubtful = mapping or set(gaps) != {","} or like_a_decimal
            if gap == "," and doubtful and re.fullmatch(r"[-+]?[0-9]+,[0-9]+(e-?[0-9]+)?", written):
                cure = "write a decimal point, or a space after the comma"
                raise UserError(f"{self.place(left)}: the comma in {written} is ambiguous; {cure}.")

    def read_mapping(self, node: yaml.Node, depth: int) -> dict[Word, Any]:
        own: dict[str, tuple[Word, Any]] = {}
        merged: dict[str, tuple[Word, Any]] = {}
        for key_node, value_node in node.value:
            key, value = self.read(key_node, depth + 1), self.read(value_node, depth + 1)
            if not isinstance(key, Word):
                raise UserError(f"{self.place(key_node)}: a key must be a single word.")
            if key_node.tag.endswith(":merge"):
                for source in value if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise UserError(f"{key.place}: << takes a mapping or a list of mappings.")
                    for other, item in source.items():
                        merged.setdefault(other.replace("-", "_"), (other, item))
            elif (spelling := key.replace("-", "_")) in own:
                raise UserError(f"{key.place}: {key} is repeated (first at {own[spelling][0].place}). Keep one.")
            else:
                own[spelling] = key, value
        return dict((merged | own).values())
