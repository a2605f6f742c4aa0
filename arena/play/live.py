"""Searching from a game that somebody else's program is playing."""

import contextlib
import gc
import inspect
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from pettingzoo import AECEnv, ParallelEnv

from arena.common import trust
from arena.common.user_code import is_user_code, load_object
from arena.errors import GameError, UserError
from arena.games import GameSpec, Host, describe, game_seeds
from arena.games.adapters.base import layers
from arena.games.adapters.conventions import adapt
from arena.games.adapters.copies import Copier, Position, copy_of, obstacle_to_search
from arena.games.adapters.masks import is_a_list
from arena.games.adapters.plain import Plain
from arena.games.adapters.sources import BUILT_IN, game_name, make_built_in
from arena.games.examining.probe import examine
from arena.games.stepping.moments import Moments
from arena.games.traits import BY_METADATA, OPENNESS, declared, flagged, with_readings
from arena.games.worlds.base import Moment, Past
from arena.games.worlds.retraced import TELLING_VIEWS
from arena.nn import Agent
from arena.play.levels import Level, fits_a_tree, player_at
from arena.play.players import by_seat, find
from arena.search import Search, cached, network_evaluator
from arena.search.budget import Budget
from arena.search.roots import FairRoots
from arena.search.thinking import Thinker


class Answer(NamedTuple):
    probs: np.ndarray
    value: float  # in the game's own units
    samples: bool  # if not, the likeliest move is the one to play
    seen: bytes = b""  # for the seat's past
    past: Past = ()  # that it rests on


