"""Small turn-based games that test what a search may and may not know."""

import random

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

MODULE_RNG = np.random.default_rng()


class Turns(AECEnv):
    """Subclasses give `begin`, `numbers` and `move`, which returns the final returns or passes the turn itself."""

    metadata = {"perfect_information": True}
    seats, actions, shape, most = 2, 2, (4,), 20

    def __init__(self):
        self.possible_agents = [f"seat_{seat}" for seat in range(self.seats)]
        self._seen = spaces.Dict(
            observation=spaces.Box(0, self.most, self.shape, np.float32),
            action_mask=spaces.Box(0, 1, (self.actions,), np.int8),
        )

    def observation_space(self, agent):
        return self._seen

    def action_space(self, agent):
        return spaces.Discrete(self.actions)

    def reset(self, seed=None, options=None):
        self.agents, self.mover = list(self.possible_agents), 0
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0.0), dict.fromkeys(self.agents, 0.0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}
        self.begin(seed)
        self.agent_selection = self.agents[0]

    def legal(self):
        return np.ones(self.actions)

    def observe(self, agent):
        numbers = np.reshape(self.numbers(self.possible_agents.index(agent)), self.shape).astype(np.float32)
        return {"observation": numbers, "action_mask": np.array(self.legal(), np.int8)}

    def step(self, action):
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        if (returns := self.move(int(action))) is not None:
            self.rewards = dict(zip(self.agents, map(float, returns), strict=True))
            self.terminations = dict.fromkeys(self.agents, True)
            self._accumulate_rewards()
        self.agent_selection = self.agents[self.mover]


class Call(Turns):
    """The first seat calls a coin, the second says anything, and then the coin is shown."""

    CLASS_RNG = random.Random()

    def __init__(self, kept="own"):
        super().__init__()
        self.kept = kept

    def begin(self, seed):
        self.rng, self.said = np.random.default_rng(seed), []
        hidden = random.Random(seed)
        self.inner = {"dice": [random.Random(seed)], "toss": lambda: hidden.random()}
        self.deck = self.rng.permutation(10).tolist()[: 10 * (self.kept == "deck")]
        self.early = None
        if self.kept == "module":
            MODULE_RNG.bit_generator.state = self.rng.bit_generator.state
        if self.kept == "class":
            Call.CLASS_RNG.seed(seed)
        self.state = (seed or 0) * (self.kept == "arithmetic")

    def toss(self):
        tosses = {
            "own": self.rng.random,
            "nested": self.inner["dice"][0].random,
            "closure": self.inner["toss"],
            "module": MODULE_RNG.random,
            "class": Call.CLASS_RNG.random,
            "python": random.random,
            "numpy": np.random.random,
            "deck": lambda: self.deck.pop() / 10,
            "early": lambda: self.early,
            "arithmetic": lambda: self.state * 2654435761 % 1000 / 1000,
        }
        return int(tosses[self.kept]() < 0.5)

    def numbers(self, seat):
        return [said + 1 for said in self.said] + [0] * (4 - len(self.said))

    def move(self, action):
        self.said.append(action)
        if self.mover == 0:
            self.mover, self.early = 1, self.rng.random() if self.kept == "early" else None
            return None
        return (1, -1) if self.toss() == self.said[0] else (-1, 1)


class Shares(Turns):
    """Three seats choose in turn, and each is paid its own entry of a table. With `teams`, two are paid alike."""

    seats, shape = 3, (3,)

    def __init__(self, table=0, teams=False):
        super().__init__()
        self.table = np.random.default_rng(table).permutation(24).reshape(2, 2, 2, 3) / 4 - 3
        if teams:
            self.table = self.table[..., :1] * [1, -1, 1]
        self.metadata = {"competitive": True, "teams": [0, 1, 0 if teams else 2], "perfect_information": True}

    def begin(self, seed):
        self.chosen = []

    def numbers(self, seat):
        return [choice + 1 for choice in self.chosen] + [0] * (3 - len(self.chosen))

    def move(self, action):
        self.chosen.append(action)
        self.mover = len(self.chosen) % 3
        return self.table[tuple(self.chosen)] if len(self.chosen) == 3 else None


class Gamble(Turns):
    """The first seat takes a draw, or rolls a die and wins on `faces` of its sides. Then the second seat speaks."""

    def __init__(self, faces):
        super().__init__()
        self.faces = faces

    def begin(self, seed):
        self.rng, self.die = random.Random(seed), 0

    def numbers(self, seat):
        return [self.die, self.mover, 0, 0]

    def move(self, action):
        if self.mover == 0:
            self.mover, self.die = 1, self.rng.randint(1, 6) * action
            return None
        return (0, 0) if not self.die else (1, -1) if self.die <= self.faces else (-1, 1)


