"""Nested and mixed actions, their masks, and observed choices that are too many for a flag each."""

import json
import runpy
import shutil
import subprocess

import numpy as np
import pytest
import torch
from conftest import ROOT, resume, train, words
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, OneOf, Text, Tuple, flatten

from arena import check_game, load_policy
from arena.__main__ import main
from arena.errors import UserError
from arena.games.layout import make_layout
from arena.nn import ActionDistribution
from arena.nn.features import Digits, _digit_flags

pytestmark = pytest.mark.usefixtures("no_figures")
GAMES = ROOT / "tests" / "spaced_games.py"
EITHER = OneOf([Discrete(2), MultiDiscrete([2, 3]), Box(-1, 1, (1,))])


def layout_of(space, mask=None, seen=None):
    return make_layout([Discrete(2) if seen is None else seen], [space], False, {"masks": [mask]})


def legal(space, mask):
    """Each branch's legal choices."""
    layout = layout_of(space, mask)
    layout.write_mask(0, mask, row := np.zeros(layout.mask_size, bool))
    return [np.flatnonzero(own).tolist() for own in row[: len(row) - layout.dimensions].reshape(layout.branches, -1)]


@pytest.mark.parametrize(
    ("space", "mask"),
    [
        (Dict(b=Discrete(3, start=-1), a=MultiBinary((2, 2))), None),
        (Dict(only=Discrete(3)), None),
        (Tuple([Discrete(2), Box(4, 6, (2, 1)), Box(0, 9, (), np.int64)]), None),
        (Tuple([Tuple([Discrete(2), Discrete(3)]), OneOf([EITHER, Dict(x=Discrete(4))])]), None),
        (MultiDiscrete([3, 4], start=[1, -2]), np.ones((3, 4))),
        (Dict(piece=Discrete(3, start=1), to=MultiDiscrete([2, 2])), np.ones(12)),
        (OneOf([Discrete(2), Tuple([Discrete(3), Discrete(3)])]), (np.ones(2), np.ones((3, 3)))),
    ],
)
def test_an_action_comes_back_from_a_row_as_gymnasium_sampled_it(space, mask):
    layout = layout_of(space, mask)
    layout.write_mask(0, mask, flags := np.zeros(layout.mask_size, bool))
    space.seed(0)
    for action in (space.sample() for _ in range(40)):
        row = np.zeros(layout.branches + layout.dimensions, layout.action_dtype)
        logged = json.loads(json.dumps(action, default=lambda x: x.tolist()))
        layout.write_action(0, logged, flags, row)
        assert space.contains(found := layout.read_action(0, row)) and not layout.discrete
        np.testing.assert_allclose(*(flatten(space, one) for one in (found, action)), 1e-5, 1e-6)


@pytest.mark.parametrize(
    ("space", "mask", "allowed"),
    [
        (MultiDiscrete([[3, 3], [3, 3]]), np.eye(3)[[[0, 1], [2, 0]]], [[0], [1], [2], [0]]),
        (MultiDiscrete([[2, 3], [1, 2]]), (([0, 1], [1, 0, 1]), ([1], [1, 0])), [[1], [0, 2], [0], [0]]),
        (Tuple([MultiDiscrete([2, 3]), Discrete(2)]), (([0, 1], [1, 1, 0]), [1, 0]), [[1], [0, 1], [0]]),
        (Tuple([MultiBinary(2), Discrete(3)]), ([0, 1], None), [[0], [0, 1], [0, 1, 2]]),
        (Dict(a=Discrete(2), b=Discrete(3)), {"b": [0, 0, 1], "a": [1, 0]}, [[0], [2]]),
        (Dict(a=Discrete(2), b=Discrete(3)), [1, 0, 0, 0, 1], [[0], [2]]),
        (Tuple([Box(0, 1), Discrete(3)]), [0, 1, 1], [[1, 2]]),
        (EITHER, ([0, 1], ([1, 1], [0, 0, 0]), None), [[0, 2], [1], [0], [0]]),
        (OneOf([Discrete(2), Discrete(3)]), [0, 0, 0, 1, 1], [[1], [0], [1, 2]]),
        (MultiDiscrete([3, 3]), np.eye(3), [[0, 4, 8]]),
        (MultiDiscrete([2, 2]), np.eye(2), [[0], [1]]),
    ],
)
def test_a_mask_is_read_in_any_form_that_fits(space, mask, allowed):
    assert legal(space, mask) == allowed


@pytest.mark.parametrize(
    ("space", "mask", "cause"),
    [
        (Dict(a=Discrete(2)), {"b": [1, 1]}, r"has the key 'b', but the action space has \['a'\]"),
        (Dict(a=Discrete(2), b=Discrete(3)), {"b": [1, 1]}, "has 2 flags, but the action space has 3 choices"),
        (MultiDiscrete([3, 4]), np.ones(11), "one for each combination"),
        (OneOf([Discrete(2), Discrete(2)]), ([0, 0], [0, 0]), "allows nothing"),
    ],
)
def test_a_mask_that_fits_no_form_is_refused(space, mask, cause):
    with pytest.raises(ValueError, match=cause):
        legal(space, mask)


