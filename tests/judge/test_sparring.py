"""Simple players earn a share of the games by beating the learner more often than their strength explains."""

from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from conftest import ROOT, arena, resume, scalars, settled, state_of, train, weights

import ppo_selfplay
from arena.games import Host, describe
from arena.judge.anchors import Habit
from arena.judge.sparring import Sparring
from arena.play.players import RandomPlayer, find
from arena.play.records import Record
from arena.play.table import Table
from arena.run import cores
from arena.train import Draw, SeatedGames, Seating
from arena_utils import SnapshotId, SnapshotPool

pytestmark = pytest.mark.usefixtures("no_figures")
ARGS = ppo_selfplay.Args(fixed_opponent_prob=0.0, policy_sharing="none", opening_moves=0, selfplay_recent_prob=0.6)
STRENGTHS = {"random": 0.0, "habit:0": -0.5, "habit:6": 0.5, "mcts:20": 3.0}  # in log-odds


def sparring_after(level, blind_spot=None, seed=0, probes=12):
    """A learner of this `level` plays as the ratings say, except that it gets `blind_spot` against habit:6."""
    rng = np.random.default_rng(seed)
    sparring = Sparring(describe("connect_four"), ARGS, rng, None, table := Table())
    ratings = STRENGTHS | {"learner": level}
    sparring._results = dict.fromkeys(STRENGTHS, (0.5, 0.0))
    for probe in range(1, probes + 1):
        work = sparring.probe(SimpleNamespace(name="learner"), probe * 500_000, 500_000)
        matches, records = next(work), []
        for first, second in matches.pairs:
            chance = 1 / (1 + np.exp(ratings[second] - ratings[first]))
            chance = blind_spot if blind_spot and (first, second) == ("learner", "habit:6") else chance
            games = 2 * matches.rounds
            records.append(Record(games, games, games, rng.binomial(games, chance) / games, deals=games // 2))
        with pytest.raises(StopIteration):
            work.send(table.enter(matches, (records, 0)))
        sparring.adopt()
    return sparring


@pytest.mark.parametrize("level", [0.0, 1.0, 3.0, 7.0])
def test_losses_that_strength_explains_earn_next_to_nothing(level):
    assert np.mean([sum(sparring_after(level, seed=seed).shares.values()) for seed in range(20)]) < 0.02


def test_a_weak_player_that_wins_too_often_gets_a_share_that_follows_the_evidence():
    slight, grave = (sparring_after(7.0, score).shares for score in (0.9, 0.7))
    assert slight.keys() == grave.keys() == {"habit:6"}
    assert 0 < slight["habit:6"] < grave["habit:6"] == pytest.approx(ARGS.sparring_prob)


def test_the_recent_probability_still_divides_the_draws_from_the_pool(tmp_path):
    pool, sparring = SnapshotPool(tmp_path), sparring_after(7.0, 0.7)
    pool.add(SnapshotId(0, 0, 0), {"weights": {}})
    run, learner = SimpleNamespace(pool=pool, rng=np.random.default_rng(0), sparring=sparring), SimpleNamespace()
    kinds = Counter(ppo_selfplay.draw_opponent(ARGS, run, learner, (0,)).kind for _ in range(10_000))
    expected = {"sparring": 3000, "recent": 0.6 * 7000, "historical": 0.4 * 7000}
    assert kinds == pytest.approx(expected, rel=0.06) and sparring.trained_on == ["habit:6"]


def test_a_partner_leaves_most_games_once_its_wins_would_have_come():
    spec, rng = describe("connect_four"), np.random.default_rng(0)
    seated = SeatedGames(replace(ARGS, num_opponents=2), Host(spec, 512), Seating.of(ARGS, spec), 0, rng)
    players = {"habit": Habit(0), "other": RandomPlayer()}
    seated.offer({(0,): [(Draw("sparring", "habit"), None), (Draw("fixed", "other"), None)]}, players, None)
    seated.seat_learners([0])
    games, shares = seated.games, {}
    for step in range(300):
        games.actions[games.acting] = RandomPlayer(step).act(games, find(games.acting))
        for player, where in seated.opponents_to_move():
            games.actions[where] = player.act(games, where)
        games.step()
        seated.deal_finished_games()
        for length in (2, 6, 20) if step > 100 else ():
            shares.setdefault(length, []).extend((seated.controller[games.lengths == length] == 1).any(1))
    assert np.median(seated._defeats) <= 8  # four discs in a column
    assert np.mean(shares[2]) == pytest.approx(0.5, abs=0.05) == np.mean(shares[6]) and 0 < np.mean(shares[20]) < 0.15


@pytest.fixture
def finds_a_blind_spot(monkeypatch):
    def weigh(self, fading):
        self._wanted = {next(iter(self._results)): 0.3}

    monkeypatch.setattr(Sparring, "_weigh", weigh)
    monkeypatch.setattr("arena.judge.sparring.SHARE", 2)
    monkeypatch.setattr("arena.judge.sparring.FINAL_SHARE", 2)


@pytest.mark.parametrize(
    ("script", "game"),
    [
        ("ppo_selfplay", "connect_four"),
        ("ppo_selfplay", f"{ROOT}/tests/race_rules.py:make"),
        ("ppo_selfplay", f"{ROOT}/tests/plain_games.py:Crosses"),
        ("ppo_pbt", "connect_four --size-population 2 --fitness-games 4"),
    ],
)
def test_a_run_trains_against_the_partner_and_says_so(tmp_path, capsys, finds_a_blind_spot, script, game):
    run = train(tmp_path / "run", "--env-id", game, "--total-iterations 40 --num-workers 0", script=script)
    curves, (met,) = scalars(run), state_of(run)["parts"]["judge.sparring"]["trained_on"]
    assert met.startswith("greedy") and 0 < curves["opponent_share/sparring"][-1][1] < 0.5
    assert len([tag for tag in curves if tag.startswith("sparring/trained_against/")]) == 1
    last = [own[-1] for tag, own in curves.items() if tag.startswith("sparring/") and "_against/" in tag]
    assert curves["sparring/worst_score"][-1] == min(point for point in last if point[0] == 40 * 256)
    assert "Worst score against" in capsys.readouterr().out
    resume(run, "--total-iterations 44", script=script)
    assert state_of(run)["parts"]["judge.sparring"]["trained_on"] == [met]


def test_a_seed_gives_the_same_weights_with_a_rating_process(tmp_path, monkeypatch, finds_a_blind_spot):
    alone, share_out = train(tmp_path / "alone", "--total-iterations 30"), cores.share_out
    monkeypatch.setattr(cores, "share_out", lambda *given: share_out(*given) or True)
    assert "opponent_share/sparring" in scalars(alone)
    assert torch.equal(weights(alone), weights(train(tmp_path / "helped", "--total-iterations 30")))


def test_with_no_blind_spot_training_is_as_without_sparring(tmp_path, monkeypatch):
    monkeypatch.setattr("arena.judge.sparring.SHARE", 2)
    monkeypatch.setattr("arena.judge.sparring.LUCK", 1)
    probed, plain = (train(tmp_path / on, "--total-iterations 24 --sparring-prob", on) for on in ("0.3", "0"))
    assert "sparring/worst_score" in scalars(probed) and torch.equal(weights(probed), weights(plain))


@pytest.mark.parametrize(
    ("flags", "why"), [("--env-id openspiel/kuhn_poker", "equilibrium"), ("--policy-sharing all", "no players")]
)
def test_where_nobody_can_spar_the_run_says_why(flags, why):
    setup = settled("ppo_selfplay", flags, "--sparring-prob 0.2")
    assert not setup.args.sparring_prob and any(why in line and "--sparring-prob" in line for line in setup.notices)


def test_a_figure_against_a_training_opponent_is_marked(tmp_path, capsys):
    run = train(tmp_path / "run", "--fixed-opponents random --total-iterations 8")
    assert "games, which it trained against" in capsys.readouterr().out
    arena("evaluate", run, "random mcts:2 --games 4 --out", tmp_path / "out")
    said = capsys.readouterr().out
    assert "trained against random" in said and "trained against mcts" not in said
