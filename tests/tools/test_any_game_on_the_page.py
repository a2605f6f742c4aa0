"""Games that were not written for the page, played in a browser.

ARENA_PAGE_GAMES may name a folder with other versions of them, and ARENA_SCREENSHOTS one for pictures.
"""

import json
import os
import re

import numpy as np
import pytest
from conftest import ROOT, One, serving, untrained
from playwright.sync_api import expect
from test_play_page import against_random, finished, settle

from arena.common.user_code import load_object
from arena.games import describe
from arena.games.logs.records import Reader
from arena.judge.anchors import Habit
from arena.play.loading import load_agents
from arena.play.transcripts import Log

OURS = f"{ROOT}/tests/page_games.py"
IDLE = "body[aria-busy=false]"
BUTTONS = ".cell.legal, #panels button, #moves button"


def authors(name):
    folder = os.environ.get("ARENA_PAGE_GAMES")
    return name if "/" in name else f"{folder}/{name.lower()}.py:{name}" if folder else f"{OURS}:{name}"


def opened(page, address, width=360):
    """Returns the server's answers, as they come."""
    answers = []
    page.on("response", lambda response: answers.append(response.json()) if "/game" in response.url else None)
    page.on("pageerror", lambda error: answers.append({"error": str(error)}))
    page.add_init_script("const wait = setTimeout; window.setTimeout = (then) => wait(then, 0)")
    page.set_viewport_size({"width": width, "height": 700})
    page.goto(address)
    page.wait_for_selector(IDLE)
    return answers


def by_mouse(page):
    page.locator(BUTTONS).first.click()


def by_keyboard(page):
    if page.locator("#moves button", has_text="↑").count():
        return page.keyboard.press("ArrowUp")
    page.keyboard.press("ArrowRight")
    for _ in range(30):  # on a board, walk to a cell that is on offer
        if page.locator(f":is({BUTTONS}):focus").count():
            break
        here, there = (page.locator(one).first.bounding_box() for one in (".cell:focus", ".cell.legal"))
        right, down = (np.sign(round(there[axis] - here[axis])) for axis in "xy")
        page.keyboard.press(["", "ArrowRight", "ArrowLeft"][right] or ["", "ArrowDown", "ArrowUp"][down])
    page.keyboard.press("Enter")


def play_out(page, act, name):
    for number in range(1000):
        is_over = "Your move" not in page.wait_for_selector(f"{IDLE} #status").inner_text()
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert page.locator("#moves button").count() <= 20
        if (folder := os.environ.get("ARENA_SCREENSHOTS")) and (is_over or number < 12):
            page.screenshot(path=f"{folder}/{name}-{'end' if is_over else number}.png", full_page=True)
        if is_over:
            return
        act(page)
    raise AssertionError("The game did not end.")


def hearts_known(env_id, record, moves):
    (game := load_object(env_id)()).reset(seed=record["seed"])
    suits, ranks = game.metadata["axes"].values()
    own = np.flatnonzero(game.observe("player_0")["observation"][: 4 * len(ranks)])
    return {f"{suits[card // len(ranks)]} {ranks[card % len(ranks)]}" for card in [*own, *record["actions"][:moves]]}


def euchre_known(env_id, record, moves):
    """North's cards, the one turned up, and those played to the first `moves` of the log's named ones."""
    state, known = pytest.importorskip("pyspiel").load_game("euchre").new_initial_state(), set()
    for action in record["actions"]:
        if not state.is_chance_node():
            known |= {card for card, holder in enumerate(state.card_holder()) if holder == 0} | {state.upcard()}
            is_hidden = state.current_phase().name == "DISCARD" and state.current_player() != 0
            if (moves := moves - (not is_hidden)) < 0:
                break
            known |= {action} if action < 24 and state.current_phase().name == "PLAY" else set()
        state.apply_action(action)
    return {state.action_to_string(0, card) for card in known}


