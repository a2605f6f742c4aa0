"""An experiment on whether a game's observation forgets something that matters.

What follows each decision is forecast from the present alone, and from the seat's past as well. A gain
is the share of the variance that only the past explains, in episodes that neither forecast was fitted to.
"""

from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from arena.games.adapters.generators import seeded_globals
from arena.games.adapters.sources import make_adapter
from arena.games.spec import GameSpec
from arena.games.stepping.batch import Games, Where
from arena.games.stepping.host import Host, game_seeds
from arena.games.traits import BY_OPEN_SPIEL, Reading

MOVES, MOST_NUMBERS = 5000, 3_000_000  # wide observations get fewer moves
FOLDS, FEWEST_CHANGES, MOST_ENTRIES, MOST_ACTIONS = 3, 30, 16, 8
MOST_LEVELS = 12  # an entry that takes more values is a quantity
MOST_INPUTS, ENTRY_ROUNDS, REWARD_ROUNDS = 64, 10, 24  # of one forecast; each right answer takes a few rounds
# The gains that count. Readings need the most, since the momentum of other bodies always shows a little in the past.
ENOUGH = {"its rewards": 0.15, "the flags and counts that it sees": 0.05, "the readings that it sees": 0.25}
STANDARD_ERRORS, STRETCH = 2, 50  # so many are taken off each gain, with so many decisions in a row as one sample


class Trajectories(NamedTuple):
    """A row for each decision. Those of one seat in one episode lie together, in order."""

    episode: np.ndarray
    seat: np.ndarray
    number: np.ndarray  # how many the seat has made before in this episode
    obs: np.ndarray
    mask: np.ndarray
    action: np.ndarray
    reward: np.ndarray  # paid until the seat's next decision


def find_forgetting(spec: GameSpec, timeout: float = 60) -> Reading:
    """Whether a seat's past says something about what it sees or is paid next that its present does not."""
    if spec.perfect_information:
        return Reading(False, "nothing is hidden")
    if spec.layout.kind == "picture":
        return Reading(False, "pictures are not tested" + ("; frames are stacked" if not spec.turn_based else ""))
    with seeded_globals(0):
        if spec.open_spiel:
            with closing(make_adapter(spec.env_id, spec.env_kwargs, spec)) as game:
                if game.env.get_type().provides_information_state_tensor:
                    return Reading(False, f"its information state holds all that a seat has seen, as {BY_OPEN_SPIEL}")
        with Host(spec, FOLDS, 0, timeout) as host:  # a game for each fold, in case no episode ends
            games, rng = host.open(FOLDS), np.random.default_rng(0)
            played = play(games, lambda games, where: spec.layout.random_actions(games.mask[where], rng), MOVES, 0)
    return judge_forgetting(spec, played, "random moves")


def judge_forgetting(spec: GameSpec, played: Trajectories, moves: str) -> Reading:
    if not played.number.any():
        return Reading(False, "no seat was seen to decide twice in an episode", sure=spec.ends)
    with threadpool_limits(1):  # on a busy machine, threads make these small products ten times as slow
        gains = _measure(spec, played)
    what = max(gains, key=lambda name: max(gains[name], 0) / ENOUGH[name])
    why = (
        f"in {len(played.obs):,} {moves}, a seat's past foretold {max(gains[what], 0):.0%} of the variance in "
        f"{what}, beyond what its present did; {ENOUGH[what]:.0%} calls for a memory"
    )
    return Reading(gains[what] >= ENOUGH[what], why, sure=not 0.5 < gains[what] / ENOUGH[what] < 1.5)


