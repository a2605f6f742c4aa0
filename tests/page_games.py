"""Games as an author would write them who had never seen the page: no `view`, and no names for their actions."""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv


class Turns(AECEnv):
    """A subclass has `deal`, `legal`, `numbers` and `play`, which sets `turn` and returns the pay, if there is any."""

    seats, metadata = 2, {}

    def __init__(self):
        self.possible_agents = [f"player_{seat}" for seat in range(self.seats)]
        self.reset(0)
        seen, mask = spaces.Box(0, 99, np.shape(self.numbers(0)), np.int8), spaces.Box(0, 1, (self.moves,), np.int8)
        self.spaces = spaces.Dict(observation=seen, action_mask=mask), spaces.Discrete(self.moves)

    def observation_space(self, agent):
        return self.spaces[0]

    def action_space(self, agent):
        return self.spaces[1]

    def reset(self, seed=None, options=None):
        self.agents, self.turn, self.over = list(self.possible_agents), 0, False
        self.rewards, self._cumulative_rewards, self.terminations, self.truncations = (
            dict.fromkeys(self.agents, blank) for blank in (0, 0, False, False)
        )
        self.infos, self.agent_selection = {agent: {} for agent in self.agents}, self.agents[0]
        self.deal(np.random.default_rng(seed))

    def observe(self, agent):
        seat, mask = self.possible_agents.index(agent), np.zeros(self.moves, np.int8)
        mask[self.legal() if seat == self.turn and not self.over else []] = 1
        return {"observation": np.array(self.numbers(seat), np.int8), "action_mask": mask}

    def step(self, action):
        if self.over:
            return self._was_dead_step(action)
        self._cumulative_rewards[self.agent_selection] = 0
        self.rewards = dict(zip(self.agents, self.play(int(action)) or [0] * self.seats, strict=True))
        self.terminations, self.agent_selection = dict.fromkeys(self.agents, self.over), self.agents[self.turn]
        self._accumulate_rewards()


class Amazons(Turns):
    """One queen each on 5 × 5. A turn is a move and then a shot, each from a cell to a cell."""

    moves = 25 * 25

    def deal(self, rng):
        self.queens, self.arrows, self.shoots = [22, 2], [], False

    def legal(self):
        start, found = self.queens[self.turn], []
        for down, right in set(np.ndindex(3, 3)) - {(1, 1)}:
            row, column = divmod(start, 5)
            while 0 <= (row := row + down - 1) < 5 and 0 <= (column := column + right - 1) < 5:
                if 5 * row + column in self.queens + self.arrows:
                    break
                found.append(25 * start + 5 * row + column)
        return found

    def numbers(self, seat):
        planes = [[self.queens[seat]], [self.queens[1 - seat]], self.arrows, [self.queens[self.turn]] * self.shoots]
        return np.reshape([[cell in plane for plane in planes] for cell in range(25)], (5, 5, 4))

    def play(self, action):
        if not self.shoots:
            self.queens[self.turn], self.shoots = action % 25, True
            return None
        self.arrows, self.shoots, self.turn = [*self.arrows, action % 25], False, 1 - self.turn
        self.over = not self.legal()
        return [-1 if seat == self.turn else 1 for seat in range(2)] if self.over else None


class Tiles(Turns):
    """Take a source's tiles of one colour to a row. A row scores its largest group, and the rest count against it."""

    moves = 4 * 3 * 3
    metadata = {
        "axes": {"source": 4, "colour": ["blue", "red", "white"], "row": 3, "seat": 2},
        "move": ("source", "colour", "row"),
        "observation": {"sources": ("source", "colour"), "lines": ("seat", "row", "colour")},
    }

    def deal(self, rng):
        self.sources, self.lines = rng.multinomial(4, [1 / 3] * 3, 4), np.zeros((2, 3, 3), int)

    def legal(self):
        return np.flatnonzero(self.sources.repeat(3))

    def numbers(self, seat):
        return [*self.sources.flat, *self.lines[seat].flat, *self.lines[1 - seat].flat]

    def play(self, action):
        source, colour, row = np.unravel_index(action, (4, 3, 3))
        self.lines[self.turn, row, colour] += self.sources[source, colour]
        self.sources[source, colour], self.turn = 0, 1 - self.turn
        self.over, points = not self.sources.any(), (2 * self.lines.max(2) - self.lines.sum(2)).sum(1)
        return np.sign(points - points[::-1]).tolist() if self.over else None


