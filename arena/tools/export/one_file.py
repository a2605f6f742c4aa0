"""A player as the text of one Python file or one ES module, and running that text."""

import json
import shutil
import subprocess
import tempfile
import textwrap
import zlib
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from arena.errors import RunError, UserError
from arena.games import GameSpec
from arena.games.adapters.copies import is_open
from arena.games.adapters.sources import game_name
from arena.games.layout import Layout, box_scale
from arena.nn import Agent
from arena.play.players import agent_of_seat
from arena.tools.export.program import Program
from arena.tools.export.samples import Answer, Game, flat
from arena.tools.export.steps import AgentSteps, Grids, write_input
from arena_utils import Snapshot

HERE = Path(__file__).parent
# It is given the module's address and, on its standard input, the games.
NODE_CHECK = """
const bot = await import(process.argv[1]), answers = [];
for (const game of JSON.parse((await import("node:fs")).readFileSync(0, "utf8"))) {
  bot.reset();
  for (const [observation, mask, seat] of game) {
    const value = bot.value(observation, mask, seat), probs = mask && bot.probs(observation, mask, seat);
    answers.push([probs, value, bot.act(observation, mask, seat, false)]);
  }
}
console.log(JSON.stringify(answers));
"""


def check_network(snapshot: Snapshot) -> None:
    if (is_own := snapshot["design"]["network"]) or snapshot["game"]["layout"]["kind"] == "picture":
        what = "A network of your own" if is_own else "The network for large pictures"
        raise UserError(f"{what} cannot be written as one file. Export it as ONNX: --out policy.onnx")


def can_think(spec: GameSpec, agents: list[Agent]) -> bool:
    is_a_board = spec.turn_based and spec.layout.discrete and is_open(spec) and not spec.chance_in_play
    return is_a_board and spec.competitive and not agents[0].core


def source_of(agents: list[Agent], suffix: str, grids: Grids | None = None) -> str:
    """`grids` has the weights that were rounded."""
    spec, layout, p = agents[0].spec, agents[0].layout, Program()
    inputs: dict[str, str] = {}
    seats = []
    for seat, index in enumerate(agent_of_seat(agents)):
        spaces = repr((layout.parts[seat], layout.actions[seat].get("counts")))
        if spaces not in inputs:
            p.begin(inputs.setdefault(spaces, f"input_{len(inputs)}"))
            write_input(p, layout, seat)
        seats.append({"name": spec.seats[seat], **_spaces(layout, seat), "steps": [inputs[spaces], f"network_{index}"]})
    for index, agent in enumerate(agents):
        p.begin(f"network_{index}")
        AgentSteps(p, agent, grids or {}, f"policy_{index}." * (len(agents) > 1)).write()
    player = {"game": game_name(spec.env_id), "samples": agents[0].design.samples, "needs_mask": spec.needs_mask}
    player |= {"choices": layout.choices, "memory": agents[0].memory_size, "seats": seats}

    is_python = suffix == ".py"
    comment, literal = ("#", ascii) if is_python else ("//", json.dumps)
    head, _, rest = (HERE / f"runtime{suffix}").read_text().partition(f"{comment} DATA\n")
    if is_python and can_think(spec, agents):
        from arena.search import value_units

        player |= {"teams": spec.teams, "flatten": agents[0].design.prior_temperature}
        player["value_units"] = [float(number) / spec.reward_gain for number in value_units(spec)]
        head = head.replace("import base64\n", "import base64\nimport time\nfrom collections.abc import Callable\n")
        head = head.replace(
            "\n\n`observation`", "\n    think(state, seat, seconds, ...) a move by search\n\n`observation`"
        )
        head += (HERE / "thinking.py").read_text().partition("# COPIED\n")[2] + "\n\n"

    def listed(value: Any) -> str:
        """A long list of seats or steps has a line for each."""
        if isinstance(value, list) and isinstance(value[0], dict | str):
            return "[\n" + textwrap.indent("".join(f"{literal(item)},\n" for item in value), "    ") + "  ]"
        return literal(value)

    tables: dict[str, dict[str, Any]] = {"PLAYER": player, "STEPS": p.steps, "WEIGHTS": p.constants}
    for name, table in tables.items():
        entries = "".join(f"  {literal(key)}: {listed(value)},\n" for key, value in table.items())
        head += f"{name} = {{\n{entries}}}\n" if is_python else f"export const {name} = {{\n{entries}}};\n"
    text = head + rest.partition(f"{comment} END\n")[2] + f"{comment} Checksum: "
    return f"{text}{zlib.crc32(text.encode()):08x}\n"


def is_unedited(path: Path) -> bool:
    """Whether it is an export, with nothing of a user's in it."""
    data = path.read_bytes() if path.is_file() else b""
    return data[-9:] == b"%08x\n" % zlib.crc32(data[:-9])


def _spaces(layout: Layout, seat: int) -> dict[str, Any]:
    parts, action = layout.parts[seat], dict(layout.actions[seat])
    sizes = [prod(part["shape"]) for part in parts]
    own: dict[str, Any] = {
        "parts": [{key: part[key] for key in ("path", "shape")} for part in parts],
        "size": sum(sizes),
    }
    if any("gain" in part for part in parts):
        for key, plain in {"shift": 0, "gain": 1}.items():
            own[key] = [x for part, size in zip(parts, sizes, strict=True) for x in part.get(key, [plain] * size)]
    if "low" in action:
        bounds = np.clip([*box_scale(action), action["low"], action["high"]], -3e38, 3e38).tolist()
        action |= dict(zip(("centre", "radius", "low", "high"), bounds, strict=True))
    return own | {"action": action}


def answers_of_python(source: str, games: list[Game]) -> list[Answer]:
    bot: dict[str, Any] = {}
    exec(source, bot)  # our own text, in which a snapshot's words are only ever string literals
    answers = []
    for game in games:
        bot["reset"]()
        for question in game:
            value, probs = bot["value"](*question), None if question.mask is None else bot["probs"](*question)
            answers.append(Answer(probs, value, bot["act"](*question, sample=False)))
    return answers


def answers_of_node(source: str, layout: Layout, games: list[Game]) -> list[Answer] | None:
    """None without Node."""
    if not (node := shutil.which("node")):
        return None
    asked = [[(flat(layout, seat, seen), mask, seat) for seen, mask, seat in game] for game in games]
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "bot.mjs")).write_text(source)
        command = [node, "--input-type=module", "--eval", NODE_CHECK, path.as_uri()]
        done = subprocess.run(
            command, input=json.dumps(asked, default=np.ndarray.tolist), capture_output=True, text=True
        )
    if done.returncode:
        raise RunError(f"The module failed in Node, so it was not written:\n{done.stderr[-1000:]}")
    return [Answer(*answer) for answer in json.loads(done.stdout)]
