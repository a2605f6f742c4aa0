"""A run tests its guesses on its own games, and goes on rightly when one is contradicted."""

import numpy as np
import pytest
import torch
from audited_games import HouseRule, Vault
from conftest import ROOT, One, launch, resume, settled, state_of, train, words

from arena import load_policy
from arena.checks.defaults import BATCHES
from arena.games import Host, describe, game_seeds
from arena.games.adapters.sources import make_adapter
from arena.games.examining.audit import Audit, guesses_in
from arena.games.examining.probe import examine, with_forgetting
from arena.games.examining.trial import Trial
from arena.games.stepping.recorder import Recordings
from arena.games.symmetries import group_of
from arena.games.traits import corrections
from arena.nn import Agent, Design
from arena.play.loading import load_agents

pytestmark = pytest.mark.usefixtures("no_figures")
GAMES = f"{ROOT}/tests/audited_games.py"
CORRECTED = "Play has corrected a guess"


def game(name, kwargs="{}"):
    return words("--env-id", One(f"{GAMES}:{name}"), "--env-kwargs", One(kwargs), "--num-workers 0")


def learn(run, name, flags, kwargs="{}", **options):
    return train(run, *map(One, game(name, kwargs)), flags, **options)


def audited(spec, choose, steps=40, known=None, opening=(0, 0)):
    """The description after one audit of games in which `choose(games, where, rng)` makes the moves."""
    rng, recordings = np.random.default_rng(0), Recordings(1)
    with Host(spec, 32, 0) as host:
        (games := host.open(32)).reset(game_seeds(32, 0), opening)
        recordings.watch(games)
        for _ in range(steps):
            where = games.acting.nonzero()
            games.actions[where] = np.reshape(choose(games, where, rng), (-1, 1))
            games.step()
    trial = Trial(spec.env_id, make_adapter(spec.env_id, spec.env_kwargs, spec))
    return Audit(spec, trial, {} if known is None else known).run(guesses_in(spec), *recordings.take(), 600)


def at_random(games, where, rng):
    return games.spec.layout.random_actions(games.mask[where], rng)


def racing(skill):
    """Each seat names the right step so often."""
    return lambda games, where, rng: np.where(rng.random(len(where[0])) < skill, games.obs[where].argmax(1), 7)


@pytest.mark.parametrize(
    "names", ["player_0 player_1 player_2", "blackbeard black_bart kidd", "homer homes lisa", "red_0 blue_0"]
)
def test_seats_that_random_play_never_pays_are_rivals_however_they_are_spelt(names):
    spec = describe(f"{GAMES}:Race", {"names": names.split()})
    assert spec.competitive and spec.teams == list(range(len(names.split())))


@pytest.mark.parametrize("kwargs", [{"draw": -1}, {"hint": 0.02}, {"names": ["red_0", "red_1", "blue_0", "blue_1"]}])
def test_partners_are_parted_once_one_wins_without_the_other(kwargs):
    spec = describe(f"{GAMES}:Race", kwargs)
    assert spec.teams[0] == spec.teams[1] and not corrections(spec, audited(spec, racing(0)))
    corrected = audited(spec, racing(0.7), steps=60)
    assert corrected.competitive and corrected.teams == list(range(spec.num_seats))


def test_rivals_who_have_learnt_to_tie_stay_rivals():
    spec, known = describe(f"{GAMES}:Race"), {}
    for skill in (0.7, 1):
        assert audited(spec, racing(skill), known=known).teams == [0, 1]


def test_seats_that_share_every_win_become_one_team():
    def climbing(games, where, rng):
        return np.where(rng.random(len(where[0])) < 0.9, games.obs[where].argmax(1) % 2, 2)

    spec = describe(f"{GAMES}:Climb")
    corrected = audited(spec, climbing)
    assert (spec.teams, corrected.teams, corrected.competitive, corrected.par_return) == ([0, 1, 2], [0] * 3, False, 0)


