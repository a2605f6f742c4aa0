"""A game's `GameSpec`, from a survey and its readings, or from the rules of a built-in game."""

from typing import Any

import numpy as np
from gymnasium import spaces

from arena.errors import UserError
from arena.games.adapters.open_spiel import OpenSpiel
from arena.games.adapters.rlcard import RLCard
from arena.games.examining import scales
from arena.games.examining.sides import Payments
from arena.games.examining.stakes import with_stakes
from arena.games.examining.survey import Survey
from arena.games.examining.trial import Episode
from arena.games.layout import make_layout
from arena.games.spec import GameSpec, numbered, role_of
from arena.games.traits import BUILT_INTO_IT, Reading, with_readings

MOST_SEATS_TOLD_APART = 8
OFTEN_MET = 0.25  # the share of a survey's views that repeat another, where a table can hold the game's positions
MOST_TREE_NODES, MOST_TREE_NUMBERS = 50_000, 20_000_000
MOST_HIDDEN_NODES = 400_000  # a mixed strategy needs so many samples that a longer walk is repaid


def of_survey(survey: Survey, readings: dict[str, Reading], kwargs: dict[str, Any], starts_alike: bool) -> GameSpec:
    game, slot, traits, finished = survey.game, survey.trial.slot, survey.game.traits, survey.finished
    compiled = game.api == "compiled"  # whose rules write rows and rewards directly
    layout = make_layout(game.observation_spaces, game.action_spaces, game.turn_based, traits | {"raw": compiled})
    if not compiled:
        scales.rescale_observations(layout, survey)
    if traits.get("mirrored") and not (layout.kind == "board" and layout.mask_size == layout.grid_shape[1]):
        raise UserError(f"The metadata of {slot.name} says 'mirrored', which needs a board with one action per column.")
    # Seats of one role may still want different things, so a few seats are always told apart.
    apart = len(game.seats) <= MOST_SEATS_TOLD_APART or survey.seats_see_alike
    kinds = [(role_of(name), str(layout.parts[n]), str(layout.actions[n])) for n, name in enumerate(game.seats)]
    views = [view for turn in survey.turns for view in turn.views.items()]
    steps = survey.steps / layout.frames.get("skip", 1)
    most_nodes = MOST_TREE_NODES if readings["perfect_information"].value else MOST_HIDDEN_NODES
    most_nodes = min(most_nodes, MOST_TREE_NUMBERS // (layout.observation_size + layout.mask_size))
    may_be_prescaled = compiled or isinstance(game, OpenSpiel | RLCard)
    spec = GameSpec(
        env_id=slot.name,
        env_kwargs=kwargs,
        seats=game.seats,
        layout=layout,
        teams=readings["teams"].value,
        identities=list(range(len(game.seats))) if apart else numbered(kinds),
        turn_based=game.turn_based,
        compiled=compiled,
        small_tree=isinstance(game, OpenSpiel) and game.is_smaller_than(most_nodes),
        win_or_lose=bool(finished) and bool(np.isin([episode.returns for episode in finished], (-1, 0, 1)).all()),
        starts_alike=traits.get("starts_alike", starts_alike),
        mirrored=bool(traits.get("mirrored")),
        typical_length=max(round(steps / len(finished) if finished else 4 * steps), 1),
        time_limited=_is_time_limited(survey),
        api=game.api,
        mask_source=game.mask_source,
        needs_mask=bool(game.mask_source) and (survey.mask_forbids or not isinstance(game, OpenSpiel)),
        prescaled=may_be_prescaled and all(np.abs(samples).max() <= 1 for samples in survey.samples.values()),
        reward_gain=1.0 if compiled else scales.reward_gain(survey),
        global_random=slot.global_random,
        atari=survey.ale is not None,
        counts=scales.find_counts(layout, survey) if game.turn_based else [],
        chance_in_play=bool(readings["chance"].value),
        ends=bool(finished),
        pays_late=bool(slot.pays_late),
        few_positions=1 - len(set(views)) / len(views) > OFTEN_MET,
        views_recur=not finished or any(map(_recurs, survey.episodes)),
    )
    spec = with_readings(spec, readings)
    most = game.env.max_utility() if isinstance(game, OpenSpiel) and spec.competitive else 1
    return with_stakes(spec, survey.episodes, "stakes_vary" in readings, most)


def of_built_in(env_id: str, kwargs: dict[str, Any], rules: Any) -> GameSpec:
    count, traits, starts_alike = len(rules.seats), rules.traits, rules.traits.get("starts_alike", False)
    space = spaces.Dict(observation=rules.observation_space) if rules.turn_based else rules.observation_space
    spec = GameSpec(
        env_id=env_id,
        env_kwargs=kwargs,
        seats=rules.seats,
        layout=make_layout([space] * count, [spaces.Discrete(rules.num_actions)] * count, rules.turn_based, traits),
        teams=rules.teams,
        identities=list(range(count)) if traits.get("seat_matters") else [0] * count,
        turn_based=rules.turn_based,
        compiled=True,
        win_or_lose=True,
        starts_alike=starts_alike,
        mirrored=traits.get("mirrored", False),
        typical_length=rules.typical_length,
        api="compiled",
        constant_sum=0.0,
        mask_source="observation['action_mask']" if rules.turn_based else "",
        needs_mask=rules.turn_based,
    )
    known = {"teams": rules.teams, "competitive": True, "stakes_vary": False, "chance": not starts_alike}
    known |= {"moves_seen": True, "perfect_information": True, "copyable": True}
    return with_readings(spec, {name: Reading(value, BUILT_INTO_IT) for name, value in known.items()})


def _recurs(episode: Episode) -> bool:
    return episode.truncated or len({tuple(turn.views.items()) for turn in episode.turns}) < len(episode.turns)


def _is_time_limited(survey: Survey) -> bool:
    """Whether most episodes run out of time. Many games call that a termination, but pay no result for it."""
    episodes, game = survey.finished, survey.game
    if 2 * sum(episode.truncated for episode in episodes) > len(episodes):
        return True
    lengths = [len(episode.turns) for episode in episodes]
    if game.turn_based or len(lengths) < 3 or max(lengths) < 20:
        return False
    longest = [episode for episode in episodes if len(episode.turns) == max(lengths)]
    return 2 * len(longest) > len(episodes) and not Payments(longest, len(game.seats)).has_finale
