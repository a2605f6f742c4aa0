"""Upset-downset and its solver, the search, and the two search scripts."""

import os
import signal
from collections import Counter
from functools import reduce

import numpy as np
import psutil
import pyspiel
import pytest
import torch
from conftest import resume, scalars, state_of, toy, train, untrained
from hypothesis import given
from hypothesis import strategies as st

import alphazero
import brexit
from arena import load_policy
from arena.errors import UserError
from arena.games import built_in_module
from arena.games.examining.probe import describe
from arena.games.stepping.host import Host, game_seeds
from arena.judge.tables import read_csv
from arena.nn.agent import Agent, Design
from arena.play.loading import load_agents
from arena.play.players import RandomPlayer
from arena.search import cache
from arena.search.puct import Search, draw_moves, network_evaluator
from arena.train.replay import Examples, ReplayBuffer
from benchmarks.search import improvement

pytestmark = pytest.mark.usefixtures("no_figures")

connect_four, upset_downset = built_in_module("connect_four"), built_in_module("upset_downset")
DOWN, UP, position, solve = upset_downset.DOWN, upset_downset.UP, upset_downset.position, upset_downset.solve
SMALL = "--width 32 --num-envs 16 --simulations 8 --batch-size 64"


def beside(*orders):
    from scipy.linalg import block_diag

    return block_diag(*orders)


def started(env_id, count, opening=(0, 0), **kwargs):
    games = Host(describe(env_id, kwargs), count, 0).open(count)
    games.reset(game_seeds(count, 0), opening)
    return games


def uniform(obs, masks, seats, games):
    return masks / masks.sum(1, keepdims=True), np.zeros(len(obs))


@given(st.lists(st.integers(1, 4), min_size=1, max_size=3))
def test_green_chains_are_nim(heaps):
    state = position(beside(*(np.triu(np.ones((heap, heap))) for heap in heaps)), "g" * sum(heaps))[0]
    assert solve(state)[:, -1].tolist() == [reduce(int.__xor__, heaps) != 0] * 2


@given(st.lists(st.booleans(), min_size=25, max_size=25), st.text("bgr", min_size=5, max_size=5))
def test_a_game_beside_its_negative_is_lost_by_whoever_starts(edges, colours):
    order = np.triu(np.reshape(edges, (5, 5)), 1)
    state = position(beside(order, order.T), colours + colours.translate(str.maketrans("br", "rb")))[0]
    assert not solve(state)[:, -1].any()


@pytest.mark.parametrize(("n", "orders"), [(3, 19), (4, 219)])
def test_the_chain_visits_every_order_about_equally(n, orders):
    state, seen = upset_downset.make(n, markov_exp=3).blank[0], []
    for _ in range(200 * orders):
        upset_downset.start(state)
        seen.append((tuple(state["cones"][UP, :n]), state["blue"] | state["red"], state["mover"]))
    counts = np.array(list(Counter(order for order, _, _ in seen).values()))
    assert len(counts) == orders and ((counts - 200) ** 2 / 200).mean() < 1.6
    assert np.mean([not coloured for _, coloured, _ in seen]) == pytest.approx(0.75 + 0.25 / 3**n, abs=0.02)
    assert np.mean([mover for *_, mover in seen]) == pytest.approx(0.5, abs=0.03)


def test_down_sees_itself_as_up():
    state, row = position([[0, 1], [0, 0]], "bg", DOWN)[0], np.zeros(12, np.int8)
    upset_downset.observe(state, DOWN, row)
    blue, green, red = row.reshape(2, 2, 3).transpose(2, 0, 1).tolist()
    assert (blue, green, red) == ([[0, 0], [0, 0]], [[0, 0], [0, 1]], [[1, 0], [1, 0]])
    assert upset_downset.legal(state) == 0b10


def test_relabelling_changes_neither_the_solution_nor_the_network():
    games, agent = started("upset_downset", 30), Agent(describe("upset_downset"), Design(16, 2))
    obs, labels = games.obs[games.acting], np.tile(np.arange(10), (30, 1))
    turned, (labels,) = upset_downset.symmetry(obs, [labels], np.random.default_rng(0))
    for state, row in zip(games.states, turned, strict=True):
        assert solve(state)[state["mover"], -1] == solve(upset_downset.rebuild(row)[0])[UP, -1]
    (logits, values), again = (agent.outputs(torch.tensor(rows), torch.zeros(30).long()) for rows in (obs, turned))
    torch.testing.assert_close([logits.gather(1, torch.tensor(labels)), values], list(again))


