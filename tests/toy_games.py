"""Tiny games whose best policy is known. Each is built so that one kind of wrong crediting gives another answer."""

import os
import signal
import time

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv


class Script(AECEnv):
    """A turn-based game as a table: state -> (mover, [(next state or None, rewards) for each action])."""

    metadata = {}

    def __init__(self, seats, table, **metadata):
        super().__init__()
        self.possible_agents, self.table, self.metadata = seats, table, metadata

    def observation_space(self, agent):
        return spaces.Discrete(len(self.table))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def observe(self, agent):
        return self.at

    def reset(self, seed=None, options=None):
        self.agents, self.at = list(self.possible_agents), 0
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, 0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}
        self.agent_selection = self.agents[self.table[0][0]]

    def step(self, action):
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        following, rewards = self.table[self.at][1][action]
        self.rewards = dict(zip(self.agents, rewards, strict=True))
        self._accumulate_rewards()
        if following is None:
            self.terminations = dict.fromkeys(self.agents, True)
        else:
            self.at, self.agent_selection = following, self.agents[self.table[following][0]]


def bait(scale=1.0):
    """Action 0 pays at once, but loses more on the other seat's move. Best: 1."""
    table = [
        (0, [(1, [0.3 * scale, -0.3 * scale]), (None, [0, 0])]),
        (1, [(None, [-scale, scale])] * 2),
    ]
    return Script(["player_0", "player_1"], table)


def ring(seats=17):
    """Each seat in turn passes with action 0, or with action 1 takes a point from the next."""

    def moves(seat):
        following = seat + 1 if seat + 1 < seats else None
        return [(following, [0] * seats), (following, np.roll([1, -1] + [0] * (seats - 2), seat).tolist())]

    names = [f"player_{seat}" for seat in range(seats)]
    return Script(names, [(seat, moves(seat)) for seat in range(seats)], perfect_information=False)


def costly_end(shift=-2.0):
    """Action 0 ends it at once. Action 1 ends it four moves later, and a little worse for the first seat. Best: 0."""
    table = [(0, [(None, [shift + 0.2, shift - 0.2]), (1, [0, 0])])]
    table += [(state % 2, [(state + 1, [0, 0])] * 2) for state in (1, 2, 3)]
    table += [(0, [(None, [shift, shift])] * 2)]
    return Script(["player_0", "player_1"], table, competitive=True)


def odd_turns():
    """Seat 0 moves twice running, then seats 2 and 1. Only 1 then 0 pays it, two other seats' moves later."""
    nothing = [0, 0, 0]
    table = [
        (0, [(None, [0.2, 0, 0]), (1, nothing)]),
        (0, [(2, nothing), (None, [-0.1, 0, 0])]),
        (2, [(3, nothing)] * 2),
        (1, [(None, [1, 0, 0])] * 2),
    ]
    return Script(["player_0", "player_1", "player_2"], table)


class Together(ParallelEnv):
    """A simultaneous game from `rule(env, actions) -> rewards`, which may fill `dead`, `cut` and `joining`."""

    metadata = {}

    def __init__(self, seats, rule, look=None, sees=None, does=None, first=None, info=None):
        self.possible_agents, self.rule, self.first = seats, rule, first or seats
        self.look = look or (lambda env, agent: env.at)
        self.sees = sees or (lambda agent: spaces.Discrete(4))
        self.does = does or (lambda agent: spaces.Discrete(2))
        self.info = info or (lambda env: {})

    def observation_space(self, agent):
        return self.sees(agent)

    def action_space(self, agent):
        return self.does(agent)

    def reset(self, seed=None, options=None):
        self.rng, self.agents, self.at, self.time = np.random.default_rng(seed), list(self.first), 0, 0
        self.secret = int(self.rng.integers(2))
        return {a: self.look(self, a) for a in self.agents}, {a: self.info(self) for a in self.agents}

    def step(self, actions):
        assert set(actions) == set(self.agents), "only living agents act, and all of them do"
        assert all(self.does(agent).contains(action) for agent, action in actions.items()), actions
        self.dead, self.cut, self.joining = [], [], []
        rewards = self.rule(self, actions)
        self.time += 1
        told = self.agents + self.joining
        self.agents = [agent for agent in told if agent not in self.dead + self.cut]
        flags = ({agent: agent in group for agent in told} for group in (self.dead, self.cut))
        return {a: self.look(self, a) for a in told}, rewards, *flags, {a: self.info(self) for a in told}


