"""Games as people really write them: each trains as written, or is refused with its cure."""

import psutil
import pytest
import torch
import written_games
from conftest import One, resume, state_of, train, words, written

from arena import load_policy
from arena.__main__ import main
from arena.games import GameSpec, Host, describe, game_seeds
from arena.games.adapters.sources import make_adapter
from arena.games.examining.probe import examine
from arena.games.traits import traits_of
from arena.nn import Agent, Design
from arena.play.loading import load_agents
from arena.tools.sweep import plan

pytestmark = pytest.mark.usefixtures("no_figures", "checks_in_process")


def learn(run, name, kwargs="{}", flags="--total-iterations 4"):
    return train(run, "--env-id", One(written(name)), "--env-kwargs", One(kwargs), "--num-workers 0", flags)


def play_through(name, kwargs, action):
    """One episode with the same action throughout. Returns the batch as it ended."""
    games = Host(describe(written(name), kwargs), 1, 0).open(1)
    games.reset(game_seeds(1, 0))
    while not games.done[0]:
        games.actions[:] = action
        games.step()
    return games


@pytest.mark.parametrize("where", ["method", "legal_actions", "legal_moves", "valid_actions", "action_mask"])
def test_a_mask_is_found_wherever_it_is_kept_and_a_policy_insists_on_it(tmp_path, where):
    run = learn(tmp_path / "run", "keyhole", f"{{where: {where}}}", "--total-iterations 1")
    assert state_of(run)["parts"]["ladder"]["ratings"] == {"policy_0/member_0": pytest.approx(1)}
    policy, game = load_policy(run), written_games.keyhole(where)
    for seed in range(10):
        observation, info = game.reset(seed=seed)
        kept = info[where] if info else game.env.action_masks()
        assert policy.act(observation, action_mask=kept) == game.unwrapped.key
        assert not info or policy.act(observation, info=info) == game.unwrapped.key
    with pytest.raises(ValueError, match="action_masks" if where == "method" else where):
        policy.act(observation)


def test_agents_in_tuples_have_their_own_rewards_and_endings():
    games = play_through("Pair", {}, 1)
    assert games.spec.seats == ["player_0", "player_1"] and games.returns.tolist() == [[1, 2]]
    assert games.truncated.tolist() == [[False, True]] and games.final_obs[0, 1].tolist() == [0, 0, 1]


def test_rllibs_shape_is_read_in_turns_and_learnt(tmp_path):
    policy = load_policy(learn(tmp_path / "run", "Stones", flags="--policy-sharing all --total-iterations 8"))
    spec = policy.spec
    assert (spec.seats, spec.turn_based, spec.competitive, spec.perfect_information) == (["0", "1"], True, True, True)
    assert [policy.act(5, 0), policy.act(2, 1)] == [1, 1]  # leave a multiple of three
    assert play_through("Stones", {}, 1).returns.tolist() == [[1, -1]]
    assert play_through("Stones", {"limit": 2}, 0).truncated.all()


def test_rllibs_shape_is_read_with_a_space_for_each_agent(tmp_path):
    policy = load_policy(learn(tmp_path / "run", "Handshake", flags="--policy-sharing all --total-iterations 4"))
    assert not (policy.spec.turn_based or policy.spec.competitive)
    assert [policy.act(0, "a"), policy.act(0, "b")] == [1, 2]


@pytest.mark.parametrize(
    ("name", "style", "earned"),
    [
        *(("Ledger", style, 2) for style in ("plain", "tidied", "running total", "never accumulated", "old selector")),
        *(("Ledger", "paid again on leaving", 2), ("Ledger", "bonus", 22), ("OwnLast", "plain", 6)),
    ],
)
def test_each_reward_is_credited_once_however_the_books_are_kept(name, style, earned):
    assert play_through(name, {"style": style}, 0).returns.tolist() == [[earned, earned]]


def test_a_game_that_empties_its_agents_is_still_truncated():
    games = play_through("Ledger", {"style": "emptied"}, 0)
    assert games.truncated.all() and not games.terminated.any() and games.returns.tolist() == [[2, 2]]


def test_the_old_selector_trains_with_a_notice(tmp_path, capsys):
    learn(tmp_path / "run", "Ledger", "{style: old selector}", "--total-iterations 1")
    assert "write AgentSelector instead of agent_selector" in capsys.readouterr().out


