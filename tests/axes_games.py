"""Small games whose moves have parts."""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

FRUITS = ["apple", "fig", "plum"]


class Turns(AECEnv):
    """A subclass gives `begin`, `look`, `legal` and `play`, which returns the winner once there is one."""

    def __init__(self, players, seen, moves):
        self.possible_agents = [f"player_{seat}" for seat in range(players)]
        self.seen = spaces.Dict(observation=seen, action_mask=spaces.MultiBinary(moves))
        self.moves = spaces.Discrete(moves)

    def observation_space(self, agent):
        return self.seen

    def action_space(self, agent):
        return self.moves

    def reset(self, seed=None, options=None):
        self.rng, self.agents, self.turn = np.random.default_rng(seed), self.possible_agents[:], 0
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, 0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos, self.agent_selection = {agent: {} for agent in self.agents}, self.agents[0]
        self.begin()

    def observe(self, agent):
        seat = self.possible_agents.index(agent)
        return {"observation": self.look(seat), "action_mask": self.legal(seat).astype(np.int8).ravel()}

    def step(self, action):
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        winner = self.play(int(action))
        self.turn = (self.turn + 1) % len(self.agents)
        self.agent_selection = self.agents[self.turn]
        if winner is not None:
            self.rewards = {agent: 1 if seat == winner else -1 for seat, agent in enumerate(self.agents)}
            self.terminations = dict.fromkeys(self.agents, True)
            self._accumulate_rewards()


class Market(Turns):
    """Take one kind of fruit from one stall, which is then restocked. After two turns each, the most fruit wins."""

    def __init__(self, players=2, entries=False, metadata=None, scoring="list"):
        self.stalls, self.entries, self.scoring = players + 2, entries, scoring
        stock, baskets = spaces.Box(0, 4, (self.stalls, 3), np.int8), spaces.Box(0, 8, (players, 3), np.int8)
        flat = spaces.Box(0, 8, (3 * (self.stalls + players),), np.int8)
        super().__init__(players, spaces.Dict(stock=stock, baskets=baskets) if entries else flat, 3 * self.stalls)
        self.metadata = {
            "axes": {"stall": self.stalls, "fruit": FRUITS, "seat": players},
            "move": ("stall", "fruit"),
            "observation": {"stock": ("stall", "fruit"), "baskets": ("seat", "fruit")},
            "perfect_information": True,
            "teams": list(range(players)),
        } | (metadata or {})

    def begin(self):
        self.stock, self.baskets = self.rng.integers(1, 5, (self.stalls, 3)), np.zeros((len(self.agents), 3), int)
        self.left = 2 * len(self.agents)

    def look(self, seat):
        stock, baskets = self.stock.astype(np.int8), np.roll(self.baskets, -seat, 0).astype(np.int8)
        return {"stock": stock, "baskets": baskets} if self.entries else np.r_[stock.ravel(), baskets.ravel()]

    def legal(self, seat):
        return self.stock > 0

    def play(self, action):
        stall, fruit = divmod(action, 3)
        self.baskets[self.turn, fruit] += self.stock[stall, fruit]
        self.stock, self.left = self.rng.integers(0, 5, self.stock.shape), self.left - 1
        self.stock[0, 0] = max(self.stock[0, 0], 1)
        return None if self.left else int(self.baskets.sum(1).argmax())

    def scores(self):
        totals = self.baskets.sum(1).tolist()
        return {"list": totals, "dict": dict(zip(self.possible_agents, totals, strict=True)), "one": 3}[self.scoring]


class DearMarket(Market):
    """The same in units of ten billion."""

    def __init__(self):
        super().__init__()
        self.seen["observation"] = spaces.Box(0, 1e12, (18,), np.float64)

    def look(self, seat):
        return 1e10 * super().look(seat)


class Pawns(Turns):
    """On 4 x 4, a pawn steps forwards or diagonally, onto anything but its own. The first to the far row wins."""

    def __init__(self, moves="from to"):
        self.order = moves
        super().__init__(2, spaces.Box(0, 1, (4, 4, 2), np.int8), 256 if moves == "from to" else 48)
        self.metadata = {"perfect_information": True}

    def number(self, cell, way, forward):
        named = {
            "from to": 16 * cell + cell + forward + way - 1,
            "cell way": 3 * cell + way,
            "way cell": 16 * way + cell,
        }
        return named.get(self.order, np.random.default_rng(0).permutation(48)[3 * cell + way])

    def begin(self):
        self.board = np.repeat([0, -1, -1, 1], 4)

    def look(self, seat):
        return (self.board[:, None] == [seat, 1 - seat]).reshape(4, 4, 2).astype(np.int8)

    def options(self, seat):
        forward = 4 - 8 * seat
        steps = [(cell, way) for cell in np.flatnonzero(self.board == seat) for way in range(3)]
        steps = [(cell, way) for cell, way in steps if 0 <= cell % 4 + way - 1 < 4 and 0 <= cell + forward < 16]
        moves = {self.number(cell, way, forward): (cell, cell + forward + way - 1) for cell, way in steps}
        return {number: move for number, move in moves.items() if self.board[move[1]] != seat}

    def legal(self, seat):
        return np.isin(np.arange(self.moves.n), list(self.options(seat)))

    def play(self, action):
        start, end = self.options(self.turn)[action]
        self.board[start], self.board[end] = -1, self.turn
        return self.turn if end // 4 == 3 - 3 * self.turn or not self.options(1 - self.turn) else None
