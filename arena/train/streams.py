"""Each seat's rows in order, cut into batches that can be sent to another process."""

from typing import Any

import numpy as np

from arena.games import Games, Where

Columns = dict[str, np.ndarray]
NO_TRACK = -1


class Streams:
    """A track is one seat's rows in one episode. One that goes on has its last row again as the next batch's first."""

    def __init__(self, games: Games) -> None:
        self._tracks = np.full(games.acting.shape, NO_TRACK)
        self._next_track = 0
        self._rows: dict[int, list[Columns]] = {}  # by learning policy
        self._members: list[int] = []

    def begin(self, members: list[int]) -> None:
        """Note which member plays for each policy. A newcomer gets none of the rows of the one before."""
        for policy, (before, now) in enumerate(zip(self._members, members, strict=False)):
            if before != now:
                self._rows.pop(policy, None)
        self._members = members

    def record(self, policy: int, where: Where, *, last: bool = False, **columns: Any) -> None:
        """Add a row to each of these seats' tracks. `last` ends them. Columns that are None are left out."""
        tracks = self._tracks[where]
        (new,) = np.nonzero(tracks == NO_TRACK)
        tracks[new] = self._next_track + np.arange(len(new))
        self._next_track += len(new)
        self._tracks[where] = NO_TRACK if last else tracks
        kept = {name: np.asarray(column) for name, column in columns.items() if column is not None}
        self._rows.setdefault(policy, []).append(kept | {"tracks": tracks})

    def take(self) -> dict[int, Columns]:
        """By policy, the rows since the last call, track by track."""
        batches = {}
        for policy, rows in self._rows.items():
            order = np.concatenate([some["tracks"] for some in rows]).argsort(kind="stable")
            batch = batches[policy] = {name: np.concatenate([some[name] for some in rows])[order] for name in rows[0]}
            tracks = batch["tracks"]
            goes_on = (np.diff(tracks, append=NO_TRACK) != 0) & np.isin(tracks, self._tracks)
            rows[:] = [{name: column[goes_on] for name, column in batch.items()}]
        return batches
