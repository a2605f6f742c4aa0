import json
import math
import shlex
import subprocess
from types import SimpleNamespace

import pytest
from conftest import ROOT, state_of, train
from hypothesis import given
from hypothesis import strategies as st

from arena.__main__ import main
from arena.errors import UserError
from arena.judge.tables import read_csv
from arena.tools.sweep import flags_for, plan
from arena.tools.sweep.comparison import best_in_words, summarise
from arena.tools.sweep.curves import curves_figure
from arena.tools.sweep.experiments import Point, count_points, expand, name_points, read_with_problems

pytestmark = pytest.mark.usefixtures("checks_in_process")
SMALL = "width: 32, num_envs: 32, num_steps: 8, num_threads: 1"


def read_experiments(path):
    points, ignored, problems = read_with_problems(path)
    if problems:
        raise UserError("\n".join(problems))
    return points, ignored


def write(tmp_path, config, rest="stop: {training_iteration: 2}"):
    (path := tmp_path / "grid.yaml").write_text(f"=trial:\n  run: PPO\n  {rest}\n  config: {{{config}}}\n")
    return str(path)


@given(st.lists(st.lists(st.integers(), min_size=1, max_size=3, unique=True), max_size=4), st.booleans())
def test_a_grid_expands_to_every_combination_once(axes, nested):
    tree = {f"key{n}": {"grid_search": axis} for n, axis in enumerate(axes)}
    tree = {"outer": [tree], "fixed": 1} if nested else tree
    points = [json.dumps(value) for value, _ in expand(tree)]
    assert len(set(points)) == len(points) == count_points(tree) == math.prod(map(len, axes))
    assert "grid_search" not in "".join(points)


@given(
    st.lists(
        st.sampled_from(["a/b", "a b", "A B", "../..", "x" * 300, "é" * 300, ""]) | st.text(max_size=5), max_size=8
    )
)
def test_every_point_gets_a_folder_of_its_own(values):
    name_points(points := [Point("..", "", {}, {"k": ("k", value)}) for value in values])
    assert len({point.name.lower() for point in points}) == len(values)
    for point in points:
        assert all(part.strip(".") and len(part.encode()) < 250 for part in point.name.split("/"))
        assert point.name.count("/") == 1


def test_rllib_names_are_translated_and_points_without_effect_run_once(tmp_path, capsys):
    config = (
        "lr: 3e-4, lambda: 0.9, num_sgd_iter: 2, train_batch_size: 4000, sgd_minibatch_size: 500, num_gpus: 1, "
        "kl_coeff: {grid_search: [0.1, 0.2]}, env_config: {is_shuffle_agents: no}, "
        "num_learning_policies: {grid_search: [1, all]}, selfplay_recent_prob: {grid_search: [0.5, 0.8]}"
    )
    points = plan(write(tmp_path, config))
    assert "num_gpus, kl_coeff (*)" in capsys.readouterr().out
    assert [point.name.split("/")[1] for point in points] == [
        "num_learning_policies=1,selfplay_recent_prob=0.5",
        "num_learning_policies=1,selfplay_recent_prob=0.8",
        "num_learning_policies=all",
    ]
    found = points[0].resolved
    assert [found[n] for n in ("learning_rate", "gae_lambda", "update_epochs", "shuffle_seats")] == [
        3e-4,
        0.9,
        2,
        False,
    ]
    assert (found["num_envs"] * found["num_steps"], found["num_minibatches"]) == (4000, 8)


@pytest.mark.parametrize(
    ("config", "rest", "message"),
    [
        ("policy_assignment: self_play", "", "line 4.*num_learning_policies: 1"),
        ("seed: {grid_search: []}", "", "line 4: grid_search is empty"),
        ("lr: 1, learning_rate: 2", "", "sets learning_rate again"),
        ("", "stops: {}", "line 3.*Did you mean stop"),
        (", ".join(f"k{n}: {{grid_search: [1, 2, 3]}}" for n in range(40)), "", "limit of 10,000"),
    ],
)
def test_mistakes_in_the_file_are_named(tmp_path, config, rest, message):
    with pytest.raises(UserError, match=message):
        read_experiments(write(tmp_path, config, rest))


