"""Write a trained player as an ONNX file that runs without this project, and check that it plays the same."""

import json
import logging
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from tyro.conf import Positional

from arena.common.config import parse_tool
from arena.errors import RunError, UserError, import_extra
from arena.games.layout import Layout, box_scale
from arena.nn import Agent
from arena.play.loading import NASH, is_trained, load_agents, nash_mixture, path_of
from arena.play.players import agent_of_seat
from arena.play.policy import Policy
from arena.tools._files import require_ours
from arena_utils import write_whole

TOLERANCE, TRIALS = 1e-4, 64


@dataclass
class Args:
    player: Positional[str]
    """a run or a snapshot"""
    out: str | None = None
    """the file to write, by default policy.onnx; its description goes beside it, as .json"""
    network: str | None = None
    """file.py:Class, if it was trained with a network of your own"""


def takes_raw(layout: Layout) -> bool:
    """Whether the game's observation is one array, alike for all seats, that the model can take as it comes."""
    shapes = {str([part["shape"] for part in parts]) for parts in layout.parts}
    plain = all(len(parts) == 1 and parts[0]["type"] == "box" and "gain" not in parts[0] for parts in layout.parts)
    return len(shapes) == 1 and plain and not layout.frames


class Exported(nn.Module):
    def __init__(self, agents: list[Agent]) -> None:
        super().__init__()
        self.agents, self.layout = nn.ModuleList(agents), agents[0].layout
        self.agent_of_seat = torch.tensor(agent_of_seat(agents))
        self.scales = torch.zeros(4, len(self.layout.actions), self.layout.dimensions)  # centre, radius, low and high
        for seat, space in enumerate(self.layout.actions):
            if "low" in space:
                bounds = np.clip([*box_scale(space), space["low"], space["high"]], -3e38, 3e38)
                self.scales[:, seat, : len(space["low"])] = torch.tensor(bounds)

    def forward(
        self, observation: Tensor, action_mask: Tensor, seat: Tensor, memory: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        layout = self.layout
        if takes_raw(layout) and layout.parts[0][0].get("channels_first"):
            observation = observation.reshape(-1, *layout.parts[0][0]["view"]).permute(0, 2, 3, 1)
        rows = observation.reshape(-1, layout.observation_size)
        results: list[Tensor] = []
        for index, agent in enumerate(self.agents):
            distribution, _, next_memory = agent.step(rows, action_mask != 0, seat, memory)  # type: ignore[operator]
            own = [distribution.tied_logits().exp().flatten(1)] if layout.branches else []
            if layout.dimensions:
                centre, radius, low, high = (scale[seat] for scale in self.scales)
                own.append(torch.minimum(torch.maximum(centre + radius * distribution.mean, low), high))
            if memory is not None:
                own.append(next_memory)
            chosen = self.agent_of_seat[seat, None] == index
            results = [torch.where(chosen, *pair) for pair in zip(own, results, strict=True)] if results else own
        return tuple(results)


def description(agents: list[Agent]) -> dict[str, Any]:
    spec, layout = agents[0].spec, agents[0].layout
    observation: dict[str, Any] = {"dtype": "float32", "shape": ["batch", layout.observation_size]}
    if takes_raw(layout):
        part = layout.parts[0][0]
        observation["shape"] = ["batch", *part["shape"]]
        observation["from"] = "observation" + "".join(f"[{key!r}]" for key in part["path"])
    else:
        observation |= {
            "from": "The seat's parts in order, each flattened: a grid first, as (height, width, channels) padded with "
            "zeros to grid_shape; a box as it is, or as (value - shift) * gain where its part has those; a discrete "
            "value one-hot. Zeros fill the rest.",
            "parts_by_seat": dict(zip(spec.seats, layout.parts, strict=True)),
            "grid_shape": layout.grid_shape,
        }
        if layout.frames:
            observation["frames"] = layout.frames | {
                "how": "Act on every skip-th frame, taking its maximum with the frame before if skip > 1. If grey, "
                "weigh RGB by 0.299, 0.587 and 0.114. If resize, scale to 84 by 84 as SuperSuit does, which is not "
                "other libraries' bilinear: along an axis of n pixels, pixel j interpolates the two nearest to "
                "(j + 0.5) * (n - 1) / 84, with no antialiasing. Both steps round down. Stack the last frames "
                "along the channels, oldest first, with zeros before the episode's start. Values stay from 0 to 255."
            }
    mask = "1 where legal: choices_per_branch flags for each branch, then one for each continuous dimension"
    outputs = {"probabilities": {"shape": ["batch", layout.branches * layout.choices]}} if layout.branches else {}
    outputs |= {"action": {"shape": ["batch", layout.dimensions]}} if layout.dimensions else {}
    memory = {}
    if size := agents[0].memory_size:
        source = "zeros at a seat's first decision of an episode, and then the next_memory of its decision before"
        memory = {"memory": {"dtype": "float32", "shape": ["batch", size], "from": source}}
        outputs["next_memory"] = {"shape": ["batch", size]}
    return {
        "game": Path(spec.env_id).name if ".py:" in spec.env_id else spec.env_id,
        "inputs": {
            "observation": observation,
            "action_mask": {"dtype": "int8", "shape": ["batch", layout.mask_size], "from": mask},
            "seat": {"dtype": "int64", "shape": ["batch"], "from": {name: n for n, name in enumerate(spec.seats)}},
            **memory,
        },
        "outputs": outputs,
        "choices_per_branch": layout.choices,
        "first_action_by_seat": {name: layout.actions[seat].get("starts") for seat, name in enumerate(spec.seats)},
        "play": "sample from the probabilities" if agents[0].design.samples else "take the argmax",
    }


def trials(policy: Policy) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Random inputs for the model, and what the loaded policy answers. They need no game, so any player exports.

    A policy with a memory plays each seat's trials as one episode.
    """
    layout, rng, inputs, answers = policy.layout, np.random.default_rng(0), [], []
    for trial in range(TRIALS):
        seat = trial % policy.spec.num_seats
        name, counts = policy.spec.seats[seat], layout.actions[seat].get("counts")
        leaves = [_random_leaf(part, rng) for part in layout.parts[seat]]
        observation: Any = {}
        for part, leaf in zip(layout.parts[seat], leaves, strict=True):
            observation = _put(observation, part["path"], leaf)
        mask = counts and [(rng.random(count) < 0.6) | (np.arange(count) == trial % count) for count in counts]
        row, legal = policy.encode(seat, observation, mask, layout.new_frames())
        inputs.append([leaves[0] if takes_raw(layout) else row, legal, seat])
        for seen in policy._memories.values():  # every trial is a first frame
            seen.frames, seen.calls = layout.new_frames(), 0
        answer = policy.probs(observation, name, mask) if counts else None
        action = policy.act(observation, name, mask, sample=False)
        answer = action if answer is None else answer
        answers.append(answer.ravel())
    columns = zip(*inputs, strict=True)
    return [np.array(column, dtype) for column, dtype in zip(columns, ("f4", "i1", "i8"), strict=True)], answers


def _random_leaf(part: dict[str, Any], rng: np.random.Generator) -> np.ndarray:
    if part["type"] != "box":
        return (rng.integers(part["counts"]) + part["starts"]).reshape(part["shape"])
    if "gain" in part:
        return (rng.uniform(-1, 1, part["size"]) / part["gain"] + part["shift"]).reshape(part["shape"])
    values = rng.uniform(max(part["low"], -2), min(part["high"], 255 if part["dtype"] == "uint8" else 2), part["shape"])
    return (values if "float" in part["dtype"] else values.round()).astype(part["dtype"])


def _put(tree: Any, path: list[Any], leaf: Any) -> Any:
    return tree | {path[0]: _put(tree.get(path[0], {}), path[1:], leaf)} if path else leaf


def _run(session: Any, names: list[str], inputs: list[np.ndarray], memory_size: int) -> list[np.ndarray]:
    """The model's results for the trials. With a memory they go one by one, each fed what its seat's last gave back."""
    if not memory_size:
        return session.run(None, dict(zip(names, inputs, strict=True)))
    results, memories = [], np.zeros((inputs[2].max() + 1, 1, memory_size), np.float32)
    for trial, seat in enumerate(inputs[2]):
        feed = [*(column[trial, None] for column in inputs), memories[seat]]
        *result, memories[seat] = session.run(None, dict(zip(names, feed, strict=True)))
        results.append(result)
    return [np.concatenate(column) for column in zip(*results, strict=True)]


def main(argv: Sequence[str]) -> None:
    args = parse_tool(Args, argv, "export", __doc__)
    if args.player.startswith(NASH):
        files = "".join(f"\n  {weight:.3f}  {path}" for path, weight in nash_mixture(path_of(args.player)).items())
        raise UserError(f"A mixture is several networks. Export each, and draw one for each episode:{files}")
    if not is_trained(args.player):
        raise UserError(f"{args.player} has no network to export. Give a run or a snapshot.")
    out = Path(args.out or "policy.onnx")
    if out.suffix != ".onnx":
        raise UserError(f"--out is {out}, but it must end in .onnx.")
    require_ours(out.with_suffix(".json"), b'"choices_per_branch"', "Give --out another name.")
    if not args.out:
        require_ours(out, b'"choices_per_branch"', "Name the file to write with --out.")
    runtime, _ = (import_extra(name, "onnx onnxscript onnxruntime", "export") for name in ("onnxruntime", "onnxscript"))
    agents = load_agents(args.player, args.network)
    about, layout = description(agents), agents[0].layout
    inputs, answers = trials(Policy(agents))

    examples = [torch.as_tensor(array[:3]) for array in inputs]
    if memory_size := agents[0].memory_size:
        examples.append(torch.zeros(3, memory_size))
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        batch = torch.export.Dim("batch")
        program: Any = torch.onnx.export(
            Exported(agents).eval(),
            tuple(examples),
            input_names=list(about["inputs"]),
            output_names=list(about["outputs"]),
            dynamic_shapes=[{0: batch}] * len(examples),
            dynamo=True,
            verbose=False,
        )
    model = program.model_proto
    model.doc_string = text = json.dumps(about, indent=2)
    for node in model.graph.node:  # the exporter's notes hold this machine's paths
        del node.metadata_props[:]

    session = runtime.InferenceSession(model.SerializeToString())
    results = _run(session, list(about["inputs"]), inputs, memory_size)
    error = 0.0
    for trial, (seat, answer) in enumerate(zip(inputs[2], answers, strict=True)):
        space = layout.actions[seat]
        if "counts" in space:
            branches = results[0][trial].reshape(layout.branches, -1)
            found = np.concatenate([branch[:count] for branch, count in zip(branches, space["counts"], strict=False)])
        else:
            found = results[-1][trial][: len(answer)]
            found = found if "float" in space["dtype"] else found.round()
        error = max(error, np.nan_to_num(np.abs(found - answer) / np.maximum(np.abs(answer), 1), nan=np.inf).max())
    if error > TOLERANCE:
        raise RunError(f"The ONNX model differs from load_policy by {error:.2g}, so it was not written.")
    write_whole(out, model.SerializeToString())
    write_whole(out.with_suffix(".json"), text.encode())
    print(f"Wrote {out} and {out.with_suffix('.json')}, which describes its inputs.")
    print(f"On {TRIALS} inputs, onnxruntime agrees with load_policy to within {error:.1e}.")
