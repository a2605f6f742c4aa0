"""Describing a game: its spaces, and the traits that it declares or that experiments reveal.

Experiments are counted in moves, never in seconds, so that every machine judges a game alike.
"""

import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from arena.common.user_code import failure, their_traceback
from arena.errors import GameError, UserError, _GameExited
from arena.games.adapters.base import Adapter, layers
from arena.games.adapters.conventions import OLD_SELECTOR, bridge_old_selector, with_cure
from arena.games.adapters.copies import is_open, obstacle_to_search
from arena.games.adapters.fingerprint import fingerprint
from arena.games.adapters.generators import seeded_globals
from arena.games.adapters.gym import Tuples
from arena.games.adapters.open_spiel import OpenSpiel
from arena.games.adapters.rlcard import RLCard
from arena.games.adapters.sources import BUILT_IN, make_adapter, make_built_in, with_factory
from arena.games.examining import checks, fairness, information, scales, symmetries
from arena.games.examining.cards import as_a_card_game
from arena.games.examining.lines import judge_lines
from arena.games.examining.meter import Meter
from arena.games.examining.recall import find_forgetting
from arena.games.examining.sides import Payments, judge_sides
from arena.games.examining.stakes import with_stakes
from arena.games.examining.survey import FIRST_SAMPLES, Survey
from arena.games.examining.trial import Episode, Trial
from arena.games.frames import atari_traits
from arena.games.layout import make_layout
from arena.games.spec import GameSpec, numbered, role_of
from arena.games.stepping.watchdog import watchdog
from arena.games.stepping.workers import MAKING_SECONDS
from arena.games.traits import (
    BUILT_INTO_IT,
    BY_FLAG,
    BY_METADATA,
    BY_OPEN_SPIEL,
    FOLLOWS,
    ONE_REWARD,
    OPENNESS,
    TITLES,
    UNDECLARED,
    UNSEEN,
    Verdict,
    declared,
    read_truth,
    with_verdicts,
)
from arena.games.worlds.cards import can_be_dealt
from arena.games.worlds.redeal_checks import fault_in_redeal

AS_SAVED = "as it was saved"
OVERRULED = ", so the claim that it is open is refused, and no search or page is shown it whole"
AT_ONCE = Verdict(False, "seats choose at the same time")
MOST_SEATS_TOLD_APART = 8
OFTEN_MET = 0.25  # the share of a survey's views that repeat another, where a table can hold the game's positions
MOST_TREE_NODES, MOST_TREE_NUMBERS = 50_000, 20_000_000
MOST_HIDDEN_NODES = 400_000  # a mixed strategy needs so many samples that a longer walk is repaid
ALL_MOVES = 7000  # for all experiments together: 1.4 s of a game that does 5,000 a second
# In moves. A survey goes on while no episode has ended, or the sides are unsure.
SHORT_SURVEY, USUAL_SURVEY, LONG_SURVEY = 300, 1200, 3300
PICTURE_STEPS, ATARI_FRAMES, FEWEST_STEPS, MOST_GAMES = 130, 4000, 100, 200


@dataclass
class Examination:
    spec: GameSpec
    findings: list[str] = field(default_factory=list)
    spaces: list[tuple[Any, Any]] = field(default_factory=list)  # by seat: of observations, and of actions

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
        return examine(game, env_kwargs or {}).findings
    except (GameError, UserError) as error:
        return [str(error)]


