"""ppo_gpu.py: its arithmetic is ppo_selfplay.py's, it is fit to be captured, and its runs are ordinary ones."""

import threading
import time
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from batches import fresh_batch
from conftest import (
    ROOT,
    One,
    arena,
    needs_a_gpu,
    on_each_device,
    resume,
    scalars,
    settled,
    state_of,
    toy,
    weights,
    words,
)
from hypothesis import given
from hypothesis import strategies as st
from replays import OnTheDevice, replayed

import ppo_gpu
import ppo_selfplay
from arena import load_policy
from arena.errors import RunError
from arena.games.examining.probe import describe
from arena.gpu import Graphs, Sparring, graphs
from arena.nn import Agent, Design, optimizer
from arena.train import Batch, Coefs, Member, Rollout
from arena_utils import Writer

pytestmark = pytest.mark.usefixtures("no_figures")
DICE, TRICKS, BAG, WAITING = (f"{ROOT}/tests/{name}_rules.py:make" for name in ("race", "trick", "bag", "waiting"))
GAMES = {
    "connect four": ["--size-population 2"],
    "othello": ["--env-id othello"],
    "dice": ["--env-id", One(DICE), "--num-learning-policies 2"],
    "four seats": ["--env-id", One(TRICKS), "--size-population 2 --floor-coef 1 --average weights"],
    "axes": ["--env-id", One(TRICKS), "--env-kwargs", One("{axes: true}")],
    "points": ["--env-id", One(BAG), "--par-return 0.1"],
}


def train(run, *flags):
    small = "--device cpu --num-envs 64 --num-steps 4 --num-minibatches 2 --width 32 --iterations-per-reload 2"
    ppo_gpu.main(words(small, "--run-dir", run, *flags))
    return run


def members_of(run):
    members = state_of(run)["parts"]["population"]["members"]
    return torch.cat([tensor.flatten() for member in members for tensor in member["agent"].values()])


@given(st.integers(0, 10**6), st.integers(2, 4), st.integers(1, 5))
def test_advantages_over_many_rollouts_are_those_of_ppo_selfplay_over_one(seed, seats, num_steps):
    """Decisions may stay open through several rollouts. With a lambda of 0, it matters not where those are cut."""
    rng, steps, games = np.random.default_rng(seed), 4 * num_steps, 5
    movers = np.minimum(rng.geometric(0.6, (steps, games)) - 1, seats - 1)
    rewards, values = rng.normal(size=(steps, games, seats)), rng.normal(size=(steps, games))
    ended = rng.random((steps, games)) < 0.15
    whole = Rollout(steps, SimpleNamespace(acting=np.zeros((games, seats))), None)
    whole.decided[1:], whole.rewards[1:] = movers[..., None] == np.arange(seats), rewards
    whole.values[1:], whole.ended[1:] = values[..., None] * whole.decided[1:], ended[..., None]

    def fixed(length, gae_lambda):
        columns = dict(seats=movers, rewards=np.float32(rewards), values=np.float32(values), ended=ended)
        columns |= dict(decided=np.ones_like(ended), number=np.arange(steps * games).reshape(steps, games))
        columns = {name: torch.from_numpy(column) for name, column in columns.items()}
        rollout = Batch(**{name: x.new_zeros(seats + length, *x.shape[1:]) for name, x in columns.items()})
        found = np.full(steps * games, np.nan)
        for first in range(0, steps, length):
            for name, column in columns.items():
                getattr(rollout, name)[seats:] = column[first : first + length]
            advantages, closed = ppo_gpu.estimate_advantages(rollout, 0.9, gae_lambda)
            assert np.isnan(found[rollout.number[closed].tolist()]).all()  # none is trained on twice
            found[rollout.number[closed].tolist()] = advantages[closed]
            ppo_gpu.carry_open_decisions(rollout, closed)
        return found.reshape(steps, games)

    for length, gae_lambda in ((steps, 0.7), (num_steps, 0)):
        advantages, closed = ppo_selfplay.estimate_advantages(whole, 0.9, gae_lambda)
        expected = np.where(closed.any(2), advantages.sum(2), np.nan)[1:]
        np.testing.assert_allclose(fixed(length, gae_lambda), expected, atol=1e-5)