def play(games: Games, act: Callable[[Games, Where], np.ndarray], moves: int, seed: int) -> Trajectories:
    layout = games.spec.layout
    moves = min(moves, MOST_NUMBERS // (layout.observation_size + layout.mask_size))
    rows: dict[tuple[int, int], list[list[Any]]] = defaultdict(list)  # by episode and seat
    episodes = np.arange(games.size)
    games.reset(game_seeds(games.size, seed))
    while moves > 0 or not rows:
        acting: Any = games.acting.nonzero()
        games.actions[acting] = actions = act(games, acting)
        for game, seat, *row in zip(*acting, games.obs[acting], games.mask[acting], actions, strict=True):
            own = rows[episodes[game], seat]
            own.append([episodes[game], seat, len(own), *row, 0.0])
        games.step()
        for game, seat in zip(*games.rewards.nonzero(), strict=True):
            if own := rows[episodes[game], seat]:
                own[-1][-1] += float(games.rewards[game, seat])
        episodes[games.done] = episodes.max() + 1 + np.arange(games.done.sum())
        moves -= len(actions)
    return Trajectories(*map(np.array, zip(*(row for own in rows.values() for row in own), strict=True)))


def _earlier(values: np.ndarray, number: np.ndarray) -> np.ndarray:
    """What a memory could keep of these columns: marks, their last two values, and their last change."""
    number, rows = number[:, None], np.arange(len(values), dtype=np.int32)[:, None]
    last, second_last = (np.roll(values, lag, 0) * (number >= lag) for lag in (1, 2))
    # A mark is the last value other than 0 that a column has had in this episode.
    marks = np.take_along_axis(last, np.maximum.accumulate(rows * ((last != 0) | (number == 0))), 0)
    return np.hstack([marks, last, second_last, _scaled((values - last) * (number > 0))])


def _last_time(played: Trajectories) -> np.ndarray:
    """The row that followed when the seat last took this action in this episode, or -1."""
    rows, taken = np.full(len(played.obs), -1), dict[tuple, int]()
    for row, key in enumerate(zip(played.episode, played.seat, map(bytes, played.action), strict=True)):
        rows[row], taken[key] = taken.get(key, -1), row + 1
    return rows


def _scaled(table: np.ndarray) -> np.ndarray:
    """The columns that vary, within -1 and 1. Where a column takes in 0, that stays 0."""
    table = table[:, table.max(0) > table.min(0)].astype(np.float32)
    table -= np.clip(0, table.min(0), table.max(0))
    return table / np.abs(table).max(0)


def _measure(spec: GameSpec, played: Trajectories) -> dict[str, float]:
    """The gain for each key of ENOUGH. Those of entries are means over a sample of all the entries that change."""
    layout = spec.layout
    chosen = played.action[:, : layout.branches, None] == np.arange(layout.choices)
    action = _scaled(np.hstack([chosen.reshape(len(chosen), -1), played.action[:, layout.branches :]]))
    identity = np.array(spec.identities)[played.seat, None] == np.arange(spec.num_identities)
    obs = _scaled(played.obs)
    present = np.hstack([obs, action, _scaled(played.mask), _scaled(identity)])  # [decision, input]
    past = _earlier(obs, played.number)
    constant = np.ones((1, len(action)), np.float32)  # [term, decision]
    # A cue may say nothing about the reward until it is joined to an action, so that forecast starts from the actions.
    by_action = np.vstack([constant, action.T[:MOST_ACTIONS]])
    folds = played.episode % FOLDS
    rewards, flags, quantities = saved = np.zeros((3, len(folds)))  # [kind, decision]
    for fold in range(FOLDS):  # rewards may be rare, so each is held out once
        rewards += _error_saved(present, past, played.reward, folds != fold, folds == fold, by_action, REWARD_ROUNDS)
    rewards /= FOLDS
    # Earlier actions do not count for rewards: "it turned back" foretells a crash that a board shows less simply.
    again = _last_time(played)
    past = np.hstack([past, _earlier(action, played.number), obs[again] * (again >= 0)[:, None]])
    goes_on = np.roll(played.number, -1) > 0
    changes = (np.roll(played.obs, -1, 0) != played.obs)[goes_on].sum(0)
    entries = np.random.default_rng(0).permutation(np.flatnonzero(changes >= FEWEST_CHANGES))[:MOST_ENTRIES]
    for count, entry in enumerate(entries):
        values, held = played.obs[:, entry].astype(float), folds == count % FOLDS
        kind = flags if len(np.unique(values)) <= MOST_LEVELS else quantities
        # An entry that lasts is best foretold by its change, and one that shows only the latest news by its value.
        target = min(np.roll(values, -1) - values, np.roll(values, -1), key=lambda news: news[goes_on].var())
        gain = _error_saved(present, past, target, goes_on & ~held, goes_on & held, constant, ENTRY_ROUNDS)
        kind += gain / len(entries)
    # The seats of a game, and its neighbouring moves, share their luck.
    _, stretch = np.unique(played.episode * MOVES + played.number // STRETCH, return_inverse=True)
    errors = np.array([np.linalg.norm(np.bincount(stretch, kind - kind.mean())) for kind in saved])
    gains = saved.sum(1) - STANDARD_ERRORS * errors
    return dict(zip(ENOUGH, gains.tolist(), strict=True))


def _error_saved(
    present: np.ndarray,
    past: np.ndarray,
    target: np.ndarray,
    fitted: np.ndarray,
    held: np.ndarray,
    start: np.ndarray,
    rounds: int,
) -> np.ndarray:
    """The squared error that the past saves at each held-out decision, as a share of all their squared deviations."""
    saved = np.zeros(len(target))
    if not (present.size and past.size) or min(len(np.unique(target[rows])) for rows in (fitted, held)) < 2:
        return saved
    rows, size = np.concatenate([np.flatnonzero(fitted), np.flatnonzero(held)]), int(fitted.sum())
    wanted = ((target[rows] - target[fitted].mean()) / target[rows].std()).astype(np.float32)
    now = _likeliest_inputs(present, rows, wanted[:size], start)
    terms, errors = _fit(now, wanted, size, list(start[:, rows]), rounds)
    # The past can stand in for what that fit has yet to find in the present, so it must beat as many more rounds.
    _, without = _fit(now, wanted, size, terms, rounds)
    both = np.hstack([now, _likeliest_inputs(past, rows, errors[:size], start)])
    _, with_past = _fit(both, wanted, size, terms, rounds)
    saved[held] = (without[size:] ** 2 - with_past[size:] ** 2) / np.sum(wanted[size:] ** 2)
    return saved


def _likeliest_inputs(inputs: np.ndarray, rows: np.ndarray, target: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """The inputs that go most with the target's size, or with it times a term. It covers the first of `rows`."""
    if inputs.shape[1] <= MOST_INPUTS:
        return inputs[rows]
    fitted = rows[: len(target)]
    probes = np.zeros((len(terms) + 2, len(inputs)), np.float32)
    for probe, values in zip(probes[1:], (target**2, *(terms[:, fitted] * target)), strict=True):
        probe[fitted] = (values - values.mean()) / (values.std() + 1e-9)
    probes[0] = 1 / len(inputs)  # gives the means, with no copy of a wide table
    sums = probes @ inputs
    variances = np.einsum("ij,ij->j", inputs, inputs) / len(inputs) - sums[0] ** 2
    scores = np.max(sums[1:] ** 2, 0) / np.maximum(variances, 1e-6)
    return inputs[:, np.argsort(-scores, kind="stable")[:MOST_INPUTS]][rows]


def _fit(
    inputs: np.ndarray, target: np.ndarray, size: int, start: list[np.ndarray], rounds: int
) -> tuple[list[np.ndarray], np.ndarray]:
    """Least squares on the first `size` rows, over products of inputs. Gives the terms and errors of the round that
    did best on the other rows.

    Each round splits one term by one input. Products express both rules (this flag and that action) and physics.
    """
    fitted = inputs[:size]
    squares = fitted**2
    caution = 5 * squares.mean(0) + 1e-9  # against terms that fit a handful of rows
    most = len(start) + 2 * rounds
    terms, basis = np.zeros((2, most, len(target)), np.float32)
    means, spreads = np.zeros((2, most, inputs.shape[1]), np.float32)  # [term, input]
    errors, count, new = target, 0, start
    fits = []
    while True:
        for term in new:
            terms[count] = term = term / (np.abs(term).max() + 1e-9)
            weights = term[:size] ** 2
            means[count] = weights @ fitted / (weights.sum() + 1e-9)
            spreads[count] = np.maximum(weights @ squares - weights.sum() * means[count] ** 2, 0) + caution
            novel = term - (basis[:count, :size] @ term[:size]) @ basis[:count]
            if (length := np.linalg.norm(novel[:size])) > 1e-3 * np.linalg.norm(term[:size]):
                basis[count] = novel / length
                errors = errors - (basis[count, :size] @ errors[:size]) * basis[count]
            count += 1
        fits.append((list(terms[:count]), errors))
        if count == most or np.mean(errors[:size] ** 2) < 1e-3:
            return min(fits, key=lambda one: np.sum(one[1][size:] ** 2))
        weighted = terms[:count, :size] * errors[:size]
        scores = (weighted @ fitted - weighted.sum(1, keepdims=True) * means[:count]) ** 2 / spreads[:count]
        parent, column = np.unravel_index(scores.argmax(), scores.shape)
        new = [terms[parent] * inputs[:, column], terms[parent] * (1 - inputs[:, column])]
