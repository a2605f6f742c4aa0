"""The average of a learner's strategies over a run. It settles on an equilibrium that the strategies only circle."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from arena.nn import Agent, make_optimizer
from arena.nn.table import keys_of
from arena.run import ranks
from arena.train.rollout import Batch

MOST_BYTES = 2**24  # of the table, which is written whole at every save
LEARNING_RATE, ROWS = 5e-3, 1024  # of a step in fitting the network


class StrategyAverage:
    """A table of the mean policy and value in each position that the learner has met, and a network fitted to it.

    Averaging weights instead would blend logits, and would count a policy where it never leads. Once the table is full,
    the positions that have counted least make room.
    """

    def __init__(self, agent: Agent) -> None:
        self.agent = agent.requires_grad_(True)
        self._optimizer = make_optimizer(agent, "muon", LEARNING_RATE, weight_decay=0.0)
        self._table: Batch | None = None  # in the order of its `keys`

    @torch.no_grad()
    def add(self, learner: Agent, batch: Batch, weight: float) -> Tensor:
        """Each decision counts for `weight`, with what the learner would do there now. Returns the means there."""
        for name, scale in self.agent.named_buffers():
            scale.copy_(learner.get_buffer(name))
        seen = keys_of(batch.obs, batch.masks, batch.seats)
        *distinct, counts = np.unique(seen, return_index=True, return_inverse=True, return_counts=True)
        keys, firsts, inverse, weights = learner.tensors(*distinct, weight * counts.astype(np.float32))
        met = Batch(obs=batch.obs, masks=batch.masks, seats=batch.seats)[firsts]
        distribution, values = learner(met.obs, met.masks, met.seats)
        met.keys, met.weights = keys, weights
        met.sums = weights[:, None] * torch.column_stack([distribution.logits.exp().flatten(1), values])
        self._merge(met)
        return (met.sums[:, :-1] / met.weights[:, None]).index_select(0, inverse)

    def fit(self, steps: int, progress: float) -> None:
        """Rare positions count for more than their share, since an opponent may steer towards them."""
        self._optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - progress)
        for _ in range(steps):
            self._optimizer.zero_grad()
            if table := self._table:
                self._error(table).backward()
            ranks.average_gradients(self.agent.parameters(), bool(table))
            self._optimizer.step()

    def state_dict(self) -> dict[str, Any]:
        return {"optimizer": self._optimizer.state_dict(), "table": vars(self._table) if self._table else {}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._optimizer.load_state_dict(state["optimizer"])
        columns = {name: column.to(self.agent.device) for name, column in state["table"].items()}
        self._table = Batch(**columns) if columns else None

    def _merge(self, met: Batch) -> None:
        """Afterwards `met` holds the totals too."""
        if table := self._table:
            places = torch.searchsorted(table.keys, met.keys).clamp_max(len(table) - 1)
            known = table.keys[places] == met.keys
            places = places[known]
            table.weights[places] = met.weights[known] = met.weights[known] + table.weights[places]
            table.sums[places] = met.sums[known] = met.sums[known] + table.sums[places]
            if known.all():
                return
            met = Batch.join([table, met[torch.where(~known)[0]]])
        room = MOST_BYTES // sum(column.shape[1:].numel() * column.itemsize for column in vars(met).values())
        kept = met.weights.topk(min(room, len(met)), sorted=False).indices
        self._table = met[kept[met.keys[kept].argsort()]]

    def _error(self, table: Batch) -> Tensor:
        shares = table.weights.sqrt()
        if len(table) > ROWS:
            table, shares = table[torch.multinomial(shares, ROWS, replacement=True)], shares.new_ones(ROWS)
        distribution, values = self.agent(table.obs, table.masks, table.seats)
        means = table.sums / table.weights[:, None]
        errors = -(means[:, :-1] * distribution.logits.flatten(1)).sum(1)
        errors = errors + 0.1 * ((values - means[:, -1]) / (self.agent.value_scale.std + 1e-12)).square()
        return (shares * errors).sum() / shares.sum()
