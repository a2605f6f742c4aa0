"""The game's payoffs, what it hides, and its scripted players."""

import numpy as np
import pytest
from conftest import words

from arena.__main__ import main
from arena.games import Host, built_in_module, describe, game_seeds
from arena.judge.tables import read_csv
from arena.play import duels, load_player

GAME = built_in_module("running_with_scissors")


@pytest.fixture(scope="module")
def host():
    return Host(describe("running_with_scissors"), 200)


def arranged(host, inventories, places=((4, 0), (4, 2)), time=GAME.FIRST_TAG):
    games = host.open(1)
    games.reset(game_seeds(1, 0))
    games.states["inventories"], games.states["places"], games.states["time"] = inventories, places, time
    return games


@pytest.mark.parametrize(
    ("ours", "theirs", "paid"),
    [
        ((0, 2, 0), (1, 0, 0), 1),
        ((3, 1, 0), (0, 1, 1), -3 / 8 + 3 / 8 - 1 / 8),
        ((1, 1, 1), (4, 0, 0), 0),
        ((0, 0, 0), (0, 0, 1), -1),
    ],
)
def test_a_tag_pays_by_the_matrix(host, ours, theirs, paid):
    games = arranged(host, [ours, theirs])
    games.actions[0, 1] = GAME.TAG
    games.step()
    assert games.done[0] and games.rewards[0].tolist() == [paid, -paid]


@pytest.mark.parametrize("unless", [{"time": GAME.FIRST_TAG - 1}, {"places": [(4, 0), (4, 3)]}])
def test_a_tag_needs_time_and_sight(host, unless):
    games = arranged(host, [(1, 0, 0), (0, 1, 0)], **unless)
    games.actions[:] = GAME.TAG
    games.step()
    assert not games.done[0] and not games.rewards.any()


def test_the_others_inventory_is_hidden_and_so_is_its_place_beyond_the_window(host):
    def seen(theirs, place):
        return arranged(host, [(1, 0, 0), theirs], [(4, 0), place]).look(0, 0).tolist()

    assert seen((0, 4, 0), (4, 3)) == seen((0, 0, 2), (8, 8)) != seen((0, 0, 2), (4, 2)) == seen((3, 0, 0), (4, 2))


def test_each_scripted_player_beats_the_one_before(host):
    players = [load_player(f"bot:{kind}", host.spec) for kind in GAME.KINDS]
    _, played = duels(host, players, [(1, 0), (2, 1), (0, 2)], range(50), 0)
    is_first = played.seated.reshape(50, 3, 2, 2) == np.array([1, 2, 0])[:, None, None]
    winners = played.returns[is_first.reshape(-1, 2)].reshape(50, 3, 2)
    assert np.isin(winners, (0, 1)).all() and winners.mean((0, 2)).min() > 0.8  # 0 where they never meet


def test_they_are_a_background_for_evaluate(tmp_path, refused):
    game = "--env-id running_with_scissors --out", tmp_path
    main(words("evaluate bot:paper --background bot:rock --games 20", *game))
    assert float(read_csv(tmp_path / "background.csv")[0]["focal"]) > 0.7
    assert "bot:rock, bot:paper, bot:scissors" in refused(main, words("evaluate random bot:stone", *game))


@pytest.mark.parametrize(("opening", "times"), [((0, 0), {0}), ((2, 4), {2, 3, 4})])
def test_a_compiled_game_of_simultaneous_moves_opens_at_random(opening, times):
    games = Host(describe("running_with_scissors"), 64).open(64)
    games.reset(game_seeds(64, 0), opening=opening)
    assert set(games.states["time"].tolist()) == times
