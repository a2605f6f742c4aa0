"""Whether a board is played along its rows, columns and diagonals, further than a network's windows can see."""

import numpy as np

from arena.errors import UserError
from arena.games.examining.trial import Trial
from arena.games.traits import BY_METADATA, Reading, read_truth

SIDES = range(6, 11)  # a window sees most of a shorter line, and longer ones are too many
GAMES, FEWEST_WINS, LONG_ROW = 10, 6, 5
STEPS = (0, 1), (1, 0), (1, 1), (1, -1)


def judge_lines(trial: Trial) -> dict[str, Reading]:
    """What the game declares, or else what play shows. Nothing, unless each move names a cell of a middling board."""
    layout, game = trial.layout, trial.slot.game
    if "lines" in game.traits:
        if (declared := read_truth("lines", game.traits["lines"])) and layout.kind != "board":
            raise UserError("metadata['lines'] is true, but the observation is not a board. Drop it.")
        return {"lines": Reading(declared, BY_METADATA)}
    if not (layout.kind == "board" and layout.discrete and game.turn_based):
        return {}
    height, width, _ = layout.grid_shape
    if not (height in SIDES and width in SIDES and layout.choices - height * width in (0, 1)):  # one may pass
        return {}
    return {"lines": _by_play(trial, height, width)}


def _by_play(trial: Trial, height: int, width: int) -> Reading:
    offsets, rows, moves = [np.zeros((0, 2), int)], [], 0
    for seed in range(GAMES):
        trial.reset(seed)
        board = _kinds(trial)
        for turn in trial.random_turns(2 * height * width):
            before, board = board, _kinds(trial) if trial.views else board
            cell, moves = divmod(int(turn.actions[0, 0]), width), moves + 1
            if cell[0] < height and trial.views:
                offsets.append(np.abs(_changed(before, board) - cell))
            elif cell[0] < height and turn.rewards.any():
                rows.append(_longest_row(before, cell))
    near, far = np.sort(np.concatenate(offsets), 1).T
    on_lines = (near == 0) | (near == far)
    if (far > 1).sum() > moves / 10 and on_lines[far > 1].mean() > 0.85:
        return Reading(True, "moves change cells far along their rows, columns and diagonals")
    if len(rows) >= FEWEST_WINS and min(rows) >= LONG_ROW:
        return Reading(True, f"each of {len(rows)} wins completed a row of {LONG_ROW} or more")
    return Reading(False, f"in {GAMES} games, moves did not reach far along lines, and wins needed no long row")


def _kinds(trial: Trial) -> np.ndarray:
    """[row, column]: equal numbers for the cells that look alike to the mover."""
    layout, (mover,) = trial.layout, trial.views
    cells = trial.arrays.obs[0, mover, : layout.grid_size].reshape(-1, layout.grid_shape[2])
    return np.unique(cells, axis=0, return_inverse=True)[1].reshape(layout.grid_shape[:2])


def _changed(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The next mover may see all the colours exchanged, so these are the cells that went unlike most of their kind."""
    counts = np.zeros((before.max() + 1, after.max() + 1), int)
    np.add.at(counts, (before, after), 1)
    return np.argwhere(after != counts.argmax(1)[before])


def _longest_row(kinds: np.ndarray, cell: tuple[int, int]) -> int:
    """Of like pieces, that a piece on this cell would complete."""
    places = {place: kind for place, kind in np.ndenumerate(kinds) if kind != kinds[cell]}

    def run(kind: int, down: int, right: int) -> int:
        length = 1
        while places.get((cell[0] + length * down, cell[1] + length * right)) == kind:
            length += 1
        return length - 1

    totals = [run(kind, *step) + run(kind, -step[0], -step[1]) for kind in set(places.values()) for step in STEPS]
    return 1 + max(totals, default=0)
