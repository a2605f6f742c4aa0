"""The first layer for wide observations, against torch's plain one."""

import copy

import pytest
import torch
from torch import nn

from arena.nn import make_optimizer, sparse
from arena.run import ranks


def layers():
    torch.manual_seed(0)
    ours, plain = sparse.SparseLinear(600, 40), nn.Linear(600, 40)
    plain.load_state_dict(ours.state_dict())
    return ours, plain


def rows(density):
    x = torch.randn(50, 600) * (torch.rand(50, 600) < density)
    x[[0, 7, -1]] = x[:, [0, -1]] = 0  # empty at each end, where an offset could slip
    return x


@pytest.mark.parametrize(("density", "is_sparse"), [(0, True), (0.03, True), (0.5, False)])
def test_outputs_and_gradients_are_a_plain_layers(density, is_sparse, monkeypatch):
    ours, plain = layers()
    calls, sums, x = [], sparse._sums, rows(density)
    monkeypatch.setattr(sparse, "_sums", lambda *given: calls.append(1) or sums(*given))
    torch.testing.assert_close(ours(x), plain(x))
    for layer in (ours, plain):
        layer(x).sin().sum().backward()
    torch.testing.assert_close(ours.weight.grad, plain.weight.grad)
    torch.testing.assert_close(ours.bias.grad, plain.bias.grad)
    assert bool(calls) == is_sparse


def test_an_input_that_learns_gets_its_gradient():
    ours, plain = layers()
    x = rows(0.03).requires_grad_()
    torch.testing.assert_close(*(torch.autograd.grad(layer(x).sin().sum(), x) for layer in (ours, plain)))


@pytest.mark.parametrize("kind", ["adam", "muon"])
@pytest.mark.parametrize("processes", [1, 2])
def test_steps_are_a_plain_layers_though_its_weight_lies_by_column(kind, processes, monkeypatch):
    monkeypatch.setattr(ranks, "size", lambda: processes)
    ours, plain = layers()
    batches, first = [rows(density) for density in (0.03, 0.5, 0.03)], copy.deepcopy(plain)
    for layer in (ours, plain):
        optimizer = make_optimizer(layer, kind, 0.01)
        for x in batches:
            optimizer.zero_grad()
            layer(x).sin().sum().backward()
            ranks.average_gradients(layer.parameters(), len(x))
            optimizer.step()
    assert (ours.weight - plain.weight).norm() < 0.01 * (plain.weight - first.weight).norm()