def test_the_old_selector_works_in_a_worker_too():
    with Host(describe(written("Ledger"), {"style": "old selector"}), 1, 1) as host:
        (games := host.open(1)).reset(game_seeds(1, 0))
        assert games.acting.any()


@pytest.mark.parametrize("name", ["FourValues", "NoSeed"])
def test_the_old_api_is_refused_with_the_new_one(tmp_path, refused, name):
    assert "return observation, reward, terminated, truncated, info" in refused(learn, tmp_path / "run", name)
    assert not (tmp_path / "run").exists()


def test_a_step_that_plays_both_sides_is_refused_unless_overridden(tmp_path, refused):
    message = refused(learn, tmp_path / "run", "Solitaire", "{passes: 1}")
    assert "`to_play` goes round" in message and "--single-player true" in message and not (tmp_path / "run").exists()
    resume(learn(tmp_path / "run", "Solitaire", "{passes: 1}", "--single-player true --total-iterations 1"))
    assert describe(written("Solitaire"), {"passes": 2}).num_seats == 1  # a built-in opponent


@pytest.mark.parametrize("source", ["python", "numpy"])
def test_a_global_generator_gives_one_run_for_one_seed_with_any_workers(source):
    spec, tosses = describe(written("Coin"), {"source": source}), []
    for workers, seed in [(0, 1), (2, 1), (0, 2)]:
        with Host(spec, 32, workers) as host:
            games = host.open(32)
            games.reset(game_seeds(32, seed))
            games.step()
            tosses.append(games.obs[:, 0, 0].tolist())
    assert tosses[0] == tosses[1] != tosses[2] and len(set(tosses[0])) == 2


def test_a_seed_reaches_an_open_spiel_game_that_samples_its_own_chance():
    deals = [[make_adapter("openspiel/negotiation", {}).reset(seed).views[0][0].tobytes() for seed in (1, 2, 1)]]
    assert deals[0][0] == deals[0][2] != deals[0][1]


@pytest.mark.parametrize(
    ("name", "kwargs", "shown"),
    [
        ("Coin", "{prize: 1e-15}", [0, 1]),
        ("Coin", "{prize: 1e20}", [0, 1]),
        ("Gauge", "{swing: 1e-10, bound: 1}", [[-1e-10, 0.5], [1e-10, 0.5]]),
        ("Gauge", "{centre: 1.7e9}", [[1.7e9 - 1, 0.5], [1.7e9 + 1, 0.5]]),
        ("Gauge", "{swing: 1e25}", [[-1e25, 0.5], [1e25, 0.5]]),
    ],
)
@pytest.mark.slow
def test_numbers_of_any_size_are_learnt_from(tmp_path, name, kwargs, shown):
    policy = load_policy(run := learn(tmp_path / "run", name, kwargs))
    assert all(policy.probs(seen)[side] > 0.8 for side, seen in enumerate(shown))
    rating = state_of(run)["parts"]["ladder"]["ratings"]["policy_0/member_0"]
    assert rating / policy.spec.env_kwargs.get("prize", 1) == pytest.approx(1)


def test_open_spiels_large_numbers_are_standardised_and_older_players_still_load(tmp_path):
    flags = "--env-id openspiel/mancala --total-iterations 1 --num-workers 0"
    snapshot = torch.load(next(train(tmp_path / "new", flags).glob("pool/*/*/*1.pt")))
    assert snapshot["weights"]["vector_scale.mean"].max() > 1

    old_keys = list(snapshot["game"])[: list(snapshot["game"]).index("api")]
    snapshot["game"] = {key: snapshot["game"][key] for key in old_keys}
    snapshot["weights"] = Agent(GameSpec.from_dict(snapshot["game"]), Design(32, 1)).state_dict()
    torch.save(snapshot, tmp_path / "old.pt")
    assert load_agents(train(tmp_path / "next", flags, "--init-from", tmp_path / "old.pt"))[0].vector_scale is None


def test_a_factory_gets_all_that_the_id_gets(tmp_path, capsys):
    by_id, made = describe("openspiel/kuhn_poker"), describe(written("spiel"), {"name": "kuhn_poker"})
    assert made.to_dict() | {"env_id": by_id.env_id, "env_kwargs": {}, "fingerprint": ""} == by_id.to_dict()
    game = "--env-id", One(written("spiel")), "--out", tmp_path, "--env-kwargs"
    main(words("evaluate random --exploitability", *game, One("{name: kuhn_poker}")))
    assert "0.4583" in capsys.readouterr().out  # 11/24
    main(words("evaluate random mcts:4 --games 2", *game, One("{name: tic_tac_toe}")))


