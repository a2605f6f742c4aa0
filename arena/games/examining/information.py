"""Experiments on what a game leaves to chance, what it hides, and whether it can be copied."""

import itertools
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from arena.errors import GameError
from arena.games.adapters.generators import Generators
from arena.games.examining.trial import MOST_OBJECTS, Episode, Trial, Turn
from arena.games.traits import Reading

FEWEST_TELLING_MOVES = 3
OBJECTS_PER_MOVE = 32  # copying so many is counted as one move
MOST_REPLAYS = 100
WIDEST_SEARCH = 100  # moves tried from one position


def departs(trial: Trial, episode: Episode, seed: int, most: int) -> int | None:
    """The move at which the episode goes otherwise under this seed, if it does within so many."""
    trial.reset(seed)
    return _first_difference(trial, episode.turns[:most])


def _first_difference(trial: Trial, turns: Sequence[Turn]) -> int | None:
    for number, turn in enumerate(turns):
        if trial.views != turn.views:
            return number
        if not trial.step(turn.actions).went_like(turn):
            return number + 1
    return None


def repeats_itself(trial: Trial, episodes: Sequence[Episode], steps: int) -> bool:
    """Whether the same seed and moves give the same game."""
    for episode in episodes:
        if departs(trial, episode, episode.seed, steps) is not None:
            return False
        if (steps := steps - len(episode.turns) - 1) <= 0:
            break
    return True


def is_disturbed(trial: Trial, other: Trial, episodes: Sequence[Episode], steps: int) -> bool:
    """Whether a game that repeats itself stops doing so while another is played between its moves, as in a batch."""
    generators, seeds = Generators(trial.slot.game), itertools.count(10**6)
    for episode in itertools.islice(itertools.cycle(episodes), MOST_REPLAYS):
        trial.reset(episode.seed)
        for number, turn in enumerate(episode.turns[:steps]):
            with generators, suppress(GameError):  # to share only chance does no harm
                if not (number and other.views):
                    other.reset(next(seeds))
                other.step(other.random_actions())
            with suppress(GameError):
                if _first_difference(trial, [turn]) is None:
                    continue
            return departs(trial, episode, episode.seed, number + 1) is None
        if (steps := steps - len(episode.turns)) <= 0:
            break
    return False


def find_chance(trial: Trial, episodes: Sequence[Episode], steps: int) -> Reading:
    """Play the same moves under other seeds."""
    played = games = 0
    for episode in itertools.islice(itertools.cycle(episodes), MOST_REPLAYS):
        games += 1
        if (move := departs(trial, episode, 10**6 + games, steps - played)) is not None:
            where = f"after move {move}" if move else "from the start"
            return Reading(True, f"under another seed, the same moves gave another game {where}")
        played += min(len(episode.turns), steps - played)
        if played + games >= steps:
            break
    return Reading(False, f"{played:,} moves in {games} games went the same under other seeds")


