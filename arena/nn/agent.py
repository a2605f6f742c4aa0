"""A network with all that surrounds it (scaling, roles, the action distribution), and its snapshots."""

import copy
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from arena.common.user_code import load_object
from arena.games import Games, GameSpec, Where, find_global_state
from arena.games.symmetries import group_of
from arena.nn import networks
from arena.nn.axes import AxisLayers
from arena.nn.cards import CardLayers
from arena.nn.critic import Critic
from arena.nn.distributions import ActionDistribution, Mixture
from arena.nn.fast import run_fast
from arena.nn.features import Features
from arena.nn.forecast import Forecast
from arena.nn.recurrent import Core, flags_in, marked_entries
from arena.nn.scale import Moments, Scale, moments
from arena.nn.table import Table
from arena.nn.tying import follow_weights, tie
from arena_utils import Snapshot

NetworkClass = Callable[..., nn.Module]
_CRITIC = "onlooker"  # its name in stored weights
_FOR_TRAINING = f"{_CRITIC}.", "forecast.", "table."


@dataclass
class Design:
    """What it takes to build an agent again, besides its game."""

    width: int
    depth: int
    network: str | None = None  # a user's class, by name; recorded, never imported from here
    samples: bool = False  # it plays a mixed strategy, wherever it is used
    seats: list[int] | None = None  # with fixed seats, those that it trained in
    extra_outputs: int = 0  # a head beside the policy's, found in the distribution's `extra`
    memory: int = 0  # the units of its recurrent layer
    options: int = 0  # if any, its policy is a mixture of so many, each with a value
    prior_temperature: float = 1.0  # above 1, search takes its policy for a flatter prior
    imitates: bool = False  # it learnt from a teacher, which a run that starts from it should not forget


