"""Learning from a bot or from logs, recording logs, and going on by self-play."""

import gzip
import io
import json
import os
from types import SimpleNamespace

import hidden_games
import numpy as np
import pyspiel
import pytest
import torch
from conftest import ROOT, One, resume, scalars, state_of, train, untrained, words

from arena import load_policy
from arena.__main__ import main
from arena.common.user_code import load_object
from arena.errors import UserError
from arena.games import describe
from arena.games.logs.records import Fault, Reader
from arena.play.loading import load_agents
from arena.train import GameLog, Lessons, LessonStore

pytestmark = pytest.mark.usefixtures("no_figures")

GAMES, TRICKS = f"{ROOT}/tests/hidden_games.py", f"{ROOT}/examples/tricks.py:make"
TAUGHT = f"{ROOT}/tests/taught_games.py"
SMALL = "--width 32 --num-envs 32 --batch-size 128 --num-threads 1 --num-workers 0"
WIN = {"actions": [3, 4, 3, 4, 3, 4, 3]}
SPECS = {}


def spec_of(env_id):
    return SPECS.get(env_id) or SPECS.setdefault(env_id, describe(env_id))


def highest(observation):
    return int(np.flatnonzero(observation["action_mask"])[-1])


def tricks_log(count):
    game, records = load_object(TRICKS)(), []
    for seed in range(count):
        game.reset(seed=seed)
        records.append({"seed": seed, "actions": []})
        for _ in game.agent_iter():
            seen, _, over, *_ = game.last()
            records[-1]["actions"].append(action := None if over else highest(seen))
            game.step(action)
    return records


