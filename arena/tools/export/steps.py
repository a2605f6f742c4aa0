"""Every built-in network but the one for pictures, written down as steps. Each method follows one `forward`."""

from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from arena.errors import UserError
from arena.games.layout import Layout
from arena.nn import ILLEGAL, Agent, cards, features, networks
from arena.nn.recurrent import Core, marked_entries
from arena.nn.scale import Scale
from arena.tools.export.program import Array, Grid, Program


class Rounded(NamedTuple):
    """A weight on a grid. A tied matrix keeps one of each set of twin outputs, and turns its input for the others."""

    grid: Grid
    scales: Grid | None = None  # of a matrix's outputs
    turns: np.ndarray | None = None  # [symmetry, input]
    order: np.ndarray | None = None  # each output's place among [symmetry, kept output]


Grids = Mapping[Tensor, Rounded]


def write_input(p: Program, layout: Layout, seat: int) -> None:
    """From the seat's `numbers` and `flags` to the `row` and `mask` that all seats share."""
    parts = layout.parts[seat]
    numbers = Array("numbers", sum(prod(part["shape"]) for part in parts))
    pieces: list[Array] = []
    first = 0
    for part in parts:
        places, first = first + np.arange(size := prod(part["shape"])), first + size
        if layout.grid_shape and not pieces:
            grid = places.reshape(part["view"])
            grid = grid.transpose(1, 2, 0) if part["channels_first"] else grid
            gaps = [(0, whole - own) for whole, own in zip(layout.grid_shape, grid.shape, strict=True)]
            pieces.append(p.take(numbers, np.pad(grid, gaps, constant_values=-1)))
        elif part["type"] == "box":
            pieces.append(p.slice(numbers, first - size, first))
        else:
            levels = [start + np.arange(count) for start, count in zip(part["starts"], part["counts"], strict=True)]
            pieces.append(p.paired("equal", p.take(numbers, places.repeat(part["counts"])), np.hstack(levels)))
    padding = layout.observation_size - sum(piece.size for piece in pieces)
    p.name(p.join(*pieces, *([p.constant(np.zeros(padding))] if padding else [])), "row")
    if layout.branches:
        counts = layout.actions[seat].get("counts", [])
        places = np.full((layout.branches, layout.choices), -1)
        places[:, 0] = sum(counts)  # a branch that the seat lacks has one choice
        for branch, count in enumerate(counts):
            places[branch, :count] = sum(counts[:branch]) + np.arange(count)
        flags = Array("flags", sum(counts))
        p.name(p.take(flags if len(counts) == layout.branches else p.join(flags, p.constant(1)), places), "mask")


