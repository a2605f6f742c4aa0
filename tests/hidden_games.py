"""Small games with secrets or simultaneous moves, whose right play is known."""

from types import SimpleNamespace

import numpy as np
from gymnasium import Env, spaces
from pettingzoo import AECEnv, ParallelEnv


class Turns(AECEnv):
    """`start(rng)` deals, `look(seat)` observes, and `move(seat, action)` returns the rewards once it is over."""

    metadata = {}
    seats, size, actions = 2, 1, 2

    def __init__(self):
        self.possible_agents = [f"seat_{seat}" for seat in range(self.seats)]

    def observation_space(self, agent):
        return spaces.Box(0, 60, (self.size,), np.int8)

    def action_space(self, agent):
        return spaces.Discrete(self.actions)

    def observe(self, agent):
        return np.int8(self.look(self.possible_agents.index(agent)))

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.moves = list(self.possible_agents), "seat_0", []
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, 0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}
        self.start(np.random.default_rng(seed))

    def step(self, action):
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        seat = self.possible_agents.index(self.agent_selection)
        self.moves.append(int(action))
        if (rewards := self.move(seat, int(action))) is not None:
            self.rewards, self.terminations = (
                dict(zip(self.agents, rewards, strict=True)),
                dict.fromkeys(self.agents, True),
            )
            self._accumulate_rewards()
        self.agent_selection = self.possible_agents[(seat + 1) % self.seats]


class Flag(Turns):
    """A flag is under one of three stones. The first seat lifts a stone, and two turns later names the flag's place."""

    size, actions = 7, 3

    def start(self, rng):
        self.flag = int(rng.integers(3))

    def look(self, seat):
        lifted = self.moves[0] if self.moves else -1
        return [*(np.arange(3) == lifted), *(np.arange(3) == [*self.moves, -1, -1][1]), lifted == self.flag]

    def move(self, seat, action):
        return None if len(self.moves) < 3 else [1, -1] if action == self.flag else [-1, 1]


class Hands(Turns):
    """Three seats hold four cards of twenty, and eight are undealt. Each bets or not on having the highest."""

    seats, size = 3, 21

    def __init__(self, redeals="all"):
        super().__init__()
        self.redeals = redeals

    def start(self, rng):
        self.holder = rng.permutation(20) // 4

    def look(self, seat):
        return [*(self.holder == seat), len(self.moves)]

    def move(self, seat, action):
        if len(self.moves) == 3:
            best = self.holder[self.holder < 3][-1]
            paid = np.array([bet * (1 if seat == best else -1) for seat, bet in enumerate(self.moves)])
            return (paid - paid.mean()).tolist()


class RedealtHands(Hands):
    def redeal(self, agent, rng):
        others = self.holder != self.possible_agents.index(agent)
        chosen = {"all": others, "own too": self.holder >= 0, "none": self.holder < 0}
        chosen |= {"not the stock": others & (self.holder < 3), "a few": others & (rng.random(20) < 0.25)}
        cards = np.flatnonzero(chosen[self.redeals])
        self.holder[cards] = rng.permutation(np.sort(self.holder[cards]))


class ForgetfulFlag(Flag):
    """Its `redeal` draws something afresh, but not the flag."""

    def start(self, rng):
        self.flag, self.prize = int(rng.integers(3)), 1

    def redeal(self, agent, rng):
        self.prize = int(rng.integers(1, 3))

    def move(self, seat, action):
        return (rewards := super().move(seat, action)) and [self.prize * reward for reward in rewards]


