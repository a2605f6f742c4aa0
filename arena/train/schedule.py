"""Whose turn it is to train, and in which process."""

from typing import Any

from arena.run import Run, ranks


class Schedule:
    """Members go in shuffled rounds, so none starves. Where ranks train apart, member `index` has rank `index % ranks`.

    A turn lasts --iterations-per-reload, and takes one member of each policy on each rank that has any waiting.
    """

    def __init__(self, run: Run, policies: int, size: int) -> None:
        self.run, self.size, self.ranks = run, size, ranks.size() if ranks.apart() else 1
        self.waiting: list[list[int]] = [[] for _ in range(policies)]  # the next is last
        self.under_way: list[list[int]] = []  # [rank, policy], of this turn or the last
        self.done: int | None = None  # iterations of this turn; None between turns

    @property
    def turn_is_over(self) -> bool:
        return self.done is None or self.done >= self.run.args.iterations_per_reload

    @property
    def round_is_over(self) -> bool:
        return not any(all(self._waiting_on(rank)) for rank in range(self.ranks))

    def by_rank(self) -> dict[int, list[int]]:
        return {indices[0] % self.ranks: indices for indices in self.under_way}

    def begin(self) -> bool:
        """Start the next turn, unless one is under way. Returns whether it did."""
        if self.done is not None:
            return False
        if self.round_is_over:
            self.waiting = ranks.share([self.run.rng.permutation(self.size).tolist() for _ in self.waiting])
        self.under_way = [
            [indices[-1] for indices in own] for own in map(self._waiting_on, range(self.ranks)) if all(own)
        ]
        for indices in self.under_way:
            for waiting, index in zip(self.waiting, indices, strict=True):
                waiting.remove(index)
        self.done = 0
        return True

    def count_iteration(self) -> None:
        self.done = (self.done or 0) + 1

    def end(self) -> None:
        """A turn that the run's end cuts short goes on when the run is resumed."""
        if self.turn_is_over:
            self.done = None

    def state_dict(self) -> dict[str, Any]:
        return {"turns": self.waiting, "line_ups": self.under_way, "done": self.done}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.waiting, self.under_way, self.done = state["turns"], state["line_ups"], state["done"]
        # The rest is for a state that another number of processes saved.
        own_ranks = [{index % self.ranks for index in indices} for indices in self.under_way]
        fits = len(self.by_rank()) == len(self.under_way) and all(len(own) == 1 for own in own_ranks)
        if self.done is not None and not fits:  # those members' turns start again
            self.waiting = [[*waiting, *own] for waiting, *own in zip(self.waiting, *self.under_way, strict=True)]
            self.done = None
        left = {len(own) for rank in range(self.ranks) for own in self._waiting_on(rank)}
        some_would_wait = len(left) > 1 or (self.done is not None and len(self.under_way) < self.ranks)
        if some_would_wait and self.run.setup.shares_members:  # whose ranks all take part in every iteration
            self.waiting, self.done = [[] for _ in self.waiting], None

    def _waiting_on(self, rank: int) -> list[list[int]]:
        return [[index for index in waiting if index % self.ranks == rank] for waiting in self.waiting]