def test_search_proves_what_the_solver_knows():
    games = started("upset_downset", 60, n=7)
    visits, values = Search(games.spec, 3000).run(games.states, uniform)
    assert set(values) == {-1, 1} and not visits[~games.mask[games.acting]].any()
    for state, move, value in zip(games.states, visits.argmax(1), values, strict=True):
        wins, seat = solve(state), state["mover"]
        assert (
            wins[seat, -1] == (value > 0)
            and wins[seat, -1] != wins[1 - seat, state["left"] & ~state["cones"][seat, move]]
        )


def test_search_solves_tic_tac_toe_through_open_spiel():
    state = pyspiel.load_game("tic_tac_toe").new_initial_state().child(0)
    visits, values = Search(describe("openspiel/tic_tac_toe"), 5000).run([state, state.child(1)], uniform)
    assert values == pytest.approx([0, 1], abs=0.01) and visits[0, 4] > 0.9  # only the centre answers a corner


def test_values_are_for_the_mover_and_noise_is_only_at_the_root():
    def centre_is_good(obs, masks, seats, games):
        return uniform(obs, masks, seats, games)[0], 0.2 * (obs.reshape(-1, 6, 7, 2)[:, 5, 3] @ [1, -1])

    games = started("connect_four", 2)
    search = Search(games.spec, 200)
    visits, values = search.run(games.states, centre_is_good)
    assert visits.argmax(1).tolist() == [3, 3] and values == pytest.approx(0.2) and (visits[0] == visits[1]).all()
    noisy = search.run(games.states, centre_is_good, 0.9, np.random.default_rng(0)).visits
    assert np.abs(noisy[0] - noisy[1]).max() > 0.05


def test_temperature_draws_in_proportion_to_visits():
    visits, rng = np.tile([0.2, 0, 0.8], (5000, 1)), np.random.default_rng(0)
    shares = [np.mean(draw_moves(visits, np.full(5000, t), rng) == 0) for t in (1, 0.5, 0)]
    assert shares == pytest.approx([0.2, 0.04 / 0.68, 0], abs=0.015)


def test_search_goes_behind_a_ppo_snapshot(small_run, tmp_path):
    board = np.zeros((6, 7, 2), np.int8)
    board[5, [1, 2], 0] = board[[5, 4], 6, 1] = 1
    assert (
        load_policy(small_run, simulations=300).act({"observation": board, "action_mask": np.ones(7)}, "player_0") == 3
    )
    with pytest.raises(UserError, match="not discrete"):
        load_policy(untrained(tmp_path, describe("Pendulum-v1")), simulations=5)


def test_the_buffer_keeps_the_newest_and_mirrors_targets_with_boards():
    games, rng = started("connect_four", 10, (1, 1)), np.random.default_rng(0)
    obs = games.obs[games.acting]
    buffer, again = ReplayBuffer(games.spec, 6, "cpu"), ReplayBuffer(games.spec, 4, "cpu")
    buffer.add(
        Examples(obs, games.mask[games.acting], np.ones(10), obs.reshape(-1, 6, 7, 2)[:, 5, :, 1], np.arange(10))
    )
    again.load_state_dict(buffer.state_dict())
    batch = buffer.sample(300, rng)
    assert set(batch.values.tolist()) == {*range(4, 10)} and set(again.sample(99, rng).values.tolist()) == {6, 7, 8, 9}
    assert (
        torch.equal(batch.policies, batch.obs.view(-1, 6, 7, 2)[:, 5, :, 1].float())
        and len(batch.obs.unique(dim=0)) > 5
    )


def test_self_play_gives_each_mover_its_own_result():
    games = started("upset_downset", 20, n=6)
    args = alphazero.Args(td_lambda=1, temperature_moves=0)
    examples = alphazero.self_play(
        args, games, Search(games.spec, 2000), Agent(games.spec, Design(8, 1)), np.random.default_rng(0)
    )
    states = [upset_downset.rebuild(row)[0] for row in examples.obs]
    assert examples.values.tolist() == [1 if solve(state)[UP, state["left"]] else -1 for state in states]


