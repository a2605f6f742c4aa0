"""What AUTO becomes in each script: a row of its tables, adjusted to the game, the flags and the machine."""

import math
from typing import Any

from arena.common.settings import AUTO
from arena.games import GameSpec
from arena.nn import network_size
from arena.run import ranks, usable_cores
from arena.train import LessonStore, ReplayBuffer, Seating
from arena.train.tactics import share_of_tactics

# What they come to in Connect Four, with three members in the PPO scripts and a teacher in imitate.py.
MAIN_JOBS: dict[str, dict[str, Any]] = dict.fromkeys(["ppo_selfplay", "ppo_pbt"], dict(
    iterations_per_reload=8, selfplay_recent_prob=0.8, opponent_actions="argmax", proof_nodes=600, learning_rate=0.016,
    momentum=0.9, weight_decay=0.1, num_steps=4, gamma=0.962, gae_lambda=0.4, num_minibatches=4, update_epochs=1,
    ent_coef=0.1, final_ent_coef=0.02, vf_coef=2.0,
)) | dict(
    ppo_gpu=dict(
        iterations_per_reload=16, selfplay_recent_prob=0.8, opponent_actions="argmax", revisit_prob=0.4,
        learning_rate=0.008, momentum=0.9, num_steps=4, gamma=0.962, gae_lambda=0.6, num_minibatches=8, ent_coef=0.2,
        final_ent_coef=0.03, vf_coef=4.0,
    ),
    impala=dict(
        iterations_per_reload=8, selfplay_recent_prob=0.8, opponent_actions="argmax", num_opponents=3, queue_size=2,
        learning_rate=0.003, num_minibatches=2, gamma=0.99, gae_lambda=0.9, ent_coef=0.025, final_ent_coef=0.0125,
    ),
    alphazero=dict(
        simulations=32, temperature_moves=7, buffer_size=500_000, warmup_positions=4096, replay_ratio=4.0,
        batch_size=512, learning_rate=0.006, gate_games=256, iterations_per_challenge=3,
    ),
    brexit=dict(temperature_moves=7, buffer_size=67_200, learning_rate=0.006),
    imitate=dict(memory_units=64, buffer_size=2**21, replay_ratio=6, vf_coef=0.5),
)  # fmt: skip
NETWORKS = {0: (128, 1), 5: (192, 2), 40: (256, 4)}  # width and depth, from a run's length in default runs
GPU_NETWORKS = {0: (256, 2), 40: (512, 4)}  # the same, from its length in seconds

# fmt: off
# PPO, by what a step costs. A cheaper one allows a larger batch and fewer epochs. Luck calls for small steps.
BATCH = "num_envs", "num_steps", "minibatch", "update_epochs", "learning_rate", "timesteps"
BATCHES = {
    "fast duel":       (2048,  4, 2048, 1, 1.6e-2, 10e6),  # compiled and open, as the built-in Connect Four is
    "fast bluff":      (2048,  8, 4096, 1,   3e-3, 30e6),
    "fast":            ( 512, 32, 2048, 1,   5e-3, 15e6),
    "OpenSpiel duel":  ( 256,  8, 1024, 1,   8e-3,  2e6),
    "Python duel":     ( 256,  8, 1024, 3,   8e-3,  1e6),
    "OpenSpiel luck":  ( 384,  8, 1536, 1,   5e-3,  3e6),  # with cards, partners or moves made at once
    "tied suits":      ( 768,  8, 3072, 1,   5e-3,  3e6),  # the same, with a wide network whose every step is costly
    "Python luck":     ( 512,  8, 2048, 2,   5e-3,  2e6),
    "Python rivals":   ( 128, 32, 1024, 6,   8e-3,  4e5),  # opponents make returns noisy, which a large batch averages
    "Python team":     (  32, 32,  256, 6,   4e-3,  3e5),
    "crowd":           (   4, 64,   32, 2,   1e-3,  5e4),  # of more than 16 seats that move at once
    "pictures":        (   4, 64,  128, 2,   5e-4,  1e5),
    "pictures, alone": (   8, 64,  256, 2,   5e-4,  1e5),
}
# PPO, by kind of game. In an open duel one memorised line beats an argmax, so an entropy bonus far above CleanRL's 0.01
# keeps the learner trying others. Exploring and luck make results noisy, so a short lambda trusts the value instead.
# A deal already varies a card player, whose last doubts only cost points. Momentum feeds a bluffer's circling.
# Scouting pays only if opponents differ. Partners would give up a move that fails until both have learnt it.
SCHEME = ("selfplay_recent_prob", "gamma", "gae_lambda",
          "ent_coef", "final_ent_coef", "floor_coef", "vf_coef", "momentum")