@pytest.mark.parametrize(
    ("env_id", "kwargs", "actions"),
    [
        ("written_games:WrittenCoin-v0", {}, 2),
        ("Pong-v4", {}, 6),
        ("openspiel/python_tic_tac_toe", {}, 9),
        ("openspiel/go(board_size=5)", {"komi": 2}, 26),
    ],
)
def test_every_spelling_of_an_id_is_found(env_id, kwargs, actions):
    assert make_adapter(env_id, kwargs).action_spaces[0].n == actions


def test_a_file_may_have_its_packages_name(tmp_path):
    (package := tmp_path / "marbles").mkdir()
    (package / "__init__.py").touch()
    (package / "names.py").write_text("GAME = 'CartPole-v1'")
    (package / "marbles.py").write_text(
        "import gymnasium, marbles.names\nmake = lambda: gymnasium.make(marbles.names.GAME)"
    )
    assert make_adapter(f"{package}/marbles.py:make", {}).action_spaces[0].n == 2


def test_atari_is_never_skipped_or_stacked_twice():
    layout = describe(written("processed_pong")).layout
    assert (layout.frames["skip"], layout.frames["stack"], layout.grid_shape) == (1, 1, [70, 80, 4])


def test_atari_in_turns_records_the_skip_that_it_trains_with():
    import ale_py
    import pettingzoo

    def make():
        return pettingzoo.make("aec", "atari/pong", auto_rom_install_path=ale_py.__path__[0])

    assert examine(make, {}, flags=traits_of(describe("connect_four"))).spec.layout.frames["skip"] == 1


def test_whole_number_keys_stay_numbers_in_a_run_and_a_sweep(tmp_path):
    run = learn(tmp_path / "run", "Coin", "{prizes: {-1: 5.0}}", "--total-iterations 1")
    resume(run, "--total-iterations 2")
    grid = tmp_path / "grid.yaml"
    grid.write_text(f"trial:\n  env: {written('Coin')}\n  config: {{env_config: {{prizes: {{-1: 5.0, a: 1}}}}}}\n")
    assert plan(str(grid))[0].settings["env_kwargs"] == {"prizes": {-1: 5.0, "a": 1}}


def test_a_game_may_have_processes_and_none_outlives_its_worker():
    with Host(describe(written("Engine")), 4, 2) as host:
        host.open(4).reset(game_seeds(4, 0))
        workers = host._shards.workers
        engines = [child for worker in workers for child in psutil.Process(worker.pid).children()]
    assert len(engines) == 4 and not any(engine.is_running() for engine in engines)
    assert [worker.exitcode for worker in workers] == [0, 0]  # they closed their games, and were not killed


def test_the_timeout_is_for_one_call_not_a_batch():
    spec = describe(written("Coin"))
    spec.env_kwargs = {"pause": 0.02}
    games = Host(spec, 40, 0, timeout=0.5).open(40)
    games.reset(game_seeds(40, 0))
    games.step()
    assert games.done.all()


def test_a_start_from_another_game_names_the_difference(tmp_path, refused):
    run = learn(tmp_path / "coin", "Coin", flags="--total-iterations 1")
    flags = "--env-id CartPole-v1 --init-from", run
    assert "the size of the observation's vector is 2, not 4" in refused(train, tmp_path / "run", *flags)


def test_a_list_that_is_not_of_actions_is_reported_and_never_used():
    found = examine(written("keyhole"), {"where": "cells"})
    assert not found.spec.mask_source and "info['legal_moves'] is not a list of" in found.findings[-1]
    assert not any("seed" in finding for finding in found.findings)
    games = Host(found.spec, 20, 0).open(20)
    games.reset(game_seeds(20, 0))
    assert games.mask.all()


@pytest.mark.parametrize("kept", ["rows", "joined", "lists", "method"])
def test_agents_in_tuples_each_get_their_own_mask(tmp_path, kept):
    policy = load_policy(learn(tmp_path / "run", "MaskedPair", f"{{kept: {kept}}}", "--total-iterations 1"))
    _, info = written_games.MaskedPair(kept).reset()
    assert policy.spec.mask_source
    assert kept == "method" or [policy.act(0, seat, info=info) for seat in (0, 1)] == [2, 0]