@pytest.mark.parametrize(
    ("action", "cause"),
    [({"a": (0, 0)}, "not a legal"), ({"b": 0}, "keys"), ({"a": (3, 0)}, "an option, from 0 to 2"), (1, "keys")],
)
def test_a_wrong_action_is_refused(action, cause):
    layout = layout_of(Dict(a=EITHER))
    layout.write_mask(0, {"a": ([0, 1], None, None)}, mask := np.zeros(layout.mask_size, bool))
    with pytest.raises(ValueError, match=cause):
        layout.write_action(0, action, mask, np.zeros(5))


def test_spaces_that_no_network_fits_are_refused():
    with pytest.raises(UserError, match="Text.* is not supported"):
        layout_of(Dict(say=Text(5)))
    with pytest.raises(UserError, match="cannot tell apart"):
        layout_of(Discrete(2), seen=Discrete(3**20))


def test_only_the_option_that_is_taken_counts_towards_an_actions_probability():
    layout = layout_of(EITHER)
    layout.write_mask(0, None, mask := np.zeros(layout.mask_size, bool))
    masks = torch.from_numpy(mask).repeat(3, 1)
    uniform = ActionDistribution(layout, torch.zeros(masks.shape), masks, torch.zeros(1))
    actions = torch.tensor([[option, 1, 1, 2, 0.0] for option in range(3)])
    assert uniform.log_prob(actions).exp().tolist() == pytest.approx([1 / 6, 1 / 18, (2 * np.pi) ** -0.5 / 3])


def test_many_observed_choices_are_numbers_with_a_flag_for_each_digit():
    assert layout_of(Discrete(2), seen=MultiDiscrete(np.full((4, 4), 99_999))).observation_size == 16
    assert layout_of(Discrete(2), seen=Discrete(500)).observation_size == 500
    layout = layout_of(Discrete(2), seen=MultiDiscrete([3, 20_000], start=[0, 5]))
    flags = Digits(_digit_flags(layout))(torch.tensor([[2.0, 5 + 19_047]]))
    assert flags[0].nonzero().ravel().tolist() == [2, 3 + 7, 13 + 4, 23 + 0, 33 + 9, 43 + 1]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "least"), [("Nested", 0.6), ("Either", 1), ("Pairs", 1), ("Ticket", 0.9)])
def test_it_is_learnt_and_every_export_plays_it(tmp_path, name, least):
    run = train(tmp_path / "run", "--env-id", f"{GAMES}:{name}", "--total-timesteps 12000 --num-envs 32 --num-steps 8")
    for suffix in ("py", "onnx", *["mjs"] * bool(shutil.which("node"))):
        main(words("export", run, "--out", tmp_path / f"bot.{suffix}"))  # which compares it with load_policy
    game, policy, bot = runpy.run_path(GAMES)[name](), load_policy(run), runpy.run_path(tmp_path / "bot.py")
    pay, asked, moves = [], [], []
    for seed in range(20):
        seen, info = game.reset(seed=seed)
        pay.append(game.step(policy.act(seen, info=info, sample=False))[1])
        asked.append([[seen], info.get("action_mask")])
        moves.append(bot["act"](seen, info.get("action_mask"), sample=False))
        assert game.step(moves[-1])[1] == pytest.approx(pay[-1], abs=1e-3)
    assert np.mean(pay) >= least
    if shutil.which("node"):
        asked, moves = (json.dumps(one, default=lambda x: x.tolist()) for one in (asked, moves))
        code = f"""const bot = await import("{(tmp_path / "bot.mjs").as_uri()}");
            console.log(JSON.stringify({asked}.map((question) => bot.act(...question, 0, false))));"""
        printed = subprocess.check_output(["node", "--input-type=module", "--eval", code])
        assert json.loads(printed) == json.loads(moves, parse_float=lambda x: pytest.approx(float(x), abs=1e-3))


def test_numbers_within_a_large_space_are_no_finding():
    assert check_game(f"{GAMES}:Ticket") == []


def test_a_run_that_has_a_flag_for_each_value_keeps_them(tmp_path, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("arena.games.spaces.MOST_FLAGS", 10**6)
        earlier.setattr("arena.run.setup._examined", {})
        run = train(tmp_path / "run", f"--env-id {GAMES}:Wide --total-iterations 1 --num-envs 4 --num-workers 0")
    monkeypatch.setattr("arena.run.setup._examined", {})
    resume(run, "--total-iterations 2")
    main(words("evaluate", run, "--games 2 --snapshots 2 --num-workers 0"))
    assert load_policy(run).layout.observation_size == 10_500
