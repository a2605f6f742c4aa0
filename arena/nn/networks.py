"""The networks chosen for each kind of observation. A user's own takes the same arguments and gives the same results.

`Network(grid_shape, vector_size, num_outputs)` is called with `grid` [batch, height, width, channels], or None where
the observation has none, and `vector` [batch, vector_size]. It returns outputs [batch, num_outputs] and values [batch].
"""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from math import prod
from typing import Any

import torch
from torch import Tensor, nn

from arena.games import GameSpec
from arena.nn.cards import CardLayers
from arena.nn.sparse import SparseLinear


class Block(nn.Module):
    """A normalised residual layer."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.first, self.second = nn.LayerNorm(width), nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(self.first(self.norm(x)).relu_())


class Filters(nn.Module):
    """One layer of filters, shared over groups of a board's cells. In `groups`, the board's size stands for a blank.

    On boards this small, gathering the groups and multiplying once is about three times as fast as `nn.Conv2d`.
    """

    def __init__(self, shape: Sequence[int], groups: Tensor, filters: int) -> None:
        super().__init__()
        self.cells: Tensor = nn.Buffer(groups.flatten()[None], persistent=False)
        self.has_blanks = bool((groups == prod(shape)).any())
        self.filters = nn.Linear(groups.shape[1], filters)
        self.size = len(groups) * filters

    def forward(self, grid: Tensor) -> Tensor:
        board = nn.functional.pad(grid.flatten(1), (0, 1)) if self.has_blanks else grid.flatten(1)
        groups = board.gather(1, self.cells.expand(grid.shape[0], -1))
        return self.filters(groups.view(-1, self.filters.in_features)).relu_().view(-1, self.size)


def windows_of(shape: Sequence[int]) -> Tensor:
    """[window, entry]: every 4×4 window of a board."""
    cells = torch.arange(prod(shape)).view(*shape)
    return cells.unfold(0, min(4, shape[0]), 1).unfold(1, min(4, shape[1]), 1).flatten(0, 1).flatten(1)


def lines_of(shape: Sequence[int]) -> Tensor:
    """[line, entry]: a board's rows, columns and longer diagonals, each read from both ends."""
    cells = torch.arange(prod(shape)).view(*shape)
    slopes = [board.diagonal(k).T for board in (cells, cells.flip(0)) for k in range(-shape[0], shape[1])]
    lines = [*cells, *cells.transpose(0, 1), *(line for line in slopes if len(line) >= 4)]
    both_ways = [line.flatten() for line in lines] + [line.flip(0).flatten() for line in lines]
    return nn.utils.rnn.pad_sequence(both_ways, batch_first=True, padding_value=cells.numel())


class Entries(nn.Module):
    """A layer that reads only some of a vector's entries, and starts by adding nothing."""

    def __init__(self, places: Sequence[int], width: int) -> None:
        super().__init__()
        self.places: Tensor = nn.Buffer(torch.tensor(places), persistent=False)
        self.weight = nn.Parameter(torch.zeros(width, len(places)))

    def forward(self, vector: Tensor) -> Tensor:
        return nn.functional.linear(vector.index_select(1, self.places), self.weight)


class Convolutions(nn.Module):
    """The three layers that DQN reads Atari frames with."""

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(shape[2], 32, 8, stride=4), nn.ReLU()),
            *(nn.Conv2d(32, 64, 4, stride=2), nn.ReLU()),
            *(nn.Conv2d(64, 64, 3), nn.ReLU()),
        )
        self.size = self.forward(torch.zeros(1, *shape)).shape[1]

    def forward(self, grid: Tensor) -> Tensor:
        return self.layers(grid.permute(0, 3, 1, 2)).flatten(1)


