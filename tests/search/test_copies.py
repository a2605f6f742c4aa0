"""Search in copies of other people's games: it is right, it never cheats, and it leaves their game alone."""

import pickle
import random

import board_games
import numpy as np
import pettingzoo
import pytest
from conftest import ROOT, board_game, train, untrained

from arena import load_policy
from arena.errors import UserError
from arena.games import Host, describe, game_seeds
from arena.play import load_player
from arena.play.matches import play
from arena.search import Search, cache, network_evaluator

pytestmark = pytest.mark.usefixtures("no_figures")

GENERATORS = ["own", "nested", "closure", "module", "class", "python", "numpy"]


def uniform(obs, masks, seats, labels):
    return masks / masks.sum(1, keepdims=True), np.zeros(len(obs))


def started(env_id, **kwargs):
    games = Host(describe(env_id, kwargs), 1, 0).open(1)
    games.reset(game_seeds(1, 0))
    return games


@pytest.mark.parametrize("kept", [*GENERATORS, "deck", "early", "arithmetic"])
@pytest.mark.slow
def test_a_bot_that_calls_a_coin_wins_half_the_time_and_the_coin_falls_as_it_would_have(tmp_path, kept):
    spec = describe(board_game("Call"), {"kept": kept})
    policy, game = load_policy(untrained(tmp_path, spec), simulations=16, seed=0), board_games.Call(kept)

    def result(seed, call):
        random.seed(seed), np.random.seed(seed), game.reset(seed), policy.reset()
        game.step(action := call()), game.step(0)
        return action, game.rewards["seat_0"]

    wins = 0
    for seed in range(80):
        action, reward = result(seed, lambda: policy.act(game.observe("seat_0"), "seat_0", game=game))
        assert result(seed, lambda action=action: action) == (action, reward)
        wins += reward > 0
    with Host(spec, 200, 0) as host:
        played = play(host, [load_player("mcts:12", spec)], np.zeros((200, 2), int), game_seeds(200, 0))
    assert 26 <= wins <= 54 and abs(played.returns[:, 0].mean()) < 0.22


@pytest.mark.parametrize(("kept", "reason"), [("deck", "deck"), ("early", "only later"), ("arithmetic", "hides")])
def test_chance_that_is_already_decided_gets_no_tree_though_the_game_declares_nothing_hidden(kept, reason):
    with pytest.raises(UserError, match=reason):
        Search(describe(board_game("Call"), {"kept": kept}), 8)


@pytest.mark.parametrize("when", [0, 60])
def test_a_deck_is_found_however_late_it_is_shuffled_or_used(when):
    with pytest.raises(UserError, match="shuffled deck"):
        Search(describe(board_game("LateDeck"), {"when": when}), 8)


def test_rewards_that_are_already_paid_do_not_sway_the_search(tmp_path):
    policy = load_policy(untrained(tmp_path, describe(board_game("Points"))), simulations=200)
    for first in (0, 1):
        game = board_games.Points()
        game.reset(), game.step(first), game.step(0)
        assert policy.act(game.last()[0], "seat_0", game=game) == 1


def test_no_tree_is_kept_where_two_moments_look_alike(tmp_path):
    policy = load_policy(untrained(tmp_path, describe(board_game("Chase"))), simulations=100)
    game, rng, results = board_games.Chase(), np.random.default_rng(0), []
    for _ in range(8):
        game.reset()
        while not game.last()[2]:
            ours = game.agent_selection == "seat_0"
            game.step(policy.act(game.last()[0], "seat_0", game=game) if ours else rng.integers(3))
        results.append(game.rewards["seat_0"])
    assert policy.spec.views_recur and min(results) >= 0


def test_a_game_of_dicts_is_searched_too(tmp_path):
    policy, game = (
        load_policy(untrained(tmp_path, describe(board_game("DictNim"))), level="hard"),
        board_games.DictNim(),
    )
    assert policy.act(game.reset()[0]["x"], "x", game=game) == 2 and game.stones == 7


def test_the_search_scripts_refuse_a_shuffled_deck_with_status_2(tmp_path, refused):
    game = ["--env-id", board_game("Call"), "--env-kwargs", "{kept: deck}"]
    for script in ("alphazero", "brexit"):
        assert "deck" in refused(__import__(script).main, [*game, "--run-dir", str(tmp_path / script)])


def backward_induction(paid):
    """The first seat's return after each of its moves, and the narrowest margin of any choice."""
    margin = np.inf
    for seat in (2, 1):
        margin = min(margin, np.ptp(paid[..., seat], axis=-1).min())
        paid = np.take_along_axis(paid, paid[..., seat].argmax(-1)[..., None, None], -2)[..., 0, :]
    return paid[:, 0], min(margin, np.ptp(paid[:, 0]))


@pytest.mark.parametrize("teams", [False, True])
def test_each_of_three_seats_seeks_its_own_return(teams):
    solved = {table: backward_induction(board_games.Shares(table, teams).table) for table in range(60)}
    clear = [table for table, (_, margin) in solved.items() if margin >= 1]  # search averages over near ties
    assert len(clear) >= 3
    for table in clear[:3]:
        games, returns = started(board_game("Shares"), table=table, teams=teams), solved[table][0]
        visits, values = Search(games.spec, 1500).run(games.positions([0]), uniform)
        assert visits.argmax() == returns.argmax()
        assert values[0] / games.spec.reward_gain == pytest.approx(returns.max(), abs=0.4)


