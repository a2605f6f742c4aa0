"""Describing a game: its spaces, and the traits that it declares or that experiments reveal."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from gymnasium.spaces import Discrete

from arena.common.user_code import failure
from arena.errors import GameError, UserError, _GameExited
from arena.games.adapters.base import Adapter
from arena.games.adapters.conventions import OLD_SELECTOR, bridge_old_selector, with_cure
from arena.games.adapters.fingerprint import fingerprint
from arena.games.adapters.generators import seeded_globals
from arena.games.adapters.open_spiel import OpenSpiel
from arena.games.adapters.sources import BUILT_IN, make_adapter, make_built_in, with_factory
from arena.games.examining import checks, description, kept, openness
from arena.games.examining.experiments import announced, first_games, run_experiments, settle_the_obvious
from arena.games.examining.recall import find_forgetting
from arena.games.examining.survey import Survey
from arena.games.examining.trial import Trial
from arena.games.spec import GameSpec
from arena.games.stepping.watchdog import watchdog
from arena.games.stepping.workers import MAKING_SECONDS
from arena.games.traits import AS_SAVED, BY_FLAG, BY_METADATA, BY_OPEN_SPIEL, Reading, declared, with_readings


@dataclass
class Examination:
    spec: GameSpec
    findings: list[str] = field(default_factory=list)
    spaces: list[tuple[Any, Any]] = field(default_factory=list)  # by seat: of observations, and of actions
    stamp: str = ""  # under which what was found is kept, if it is

    @property
    def doubts(self) -> list[str]:
        """The traits that are only the safer guess, and "mask" if one may be missing."""
        spec = self.spec
        return spec.unsure + ["mask"] * (spec.turn_based and spec.num_seats > 1 and not spec.mask_source)


def describe(env_id: str, kwargs: dict[str, Any] | None = None, timeout: float = 60) -> GameSpec:
    """The same arguments always give the same description."""
    return examine(env_id, kwargs or {}, timeout).spec


def check_game(game: str | Callable[..., Any], env_kwargs: dict[str, Any] | None = None) -> list[str]:
    """What stands in the way of training on a game, each with what to change: `assert not check_game(MyGame)`.

    `game` is anything that `--env-id` takes, or the function or class that makes it.
    """
    try:
        return examine(game, env_kwargs or {}, afresh=True).findings
    except (GameError, UserError) as error:
        return [str(error)]


def examine(
    source: str | Callable[..., Any],
    kwargs: dict[str, Any],
    timeout: float = 60,
    flags: Mapping[str, Any] | None = None,
    saved: Mapping[str, Any] | None = None,
    claims: Mapping[str, Any] | None = None,
    afresh: bool = False,
) -> Examination:
    """Traits come from `flags`, else from the game, else from those `saved` with a player, else from experiments.

    `claims` are flags of an earlier run, and yield to the game. What experiments found earlier in the same game is
    used again, unless `afresh`.
    """

    def known(seats: list[str], own: dict[str, Reading]) -> dict[str, Reading]:
        fits = saved and len(saved.get("teams", seats)) == len(seats)
        earlier = declared(saved, seats, AS_SAVED) if saved and fits else {}
        readings = earlier | declared(claims or {}, seats, BY_FLAG) | own | declared(flags or {}, seats, BY_FLAG)
        hides = own.get("perfect_information") and not own["perfect_information"].value
        if hides and readings["perfect_information"].value:
            readings["fair_copies"] = openness.overruled("the game declares that it hides things")
        return readings

    if isinstance(source, str) and source in BUILT_IN and (rules := make_built_in(source, kwargs)).typical_length:
        built_in = with_readings(description.of_built_in(source, kwargs, rules), known(rules.seats, {}))
        return Examination(built_in, [], [(rules.observation_space, Discrete(rules.num_actions))] * len(rules.seats))
    name = with_factory(source) if isinstance(source, str) else getattr(source, "__name__", "the game")
    selector_calls = bridge_old_selector()
    single_player = {**(saved or {}), **(flags or {})}.get("single_player")
    for extra in ({}, {"render_mode": "rgb_array"}):  # some games leave their pictures blank unless asked to render
        make = partial(make_adapter, source, kwargs | extra, single_player=single_player)
        with _opened(name, make, timeout) as game:
            says = BY_OPEN_SPIEL if isinstance(game, OpenSpiel) else BY_METADATA
            readings = known(game.seats, declared(game.traits, game.seats, says))
            settle_the_obvious(game, readings)
            with announced(survey := Survey(Trial(name, game, timeout)), readings):
                if (step_seconds := first_games(survey)) is not None:
                    code = fingerprint(name, game)
                    stamp = kept.stamp_of(name, survey, code) if isinstance(source, str) else ""
                    find = partial(_find, survey, readings, kwargs, make)
                    spec, findings = kept.recalled((name, kwargs, readings), stamp, find, afresh)
                    spec.frame_ready_kwargs, spec.fingerprint, spec.step_seconds = extra, code, step_seconds
                    spec.old_selector = bridge_old_selector() > selector_calls
                    spaces = list(zip(game.observation_spaces, game.action_spaces, strict=True))
                    return Examination(spec, findings + [OLD_SELECTOR] * spec.old_selector, spaces, stamp)
        if "render_mode" in kwargs or "rgb_array" not in getattr(game.env, "metadata", {}).get("render_modes", ()):
            break
    raise UserError(f"The pictures that {name} returns never change. Make it draw its observations at every step.")


def _find(
    survey: Survey, readings: dict[str, Reading], kwargs: dict[str, Any], make: Callable[..., Adapter]
) -> tuple[GameSpec, list[str]]:
    spec = run_experiments(survey, readings, kwargs)
    return spec, checks.check(survey, spec, partial(make, spec))


@contextmanager
def _opened(name: str, make: Callable[[], Adapter], timeout: float) -> Iterator[Adapter]:
    with warnings.catch_warnings(action="ignore"), seeded_globals(0):
        try:
            with watchdog(timeout + MAKING_SECONDS):
                game = make()
            with closing(game):
                yield game
        except _GameExited:
            raise
        except SystemExit as error:
            raise failure(f"The game {name} failed", error) from None
        except (GameError, UserError) as error:
            raise UserError(with_cure(str(error))) from None


def with_forgetting(found: Examination, timeout: float, afresh: bool = False) -> Examination:
    """The experiment on a memory, which only training needs, unless the game has declared its result."""
    if (spec := found.spec).forgets is not None:
        return found
    question = "forgets", spec.env_id, spec.env_kwargs, spec.teams, spec.perfect_information
    reading = kept.recalled(question, found.stamp, partial(find_forgetting, spec, timeout), afresh)
    return replace(found, spec=with_readings(spec, {"forgets": reading}))
