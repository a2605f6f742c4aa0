"""bfloat16, compiling, and devices other than the CPU. Each test on a GPU runs on the CPU too."""

import numpy as np
import pytest
import torch
from batches import fresh_batch, ppo_loss
from conftest import on_each_device, resume, settled, state_of, train, weights
from torch.utils._python_dispatch import TorchDispatchMode

from arena import load_policy
from arena.games import Host, game_seeds
from arena.games.examining.probe import describe
from arena.nn import Agent, Design, fast, make_optimizer
from arena.nn.optimizer import orthogonalise, orthogonalise_in_bfloat16
from arena.play.players import RandomPlayer, find
from arena.run import machine
from arena.train import Batch

pytestmark = pytest.mark.usefixtures("no_figures")


def gradient_of(agent, batch):
    agent.zero_grad()
    ppo_loss(agent, batch, 0.1, vf_coef=1)[0].backward()
    return torch.cat([weight.grad.flatten() for weight in agent.network.parameters()]).cpu()


@pytest.fixture
def agent():
    torch.manual_seed(0)
    agent = Agent(describe("connect_four"), Design(64, 1))
    agent.value_scale.std.fill_(1)
    return agent


def test_bfloat16_gives_nearly_the_same_gradient_and_full_precision_outputs(agent):
    batch = fresh_batch(agent, rows=100)  # which is padded
    exact = gradient_of(agent, batch)
    agent.precision = "bfloat16"
    rounded = gradient_of(agent, batch)
    assert 0 < (rounded - exact).norm() < 0.1 * exact.norm()
    outputs = agent.outputs(batch.obs, batch.seats)[0]
    assert outputs.shape == (100, 7) and not torch.equal(outputs, outputs.bfloat16().float())


def test_batches_of_any_size_need_few_kernels_and_little_padding():
    sizes = {rows: len(fast._padded(torch.zeros(rows, 0))) for rows in range(1, 8193)}
    assert len(set(sizes.values())) == 64 and all(0 <= size - rows < max(64, rows / 16) for rows, size in sizes.items())


def test_a_compiled_update_is_one_graph_with_the_same_gradient(agent, monkeypatch):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    torch.compiler.reset()  # or the graphs of earlier tests would count
    call = torch.compile(fast._call, backend=backend, dynamic=False)
    monkeypatch.setattr(fast, "_compiled", lambda kind: call)
    batches = [fresh_batch(agent, rows) for rows in (100, 101)]
    expected = [gradient_of(agent, batch) for batch in batches]
    agent.compiles = True
    torch.testing.assert_close([gradient_of(agent, batch) for batch in batches], expected)
    assert len(graphs) == 1


@pytest.mark.parametrize(
    ("flags", "native", "expected"),
    [
        ("", True, "bfloat16"),
        ("", False, "float32"),
        ("--memory", True, "float32"),
        ("--env-id CartPole-v1", True, "float32"),
    ],
)
def test_bfloat16_is_chosen_for_boards_where_the_hardware_has_it(tmp_path, monkeypatch, flags, native, expected):
    monkeypatch.setattr(machine, "has_bfloat16", lambda device: native)
    run = train(tmp_path / "run", "--width 64 --num-envs 256 --num-workers 0 --total-iterations 1", flags)
    assert state_of(run)["args"]["precision"] == expected


