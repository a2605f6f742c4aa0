"""Games that are easy to take for something else."""

import itertools
import random
import subprocess
import sys

import gymnasium
import numpy as np
import pettingzoo
import pytest
import rlcard
import written_games
from conftest import One, resume, toy, train, words, written
from gymnasium import spaces
from pettingzoo.utils.conversions import turn_based_aec_to_parallel
from rlcard.games.gin_rummy.utils.utils import encode_cards
from rlcard.games.mahjong.utils import encode_cards as encode_tiles
from toy_games import Script, Together, one_shot

from arena import check_game, load_policy
from arena.__main__ import main
from arena.games import Host, describe, game_seeds
from arena.games.adapters.sources import make_adapter
from arena.games.examining.probe import examine
from arena.games.traits import explain, in_a_line, traits_of
from arena.tools.sweep import plan

pytestmark = pytest.mark.usefixtures("no_figures", "checks_in_process")


def learn(run, name, flags="", kwargs="{}"):
    game = "--env-id", One(f"{__file__}:{name}"), "--env-kwargs", One(kwargs)
    return train(run, *game, "--num-workers 0 --total-iterations 2", flags)


class Marks(gymnasium.Env):
    """Ten of twelve cells are filled, one at a step."""

    action_space = spaces.Discrete(12)

    def __init__(self, style="alone"):
        self.style = style
        self.observation_space = spaces.Box(-1, 2, (24 if "planes" in style else 12,), np.float32)

    def reset(self, seed=None, options=None):
        self.cells, self.count = np.zeros(12), 0
        return self.show(), {}

    def action_masks(self):
        return self.cells == 0

    def show(self):
        cells = self.cells * (-1) ** self.count if "mover's" in self.style else self.cells.copy()
        return 1.0 * np.r_[cells > 0, cells < 0] if "planes" in self.style else cells

    def step(self, action):
        self.cells[action] = 1 if self.style in ("alone", "answered") else (-1) ** self.count
        if self.style == "answered" and self.count < 4:
            self.cells[np.flatnonzero(self.cells == 0)[0]] = -1
        self.count += 1
        over = np.count_nonzero(self.cells) == 10
        return self.show(), float(over and self.cells[0] > 0), over, False, {}


class ClassBoard(Marks):
    cells = np.zeros(12)

    def reset(self, seed=None, options=None):
        self.cells[:], self.count = 0, 0
        return self.show(), {}


class ClassCoin(written_games.Coin):
    def show(self):
        if "side" in vars(self):
            ClassCoin.side = vars(self).pop("side")
        return ClassCoin.side


class SharedDice(written_games.Coin):
    dice = random.Random()

    def reset(self, seed=None, options=None):
        self.dice.seed(seed)
        return super().reset(seed=seed)

    def step(self, action):
        return 0, self.dice.random(), True, False, {}


def test_games_that_share_their_state_are_refused(tmp_path, refused):
    game = Marks()
    assert "same object each time" in check_game(lambda: gymnasium.Wrapper(game))[0]
    assert "while a second game was played" in check_game(ClassCoin)[0]
    assert "not in a class attribute" in refused(learn, tmp_path / "run", "ClassBoard")
    assert not (tmp_path / "run").exists()


def test_games_may_share_a_generator():
    assert check_game(SharedDice) == []


@pytest.mark.parametrize("style", ["signs", "planes", "the mover's signs", "the mover's planes"])
def test_a_step_that_plays_both_sides_shows_in_the_observations(style):
    assert "several players behind Gymnasium's one-seat API" in check_game(Marks, {"style": style})[0]
    assert examine(Marks, {"style": style}, flags={"single_player": True}).spec.num_seats == 1


@pytest.mark.parametrize("style", ["alone", "answered"])
def test_one_player_may_fill_a_board(style):
    assert check_game(Marks, {"style": style}) == []


def relay(steps, slip, finish):
    """Three seats take turns. Action 0 ends the game with `slip(seat)`, and so many 1s end it with `finish(seat)`."""
    goes_on = [(at + 1, [0, 0, 0]) for at in range(steps - 1)] + [(None, finish((steps - 1) % 3))]
    return lambda: Script(list("abc"), [(at % 3, [(None, slip(at % 3)), goes_on[at]]) for at in range(steps)])


def fined(seat):
    return [-1.0 * (seat == other) for other in range(3)]


