"""A setting takes effect, or the run says why not."""

import dataclasses
import importlib
import os
import re
import shutil
import sys
import threading
from pathlib import Path

import pytest
import torch
from conftest import ROOT, TINY, One, resume, settled, state_of, toy, train, words

import ppo_selfplay
from arena.__main__ import main
from arena.checks import PPOScript, defaults
from arena.common import processes, quotas
from arena.common.config import settings_of
from arena.common.settings import marked
from arena.games.examining.probe import describe
from arena.nn import Agent, Design
from arena.run import Run
from arena.run.folder import holding
from arena.train import Coefs, SelfPlay, with_opponents
from arena_utils import save_file
from benchmarks.faults import FLAGS, SCRIPTS

pytestmark = pytest.mark.usefixtures("no_figures")

# These look at every setting, to check, copy, print or save it. That is no use of it.
PLUMBING = {"settings_of", "replace", "description", "__eq__", "__repr__"}
SMALL = "--width 32 --num-envs 16 --num-threads 1 --total-iterations 6"


class Colleague(threading.Thread):
    """In place of a process, so that what an actor reads is seen."""

    exitcode, pid = 0, os.getpid()

    def __init__(self, name, target, work, args, spec, line, seed, **_):
        own_line = type(line)(os.dup(line.fileno()))  # the trainer closes its copy
        super().__init__(target=target, args=(work, args, spec, own_line, seed), daemon=True)
        self.start()


def escaping(module, monkeypatch, launches):
    """For each launch, the settings that nothing read once training began, and that were not reported as unused."""
    read, setups, enter = set(), [], Run.__enter__

    def spy(self, name):
        frame = sys._getframe(1)
        while frame.f_code.co_name.startswith("<"):  # a comprehension
            frame = frame.f_back
        # The library's own flags take effect while it sets a run up. A script's must be read by its algorithm.
        sets_up = "arena/run" in frame.f_code.co_filename or "arena/games" in frame.f_code.co_filename
        counts = name not in module.Args.__annotations__ if sets_up else bool(setups)
        counts |= frame.f_code.co_name == "design"  # from which its agents are built
        if counts and frame.f_code.co_name not in PLUMBING:
            read.add(name)
        return object.__getattribute__(self, name)

    monkeypatch.setattr(module.Args, "__getattribute__", spy, raising=False)
    monkeypatch.setattr(Run, "__enter__", lambda run: setups.append(run.setup) or enter(run))
    monkeypatch.setattr(processes, "spawn", Colleague)
    monkeypatch.setattr(processes, "stop", lambda *_, **__: None)
    for flags in launches:
        read.clear()
        setups.clear()
        module.main(flags)
        refused = [*marked(module.Args, "fixed"), "run_dir"] if "--resume" in flags else ()
        names = {field.name for field in dataclasses.fields(module.Args)} - {
            "config"
        }  # it is read before there are any
        yield names - read - set(setups[0].unused) - set(refused)


@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.slow
def test_every_setting_is_read_or_refused_or_reported(tmp_path, monkeypatch, script):
    more = {
        "ppo_selfplay": "--selfplay-recent-prob 0.3",
        "ppo_pbt": "--resample-prob 0.5 --exploiter-target 1 --curriculum pfsp",
    }
    more["alphazero"] = "--iterations-per-challenge 1"
    fresh = words(SMALL, FLAGS[script], more.get(script, ""), "--run-dir", tmp_path / "run")
    again = words("--total-iterations 12 --resume", tmp_path / "run")
    assert list(escaping(importlib.import_module(script), monkeypatch, [fresh, again])) == [set(), set()]


def test_a_new_flag_that_nothing_reads_is_caught(tmp_path, monkeypatch):
    with_another = dataclasses.make_dataclass("Args", [("boldness", float, 1.0)], bases=(ppo_selfplay.Args,))
    monkeypatch.setattr(ppo_selfplay, "Args", with_another)
    flags = [*TINY, *words("--total-iterations 2 --run-dir", tmp_path / "run")]
    assert "boldness" in next(escaping(ppo_selfplay, monkeypatch, [flags]))


