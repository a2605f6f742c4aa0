"""The page to play on, its server, and the levels."""

import io
import json
import os
import re

import numpy as np
import pytest
from conftest import ROOT, One, board_game, serving, untrained
from playwright.sync_api import expect

from arena import load_policy
from arena.__main__ import main
from arena.common.user_code import load_object
from arena.errors import UserError
from arena.games import Host, describe
from arena.judge.anchors import Habit
from arena.play.loading import load_agents
from arena.play.mixtures import Trained
from arena.play.players import RandomPlayer
from arena.play.transcripts import Log
from arena.tools.play._human_game import HumanGame
from arena.tools.play._server import make_app

OTHELLO = f"{ROOT}/examples/small_othello.py:Othello"
TRICKS, CLIMBING = f"{ROOT}/examples/tricks.py:make", f"{ROOT}/examples/climbing.py:Climbing"
HIDDEN = f"{ROOT}/tests/hidden_games.py"


def against_random(env_id, seat=0, agents=(), **kwargs):
    return HumanGame(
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
    game = against_random(env_id, seat, **kwargs)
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
    game = against_random(OTHELLO, 1)
    while not (shown := settle(game))["result"]:
        game.move(shown["legal"][0]["action"])
        truth = np.array(game.games.positions([0])[0].game.env.board)
        assert owners(game.shown()).ravel().tolist() == np.choose(truth + 1, [1, -1, 0]).tolist()
    assert ("You win" in shown["result"]) == ((owners(shown) == 1).sum() > (owners(shown) == 0).sum())


@pytest.mark.slow
def test_other_games_show_their_view_their_picture_or_their_observation():
    sowing, walk, chess = (
        against_random(name).shown()
        for name in (f"{ROOT}/examples/sowing.py:Sowing", board_game("Walk"), "classic/chess")
    )
    assert not (sowing["board"] or chess["board"]) and walk["board"]
    assert "your store" in sowing["text"] and [move["name"] for move in sowing["legal"]] == list("123456")
    assert "Board" in walk["text"] and not walk["picture"]
    assert against_random(board_game("DictNim")).shown()["text"] == "observation: 7"
    assert "plane 5:" in chess["observation"]
    assert chess["picture"].startswith("data:image/png") and len(chess["legal"]) == 20


def test_a_move_is_taken_back_with_the_same_dice():
    game = against_random(f"{ROOT}/examples/dice_race.py:DiceRace", 1)
    for _ in range(3):
        before = settle(game)
        game.move(0), settle(game), game.take_back()
        assert game.shown() | {"version": 0} == before | {"version": 0}
        game.move(1)


def test_nothing_hidden_is_sent(tmp_path):
    agents = load_agents(untrained(tmp_path, describe(board_game("Secret"))))
    game, sent = against_random(board_game("Secret"), agents=agents), []
    while not game.shown()["result"]:
        game.ask_for_hint(), sent.append(game.shown()), game.move(0), sent.append(game.shown()), game.reply()
    sent.append(game.shown())
    assert "1111" in sent[0]["text"] and "777" not in json.dumps(sent)
    assert [(move["seat"], move["name"]) for move in sent[-1]["log"]] == [(0, "alpha"), (1, None)] * 2
    assert against_random("classic/texas_holdem").shown()["picture"] is None  # it draws both hands
    assert "deck" not in against_random(board_game("LateDeck"), when=0).shown()["text"]


def finished(game, rng):
    """The person plays at random. Returns every true move as (seat, action)."""
    while not (shown := settle(game))["result"]:
        game.move(int(rng.choice([move["action"] for move in shown["legal"]])))
    return [(seat, int(move.action[0])) for turn in game._transcript.turns for seat, move in turn.items()]


@pytest.mark.parametrize(
    "env_id",
    [TRICKS, CLIMBING, "openspiel/leduc_poker", "classic/leduc_holdem", f"{HIDDEN}:Riders", "openspiel/matrix_rps"],
)
def test_every_public_move_is_named_even_a_forced_or_a_last_one(env_id):
    game, rng = against_random(env_id), np.random.default_rng(0)
    for _ in range(6):
        game.start(0)
        assert finished(game, rng) == [(move["seat"], move["action"]) for move in game.shown()["log"]]


def test_a_card_that_shows_only_its_back_is_never_named():
    game, rng = against_random(f"{HIDDEN}:FaceDown"), np.random.default_rng(0)
    for _ in range(20):
        game.start(0), finished(game, rng)
        assert [move["name"] for move in game.shown()["log"] if move["seat"]] == [None] * 3


def test_a_forced_card_that_goes_face_down_is_not_named():
    game, rng = against_random(f"{HIDDEN}:LastDown"), np.random.default_rng(0)
    for _ in range(10):
        game.start(0), finished(game, rng)
        assert [bool(move["name"]) for move in game.shown()["log"] if move["seat"]] == [True, True, False]


def test_being_asked_to_move_is_kept_secret_where_the_move_leaves_no_trace():
    game, sent, lengths = against_random(f"{HIDDEN}:Blocker"), set(), set()
    for _ in range(8):
        game.start(0)
        sent.add(json.dumps([(game.move(0), game.shown() | {"version": 0}) for _ in range(3)]))
        lengths.add(len(game._transcript.turns))
    assert len(sent) == 1 and lengths == {3, 5}


def test_a_finished_game_that_is_taken_back_is_recorded_once(tmp_path):
    game = against_random("connect_four")
    game.players["any"], game._log = Habit(6), Log(tmp_path / "log.jsonl")
    for column in (1, 2, 3, 4):
        game.move(column), settle(game)
    game.take_back(), game.move(0), game.close()
    assert json.loads((tmp_path / "log.jsonl").read_text())["actions"] == [1, 6, 2, 6, 3, 6, 0]


@pytest.mark.slow
def test_euchres_discard_is_hidden_and_its_tricks_are_not():
    game, rng, discards = against_random("openspiel/euchre"), np.random.default_rng(0), 0
    for _ in range(8):
        game.start(0)
        played, log = finished(game, rng), game.shown()["log"]
        actions = [action for _, action in played]
        alone = next(index for index, action in enumerate(actions) if action in (29, 30))
        discards += actions[alone - 1] < 24 and played[alone - 1][0] != 0
        own_discard = [played[alone - 1]] * (actions[alone - 1] < 24 and played[alone - 1][0] == 0)
        cards = [(move["seat"], move["action"]) for move in log if move["name"] and move["action"] < 24]
        assert cards == own_discard + played[alone + 1 :]
    assert discards


def test_the_end_is_explained():
    game = against_random("connect_four")
    game.players["any"] = Habit(6)
    for column in (0, 1, 2, 3):
        game.move(column), settle(game)
    shown = game.shown()
    assert shown["result"] == "You win. 4 in a line ended it." and sorted(shown["board"]["line"]) == [
        (5, x) for x in range(4)
    ]
    assert [cell["name"] for cell in shown["board"]["cells"][0]] == list("1234567")
    poker = against_random("openspiel/leduc_poker")
    poker.players["any"] = Habit(0)
    poker.move(2)
    assert settle(poker)["result"] == "You win. You score 1. It ended when player_1 played Fold."


def test_the_terminal_names_partners_cards_and_tricks_and_plays_moves_made_at_once(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("".join(f"{rank}{suit}\n" for rank in "TJQKA" for suit in "CDHS") * 5))
    main(["play", "random", "--env-id", TRICKS, "--seed", "1"])
    said = capsys.readouterr().out
    assert "Your partner is player_2." in said and said.count("takes the trick") == 5 and "Your team " in said
    assert len(set(re.findall(r"player_\d played (\w\w)", said))) == 15
    monkeypatch.setattr("sys.stdin", io.StringIO("up\n" * 4))
    main(["play", "random", "--env-id", f"{HIDDEN}:Riders", "--seed", "1"])
    assert re.search(r"blue played \w+\.\n(.*\n)*(You win|You lose|It is a draw)", capsys.readouterr().out)


def to_the_end(page, address, name):
    """Play the first legal move each time, at a phone's width. Returns every response of the server."""
    responses = []
    page.on("response", lambda response: responses.append(response.json()) if "/game" in response.url else None)
    page.add_init_script("const wait = setTimeout; window.setTimeout = (then) => wait(then, 0)")
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(address)
    while "Your move" in page.wait_for_selector("body[aria-busy=false] #status").inner_text():
        button = page.locator(".cell.legal, #panels button, #moves button").first
        box = button.bounding_box()
        assert box["y"] + box["height"] <= 700 and page.evaluate("document.documentElement.scrollWidth") <= 360
        if folder := os.environ.get("ARENA_SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{name}-{len(responses):03}.png")
        button.click()
    if folder:
        page.screenshot(path=f"{folder}/{name}-end.png", full_page=True)
    assert page.locator("#log li").count() == len(responses[-1]["log"]) and responses[-1]["result"]
    return responses


@pytest.mark.slow
def test_tricks_shows_each_card_when_it_is_played_and_never_before(page, tmp_path):
    with serving(
        "play", untrained(tmp_path, describe(TRICKS)), "--browser --level easy --seed 1 --env-id", TRICKS
    ) as address:
        responses = to_the_end(page, address, "tricks")
    log = responses[-1]["log"]
    own = {move["name"] for move in log if move["seat"] == 0}
    for response in responses:
        known = own | {move["name"] for move in log[: len(response["log"])]}
        assert set(re.findall(r"\b[TJQKA][CDHS]\b", json.dumps(response))) == known
        assert len(response["log"]) <= sum(len(one["log"]) < len(response["log"]) for one in responses) + 1
    assert len({move["name"] for move in log}) == 20
    expect(page.locator("#log .note")).to_have_text([re.compile("takes the trick")] * 5)
    expect(page.locator("#players")).to_contain_text("player_2 (your partner)")


@pytest.mark.slow
def test_a_climbing_game_shows_sets_and_passes_and_only_the_persons_hand(page, tmp_path):
    with serving("play random --browser --seed 3 --env-id", CLIMBING, "--record", tmp_path / "log.jsonl") as address:
        responses = to_the_end(page, address, "climbing")
    record, game = json.loads((tmp_path / "log.jsonl").read_text()), load_object(CLIMBING)()
    for response in responses:
        game.reset(seed=record["seed"])
        list(map(game.step, record["actions"][: len(response["log"])]))
        cards = [card["name"] for panel in response["panels"] for card in panel.get("cards", ())]
        own = [rank for rank, count in zip("9TJQKA", game.hands[0], strict=True) for _ in range(count)]
        assert cards == ["9TJQKA"[game.rank]] * game.size + own
    names = [game.action_names[action] for action in record["actions"]]
    expect(page.locator("#log li")).to_contain_text([f"played {name}." for name in names])
    assert "pass" in names and "has no cards left" in page.get_by_role("status").inner_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env_id", "seed", "explanation"),
    [("othello", 0, "played pass, the only move"), (OTHELLO, 0, "The turn skips")],
)
def test_an_othello_explains_a_pass_and_counts_its_discs(page, env_id, seed, explanation):
    with serving("play random --browser --seed", seed, "--env-id", One(env_id)) as address:
        last = to_the_end(page, address, f"othello-{len(env_id)}")[-1]
    expect(page.locator("#log")).to_contain_text(explanation)
    expect(page.get_by_role("status")).to_contain_text(f"you {(owners(last) == 0).sum()}")
    expect(page.locator(".cell").first).to_contain_text("a1")


