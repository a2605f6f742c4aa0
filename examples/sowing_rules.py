"""The game of sowing.py as compiled rules.

python -m arena compare examples/sowing_rules.py examples/sowing.py:Sowing
python ppo_selfplay.py --env-id examples/sowing_rules.py
"""

import numpy as np
from gymnasium import spaces

from arena.games import rules
from arena.games.rules import NOBODY, Rules, State, implements

PITS, SEEDS = 6, 4
STATE = rules.state_type(__file__, [("sides", np.int8, (2, PITS + 1))])  # by seat: its pits, then its store


@implements(rules.start, STATE)
def start(state: State) -> None:
    state.sides[:, :PITS], state.sides[:, PITS] = SEEDS, 0


@implements(rules.play, STATE)
def play(state: State, pit: int) -> None:
    own, other = state.sides[state.mover], state.sides[1 - state.mover]
    seeds, own[pit] = own[pit], 0
    for _ in range(seeds):
        pit = (pit + 1) % (2 * PITS + 1)  # past every hole but the other's store
        if pit <= PITS:
            own[pit] += 1
        else:
            other[pit - PITS - 1] += 1
    if pit < PITS and own[pit] == 1 and other[PITS - 1 - pit]:
        own[PITS] += 1 + other[PITS - 1 - pit]
        own[pit] = other[PITS - 1 - pit] = 0
    if not (own[:PITS].any() and other[:PITS].any()):
        lead = state.sides[0].sum() - state.sides[1].sum()
        state.over, state.winner = True, 0 if lead > 0 else 1 if lead < 0 else NOBODY
    elif pit != PITS:
        state.mover = 1 - state.mover


@implements(rules.allow, STATE)
def allow(state: State, mask: np.ndarray) -> None:
    for pit in range(PITS):
        mask[pit] = state.sides[state.mover, pit] > 0


@implements(rules.observe, STATE)
def observe(state: State, seat: int, out: np.ndarray) -> None:
    out[: PITS + 1], out[PITS + 1 :] = state.sides[seat], state.sides[1 - seat]


def make() -> Rules:
    return Rules(
        blank=np.zeros(1, STATE),
        seats=["south", "north"],
        observation_space=spaces.Box(0, 2 * PITS * SEEDS, (2 * PITS + 2,), np.float32),
        num_actions=PITS,
        traits={"perfect_information": True},  # so that search starts from the state itself
    )
