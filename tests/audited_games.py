"""Games that random play misreads, because what decides a trait happens only in skilled play, or seldom."""

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv


class InTurn(AECEnv):
    """`play(seat, action)` returns each seat's pay at the end, and otherwise None."""

    metadata = {"render_modes": ["ansi"]}
    possible_agents = ["one", "two"]

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.moves = self.possible_agents[:], self.possible_agents[0], []
        self.rewards, self._cumulative_rewards, self.terminations, self.truncations = (
            dict.fromkeys(self.agents, 0) for _ in range(4)
        )
        self.infos, self.rng = {agent: {} for agent in self.agents}, np.random.default_rng(seed)

    def step(self, action):
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        seat = self.possible_agents.index(self.agent_selection)
        self.moves.append(int(action))
        self.agent_selection = self.possible_agents[(seat + 1) % len(self.possible_agents)]
        if (pay := self.play(seat, int(action))) is not None:
            self.rewards, self.terminations = dict(zip(self.agents, pay, strict=True)), dict.fromkeys(self.agents, True)
            self._accumulate_rewards()


class Cups(InTurn):
    """Two open moves, then `depth` questions, where a wrong answer loses. Then a ball is hidden, and sought.

    It is hidden by a seat's `move`, by `chance` at that moment, or by the `deal`.
    """

    def __init__(self, depth=6, by="move", render_mode=None, **metadata):
        self.depth, self.by, self.render_mode, self.metadata = depth, by, render_mode, self.metadata | metadata

    def observation_space(self, agent):
        return spaces.Box(0, 1, (self.depth + 13,), np.float32)

    def action_space(self, agent):
        return spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        super().reset(seed)
        self.ball = int(self.rng.integers(4)) if self.by == "deal" else None

    def observe(self, agent):
        seen = np.zeros(self.depth + 13, np.float32)
        seen[8 + len(self.moves)] = 1
        seen[[4 * number + move for number, move in enumerate(self.moves[:2])]] = 1
        return seen

    def render(self):
        return f"Move {len(self.moves)}. The ball is under {self.ball}."

    def play(self, seat, action):
        number, result = len(self.moves) - 1, 0
        if 2 <= number < self.depth + 2:
            result = -int(action != number % 4)
        elif number == self.depth + 2 and self.by != "deal":
            self.ball = action if self.by == "move" else int(self.rng.integers(4))
        elif number > self.depth + 2:
            result = 1 if action == self.ball else -1
        return [result, -result][:: 1 - 2 * seat] if result else None


class HouseRule(InTurn):
    """Five pieces in one row or column of a 7 x 7 board win. So does opening in the last corner, cell 48."""

    def observation_space(self, agent):
        return spaces.Dict(observation=spaces.Box(0, 1, (7, 7, 2), np.int8), action_mask=spaces.MultiBinary(49))

    def action_space(self, agent):
        return spaces.Discrete(49)

    def board(self, seat):
        cells = np.zeros((49, 2), np.int8)
        cells[self.moves[seat::2], 0] = cells[self.moves[1 - seat :: 2], 1] = 1
        return cells.reshape(7, 7, 2)

    def observe(self, agent):
        board = self.board(self.possible_agents.index(agent))
        return {"observation": board, "action_mask": 1 - board.sum(2, dtype=np.int8).ravel()}

    def play(self, seat, action):
        own = self.board(seat)[..., 0]
        if self.moves == [48] or max(own.sum(0).max(), own.sum(1).max()) == 5:
            return [1, -1][:: 1 - 2 * seat]
        return [0, 0] if len(self.moves) == 49 else None


class OwnCues(InTurn):
    """Each of three seats is paid for repeating its own cue, and for nothing else, unless there is a `tax`."""

    possible_agents = ["a", "b", "c"]

    def __init__(self, tax=0):
        self.tax = tax

    def observation_space(self, agent):
        return spaces.Discrete(3)

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        super().reset(seed)
        self.cues = self.rng.integers(3, size=3)

    def observe(self, agent):
        return self.cues[self.possible_agents.index(agent)]

    def play(self, seat, action):
        if seat == 2:
            return (self.cues == self.moves) - self.tax * np.equal(np.roll(self.moves, 1), 0)


class Climb(InTurn):
    """Three partners must make ten right moves. A wrong one fines only its maker, and the top pays them all."""

    possible_agents = ["a", "b", "c"]

    def observation_space(self, agent):
        return spaces.Discrete(11)

    def action_space(self, agent):
        return spaces.Discrete(3)

    def observe(self, agent):
        return len(self.moves)

    def play(self, seat, action):
        if action == 2 or action == len(self.moves) % 2:
            return -np.eye(3)[seat]
        return [1, 1, 1] if len(self.moves) == 10 else None


class Race(ParallelEnv):
    """Each seat must name five steps in a row. Those that do win 1 and the rest lose 1; else all get `draw`."""

    metadata = {}

    def __init__(self, names=("player_0", "player_1"), draw=0, hint=0):
        self.possible_agents, self.draw, self.hint = list(names), draw, hint

    def observation_space(self, agent):
        return spaces.Discrete(6)

    def action_space(self, agent):
        return spaces.Discrete(8)

    def reset(self, seed=None, options=None):
        self.agents, self.time = self.possible_agents[:], 0
        self.places = dict.fromkeys(self.agents, 0)
        return dict(self.places), {agent: {} for agent in self.agents}

    def step(self, actions):
        seats, self.time = self.agents, self.time + 1
        self.places = {seat: (at + 1) * int(actions[seat] == at) for seat, at in self.places.items()}
        winners = [seat for seat in seats if self.places[seat] == 5]
        over = bool(winners) or self.time == 8
        self.agents = [] if over else seats
        shared = self.hint * sum(self.places.values())  # which all get alike, and which shows the way
        pay = {seat: shared + (2 * (seat in winners) - 1 if winners else self.draw * over) for seat in seats}
        return dict(self.places), pay, *(dict.fromkeys(seats, flag) for flag in (over, False, {}))


class Vault(gymnasium.Env):
    """A side is shown at the start. After five locks, each with one right key, naming it pays 5."""

    observation_space, action_space = spaces.Box(-1, 1, (7,)), spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.side, self.lock = int(self.np_random.integers(2)), 0
        return self.look(), {}

    def look(self):
        return np.r_[np.arange(6) == self.lock, (2 * self.side - 1) * (self.lock == 0)].astype(np.float32)

    def step(self, action):
        if self.lock == 5:
            return self.look(), 5.0 * (action % 2 == self.side), True, False, {}
        opens = action == self.lock % 4
        self.lock += int(opens)
        return self.look(), 0.1 * opens, not opens, False, {}


class Tiles(gymnasium.Env):
    """Ten tiles lie face down. Only the one that was turned last is shown, and turning its twin next pays."""

    observation_space, action_space = spaces.MultiBinary(25), spaces.Discrete(10)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.faces, self.turned = self.np_random.permutation(10) // 2, []
        return np.zeros(25, np.int8), {}

    def step(self, tile):
        pays = bool(self.turned) and self.turned[-1] != tile and self.faces[self.turned[-1]] == self.faces[tile]
        self.turned.append(tile)
        seen = np.r_[np.isin(range(10), self.turned), np.arange(10) == tile, np.arange(5) == self.faces[tile]]
        return seen.astype(np.int8), float(pays), len(self.turned) == 24, False, {}
