"""A player as the text of one Python file or one ES module, and running that text."""

import json
import shutil
import subprocess
import tempfile
import textwrap
import zlib
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from arena.errors import RunError, UserError
from arena.games import GameSpec
from arena.games.adapters.copies import is_open
from arena.games.adapters.plain import Plain
from arena.games.adapters.sources import game_name
from arena.games.layout import Layout, box_scale
from arena.nn import Agent
from arena.play.players import agent_of_seat
from arena.tools.export.samples import Answer, Game, flat
from arena.tools.export.tracing import Grids, Tracer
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


def _shared_input(layout: Layout, seat: int, numbers: Tensor, flags: Tensor) -> dict[str, Tensor]:
    """From a seat's own observation and legal moves to the row and mask that all seats share."""
    parts, counts = layout.parts[seat], layout.actions[seat].get("counts", [])
    pieces: list[Tensor] = []
    for part, own in zip(parts, numbers.split([prod(part["shape"]) for part in parts]), strict=True):
        if layout.grid_shape and not pieces:
            grid = own.view(part["view"]).movedim(0, 2 if part["channels_first"] else 0)
            height, width, channels = np.subtract(layout.grid_shape, grid.shape).tolist()
            pieces.append(pad(grid, (0, channels, 0, width, 0, height)).flatten())
        elif part["type"] == "box":
            pieces.append(own)
        else:
            levels = [start + torch.arange(count) for start, count in zip(part["starts"], part["counts"], strict=True)]
            pieces.append((own.repeat_interleave(torch.tensor(part["counts"])) == torch.cat(levels)).float())
    padding = torch.zeros(layout.observation_size - sum(map(len, pieces)))
    lacking = [torch.ones(1)] * (layout.branches - len(counts))  # a branch that the seat lacks has one choice
    mask = [pad(branch, (0, layout.choices - len(branch))) for branch in [*flags.split(counts), *lacking]]
    return {"row": torch.cat([*pieces, padding]), "mask": torch.cat([*mask, torch.ones(layout.dimensions)])}


def _answers(agent: Agent, row: Tensor, mask: Tensor, seat: Tensor, memory: Tensor) -> dict[str, Tensor]:
    distribution, value, memory = agent.step(row, mask, seat, memory)
    answers = {"value": value / agent.spec.reward_gain} | ({"memory": memory} if agent.core else {})
    if agent.layout.branches:
        answers["probs"] = distribution.logits.exp()
    if agent.layout.dimensions:
        answers |= {"mean": distribution.mean, "spread": agent.log_std.clamp(-5, 1).exp()}
    return answers


def source_of(agents: list[Agent], suffix: str, grids: Grids | None = None) -> str:
    """`grids` has the weights that were rounded."""
    spec, layout = agents[0].spec, agents[0].layout
    tracer = Tracer(dict(nn.ModuleList(agents).named_parameters("policy")), grids or {})
    inputs: dict[str, str] = {}
    seats = []
    for seat, index in enumerate(agent_of_seat(agents)):
        own, counts = _spaces(layout, seat), layout.actions[seat].get("counts", [])
        if (key := repr((layout.parts[seat], counts))) not in inputs:
            inputs[key] = f"input_{len(inputs)}"
            numbers, flags = torch.zeros(own["size"]), torch.ones(sum(counts))
            tracer.trace(inputs[key], partial(_shared_input, layout, seat), numbers=numbers, flags=flags)
        seats.append({"name": spec.seats[seat], **own, "steps": [inputs[key], f"network_{index}"]})
    for index, agent in enumerate(agents):
        position = {"row": torch.zeros(1, layout.observation_size), "mask": torch.ones(1, layout.mask_size).bool()}
        position |= {"seat": torch.tensor([0]), "memory": torch.zeros(1, agent.memory_size)}
        tracer.trace(f"network_{index}", partial(_answers, agent), **position)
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
    if is_python and spec.api == Plain.api:
        player["cells"] = prod(layout.grid_shape[:2])
        head = head.replace("import base64\n", "import base64\nimport copy\n")
        head = head.replace(
            "    act(obs", "    move(game)                       one of the game's legal moves\n    act(obs"
        )
        head += (HERE / "plain.py").read_text().partition("# COPIED\n")[2] + "\n\n"

    def listed(value: Any) -> str:
        """A long list of seats or steps has a line for each."""
        if isinstance(value, list) and isinstance(value[0], dict | str):
            return "[\n" + textwrap.indent("".join(f"{literal(item)},\n" for item in value), "    ") + "  ]"
        return literal(value)

    tables: dict[str, dict[str, Any]] = {"PLAYER": player, "STEPS": tracer.p.steps, "WEIGHTS": tracer.p.constants}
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
