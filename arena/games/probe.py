"""Describing a game: its spaces, and the traits that a little random play reveals."""

import time
import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from gymnasium import spaces

from arena.errors import GameError, UserError, did_you_mean
from arena.games.adapters import Adapter, OpenSpiel
from arena.games.batch import new_arrays
from arena.games.layout import Layout, make_layout
from arena.games.slot import Slot
from arena.games.sources import BUILT_IN, make_adapter, make_built_in
from arena.games.spec import GameSpec, numbered, role_of
from arena.games.workers import watchdog

MOST_SEATS_TOLD_APART = 8
MOST_TREE_NODES, MOST_TREE_NUMBERS = 50_000, 20_000_000
STEP_SECONDS: dict[str, float] = {}  # by game; kept out of the spec because timings must never steer learning


@dataclass
class Findings:
    rewards: list[np.ndarray] = field(default_factory=list)  # [step][seat]
    returns: list[np.ndarray] = field(default_factory=list)  # [whole episode][seat]
    cut_short: int = 0
    starts_alike: bool = True
    ever_changes: bool = False
    seats_see_alike: bool = True


def describe(env_id: str, kwargs: dict[str, Any] | None = None, timeout: float = 60) -> GameSpec:
    """The same arguments always give the same description."""
    kwargs = kwargs or {}
    if env_id in BUILT_IN:
        return _describe_built_in(env_id, kwargs)
    for extra in ({}, {"render_mode": "rgb_array"}):  # some games leave their pictures blank unless asked to render
        with warnings.catch_warnings(action="ignore"), closing(make_adapter(env_id, kwargs | extra)) as game:
            layout = make_layout(game.observation_spaces, game.action_spaces, game.turn_based, game.traits)
            try:
                found = _play_at_random(env_id, game, layout, timeout)
            except GameError as error:
                raise UserError(str(error)) from None
        one_step = len(found.returns) == len(found.rewards)
        if layout.kind != "picture" or found.ever_changes or one_step:
            return _conclude(env_id, kwargs, extra, game, layout, found)
        if "render_mode" in kwargs or "rgb_array" not in getattr(game.env, "metadata", {}).get("render_modes", ()):
            break
    raise UserError(f"The pictures that {env_id} returns never change. Make it draw its observations at every step.")


def with_overrides(spec: GameSpec, teams: Sequence[str], competitive: bool | None) -> GameSpec:
    """The spec with what `--teams` and `--competitive` say in place of what was judged."""
    if teams:
        spec = replace(spec, teams=_read_teams(teams, spec.seats))
        spec.competitive = spec.competitive and any(spec.teams)
    if competitive and not any(spec.teams):
        if teams or spec.num_seats == 1:
            raise UserError("--competitive needs at least two teams, but all seats are on one.")
        spec = replace(spec, teams=list(range(spec.num_seats)))
    return spec if competitive is None else replace(spec, competitive=competitive)


def _read_teams(given: Sequence[Any], seats: list[str]) -> list[int]:
    """Teams from one number for each seat, or from one group of seats or roles for each team."""
    if len(given) == 1 and isinstance(given[0], str) and given[0].replace(",", "").isdigit():
        given = given[0].split(",")
    if len(given) == len(seats) and all(str(item).isdigit() for item in given):
        return numbered([int(item) for item in given])
    found: dict[str, int] = {}
    usage = f" The seats are {', '.join(seats)}. Write --teams 0 1 0 1, or name each team's seats: --teams a,c b,d."
    for team, group in enumerate(given):
        for name in map(str.strip, group.split(",")) if isinstance(group, str) else np.atleast_1d(group):
            members = [seat for seat in seats if name in (seat, role_of(seat))]
            if not members or any(seat in found for seat in members):
                problem = "is on two teams." if members else f"is no seat or role.{did_you_mean(str(name), seats)}"
                raise UserError(f"Teams: {name} {problem}{usage}")
            found |= dict.fromkeys(members, team)
    if missing := [seat for seat in seats if seat not in found]:
        raise UserError(f"Teams: {missing[0]} is on no team.{usage}")
    return numbered([found[seat] for seat in seats])


def _describe_built_in(env_id: str, kwargs: dict[str, Any]) -> GameSpec:
    game = make_built_in(env_id, kwargs)
    count = len(game.seats)
    space = spaces.Dict(observation=game.observation_space) if game.turn_based else game.observation_space
    return GameSpec(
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
    )


