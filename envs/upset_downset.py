"""Upset-downset, a game on a partial order of blue, green and red nodes.

Up picks a blue or green node and removes it with everything above it. Down picks a red or green node and removes it
with everything below it. Whoever cannot move loses. Sets of nodes are bits.

      2           Up at 1 leaves {0, 3}.      The mover always sees itself as Up: for Down the order is reversed
      |           Down at 1 leaves {2, 3}.    and blue and red are swapped. Cell (i, j) of the plane of j's
      1   3                                   colour is 1 where both nodes remain and i <= j.
       \\ /
        0

Starts come from a Markov chain over acyclic graphs that makes labelled partial orders equally likely. It runs 20n²
steps before its first game, and n^`markov_exp` for each. Three in four are all green, and a coin picks who starts.
"""

import numpy as np
from gymnasium import spaces
from numba import njit

from arena.games import rules
from arena.games.drawing import Canvas
from arena.games.rules import NOBODY, Rules, State, count_bits, implements, random_unit

MOST_NODES = 20
UP, DOWN = 0, 1
BURN_IN = 20  # times n² steps, before a chain's first game
STATE = rules.state_type(
    __file__,
    [
        *((name, np.int32) for name in ("n", "stride", "games", "left", "blue", "red")),
        ("edges", np.int32, (MOST_NODES,)),  # the chain's graph, which outlives the games
        ("cones", np.int32, (2, MOST_NODES)),  # [seat, node]: what that move removes
    ],
)


@njit(cache=True)
def close(edges: np.ndarray, n: int, above: np.ndarray) -> int:
    """Fill `above` with the graph's transitive closure, and return how many of its edges the reduction lacks."""
    for i in range(n):
        above[i] = edges[i]
    for k in range(n):
        for i in range(n):
            above[i] |= above[k] * (above[i] >> k & 1)
    implied = 0
    for i in range(n):
        indirect = 0
        for k in range(n):
            indirect |= above[k] * (above[i] >> k & 1)
        implied += count_bits(indirect)
    return implied


@njit(cache=True)
def advance_chain(state: State, steps: int) -> None:
    """Metropolis steps over acyclic graphs. 2^s graphs share an order, so a weight of 2^-s evens the orders out."""
    n, edges, above, trial = state.n, state.edges, state.cones[UP], state.cones[DOWN]
    implied = close(edges, n, above)
    for _ in range(steps):
        i, j = int(random_unit(state) * n), int(random_unit(state) * (n - 1))
        j += j >= i
        if above[j] >> i & 1:
            continue  # the edge would close a cycle
        edges[i] ^= 1 << j
        proposed = close(edges, n, trial)
        if proposed <= implied or random_unit(state) * 2.0 ** (proposed - implied) < 1:
            implied = proposed
            for k in range(n):
                above[k] = trial[k]
        else:
            edges[i] ^= 1 << j


@njit(cache=True)
def set_up(state: State, mover: int) -> None:
    """Begin a game on the order of `edges`, with the nodes in `left`."""
    up, down = state.cones[UP], state.cones[DOWN]
    close(state.edges, state.n, up)
    for i in range(state.n):
        up[i] |= 1 << i
        down[i] = 0
    for i in range(state.n):
        for j in range(state.n):
            down[j] |= (up[i] >> j & 1) << i
    state.mover = mover
    state.over = rules.legal(state) == 0
    state.winner = 1 - mover if state.over else NOBODY


@implements(rules.start, STATE)
def start(state: State) -> None:
    advance_chain(state, state.stride + (0 if state.games else BURN_IN * state.n**2))
    state.games = 1
    state.left, state.blue, state.red = (1 << state.n) - 1, 0, 0
    if random_unit(state) >= 0.75:
        for node in range(state.n):
            colour = int(3 * random_unit(state))
            state.blue |= (colour == 0) << node
            state.red |= (colour == 2) << node
    set_up(state, int(2 * random_unit(state)))


@implements(rules.legal, STATE)
def legal(state: State) -> int:
    return state.left & ~(state.red if state.mover == UP else state.blue)


@implements(rules.play, STATE)
def play(state: State, action: int) -> None:
    state.left &= ~state.cones[state.mover, action]
    state.mover = 1 - state.mover
    if not rules.legal(state):
        state.over, state.winner = True, 1 - state.mover


@implements(rules.observe, STATE)
def observe(state: State, seat: int, out: np.ndarray) -> None:
    n = state.n
    own, other = (state.blue, state.red) if seat == UP else (state.red, state.blue)
    out[:] = 0
    for j in range(n):
        if state.left >> j & 1:
            plane, below = 1 - (own >> j & 1) + (other >> j & 1), state.cones[1 - seat, j] & state.left
            for i in range(n):
                out[3 * (i * n + j) + plane] = below >> i & 1


