"""Which of the others' moves a seat is entitled to see: those that its own observation gives away.

A move is tried in copies of the game beside the other legal ones. If another would have looked the same to the seat, it
is hidden. That cannot judge a forced move, or one that is half open, so random games are studied first.
"""

from collections import defaultdict
from contextlib import closing, nullcontext
from typing import NamedTuple

import numpy as np

from arena.games import Games, GameSpec
from arena.games.adapters.base import Adapter
from arena.games.adapters.copies import Position, copy_of, obstacle_to_search
from arena.games.adapters.generators import seeded_globals
from arena.games.adapters.sources import make_adapter
from arena.games.stepping.moments import Moments
from arena.games.traits import flagged
from arena.games.worlds.base import play

TRIES, STUDIED_MOVES = 3000, 6  # in all of the study, and from one position there; a real game tries every move


Change = tuple[int, float, bool]  # an entry of the observation, or -1 for none; by how much; whether the game ends


class _Look(NamedTuple):
    """What a move leaves the seat with."""

    row: bytes | None  # its observation, if the game gives one
    told: str  # its view in OpenSpiel, whose words may hold more than its numbers
    paid: float
    ends: bool


class VisibleMoves:
    def __init__(self, spec: GameSpec, seat: int) -> None:
        self.spec, self.seat, self._moments = spec, seat, Moments(spec)
        self._rng = np.random.default_rng(0)
        self._open: set[int] = set()  # actions that were told from all others, somewhere
        self._hidden: set[int] = set()  # that looked like every other, somewhere
        self._half_open: set[int] = set()  # that looked like only some others
        self._causes: defaultdict[Change, set[int]] = defaultdict(set)  # the actions that were seen to make each
        self.misses_turns = False  # some hidden moves change nothing, so even who is asked to move may be a secret
        self.sees_all, self.may_look = spec.may_show_all and spec.turn_based, True
        self._is_studied = False
        if self.sees_all:
            return
        with closing(make_adapter(spec.env_id, spec.env_kwargs, spec)) as game, seeded_globals(0):
            self.sees_all = bool((game.traits | flagged(spec)).get("moves_seen")) and not spec.disproved
            self.sees_all |= spec.may_show_all
            if not obstacle_to_search(spec):
                self._study(game)

    @property
    def trusts_a_guess(self) -> bool:
        """Whether it would name moves only because random play found them all seen."""
        return bool(self.spec.moves_seen and self.spec.turn_based) and not (self.sees_all or self._is_studied)

    def sees(self, games: Games, mover: int) -> bool:
        """Whether the seat will know the action that has been filled in for this mover."""
        if self.sees_all or mover == self.seat:
            return True
        if not self._is_studied:
            return bool(self.spec.moves_seen) and not self.spec.disproved
        moves = {seat: int(games.actions[0, seat, 0]) for seat in np.flatnonzero(games.acting[0]).tolist()}
        if (action := moves[mover]) in self._half_open or (self._half_open and action not in self._open):
            return False
        position = self._moments.position(games.positions(np.zeros(1, int)))
        legal = np.flatnonzero(games.mask[0, mover])
        own, *others = self._looks(position, moves, mover, legal, len(legal)).values()
        if not others:  # it is forced, so it must do something that no other action does
            return any(self._is_telling(change, action) for change in self._changes(position, own))
        # A game may stop keeping its observations up once it is over.
        is_never_hidden = action not in self._hidden and (action in self._open or bool(self._open and not self._hidden))
        return own not in others or (own.ends and is_never_hidden)

    def _is_telling(self, change: Change, action: int) -> bool:
        if change in self._causes:
            return self._causes[change] == {action}
        return change[0] >= 0 and change[1].is_integer()  # a flag that is seldom set, and not noise

    def _study(self, game: Adapter) -> None:
        layout, tries, position, seeds = self.spec.layout, 0, Position(game, {}), iter(range(TRIES))
        copies_the_mover = compared = 0
        while tries < TRIES:
            position = position if position.views else Position(game, game.reset(next(seeds)).views)
            obs, masks, movers = layout.rows(list(position.views.items()))
            moves = dict(zip(movers.tolist(), layout.random_actions(masks, self._rng)[:, 0].tolist(), strict=True))
            if self.spec.turn_based and self.seat not in moves and (row := self._row(position)):
                compared, copies_the_mover = compared + 1, copies_the_mover + (row == obs[0].tobytes())
            for mover, mask in zip(moves, masks, strict=True):
                if mover != self.seat:
                    looks = self._looks(position, moves, mover, np.flatnonzero(mask), STUDIED_MOVES)
                    self._learn(position, looks)
                    tries += len(looks)
            position, tries = Position(game, play(self.spec, game, moves).views), tries + 1
        # Some games answer with the mover's observation, whoever is asked about.
        self.may_look = not compared or copies_the_mover < compared
        self._is_studied = self.may_look and (bool(compared) or not self.spec.turn_based)

    def _learn(self, position: Position, looks: dict[int, _Look]) -> None:
        rows = [look[:2] for look in looks.values() if look.row and not look.ends]
        for action, look in looks.items():
            for change in (changes := self._changes(position, look)):
                self._causes[change].add(action)
            if look.row and not look.ends and len(rows) > 1:
                alike = rows.count(look[:2])
                (self._open if alike == 1 else self._hidden if alike == len(rows) else self._half_open).add(action)
                self.misses_turns |= alike > 1 and changes[0][0] < 0 and self.spec.turn_based

    def _looks(
        self, position: Position, moves: dict[int, int], mover: int, legal: np.ndarray, most: int
    ) -> dict[int, _Look]:
        """By action, for the mover's own and then for some others. Chance falls alike for all."""
        looks = {}
        for action in [moves[mover], *self._rng.permutation(legal[legal != moves[mover]])[: most - 1].tolist()]:
            with seeded_globals(0) if self.spec.global_random else nullcontext():
                step = play(self.spec, twin := copy_of(position.game), moves | {mover: action})
            paid = 0.0 if step.views else float(np.sum(step.rewards.get(self.seat, 0)))
            told = str(twin.own_view(self.seat)) if self.spec.open_spiel else ""
            looks[action] = _Look(self._row(Position(twin, step.views)), told, paid, not step.views)
        return looks

    def _row(self, position: Position) -> bytes | None:
        view = position.views.get(self.seat)
        observation = view[0] if view else position.game.observe(self.seat)
        return None if observation is None else self.spec.layout.rows([(self.seat, (observation, None))])[0].tobytes()

    def _changes(self, position: Position, look: _Look) -> list[Change]:
        if look.row is None:
            return []
        before = np.frombuffer(self._row(position) or look.row, self.spec.layout.dtype)
        change = np.frombuffer(look.row, self.spec.layout.dtype).astype(float) - before
        found = [(entry, float(change[entry]), look.ends) for entry in np.flatnonzero(change).tolist()]
        return found or [(-1, 0.0, look.ends)]