@pytest.mark.parametrize("slip", [fined, lambda seat: [0, 0, 0]])
def test_a_win_that_all_share_makes_one_team(slip):
    found = examine(relay(4, slip, lambda seat: [1, 1, 1]), {})
    assert (found.spec.teams, found.spec.competitive) == ([0, 0, 0], False) and "teams" not in found.doubts


def test_fines_alone_leave_rivalry_a_guess():
    found = examine(relay(6, fined, fined), {})
    assert found.spec.teams == [0, 1, 2] and "competitive" in found.doubts
    assert found.spec.evidence["competitive"].startswith("play cannot tell")


def unpaid(names):
    def rule(env, actions):
        env.cut = env.agents if env.time == 20 else []
        return {}

    return lambda: Together(names, rule)


@pytest.mark.parametrize(
    ("game", "teams"),
    [
        (relay(40, lambda seat: [-1] * 3, lambda seat: [-1] * 3), [0, 0, 0]),
        (unpaid(["robot_0", "robot_1"]), [0, 1]),
        (unpaid(["red_0", "blue_0"]), [0, 1]),
        (relay(6, lambda seat: [0] * 3, lambda seat: [0] * 3), [0, 1, 2]),
    ],
)
def test_where_nobody_gets_ahead_the_sides_are_a_guess(game, teams):
    found = examine(game, {})
    assert found.spec.teams == teams and {"teams", "competitive"} <= set(found.doubts)


def sides_with(rare_payment):
    """Four seats, of which one wins 1 from another. One game in twelve pays `rare_payment(rng)` instead."""

    def pay(env, actions):
        usual = env.rng.permutation([1, -1, 0, 0])
        return dict(zip("abcd", rare_payment(env.rng) if env.rng.random() < 1 / 12 else usual, strict=True))

    return examine(lambda: one_shot(list("abcd"), pay), {}).spec.teams


def test_a_rare_large_payment_makes_no_partners():
    assert sides_with(lambda rng: np.where(np.arange(4) == rng.integers(2), 100, -100)) == [0, 1, 2, 3]
    assert sides_with(lambda rng: [-100] * 4) == [0, 1, 2, 3]


def test_a_rare_result_of_two_against_two_makes_partners():
    assert sides_with(lambda rng: rng.choice([-100, 100]) * np.array([1, -1, 1, -1])) == [0, 1, 0, 1]


class Dial(gymnasium.Env):
    """One player, who is paid for repeating the second entry of the observation in the first of the action."""

    observation_space = spaces.Tuple([spaces.Discrete(1), spaces.Discrete(2)])
    action_space = spaces.Tuple([spaces.Discrete(2, start=5), spaces.MultiBinary(2)])

    def reset(self, seed=None, options=None):
        self.side = random.Random(seed).randrange(2)
        return (0, self.side), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return (0, 0), float(action[0] - 5 == self.side), True, False, {}


def test_one_player_may_have_tuples(tmp_path):
    resume(run := learn(tmp_path / "run", "Dial", "--single-player true"), "--total-iterations 5")
    policy = load_policy(run)
    assert [policy.act((0, side))[0] for side in (0, 1)] == [5, 6] and policy.spec.seats == ["player_0"]


def test_tuples_with_one_reward_are_seats_by_a_guess_that_is_kept():
    found = examine(Dial, {})
    assert found.spec.num_seats == 2 and "--single-player" in explain(found.spec, found.doubts)[0]
    assert examine(Dial, {}, flags=traits_of(found.spec)).spec.num_seats == 2
    assert "single_player" not in examine(written("Pair"), {}).doubts