class LikeApple(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        assert operation is not torch.ops.aten.take.default, "mps has no Tensor.take"
        return operation(*arguments, **options or {})


@pytest.mark.parametrize("game", ["connect_four", "othello"])
def test_a_step_stays_on_a_device_that_has_no_foreach_kernels_and_no_take(game):
    """The meta device holds no numbers, so reading one back fails, as does mixing its tensors with the CPU's."""
    spec, rows = describe(game), torch.zeros(8, dtype=torch.int64, device="meta")
    with LikeApple():
        agent = Agent(spec, Design(32, 1)).to("meta")
        obs, masks = (rows.new_zeros(8, size) for size in (spec.layout.observation_size, spec.layout.mask_size))
        batch = Batch(obs=obs, masks=masks.bool(), seats=rows, actions=rows[:, None], watched=rows.bool())
        batch.logprobs = batch.advantages = batch.returns = rows.float()
        ppo_loss(agent, batch, 0.1, vf_coef=1)[0].backward()
        make_optimizer(agent, "muon", 0.01).step()
    assert all(weight.grad.is_meta for weight in agent.network.parameters())


@pytest.mark.parametrize("game", ["connect_four", "tennis_2t1p"])
def test_threads_step_compiled_games_as_one_does(game):
    def lines(threads):
        with Host(describe(game), 50, threads) as host:
            games, player, seen = host.open(50), RandomPlayer(0), []
            games.reset(game_seeds(50, 0), opening=(0, 3))
            for _ in range(60):
                where = find(games.acting)
                games.actions[where] = player.act(games, where)
                games.step()
                seen += [games.obs[games.acting], games.rewards.copy(), games.done.copy()]
            return seen

    assert all(map(np.array_equal, lines(0), lines(3))) and any(done.any() for done in lines(3)[2::3])


def test_a_gpu_gets_larger_batches_and_a_larger_network(monkeypatch):
    monkeypatch.setattr(machine, "choose_device", lambda name, weights: name)

    def chosen(device):
        return settled("ppo_selfplay", "--max-seconds 100 --precision float32 --device", device).args

    small, large = chosen("cpu"), chosen("cuda:1")
    assert large.num_envs == 16 * small.num_envs and large.width > small.width
    assert large.num_minibatches == small.num_minibatches


def test_a_gpu_does_not_delay_alphazeros_first_games(monkeypatch):
    monkeypatch.setattr(machine, "choose_device", lambda name, weights: name)
    small, large = (settled("alphazero", "--precision float32 --device", device).args for device in ("cpu", "cuda"))
    assert (large.num_envs, large.simulations) == (small.num_envs, small.simulations)


@on_each_device
@pytest.mark.parametrize("compiles", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_devices_gradient_is_the_plain_one(agent, device, compiles):
    torch.compiler.reset()
    batch = fresh_batch(agent)
    expected = gradient_of(agent, batch)
    agent.to(device).compiles = compiles
    there = Batch(**{name: agent.tensors(column.numpy())[0] for name, column in vars(batch).items()})
    for _ in range(4):  # a graph is captured on the second call, and replayed after that
        torch.testing.assert_close(gradient_of(agent, there), expected, atol=1e-3, rtol=1e-2)


@pytest.mark.parametrize("shape", [(32, 64), (64, 32)])
def test_a_gpus_way_of_orthogonalising_agrees_with_the_cpus(shape):
    matrices = list(torch.randn(3, *shape, generator=torch.Generator().manual_seed(0)))
    for rounded, exact in zip(orthogonalise_in_bfloat16(matrices), orthogonalise(matrices), strict=True):
        assert (rounded - exact).norm() < 0.1 * exact.norm()


SCRIPTS = {
    "ppo_selfplay": "--precision bfloat16",
    "ppo_pbt": "--precision bfloat16",
    "ppo_gpu": "--precision bfloat16",
    "alphazero": "--precision bfloat16 --simulations 4 --num-actors 1 --warmup-positions 64 --gate-games 4",
    "impala": "--num-actors 1",
    "brexit": "--opponents random --simulations 4 --games-per-generation 16 --eval-games 4",
    "imitate": "--teacher random",
}


@pytest.mark.slow
@on_each_device
@pytest.mark.parametrize("script", SCRIPTS)
def test_a_run_from_any_device_plays_and_resumes_on_the_cpu(tmp_path, device, script):
    flags = f"--device {device} --width 32 --num-envs 32 --total-iterations 4"
    run = train(tmp_path / "run", flags, SCRIPTS[script], script=script)
    assert load_policy(run).act({"observation": np.zeros((6, 7, 2)), "action_mask": [1] * 7}, 0) in range(7)
    before = weights(run)
    resume(run, "--device cpu --total-iterations 6", script=script)
    assert state_of(run)["iteration"] == 6 and weights(run).isfinite().all() and before.isfinite().all()


def test_a_loaded_policy_moves_on_one_thread_and_leaves_its_callers_number(small_run):
    policy, during = load_policy(small_run), []
    policy.agents[0].network.register_forward_hook(lambda *_: during.append(torch.get_num_threads()))
    torch.set_num_threads(3)
    try:
        for ask in (policy.act, policy.probs, policy.value):
            ask({"observation": np.zeros((6, 7, 2)), "action_mask": [1] * 7}, 0)
        with pytest.raises(ValueError, match="not a seat"):
            policy.act(np.zeros((6, 7, 2)), "nobody")
        assert during == [1, 1, 1] and torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(1)
