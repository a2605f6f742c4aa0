"""A user's `bot(game)` for a plain class. It is given a world, and never the true game."""

import itertools
import warnings
from functools import cached_property
from typing import Any

import numpy as np

from arena.common.user_code import failure, load_object
from arena.errors import UserError
from arena.games.adapters.copies import Copier, Position, copy_of, is_open, obstacle_to_search
from arena.games.adapters.plain import Plain
from arena.games.adapters.plain_form import fault
from arena.games.adapters.sources import make_adapter
from arena.games.spec import GameSpec
from arena.games.traits import OPENNESS
from arena.games.worlds.base import Moment, NoWorlds, Worlds, after_move, fresh_chance, legal_moves
from arena.games.worlds.sources import PLAIN_REDEAL, source_for

STUDIED_MOVES = 30_000
MOST_MISSES, MISSED_SHARE = 3, 0.02  # a bot that often moved at random would be judged or copied wrongly


def require_worlds(name: str, spec: GameSpec) -> None:
    """Refuse a game whose copies are known to hold a secret."""
    if obstacle := obstacle_to_search(spec):
        raise UserError(f"The bot {name} needs a copy of {spec.env_id}, but {obstacle}.")
    if not (is_open(spec) or spec.redeals) and (secrets := [one for one in OPENNESS if one in spec.disproved]):
        raise _refusal(name, spec, f"It hides things ({spec.evidence[secrets[0]]}), and no `redeal` has passed.")


def _refusal(name: str, spec: GameSpec, why: str) -> UserError:
    if spec.perfect_information and not (is_open(spec) or spec.disproved):
        why += " If chance shows all that it draws, at once, declare metadata['fair_copies'] = True."
    return UserError(f"The bot {name} may see only what its seat knows of {spec.env_id}. {why}\n{PLAIN_REDEAL}")


class Bot:
    def __init__(self, name: str, spec: GameSpec) -> None:
        self.name, self.spec, self._function = name, spec, load_object(name)
        self._source: Worlds | None = None
        self._moves = self._misses = 0

    def move(self, moment: Moment, seed: int) -> int:
        truth, rng = moment.position, np.random.default_rng(seed)
        assert isinstance(truth.game, Plain)
        with fresh_chance(truth.game, rng):
            if not (world := self._world(moment, rng)):
                return int(rng.choice(legal_moves(self.spec, truth)))
            game = copy_of(world.game)
            with fresh_chance(game, rng):  # a world that is kept would meet the same chance again
                try:
                    return self._number(self._function(game.env), truth.game, truth.views[moment.seat][1])
                except (Exception, SystemExit) as error:
                    seat = self.spec.seats[moment.seat]
                    raise failure(f"The player {self.name} failed at seat {seat}", error) from None

    def _number(self, move: Any, game: Plain, mask: np.ndarray) -> int:
        try:
            number = game.form.number(move)
        except ValueError as error:
            raise fault(self._function, str(error)) from None
        if not mask[number]:
            raise fault(self._function, f"The move {move!r:.80} is not among `legal_moves()`.")
        return number

    def _world(self, moment: Moment, rng: np.random.Generator) -> Position | None:
        spec, game, why = self.spec, moment.position.game, "Replays seldom find a game that looks the same to it."
        self._moves += 1
        seen = spec.layout.seen(moment.seat, moment.position.views[moment.seat])
        if not (is_open(spec) or game.redealer) and (known := self._known.get((moment.seat, seen))):
            return Position(known.copy(), moment.position.views)
        try:
            self._source = self._source or source_for(spec, game)
            if worlds := self._source.draw(moment, 1, rng):
                return worlds[0]
        except NoWorlds as refusal:
            why = str(refusal)
        self._misses += 1
        if self._misses == self._moves or self._misses > MOST_MISSES + MISSED_SHARE * self._moves:
            raise _refusal(self.name, spec, why)
        warnings.warn(f"{self.name} now and then moves at random. {_refusal(self.name, spec, why)}", stacklevel=1)
        return None

    @cached_property
    def _known(self) -> dict[tuple[int, bytes], Copier | None]:
        """By a seat and its view, the state that it showed each time in random games of our own, if that was one state.

        Replays would find it too, but a hundred times more slowly.
        """
        spec, rng, seeds = self.spec, np.random.default_rng(0), itertools.count(2**40)  # no real game has those
        world = Position(make_adapter(spec.env_id, spec.env_kwargs, spec), {})
        states: dict[tuple[int, bytes], int] = {}
        known: dict[tuple[int, bytes], Copier | None] = {}
        for number in range(STUDIED_MOVES):
            while not world.views:
                world = Position(world.game, world.game.reset(next(seeds)).views)
            ((seat, view),) = world.views.items()
            key, state = (seat, spec.layout.seen(seat, view)), hash(Copier(world.game).contents())
            if states.get(key, state) != state:
                known[key] = None
            elif key in states and key not in known:
                known[key] = Copier(copy_of(world.game))
            states.setdefault(key, state)
            if number == STUDIED_MOVES // 20 and 4 * sum(map(bool, known.values())) < len(states):
                break  # too few views recur
            world = after_move(spec, world, int(rng.choice(view[1].nonzero()[0])))
        return known