def test_the_loss_over_the_valid_rows_is_ppo_selfplays():
    torch.manual_seed(0)
    agent = Agent(describe("connect_four"), Design(32, 1))
    agent.value_scale.std.fill_(0.7)
    batch, member, coefs = fresh_batch(agent), Member(0, 0, agent, None), Coefs(0, 0.1)
    batch.watched, batch.valid = torch.rand(2, 64) < 0.6
    batch.logprobs = (batch.logprobs + 0.3 * torch.randn(64)) * ~batch.watched
    ours, figures = ppo_gpu.ppo_loss(ppo_gpu.Args(vf_coef=2), member, batch, coefs)
    theirs, named = ppo_selfplay.ppo_loss(
        ppo_selfplay.Args(vf_coef=2), member, batch[batch.valid.nonzero()[:, 0]], coefs
    )
    torch.testing.assert_close(figures, torch.stack([named[name] for name in ppo_gpu.FIGURES]))
    torch.testing.assert_close(*(torch.autograd.grad(loss, agent.network.parameters()) for loss in (ours, theirs)))


@pytest.mark.parametrize(
    "game", [pytest.param(name, marks=[pytest.mark.slow] * (name != "connect four")) for name in GAMES]
)
def test_a_seed_gives_the_same_weights_when_replayed(tmp_path, monkeypatch, game):
    def eagerly(function):
        with OnTheDevice():
            function()

    found = []
    for name, graph_of in {"eager": lambda one: partial(eagerly, one), "replayed": replayed}.items():
        monkeypatch.setattr(Graphs, "of", staticmethod(graph_of))
        found.append(members_of(train(tmp_path / name, "--total-iterations 12", *GAMES[game])))
    assert torch.equal(*found)
    assert len({value for _, value in scalars(tmp_path / "replayed")["losses/value_loss"]}) > 1


@pytest.mark.parametrize("traits", [{}, {"markers": [0]}])
def test_a_network_that_is_shown_turned_boards_or_markers_can_be_captured(traits):
    agent = Agent(replace(describe("connect_four"), **traits), Design(32, 1), tie_mirror_images=False)
    batch, values = fresh_batch(agent), torch.zeros(64)
    agent.value_scale.std.fill_(1)
    replay = replayed(lambda: values.copy_(agent.evaluate(batch)[1].detach()))
    batch.obs.zero_()  # which every symmetry leaves as it is
    replay()
    torch.testing.assert_close(values, agent(batch.obs, batch.masks, batch.seats)[1])


@pytest.mark.parametrize("idiom", [lambda x: x.sum().item(), lambda x: x[x > 0], lambda x: x[[0]], torch.Tensor.numpy])
def test_the_replay_refuses_what_a_capture_does(idiom):
    with pytest.raises(RuntimeError, match="cannot be captured"):
        replayed(partial(idiom, torch.ones(2)))


@pytest.mark.slow
@needs_a_gpu
@pytest.mark.parametrize("game", GAMES)
def test_graphs_on_a_gpu_learn_as_its_eager_functions_do(tmp_path, monkeypatch, capsys, game):
    """Its sums have no fixed order, so the two part slowly. Another seed shows how far apart strangers are."""
    flags = "--device cuda --total-iterations 3", *GAMES[game]
    captured = members_of(train(tmp_path / "captured", *flags))
    assert "could not be captured" not in capsys.readouterr().out
    monkeypatch.setattr(graphs, "capture", lambda function, *_: function)
    eager, slower = (members_of(train(tmp_path / str(lr), *flags, lr)) for lr in ("", "--learning-rate 0.001"))
    assert (captured - eager).norm() < 0.2 * (slower - eager).norm()