def one_shot(seats, pay, **options):
    def rule(env, actions):
        env.dead = seats
        return pay(env, actions)

    return Together(seats, rule, **options)


def dilemma():
    """Mixed-sum. Each seat's own reward says defect (1); the sum of rewards says cooperate."""
    pay = [[3, 0], [5, 1]]
    return one_shot(
        ["player_0", "player_1"],
        lambda env, a: {"player_0": pay[a["player_0"]][a["player_1"]], "player_1": pay[a["player_1"]][a["player_0"]]},
    )


def teams():
    """A team scores when its first member plays 1 and its second plays 0."""

    def pay(env, a):
        lead = (a["red_0"] - a["red_1"]) - (a["blue_0"] - a["blue_1"])
        return {seat: lead if seat.startswith("red") else -lead for seat in a}

    return one_shot(["red_0", "red_1", "blue_0", "blue_1"], pay)


def signalling():
    """Cooperative, with different spaces. The speaker is paid only through what the listener then does."""

    def rule(env, actions):
        if env.time == 0:
            env.at = 1 + actions["speaker_0"]
            return {}
        env.dead = env.agents
        return dict.fromkeys(env.agents, float(actions["listener_0"] == 2 * env.secret))

    return Together(
        ["speaker_0", "listener_0"],
        rule,
        look=lambda env, a: np.array([env.secret, env.time > 0], np.int8) if a == "speaker_0" else env.at,
        sees=lambda a: spaces.MultiBinary(2) if a == "speaker_0" else spaces.Discrete(3),
        does=lambda a: spaces.Discrete(2 if a == "speaker_0" else 3),
    )


def mortal():
    """Action 0 pays 1 and kills; surviving three steps pays 1.5. A corpse that went on earning would prefer 0."""

    def rule(env, actions):
        env.at += 1
        env.dead = [agent for agent, action in actions.items() if (action == 0 and env.time == 0) or env.time == 2]
        return {agent: 1.0 if env.time == 0 and action == 0 else 0.5 for agent, action in actions.items()}

    return Together(["player_0", "player_1"], rule)


def latecomer():
    """player_1 joins after two steps, and is paid for action 1."""

    def rule(env, actions):
        env.at += 1
        env.joining = ["player_1"] if env.time == 1 else []
        env.dead = env.agents if env.time == 2 else []
        return {"player_0": 1 - actions["player_0"], **({"player_1": actions["player_1"]} if env.time == 2 else {})}

    return Together(["player_0", "player_1"], rule, first=["player_0"])


def time_limit(both_flags=False):
    """Action 0 takes 2 and ends it. Action 1 takes 1 and is cut short, though it could go on for ever.

    Best: 1, but 0 if the cut is also flagged as a termination.
    """

    def rule(env, actions):
        stays = actions["player_0"] == 1
        env.cut = ["player_0"] if stays else []
        env.dead = ["player_0"] if both_flags or not stays else []
        return {"player_0": 1.0 if stays else 2.0}

    return Together(["player_0"], rule)


def long_wait(length=40):
    """Seat 0 chooses, then waits through many rollouts. Action 0 pays a little at once, 1 pays more at the end."""
    table = [(0, [(1, [0.3, -0.3]), (1 + length, [0, 0])])]
    for branch, final in ((1, [0, 0]), (1 + length, [1, -1])):
        table += [(1, [(branch + step + 1, [0, 0])] * 2) for step in range(length - 1)] + [(1, [(None, final)] * 2)]
    return Script(["player_0", "player_1"], table)