class Ring(Turns):
    """Seats take one or two neighbouring stones from a ring of seven. Whoever takes the last wins."""

    actions, shape, most = 14, (7,), 1
    TURN = (lambda ring: np.roll(ring, 1), lambda action: action // 7 * 7 + (action + 1) % 7)

    def __init__(self, symmetries=None):
        super().__init__()
        wrong = self.TURN[0], lambda action: action // 7 * 7 + (action + 2) % 7
        lists = {"turn": [self.TURN], "wrong": [wrong], "lossy": [(np.zeros_like, self.TURN[1])]}
        self.metadata = {"symmetries": lists[symmetries]} if symmetries else {}

    def begin(self, seed):
        self.ring = np.ones(7, int)

    def numbers(self, seat):
        return self.ring

    def legal(self):
        return [*self.ring, *(self.ring & np.roll(self.ring, -1))]

    def move(self, action):
        self.ring[[action % 7, (action + action // 7) % 7]] = 0
        if not self.ring.any():
            return (1, -1) if self.mover == 0 else (-1, 1)
        self.mover = 1 - self.mover


class ClonedRing(Ring):
    clones = 0

    def clone(self):
        ClonedRing.clones += 1
        twin = object.__new__(ClonedRing)
        vars(twin).update(
            {name: x.copy() if isinstance(x, dict | list | np.ndarray) else x for name, x in vars(self).items()}
        )
        return twin


class Points(Turns):
    """Action 1 scores: 5 at a seat's first turn, and 1 at its second."""

    def begin(self, seed):
        self.time, self.scores = 0, [0, 0]

    def numbers(self, seat):
        return [self.time, *self.scores, 0]

    def step(self, action):
        agent = self.agent_selection
        if self.terminations[agent]:
            return self._was_dead_step(action)
        self._clear_rewards()
        self._cumulative_rewards[agent], self.rewards[agent] = 0, action * (5 if self.time < 2 else 1)
        self.scores[self.time % 2] += self.rewards[agent]
        self.time += 1
        self.terminations, self.agent_selection = dict.fromkeys(self.agents, self.time == 4), self.agents[self.time % 2]
        self._accumulate_rewards()


class Chase(Turns):
    """Land on the other's pawn, on a ring. It is drawn after 12 moves, which the observation does not count."""

    actions, shape = 3, (2,)

    def begin(self, seed):
        self.places, self.time = [0, 5], 0

    def numbers(self, seat):
        return self.places

    def move(self, action):
        self.places[self.mover] = (self.places[self.mover] + action - 1) % 11
        self.mover, self.time = 1 - self.mover, self.time + 1
        if self.places[0] == self.places[1]:
            return (1, -1) if self.mover else (-1, 1)
        return (0, 0) if self.time == 12 else None


class LateDeck(Turns):
    """After 110 rolls of a die, the seats call a deck's cards. It is shuffled at the move `when`."""

    metadata, most = {"perfect_information": True, "render_modes": ["ansi"]}, 200

    def __init__(self, when, render_mode=None):
        super().__init__()
        self.when, self.render_mode = when, render_mode

    def begin(self, seed):
        self.rng, self.time, self.shown, self.deck = random.Random(seed), 0, 0, [0, 1] * 4
        self.shuffle()

    def shuffle(self):
        if self.time == self.when:
            self.rng.shuffle(self.deck)

    def numbers(self, seat):
        return [self.time, self.shown, 0, 0]

    def render(self):
        return f"deck {self.deck}"

    def move(self, action):
        self.time, self.mover = self.time + 1, 1 - self.mover
        self.shown = self.rng.randint(1, 6) if self.time <= 110 else self.deck.pop()
        self.shuffle()
        return None if self.deck else (1, -1) if action == self.shown else (-1, 1)


class DictNim:
    """In RLlib's shape. Take one to three stones; whoever takes the last wins."""

    possible_agents, observation_space, action_space = ["x", "o"], spaces.Box(0, 9, (1,)), spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.stones = 7
        return {"x": np.float32([7])}, {}

    def step(self, actions):
        ((mover, action),) = actions.items()
        self.stones, other = max(self.stones - action - 1, 0), "xo"[mover == "x"]
        seen = dict.fromkeys(other if self.stones else "xo", np.float32([self.stones]))
        return seen, {} if self.stones else {mover: 1, other: -1}, {"__all__": not self.stones}, {}, {}

    def close(self):
        pass


class Shouting(Ring):
    """Its every word is markup."""

    action_names = [f"<b>{action}</b>" for action in range(14)]

    def view(self, agent):
        return f"<img src=x onerror=alert(1)> {self.ring}"


class Secret(Turns):
    """Each seat holds a number, and says one that the other never hears."""

    metadata, actions, most = {}, 3, 9999
    action_names = ["alpha", "beta", "gamma"]

    def begin(self, seed):
        self.held, self.said = [1111, 7777], []

    def numbers(self, seat):
        return [self.held[seat], len(self.said), 0, 0]

    def move(self, action):
        self.said.append(action)
        self.mover = 1 - self.mover
        return None if len(self.said) < 4 else (1, -1) if sum(self.said) % 2 else (-1, 1)


class Walk(Turns):
    """Five actions on a board of five columns, which are steps and not columns."""

    actions, shape, most = 5, (5, 5, 2), 1

    def begin(self, seed):
        self.places, self.time = [[0, 0], [4, 4]], 0

    def numbers(self, seat):
        board = np.zeros(self.shape)
        board[(*self.places[seat], 0)] = board[(*self.places[1 - seat], 1)] = 1
        return board

    def move(self, action):
        step = [(0, 0), (0, 1), (1, 0), (0, -1), (-1, 0)][action]
        self.places[self.mover] = np.add(self.places[self.mover], step) % 5
        self.mover, self.time = 1 - self.mover, self.time + 1
        return None if self.time < 12 else (1, -1) if self.places[0][0] > self.places[1][0] else (-1, 1)
