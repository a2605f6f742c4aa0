"""Worlds from a game's own `redeal(agent, rng)`, and the experiments that it must pass first."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from operator import eq, setitem

import numpy as np

from arena.errors import UserError
from arena.games.adapters.base import Adapter, Step
from arena.games.adapters.copies import Mould, Position
from arena.games.spec import GameSpec
from arena.games.worlds.base import Moment, Worlds, borrowed, fresh_copy, pick, play
from arena.games.worlds.parts import WHERE, Part, parts_of

STARTS, LATER_MOVES, REDEALS = 40, 60, 3
FEWEST_PAIRS, MOST_PAIRS = 4, 16  # of starts, between which a part of the state is moved
NEXT_MOVES, ALL_MOVES = 8, 200
CHANGES_THE_VIEW = "`redeal` changes what its own seat sees, or whose turn it is. Redraw only what is hidden."
CHANGES_NOTHING = (
    "`redeal` changes nothing. Redraw all that the seat cannot know; if nothing is hidden, declare "
    "metadata['perfect_information'] instead."
)
KEEPS_THE_TRUTH = (
    "`redeal` keeps some of the truth: {}. Put together all that the seat cannot know, the undealt cards too, and "
    "deal it afresh from `rng`."
)


class Redealt(Worlds):
    def draw(self, moment: Moment, count: int, rng: np.random.Generator, deadline: float = np.inf) -> list[Position]:
        mould = Mould(moment.position.game)
        worlds = [self.redealt(fresh_copy(mould, rng), moment, rng) for _ in range(count)]
        if not self.keeps_the_view(worlds[0], moment):
            raise UserError(f"Search cannot play {self.spec.env_id}: {CHANGES_THE_VIEW}")
        return worlds

    def redealt(self, game: Adapter, moment: Moment, rng: np.random.Generator) -> Position:
        seat, views = moment.seat, moment.position.views
        game.redeal(seat, rng)
        return Position(game, {mover: views[seat] if mover == seat else game.view_of(mover) for mover in views})

    def keeps_the_view(self, world: Position, moment: Moment) -> bool:
        seat, env = moment.seat, moment.position.game.env
        if getattr(world.game.env, "agent_selection", None) != getattr(env, "agent_selection", None):
            return False
        view = world.game.view_of(seat)
        return not view or self.layout.seen(seat, view) == self.layout.seen(seat, moment.position.views[seat])


def fault_in_redeal(spec: GameSpec, game: Adapter) -> str:
    """What play finds wrong with it, or nothing. Only copies of the game are played."""
    rng = np.random.default_rng(0)
    with borrowed(game, rng):
        return _Experiment(Redealt(spec), Mould(game), rng).run()


class _Experiment:
    def __init__(self, source: Redealt, mould: Mould, rng: np.random.Generator) -> None:
        self.source, self.spec, self.mould, self.rng = source, source.spec, mould, rng

    def run(self) -> str:
        starts = [self._start(seed) for seed in range(STARTS)]
        secrets, changes = [], False
        for moment in itertools.chain(starts, self._later_moments()):
            worlds = list(self._redeals(moment, REDEALS))
            if not all(self.source.keeps_the_view(world, moment) for world in worlds):
                return CHANGES_THE_VIEW
            secrets.append([self._others_views(world.game, moment.seat) for world in (moment.position, *worlds)])
            changes = changes or len({self._future(world) for world in worlds}) > 1
        table = np.array(secrets)  # [moment, the truth and then each redeal, other seat, entry]
        if self.spec.turn_based and not (changes or np.ptp(table, axis=1).any()):
            return CHANGES_NOTHING
        sign = _resemblance(table) or self._untouched(starts, table[:STARTS]) or self._forgotten(starts)
        return sign and KEEPS_THE_TRUTH.format(sign)

    def _start(self, seed: int) -> Moment:
        views = (game := self.mould.cast()).reset(seed).views
        return Moment(Position(game, views), min(views))

    def _later_moments(self) -> Iterator[Moment]:
        seeds = itertools.count(STARTS)
        world = self._start(next(seeds)).position
        for _ in range(LATER_MOVES):
            world = Position(world.game, self._random_step(world, self.rng).views)
            if world.views:
                yield Moment(world, max(world.views))
            else:
                world = self._start(next(seeds)).position

    def _redeals(self, moment: Moment, count: int) -> Iterator[Position]:
        mould = Mould(moment.position.game)
        return (self.source.redealt(mould.cast(), moment, self.rng) for _ in range(count))

    def _random_step(self, world: Position, rng: np.random.Generator) -> Step:
        moves = pick(self.source.chances(list(world.views.items())), rng.random(len(world.views))).tolist()
        return play(self.spec, world.game, dict(zip(world.views, moves, strict=True)))

    def _future(self, world: Position, seed: int = 0, moves: int = NEXT_MOVES) -> tuple[tuple[bytes, str], ...]:
        """What the movers see and all are paid in the next steps. Chance and moves are drawn alike in every world."""
        rng = np.random.default_rng(seed)
        seen: list[tuple[bytes, str]] = []
        world = Position(Mould(world.game).cast(), world.views)
        with borrowed(world.game, rng):
            while world.views and len(seen) < moves:
                step = self._random_step(world, rng)
                world = Position(world.game, step.views)
                seen.append((self.spec.layout.rows(list(step.views.items()))[0].tobytes(), repr(step.rewards)))
        return tuple(seen)

    def _others_views(self, game: Adapter, seat: int) -> np.ndarray:
        """[seat, entry], going round from this one."""
        others = np.roll(np.arange(self.spec.num_seats), -seat)[1:].tolist()
        views = [(other, game.view_of(other)) for other in others]
        return self.spec.layout.rows([(other, view and (view[0], None)) for other, view in views])[0].astype(float)

    def _untouched(self, starts: list[Moment], table: np.ndarray) -> str:
        """What no redeal changes must be something that the seat knows. Sums show cards that only change hands."""
        entries = np.concatenate([table.reshape(*table.shape[:2], -1), table.sum(2)], 2)
        kept = entries[:, 0, ~np.ptp(entries, axis=1).any(0) & (np.ptp(entries[:, 0], axis=0) > 0)]
        own, _, seats = self.spec.layout.rows([(moment.seat, moment.position.views[moment.seat]) for moment in starts])
        clues = np.unique(np.column_stack([own, np.zeros(len(own))]), axis=1).T
        alike = (clues[:, :, None] == clues[:, None]) & (seats[:, None] == seats)  # [clue, start, start]
        for column in np.unique(kept, axis=1).T:
            if (alike & (column[:, None] != column)).any((1, 2)).all():
                return "what the other seats see at the start has a part that this one cannot know, and that stays"
        return ""

    def _forgotten(self, starts: list[Moment]) -> str:
        """A part of the state that differs between seeds, and that no seat's redeal changes, must be no secret.

        It is one if another start's value for it changes nobody's view, and yet changes how the game goes on, which a
        stored seed does not. Starts that are alike in public are compared first, as no public fact sets them apart.
        """
        parts = [_parts(start.position.game) for start in starts]
        changed, public = self._reach(starts, parts)
        order = sorted(range(len(starts)), key=public.__getitem__)
        pairs = [(a, b) for a, b in itertools.pairwise(order) if public[a] == public[b]]
        if len(pairs) < FEWEST_PAIRS:
            pairs += [(a, b) for a, b in itertools.pairwise(order) if starts[a].seat == starts[b].seat]
        for seed, (a, b) in enumerate(pairs[:MOST_PAIRS]):
            kept = {path: part for path, part in parts[a].items() if path not in changed}
            # Otherwise a public part may seem unseen: views may be stored until all have moved, and cards kept twice.
            is_alike = public[a] == public[b]
            ahead, listed = (0, set()) if is_alike else (self.spec.num_seats, {part.value for part in kept.values()})
            fields: dict[str, list[tuple[Part, Part]]] = {}
            for path, part in kept.items():
                is_listed = WHERE in path and listed.issuperset(map(str, part.keys))
                if parts[b].get(path, part).value != part.value and not is_listed:
                    fields.setdefault(path[0], []).append((part, parts[b][path]))
            for field, differing in fields.items():
                if self._is_a_secret(starts[a].position, differing, ahead, seed):
                    return f"`{field}` has a part that differs between seeds, that no seat sees, and that stays"
        return ""

    def _reach(self, starts: list[Moment], parts: list[dict[tuple, Part]]) -> tuple[set[tuple], list[tuple]]:
        """The parts that some seat's redeal changes, and for each start what none changes in the views."""
        views = np.array([self._all_views(start.position) for start in starts])  # [start, seat, entry]
        changed, is_public = set(), np.ones(views.shape[1:], bool)
        for start, own, view in zip(starts, parts, views, strict=True):
            mould = Mould(start.position.game)
            for seat in 2 * list(range(self.spec.num_seats)):
                with suppress(Exception):  # it need not serve a seat that is not to move
                    (game := mould.cast()).redeal(seat, self.rng)
                    new = _parts(game)
                    changed |= {path for path in own if path not in new or new[path].value != own[path].value}
                    is_public &= self._all_views(Position(game, start.position.views)) == view
        return changed, [(start.seat, view[is_public].tobytes()) for start, view in zip(starts, views, strict=True)]

    def _is_a_secret(self, world: Position, differing: list[tuple[Part, Part]], ahead: int, seed: int) -> bool:
        """Whether the game goes differently once it has taken over those of another's parts that no seat sees."""

        def shown() -> Iterator[bytes]:
            yield self._all_views(world).tobytes()
            yield b"".join(seen for seen, _ in self._future(world, seed, ahead))

        before, is_changed = list(shown()), False
        with ExitStack() as undo_all:
            for part, other in differing:
                with suppress(Exception), ExitStack() as undo:  # a game may balk at a state that cannot arise
                    for key, value in part.changes_to_match(other).items():
                        undo.callback(setitem, part.container, key, part.container[key])
                        part.container[key] = value
                    if all(map(eq, shown(), before)):
                        undo_all.push(undo.pop_all())
                        is_changed = True
            if not is_changed:
                return False
            try:
                future = self._future(world, seed, ALL_MOVES)
            except Exception:
                future = ()
        return future != self._future(world, seed, ALL_MOVES) == self._future(world, seed, ALL_MOVES)

    def _all_views(self, world: Position) -> np.ndarray:
        """[seat, entry]: observations and the movers' masks, as last shown where the game cannot be asked."""
        views = []
        for seat in range(self.spec.num_seats):
            view = world.game.view_of(seat) or world.views.get(seat)
            views.append((seat, view if seat in world.views else view and (view[0], None)))
        return np.hstack(self.spec.layout.rows(views)[:2])


def _parts(game: Adapter) -> dict[tuple, Part]:
    return dict(parts_of(game.redealer.__self__))


def _resemblance(table: np.ndarray) -> str:
    """The truth must be no nearer to a redeal than another redeal is."""
    to_truth = (table[:, :1] != table[:, 1:]).sum((2, 3)).mean(1)
    between = (table[:, 1:] != np.roll(table[:, 1:], 1, 1)).sum((2, 3)).mean(1)
    gaps = between - to_truth
    is_nearer = gaps.mean() > max(4 * gaps.std() / len(gaps) ** 0.5, 0.1 * between.mean())
    return "a redealt game is more like the true one than like another redeal" * bool(is_nearer)
