"""A copy of a script is as good as the original."""

import io
import re
import shutil

import pytest
from conftest import ROOT, TINY, resume, state_of, words

from arena.__main__ import main
from arena.common.user_code import import_as
from arena.judge.tables import read_csv
from arena.tools.sweep.experiments import read_with_problems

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