def test_flags_without_effect_are_named_on_resume_too(small_run, tmp_path, capsys):
    run = shutil.copytree(small_run, tmp_path / "run")
    resume(run, "--total-iterations 25 --pfsp-power 3 --wandb-entity us --init-from", small_run)
    said = re.findall(r"Unused, because .*: (.*)", capsys.readouterr().out)
    assert sorted(said) == ["--init-from", "--pfsp-power", "--wandb-entity"]


def test_none_is_a_choice_where_a_setting_has_it(tmp_path):
    resume(run := train(tmp_path / "run", "--env-id tennis_2t2p --policy-sharing None --total-iterations 1"))
    assert state_of(run)["args"]["policy_sharing"] == "none"


def test_a_tool_names_its_flags_without_effect(tmp_path, capsys):
    main(words("evaluate random random --games 2 --threshold 0.6 --out", tmp_path))
    assert "Unused, because there is no --mcts-strength: --threshold\n" in capsys.readouterr().out


def test_pbt_takes_new_values_on_resume_and_fades_entropy_from_nothing(tmp_path, monkeypatch):
    import ppo_pbt

    flags = "--size-population 2 --fitness-games 4 --no-anneal-lr --ent-coef 0 --final-ent-coef 0.5"
    run, update, used = train(tmp_path / "run", flags, "--total-iterations 4", script="ppo_pbt"), ppo_pbt.update, []
    monkeypatch.setattr(ppo_pbt, "update", lambda *given: used.append(given[-1]) or update(*given))
    resume(run, "--total-iterations 8 --learning-rate 1e-5", script="ppo_pbt")
    assert used == [Coefs(1e-5, 0.5 * done / 8) for done in range(4, 8)]


@pytest.mark.slow
def test_a_runs_settings_repeat_it_and_what_was_automatic_follows_a_change(small_run, tmp_path):
    def repeated(name, flags=""):
        ppo_selfplay.main(
            words("--config", small_run / "args.yaml", "--total-iterations 2", flags, "--run-dir", tmp_path / name)
        )
        found = state_of(tmp_path / name)["args"]
        return {key: value for key, value in found.items() if value != state_of(small_run)["args"][key]}

    assert repeated("same") == {"total_iterations": 2}
    assert repeated("fixed", "--fixed-opponents random")["fixed_opponent_prob"] == 0.25
    assert repeated("larger", "--num-envs 512")["num_minibatches"] == 2
    assert repeated("adam", "--optimizer adam")["learning_rate"] == 2e-3


def in_a_ring(script, seats, flags=""):
    return settled(script, "--env-id", toy("ring"), "--env-kwargs", One(f"{{seats: {seats}}}"), flags).args


@pytest.mark.parametrize("script", ["ppo_selfplay", "ppo_pbt", "impala"])
def test_seventeen_seats_in_turn_train_as_sixteen_do(script):
    sixteen, seventeen = (vars(in_a_ring(script, seats)) for seats in (16, 17))
    names = "num_envs", "num_steps", "num_minibatches", "learning_rate", "total_timesteps"
    assert [seventeen[name] for name in names] == [sixteen[name] for name in names]


def test_a_batch_that_the_script_chose_is_never_refused(tmp_path, monkeypatch, refused):
    """A learner makes one decision in 17 steps, and a minibatch takes two."""
    assert in_a_ring("ppo_selfplay", 17, "--num-envs 1").num_steps >= 34
    assert "--num-minibatches" not in refused(train, tmp_path, "--env-id", toy("ring"), "--num-envs 1 --num-steps 33")
    monkeypatch.setitem(defaults.BATCHES, "Python luck", (4, 64, 32, 2, 1e-3, 5e4))
    assert in_a_ring("ppo_selfplay", 17).num_minibatches == 4 * 64 // 17 // 2
    script = PPOScript("ppo_selfplay.py", None, ppo_selfplay.Args, defaults.ppo_recipe)
    script.complete(args := ppo_selfplay.Args(num_processes=5), describe(toy("ring")))
    assert args.num_envs == 5