def test_a_tuple_of_boxes_is_one_action():
    def game(*entries):
        return lambda: one_shot(["a"], lambda env, actions: {"a": 1}, does=lambda agent: spaces.Tuple(entries))

    boxes = spaces.Box(0, 1, (2,)), spaces.Box(4, 6, (1, 1))
    layout = examine(game(*boxes), {}).spec.layout
    layout.write_action(0, ([0, 1], [[5]]), None, row := np.zeros(3))
    assert row.tolist() == [-1, 1, 0] and [one.tolist() for one in layout.read_action(0, row)] == [[0, 1], [[5]]]


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ("joust/env/joust.py", "from joust.rules.names import GAME"),
        ("joust/env/game.py", "from ..rules.names import GAME"),
        ("joust/env/game.py", "from rules.names import GAME"),
    ],
)
def test_a_package_needs_no_init_files(tmp_path, path, line):
    for name, text in [(path, f"{line}\nmake = lambda: GAME"), ("joust/rules/names.py", "GAME = 7")]:
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    program = (
        f"from arena.common.user_code import load_object; assert load_object({f'{tmp_path / path}:make'!r})() == 7"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_an_import_that_is_not_found_gets_a_cure(tmp_path):
    (tmp_path / "lost.py").write_text("import nowhere_at_all.rules")
    assert "package.module:NAME" in check_game(f"{tmp_path}/lost.py:make")[0]


def in_turns():
    """Both seats are asked, and only one may act. The third move wins if it is 1."""

    def look(env, agent):
        return {"observation": env.at, "action_mask": np.full(2, agent == "ab"[env.time % 2], np.int8)}

    def rule(env, actions):
        env.at = 2 * env.at + actions["ab"[env.time % 2]]
        env.dead = env.agents if env.time == 2 else []
        return {"a": 2 * actions["a"] - 1, "b": 1 - 2 * actions["a"]} if env.dead else {}

    space = spaces.Dict(observation=spaces.Discrete(8), action_mask=spaces.MultiBinary(2))
    return Together(["a", "b"], rule, look, lambda agent: space)


def test_a_seat_with_an_empty_mask_sits_out(tmp_path):
    policy, game = load_policy(learn(tmp_path / "run", "in_turns", "--policy-sharing all")), in_turns()
    assert policy.spec.turn_based and policy.spec.competitive
    seen, _ = game.reset()
    while game.agents:
        seen, *_ = game.step({agent: policy.act(seen[agent], agent) for agent in game.agents})
    assert list(make_adapter(in_turns, {}).reset(0).views) == [0]


@pytest.mark.parametrize("wrap", [lambda game: game, pettingzoo.utils.BaseParallelWrapper])
def test_pettingzoos_parallel_form_of_a_game_of_turns_is_read_as_that_game(wrap):
    spec = examine(lambda: wrap(turn_based_aec_to_parallel(pettingzoo.make("aec", "classic/tictactoe"))), {}).spec
    assert spec.turn_based and spec.perfect_information and spec.symmetric


def test_an_eliminated_seats_episode_lasts_until_it_is_paid():
    games = Host(describe(toy("paid_when_dead")), 1, 0).open(1)
    games.reset(game_seeds(1, 0))
    games.step()
    assert games.acting.tolist() == [[False, True]] and not games.terminated.any()
    games.step()
    assert games.rewards.tolist() == [[1, 0]] and games.terminated.all() and games.done.all()


def cards(name):
    return rlcard.make(name)


@pytest.mark.parametrize(
    ("name", "teams"), [("blackjack", [0]), ("leduc-holdem", [0, 1]), ("uno", [0, 1]), ("bridge", [0, 1, 0, 1])]
)
@pytest.mark.slow
def test_rlcards_games_train_and_are_played_with_its_own_states(tmp_path, name, teams):
    policy, game = load_policy(learn(tmp_path / "run", "cards", kwargs=f"{{name: {name}}}")), cards(name)
    assert policy.spec.teams == teams and not policy.spec.perfect_information
    state, player = game.reset()
    while not game.is_over():
        assert (action := policy.act(state, player, sample=True)) in state["legal_actions"]
        state, player = game.step(action)


def test_rlcards_payoffs_are_the_returns():
    ours, theirs = make_adapter(cards, {"name": "leduc-holdem"}), cards("leduc-holdem")
    (first,) = ours.reset(3).views
    theirs.seed(3), theirs.reset(), theirs.step(2)  # a fold, which loses the small blind
    assert ours.step({first: 2}).rewards == dict(enumerate(theirs.get_payoffs())) == {first: -0.5, 1 - first: 0.5}


RLCARD = ["bridge", "doudizhu", "gin-rummy", "leduc-holdem", "limit-holdem", "mahjong", "no-limit-holdem", "uno"]


def random_turns(game, seed):
    rng, step = np.random.default_rng(seed), game.reset(seed)
    while step.views:
        ((mover, (state, mask)),) = step.views.items()
        yield mover, state
        step = game.step({mover: int(rng.choice(np.flatnonzero(mask)))})


@pytest.mark.parametrize("name", RLCARD)
def test_one_seed_gives_one_hand_of_an_rlcard_game_whatever_was_played_before(name):
    def hand(game, seed):
        return [(mover, state["obs"].tolist()) for mover, state in itertools.islice(random_turns(game, seed), 12)]

    used = make_adapter(cards, {"name": name})
    for seed in range(8 if "holdem" in name else 2):
        assert hand(used, seed) == hand(make_adapter(cards, {"name": name}), seed)


@pytest.mark.parametrize("dealer", [None, 1])
def test_no_limit_holdem_draws_its_dealer_for_each_hand_unless_one_is_given(dealer):
    game = make_adapter(lambda: rlcard.make("no-limit-holdem", {"dealer_id": dealer}), {})
    assert len({min(game.reset(seed).views) for seed in range(12)}) == (1 if dealer else 2)


@pytest.mark.parametrize("name", ["gin-rummy", "bridge", "mahjong"])
def test_an_rlcard_seat_that_is_not_to_move_sees_its_own_hand(name):
    game = make_adapter(cards, {"name": name})
    for mover, state in itertools.islice(random_turns(game, 0), 60):
        np.testing.assert_array_equal(game.observe(mover)["obs"], state["obs"])
        for seat, player in enumerate(getattr(game.env.game, "players", None) or game.env.game.round.players):
            seen = game.observe(seat)["obs"]
            if name == "bridge":
                hands = seen[:208].reshape(4, 52)
                assert set(np.flatnonzero(hands[seat])) == {card.card_id for card in player.hand}
                assert game.env.game.round.is_bidding_over() or hands.sum() == 13
            else:
                encode = encode_tiles if name == "mahjong" else encode_cards
                np.testing.assert_array_equal(seen[0], encode(player.hand))
        assert game.env.get_player_id() == mover


def test_another_librarys_game_is_refused_by_that_librarys_name():
    methods = {"__module__": "boardroom.core", "reset": lambda self, players=2: [], "step": lambda self, actions: []}
    (message,) = check_game(type("Table", (), methods))
    assert "Table from boardroom" in message and "old `gym`" not in message


def test_a_half_written_aec_game_is_told_what_it_lacks():
    class NoRewards(Script):
        def step(self, action):
            vars(self).pop("rewards", None)

    class NoSpace(Script):
        observation_space = pettingzoo.AECEnv.observation_space

    table = {"seats": ["a"], "table": [(0, [(None, [1])] * 2)]}
    assert "self.rewards, self._cumulative_rewards = " in check_game(NoRewards, table)[0]
    assert "a method `observation_space(self, agent)`" in check_game(NoSpace, table)[0]


def test_a_flag_for_each_switch_says_whether_it_may_be_on():
    def game(mask):
        options = {"does": lambda agent: spaces.MultiBinary(3), "info": lambda env: {"action_mask": mask}}
        return lambda: one_shot(["a"], lambda env, actions: {"a": 1}, **options)

    layout = examine(game([1, 0, 1]), {}).spec.layout
    layout.write_mask(0, [1, 0, 1], legal := np.zeros(6, bool))
    assert legal.tolist() == [1, 1, 1, 0, 1, 1]
    assert "has 4 flags, but the action space has 2 + 2 + 2 choices" in check_game(game([1, 0, 1, 1]))[0]


def pennies(**metadata):
    game = one_shot(["a", "b"], lambda env, actions: {"a": (won := (-1) ** sum(actions.values())), "b": -won})
    game.metadata = metadata or {"symmetries": [(np.flip, [1, 0])]}
    return game


def test_moves_made_at_once_are_not_called_hidden_things_and_unusable_symmetries_are_skipped(capsys):
    spec = examine(pennies, {}).spec
    assert not (spec.perfect_information or spec.symmetric) and "hidden" not in in_a_line(spec)
    assert "may be hidden" in in_a_line(examine(pennies, {"perfect_information": False}).spec)
    main(words("describe", One(f"{__file__}:pennies")))
    report = capsys.readouterr().out
    assert "may hide" not in report and "declares are not used" in report


@pytest.mark.parametrize(("obs_type", "kept"), [("ram", {"obs_type": "ram"}), ("visual_FP", {})])
def test_unitys_options_are_not_passed_on_to_atari(tmp_path, obs_type, kept):
    options = f"train_mode: true, sensors: [visual_FP], multi_agent_obs: [own], obs_type: {obs_type}"
    (grid := tmp_path / "grid.yaml").write_text(f"trial: {{env: Pong-v4, config: {{env_config: {{{options}}}}}}}")
    assert plan(str(grid))[0].settings["env_kwargs"] == kept
