"""The distribution over a layout's actions: masked choices, then Gaussian dimensions."""

import copy
import math

import torch
from torch import Tensor

from arena.games.layout import Layout

ILLEGAL = -1e9  # finite, so that an illegal action adds 0, not NaN, to the entropy
TIE = 2e-5
LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class ActionDistribution:
    """Actions are [batch, branches + dimensions]; log-probabilities and entropies are [batch]."""

    features: Tensor  # after `Agent.unroll`: what left the memory

    def __init__(self, layout: Layout, outputs: Tensor, mask: Tensor, log_std: Tensor) -> None:
        self.branches, self.continuous = layout.branches, layout.dimensions > 0
        self._layout, self._outputs = layout, outputs
        split = layout.branches * layout.choices
        if self.continuous:
            self.mean, self.real = outputs[:, split : layout.mask_size], mask[:, split:]
            self.log_std = log_std.clamp(-5, 1)
        if outputs.shape[1] > split:  # in a small batch, even a slice costs as much as a layer's arithmetic
            outputs, mask = outputs[:, :split], mask[:, :split]
        logits = torch.where(mask, outputs, ILLEGAL)
        self.logits = logits.reshape(mask.shape[0], layout.branches, layout.choices).log_softmax(2)

    @property
    def extra(self) -> Tensor:
        """[batch, the design's `extra_outputs`]."""
        return self._outputs[:, self._layout.mask_size :]

    def sample(self, draws: Tensor | None = None) -> Tensor:
        """`draws` are uniform numbers, one for each logit, in place of fresh ones."""
        # The outcome whose exponential clock rings first: exact, and faster than torch.multinomial.
        minus_waits = (torch.rand_like(self.logits) if draws is None else draws).clamp_min(1e-30).log_()
        chosen = self._probs().div_(minus_waits).argmin(2)
        if not self.continuous:
            return chosen
        return torch.cat([chosen, self.mean + self.log_std.exp() * torch.randn_like(self.mean)], 1)

    def flattened(self, temperature: float) -> "ActionDistribution":
        """A copy to explore by, whose choices' logits are divided by this."""
        twin = copy.copy(self)
        twin.logits = (self.logits / temperature).log_softmax(2)
        return twin

    def mode(self) -> Tensor:
        """The best legal choices, the first of any that tie, and the mean of continuous actions."""
        return self.with_means(self.tied_logits().argmax(2))

    def tied_logits(self) -> Tensor:
        """Those next to the best become equal to it: mirror images differ only by rounding, which varies by runtime."""
        best = self.logits.amax(2, keepdim=True)
        return torch.where(self.logits > best - TIE, best, self.logits)

    def with_means(self, chosen: Tensor) -> Tensor:
        """Whole actions: these choices [batch, branch], then the mean of each continuous dimension."""
        return torch.cat([chosen, self.mean], 1) if self.continuous else chosen

    def log_prob(self, action: Tensor) -> Tensor:
        chosen = action[:, : self.branches].long() if self.continuous else action
        each, real = self.logits.gather(2, chosen.unsqueeze(2)), self.real if self.continuous else chosen
        for selector, option, first, end, first_real, end_real in self._layout.options:  # only the one taken counts
            is_other = chosen[:, selector, None] != option
            each = each.masked_fill((is_other & _between(first, end, each))[..., None], 0)
            real = real.masked_fill(is_other & _between(first_real, end_real, real), 0)
        total = each.sum((1, 2))
        if self.continuous:
            z = (action[:, self.branches :] - self.mean) / self.log_std.exp()
            total = total - ((0.5 * z**2 + self.log_std + LOG_ROOT_TWO_PI) * real).sum(1)
        return total

    def kl(self, other: "ActionDistribution") -> Tensor:
        """KL(self || other), for each row."""
        total = (self._probs() * (self.logits - other.logits)).sum((1, 2))
        if self.continuous:
            wider, z = self.log_std - other.log_std, (self.mean - other.mean) / other.log_std.exp()
            total = total + ((((2 * wider).exp() + z**2 - 1) / 2 - wider) * self.real).sum(1)
        return total

    def entropy(self) -> Tensor:
        total = -(self._probs() * self.logits).sum((1, 2))
        if self.continuous:
            total = total + ((0.5 + self.log_std + LOG_ROOT_TWO_PI) * self.real).sum(1)
        return total

    def _probs(self) -> Tensor:
        return self.logits.clamp_min(-80).exp()  # which is ten times as slow where its result is 0

    def mean_log_prob(self) -> Tensor:
        """Of the legal choices, summed over the branches. Unlike the entropy, it is moved most by the least likely."""
        legal = self.logits > ILLEGAL / 2
        return ((self.logits * legal).sum(2) / legal.sum(2)).sum(1)


def _between(first: int, end: int, rows: Tensor) -> Tensor:
    columns = torch.arange(rows.shape[1], device=rows.device)
    return (first <= columns) & (columns < end)


class Mixture(ActionDistribution):
    """One of several options is drawn by `log_weights` [batch, option], and then acts. `options` has a row for each.

    `values` is [batch, option]. Where an action is more than a single choice, `logits` and `mean` are the likeliest
    option's, since a blend of two good actions may be a bad one.
    """

    def __init__(self, options: ActionDistribution, log_weights: Tensor, values: Tensor) -> None:
        self.options, self.log_weights, self.values = options, log_weights, values
        self.branches, self.continuous, self._layout = options.branches, options.continuous, options._layout
        if self._layout.discrete:
            self.logits = (self._by_option(options.logits) + log_weights[..., None, None]).logsumexp(1)
            return
        rows, count = log_weights.shape
        likeliest = count * torch.arange(rows, device=log_weights.device) + log_weights.argmax(1)
        self.logits = options.logits.index_select(0, likeliest)
        if self.continuous:
            self.mean = options.mean.index_select(0, likeliest)

    def weighed(self, log_weights: Tensor) -> "Mixture":
        return Mixture(self.options, log_weights, self.values)

    def sample(self, draws: Tensor | None = None) -> Tensor:
        if self._layout.discrete:
            return super().sample(draws)
        chosen = torch.multinomial(self.log_weights.exp(), 1)
        return self._by_option(self.options.sample()).take_along_dim(chosen[..., None], 1)[:, 0]

    def log_prob(self, action: Tensor) -> Tensor:
        if self._layout.discrete:
            return super().log_prob(action)
        each = self.options.log_prob(action.repeat_interleave(self.log_weights.shape[1], 0))
        return (self._by_option(each) + self.log_weights).logsumexp(1)

    def entropy(self) -> Tensor:
        """Exact for a single choice. Otherwise the options' mean entropy, which is a lower bound."""
        if self._layout.discrete:
            return super().entropy()
        return (self._by_option(self.options.entropy()) * self.log_weights.exp()).sum(1)

    def _by_option(self, rows: Tensor) -> Tensor:
        return rows.reshape(*self.log_weights.shape, *rows.shape[1:])
