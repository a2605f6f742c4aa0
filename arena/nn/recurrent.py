"""The recurrent layer that gives an agent its memory."""

from typing import Any

import torch
from torch import Tensor, nn

from arena.games.layout import Layout

MOST_MARKS = 1024  # each is stored with every decision


def marked_entries(layout: Layout) -> range:
    """Those that count as flags: all of a small observation, or else its vector, up to the limit."""
    first = 0 if layout.observation_size <= MOST_MARKS else layout.grid_size
    return range(first, min(layout.observation_size, first + MOST_MARKS))


def flags_in(layout: Layout, obs: Tensor) -> Tensor:
    entries = marked_entries(layout)
    return obs[:, entries.start : entries.stop].float().clamp(0, 1)


class Core(nn.Module):
    """A residual LSTM, and marks: the most that each of some flags has shown in this episode.

    Marks say which cards were seen or which cells visited, with nothing to learn first. An LSTM alone finds that
    slowly from rewards. A memory is one row: the hidden state, the cell, then the marks.
    """

    def __init__(self, width: int, units: int, flags: int) -> None:
        super().__init__()
        self.sizes = [units, units, flags]
        self.from_marks = nn.Linear(2 * flags, width) if flags else None
        self.norm, self.out = nn.LayerNorm(width), nn.Linear(units, width)
        self.lstm = nn.LSTM(width, units)
        biases = dict(self.lstm.named_parameters())
        with torch.no_grad():
            # Cells start out keeping what they hold for 2 to 50 decisions (Tallec and Ollivier, 2018).
            keeping = torch.linspace(2, 50, units).log()
            biases["bias_hh_l0"].zero_()
            biases["bias_ih_l0"][units : 2 * units] = keeping
            biases["bias_ih_l0"][:units] = -keeping

    def forward(self, x: Tensor, flags: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """One decision of each of many seats."""
        lstm: Any = self.lstm
        hidden, cell, marks = memory.split(self.sizes, 1)
        x, marks = self._marked(x, flags, marks)
        gates = nn.functional.linear(self.norm(x), lstm.weight_ih_l0, lstm.bias_ih_l0)
        gates = gates + nn.functional.linear(hidden, lstm.weight_hh_l0, lstm.bias_hh_l0)
        taking, keeping, _, showing = gates.sigmoid().chunk(4, 1)
        cell = keeping * cell + taking * gates.chunk(4, 1)[2].tanh()
        hidden = showing * cell.tanh()
        return x + self.out(hidden), torch.cat([hidden, cell, marks], 1)

    def unroll(self, x: Tensor, flags: Tensor, memories: Tensor, tracks: Tensor) -> Tensor:
        """Neighbouring rows of one track are a seat's decisions in order. The LSTM starts from the first's memory."""
        if not len(x):
            return x
        hidden, cell, marks = memories.split(self.sizes, 1)
        x, _ = self._marked(x, flags, marks)  # no weight changes the marks, so each row's own still hold
        _, sequence, lengths = tracks.unique_consecutive(return_inverse=True, return_counts=True)
        firsts = lengths.cumsum(0) - lengths
        places = (torch.arange(len(x), device=x.device) - firsts[sequence]) * len(firsts) + sequence
        padded = x.new_zeros(int(lengths.max()) * len(firsts), x.shape[1]).index_copy(0, places, self.norm(x))
        start = hidden[None, firsts], cell[None, firsts]
        self.lstm.train()  # it has no dropout, but cuDNN keeps no gradients otherwise
        hidden, _ = self.lstm(padded.view(-1, len(firsts), x.shape[1]), start)  # [time, sequence]
        return x + self.out(hidden.flatten(0, 1).index_select(0, places))

    def _marked(self, x: Tensor, flags: Tensor, marks: Tensor) -> tuple[Tensor, Tensor]:
        if not self.from_marks:
            return x, marks
        marks = torch.maximum(marks, flags)
        return x + self.from_marks(torch.cat([flags, marks], 1)).relu(), marks
