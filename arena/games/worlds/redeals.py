"""Worlds from a game's own `redeal(agent, rng)`, and the experiments that it must pass first."""

import itertools
from collections.abc import Iterator

import numpy as np

from arena.errors import UserError
from arena.games.adapters.base import Adapter, Step
from arena.games.adapters.copies import Mould, Position
from arena.games.spec import GameSpec
from arena.games.worlds.base import Moment, Worlds, borrowed, fresh_copy, pick, play

STARTS, LATER_MOVES, REDEALS = 40, 60, 3
MOST_ALIKE_PAIRS, FUTURES, FUTURE_MOVES = 8, 12, 8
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
        sign = _resemblance(table) or self._untouched(starts, table[:STARTS]) or self._told_apart(starts)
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

    def _future(self, world: Position, seed: int = 0) -> tuple[bytes, ...]:
        """What the movers see in the next few steps. Chance and the moves are drawn alike for every world."""
        rng = np.random.default_rng(seed)
        seen: list[bytes] = []
        world = Position(Mould(world.game).cast(), world.views)
        with borrowed(world.game, rng):
            while world.views and len(seen) < FUTURE_MOVES:
                step = self._random_step(world, rng)
                world = Position(world.game, step.views)
                seen.append(self.spec.layout.rows(list(step.views.items()))[0].tobytes() + repr(step.rewards).encode())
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

    def _told_apart(self, starts: list[Moment]) -> str:
        """Redeals of two starts that look alike must have the same futures about as often as redeals of one."""
        groups: dict[tuple[int, bytes], list[Moment]] = {}
        for moment in starts:
            seen = self.spec.layout.seen(moment.seat, moment.position.views[moment.seat])
            groups.setdefault((moment.seat, seen), []).append(moment)
        pairs = [pair for group in groups.values() for pair in zip(group[::2], group[1::2], strict=False)]
        for seed, pair in enumerate(pairs[:MOST_ALIKE_PAIRS]):
            first, second = ([self._future(one, seed) for one in self._redeals(start, FUTURES)] for start in pair)
            if max(len(set(first)), len(set(second))) <= FUTURES // 3 and not set(first) & set(second):
                return "two starts that look alike to the seat still go differently after it"
        return ""


def _resemblance(table: np.ndarray) -> str:
    """The truth must be no nearer to a redeal than another redeal is."""
    to_truth = (table[:, :1] != table[:, 1:]).sum((2, 3)).mean(1)
    between = (table[:, 1:] != np.roll(table[:, 1:], 1, 1)).sum((2, 3)).mean(1)
    gaps = between - to_truth
    is_nearer = gaps.mean() > max(4 * gaps.std() / len(gaps) ** 0.5, 0.1 * between.mean())
    return "a redealt game is more like the true one than like another redeal" * bool(is_nearer)