def leduc_known(env_id, record, moves):
    state, cards = pytest.importorskip("pyspiel").load_game("leduc_poker").new_initial_state(), []
    for action in record["actions"]:
        if state.is_chance_node():
            cards.append("JQK"[action // 2] + "♠♥"[action % 2])
        elif (moves := moves - 1) < 0:
            break
        state.apply_action(action)
    return set(cards if state.is_terminal() and record["actions"][-1] else [cards[0], *cards[2:]])


SECRETS = {
    "Hearts": (r"(?:hearts|spades|diamonds|clubs) [2-9TJQKA]\b", hearts_known),
    "openspiel/euchre": (r"\b[CDHS][9TJQKA]\b", euchre_known),
    "openspiel/leduc_poker": ("[JQK][♠♥]", leduc_known),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Tron", "President", "Tiles", "Amazons", *SECRETS])
def test_it_is_played_to_the_end_by_mouse_and_by_keyboard_and_keeps_its_secrets(page, tmp_path, name):
    env_id, log = authors(name), tmp_path / "log.jsonl"
    with serving("play random --browser --seed 3 --env-id", One(env_id), "--record", log) as address:
        answers, label = opened(page, address), name.split("/")[-1]
        play_out(page, by_mouse, f"{label}-phone")
        first = len(answers)
        page.set_viewport_size({"width": 1100, "height": 800})
        page.keyboard.press("n")
        play_out(page, by_keyboard, f"{label}-wide")
    assert not any("error" in answer for answer in answers) and "The rules give" not in json.dumps(answers)
    records = list(map(json.loads, log.read_text().splitlines()))
    for record, own in zip(records, (answers[:first], answers[first:]), strict=True):
        assert own[-1]["result"] and "returns" in record
        pattern, known = SECRETS.get(name, ("", None))
        for answer in own if known else ():
            sent = set(re.findall(pattern, json.dumps(answer, ensure_ascii=False)))
            assert sent == known(env_id, record, sum(bool(move["name"]) for move in answer["log"]))


def test_a_game_of_numbers_shows_all_of_the_persons_own_and_what_would_name_them():
    game = against_random(f"{OURS}:President")
    while not (shown := settle(game))["result"]:
        truth = game.games.positions([0])[0].game.env.numbers(0)
        assert [panel["rows"] for panel in shown["panels"]] == [[list(map(str, truth))]]
        assert "action_names" in shown["advice"] and "def view" in shown["advice"]
        game.move(shown["legal"][0]["action"])
    assert not against_random(f"{OURS}:Tiles").shown()["advice"]


def test_every_plane_is_drawn_and_four_moves_get_their_true_directions():
    game = against_random(f"{OURS}:Tron")
    shown, (own, other) = game.shown(), game.games.positions([0])[0].game.env.heads
    labels = np.array([[cell["label"] for cell in row] for row in shown["board"]["cells"]])
    assert (labels[own], labels[other], (labels != "").sum()) == ("A B", "A C", 2)
    assert "Your piece: B" in shown["text"]
    assert [move["arrow"] for move in shown["legal"]] == ["left", "down", "right", "up"]
    game.players["any"] = Habit(2)
    game.move(0), game.move(0)
    assert game.shown()["result"] == "It is a draw. It ended when you played left and player_1 played right."


def test_a_review_has_the_pages_names_and_going_back_loses_and_repeats_nothing_in_the_log(tmp_path):
    spec = describe(f"{OURS}:Tron")
    game = against_random(spec.env_id, agents=load_agents(untrained(tmp_path, spec)))
    game.players["any"], game._log = Habit(2), Log(log := tmp_path / "log.jsonl")
    game.move(0), game.move(0), game.look_back(), game.look_back()
    assert [point["played"] for point in game.shown()["review"]["points"]] == ["left", "left"]
    game.revisit(1), game.move(1)
    taught = [[one.taught for one in Reader(spec).read(line)] for line in log.read_text().splitlines()]
    assert taught == [[True] * 4, [False, False, True, True]]
    game.take_back()
    assert not game.shown()["review"] and len(log.read_text().splitlines()) == 1


def test_declared_arrays_are_labelled_tables_in_the_games_own_numbers():
    game = against_random(f"{OURS}:Tiles")
    shown, sources = game.shown(), game.games.positions([0])[0].game.env.sources
    table = shown["panels"][0]
    assert table["columns"] == ["blue", "red", "white"] and table["heads"][1] == "source 1"
    assert np.array_equal(np.array(table["rows"], int), sources) and len(shown["panels"]) == 3
    move = shown["legal"][-1]
    assert move["values"] == [3, (colour := np.flatnonzero(sources[3])[-1]), 2]
    assert move["name"] == f"source 3 {table['columns'][colour]} row 2"


def test_a_turn_of_two_parts_and_a_new_round_are_not_called_skips():
    for env_id in (f"{OURS}:Amazons", "openspiel/leduc_poker"):
        game, rng = against_random(env_id), np.random.default_rng(0)
        for _ in range(6):
            game.start(0), finished(game, rng)
            assert "skips" not in json.dumps(game.shown()["log"])


@pytest.mark.slow
def test_euchre_has_one_name_for_each_seat_and_tells_trump_tricks_and_who_goes_alone():
    game, rng, bids = against_random("openspiel/euchre", 2), np.random.default_rng(1), set()
    for _ in range(6):
        game.start(2), finished(game, rng)
        shown, state = game.shown(), game.games.positions([0])[0]
        names = [player["name"] for player in shown["players"]]
        assert names == ["North", "East", "South", "West"] and "player_" not in json.dumps(shown)
        takers = re.findall(r"(\w+) takes the trick", json.dumps(shown["log"]))
        assert takers == [names[trick.winner()] for trick in state.tricks()]
        call = next(move for move in shown["log"] if move["name"] != "Pass")
        assert f"Trump: {call['name']}, made by {names[call['seat']]}" in shown["text"]
        assert sum(not move["name"] for move in shown["log"]) <= 1  # the dealer's discard
        bids |= {move["name"] for move in shown["log"] if move["seat"] != 2}
    assert {"Alone", "Partner"} <= bids


def test_the_end_shows_a_called_hand_and_all_dice_but_no_folded_hand():
    game = against_random("openspiel/kuhn_poker")
    for answer, cards in ((0, 1), (1, 2)):
        game.players["any"] = Habit(answer)
        game.start(0), game.move(1)
        assert len(set(re.findall(r"\b[JQK]\b", json.dumps(settle(game))))) == cards
    game = against_random("openspiel/leduc_poker")
    game.players["any"] = Habit(1)
    game.move(1), settle(game), game.move(1)
    own, rivals, shared = ("JQK"[n // 2] + "♠♥"[n % 2] for n in np.take(game.games.as_logged(0)["actions"], [0, 1, 4]))
    assert shared in json.dumps(game.shown(), ensure_ascii=False) and rivals not in game.shown()["text"]
    assert settle(game)["log"][-1]["notes"] == [f"At the showdown, player_0 shows {own} and player_1 shows {rivals}."]
    game = against_random("openspiel/liars_dice")
    assert "All dice" not in game.shown()["text"]
    finished(game, np.random.default_rng(0))
    first, second = game.games.positions([0])[0].history()[:2]
    assert f"All dice: {first + 1} (player_0), {second + 1} (player_1)" in game.shown()["text"]


def test_compiled_rules_may_give_a_grid_for_their_view(tmp_path):
    source = "from bag_rules import make as plain\n\ndef make():\n    rules = plain(perfect_information=True)\n"
    source += "    rules.view = lambda state, seat: state.dishes.tolist()\n    return rules\n"
    (tmp_path / "viewed.py").write_text(source)
    game = against_random(f"{tmp_path}/viewed.py:make")
    cells = game.shown()["board"]["cells"]
    assert [[int(cell["label"]) for cell in row] for row in cells] == game.games.states["dishes"][0].tolist()
    assert [cell["action"] for cell in cells[1]] == [5, 6, 7, 8, 9]


@pytest.mark.slow
def test_a_move_is_chosen_part_by_part_among_legal_values(page):
    with serving("play random --browser --seed 1 --env-id", f"{OURS}:Amazons") as address:
        answers = opened(page, address)
        expect(page.locator("#chosen")).to_contain_text("from c1")  # the only queen
        targets = {move["action"] % 25 for move in answers[-1]["legal"]}
        assert {int(cell.get_attribute("data-cell")) for cell in page.locator(".cell.legal").all()} == targets
        page.locator(".cell").nth(12).click()
        expect(page.locator("#log li")).to_have_text(["You played c1 c3."])
    with serving("play random --browser --seed 1 --env-id", f"{OURS}:Tiles") as address:
        table, moves = opened(page, address)[-1]["panels"][0], page.locator("#moves button")
        source = max(range(4), key=lambda at: table["rows"][at].count("0") == 1)
        colours = [name for name, count in zip(table["columns"], table["rows"][source], strict=True) if count != "0"]
        moves.nth(source).click()
        expect(moves).to_have_text(colours)
        page.keyboard.press("Escape")
        expect(moves).to_have_text(list("0123"))
        moves.nth(source).click(), moves.last.click(), moves.last.click()
        expect(page.locator("#log li").first).to_have_text(f"You played source {source} {colours[-1]} row 2.")


@pytest.mark.slow
def test_a_second_enter_or_click_plays_nothing_and_tabs_and_reloads_keep_up(page):
    with serving("play random --browser --seed 1 --env-id", f"{OURS}:President") as address:
        opened(page, address)
        other, own = page.context.new_page(), page.locator("#log li", has_text="You played")
        opened(other, address)
        page.locator("#moves button").first.dblclick(delay=150)
        page.wait_for_selector(IDLE)
        expect(own).to_have_count(1)
        by_keyboard(page), page.wait_for_selector(IDLE), page.keyboard.press("Enter"), page.wait_for_selector(IDLE)
        expect(own).to_have_count(2)
        expect(other.locator("#log li")).to_have_count(page.locator("#log li").count())
        by_mouse(other)
        expect(own).to_have_count(3)
        other.wait_for_selector(IDLE)
        page.get_by_label("Your seat").select_option("2"), page.wait_for_selector(IDLE), page.reload()
        expect(page.get_by_label("Your seat")).to_have_value("2")


@pytest.mark.slow
def test_a_finished_game_is_reviewed_and_a_click_goes_back(page, tmp_path):
    env_id, log = f"{OURS}:Crosses", tmp_path / "log.jsonl"
    log.write_text('{"actions": [0, 4, 1, 2, 5, 6]}\n')  # the third X had to block at 6
    flags = "--browser --env-id", env_id, f"--from {log}:1:5 --record", log
    with serving("play", untrained(tmp_path, describe(env_id)), *flags) as address:
        opened(page, address)
        expect(page.locator(".cell")).to_have_text(["<b>X", "<b>X", "O", "", "O", "", "", "", ""])
        assert "mono" in page.locator("#panels pre").evaluate("text => getComputedStyle(text).fontFamily")
        assert not page.locator("main b").count()
        page.locator(".cell").nth(5).click()
        expect(page.locator("#graph button")).to_have_count(3, timeout=60_000)
        expect(page.get_by_role("status")).to_contain_text("You lose")
        if folder := os.environ.get("ARENA_SCREENSHOTS"):
            page.screenshot(path=f"{folder}/review.png", full_page=True)
        page.locator("#mistakes button", has_text="Your move 3, 5: 6 was better").click()
        expect(page.locator("#log li")).to_have_count(4)
        page.locator("#graph button").first.click()
        expect(page.locator("#log li")).to_have_count(0)
        page.locator("#graph button.mistake").last.click()
        expect(page.locator("#log li")).to_have_count(4)
    assert [json.loads(line).get("opening") for line in log.read_text().splitlines()] == [None, 4]