@pytest.mark.parametrize("game", ["connect_four", pytest.param(TRICKS, marks=pytest.mark.slow)])
def test_no_tensor_of_a_graph_is_left_on_the_host(game, monkeypatch):
    """Mixing the meta device's tensors with the CPU's fails."""
    monkeypatch.setattr(optimizer, "adam", lambda *_, **__: None)  # torch's own, of which that device has no kernel
    setup = settled("ppo_gpu", "--device cpu --num-envs 8 --width 32 --env-id", One(game))
    args, run = setup.args, SimpleNamespace(spec=setup.spec, prepare=lambda agent: agent.to("meta"))
    args.device = "meta"
    member, rollout = ppo_gpu.make_member(args, run, setup.design, 0, 0), ppo_gpu.empty_rollout(args, run)
    host = SimpleNamespace(games=slice(0, 4), upload=lambda *_: None, download=lambda _: None)
    opponent = SimpleNamespace(agent=member.agent.frozen_copy(), games=slice(0, 2))
    ppo_gpu.decide(partial(ppo_gpu.choose, args, [member.agent], [opponent]), rollout, 4, host)
    ppo_gpu.Learning(args, [member], 16, ppo_gpu.ppo_loss)(host, rollout)
    assert all(weight.grad.is_meta for weight in member.agent.network.parameters())


@pytest.mark.slow
@on_each_device
def test_a_decision_that_waits_through_many_rollouts_is_learnt(tmp_path, device):
    flags = "--total-iterations 100 --learning-rate 0.01 --ent-coef 0.02 --device", device
    policy = load_policy(train(tmp_path / "run", "--env-id", One(WAITING), *flags))
    assert policy.probs(np.eye(22, dtype=np.float32)[0], "first", action_mask=[1] * 4)[2] > 0.8


@pytest.mark.slow
@on_each_device
def test_a_network_that_cannot_be_captured_still_trains(tmp_path, capsys, device):
    (tmp_path / "reads.py").write_text(
        "import torch\n"
        "class Reads(torch.nn.Linear):\n"
        "    def __init__(self, grid, vector, outputs):\n"
        "        super().__init__(84, outputs + 1)\n"
        "    def forward(self, grid, vector):\n"
        "        out = super().forward(grid.flatten(1) / max(grid.max().item(), 1))\n"
        "        return out[:, :-1], out[:, -1]\n"
    )
    run = train(
        tmp_path / "run", "--total-iterations 8 --device", device, "--network", One(f"{tmp_path}/reads.py:Reads")
    )
    assert capsys.readouterr().out.count("could not be captured") == (device == "cuda")
    assert state_of(run)["finished"] and len({value for _, value in scalars(run)["losses/entropy"]}) == 8


def test_starting_up_does_not_count_towards_the_limit(tmp_path, monkeypatch):
    """On this clock, each capture takes an hour, and an iteration a minute."""
    now, play = [time.monotonic()], ppo_gpu.play_rollout

    def after(seconds, result):
        now[0] += seconds
        return result

    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(Graphs, "of", lambda self, function: after(3600, function))
    monkeypatch.setattr(ppo_gpu, "play_rollout", lambda *given: after(60, play(*given)))
    monkeypatch.setattr("arena.run.cores.usable_cores", lambda: 1)
    assert state_of(train(tmp_path / "run", "--max-seconds 180 --revisit-prob 0"))["iteration"] == 3


def test_threads_change_nothing(tmp_path):
    runs = [train(tmp_path / str(count), "--total-iterations 6 --num-workers", count) for count in (0, 3)]
    assert torch.equal(*map(members_of, runs))


def test_opponents_divide_the_games_as_the_reload_flags_say(tmp_path):
    run = train(tmp_path / "run", "--total-iterations 24 --size-population 3 --selfplay-recent-prob 0.75")
    curves, population = scalars(run), state_of(run)["parts"]["population"]
    assert curves["selfplay/recent_share"][-1][1] == 0.75
    assert curves["opponent_age/historical"][-1][1] >= 0 and max(age for _, age in curves["opponent_age/recent"]) <= 10
    assert [member["iterations"] for member in population["members"]] == [8, 8, 8]
    assert all(len(list(folder.glob("*.pt"))) == 5 for folder in (run / "pool/policy_0").iterdir())