@pytest.mark.parametrize(("faces", "move", "value"), [(2, 0, 0), (5, 1, 2 / 3)])
def test_a_die_is_valued_by_its_odds(faces, move, value):
    games = started(board_game("Gamble"), faces=faces)
    visits, values = Search(games.spec, 800).run(games.positions([0]), uniform)
    assert visits.argmax() == move and values[0] == pytest.approx(value, abs=0.1)


def test_a_seat_that_moves_twice_keeps_its_own_value():
    games = started(f"{ROOT}/examples/sowing.py:Sowing")
    (position,) = games.positions([0])
    position.game.env.board = [0, 0, 0, 0, 2, 1, 22, 1, 0, 0, 0, 0, 0, 22]  # only 6, 5, 6 brings all three seeds home
    visits, values = Search(games.spec, 200).run([position._replace(views=position.game.join())], uniform)
    assert values[0] == 1


@pytest.mark.parametrize(
    ("name", "kwargs", "moves", "winning"),
    [
        ("connect_four", {}, [1, 6, 1, 6, 1, 5], 1),
        ("tictactoe", {}, [0, 3, 1, 4], 2),
        ("chess", {}, "f2f3 e7e5 g2g4", "d8h4"),
        ("go", {"board_size": 5, "komi": 0.5}, [12, 25], 25),
    ],
)
@pytest.mark.slow
def test_pettingzoos_classics_are_searched_from_where_they_stand(tmp_path, name, kwargs, moves, winning):
    game = pettingzoo.make("aec", f"classic/{name}", **kwargs)
    game.reset(seed=0)

    def action(move):
        from pettingzoo.classic.chess.chess_utils import action_to_move

        legal, board = np.flatnonzero(game.last()[0]["action_mask"]), game.unwrapped.board
        return next(one for one in legal if action_to_move(board, one, int(not board.turn)).uci() == move)

    for move in moves.split() if name == "chess" else moves:
        game.step(action(move) if name == "chess" else move)
    policy, before = load_policy(untrained(tmp_path, describe(f"classic/{name}", kwargs)), 120), game.last()
    assert policy.act(before[0], game.agent_selection, game=game) == (action(winning) if name == "chess" else winning)
    np.testing.assert_equal(game.last(), before)


def test_search_uses_a_games_clone_and_says_when_it_lacks_the_game(tmp_path):
    policy = load_policy(untrained(tmp_path, describe(board_game("Ring"))), simulations=600)
    game = board_games.ClonedRing()
    game.reset(), game.step(0), game.step(8)
    before = pickle.dumps(vars(game))
    assert policy.act(game.last()[0], "seat_0", game=game) == 11  # which leaves two equal rows
    assert board_games.ClonedRing.clones and pickle.dumps(vars(game)) == before
    with pytest.raises(UserError, match="game=env"):
        policy.act(game.last()[0], "seat_0")
    with pytest.raises(ValueError, match="not the turn"):
        policy.act(game.last()[0], "seat_1", game=game)


def test_the_tree_is_kept_from_move_to_move():
    games, kept = started(f"{ROOT}/examples/sowing.py:Sowing"), []
    search = Search(games.spec, 100)
    for _ in range(3):
        games.actions[games.acting] = search.follow(games.positions([0]), uniform).visits.argmax()
        kept.append(search._last[0].nodes["visits"][0, 0])
        games.step()
    assert kept[0] + 8 < min(kept[1:])


def test_a_policy_from_ppo_gives_search_a_flatter_prior(small_run):
    (agent,), games = load_policy(small_run).agents, started("connect_four")
    seen = games.obs[:, 0], games.mask[:, 0], np.zeros(1, int)
    flatter = agent(*agent.tensors(*seen))[0].logits[0, 0].exp().numpy() ** (1 / 2.5)
    assert network_evaluator(agent)(*seen, None)[0][0] == pytest.approx(flatter / flatter.sum(), rel=1e-4)


def test_all_players_share_one_table_without_sharing_answers():
    leaves = np.zeros((1, 4), np.int8), np.ones((1, 2), bool), np.zeros(1, int), np.zeros(1, int)
    players = [cache.cached(lambda *rows, n=n: (uniform(*rows)[0], np.full(1, n)), 2) for n in range(50)]
    assert [player(*leaves)[1][0] for player in players * 2] == [*range(50)] * 2
    assert cache._table.cache_info().currsize == 1


@pytest.mark.slow
def test_both_search_scripts_train_on_three_seats_with_dice(tmp_path):
    game = f"--env-id {ROOT}/examples/dice_race.py:DiceRace --width 16 --simulations 4 --num-envs 4 --batch-size 32"
    own = {
        "alphazero": "--num-actors 1 --warmup-positions 0 --no-gating",
        "brexit": "--opponents random --games-per-generation 4 --eval-games 4",
    }
    for script, flags in own.items():
        run = train(tmp_path / script, game, flags, "--total-iterations 2", script=script)
        assert load_policy(run).spec.num_seats == 3


def test_gumbel_search_moves_the_policy_towards_the_better_move():
    import alphazero

    games, rng = started(board_game("Gamble"), faces=6), np.random.default_rng(0)

    def prefers_the_draw(obs, masks, seats, labels):
        return np.tile([0.9, 0.1], (len(obs), 1)), np.zeros(len(obs))

    def search(trees):
        return alphazero.gumbel_search(alphazero.Args(simulations=32), rng, trees)

    policies, values, moves = Search(games.spec, 32).guide(games.positions([0] * 20), prefers_the_draw, search)
    assert (policies[:, 1] > 0.6).all() and moves.mean() > 0.6 and (values > 0.3).all()
