"""What training relies on, checked against a survey. Each finding says what to change."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing

import numpy as np

from arena.common.user_code import their_traceback
from arena.errors import UserError
from arena.games.adapters.base import Adapter, layers
from arena.games.adapters.copies import is_open, obstacle_to_search
from arena.games.adapters.open_spiel import OpenSpiel
from arena.games.adapters.plain import Plain
from arena.games.examining.information import is_disturbed
from arena.games.examining.survey import PICTURE_STEPS, Survey
from arena.games.examining.trial import Trial
from arena.games.spec import GameSpec
from arena.games.stepping.slot import read_scores
from arena.games.stepping.watchdog import watchdog
from arena.games.stepping.workers import MAKING_SECONDS
from arena.games.worlds.cards import can_be_dealt
from arena.games.worlds.redeal_checks import fault_in_redeal

BOTH_SIDES = """{name} looks like a game of several players behind Gymnasium's one-seat API:
{sign}. Trained as one seat, it would play for all sides at once.
Write it as a PettingZoo game, or answer by agent:
    possible_agents = ["player_0", "player_1"]
    def reset(...):  return {{mover: observation}}, {{}}
    def step(self, actions):  # actions is {{mover: action}}
        return {{next_mover: observation}}, {{winner: 1, loser: -1}}, {{"__all__": over}}, {{"__all__": False}}, {{}}
