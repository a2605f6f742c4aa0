"""In a match, a game that would not end is cut off, and one that is merely long is not."""

import time
from dataclasses import replace

import numpy as np
import pytest
from conftest import ROOT, One, words
from gymnasium import spaces
from pettingzoo import ParallelEnv

from arena.__main__ import main
from arena.games import Host, describe, game_seeds
from arena.judge.anchors import Habit
from arena.judge.tables import read_csv
from arena.play import find, load_player, matches
from arena.play.records import meet

pytestmark = pytest.mark.usefixtures("no_figures")
GAME = f"{__file__}:Standoff"
QUICK = "--games 2 --num-workers 0 --max-seconds 60"
STAY, LEAVE = Habit(0), Habit(1)


class Standoff(ParallelEnv):
    """It goes on while both stay, and who leaves alone loses. The first seat wins at `limit`, if there is one."""

    metadata = {"name": "standoff", "competitive": True, "stakes_vary": False}
    possible_agents = ["seat_0", "seat_1"]

    def __init__(self, clock=False, wages=(0, 0), limit=None):
        self.clock, self.wages, self.limit = clock, wages, limit

    def observation_space(self, agent):
        return spaces.Box(0, np.inf, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.steps = self.possible_agents[:], 0
        return self._each(np.zeros(1, np.float32)), self._each({})

    def step(self, actions):
        self.steps += 1
        lead = int(actions["seat_1"]) - int(actions["seat_0"]) + (self.steps == self.limit)
        over = any(actions.values()) or self.steps == self.limit
        self.agents = [] if over else self.agents
        rewards = dict(zip(self.possible_agents, (lead, -lead) if over else self.wages, strict=True))
        seen = np.float32([self.steps * self.clock])
        return self._each(seen), rewards, self._each(over), self._each(False), self._each({})

    def _each(self, value):
        return dict.fromkeys(self.possible_agents, value)


def stay(observation):
    return 0


def stay_too(observation):
    return 0


def leave(observation):
    return 1


def both_stay(**kwargs):
    with Host(replace(describe(GAME, kwargs), typical_length=2), 1, 0) as host:
        return matches.play(host, [STAY], np.zeros((1, 2), int), game_seeds(1, 0), deadline=time.monotonic() + 60)


def test_a_game_that_goes_nowhere_is_scored_by_its_returns_so_far():
    played, steps = both_stay(wages=(-1, -2)), 10 * 2 + 2 * 500
    assert played.finished.all() and played.cut.all() and played.returns.tolist() == [[-steps, -2 * steps]]


@pytest.mark.parametrize(("kwargs", "earned"), [({"clock": True}, 1), ({"wages": (1, 0)}, 2500)])
def test_a_long_game_that_shows_or_pays_something_new_is_played_out(kwargs, earned):
    played = both_stay(limit=2500, **kwargs)
    assert played.returns.tolist() == [[earned, -1]] and not played.cut.any()


def test_a_game_that_pays_for_ever_is_cut_off_too(monkeypatch):
    monkeypatch.setattr(matches, "LONGEST_GAME", 1500)
    played = both_stay(wages=(1, 0))
    assert played.returns.tolist() == [[1500, 0]] and played.cut.all()


def test_an_endless_pairing_does_not_use_up_the_effort_of_the_others():
    with Host(describe(GAME), 2, 0) as host:
        (endless, other), _ = meet(host, [STAY, STAY, LEAVE], [(0, 1), (0, 2)], 5, 0, max_effort=100)
    assert (endless.games, endless.score, other.games, other.score) == (2, 0.5, 2, 1)
    assert (endless.cut, other.cut) == (2, 0)


def evaluate(out, *bots):
    """Each bot's row against each other."""
    main(["evaluate", *(f"{__file__}:{bot}" for bot in bots), *words("--env-id", One(GAME), QUICK, "--out", out)])
    rows = read_csv(out / "win_rates.csv")
    return {(row["player"].split(":")[-1], row["opponent"].split(":")[-1]): row for row in rows}


def test_evaluate_reports_the_cut_and_scores_every_pairing(tmp_path, capsys):
    rows = evaluate(tmp_path, "stay", "stay_too", "leave")
    endless, other = rows["stay", "stay_too"], rows["stay", "leave"]
    assert (endless["score"], endless["cut_off"], other["score"], other["cut_off"]) == ("0.5", "2", "1", "0")
    assert "2 of 2 games were cut off" in capsys.readouterr().out


def test_a_player_with_no_finished_game_gets_no_figure(tmp_path, capsys, monkeypatch):
    def out_of_time(host, players, seated, seeds, play=matches.play, **limits):
        played = play(host, players, seated, seeds, **limits)
        played.finished[(seated == 0).any(1)] = False
        return played

    monkeypatch.setattr(matches, "play", out_of_time)
    rows, output = evaluate(tmp_path, "stay_too", "leave", "stay"), capsys.readouterr().out
    assert "stay_too finished no game" in output and "0.000 (0.000 to 0.000)" not in output
    assert rows["stay", "leave"]["score"] == "1" and len(read_csv(tmp_path / "ratings.csv")) == 2


def test_long_games_leave_time_to_those_who_have_yet_to_play(monkeypatch):
    monkeypatch.setattr(matches, "time", type("Clock", (), {"monotonic": iter(range(10**6)).__next__}))
    with Host(describe(GAME, {"clock": True}), 1, 0) as host:
        played = matches.play(host, [STAY, LEAVE], np.array([[0, 0], [0, 1]]), game_seeds(2, 0), deadline=1000)
    assert played.finished.tolist() == [False, True]


@pytest.mark.slow
def test_a_rollout_that_never_ends_counts_as_a_draw():
    spec = replace(describe("connect_four"), env_id=f"{ROOT}/tests/endless_rules.py")
    spec.layout = describe(spec.env_id).layout
    (games := Host(spec, 1).open(1)).reset(game_seeds(1, 0))
    assert load_player("mcts:20", spec).act(games, find(games.acting)).tolist() == [[1]]