class Network(nn.Module):
    """An encoder for the grid, joined with the vector, then residual layers."""

    def __init__(
        self, grid_shape: Sequence[int], vector_size: int, num_outputs: int, *, kind: str, width: int, depth: int
    ) -> None:
        super().__init__()
        self.shares: dict[str, Any] = {}  # what keeps each weight tied to its twins, if it is
        self.kind = kind
        self.encoder: Filters | Convolutions | None = None
        if kind == "picture":
            self.encoder = Convolutions(grid_shape)
        elif kind == "lines":
            self.encoder = Filters(grid_shape, lines_of(grid_shape), max(width // 8, 4))
        elif grid_shape:
            windows = windows_of(grid_shape)
            self.encoder = Filters(grid_shape, windows, 2 * min(max(3 * width // len(windows), 8), 128))
        if self.encoder:
            self.from_grid = nn.Linear(self.encoder.size, width)
        self.from_vector = SparseLinear(vector_size, width) if vector_size else None
        self.from_odd: Entries | None = None  # for entries that a game's symmetries do not fit
        self.cards: CardLayers | None = None
        self.start = nn.Parameter(torch.zeros(width))
        self.blocks = nn.Sequential(*(Block(width) for _ in range(depth)), nn.LayerNorm(width))
        self.head = nn.Linear(width, num_outputs + 1)
        with torch.no_grad():
            self.head.weight *= 0.01  # the first policy is close to uniform
            self.head.bias.zero_()
            if kind in ("board", "lines") and self.from_vector:
                self.from_vector.weight *= 0.1  # or a role's one-hot would drown out the board

    def forward(self, grid: Tensor | None, vector: Tensor) -> tuple[Tensor, Tensor]:
        if not self.cards:
            return self.decide(self.blocks(self.encode(grid, vector)))
        units, summary = self.cards(vector)
        features = self.blocks(self.encode(grid, vector, summary))
        (outputs, value), by_card = self.decide(features), self.cards.outputs(units, features)
        return outputs + nn.functional.pad(by_card, (0, outputs.shape[1] - by_card.shape[1])), value

    def encode(self, grid: Tensor | None, vector: Tensor, more: Tensor | None = None) -> Tensor:
        x: Tensor = self.start.expand(vector.shape[0], -1) if more is None else self.start + more
        if self.encoder:
            x = x + self.from_grid(self.encoder(grid))
        if self.from_vector:
            x = x + self.from_vector(vector)
        if self.from_odd:
            x = x + self.from_odd(vector)
        return x.relu()

    def decide(self, features: Tensor) -> tuple[Tensor, Tensor]:
        kind = features.device.type
        rounds = torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)
        # The head keeps full precision, or close moves would be rounded to a tie.
        with torch.autocast(kind, enabled=False) if rounds else nullcontext():
            out = self.head(features)
        return out[:, :-1], out[:, -1]


class RelationNetwork(nn.Module):
    """For planes that relate the things an action picks, such as a graph's nodes. Relabelling them changes nothing.

    In each layer a node hears from those that it points to, those that point to it, and all of them.
    """

    def __init__(
        self, grid_shape: Sequence[int], vector_size: int, num_outputs: int, *, width: int, depth: int
    ) -> None:
        super().__init__()
        nodes, _, channels = grid_shape
        self.embed = nn.Linear(3 * channels + 1 + vector_size, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(depth + 1))
        self.local = nn.ModuleList(nn.Linear(3 * width, 2 * width) for _ in range(depth))
        self.overall = nn.ModuleList(nn.Linear(width, 2 * width) for _ in range(depth))
        self.mix = nn.ModuleList(nn.Linear(2 * width, width) for _ in range(depth))
        self.head = nn.Linear(width, num_outputs // nodes + 1)
        with torch.no_grad():
            self.head.weight *= 0.01
            self.head.bias.zero_()

    def forward(self, grid: Tensor, vector: Tensor) -> tuple[Tensor, Tensor]:
        nodes = grid.shape[1]
        eye = torch.eye(nodes, device=grid.device)
        own = (grid * eye[..., None]).sum(2)  # [batch, node, channel]
        present = own.sum(2, keepdim=True)
        links = grid.sum(3) * (1 - eye) / 2
        both_ways = torch.stack([links, links.transpose(1, 2)], 2).flatten(1, 2)  # [batch, node and direction, node]

        def with_neighbours(x: Tensor) -> Tensor:
            return torch.cat([x, (both_ways @ x).reshape(-1, nodes, 2 * x.shape[2])], 2)

        whole = torch.cat([present.sum(1) / 4, vector], 1)[:, None].expand(-1, nodes, -1)
        x = self.embed(torch.cat([with_neighbours(own), whole], 2))
        for norm, local, overall, mix in zip(self.norms[:-1], self.local, self.overall, self.mix, strict=True):
            heard = norm(x) * present
            x = x + mix((local(with_neighbours(heard)) + overall(heard.sum(1, keepdim=True) / 4)).relu_())
        out = self.head(self.norms[-1](x))
        # A position is worth about what its best move is, so the value leans towards the nodes that the policy likes.
        attention = (out[..., :1].detach() + 30 * present).softmax(1)
        return out[..., :-1].transpose(1, 2).flatten(1), (out[..., -1:] * attention).sum((1, 2))


def network_size(game: GameSpec, sizes: Mapping[int, tuple[int, int]], budget: float) -> dict[str, int]:
    """The width and depth that `sizes` gives a run of this length, fitted to the game's kind of network."""
    width, depth = sizes[max(least for least in sizes if least <= budget)]
    if game.small_tree and game.kind != "bluff":  # there is little to remember, and every sample counts
        width, depth = 64, 1
    if game.layout.kind == "relations":  # each node has its own units, and depth is how far it sees
        return dict(width=width * 3 // 8, depth=depth + 2)
    if game.axes and game.layout.kind == "board":  # its cells' own units do most of the work
        width //= 2
    doubles = game.layout.kind == "picture" or game.pace == "tied suits"  # tying leaves few units free
    return dict(width=2 * width if doubles else width, depth=depth)
