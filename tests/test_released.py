"""Programs written against a release keep working: its names, its signatures, and its scripts as they were."""

import dataclasses
import functools
import importlib
import json
import shutil
import subprocess
import sys

import pytest
import torch
from conftest import ROOT, TINY, resume, state_of, toy, words
from list_names import parameters

from arena.common.user_code import import_as
from benchmarks.faults import FLAGS

pytestmark = pytest.mark.usefixtures("no_figures")

RELEASES = sorted((ROOT / "tests/released").glob("*.*/"))


def accepts_the_same_calls(old, new):
    """Parameters keep their places, names and defaults. New ones are optional, and old ones may become so."""
    if new == ["*usual", "**named"]:  # a Batch takes any columns; the test below holds the released ones
        return True
    placed = [parameter for parameter in old if parameter[0] not in ":*"]
    kept = new[: len(placed)] + [parameter for parameter in new[len(placed) :] if parameter in old]
    added = [parameter for parameter in new if parameter not in kept]
    same = [now == then or now.startswith(f"{then}=") for then, now in zip(old, kept, strict=False)]
    return len(kept) == len(old) and all(same) and all("=" in one or one[0] == "*" for one in added)


@pytest.mark.parametrize(
    ("new", "accepted"),
    [
        ("a b=1 :c=2", True),
        ("a=0 b=1 d=3 :c=2 **more", True),
        ("b=1 a :c=2", False),
        ("a b=2 :c=2", False),
        ("a b=1", False),
        ("a b=1 :c=2 :d", False),
    ],
)
def test_the_check_on_signatures_tells_a_break_from_an_addition(new, accepted):
    assert accepts_the_same_calls(["a", "b=1", ":c=2"], new.split()) == accepted


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_every_released_name_is_there_and_takes_its_arguments(release):
    names, broken = json.loads((release / "names.json").read_text()), []
    for name, old in names.items():
        module, _, path = name.partition(":")
        try:
            thing = functools.reduce(getattr, path.split("."), importlib.import_module(module))
        except (ImportError, AttributeError) as error:
            broken.append(f"{name}: {error}")
        else:
            if old is not None and not accepts_the_same_calls(old, parameters(thing)):
                broken.append(f"{name}: {old} has become {parameters(thing)}")
    assert len(names) > 700 and not broken


def test_a_batch_is_still_a_dataclass_of_seven_columns():
    from arena.rollout import Batch

    names = ["obs", "masks", "seats", "actions", "logprobs", "advantages", "returns"]
    batch = dataclasses.replace(Batch(*torch.arange(7)[:6, None], returns=torch.tensor([6])), seats=torch.tensor([9]))
    assert [getattr(batch, name).item() for name in names] == [0, 1, 9, 3, 4, 5, 6]


def test_old_names_are_the_same_objects_and_games_still_need_no_torch(tmp_path):
    program = (
        "import sys, arena_envs.probe, arena.games.probe; from arena_envs import connect_four, errors; "
        "assert arena_envs.probe is arena.games.probe and errors.UserError is arena.errors.UserError; "
        "assert connect_four.make().num_actions == 7 and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)


def released(script):
    return import_as(f"released_{script}", RELEASES[0] / f"{script}.py")


@pytest.mark.parametrize(
    ("script", "flags"),
    [
        ("ppo_selfplay", "--size-population 2 --curriculum pfsp --selfplay-recent-prob 0.5"),
        ("ppo_selfplay", "--env-id openspiel/kuhn_poker --hidden-information"),
        ("ppo_selfplay", f"--env-id {toy('aim')} --num-learning-policies all --no-shuffle-seats --num-workers 0"),
        ("ppo_pbt", "--size-population 2 --num-main-exploiters 1 --exploiter-generations 1 --fitness-games 8"),
    ],
    ids=["pool", "poker", "fixed seats", "league"],
)
def test_an_unedited_copy_learns_what_todays_script_does(tmp_path, script, flags):
    for name, module in {"old": released(script), "new": importlib.import_module(script)}.items():
        as_released = "--no-learn-from-opponents" if name == "new" else ""
        module.main([*TINY, *words(flags, as_released, "--total-iterations 14 --run-dir", tmp_path / name)])
    old, new = (state_of(tmp_path / name) for name in ("old", "new"))
    differing = {name for name, value in old["args"].items() if value != new["args"][name]}
    assert differing <= {"num_processes", "precision"}  # which an old copy leaves automatic
    weights = [[member["agent"] for member in state["parts"]["population"]["members"]] for state in (old, new)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    resume(tmp_path / "old", "--total-iterations 15", script=script)


@pytest.mark.parametrize("script", ["alphazero", "brexit"])
def test_an_unedited_search_script_trains(tmp_path, monkeypatch, script):
    shutil.copy(RELEASES[0] / f"{script}.py", tmp_path / f"old_{script}.py")
    monkeypatch.syspath_prepend(tmp_path)  # where its actors can import it too
    flags = words(FLAGS[script], "--width 8 --num-envs 8 --total-iterations 3 --run-dir", tmp_path / "run")
    importlib.import_module(f"old_{script}").main(flags)
    assert state_of(tmp_path / "run")["iteration"] == 3
