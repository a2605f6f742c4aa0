"""Settings as people write them."""

import json
import shutil

import pytest
import yaml
from conftest import ROOT, settled, train
from hypothesis import given
from hypothesis import strategies as st

from arena.common.config import parse_flags, read_config, settings_of, to_flags, to_yaml
from arena.common.documents import parse_document, plain
from arena.errors import UserError
from ppo_selfplay import Args

OLD_RUN = ROOT / "tests/fixtures/format_1/ppo_selfplay"  # from before there were proofs
CLEAN = {
    "learning_rate": 0.0003,
    "total_timesteps": 1000000,
    "track": True,
    "num_learning_policies": "all",
    "env_kwargs": {"max_cycles": 1000, "ratio": 0.001, "wide": False, "name": "a b"},
}
YAML = yaml.safe_dump(CLEAN)
SPELLINGS = {
    "numbers": YAML.replace("0.0003", "3e-4").replace("1000000", "1e6").replace("1000", "1E3").replace("0.001", "1e-3"),
    "underscores": YAML.replace("1000000", "1_000_000").replace("0.0003", ".000_3"),
    "quoted": YAML.replace("0.0003", "'3e-4'").replace("1000000", '"1.0e6"').replace("1000\n", "'1000'\n"),
    "words": YAML.replace("true", "Yes").replace("false", "OFF").replace("all", "ALL"),
    "dashes": YAML.replace("_", "-"),
    "comments": "# mine\n---\n" + YAML.replace("\n", "\t# why: 0,5\n\n"),
    "merges": "<<: [&a {track: no, learning-rate: 3e-4}, *a]\n" + YAML.replace("learning_rate: 0.0003\n", ""),
    "json": json.dumps(CLEAN, indent="\t"),
    "compact json": json.dumps(CLEAN, separators=(",", ":")),
    "text mapping": yaml.safe_dump(CLEAN | {"env_kwargs": json.dumps(CLEAN["env_kwargs"])}),
}


def read(tmp_path, data):
    (tmp_path / "my.yaml").write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_config(Args, str(tmp_path / "my.yaml"))


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize(
    ("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-16-be", "\r")]
)
def test_every_spelling_gives_the_clean_files_settings(tmp_path, spelling, encoding, end):
    found = read(tmp_path, SPELLINGS[spelling].replace("\n", end).encode(encoding))
    assert json.dumps(found, sort_keys=True) == json.dumps(CLEAN, sort_keys=True)


def test_the_command_line_takes_the_same_spellings():
    flags = "--learning_rate 3e-4 --total-timesteps=1e6 --track yes --num-learning-policies ALL --env-kwargs".split()
    assert parse_flags(Args, [*flags, "{max-cycles: 1e3, ratio: 1e-3, wide: No, name: a b}"], None) == CLEAN
    assert parse_flags(Args, ["--anneal-lr", "False", "--no_norm_adv"], None) == {"anneal_lr": False, "norm_adv": False}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nseed: 2", "line 2: seed is repeated"),
        ("num_envs: 1\nnum-envs: 2", "line 2: num-envs is repeated"),
        ("seed: 1\ngamma: 0,99", "line 2: .*comma"),
        ("seed: 1\ntotal_timesteps: 1,000", "line 2: .*comma"),
        ("seed: 1\ntotal_timesteps: 1.000", "line 2: .*ambiguous"),
        ("seed: 1\nenv_kwargs: {ratio: 0,5}", "line 2: .*comma"),
        ("env_kwargs:\n  ratio: 0,5", "line 2: .*comma"),
        ("env_kwargs:\n\tn: 5", "line 2: a tab"),
        ("seed: 1\nsize_populaton: 3", "line 2: .*Did you mean size_population"),
        ("seed: 1\nnum_envs: 2.5", "line 2: .*whole number"),
        ("# nothing", "must hold one mapping"),
        ("seed: 1\n---\nseed: 2", "line 2"),
        ("seed: 1\nexp_name: caf\xe9".encode("latin-1"), "line 2: .*UTF-8"),
        ("seed: 1\nenv_id: !!python/object/apply:os.getcwd []", "line 2: the tag"),
        ("# " + "x" * 300_000, "256 KiB"),
        ("a: " + "[" * 5000, "more deeply"),
        ("a: &a [*a]", "aliases expand"),
        ("a: " + "[" * 40 + "]" * 40, "32 levels"),
        ("seed: 1\ngamma: 2", "line 2: --gamma is 2.0, but it must be from 0 to 1"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)), "aliases expand"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_is_ambiguous_or_huge_is_refused_with_its_place(tmp_path, text, message):
    with pytest.raises(UserError, match=f"my.yaml.*{message}"):
        read(tmp_path, text)