def test_the_server_checks_every_request():
    client = make_app(game := against_random("connect_four")).test_client()

    def post(command, headers=None, **body):
        return client.post(f"/game/{command}", json={"version": game.version} | body, headers=headers).status_code

    for action in (7, -1, "3", 3.0, True, None, [3]):
        assert post("move", action=action) == 400
    assert post("move", action=3, version=-1) == post("take-back") == post("start", seat=2) == 400
    assert post("seat", seat=2) == post("revisit", move=0) == 400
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
        expect(status).to_have_text("player_1 is thinking…")
        expect(pieces).to_have_count(2)
        expect(cells.nth(37)).to_have_attribute("aria-label", "Row 6, column 3: player_0. Play 3")
        expect(page.locator("#outlook")).to_contain_text("expects you to score")
        page.keyboard.press("u")
        expect(pieces).to_have_count(0)
        page.keyboard.press("ArrowRight"), page.keyboard.press("Enter")
        expect(page.locator("#log li").first).to_have_text("You played 4.")
        expect(pieces).to_have_count(2)
        page.get_by_label("Level").select_option("easy")
        page.get_by_label("Level").press("h")
        expect(page.locator(".cell.hinted")).to_have_count(1, timeout=60_000)
        page.get_by_label("Your seat").press("ArrowDown")
        expect(page.locator("#next-seat")).to_be_visible()
        expect(pieces).to_have_count(2)
        page.route("**/reply", lambda route: route.abort(), times=1)
        page.keyboard.press("n")
        page.get_by_role("button", name="Try again").click()
        expect(pieces).to_have_count(1)
        page.reload()
        expect(page.get_by_label("Level")).to_have_value("easy")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.slow
def test_a_games_text_stays_text_and_a_game_is_played_to_its_end(page):
    with serving("play random --browser --env-id", board_game("Shouting")) as address:
        page.goto(address)
        page.get_by_role("button", name="<b>0</b>", exact=True).click()
        for _ in range(14):
            if "Your move" in page.wait_for_selector("body[aria-busy=false] #status").inner_text():
                page.keyboard.press("ArrowRight"), page.keyboard.press("Enter")
        expect(page.get_by_role("status")).not_to_contain_text("Your move")
        expect(page.locator("#panels pre")).to_contain_text("<img src=x")
        assert not page.locator("body b, #panels img").count()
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
