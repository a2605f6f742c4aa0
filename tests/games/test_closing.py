"""A game whose `close` fails is described and trained all the same."""

import sys

import gymnasium as gym
import pytest
from conftest import state_of, train
from gymnasium import spaces

from arena import check_game
from arena.__main__ import main

pytestmark = pytest.mark.usefixtures("no_figures")


class Windowless(gym.Env):
    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 1, float(action), True, False, {}

    def close(self):
        raise RuntimeError("no window is open")


class Exits(Windowless):
    def close(self):
        sys.exit("no window is open")


class Broken(Windowless):
    def step(self, action):
        raise KeyError("the real fault")


@pytest.mark.parametrize("game", [Windowless, Exits])
def test_a_failing_close_is_a_finding(game):
    (finding,) = check_game(game)
    assert finding.startswith("`close` failed") and "no window is open" in finding and finding.count("File ") == 1


def test_a_failing_close_does_not_bury_the_real_error(refused):
    message = refused(main, ["describe", f"{__file__}:Broken"])
    assert "the real fault" in message and "no window" not in message


@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=pytest.mark.slow)])
def test_a_game_whose_close_fails_trains(tmp_path, capfd, workers):
    run = train(tmp_path / "run", f"--env-id {__file__}:Windowless --total-iterations 1 --num-workers {workers}")
    assert state_of(run)["finished"] and "Traceback" not in capfd.readouterr().err
