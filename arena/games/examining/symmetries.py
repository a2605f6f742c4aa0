"""Finding a game's symmetries. None is used until play confirms it."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from math import isqrt
from typing import Any, NamedTuple

import numpy as np

from arena.common.user_code import their_traceback
from arena.errors import UserError
from arena.games.examining.survey import Survey
from arena.games.examining.trial import Episode, Trial
from arena.games.layout import Layout
from arena.games.symmetries import Symmetry, combinations_of, key_of
from arena.games.traits import BY_METADATA, Reading

ENOUGH_MOVES = 250
MOST_STARTS, FEWEST_IMAGES = 200, 3
SAMPLED_MOVES, LONGEST_SAMPLE, MOST_COMPARED = 10_000, 80, 400  # the last is of a row's numbers
MIXES = 32  # random sums of a row's numbers
BEYOND_LUCK = 6.5  # standard errors: luck gives that less than once in a thousand, among all the pairs compared
TURNS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "a quarter turn": np.rot90,
    "a flip from left to right": np.fliplr,
    "a flip from top to bottom": np.flipud,
    "a flip about one diagonal": lambda grid: grid.swapaxes(0, 1),
    "a flip about the other diagonal": lambda grid: np.rot90(grid, 2).swapaxes(0, 1),
    "a half turn": lambda grid: np.rot90(grid, 2),
}
USAGE = "Each symmetry is a pair: a function that rearranges the observed array, and a list or function of actions."
UNEVEN = (
    "Its {} is left out: random games that are rearranged by it do not look like real ones. Check that it moves each "
    "action with the entries that the action names, and that the rules and the deal treat those alike."
)


class _Seen(NamedTuple):
    """One step of a game that was played."""

    movers: list[int]
    obs: np.ndarray  # [mover, entry]
    masks: np.ndarray

    def through(self, symmetry: Symmetry) -> "_Seen":
        return _Seen(self.movers, self.obs[:, symmetry.cells], self.masks[:, symmetry.actions])

    def equals(self, other: "_Seen") -> bool:
        return self.movers == other.movers and all(map(np.array_equal, self[1:], other[1:]))


_Games = list[tuple[Episode, list[_Seen]]]


def find_symmetries(survey: Survey, readings: dict[str, Reading]) -> list[Symmetry]:
    """Those that the game declares, or else those of a board's turns and flips that hold. It adds `symmetric`."""
    layout, declared = survey.trial.layout, survey.game.traits.get("symmetries")
    alike = all(parts == layout.parts[0] for parts in layout.parts) and not survey.pictures
    if not survey.repeats:
        why = "a game that does not repeat cannot be checked"
    elif alike and layout.discrete and (survey.game.turn_based or (declared and _main_array(layout) is not None)):
        chance = bool(readings["chance"].value)
        readings["symmetric"], found = _confirmed(survey.trial, survey.settled_episodes, declared, chance)
        return found
    elif declared:
        why = "those that it declares are not used, as that needs Discrete actions and seats that see a Box alike"
    else:
        why = "it is no turn-based board game"
    if declared or "symmetric" in readings:
        readings["symmetric"] = Reading(False, why)
    return []


def _confirmed(
    trial: Trial, episodes: Sequence[Episode], declared: Any, chance: bool
) -> tuple[Reading, list[Symmetry]]:
    layout, turn_based = trial.layout, trial.slot.game.turn_based
    candidates = list(_declared(layout, declared) if declared else _of_a_board(layout))
    games = _record(trial, episodes, ENOUGH_MOVES) if candidates else []
    kept: dict[str, Symmetry] = {}
    unchecked, by_odds = [], False
    sample = cache(lambda: _sample(trial))
    for name, symmetry in candidates:
        if key_of(symmetry) in combinations_of(list(kept.values())):
            continue
        move = _departs(trial, games, symmetry)
        if move == 0 and not turn_based:
            move = _departs_from_other_starts(trial, games, symmetry)
        if move is not None and declared and chance:  # a seed deals the same tiles to the same places, unexchanged
            if _keeps_the_odds(sample(), symmetry):
                move, by_odds = None, True
            elif not move:
                trial.slot.game.notes.add(UNEVEN.format(name))
        if move is None:
            kept[name] = symmetry
        elif declared and move:
            raise UserError(
                f"The game does not keep to its {name}: played through it, a game went otherwise after move {move}. "
                "Mend it, or pass --symmetric false."
            )
        elif declared:
            unchecked.append(name)
    why = "random play is not as likely to go through" if chance else "play cannot check what changes a fixed start:"
    left_out = f"; left out, as {why} {', '.join(unchecked)}" * bool(unchecked)
    if not kept:
        why = "no turn or flip of its board plays the same" if candidates else "it declares none, and shows no board"
        return Reading(False, left_out[2:] or why), []
    count = len(combinations_of(list(kept.values())))
    how = "were as likely" if by_odds else "went alike"
    why = f"{count} forms of each position, since games {how} through {' and '.join(kept)}{left_out}"
    return Reading(True, why + f"; {BY_METADATA}" * bool(declared)), list(kept.values())