def test_on_resume_only_automatic_values_follow_a_change(tmp_path, capsys):
    run = train(tmp_path / "run", "--total-iterations 1 --final-ent-coef 0.01")
    resume(run, "--total-iterations 2 --num-envs 512 --ent-coef 0.3")
    assert "Chosen again: num_minibatches=2\n" in capsys.readouterr().out
    assert state_of(run)["args"]["final_ent_coef"] == 0.01


def test_a_new_limit_replaces_the_old_ones_and_is_named(tmp_path, capsys):
    run = train(tmp_path / "run", "--total-iterations 2 --max-seconds 500")
    assert "at --total-iterations 2." in capsys.readouterr().out
    resume(run)
    assert "reached its limit, --total-iterations 2." in capsys.readouterr().out
    resume(run, "--total-timesteps 1024")
    assert "at --total-timesteps 1_024." in capsys.readouterr().out
    assert state_of(run)["iteration"] == 4 and state_of(run)["args"]["max_seconds"] is None


def test_brexit_claims_no_target_against_an_opponent_that_it_never_played(small_run, tmp_path):
    run = train(tmp_path / "run", SMALL, FLAGS["brexit"], "--target-winrate 0", script="brexit")
    resume(run, script="brexit")
    assert state_of(run)["iteration"] == 1
    resume(run, "--opponents", small_run, script="brexit")
    assert state_of(run)["iteration"] == 2


def test_an_alphazero_run_that_never_trained_says_so(tmp_path, capsys):
    train(
        tmp_path / "run", "--width 8 --num-envs 4 --num-actors 1 --no-gating --total-iterations 1", script="alphazero"
    )
    output = capsys.readouterr().out
    assert "never trained" in output and "is rated" not in output


def test_untied_weights_get_their_own_gradients():
    def gradient(agent):
        agent.outputs(torch.arange(84)[None] % 5 == 0, torch.zeros(1, dtype=torch.int64))[0][0, 0].backward()
        return agent.network.head.weight.grad

    torch.manual_seed(0)
    free, tied, other = (Agent(describe("connect_four"), Design(32, 1), None, tie) for tie in (False, True, True))
    tied.start_from(other.state_dict())
    assert gradient(tied)[6].any()  # the mirror image of column 0
    other.start_from(free.state_dict())
    assert torch.equal(gradient(other), gradient(free)) and other._turns


def test_self_play_meets_each_agent_as_soon_as_it_is_added():
    import pettingzoo

    curriculum = SelfPlay()
    env = with_opponents(pettingzoo.make("parallel", "classic/rps"), curriculum)
    for _ in range(3):
        newest = curriculum.add_agent({"weight": torch.zeros(1)})
        assert env.reset()[1]["player_0"]["task"] == newest


@pytest.mark.parametrize(
    ("script", "flags"),
    [
        ("ppo_selfplay", "--width 1e5"),
        ("ppo_selfplay", "--width 16000 --depth 200"),
        ("ppo_selfplay", "--depth 1e7"),
        ("ppo_selfplay", "--num-opponents 1e9"),
        ("ppo_selfplay", "--game-timeout 1e12"),
        ("ppo_selfplay", "--opening-moves 1e30"),
        ("ppo_selfplay", "--memory-units 16000 --memory"),
        ("ppo_pbt", "--fitness-games 1e10"),
        ("ppo_pbt", "--num-main-exploiters 1e6"),
        ("ppo_pbt", "--num-main-exploiters 1000 --width 512"),
        ("alphazero", "--simulations 1e9"),
        ("alphazero", "--batch-size 1e10"),
        ("alphazero", "--batch-size 1e6 --width 1024"),
        ("alphazero", "--num-actors 100"),
        ("impala", "--num-actors 100"),
    ],
)
def test_a_size_past_its_limit_or_the_memory_is_refused_by_name(tmp_path, monkeypatch, refused, script, flags):
    monkeypatch.setattr("arena.run.room.usable_memory", lambda: 8 * 2**30)
    message = refused(importlib.import_module(script).main, words(flags, "--run-dir", tmp_path / "run"))
    assert flags.split()[0].replace("--memory-units", "any memory") in message and not (tmp_path / "run").exists()


