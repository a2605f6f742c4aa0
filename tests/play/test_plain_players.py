"""Bots, policies, logs, people and exports in a plain class."""

import copy
import json
import random
import re
import runpy

import numpy as np
import pytest
from conftest import ROOT, arena, train, untrained
from plain_games import Crosses, Heaps

from arena import load_policy
from arena.errors import GameError, UserError
from arena.games import Host, describe, game_seeds
from arena.games.logs.records import Fault, Reader
from arena.play import load_player
from arena.play.players import find
from examples.paving import Paving

PLAIN, PAVING = f"{ROOT}/tests/plain_games.py", f"{ROOT}/examples/paving.py"


def returns_of(bot, game, size=200, workers=0):
    """Of the bot in every seat."""
    spec = describe(f"{PLAIN}:{game}")
    player = load_player(f"{PLAIN}:{bot}", spec)
    with Host(spec, size, workers) as host:
        games, live = host.open(size), np.ones(size, bool)
        games.restarts = False
        games.reset(game_seeds(size, 0))
        returns = np.zeros_like(games.rewards)
        while live.any():
            where = find(games.acting & live[:, None])
            games.actions[where] = player.act(games, where)
            games.step(live)
            returns += games.rewards
            live &= ~games.done
        return returns


@pytest.mark.parametrize("game", ["RedealtShells", "RolledShells"])
def test_a_bot_that_looks_for_the_pea_finds_it_one_time_in_four(game):
    assert (returns_of("cheat", game)[:, 1] > 0).mean() == pytest.approx(0.25, abs=0.1)


def test_a_bot_is_refused_a_secret_that_cannot_be_redealt():
    with pytest.raises(UserError, match="hides things.*\n(.|\n)*redeal"):
        returns_of("cheat", "Shells")


@pytest.mark.parametrize("game", ["Heaps", "Crosses"])
def test_a_bot_may_ruin_its_copy(game):
    assert np.array_equal(returns_of("vandal", game, 8), returns_of("first", game, 8))


def test_workers_do_not_change_a_bots_moves():
    assert np.array_equal(returns_of("cheat", "RedealtShells", 30), returns_of("cheat", "RedealtShells", 30, 2))


def test_a_bots_wrong_move_is_named_at_its_line():
    with pytest.raises(GameError, match=r"'take' has only 1, 2.*\n.*plain_games.py, line \d+.*\n +return 0, 3"):
        returns_of("too_greedy", "Heaps", 1)


def test_search_takes_a_win_and_leaves_the_game_alone(tmp_path):
    policy, game = load_policy(untrained(tmp_path, describe(f"{PLAIN}:Crosses")), 100), Crosses(None)
    for move in "a1", "a2", "b1", "b2":
        game.play(move)
    before = copy.deepcopy(vars(game))
    assert policy.move(game) == "c1" and vars(game) == before
    game.play("c1")
    with pytest.raises(ValueError, match="over"):
        policy.move(game)
    with pytest.raises(ValueError, match="4 moves"):
        policy.move(Heaps(random.Random(0)))


def test_search_does_not_see_the_order_of_the_bag(tmp_path):
    path, moves = untrained(tmp_path, describe(f"{PAVING}:Paving")), []
    for seed in range(3):
        game = Paving(random.Random(0))
        random.Random(seed).shuffle(game.bag)
        bag = list(game.bag)
        moves.append(load_policy(path, 24, seed=0).move(game, sample=False))
        assert game.bag == bag
    assert len(set(moves)) == 1 and moves[0] in game.legal_moves()


def test_a_log_holds_moves_or_their_names():
    reader, heaps = Reader(describe(f"{PLAIN}:Heaps")), Heaps(random.Random(0)).heaps
    assert heaps == [4, 4]
    for moves in [[1, 2], [0, 1]], ["heap 1 take 2", "heap 0 take 1"]:
        decisions = reader.read(json.dumps({"seed": 0, "actions": moves}))
        assert [(one.obs.tolist(), one.action[0]) for one in decisions] == [([4, 4], 3), ([4, 2], 0)]
    (one,) = reader.read(json.dumps({"observation": {"heaps": [0, 1]}, "legal_actions": [[1, 1]], "action": [1, 1]}))
    assert one.obs.tolist() == [0, 1] and one.mask.tolist() == [0, 0, 1, 0]
    with pytest.raises(Fault, match="has 1 part"):
        reader.read(json.dumps({"seed": 0, "actions": [3]}))


def test_a_person_types_labels_and_the_log_keeps_names(tmp_path, monkeypatch, capsys):
    typed = iter(["0, 1", "quit"])
    monkeypatch.setattr("builtins.input", lambda _: next(typed))
    arena("play", f"{PLAIN}:first", "--env-id", f"{PLAIN}:Heaps", "--seat 0 --record", log := tmp_path / "log.jsonl")
    assert re.search(r"heaps, by heap:\n  0 1\n  \d \d\nMoves: heap 0 take 1", capsys.readouterr().out)
    assert json.loads(log.read_text())["actions"][0] == "heap 0 take 1"


@pytest.mark.slow
@pytest.mark.parametrize("kind, file", [(Paving, PAVING), (Crosses, PLAIN)])
def test_an_export_moves_as_its_policy_does(kind, file, tmp_path):
    path = untrained(tmp_path, describe(env_id := f"{file}:{kind.__name__}"))
    arena("export", path, "--env-id", env_id, "--out", tmp_path / "bot.py")
    bot, policy, game = runpy.run_path(tmp_path / "bot.py"), load_policy(path), kind(random.Random(1))
    bot["PLAYER"]["samples"] = False
    assert "import arena" not in (text := (tmp_path / "bot.py").read_text()) and "from arena" not in text
    while game.result() is None:
        assert (move := bot["move"](game)) == policy.move(game, sample=False)
        if kind is Crosses:
            assert bot["move"](game, seconds=0.01) in game.legal_moves()
        game.play(move)


def test_the_manuals_class_trains_meets_its_bot_and_plays_in_a_program(tmp_path, monkeypatch, capsys):
    rules, program, *_ = re.findall("```python\n(.*?)```", (ROOT / "docs/own-game.md").read_text(), re.S)
    (tmp_path / "race.py").write_text(rules)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    train("runs/race", "--env-id race.py:Race --total-iterations 2 --num-workers 0 --fixed-opponents race.py:hasty")
    arena("evaluate runs/race race.py:hasty --games 10 --num-workers 0")
    assert "hasty" in capsys.readouterr().out
    exec(program, names := {})
    assert sorted(names["game"].result()) == [-1, 1]
