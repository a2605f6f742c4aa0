"""The advantage estimate and the loss, against arithmetic."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from batches import fresh_batch, one_seat, ppo_loss
from conftest import train
from hypothesis import given
from hypothesis import strategies as st

import ppo_selfplay
from arena.errors import UserError
from arena.games.examining.probe import describe
from arena.nn.agent import Agent, Design
from arena.nn.distributions import ActionDistribution
from arena.nn.optimizer import orthogonalise
from arena.play.loading import load_agents
from arena.train import Coefs, Member
from arena.train.rollout import Batch, Rollout
from ppo_selfplay import estimate_advantages


def estimate(rollout, gamma=0.5, lam=0.5):
    advantages, closed = estimate_advantages(rollout, gamma, lam)
    return advantages[closed].tolist()


def test_loser_is_paid_on_the_winners_move():
    assert estimate(one_seat((0.25, 0, None), (None, -1, 0))) == [-1.25]


def test_discount_is_per_decision_and_rewards_between_add_up():
    # Last: 4 - 2 = 2. First: (1 + 2) + 0.5 * 2 - 1 = 3, plus 0.25 * 2.
    assert estimate(one_seat((1, 1, None), (None, 2, None), (None, 0, None), (2, 4, 0))) == [3.5, 2]


def test_truncation_bootstraps_and_the_next_episode_stays_out():
    assert estimate(one_seat((1, 1, 6), (None, 100, None), (3, 5, 0))) == [1 + 3 - 1, 5 - 3]


def test_open_decision_lends_its_value_and_is_not_trained_on():
    assert estimate(one_seat((1, 0, None), (8, 7, None))) == [0.5 * 8 - 1]


def test_open_decision_is_carried_with_its_rewards_and_log_probability():
    games, maker, other = SimpleNamespace(acting=np.zeros((1, 1))), *(SimpleNamespace(experience=[]) for _ in "ab")
    here = np.zeros(1, int), np.zeros(1, int)
    carried = None
    for member, reward in ((maker, 1), (None, 2), (other, 10)):
        rollout = Rollout(1, games, carried)
        if member:
            rollout.record(1, here, member, logprobs=-0.5 * reward, values=torch.tensor([4.0]))
        rollout.rewards[1] = reward
        carried = rollout.hand_out(*estimate_advantages(rollout, 0.5, 0.5))
    batch = Batch.join(maker.experience)
    assert (batch.logprobs.tolist(), batch.returns.tolist()) == ([-0.5], [1 + 2 + 0.5 * 4])
    assert len(Batch.join(other.experience)) == 0


small = st.integers(-8, 8).map(float)


@given(
    st.lists(st.tuples(st.none() | small, small, st.none() | small), min_size=1, max_size=12),
    st.floats(0, 1),
    st.floats(0, 1),
)
def test_estimate_is_the_discounted_sum_of_errors(steps, gamma, lam):
    def forward(start):
        reward = 0
        for step in range(start, len(steps)):
            value, paid, end = steps[step]
            if step > start and value is not None:
                return reward + gamma * value - steps[start][0] + gamma * lam * (forward(step) or 0)
            reward += paid
            if end is not None:
                return reward + gamma * end - steps[start][0]
        return None

    expected = [forward(start) for start, step in enumerate(steps) if step[0] is not None]
    assert estimate(one_seat(*steps), gamma, lam) == pytest.approx([x for x in expected if x is not None], abs=1e-4)


def test_first_ratio_is_one_and_the_loss_is_as_written():
    agent = Agent(describe("connect_four"), Design(32, 1))
    agent.value_scale.std.fill_(2)
    with torch.no_grad():
        agent.network.head.weight.zero_()
    batch = fresh_batch(agent)
    loss, figures = ppo_loss(agent, batch, 0.1, vf_coef=0.5)
    entropy = batch.masks.sum(1).float().log().mean()
    assert figures["approx_kl"] == 0
    assert loss.item() == pytest.approx(
        -batch.advantages.mean() + 0.25 * (batch.returns / 2).square().mean() - 0.1 * entropy
    )

    batch.logprobs -= np.log(2)  # a ratio of 2: gains are clipped at 1.2, losses are not
    expected = -torch.where(batch.advantages > 0, 1.2 * batch.advantages, 2 * batch.advantages).mean().item()
    assert ppo_loss(agent, batch, 0, vf_coef=0.5)[1]["policy_loss"].item() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("legal", [1, 4000])
def test_entropy_is_finite_with_one_legal_action_or_thousands(legal):
    layout = SimpleNamespace(options=[], branches=1, choices=4672, dimensions=0)
    outputs = torch.zeros(3, 4672, requires_grad=True)
    distribution = ActionDistribution(layout, outputs, torch.arange(4672).expand(3, -1) < legal, None)
    actions = distribution.sample()
    (distribution.entropy() + distribution.log_prob(actions)).sum().backward()
    assert distribution.entropy().tolist() == pytest.approx([np.log(legal)] * 3, abs=1e-3)
    assert actions.max() < legal and outputs.grad.isfinite().all()


def test_samples_follow_the_probabilities_and_gaussians_match_torch():
    torch.manual_seed(0)
    layout = SimpleNamespace(options=[], branches=1, choices=4, dimensions=2, mask_size=6)
    outputs = torch.tensor([[0, np.log(3), 9, np.log(6), 0.5, 7]], dtype=torch.float32).expand(20_000, -1)
    mask = torch.tensor([1, 1, 0, 1, 1, 0]).bool().expand(20_000, -1)
    distribution = ActionDistribution(layout, outputs, mask, torch.tensor([-1.0, 0.0]))
    actions = distribution.sample()
    shares = torch.tensor([0.1, 0.3, 0, 0.6])
    assert (actions[:, 0].long().bincount() / 20_000).tolist() == pytest.approx(shares.tolist(), abs=0.01)
    normal = torch.distributions.Normal(0.5, np.exp(-1.0).item())
    assert torch.allclose(
        distribution.log_prob(actions), shares[actions[:, 0].long()].log() + normal.log_prob(actions[:, 1]), atol=1e-4
    )


def test_the_kl_divergence_of_choices_and_gaussians_is_torchs():
    torch.manual_seed(0)
    layout = SimpleNamespace(options=[], branches=1, choices=3, dimensions=2, mask_size=5)
    mask, log_stds = torch.tensor([[1, 1, 0, 1, 0]]).bool(), torch.tensor([[-1.0, 0], [0.5, 0]])
    outputs, kinds = torch.randn(2, 1, 5), torch.distributions
    one, other = (ActionDistribution(layout, outputs[n], mask, log_stds[n]) for n in (0, 1))
    choices = [kinds.Categorical(logits=outputs[n, 0, :2]) for n in (0, 1)]
    normals = [kinds.Normal(outputs[n, 0, 3], log_stds[n, 0].exp()) for n in (0, 1)]
    assert one.kl(other).item() == pytest.approx(kinds.kl_divergence(*choices) + kinds.kl_divergence(*normals))


@pytest.mark.parametrize("shape", [(32, 200), (64, 48), (40, 40)])
def test_muon_keeps_directions_and_evens_out_their_sizes(shape):
    torch.manual_seed(0)
    u, _, v = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    sizes = u.T @ orthogonalise([u @ torch.diag(torch.logspace(-1.5, 0, min(shape))) @ v])[0] @ v.T
    assert sizes.diag().min() > 0.6 and sizes.diag().max() < 1.25
    assert (sizes - sizes.diag().diag()).abs().max() < 0.01


def test_a_learner_without_decisions_is_left_alone():
    agent = Agent(describe("connect_four"), Design(32, 1))
    member = Member(0, 0, agent, None)
    assert ppo_selfplay.update(ppo_selfplay.Args(), member, member.take_experience(), Coefs(1e-3, 0.1)) == {}
    assert agent.is_finite()


def test_a_mirrored_network_stays_symmetric_as_it_learns(small_run):
    agent = load_agents(small_run)[0]
    batch = fresh_batch(agent)
    logits, values = agent.outputs(batch.obs, batch.seats)
    flipped = agent.outputs(batch.obs.view(-1, 6, 7, 2).flip(2).flatten(1), batch.seats)
    assert logits.std() > 0.01 and values.std() > 0.001
    assert torch.allclose(logits, flipped[0].flip(1), atol=2e-3) and torch.allclose(values, flipped[1], atol=2e-3)


def test_an_opponents_move_teaches_by_the_learners_own_probability_of_it():
    """With uniform play among 7 moves, the ratio of a move made with certainty is 1/7, which clipping would silence."""
    agent = Agent(describe("connect_four"), Design(32, 1), tie_mirror_images=False)
    with torch.no_grad():
        agent.network.head.weight.zero_()
    rows = torch.zeros(2, dtype=torch.int64)
    batch = Batch(obs=torch.zeros(2, 84), masks=torch.ones(2, 7).bool(), seats=rows, actions=torch.tensor([[0], [3]]))
    batch.logprobs, batch.watched = torch.tensor([-np.log(7), 0], dtype=torch.float32), torch.tensor([False, True])
    batch.advantages, batch.returns = torch.tensor([0.0, -2.0]), torch.zeros(2)
    loss, figures = ppo_loss(agent, batch, 0, vf_coef=0, learn_from_opponents=True)
    loss.backward()
    weights = 1 + 1 / 7
    assert loss.item() == pytest.approx(2 / 7 / weights)
    assert agent.network.head.bias.grad[3].item() == pytest.approx(2 / 7 * 6 / 7 / weights)
    assert figures["approx_kl"] == pytest.approx(0, abs=1e-6) and figures["clipfrac"] == 0


@pytest.mark.parametrize(
    ("flags", "share"),
    [("", 1), ("--no-learn-from-opponents", 0.5), ("--fixed-opponents random --fixed-opponent-prob 1", 0.5)],
)
def test_a_learner_trains_on_snapshots_moves_but_never_on_a_fixed_opponents(
    tmp_path, monkeypatch, no_figures, flags, share
):
    update, batches = ppo_selfplay.update, []
    monkeypatch.setattr(ppo_selfplay, "update", lambda *given: batches.append(given[2]) or update(*given))
    train(tmp_path / "run", "--total-iterations 4", flags)
    assert sum(map(len, batches)) / (4 * 256) == pytest.approx(share, abs=0.07)
    if share == 1:  # the first opponent is the untrained snapshot, and it took its argmax
        opponent, moves = load_agents(tmp_path / "run/pool/policy_0/member_0/iteration_000000.pt")[0], batches[0]
        best = opponent(moves.obs, moves.masks, moves.seats)[0].mode()
        assert (best == moves.actions)[moves.watched].float().mean() > 0.8 > (best == moves.actions).float().mean()


def test_a_column_that_only_some_decisions_have_is_named():
    rollout = Rollout(2, SimpleNamespace(acting=np.zeros((1, 1))), None)
    here = np.zeros(1, int), np.zeros(1, int)
    rollout.record(1, here, None, values=torch.zeros(1), luck=torch.zeros(1))
    with pytest.raises(UserError, match="'luck'"):
        rollout.record(2, here, None, values=torch.zeros(1))
