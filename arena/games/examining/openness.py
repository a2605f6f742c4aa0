"""Whether a game hides anything: which experiments to run on that, and what follows from them together."""

from arena.games.examining import fairness, information
from arena.games.examining.survey import USUAL_SURVEY, Survey
from arena.games.traits import AS_SAVED, BY_FLAG, BY_METADATA, FOLLOWS, UNDECLARED, UNSEEN, Reading

ALL_MOVES = 7000  # for all experiments together: 1.4 s of a game that does 5,000 a second


def find_openness(survey: Survey, readings: dict[str, Reading]) -> None:
    """Adds `chance`, `copyable`, `moves_seen` and `perfect_information`, and `fair_copies` where that matters."""
    trial, game = survey.trial, survey.game
    movers = 1 if game.turn_based else len(game.seats)
    steps = survey.quick_steps(movers)
    if "chance" not in readings and not survey.pictures:
        survey.extend(USUAL_SURVEY, until=lambda: len(survey.episodes) > (100 if len(game.seats) > 1 else 10))
    episodes = survey.settled_episodes
    survey.repeats = information.repeats_itself(trial, episodes, steps)
    if not survey.repeats:
        readings.setdefault("chance", Reading(True, "even under one seed, the same moves gave another game"))
        readings.setdefault("moves_seen", Reading(False, "it cannot be tested on a game that does not repeat"))
    if "chance" not in readings:
        whole_game = len(episodes[0].turns) + 1 if episodes[0].finished and movers == 1 else 0
        most = max(8 * steps if game.turn_based else 2 * steps, whole_game)
        readings["chance"] = information.find_chance(trial, episodes, most)
    if "copyable" not in readings:
        readings["copyable"] = information.try_copies(trial, episodes, steps)
    if "moves_seen" not in readings:
        # With chance, this experiment no longer decides perfect information, so a short one will do.
        most = max(8 * steps, 0 if readings["chance"].value or survey.pictures else ALL_MOVES - trial.meter.moves)
        readings["moves_seen"] = information.find_hidden_moves(trial, episodes, most, readings["copyable"].value)
    is_declared_open = "perfect_information" in readings and readings["perfect_information"].value
    readings.setdefault("perfect_information", _perfect_information(survey, readings))
    may_be_open = readings["moves_seen"].value is not False if game.turn_based else is_declared_open
    if trial.layout.discrete and may_be_open:
        _seek_secrets(survey, readings, 32 * steps)


def overruled(secret: str) -> Reading:
    """On `fair_copies`, for a game that is said to be open and has this secret."""
    why = f"{secret}, so the claim that it is open is refused, and no search or page is shown it whole"
    return Reading(False, why, sure=False, disproves=True)


def _perfect_information(survey: Survey, readings: dict[str, Reading]) -> Reading:
    if readings["moves_seen"].value is False:
        return Reading(False, UNSEEN)
    if readings["chance"].value:
        return Reading(False, UNDECLARED, sure=len(survey.game.seats) == 1)
    if {readings["chance"].why, readings["moves_seen"].why} <= {BY_FLAG, BY_METADATA}:
        return Reading(True, FOLLOWS)
    if not survey.finished:
        return Reading(False, "no game was seen to its end, and hidden is the safer guess", sure=False)
    return Reading(True, "there is no chance, and moves are seen")


def _seek_secrets(survey: Survey, readings: dict[str, Reading], steps: int) -> None:
    """Whether a copy, or a view of the whole game, would give a secret away. A claim that none would is tested."""
    trial, perfect, claimed = survey.trial, readings["perfect_information"], readings.get("fair_copies")
    copies_chance = readings["chance"].value and readings["copyable"].value
    if not perfect.value:
        may_be_dealt = perfect.why == UNDECLARED and not perfect.sure and copies_chance and not survey.pictures
        if may_be_dealt and (dealt := fairness.find_hidden_start(trial)):
            readings["perfect_information"] = readings["fair_copies"] = dealt
        return
    if claimed and (claimed.why == AS_SAVED or not claimed.value):
        return
    found = None
    if Reading(True, BY_FLAG) in (perfect, readings["moves_seen"]) and survey.repeats and len(survey.game.seats) > 1:
        found = information.find_hidden_moves(trial, survey.settled_episodes, steps, False)
    if not (found and found.disproves):
        found = fairness.judge_copies(trial) if copies_chance else None
    if found and found.disproves:
        readings["fair_copies"] = overruled(found.why)
    elif found:
        readings.setdefault("fair_copies", found)