def try_copies(trial: Trial, episodes: Sequence[Episode], steps: int) -> Reading:
    """Play on from a copy, and then the same moves in the original."""
    for episode in (episodes[0], episodes[-1]):
        trial.reset(episode.seed)
        list(trial.random_turns(min(len(episode.turns) // 2, steps // 8)))
        if not trial.views:
            trial.reset(episode.seed)
        objects = trial.objects()
        if len(objects) > MOST_OBJECTS:
            return Reading(False, f"it holds over {MOST_OBJECTS:,} objects")
        # Such an object may own a pointer or a process, which a copy would release a second time.
        if owner := next((one for one in objects if hasattr(type(one), "__del__")), None):
            return Reading(False, f"its {type(owner).__name__} owns something outside Python")
        try:
            twin = trial.twin()
            with Generators(trial.slot.game):  # the two may share some
                turns = list(twin.random_turns(steps // 4))
            if _first_difference(trial, turns) is not None or trial.views != twin.views:
                return Reading(False, "a copy and the original went differently on the same moves")
        except Exception as error:
            cause = str(error).strip().splitlines()[0][:80] if str(error) else "no reason"
            return Reading(False, f"a copy failed ({cause})")
    return Reading(True, "copies played on as the original did, and left it undisturbed")


def find_hidden_moves(trial: Trial, episodes: Sequence[Episode], steps: int, may_copy: bool | None) -> Reading:
    """All along several games, play another move from the same position, and see whether the others can tell.

    A move may be half open, as when a piece is placed face down, and then few others look like it. So many are tried
    wherever new ones become legal, for a quarter of the steps.
    """
    told, games, began = 0, 0, trial.moves
    met = np.zeros(trial.arrays.mask.shape[1:], bool)  # [seat, action]
    copy_cost = _copy_cost(trial) if may_copy else steps
    while games < MOST_REPLAYS and trial.moves < began + steps:
        episode, games = episodes[games % len(episodes)], games + 1
        turns, copies = episode.turns, 2 * copy_cost < len(episode.turns)
        branch_cost = 3 + (copy_cost if copies else len(turns) // 2)
        stride = -(-branch_cost * len(turns) // (steps // 4))  # so that at least three games fit
        chosen = {games % min(len(turns), 4), *range(trial.rng.integers(stride), len(turns), stride)}
        trial.reset(episode.seed)
        for number, turn in enumerate(turns):
            if trial.views != turn.views:
                return Reading(False, "it cannot be tested, since a game did not repeat under its own seed")
            mover = next(iter(turn.views))
            is_wide, met[mover] = (trial.masks[0] & ~met[mover]).sum() > 3, met[mover] | trial.masks[0]
            most = WIDEST_SEARCH if is_wide and trial.moves < began + steps / 4 else int(number in chosen)
            for actions in _other_moves(trial, turn.actions, most if trial.moves < began + steps else 0):
                blind, seen = _compare(trial.twin() if copies else trial, episode, number, actions)
                if blind is not None:
                    seats = trial.slot.game.seats
                    why = f"{seats[blind]} cannot tell two of {seats[mover]}'s choices at move {number + 1} apart"
                    return Reading(False, why, disproves=True)
                told += seen
                if copies:
                    trial.moves += copy_cost
                else:
                    departs(trial, episode, episode.seed, number)  # which brings it back here
            trial.step(turn.actions)
    if told < FEWEST_TELLING_MOVES:
        return Reading(False, "play gave too little evidence, and hidden is the safer guess")
    return Reading(True, f"{told} times in {games} games, another move looked different to the other seats")


def others_matter(trial: Trial, episodes: Sequence[Episode]) -> bool:
    """Whether a seat that repeats its own moves is paid otherwise when the others play at random."""
    for episode in episodes:
        seat = int(trial.rng.integers(len(trial.slot.game.seats)))
        trial.reset(episode.seed)
        for turn in episode.turns:
            if trial.views.keys() != turn.views.keys():
                return True
            actions = np.where(np.equal(list(turn.views), seat)[:, None], turn.actions, trial.random_actions())
            if not trial.allows(actions) or trial.step(actions).rewards[seat] != turn.rewards[seat]:
                return True
    return False


def _copy_cost(trial: Trial) -> int:
    """In moves."""
    objects = trial.objects()
    array_weight = sum(one.nbytes // 2000 for one in objects if type(one) is np.ndarray)
    return 5 + (len(objects) + array_weight) // OBJECTS_PER_MOVE


def _other_moves(trial: Trial, played: np.ndarray, most: int) -> list[np.ndarray]:
    if len(played) > 1 or not most:
        return []
    if not trial.layout.discrete:
        return [actions for actions in [trial.random_actions()] if (actions != played).any()]
    legal = np.flatnonzero(trial.masks[0])
    return list(trial.rng.permutation(legal[legal != played[0, 0]])[:most, None, None])


def _compare(trial: Trial, episode: Episode, number: int, actions: np.ndarray) -> tuple[int | None, bool]:
    """Play `actions` in place of one move, and then the episode's own. Returns a seat from which the change was hidden,
    and whether any seat saw it.

    Two moves may come to the same thing. So a move is hidden only if a seat sees no difference and one shows later.
    """
    aware, blind, seen = set(episode.turns[number].views), None, False
    trial.step(actions)
    for turn in episode.turns[number + 1 :]:
        if blind is not None and trial.views != turn.views:
            return blind, seen
        if trial.views.keys() != turn.views.keys():
            break
        for seat in turn.views.keys() - aware:
            aware.add(seat)
            if trial.views[seat] == turn.views[seat]:
                blind = seat
            else:
                seen = True
        if blind is None and len(aware) == len(turn.rewards):
            break
        same_move = len(turn.views) == 1 and trial.allows(turn.actions)
        outcome = trial.step(turn.actions if same_move or blind is not None else trial.random_actions())
        if blind is not None and not outcome.went_like(turn):
            return blind, seen
    return None, seen
