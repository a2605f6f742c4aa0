"""The recurrent layer that gives an agent its memory."""

from typing import Any

import torch
from torch import Tensor, nn


class Core(nn.Module):
    """A residual LSTM. A memory is one row: the hidden state, then the cell."""

    def __init__(self, width: int, units: int) -> None:
        super().__init__()
        self.norm, self.out = nn.LayerNorm(width), nn.Linear(units, width)
        self.lstm = nn.LSTM(width, units)
        biases = dict(self.lstm.named_parameters())
        with torch.no_grad():
            # Cells start out keeping what they hold for 2 to 50 decisions (Tallec and Ollivier, 2018).
            keeping = torch.linspace(2, 50, units).log()
            biases["bias_hh_l0"].zero_()
            biases["bias_ih_l0"][units : 2 * units] = keeping
            biases["bias_ih_l0"][:units] = -keeping

    def forward(self, x: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """One decision of each of many seats."""
        lstm: Any = self.lstm
        hidden, cell = memory.chunk(2, 1)
        gates = nn.functional.linear(self.norm(x), lstm.weight_ih_l0, lstm.bias_ih_l0)
        gates = gates + nn.functional.linear(hidden, lstm.weight_hh_l0, lstm.bias_hh_l0)
        taking, keeping, _, showing = gates.sigmoid().chunk(4, 1)
        cell = keeping * cell + taking * gates.chunk(4, 1)[2].tanh()
        hidden = showing * cell.tanh()
        return x + self.out(hidden), torch.cat([hidden, cell], 1)

    def unroll(self, x: Tensor, memories: Tensor, tracks: Tensor) -> Tensor:
        """Neighbouring rows of one track are a seat's decisions in order. Only the first one's memory is read."""
        if not len(x):
            return x
        _, sequence, lengths = tracks.unique_consecutive(return_inverse=True, return_counts=True)
        firsts = lengths.cumsum(0) - lengths
        places = (torch.arange(len(x), device=x.device) - firsts[sequence]) * len(firsts) + sequence
        padded = x.new_zeros(int(lengths.max()) * len(firsts), x.shape[1]).index_copy(0, places, self.norm(x))
        start = tuple(half.contiguous() for half in memories[None, firsts].chunk(2, 2))
        self.lstm.train()  # it has no dropout, but cuDNN keeps no gradients otherwise
        hidden, _ = self.lstm(padded.view(-1, len(firsts), x.shape[1]), start)  # [time, sequence]
        return x + self.out(hidden.flatten(0, 1).index_select(0, places))