class LiveSearch:
    """A built-in board game is rebuilt from the observation, so there the calls need not belong to one game."""

    def __init__(self, agents: Sequence[Agent], level: Level, seed: int) -> None:
        self.spec = spec = agents[0].spec
        self._agents, self._level, self._seed, self._moments = by_seat(agents), level, seed, Moments(spec)
        self._rebuild: Any = None
        self._asked: dict[int, tuple[Hashable, Past]] = {}  # by seat: the game at the last question, and the past then
        self._search: Search | Thinker | None = None
        if not agents[0].core and (twin := _built_in_twin(spec)):
            self._rebuild, spec = make_built_in(twin.env_id, twin.env_kwargs).rebuild, twin
            self._start(twin)
        elif (spec.copyable is not None or not spec.layout.discrete) and (obstacle := obstacle_to_search(spec)):
            raise UserError(f"Search cannot play {spec.env_id}: {obstacle}.")
        if level.seconds:
            self._rehearse(agents, spec)
            gc.collect()  # or the first full collection after all that loading would fall in a move

    def find(
        self, game: Any, seat: int, view: Any, obs: np.ndarray, past: Past, memory: np.ndarray, began: float
    ) -> Answer:
        """`view` is the observation and mask as the game gave them, and `obs` its row. The clock starts at `began`."""
        roots = self._rebuilt(obs, seat) if self._rebuild else self._roots_in(game, seat, view, obs)
        search = self._search or self._start(self._as_it_is_now(roots))
        if isinstance(search, Search) and not isinstance(roots[0], Position):  # rebuilt, or OpenSpiel's
            return self._answer(*search.follow(roots, self._evaluators[self._agents[seat]], began))
        position = self._moments.position(roots)
        seen = self.spec.layout.seen(seat, position.views[seat])
        if not self.spec.open_spiel:  # replays follow the seat's past
            contents, earlier = Copier(position.game).contents(), self._asked.get(seat)
            past = earlier[1] if earlier and earlier[0] == contents else past  # it is asked again, before any move
            self._asked[seat] = contents, past
        moment = Moment(position, seat, past)
        if isinstance(search, Thinker):
            return Answer(*search.think(moment, memory, began), seen, past)
        (roots, _), evaluate = self._fair.at([moment]), self._evaluators[self._agents[seat]]
        if len(roots):
            probs, values = search.follow(roots, evaluate, began)
        else:
            rows, masks, seats = self.spec.layout.rows([(seat, position.views[seat])])
            probs, values = evaluate(rows, masks, seats, np.zeros_like(seats))
        return self._answer(probs, values, seen, past[-2 * TELLING_VIEWS :])  # a program need not call `reset`

    def _answer(self, probs: np.ndarray, values: np.ndarray, seen: bytes = b"", past: Past = ()) -> Answer:
        return Answer(probs[0], float(values[0]) / self.spec.reward_gain, False, seen, past)

    def forget(self) -> None:
        self._asked.clear()
        if isinstance(self._search, Search):
            self._search.forget()

    def _start(self, spec: GameSpec) -> Search | Thinker:
        level = self._level
        if fits_a_tree(spec, self._agents):
            self._evaluators = {one: cached(network_evaluator(one), spec.layout.choices) for one in self._agents}
            self._search = Search(spec, level.simulations, seed=self._seed, seconds=level.seconds)
            self._fair = FairRoots(spec, "the bare network moves", self._search.rng)
        else:
            self._search = Thinker(spec, self._agents, Budget(level.simulations, level.seconds), self._seed)
        return self._search

    def _rehearse(self, agents: Sequence[Agent], spec: GameSpec) -> None:
        """Make a move in a game of our own, so that no clock runs while code is loaded or a `redeal` is tested."""
        if is_user_code(spec.env_id) and not trust.is_remembered(spec.env_id, spec.env_kwargs):
            return
        with contextlib.suppress(GameError, UserError), Host(spec, 1, 0) as host:  # the real game will say what fails
            (games := host.open(1)).reset(game_seeds(1, 0))
            game, seat = find(games.acting)
            player_at(Level(16, 0), agents, spec, 0).act(games, (game[:1], seat[:1]))
            if self._rebuild:
                self._rebuilt(games.obs[0, seat[0]], int(seat[0]))

    def _rebuilt(self, obs: np.ndarray, seat: int) -> np.ndarray:
        takes_seat = len(inspect.signature(self._rebuild).parameters) > 1
        return self._rebuild(obs, seat) if takes_seat else self._rebuild(obs)

    def _roots_in(self, game: Any, seat: int, view: Any, obs: np.ndarray) -> Any:
        spec = self.spec
        if spec.api == Plain.api:
            # A function that makes it is known only by the name in the run.
            is_a_function = not spec.env_id.endswith(tuple(f":{kind.__name__}" for kind in type(game).__mro__))
            is_trusted = is_a_function and trust.is_remembered(spec.env_id, spec.env_kwargs)
            make: Any = load_object(spec.env_id) if is_trusted else type(game)
            plain = Plain(partial(make, **spec.env_kwargs), game)
            return [Position(plain, plain.join())]
        game = getattr(game, "game_state", game) if spec.open_spiel else game  # as Shimmy holds it
        if hasattr(game, "current_player") and hasattr(game, "get_game"):
            self._check_turn(seat, [seat] if game.is_simultaneous_node() else [game.current_player()])
            return [game]
        if isinstance(game, AECEnv) and not spec.turn_based and spec.api != "PettingZoo AEC":
            # The wrapper holds the choices that other seats have already made.
            game = next((layer for layer in layers(game) if isinstance(layer, ParallelEnv)), None)
        if not (hasattr(game, "step") and hasattr(game, "reset")):
            given = "" if game is None else f", not a {type(game).__name__}"
            raise UserError(
                f"Search looks ahead in copies of {spec.env_id}, so it needs the game: act(observation, agent, "
                f"game=env), with a game like the one that it trained on, or an OpenSpiel state{given}."
            )
        adapter = adapt(game, spec, under_way=True)
        adapter.reads_lists = is_a_list(spec.mask_source) or not spec.evidence
        views = adapter.join({seat: view})
        self._check_turn(seat, list(views))
        if not np.array_equal(spec.layout.rows([(seat, views[seat])])[0][0], obs):
            raise ValueError("The observation is not the one that the game shows now. Pass the game that gave it.")
        return [Position(adapter, views)]

    def _check_turn(self, seat: int, movers: list[int]) -> None:
        if seat not in movers:
            raise ValueError(f"It is not the turn of {self.spec.seats[seat]} in the game that was passed.")

    def _as_it_is_now(self, roots: Any) -> GameSpec:
        """What the game now declares counts. What training did not test, or took from a flag, is tested on a copy."""
        spec, root = self.spec, roots[0]
        if not spec.compiled and (spec.copyable is None or flagged(spec).keys() & OPENNESS):
            factory = (lambda: copy_of(root.game).env) if isinstance(root, Position) else root.get_game
            source = root.game.make if spec.api == Plain.api else lambda **_: factory()
            examined = examine(source, {}, flags=flagged(spec) | {"symmetric": False})
            spec = examined.spec.encoded_like(spec)
            spec.env_id = self.spec.env_id
        own = declared(root.game.traits, spec.seats, BY_METADATA) if isinstance(root, Position) else {}
        # It may close what was open, or confirm a guess, but not open what was closed.
        heeded = [name for name in own.keys() & OPENNESS if not own[name].value or getattr(spec, name)]
        return with_readings(spec, {name: own[name] for name in heeded})


def _built_in_twin(spec: GameSpec) -> GameSpec | None:
    """The built-in game that is the same as this one, if it can rebuild a position from an observation."""
    is_a_librarys = spec.env_id.startswith(("classic/", "openspiel/"))
    name = game_name(spec.env_id).removeprefix("openspiel_") if is_a_librarys else spec.env_id
    kwargs = spec.env_kwargs if spec.compiled else {}
    if name not in BUILT_IN or not make_built_in(name, kwargs).rebuild:
        return None
    twin = spec if spec.compiled and spec.evidence else describe(name, kwargs)
    return twin if twin.plays_like(spec) else None
