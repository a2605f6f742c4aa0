"""Othello on bitboards, with OpenSpiel's seats, actions and observation. Cell 8 × row + column is that bit and action.

Action 64 passes, and is legal only when nothing else is.
"""

import numpy as np
from gymnasium import spaces
from numba import njit

from arena.games import rules
from arena.games.drawing import Canvas
from arena.games.rules import NOBODY, Rules, State, count_bits, implements

PASS = 64
STATE = rules.state_type(__file__, [("mine", np.int64), ("theirs", np.int64), ("moves", np.int64)])  # the mover's
INNER = 0x7E7E7E7E7E7E7E7E  # no line that crosses columns has a disc to turn in the first or last
BELOW_SIGN = 2**63 - 1  # a shift to the right would copy the sign bit
LINES = ((1, INNER), (7, INNER), (8, -1), (9, INNER))  # the step along each, and the discs that it may turn
BITS = (1 << np.arange(64)).reshape(8, 8)


@njit(cache=True)
def shifted(bits: int, step: int) -> int:
    return bits << step if step > 0 else (bits >> 1 & BELOW_SIGN) >> (-step - 1)


@njit(cache=True)
def run_of(start: int, discs: int, step: int) -> int:
    """The discs that follow on from `start` without a gap."""
    run = shifted(start, step) & discs
    for _ in range(5):
        run |= shifted(run, step) & discs
    return run


@njit(cache=True)
def moves_of(mine: int, theirs: int) -> int:
    moves = 0
    for line, turnable in LINES:
        for step in (line, -line):
            moves |= shifted(run_of(mine, theirs & turnable, step), step)
    return moves & ~(mine | theirs)


@implements(rules.start, STATE)
def start(state: State) -> None:
    state.mine, state.theirs = 1 << 28 | 1 << 35, 1 << 27 | 1 << 36
    state.moves = moves_of(state.mine, state.theirs)


@implements(rules.play, STATE)
def play(state: State, action: int) -> None:
    placed = turned = 0
    if action != PASS:
        placed = 1 << action
    for line, turnable in LINES:
        for step in (line, -line):
            run = run_of(placed, state.theirs & turnable, step)
            if shifted(run, step) & state.mine:
                turned |= run
    state.mine, state.theirs = state.theirs ^ turned, state.mine | placed | turned
    state.mover, state.moves = 1 - state.mover, moves_of(state.mine, state.theirs)
    if not (state.moves or moves_of(state.theirs, state.mine)):
        lead = count_bits(state.mine) - count_bits(state.theirs)
        state.over, state.winner = True, state.mover if lead > 0 else 1 - state.mover if lead < 0 else NOBODY


@implements(rules.allow, STATE)
def allow(state: State, mask: np.ndarray) -> None:
    mask[PASS] = not state.moves  # once the last index has been checked, the compiler drops the other checks
    for cell in range(64):
        mask[cell] = state.moves >> cell & 1


@implements(rules.observe, STATE)
def observe(state: State, seat: int, out: np.ndarray) -> None:
    own, other = (state.mine, state.theirs) if seat == state.mover else (state.theirs, state.mine)
    out[3 * 64 - 1] = 0  # as in `allow`
    for cell in range(64):
        out[3 * cell] = ~(own | other) >> cell & 1
        out[3 * cell + 1], out[3 * cell + 2] = own >> cell & 1, other >> cell & 1


def rebuild(observation: np.ndarray, seat: int) -> np.ndarray:
    planes, state = observation.reshape(8, 8, 3).astype(bool), np.zeros(1, STATE)
    mine, theirs = BITS[planes[..., 1]].sum(), BITS[planes[..., 2]].sum()
    state["mine"], state["theirs"], state["moves"], state["mover"] = mine, theirs, moves_of(mine, theirs), seat
    return state


def owners(state: State) -> np.ndarray:
    """[row, column]: 0 if empty, else the seat plus 1."""
    return np.select([BITS & state["mine"] != 0, BITS & state["theirs"] != 0], [1 + state["mover"], 2 - state["mover"]])


def show(state: State) -> str:
    rows = [f"{number} " + " ".join(".XO"[owner] for owner in row) for number, row in enumerate(owners(state), 1)]
    return "\n".join(["  a b c d e f g h", *rows] + [f"{'XO'[state['mover']]} to move"] * (not state["over"]))


def draw(state: State) -> np.ndarray:
    canvas = Canvas(320, 320, "#1b6b3a")
    for (row, column), owner in np.ndenumerate(owners(state)):
        canvas.disc(40 * column + 20, 40 * row + 20, 17 if owner else 2, ("#0f4524", "black", "white")[owner])
    return canvas.pixels()


def make() -> Rules:
    return Rules(
        blank=np.zeros(1, STATE),
        seats=["player_0", "player_1"],
        observation_space=spaces.Box(0, 1, (3, 8, 8), np.int8),
        num_actions=PASS + 1,
        action_names=[column + row for row in "12345678" for column in "abcdefgh"] + ["pass"],
        show=show,
        draw=draw,
        rebuild=rebuild,
    )
