"""The critic sees the whole game, and the policy never does."""

import numpy as np
import pytest
import torch
from conftest import One, toy, train, words

import ppo_selfplay
from arena import load_policy
from arena.__main__ import main
from arena.games import Host, all_observations, describe, find_global_state, game_seeds
from arena.play import find
from arena.play.players import RandomPlayer
from arena.train import Coefs

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.mark.parametrize("workers", [0, 2])
def test_the_state_is_that_of_each_decision_and_of_each_end(workers):
    with Host(spec := describe(toy("secret_prize")), 4, workers) as host:
        games = host.open(4)
        games.keep_global_state(find_global_state(spec))
        games.reset(game_seeds(4, 0))
        secrets = games.obs[:, 1].argmax(1) // 2
        for time in (0, 1):
            assert games.global_states.tolist() == [[secret, time] for secret in secrets]
            games.step()
        assert games.final_global_states.tolist() == [[secret, 2] for secret in secrets]
        assert games.global_states.tolist() == [[secret, 0] for secret in games.obs[:, 1].argmax(1) // 2]


@pytest.mark.parametrize(
    "game", ["connect_four", "tennis_2t2p", "classic/tictactoe", "openspiel/kuhn_poker", "openspiel/mancala"]
)
def test_without_a_state_it_is_what_every_seat_sees_whoever_moves(game):
    games = Host(spec := describe(game), 2, 0).open(2)
    games.keep_global_state(global_state := find_global_state(spec))
    games.reset(game_seeds(2, 0))
    assert global_state.shape == all_observations(spec).shape and "no state()" in global_state.meaning
    for _ in range(12):
        where = find(games.acting)
        games.actions[where] = RandomPlayer().act(games, where)
        games.step()
        assert (
            games.global_states[1].tolist()
            == np.concatenate([games.look(1, seat) for seat in range(spec.num_seats)]).tolist()
        )


@pytest.mark.parametrize(("state", "memory"), [(True, "--no-memory"), (False, "--memory")])
@pytest.mark.slow
def test_the_critic_learns_a_secret_that_never_reaches_the_policy(tmp_path, monkeypatch, capsys, state, memory):
    seen, update = {}, ppo_selfplay.update

    def watch(args, member, batch, *rest):
        seen.update(args=args, member=member, batch=batch)
        return update(args, member, batch, *rest)

    monkeypatch.setattr(ppo_selfplay, "update", watch)
    flags = "--central-critic --policy-sharing all --gamma 0.5 --total-iterations 25 --num-workers 0", memory
    run = train(tmp_path / "run", "--env-id", toy("secret_prize"), "--env-kwargs", One(f"{{state: {state}}}"), *flags)
    assert ("sees the game's state()" in capsys.readouterr().out) == state

    # 10 at every step for ever, discounted by a half, is worth 20. The blind seat cannot tell that from 0.
    batch = seen["batch"]
    secrets = batch.global_states[:, 0] if state else batch.global_states[:, 6:].sum(1)
    blind = batch.seats == 0
    assert batch.values[blind & (secrets == 1)].mean() > 15 and batch.values[blind & (secrets == 0)].abs().mean() < 3

    _, before = ppo_selfplay.ppo_loss(seen["args"], seen["member"], batch, Coefs(0, 0.1))
    batch.global_states = torch.rand_like(batch.global_states)
    _, after = ppo_selfplay.ppo_loss(seen["args"], seen["member"], batch, Coefs(0, 0.1))
    assert {name for name in before if before[name] != after[name]} == {"value_loss"}

    assert not load_policy(run).agents[0].critic and load_policy(run).act(0, "blind_0") in (0, 1)
    if state:
        main(words("export", run, "--out", tmp_path / "policy.onnx"))
        assert "state" not in (tmp_path / "policy.json").read_text()


def test_a_state_that_fails_is_named():
    assert "state() failed (TypeError" in find_global_state(describe("classic/rps")).meaning


def test_inputs_that_cannot_fit_are_refused(tmp_path, refused, monkeypatch):
    monkeypatch.setattr("arena.games.GlobalState.bytes", 2**40)
    assert "--central-critic" in refused(train, tmp_path / "run", "--central-critic")
    assert not (tmp_path / "run").exists()