SCHEMES = {
    "open duel":     (0.8, 1.0,  0.6,   0.25, 0.125, 0.0, 2.0, 0.9),
    "open match":    (0.8, 0.99, 0.9,   0.02, 0.02,  0.0, 1.0, 0.9),
    "bluff":         (1.0, 1.0,  0.9,   0.1,  0.01,  0.0, 1.0, 0.0),
    "cards":         (0.9, 0.99, 0.7,   0.1,  -0.03, 0.0, 1.0, 0.9),
    "hidden match":  (0.9, 0.99, 0.7,   0.1,  0.01,  0.0, 1.0, 0.9),
    "scouting":      (0.1, 0.99, 0.95,  0.04, 0.02,  0.0, 1.0, 0.9),
    "team of turns": (0.8, 0.92, 0.9,   0.06, 0.005, 1.0, 1.0, 0.9),
    "team":          (0.8, 0.99, 0.8,   0.02, 0.005, 0.0, 1.0, 0.9),
    "alone":         (0.8, 0.99, 0.9,   0.02, 0.02,  0.0, 1.0, 0.9),
}
IMPALA_BATCH = "num_envs", "minibatch", "learning_rate", "timesteps"
IMPALA_BATCHES = {
    "fast":     (128, 1024, 3e-3, 5e6),  # compiled, or a small tree
    "Python":   ( 64,  512, 3e-3, 5e5),
    "crowd":    (  4,  512, 5e-4, 1e5),
    "pictures": (  4,  256, 5e-4, 1e5),
}
IMPALA_SCHEME = ("selfplay_recent_prob", "iterations_per_reload", "num_opponents", "queue_size",
                 "gamma", "gae_lambda", "ent_coef")
IMPALA_SCHEMES = {
    "bluff":         (0.8, 8, 3, 2, 0.99, 0.9,  0.1),
    "scouting":      (0.1, 2, 2, 1, 0.99, 0.95, 0.025),  # only a varied history teaches it to read its rival
    "team of turns": (0.8, 8, 3, 2, 0.95, 0.9,  0.1),  # or partners settle on their first convention
    "other":         (0.8, 8, 3, 2, 0.99, 0.9,  0.025),
}
# AlphaZero, by what a move costs.
SEARCH = ("num_envs", "simulations", "gumbel", "gating", "gate_games", "iterations_per_challenge",
          "batch_size", "replay_ratio", "timesteps")
SEARCHES = {
    "compiled":  (512, 32, False, True,  256, 3, 512, 4.0, 800_000),  # many games fill each call of the network
    "OpenSpiel": ( 64, 16, True,  True,   64, 3, 256, 4.0, 100_000),
    "Python":    ( 48,  4, True,  False,  64, 1, 256, 8.0, 200_000),  # no moves go to a gate, and each is used more
}
# fmt: on


