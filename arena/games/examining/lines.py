"""Whether a board is played along its rows, columns and diagonals, further than a network's windows can see."""

import numpy as np

from arena.games.examining.trial import Trial

SIDES = range(6, 11)  # a window sees most of a shorter line, and longer ones are too many
GAMES, FEWEST_WINS, LONG_ROW = 10, 6, 5
STEPS = (0, 1), (1, 0), (1, 1), (1, -1)


def plays_along_lines(trial: Trial) -> bool:
    """Each move names a cell. Either it changes cells far along its lines, or games are won by a long row."""
    layout = trial.layout
    if not (layout.kind == "board" and layout.discrete and trial.slot.game.turn_based):
        return False
    height, width, _ = layout.grid_shape
    if not (height in SIDES and width in SIDES and layout.choices - height * width in (0, 1)):  # one may pass
        return False
    offsets, rows, moves = [np.zeros((0, 2), int)], [], 0
    for seed in range(GAMES):
        trial.reset(seed)
        for _ in range(2 * height * width):
            if not trial.views:
                break
            before, turn = _kinds(trial), trial.step(trial.random_actions())
            cell, moves = divmod(int(turn.actions[0, 0]), width), moves + 1
            if cell[0] < height and trial.views:
                offsets.append(np.abs(_changed(before, _kinds(trial)) - cell))
            elif cell[0] < height and turn.rewards.any():
                rows.append(_longest_row(before, cell))
    near, far = np.sort(np.concatenate(offsets), 1).T
    on_lines = (near == 0) | (near == far)
    reaches = (far > 1).sum() > moves / 10 and on_lines[far > 1].mean() > 0.85
    return bool(reaches or (len(rows) >= FEWEST_WINS and min(rows) >= LONG_ROW))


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