def examine(
    source: str | Callable[..., Any],
    kwargs: dict[str, Any],
    timeout: float = 60,
    flags: Mapping[str, Any] | None = None,
    saved: Mapping[str, Any] | None = None,
    claims: Mapping[str, Any] | None = None,
) -> Examination:
    """Traits come from `flags`, else from the game, else from those `saved` with a player, else from experiments.

    `claims` are flags of an earlier run, and yield to the game.
    """

    def known(seats: list[str], own: dict[str, Verdict]) -> dict[str, Verdict]:
        fits = saved and len(saved.get("teams", seats)) == len(seats)
        kept = declared(saved, seats, AS_SAVED) if saved and fits else {}
        verdicts = kept | declared(claims or {}, seats, BY_FLAG) | own | declared(flags or {}, seats, BY_FLAG)
        hides = own.get("perfect_information") and not own["perfect_information"].value
        if hides and verdicts["perfect_information"].value:
            verdicts["fair_copies"] = Verdict(False, f"the game declares that it hides things{OVERRULED}", False, True)
        return verdicts

    if isinstance(source, str) and source in BUILT_IN and make_built_in(source, kwargs).typical_length:
        found = _examine_built_in(source, kwargs)
        return replace(found, spec=with_verdicts(found.spec, known(found.spec.seats, {})))
    name = with_factory(source) if isinstance(source, str) else getattr(source, "__name__", "the game")
    selector_calls = bridge_old_selector()
    single_player = {**(saved or {}), **(flags or {})}.get("single_player")
    for extra in ({}, {"render_mode": "rgb_array"}):  # some games leave their pictures blank unless asked to render
        make = partial(make_adapter, source, kwargs | extra, single_player=single_player)
        with _opened(name, make, timeout) as (game, meter):
            says = BY_OPEN_SPIEL if isinstance(game, OpenSpiel) else BY_METADATA
            verdicts = known(game.seats, declared(game.traits, game.seats, says))
            if examined := _Examiner(name, game, meter, timeout, verdicts).run(kwargs, extra, make):
                if bridge_old_selector() > selector_calls:
                    examined.spec.old_selector = True
                    examined.findings.append(OLD_SELECTOR)
                examined.spec.fingerprint = fingerprint(name, game)
                return examined
        if "render_mode" in kwargs or "rgb_array" not in getattr(game.env, "metadata", {}).get("render_modes", ()):
            break
    raise UserError(f"The pictures that {name} returns never change. Make it draw its observations at every step.")


@contextmanager
def _opened(name: str, make: Callable[[], Adapter], timeout: float) -> Iterator[tuple[Adapter, Meter]]:
    with warnings.catch_warnings(action="ignore"), seeded_globals(0), Meter(name) as meter:
        try:
            with watchdog(timeout + MAKING_SECONDS):
                game = make()
            with closing(game):
                yield game, meter
        except _GameExited:
            raise
        except SystemExit as error:
            raise failure(f"The game {name} failed", error) from None
        except (GameError, UserError) as error:
            raise UserError(with_cure(str(error))) from None


