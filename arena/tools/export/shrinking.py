"""Making a player fit a number of bytes: by rounding its weights, and if that is not enough, by distilling it."""

import copy
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from arena.errors import UserError
from arena.games import Host, game_seeds
from arena.games.symmetries import group_of
from arena.nn import Agent, make_optimizer
from arena.nn.networks import Network
from arena.nn.tying import twins_of
from arena.play.matches import match_opening, own_random_streams
from arena.play.players import find
from arena.tools.export.program import Grid
from arena.tools.export.tracing import Grids, Rounded
from arena.train import Batch, Lessons, LessonStore

BITS = 12, 8, 7, 6, 5, 4  # for a matrix's entries; below that, a smaller network does better
BITS_WHEN_DISTILLED, VECTOR_BITS = 5, 12
SMALL = 4096  # entries, below which a matrix costs little
CALIBRATION, BATCH, STEPS_FOR_A_BATCH, LEARNING_RATE = 8192, 1024, 24, 8e-3
Size = Callable[[list[Agent], Grids], int]  # of the file


def fit(agents: list[Agent], host: Host, size: Size, most: int, seconds: float) -> tuple[list[Agent], Grids, str]:
    """The player that fits, its rounded weights, and how it was made."""

    def bits_that_fit(agents: list[Agent], choices: Any = BITS) -> int:
        return next((bits for bits in choices if size(*rounded(agents, bits)) <= most), 0)

    with own_random_streams(0):
        how = ""
        if not (bits := bits_that_fit(agents)):
            widths = range((agents[0].design.width - 1) // 8 * 8, 0, -8)
            students = ([_student(agent, width) for agent in agents] for width in widths)
            if not (fitting := next((one for one in students if bits_that_fit(one, [BITS_WHEN_DISTILLED])), None)):
                least = size(*rounded([_student(agent, 8) for agent in agents], BITS_WHEN_DISTILLED))
                raise UserError(f"--max-bytes is {most:,}, but the smallest network for this game takes {least:,}.")
            how = f"distilled to a width of {fitting[0].design.width}, and "
            print(f"Even at {BITS[-1]} bits it is too large, so it is being {how[:-6]}, for {seconds:g} s.", flush=True)
            for student, teacher in zip(fitting, agents, strict=True):
                distil(student, teacher, host, seconds / len(agents))
            agents, bits = fitting, bits_that_fit(fitting)
        positions = [_positions(agent, host) for agent in agents]
        # A rounded array is stored once if it equals another, and its bounds are written out, so the size may move.
        while size(*(result := rounded(agents, bits, positions))) > most:
            if (bits := bits - 1) < 2:
                raise UserError(f"--max-bytes is {most:,}, which no rounding of this network fits. Raise it.")
    return *result, f"{how}rounded to {bits} bits"


def _student(teacher: Agent, width: int) -> Agent:
    design = replace(teacher.design, width=width, depth=min(teacher.design.depth, 1), options=0, extra_outputs=0)
    student = Agent(teacher.spec, design).eval()
    student.load_state_dict({name: x for name, x in teacher.state_dict().items() if "_scale." in name}, strict=False)
    return student


@torch.inference_mode()
def _play(agent: Agent, host: Host, seed: int) -> Lessons:
    """Positions of its own play, more varied than it would choose."""
    spec, games = host.spec, host.spare(host.capacity)
    rows: list[tuple] = []
    games.reset(game_seeds(games.size, seed), (0, 2 * match_opening(spec)[1]))
    games.restarts, live = False, np.ones(games.size, bool)
    while live.any() and len(rows) < 500:
        where = find(games.acting & live[:, None])
        games.actions[where] = agent.decide(games, where)[0].flattened(1.5).sample().numpy()
        unused, tracks = np.zeros(len(where[0]), np.float32), where[0] * spec.num_seats + where[1]
        rows.append((games.obs[where], games.mask[where], where[1], games.actions[where], unused, unused, tracks))
        games.step(live)
        live &= ~games.done
    return Lessons(*map(np.concatenate, zip(*rows, strict=True)))


def _positions(agent: Agent, host: Host) -> list[Batch]:
    store = LessonStore(agent, CALIBRATION)
    while len(store) < CALIBRATION:
        store.add(_play(agent, host, store.added))
    return store.everything()


def distil(student: Agent, teacher: Agent, host: Host, seconds: float) -> None:
    """The student learns the teacher's probabilities and values, in positions that each of them reaches."""
    optimizer = make_optimizer(student, "muon", LEARNING_RATE, momentum=0.9, weight_decay=0.02)
    store, rng = LessonStore(teacher, LessonStore.usual_capacity(host.spec) // 4), np.random.default_rng(0)
    deadline = time.monotonic() + seconds
    while (left := (deadline - time.monotonic()) / seconds) > 0:
        store.add(_play(student if rng.random() < 0.5 else teacher, host, store.added))
        for group in optimizer.param_groups:
            group["lr"] = LEARNING_RATE * left
        for _ in range(STEPS_FOR_A_BATCH):
            batch = store.sample(BATCH, rng)
            (wanted, their_values), (found, values) = teacher.evaluate(batch), student.evaluate(batch)
            value_loss = ((values - their_values) / (teacher.value_scale.std + 1e-12)).square().mean()
            optimizer.zero_grad()
            (wanted.kl(found).mean() + value_loss).backward()
            nn.utils.clip_grad_norm_(student.parameters(), 1.0)
            optimizer.step()
    student.requires_grad_(False)


@torch.no_grad()
def rounded(agents: list[Agent], bits: int, positions: list[list[Batch]] | None = None) -> tuple[list[Agent], Grids]:
    """Copies whose weights lie on grids. With each one's `positions`, rounding errors make up for each other there."""
    twins = copy.deepcopy(agents)
    grids: dict[Tensor, Rounded] = {}
    for index, twin in enumerate(twins):
        moments, ties = _input_moments(twin, positions[index]) if positions else {}, _ties(twin)
        for name, weight in twin.named_parameters():
            if weight in ties:
                grids[weight] = _round_tied(weight, ties[weight], bits, moments.get(weight))
            elif weight.dim() == 2:
                own_bits = max(bits, 8) if weight.numel() < SMALL else bits
                grid, scales = _rounded_matrix(weight.double(), own_bits, moments.get(weight))
                grids[weight] = Rounded(grid, scales)
                weight.copy_(torch.from_numpy(grid.values() * scales.values()).T)
            elif name != "log_std":
                grids[weight] = Rounded(grid := _rounded_vector(weight.numpy()))
                weight.copy_(torch.from_numpy(grid.values()))
    return twins, grids


def _ties(agent: Agent) -> dict[Tensor, np.ndarray]:
    """The large matrices that a symmetry leaves as they are, each with its entries' twins."""
    network: Any = agent.network
    if not (isinstance(network, Network) and (group := group_of(agent.spec))) or agent.core or agent.design.options:
        return {}
    every = twins_of(network, group, agent.layout.grid_size, agent.features)
    ties: dict[Tensor, np.ndarray] = {}
    for name, weight in network.named_parameters() if every else ():
        is_large = weight.dim() == 2 and weight.numel() >= SMALL and name.startswith(("from_", "blocks"))
        if is_large and (weight - weight.flatten()[every[name]].mean(0)).norm() < 0.1 * weight.norm():
            ties[weight] = every[name]
    return ties


def _round_tied(weight: Tensor, twins: np.ndarray, bits: int, moments: Tensor | None) -> Rounded:
    images, turns = twins[:, :, 0] // weight.shape[1], twins[:, 0] % weight.shape[1]  # of the outputs, and the inputs
    kept = np.unique(images.min(0))
    order = np.unique(images[:, kept], return_index=True)[1]
    if moments is not None:
        moments = torch.stack([moments[turn][:, turn] for turn in turns]).mean(0)
    grid, scales = _rounded_matrix(weight.flatten()[twins[:, kept]].mean(0).double(), bits, moments)
    rows, (symmetry, row) = (grid.values() * scales.values()).T, np.divmod(order, len(kept))
    weight.scatter_(1, torch.from_numpy(turns[symmetry]), torch.from_numpy(rows[row]))
    return Rounded(grid, scales, turns, order)


def _input_moments(agent: Agent, batches: list[Batch]) -> dict[Tensor, Tensor]:
    """XᵀX of what each layer is given."""
    moments: dict[Tensor, Any] = {}

    def note(layer: Any, inputs: tuple[Tensor]) -> None:
        rows = inputs[0].reshape(-1, layer.in_features)
        moments[layer.weight] = moments.get(layer.weight, 0) + (rows.T @ rows).double()

    layers = [layer for layer in agent.modules() if isinstance(layer, nn.Linear) and layer.in_features <= 4096]
    hooks = [layer.register_forward_pre_hook(note) for layer in layers]
    for batch in batches:
        agent.evaluate(batch)
    for hook in hooks:
        hook.remove()
    return moments


def _rounded_vector(values: np.ndarray) -> Grid:
    least = float(f"{values.min():.5g}")
    step = float(f"{(values.max() - least) / (2**VECTOR_BITS - 1):.5g}") or 1.0
    return Grid(((values - least) / step).round().clip(0, 2**VECTOR_BITS - 1), VECTOR_BITS, least, step)


def _rounded_matrix(weight: Tensor, bits: int, moments: Tensor | None) -> tuple[Grid, Grid]:
    """[input, output], and each output's scale. An input's error is passed on to those yet to be rounded, as far as
    they move with it (GPTQ; Frantar et al., 2022)."""
    half = 2 ** (bits - 1)
    # With few bits, clipping the largest weights loses less than coarser steps would.
    reach = torch.minimum(weight.abs().amax(1), (0.5 + 0.6 * bits) * weight.square().mean(1).sqrt())
    scales = _rounded_vector((reach / (half - 0.5)).clamp_min(1e-3 * float(reach.max()) / half + 1e-12).numpy())
    left = weight.T / torch.from_numpy(scales.values())
    if moments is not None:
        damped = moments + (0.01 * moments.diagonal().mean() + 1e-9) * torch.eye(len(moments))
        shares = torch.linalg.cholesky(torch.cholesky_inverse(torch.linalg.cholesky(damped)), upper=True)
        for row in range(len(left)):
            error = left[row] - left[row].round().clamp(-half, half - 1)
            left[row + 1 :] -= torch.outer(shares[row, row + 1 :] / shares[row, row], error)
    return Grid(left.round().clamp(-half, half - 1).numpy() + half, bits, -half), scales