def position(order: np.ndarray, colours: str, mover: int = UP) -> np.ndarray:
    """A state from `order[i, j]` (i is below j) and a letter for each node: b, g, r, or a space if it is gone."""
    state, bits = np.zeros(1, STATE), 1 << np.arange(len(colours))
    letters = np.array(list(colours))
    state["n"], state["left"] = len(colours), bits @ (letters != " ")
    state["blue"], state["red"] = bits @ (letters == "b"), bits @ (letters == "r")
    state["edges"][0, : len(colours)] = (np.asarray(order, bool) & ~np.eye(len(colours), dtype=bool)) @ bits
    set_up(state[0], mover)
    return state


def rebuild(observation: np.ndarray) -> np.ndarray:
    n = round((len(observation) / 3) ** 0.5)
    planes = observation.reshape(n, n, 3)
    return position(planes.sum(2), "".join("bgr"[cell.argmax()] if cell.any() else " " for cell in planes.diagonal().T))


def symmetry(obs: np.ndarray, by_action: list[np.ndarray], rng: np.random.Generator) -> tuple[np.ndarray, list]:
    count, n = by_action[0].shape
    labels, rows = rng.random((count, n)).argsort(1), np.arange(count)[:, None]
    planes = obs.reshape(count, n, n, 3)[rows[..., None], labels[:, :, None], labels[:, None]]
    return planes.reshape(obs.shape), [array[rows, labels] for array in by_action]


@njit(cache=True)
def solve(state: State) -> np.ndarray:
    """[seat, nodes left]: whether that seat, moving first, wins with perfect play."""
    wins = np.zeros((2, 1 << state.n), np.bool_)
    for left in range(1 << state.n):  # a move only removes nodes, so its result has already been solved
        for seat in range(2):
            moves = left & ~(state.red if seat == UP else state.blue)
            for node in range(state.n):
                if moves >> node & 1 and not wins[1 - seat, left & ~state.cones[seat, node]]:
                    wins[seat, left] = True
    return wins


def _diagram(state: State) -> tuple[dict[int, list[int]], dict[int, int]]:
    """For each remaining node, those directly above it, and its colour (blue, green, red)."""
    nodes = [node for node in range(state["n"]) if state["left"] >> node & 1]
    above = {i: {j for j in nodes if j != i and state["cones"][UP, i] >> j & 1} for i in nodes}
    covers = {i: sorted(above[i].difference(*(above[j] for j in above[i]))) for i in nodes}
    return covers, {i: int(1 - (state["blue"] >> i & 1) + (state["red"] >> i & 1)) for i in nodes}


def show(state: State) -> str:
    covers, colours = _diagram(state)
    names = ("blue", "green", "red")
    lines = [f"{i:2} {names[colours[i]]:5}  below: {' '.join(map(str, covers[i])) or '-'}" for i in covers]
    return "\n".join(lines + [f"{('Up', 'Down')[state['mover']]} to move"] * (not state["over"]))


def draw(state: State) -> np.ndarray:
    n, canvas = int(state["n"]), Canvas(320, 240, "white")
    level = np.zeros(n, int)  # from the whole order, so that nodes stay in place as others go
    for node in sorted(range(n), key=lambda node: int(state["cones"][DOWN, node]).bit_count()):
        below = [i for i in range(n) if i != node and state["cones"][DOWN, node] >> i & 1]
        level[node] = level[below].max(initial=-1) + 1
    across = [((level[:node] == level[node]).sum() + 0.5) / (level == level[node]).sum() for node in range(n)]
    places = [(320 * across[node], 220 - 200 * level[node] / max(level.max(), 1)) for node in range(n)]
    covers, colours = _diagram(state)
    for i, uppers in covers.items():
        for j in uppers:
            canvas.line(*places[i], *places[j], 1, "grey")
    for node, colour in colours.items():
        canvas.disc(*places[node], 11, ("#2166ac", "#1a9850", "#d7301f")[colour], str(node))
    return canvas.pixels()


def make(n: int = 10, markov_exp: float = 2) -> Rules:
    if type(n) is not int or not 2 <= n <= MOST_NODES or not 0 <= markov_exp <= 5:
        raise ValueError(f"n must be a whole number from 2 to {MOST_NODES}, and markov_exp from 0 to 5")
    blank = np.zeros(1, STATE)
    blank["n"], blank["stride"] = n, round(n**markov_exp)
    return Rules(
        blank=blank,
        seats=["up", "down"],
        observation_space=spaces.Box(0, 1, (3, n, n), np.int8),
        num_actions=n,
        teams=[UP, DOWN],
        turn_based=True,
        typical_length=max(round(0.45 * n), 2),
        traits={"planes": (3, n, n), "grid_kind": "relations"},
        draw=draw,
        show=show,
        rebuild=rebuild,
        symmetry=symmetry,
    )