def test_a_frozen_opponent_takes_its_own_argmax_in_its_own_games():
    torch.manual_seed(0)
    learner, frozen = (Agent(describe("connect_four"), Design(32, 1)) for _ in range(2))
    seen = fresh_batch(learner)
    seen.controllers = torch.arange(64) % 2
    opponents = [SimpleNamespace(agent=frozen, games=slice(0, 20)), SimpleNamespace(agent=None, games=slice(20, 64))]
    with torch.no_grad():
        chosen = ppo_gpu.choose(ppo_gpu.Args(opponent_actions="argmax"), [learner], opponents, seen)
        own, theirs = (agent(seen.obs, seen.masks, seen.seats)[0].logits.argmax(2) for agent in (learner, frozen))
    assert torch.equal(chosen["actions"][1::2], torch.cat([theirs[:20], own[20:]])[1::2])
    assert not torch.equal(chosen["actions"][::2], own[::2]) and seen.masks.gather(1, chosen["actions"]).all()
    assert torch.equal(chosen["watched"], seen.controllers == 1) and not chosen["logprobs"][1::2].any()


@pytest.mark.parametrize(("score", "revisits"), [(0.0, True), (1.0, False)])
def test_games_begin_at_defeats_only_if_there_are_any(tmp_path, monkeypatch, score, revisits):
    def play(self, agent, partners, seed):
        full = self._games.rules.blank.copy()
        full["taken"] = 0b111111  # the first column
        return np.full(16, score), full[: int(score == 0)]

    def count(choose, rollout, step, half):
        decide(choose, rollout, step, half)
        shares.append(1 - rollout.masks[step, half.games, 0].float().mean().item())

    shares, decide = [], ppo_gpu.decide
    monkeypatch.setattr(Sparring, "_play", play)
    monkeypatch.setattr(ppo_gpu, "decide", count)
    run = train(tmp_path / "run", "--total-iterations 16 --revisit-prob 1 --learning-rate 1e-6")
    assert (min(shares[-8:]) == 1) == revisits and scalars(run)["sparring/revisit_prob"][-1][1] == revisits


@pytest.mark.slow
def test_its_run_is_an_ordinary_one(tmp_path, capsys):
    run = train(tmp_path / "run", "--total-iterations 8 --size-population 2")
    before = weights(run)
    next((run / "pool/policy_0/member_0").glob("*.pt")).write_bytes(b"damaged")
    resume(run, "--total-iterations 24", script="ppo_gpu")
    assert not torch.equal(before, weights(run)) and "rating/policy_0/member_1" in scalars(run)
    arena("evaluate", run, "--games 8 --simulations 4 --out", tmp_path / "judged")
    arena("export", run, "--out", tmp_path / "bot.py")
    ppo_selfplay.main(words("--init-from", run, "--total-iterations 1 --num-envs 32 --run-dir", tmp_path / "next"))
    assert (tmp_path / "bot.py").exists() and state_of(tmp_path / "next")["finished"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--env-id", One(toy("odd_turns"))], "its rules are not compiled. Use ppo_selfplay.py"),
        (["--env-id tennis_2t1p"], "its seats move at once. Use ppo_selfplay.py"),
        (["--num-envs 33"], "even number"),
        (["--average strategies"], "--average weights"),
        (["--num-processes 2"], "does not train in copies"),
    ],
)
def test_what_has_no_fixed_shapes_is_refused(tmp_path, refused, flags, message):
    assert message in refused(train, tmp_path / "run", *flags) and not (tmp_path / "run").exists()


@pytest.mark.parametrize(("has_gpu", "game", "names_it"), [(1, "othello", 1), (0, "othello", 0), (1, "tennis_2t1p", 0)])
def test_ppo_selfplay_names_the_faster_script_where_it_would_run(monkeypatch, has_gpu, game, names_it):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(has_gpu))
    notices = settled("ppo_selfplay", "--device cpu --env-id", game).notices
    assert sum("ppo_gpu.py" in notice for notice in notices) == names_it


def test_a_writer_keeps_what_it_was_given_in_order_and_stops_at_a_failure():
    def fail():
        raise RunError("the disk is full")

    writer, go, written, tensor = Writer(aside=True), threading.Event(), [], torch.zeros(1)
    writer.do(lambda: go.wait())
    writer.do(lambda given: written.append(given.item()), tensor)
    tensor += 1
    writer.do(fail)
    writer.do(lambda: written.append("deleted"))
    go.set()
    with pytest.raises(RunError, match="full"):
        writer.finish()
    assert written == [0]