class Parity(Turns):
    """The first seat bets on the parity of a card that lies face down, and is paid after twelve moves.

    Cards 0 to 9 are the hands, 10 is face down, and some more are `face_up`. `redeal` may forget the one face down.
    """

    size = 80

    def __init__(self, kept_as="field", face_up=0, forgets=True, stores_views=False):
        super().__init__()
        self.kept_as, self.face_up, self.forgets, self.stores_views = kept_as, face_up, forgets, stores_views

    def reset(self, seed=None, options=None):
        self.seed, self.rng = seed, np.random.default_rng(seed)
        super().reset(seed)

    def start(self, rng):
        deck = rng.permutation(40).tolist()
        self.bottom, self.table = deck[-1], deck[11 : 11 + self.face_up]  # the first is never read again
        self.stake = 1 + sum(self.table) % 2 if self.face_up else 1  # public, though no view has it
        self.lay_out(deck)

    def lay_out(self, deck):
        if self.kept_as == "holders":
            self.holders = dict(sorted(zip(deck, [*"aaaaabbbbbd", *"t" * self.face_up, *"s" * 40], strict=False)))
        elif self.kept_as == "deck":
            self.deck = np.array(deck)
        else:
            self.hands, self.down, self.rest = deck[:10], SimpleNamespace(card=deck[10]), deck[11:]
        self.views = [self.view_now(seat) for seat in range(2)]

    def cards(self):
        if self.kept_as == "holders":
            return sorted(self.holders, key=lambda card: "abdts".index(self.holders[card]))
        return self.deck.tolist() if self.kept_as == "deck" else [*self.hands, self.down.card, *self.rest]

    def view_now(self, seat):
        return np.bincount([*self.cards()[5 * seat : 5 * seat + 5], *(40 + card for card in self.table)], minlength=80)

    def look(self, seat):
        return self.views[seat] if self.stores_views else self.view_now(seat)

    def move(self, seat, action):
        self.lay_out(self.cards())
        won = self.stake if self.moves[0] == self.cards()[10] % 2 else -self.stake
        return [won, -won] if len(self.moves) == 12 else None

    def redeal(self, agent, rng):
        deck, other = np.array(self.cards()), 5 - 5 * self.possible_agents.index(agent)
        places = [*range(other, other + 5), *[10] * (not self.forgets), *range(11 + self.face_up, 40)]
        deck[places] = rng.permutation(np.sort(deck[places]))
        self.lay_out(deck.tolist())


class Tucked(Turns):
    """In mid-game a card goes face down, and the first seat's last move is a bet on its parity.

    It comes from the stock by a `rule`, or by `skill` if the first seat has played `KEY`, or is the rival's `discard`.
    The game also keeps a public history, score and counter that no view has.
    """

    size, actions = 21, 20
    KEY = [3, 1, 4, 1]

    def __init__(self, by="rule", forgets=True, kept_as="fields", is_read=True):
        super().__init__()
        self.by, self.forgets, self.kept_as, self.is_read = by, forgets, kept_as, is_read

    def start(self, rng):
        deck, self.score, self.unlocked = rng.permutation(20).tolist(), 0, 0
        self.lay_out(deck[:4], deck[4:8], deck[8:], [])

    def lay_out(self, *piles):
        if self.kept_as == "holders":
            self.holders = np.array([next(at for at, pile in enumerate(piles) if card in pile) for card in range(20)])
        elif self.kept_as == "lists":
            self.lists = list(piles)
        else:
            self.first, self.second, self.stock, self.down = piles

    def piles(self):
        if self.kept_as == "holders":
            return [np.flatnonzero(self.holders == at).tolist() for at in range(4)]
        return self.lists if self.kept_as == "lists" else [self.first, self.second, self.stock, self.down]

    def look(self, seat):
        return [*np.bincount(self.piles()[seat], minlength=20), len(self.moves)]

    def observation_space(self, agent):
        return spaces.Dict(observation=super().observation_space(agent), action_mask=spaces.MultiBinary(20))

    def observe(self, agent):
        seen, discards = super().observe(agent), self.by == "discard" and len(self.moves) == 7
        return {"observation": seen, "action_mask": seen[:20] if discards else np.ones(20, np.int8)}

    def move(self, seat, action):
        first, second, stock, down = self.piles()
        if len(self.moves) == 8:
            self.unlocked = 5 * (self.moves[::2] == self.KEY)
            if self.by == "discard":
                down.append(second.pop(second.index(self.moves.pop())))
                self.moves.append(0)
            elif self.by == "rule" or self.unlocked:
                down.append(stock.pop())
            self.lay_out(first, second, stock, down)
        self.score += self.moves[-1] % 2
        if len(self.moves) == 11:
            won = (1 + self.score + self.unlocked) * (
                1 if action % 2 == sum(down if self.is_read else second) % 2 else -1
            )
            return [won, -won]

    def redeal(self, agent, rng):
        piles, seat = self.piles(), self.possible_agents.index(agent)
        hidden = [1 - seat, 2, *[3] * (not self.forgets and not (seat and self.by == "discard"))]
        cards = rng.permutation(sorted(card for at in hidden for card in piles[at])).tolist()
        for at in hidden:
            piles[at] = [cards.pop() for _ in piles[at]]
        self.lay_out(*piles)