def test_the_tools_and_a_games_spaces_have_limits_too(tmp_path, refused):
    assert "at most 10,000,000" in refused(main, words("evaluate random random --games 1e12"))
    assert "1,000,000,000 choices" in refused(train, tmp_path, "--env-id", One(f"{ROOT}/tests/awkward_games.py:Vast"))


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/memory.max": "1000", "job/step/memory.max": "max", "job/cpu.max": "50000 100000"}),
        ("0::/not/mounted/here", {"memory.max": "1000", "cpu.max": "50000 100000"}),
        (
            "3:memory:/job\n2:cpu,cpuacct:/job",
            {
                "memory/job/memory.limit_in_bytes": "1000",
                "cpu,cpuacct/cpu.cfs_quota_us": "-1",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
                "cpu,cpuacct/job/cpu.cfs_quota_us": "50000",
                "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
            },
        ),
    ],
)
def test_a_containers_memory_and_cores_are_the_ones_that_count(tmp_path, monkeypatch, membership, files):
    for name, text in (files | {"own": membership}).items():
        Path(tmp_path, name).parent.mkdir(parents=True, exist_ok=True)
        Path(tmp_path, name).write_text(text + "\n")
    monkeypatch.setattr(quotas, "MOUNT", tmp_path)
    monkeypatch.setattr(quotas, "MEMBERSHIP", tmp_path / "own")
    assert (quotas.usable_memory(), quotas.cpu_quota(), processes.usable_cores()) == (1000, 0.5, 1)


@pytest.mark.parametrize("script", ["ppo_selfplay", "ppo_pbt", "alphazero", "brexit"])
def test_a_network_of_ones_own_has_no_use_for_a_width(script):
    more = "--opponents random" if script == "brexit" else ""
    setup = settled(script, "--width 64 --network", One(f"{ROOT}/examples/network.py:Convolutional"), more)
    assert "Unused, because --network has its own size: --width" in setup.notices


def test_a_rate_that_the_script_chose_follows_the_optimiser(tmp_path):
    with holding(setup := settled("alphazero", "--gumbel --run-dir", tmp_path)):
        save_file(tmp_path / "state.pt", "state", {"args": settings_of(setup.args), "given": ["gumbel"]})
    path = tmp_path / "args.yaml"
    assert settled("alphazero", "--config", path).args.learning_rate == 1.5e-2
    assert settled("alphazero", "--config", path, "--optimizer adam").args.learning_rate == 2e-3


@pytest.mark.parametrize(("flags", "gumbel"), [("", False), ("--env-id othello", False), ("--gumbel", True)])
def test_a_compiled_game_is_searched_by_puct_unless_gumbel_is_asked_for(flags, gumbel):
    assert settled("alphazero", flags).args.gumbel is gumbel


def test_a_flag_that_is_called_unused_changes_nothing(tmp_path):
    plain, warm = (vars(settled("alphazero", "--gumbel", more).args) for more in ("", "--temperature 0.5"))
    assert warm == plain | {"temperature": 0.5}
    flags = "--size-population 2 --fitness-games 4 --learning-rate-range 1e-4 1e-2 --total-iterations 2"
    run = train(tmp_path / "run", flags, script="ppo_pbt")
    resume(run, "--total-iterations 4 --learning-rate 1e-5", script="ppo_pbt")
    assert "reset" not in (run / "lineage.csv").read_text()
