"""A plain class as a game: how it is read, and what its author is told."""

import inspect
import random
from functools import partial

import numpy as np
import pytest
from conftest import ROOT
from plain_games import Crosses, Heaps

from arena import check_game
from arena.games import Host, describe, game_seeds
from arena.games.adapters.sources import make_adapter
from arena.games.examining.probe import examine
from arena.play.players import RandomPlayer, find
from benchmarks.plain_class import GAMES
from examples.paving import Paving


def changed(base=Heaps, **members):
    return type("Changed", (base,), members)


def test_moves_count_through_their_parts_and_arrays_lie_in_their_declared_order():
    game = make_adapter(Paving, {"players": 3})
    ((seat, (row, mask)),) = game.reset(5).views.items()
    own = Paving(random.Random(5), 3)
    assert seat == 0 and game.seats == ["player_0", "player_1", "player_2"]
    assert row.tolist() == [*np.ravel(own.carts), *[0] * 15, 7, 7, 7, *own.unseen, 0, 0, 0]
    assert mask.reshape(4, 5, 3).tolist() == [[[count > 0] * 3 for count in cart] for cart in own.carts]
    assert game.move_names(0, [2 * 15 + 1 * 3 + 0]) == ["cart 2 blue street 0"]


def test_the_example_plays_as_its_pettingzoo_twin_does():
    plain, twin = (Host(describe(env_id), 4, 0).open(4) for env_id in GAMES.values())
    assert plain.spec.redeals and plain.spec.keeps_score and plain.spec.axes == twin.spec.axes
    player, ends = RandomPlayer(), 0
    for games in (plain, twin):
        games.reset(game_seeds(4, 0))
    for _ in range(120):
        where = find(plain.acting)
        assert np.array_equal(plain.obs[where], twin.obs[where]) and np.array_equal(plain.mask, twin.mask)
        plain.actions[where] = twin.actions[where] = player.act(plain, where)
        plain.step(), twin.step()
        assert np.array_equal(plain.rewards, twin.rewards) and np.array_equal(plain.points, twin.points)
        ends += plain.done.sum()
    assert ends >= 8


@pytest.mark.parametrize("as_given", [list, np.array])
def test_nested_rows_of_cells_are_a_board(as_given):
    def observe(self, seat):
        seen = Crosses.observe(self, seat)
        return seen | {"board": as_given(seen["board"])}

    found = examine(changed(Crosses, observe=observe), {})
    assert found.spec.layout.grid_shape == [3, 3, 2] and found.spec.layout.vector_size == 1
    assert found.spec.perfect_information and not found.findings


def test_a_function_that_takes_rng_makes_a_plain_game():
    def make(rng, most):
        return Heaps(rng, most)

    assert check_game(make, {"most": 9}) == []


def test_a_symmetry_turns_the_arrays_and_the_moves():
    swap = lambda seen: {"heaps": seen["heaps"][::-1]}, lambda move: (1 - move[0], move[1])
    game = make_adapter(changed(metadata=Heaps.metadata | {"symmetries": [swap]}), {})
    ((places, actions),) = game.traits["symmetries"]
    assert places(np.array([0, 1])).tolist() == [1, 0] and list(map(actions, range(4))) == [2, 3, 0, 1]


def giving(value):
    def method(self, *_):
        return value

    return method


@pytest.mark.parametrize(
    "method, value, words",
    [
        ("legal_moves", [(0, 1, 2)], "(0, 1, 2) has 3 parts, but metadata['move'] has 2"),
        ("legal_moves", [0], "0 has 1 part,"),
        ("legal_moves", [(0, 3)], "has 3, but the axis 'take' has only 1, 2"),
        ("legal_moves", [(-1, 1)], "has -1, but the axis 'heap' has only 0, 1"),
        ("legal_moves", [[0, 1]], "must be a tuple"),
        ("legal_moves", [], "no move"),
        ("legal_moves", None, "list of moves"),
        ("observe", {"heaps": [1, 2, 3]}, "'heaps' has shape (3,), but metadata['observation'] calls for (2,)"),
        ("observe", {"heaps": [[1], [2, 3]]}, "unequal lengths"),
        ("observe", {"heaps": ["1", "2"]}, "not only numbers"),
        ("observe", {"heaps": {0: 4, 1: 4}}, "not only numbers"),
        ("observe", {"heaps": [1, float("nan")]}, "NaN"),
        ("observe", {"piles": [1, 2]}, "the keys ['piles']"),
        ("observe", [1, 2], "a list"),
        ("result", 1, "a number for each of the 2 seats"),
        ("result", False, "None until the game ends"),
        ("result", {0: 1, 1: -1}, "a list"),
    ],
)
def test_a_wrong_answer_is_named_at_the_line_that_gave_it(method, value, words):
    (finding,) = check_game(changed(**{method: giving(value)}))
    assert words in finding and f"{__file__}, line {inspect.getsourcelines(giving)[1] + 2}," in finding


def having(*names):
    return type("Theirs", (), dict.fromkeys(names, giving(None)))


@pytest.mark.parametrize(
    "kind, words",
    [
        (having("getValidMoves", "getNextState", "getGameEnded", "getCanonicalForm"), "alpha-zero-general"),
        (having("legal_actions", "step", "reset", "to_play"), "muzero-general"),
        (changed(having("possible_moves", "make_move", "is_over"), __init__=lambda self, players: None), "easyAI"),
        (changed(__init__=lambda self: None), "must take `rng` first"),
        (changed(__init__=lambda self, most=4: None), "must take `rng` first"),
        (partial(Heaps, random.Random(0)), "Name the class Heaps itself"),
        (changed(__init__=lambda self, rng: None), "has no turn"),
        (changed(metadata={}), "needs a 'move'"),
    ],
)
def test_a_class_of_another_form_is_pointed_to_the_manual(kind, words):
    (finding,) = check_game(kind)
    assert words in finding and "docs/own-game.md" in finding and (ROOT / "docs/own-game.md").exists()


def test_state_in_the_class_is_refused():
    def start(self, rng):
        self.heaps[:], self.turn = [4, 4], 0

    (finding,) = check_game(changed(heaps=[], __init__=start))
    assert "share their state" in finding and "`__init__`" in finding
