"""Experiments on what a game leaves to chance, what it hides, and whether it can be copied."""

import itertools
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from arena.errors import GameError
from arena.games.adapters.generators import Generators
from arena.games.examining.trial import MOST_OBJECTS, Episode, Trial, Turn
from arena.games.traits import Verdict

FEWEST_TELLING_MOVES = 3
OBJECTS_PER_MOVE = 32  # copying so many is counted as one move
MOST_REPLAYS = 100
WIDEST_SEARCH, CONTINUATIONS = 24, 6  # moves tried from one position, and games played on from two that look alike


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


def find_chance(trial: Trial, episodes: Sequence[Episode], steps: int) -> Verdict:
    """Play the same moves under other seeds."""
    played = games = 0
    for episode in itertools.islice(itertools.cycle(episodes), MOST_REPLAYS):
        games += 1
        if (move := departs(trial, episode, 10**6 + games, steps - played)) is not None:
            where = f"after move {move}" if move else "from the start"
            return Verdict(True, f"under another seed, the same moves gave another game {where}")
        played += min(len(episode.turns), steps - played)
        if played + games >= steps:
            break
    return Verdict(False, f"{played:,} moves in {games} games went the same under other seeds")


def try_copies(trial: Trial, episodes: Sequence[Episode], steps: int) -> tuple[Verdict, int]:
    """Play on from a copy, and then the same moves in the original. Also gives a copy's cost, in moves."""
    cost = 0
    for episode in (episodes[0], episodes[-1]):
        trial.reset(episode.seed)
        for _ in range(min(len(episode.turns) // 2, steps // 8)):
            if trial.views:
                trial.step(trial.random_actions())
        if not trial.views:
            trial.reset(episode.seed)
        objects = trial.objects()
        if len(objects) > MOST_OBJECTS:
            return Verdict(False, f"it holds over {MOST_OBJECTS:,} objects"), 0
        # Such an object may own a pointer or a process, which a copy would release a second time.
        if owner := next((one for one in objects if hasattr(type(one), "__del__")), None):
            return Verdict(False, f"its {type(owner).__name__} owns something outside Python"), 0
        array_weight = sum(one.nbytes // 2000 for one in objects if type(one) is np.ndarray)
        cost = 5 + (len(objects) + array_weight) // OBJECTS_PER_MOVE
        try:
            twin = trial.twin()
            turns: list[Turn] = []
            with Generators(trial.slot.game):  # the two may share some
                while twin.views and len(turns) < steps // 4:
                    turns.append(twin.step(twin.random_actions()))
            if _first_difference(trial, turns) is not None or trial.views != twin.views:
                return Verdict(False, "a copy and the original went differently on the same moves"), 0
        except Exception as error:
            cause = str(error).strip().splitlines()[0][:80] if str(error) else "no reason"
            return Verdict(False, f"a copy failed ({cause})"), 0
    return Verdict(True, "copies played on as the original did, and left it undisturbed"), cost


def find_hidden_moves(trial: Trial, episodes: Sequence[Episode], steps: int, copy_cost: int | None) -> Verdict:
    """All along several games, play another move from the same position, and see whether the others can tell."""
    told, games = 0, 0
    hidden, spent = _search_wide_choices(trial, episodes[0], steps // 4)
    if hidden:
        return hidden
    for episode in itertools.islice(itertools.cycle(episodes), MOST_REPLAYS):
        turns, games = episode.turns, games + 1
        copying = copy_cost is not None and 2 * copy_cost < len(turns)
        branch_cost = copy_cost if copying and copy_cost else len(turns) // 2
        stride = -(-(3 + branch_cost) * len(turns) // (steps // 3))  # so that at least three games fit
        chosen = {games % min(len(turns), 4), *range(trial.rng.integers(stride), len(turns), stride)}
        at = len(turns)  # how far the trial has come along this episode
        for number in sorted(chosen):
            if at > number:
                trial.reset(episode.seed)
                at, spent = 0, spent + 1
            for turn in turns[at : number + 1]:
                if trial.views != turn.views:
                    return Verdict(False, "it cannot be tested, since a game did not repeat under its own seed")
                if at < number:
                    trial.step(turn.actions)
                    at, spent = at + 1, spent + 1
            if (other := _another_move(trial, turns[number].actions)) is None:
                continue
            blind, seen, length = _compare(trial.twin() if copying else trial, episode, number, other)
            spent, told = spent + length, told + seen
            if copying:
                spent += branch_cost
            else:
                at = len(turns)  # the trial has left the episode
            if blind is not None:
                return _hidden_from(trial, blind, episode, number)
            if spent >= steps:
                break
        if spent >= steps:
            break
    if told < FEWEST_TELLING_MOVES:
        return Verdict(False, "play gave too little evidence, and hidden is the safer guess")
    return Verdict(True, f"in {told} positions of {games} games, another move looked different to the other seats")


def _search_wide_choices(trial: Trial, episode: Episode, steps: int) -> tuple[Verdict | None, int]:
    """A move may be half open, as when a piece is placed face down, and then few pairs of moves look alike.

    So try many at once wherever new moves become legal. Returns a verdict if one was hidden, and the moves played.
    """
    if not trial.layout.discrete:
        return None, 0

    def replay_until(number: int) -> list[Turn]:
        trial.reset(episode.seed)
        return [trial.step(turn.actions) for turn in episode.turns[:number]]

    def play_from(number: int, action: int) -> Episode:
        return Episode(episode.seed, [*replay_until(number), trial.step(np.array([[action]]))])

    choices, known = {}, np.zeros(trial.arrays.mask.shape[1:], bool)  # [seat, action]
    trial.reset(episode.seed)
    for number, turn in enumerate(episode.turns[: steps // 4]):
        if trial.views != turn.views:
            return None, number
        mover, legal = next(iter(turn.views)), trial.masks[0]
        if len(turn.views) == 1 and (legal & ~known[mover]).sum() > 3:
            choices[number] = trial.rng.permutation(np.flatnonzero(legal))[:WIDEST_SEARCH].tolist()
        known[mover] |= legal
        trial.step(turn.actions)

    spent = min(len(episode.turns), steps // 4)
    for number, actions in choices.items():
        looks: dict[tuple, int] = {}
        for action in actions if spent + len(actions) * (number + 2) < steps else ():
            play_from(number, action)
            spent += number + 2
            alike = looks.setdefault(tuple(trial.views.items()), action)
            for _ in range(CONTINUATIONS if trial.views and alike != action else 0):
                if spent > steps:
                    return None, spent
                line = play_from(number, alike)
                while trial.views and len(line.turns) < 2 * len(episode.turns):
                    line.turns.append(trial.step(trial.random_actions()))
                replay_until(number)
                blind, _, length = _compare(trial, line, number, np.array([[action]]))
                spent += len(line.turns) + number + length
                if blind is not None:
                    return _hidden_from(trial, blind, line, number), spent
    return None, spent


def _hidden_from(trial: Trial, blind: int, episode: Episode, number: int) -> Verdict:
    seats, mover = trial.slot.game.seats, next(iter(episode.turns[number].views))
    why = f"{seats[blind]} cannot tell two of {seats[mover]}'s choices at move {number + 1} apart"
    return Verdict(False, why, disproves=True)


def _another_move(trial: Trial, played: np.ndarray) -> np.ndarray | None:
    if len(played) > 1 or (trial.layout.discrete and trial.masks.sum() < 2):
        return None
    for _ in range(10):
        if ((actions := trial.random_actions()) != played).any():
            return actions
    return None


def _compare(trial: Trial, episode: Episode, number: int, actions: np.ndarray) -> tuple[int | None, bool, int]:
    """Play `actions` in place of one move, and then the episode's own. Returns a seat from which the change was hidden,
    whether any seat saw it, and the moves played.

    Two moves may come to the same thing. So a move is hidden only if a seat sees no difference and one shows later.
    """
    aware, blind, seen = set(episode.turns[number].views), None, False
    trial.step(actions)
    length = 1
    for turn in episode.turns[number + 1 :]:
        if blind is not None and trial.views != turn.views:
            return blind, seen, length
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
        length += 1
        if blind is not None and not outcome.went_like(turn):
            return blind, seen, length
    return None, seen, length
