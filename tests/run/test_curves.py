"""What TensorBoard, Weights & Biases and a sweep show of whole runs."""

import json
import os
import signal
import time

import pytest
from conftest import ROOT, TINY, launch, scalars

from arena.__main__ import main
from arena.judge.tables import read_csv
from arena.tools.sweep.curves import curves_figure

pytestmark = pytest.mark.slow


def wandb_history(run):
    from wandb.proto.wandb_internal_pb2 import Record

    # After a header come blocks of 32 KiB. A piece has a checksum, a length and a kind, of which 1 and 4 end a record.
    (path,) = run.glob("wandb/offline-run-*/*.wandb")
    data, at, pieces, rows = path.read_bytes(), 7, b"", []
    while at + 7 <= len(data):
        if (left := 2**15 - at % 2**15) < 7:
            at += left
            continue
        length, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
        pieces, at = pieces + data[at + 7 : at + 7 + length], at + 7 + length
        if kind in (1, 4):
            items, pieces = Record.FromString(pieces).history.item, b""
            rows.append({item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items})
    return rows


def test_track_mirrors_every_point_once(tmp_path):
    folders = dict.fromkeys(["WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"], str(tmp_path))
    offline = os.environ | folders | {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    flags = *TINY, "--track --capture-video --size-population 2 --total-iterations 24 --run-dir", tmp_path / "run"
    process = launch("ppo_selfplay", *flags, env=offline)
    said = process.communicate(timeout=120)[0]
    assert process.returncode == 0, said
    rows, curves = wandb_history(tmp_path / "run"), scalars(tmp_path / "run")
    for tag in ("losses/entropy", "rating/policy_0/member_1", "interval/rating/policy_0/member_1/low"):
        assert [row["global_step"] for row in rows if tag in row] == [step for step, _ in curves[tag]]
        assert [row[tag] for row in rows if tag in row] == pytest.approx([value for _, value in curves[tag]], rel=1e-5)
    assert any(key.startswith("at_a_glance/2_members") for row in rows for key in row)
    assert list(tmp_path.glob("run/wandb/*/files/media/**/*.gif"))


def test_a_run_of_two_processes_shows_both_members_while_it_trains_and_its_pictures_when_stopped(tmp_path):
    flags = "--size-population 2 --num-processes 2 --total-timesteps 6e5 --save-seconds 1 --run-dir", tmp_path / "run"
    wanted = [
        form.format(f"policy_0/member_{index}")
        for index in (0, 1)
        for form in ("rating/{}", "interval/rating/{}/low", "timesteps/{}", "episodic_return/{}")
    ]
    with launch("ppo_selfplay", *TINY, *flags) as process:
        try:
            while not all(len(scalars(tmp_path / "run").get(tag, ())) > 1 for tag in wanted):
                assert process.poll() is None
                time.sleep(0.5)
        finally:
            process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    assert process.returncode == 130
    curves = scalars(tmp_path / "run")
    assert all([step for step, _ in curves[tag]] == sorted({step for step, _ in curves[tag]}) for tag in wanted)
    assert "at_a_glance/2_members" in curves


def test_a_sweep_that_a_clock_ends_draws_its_curves_and_a_users_own_tag(tmp_path, capsys):
    line = '        run.log("charts/learning_rate", coefs.learning_rate)\n'
    script = (ROOT / "ppo_selfplay.py").read_text().replace(line, line + '        run.log("mine/answer", 42)\n')
    (tmp_path / "mine.py").write_text(script)
    config = "num_envs: 64, num_threads: 1, opponent_actions: sample"
    (tmp_path / "grid.yaml").write_text(
        f"timed:\n  run: mine.py\n  env: openspiel/kuhn_poker\n  num_samples: 2\n  stop: {{time_total_s: 4}}\n"
        f"  config: {{{config}}}\n"
    )
    main(["sweep", str(tmp_path / "grid.yaml"), "--run-dir", str(tmp_path / "out"), "--games", "10"])
    rows = read_csv(tmp_path / "out/curves.csv")
    assert {float(row["value"]) for row in rows if row["measure"] == "mine/answer"} == {42}
    charts = {axes.get_ylabel(): axes.lines for axes in curves_figure(rows).axes}
    for title in ("exploitability", "mine/answer"):  # the two runs, and their middle
        assert len(charts[title]) == 3 and all(len(curve.get_xdata()) > 1 for curve in charts[title])
    (summary,) = read_csv(tmp_path / "out/summary.csv")
    assert (summary["ranked_by"], summary["actions"]) == ("exploitability", "sample")
    assert "exact exploitability" in capsys.readouterr().out
