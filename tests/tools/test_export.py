"""One file that plays as load_policy does: in Python, in JavaScript and as ONNX."""

import json
import re
import runpy
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import onnx
import onnxruntime
import pettingzoo
import pytest
import torch
from conftest import ROOT, One, toy, train, words
from playwright.sync_api import expect

from arena import load_policy
from arena.__main__ import main
from arena.common import trust
from arena.errors import UserError
from arena.games import Host, describe
from arena.nn import Agent, Design
from arena.play.loading import load_agents
from arena.tools.export import one_file, samples, shrinking, tracing
from arena_utils import save_file

pytestmark = pytest.mark.usefixtures("no_figures")
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="there is no node on the PATH")
slow = partial(pytest.param, marks=pytest.mark.slow)
EXAMPLES, PAGE = ROOT / "examples", ROOT / "examples/connect_four_page"


def export(player, out, *flags):
    main(words("export", player, "--out", out, *flags))
    return out


def scrambled(folder, env_id, **design):
    """A snapshot in which every weight and scale matters."""
    trust.remember(env_id)
    torch.manual_seed(0)
    agent = Agent(describe(env_id), Design(16, 2, **design))
    with torch.no_grad():
        for name, tensor in agent.state_dict().items():
            tensor.uniform_(0.5, 2) if name.endswith(".std") else tensor.add_(0.2 * torch.randn_like(tensor))
    save_file(path := folder / "player.pt", "snapshot", agent.snapshot(timesteps=0))
    return path, agent


@pytest.mark.parametrize(
    ("env_id", "design", "layer"),
    [
        ("connect_four", {}, "network.encoder"),
        ("openspiel/tic_tac_toe", {"extra_outputs": 9}, "network.encoder"),
        (f"{EXAMPLES}/sowing.py:Sowing", {}, "features.counts"),
        (f"{EXAMPLES}/tricks.py:make", {"options": 3, "memory": 8}, "core"),
        (f"{EXAMPLES}/matching_pairs.py:MatchingPairs", {"memory": 8}, "core.from_marks"),
        (f"{ROOT}/tests/hidden_games.py:Riders", {}, "features.around"),
        (toy("aim"), {}, "network"),
        slow(toy("aim"), {"options": 2, "memory": 4}, "core"),
        (toy("branches"), {"options": 2, "memory": 4}, "core"),
        ("upset_downset", {}, "network.embed"),
        ("upset_downset", {"memory": 8}, "sequel"),
        slow("openspiel/euchre", {}, "features.latest"),
        slow("openspiel/gin_rummy", {}, "network.cards"),
        slow("mpe/simple_speaker_listener", {}, "vector_scale"),
    ],
)
@pytest.mark.slow
def test_every_layer_is_followed_by_each_runtime(tmp_path, capsys, env_id, design, layer):
    path, agent = scrambled(tmp_path, env_id, **design)
    assert agent.get_submodule(layer)
    for name in ("bot.py", "bot.mjs", "bot.onnx"):
        export(path, tmp_path / name)
        runtime, error = re.search(r"real play, (\w+) agrees .* within (\S+)\.", capsys.readouterr().out).groups()
        assert float(error) < 2e-4 and (runtime == "Node") == bool(name == "bot.mjs" and shutil.which("node"))
    model = onnx.load(tmp_path / "bot.onnx")
    assert not [node.op_type for node in model.graph.node if re.search("Sequence|^(Loop|If|Scan)$", node.op_type)]
    assert [(one.domain, one.version) for one in model.opset_import] == [("", 18)]


@pytest.mark.parametrize("run", sorted((ROOT / "tests/fixtures/format_1").iterdir()), ids=lambda run: run.name)
def test_every_stored_run_can_be_written_as_steps(run):
    agents = load_agents(run)
    games = samples.random_games(agents[0].layout)
    found = one_file.answers_of_python(one_file.source_of(agents, ".py"), games)
    assert samples.require_agreement("It", agents, games, found) < 1e-4


def test_a_runtime_that_drifts_is_caught_and_nothing_is_written(tmp_path, monkeypatch, refused):
    path, _ = scrambled(tmp_path, "connect_four")
    monkeypatch.setitem(tracing.COMPOSITE, "relu", lambda x: x)
    assert "differs from load_policy" in refused(export, path, tmp_path / "bot.py", status=1)
    assert not list(tmp_path.glob("bot*"))