@pytest.mark.parametrize("by", ["move", "chance", "deal"])
def test_a_secret_that_only_skilled_play_reaches_is_found(by):
    def answering(games, where, rng):
        return games.obs[where][:, 8:].argmax(1) % 4

    spec = describe(f"{GAMES}:Cups", {"by": by, "depth": 10})
    assert spec.perfect_information and not corrections(spec, audited(spec, at_random))
    assert corrections(spec, corrected := audited(spec, answering)) == ["perfect_information"]
    assert corrected.needs_mixing and not corrected.may_show_all


def test_the_rarest_episode_is_replayed_with_its_random_opening():
    """One game in hundreds opens in the corner. Others are won at the first move after their random ones."""
    spec = describe(f"{GAMES}:HouseRule")
    corrected = audited(spec, at_random, steps=400, opening=(0, 3))
    assert len(group_of(spec).cells) == 8 and group_of(corrected) is None


@pytest.mark.parametrize(("tax", "mixes"), [(0, False), (0.5, True)])
def test_mixing_is_dropped_only_if_no_seat_can_touch_anothers_pay(tax, mixes):
    spec = describe(f"{GAMES}:OwnCues", {"tax": tax})
    assert spec.needs_mixing and audited(spec, at_random).needs_mixing == mixes


@pytest.mark.parametrize(
    "env_id", ["classic/tictactoe", "examples/sowing.py:Sowing", "openspiel/matrix_pd", "openspiel/euchre"]
)
def test_right_guesses_stand(env_id):
    def habitual(games, where, rng):
        return np.where(rng.random((len(where[0]), 1)) < 0.8, games.mask[where].argmax(1)[:, None], rest(games, where))

    def rest(games, where):
        return at_random(games, where, np.random.default_rng(len(calls := games.lengths) + int(calls.sum())))

    spec, known = describe(env_id), {}
    assert not any(corrections(spec, audited(spec, choose, 100, known)) for choose in (at_random, habitual))


def test_nothing_that_is_declared_is_audited():
    flags = {"teams": ("0", "1"), "perfect_information": True, "symmetric": False}
    assert guesses_in(examine(HouseRule, {}).spec) >= {"teams", "perfect_information", "symmetric"}
    assert not guesses_in(with_forgetting(examine(f"{GAMES}:HouseRule", {}, flags=flags), 60).spec)
    assert not any(guesses_in(describe(name)) for name in ("connect_four", "openspiel/leduc_poker"))


def test_suits_are_not_replayed_under_one_deal():
    spec = describe("openspiel/hanabi(players=2,colors=2,ranks=5,hand_size=2)")
    assert spec.symmetries and "symmetric" not in guesses_in(spec)


def test_a_game_whose_tiles_lie_face_down_forgets():
    assert with_forgetting(examine(f"{GAMES}:Tiles", {}), 60).spec.forgets


@pytest.mark.parametrize("symmetric", [None, False])
def test_symmetric_false_unties_a_built_in_games_weights(symmetric):
    spec = examine("connect_four", {}, flags={} if symmetric is None else {"symmetric": False}).spec
    board = torch.zeros(2, 6, 7, 2)
    board[0, 0, 0, 0] = board[1, 0, 6, 0] = 1
    outputs, _ = Agent(spec, Design(16, 1)).outputs(board.flatten(1), torch.zeros(2, dtype=torch.int64))
    assert torch.allclose(outputs[0], outputs[1].flip(0), atol=1e-7) == (symmetric is None)


@pytest.mark.slow
def test_a_run_unties_its_weights_finds_the_house_rule_and_remembers_on_resuming(tmp_path, capsys):
    run = learn(tmp_path / "run", "HouseRule", "--total-iterations 70 --opening-moves 0 --num-envs 128")
    assert capsys.readouterr().out.count(f"{CORRECTED}. Symmetric: no") == 1
    (board := HouseRule()).reset()
    corners = load_policy(run).probs(board.observe("one"), "one")[[0, 6, 42, 48]]
    assert corners[-1] > 1.5 * corners[:-1].max()  # tied weights would give them all the same
    assert all(load_policy(path).spec.symmetric for path in run.glob("set_aside/pool/*/*/*.pt"))
    resume(run, "--total-iterations 72")
    assert CORRECTED not in capsys.readouterr().out and load_policy(run).spec.symmetric is False
    assert not settled("ppo_selfplay", *map(One, game("HouseRule")), "--init-from", run).spec.symmetries


