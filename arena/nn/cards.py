"""Layers that are shared by all the cards of a deck."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

UNITS, REACH = 32, 2  # for each card; ranks to each side


class CardLayers(nn.Module):
    """A card hears of its own flags, its neighbours', its rank's and its suit's. What makes a run or a set, or follows
    suit, is then learnt once for the whole deck.

    `deck` has the cards' numbers by suit and rank, and `planes` the entries at which a flag for each card begins.
    """

    def __init__(self, deck: Sequence[Sequence[int]], planes: Sequence[int], width: int) -> None:
        super().__init__()
        cards = torch.tensor(deck)
        self.suits, self.ranks = cards.shape
        self.flags: Tensor = nn.Buffer((cards[..., None] + torch.tensor(planes)).flatten(), persistent=False)
        self.order: Tensor = nn.Buffer(cards.flatten().argsort(), persistent=False)
        self.first = nn.Linear((2 * REACH + 3) * len(planes), UNITS, bias=False)
        self.by_rank = nn.Parameter(torch.zeros(self.ranks * UNITS))
        self.second = nn.Linear(UNITS, UNITS)
        self.summary = nn.Linear(len(planes) * UNITS, width, bias=False)
        self.context = nn.Linear(width, self.suits * UNITS)
        self.head = nn.Linear(UNITS, 1, bias=False)
        with torch.no_grad():
            self.head.weight *= 0.1
            self.first.weight *= 4  # few of its inputs are set
            self.context.weight *= 0.1

    def forward(self, vector: Tensor) -> tuple[Tensor, Tensor]:
        """Each card's units [batch, suit, rank, unit], and what they add to the network's first layer."""
        own = vector.index_select(1, self.flags).unflatten(1, (self.suits, self.ranks, -1))
        row = nn.functional.pad(own, (0, 0, REACH, REACH))
        heard = [row[:, :, shift : shift + self.ranks] for shift in range(2 * REACH + 1)]
        heard += [own.sum(1, keepdim=True).expand_as(own), own.sum(2, keepdim=True).expand_as(own) / 2]
        units = (self.first(torch.cat(heard, 3)) + self.by_rank.view(self.ranks, UNITS)).relu_()
        units = self.second(units)
        # Each plane sums up its own cards: the hand, or the one card that is on offer.
        flags = own.flatten(1, 2).transpose(1, 2)
        means = flags @ units.relu().flatten(1, 2) / flags.sum(2, keepdim=True).clamp_min(1).sqrt()
        return units, self.summary(means.flatten(1))

    def outputs(self, units: Tensor, features: Tensor) -> Tensor:
        """What to add to each card's output, given the rest of the network's last layer."""
        context = self.context(features).unflatten(1, (self.suits, 1, UNITS))
        return self.head((units + context).relu_()).flatten(1).index_select(1, self.order)
