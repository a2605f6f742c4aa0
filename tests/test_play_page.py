"""The page to play on, its server, and the levels."""

import io
import json

import numpy as np
import pytest
from conftest import ROOT, board_game, serving, untrained
from playwright.sync_api import expect

from arena import load_policy
from arena.__main__ import main
from arena.errors import UserError
from arena.games import Host, describe
from arena.play.loading import load_agents
from arena.play.mixtures import Trained
from arena.play.players import RandomPlayer
from arena.tools.play._server import make_app
from arena.tools.play._sitting import Sitting

OTHELLO = f"{ROOT}/examples/small_othello.py:Othello"


def sitting(env_id, seat=0, agents=(), **kwargs):
    return Sitting(
        Host(describe(env_id, kwargs), 1, 0),
        {"any": RandomPlayer()},
        Trained([agents]) if agents else None,
        seat,
        "any",
        0,
    )


def owners(shown):
    return np.array(
        [[-1 if cell["owner"] is None else cell["owner"] for cell in row] for row in shown["board"]["cells"]]
    )


def settle(game):
    while game.shown()["waiting"]:
        game.reply()
    return game.shown()


@pytest.mark.parametrize("seat", [0, 1])
@pytest.mark.parametrize(
    ("env_id", "kwargs", "by_column"),
    [
        ("connect_four", {}, True),
        ("openspiel/connect_four", {}, True),
        ("classic/tictactoe", {}, False),
        ("openspiel/tic_tac_toe", {}, False),
        ("classic/go", {"board_size": 5}, False),
    ],
)
def test_each_piece_appears_where_it_was_played_in_its_seats_colour(env_id, kwargs, by_column, seat):
    game = sitting(env_id, seat, **kwargs)
    board = owners(shown := game.shown())
    actions = np.array([[cell["action"] for cell in row] for row in shown["board"]["cells"]])
    assert (board == -1).all() and shown["board"]["by_column"] == by_column
    for _ in range(4):
        game.reply() if shown["waiting"] else game.move(shown["legal"][0]["action"])
        last = (shown := game.shown())["log"][-1]
        if last["action"] in actions:
            board[tuple(np.argwhere((actions == last["action"]) & (board < 0))[-1])] = last["seat"]
        assert owners(shown).tolist() == board.tolist()


def test_turned_discs_change_colour_to_the_end_of_the_game():
    game = sitting(OTHELLO, 1)
    while not (shown := settle(game))["result"]:
        game.move(shown["legal"][0]["action"])
        truth = np.array(game.games.positions([0])[0].game.env.board)
        assert owners(game.shown()).ravel().tolist() == np.choose(truth + 1, [1, -1, 0]).tolist()
    assert ("You win" in shown["result"]) == ((owners(shown) == 1).sum() > (owners(shown) == 0).sum())


@pytest.mark.slow
def test_other_games_show_their_view_their_picture_or_their_observation():
    sowing, walk, chess = (
        sitting(name).shown() for name in (f"{ROOT}/examples/sowing.py:Sowing", board_game("Walk"), "classic/chess")
    )
    assert not any(shown["board"] for shown in (sowing, walk, chess))
    assert "your store" in sowing["text"] and [move["name"] for move in sowing["legal"]] == list("123456")
    assert "your observation" in walk["text"] and not walk["picture"]
    assert sitting(board_game("DictNim")).shown()["text"] == "[7.]"
    assert chess["picture"].startswith("data:image/png") and len(chess["legal"]) == 20


def test_a_move_is_taken_back_with_the_same_dice():
    game = sitting(f"{ROOT}/examples/dice_race.py:DiceRace", 1)
    for _ in range(3):
        before = settle(game)
        game.move(0), settle(game), game.take_back()
        assert game.shown() | {"version": 0} == before | {"version": 0}
        game.move(1)


def test_nothing_hidden_is_sent(tmp_path):
    agents = load_agents(untrained(tmp_path, describe(board_game("Secret"))))
    game, sent = sitting(board_game("Secret"), agents=agents), []
    while not game.shown()["result"]:
        game.ask_for_hint(), sent.append(game.shown()), game.move(0), sent.append(game.shown()), game.reply()
    sent.append(game.shown())
    assert "1111" in sent[0]["text"] and "777" not in json.dumps(sent)
    assert [move["seat"] for move in sent[-1]["log"]] == [0, 0]
    assert sitting("classic/texas_holdem").shown()["picture"] is None  # it draws both hands
    assert "deck" not in sitting(board_game("LateDeck"), when=0).shown()["text"]


