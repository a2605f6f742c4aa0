"""Kills, full disks, damaged files, and files that are not ours."""

import errno
import os
import shutil
import sys

import pytest
import torch
from conftest import resume, state_of, train

import ppo_selfplay
from arena import load_policy
from arena.__main__ import main
from arena.common import trust
from arena.errors import UserError
from arena.play.loading import load_agents
from arena_utils import FORMAT_VERSION, keep_snapshot, load_file, save_file
from benchmarks.faults import FLAGS, torment

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture
def run(small_run, tmp_path):
    return shutil.copytree(small_run, tmp_path / "run")


@pytest.mark.parametrize("script", FLAGS)
@pytest.mark.slow
def test_a_run_survives_kills_at_every_kind_of_moment(tmp_path, script):
    assert torment(script, tmp_path, kills=3, seed=0)["mid-save"] == 1


def test_a_run_killed_before_its_first_save_starts_again(run):
    (fresh := run.with_name("fresh")).mkdir()
    shutil.copy(run / "args.yaml", fresh)
    resume(fresh, "--total-iterations 1")
    assert state_of(fresh)["args"]["size_population"] == 2
    assert set(state_of(fresh)["given"]) - {"resume"} == set(state_of(run)["given"]) - {"run_dir"}


@pytest.mark.parametrize("writes", [0, 1, 3])
def test_a_full_disk_leaves_the_last_good_state(run, monkeypatch, refused, writes):
    room = iter(range(writes))

    def fsync(_):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        assert "No space left on device" in refused(resume, run, "--total-iterations 40", status=1)
    assert state_of(run)["iteration"] == 24 and not list(run.rglob("*.partial"))
    resume(run, "--total-iterations 25")


def test_a_folder_that_cannot_be_written_is_named(tmp_path, refused):
    (tmp_path / "file").touch()
    assert "Cannot write to" in refused(train, tmp_path / "file/run")


def test_damaged_and_deleted_snapshots_are_named_once_and_left_out(run, capsys):
    lost, (damaged, *_) = sorted(run.glob("pool/*/member_0/*.pt")), sorted(run.glob("pool/*/member_1/*.pt"))
    for path in lost:
        path.unlink()
    damaged.write_bytes(damaged.read_bytes()[:999])
    resume(run, "--total-iterations 60 --selfplay-recent-prob 0 --iterations-per-reload 1")
    resume(run, "--total-iterations 70")
    output = capsys.readouterr().out
    assert [output.count(str(path)) for path in (lost[0], damaged)] == [1, 1] and state_of(run)["iteration"] == 70


def test_a_damaged_state_falls_back_to_the_previous_one(run, capsys, refused):
    resume(run, "--total-iterations 28")
    (run / "state.pt").write_bytes(b"")
    resume(run, "--total-iterations 26")
    assert "Falling back to the previous state, from iteration 24" in capsys.readouterr().out
    assert load_file(run / "state.previous.pt", "state") and state_of(run)["iteration"] == 26
    for path in run.glob("state*.pt"):
        path.write_bytes(b"")
    snapshots = list(run.glob("pool/*/*/*"))
    assert "nothing to fall back on" in refused(resume, run) and all(path.exists() for path in snapshots)


def test_falling_back_twice_loses_no_snapshot_and_no_damaged_state(run, capsys):
    for number, suffix in enumerate(["", "-2"]):
        known = set(run.glob("pool/*/*/*.pt"))
        resume(run, "--total-iterations", 30 + 6 * number)
        newer = {path.relative_to(run): path.read_bytes() for path in set(run.glob("pool/*/*/*.pt")) - known}
        shipped, kept = load_agents(run)[0].state_dict(), min(newer)
        keep_snapshot(run / kept)
        (run / "state.pt").write_text(f"damage {number}")
        resume(run, "--total-iterations", 30 + 6 * number)
        aside, said = run / f"set_aside{suffix}", capsys.readouterr().out
        assert f"{aside}." in said and f"{run}/state.damaged{suffix}." in said
        assert {path.relative_to(aside): path.read_bytes() for path in aside.rglob("*.pt")} == newer
        loaded = [load_agents(aside / path)[0].state_dict() for path in newer]
        assert any(all(torch.equal(one[name], shipped[name]) for name in shipped) for one in loaded)
        assert (aside / kept).with_suffix(".kept").exists() and not (run / kept).with_suffix(".kept").exists()
    assert [path.read_text() for path in sorted(run.glob("state.damaged*"))] == ["damage 0", "damage 1"]
    assert len(list(run.glob("events.state.damaged-2.*"))) > len(list(run.glob("events.state.damaged.*"))) > 0