class AgentSteps:
    """From `row`, `mask`, `seat` and the memory `before` to `probs`, `mean`, `spread`, `value` and `memory`."""

    def __init__(self, p: Program, agent: Agent, grids: Grids, prefix: str = "") -> None:
        self.p, self.agent, self.layout, self._grids = p, agent, agent.layout, grids
        self._unused: dict[Tensor, str] = {
            weight: prefix + name for name, weight in agent.named_parameters() if weight.numel()
        }
        self._names = dict(self._unused)

    def write(self) -> None:
        p, agent, row = self.p, self.agent, Array("row", self.layout.observation_size)
        grid, vector = self._inputs(row)
        memory = Array("before", agent.memory_size)
        body: Any = agent.sequel or agent.network
        if agent.sequel:
            outputs = self._relations(agent.network, grid, vector)[0]
            grid, vector = Array("", 0), p.step("norm", outputs.size, outputs, outputs.size)
        if isinstance(body, networks.RelationNetwork):
            outputs, value = self._relations(body, grid, vector)
        else:
            units, summary = self._cards(body.cards, vector) if body.cards else (None, None)
            hidden = self._encode(body, grid, vector, summary)
            if agent.core:
                hidden, memory = self._core(agent.core, hidden, row, memory)
            for block in body.blocks[:-1]:
                inner = p.relu(self._linear(block.first, self._norm(block.norm, hidden)))
                hidden = p.add(hidden, self._linear(block.second, inner))
            out = self._linear(body.head, hidden := self._norm(body.blocks[-1], hidden))
            outputs, value = p.slice(out, 0, out.size - 1), p.slice(out, out.size - 1, out.size)
            if units:
                by_card = self._card_outputs(body.cards, units, hidden)
                outputs = p.add(outputs, p.take(by_card, np.r_[: by_card.size, [-1] * (outputs.size - by_card.size)]))
        self._answers(outputs, value)
        p.name(memory, "memory")
        if self._unused:
            raise UserError(f"Only ONNX can hold this network's {next(iter(self._unused.values()))}. Export that.")

    def _weight(self, weight: Tensor) -> Array:
        self._unused.pop(weight, None)
        rounded = self._grids.get(weight)
        return self.p.constant(rounded.grid if rounded else weight.detach().numpy().T, self._names[weight])

    def _product(self, x: Array, weight: Tensor, *biases: Tensor | None) -> Array:
        scales, turns, order = self._grids[weight][1:] if weight in self._grids else (None, None, None)
        x = self.p.matmul(x if turns is None else self.p.take(x, turns), self._weight(weight), weight.shape[1])
        x = x if scales is None else self.p.times(x, scales)
        x = x if order is None else self.p.take(x, order)
        return self.p.add(x, *(self._weight(bias) for bias in biases if bias is not None))

    def _linear(self, layer: Any, x: Array) -> Array:
        return self._product(x, layer.weight, getattr(layer, "bias", None))

    def _norm(self, layer: Any, x: Array) -> Array:
        normal = self.p.step("norm", x.size, x, len(layer.weight))
        return self.p.add(self.p.times(normal, self._weight(layer.weight)), self._weight(layer.bias))

    def _scaled(self, scale: Scale | None, x: Array) -> Array:
        if not scale:
            return x
        return self.p.clamp(self.p.paired("over", self.p.add(x, -scale.mean), scale.std.clamp_min(1e-8)), -10, 10)

    def _inputs(self, row: Array) -> tuple[Array, Array]:
        p, agent, layout = self.p, self.agent, self.layout
        raw, vector = p.slice(row, 0, layout.grid_size), p.slice(row, layout.grid_size, row.size)
        grid, parts = self._scaled(agent.grid_scale, raw), [self._scaled(agent.vector_scale, vector)]
        assert agent.features
        if counts := agent.features.counts:
            distances = p.paired("over", p.add(p.take(vector, counts.places), -counts.values), counts.steps)
            parts.append(p.relu(p.add(p.paired("min", distances, p.times(distances, -1)), 1)))
        if latest := agent.features.latest:
            parts += self._latest_cards(latest, vector)
        if around := agent.features.around:
            parts += self._around(around, raw, grid)
        if count := agent.spec.num_identities:
            places = p.add(p.constant(np.arange(count)), p.times(Array("seat", 1), count))
            parts.append(p.take(p.constant(agent.identity), places))
        return grid, p.join(*parts)

    def _latest_cards(self, latest: features.LatestCards, vector: Array) -> list[Array]:
        p, rows = self.p, latest.rows
        record = p.slice(vector, latest.first, latest.first + rows * latest.cards)
        ages = p.matmul(p.sum_columns(record, latest.cards), np.tri(rows), rows)
        picks = p.join(*(p.paired("equal", ages, age + 1) for age in range(latest.kept)), p.paired("min", ages, 1))
        played = p.paired("equal", p.constant(numbers := np.arange(rows * latest.cards + 1)), p.slice(ages, 0, 1))
        turns = p.matmul(played, numbers[:, None] % latest.seats == np.arange(latest.seats), len(numbers))
        return [p.matmul(picks, record, rows), p.slice(played, 0, latest.numbers), turns]

    def _around(self, around: features.Around, raw: Array, grid: Array) -> list[Array]:
        p, (height, width, channels), reach = self.p, self.layout.grid_shape, features.REACH
        off = np.r_[grid.size, [-1] * channels]  # its first flag is set
        cells = np.tile(off, (height + 2 * reach, width + 2 * reach, 1))
        cells[reach:-reach, reach:-reach] = -1
        cells[reach:-reach, reach:-reach, 1:] = np.arange(grid.size).reshape(height, width, channels)
        padded, places = p.take(p.join(grid, p.constant(1)), cells), np.arange(cells.size).reshape(cells.shape)
        windows = []
        for marker in around.markers:
            cell = p.step("argmax", 1, p.take(raw, np.arange(marker, raw.size, channels)))
            corner = p.take(p.constant(places[:height, :width, 0]), cell)
            windows.append(p.take(padded, p.add(p.constant(places[: 2 * reach + 1, : 2 * reach + 1]), corner)))
        return windows

    def _encode(self, body: networks.Network, grid: Array, vector: Array, more: Array | None) -> Array:
        p, parts = self.p, [more] if more else []
        if isinstance(encoder := body.encoder, networks.Filters):
            seen = p.take(grid, encoder.cells.where(encoder.cells < grid.size, -1))
            parts.append(self._linear(body.from_grid, p.relu(self._linear(encoder.filters, seen))))
        if body.from_vector:
            parts.append(self._linear(body.from_vector, vector))
        if body.from_odd:
            parts.append(self._linear(body.from_odd, p.take(vector, body.from_odd.places)))
        return p.relu(p.add(self._weight(body.start), *parts))

    def _cards(self, layers: cards.CardLayers, vector: Array) -> tuple[Array, Array]:
        p, suits, ranks, count = self.p, layers.suits, layers.ranks, layers.suits * layers.ranks
        own = p.take(vector, layers.flags)
        places = np.arange(own.size).reshape(suits, ranks, -1)
        by_rank = p.sum_rows(own, suits)
        by_suit = p.times(p.matmul(np.eye(suits).repeat(ranks, 1), own, count), 0.5)
        row = np.pad(places, [(0, 0), (cards.REACH,) * 2, (0, 0)], constant_values=-1)
        heard = [row[:, shift : shift + ranks] for shift in range(2 * cards.REACH + 1)]
        heard.append(own.size + np.broadcast_to(np.arange(by_rank.size).reshape(1, ranks, -1), places.shape))
        heard.append(
            own.size + by_rank.size + np.broadcast_to(np.arange(by_suit.size).reshape(suits, 1, -1), places.shape)
        )
        first = self._linear(layers.first, p.take(p.join(own, by_rank, by_suit), np.concatenate(heard, 2)))
        units = self._linear(layers.second, p.relu(p.add(first, self._weight(layers.by_rank))))
        held = p.paired("max", p.sum_rows(own, count), 1)
        flags = p.transpose(p.paired("over", own, p.step("sqrt", held.size, held)), count)
        return units, self._linear(layers.summary, p.matmul(flags, p.relu(units), count))

    def _card_outputs(self, layers: cards.CardLayers, units: Array, hidden: Array) -> Array:
        p = self.p
        context = p.matmul(
            np.eye(layers.suits).repeat(layers.ranks, 0), self._linear(layers.context, hidden), layers.suits
        )
        return p.take(self._linear(layers.head, p.relu(p.add(units, context))), layers.order)

    def _core(self, core: Core, x: Array, row: Array, memory: Array) -> tuple[Array, Array]:
        p, units, entries = self.p, core.sizes[0], marked_entries(self.layout)
        lstm: Any = core.lstm
        hidden, cell = p.slice(memory, 0, units), p.slice(memory, units, 2 * units)
        marks = p.slice(memory, 2 * units, memory.size)
        if core.from_marks:
            flags = p.clamp(p.slice(row, entries.start, entries.stop), 0, 1)
            marks = p.paired("max", marks, flags)
            x = p.add(x, p.relu(self._linear(core.from_marks, p.join(flags, marks))))
        gates = self._product(self._norm(core.norm, x), lstm.weight_ih_l0, lstm.bias_ih_l0)
        gates = p.add(gates, self._product(hidden, lstm.weight_hh_l0, lstm.bias_hh_l0))
        taking, keeping, new, showing = (p.slice(gates, n * units, (n + 1) * units) for n in range(4))
        cell = p.add(p.times(p.sigmoid(keeping), cell), p.times(p.sigmoid(taking), p.step("tanh", units, new)))
        hidden = p.times(p.sigmoid(showing), p.step("tanh", units, cell))
        return p.add(x, self._linear(core.out, hidden)), p.join(hidden, cell, marks)

    def _relations(self, network: Any, grid: Array, vector: Array) -> tuple[Array, Array]:
        p, (nodes, _, channels) = self.p, self.layout.grid_shape
        own = p.take(grid, np.arange(grid.size).reshape(nodes, nodes, channels).diagonal().T)
        present = p.sum_columns(own, channels)
        links = p.times(p.sum_columns(grid, channels), (1 - np.eye(nodes)) / 2)
        both_ways = p.beside(nodes, links, p.transpose(links, nodes))

        def with_neighbours(x: Array) -> list[Array]:
            return [x, p.matmul(both_ways, x, nodes)]

        whole = p.matmul(np.ones(nodes), p.join(p.times(p.sum_rows(present, nodes), 0.25), vector), 1)
        x = self._linear(network.embed, p.beside(nodes, *with_neighbours(own), whole))
        shown = p.spread(present, x.size // nodes)
        for norm, local, overall, mix in zip(
            network.norms[:-1], network.local, network.overall, network.mix, strict=True
        ):
            heard = p.times(self._norm(norm, x), shown)
            from_all = self._linear(overall, p.times(p.sum_rows(heard, nodes), 0.25))
            from_near = self._linear(local, p.beside(nodes, *with_neighbours(heard)))
            x = p.add(x, self._linear(mix, p.relu(p.add(from_near, from_all))))
        out = p.transpose(self._linear(network.head, self._norm(network.norms[-1], x)), nodes)
        attention = p.step("softmax", nodes, p.add(p.slice(out, 0, nodes), p.times(present, 30)), nodes)
        return p.slice(out, 0, out.size - nodes), p.matmul(attention, p.slice(out, out.size - nodes, out.size), nodes)

    def _answers(self, outputs: Array, value: Array) -> None:
        p, agent, layout = self.p, self.agent, self.layout
        split, options, weights = layout.branches * layout.choices, agent.design.options, None
        if options:
            each = np.arange(outputs.size).reshape(options, -1)
            weights = p.step("softmax", options, p.take(outputs, each[:, -2]), options)
            value = p.matmul(weights, p.take(outputs, each[:, -1]), options)
            outputs = p.take(outputs, each[:, :-2])
            if not layout.discrete:  # a blend of two good actions may be a bad one
                likeliest = p.paired("equal", p.constant(np.arange(options)), p.step("argmax", 1, weights))
                outputs, weights = p.matmul(likeliest, outputs, options), None
        if split:
            mask, logits = Array("mask", split), outputs if weights else p.slice(outputs, 0, split)
            logits = p.add(p.times(logits, mask), p.times(p.add(mask, -1), -ILLEGAL))
            probs = p.step("softmax", logits.size, logits, layout.choices)
            p.name(p.matmul(weights, probs, options) if weights else probs, "probs")
        if layout.dimensions:
            p.name(p.slice(outputs, split, layout.mask_size), "mean")
            p.name(p.constant(agent.log_std.detach().clamp(-5, 1).exp()), "spread")
            del self._unused[agent.log_std]
        scale, gain = agent.value_scale, agent.spec.reward_gain
        p.name(p.add(p.times(value, scale.std / gain), scale.mean / gain), "value")
