"""A network that sees the whole game. It serves training alone, and players load without it."""

import torch
from torch import Tensor, nn

from arena.games import GameSpec, GlobalState
from arena.games.layout import SMALLEST_PICTURE
from arena.nn.networks import Network
from arena.nn.scale import Moments, Scale, moments

LEAST_SPREAD = 0.05  # or a flag that is seldom set would drown out the rest


class Critic(nn.Module):
    """Maps rows of global_states and seats to outputs and values. Observations are put in turn order from that seat on.

    `own=False` leaves the seat's own observation out of them. `beside` is the width of any further inputs.
    """

    def __init__(
        self,
        spec: GameSpec,
        global_state: GlobalState,
        width: int,
        depth: int,
        outputs: int = 0,
        own: bool = True,
        beside: int = 0,
    ) -> None:
        super().__init__()
        self.global_state, self.layout, self.num_seats, self.own = global_state, spec.layout, spec.num_seats, own
        grid, vector = self._parts(torch.zeros(1, global_state.size), torch.zeros(1, dtype=torch.int64))
        shape = () if grid is None else tuple(grid.shape[1:])
        self.grid_scale, self.vector_scale = Scale(shape[2:], 1.0), Scale(vector.shape[1:], 1.0)
        kind = "picture" if shape and min(shape[:2]) >= SMALLEST_PICTURE else "vector"
        inputs = vector.shape[1] + spec.num_seats + beside
        self.network = Network(shape, inputs, outputs, kind=kind, width=width, depth=depth)

    def forward(self, global_states: Tensor, seats: Tensor, *beside: Tensor) -> tuple[Tensor, Tensor]:
        grid, vector = self._parts(global_states.float(), seats)
        seat = nn.functional.one_hot(seats, self.num_seats)
        vector = torch.cat([self.vector_scale(vector), seat, *beside], 1)
        return self.network(None if grid is None else self.grid_scale(grid), vector)

    def track(self, global_states: Tensor, seats: Tensor, moments: Moments = moments) -> None:
        grid, vector = self._parts(global_states.float(), seats)
        cells = None if grid is None else grid.flatten(0, 2)
        for scale, rows in ((self.grid_scale, cells), (self.vector_scale, vector)):
            if rows is not None and rows.shape[1]:
                count, mean, variance = moments(rows)
                scale.update(count, mean, variance + LEAST_SPREAD**2)

    def _parts(self, global_states: Tensor, seats: Tensor) -> tuple[Tensor | None, Tensor]:
        """The grid, if there is one, and the vector. Seats' grids are stacked along their channels."""
        rows, layout = global_states.unflatten(1, self.global_state.shape), self.layout
        if self.global_state.of_state:
            return (rows, global_states[:, :0]) if rows.dim() == 4 else (None, rows)
        ahead = torch.arange(0 if self.own else 1, self.num_seats, device=seats.device)
        order = (seats[:, None] + ahead) % self.num_seats
        grids, vectors = rows.take_along_dim(order[..., None], 1).tensor_split([layout.grid_size], 2)
        if not (layout.grid_shape and order.shape[1]):
            return None, vectors.flatten(1)
        return grids.unflatten(2, layout.grid_shape).movedim(1, 3).flatten(3), vectors.flatten(1)
