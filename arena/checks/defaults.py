"""What AUTO becomes in the PPO scripts: a row of each table, adjusted to the game, the flags and the machine."""

from typing import Any

from arena.games import GameSpec
from arena.nn import network_size
from arena.train.tactics import share_of_tactics

# What they come to for three members in Connect Four. Where a script's `usual` number is another, it holds in any game.
MAIN_JOB = dict(
    iterations_per_reload=8, selfplay_recent_prob=0.8, opponent_actions="argmax", proof_nodes=600, learning_rate=0.016,
    momentum=0.9, weight_decay=0.1, num_steps=4, gamma=0.962, gae_lambda=0.4, num_minibatches=4, update_epochs=1,
    ent_coef=0.1, final_ent_coef=0.02, vf_coef=2.0,
)  # fmt: skip

# fmt: off
# By what a step costs. The cheaper it is, the larger the batch and the fewer the epochs. Luck calls for small steps.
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
# By kind of game. In an open duel one memorised line beats an argmax, so an entropy bonus far above CleanRL's 0.01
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
# fmt: on
NETWORKS = {0: (128, 1), 5: (192, 2), 40: (256, 4)}  # width and depth, from a run's length in default runs


def ppo_recipe(args: Any, game: GameSpec) -> dict[str, Any]:
    chosen = _for_the_game(args, game)
    budget = args.limit_by_default(round(chosen.pop("timesteps")))  # in default runs
    chosen |= network_size(game, NETWORKS, budget * _scale(args, game))
    taught = chosen["learn_from_opponents"] if args.learn_from_opponents is None else args.learn_from_opponents
    alone = taught and args.size_population == 1 and game.kind == "open duel"
    chosen["iterations_per_reload"] = 2 if alone else 8  # values that it takes from its own snapshots soon go stale
    is_long = budget >= 0.5 and not args.total_iterations
    if alone and is_long and game.compiled and game.typical_length < 40:
        chosen |= dict(num_envs=2 * chosen["num_envs"], minibatch=2 * chosen["minibatch"])  # it has updates to spare
        chosen["depth"] = max(chosen["depth"], 2)
        chosen |= dict(ent_coef=round(0.72 * chosen["ent_coef"], 3), final_ent_coef=round(0.24 * chosen["ent_coef"], 3))
    return chosen | _with_proofs(args, game)


def pbt_recipe(args: Any, game: GameSpec) -> dict[str, Any]:
    chosen, length = _for_the_game(args, game) | _with_proofs(args, game), game.typical_length
    budget = args.limit_by_default(round(2.1 * chosen.pop("timesteps")))  # more members need more steps
    # Generations are long enough that measuring fitness takes about a tenth of them.
    chosen["fitness_games"] = games = args.fitness_games or min(max((15_000 if game.fast else 2500) // length, 4), 600)
    rollout = (args.num_envs or chosen["num_envs"]) * (args.num_steps or chosen["num_steps"])
    chosen["iterations_per_reload"] = max(round(6 * games * length / rollout), 8)
    return chosen | network_size(game, NETWORKS, budget * _scale(args, game))


def _for_the_game(args: Any, game: GameSpec) -> dict[str, Any]:
    length = game.typical_length  # of a random episode, in steps: 21 in Connect Four
    chosen: dict[str, Any] = dict(zip(BATCH + SCHEME, BATCHES[game.pace] + SCHEMES[game.kind], strict=True))
    chosen |= dict(
        opening_moves=0, proof_nodes=0, anchor_coef=0.2, clip_rewards=game.atari and bool(game.layout.frames)
    )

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
    if game.suits_openings:  # turn-based, with nothing hidden and always the same start
        chosen["opening_moves"] = min(length // 2, 20)

    # The flags
    if args.memory:  # gradients flow back within one rollout, so it needs fewer games and longer rollouts
        num_steps = max(min(2 * length, 32), chosen["num_steps"])
        fewest_envs = min(chosen["num_envs"], 512 if game.fast else 128)  # with fewer, acting would take the time
        chosen["num_envs"] = max(chosen["num_envs"] * chosen["num_steps"] // num_steps, fewest_envs)
        hides_cards = game.turn_based and not game.perfect_information
        chosen |= dict(num_steps=num_steps, memory_units=64, forecast_coef=20.0 if hides_cards else 0.0)
    chosen["par_return"] = 0.0 if args.clip_rewards else game.par_return * game.reward_gain
    if args.optimizer == "adam":  # the table's steps are Muon's
        chosen["learning_rate"] = min(chosen["learning_rate"], 2e-3)

    chosen["weight_decay"] = 0.0 if (args.average or chosen["average"]) == "strategies" else 0.1  # it must hold steady

    # The machine
    for name in ("num_envs", "minibatch", "timesteps"):
        chosen[name] *= _scale(args, game)
    return chosen


def _scale(args: Any, game: GameSpec) -> int:
    return 16 if game.fast and args.device.startswith("cuda") else 1  # a GPU idles on a CPU's batches


def _with_proofs(args: Any, game: GameSpec) -> dict[str, Any]:
    """Proofs pay where tactics abound. Where only deep endgames are proven, the network cannot play as they assume."""
    if args.proof_nodes == 0 or share_of_tactics(game) <= 0.15:
        return {}
    # It need not blunder to learn of them, and exact values are worth trusting.
    return dict(proof_nodes=600, ent_coef=0.1, final_ent_coef=0.02, gae_lambda=0.4)
