"""Building an agent from a snapshot, or to try a user's network, with clear errors."""

from collections.abc import Iterable

import torch

from arena.common import trust
from arena.common.config import command_line
from arena.common.user_code import their_traceback
from arena.errors import UserError
from arena.games import GameSpec
from arena.nn.agent import Agent, Design, NetworkClass, load_network_class
from arena_utils import Snapshot


def agent_from_snapshot(snapshot: Snapshot, network: str | NetworkClass | None = None, name: str = "It") -> Agent:
    """A frozen agent on the CPU."""
    try:
        spec, design = GameSpec.from_dict(snapshot["game"]), Design(**snapshot["design"])
        if design.network and not network and trust.is_remembered(design.network):
            network = design.network
        if design.network and not network:
            raise UserError(
                f"{name} was trained elsewhere with a network of its own, and loading never runs code that a file "
                f"names. If you trust it, add {command_line(['--network', design.network])}, or call "
                f"load_policy(path, network={design.network!r})."
            )
        with torch.random.fork_rng(devices=[]):
            agent = Agent(spec, design, network if design.network else None, tie_mirror_images=False)
        agent.load_own_parts(snapshot["weights"])
    except (KeyError, TypeError, RuntimeError) as error:
        raise UserError(f"{name} does not fit its network: {str(error)[:300]}") from None
    return agent.requires_grad_(False).eval()


def agents_from(snapshots: Iterable[Snapshot], network: str | None, device: str) -> list[Agent]:
    return [agent_from_snapshot(snapshot, network).to(device) for snapshot in snapshots]


def try_network(spec: GameSpec, design: Design) -> Agent:
    """Build an agent, and check that a user's network keeps to the interface."""
    network, layout = load_network_class(design.network), spec.layout
    try:
        with torch.random.fork_rng(devices=[]):
            agent = Agent(spec, design, network)
            grid = torch.zeros(2, *layout.grid_shape) if layout.grid_shape else None
            found = agent.network(grid, torch.zeros(2, agent.network_inputs))
        shapes = [tuple(tensor.shape) for tensor in found]
    except Exception as error:
        raise UserError(
            f"The network {design.network} failed. It is built as Class(grid_shape, vector_size, num_outputs) and "
            f"called with (grid, vector):\n{their_traceback(error)}"
        ) from None
    if shapes != (wanted := [(2, agent.network_outputs), (2,)]):
        raise UserError(f"For a batch of 2, {design.network} must return shapes {wanted}, but it returned {shapes}.")
    return agent