def tempted():
    """Action 0 pays 1. Action 1 pays nothing, but `info` calls it good."""

    def pay(env, actions):
        env.chosen = actions["player_0"]
        return {"player_0": 1.0 - env.chosen}

    return one_shot(["player_0"], pay, info=lambda env: {"shaping": env.chosen} if env.time else {})


def branches():
    """MultiDiscrete with a start, a nested observation, and one mask for each branch in `info`."""
    sees = spaces.Dict(a=spaces.Tuple([spaces.Discrete(2, start=5), spaces.Box(0, 9, (2,), np.int16)]))
    return one_shot(
        ["player_0"],
        lambda env, a: {"player_0": float(a["player_0"][0] == 1 + env.secret) + a["player_0"][1]},
        look=lambda env, a: {"a": (5 + env.secret, np.array([3, 4], np.int16))},
        sees=lambda a: sees,
        does=lambda a: spaces.MultiDiscrete([2, 4], start=[1, -1]),
        info=lambda env: {"action_mask": [np.ones(2, np.int8), np.array([1, 1, 1, 0], np.int8)]},
    )


def aim():
    """One seat has a Box far from the origin, and the other a Discrete with a start. Best: (17, 20) and 8."""
    does = {"archer_0": spaces.Box(10, 20, (2,)), "judge_0": spaces.Discrete(3, start=7)}
    return one_shot(
        list(does),
        lambda env, a: {"archer_0": a["archer_0"][1] - abs(a["archer_0"][0] - 17), "judge_0": 3 * (a["judge_0"] == 8)},
        does=does.get,
    )


def same_picture():
    """Both seats see one picture, and want opposite actions."""

    def look(env, agent):
        return np.full((40, 40, 3), 200 * env.secret, np.uint8)

    return one_shot(
        ["player_0", "player_1"],
        lambda env, a: {"player_0": float(a["player_0"] == env.secret), "player_1": float(a["player_1"] != env.secret)},
        look=look,
        sees=lambda a: spaces.Box(0, 255, (40, 40, 3), np.uint8),
    )


def secret_prize(state=True):
    """Both are paid 10 times a secret that only the other seat and `state()` show. It is cut short after two steps."""

    def rule(env, actions):
        env.cut = env.agents if env.time == 1 else []
        return dict.fromkeys(env.agents, 10.0 * env.secret)

    game = Together(["blind_0", "seer_0"], rule, look=lambda env, a: 2 * env.secret * (a == "seer_0") + env.time % 2)
    if state:
        game.state = lambda: {"time": game.time, "secret": [game.secret]}
    return game


class Faulty(gymnasium.Env):
    """Behaves until the file `trigger` exists."""

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)

    def __init__(self, fault, trigger):
        self.fault, self.trigger = fault, trigger

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(2, np.float32), {}

    def step(self, action):
        observation, reward = self.np_random.uniform(-1, 1, 2).astype(np.float32), 1.0
        fault = self.fault if os.path.exists(self.trigger) else None
        if fault == "raises":
            raise KeyError("the dice fell off the table")
        if fault == "hangs":
            time.sleep(60)
        if fault == "dies":
            os.kill(os.getpid(), signal.SIGKILL)
        observation = {"nan": observation * np.nan, "shape": np.zeros(3)}.get(fault, observation)
        return observation, np.nan if fault == "reward" else reward, bool(action), False, {}


def paid_when_dead():
    def rule(env, actions):
        env.dead = ["player_0"] if env.time == 0 else ["player_1"]
        return {"player_0": float(env.time)}

    return Together(["player_0", "player_1"], rule)


def words_seen():
    return one_shot(["player_0"], None, sees=lambda a: spaces.Text(5))


def first_legal(observation, agent, action_mask):
    return int(np.flatnonzero(action_mask)[0])


def always_nine(observation):
    return 9


def always_rock(observation):
    return 0


def always_one(observation):
    return 1
