"""The experiments that a game's own `redeal(agent, rng)` must pass before search uses it."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from contextlib import ExitStack, suppress
from operator import eq, setitem
from typing import NamedTuple

import numpy as np

from arena.games.adapters.base import Adapter
from arena.games.adapters.copies import Copier, Position
from arena.games.spec import GameSpec
from arena.games.worlds.base import Moment, Worlds, fresh_chance, new_game, pick, play
from arena.games.worlds.parts import WHERE, Edit, Parts, cards_in, differences, is_unchanged, kind_of, parts_of

STARTS, MOST_STARTS, LATER_MOVES, REDEALS, MOST_REDEALS = 40, 3000, 300, 3, 400
STRIDE = 5  # one in so many later positions is examined, and the first few at which a field changes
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
STAYS = "`{}` has a part that this seat has not been shown, and that stays"
Episode = list[tuple[Position, dict[int, int]]]  # each position, and the moves made there


class _Doubt(NamedTuple):
    """A step that looked alike to a seat in the game and in a redeal, though some parts came out otherwise."""

    world: Position  # at the seat's next turn
    seat: int
    paths: list[tuple]  # of those parts, if they last until then
    ours: Parts
    theirs: Parts
    is_other_move: bool


def redealt(game: Adapter, moment: Moment, rng: np.random.Generator) -> Position:
    """Make a world of this copy of the moment's game."""
    seat, views = moment.seat, moment.position.views
    game.redeal(seat, rng)
    return Position(game, {mover: views[seat] if mover == seat else game.view_of(mover) for mover in views})


def keeps_the_view(spec: GameSpec, world: Position, moment: Moment) -> bool:
    seat, truth = moment.seat, moment.position
    if getattr(world.game.env, "agent_selection", None) != getattr(truth.game.env, "agent_selection", None):
        return False
    view = world.game.view_of(seat)
    return not view or spec.layout.seen(seat, view) == spec.layout.seen(seat, truth.views[seat])


def fault_in_redeal(spec: GameSpec, game: Adapter) -> str:
    return RedealTest(spec, game).fault


