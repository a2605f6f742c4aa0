"""A player as an ONNX model, its description, and running that model."""

import io
import json
import logging
import warnings
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from arena.errors import UserError, import_extra
from arena.games.actions import built
from arena.games.layout import Layout, box_scale, leaf
from arena.nn import Agent
from arena.play.players import agent_of_seat
from arena.play.policy import Policy
from arena.tools.export.samples import Answer, Game

OPSET = 18  # the oldest that torch's exporter writes
PACKAGES = "onnxscript onnxruntime"
STRUCTURE = (
    "The entries take branches, or for a box dimensions, in order. A one_of first takes a branch that picks its entry, "
    "whose mask must forbid entries with no legal move. An entry with a table takes one branch, which counts through "
    "combinations of those sizes, the last fastest; add its offsets."
)


def takes_raw(layout: Layout) -> bool:
    """Whether the game's observation is one array, alike for all seats, that the model can take as it comes."""
    shapes = {str([part["shape"] for part in parts]) for parts in layout.parts}
    plain = all(len(parts) == 1 and parts[0]["type"] == "box" and "gain" not in parts[0] for parts in layout.parts)
    return len(shapes) == 1 and plain and not layout.frames


class Exported(nn.Module):
    def __init__(self, agents: list[Agent]) -> None:
        super().__init__()
        self.agents, self.layout = nn.ModuleList(agents), agents[0].layout
        self.agent_of_seat, self.gain = torch.tensor(agent_of_seat(agents)), agents[0].spec.reward_gain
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
            distribution, value, next_memory = agent.step(rows, action_mask != 0, seat, memory)  # type: ignore[operator]
            own = [distribution.tied_logits().exp().flatten(1)] if layout.branches else []
            if layout.dimensions:
                centre, radius, low, high = (scale[seat] for scale in self.scales)
                own.append(torch.minimum(torch.maximum(centre + radius * distribution.mean, low), high))
            if memory is not None:
                own.append(next_memory)
            own.append(value[:, None] / self.gain)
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
    outputs["value"] = {"shape": ["batch", 1]}
    nested = {}
    if any(space["type"] == "nested" or "table" in space for space in layout.actions):
        forms = [{key: space[key] for key in space if key not in ("low", "high")} for space in layout.actions]
        nested = {"structure_by_seat": dict(zip(spec.seats, forms, strict=True)), "structure": STRUCTURE}
    return {
        "opset": OPSET,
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
        **nested,
        "play": "sample from the probabilities" if agents[0].design.samples else "take the argmax",
    }


def model_of(agents: list[Agent]) -> tuple[bytes, str]:
    """The model, and its description."""
    passes, about = import_extra("onnxscript", PACKAGES, "export").ir.passes.common, description(agents)
    examples = [
        torch.zeros(3, *one["shape"][1:], dtype=getattr(torch, one["dtype"])) for one in about["inputs"].values()
    ]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # or it lists every operator of torchvision's
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):  # a failure prints graphs
            program = torch.onnx.export(
                Exported(agents).eval(),
                tuple(examples),
                input_names=list(about["inputs"]),
                output_names=list(about["outputs"]),
                dynamic_shapes=[{0: "batch"}] * len(examples),
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise UserError(
            f"This network cannot be written as ONNX: {cause}\nIts `forward` may use only operators that ONNX has, "
            "and no `if` on a tensor's values: use torch.where."
        ) from None
    assert program
    passes.ClearMetadataAndDocStringPass()(program.model)  # they hold this machine's paths
    program.model.doc_string = text = json.dumps(about, indent=2)
    return program.model_proto.SerializeToString(), text


def answers_of(model: bytes, agents: list[Agent], games: list[Game]) -> list[Answer]:
    """Each question is asked twice in one batch, which is not of the size that the model was traced with."""
    session = import_extra("onnxruntime", PACKAGES, "export").InferenceSession(model)
    policy, layout, about, answers = Policy(agents), agents[0].layout, description(agents), []
    for game in games:
        memories = np.zeros((len(layout.parts), agents[0].memory_size))
        for observation, mask, seat in game:
            row, legal = policy.encode(seat, observation, mask, layout.new_frames())
            given = leaf(layout.parts[seat][0], observation) if takes_raw(layout) else row, legal, seat, memories[seat]
            feed = {
                name: np.array([x, x], one["dtype"])
                for (name, one), x in zip(about["inputs"].items(), given, strict=False)
            }
            out = {name: rows[1] for name, rows in zip(about["outputs"], session.run(None, feed), strict=True)}
            memories[seat], space = out.get("next_memory", 0), layout.actions[seat]
            padded = out.get("probabilities", np.zeros(0)).reshape(layout.branches, layout.choices)
            branches = [row[:count] for row, count in zip(padded, space.get("counts", ()), strict=False)]
            choices = np.add([branch.argmax() for branch in branches], space.get("starts", ()))
            action = built(space, iter(choices), iter(out.get("action", ())))
            answers.append(Answer(np.hstack(branches) if branches else None, out["value"][0], action))
    return answers