@pytest.mark.parametrize(
    ("config", "rest", "message"),
    [
        ("entropy_coef: 0.1", "", "line 4: there is no setting entropy_coef. Did you mean entropy_coeff?"),
        ("selfplay_recent_prob: {grid_search: [0.5, 2]}", "", "from 0 to 1"),
        ("", "env: Arena-Tennis-Sparse-2T1P-Discrete", "tennis_2t1p"),
    ],
)
def test_every_point_is_checked_before_any_starts(tmp_path, refused, config, rest, message):
    assert message in refused(main, ["sweep", write(tmp_path, config, rest), "--run-dir", str(tmp_path / "out")])
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_sweep_runs_skips_resumes_survives_a_failure_and_reports(tmp_path, capsys, refused):
    out = tmp_path / "out dir"
    grid = f"{SMALL}, seed: {{grid_search: [1, 2]}}, size_population: 2, learning_rate: {{grid_search: [1e30, 1e-3]}}"
    command = ["sweep", write(tmp_path, grid), "--run-dir", str(out), "--games", "10"]
    main([*command, "--dry-run", "--index", "1"])
    assert not out.exists()
    subprocess.run(shlex.split(capsys.readouterr().out.splitlines()[-1]), check=True, capture_output=True)
    (first,) = out.glob("*/*/state.pt")
    before = first.read_bytes()
    assert "2 of 4 runs failed" in refused(main, [*command, "--jobs", "2"], status=1)
    assert first.read_bytes() == before

    rows = read_csv(out / "results.csv")
    assert {row["opponent"] for row in rows} >= {"random", "mcts:100"} and len({row["member"] for row in rows}) == 2
    (line,) = [row for row in read_csv(out / "summary.csv") if row["group"] == "=trial learning_rate=0.001"]
    best = [float(row["value"]) for row in rows if row["group"] == line["group"] and row["best"] == "True"]
    assert line["seeds"] == "2" and float(line["best"]) == pytest.approx(sum(best) / len(best), abs=1e-4)
    assert "\n=" not in (out / "summary.csv").read_text() and (out / "summary.png").exists()

    write(tmp_path, grid, "stop: {training_iteration: 3}")
    main([*command, "--index", "1"])
    assert "Resuming" in capsys.readouterr().out and state_of(first.parent)["iteration"] == 3


@pytest.mark.parametrize("path", sorted((ROOT / "configs").iterdir()), ids=lambda path: path.stem)
def test_shipped_configs_expand(path):
    assert len(read_experiments(str(path))[0]) == {"Bench": 8, "Test-": 2, "Schem": 21, "Selec": 6}[path.stem[:5]]


@pytest.mark.parametrize(("given", "actors"), [({}, "2"), ({"num_actors": 8}, "8")])
def test_jobs_share_the_cores_among_their_actors_unless_the_file_chooses(tmp_path, monkeypatch, given, actors):
    monkeypatch.setattr("arena.tools.sweep.usable_cores", lambda: 8)
    point = SimpleNamespace(settings=given, resolved={"num_threads": 1, "num_workers": 0, "num_actors": 8})
    assert f"--num-actors {actors}" in " ".join(flags_for(point, tmp_path, jobs=4)).replace("=", " ")


def test_earlier_and_newer_names_are_translated_and_harmless_keys_are_listed_once(tmp_path, capsys):
    config = (
        "playing_policy_load_recent_prob: {grid_search: [0.3, 0.9]}, share_layer_policies: {grid_search: [[]]}, "
        "policy_assignment: None, enable_connectors: true, num_gpus_per_learner: 1, train_batch_size_per_learner: 640, "
        "env_config: {train_mode: true, sensors: {grid_search: [[vector], [visual_FP]]}}, wandb_entity: us"
    )
    stop = "env: tennis_2t1p\n  stop: {num_env_steps_sampled_lifetime: 5000, env_runners/episode_return_mean: 1}"
    found = [point.resolved for point in plan(write(tmp_path, config, stop))]
    assert [(one["selfplay_recent_prob"], one["total_timesteps"]) for one in found] == [(0.3, 5000), (0.9, 5000)]
    assert (found[0]["num_envs"] * found[0]["num_steps"], found[0]["env_kwargs"]) == (640, {})
    output = capsys.readouterr().out
    for listed in ("enable_connectors,", "share_layer_policies,", "sensors (*)", "no --track: --wandb-entity"):
        assert output.count(listed) == 1


