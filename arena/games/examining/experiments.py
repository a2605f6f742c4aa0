"""The order of the experiments. Each adds its readings to those that are known, and is skipped if it has none to add.

They are counted in moves, never in seconds, so that every machine judges a game alike.
"""

import time
from contextlib import AbstractContextManager
from typing import Any

from arena.errors import UserError
from arena.games.adapters.base import Adapter
from arena.games.adapters.gym import Tuples
from arena.games.examining import checks, description, openness
from arena.games.examining.cards import as_a_card_game
from arena.games.examining.lines import judge_lines
from arena.games.examining.moves import find_axes
from arena.games.examining.scales import find_markers
from arena.games.examining.sides import find_sides
from arena.games.examining.survey import LONG_SURVEY, PICTURE_STEPS, SHORT_SURVEY, USUAL_SURVEY, Survey
from arena.games.examining.symmetries import find_symmetries
from arena.games.frames import atari_traits
from arena.games.spec import GameSpec
from arena.games.symmetries import with_symmetries
from arena.games.traits import AS_SAVED, BY_METADATA, ONE_REWARD, Reading, read_truth

AT_ONCE = Reading(False, "seats choose at the same time")
SLOW_TO_FIND = "teams", "chance", "moves_seen", "perfect_information", "copyable"


def announced(survey: Survey, readings: dict[str, Reading]) -> AbstractContextManager[None]:
    """Inside it, a user who must wait is told why."""
    unknown, seats = [name for name in SLOW_TO_FIND if name not in readings], len(survey.game.seats)
    expected = openness.ALL_MOVES if "moves_seen" in unknown else LONG_SURVEY if seats > 1 else USUAL_SURVEY
    expected = 2 * PICTURE_STEPS * seats if survey.pictures else expected
    return survey.trial.meter.shown(survey.trial.slot.name, expected, unknown)


def first_games(survey: Survey) -> float | None:
    """Play to the end of an episode. Returns the seconds that a step takes, or None if its pictures never change."""
    with survey.trial.watched():
        survey.game.traits |= atari_traits(survey.ale, survey.step) if survey.ale else {}
        began = time.perf_counter()
        survey.extend(SHORT_SURVEY)
        step_seconds = (time.perf_counter() - began) / survey.steps
        if survey.pictures and not survey.ever_changes and len(survey.finished) < survey.steps:
            return None
        survey.extend(USUAL_SURVEY, until=lambda: survey.episodes[0].finished)
    return step_seconds * survey.game.traits.get("atari_frame_skip", 1)


def run_experiments(survey: Survey, readings: dict[str, Reading], kwargs: dict[str, Any]) -> GameSpec:
    trial, game, given = survey.trial, survey.game, readings.get("symmetric")
    may_be_symmetric = not given or (given.value and given.why != AS_SAVED)  # saved ones are not sought again
    with trial.watched():
        _find_movers(survey, readings)
    if "teams" not in readings:
        find_sides(survey, readings)
    with trial.watched():
        openness.find_openness(survey, readings)
        starts_alike = survey.starts_alike()
        symmetries = find_symmetries(survey, readings) if may_be_symmetric else []
        readings |= judge_lines(trial)
    if "forgets" in game.traits:
        readings["forgets"] = Reading(read_truth("forgets", game.traits["forgets"]), BY_METADATA)
    spec = with_symmetries(description.of_survey(survey, readings, kwargs, starts_alike), symmetries)
    spec = as_a_card_game(spec, game, may_be_symmetric)
    with trial.watched():
        spec.axes, why = find_axes(survey, spec.layout)
    spec.evidence |= {"axes": why} if why else {}
    if not (spec.axes or spec.mirrored or (spec.symmetries and spec.turn_based)):  # which serve a network better
        spec.markers = find_markers(spec.layout, survey)
    return spec


def settle_the_obvious(game: Adapter, readings: dict[str, Reading]) -> None:
    if len(game.seats) == 1:
        for name, value in {"teams": [0], "competitive": False, "moves_seen": True}.items():
            readings.setdefault(name, Reading(value, "there is one seat"))
    elif not game.turn_based:
        readings.setdefault("moves_seen", AT_ONCE)
    if game.api == "compiled":
        readings.setdefault("copyable", Reading(True, "its state is one record"))
    if len(game.seats) == 2 and "competitive" in readings and readings["competitive"].value:
        readings.setdefault("teams", Reading([0, 1], "two seats that compete are two teams"))
    if "perfect_information" in readings:
        readings.setdefault("moves_seen", Reading(None, "perfect information is already settled"))


def _find_movers(survey: Survey, readings: dict[str, Reading]) -> None:
    """An API may ask all seats at once in a game of turns, or hide how many players there are."""
    game = survey.game
    if game.seats_wait and not game.turn_based:
        survey.extend(USUAL_SURVEY)
        game.turn_based = all(len(turn.views) == 1 for turn in survey.turns)
        if game.turn_based and readings["moves_seen"] is AT_ONCE:
            del readings["moves_seen"]
    if isinstance(game, Tuples) and len(game.seats) > 1 and not game.answers_each:
        readings.setdefault("single_player", Reading(False, ONE_REWARD, sure=False))
    is_one_player = "single_player" in readings and readings["single_player"].value
    if not is_one_player and (sign := checks.sign_of_both_sides(survey)):
        raise UserError(checks.BOTH_SIDES.format(name=survey.trial.slot.name, sign=sign))
