"""A paddle game for two teams of one or two players. An episode is one point, and only the point pays.

+1  ----------------------      Actions: 0 stays, 1 moves up, 2 moves down.
    |                           The further from its centre a paddle meets the ball, the steeper the return.
 y             o          |     Every hit speeds the ball up, so rallies end, and in a long one a steep shot
                                outruns a paddle that only follows it.
-1  ----------------------      Everybody sees the court as if playing from the left.
   -1          x         +1
"""

from functools import partial

import numpy as np
from gymnasium import spaces

from arena.games import rules
from arena.games.drawing import Canvas
from arena.games.rules import NOBODY, Rules, State, implements, random_unit

PADDLE_SPEED = 0.12
REACH = 0.2  # from a lone paddle's centre to its tip
DOUBLES_REACH = 0.16
SERVE_SPEED, SPEED_UP, TOP_SPEED = 0.1, 1.14, 0.8
STEEPEST = 1.2  # vertical speed over horizontal speed, off a paddle's tip
STATE = rules.state_type(
    __file__,
    [("team_size", np.int8), *((name, np.float64) for name in ("x", "y", "vx", "vy")), ("paddles", np.float64, (4,))],
)


@implements(rules.start, STATE)
def start(state: State) -> None:
    state.over, state.winner = False, NOBODY
    side = 1 if random_unit(state) < 0.5 else -1
    state.x, state.y = -0.5 * side, 1.6 * random_unit(state) - 0.8
    state.vx, state.vy = SERVE_SPEED * side, SERVE_SPEED * (random_unit(state) - 0.5)
    for seat in range(2 * state.team_size):
        state.paddles[seat] = 1.2 * random_unit(state) - 0.6


@implements(rules.play, STATE)
def play(state: State, action: np.ndarray) -> None:
    for seat in range(2 * state.team_size):
        move = PADDLE_SPEED * ((action[seat] == 1) - (action[seat] == 2))
        state.paddles[seat] = min(max(state.paddles[seat] + move, -1.0), 1.0)
    flight = min(1.0, (1 - state.x * np.sign(state.vx)) / abs(state.vx))  # the step stops short at a baseline
    state.x += flight * state.vx
    state.y += flight * state.vy
    if abs(state.y) > 1:
        state.y, state.vy = 2 * np.sign(state.y) - state.y, -state.vy
    if flight == 1.0:
        return
    defenders = int(state.vx > 0)
    offset = np.inf
    for seat in range(defenders * state.team_size, (defenders + 1) * state.team_size):
        if abs(state.y - state.paddles[seat]) < abs(offset):
            offset = state.y - state.paddles[seat]
    offset /= REACH if state.team_size == 1 else DOUBLES_REACH
    speed = abs(state.vx) * SPEED_UP
    if abs(offset) > 1:
        state.over, state.winner = True, 1 - defenders
    elif speed > TOP_SPEED:
        state.over = True  # a rally that nobody can end is a draw
    else:
        state.vx, state.vy = -np.sign(state.vx) * speed, STEEPEST * speed * offset


@implements(rules.observe, STATE)
def observe(state: State, seat: int, out: np.ndarray) -> None:
    """The ball's place and velocity, its height above the seat's paddle, then the paddles: own, partner's, rivals'."""
    size = state.team_size
    team = seat // size
    facing = 1 - 2 * team
    out[0], out[1], out[2], out[3] = facing * state.x, state.y, 5 * facing * state.vx, 5 * state.vy
    out[4] = 2 * (state.y - state.paddles[seat])
    for index in range(size):
        out[5 + index] = state.paddles[team * size + (seat + index) % size]
        out[5 + size + index] = state.paddles[(1 - team) * size + index]


def follow_the_ball(obs: np.ndarray) -> np.ndarray:
    """The bot: move towards the ball's height, at a player's full speed."""
    gap = obs[:, 4] / 2
    return np.where(np.abs(gap) <= PADDLE_SPEED / 2, 0, np.where(gap > 0, 1, 2))


def draw(team_size: int, state: State) -> np.ndarray:
    canvas = Canvas(256, 176, "#1d6b45")
    canvas.line(128, 0, 128, 176, 1, "white")
    reach = 80 * (REACH if team_size == 1 else DOUBLES_REACH)
    for seat, height in enumerate(state["paddles"][: 2 * team_size]):
        x = 128 + (2 * (seat // team_size) - 1) * (116 + 5 * (seat % team_size))
        colour = ("#ff9f43", "#7fd3ff")[seat // team_size]
        canvas.line(x, 88 - 80 * height - reach, x, 88 - 80 * height + reach, 4, colour)
    canvas.disc(128 + 112 * state["x"], 88 - 80 * state["y"], 4, "#f5f749")
    return canvas.pixels()


def make(team_size: int) -> Rules:
    blank = np.zeros(1, STATE)
    blank["team_size"] = team_size
    return Rules(
        blank=blank,
        seats=[f"{side}_{index}" for side in ("left", "right") for index in range(team_size)],
        observation_space=spaces.Box(-6, 6, (5 + 2 * team_size,), np.float32),
        num_actions=3,
        teams=[team for team in range(2) for _ in range(team_size)],
        turn_based=False,
        typical_length=20,
        draw=partial(draw, team_size),
        bot=follow_the_ball,
    )
