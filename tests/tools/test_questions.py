"""report, review and play --from."""

import csv
import io
import json
import random
import re
from functools import cache

import numpy as np
import pytest
from conftest import ROOT, SHARED, One, arena, state_of, train, untrained
from page_games import Peek

from arena.__main__ import main
from arena.common import trust
from arena.games import Host, describe
from arena.games.display import Display
from arena.games.logs.records import Reader
from arena.judge.habits import Observed, leader
from arena.judge.tables import read_csv
from arena.play.players import RandomPlayer
from arena.play.transcripts import fill_in

pytestmark = pytest.mark.usefixtures("no_figures")
GAMES = f"{ROOT}/tests/page_games.py"


def figures(path):
    return {
        (row["measure"], row["of"]): tuple(float(row[f"value{end}"]) for end in ("_low", "", "_high"))
        for row in read_csv(path)
    }


def holds(figure, truth):
    return figure[0] <= truth <= figure[2]


@pytest.mark.slow
def test_random_tic_tac_toe_has_its_known_odds_and_length(tmp_path, capsys):
    arena(f"report random --env-id {GAMES}:Crosses --games 4000 --out", tmp_path)
    seats, stats = figures(tmp_path / "seats.csv"), figures(tmp_path / "stats.csv")
    assert holds(seats["return", "player_0"], 737 / 1260 - 121 / 420) and holds(seats["drawn", "games"], 8 / 63)
    assert holds(seats["share of wins", "player_1"], 121 / 420 + 4 / 63)
    length = figures(tmp_path / "lengths.csv")["length", "in steps"]
    assert holds(length, 3203 / 420) and "Ahead: player_0" in capsys.readouterr().out
    assert stats["marks, player_0", "mean"][1] + stats["marks, player_1", "mean"][1] == pytest.approx(length[1], 1e-4)
    assert "'=centre taken" in (tmp_path / "stats.csv").read_text()
    assert {path.stem for path in tmp_path.glob("*.png")} == {"seats", "lengths", "choices", "stats"}


@pytest.mark.slow
def test_good_play_from_random_openings_favours_the_first_seat_unless_a_variant_reverses_that(tmp_path, capsys):
    arena(f"report mcts:60 --env-id {GAMES}:Crosses --games 200 --vary gift=false,true --out", tmp_path)
    said = capsys.readouterr().out
    assert re.findall(r"Ahead: (\w+)", said) == ["player_0", "player_1"] and "opened by 0 to 2 random moves" in said
    assert re.search("return +player_0.*differ", said)


@pytest.mark.slow
def test_each_variant_trains_on_from_the_run_where_its_weights_fit(tmp_path, capsys):
    run = train(tmp_path / "run", f"--env-id {GAMES}:Toss --total-iterations 2 --num-workers 0")
    arena("report", run, "--games 20")
    arena("report", run, "--games 20 --vary sides=3,4 --train-seconds 0.5")
    trained = [state_of(folder)["args"] for folder in sorted(run.glob("report/variant_*"))]
    assert [(args["env_kwargs"], args["init_from"]) for args in trained] == [
        ({"sides": 3}, str(run)),
        ({"sides": 4}, None),
    ]
    assert "do not fit sides=4" in capsys.readouterr().out and (run / "report/earlier/1/seats.csv").exists()


def test_a_symmetric_game_has_no_leader_and_each_part_has_its_share(tmp_path, capsys):
    arena(f"report random --env-id {GAMES}:Toss --games 2000 --out", tmp_path)
    assert "No seat is clearly ahead" in capsys.readouterr().out
    choices = figures(tmp_path / "choices.csv")
    truths = {("guess", "0"): 1 / 5, ("guess", "1"): 2 / 5, ("guess", "2"): 2 / 5, ("spare", "0"): 3 / 5}
    assert {key: choices[key][1] for key in truths} == pytest.approx(truths, abs=0.025)
    assert [float(row["at_random"]) for row in read_csv(tmp_path / "choices.csv")] == [0.2, 0.4, 0.4, 0.6, 0.4]


