"""What a release stored opens, whole, in every later one."""

import shutil

import pytest
import torch
from conftest import ROOT, resume, state_of, words
from make_fixtures import SCHEMES, answers

from arena import load_policy
from arena.__main__ import main
from arena.judge.tables import read_csv
from arena_utils import FORMAT_VERSION
from benchmarks.faults import FLAGS

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture(params=sorted(ROOT.glob("tests/fixtures/*/*/")), ids=lambda path: f"{path.parent.name}-{path.name}")
def run(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "run")


def test_the_present_format_has_a_fixture_of_each_script_and_scheme():
    assert {path.name for path in (ROOT / f"tests/fixtures/format_{FORMAT_VERSION}").iterdir()} == {*FLAGS, *SCHEMES}


def test_its_player_answers_as_it_did(run):
    expected = torch.load(run / "expected.pt")
    if expected["probs"].dim() == 1:  # the first seat's, at its first decision
        found = torch.tensor(load_policy(run).probs(expected["observation"].numpy(), "player_0", [1] * 7))
    else:
        found = answers(run, expected["observation"])
    torch.testing.assert_close(found, expected["probs"], atol=1e-5, rtol=0)
    assert all(load_policy(path) for path in run.glob("pool/*/*/*.pt"))


@pytest.mark.slow
def test_it_resumes_with_all_that_it_had_and_trains_on(run):
    before = state_of(run)
    resume(run, "--num-processes 1", script=before["script"])  # which has reached its limit, and only saves again
    after = state_of(run)
    if before["args"].get("hidden_information"):  # whose snapshots sampled whatever this said
        before["args"]["opponent_actions"] = "sample"
    changed = {name for name, value in before["args"].items() if value not in (None, after["args"][name])}
    assert changed <= {"num_processes"}
    learners = [
        state["parts"]["population"]["members"] if "population" in state["parts"] else [state["parts"]["apprentice"]]
        for state in (before, after)
    ]
    for old, new in zip(*learners, strict=True):
        for name in old.keys() & {"agent", "optimizer", "average", "scores", "iterations"}:
            torch.testing.assert_close(new[name], old[name], atol=0, rtol=0)
        assert old["notes"].items() <= new["notes"].items()
    assert before["parts"].get("generations", {}).get("lineage") == after["parts"].get("generations", {}).get("lineage")

    resume(run, "--total-iterations", before["iteration"] + 6, script=before["script"])
    assert state_of(run)["iteration"] == before["iteration"] + 6


@pytest.mark.slow
def test_its_history_is_evaluated(run):
    main(words("evaluate", run, "--games 2 --snapshots 2"))
    assert len(read_csv(run / "evaluation/ratings.csv")) == 2
