"""Tiny games in the conventions that other people write them in."""

import multiprocessing
import random
import subprocess
import sys
import time

import gymnasium
import numpy as np
import pettingzoo.utils
from gymnasium import spaces
from toy_games import Script, one_shot


class Coin(gymnasium.Env):
    """Name the side that is shown."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)

    def __init__(self, source="own", prize=1.0, pause=0.0, prizes=None):
        self.source, self.prize, self.pause = source, prizes[-1] if prizes else prize, pause

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        time.sleep(self.pause)
        tosses = {"own": self.np_random, "python": random, "numpy": np.random, "system": random.SystemRandom()}
        self.side = int(tosses[self.source].random() < 0.5)
        return self.show(), {}

    def show(self):
        return self.side

    def step(self, action):
        return self.show(), self.prize * (action == self.side), True, False, {}


class Gauge(Coin):
    """The side is shown as `centre` plus or minus `swing`, beside an ordinary number."""

    def __init__(self, centre=0.0, swing=1.0, bound=np.inf):
        super().__init__()
        self.centre, self.swing, self.observation_space = centre, swing, spaces.Box(-bound, bound, (2,), np.float64)

    def show(self):
        return np.array([self.centre + self.swing * (2 * self.side - 1), 0.5])


class Keyhole(gymnasium.Env):
    """One of the actions 3 to 7 fits. Only the mask tells which."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(5, start=3)

    def __init__(self, where):
        self.where = where

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.key = int(self.np_random.integers(3, 8))
        flags = [int(action == self.key) for action in range(3, 8)]
        kept = {"legal_actions": [self.key], "legal_moves": {self.key}, "valid_actions": flags, "action_mask": flags}
        if self.where == "cells":
            return 0, {"legal_moves": [self.key + 1]}
        return 0, {self.where: kept[self.where]} if self.where in kept else {}

    def step(self, action):
        return 0, 1.0 if action == self.key else -1.0, True, False, {"illegal_move": action != self.key}


class Masker(gymnasium.Wrapper):
    def action_masks(self):
        return np.arange(3, 8) == self.unwrapped.key


def keyhole(where):
    return gymnasium.wrappers.TimeLimit(Masker(Keyhole(where)), 9) if where == "method" else Keyhole(where)


class Pair(gymnasium.Env):
    """The first agent leaves after one step, and the second is cut short after two. Each is paid its action."""

    observation_space = spaces.Tuple([spaces.Discrete(3)] * 2)
    action_space = spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)])

    def reset(self, seed=None, options=None):
        self.time = 0
        return (0, 0), {}

    def step(self, actions):
        self.time += 1
        return (self.time,) * 2, [actions[0] * (self.time == 1), actions[1]], [True, False], self.time == 2, {}


class MaskedPair(gymnasium.Env):
    """The first agent may only play 2, and the second only 0."""

    observation_space, action_space = spaces.Tuple([spaces.Discrete(1)] * 2), spaces.Tuple([spaces.Discrete(3)] * 2)

    def __init__(self, kept):
        rows = np.array([[0, 0, 1], [1, 0, 0]])
        infos = {
            "rows": {"action_mask": rows},
            "joined": {"action_mask": rows.ravel()},
            "lists": {"legal_moves": [[2], [0]]},
        }
        self.info = infos.get(kept, {})
        if kept == "method":
            self.action_masks = lambda player=None: rows.ravel()

    def reset(self, seed=None, options=None):
        return (0, 0), self.info

    def step(self, actions):
        assert actions == (2, 0)
        return (0, 0), 1.0, True, False, self.info


class Stones(gymnasium.Env):
    """RLlib's shape, in turns, with one space and no list of agents. Take 1 or 2 of 5 stones; the last one wins."""

    observation_space, action_space = spaces.Discrete(6), spaces.Discrete(2)

    def __init__(self, limit=9):
        self.limit = limit

    def reset(self, seed=None, options=None):
        self.left, self.moves = 5, 0
        return {0: 5}, {}

    def step(self, actions):
        ((mover, action),) = actions.items()
        self.left, self.moves = max(self.left - action - 1, 0), self.moves + 1
        rewards = {} if self.left else {mover: 1, 1 - mover: -1}
        return {1 - mover: self.left}, rewards, {"__all__": not self.left}, {"__all__": self.moves == self.limit}, {}