def test_flags_override_the_file(tmp_path):
    (tmp_path / "my.yaml").write_text("seed: 5\ngamma: 0.5\ntotal-iterations: 1")
    saved = yaml.safe_load(
        (train(tmp_path / "run", "--config", tmp_path / "my.yaml", "--seed 6") / "args.yaml").read_text()
    )
    assert (saved["seed"], saved["gamma"]) == (6, 0.5)


@pytest.mark.parametrize("name", ["my.yaml", "args.yaml", "run/my.yaml"])
def test_a_file_with_most_of_the_keys_means_what_it_says(tmp_path, name):
    shutil.copytree(OLD_RUN, tmp_path / "run")
    plain_run = settings_of(settled("ppo_selfplay", "--num-threads 3 --device cpu").args)
    left_out = {"proof_nodes", "learn_from_opponents", "average", "par_return", "floor_coef"}
    (tmp_path / name).write_text(to_yaml({key: x for key, x in plain_run.items() if key not in left_out}))
    found = settled("ppo_selfplay", "--config", tmp_path / name)
    assert settings_of(found.args) == plain_run and {"device", "num_threads"} <= found.given
    assert found.args.proof_nodes and found.args.learn_from_opponents


def test_a_stored_runs_file_keeps_its_scheme_but_for_what_is_edited(tmp_path):
    path = shutil.copytree(OLD_RUN, tmp_path / "run") / "args.yaml"
    args = settled("ppo_selfplay", "--config", path).args
    assert (args.proof_nodes, args.learn_from_opponents, args.gamma) == (0, False, 0.962)
    path.write_text(path.read_text().replace("num_threads: 1", "num_threads: 3") + "proof_nodes: 50\n")
    args = settled("ppo_selfplay", "--config", path).args
    assert (args.proof_nodes, args.learn_from_opponents, args.num_threads) == (50, False, 3)


def test_a_line_that_is_deleted_from_a_runs_file_is_chosen_again(tmp_path, small_run):
    path = shutil.copytree(small_run, tmp_path / "run") / "args.yaml"
    path.write_text(path.read_text().replace("proof_nodes: 600\n", ""))
    assert "proof_nodes" not in path.read_text() and settled("ppo_selfplay", "--config", path).args.proof_nodes == 600


texts = st.sampled_from(["1e3", "yes", "", "null", "0,5", "007", "a: b", "a\tb"]) | st.text("ab1 ,:#'\"-é", max_size=6)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats(allow_nan=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("abc", min_size=1), inner, max_size=3),
    max_leaves=8,
)


@given(values, st.booleans())
def test_what_we_write_reads_back_the_same(value, flow):
    assert plain(parse_document(to_yaml({"key": value}, default_flow_style=flow), "text")) == {"key": value}


@given(
    st.floats(-1e9, 1e9),
    st.integers(1, 10**15),
    st.booleans(),
    st.dictionaries(st.text("abc", min_size=1), values, max_size=2),
)
def test_settings_survive_the_command_line(rate, steps, track, kwargs):
    settings = {"final_ent_coef": rate, "total_timesteps": steps, "track": track, "env_kwargs": kwargs}
    assert parse_flags(Args, to_flags(settings), None) == settings


@given(st.text("seed: 1,[]{}&*a!|>-?#'\"\t\n%\0", max_size=20))
def test_any_text_is_read_or_refused_cleanly(tmp_path_factory, text):
    try:
        assert isinstance(read(tmp_path_factory.getbasetemp(), text), dict)
    except UserError as error:
        assert "my.yaml" in str(error)


def test_a_tilde_is_the_home_folder_in_flags_and_in_files(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/ada")
    (path := tmp_path / "a.yaml").write_text("run_dir: ~/a~b\nfixed_opponents: [~/bot.py:act, random]\n")
    flags = "--run-dir=~/a~b --fixed-opponents ~/bot.py:act random".split()
    wanted = {"run_dir": "/home/ada/a~b", "fixed_opponents": ("/home/ada/bot.py:act", "random")}
    assert read_config(Args, str(path)) == parse_flags(Args, flags, None) == wanted