def find_departure(trial: Trial, episodes: Sequence[Episode], symmetries: Sequence[Symmetry]) -> str:
    """How one of these games went otherwise through a symmetry that had seemed to hold; or nothing."""
    games = _record(trial, episodes, sum(len(episode.turns) for episode in episodes))
    moves = filter(None, (_departs(trial, games, symmetry) for symmetry in symmetries))
    return next((f"a game went otherwise after move {move} when it was turned or flipped" for move in moves), "")


def _main_array(layout: Layout) -> np.ndarray | None:
    """The observation's grid or else its largest array, in its own shape, holding each number's place in a row."""
    parts = layout.parts[0]
    if layout.grid_shape:
        return layout.raw_observation(np.arange(layout.grid_size))
    index = int(np.argmax([part["size"] for part in parts]))
    first = sum(part["size"] for part in parts[:index])
    return first + np.arange(parts[index]["size"]).reshape(parts[index]["shape"]) if "low" in parts[index] else None


def _moved(size: int, places: np.ndarray, turned: np.ndarray) -> np.ndarray:
    order = np.arange(size)
    order[places] = turned
    return order


def _rearranged(layout: Layout, turn: Callable[[Any], Any]) -> tuple[np.ndarray, np.ndarray]:
    """Places in a row, before and after. A function that asks for entries by name gets all of a Dict's arrays."""
    places, parts = np.asarray(_main_array(layout)), layout.parts[0]
    try:
        return places, np.asarray(turn(places.copy()))
    except (IndexError, TypeError, AttributeError):
        if len(parts) == 1:
            raise
    rows = np.split(np.arange(layout.observation_size), np.cumsum([part["size"] for part in parts])[:-1])
    arrays = {p["path"][-1]: row.reshape(p["shape"]) for p, row in zip(parts, rows, strict=True) if "low" in p}
    arrays |= {parts[0]["path"][-1]: places} if layout.grid_shape else {}
    turned = arrays | dict(turn({name: array.copy() for name, array in arrays.items()}))
    return np.hstack([*map(np.ravel, arrays.values())]), np.hstack([*map(np.ravel, turned.values())])


def _declared(layout: Layout, declared: Any) -> Iterator[tuple[str, Symmetry]]:
    start = layout.actions[0]["starts"][0]
    if _main_array(layout) is None or not isinstance(declared, list | tuple):
        raise UserError(f"`symmetries` must be a list, for a game whose observation has a Box. {USAGE}")
    for number, pair in enumerate(declared, 1):
        name = f"symmetry {number}"
        try:
            turn, moves = pair
            places, turned = _rearranged(layout, turn)
            actions = np.array([moves(start + n) for n in range(layout.choices)] if callable(moves) else moves) - start
        except Exception as error:
            raise UserError(f"The game's {name} failed. {USAGE}\n{their_traceback(error)}") from None
        if turned.shape != places.shape or sorted(turned.flat) != sorted(places.flat):
            raise UserError(f"The game's {name} must only rearrange an array of shape {places.shape}.")
        if sorted(actions.flat) != list(range(layout.choices)):
            raise UserError(f"The game's {name} must send the {layout.choices} actions to each other, one to one.")
        yield name, Symmetry(_moved(layout.observation_size, places, turned), actions.argsort(None))