def ppo_recipe(args: Any, game: GameSpec) -> dict[str, Any]:
    chosen = _for_the_game(args, game)
    budget = args.limit_by_default(usual := round(chosen.pop("timesteps")))  # in default runs
    chosen |= network_size(game, NETWORKS, budget * _scale(args, game))
    taught = chosen["learn_from_opponents"] if args.learn_from_opponents is None else args.learn_from_opponents
    alone = taught and args.size_population == 1 and game.kind == "open duel"
    chosen["iterations_per_reload"] = 2 if alone else 8  # values that it takes from its own snapshots soon go stale
    is_long = budget >= 0.5 and not args.total_iterations
    if alone and is_long and game.compiled and game.typical_length < 40:
        chosen |= dict(num_envs=2 * chosen["num_envs"], minibatch=2 * chosen["minibatch"])  # it has updates to spare
        chosen["depth"] = max(chosen["depth"], 2)
        chosen |= dict(ent_coef=round(0.72 * chosen["ent_coef"], 3), final_ent_coef=round(0.24 * chosen["ent_coef"], 3))
    return _going_on(args, chosen | _with_proofs(args, game), budget * usual)


def pbt_recipe(args: Any, game: GameSpec) -> dict[str, Any]:
    chosen, length = _for_the_game(args, game) | _with_proofs(args, game), game.typical_length
    budget = args.limit_by_default(usual := round(2.1 * chosen.pop("timesteps")))  # more members need more steps
    # Generations are long enough that measuring fitness takes about a tenth of them.
    chosen["fitness_games"] = games = args.fitness_games or min(max((15_000 if game.fast else 2500) // length, 4), 600)
    rollout = (args.num_envs or chosen["num_envs"]) * (args.num_steps or chosen["num_steps"])
    chosen["iterations_per_reload"] = max(round(6 * games * length / rollout), 8)
    return _going_on(args, chosen, budget * usual) | network_size(game, NETWORKS, budget * _scale(args, game))


def gpu_recipe(args: Any, game: GameSpec) -> dict[str, Any]:
    chosen = _for_the_game(args, game) | dict(iterations_per_reload=16, revisit_prob=0.4)
    chosen["average"] = "none" if chosen["average"] == "none" else "weights"  # a mean strategy has no fixed shape
    if not args.device.startswith("cuda"):  # the batches and the network that suit a CPU
        budget = args.limit_by_default(usual := round(chosen["timesteps"]))
        chosen |= network_size(game, NETWORKS, budget)
    else:
        is_short_duel = game.kind == "open duel" and game.typical_length < 40
        chosen["num_steps"] = game.num_seats * (2 if is_short_duel else 4)
        chosen["minibatch"] = 4096 if game.axes else 16384  # axes take units for every move, and so far more memory
        chosen["num_envs"] = chosen["minibatch"] * (2 if is_short_duel else 1)
        if game.kind == "open duel":
            chosen |= dict(learning_rate=8e-3, ent_coef=0.2, final_ent_coef=0.03, vf_coef=4.0)
        budget = args.limit_by_default(usual := 200 * 2**20)
        seconds = min(args.max_seconds or math.inf, (args.total_timesteps or math.inf) / 4e6)  # at a guessed pace
        chosen |= network_size(game, GPU_NETWORKS, seconds)
    chosen = _going_on(args, chosen, budget * usual)
    return {name: value for name, value in chosen.items() if name in (*vars(args), "minibatch")}


def _for_the_game(args: Any, game: GameSpec) -> dict[str, Any]:
    length = game.typical_length  # of a random episode, in steps: 21 in Connect Four
    chosen: dict[str, Any] = dict(zip(BATCH + SCHEME, BATCHES[game.pace] + SCHEMES[game.kind], strict=True))
    chosen |= _for_self_play(args, game) | dict(proof_nodes=0, anchor_coef=0.2, points_coef=1.5 * game.keeps_score)

    # The scheme
    args.fill(dict(hidden_information=game.needs_mixing, memory=bool(game.forgets), central_critic=game.suits_a_critic))
    args.fill(dict(opponent_actions="sample" if args.hidden_information else "argmax"))
    all_mix = args.hidden_information and args.opponent_actions == "sample"
    chosen["learn_from_opponents"] = game.kind == "open duel" or all_mix
    chosen["average"] = "none"
    if game.kind == "bluff" and args.hidden_information:
        chosen["average"] = "weights" if args.memory else "strategies"
    if args.curriculum != "uniform" or not all_mix:  # a curriculum needs historical draws, and so does an argmax
        chosen["selfplay_recent_prob"] = min(chosen["selfplay_recent_prob"], 0.8)

    # The game
    if game.layout.dimensions:  # a bonus only inflates continuous actions' noise
        chosen |= dict(ent_coef=0.0, final_ent_coef=0.0)
    if game.axes and game.turn_based and not (game.fast or args.network):  # a pass costs as much as a step
        chosen |= dict(update_epochs=1, minibatch=chosen["minibatch"] // 2, learning_rate=1e-2)
    if game.time_limited and not game.turn_based:  # values past the limit are never checked
        gamma = round(min(max(1 - 2.5 / length, 0.9), chosen["gamma"]), 3)
        chosen |= dict(gamma=round((1 + gamma) / 2, 3), gae_lambda=0.95) if game.competitive else dict(gamma=gamma)
    if game.kind == "open duel":
        if game.layout.choices >= 16:  # more actions hold more entropy, and need less weight
            chosen |= dict(ent_coef=0.12, final_ent_coef=0.06)
        if length >= 40:
            chosen["gae_lambda"] = 0.8
        if game.win_or_lose:  # a slight hurry teaches it to finish won games and to fight on in lost ones
            chosen["gamma"] = round(max(1 - 0.8 / length, 0.95), 3)

    # The flags
    if args.memory:  # gradients flow back within one rollout, so it needs fewer games and longer rollouts
        num_steps = max(min(2 * length, 32), chosen["num_steps"])
        fewest_envs = min(chosen["num_envs"], 512 if game.fast else 128)  # with fewer, acting would take the time
        chosen["num_envs"] = max(chosen["num_envs"] * chosen["num_steps"] // num_steps, fewest_envs)
        hides_cards = game.turn_based and not game.perfect_information
        chosen |= dict(num_steps=num_steps, memory_units=64, forecast_coef=20.0 if hides_cards else 0.0)
    chosen["learning_rate"] = _learning_rate(args, chosen["learning_rate"])
    chosen["weight_decay"] = 0.0 if (args.average or chosen["average"]) == "strategies" else 0.1  # it must hold steady

    # The machine
    for name in ("num_envs", "minibatch", "timesteps"):
        chosen[name] *= _scale(args, game)
    return chosen


def _going_on(args: Any, chosen: dict[str, Any], timesteps: float) -> dict[str, Any]:
    """Trained weights join the schedules late, as if this run of about so many timesteps were the end of theirs."""
    if not (args.init_from and args.init_timesteps):
        return chosen
    if args.total_iterations:
        rollout = (args.num_envs or chosen["num_envs"]) * (args.num_steps or chosen["num_steps"])
        timesteps = min(timesteps, args.total_iterations * rollout)
    left, final = timesteps / (timesteps + args.init_timesteps), chosen["final_ent_coef"]
    gentle = dict(learning_rate=chosen["learning_rate"] * left, ent_coef=final + (chosen["ent_coef"] - final) * left)
    return chosen | {name: float(f"{max(value, 0):.3g}") for name, value in gentle.items()}


def _scale(args: Any, game: GameSpec) -> int:
    return 16 if game.fast and args.device.startswith("cuda") else 1  # a GPU idles on a CPU's batches


def _with_proofs(args: Any, game: GameSpec) -> dict[str, Any]:
    """Proofs pay where tactics abound. Where only deep endgames are proven, the network cannot play as they assume."""
    if args.proof_nodes == 0 or share_of_tactics(game) <= 0.15:
        return {}
    # It need not blunder to learn of them, and exact values are worth trusting.
    return dict(proof_nodes=600, ent_coef=0.1, final_ent_coef=0.02, gae_lambda=0.4)


def impala_recipe(args: Any, game: GameSpec) -> dict[str, Any]:
    pace = next((name for name in IMPALA_BATCHES if game.pace.startswith(name)), "Python")
    rows = IMPALA_BATCHES[pace] + IMPALA_SCHEMES.get(game.kind, IMPALA_SCHEMES["other"])
    chosen = dict(zip(IMPALA_BATCH + IMPALA_SCHEME, rows, strict=True)) | _for_self_play(args, game)
    args.fill(dict(mixed_strategy=game.needs_mixing, central_critic=game.suits_a_critic and args.agent == "vtrace"))
    chosen["opponent_actions"] = "sample" if args.mixed_strategy else "argmax"
    chosen["learn_from_opponents"] = game.kind != "scouting"  # a mirror image is not a rival worth reading
    chosen["num_learning_policies"] = 1 if args.shuffle_seats else "all"
    num_actors = max(ranks.cores() // 2, 1) if game.fast else ranks.cores()
    chosen |= dict(num_actors=min(num_actors, 8), num_threads=1, num_workers=0)  # the actors have the cores
    if game.kind == "scouting" and game.fast:  # a large batch averages over opponents that differ
        chosen |= dict(num_envs=256, learning_rate=4e-3)
    # Nothing clips a step here. A large one throws a mean past its bounds for good, or undoes a game that is solved.
    if game.layout.dimensions or game.num_seats == 1:
        chosen["learning_rate"] = min(chosen["learning_rate"], 1e-3)
    chosen["learning_rate"] = _learning_rate(args, chosen["learning_rate"])
    if game.layout.dimensions:  # a bonus only inflates continuous actions' noise
        chosen["ent_coef"] = 0.0
    chosen["final_ent_coef"] = min(chosen["ent_coef"], 0.025) / (1 if game.kind == "scouting" else 2)
    if game.time_limited:  # values beyond the limit are never checked, so a horizon far past it only adds drift
        horizon = game.typical_length * (0.8 if game.competitive else 0.4)  # a short one rewards putting a loss off
        chosen["gamma"] = round(min(max(1 - 1 / horizon, 0.9), 0.99), 3)
    budget = args.limit_by_default(round(chosen.pop("timesteps")))
    return chosen | network_size(game, NETWORKS, budget)


def alphazero_recipe(args: Any, game: GameSpec) -> dict[str, Any]:
    row = SEARCHES["compiled" if game.compiled else "OpenSpiel" if game.open_spiel else "Python"]
    chosen = dict(zip(SEARCH, row, strict=True)) | _for_search(args, game, positions=500_000)
    scale = 8 if game.compiled and args.device.startswith("cuda") else 1  # of the trainer's work alone
    chosen |= network_size(game, NETWORKS, args.limit_by_default(scale * chosen.pop("timesteps")))
    chosen |= dict(num_actors=min(usable_cores(), 8), num_threads=1)  # the actors have the cores
    # The games stay as many, since an actor sends nothing until all of its own have ended.
    chosen["batch_size"] *= min(scale, 4)
    if not args.network and (args.width or chosen["width"]) > 128:
        # It can learn from a deeper search, and takes larger steps, as Muon's own cost is the width cubed.
        chosen |= dict(simulations=chosen["simulations"] * 3 // 2, batch_size=2 * chosen["batch_size"])
    if args.gumbel and game.compiled and game.layout.kind == "board":
        # Gumbel search still improves a policy on few simulations, so it spends the time on twice the games.
        chosen |= dict(simulations=chosen["simulations"] // 2, batch_size=2 * chosen["batch_size"])
        chosen["learning_rate"] = _learning_rate(args, 1.5e-2)
    batch_size, buffer_size = args.batch_size or chosen["batch_size"], args.buffer_size or chosen["buffer_size"]
    return chosen | dict(warmup_positions=min(8 * batch_size, buffer_size))


def brexit_recipe(args: Any, game: GameSpec) -> dict[str, Any]:
    chosen = _for_search(args, game, positions=4 * args.games_per_generation * game.typical_length)
    chosen["num_envs"] = min(args.games_per_generation, 1024 if game.compiled else 128)  # to fill the network's calls
    return chosen | network_size(game, NETWORKS, args.limit_by_default(500_000 if game.compiled else 100_000))


def imitate_recipe(args: Any, game: GameSpec, logged: int | None) -> dict[str, Any]:
    """The logs hold about `logged` decisions, and a timestep is one decision."""
    searches = (args.teacher or "").startswith("mcts:")
    usual = (500_000 if game.compiled else 20_000) if searches else 300_000  # a search's labels are dear
    budget = args.limit_by_default(usual if args.teacher or not logged else max(3 * logged, 20_000))
    games = 8 if game.layout.frames else 16 if searches and not game.compiled else 256
    return network_size(game, NETWORKS, budget if args.teacher or args.max_seconds else 1) | dict(
        num_envs=max(min(games, 8192 // game.typical_length), 4),
        opening_moves=_opening(game, game.typical_length // 2),
        hidden_information=game.needs_mixing,
        memory=bool(game.forgets),
        memory_units=64,
        buffer_size=LessonStore.usual_capacity(game),
        replay_ratio=6 if args.teacher else 4,
        vf_coef=0.5 if args.teacher else 0.1,  # a log's games come again and again, and their results are soon known
    )


def _for_self_play(args: Any, game: GameSpec) -> dict[str, Any]:
    return dict(
        opening_moves=_opening(game, game.typical_length // 2),
        clip_rewards=game.atari and bool(game.layout.frames),  # its usual preprocessing
        par_return=0.0 if args.clip_rewards else game.par_return * game.reward_gain,
    )


def _for_search(args: Any, game: GameSpec, positions: int) -> dict[str, Any]:
    return dict(
        opening_moves=_opening(game, game.typical_length * 2 // 3),
        temperature_moves=max(game.typical_length // 3, 1),
        buffer_size=max(min(positions, ReplayBuffer.quick_to_save(game)), 5000),
        learning_rate=_learning_rate(args, 6e-3),
    )


def _opening(game: GameSpec, moves: int) -> int:
    """Random moves make games differ, where seats take turns with nothing hidden and always the same start."""
    return min(moves, 20) if game.suits_openings else 0


def _learning_rate(args: Any, of_muon: float) -> float:
    return min(of_muon, 2e-3) if args.optimizer == "adam" else of_muon


# What follows holds whichever recipe a script brings.


def follow_given_flags(args: Any) -> None:
    args.fill(dict(fixed_opponent_prob=0.25 if args.fixed_opponents else 0.0))
    args.fill(dict(final_ent_coef=args.ent_coef))  # a weight that the user chose does not fade


def fill_rollout(args: Any, game: GameSpec, chosen: dict[str, Any], fewest: int, counts_timesteps: bool) -> int:
    """Apply a self-play recipe, with at least `fewest` decisions in a minibatch. Returns a learner's in a rollout.

    The recipe's `minibatch` sets --num-minibatches. It counts timesteps, or else those decisions.
    """
    minibatch, free = chosen.pop("minibatch"), [name for name in ("num_steps", "num_envs") if vars(args)[name] is AUTO]
    args.fill(chosen)
    # Several learners, or outside partners, are asked for seat by seat.
    by_seat = args.num_learning_policies != 1 or (args.fixed_opponents and not game.competitive)
    args.fill(dict(policy_sharing="none" if by_seat else "team"))
    share = Seating.of(args, game).learning_share
    while (decisions := int(args.num_envs * args.num_steps * share)) < fewest and free:
        vars(args)[free[0]] *= 2
    wanted = round((args.num_envs * args.num_steps if counts_timesteps else decisions) / minibatch)
    args.fill(dict(num_minibatches=max(min(wanted, decisions // fewest), 1)))
    return decisions