def test_all_of_a_files_problems_are_reported_together_each_with_its_line(tmp_path, refused):
    lines = ["trial:", "  env: Arena-Tennis-Sparse-2T1P-Discrete", "  config:", "    policy_assignment: self_play"]
    lines += ["    lr: {grid_search: [-1, 1]}", "    gama: 0.9", "    actor_critic_obs: [own]"]
    (path := tmp_path / "grid.yaml").write_text("\n".join(lines))
    problems = refused(main, ["sweep", str(path)]).splitlines()[:-1]
    cures = {2: "tennis_2t1p", 4: "num_learning_policies: 1", 5: "above 0", 6: "gamma?", 7: "central_critic: true"}
    for problem, (line, cure) in zip(problems, cures.items(), strict=True):
        assert f"line {line}: " in problem and cure in problem


def test_a_flat_file_gets_the_same_cures(tmp_path, refused):
    (path := tmp_path / "flat.yaml").write_text("policy_assignment: self_play\nlr: 0.1\nnum_gpus: 1\ngamma: 2\n")
    problems = refused(train, tmp_path / "run", "--config", path).splitlines()
    cures = ["num_learning_policies: 1", "called learning_rate", "Remove it", "from 0 to 1"]
    for line, (problem, cure) in enumerate(zip(problems, cures, strict=True), 1):
        assert f"line {line}: " in problem and cure in problem
    assert "arena sweep" in refused(train, tmp_path / "run", "--config", ROOT / "configs/Schemes.yaml")


def test_a_game_without_workers_shares_the_cores_too(tmp_path):
    path = write(tmp_path, "num_envs_per_worker: 64", "env: openspiel/kuhn_poker")
    (point,) = plan(path)
    flags = " ".join(flags_for(point, tmp_path / "run", jobs=2))
    assert point.settings["num_envs"] == 64 and "--num-threads" in flags and "--num-workers" not in flags


def chart_of(points, unmeasured=()):
    """The means and the single runs that are drawn, and the chart's note. A run's name begins with its setting's."""
    rows = [{"run": run, "measure": "m", "timesteps": step, "value": value} for run, step, value in points]
    results = [{"run": run} for run in unmeasured]
    (axes,) = curves_figure(
        *([row | {"game": "g", "group": row["run"][0]} for row in own] for own in (rows, results))
    ).axes
    means, runs = ([line.get_xydata().tolist() for line in axes.lines if line.get_marker() == mark] for mark in "ox")
    return means, runs, axes.get_title("left")


def test_a_setting_whose_runs_were_measured_once_at_different_steps_is_drawn():
    assert chart_of([("a1", 10, 0.25), ("a2", 20, 0.75)]) == ([[[15, 0.5]]], [[[10, 0.25]], [[20, 0.75]]], "")


def test_some_of_a_settings_seeds_are_never_drawn_as_its_mean():
    means, runs, note = chart_of([("a1", 10, 0.25), ("a1", 20, 0.75)], unmeasured=["a2", "b1"])
    assert not means and runs == [[[10, 0.25], [20, 0.75]]]
    assert "a has no mean: 1 of its 2 runs" in note and "b has no mean: 0 of its 1" in note


def test_a_summary_is_all_in_the_measure_that_it_names():
    about = {"game": "poker", "group": "a", "run": "a1", "actions": "sample", "measure": "score", "value": 0.6}
    members = [
        {"member": "m0", "best": True, "exploitability": 0.1},
        {"member": "m1", "best": False, "exploitability": 0.3},
    ]
    (line,) = summarise([about | member | {"ranked_by": "exploitability"} for member in members])
    assert [line[name] for name in ("measure", "iqm", "best", "mean")] == ["exploitability", 0.1, 0.1, 0.2]
    assert "exact exploitability is 0.100" in best_in_words([line])