class Points(Turns):
    """Tricks of two cards, of which a view has only the first. All have seen the cards played, and so the points."""

    size, actions = 14, 12

    def start(self, rng):
        self.holder, self.points, self.taken = rng.permutation(12) // 4, [0, 0], [[], []]

    def look(self, seat):
        return [
            *(self.holder == seat),
            len(self.moves),
            self.moves[-1] + 1 if len(self.moves) % 2 else len(self.taken[0]),
        ]

    def observation_space(self, agent):
        return spaces.Dict(observation=super().observation_space(agent), action_mask=spaces.MultiBinary(12))

    def observe(self, agent):
        return {"observation": (seen := super().observe(agent)), "action_mask": seen[:12]}

    def move(self, seat, action):
        self.holder[action] = -1
        if seat:
            self.points[taker := int(action > self.moves[-2])] += sum(self.moves[-2:])
            self.taken[taker] += self.moves[-2:]
        lead = self.points[0] - self.points[1]
        return [lead, -lead] if len(self.moves) == 8 else None

    def redeal(self, agent, rng):
        hidden = (self.holder >= 0) & (self.holder != self.possible_agents.index(agent))
        self.holder[hidden] = rng.permutation(np.sort(self.holder[hidden]))


class Matrix(ParallelEnv):
    """Each of some rounds is a zero-sum matrix game. With two, the first's diagonal leads on to the second."""

    metadata = {}
    possible_agents = ["row", "column"]

    def __init__(self, tables=([[2, -1], [-1, 1]],)):
        self.tables = tables

    def observation_space(self, agent):
        return spaces.Box(0, 9, (1,), np.int8)

    def action_space(self, agent):
        return spaces.Discrete(len(self.tables[0]))

    def reset(self, seed=None, options=None):
        self.agents, self.round = list(self.possible_agents), 0
        return dict.fromkeys(self.agents, np.int8([0])), {agent: {} for agent in self.agents}

    def step(self, actions):
        paid, names = self.tables[self.round][actions["row"]][actions["column"]], self.possible_agents
        self.round += 1
        over = self.round == len(self.tables) or actions["row"] != actions["column"]
        self.agents = [] if over else self.agents
        ends = dict.fromkeys(names, over), dict.fromkeys(names, False)
        return dict.fromkeys(names, np.int8([self.round])), {"row": paid, "column": -paid}, *ends, {}


class Chase(ParallelEnv):
    """On a ring of five, from random places, one seat tries to land on the other within three steps."""

    possible_agents = ["hunter", "prey"]

    def __init__(self, biased=False):
        self.biased, self.metadata = biased, {"symmetries": [(np.fliplr, [1, 0])]}

    def observation_space(self, agent):
        return spaces.Box(0, 1, (2, 5), np.int8)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.steps = list(self.possible_agents), 0
        self.places = np.random.default_rng(seed).permutation(5)[:2]
        return self.views(), {agent: {} for agent in self.agents}

    def views(self):
        return dict.fromkeys(self.possible_agents, np.eye(5, dtype=np.int8)[self.places])

    def step(self, actions):
        names, self.steps = self.possible_agents, self.steps + 1
        self.places = (self.places + [(1 + self.biased if actions[name] else -1) for name in names]) % 5
        caught = bool(self.places[0] == self.places[1])
        over = caught or self.steps == 3
        self.agents, paid = [] if over else self.agents, (1 if caught else -1) * over
        return (
            self.views(),
            {"hunter": paid, "prey": -paid},
            dict.fromkeys(names, over),
            dict.fromkeys(names, False),
            {},
        )