class Hearts(Turns):
    """Five tricks, in which each heart costs its taker a point."""

    seats, moves = 4, 20
    metadata = {
        "axes": {"suit": ["hearts", "spades", "diamonds", "clubs"], "rank": list("TJQKA")},
        "move": ("suit", "rank"),
        "observation": {"hand": ("suit", "rank"), "gone": ("suit", "rank"), "table": (3, "suit", "rank")},
    }

    def deal(self, rng):
        self.holder, self.table = rng.permutation(20) // 5, []

    def legal(self):
        hand = np.flatnonzero(self.holder == self.turn).tolist()
        return [card for card in hand if self.table and card // 5 == self.table[0] // 5] or hand

    def numbers(self, seat):
        table = [np.arange(20) == card for card in [*self.table, -1, -1, -1][:3]]
        return np.ravel([self.holder == seat, self.holder < 0, *table])

    def play(self, card):
        self.holder[card], self.table, self.turn = -1, [*self.table, card], (self.turn + 1) % 4
        if len(self.table) < 4:
            return None
        strengths = [(one // 5 == self.table[0] // 5) * (1 + one) for one in self.table]
        self.turn, hearts = (self.turn + int(np.argmax(strengths))) % 4, sum(one < 5 for one in self.table)
        self.table, self.over = [], bool(self.holder.max() < 0)
        return [hearts * (0.25 - (seat == self.turn)) for seat in range(4)]


class President(Turns):
    """Beat the last card or pass, which is action 6. The first to run out wins."""

    seats, moves = 3, 7

    def deal(self, rng):
        cards = rng.permutation(18).reshape(3, 6) // 3
        self.hands, self.top, self.leader = np.array([np.bincount(own, minlength=6) for own in cards]), -1, 0

    def legal(self):
        return [rank for rank in range(self.top + 1, 6) if self.hands[self.turn, rank]] + [6] * (self.top >= 0)

    def numbers(self, seat):
        gone = 3 - self.hands.sum(0)
        return [*self.hands[seat], *gone, self.top + 1, (self.leader - seat) % 3, *np.roll(self.hands.sum(1), -seat)]

    def play(self, rank):
        if rank < 6:
            self.hands[self.turn, rank] -= 1
            self.top, self.leader, self.over = rank, self.turn, not self.hands[self.turn].any()
        self.turn = (self.turn + 1) % 3
        self.top = -1 if self.turn == self.leader else self.top
        return [1 if seat == self.leader else -0.5 for seat in range(3)] if self.over else None


class Tron(ParallelEnv):
    """Two riders move at once, and leave walls. The actions are left, down, right and up."""

    metadata, possible_agents = {}, ["player_0", "player_1"]
    spaces = spaces.Box(0, 1, (7, 7, 3), np.int8), spaces.Discrete(4)
    observation_space, action_space = Turns.observation_space, Turns.action_space

    def reset(self, seed=None, options=None):
        row = np.random.default_rng(seed).integers(2, 5)
        self.agents, self.heads = list(self.possible_agents), [(row, 1), (6 - row, 5)]
        self.walls = set(self.heads)
        return self.views(), {agent: {} for agent in self.agents}

    def views(self):
        def planes(*groups):
            return np.int8([[cell in group for group in groups] for cell in np.ndindex(7, 7)]).reshape(7, 7, 3)

        heads = zip(self.possible_agents, self.heads, self.heads[::-1], strict=True)
        return {agent: planes(self.walls, [own], [other]) for agent, own, other in heads}

    def step(self, actions):
        agents, steps = self.agents, [(0, -1), (1, 0), (0, 1), (-1, 0)]
        ahead = [tuple(np.add(head, steps[actions[agent]])) for agent, head in zip(agents, self.heads, strict=True)]
        crashed = [cell in self.walls or not 0 <= min(cell) <= max(cell) < 7 or len(set(ahead)) == 1 for cell in ahead]
        if any(crashed):
            self.agents = []
        else:
            self.heads, self.walls = ahead, self.walls | set(ahead)
        pay = {agent: int(crashed[1 - seat]) - int(crashed[seat]) for seat, agent in enumerate(agents)}
        ends = dict.fromkeys(agents, any(crashed)), dict.fromkeys(agents, False)
        return self.views(), pay, *ends, {agent: {} for agent in agents}


class Crosses:
    """Tic-tac-toe with a grid for its view. With `gift`, the second player gets the centre before the game."""

    players = 2
    metadata = {"axes": {"place": 9}, "move": ("place",), "observation": {"marks": (2, "place")}}
    metadata["perfect_information"] = True

    def __init__(self, rng, gift=False):
        self.marks, self.turn = [[], [4] * gift], 0

    def legal_moves(self):
        return [place for place in range(9) if place not in self.marks[0] + self.marks[1]]

    def play(self, place):
        self.marks[self.turn].append(place)
        self.turn = 1 - self.turn

    def result(self):
        lines = "012 345 678 036 147 258 048 246".split()
        if any(set(map(int, line)) <= set(self.marks[1 - self.turn]) for line in lines):
            return [-1 if seat == self.turn else 1 for seat in range(2)]
        return None if self.legal_moves() else [0, 0]

    def observe(self, seat):
        return {"marks": [[place in self.marks[own] for place in range(9)] for own in (seat, 1 - seat)]}

    def view(self, seat):
        signs = dict.fromkeys(self.marks[0], "<b>X") | dict.fromkeys(self.marks[1], "O")
        grid = [[signs.get(3 * row + column) for column in range(3)] for row in range(3)]
        return {"Board": grid, "Marks": f"X  {len(self.marks[0])}\nO  {len(self.marks[1])}"}

    def stats(self):
        return {"marks": list(map(len, self.marks)), "=centre taken": 4 not in self.legal_moves()}


class Toss:
    """Each seat picks one of `sides` and a spare number. A seat wins if only it has guessed a secret throw."""

    players = 2

    def __init__(self, rng, sides=3):
        self.metadata = {"axes": {"guess": sides, "spare": 2}, "move": ("guess", "spare"), "observation": {"at": (1,)}}
        self.sides, self.secret, self.guesses, self.turn = sides, rng.randrange(sides), [], 0

    def legal_moves(self):
        return [(guess, spare) for guess in range(self.sides) for spare in range(2) if guess or not spare]

    def play(self, move):
        self.guesses, self.turn = [*self.guesses, move[0]], 1 - self.turn

    def result(self):
        right = [guess == self.secret for guess in self.guesses]
        return [right[0] - right[1], right[1] - right[0]] if len(right) == 2 else None

    def observe(self, seat):
        return {"at": [len(self.guesses)]}

    def redeal(self, seat, rng):
        self.secret = rng.randrange(self.sides)
        self.guesses = [own if at == seat else rng.randrange(self.sides) for at, own in enumerate(self.guesses)]


class Peek(Toss):
    """The same, but the second seat is shown the throw."""

    def observe(self, seat):
        return {"at": [len(self.guesses) + 10 * seat * (1 + self.secret)]}

    def redeal(self, seat, rng):
        secret = self.secret
        super().redeal(seat, rng)
        self.secret = secret if seat else self.secret


class Grab(Turns):
    """Each of four moves takes a point, whichever it is."""

    moves = 2
    metadata = {"perfect_information": True}

    def deal(self, rng):
        self.made = 0

    def legal(self):
        return [0, 1]

    def numbers(self, seat):
        return [self.made, seat]

    def play(self, action):
        pay = [int(seat == self.turn) - int(seat != self.turn) for seat in range(2)]
        self.made, self.turn, self.over = self.made + 1, 1 - self.turn, self.made == 3
        return pay


class Misere(Crosses):
    def result(self):
        return (pay := super().result()) and pay[::-1]
