"""Connect Four on bitboards, with PettingZoo's observations, masks and rewards.

A stone is one bit. The spare bit above each column keeps lines from wrapping round:

     5 12 19 26 33 40 47
     4 11 18 25 32 39 46
     3 10 17 24 31 38 45
     2  9 16 23 30 37 44
     1  8 15 22 29 36 43
     0  7 14 21 28 35 42
"""

import numpy as np
from gymnasium import spaces

from arena.games import rules
from arena.games.drawing import Canvas
from arena.games.rules import NOBODY, Rules, State, implements

ROWS, COLUMNS, STRIDE = 6, 7, 7
FULL = sum(((1 << ROWS) - 1) << STRIDE * column for column in range(COLUMNS))
STATE = rules.state_type(__file__, [("mine", np.int64), ("taken", np.int64)])  # `mine` are the mover's stones
BITS = 1 << (ROWS - 1 - np.arange(ROWS)[:, None] + STRIDE * np.arange(COLUMNS))  # [row from the top, column]


@implements(rules.start, STATE)
def start(state: State) -> None:
    state.mine = state.taken = state.mover = 0
    state.over, state.winner = False, NOBODY


@implements(rules.play, STATE)
def play(state: State, action: int) -> None:
    theirs = state.mine ^ state.taken
    state.taken |= state.taken + (1 << STRIDE * action)
    stones = theirs ^ state.taken
    lines = 0
    for shift in (1, STRIDE - 1, STRIDE, STRIDE + 1):
        pairs = stones & (stones >> shift)
        lines |= pairs & (pairs >> 2 * shift)
    if lines:
        state.winner = state.mover
    state.over = lines != 0 or state.taken == FULL
    state.mine = theirs
    state.mover = 1 - state.mover


@implements(rules.legal, STATE)
def legal(state: State) -> int:
    bits = 0
    for column in range(COLUMNS):
        bits |= (~state.taken >> (STRIDE * column + ROWS - 1) & 1) << column
    return bits


@implements(rules.observe, STATE)
def observe(state: State, seat: int, out: np.ndarray) -> None:
    own = state.mine if seat == state.mover else state.mine ^ state.taken
    other = own ^ state.taken
    out[2 * ROWS * COLUMNS - 1] = 0  # once the last index has been checked, the compiler drops the other checks
    for row in range(ROWS):
        for column in range(COLUMNS):
            bit, cell = STRIDE * column + ROWS - 1 - row, 2 * (row * COLUMNS + column)
            out[cell] = own >> bit & 1
            out[cell + 1] = other >> bit & 1


def rebuild(observation: np.ndarray) -> np.ndarray:
    board = observation.reshape(ROWS, COLUMNS, 2).astype(bool)
    state = np.zeros(1, STATE)
    state["mine"], state["taken"] = BITS[board[..., 0]].sum(), BITS[board.any(2)].sum()
    state["mover"], state["winner"] = board.sum() % 2, NOBODY
    return state


def symmetry(obs: np.ndarray, by_action: list[np.ndarray], rng: np.random.Generator) -> tuple[np.ndarray, list]:
    flip = rng.random((len(obs), 1)) < 0.5
    mirrored = obs.reshape(-1, ROWS, COLUMNS, 2)[:, :, ::-1].reshape(obs.shape)
    return np.where(flip, mirrored, obs), [np.where(flip, array[:, ::-1], array) for array in by_action]


def owners(state: State) -> np.ndarray:
    """[row, column]: 0 if empty, else the seat plus 1."""
    seat = np.where(BITS & state["mine"], state["mover"], 1 - state["mover"])
    return np.where(BITS & state["taken"], seat + 1, 0)


def show(state: State) -> str:
    rows = [" ".join(".XO"[owner] for owner in row) for row in owners(state)]
    turn = [] if state["over"] else [f"{'XO'[state['mover']]} to move"]
    return "\n".join([*rows, "1 2 3 4 5 6 7", *turn])


def draw(state: State) -> np.ndarray:
    canvas = Canvas(40 * COLUMNS, 40 * ROWS, "#1f4e9c")
    for (row, column), owner in np.ndenumerate(owners(state)):
        canvas.disc(40 * column + 20, 40 * row + 20, 16, ("#f4f4f4", "#d7301f", "#fdc328")[owner])
    return canvas.pixels()


def make() -> Rules:
    return Rules(
        blank=np.zeros(1, STATE),
        seats=["player_0", "player_1"],
        observation_space=spaces.Box(0, 1, (ROWS, COLUMNS, 2), np.int8),
        num_actions=COLUMNS,
        teams=[0, 1],
        turn_based=True,
        typical_length=21,
        traits={"starts_alike": True, "seat_matters": True, "mirrored": True},
        draw=draw,
        show=show,
        action_names=list("1234567"),
        rebuild=rebuild,
        symmetry=symmetry,
    )
