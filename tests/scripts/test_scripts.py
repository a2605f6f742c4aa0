"""A copy of a script is as good as the original."""

import io
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from conftest import ROOT, TINY, resume, settled, state_of, train, words

from arena import load_policy
from arena.__main__ import main
from arena.checks.defaults import MAIN_JOBS
from arena.common.settings import marked
from arena.common.user_code import import_as
from arena.judge.tables import read_csv
from arena.tools.sweep.experiments import read_with_problems
from arena.train import Extra, extras
from benchmarks.faults import FLAGS

pytestmark = pytest.mark.usefixtures("no_figures")

NEW_FLAG = '    boldness: float = setting(1.0, above=0)\n    """a flag of its own"""\n\n    # PPO\n'


def copy_of_the_script(folder):
    folder.mkdir(exist_ok=True)
    (folder / "my_algo.py").write_text((ROOT / "ppo_selfplay.py").read_text().replace("    # PPO\n", NEW_FLAG))
    return folder / "my_algo.py"


def load(path):
    return import_as(re.sub(r"\W", "_", str(path)), path)


def test_a_copy_resumes_its_own_runs_and_no_others(tmp_path, small_run, refused):
    path, run = copy_of_the_script(tmp_path / "ideas"), tmp_path / "run"
    load(path).main([*TINY, *words("--boldness 2 --total-iterations 2 --run-dir", run)])
    again = ["--resume", str(run), "--total-iterations", "4"]
    assert f"made by {path}" in refused(resume, run)
    assert "made by ppo_selfplay.py" in refused(load(path).main, ["--resume", str(small_run)])
    assert "made by ppo_selfplay.py" in refused(resume, small_run, script="ppo_pbt")

    namesake = copy_of_the_script(tmp_path / "other ideas")
    namesake.write_text(namesake.read_text() + "# another idea\n")
    assert f"made by {path}" in refused(load(namesake).main, again)

    load(shutil.move(path.parent, tmp_path / "moved") / path.name).main(again)
    assert state_of(run)["iteration"] == 4 and state_of(run)["args"]["boldness"] == 2


def test_a_copys_flag_keeps_to_its_range(tmp_path, refused):
    assert "--boldness is 0.0, but it must be above 0" in refused(
        load(copy_of_the_script(tmp_path)).main, ["--boldness=0"]
    )


@pytest.mark.slow
def test_a_copy_is_swept_by_its_own_flag_and_its_runs_are_judged_without_it(tmp_path, monkeypatch):
    path = copy_of_the_script(tmp_path / "ideas")
    config = "width: 32, num_envs: 32, num_threads: 1, boldness: {grid_search: [2, 3]}"
    grid = path.with_name("grid.yaml")
    grid.write_text(f"trial:\n  run: my_algo.py\n  stop: {{training_iteration: 2}}\n  config: {{{config}}}\n")
    main(words("sweep", grid, "--index 1 --run-dir", tmp_path / "out"))
    run = tmp_path / "out/trial/boldness=3"
    assert (state_of(run)["script"], state_of(run)["args"]["boldness"]) == ("my_algo", 3)

    path.unlink()
    main(words("evaluate", run, "random --games 4 --out", tmp_path / "judged"))
    assert len(read_csv(tmp_path / "judged/ratings.csv")) == 2
    monkeypatch.setattr("sys.stdin", io.StringIO("quit\n"))
    main(words("play", run))


def test_a_sweep_names_a_file_that_is_missing_or_no_script(tmp_path, refused):
    (grid := tmp_path / "grid.yaml").write_text("trial:\n  run: my_algo.py\n")
    assert "line 2: run is my_algo.py" in refused(main, ["sweep", str(grid)])
    (tmp_path / "my_algo.py").write_text("print('hello')")
    assert "did not answer as a training script" in refused(main, ["sweep", str(grid)])


def test_a_copys_flag_is_not_taken_for_one_of_rllibs(tmp_path):
    path = copy_of_the_script(tmp_path)
    path.write_text(path.read_text().replace("boldness", "epsilon"))
    config = "epsilon: {grid_search: [2, 3]}, decay: 1"
    (grid := tmp_path / "grid.yaml").write_text(f"trial:\n  run: my_algo.py\n  config: {{{config}}}\n")
    points, ignored, _ = read_with_problems(str(grid))
    assert [list(point.varied) for point in points] == [["epsilon"]] * 2 and list(ignored) == ["decay"]


MAIN_FLAGS = dict.fromkeys(["ppo_selfplay", "ppo_pbt"], "--size-population 3") | {
    "alphazero": "",
    "impala": "",
    "brexit": "--opponents random",
    "imitate": "--teacher random",
}


