"""Named axes: how they are declared or found, and the network in which a move reads the entries that it names."""

import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from axes_games import Market
from conftest import ROOT, One, arena, resume, state_of, train, untrained

from arena import check_game, load_policy
from arena.common import trust
from arena.games import Host, describe, game_seeds
from arena.games.symmetries import group_of
from arena.nn import Agent, Design, make_optimizer
from arena.play import find
from arena.play.players import RandomPlayer
from arena_utils import load_file, save_file

pytestmark = pytest.mark.usefixtures("no_figures")
MARKET, PAWNS = (f"{ROOT}/tests/axes_games.py:{name}" for name in ("Market", "Pawns"))


def positions(spec, steps=4, size=32):
    with Host(spec, size, 0) as host:
        (games := host.open(size)).reset(game_seeds(size, 0))
        seen = []
        for _ in range(steps):
            where = find(games.acting)
            seen.append((games.obs[where], games.mask[where], where[1]))
            games.actions[where] = RandomPlayer().act(games, where)
            games.step()
    return [torch.tensor(np.concatenate(column)) for column in zip(*seen, strict=True)]


def scrambled(spec, **design):
    torch.manual_seed(0)
    agent = Agent(spec, Design(16, 1, **design))
    with torch.no_grad():
        for weight in agent.parameters():
            weight.add_(0.1 * torch.randn_like(weight))
    return agent


@pytest.mark.parametrize("entries", [False, True])
def test_a_declared_array_is_found_in_a_flat_box_or_in_a_dict(entries):
    spec, game = describe(MARKET, {"entries": entries}), Market(entries=entries)
    game.reset(seed=0)
    (row,), _, _ = spec.layout.rows([(0, (game.observe("player_0"), None))])
    start = spec.axes["arrays"]["stock"]["start"]
    assert row[start : start + 12].tolist() == game.stock.ravel().tolist() and not spec.layout.grid_shape


@pytest.mark.parametrize(
    ("entries", "metadata", "message"),
    [
        (False, {"move": ("stall", "seat")}, "4 (stall) × 2 (seat) = 8 moves, but the space has 12"),
        (False, {"move": ("stal", "fruit")}, "Did you mean stall?"),
        (False, {"observation": {"stock": ("stall", "fruit"), "rest": (5,)}}, "17 numbers"),
        (True, {"observation": {"stock": ("fruit", "stall")}}, "3 (fruit) × 4 (stall) = 12, but the space has (4, 3)"),
        (True, {"observation": {"stok": ("stall", "fruit")}}, "has 'stok', but the observation's entries are"),
        (False, {"axes": {"stall": 4, "fruit": ["fig", "fig", "plum"]}}, "labels that all differ"),
        (False, {"axes": ["stall", "fruit"]}, "with dicts for 'axes'"),
        (False, {"observation": {"all": (18,)}}, "so the axes are not used"),
    ],
)
def test_a_declaration_that_does_not_fit_is_named_with_its_sizes(entries, metadata, message):
    (finding,) = check_game(Market, {"entries": entries, "metadata": metadata})
    assert message in finding


@pytest.mark.parametrize(
    ("moves", "found"),
    [("from to", ["cell", "cell"]), ("cell way", ["cell", 3]), ("way cell", [3, "cell"]), ("shuffled", None)],
)
def test_a_boards_masks_show_how_its_moves_count(moves, found):
    assert describe(PAWNS, {"moves": moves}).axes.get("move") == found


def test_a_board_that_shows_colours_is_read_by_whose_move_it_is():
    assert describe("openspiel/breakthrough(rows=6,columns=6)").axes["move"] == ["cell", 12]


def test_huge_numbers_reach_the_axes_at_the_scale_that_they_are_given():
    stock = describe(MARKET.replace(":Market", ":DearMarket")).axes["arrays"]["stock"]
    assert stock["largest"] == pytest.approx(1) and not stock["counts"]


def test_a_board_whose_moves_are_columns_or_cells_keeps_the_usual_network():
    assert not describe("classic/connect_four").axes and not describe("classic/tictactoe").axes


def test_moves_from_one_cell_to_another_get_the_boards_symmetry():
    flip = group_of(describe(PAWNS)).actions[1]
    assert flip[16 * 0 + 5] == 16 * 3 + 6 and flip[16 * 13 + 8] == 16 * 14 + 11


@pytest.mark.parametrize(("env_id", "kwargs"), [(MARKET, {}), (PAWNS, {}), (PAWNS, {"moves": "way cell"})])
def test_scoring_only_the_legal_moves_gives_the_same_policy_and_gradients(env_id, kwargs):
    agent = scrambled(spec := describe(env_id, kwargs))
    obs, masks, seats = positions(spec)
    results = []
    for outputs in (agent._outputs(obs, seats, None, masks)[0], agent.outputs(obs, seats)[0]):
        loss = outputs[masks].sin().sum()
        results.append([outputs[masks], torch.autograd.grad(loss, list(agent.axes.parameters()), allow_unused=True)])
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3)


