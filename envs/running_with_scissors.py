"""Two seats walk a grid, collect rocks, papers and scissors, and play them against each other.

. . . . . . . . .     Actions: 0 waits, 1 to 4 go up, down, left and right, and 5 tags.
. R R . . . P P .     A seat sees the 5×5 cells around it, its own place and inventory, and the time.
. R R . . . P P .     From step 20 on, it can tag the other wherever it sees it. Their inventories, each as shares that
. . . . . . . . .     add up to 1, then meet in the matrix of rock-paper-scissors. An empty hand loses to any other.
. . . . . . . . .     After 40 steps without a tag, nobody is paid.
. . . . . . . . .
. . . . S S . . .     Inventories are hidden, but what is missing from the ground shows what the other took.
. . . . S S . . .     The scripted players bot:rock, bot:paper and bot:scissors each collect one kind, and then hunt.
. . . . . . . . .     The game follows the one in Vezhnevets et al. (2020), on a smaller map.
"""

from functools import cache, partial

import numpy as np
from gymnasium import spaces
from scipy.sparse.csgraph import shortest_path

from arena.games import rules
from arena.games.drawing import Canvas
from arena.games.rules import Rules, State, implements, random_below

KINDS = "rock", "paper", "scissors"
SIDE, SIGHT, FIRST_TAG, LAST_STEP = 9, 2, 20, 40
WINDOW, OTHER, TAG, BARE = 2 * SIGHT + 1, 3, 5, -1  # the window's planes are the three kinds, then the other seat
PATCHES = np.array([(1, 1), (1, 6), (6, 4)])  # the top left cell of each kind's four
ROUND = np.array([(3, 3), (3, 5), (5, 6), (5, 2)])  # where scripted players look for their rival
MOVES = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1), (0, 0)])
# Where the rest begins in an observation, after the window. The row and the column are one-hot.
INVENTORY = 4 * WINDOW**2
ROW, COLUMN, TIME = INVENTORY + 3, INVENTORY + 3 + SIDE, INVENTORY + 3 + 2 * SIDE
STATE = rules.state_type(
    __file__,
    [
        ("returns", np.float32, (2,)),
        ("ground", np.int8, (SIDE, SIDE)),
        ("places", np.int8, (2, 2)),
        ("inventories", np.int8, (2, 3)),
        ("time", np.int8),
    ],
)


@implements(rules.start, STATE)
def start(state: State) -> None:
    state.ground[:], state.inventories[:], state.time = BARE, 0, 0
    for kind in range(3):
        row, column = PATCHES[kind]
        state.ground[row : row + 2, column : column + 2] = kind
    for seat in range(2):
        row, column = PATCHES[0]
        while state.ground[row, column] != BARE:
            row, column = random_below(state, SIDE), random_below(state, SIDE)
        state.places[seat, 0], state.places[seat, 1] = row, column


@implements(rules.play, STATE)
def play(state: State, action: np.ndarray) -> None:
    places, ours, theirs = state.places, state.inventories[0], state.inventories[1]
    in_sight = max(abs(places[0, 0] - places[1, 0]), abs(places[0, 1] - places[1, 1])) <= SIGHT
    if in_sight and state.time >= FIRST_TAG and (action[0] == TAG or action[1] == TAG):
        lead = 0.0
        for kind in range(3):  # each kind beats the one before it
            lead += ours[kind] * (theirs[(kind + 2) % 3] - theirs[(kind + 1) % 3])
        pairs = ours.sum() * theirs.sum()
        paid = lead / pairs if pairs else np.sign(ours.sum() - theirs.sum())
        state.returns[0], state.returns[1], state.over = paid, -paid, True
        return
    first = random_below(state, 2)  # who gets a thing that both step on
    for seat in (first, 1 - first):
        for axis in range(2):
            places[seat, axis] = min(max(places[seat, axis] + MOVES[action[seat], axis], 0), SIDE - 1)
        kind = state.ground[places[seat, 0], places[seat, 1]]
        if kind != BARE:
            state.inventories[seat, kind] += 1
            state.ground[places[seat, 0], places[seat, 1]] = BARE
    state.time += 1
    state.over = state.time == LAST_STEP