def test_what_a_random_opening_pays_and_its_length_are_counted(tmp_path, capsys):
    arena(f"report random --env-id {GAMES}:Grab --games 100 --opening-moves 3 --out", tmp_path)
    assert figures(tmp_path / "seats.csv")["return", "player_0"] == (0, 0, 0)
    assert figures(tmp_path / "lengths.csv")["length", "in steps"] == (4, 4, 4)
    assert 200 < int(read_csv(tmp_path / "choices.csv")[0]["legal"]) < 300  # 2.5 of the four are the player's own


def test_actions_that_share_a_name_keep_their_own_rows(tmp_path):
    arena("report random --env-id openspiel/tiny_hanabi --games 30 --out", tmp_path)
    assert [row["of"][:9] for row in read_csv(tmp_path / "choices.csv")] == [f"{n}, as in " for n in range(3)]


def test_a_review_follows_the_rules_that_the_log_names(tmp_path, capsys):
    run, log = train(tmp_path / "run", f"--env-id {GAMES}:Crosses --total-iterations 1"), tmp_path / "log.jsonl"
    for name, mistakes in (("Crosses", {5: "2"}), ("Misere", {})):
        trust.remember(env_id := f"{GAMES}:{name}")
        log.write_text(json.dumps({"actions": [0, 3, 1, 4, 8], "opening": 4, "env_id": env_id}))
        arena("review", run, log)
        assert {move: better for move, better in accused(capsys).items() if better == "2"} == mistakes


@pytest.mark.parametrize("seats", [2, 4])
def test_luck_seldom_makes_a_leader(seats):
    spec, rng = describe(f"{GAMES}:{'Toss' if seats == 2 else 'Hearts'}"), np.random.default_rng(0)
    assert np.mean([bool(leader(spec, rng.normal(size=(200, seats)))) for _ in range(1000)]) < 0.025


def test_choices_that_a_whole_game_shares_count_as_one():
    class FromOneSide:
        deterministic = True

        def act(self, games, where):
            order = np.where(games.luck[where[0], None] % 2, np.arange(7, 0, -1), np.arange(1, 8))
            return (games.mask[where] * order).argmax(1)[:, None]

    spec, widths = describe("connect_four"), []
    for player in (FromOneSide(), RandomPlayer()):
        (observed := Observed(player, Display(spec))).play(Host(spec, 64), 400, 0, (0, 0), np.inf)
        first = observed.choices()[0]
        widths.append(first.share.margin / np.sqrt(first.share.value * (1 - first.share.value) / first.legal))
    assert first.value == "1" and widths[0] > 3 and widths[1] == pytest.approx(1.96, abs=0.1)


@pytest.mark.parametrize(
    ("flags", "why"),
    [("--vary sides", "as in size=5,7"), ("--vary sides=3,3", "different values"), ("--vary sids=2,3", "sids")],
)
def test_a_variant_that_cannot_be_made_is_refused_before_any_game(tmp_path, refused, flags, why):
    assert why in refused(
        main, ["report", "random", "--env-id", f"{GAMES}:Toss", *flags.split(), "--out", str(tmp_path)]
    )
    assert not list(tmp_path.iterdir())


def accused(capsys):
    """By move: the better one."""
    return {
        int(move): better
        for move, better in re.findall(r"(?m)^(\d+) +\S+ +.+?  +(.+?)  +[+n]", capsys.readouterr().out)
    }


def test_a_missed_block_is_found_and_forced_blocks_are_not_accused(tmp_path, small_run, capsys):
    # The second player must block at move 6 and at move 12, and does not at move 18.
    (log := tmp_path / "log.jsonl").write_text(json.dumps({"moves": list("1212117676773434" + "353")}))
    arena("review", small_run, log, "--top 50 --simulations 200")
    found = accused(capsys)
    assert not found.keys() & {6, 12, 19} and 18 in found


@cache
def solved(moves):
    """A position's value for its mover, by OpenSpiel's rules."""
    state = pytest.importorskip("pyspiel").load_game("connect_four").new_initial_state()
    for move in moves:
        state.apply_action(int(move) - 1)
    minimax = pytest.importorskip("open_spiel.python.algorithms.minimax")
    if state.is_terminal():
        return state.returns()[len(moves) % 2]
    return minimax.alpha_beta_search(state.get_game(), state, maximum_depth=42)[0]


