"""Traits found by experiment, their overrides, and `describe`."""

import json
import random

import numpy as np
import pytest
import written_games
from conftest import One, resume, state_of, toy, train, words, written
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from toy_games import Script, Together

from arena import check_game
from arena.__main__ import main
from arena.errors import UserError
from arena.games import describe
from arena.games.examining.openness import ALL_MOVES
from arena.games.examining.probe import examine
from arena.games.spec import numbered
from benchmarks.traits import disagreements

pytestmark = pytest.mark.usefixtures("no_figures")


class Auction(Script):
    """Every seat bids 0 to 2 in each round, and the team with the highest mean bid wins."""

    def __init__(self, names, teams, prize, tip=0.0, rounds=2, secret=None, dice=None, shape=(-1,)):
        super().__init__(names, [(0, [])])
        self.teams, self.prize, self.tip, self.secret, self.dice = np.array(teams), prize, tip, secret, dice
        self.length, self.shape = rounds * len(names), np.zeros(36).reshape(shape).shape

    def observation_space(self, agent):
        return spaces.Box(0, 9, self.shape, np.int8)

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        super().reset()
        self.rng, self.bids = random.Random(seed), []

    def observe(self, agent):
        seen = np.zeros(36, np.int8)
        seen[: len(self.bids)] = np.add(self.bids, 1)
        if self.secret is not None:
            seen[self.secret] = min(seen[self.secret], 1)
        return seen.reshape(self.shape)

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            return self._was_dead_step(action)
        self.bids.append(self.rng.randrange(3) if len(self.bids) == self.dice else action)
        self.rewards = dict.fromkeys(self.agents, 0.0) | {mover: self.tip * action}
        if len(self.bids) == self.length:
            totals = np.reshape(self.bids, (-1, len(self.teams))).sum(0)
            means = np.bincount(self.teams, totals) / np.bincount(self.teams)
            won = means == means.max()
            prizes = {"points": 5 + means, "winner": 1.0 * won, "zero-sum": won - won.mean()}[self.prize]
            for agent, team in zip(self.agents, self.teams, strict=True):
                self.rewards[agent] += prizes[team]
            self.terminations = dict.fromkeys(self.agents, True)
        self._cumulative_rewards[mover] = 0
        self._accumulate_rewards()
        self.agent_selection = self.agents[len(self.bids) % len(self.agents)]


@st.composite
def auctions(draw):
    teams = numbered(draw(st.lists(st.integers(0, 3), min_size=2, max_size=6)))
    roles = st.sampled_from(["player", "red", "blue", "cpu", "human", "north", "x"])
    length = 2 * len(teams)
    return dict(
        names=[f"{draw(roles)}_{seat}" for seat in range(len(teams))],
        teams=teams,
        prize=draw(st.sampled_from(["points", "winner", "zero-sum"])) if any(teams) else "points",
        tip=draw(st.sampled_from([0, 0.01, -0.02])),
        secret=draw(st.none() | st.integers(0, length - 2)),
        dice=draw(st.none() | st.integers(0, length - 1)),
        shape=draw(st.sampled_from([(36,), (6, 6), (3, 3, 4), (1, 6, 6)])),
    )


@settings(max_examples=15)
@given(auctions())
def test_traits_of_random_games_come_out_right(rules):
    spec = examine(Auction, rules).spec
    assert spec.chance == (rules["dice"] is not None) and spec.copyable
    assert spec.perfect_information == (rules["dice"] is None and rules["secret"] is None)
    assert spec.competitive == any(rules["teams"])
    # Points that each earns alone cannot tell lone seats from a team whose members are paid apart.
    if rules["prize"] == "points" and len(set(rules["teams"])) == len(rules["teams"]) and spec.teams != rules["teams"]:
        assert "names decide" in spec.evidence["teams"]
    else:
        assert spec.teams == rules["teams"]


def test_the_experiments_keep_to_their_budget_on_a_long_game():
    moves = []

    class Counted(Auction):
        def step(self, action):
            moves.extend([action] if action is not None else [])
            super().step(action)

    assert examine(
        Counted, dict(names=list("abc"), teams=[0, 1, 2], prize="winner", rounds=12)
    ).spec.perfect_information
    assert 1000 < len(moves) < 1.1 * ALL_MOVES