def written(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def opened(path, env_id=TRICKS, held_out=0.0):
    return GameLog(
        SimpleNamespace(games=[str(path)], gamma=1, game_timeout=60, seed=0, held_out=held_out), spec_of(env_id)
    )


def test_a_log_that_is_rewritten_within_a_second_is_read_afresh(tmp_path):
    def with_game(actions, nanoseconds):
        path = written(tmp_path / "games.jsonl", [{"actions": actions}])
        os.utime(path, ns=(0, nanoseconds))
        return json.loads(opened(path, "connect_four").pieces[0].lines[0][1])["actions"]

    assert with_game([1, 2], 1000) == [1, 2]
    assert with_game([3, 4], 2000) == [3, 4]


def share_of_highest(policy):
    game, agrees = load_object(TRICKS)(), []
    for seed in range(10**6, 10**6 + 20):
        game.reset(seed=seed)
        while not (last := game.last())[2]:
            if last[0]["action_mask"].sum() > 1:
                agrees.append(policy.act(last[0], game.agent_selection, sample=False) == highest(last[0]))
            game.step(highest(last[0]))
    return np.mean(agrees)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    flags = "--env-id", TRICKS, "--total-iterations 12 --teacher", One(f"{__file__}:highest")
    return train(tmp_path_factory.mktemp("clone") / "run", SMALL, *flags, script="imitate")


def test_a_clone_plays_as_its_teacher_in_deals_that_it_never_saw(clone):
    assert share_of_highest(load_policy(clone)) > 0.9
    assert scalars(clone)["agreement/held_out"][-1][1] > 0.85


def test_the_teacher_labels_positions_that_only_the_learner_reaches(tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(
        LessonStore, "add", lambda _, lessons, add=LessonStore.add: (seen.append(lessons), add(_, lessons))
    )
    flags = "--opening-moves 0 --total-iterations 1 --held-out 0 --teacher", One(f"{__file__}:highest")
    for share, has_strayed in (0, False), (1, True):
        train(tmp_path / str(share), SMALL, *flags, "--learner-share", share, script="imitate")
        assert (seen[-2].actions[:, 0] == 6 - seen[-2].masks[:, ::-1].argmax(1)).all()
        assert (len(np.unique(seen[-2].obs, axis=0)) > 42) == has_strayed


@pytest.mark.parametrize("year", [2600, None])
@pytest.mark.slow
def test_the_end_of_a_long_game_is_taught_too(tmp_path, year):
    game = "--env-id", f"{TAUGHT}:Seasons", "--env-kwargs", One(json.dumps({"winter": 2100, "year": year}))
    flags = "--num-envs 2 --total-iterations 3 --replay-ratio 1 --no-memory --teacher", f"{TAUGHT}:dresses_for_it"
    policy = load_policy(train(tmp_path / "run", SMALL, *game, *flags, script="imitate"))
    assert policy.probs(0)[0] > 0.9 and policy.probs(1)[1] > 0.9


def test_a_store_that_a_game_overfills_keeps_some_of_each_part(tmp_path):
    (agent,) = load_agents(untrained(tmp_path, spec_of("connect_four")))
    store, zeros = LessonStore(agent, 100), np.zeros(1000, int)
    store.add(Lessons(zeros, zeros, zeros, zeros, zeros, np.arange(1000), zeros))
    assert set(store.everything()[0].returns.numpy() // 250) == {0, 1, 2, 3}


def test_a_log_teaches_and_its_bad_games_are_named_by_line_and_move(tmp_path, capsys):
    records = tricks_log(300)
    records[6]["actions"][4] = records[6]["actions"][0]
    log = written(tmp_path / "games.jsonl", records)
    log.write_text(log.read_text() + '{"seed": 3, "act')
    run = train(tmp_path / "run", SMALL, "--env-id", TRICKS, "--total-iterations 20 --games", log, script="imitate")
    said = capsys.readouterr().out
    assert "2 of the 301 records" in said and "line 7: at move 5, " in said and "line 301: it is not JSON" in said
    assert "held out, it agrees on" in said and share_of_highest(load_policy(run)) > 0.9
    resume(run, "--total-iterations 22", script="imitate")
    assert state_of(run)["iteration"] == 22


def test_a_log_that_mostly_fails_stops_before_a_run_is_made(tmp_path, refused):
    log = written(tmp_path / "games.jsonl", [record | {"seed": 999} for record in tricks_log(20)])
    said = refused(train, tmp_path / "run", "--env-id", TRICKS, "--games", log, script="imitate")
    assert "Most of the log does not replay" in said and "is not a legal action" in said
    assert not (tmp_path / "run").exists()


def test_a_return_is_the_seats_own_and_is_discounted_by_its_decisions():
    decisions = Reader(spec_of("connect_four"), 0.5).read(json.dumps(WIN))
    assert [one.result for one in decisions] == [0.125, -0.25, 0.25, -0.5, 0.5, -1, 1]
    assert np.isnan([one.result for one in Reader(spec_of("connect_four")).read("[3, 4]")]).all()


@pytest.mark.parametrize(
    ("env_id", "record", "fault"),
    [
        ("connect_four", {"actions": [*WIN["actions"], 0]}, "at move 8, the game is already over"),
        ("connect_four", {"actions": [0] * 7}, "at move 7, 0 is not a legal action for player_0"),
        ("connect_four", {"actions": [2.5]}, "not a legal action"),
        ("connect_four", {"actions": [-1]}, "not a legal action"),
        ("connect_four", WIN | {"returns": [-1, 1]}, "but its replay's are"),
        ("connect_four", {"actions": [{"player_1": 3}]}, "player_0 must move"),
        ("connect_four", {"observation": [0] * 83, "action": 0}, "has shape"),
        ("connect_four", {"winner": 1}, "it is not a game"),
        (TRICKS, {"actions": [0]}, 'no "seed"'),
        ("openspiel/leduc_poker", {"seed": 1, "actions": [1, 2, 1]}, "state.history"),
    ],
)
def test_a_fault_says_what_is_wrong(env_id, record, fault):
    with pytest.raises(Fault, match=fault):
        Reader(spec_of(env_id)).read(json.dumps(record))


def test_a_string_is_a_moves_name_even_if_it_is_a_number():
    reader = Reader(spec_of("connect_four"))
    assert [int(one.action[0]) for one in reader.read('["1", "7", 1]')] == [0, 6, 1]
    with pytest.raises(Fault, match="names no legal action"):
        reader.read('["0"]')


def test_a_string_means_the_same_in_a_single_decision():
    reader, seen = Reader(spec_of("connect_four")), {"observation": [0] * 84}
    (decision,) = reader.read(json.dumps(seen | {"action": "3", "legal_actions": ["1", "3"]}))
    assert decision.action == [2] and np.flatnonzero(decision.mask).tolist() == [0, 2]
    with pytest.raises(Fault, match="as numbers"):
        Reader(spec_of("openspiel/leduc_poker")).read(json.dumps({"observation": [0] * 30, "action": "1"}))


def test_a_null_is_a_key_that_is_not_there(tmp_path):
    empty = dict.fromkeys("seed actions returns teachers opening observation action legal_actions agent return".split())
    records = [
        empty | {"moves": WIN["actions"], "returns": [1, None]},
        empty | {"obs": [0] * 84, "action": 5, "seat": 1},
    ]
    game, (decision,) = (Reader(spec_of("connect_four")).read(json.dumps(record)) for record in records)
    assert [one.taught for one in game] == [True] * 7 and (decision.seat, decision.action) == (1, [5])
    unnamed = [{"observation": [0] * 84, "action": 0, "game": 1, "agent": None}] * 10
    assert not opened(written(tmp_path / "a.jsonl", unnamed), "connect_four").has_games


def test_each_file_is_read_once_and_hidden_copies_never(tmp_path):
    (copies := tmp_path / ".logs/.ipynb_checkpoints").mkdir(parents=True)
    written(copies / "a-checkpoint.jsonl", [WIN])
    (copies.parent / "latest.jsonl").symlink_to(written(copies.parent / "a.jsonl", [WIN]))
    assert opened(copies.parent, "connect_four").pieces.records == 1


@pytest.mark.parametrize(
    ("more", "taught"),
    [({"teachers": 0}, 4), ({"teachers": ["player_1"]}, 3), ({"teachers": []}, 0), ({"opening": 2}, 5), ({}, 7)],
)
def test_only_the_teachers_moves_teach(tmp_path, more, taught):
    record = WIN | more | {"game_id": 1, "final": {"observation": [0]}}
    assert opened(written(tmp_path / "a.jsonl", [record]), "connect_four").read(10**6)[0].taught.sum() == taught


@pytest.mark.parametrize(("game", "agent", "tracks"), [("title", 0, 2100), (None, None, 2100), (None, 0, 210)])
def test_decisions_make_a_track_only_if_they_name_one_game_and_the_agent(tmp_path, game, agent, tracks):
    seen = {"observation": [0] * 84, "action": 0} | ({} if agent is None else {"agent": agent})
    records = [seen | {"game": game or line // 10} for line in range(2100)]
    assert len(set(opened(written(tmp_path / "a.jsonl", records), "connect_four").read(10**6)[0].tracks)) == tracks


def test_recorded_argmax_players_do_not_repeat_one_game(tmp_path, small_run):
    main(words("play", small_run, small_run, "--games 10 --seed 1 --record", path := tmp_path / "a.jsonl"))
    assert len({str(json.loads(line)["actions"]) for line in path.read_text().splitlines()}) == 10


def as_strings(record):
    return {"seed": str(record["seed"]), "moves": [float(move) for move in record["actions"] if move is not None]}


def by_name(record):
    names = load_object(TRICKS)().action_names
    return record | {"actions": [names[move].lower() for move in record["actions"] if move is not None]}


def lines(records, end="\n"):
    return end.join(map(json.dumps, records))


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.jsonl", lambda records: lines(records, "\r\n\r\n").encode("utf-8-sig")),
        ("a.jsonl", lambda records: lines(records, "\r\n").encode("utf-16")),
        ("a.jsonl.gz", lambda records: gzip.compress(lines(records).encode())),
        ("A.JSONL.GZ", lambda records: gzip.compress(lines(records).encode())),
        ("a.json", lambda records: json.dumps(records).encode()),
        ("a.json", lambda records: json.dumps(records, indent=2).encode()),
        ("a.json", lambda records: ("[" + lines(records, ",\n") + "]").encode()),
        ("a.txt", lambda records: ("# from the contest\n" + lines(map(as_strings, records))).encode()),
        ("a.log", lambda records: lines(map(by_name, records)).encode()),
    ],
)
def test_a_log_means_the_same_however_it_was_saved(tmp_path, name, save):
    clean = opened(written(tmp_path / "clean", records := tricks_log(5))).read(10**6)[0]
    (tmp_path / name).write_bytes(save(records))
    log = opened(tmp_path)
    assert all(map(np.array_equal, log.read(10**6)[0], clean)) and not log.left_out and len(clean.obs) == 100


def test_a_game_is_held_out_whole_with_its_copies_and_in_every_pass(tmp_path):
    log = opened(written(tmp_path / "a.jsonl", tricks_log(40) * 2), held_out=0.3)
    (taught, held_out), (again, nothing) = log.read(10**6), log.read(10**6)
    starts = [{row.tobytes() for row in lessons.obs[::20]} for lessons in (taught, held_out, again)]
    assert starts[0] == starts[2] and not starts[0] & starts[1] and len(starts[0] | starts[1]) == 40 and not nothing


def test_single_decisions_teach_a_policy_and_the_learners_own_games_its_value(tmp_path, capsys):
    game, records = hidden_games.Lock(), []
    for _ in range(200):
        records += [{"observation": place, "action": action} for place, action in enumerate((1, 0, 1))]
    flags = (
        "--env-id",
        f"{GAMES}:Lock",
        "--total-iterations 40 --vf-coef 1 --games",
        written(tmp_path / "a.jsonl", records),
    )
    policy = load_policy(train(tmp_path / "run", SMALL, *flags, script="imitate"))
    assert "learnt from the learner's own" in capsys.readouterr().out
    game.reset()
    assert [game.step(policy.act(place))[1] for place in range(3)] == [0, 0, 1] and policy.value(2) > 0.5


def test_an_openspiel_game_replays_from_its_history():
    state = pyspiel.load_game("leduc_poker").new_initial_state()
    list(map(state.apply_action, [4, 0, 2, 1, 5, 2]))
    seen = state.information_state_tensor(1)
    state.apply_action(1)
    decisions = Reader(spec_of("openspiel/leduc_poker")).read(json.dumps({"actions": state.history()}))
    assert decisions[-1].obs.tolist() == seen
    assert [one.result / spec_of("openspiel/leduc_poker").reward_gain for one in decisions] == state.returns() * 2


def test_a_memory_sees_whole_tracks_as_it_would_in_play(tmp_path):
    (agent,) = load_agents(untrained(tmp_path, spec_of(TRICKS), memory=8))
    store, lessons = LessonStore(agent, 70), opened(written(tmp_path / "a.jsonl", tricks_log(5))).read(10**6)[0]
    for game in range(5):  # the store wraps round, and cuts a track
        store.add(Lessons(*(column[20 * game : 20 * game + 20] for column in lessons)))
    (batch,) = store.everything()
    memory, expected = None, []
    for row in range(len(batch)):
        memory = memory if row and batch.tracks[row] == batch.tracks[row - 1] else None
        _, value, memory = agent.step(batch.obs[row, None], batch.masks[row, None], batch.seats[row, None], memory)
        expected.append(value.item())
    assert len(batch) == 70 and agent.evaluate(batch)[1].tolist() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("env_id", "key"),
    [
        ("connect_four", "seed"),
        (TRICKS, "seed"),
        (f"{GAMES}:Chase", "seed"),
        ("openspiel/leduc_poker", "actions"),
        ("openspiel/goofspiel(num_cards=4)", "actions"),
        ("upset_downset", "seed"),
    ],
)
def test_what_play_records_replays(tmp_path, env_id, key):
    (path := tmp_path / "games.jsonl").write_text("# no newline")
    main(words("play random random --games 4 --seed 1 --env-id", One(env_id), "--record", path))
    assert key in json.loads(path.read_text().splitlines()[1]) and not (tmp_path / "game.gif").exists()
    lessons = (log := opened(path, env_id)).read(10**6)[0]
    assert not log.left_out and np.isfinite(lessons.returns).all()
    assert len(np.unique(lessons.tracks // spec_of(env_id).num_seats)) == 4


@pytest.mark.parametrize("end", ["", "\r\n"])
@pytest.mark.parametrize(
    ("mark", "encoding"), [("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be"), ("", "utf-16-le"), ("\ufeff", "utf-8")]
)
def test_games_are_added_in_the_logs_own_encoding(tmp_path, mark, encoding, end):
    (path := tmp_path / "a.jsonl").write_bytes((mark + json.dumps(WIN) + end).encode(encoding))
    main(words("play random random --games 2 --seed 1 --record", path))
    first, *added = map(json.loads, path.read_bytes().decode(encoding).removeprefix(mark).splitlines())
    assert first == WIN and len(added) == 2 and opened(path, "connect_four").pieces.records == 3


@pytest.mark.parametrize(("game", "ignores_its_seed"), [("GlobalCoin", False), ("StrayCoin", True)])
def test_a_game_that_replays_only_by_luck_is_always_recorded_as_decisions(tmp_path, game, ignores_its_seed):
    path = tmp_path / "a.jsonl"
    main(words("play random random --games 20 --seed 1 --env-id", f"{TAUGHT}:{game}", "--record", path))
    assert ["observation" in json.loads(line) for line in path.read_text().splitlines()] == [ignores_its_seed] * 20


def test_a_persons_game_is_recorded_even_if_they_leave(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("4\n5\nquit\n"))
    main(words("play random --seed 1 --record", path := tmp_path / "mine.jsonl"))
    record = json.loads(path.read_text())
    assert record["actions"][::2] == [3, 4] and record["person"] == "player_0" and "returns" not in record


def test_self_play_keeps_a_clone_at_first_and_without_the_handover_does_not(clone, tmp_path):
    flags = (
        "--env-id",
        TRICKS,
        "--num-workers 0 --total-iterations 10 --learning-rate 0.03 --no-anneal-lr --init-from",
        clone,
    )
    held = train(tmp_path / "held", *flags, "--warmup-iterations 8")
    free = train(tmp_path / "free", *flags, "--no-handover")
    assert share_of_highest(load_policy(held)) > 0.85 > share_of_highest(load_policy(free))
    resume(held, "--total-iterations 11")
    teacher = state_of(held)["parts"]["population"]["members"][0]["parts"]["teacher"]
    assert all(torch.equal(teacher[name], own) for name, own in load_agents(clone)[0].state_dict().items())


def test_init_from_a_bot_or_a_log_gives_the_command(tmp_path, refused):
    log = written(tmp_path / "games.jsonl", [WIN])
    for name, flag in (log, "--games"), ("mcts:50", "--teacher"), (f"{__file__}:highest", "--teacher"):
        said = refused(train, tmp_path / "run", "--init-from", One(name))
        assert "imitate.py" in said and f"connect_four {flag} {name}" in said


def test_a_missing_or_empty_log_is_refused(tmp_path):
    for path, words_said in (tmp_path / "none.jsonl", "There is no log"), (tmp_path, "There are no games"):
        with pytest.raises(UserError, match=words_said):
            opened(path)