@pytest.mark.slow
def test_a_blunder_that_is_planted_in_a_solved_game_is_found_and_no_best_move_is_accused(tmp_path, small_run, capsys):
    if not (path := SHARED / "connect_four" / "pons_labelled.csv").exists():
        pytest.skip("the solved positions are not here")
    rows = [
        row for row in csv.DictReader(path.read_text().splitlines()) if len(row["moves"]) >= 33 and row["value"] == "1"
    ]
    planted = 0
    for row in rows[:40]:
        start = row["moves"]
        if not (losing := [one for one in "1234567" if start.count(one) < 6 and solved(start + one) == 1]):
            continue
        for move, expected in ((losing[0], row["best_columns"]), (row["best_columns"][0], "")):
            (log := tmp_path / "log.jsonl").write_text(json.dumps({"moves": list(start + move), "opening": len(start)}))
            arena("review", small_run, log)
            found = accused(capsys)
            assert found.keys() == ({len(start) + 1} if expected else set()) and set(found.values()) <= set(expected)
        planted += 1
    assert planted > 10


def test_a_wrong_guess_is_a_mistake_only_for_the_seat_that_could_see(tmp_path, capsys):
    env_id, log = f"{GAMES}:Peek", tmp_path / "log.jsonl"
    wrong = ((game := Peek(random.Random(5))).secret + 1) % 3
    log.write_text(json.dumps({"seed": 5, "actions": [[wrong, 0], [wrong, 0]]}))
    arena("review", untrained(tmp_path, describe(env_id)), log, "--env-id", env_id)
    found = accused(capsys)
    assert found.keys() == {2} and found[2].startswith(f"guess {game.secret}")


@pytest.mark.parametrize(
    "env_id", ["openspiel/leduc_poker", f"{ROOT}/tests/race_rules.py:make", f"{GAMES}:Tron", f"{GAMES}:Tiles"]
)
def test_a_recorded_game_is_set_up_again_with_its_chance(tmp_path, env_id):
    arena("play random random --games 3 --seed 1 --env-id", env_id, "--record", log := tmp_path / "log.jsonl")
    games = Host.for_logs(spec := describe(env_id)).open(1)
    for record in map(json.loads, log.read_text().splitlines()):
        games.begin((game := Reader(spec).replay(record)).deal)
        for turn in game.turns:
            fill_in(games, turn), games.step()
        assert games.done[0] and games.returns[0].tolist() == pytest.approx(list(record["returns"].values()))


def test_play_goes_on_from_a_position_under_the_logs_own_arguments(tmp_path, monkeypatch, capsys, refused):
    env_id, log = f"{GAMES}:Crosses", tmp_path / "a:b.jsonl"
    arena("play random random --seed 1 --env-id", env_id, "--env-kwargs", One("{gift: 1}"), "--record", log)
    record = json.loads(log.read_text())
    assert record["env_kwargs"] == {"gift": 1}
    assert "name the game again" in refused(main, ["play", "random", "--from", f"{log}:1:2"])
    monkeypatch.setattr("sys.stdin", io.StringIO("quit\n"))
    arena("play random --env-id", env_id, f"--from {log}:1:2")
    said, free = capsys.readouterr().out, sorted(set("01235678") - {record["actions"][0]})
    assert "You are player_1" in said and f"Moves: {', '.join(free)}\n" in said
    for place, why in ((":2:1", "no game 2"), (":1:30", "no move 30"), (":1", "as in games.jsonl:1:12")):
        assert why in refused(main, ["play", "random", "--env-id", env_id, "--from", f"{log}{place}"])


def test_a_log_of_single_decisions_is_refused_with_the_cause(tmp_path, small_run, refused):
    (log := tmp_path / "log.jsonl").write_text('{"observation": [0], "action": 1}')
    assert "single decisions" in refused(main, ["review", str(small_run), str(log)])
