"""`python -m arena COMMAND`."""

import importlib
import sys
from collections.abc import Sequence

from arena import stops
from arena.errors import UserError, did_you_mean, exits_cleanly

COMMANDS = {
    "describe": "check a game, and print its traits and how it would be trained",
    "compare": "check compiled rules move by move against their Python version",
    "sweep": "run a grid of experiments from a YAML file, and compare them",
    "evaluate": "rank players, and measure how strong and how exploitable they are",
    "play": "play a trained player in the terminal or on a page, or record two as a GIF",
    "report": "ask a player about the game: who is ahead, what is worth doing, and what a variant changes",
    "review": "list the costliest moves of a recorded game",
    "export": "write a player as one Python file, one JavaScript module or an ONNX model",
    "dashboard": "browse runs and results in a local web page",
}


def main(argv: Sequence[str] | None = None) -> None:
    if argv is None and (__name__ == "__main__" or stops.is_the_program("arena")):
        stops.own_the_process("arena")
    name, *rest = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if name in COMMANDS:  # here, where a signal simply exits: torch's import does not survive an exception
        importlib.import_module(f"arena.tools.{name}")
    _run(name, rest)


@exits_cleanly
def _run(name: str, rest: list[str]) -> None:
    lines = [f"  {command:10} {text}" for command, text in COMMANDS.items()]
    usage = "\n".join(["usage: python -m arena COMMAND [--help]", "", *lines])
    if name in ("-h", "--help"):
        print(usage)
    elif name in COMMANDS:
        importlib.import_module(f"arena.tools.{name}").main(rest)
    else:
        raise UserError(f"There is no command {name!r}.{did_you_mean(name, COMMANDS)}\n{usage}")


if __name__ == "__main__":
    main()