def test_an_operation_that_the_runtimes_lack_is_refused(tmp_path, monkeypatch):
    _, agent = scrambled(tmp_path, "connect_four")
    monkeypatch.setattr("arena.nn.networks.Block.forward", lambda self, x: x.erf())
    with pytest.raises(UserError, match="Only ONNX can hold this network, which uses torch's erf"):
        one_file.source_of([agent], ".py")


def test_the_python_file_plays_a_real_game_with_only_numpy(tmp_path, small_run):
    export(small_run, tmp_path / "bot.py")
    imports = subprocess.check_output(
        [sys.executable, "-I", "-X", "importtime", tmp_path / "bot.py"], stderr=subprocess.STDOUT
    )
    assert b"numpy" in imports and b"torch" not in imports and b" arena" not in imports
    bot, policy = runpy.run_path(tmp_path / "bot.py"), load_policy(small_run)
    (game := pettingzoo.make("aec", "classic/connect_four")).reset()
    while not (last := game.last())[2]:
        seen, agent = last[0], game.agent_selection
        assert bot["probs"](seen["observation"].ravel(), seen["action_mask"], agent) == pytest.approx(
            policy.probs(seen, agent), abs=1e-5
        )
        assert bot["value"](seen, None, agent) == pytest.approx(policy.value(seen, agent), abs=1e-5)
        game.step(move := bot["act"](seen, None, agent))
        assert move == policy.act(seen, agent)
    for question, complaint in [
        ((np.zeros(83), [1] * 7), "84 finite"),
        ((np.zeros(84),), "mask"),
        ((seen, None, 2), "seats"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            bot["act"](*question)


@needs_node
def test_a_mixed_strategy_is_sampled_by_both_files(tmp_path):
    path, _ = scrambled(tmp_path, "openspiel/leduc_poker", samples=True)
    bot, seen = runpy.run_path(export(path, tmp_path / "bot.py")), np.eye(30)[[0, 4]].sum(0)
    wanted = load_policy(path).probs(seen, 0, [0, 1, 1])
    bot["act"].__globals__["rng"] = np.random.default_rng(0)
    code = f"""const bot = await import("{export(path, tmp_path / "bot.mjs").as_uri()}"); let n = 0;
        bot.settings.random = () => (n++ + 0.5) / 500;
        const move = () => bot.act({seen.tolist()}, [0, 1, 1], "player_0");
        console.log(JSON.stringify(Array.from({{length: 500}}, move)))"""
    in_node = json.loads(subprocess.check_output(["node", "--input-type=module", "-e", code]))
    for moves in (in_node, [bot["act"](seen, [0, 1, 1], 0) for _ in range(500)]):
        assert np.bincount(moves) / 500 == pytest.approx(wanted, abs=0.06) and 0.1 < wanted[1] < 0.9


def test_policies_with_fixed_seats_each_play_their_own(tmp_path, capsys):
    run = train(
        tmp_path / "run", "--env-id", toy("aim"), "--total-iterations 3 --num-learning-policies all --no-shuffle-seats"
    )
    bot = runpy.run_path(export(run, tmp_path / "bot.py"))
    assert [seat["steps"][1] for seat in bot["PLAYER"]["seats"]] == ["network_0", "network_1"]


@pytest.mark.parametrize(("most", "how"), [(24_000, "It was rounded"), (19_000, "It was distilled")])
def test_a_limit_is_kept_and_the_score_is_reported(tmp_path, capsys, most, how):
    path, _ = scrambled(tmp_path, "connect_four")
    out = export(path, tmp_path / "bot.mjs", "--min-strength 0 --distil-seconds 0.2 --max-bytes", most)
    said = capsys.readouterr().out
    assert 0.8 * most < out.stat().st_size <= most and how in said and "score against the original is 0." in said


@pytest.mark.parametrize("game", ["Race", "Solitaire"])
def test_a_player_that_shrinking_ruins_is_not_written(tmp_path, monkeypatch, refused, game):
    """The original always takes the larger number. Its shrunken twin does too, and then never."""
    path, agent = scrambled(tmp_path, f"{ROOT}/tests/taught_games.py:{game}")

    def taking(number):
        twin = agent.frozen_copy()
        twin.network.head.bias[number] += 1000
        return twin

    save_file(path, "snapshot", taking(1).snapshot(timesteps=0))
    monkeypatch.setattr(shrinking, "fit", lambda *_: ([taking(1)], {}, "rounded"))
    kept = export(path, tmp_path / "bot.py", "--max-bytes 99").read_bytes()
    monkeypatch.setattr(shrinking, "fit", lambda *_: ([taking(0)], {}, "rounded"))
    said = refused(export, path, tmp_path / "bot.py", "--max-bytes 99", status=1)
    assert "keeps at most 0%" in said and "Raise --max-bytes" in said and (tmp_path / "bot.py").read_bytes() == kept
    assert export(path, tmp_path / "bot.py", "--max-bytes 99 --min-strength 0").read_bytes() != kept


def test_a_mixture_is_refused_before_any_game_is_played(tmp_path, small_run, monkeypatch, refused):
    monkeypatch.setattr("arena.play.loading.Payoffs", None)
    run = shutil.copytree(small_run, tmp_path / "run")
    assert f"arena export {run} --out" in refused(export, f"nash:{run}", tmp_path / "bot.py")


def test_a_tilde_is_the_home_folder(tmp_path, small_run, monkeypatch):
    shutil.copytree(small_run, tmp_path / "home/run")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    export("~/run", "~/bot.py")
    assert (tmp_path / "home/bot.py").exists() and not (tmp_path / "~").exists()


@pytest.mark.parametrize(("env_id", "symmetries"), [("connect_four", 2), (f"{EXAMPLES}/small_othello.py:Othello", 4)])
def test_tied_weights_are_stored_once(env_id, symmetries):
    agent = Agent(describe(env_id), Design(64, 1)).eval()
    (twin,), grids = shrinking.rounded([agent], 12)
    weight, games = twin.network.from_grid.weight, samples.random_games(agent.layout)
    assert grids[weight].grid.steps.size * symmetries == weight.numel()
    assert torch.allclose(weight, agent.network.from_grid.weight, atol=1e-4)
    found = one_file.answers_of_python(one_file.source_of([twin], ".py", grids), games)
    assert samples.require_agreement("It", [twin], games, found) < 1e-5


def test_rounding_that_knows_its_inputs_loses_less():
    torch.manual_seed(0)
    weight, rows = torch.randn(20, 40).double(), (torch.randn(500, 8) @ torch.randn(8, 40)).double()
    errors = []
    for moments in (None, rows.T @ rows):
        grid, scales = shrinking._rounded_matrix(weight, 4, moments)
        errors.append(
            (rows @ (torch.tensor(grid.values() * scales.values()) - weight.T)).norm() / (rows @ weight.T).norm()
        )
        assert 0 <= grid.steps.min() < grid.steps.max() < 16
    assert errors[1] < errors[0] / 2 < 0.07


def test_rounding_gives_up_where_no_number_of_bits_fits(small_run):
    agents, sizes = load_agents(small_run), iter([100])  # the first estimate fits, and no calibrated rounding does
    with Host(agents[0].spec, 256, 0) as host, pytest.raises(UserError, match="no rounding of this network fits"):
        shrinking.fit(agents, host, lambda *_: next(sizes, 101), 100, 0)


def test_what_cannot_be_written_is_refused_with_the_cure(tmp_path, small_run, refused):
    own = train(tmp_path / "run", "--total-iterations 1 --network", One(f"{EXAMPLES}/network.py:Convolutional"))
    assert "Export it as ONNX" in refused(export, own, tmp_path / "bot.py")
    export(own, tmp_path / "own.onnx")
    assert "the smallest network" in refused(export, small_run, tmp_path / "bot.py", "--max-bytes 99")
    export(small_run, export(small_run, tmp_path / "bot.py"))
    (tmp_path / "bot.py").write_text((tmp_path / "bot.py").read_text() + "def my_agent(): ...\n")
    assert "would be overwritten" in refused(export, small_run, tmp_path / "bot.py")


class Branching(torch.nn.Linear):
    def __init__(self, grid_shape, vector_size, num_outputs):
        super().__init__(84, num_outputs)

    def forward(self, grid, vector):
        outputs = super().forward(grid.flatten(1))
        return -outputs if grid.sum() > 80 else outputs, outputs[:, 0]


def test_a_branch_that_onnx_would_freeze_is_refused_with_the_cure(tmp_path, refused):
    agent = Agent(describe("connect_four"), Design(16, 1, name := f"{__file__}:Branching"), name)
    save_file(path := tmp_path / "player.pt", "snapshot", agent.snapshot(timesteps=0))
    said = refused(export, path, tmp_path / "bot.onnx", "--network", One(name))
    assert "torch.where" in said and len(said.splitlines()) < 5


def test_onnx_gives_the_value(tmp_path, small_run):
    board = np.eye(84, dtype=np.float32)[71].reshape(6, 7, 2)
    inputs = {"observation": board[None], "action_mask": np.ones((1, 7), np.int8), "seat": [1]}
    (value,) = onnxruntime.InferenceSession(export(small_run, tmp_path / "bot.onnx")).run(["value"], inputs)
    assert value[0, 0] == pytest.approx(load_policy(small_run).value(board, 1), abs=1e-5)


def test_the_connectx_submission_finds_a_win_that_its_network_cannot_see(tmp_path, monkeypatch):
    path, _ = scrambled(tmp_path, "connect_four")
    subprocess.run([sys.executable, EXAMPLES / "connectx.py", path, tmp_path / "submission.py"], check=True)
    exec((tmp_path / "submission.py").read_text(), scope := {})
    ticks = iter(np.arange(0, 1e3, 3e-4))  # a clock that counts its readings
    scope["time"] = type("Clock", (), {"monotonic": ticks.__next__})
    agent = [thing for thing in scope.values() if callable(thing)][-1]  # as Kaggle finds it
    board = np.zeros((6, 7), int)
    board[5, 2:4], board[4, 2:4] = 1, 2  # a third stone in the row leaves two ways to win
    assert agent({"board": board.ravel().tolist(), "mark": 1}, {}) in (1, 4) and 0.27 < next(ticks) < 0.3
    board[5, 0], board[3, 2] = 1, 0
    assert agent({"board": board.ravel().tolist(), "mark": 2}, {}) == 1


@needs_node
def test_the_pages_port_of_observe_passes_the_recorded_games(tmp_path, small_run):
    shutil.copy(PAGE / "rules.mjs", tmp_path), export(small_run, tmp_path / "bot.mjs")
    (code,) = re.findall("```js\n(.*?)```", (ROOT / "docs/export.md").read_text(), re.S)
    (tmp_path / "check.mjs").write_text(code)
    assert subprocess.run(["node", "check.mjs"], cwd=tmp_path).returncode == 0
    (tmp_path / "rules.mjs").write_text((PAGE / "rules.mjs").read_text().replace("=== 1 - seat", "=== seat"))
    assert subprocess.run(["node", "check.mjs"], cwd=tmp_path, capture_output=True).returncode


@pytest.mark.slow
def test_the_example_page_plays_as_load_policy_does_from_static_files(tmp_path, small_run, page):
    export(small_run, shutil.copytree(PAGE, tmp_path / "site") / "bot.mjs")
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{server.server_port}")
        expect(page.get_by_role("status")).to_contain_text("Your move")
        server.shutdown()
    policy, game = load_policy(small_run), pettingzoo.make("aec", "classic/connect_four")
    game.reset()
    while not (last := game.last())[2]:
        is_ours = game.agent_selection == "player_0"
        game.step(move := int(last[0]["action_mask"].argmax()) if is_ours else policy.act(last[0], "player_1"))
        if is_ours:
            page.get_by_label(f"Column {move + 1}").click()
    seats = page.eval_on_selector_all("#board span", "cells => cells.map(cell => cell.dataset.seat)")
    board = np.array(seats).reshape(7, 6).T[..., None] == ["0", "1"]
    assert (board == game.observe("player_0")["observation"]).all() and board.sum() >= 7
    expect(page.get_by_role("status")).to_have_text(re.compile("win|draw"))