@pytest.mark.parametrize("script", MAIN_FLAGS)
def test_the_numbers_in_a_script_are_those_of_the_main_job(script):
    args = settled(script, MAIN_FLAGS[script]).args
    shown = {name: value for name, [value] in marked(args, "usual").items()}
    assert len(shown) >= len(MAIN_JOBS[script]) - 2 and shown.items() <= MAIN_JOBS[script].items()
    assert {name: getattr(args, name) for name in shown} == shown


@pytest.mark.parametrize("script", sorted(MAIN_FLAGS.keys() - {"ppo_pbt"}))
def test_the_main_job_is_as_its_comment_says(script):
    args, source = settled(script, MAIN_FLAGS[script]).args, (ROOT / f"{script}.py").read_text().replace("\n    #", "")
    assert {name: getattr(args, name) for name in MAIN_JOBS[script]} == MAIN_JOBS[script]
    assert f"{args.num_envs} games at once, for {args.total_timesteps:,} steps" in source
    assert (
        f"0 to {args.opening_moves} random moves. Its network is {args.width} units wide, with {args.depth} " in source
    )


def test_the_numbers_in_the_gpus_script_are_those_of_connect_four_there(monkeypatch):
    monkeypatch.setattr("arena.run.machine.choose_device", lambda name, weights: "cuda")
    args, source = settled("ppo_gpu", "--precision float32").args, (ROOT / "ppo_gpu.py").read_text()
    shown = {name: value for name, [value] in marked(args, "usual").items()}
    assert {name: getattr(args, name) for name in shown} == shown == MAIN_JOBS["ppo_gpu"]
    assert f"{args.num_envs} games at once, for {args.total_timesteps:,} steps" in source
    assert f"Its network is {args.width} units wide, with {args.depth} " in source


def test_the_main_job_has_no_extras():
    args = settled("ppo_selfplay", "--size-population 3").args
    assert args.learn_from_opponents and not any(extra.is_wanted(args) for extra in extras.EXTRAS)


def test_a_number_that_is_edited_in_a_search_script_holds_and_others_follow_it(tmp_path, monkeypatch):
    (tmp_path / "edited.py").write_text((ROOT / "alphazero.py").read_text().replace("usual(512,", "usual(100,"))
    monkeypatch.syspath_prepend(tmp_path)
    args = settled("edited", "--gumbel").args
    assert (args.batch_size, args.warmup_positions, args.simulations) == (100, 8 * 100, 16)


def test_a_number_that_is_edited_in_a_copy_holds_in_every_game_and_a_flag_beats_it(tmp_path):
    path = copy_of_the_script(tmp_path)
    path.write_text(path.read_text().replace("usual(0.4,", "usual(0.55,"))
    for name, flags, wanted in [("a", "", 0.55), ("b", "--gae-lambda 0.3", 0.3)]:
        load(path).main(
            [*TINY, *words("--env-id openspiel/kuhn_poker --total-iterations 1", flags, "--run-dir", tmp_path / name)]
        )
        args = state_of(tmp_path / name)["args"]
        assert (args["gae_lambda"], args["momentum"]) == (wanted, 0.0)  # which is still a bluff's


@pytest.mark.parametrize("script", ["ppo_selfplay", "ppo_pbt"])
def test_a_new_extra_needs_no_edit_to_a_script(tmp_path, monkeypatch, script):
    class Leftmost(Extra):
        def loss(self, mb, distribution, coefs):
            return -100 * (distribution.logits[:, 0, 0] * mb.masks[:, 0]).mean()

    monkeypatch.setattr(extras, "EXTRAS", [*extras.EXTRAS, Leftmost])
    flags = "--symmetric false --size-population 1 --total-iterations 8"
    policy = load_policy(train(tmp_path / "run", flags, script=script))
    assert policy.probs(np.zeros((6, 7, 2), np.int8), "player_0", [1] * 7)[0] > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("script", FLAGS)
def test_a_copy_of_a_released_script_trains_and_resumes(tmp_path, script):
    released = subprocess.run(["git", "show", f"d7ecaf9:{script}.py"], cwd=ROOT, capture_output=True)
    if released.returncode:
        pytest.skip("this checkout has no history")
    (copy := tmp_path / "my_algo.py").write_bytes(released.stdout)
    small, run = "--width 8 --num-envs 8 --num-threads 1", tmp_path / "run"
    for flags in [
        words(small, FLAGS[script], "--total-iterations 2 --run-dir", run),
        words("--resume", run, "--total-iterations 4"),
    ]:
        subprocess.run([sys.executable, copy, *flags], cwd=tmp_path, check=True, capture_output=True)
    assert state_of(run)["iteration"] >= 4