def test_resuming_keeps_an_args_yaml_that_was_edited_and_no_other(run):
    resume(run, "--total-iterations 25")
    assert not list(run.glob("args.yaml.*"))
    (run / "args.yaml").write_text(edited := (run / "args.yaml").read_text() + "# My best so far\n")
    resume(run)
    assert (run / "args.yaml.earlier").read_text() == edited


def test_an_unreadable_state_folder_remembers_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setattr("sys.path", sys.path.copy())
    trust.remember("my_games:make")
    assert trust.is_remembered("my_games:make")
    user = os.geteuid()
    tmp_path.chmod(0)
    os.seteuid(user or 65534)  # root may read anything
    try:
        trust.remember("my_games:make")
        assert not trust.is_remembered("my_games:make")
    finally:
        os.seteuid(user)
        tmp_path.chmod(0o700)


@pytest.mark.slow
def test_a_run_can_be_judged_while_it_trains_and_keeps_the_results(run, monkeypatch):
    update, judged = ppo_selfplay.update, []

    def judge_first(*given):
        if not judged:
            judged.append(main(["evaluate", str(run), "--games", "2", "--snapshots", "2", "--out", str(run)]))
        return update(*given)

    monkeypatch.setattr(ppo_selfplay, "update", judge_first)
    resume(run, "--total-iterations 25")
    files = set(run.glob("events.*"))
    resume(run, "--total-iterations 26")
    assert (run / "ratings.csv").exists() and files < set(run.glob("events.*"))


@pytest.mark.parametrize("script", FLAGS)
@pytest.mark.slow
def test_weights_that_blow_up_never_reach_the_pool(tmp_path, refused, script):
    flags = FLAGS[script], "--width 32 --num-envs 16 --total-iterations 9 --learning-rate 1e12"
    assert "NaN" in refused(train, tmp_path / "run", *flags, script=script, status=1)
    assert {path.stem for path in tmp_path.glob("run/pool/*/*/*")} == {"iteration_000000"}


def test_a_nan_loss_stops_the_run(run, monkeypatch, refused):
    loss = ppo_selfplay.ppo_loss
    monkeypatch.setattr(ppo_selfplay, "ppo_loss", lambda *given: (loss(*given)[0] * torch.nan, {}))
    assert "NaN" in refused(resume, run, "--total-iterations 30", status=1)
    assert state_of(run)["iteration"] == 24 and load_agents(run)[0].is_finite()


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_foreign_and_newer_files_are_refused_and_run_nothing(run, tmp_path, refused):
    good, path = torch.load(next(run.glob("pool/*/*/*.pt"))), tmp_path / "theirs.pt"
    for contents, message in [
        (good | {"version": FORMAT_VERSION + 1}, "Upgrade"),
        (good["weights"], "not an Arena"),
        (good | {"game": {}}, "does not fit"),
        (good | {"note": MakesAFolder(tmp_path / "ran")}, "not an Arena"),
        (state_of(run), "holds a state"),
    ]:
        torch.save(contents, path)
        with pytest.raises(UserError, match=f"theirs.pt.*{message}"):
            load_policy(path)
        assert "theirs.pt" in refused(main, ["evaluate", str(path)])

    (tmp_path / "game.py").write_text(f"import os; os.mkdir({str(tmp_path / 'ran')!r})")
    save_file(path, "snapshot", good | {"game": good["game"] | {"env_id": f"{tmp_path}/game.py:make"}})
    load_policy(path)
    assert "--env-id" in refused(main, ["evaluate", str(path)]) and not (tmp_path / "ran").exists()