def test_a_row_that_is_turned_for_training_keeps_its_legal_moves():
    agent = scrambled(spec := describe(PAWNS))
    obs, masks, seats = positions(spec)
    cells, actions = (torch.tensor(order[1]) for order in group_of(spec))
    plain, flipped = agent(obs, masks, seats)[0], agent(obs[:, cells], masks[:, actions], seats)[0]
    turned = agent.turned(obs, masks, seats)[0].logits[:, 0].exp()
    as_each = [
        (turned - one).abs().amax(1) < 1e-5 for one in (plain.logits[:, 0].exp(), flipped.logits[:, 0, actions].exp())
    ]
    assert (as_each[0] | as_each[1]).all() and not as_each[0].all() and not as_each[1].all()


def test_what_is_learnt_of_some_moves_holds_for_those_that_were_never_right():
    """The rule is to take the largest pile, but in the lessons that is never at the last stall."""
    spec = describe(MARKET)
    obs, masks, seats = positions(spec, 4, 400)
    stock = obs[:, :12]
    best = stock == stock.amax(1, keepdim=True)
    taught, unseen, right = ~best[:, 9:].any(1), ~best[:, :9].any(1), []
    for own in (spec, replace(spec, axes={})):
        torch.manual_seed(0)
        optimizer = make_optimizer(agent := Agent(own, Design(32, 1)), "muon", 0.01)
        for _ in range(40):
            optimizer.zero_grad()
            logits = agent(obs[taught], masks[taught], seats[taught])[0].logits[:, 0]
            (-logits.masked_fill(~best[taught], -1e9).logsumexp(1).mean()).backward()
            optimizer.step()
        right.append(best[unseen].gather(1, agent(obs[unseen], masks[unseen], seats[unseen])[0].mode()).float().mean())
    assert right[0] > 0.6 and right[1] < 0.2


@pytest.mark.parametrize(
    ("env_id", "design"),
    [(MARKET, {}), (MARKET, {"memory": 8, "options": 2}), (PAWNS, {})],
)
@pytest.mark.slow
def test_every_export_follows_the_axes(tmp_path, capsys, env_id, design):
    trust.remember(env_id)
    save_file(path := tmp_path / "player.pt", "snapshot", scrambled(describe(env_id), **design).snapshot(timesteps=0))
    for name, flags in {
        "bot.py": "",
        "bot.mjs": "",
        "bot.onnx": "",
        "small.py": "--max-bytes 10000000 --min-strength 0",
    }.items():
        arena("export", path, "--out", tmp_path / name, flags)
        assert float(re.search(r"agrees .* within (\S+)\.", capsys.readouterr().out)[1]) < 2e-4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "flags"),
    [
        ("ppo_selfplay", "--memory"),
        ("ppo_pbt", "--size-population 2 --fitness-games 4"),
        ("impala", "--num-actors 1"),
        ("alphazero", "--num-envs 8"),
        ("brexit", "--opponents random --num-envs 8 --simulations 2 --games-per-generation 8"),
        ("imitate", "--teacher random"),
    ],
)
def test_every_script_trains_the_axes(tmp_path, script, flags):
    run = train(tmp_path / "run", "--env-id", PAWNS, "--total-iterations 3 --num-workers 0", flags, script=script)
    assert load_policy(run).agents[0].axes
    arena("evaluate", run, "random --games 2 --num-workers 0 --simulations 4 --out", tmp_path / "out")


def test_a_snapshot_from_before_axes_keeps_its_network_and_so_does_a_run_that_starts_from_it(tmp_path, capsys):
    path = untrained(tmp_path, replace(describe(MARKET), axes={}))
    snapshot = load_file(path, "snapshot")
    del snapshot["game"]["axes"]
    save_file(path, "snapshot", snapshot)
    run = train(
        tmp_path / "run", "--env-id", MARKET, "--total-iterations 1 --num-workers 0 --width 16 --init-from", path
    )
    resume(run, "--total-iterations 2")
    assert not load_policy(run).agents[0].axes and "network of --init-from is kept" in capsys.readouterr().out


def takes_the_largest_pile(player, players):
    policy, game, right = load_policy(player), Market(players), []
    for seed in range(100):
        game.reset(seed=seed)
        right.append(game.stock.ravel()[policy.act(game.observe("player_0"), "player_0")] == game.stock.max())
    return np.mean(right)


@pytest.mark.slow
def test_a_run_for_two_players_starts_one_for_three(tmp_path):
    flags = "--env-id", MARKET, "--num-workers 0"
    two = train(tmp_path / "two", *flags, "--total-iterations 30")
    three = train(
        tmp_path / "three", *flags, "--total-iterations 1 --env-kwargs", One("{players: 3}"), "--init-from", two
    )
    assert takes_the_largest_pile(two, 2) > 0.9
    assert takes_the_largest_pile(three / "pool/policy_0/member_0/iteration_000000.pt", 3) > 0.85
    assert len(state_of(three)["game"]["seats"]) == 3