class Lock(Env):
    """One seat must press 1, 0, 1."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.done = 0
        return 0, {}

    def step(self, action):
        is_right = action == (1, 0, 1)[self.done]
        self.done += 1
        return self.done, float(is_right and self.done == 3), not is_right or self.done == 3, False, {}


class Tossed(Matrix):
    """A coin that nobody sees decides who is paid, although the game says that it hides nothing."""

    metadata = {"perfect_information": True, "fair_copies": True}

    def reset(self, seed=None, options=None):
        self.tables = [np.eye(2) * np.random.default_rng(seed).choice([-1, 1])]
        return super().reset()


class Riders(ParallelEnv):
    """Two pieces step about a small board at the same time. The first to leave it loses."""

    metadata, possible_agents = {}, ["red", "blue"]
    action_names = ["up", "right", "down", "left"]

    def observation_space(self, agent):
        return spaces.Box(0, 1, (5, 6, 2), np.int8)

    def action_space(self, agent):
        return spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        self.agents, self.places = list(self.possible_agents), np.random.default_rng(seed).integers(1, 4, (2, 2))
        return self.views(), {agent: {} for agent in self.agents}

    def views(self):
        board = np.zeros((5, 6, 2), np.int8)
        board[*self.places.clip(0, (4, 5)).T, [0, 1]] = 1
        return {"red": board, "blue": board[..., ::-1].copy()}

    def step(self, actions):
        names = self.possible_agents
        self.places = self.places + np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])[[actions[name] for name in names]]
        left = (self.places != self.places.clip(0, (4, 5))).any(1).astype(float)
        self.agents, ends = [] if left.any() else names, dict.fromkeys(names, bool(left.any()))
        return (
            self.views(),
            {"red": left[1] - left[0], "blue": left[0] - left[1]},
            ends,
            dict.fromkeys(names, False),
            {},
        )


class FaceDown(Turns):
    """Each seat lays its three cards face down. Their backs show the suit, and at the end only the result is told."""

    size, actions = 14, 12
    action_names = [rank + suit for suit in "CDH" for rank in "JQKA"]

    def start(self, rng):
        self.hands = rng.permutation(12)[:6].reshape(2, 3)

    def look(self, seat):
        held = np.isin(np.arange(12), self.hands[seat]) & ~np.isin(np.arange(12), self.moves)
        return [*held, len(self.moves), self.moves[-1] // 4 if self.moves else 3]

    def step(self, action):
        super().step(action)
        self.infos = {agent: {"action_mask": self.observe(agent)[:12]} for agent in self.agents}

    def reset(self, seed=None, options=None):
        super().reset(seed)
        self.infos = {agent: {"action_mask": self.observe(agent)[:12]} for agent in self.agents}

    def move(self, seat, action):
        return None if len(self.moves) < 6 else [1, -1] if self.moves[0] > self.moves[1] else [-1, 1]


class LastDown(FaceDown):
    """Two cards each go face up. The third goes face down, and is forced; then the first seat passes."""

    size = 25

    def look(self, seat):
        held = np.isin(np.arange(12), self.hands[seat]) & ~np.isin(np.arange(12), self.moves)
        return [*(held | (len(self.moves) == 6)), *np.isin(np.arange(12), self.moves[:4]), len(self.moves)]

    def move(self, seat, action):
        return None if len(self.moves) < 7 else [1, -1] if action == self.moves[5] else [-1, 1]


class Blocker(Turns):
    """After each of the first seat's three moves, the other is asked to answer only if it holds a blocker."""

    def start(self, rng):
        self.holds, self.rounds = bool(rng.integers(2)), 0

    def look(self, seat):
        return [self.rounds + 10 * seat * (1 + self.holds)]

    def step(self, action):
        super().step(action)
        if not (self.holds or any(self.terminations.values()) or not self.agents):
            self.agent_selection = "seat_0"

    def move(self, seat, action):
        self.rounds += not seat
        return None if self.rounds < 3 else [1, -1]