def test_a_corrected_run_goes_on_from_its_weights_and_keeps_its_flags(tmp_path):
    run = learn(tmp_path / "run", "OwnCues", "--total-iterations 30 --gamma 0.9")
    before, after = (
        load_agents(pick(run.glob(f"{at}/*/*/*.pt")))[0] for pick, at in [(max, "set_aside/pool"), (min, "pool")]
    )
    assert before.design.samples and not after.design.samples
    assert all(torch.equal(weight, after.state_dict()[name]) for name, weight in before.state_dict().items())
    assert (state := state_of(run))["iteration"] == 30 and state["args"]["gamma"] == 0.9
    assert [load_policy(run, seed=seed).act(seed % 3, "b") for seed in range(30)] == [0, 1, 2] * 10


def test_a_flag_that_fixes_the_scheme_is_not_overruled(tmp_path, capsys):
    run = learn(tmp_path / "run", "OwnCues", "--total-iterations 20 --hidden-information")
    assert CORRECTED not in capsys.readouterr().out and load_policy(run).samples


def test_an_audit_that_finds_nothing_changes_no_weight(tmp_path, monkeypatch):
    def weights(name):
        run = train(tmp_path / name, "--env-id classic/tictactoe --num-workers 0 --total-iterations 6")
        return state_of(run)["parts"]["population"]["members"][0]["agent"], state_of(run)["parts"]["audit"]["moves"]

    with_audit, moves = weights("with")
    monkeypatch.setattr("arena.train.auditor.guesses_in", lambda spec: set())
    without, no_moves = weights("without")
    assert moves > no_moves == 0 and all(torch.equal(with_audit[name], without[name]) for name in without)


@pytest.mark.slow
def test_a_clue_that_pays_only_after_skilled_play_gets_a_memory(tmp_path):
    policy = load_policy(learn(tmp_path / "run", "Vault", "--total-timesteps 120000 --num-envs 64 --update-epochs 2"))
    for seed in range(10):
        (seen, _), over = (vault := Vault()).reset(seed=seed), policy.reset()
        while not over:
            seen, reward, over, _, _ = vault.step(policy.act(seen))
        assert reward == 5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "flags"),
    [
        ("ppo_selfplay", "--num-processes 2 --num-learning-policies all --policy-sharing team"),
        ("ppo_pbt", "--num-processes 2 --size-population 2"),
        ("impala", "--num-actors 1"),
    ],
)
def test_every_population_script_goes_on_with_two_rivals(tmp_path, script, flags):
    small = "--num-envs 32 --num-steps 16 --total-iterations 48 --run-dir"
    job = launch(script, *map(One, game("Race", "{hint: 0.05}")[:4]), flags, small, tmp_path / "run")
    said = job.communicate()[0]
    assert job.returncode == 0 and said.count(CORRECTED) == 1, said
    assert load_policy(tmp_path / "run").spec.teams == [0, 1] and state_of(tmp_path / "run")["finished"]


@pytest.mark.slow
def test_alphazero_saves_and_stops_when_its_games_reach_a_secret(tmp_path, refused):
    flags = "--num-actors 1 --num-envs 32 --simulations 16 --total-iterations 200"
    said = refused(learn, tmp_path / "run", "Cups", flags, "{depth: 6}", script="alphazero")
    assert f"{CORRECTED}. Perfect information: no" in said and "--init-from" in said
    assert state_of(tmp_path / "run")["corrected"]["perfect_information"] is False


def test_a_default_limit_grows_so_that_half_of_the_run_follows_a_correction(tmp_path, monkeypatch):
    monkeypatch.setitem(BATCHES, "Python luck", (*BATCHES["Python luck"][:-1], 6000))
    run = learn(tmp_path / "run", "OwnCues", "")
    corrected_at = torch.load(max(run.glob("set_aside/pool/*/*/*.pt")))["timesteps"]
    assert state_of(run)["timesteps"] == 2 * corrected_at > 6000
