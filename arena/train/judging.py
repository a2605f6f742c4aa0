"""Where a run's matches are played: in a process beside it if there is a core to spare, so that training goes on."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from arena import stops
from arena.games import GameSpec, Host
from arena.judge.ladder import Frozen
from arena.play import is_trained, load_player
from arena.play.records import Record
from arena.play.table import Asking, Matches, Scheduler, Table
from arena.run import Actors, Mailbox, Run

HELPER, HELPER_START = "rating process", 5  # seconds
MOST_HELD = 16  # players that the helper keeps from earlier matches


class RunScheduler(Scheduler):
    """One piece of work is under way at a time, so the table fills in the same order on a fast or a slow machine."""

    def __init__(self, run: Run, host: Host, table: Table, opponents: Sequence[str]) -> None:
        super().__init__(host, table, _trained_players(run.args, run.spec, opponents) if run.leads else {})
        self._work: tuple[Asking[None], Matches] | None = None  # and the matches that it waits for
        self._afterwards: Callable[[], None] | None = None
        # Where the clock ends the run, the first marks come before a new process is ready, and no seed decides them.
        self._helper, self._never_waits = None, run.setup.never_waits
        self._helps_after = time.monotonic() + (HELPER_START if run.args.max_seconds or self._never_waits else 0)
        self._sent: list[str] = []  # the players that the helper holds, newest last
        if run.leads and run.setup.rates_aside:
            self._helper = Actors(run)
            self._helper.start(HELPER, _serve, seed=0)
            self._helper.send([HELPER], (host.capacity, list(opponents)))

    @property
    def would_wait(self) -> bool:
        """Whether new work would hold up a run that must not wait."""
        self.catch_up(wait=False)
        return bool(self._never_waits and self._helper and (self._work or time.monotonic() <= self._helps_after))

    def play(self, matches: Matches) -> list[Record]:
        self.catch_up(wait=True)
        return super().play(matches)

    def start(self, work: Asking[None], afterwards: Callable[[], None]) -> None:
        """What may steer training belongs in `afterwards`, whose moment no clock decides."""
        if self._helper and time.monotonic() > self._helps_after:
            self._afterwards = afterwards
            self._send(work, None)
        else:
            self.complete(work)
            afterwards()

    def catch_up(self, wait: bool) -> None:
        """Go on with the work as far as its results have come, or with `wait` to its end."""
        while self._helper and self._work:
            (work, matches), self._work = self._work, None  # if the helper has failed, the last save must not ask again
            if not (results := self._helper.receive([HELPER], lambda: wait and not stops.wanted())):
                self._work = work, matches
                return
            self._send(work, self.table.enter(matches, results))
        if wait and (afterwards := self._afterwards):
            self._afterwards = None
            afterwards()

    def _send(self, work: Asking[None], records: Any) -> None:
        assert self._helper
        try:
            matches = work.send(records)
        except StopIteration:
            return
        # Weights are sent once. A GPU that is never kept waiting has no time for the helper's games.
        frozen = {name: one for name, one in matches.players.items() if isinstance(one, Frozen)}
        players = {name: one for name, one in matches.players.items() if name not in self._sent}
        if self._never_waits:
            players |= {name: replace(one, device="cpu") for name, one in frozen.items() if name in players}
        self._sent = [name for name in self._sent if name not in frozen][-MOST_HELD:] + list(frozen)
        self._helper.send([HELPER], (replace(matches, players=players), self._sent))
        self._work = work, matches


def _trained_players(args: Any, spec: GameSpec, names: Sequence[str]) -> dict[str, Any]:
    """They are loaded once, since their files may change or go."""
    return {name: load_player(name, spec, args.network, device=args.device) for name in names if is_trained(name)}


def _serve(args: Any, spec: GameSpec, mailbox: Mailbox, seed: int) -> None:
    capacity, opponents = mailbox.next()
    with Host(spec, capacity, 0, args.game_timeout) as host:
        scheduler = Scheduler(host, Table(), _trained_players(args, spec, opponents))
        held: dict[str, Any] = {}
        while True:
            matches, names = mailbox.next()
            players = held | matches.players
            held = {name: players[name] for name in names}
            mailbox.send(scheduler.results_of(replace(matches, players=players)))
