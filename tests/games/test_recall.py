"""Whether a game forgets: pairs of tiny games that differ only in what their observation keeps."""

import random
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from arena.games.examining import recall
from arena.games.examining.probe import describe
from arena.games.examining.recall import find_forgetting


class Corridor(gymnasium.Env):
    """A side is shown at the start, and is paid for `length` steps later. Noise fills the other entries."""

    def __init__(self, reminds=False, length=4, noise=0):
        self.reminds, self.length, self.noise = reminds, length, noise
        self.observation_space, self.action_space = spaces.Box(-1, 1, (2 + noise,)), spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.side, self.place = random.choice([-1, 1]), 0  # from the global stream, as careless games do
        return self.look(), {}

    def look(self):
        sign = self.side if self.reminds or self.place == 0 else 0
        return np.concatenate([[sign, self.place / 10], np.random.random(self.noise) < 0.2], dtype=np.float32)

    def step(self, action):
        if self.place == self.length:
            return self.look(), float(self.side * (2 * action - 1)), True, False, {}
        self.place += 1
        return self.look(), 0.0, False, False, {}


class Cards(gymnasium.Env):
    """Each action turns up one of four cards, which then stays in view or not. Nothing is paid."""

    observation_space, action_space = spaces.Box(0, 1, (8,)), spaces.Discrete(4)

    def __init__(self, reminds=False):
        self.reminds = reminds

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.colours, self.shown, self.turns = self.np_random.integers(2, size=4), np.zeros((4, 2), np.float32), 0
        return self.shown.flatten(), {}

    def step(self, action):
        self.shown *= self.reminds
        self.shown[action, self.colours[action]] = 1
        self.turns += 1
        return self.shown.flatten(), 0.0, False, self.turns == 20, {}


class Wheel(gymnasium.Env):
    """Seen as a cosine and a sine, so that even with its speed shown, the next view is not linear in this one."""

    observation_space, action_space = spaces.Box(-1, 1, (3,)), spaces.Box(-1, 1, (1,))

    def __init__(self, reminds=False):
        self.reminds = reminds

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.angle, self.speed, self.turns = self.np_random.uniform(-3, 3), self.np_random.uniform(-0.5, 0.5), 0
        return self.look(), {}

    def look(self):
        return np.array([np.cos(self.angle), np.sin(self.angle), self.speed * self.reminds], np.float32)

    def step(self, action):
        self.speed += 0.01 * float(action[0])
        self.angle += self.speed
        self.turns += 1
        return self.look(), float(np.cos(self.angle)), False, self.turns == 30, {}


class Trail(gymnasium.Env):
    """A walker loses when it steps on its own trail, which is all in view. Turning back always does that."""

    observation_space, action_space = spaces.Box(0, 1, (2 * 81,)), spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.trail = self.np_random.integers(81), np.zeros(81)
        return self.look(), {}

    def look(self):
        return np.concatenate([self.trail, np.arange(81) == self.place], dtype=np.float32)

    def step(self, action):
        self.trail[self.place] = 1
        self.place = (self.place + (1, 9, -1, -9)[action]) % 81
        crashed = bool(self.trail[self.place])
        return self.look(), -float(crashed), crashed, False, {}


class Blank(Cards):
    """Shows nothing and pays nothing."""

    def step(self, action):
        self.turns += 1
        return self.shown.flatten(), 0.0, self.turns == 5, False, {}


@pytest.fixture(autouse=True)
def fewer_moves(monkeypatch):
    monkeypatch.setattr(recall, "MOVES", 1200)


def described(name, **kwargs):
    return describe(f"{__file__}:{name}", kwargs)


@pytest.mark.parametrize(("name", "evidence"), [("Corridor", "rewards"), ("Cards", "flags"), ("Wheel", "readings")])
def test_game_forgets_unless_its_observation_reminds(name, evidence):
    forgets, reminds = find_forgetting(described(name)), find_forgetting(described(name, reminds=True))
    assert forgets.value is True and forgets.sure and evidence in forgets.why
    assert reminds.value is False and reminds.sure


def test_past_that_only_sums_up_the_board_does_not_count():
    assert find_forgetting(described("Trail")).value is False


def test_each_seat_has_its_own_past():
    assert find_forgetting(describe("examples/cue.py:Cue", {"delay": 3})).value


@pytest.mark.parametrize("reminds", [False, True])
def test_noise_neither_hides_a_cue_nor_passes_for_one(reminds):
    assert find_forgetting(described("Corridor", reminds=reminds, length=2, noise=40)).value is not reminds


def test_wide_observation_gets_fewer_moves(monkeypatch):
    monkeypatch.setattr(recall, "MOST_NUMBERS", 300 * (98 + 2 + 2))  # noise, two entries and a mask of two
    assert "in 300 random moves" in find_forgetting(described("Corridor", noise=98)).why


def test_game_that_shows_nothing_forgets_nothing():
    assert find_forgetting(replace(described("Blank"), perfect_information=False)).value is False


def test_single_decision_needs_no_memory():
    reading = find_forgetting(described("Corridor", length=0))
    assert reading.value is False and "twice" in reading.why


def test_perfect_information_is_taken_at_its_word():
    reading = find_forgetting(replace(described("Cards"), perfect_information=True))
    assert reading[:3] == (False, "nothing is hidden", True)


def test_information_state_has_perfect_recall():
    pytest.importorskip("pyspiel")
    reading = find_forgetting(describe("openspiel/kuhn_poker"))
    assert reading.value is False and "information state" in reading.why


def test_reading_neither_follows_nor_moves_the_global_streams():
    spec, readings = described("Corridor", noise=1), []
    for seed in (1, 2):
        random.seed(seed)
        np.random.seed(seed)
        readings.append(find_forgetting(spec))
        assert random.random() == random.Random(seed).random()
        assert np.random.random() == np.random.RandomState(seed).random()
    assert readings[0] == readings[1]