def boards_in(layout: Layout) -> list[np.ndarray]:
    """The ways to read an observation as a board: each gives places in a row, by [row, column, plane]."""
    if layout.kind == "board":
        return [np.arange(layout.grid_size).reshape(layout.grid_shape)]
    places, side = _main_array(layout) if layout.kind == "vector" else None, isqrt(layout.choices)
    if places is None or side < 3 or layout.choices > side**2 + 2 or places.size < side**2:
        return []
    places = places.ravel()[: places.size // side**2 * side**2]
    return [places.reshape(-1, side, side).transpose(1, 2, 0), places.reshape(side, side, -1)]


def actions_on(board: np.ndarray, choices: int) -> list[np.ndarray]:
    """The ways in which actions may stand for its cells or columns, by [row, column]. A pass or two may follow."""
    height, width = board.shape[:2]
    cells = np.arange(height * width)
    if 0 <= choices - len(cells) <= 2:
        return [cells.reshape(height, width), cells.reshape(width, height).T]
    return [np.arange(width)[None]] if choices == width else []


def _of_a_board(layout: Layout) -> Iterator[tuple[str, Symmetry]]:
    for board in boards_in(layout):
        for actions in actions_on(board, layout.choices):
            for name, turn in TURNS.items():
                if turn(board).shape == board.shape and turn(actions).shape == actions.shape:
                    cells = _moved(layout.observation_size, board, turn(board))
                    yield name, Symmetry(cells, _moved(layout.choices, actions, turn(actions)))
        numbers = np.arange(count := board[..., 0].size).reshape(board.shape[:2])
        for name, turn in TURNS.items() if 0 <= layout.choices - count**2 <= 2 else ():  # from one cell to another
            if turn(board).shape == board.shape:
                moves = np.add.outer(count * turn(numbers).ravel(), turn(numbers).ravel()).ravel()
                cells = _moved(layout.observation_size, board, turn(board))
                yield name, Symmetry(cells, _moved(layout.choices, np.arange(count**2), moves))


def _look(trial: Trial) -> _Seen:
    movers = list(trial.views)
    return _Seen(movers, trial.arrays.obs[0, movers], trial.masks)


def _record(trial: Trial, episodes: Sequence[Episode], enough: int) -> _Games:
    """Games to their ends, if that is affordable: a board can look symmetric while its goals are not."""
    games: _Games = []
    moves = 0
    for episode in episodes:
        trial.reset(episode.seed)
        games.append((episode, []))
        for turn in episode.turns[: 2 * ENOUGH_MOVES]:
            games[-1][1].append(_look(trial))
            trial.step(turn.actions)
        if (moves := moves + len(episode.turns)) >= enough:
            break
    return games


def _departs(trial: Trial, games: _Games, symmetry: Symmetry) -> int | None:
    """The number of moves after which a game that is played through the symmetry first goes otherwise."""
    if not all(np.array_equal(line[0].through(symmetry).obs, line[0].obs) for _, line in games):
        return 0
    moves = (_replay(trial, episode.seed, episode, line, symmetry) for episode, line in games)
    return next((move for move in moves if move is not None), None)


def _departs_from_other_starts(trial: Trial, games: _Games, symmetry: Symmetry) -> int | None:
    """Where starts vary, another seed may give a start's image. Its later chance differs, so a miss proves nothing."""
    images, moves = [line[0].through(symmetry) for _, line in games], {}
    for seed in range(MOST_STARTS):
        trial.reset(seed)
        start = _look(trial)
        for index, image in enumerate(images):
            if index not in moves and start.equals(image):
                moves[index] = _replay(trial, seed, *games[index], symmetry)
    return None if len(moves) >= FEWEST_IMAGES and all(move is None for move in moves.values()) else 0


def _sample(trial: Trial) -> list[list[np.ndarray]]:
    """Many random games: for each decision the observation, the mask, the action as flags, and the mover's pay."""
    games: list[list[np.ndarray]] = []
    rng, moves = np.random.default_rng(0), 0
    while moves < SAMPLED_MOVES and len(games) < SAMPLED_MOVES // 10:
        trial.reset(len(games))
        steps: list[tuple[Any, ...]] = []
        returns = np.zeros(len(trial.layout.parts))
        while trial.views and len(steps) < LONGEST_SAMPLE:
            seen = _look(trial)
            turn = trial.step(trial.layout.random_actions(seen.masks, rng))
            steps.append((*seen, turn.actions == np.arange(trial.layout.choices), turn.rewards[seen.movers]))
            returns = returns + turn.rewards
        movers, obs, masks, actions, rewards = map(np.concatenate, zip(*steps, strict=True))
        pay = np.c_[rewards, returns[movers], np.ones(len(obs))]
        games.append([obs.astype(np.float32), masks, actions, pay.astype(np.float32)])
        moves += len(steps)
    return games


def _keeps_the_odds(games: list[list[np.ndarray]], symmetry: Symmetry) -> bool:
    """Whether random games look the same through the symmetry, in how moves and pay go with entries and their changes.

    Under a true symmetry, each such sum over a game has the same mean either way. A slip gives many a steady gap.
    """
    rng = np.random.default_rng(0)
    entries, moves = (np.sort(rng.permutation(len(order))[:MOST_COMPARED]) for order in symmetry)
    before, after = rng.standard_normal((2, len(entries), MIXES), np.float32)

    def sums(game: list[np.ndarray], entries: np.ndarray, moves: np.ndarray) -> np.ndarray:
        obs, masks, actions, pay = game[0][:, entries], game[1][:, moves], game[2][:, moves], game[3]
        changes = np.diff(obs, axis=0, append=obs[-1:])
        # Where a piece may stand anywhere, only what it left and what it reached, taken together, show how it moves.
        later = [np.roll(obs, -gap, 0) * (np.arange(len(obs)) < len(obs) - gap)[:, None] for gap in (1, 2)]
        steps = [(obs @ before) * ((own - obs) @ after) for own in later]
        return (
            np.c_[masks, actions, pay].astype(np.float32).T @ np.c_[obs, obs == 0, changes, changes != 0, pay, *steps]
        )

    total = squares = 0.0
    for game in games:
        gap = sums(game, entries, moves) - sums(game, symmetry.cells[entries], symmetry.actions[moves])
        total, squares = total + gap, squares + gap**2
    return bool(np.all(np.abs(total) <= BEYOND_LUCK * np.sqrt(squares) + 1e-3))


def _replay(trial: Trial, seed: int, episode: Episode, line: list[_Seen], symmetry: Symmetry) -> int | None:
    trial.reset(seed)
    for number, (turn, seen) in enumerate(zip(episode.turns, line, strict=False)):
        if not (trial.views and _look(trial).equals(seen.through(symmetry))):
            return number
        if not trial.step(symmetry.actions.argsort()[turn.actions]).went_like(turn):
            return number + 1
    return None
