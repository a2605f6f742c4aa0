"""A finished run stands for the player that its own results show to be best."""

import shutil
from types import SimpleNamespace

import pytest
import torch
from conftest import ROOT, resume, settled, state_of, toy, train, weights

from arena import load_policy
from arena.games import describe
from arena.judge.ladder import Frozen, Ladder
from arena.play.records import Record
from arena.play.table import Table
from arena.train.history import Entry, History
from arena.train.shipping import Shipping
from arena_utils import SnapshotId

pytestmark = pytest.mark.usefixtures("no_figures")
RUINOUS = "--learning-rate 0.5 --no-anneal-lr --ent-coef 5"


def shipped(tmp_path, fresh, history=None, game="connect_four", samples=False, given=(), init_from=None):
    """Which of snapshots 1 to 3 it takes, if `history` has their scores and a fresh match gives the rival `fresh`."""
    spec, args = describe(game), SimpleNamespace(seed=0, network=None, device="cpu", init_from=init_from)
    setup = SimpleNamespace(design=SimpleNamespace(imitates=False), given=set(given))
    run = SimpleNamespace(spec=spec, args=args, setup=setup, path=tmp_path, timesteps=10**7)
    ladder = Ladder(spec, table := Table(), None, args)
    for pair, score in (history or {"21": 0.9, "31": 0.9, "32": 0.9}).items():
        table.rows["history", *pair] = Record(200, 200, 200, score, 2 * score - 1, 1, deals=100)
    past = History(run, None, ladder)
    players = [Frozen([{"design": {"samples": samples}}], None, "cpu", name) for name in "123"]
    past.entries = [Entry(SnapshotId(0, 0, number), player) for number, player in enumerate(players)]
    past.entry = past.entries.__getitem__
    work = (shipping := Shipping(run, ladder, past, players[-1], run.timesteps)).choose()
    with pytest.raises(StopIteration):
        next(work)
        while True:
            work.send([Record(1000, 1000, 1000, fresh, 2 * fresh - 1, 1, deals=500)])
    assert bool(shipping.reasons) == (shipping.player.name != "3")
    return shipping.player.name


@pytest.mark.parametrize(
    ("history", "fresh", "best"),
    [
        ({"21": 0.9, "31": 0.9, "32": 0.3}, 0.7, "2"),
        ({"21": 0.9, "31": 0.9, "32": 0.3}, 0.52, "3"),  # it had been lucky
        ({"21": 0.9, "31": 0.9, "32": 0.55}, 0.7, "3"),
        ({"21": 0.1, "31": 0.9, "32": 0.3}, 0.7, "3"),  # it beats the last, but only as part of a cycle
    ],
)
def test_an_earlier_snapshot_must_be_better_in_the_history_and_in_fresh_games(tmp_path, history, fresh, best):
    assert shipped(tmp_path, fresh, history) == best


@pytest.mark.parametrize(("fresh", "best"), [(0.53, "1"), (0.5, "3")])
def test_the_start_of_a_continued_run_needs_less_proof(tmp_path, fresh, best):
    assert shipped(tmp_path, fresh, init_from="RUN") == best


@pytest.mark.parametrize(
    ("game", "fresh", "given", "best"),
    [
        (f"{ROOT}/tests/trick_rules.py:make", 0.6, (), "3 argmax"),
        (f"{ROOT}/tests/trick_rules.py:make", 0.51, (), "3"),
        (f"{ROOT}/tests/trick_rules.py:make", 0.6, ["hidden_information"], "3"),
        ("classic/rps", 0.9, (), "3"),
        (f"{ROOT}/tests/judged_games.py:Fist", 0.9, (), "3"),
    ],
)
def test_the_argmax_ships_only_where_it_is_better_and_could_not_be_read(tmp_path, game, fresh, given, best):
    assert shipped(tmp_path, fresh, game=game, samples=True, given=given) == best


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return train(tmp_path_factory.mktemp("trained") / "run", "--total-iterations 60")


def test_a_run_that_ruins_its_start_stands_for_that_start(tmp_path, trained, capsys):
    run = train(tmp_path / "run", "--total-iterations 40 --init-from", trained, RUINOUS)
    assert "stands for the weights that it started from" in capsys.readouterr().out
    newest = sorted(run.glob("pool/*/*/*.pt"))[-1]
    assert torch.equal(weights(run), weights(trained)) and not torch.equal(weights(newest), weights(trained))


def test_a_resumed_run_that_is_ruined_stands_for_an_earlier_snapshot(tmp_path, trained, monkeypatch):
    monkeypatch.setattr("arena.train.history.SHARE", 0.5)
    monkeypatch.setattr("arena.train.shipping.SHARE", 0.5)
    run = shutil.copytree(trained, tmp_path / "run")
    resume(run, "--total-iterations 64")
    resume(run, "--total-iterations 128", RUINOUS)
    assert 0 < state_of(run)["shipped"][0]["iteration"] <= 70


def test_poker_ships_its_least_exploitable_snapshot(tmp_path, capsys):
    first = train(tmp_path / "first", "--env-id openspiel/kuhn_poker --total-iterations 60")
    flags = "--env-id openspiel/kuhn_poker --total-iterations 20 --ent-coef 50 --learning-rate 0.1 --init-from"
    run = train(tmp_path / "run", flags, first)
    assert "its exploitability is" in capsys.readouterr().out
    assert torch.equal(weights(run), weights(first)) and load_policy(run).samples


def test_partners_stop_sampling_where_that_only_costs_them(tmp_path):
    run = train(tmp_path / "run", "--env-id", toy("signalling"), "--total-iterations 24 --ent-coef 0.5 --num-workers 0")
    assert not load_policy(run).samples and load_policy(sorted(run.glob("pool/*/*/*.pt"))[-1]).samples


def test_a_brief_run_goes_on_gently_from_long_training(tmp_path, trained):
    def chosen(*flags):
        args = settled("ppo_selfplay", "--total-timesteps 15360", *flags).args
        return args.learning_rate, args.ent_coef

    assert chosen() == (0.016, 0.1) == chosen("--init-timesteps 0 --init-from", trained)
    assert chosen("--init-from", trained) == (0.008, 0.06)  # as many steps again: halfway through both schedules
    assert chosen("--learning-rate 0.01 --init-from", trained)[0] == 0.01
    second = train(tmp_path / "second", "--total-iterations 2 --init-from", trained)
    assert settled("ppo_selfplay", "--init-from", second).args.init_timesteps == 15360 + 512