def test_a_move_that_is_only_half_hidden_is_found():
    class FaceDown(Script):
        """The first move shows one of 25 squares, but not which of 3 pieces went there. The last seat guesses that."""

        def observation_space(self, agent):
            return spaces.Box(-1, 75, (30,), np.int8)

        def action_space(self, agent):
            return spaces.Discrete(75)

        def observe(self, agent):
            return np.array([move // 3 for move in self.moves[:1]] + self.moves[1:] + [-1] * (30 - len(self.moves)))

        def reset(self, seed=None, options=None):
            super().reset()
            self.moves = []

        def step(self, action):
            self.moves += [] if action is None else [action]
            super().step(None if action is None else int(action % 3 == self.moves[0] % 3))

    table = [(n % 2, [(n + 1, [0, 0])] * 2) for n in range(29)] + [(1, [(None, [1, -1]), (None, [-1, 1])])]
    spec = examine(lambda: FaceDown(["a", "b"], table), {}).spec
    assert not spec.perfect_information and "at move 1 apart" in spec.evidence["moves_seen"]


def sides_of(names, pay, length=lambda env: 6):
    """The teams of a simultaneous game in which `pay(env, actions, over)` gives a list of rewards."""

    def rule(env, actions):
        env.length = length(env) if env.time == 0 else env.length
        env.dead = env.agents if env.time == env.length - 1 else []
        return dict(zip(names, pay(env, list(actions.values()), bool(env.dead)), strict=True))

    spec = examine(lambda: Together(names, rule), {}).spec
    return spec.teams, spec.competitive


def test_prizes_of_several_sizes_make_no_dilemma():
    def bid(env, actions, over):
        share = (1 + actions[0] - actions[1]) / 2
        return [(1 + env.time % 3) * share, (1 + env.time % 3) * (1 - share)]

    assert sides_of(["a", "b"], bid) == ([0, 1], True)


def test_scores_that_all_grow_with_the_games_length_make_no_partners():
    def score(env, actions, over):
        return over * (10 * env.time + env.rng.integers(4, size=3))

    assert sides_of(list("abc"), score, lambda env: env.rng.integers(3, 12)) == ([0, 1, 2], True)


def test_teams_that_score_along_the_way_stay_apart():
    def score(env, actions, over):
        return [actions[seat % 3] + actions[3 + seat % 3] for seat in range(6)]

    assert sides_of(list("abcdef"), score) == ([0, 1, 2, 0, 1, 2], True)


def test_a_prize_to_the_winner_alone_outweighs_names():
    def prize(env, actions, over):
        scores = env.rng.integers(5, size=6)
        return 1.0 * over * (scores == scores.max())

    assert sides_of([f"{side}_{n}" for side in ("red", "blue", "green") for n in (0, 1)], prize)[0] == [*range(6)]


def test_two_moves_that_come_to_the_same_hide_nothing():
    table = [(0, [(1, [0, 0])] * 2), (1, [(2, [0, 0]), (3, [0, 0])]), *[(0, [(None, [1, -1]), (None, [-1, 1])])] * 2]
    assert examine(lambda: Script(["a", "b"], table), {}).spec.perfect_information


@pytest.mark.parametrize(
    ("names", "teams"),
    [("red_0 red_1 blue_0 blue_1", [0, 0, 1, 1]), ("blue_0 redmelee_0 redmelee_1 redranged_0", [0, 1, 1, 2])],
)
def test_names_decide_where_play_cannot_and_the_evidence_says_so(names, teams):
    spec = examine(written_games.battle, {"names": names.split()}).spec
    assert spec.teams == teams and spec.competitive and "names decide" in spec.evidence["teams"]


@pytest.mark.parametrize("name", ["tic_tac_toe", "phantom_ttt", "dark_hex", "kuhn_poker", "matrix_rps"])
def test_a_disguised_open_spiel_game_is_judged_as_it_says(name):
    assert disagreements(name) == []


@pytest.mark.parametrize(
    ("env_id", "teams"),
    [("openspiel/euchre", [0, 1, 0, 1]), ("mpe/simple_world_comm", [0, 0, 0, 0, 1, 1])],
)
def test_real_games_have_the_teams_of_their_docs(env_id, teams):
    assert describe(env_id).teams == teams


@pytest.mark.parametrize(("result", "time_limited"), [(0, True), (10, False)])
def test_a_fixed_length_is_a_time_limit_unless_it_ends_in_a_result(result, time_limited):
    def rule(env, actions):
        env.dead = env.agents if env.time == 29 else []
        return {"a": actions["a"] + result * len(env.dead)}

    assert examine(lambda: Together(["a"], rule), {}).spec.time_limited == time_limited


def test_a_copy_must_neither_start_afresh_nor_share_its_board():
    boards = {}

    class Shared(Auction):
        bids = property(lambda self: boards.setdefault(self.number, []))

        def __init__(self, **rules):
            super().__init__(**rules)
            self.number = len(boards)

        def reset(self, seed=None, options=None):
            Script.reset(self)
            self.bids.clear()

    assert not examine(Shared, dict(names=["a", "b"], teams=[0, 1], prize="winner")).spec.copyable
    assert examine("classic/connect_four", {}, flags={"perfect_information": True}).spec.copyable  # despite EzPickle


def test_overrides_agree_with_each_other_and_flags_beat_metadata():
    def judged(metadata, **flags):
        def make():
            game = Auction(["a", "b"], [0, 0], "points")
            game.metadata = metadata | {"copyable": False}
            return game

        spec = examine(make, {}, flags=flags).spec
        return spec.teams, spec.competitive, spec.perfect_information

    assert judged({"perfect_information": False}, teams=("a", "b")) == ([0, 1], True, False)
    assert judged({"chance": True}, teams=("a", "b"), competitive=False) == ([0, 1], False, False)
    assert judged({"teams": [0, 0], "perfect_information": True}, competitive=True) == ([0, 1], True, True)
    assert judged({"teams": {"a": 1, "b": 2}, "perfect_information": True}, moves_seen=False) == ([0, 1], True, False)
    with pytest.raises(UserError, match="needs moves that are seen"):
        judged({}, perfect_information=True, moves_seen=False)
    with pytest.raises(UserError, match="must be True or False"):
        judged({"chance": 0.5})


def test_a_run_prints_its_traits_and_keeps_them_when_resumed(tmp_path, capsys, refused):
    flags = "--env-id", toy("bait"), "--num-workers 0 --total-iterations 1 --perfect-information false"
    run = train(tmp_path / "run", *flags)
    assert "Perfect information: no; a flag says so. [--perfect-information, " in (run / "description.txt").read_text()
    before = state_of(run)["game"]
    resume(run, "--total-iterations 2")
    assert state_of(run)["game"] == before and state_of(run)["args"]["opening_moves"] == 0
    assert "--chance is False in this run" in refused(resume, run, "--chance true")


def test_a_slow_game_is_announced_with_what_would_skip_the_wait(monkeypatch, capsys):
    monkeypatch.setattr("arena.games.examining.meter.PATIENCE", 0)
    describe(written("Coin"), {"pause": 1e-4})
    assert "as flags: chance, perfect_information, copyable" in capsys.readouterr().err


class Endless(Together):
    def __init__(self):
        super().__init__(["a", "b"], lambda env, actions: {"a": 1.0})


@pytest.mark.parametrize(
    ("game", "kwargs", "findings"),
    [
        ("Coin", {}, []),
        ("Coin", {"source": "system"}, ["The seed does not reach the game"]),
        ("Coin", {"source": "numpy"}, ["global `random` or `np.random`"]),
        ("Coin", {"prize": 0}, ["Nobody was paid"]),
        ("Gauge", {"swing": 3, "bound": 2}, ["where its space says -2 to 2"]),
        ("keyhole", {"where": "nowhere"}, ["It rejected a move"]),
        ("Ledger", {"style": "running total"}, ["reports old rewards again"]),
        (Endless, {}, ["No episode ended", "b got nothing"]),
        (lambda: Script(["a"], [(0, [(None, [1])])]), {}, ["The move was 1. If it is illegal, give a mask"]),
    ],
)
def test_each_check_names_its_fault(game, kwargs, findings):
    found = check_game(written(game) if isinstance(game, str) else game, kwargs)
    assert len(found) == len(findings) and all(part in text for part, text in zip(findings, found, strict=True))


def test_describe_prints_json_or_a_report(capsys):
    command = words("describe", One(written("keyhole")), "--env-kwargs", One("{where: method}"))
    main([*command, "--json"])
    expected = dict(
        seats=["player_0"], teams=[0], competitive=False, perfect_information=False, masked=True, copyable=True
    )
    assert json.loads(capsys.readouterr().out).items() >= expected.items()
    main(command)
    report = capsys.readouterr().out
    for line in (
        "Actions: Discrete(5, start=3)",
        "Mask: action_masks()",
        "Findings: none",
        "num_envs=32",
        "would take",
    ):
        assert line in report