class Agent(nn.Module):
    """Maps rows of observations, masks and seats to actions and values, for any seat of one game."""

    forecast: Forecast  # after `add_forecast`

    def __init__(
        self, spec: GameSpec, design: Design, network: str | NetworkClass | None = None, tie_mirror_images: bool = True
    ) -> None:
        super().__init__()
        self.spec, self.design, self.layout = spec, design, spec.layout
        layout = spec.layout
        self.identity: Tensor = nn.Buffer(_identities(spec, design.seats), persistent=False)
        self.pixels = bool(layout.frames)
        grids = [parts[:1] for parts in layout.parts] if layout.grid_shape and not self.pixels else []
        vectors = [parts[bool(layout.grid_shape) :] for parts in layout.parts]
        standardise = not spec.prescaled
        self.grid_scale = Scale((layout.grid_shape[2],), 1.0) if standardise and _wide(grids) else None
        self.vector_scale = Scale((layout.vector_size,), 1.0) if standardise and _wide(vectors) else None
        # Values are learnt in standard units, so rewards may have any size. They are 0 until a return is seen.
        self.value_scale = Scale((), 0.0, fade=0.02)
        self.log_std = nn.Parameter(torch.full((layout.dimensions,), -0.5))
        num_outputs = design.options * (layout.mask_size + 2) or layout.mask_size + design.extra_outputs
        self.features = None if network else Features(spec)
        derived = self.features.size if self.features else 0
        sizes = tuple(layout.grid_shape), layout.vector_size + spec.num_identities + derived, num_outputs
        self._tied = False
        self.precision = "float32"  # or bfloat16, for the hidden layers' arithmetic; the weights stay as they are
        self.compiles = False  # whether passes that keep gradients go through torch.compile
        self.core = Core(design.width, design.memory, len(marked_entries(layout))) if design.memory else None
        self.memory_size = sum(self.core.sizes) if self.core else 0
        self.sequel = self.axes = None
        if design.memory and (network or layout.kind == "relations"):
            # It cannot be opened up, so it supplies features, and the memory and a built-in network come after it.
            features = design.width if network else layout.choices * -(-design.width // layout.choices)
            self.sequel = networks.Network((), features, num_outputs, kind="", width=design.width, depth=design.depth)
            sizes = *sizes[:2], features
        self.network_inputs, self.network_outputs = sizes[1:]
        if own_class := load_network_class(network):
            self.network = own_class(*sizes)
        elif layout.kind == "relations":
            self.network = networks.RelationNetwork(*sizes, width=design.width, depth=design.depth)
        else:
            kind = "lines" if spec.lines else layout.kind
            self.network = networks.Network(*sizes, kind=kind, width=design.width, depth=design.depth)
            plain = not (design.memory or design.options)
            if spec.axes:
                self.axes = AxisLayers(spec.axes, layout.grid_shape[:2], design.width)
            elif (
                tie_mirror_images and plain and not spec.markers and layout.mask_size > 1 and (group := group_of(spec))
            ):
                self._tied = tie(self.network, group, layout.grid_size, self.features)
            if spec.deck and plain:
                self.network.cards = CardLayers(spec.deck, spec.card_planes, design.width)
            if spec.odd_entries:  # after the tying, which it is to make up for
                self.network.from_odd = networks.Entries(spec.odd_entries, design.width)
        if self._tied:
            self.register_load_state_dict_post_hook(_check_ties)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Agent":
        """Copies share the game's description, which never changes and takes longer to copy than the weights."""
        twin = type(self).__new__(type(self))
        memo |= {id(self): twin, id(self.spec): self.spec, id(self.layout): self.layout}
        twin.__setstate__(copy.deepcopy(vars(self), memo))
        return twin

    @property
    def device(self) -> torch.device:
        return self.identity.device

    @property
    def critic(self) -> Any:
        return self._modules.get(_CRITIC)

    def add_critic(self, critic: Critic | None = None) -> None:
        """A network of its own that sees the whole game, so that nothing which it sees can reach the policy.

        By default it gives values, from the global state and from what the seat knows, which decides how that plays on.
        """
        width, depth, own = self.design.width, max(self.design.depth, 1), self.layout.vector_size + self.memory_size
        self.add_module(_CRITIC, critic or Critic(self.spec, find_global_state(self.spec), width, depth, beside=own))

    def add_forecast(self) -> None:
        self.forecast = Forecast(self.layout, self.design.width)

    def add_table(self) -> None:
        """Learn in a `Table` of a small tree's positions from now on. It starts from what the network gives there."""
        from arena.games.stepping.tree import tree_of  # which imports numba

        tree, _ = tree_of(self.spec)
        obs, seats = self.tensors(tree.obs[tree.mover >= 0], tree.mover[tree.mover >= 0])
        with torch.no_grad():
            outputs = torch.column_stack(self.network(*self._inputs(obs, seats)))
        self.add_module("table", Table(obs, seats, outputs).to(self.device))
        self.network.requires_grad_(False)

    def outputs(self, obs: Tensor, seat: Tensor) -> tuple[Tensor, Tensor]:
        """The network's raw outputs, and values in the game's own units. Any memory is blank."""
        return self._outputs(obs, seat, None)[:2]

    def _inputs(self, obs: Tensor, seat: Tensor) -> tuple[Tensor | None, Tensor]:
        raw = grid = None
        vector = obs.float()
        if self.layout.grid_shape:
            # Slices, since `tensor_split` becomes ONNX operators that Unity cannot read.
            raw, vector = vector[:, : self.layout.grid_size], vector[:, self.layout.grid_size :]
            raw = raw.unflatten(1, self.layout.grid_shape)
            grid = raw / 255 if self.pixels else self.grid_scale(raw) if self.grid_scale else raw
        parts = [self.vector_scale(vector) if self.vector_scale else vector]
        parts += self.features(vector, raw, grid) if self.features else []
        parts += [self.identity[seat]] if self.spec.num_identities else []
        return grid, torch.cat(parts, 1) if len(parts) > 1 else parts[0]

    def _outputs(
        self, obs: Tensor, seat: Tensor, memory: Tensor | None, mask: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Any]:
        """With a `mask`, the outputs of illegal moves may be left out."""
        if (table := self._modules.get("table")) or not (self.core or self.axes):
            outputs, value = table(obs, seat) if table else self._run_network(*self._inputs(obs, seat))
            return outputs, self.in_returns(value), None
        features, entries = self._encode(obs, seat)
        if self.core:
            memory = features.new_zeros(obs.shape[0], self.memory_size) if memory is None else memory
            features, memory = self.core(features, flags_in(self.layout, obs), memory)
        return *self._decode(features, entries, mask), memory

    def _run_network(self, grid: Tensor | None, vector: Tensor) -> tuple[Tensor, Tensor]:
        rounds, compiles = self.precision == "bfloat16", self.compiles and torch.is_grad_enabled()
        if not (rounds or compiles):
            return self.network(grid, vector)
        return run_fast(self.network, grid, vector, rounds, compiles)

    def _encode(self, obs: Tensor, seat: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The layers before the memory. The units of named axes pass it by."""
        body: Any = self.sequel or self.network
        grid, vector = self._inputs(obs, seat)
        if self.sequel:
            grid, vector = None, nn.functional.layer_norm(self.network(grid, vector)[0], [self.network_outputs])
        entries, summary = self.axes(obs) if self.axes else ([], None)
        return body.encode(grid, vector, summary), entries

    def _decode(self, features: Tensor, entries: list[Tensor], mask: Tensor | None) -> tuple[Tensor, Tensor]:
        """The layers after it."""
        body: Any = self.sequel or self.network
        features = body.blocks(features)
        outputs, value = body.decide(features)
        if self.axes:
            outputs = self.axes.added_to(outputs, self.design.options or 1, entries, features, mask)
        return outputs, self.in_returns(value)

    def _answers(self, outputs: Tensor, value: Tensor, mask: Tensor) -> tuple[ActionDistribution, Tensor]:
        if not (count := self.design.options):
            return ActionDistribution(self.layout, outputs, mask, self.log_std), value
        each = outputs.reshape(-1, count, outputs.shape[1] // count)  # an option's outputs, its weight and its value
        masks = mask[:, None].expand(-1, count, -1).flatten(0, 1)
        options = ActionDistribution(self.layout, each[..., :-2].flatten(0, 1), masks, self.log_std)
        mixture = Mixture(options, each[..., -2].log_softmax(1), self.in_returns(each[..., -1]))
        return mixture, (mixture.log_weights.exp() * mixture.values).sum(1)

    def _central_values(self, global_states: Tensor, obs: Tensor, seats: Tensor, memories: Tensor | None) -> Tensor:
        vector = obs[:, self.layout.grid_size :].float()
        own = [self.vector_scale(vector) if self.vector_scale else vector] + ([] if memories is None else [memories])
        return self.in_returns(self.critic(global_states, seats, *own)[1])

    def in_returns(self, standard: Tensor) -> Tensor:
        """Values as a network gives them, in the game's own units."""
        return torch.addcmul(self.value_scale.mean, standard, self.value_scale.std)

    def forward(self, obs: Tensor, mask: Tensor, seat: Tensor) -> tuple[ActionDistribution, Tensor]:
        return self._answers(*self._outputs(obs, seat, None, mask)[:2], mask)

    def step(
        self, obs: Tensor, mask: Tensor, seat: Tensor, memory: Tensor | None
    ) -> tuple[ActionDistribution, Tensor, Any]:
        """As a plain call, from each row's memory to its next. An agent without one takes and gives None."""
        outputs, value, memory = self._outputs(obs, seat, memory, mask)
        return *self._answers(outputs, value, mask), memory

    def recall(self, games: Games, where: Where, final: bool = False) -> Any:
        """Its memory in these seats, if it has one. `final` is for episodes that the last step cut short."""
        return self.tensors(games.memories.read(self, where, self.memory_size, final))[0] if self.core else None

    def decide(self, games: Games, where: Where, final: bool = False) -> tuple[ActionDistribution, dict[str, Tensor]]:
        """Look at these acting seats and remember it, once for each decision. Also gives the columns to record:
        `obs`, `masks`, `seats`, `values`, and any `memories` and `global_states`.

        With `final` it looks instead at the last observations of seats that were cut short, and remembers nothing.
        """
        obs, masks, seats = self.tensors((games.final_obs if final else games.obs)[where], games.mask[where], where[1])
        memories = self.recall(games, where, final)
        distribution, values, next_memories = self.step(obs, masks, seats, memories)
        columns = {"obs": obs, "masks": masks, "seats": seats, "values": values}
        if self.core:
            columns["memories"] = memories
            if not final:
                games.memories.write(self, where, next_memories.cpu().numpy())
        if self.critic and games.global_state:
            (states,) = self.tensors((games.final_global_states if final else games.global_states)[where[0]])
            columns |= {"global_states": states, "values": self._central_values(states, obs, seats, memories)}
        return distribution, columns

    def evaluate(self, batch: Any) -> tuple[ActionDistribution, Tensor]:
        """Recorded decisions again, by the present weights. With a critic, values are [2, row]: its own first."""
        if self.core:
            distribution, values = self.unroll(batch)
        else:
            distribution, values = self.turned(batch.obs, batch.masks, batch.seats)
        if self.critic:  # its own value still learns, for players and for search
            memories = batch.memories if self.core else None
            values = torch.stack([values, self._central_values(batch.global_states, batch.obs, batch.seats, memories)])
        return distribution, values

    def unroll(self, batch: Any) -> tuple[ActionDistribution, Tensor]:
        """Through time: each run of rows from one track starts from its first row's memory."""
        assert self.core
        (encoded, entries), flags = self._encode(batch.obs, batch.seats), flags_in(self.layout, batch.obs)
        features = self.core.unroll(encoded, flags, batch.memories, batch.tracks)
        distribution, values = self._answers(*self._decode(features, entries, batch.masks), batch.masks)
        distribution.features = features
        return distribution, values

    def turned(self, obs: Tensor, mask: Tensor, seat: Tensor) -> tuple[ActionDistribution, Tensor]:
        """As a plain call, but the network sees each row through a random one of the game's symmetries.

        That is only needed, and only done, where they could not be built into it.
        """
        if not self._turns:
            return self(obs, mask, seat)
        chosen = torch.randint(len(self._turns[0]), (len(obs),), device=obs.device)
        self._turns = tuple(orders.to(obs.device) for orders in self._turns)  # once, as a CUDA graph holds no upload
        cells, back = (orders[chosen] for orders in self._turns)
        legal = torch.zeros_like(mask).scatter_(1, back, mask) if self.axes else None
        outputs, value, _ = self._outputs(obs.gather(1, cells), seat, None, legal)
        # Outputs by action are turned back, so that they fit the moves as they were played.
        heads = [head.gather(1, back) if head.shape == back.shape else head for head in outputs.split(mask.shape[1], 1)]
        return ActionDistribution(self.layout, torch.cat(heads, 1), mask, self.log_std), value

    @cached_property
    def _turns(self) -> tuple[Tensor, ...] | None:
        if self._tied or self.design.options or self.spec.odd_entries or not (group := group_of(self.spec)):
            return None
        return torch.from_numpy(group.cells), torch.from_numpy(group.actions.argsort(1))

    def tensors(self, *arrays: np.ndarray) -> list[Tensor]:
        device = self.device
        if device.type == "cuda":  # from pinned memory, a copy need not wait for the work that is queued
            return [torch.from_numpy(array).pin_memory().to(device, non_blocking=True) for array in arrays]
        return [torch.from_numpy(array).to(device) for array in arrays]

    def track_inputs(self, batch: Any, moments: Moments = moments) -> None:
        """Count these rows towards the means and spreads by which inputs are standardised."""
        obs = batch.obs
        if self.critic:
            self.critic.track(batch.global_states, batch.seats, moments)
        if self.grid_scale:
            cells = obs[:, : self.layout.grid_size].reshape(-1, self.layout.grid_shape[2])
            self.grid_scale.update(*moments(cells.float()))
        if self.vector_scale:
            self.vector_scale.update(*moments(obs[:, self.layout.grid_size :]))

    def move_towards(self, other: "Agent", share: float) -> None:
        """Go this share of the way to the other's weights."""
        theirs = other.state_dict()
        for name, own in self.state_dict().items():
            own.copy_(own.lerp(theirs[name], share) if own.is_floating_point() else theirs[name])

    def start_from(self, weights: dict[str, Tensor]) -> None:
        """Take another agent's weights. An opponent model's rows of the head are kept or left out, as needed."""
        own = self.state_dict()
        shared = self.layout.mask_size // (self.layout.choices if self.layout.kind == "relations" else 1)
        for name in ("network.head.weight", "network.head.bias"):
            if not self.design.network and name in weights and weights[name].shape != own[name].shape:
                rows = weights[name][:shared], own[name][shared:-1], weights[name][-1:]
                weights = weights | {name: torch.cat(rows)}
        for prefix in _FOR_TRAINING:  # such a part starts afresh, unless the other agent has one of the same shape
            fresh = {name: tensor for name, tensor in own.items() if name.startswith(prefix)}
            theirs = {name: tensor.shape for name, tensor in weights.items() if name.startswith(prefix)}
            if theirs != {name: tensor.shape for name, tensor in fresh.items()}:
                weights = {name: tensor for name, tensor in weights.items() if name not in theirs} | fresh
        self.load_own_parts(weights)

    def inherit(self, weights: dict[str, Tensor]) -> None:
        """Take those of another design's weights that fit."""
        own = self.state_dict()
        fitting = {name: x for name, x in weights.items() if name in own and x.shape == own[name].shape}
        self.load_state_dict(own | fitting)

    def load_own_parts(self, weights: dict[str, Tensor]) -> None:
        """Leave out the modules that it lacks, such as those that a script hung on its agent to train with."""
        self.load_state_dict({name: x for name, x in weights.items() if hasattr(self, name.partition(".")[0])})

    def frozen_copy(self, weights: dict[str, Tensor] | None = None) -> "Agent":
        """A copy that does not learn, with its own weights or these. It has no critic, forecast or table."""
        twin = copy.deepcopy(self).requires_grad_(False)
        for name in _FOR_TRAINING:
            twin._modules.pop(name.removesuffix("."), None)
        if weights:
            twin.load_own_parts(weights)
        return twin

    @torch.no_grad()
    def is_finite(self) -> bool:
        """Whether the weights are numbers, and small enough to give numbers."""
        obs = torch.arange(2 * self.layout.observation_size, device=self.device).view(2, -1) % 3 == 0
        answers = self.outputs(obs, self.identity.new_zeros(2, dtype=torch.int64))
        sizes = [x.square().sum() for x in (*self.parameters(), answers[0])]
        return bool(torch.stack([*sizes, answers[1].sum()]).isfinite().all())

    def playing_weights(self) -> dict[str, Tensor]:
        """On the CPU, and without what only training uses."""
        return {name: tensor.cpu() for name, tensor in self.state_dict().items() if not name.startswith(_FOR_TRAINING)}

    def snapshot(self, **notes: Any) -> Snapshot:
        """A copy of the weights on the CPU, with all that is needed to use them."""
        weights = {name: tensor.to("cpu", copy=True) for name, tensor in self.state_dict().items()}
        return {"game": self.spec.to_dict(), "design": asdict(self.design), "weights": weights, **notes}


def load_network_class(network: str | NetworkClass | None) -> NetworkClass | None:
    return load_object(network) if isinstance(network, str) else network


def _check_ties(agent: Any, _: Any) -> None:
    if (tied := follow_weights(agent.network)) != agent._tied:
        agent._tied = tied
        vars(agent).pop("_turns", None)


def _wide(parts_by_seat: list[list[dict[str, Any]]]) -> bool:
    """Whether any number may lie outside -1 to 1."""
    parts = [part for parts in parts_by_seat for part in parts]
    return any(part.get("low", 0) < -1 or part.get("high", 0) > 1 or "gain" in part for part in parts)


def _identities(spec: GameSpec, trained: list[int] | None) -> Tensor:
    """[seat, identity] one-hots. In a seat that it never had, an agent plays as in its own seat of that role."""
    identities = list(spec.identities)
    for seat, role in enumerate(spec.roles):
        same_role = [own for own in trained or () if spec.roles[own] == role]
        if same_role and seat not in same_role:
            identities[seat] = spec.identities[same_role[0]]
    return (torch.tensor(identities)[:, None] == torch.arange(spec.num_identities)).float()