class Handshake(gymnasium.Env):
    """RLlib's shape, all at once, with a space for each agent. Both are paid if both give their highest action."""

    observation_space = spaces.Dict(a=spaces.Discrete(1), b=spaces.Discrete(1))
    action_space = spaces.Dict(a=spaces.Discrete(2), b=spaces.Discrete(3))

    def reset(self, seed=None, options=None):
        return {"a": 0, "b": 0}, {}

    def step(self, actions):
        pay = float(actions == {"a": 1, "b": 2})
        return {}, {"a": pay, "b": pay}, {"__all__": True}, {"__all__": False}, {}


class Solitaire(gymnasium.Env):
    """Six steps, in each of which the turn passes on so many times."""

    observation_space, action_space = spaces.Discrete(7), spaces.Discrete(2)

    def __init__(self, passes):
        self.passes = passes

    def reset(self, seed=None, options=None):
        self.turn, self.to_play = 0, seed % 2
        return 0, {}

    def step(self, action):
        self.turn, self.to_play = self.turn + 1, (self.to_play + self.passes) % 2
        return self.turn, float(action), self.turn == 6, False, {}


class FourValues(Coin):
    def step(self, action):
        return 0, 0.0, True, {}


class NoSeed(Coin):
    def reset(self):
        return 0


class Ledger(Script):
    """Two seats move twice each, and every move pays its mover 1. Each `style` keeps the books in its own way."""

    def __init__(self, style):
        table = [(move % 2, [(move + 1 if move < 3 else None, [1 - move % 2, move % 2])] * 2) for move in range(4)]
        super().__init__(["player_0", "player_1"], table)
        self.style = style

    def reset(self, seed=None, options=None):
        super().reset()
        if self.style == "old selector":
            pettingzoo.utils.agent_selector(self.agents)

    def step(self, action):
        mover = self.agent_selection
        if self.style != "running total":
            self._cumulative_rewards[mover] = 0
        if action is None and self.style == "paid again on leaving":
            self._accumulate_rewards()
        super().step(action)
        if action is None:
            return
        if self.style == "tidied":
            self._clear_rewards()
        if self.style == "bonus":
            self._cumulative_rewards[mover] += 10
        if self.style == "never accumulated":
            self._cumulative_rewards = dict.fromkeys(self.agents, 0)
        if self.style == "emptied" and self.terminations[mover]:
            self.truncations, self.terminations, self.agents = self.terminations, self.truncations, []


class OwnLast(Ledger):
    def last(self, observe=True):
        observation, reward, *rest = super().last(observe)
        return observation, 3 * reward, *rest


class Engine(Coin):
    """It keeps a process, and starts another through multiprocessing."""

    def __init__(self):
        super().__init__()
        self.engine = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(60)"])
        (helper := multiprocessing.get_context("fork").Process(target=int)).start()
        helper.join()

    def close(self):
        self.engine.terminate()
        self.engine.wait()


def battle(names):
    """Each is paid for its own blow alone."""
    return one_shot(names, lambda env, actions: {name: float(actions[name]) for name in names})


def spiel(name):
    import pyspiel

    return pyspiel.load_game(name)


def processed_pong():
    import ale_py

    gymnasium.register_envs(ale_py)
    wrappers, small = gymnasium.wrappers, spaces.Box(0, 255, (70, 80), np.uint8)
    game = wrappers.MaxAndSkipObservation(gymnasium.make("PongNoFrameskip-v4"), 4)
    return wrappers.FrameStackObservation(wrappers.TransformObservation(game, lambda x: x[::3, ::2, 0], small), 4)


gymnasium.register("WrittenCoin-v0", Coin)
