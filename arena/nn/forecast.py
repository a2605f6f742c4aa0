"""A head that foretells a seat's next observation. It serves training alone, and players load without it."""

from typing import Any

import torch
from torch import Tensor, nn

from arena.games.layout import Layout
from arena.nn.recurrent import flags_in, marked_entries


class Forecast(nn.Module):
    """Maps rows of an agent's features and actions to logits, one for each flag of the next observation."""

    def __init__(self, layout: Layout, width: int) -> None:
        super().__init__()
        self.layout = layout
        self.norm, self.from_features = nn.LayerNorm(width), nn.Linear(width, width)
        self.from_action = nn.Linear(layout.mask_size, width, bias=False)
        self.head = nn.Linear(width, len(marked_entries(layout)))
        nn.init.normal_(self.from_action.weight)  # one flag must count as much as all the features

    def forward(self, features: Tensor, actions: Tensor) -> Tensor:
        choices, reals = actions.tensor_split([self.layout.branches], 1)
        chosen = choices[..., None] == torch.arange(self.layout.choices, device=actions.device)
        action = torch.cat([chosen.flatten(1).float(), reals.float()], 1)
        return self.head((self.from_features(self.norm(features)) + self.from_action(action)).relu())

    def loss(self, features: Tensor, batch: Any) -> Tensor:
        """The cross-entropy of each row's forecast with its track's next observation."""
        logits, shown = self(features[:-1], batch.actions[:-1]), flags_in(self.layout, batch.obs[1:])
        goes_on = batch.tracks.diff() == 0
        errors = nn.functional.binary_cross_entropy_with_logits(logits, shown, reduction="none")[goes_on]
        return errors.sum() / max(errors.numel(), 1)