If it has one player, or a built-in opponent, say so: --single-player true, or metadata["single_player"] = True."""

SHARED = """The games that {name} makes share their state: {sign}.
Training plays many at once, so each must be its own. Make a new game in each call of the factory, and keep its state in
attributes that are set anew in `{start}`: not in a class attribute, a global or a default argument."""


def check(survey: Survey, spec: GameSpec, make: Callable[[], Adapter]) -> list[str]:
    """The findings. It also notes in `spec` whether the game can be redealt. `make` gives a second game."""
    game, fault = survey.game, ""
    if not (spec.compiled or spec.open_spiel):  # whose states are made apart from the game
        _refuse_shared_state(survey, make)
    findings = list(_findings(survey))
    if game.scorer:
        findings += (faults := _faults_in_scores(survey))
        spec.keeps_score = not faults
    if spec.compiled:
        findings += _faults_in_show(survey)
    if obstacle_to_search(spec) or is_open(spec):
        return findings
    if isinstance(game, OpenSpiel):
        spec.redeals = can_be_dealt(game)
    elif game.redealer:
        try:
            with watchdog(survey.trial.timeout):
                fault = fault_in_redeal(spec, game)
        except Exception as error:
            fault = f"`redeal` failed, or the game did after it:\n{their_traceback(error)}"
        spec.redeals = not fault
    return [*findings, fault] if fault else findings


def _faults_in_scores(survey: Survey) -> list[str]:
    trial, game = survey.trial, survey.game
    with trial.watched():
        trial.reset(0)
        try:
            for _ in trial.random_positions(survey.quick_steps(1)):
                read_scores(game.scorer(), game.seats)
        except Exception as error:
            return [f"`scores()` failed, so training does not learn from points:\n{their_traceback(error)}"]
    return []


def _faults_in_show(survey: Survey) -> list[str]:
    trial, steps = survey.trial, survey.quick_steps(1)
    with trial.watched():
        trial.reset(0)
        faults = (survey.game.env.fault_in_show() for _ in trial.random_positions(steps))
        return list(itertools.islice(filter(None, faults), 1))


def _refuse_shared_state(survey: Survey, make: Callable[[], Adapter]) -> None:
    trial, game, name = survey.trial, survey.game, survey.trial.slot.name
    start = "__init__" if isinstance(game, Plain) else "reset"
    with watchdog(trial.timeout + MAKING_SECONDS):
        second = make()
    if [second.env, *layers(second.env)][-1] is [game.env, *layers(game.env)][-1]:
        raise UserError(SHARED.format(name=name, start=start, sign="it returns the same object each time"))
    with closing(second), trial.watched():
        other = Trial(name, second)
        other.slot.pulse, other.slot.global_random = trial.slot.pulse, trial.slot.global_random
        steps = PICTURE_STEPS // 8 if survey.pictures else survey.quick_steps(len(game.seats))
        if survey.repeats and is_disturbed(trial, other, survey.settled_episodes, steps):
            sign = "the same seed and moves went otherwise while a second game was played"
            raise UserError(SHARED.format(name=name, start=start, sign=sign))
    game.notes |= second.notes  # which by now say whether `close` fails


def sign_of_both_sides(survey: Survey) -> str:
    """What suggests that a game with one seat lets that seat move for several sides; or nothing."""
    if survey.whose_turn:
        return f"`{survey.whose_turn}` goes round at each step"
    games = [np.array(rows) for rows in survey.first_rows.values() if len(rows) > 4]  # [step, entry]
    if not games:
        return ""
    # An entry that changes at every step is a clock or a phase, which one player may have too.
    board = ~np.concatenate([np.diff(rows, axis=0) != 0 for rows in games]).all(0)
    games = [rows[:, board] for rows in games]
    if _views_alternate(games):
        return "its observation turns to another side's view at each step, and back at the next"
    return "its steps place one side's mark and another's in turn" if _marks_alternate(games) else ""


def _views_alternate(games: list[np.ndarray]) -> bool:
    """Whether nearly every step changes much that the next one changes back. The first two have too little to show."""
    moved = np.concatenate([rows[4:] != rows[2:-2] for rows in games])
    swung = np.concatenate([rows[3:-1] != rows[2:-2] for rows in games]) & ~moved
    by_play = len(np.unique(swung, axis=0)) > 8  # and not by a fixed pattern
    return bool(by_play and (swung.sum(1) >= 2).mean() > 0.9 and swung.sum() > moved.sum())


def _marks_alternate(games: list[np.ndarray]) -> bool:
    """Whether each step makes one mark that stays, and even steps never make the marks that odd ones do."""
    marks: dict[int, set[tuple[int, float]]] = defaultdict(set)  # by the step's number, modulo 4
    for rows in games:
        changed = np.diff(rows, axis=0) != 0
        steps, entries = np.nonzero(changed & (rows[1:] != 0))
        if changed.sum(0).max(initial=0) > 1 or steps.tolist() != list(range(len(changed))):
            return False
        for step, entry in zip(steps.tolist(), entries.tolist(), strict=True):
            marks[step % 4].add((entry, rows[step + 1, entry]))
    recur = min(len(marks[0] & marks[2]), len(marks[1] & marks[3])) > 2  # or any two sets might be apart by luck
    return recur and (marks[0] | marks[2]).isdisjoint(marks[1] | marks[3])


def _findings(survey: Survey) -> Iterator[str]:
    game, seats = survey.game, survey.game.seats
    if isinstance(game, Plain) and (survey.trial.slot.global_random or not survey.repeats):
        yield (
            "One `rng` and the same moves need not give the same game, so logs and runs may not repeat. Draw all "
            "chance from the `rng` that `__init__` is given, and set all of the game's state there."
        )
    elif not survey.repeats:
        yield (
            "The seed does not reach the game: the same seed and moves gave another game, so runs will not repeat. "
            "In `reset`, make a generator from `seed`, draw all chance from it, and clear all that is left over."
        )
    elif survey.trial.slot.global_random:
        yield (
            "It draws from the global `random` or `np.random`, which training seeds before each call. "
            "For the seed to reach it elsewhere, draw from `np.random.default_rng(seed)`, made in `reset`."
        )
    yield from _outside_their_spaces(survey)
    if survey.rejected:
        source = game.mask_source
        cure = f"Leave such moves out of {source}" if source else "Put a mask in info['action_mask']"
        yield f"It rejected a move that no mask forbade, by info[{survey.rejected!r}]. {cure}."
    if 0 < survey.masked_views < survey.views and survey.trial.layout.discrete:
        yield (
            f"{game.mask_source} was missing at {survey.views - survey.masked_views} of {survey.views} decisions, "
            "where every action then counts as legal. Give it from `reset` and from every `step`."
        )
    if not survey.finished:
        yield (
            f"No episode ended in {survey.steps:,} steps of random play, and players are judged by whole episodes. "
            "Unless they are simply long, cut them short at a move limit."
        )
    paid = np.any([turn.rewards for turn in survey.turns], axis=0)
    if not paid.all():
        unpaid = [seat for seat, was_paid in zip(seats, paid, strict=True) if not was_paid]
        who = ", ".join(unpaid[:4]) + (f" and {len(unpaid) - 4} more" if len(unpaid) > 4 else "")
        yield (
            f"{f'{who} got nothing' if paid.any() else 'Nobody was paid'} in {survey.steps:,} steps of random play. "
            "Pay every seat its result; if rewards are just rare, learning will start slowly."
        )
    yield from sorted(game.notes)


def _outside_their_spaces(survey: Survey) -> Iterator[str]:
    for (seat, index), samples in survey.samples.items():
        part, space = survey.trial.layout.parts[seat][index], survey.game.observation_spaces[seat]
        for key in (path := part["path"]):
            space = space[key]  # type: ignore[index]
        values = np.array(samples, float)
        low, high = (np.asarray(getattr(space, bound, part[bound])) + 0 * values for bound in ("low", "high"))
        slack = 1e-6 * np.abs(values)  # for a bound that was rounded to single precision
        if (outside := (values + slack < low) | (values - slack > high)).any():
            name = "observation" + "".join(f"[{key!r}]" for key in path)
            yield (
                f"The {name} of {survey.game.seats[seat]} held {values[outside][0]:g}, where its space says "
                f"{low[outside][0]:g} to {high[outside][0]:g}. Widen the space: its bounds decide how it is scaled."
            )
            return
