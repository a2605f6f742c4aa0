"""Traits are found once for a game, and again whenever it may have changed."""

import os
import subprocess
import sys

import pytest
from conftest import ROOT

from arena.common.user_code import load_module
from arena.games.examining import probe

GAME = """
import os

PRIZES = [1]

class Race:
    players, metadata = 2, {"axes": {"step": 3}, "move": ("step",), "observation": {"left": (1,)}}

    def __init__(self, rng, length=9):
        self.turn, self.left = 0, length + int(os.environ.get("RACE_BONUS", 0))
        self.secret = os.environ.get("RACE_SECRET")

    def legal_moves(self):
        return [(step,) for step in range(min(3, self.left))]

    def play(self, move):
        self.left, self.turn = self.left - move[0] - 1, 1 - self.turn

    def result(self):
        return None if self.left else [[-1, 1], [1, -1]][self.turn]

    def observe(self, seat):
        return {"left": [self.left]}
"""


@pytest.fixture
def race(tmp_path, monkeypatch):
    """Examines the game, and says whether that took the experiments."""
    (tmp_path / "game").mkdir()
    (tmp_path / "game/race.py").write_text(GAME)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    calls, experiments = [], probe.run_experiments
    monkeypatch.setattr(probe, "run_experiments", lambda *given: calls.append(1) or experiments(*given))

    def examine(kwargs=None, **options):
        calls.clear()
        return probe.examine(f"{tmp_path}/game/race.py:Race", kwargs or {}, **options), bool(calls)

    return examine


def test_another_process_has_found_the_same_traits_for_this_one(race, tmp_path):
    command = [sys.executable, "-m", "arena", "describe", "--json", "game/race.py:Race"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True, capture_output=True)
    (kept, kept_is_new), (found, found_is_new) = race(), race(afresh=True)
    assert (kept_is_new, found_is_new) == (False, True)
    assert (kept.spec, kept.findings) == (found.spec, found.findings) and kept.spec.step_seconds > 0


@pytest.mark.parametrize("change", ["source", "table", "play", "state", "constant", "arguments", "flags", "damage"])
def test_a_game_that_may_have_changed_is_examined_again(race, tmp_path, monkeypatch, change):
    assert [race()[1], race()[1]] == [True, False]
    if change == "source":
        (tmp_path / "game/race.py").write_text(GAME + "UNUSED = 1\n")
    elif change == "table":
        (tmp_path / "game/prizes.json").write_text("[]")
    elif change == "play":
        monkeypatch.setenv("RACE_BONUS", "1")
    elif change == "state":
        monkeypatch.setenv("RACE_SECRET", "1")
    elif change == "constant":
        monkeypatch.setattr(load_module(f"{tmp_path}/game/race.py"), "PRIZES", [2])
    elif change == "damage":
        next((tmp_path / "cache").rglob("traits/*")).write_bytes(b"damaged")
    assert race({"length": 8} if change == "arguments" else {}, flags={"chance": True} if change == "flags" else {})[1]


def test_a_cache_that_cannot_be_written_only_costs_time(race, tmp_path):
    (tmp_path / "cache").write_text("a file in the folder's place")
    assert [race()[1], race()[1]] == [True, True]