class _Examiner:
    """Runs the experiments on whatever `verdicts` leaves open."""

    def __init__(self, name: str, game: Adapter, meter: Meter, timeout: float, verdicts: dict[str, Verdict]) -> None:
        self.name, self.game, self.meter, self.timeout, self.verdicts = name, game, meter, timeout, verdicts
        self.trial = Trial(name, game, meter.tick)
        self.survey = Survey(self.trial)
        given = verdicts.get("symmetric")
        self._said_open = any(verdicts.get(name) == (True, BY_FLAG, True, False) for name in OPENNESS[:2])
        self._may_be_symmetric = not given or (given.value and given.why != AS_SAVED)  # saved ones are not sought again
        self.pictures = self.trial.layout.kind == "picture"
        self.ale = getattr(getattr(game.env, "unwrapped", None), "ale", None)

    def run(self, kwargs: dict[str, Any], extra: dict[str, Any], make: Callable[..., Adapter]) -> Examination | None:
        """None if the game's pictures never change."""
        game, survey, verdicts = self.game, self.survey, self.verdicts
        self._settle_the_obvious()
        quick = "competitive", "stakes_vary", "fair_copies", "symmetric"
        open_traits = [name for name in TITLES if name not in verdicts and name not in quick]
        expected = ALL_MOVES if "moves_seen" in open_traits else LONG_SURVEY if len(game.seats) > 1 else USUAL_SURVEY
        self.meter.plan(2 * PICTURE_STEPS * len(game.seats) if self.pictures else expected, open_traits)
        with self._watched():
            game.traits |= atari_traits(self.ale, survey.step) if self.ale else {}
            began = time.perf_counter()
            self._play(SHORT_SURVEY)
            pace = (time.perf_counter() - began) / survey.steps
            if self.pictures and not survey.ever_changes and len(survey.finished) < survey.steps:
                return None
            self._play(USUAL_SURVEY, until=lambda: survey.episodes[0].finished)
            self._find_movers()
        if "teams" not in verdicts:
            self._find_sides()
        with self._watched():
            if "chance" not in verdicts and not self.pictures:
                self._play(USUAL_SURVEY, until=lambda: len(survey.episodes) > (100 if len(game.seats) > 1 else 10))
            repeats = self._find_information()
            starts = {tuple(episode.turns[0].views.items()) for episode in survey.episodes}
            for seed in range(len(survey.episodes), 3 if self.pictures else 8):
                self.trial.reset(seed)
                starts.add(tuple(self.trial.views.items()))
            turns, lines = self._find_symmetries(repeats), judge_lines(self.trial)
        spec = with_verdicts(self._spec(kwargs, extra, len(starts) == 1), verdicts | lines)
        spec.step_seconds = pace * game.traits.get("atari_frame_skip", 1)
        spec.symmetries = [[order.tolist() for order in symmetry] for symmetry in turns]
        spec.mirrored |= symmetries.is_a_mirror(spec.layout, turns)
        spec = as_a_card_game(spec, game, self._may_be_symmetric)
        if not (spec.mirrored or (spec.symmetries and spec.turn_based)):  # they are better built into the network
            spec.markers = scales.find_markers(spec.layout, survey)
        if "forgets" in game.traits:
            spec = with_verdicts(spec, {"forgets": Verdict(read_truth("forgets", game.traits["forgets"]), BY_METADATA)})
        most = game.env.max_utility() if isinstance(game, OpenSpiel) and spec.competitive else 1
        spec = with_stakes(spec, survey.episodes, "stakes_vary" in verdicts, most)
        if not (spec.compiled or spec.open_spiel):  # whose states are made apart from the game
            self._check_independence(partial(make, spec), repeats)
        findings = list(checks.findings(survey, repeats))
        if not (obstacle_to_search(spec) or is_open(spec)):
            findings += self._try_redeals(spec)
        return Examination(spec, findings, list(zip(game.observation_spaces, game.action_spaces, strict=True)))

    def _try_redeals(self, spec: GameSpec) -> list[str]:
        if isinstance(self.game, OpenSpiel):
            spec.redeals = can_be_dealt(self.game)
        elif self.game.redealer:
            try:
                with watchdog(self.timeout):
                    fault = fault_in_redeal(spec, self.game)
            except Exception as error:
                fault = f"`redeal(agent, rng)` failed, or the game did after it:\n{their_traceback(error)}"
            spec.redeals = not fault
            return [fault] * bool(fault)
        return []

    def _settle_the_obvious(self) -> None:
        game, verdicts = self.game, self.verdicts
        if len(game.seats) == 1:
            verdicts.setdefault("teams", Verdict([0], "there is one seat"))
            verdicts.setdefault("competitive", Verdict(False, "there is one seat"))
            verdicts.setdefault("moves_seen", Verdict(True, "there is one seat"))
        elif not game.turn_based:
            verdicts.setdefault("moves_seen", AT_ONCE)
        if game.api == "compiled":
            verdicts.setdefault("copyable", Verdict(True, "its state is one record"))
        if len(game.seats) == 2 and "competitive" in verdicts and verdicts["competitive"].value:
            verdicts.setdefault("teams", Verdict([0, 1], "two seats that compete are two teams"))
        if "perfect_information" in verdicts:
            verdicts.setdefault("moves_seen", Verdict(None, "perfect information is already settled"))

    def _watched(self) -> Any:
        return watchdog(self.timeout, self.trial.slot.pulse)

    def _play(self, moves: int, until: Callable[[], bool] = lambda: False) -> None:
        """Extend the survey to so many moves. Pictures cost far more than that says, and get a few steps."""
        survey = self.survey
        steps = PICTURE_STEPS if self.pictures else FEWEST_STEPS
        if self.ale and moves > USUAL_SURVEY:  # points are rare, but frames are cheap
            steps = ATARI_FRAMES // self.game.traits["frames_in_a_step"]
        while survey.steps < steps or not (self.pictures or survey.moves >= moves):
            if survey.views >= FIRST_SAMPLES and survey.steps >= FEWEST_STEPS and until():
                break
            survey.step()

    def _find_movers(self) -> None:
        """An API may ask all seats at once in a game of turns, or hide how many players there are."""
        game, survey, verdicts = self.game, self.survey, self.verdicts
        if game.seats_wait and not game.turn_based:
            self._play(USUAL_SURVEY)
            game.turn_based = all(len(turn.views) == 1 for episode in survey.episodes for turn in episode.turns)
            if game.turn_based and verdicts["moves_seen"] is AT_ONCE:
                del verdicts["moves_seen"]
        if isinstance(game, Tuples) and len(game.seats) > 1 and not game.answers_each:
            verdicts.setdefault("single_player", Verdict(False, ONE_REWARD, sure=False))
        if not verdicts.get("single_player", Verdict(False, "")).value and (sign := checks.sign_of_both_sides(survey)):
            raise UserError(checks.BOTH_SIDES.format(name=self.name, sign=sign))

    def _check_independence(self, make: Callable[[], Adapter], repeats: bool) -> None:
        with watchdog(self.timeout + MAKING_SECONDS):
            second = make()
        if [*layers(second.env)][-1] is [*layers(self.game.env)][-1]:
            raise UserError(checks.SHARED.format(name=self.name, sign="it returns the same object each time"))
        with closing(second), self._watched():
            other = Trial(self.name, second, self.meter.tick)
            other.slot.pulse, other.slot.global_random = self.trial.slot.pulse, self.trial.slot.global_random
            steps = PICTURE_STEPS // 8 if self.pictures else max(SHORT_SURVEY // 2 // len(self.game.seats), 20)
            if repeats and information.is_disturbed(self.trial, other, self._settled_episodes(), steps):
                sign = "the same seed and moves went otherwise while a second game was played"
                raise UserError(checks.SHARED.format(name=self.name, sign=sign))
        self.game.notes |= second.notes  # which by now say whether `close` fails

    def _find_sides(self) -> None:
        game, verdicts = self.game, self.verdicts
        for moves in (USUAL_SURVEY, LONG_SURVEY):
            with self._watched():
                self._play(moves, until=lambda: len(self.survey.episodes) > MOST_GAMES)
            if (sides := judge_sides(self.survey.episodes, game)).firm:
                break
        verdicts["teams"] = sides.teams
        competitive = verdicts.setdefault("competitive", sides.competitive).value
        if not competitive and len(set(sides.teams.value)) == len(game.seats):
            verdicts["teams"] = Verdict([0] * len(game.seats), "the game is not competitive")

    def _find_information(self) -> bool:
        """Returns whether the game repeats itself under one seed."""
        trial, verdicts, survey = self.trial, self.verdicts, self.survey
        episodes = self._settled_episodes()
        seats = 1 if self.game.turn_based else len(self.game.seats)
        unit = PICTURE_STEPS // 4 if self.pictures else max(SHORT_SURVEY // 2 // seats, 20)  # steps for a quick check
        repeats = information.repeats_itself(trial, episodes, unit)
        said = {name for name, verdict in verdicts.items() if verdict.why in (BY_FLAG, BY_METADATA)}
        if not repeats:
            verdicts.setdefault("chance", Verdict(True, "even under one seed, the same moves gave another game"))
            verdicts.setdefault("moves_seen", Verdict(False, "it cannot be tested on a game that does not repeat"))
        if "chance" not in verdicts:
            whole_game = len(episodes[0].turns) + 1 if episodes[0].finished and seats == 1 else 0
            steps = max(8 * unit if self.game.turn_based else 2 * unit, whole_game)
            verdicts["chance"] = information.find_chance(trial, episodes, steps)
        if "copyable" not in verdicts:
            verdicts["copyable"] = information.try_copies(trial, episodes, unit)
        if "moves_seen" not in verdicts:
            # With chance, this experiment no longer decides perfect information, so a short one will do.
            steps = (
                8 * unit if verdicts["chance"].value or self.pictures else max(ALL_MOVES - self.meter.moves, 8 * unit)
            )
            verdicts["moves_seen"] = information.find_hidden_moves(trial, episodes, steps, verdicts["copyable"].value)
        if verdicts["moves_seen"].value is False:
            perfect = Verdict(False, UNSEEN)
        elif verdicts["chance"].value:
            perfect = Verdict(False, UNDECLARED, sure=len(self.game.seats) == 1)
        elif said >= {"chance", "moves_seen"}:
            perfect = Verdict(True, FOLLOWS)
        elif not survey.finished:
            perfect = Verdict(False, "no game was seen to its end, and hidden is the safer guess", sure=False)
        else:
            perfect = Verdict(True, "there is no chance, and moves are seen")
        is_declared_open = "perfect_information" in verdicts and verdicts["perfect_information"].value
        verdicts.setdefault("perfect_information", perfect)
        may_be_open = verdicts["moves_seen"].value is not False if self.game.turn_based else is_declared_open
        if trial.layout.discrete and may_be_open:
            self._seek_secrets(repeats, 8 * unit)
        return repeats

    def _seek_secrets(self, repeats: bool, steps: int) -> None:
        """Whether a copy, or a view of the whole game, would give a secret away. A claim that none would is tested."""
        verdicts, claimed = self.verdicts, self.verdicts.get("fair_copies")
        perfect, copies_chance = (
            verdicts["perfect_information"],
            verdicts["chance"].value and verdicts["copyable"].value,
        )
        if not perfect.value:
            may_be_dealt = perfect.why == UNDECLARED and not perfect.sure and copies_chance and not self.pictures
            if may_be_dealt and (dealt := fairness.find_hidden_start(self.trial)):
                verdicts["perfect_information"] = verdicts["fair_copies"] = dealt
            return
        if claimed and (claimed.why == AS_SAVED or not claimed.value):
            return
        found = None
        if self._said_open and repeats and len(self.game.seats) > 1:
            moves = information.find_hidden_moves(self.trial, self._settled_episodes(), 4 * steps, False)
            found = moves if moves.disproves else None
        if not found and copies_chance:
            found = fairness.judge_copies(self.trial)
        if found and found.disproves:
            verdicts["fair_copies"] = found._replace(why=found.why + OVERRULED, sure=False)
        elif found:
            verdicts.setdefault("fair_copies", found)

    def _find_symmetries(self, repeats: bool) -> list[symmetries.Symmetry]:
        given, declared = self.verdicts.get("symmetric"), self.game.traits.get("symmetries")
        if not self._may_be_symmetric:
            return []
        verdict = Verdict(False if declared else None, "a game that does not repeat cannot be checked")
        found: list[symmetries.Symmetry] = []
        if repeats:
            verdict, found = symmetries.find_symmetries(self.trial, self._settled_episodes(), declared)
        if given or verdict.value is not None:
            self.verdicts["symmetric"] = Verdict(bool(verdict.value), verdict.why or "it is no turn-based board game")
        return found

    def _settled_episodes(self) -> list[Episode]:
        """An adapter learns how the game keeps its books in the first."""
        return self.survey.episodes[1:] if len(self.survey.finished) > 1 else self.survey.episodes

    def _spec(self, kwargs: dict[str, Any], extra: dict[str, Any], starts_alike: bool) -> GameSpec:
        game, survey, traits, finished = self.game, self.survey, self.game.traits, self.survey.finished
        compiled = game.api == "compiled"  # whose rules write rows and rewards directly
        layout = make_layout(game.observation_spaces, game.action_spaces, game.turn_based, traits | {"raw": compiled})
        if not compiled:
            scales.rescale_observations(layout, survey)
        if traits.get("mirrored") and not (layout.kind == "board" and layout.mask_size == layout.grid_shape[1]):
            raise UserError(
                f"The metadata of {self.name} says 'mirrored', which needs a board with one action per column."
            )
        # Seats of one role may still want different things, so a few seats are always told apart.
        apart = len(game.seats) <= MOST_SEATS_TOLD_APART or survey.seats_see_alike
        kinds = [(role_of(name), str(layout.parts[n]), str(layout.actions[n])) for n, name in enumerate(game.seats)]
        returns = [episode.returns for episode in finished]
        steps = survey.steps / layout.frames.get("skip", 1)
        most_nodes = MOST_TREE_NODES if self.verdicts["perfect_information"].value else MOST_HIDDEN_NODES
        most_nodes = min(most_nodes, MOST_TREE_NUMBERS // (layout.observation_size + layout.mask_size))
        return GameSpec(
            env_id=self.name,
            env_kwargs=kwargs,
            seats=game.seats,
            layout=layout,
            teams=self.verdicts["teams"].value,
            identities=list(range(len(game.seats))) if apart else numbered(kinds),
            turn_based=game.turn_based,
            compiled=compiled,
            small_tree=isinstance(game, OpenSpiel) and game.is_smaller_than(most_nodes),
            competitive=self.verdicts["competitive"].value,
            win_or_lose=bool(returns) and bool(np.isin(returns, (-1, 0, 1)).all()),
            perfect_information=self.verdicts["perfect_information"].value,
            starts_alike=traits.get("starts_alike", starts_alike),
            mirrored=bool(traits.get("mirrored")),
            typical_length=max(round(steps / len(finished) if finished else 4 * steps), 1),
            time_limited=_is_time_limited(finished, game),
            frame_ready_kwargs=extra,
            api=game.api,
            mask_source=game.mask_source,
            needs_mask=bool(game.mask_source) and (survey.mask_forbids or not isinstance(game, OpenSpiel)),
            prescaled=(compiled or isinstance(game, OpenSpiel | RLCard)) and scales.largest_observation(survey) <= 1,
            reward_gain=1.0 if compiled else scales.reward_gain(survey),
            global_random=self.trial.slot.global_random,
            atari=self.ale is not None,
            counts=scales.find_counts(layout, survey) if game.turn_based else [],
            chance_in_play=bool(self.verdicts["chance"].value),
            ends=bool(finished),
            pays_late=bool(self.trial.slot.pays_late),
            few_positions=survey.repeated_share() > OFTEN_MET,
            views_recur=not finished or any(map(_recurs, survey.episodes)),
        )


def with_forgetting(found: Examination, timeout: float) -> Examination:
    """The experiment on a memory, which only training needs, unless the game has declared its result."""
    if found.spec.forgets is not None:
        return found
    return replace(found, spec=with_verdicts(found.spec, {"forgets": find_forgetting(found.spec, timeout)}))


def _recurs(episode: Episode) -> bool:
    return episode.truncated or len({tuple(turn.views.items()) for turn in episode.turns}) < len(episode.turns)


def _is_time_limited(episodes: list[Episode], game: Adapter) -> bool:
    """Whether most episodes run out of time. Many games call that a termination, but pay no result for it."""
    if 2 * sum(episode.truncated for episode in episodes) > len(episodes):
        return True
    lengths = [len(episode.turns) for episode in episodes]
    if game.turn_based or len(lengths) < 3 or max(lengths) < 20:
        return False
    longest = [episode for episode in episodes if len(episode.turns) == max(lengths)]
    return 2 * len(longest) > len(episodes) and not Payments(longest, len(game.seats)).has_finale


def _examine_built_in(env_id: str, kwargs: dict[str, Any]) -> Examination:
    game = make_built_in(env_id, kwargs)
    count = len(game.seats)
    space = spaces.Dict(observation=game.observation_space) if game.turn_based else game.observation_space
    spec = GameSpec(
        env_id=env_id,
        env_kwargs=kwargs,
        seats=game.seats,
        layout=make_layout([space] * count, [spaces.Discrete(game.num_actions)] * count, game.turn_based, game.traits),
        teams=game.teams,
        identities=list(range(count)) if game.traits.get("seat_matters") else [0] * count,
        turn_based=game.turn_based,
        compiled=True,
        small_tree=False,
        competitive=True,
        win_or_lose=True,
        perfect_information=True,
        starts_alike=game.traits.get("starts_alike", False),
        mirrored=game.traits.get("mirrored", False),
        typical_length=game.typical_length,
        time_limited=False,
        frame_ready_kwargs={},
        api="compiled",
        chance=not game.traits.get("starts_alike", False),
        moves_seen=True,
        copyable=True,
        stakes_vary=False,
        evidence=dict.fromkeys([name for name in TITLES if name not in ("fair_copies", "symmetric")], BUILT_INTO_IT),
        constant_sum=0.0,
        mask_source="observation['action_mask']" if game.turn_based else "",
        needs_mask=game.turn_based,
    )
    return Examination(spec, [], [(game.observation_space, spaces.Discrete(game.num_actions))] * count)