def test_a_value_target_blends_later_searches_and_stops_at_an_exploring_move(monkeypatch):
    class Scripted:  # the first seat stacks column 0 and wins on the seventh move; every search says 0.2
        def run(self, roots, *_):
            return np.eye(7, dtype=np.float32)[roots["mover"]], np.full(1, 0.2, np.float32)

    def targets():
        games = started("connect_four", 1)
        args = alphazero.Args(td_lambda=0.5, temperature_moves=0)
        return alphazero.self_play(args, games, Scripted(), Agent(games.spec, Design(8, 1)), np.random.default_rng(0))

    assert targets().values == pytest.approx([0.075, 0.05, 0.1, 0, 0.2, -0.2, 0.6], abs=1e-6)
    moves = iter([0, 1, 0, 1, 0, 2, 0])
    monkeypatch.setattr(alphazero, "draw_moves", lambda *_: np.array([next(moves)]))
    assert targets().values[-3:] == pytest.approx([0, 0.2, 0.6], abs=1e-6)


def test_the_gate_leaves_out_starts_that_decide_the_game():
    assert alphazero.telling_scores(np.array([[1, 0], [0, 1], [1, 1], [0.5, 0]])).tolist() == [[1, 1], [0.5, 0]]


@pytest.mark.parametrize("slots", [3, 100_000])
def test_the_cache_gives_the_networks_own_answers(monkeypatch, slots):
    monkeypatch.setattr(cache, "NUMBERS", 8 * slots)
    games, asked = started("connect_four", 200, (0, 3)), []
    agent = Agent(games.spec, Design(16, 1))
    agent.value_scale.std.fill_(100)
    network = network_evaluator(agent)

    def judge(obs, masks, seats, labels):
        priors, values = network(obs, masks, seats, labels)
        return priors, values + labels

    recall = cache.cached(lambda *leaves: asked.append(len(leaves[0])) or judge(*leaves), 7)
    obs, masks, zeros = games.obs[games.acting], games.mask[games.acting], np.zeros(200, int)
    fewer = masks & (np.arange(7) > 0)
    for rest in [
        (masks, zeros, zeros),
        (masks, zeros + 1, zeros),
        (masks, zeros, zeros + 1),
        (fewer, zeros, zeros),
    ] * 2:
        for found, truth in zip(recall(obs, *rest), judge(obs, *rest), strict=True):
            np.testing.assert_allclose(found, truth, atol=1e-5)
    assert (sum(asked[4:]) < 10) == (slots > 3)


def test_the_losses_are_as_written():
    games = started("connect_four", 2)
    agent = Agent(games.spec, Design(16, 1, extra_outputs=7))
    torch.nn.init.zeros_(agent.network.head.weight)
    agent.value_scale.std.fill_(1)
    batch = Examples(
        torch.zeros(2, 84), torch.ones(2, 7).bool(), torch.arange(2), torch.eye(7)[:2], torch.tensor([1.0, 0])
    )
    assert [part.item() for part in alphazero.alphazero_loss(agent, batch)] == pytest.approx([np.log(7), 0.5])
    assert brexit.brexit_loss(agent, batch, batch)[0].item() == pytest.approx(
        (np.log(7) + 0.5) / np.log(7) ** 0.5 + np.log(7)
    )
    assert brexit.brexit_loss(agent, batch, None)[0].item() == pytest.approx(np.log(7) + 0.5)


@pytest.mark.parametrize(("variant", "favourite"), [("exit", 0), ("exit-omfs", 0), ("brexit-oms", 6), ("brexit", None)])
def test_each_variant_takes_its_own_priors_at_the_opponents_nodes(variant, favourite):
    agent = Agent(describe("connect_four"), Design(16, 1, extra_outputs=7))
    agent.network.head.bias.data[[0, 13]] = 9
    leaves = np.zeros((2, 84), np.int8), np.ones((2, 7), bool), np.array([0, 1]), np.array([0, 0])
    ours, theirs = brexit.judge_leaves(brexit.Args(variant=variant), agent, [RandomPlayer()], *leaves)[0]
    assert ours[0] > 0.99 and (theirs == pytest.approx(1 / 7) if favourite is None else theirs[favourite] > 0.99)


