"""List the names and signatures of a checkout: `python tests/list_names.py CHECKOUT MODULE... > names.json`."""

import ast
import importlib
import inspect
import json
import sys


def parameters(thing):
    """Each parameter as `name` or `name=default`, after `*` or `**` if it gathers and `:` if it is keyword-only."""
    marks = {"VAR_POSITIONAL": "*", "VAR_KEYWORD": "**", "KEYWORD_ONLY": ":"}
    listed = []
    for parameter in inspect.signature(getattr(thing, "py_func", thing)).parameters.values():
        text = marks.get(parameter.kind.name, "") + parameter.name
        if parameter.default is not parameter.empty:
            text += "=" + getattr(parameter.default, "__name__", repr(parameter.default))
        listed.append(text)
    return listed


def defined_in(body):
    """The public names that these statements define, each with its statement."""
    for statement in body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            names = [statement.name]
        elif isinstance(statement, ast.Assign):
            names = [node.id for node in ast.walk(statement.targets[0]) if isinstance(node, ast.Name)]
        else:
            names = [statement.target.id] if isinstance(statement, ast.AnnAssign) and statement.value else []
        yield from ((name, statement) for name in names if not name.startswith("_"))


def names_in(holder, body):
    """From each name to its parameters, or to None where it is only a value."""
    found = {}
    for name, statement in defined_in(body):
        if not hasattr(holder, name):  # a dataclass's field with a factory, which its class's parameters show
            continue
        thing = getattr(holder, name)
        is_class = isinstance(statement, ast.ClassDef)
        has_signature = isinstance(statement, ast.FunctionDef) and callable(thing)
        has_signature |= is_class and not issubclass(thing, Exception | str) and not hasattr(thing, "_is_protocol")
        found[name] = parameters(thing) if has_signature else None
        if is_class:
            methods = [inner for inner in statement.body if isinstance(inner, ast.FunctionDef)]
            found |= {f"{name}.{inner}": listed for inner, listed in names_in(thing, methods).items()}
    return found


if __name__ == "__main__":
    sys.path.insert(0, sys.argv[1])
    lines = []
    for module in map(importlib.import_module, sys.argv[2:]):
        for name, listed in names_in(module, ast.parse(inspect.getsource(module)).body).items():
            lines.append(f'"{module.__name__}:{name}": {json.dumps(listed)}')
    print("{\n" + ",\n".join(lines) + "\n}")