class RedealTest:
    """`fault` is what random play finds wrong with it, or nothing. Only copies of the game are played."""

    def __init__(self, spec: GameSpec, game: Adapter) -> None:
        self.spec, self.rng = spec, np.random.default_rng(0)
        self.values: dict[tuple, set[Hashable]] = defaultdict(set)  # that random play has given each kind of part
        self.paths: set[tuple] = set()  # that it has met
        self.dealt: set[tuple] = set()  # the kinds that `redeal` changes
        with fresh_chance(game, self.rng):
            self.copier = Copier(game)
            self.fault = self._run()

    def _run(self) -> str:
        starts = [self._start(seed) for seed in range(STARTS)]
        games, secrets, changes = list(self._games()), [], False
        later = [Moment(world, max(world.views)) for game in games for world, _ in game[1:]]
        for moment in starts + later[::STRIDE]:
            worlds = list(self._redeals(moment, REDEALS))
            if not all(keeps_the_view(self.spec, world, moment) for world in worlds):
                return CHANGES_THE_VIEW
            secrets.append([self._others_views(world.game, moment.seat) for world in (moment.position, *worlds)])
            changes = changes or len({self._future(world) for world in worlds}) > 1
        table = np.array(secrets)  # [moment, the truth and then each redeal, other seat, entry]
        if self.spec.turn_based and not (changes or np.ptp(table, axis=1).any()):
            return CHANGES_NOTHING
        leak = _resemblance(table) or self._untouched(starts, table[:STARTS]) or self._at_starts(starts)
        leak = leak or self._in_play(games)
        return KEEPS_THE_TRUTH.format(leak) if leak else ""

    def _start(self, seed: int) -> Moment:
        position = new_game(self.copier, seed)
        return Moment(position, min(position.views))

    def _games(self) -> Iterator[Episode]:
        left = LATER_MOVES
        while left:
            world, game = self._start(STARTS + left).position, []
            while world.views and left:
                game.append((world, moves := self._moves(world, self.rng)))
                world, left = self._after(Copier(world.game).copy(), moves)[0], left - 1
            yield game

    def _redeals(self, moment: Moment, count: int) -> Iterator[Position]:
        copier = Copier(moment.position.game)
        return (redealt(copier.copy(), moment, self.rng) for _ in range(count))

    def _moves(self, world: Position, rng: np.random.Generator) -> dict[int, int]:
        moves = pick(Worlds(self.spec).chances(list(world.views.items())), rng.random(len(world.views))).tolist()
        return dict(zip(world.views, moves, strict=True))

    def _after(self, game: Adapter, moves: dict[int, int]) -> tuple[Position, str]:
        step = play(self.spec, game, moves)
        return Position(game, step.views), repr(step.rewards)

    def _future(self, world: Position, seed: int = 0, moves: int = NEXT_MOVES) -> tuple[tuple[bytes, str], ...]:
        """What the movers see and all are paid in the next steps. Chance and moves are drawn alike in every world."""
        rng = np.random.default_rng(seed)
        seen: list[tuple[bytes, str]] = []
        world = Position(Copier(world.game).copy(), world.views)
        with fresh_chance(world.game, rng):
            while world.views and len(seen) < moves:
                world, paid = self._after(world.game, self._moves(world, rng))
                seen.append((self.spec.layout.rows(list(world.views.items()))[0].tobytes(), paid))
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

    def _at_starts(self, starts: list[Moment]) -> str:
        """A part that differs between seeds, and that no seat's redeal changes, must be no secret.

        Starts that are alike in public settle it, as no public fact sets them apart. They can be dear to find, so
        unlike starts are compared first, and have the last word only where too few are alike.
        """
        changed, is_public = set(), np.ones(self._all_views(starts[0].position).shape, bool)
        for start in starts:
            paths, worlds = self._reach(start.position, 2 * list(range(self.spec.num_seats)))
            changed |= paths
            is_public &= np.all([self._all_views(world) for world in worlds] == self._all_views(start.position), 0)

        def alike(moments: Iterable[Moment]) -> Iterator[tuple[Moment, Moment]]:
            first: dict[tuple, Moment] = {}
            for moment in moments:
                public = moment.seat, self._all_views(moment.position)[is_public].tobytes()
                if first.setdefault(public, moment) is not moment:
                    yield first[public], moment

        def leak_between(pairs: Iterable[tuple[Moment, Moment]], ahead: int = 0) -> str:
            for seed, (one, other) in enumerate(itertools.islice(pairs, MOST_PAIRS)):
                kept = {path: part for path, part in _parts(one.position).items() if path not in changed}
                # A public part may seem unseen: views may be stored until all have moved, and cards kept twice.
                if ahead:
                    listed = {part.value for part in kept.values()}
                    kept = {p: part for p, part in kept.items() if WHERE not in p or {*map(str, part.keys)} - listed}
                theirs = _parts(other.position)
                for field, paths in differences(kept, theirs).items():
                    edits = (kept[path].edit_to_match(theirs[path]) for path in paths)
                    if self._is_a_secret(one.position, edits, slice(None), seed, ahead):
                        return STAYS.format(field)
            return ""

        if len(pairs := list(alike(starts))) >= FEWEST_PAIRS:
            return leak_between(pairs)
        unlike = itertools.pairwise(sorted(starts, key=lambda start: start.seat))
        if not (doubt := leak_between([pair for pair in unlike if pair[0].seat == pair[1].seat], self.spec.num_seats)):
            return leak_between(pairs)
        pairs = list(itertools.islice(alike(map(self._start, range(MOST_STARTS))), MOST_PAIRS))
        return leak_between(pairs) or (doubt if len(pairs) < FEWEST_PAIRS else "")

    def _in_play(self, games: list[Episode]) -> str:
        """A step is made again in a redeal. If the seat sees no difference, `redeal` must reach whatever differs.

        A public history, score or counter is the same in both, so it is never in doubt.
        """
        doubts, told = self._doubts(games)
        for seed, (world, seat, paths, ours, theirs, is_other_move) in enumerate(doubts):
            kept = self._kept(world, seat, [path for path in paths if not (is_other_move and kind_of(path) in told)])
            for field, paths in differences(kept, theirs).items():
                # Even if it is never read again, a card that is left out of the deal shows what no rival holds.
                kinds, cards = self.dealt | set(map(kind_of, paths)), [path for path in paths if WHERE not in path]
                our_cards, their_cards = (Counter(parts[path].value for path in cards) for parts in (ours, theirs))
                is_left_out = our_cards != their_cards and cards_in(ours, kinds) == cards_in(theirs, kinds)
                edits = (kept[path].edit_to_match(theirs[path]) for path in paths)
                if is_left_out or self._is_a_secret(world, edits, seat, seed):
                    return STAYS.format(field)
        return ""

    def _doubts(self, games: list[Episode]) -> tuple[list[_Doubt], set[tuple]]:
        """With the kinds of part that record moves which are shown. Those are public, even if a view skips some."""
        times: Counter[tuple] = Counter()
        doubts, told = [], set()
        for game in games:
            parts = [_parts(world) for world, _ in game]
            for path, part in itertools.chain.from_iterable(map(dict.items, parts)):
                self.values[kind_of(path)].add(part.value)
                self.paths.add(path)
            for step, ((world, moves), was, ours) in enumerate(zip(game, parts, parts[1:], strict=False)):
                times.update(kinds := {kind_of(path) for path in ours if not is_unchanged(path, was, ours)})
                if step % STRIDE and all(times[kind] > MOST_PAIRS for kind in kinds):
                    continue
                for seat in range(self.spec.num_seats):
                    with suppress(Exception):  # `redeal` need not serve a seat that is not to move
                        turn = next(at for at in range(step + 1, len(game)) if seat in game[at][0].views)
                        twin, is_alike, is_other_move = self._twin(world, moves, game[step + 1][0], seat)
                        theirs = _parts(twin) if is_alike or is_other_move else ours
                        paths = [path for field in differences(ours, theirs).values() for path in field]
                        if not is_alike:
                            told |= set(map(kind_of, paths))
                            continue
                        lasting = [path for path in paths if is_unchanged(path, ours, parts[turn])]
                        if turn > step + 1:  # the moves in between may have shown who holds what
                            lasting = [path for path in lasting if kind_of(path) not in self.dealt]
                        doubts.append(_Doubt(game[turn][0], seat, lasting, ours, theirs, is_other_move))
        return doubts, told

    def _twin(self, world: Position, moves: dict[int, int], after: Position, seat: int) -> tuple[Position, bool, bool]:
        """The step from a redeal, whether it looks alike to the seat, and whether a rival had to move otherwise."""
        twin = next(self._redeals(Moment(world, seat), 1))
        legal = self.spec.layout.rows([(mover, twin.views[mover]) for mover in moves])[1]
        others = self._moves(twin, self.rng)
        made = {mover: moves[mover] if legal[row, moves[mover]] else others[mover] for row, mover in enumerate(moves)}
        twin, paid = self._after(twin.game, made)
        is_alike = list(twin.views) == list(after.views) and paid == self._after(Copier(world.game).copy(), moves)[1]
        is_alike = is_alike and bool(seat in twin.views or twin.game.view_of(seat))
        is_alike = is_alike and np.array_equal(self._all_views(twin)[seat], self._all_views(after)[seat])
        return twin, is_alike, made != moves

    def fault_at(self, moment: Moment) -> str:
        """Where random play never came, a card may lie in a new place: under a new holder, or in a field that never
        changed. If the seat would not notice its exchange for a hidden card, `redeal` must reach it."""
        parts, seat = _parts(moment.position), moment.seat
        lost = {card for kind in self.dealt for card in self.values[kind]} - set(cards_in(parts, self.dealt))
        new = []
        for path, part in parts.items():
            known = self.values[kind := kind_of(path)]
            is_new = path not in self.paths or part.value not in known
            if is_new and WHERE not in path and (kind in self.dealt or (len(known) < 2 and part.value in lost)):
                new.append(path)
        if not new:
            return ""
        world = Position(Copier(moment.position.game).copy(), moment.position.views)
        with fresh_chance(world.game, self.rng):
            parts, changed = _parts(world), self._reach(world, [seat] * MOST_PAIRS)[0]
            hidden = [path for path in parts if path in changed and WHERE not in path]
            for path in (path for path in new if path not in changed):
                is_holder = kind_of(path) in self.dealt and path in self.paths  # which fits only among holders
                fitting = [other for other in hidden if not is_holder or other[:-1] == path[:-1]]
                for seed, other in enumerate(fitting[:FEWEST_PAIRS]):
                    swap = parts[path].edit_to_match(parts[other]) + parts[other].edit_to_match(parts[path])
                    if self._is_a_secret(world, [swap], seat, seed):
                        return KEEPS_THE_TRUTH.format(STAYS.format(path[0]))
        return ""

    def _kept(self, world: Position, seat: int, paths: list[tuple]) -> Parts:
        """Those of these parts that the seat's redeals leave alone. A rare change takes many to show."""
        parts, twins = _parts(world) if paths else {}, self._redeals(Moment(world, seat), MOST_REDEALS)
        while paths and (twin := next(twins, None)):
            new = _parts(twin)
            paths = [path for path in paths if is_unchanged(path, parts, new)]
        return {path: parts[path] for path in paths}

    def _reach(self, world: Position, seats: list[int]) -> tuple[set[tuple], list[Position]]:
        """The parts that a redeal for any of these seats changes, and those redeals."""
        own, copier, changed, worlds = _parts(world), Copier(world.game), set(), []
        for seat in seats:
            with suppress(Exception):  # it need not serve a seat that is not to move
                (game := copier.copy()).redeal(seat, self.rng)
                worlds.append(Position(game, world.views))
                new = _parts(worlds[-1])
                changed |= {path for path in own if not is_unchanged(path, own, new)}
        self.dealt |= set(map(kind_of, changed))
        return changed, worlds

    def _is_a_secret(
        self, world: Position, edits: Iterable[Edit], seats: int | slice, seed: int, ahead: int = 0
    ) -> bool:
        """Whether the game goes differently after those edits that these seats do not see. A stored seed's do not."""

        def shown() -> Iterator[bytes]:
            yield self._all_views(world)[seats].tobytes()
            yield b"".join(seen for seen, _ in self._future(world, seed, ahead))

        before, is_changed = list(shown()), False
        with ExitStack() as undo_all:
            for edit in edits:
                with suppress(Exception), ExitStack() as undo:  # a game may balk at a state that cannot arise
                    for container, key, value in edit:
                        undo.callback(setitem, container, key, container[key])
                        container[key] = value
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


def _parts(world: Position) -> Parts:
    return dict(parts_of(world.game.redealer.__self__))


def _resemblance(table: np.ndarray) -> str:
    """The truth must be no nearer to a redeal than another redeal is."""
    to_truth = (table[:, :1] != table[:, 1:]).sum((2, 3)).mean(1)
    between = (table[:, 1:] != np.roll(table[:, 1:], 1, 1)).sum((2, 3)).mean(1)
    gaps = between - to_truth
    is_nearer = gaps.mean() > max(4 * gaps.std() / len(gaps) ** 0.5, 0.1 * between.mean())
    return "a redealt game is more like the true one than like another redeal" if is_nearer else ""