@implements(rules.observe, STATE)
def observe(state: State, seat: int, out: np.ndarray) -> None:
    top, left = state.places[seat, 0] - SIGHT, state.places[seat, 1] - SIGHT
    for row in range(max(top, 0), min(top + WINDOW, SIDE)):
        for column in range(max(left, 0), min(left + WINDOW, SIDE)):
            cell = 4 * ((row - top) * WINDOW + column - left)
            if state.ground[row, column] != BARE:
                out[cell + state.ground[row, column]] = 1
            out[cell + OTHER] = row == state.places[1 - seat, 0] and column == state.places[1 - seat, 1]
    for kind in range(3):
        out[INVENTORY + kind] = state.inventories[seat, kind] / 4
    out[ROW + state.places[seat, 0]] = out[COLUMN + state.places[seat, 1]] = 1
    out[TIME], out[TIME + 1] = state.time / LAST_STEP, state.time >= FIRST_TAG


@cache
def distances(kind: int) -> np.ndarray:
    """[cell, cell]: the steps between them that tread on no other kind's patch. Cells are numbered row by row."""
    cells = np.argwhere(np.ones((SIDE, SIDE)))
    on_patch = np.isin(cells[:, None] - PATCHES, (0, 1)).min(2)  # [cell, kind]
    foreign = np.delete(on_patch, kind, 1).max(1)
    neighbours = np.abs(cells[:, None] - cells).sum(2) == 1
    return shortest_path(neighbours & ~foreign & ~foreign[:, None], unweighted=True)


def collector(kind: int, obs: np.ndarray) -> np.ndarray:
    """A scripted player. It takes all that it can of one kind and no other, then goes round to find its rival."""
    window = obs[:, :INVENTORY].reshape(-1, WINDOW**2, 4) > 0
    offsets = np.argwhere(np.ones((WINDOW, WINDOW))) - SIGHT
    place = np.stack([obs[:, ROW:COLUMN].argmax(1), obs[:, COLUMN:TIME].argmax(1)], 1)
    time = np.rint(obs[:, TIME] * LAST_STEP).astype(int)

    searching = (obs[:, INVENTORY + kind] == 0) & (time < FIRST_TAG)
    goal = np.where(searching[:, None], PATCHES[kind], ROUND[time // 4 % len(ROUND)])
    nearest = np.where(window[..., kind], np.abs(offsets).sum(1), np.inf).argmin(1)
    goal = np.where(window[..., kind].any(1, keepdims=True), place + offsets[nearest], goal)
    reached = (place[:, None] + MOVES[:TAG]).clip(0, SIDE - 1)  # [row, move, axis]
    move = distances(kind)[reached @ [SIDE, 1], goal[:, None] @ [SIDE, 1]].argmin(1)
    return np.where(window[..., OTHER].any(1) & (time >= FIRST_TAG), TAG, move)


def draw(state: State) -> np.ndarray:
    canvas, colours = Canvas(24 * SIDE, 24 * SIDE, "#20242c"), ("#9aa3ad", "#f2ead3", "#e4572e")
    for (row, column), kind in np.ndenumerate(state["ground"]):
        if kind != BARE:
            canvas.disc(24 * column + 12, 24 * row + 12, 6, colours[kind])
    for seat, (row, column) in enumerate(state["places"].tolist()):
        canvas.disc(24 * column + 12, 24 * row + 12, 11 - 2 * seat, ("#ffc914", "#17bebb")[seat])
    return canvas.pixels()


def make() -> Rules:
    return Rules(
        blank=np.zeros(1, STATE),
        seats=["player_0", "player_1"],
        observation_space=spaces.Box(0, 1, (TIME + 2,), np.float32),
        num_actions=len(MOVES),
        turn_based=False,
        draw=draw,
        traits={
            "competitive": True,
            "perfect_information": False,
            "stakes_vary": True,
            "chance": True,
            "forgets": True,
        },
        action_names=["wait", "up", "down", "left", "right", "tag"],
        bots={name: partial(collector, kind) for kind, name in enumerate(KINDS)},
    )