def _play_at_random(env_id: str, game: Adapter, layout: Layout, timeout: float) -> Findings:
    seats = len(game.seats)
    arrays = new_arrays(layout, 1, seats)
    slot, rng, found = Slot(env_id, game, layout, arrays, 0), np.random.default_rng(0), Findings()
    starts = set()
    for seed in range(3 if layout.kind == "picture" else 8):
        with watchdog(timeout):
            slot.reset(seed)
        starts.add(arrays.obs[arrays.acting].tobytes())
    found.starts_alike = len(starts) == 1

    # A budget in steps, not seconds, keeps the description the same on every machine.
    steps = 130 if layout.kind == "picture" else max(60, 1200 // (1 if game.turn_based else seats))
    earned, began = np.zeros(seats), time.perf_counter()
    first_pictures: dict[int, bytes] = {}  # of the episode
    while len(found.rewards) < steps and len(found.returns) < 60:
        seen = arrays.obs[arrays.acting]
        if layout.kind == "picture" and not found.ever_changes:
            for seat, (observation, _) in slot.views.items():
                picture = layout.picture(seat, observation).tobytes()
                found.ever_changes |= first_pictures.setdefault(seat, picture) != picture
        found.seats_see_alike &= bool((seen == seen[0]).all())
        arrays.actions[arrays.acting] = layout.random_actions(arrays.mask[arrays.acting], rng)
        arrays.rewards[:] = arrays.done[:] = arrays.truncated[:] = 0
        with watchdog(timeout):
            slot.step()
        found.rewards.append(arrays.rewards[0].astype(float))
        earned = earned + arrays.rewards[0]
        if arrays.done[0]:
            found.returns.append(earned)
            found.cut_short += bool(arrays.truncated.any())
            earned, first_pictures = np.zeros(seats), {}
    STEP_SECONDS[env_id] = (time.perf_counter() - began) / len(found.rewards)
    return found


def _conclude(
    env_id: str, kwargs: dict[str, Any], extra: dict[str, Any], game: Adapter, layout: Layout, found: Findings
) -> GameSpec:
    seats, traits = game.seats, game.traits
    roles = numbered([role_of(seat) for seat in seats])
    rewards, returns = np.array(found.rewards), np.array(found.returns).reshape(-1, len(seats))
    totals = returns if returns.any() else rewards
    shared = bool(totals.any()) and np.allclose(totals, totals[:, :1], rtol=1e-5, atol=0)
    sides = _read_teams(traits["teams"], seats) if "teams" in traits else roles if any(roles) else [*range(len(seats))]
    judged = any(sides) and not shared and _opposed(rewards, returns, np.array(sides), named=any(roles))
    competitive = bool(traits.get("competitive", judged))
    together = not competitive and "teams" not in traits and (shared or not any(roles))
    # Seats of one role may still want different things, so a few seats are always told apart.
    apart = len(seats) <= MOST_SEATS_TOLD_APART or found.seats_see_alike
    kinds = [(role, str(layout.parts[seat]), str(layout.actions[seat])) for seat, role in enumerate(roles)]
    starts_alike = traits.get("starts_alike", found.starts_alike)
    if traits.get("mirrored") and not (layout.kind == "board" and layout.mask_size == layout.grid_shape[1]):
        raise UserError(f"The metadata of {env_id} says 'mirrored', which needs a board with one action per column.")
    return GameSpec(
        env_id=env_id,
        env_kwargs=kwargs,
        seats=seats,
        layout=layout,
        teams=[0] * len(seats) if together else sides,
        identities=list(range(len(seats))) if apart else numbered(kinds),
        turn_based=game.turn_based,
        compiled=False,
        small_tree=isinstance(game, OpenSpiel) and _small_tree(game, layout),
        competitive=competitive,
        win_or_lose=len(returns) > 0 and bool(np.isin(returns, (-1, 0, 1)).all()),
        perfect_information=bool(traits.get("perfect_information", layout.kind == "board" and starts_alike)),
        starts_alike=starts_alike,
        mirrored=bool(traits.get("mirrored")),
        typical_length=round(len(rewards) / len(returns)) if len(returns) else 4 * len(rewards),
        time_limited=2 * found.cut_short > len(returns),
        frame_ready_kwargs=extra,
    )


def _small_tree(game: OpenSpiel, layout: Layout) -> bool:
    most = min(MOST_TREE_NODES, MOST_TREE_NUMBERS // (layout.observation_size + layout.mask_size))
    if game.estimated_histories() > 2 * most:
        return False
    stack = [game.env.new_initial_state()]
    for _ in range(most):  # the estimate can miss a rare, deep branch
        state = stack.pop()
        stack += [state.child(action) for action in state.legal_actions()]
        if not stack:
            return True
    return False


def _opposed(rewards: np.ndarray, returns: np.ndarray, sides: np.ndarray, named: bool) -> bool:
    """Whether one side gains when another loses. `named` sides are presumed rivals where evidence is thin."""
    if not rewards.any():
        return True
    if (decided := np.ptp(returns, axis=1) > 0).sum() >= 3:
        totals = np.round(returns.sum(1) / np.abs(returns).max(), 4)
        if Counter(totals[decided]).most_common(1)[0][1] >= 0.9 * decided.sum() and len(set(totals[~decided])) <= 1:
            return True  # the total is constant, and there is at most one kind of draw
    by_side = np.stack([rewards[:, sides == side].mean(1) for side in np.unique(sides)], axis=1)
    usual = np.median(by_side, axis=0)
    usual = np.where((by_side == usual).mean(0) > 0.6, usual, by_side.mean(0))  # a step penalty is no surprise
    surprise = np.sign(by_side - usual)
    gains, losses = (surprise > 0).sum(1), (surprise < 0).sum(1)
    opposite = int(((gains > 0) & (losses > 0)).sum())
    alike = int(((gains + losses > 1) & (gains * losses == 0)).sum())
    if opposite > 3 * alike:
        return True
    nobody_loses = rewards.min() >= 0 and not losses.any() and len(returns) > 0
    dilemma = alike >= 5 and len(np.unique(by_side, axis=0)) <= 9  # with more, shaping rewards drown out who beat whom
    return named and not (nobody_loses or dilemma or alike > 3 * opposite + 5)