def test_the_server_checks_every_request():
    client = make_app(game := sitting("connect_four")).test_client()

    def post(command, headers=None, **body):
        return client.post(f"/game/{command}", json={"version": game.version} | body, headers=headers).status_code

    for action in (7, -1, "3", 3.0, True, None, [3]):
        assert post("move", action=action) == 400
    assert post("move", action=3, version=-1) == post("take-back") == post("start", seat=2) == 400
    assert post("level", level="best") == client.post("/game/move", json=[]).status_code == 400
    assert post("move", {"Origin": "http://localhost:1"}, action=3) == post("hint", {"Origin": "null"}) == 403
    assert client.get("/game", headers={"Host": "games.example"}).status_code == 400
    assert client.post("/game/move", data='{"version": 1, "action": 3}', content_type="text/plain").status_code == 415
    assert not game.moves and post("move", {"Origin": "http://localhost"}, action=3) == 200
    assert post("move", action=3) == post("hint") == 400 and len(game.moves) == 1


@pytest.mark.slow
def test_a_board_is_played_by_mouse_and_by_keyboard_at_a_phones_width(page, small_run):
    with serving("play", small_run, "--browser --level medium --seed 1") as address:
        page.set_viewport_size({"width": 360, "height": 700})
        page.goto(address)
        status, pieces, cells = page.get_by_role("status"), page.locator("#board .piece"), page.locator(".cell")
        expect(status).to_have_text("Your move.")
        cells.nth(2).click()
        expect(status).to_have_text("The bot is thinking…")
        expect(pieces).to_have_count(2)
        expect(cells.nth(37)).to_have_attribute("aria-label", "Row 6, column 3: player_0. Play 3")
        expect(page.locator("#verdict")).to_contain_text("expects you to score")
        page.keyboard.press("u")
        expect(pieces).to_have_count(0)
        page.keyboard.press("ArrowRight"), page.keyboard.press("Enter")
        expect(page.locator("#log li").first).to_have_text("You: 4")
        expect(pieces).to_have_count(2)
        page.keyboard.press("h")
        expect(page.locator(".cell.hinted")).to_have_count(1, timeout=60_000)
        page.get_by_label("Level").select_option("easy")
        page.get_by_label("Your seat").select_option("player_1")
        expect(pieces).to_have_count(1)
        page.reload()
        expect(page.get_by_label("Level")).to_have_value("easy")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.slow
def test_a_games_text_stays_text_and_a_game_is_played_to_its_end(page):
    with serving("play random --browser --env-id", board_game("Shouting")) as address:
        page.goto(address)
        page.get_by_role("button", name="<b>0</b>", exact=True).click()
        while "return is" not in page.wait_for_selector("body[aria-busy=false] #status").inner_text():
            page.keyboard.press("Enter")
        expect(page.locator("#view")).to_contain_text("<img src=x")
        assert not page.locator("body b, #view img").count()
        page.keyboard.press("n")
        expect(page.locator("#moves button")).to_have_count(14)


def test_levels_are_shared_by_the_terminal_and_load_policy(small_run, monkeypatch, capsys, refused):
    seen = {"observation": np.zeros((6, 7, 2), np.int8), "action_mask": np.ones(7)}
    seen["observation"][5, :3, 0] = seen["observation"][4, :3, 1] = 1
    policies = {level: load_policy(small_run, level=level, seed=0) for level in ("easy", "medium", "hard")}
    assert policies["hard"].act(seen, "player_0") == 3
    usual = load_policy(small_run).act(seen, "player_0")
    easy, medium = (
        np.mean([policies[level].act(seen, "player_0") == usual for _ in range(200)]) for level in ("easy", "medium")
    )
    assert 0.3 < easy < medium - 0.1
    with pytest.raises(UserError, match="Did you mean hard"):
        load_policy(small_run, level="hart")
    monkeypatch.setattr("sys.stdin", io.StringIO("1\n1\n2\n2\n7\n7\n3\n4\n5\n6\n" * 30))
    main(["play", str(small_run), "--level", "hard", "--seed", "0"])
    assert "You lose." in capsys.readouterr().out
    assert "--level needs a run" in refused(main, ["play", "random", "--level", "easy"])
    assert "Add --browser" in refused(main, ["play", "random", "--port", "8123"])
