"""One curriculum for games in several processes."""

import multiprocessing
import os
import pickle
import re
import subprocess
import sys
import tempfile
from collections import Counter

import gymnasium
import hidden_games
import numpy as np
import pettingzoo
import pytest
import torch
from conftest import ROOT

from arena.train import FictitiousSelfPlay, SelfPlay, with_opponents


def with_agents(count):
    curriculum = FictitiousSelfPlay(seed=0)
    for _ in range(count):
        curriculum.add_agent({"weight": torch.zeros(1)})
    return curriculum


def report(shared, agent, games, dies):
    for _ in range(games):
        shared.sample()
        shared.update_winrate(agent, agent % 2)
    if dies:
        os._exit(1)  # with its connection open, and no goodbye


@pytest.mark.parametrize("method", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_every_result_counts_once_although_workers_die(method):
    curriculum, context = with_agents(2), multiprocessing.get_context(method)
    workers = [context.Process(target=report, args=(curriculum.shared(), n % 2, 200, n > 0)) for n in range(3)]
    for worker in workers:
        worker.start()
    report(curriculum, 1, 200, False)
    for worker in workers:
        worker.join()
    assert curriculum.games == {0: 400, 1: 400} and curriculum.shared().winrates().tolist() == [0, 1]


@pytest.mark.slow
def test_the_example_counts_the_games_that_its_four_workers_played():
    said = subprocess.run(
        [sys.executable, ROOT / "examples/curriculum_workers.py"], capture_output=True, text=True
    ).stdout
    played, counted = (list(map(int, found.split(", "))) for found in re.findall(r"\[([\d, ]+)\]", said)[:2])
    assert played == counted and sum(played) == 200 and len(played) == 5


@pytest.mark.parametrize("cpus", [0, 2])
def test_supersuits_copies_all_report_to_the_one_curriculum(cpus):
    supersuit, curriculum = pytest.importorskip("supersuit"), with_agents(3)
    game = with_opponents(pettingzoo.make("parallel", "classic/rps", max_cycles=2), curriculum, learner="player_0")
    games = supersuit.concat_vec_envs_v1(supersuit.pettingzoo_env_to_vec_env_v1(game), 4, cpus, "gymnasium")
    games.reset(seed=0)
    played = Counter()
    for _ in range(5):
        played.update(info["task"] for info in games.step(np.array([1, 0] * 4))[-1][::2])  # paper against rock
        games.step(np.array([1, 0] * 4))
    games.close()
    assert curriculum.games == played and played.total() == 20 and (curriculum.winrates() == 1).all()


@pytest.mark.parametrize(("learner", "score"), [("player_1", 1), ("player_2", 0)])
def test_a_game_of_turns_reports_the_learners_result_once(learner, score):
    game = with_opponents(pettingzoo.make("aec", "classic/tictactoe"), curriculum := with_agents(1), learner=learner)
    game.reset()
    for move in (0, 3, 1, 4, 2, None, None):
        game.step(move)
    assert curriculum.games == {0: 1} and curriculum.winrates() == [score]


def test_children_of_a_plain_fork_get_their_own_answers():
    shared, children = (curriculum := with_agents(2)).shared(), []
    assert len(shared) == len(curriculum)
    for count in (1, 2):
        if not (pid := os.fork()):
            os._exit(any(len(shared.sample(count)) != count for _ in range(200)))
        children.append(pid)
    assert [os.waitpid(pid, 0)[1] for pid in children] == [0, 0]


@pytest.mark.parametrize("method", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_vector_workers_draw_new_agents_although_they_report_nothing(method):
    (curriculum := SelfPlay()).add_agent({})
    games = gymnasium.vector.AsyncVectorEnv(
        [lambda: with_opponents(hidden_games.Lock(), curriculum)] * 2, context=method
    )
    tasks = []
    for _ in range(3):
        tasks.append(games.reset()[1]["task"].tolist())
        curriculum.add_agent({})
    games.close()
    assert tasks == [[0, 0], [1, 1], [2, 2]] and not curriculum.games


def test_a_pickled_game_draws_new_agents_too():
    (curriculum := SelfPlay()).add_agent({})
    game = pickle.loads(pickle.dumps(with_opponents(hidden_games.Lock(), curriculum)))
    assert curriculum.add_agent({}) == game.reset()[1]["task"] == 1


def shares_from(folder):
    tempfile.tempdir = str(folder)
    multiprocessing.current_process()._config.pop("tempdir", None)  # which an earlier test may have made
    assert len(with_agents(2).shared()) == 2


def test_a_curriculum_is_shared_however_long_the_temporary_folders_name_is(tmp_path):
    (folder := tmp_path / ("x" * 100)).mkdir()
    (learner := multiprocessing.get_context("fork").Process(target=shares_from, args=[folder])).start()
    learner.join()
    assert learner.exitcode == 0


def resets_a_copy(curriculum):
    for learner in (True, None):
        with pytest.raises(ValueError, match=r"curriculum.shared\(\)"):
            with_opponents(hidden_games.Lock(), curriculum, learner=learner).reset()


def test_a_worker_with_a_mere_copy_is_refused_and_mistakes_come_back_to_the_worker():
    (worker := multiprocessing.get_context("fork").Process(target=resets_a_copy, args=[with_agents(1)])).start()
    worker.join()
    assert worker.exitcode == 0
    curriculum = with_agents(1)
    with pytest.raises(ValueError, match="a score is 1"):
        curriculum.shared().update_winrate(0, -1)
    assert not curriculum.games
