"""Legitimate games that misbehave around the trainer."""

import ctypes
import os
import signal
import sys
import time

from gymnasium import spaces
from toy_games import Script


class Endless(Script):
    """Action 0 takes a point from the other seat, for ever."""

    def __init__(self):
        table = [(0, [(1, [1, -1]), (1, [0, 0])]), (1, [(0, [-1, 1]), (0, [0, 0])])]
        super().__init__(["player_0", "player_1"], table, competitive=True, perfect_information=True, copyable=True)


class Duel(Script):
    """Once all the copies in a process have made `after` moves, it does what `then` says."""

    moves = 0

    def __init__(self, after=0, then=""):
        table = [(0, [(1, [0, 0]), (None, [-1, 1])]), (1, [(None, [1, -1]), (None, [-1, 1])])]
        super().__init__(["player_0", "player_1"], table)
        self.after, self.then = after, then
        if then == "exit when made":
            sys.exit()
        if then == "print":
            ctypes.CDLL(None).printf(b"engine ready\n")

    def step(self, action):
        Duel.moves += 1
        if Duel.moves > self.after and self.then == "exit":
            sys.exit()
        if Duel.moves > self.after and self.then == "signal and hang":
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(600)
        super().step(action)


class Vast(Duel):
    def action_space(self, agent):
        return spaces.Discrete(10**9)