def test_brexit_learns_to_beat_its_opponent_and_stops_at_the_target(tmp_path):
    flags = '--env-id upset_downset --env-kwargs {"n":6} --opponents random --target-winrate 0.75'
    run = train(
        tmp_path / "run",
        flags,
        "--games-per-generation 200 --capture-video --simulations 16 --width 16 --total-iterations 20",
        script="brexit",
    )
    rates = [float(row["winrate"]) for row in read_csv(run / "winrates.csv")]
    assert rates[-1] >= 0.75 > max(rates[:-1], default=0)
    assert {"losses/opponent_model_loss", "video/self_play"} <= set(scalars(run))


def test_brexit_plays_open_spiel_and_opponents_that_show_only_moves(tmp_path, refused):
    flags = SMALL, "--env-id openspiel/tic_tac_toe --games-per-generation 20 --eval-games 4 --total-iterations 1"
    opponents = "--num-workers 0 --opponents mcts:5", toy("first_legal")
    assert "--one-hot" in refused(train, tmp_path / "run", *flags, *opponents, script="brexit")
    run = train(tmp_path / "run", *flags, *opponents, "--variant brexit-oms --one-hot", script="brexit")
    resume(run, "--total-iterations 2", script="brexit")
    assert [row["games"] for row in read_csv(run / "winrates.csv")] == ["20", "40"]


@pytest.mark.parametrize(
    ("script", "game"),
    [("alphazero", "classic/rps"), ("brexit", "openspiel/kuhn_poker")],
)
def test_other_games_are_sent_to_the_ppo_scripts(tmp_path, refused, script, game):
    assert "ppo_selfplay.py" in refused(train, tmp_path / "run", "--env-id", game, script=script)


@pytest.mark.slow
def test_alphazero_gates_keeps_its_ratio_and_survives_a_dead_actor(tmp_path, monkeypatch, refused):
    flags = "--num-actors 1 --warmup-positions 0 --gate-games 20 --win-ratio 1 --total-iterations 6"
    run = train(tmp_path / "run", SMALL, flags, script="alphazero")
    state = state_of(run)
    steps = max(float(own.get("step", 0)) for own in state["parts"]["apprentice"]["optimizer"]["state"].values())
    assert (
        steps == 4 * state["timesteps"] // 64
        and len(state["parts"]["pool"]["ids"]) == 1
        and scalars(run)["gating/score"]
    )

    learn = alphazero.learn

    def kill_the_actor(args, run, *rest):
        for child in psutil.Process().children() if run.iteration == 12 else ():
            if "spawn_main" in " ".join(child.cmdline()):
                os.kill(child.pid, signal.SIGKILL)
        learn(args, run, *rest)

    monkeypatch.setattr(alphazero, "learn", kill_the_actor)
    assert "actor 0 was killed by SIGKILL" in refused(
        resume, run, "--no-gating --total-iterations 999", script="alphazero", status=1
    )
    state = state_of(run)
    assert state["iteration"] > 12 and state["parts"]["buffer"]["added"] == state["timesteps"]
    assert state["parts"]["pool"]["ids"][:3, 2].tolist() == [0, 1, 2] and load_agents(run)


def test_probability_of_improvement_counts_ties_as_half():
    chance, low, high = improvement(np.array([[1, 2], [5, 5]]), np.array([[1, 0], [9, 9]]))
    assert low <= chance == (3.5 / 4 + 0) / 2 <= high


def test_rebuilding_connect_four_gives_the_same_state():
    games = started("connect_four", 40, (0, 30))
    for state, row in zip(games.states, games.obs[games.acting], strict=True):
        assert connect_four.rebuild(row)[0][["mine", "taken", "mover"]] == state[["mine", "taken", "mover"]]


def test_a_gumbel_policy_is_flattened_in_play_and_not_in_training(tmp_path):
    import alphazero

    flags = "--gumbel --width 8 --num-envs 4 --num-actors 1 --no-gating --total-iterations 1"
    (agent,) = load_agents(train(tmp_path / "run", flags, script="alphazero"))
    assert agent.design.prior_temperature == 2.5
    assert alphazero.load_for_training(alphazero.Args(device="cpu"), agent.snapshot()).design.prior_temperature == 1
