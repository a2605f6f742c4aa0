"""PPO against a pool of past selves.

Some of a game's agents learn. The others only play: each is a frozen snapshot of a learner, and takes the argmax.
A learning policy is a population of members, each with its own weights and optimiser, which train side by side
in copies of this script, or take turns.

  Every few iterations, a reload:  save the learners to the pool, take up the next members, draw new opponents.
  Every iteration:                 play a rollout, estimate advantages along each seat's own decisions, update.

--memory adds an LSTM, trained through time, and beside it the most that each observed flag has shown in the episode.
--central-critic adds a value that sees the whole game.
Beside CleanRL's ppo.py: a game has seats, so arrays are [step, game, seat] and not every seat acts at every step;
actions are masked; games open with random moves; opponents' moves teach too; and Muon steps the hidden layers.
To try an idea, copy this file anywhere. docs/changing-the-algorithm.md has five examples.
"""

from arena import heed_signals

heed_signals(__file__)  # so that Ctrl-C is safe during the slow imports too

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from arena.games import Games, GameSpec, Host, Where, find_overview, game_seeds
from arena.nn import Agent, Design, Forecast, Onlooker, make_optimizer, marked_entries
from arena.play import NetworkPlayer, Player, checked_players, load_player
from arena.run import (
    AUTO,
    CommonArgs,
    Run,
    Script,
    UserError,
    configure,
    exits_cleanly,
    fill,
    ranks,
    require_room,
    setting,
    switch,
)
from arena.train import (
    Batch,
    Draw,
    Member,
    Population,
    PrioritizedFictitiousSelfPlay,
    Rollout,
    Scoreboard,
    Seating,
    Standings,
    Table,
    Tables,
)
from arena_utils import DeterministicCategorical, Snapshot, SnapshotId, SnapshotPool

PEERS = ranks.Peers(all_ranks=True)  # processes that share a member's games average its statistics and gradients
Drawn = dict[tuple[int, ...], list[tuple[Draw, Snapshot | None]]]  # by the learning policies that a player may load


@dataclass
class Args(CommonArgs):
    # CommonArgs has the game, the limits, --num-envs, --opening-moves, the network's size, and saving and logging.
    # `recipe` chooses what is AUTO, and a resumed run cannot change what is fixed.

    # Self-play
    iterations_per_reload: int = setting(AUTO, at_least=1)
    """iterations between reloads, when learners are saved and swapped and players are drawn again"""
    num_learning_policies: int | Literal["all"] = setting(1, at_least=1, fixed=True, counts="policies")
    """how many of the game's agents learn; the others only play"""
    selfplay_recent_prob: float = setting(0.8, between=(0, 1))
    """how often a player loads a member's newest snapshot instead of one from its whole history"""
    size_population: int = setting(1, at_least=1, at_most=10_000, fixed=True, counts="members")
    """members of each learning policy, each with its own weights, optimiser and history"""
    opponent_actions: Literal["argmax", "sample"] = "argmax"
    """how players choose their actions; with --hidden-information, snapshots always sample"""
    policy_sharing: Literal["none", "team", "all"] = setting("none", fixed=True)
    """one agent for each seat, for each team, or for all seats (mirror self-play)"""
    shuffle_seats: bool = setting(True, fixed=True)
    """deal agents to seats at random in each episode"""
    curriculum: Literal["uniform", "pfsp", "pfsp-variance"] = "uniform"
    """how historical opponents are weighed, by the learner's score x: evenly, by (1 - x)^p, or by x(1 - x)"""
    pfsp_power: float = setting(2, at_least=0)
    """that p"""
    num_opponents: int = setting(3, at_least=1, at_most=1000, counts="opponents")
    """opponents that share the games after each reload"""
    fixed_opponents: tuple[str, ...] = ()
    """outside players to meet too: snapshots, runs, random, bot or file.py:function"""
    fixed_opponent_prob: float = setting(AUTO, between=(0, 1), follows="fixed_opponents")
    """their share of the opponents; 0.25 if there are any"""
    learn_from_opponents: bool | None = switch()
    """train on the moves of snapshots that take the argmax, too; by default in turn-based games with nothing hidden"""
    hidden_information: bool = setting(False, fixed=True)
    """learn a mixed strategy, for games such as poker: mirror self-play, fading entropy and averaged weights"""

    # What the network is given
    memory: bool = setting(False, fixed=True, kw_only=True)
    """remember what each seat has seen in this episode, by an LSTM"""
    memory_units: int = setting(AUTO, at_least=1, at_most=16_384, fixed=True, kw_only=True)
    """the size of that LSTM"""
    forecast_coef: float = setting(AUTO, at_least=0, fixed=True, kw_only=True)
    """the weight of a loss for foretelling the seat's next observation, which teaches the LSTM what to keep"""
    central_critic: bool = setting(False, fixed=True, kw_only=True)
    """in training, judge positions from the game's state(), or from every seat's observation"""

    # PPO
    learning_rate: float = setting(AUTO, above=0)
    """the optimiser's step size"""
    anneal_lr: bool = True
    """lower the learning rate in a straight line to 0"""
    optimizer: Literal["muon", "adam"] = setting("muon", fixed=True)
    """muon orthogonalises the steps of hidden matrices and uses Adam for the rest"""
    momentum: float = setting(AUTO, at_least=0, below=1)
    """the optimiser's momentum"""
    num_steps: int = setting(AUTO, at_least=1, at_most=2**20, counts="steps")
    """steps of each game in one rollout"""
    gamma: float = setting(AUTO, between=(0, 1))
    """the discount from one of a seat's decisions to its next"""
    gae_lambda: float = setting(AUTO, between=(0, 1))
    """the lambda of the advantage estimate"""
    num_minibatches: int = setting(AUTO, at_least=1, at_most=2**20)
    """minibatches in each epoch"""
    update_epochs: int = setting(AUTO, at_least=1, at_most=10_000)
    """passes over each rollout"""
    norm_adv: bool = True
    """standardise each rollout's advantages"""
    clip_coef: float = setting(0.2, above=0)
    """how far the probability ratio may move from 1"""
    ent_coef: float = setting(AUTO, at_least=0)
    """the weight of the entropy bonus at the start"""
    final_ent_coef: float = setting(AUTO, at_least=0, follows="ent_coef")
    """its weight at the end; it moves in a straight line"""
    vf_coef: float = setting(AUTO, at_least=0)
    """the weight of the value loss"""
    max_grad_norm: float = setting(0.5, above=0)
    """the largest gradient norm"""
    clip_rewards: bool | None = None
    """learn from rewards clipped to -1 and 1; by default only for Atari"""
    compile: bool = setting(False, kw_only=True)
    """pass the update's network through torch.compile, which needs a C++ compiler; on a GPU, as CUDA graphs"""


def recipe(game: GameSpec, share: float, hidden_information: bool) -> dict[str, Any]:
    """What `auto` becomes, from the game's traits. A learner makes `share` decisions in one step of one game.

    Later lines override earlier ones, and the run prints the result. Connect Four is a fast duel with nothing hidden:
    2,048 games of 4 steps, gamma 0.962, lambda 0.6, entropy from 0.25 to 0.125, and up to 24 opening moves.
    """
    duel = game.turn_based and game.competitive
    length = game.typical_length  # of a random episode, in steps: 21 in Connect Four

    # The cheaper a step, the larger the batch, the fewer the epochs, and the bolder each update can be.
    if game.fast and duel:  # compiled, as the built-in Connect Four is
        batch = dict(num_envs=2048, num_steps=4, minibatch=1024, update_epochs=1, learning_rate=1.6e-2, timesteps=10e6)
    elif game.fast:
        batch = dict(num_envs=512, num_steps=32, minibatch=2048, update_epochs=1, learning_rate=5e-3, timesteps=15e6)
    elif game.layout.kind == "picture":
        batch = dict(num_envs=4, num_steps=64, minibatch=256, update_epochs=2, learning_rate=5e-4, timesteps=1e5)
        batch["num_envs"] = max(8 // game.num_seats, 4)
    elif game.num_seats > 16:
        batch = dict(num_envs=4, num_steps=64, minibatch=1024, update_epochs=2, learning_rate=1e-3, timesteps=5e4)
    elif duel and game.open_spiel:  # its rules run in C++
        batch = dict(num_envs=256, num_steps=8, minibatch=512, update_epochs=1, learning_rate=8e-3, timesteps=2e6)
    elif duel:
        batch = dict(num_envs=256, num_steps=8, minibatch=512, update_epochs=3, learning_rate=8e-3, timesteps=1e6)
    elif game.competitive:  # opponents make returns noisy, and a large batch averages that out
        batch = dict(num_envs=128, num_steps=32, update_epochs=6, learning_rate=8e-3, timesteps=4e5)
        batch["minibatch"] = round(1024 * max(share, 1))
    else:  # a step of the optimiser costs more than a small minibatch's gradient, so more seats add no steps
        batch = dict(num_envs=32, num_steps=32, update_epochs=4 if share > 2 else 6, learning_rate=4e-3, timesteps=3e5)
        batch["minibatch"] = round(256 * max(share, 1))

    learning = dict(gamma=0.99, gae_lambda=0.9, momentum=0.9, vf_coef=1.0, opening_moves=0)
    learning["learn_from_opponents"] = duel and game.perfect_information
    learning["ent_coef"] = 0.0 if game.layout.dimensions else 0.02  # a bonus only inflates continuous actions' noise
    learning["clip_rewards"] = game.atari and bool(game.layout.frames)  # its usual preprocessing
    if game.time_limited:  # values beyond the limit are never checked, so a horizon far past it only adds drift
        learning |= dict(gamma=round(min(max(1 - 2.5 / length, 0.9), 0.99), 3), gae_lambda=0.8)
        if game.competitive:  # a short horizon would reward putting a loss off, whatever that costs later
            learning |= dict(gamma=round((1 + learning["gamma"]) / 2, 3), gae_lambda=0.95)
    if duel:
        learning |= dict(gamma=1.0, ent_coef=0.05)
    if duel and game.perfect_information:
        # An argmax opponent always answers a position alike, so one memorised line beats it. An entropy bonus far above
        # CleanRL's 0.01 keeps the learner trying other moves all through a game, where openings vary only its start.
        # `load_policy` and the ratings take the argmax, so the finished bot does not play that noise. But exploring
        # makes results noisy, so a short lambda trusts the value over the result.
        entropy = 0.25 if game.layout.choices < 16 else 0.12  # more actions hold more entropy, and need less weight
        learning |= dict(
            ent_coef=entropy, final_ent_coef=entropy / 2, vf_coef=2.0, gae_lambda=0.6 if length < 40 else 0.8
        )
        if game.win_or_lose:  # a slight hurry teaches it to finish won games and to fight on in lost ones
            learning["gamma"] = round(max(1 - 0.8 / length, 0.95), 3)

    if hidden_information:
        # Entropy that fades slowly makes mirror self-play settle on a mixed strategy instead of cycling. Momentum is
        # lag, which feeds those cycles. So do small batches, and large steps, which only a longer game needs.
        learning |= dict(ent_coef=0.2, final_ent_coef=0.04, momentum=0.0, gae_lambda=0.9)
        batch |= dict(minibatch=1024, learning_rate=min(5e-5 * length**3, 3e-3))
        if game.fast:
            batch |= dict(minibatch=4096, num_steps=min(2 * length, 16))
    elif game.suits_openings:  # turn-based, with nothing hidden and always the same start
        learning["opening_moves"] = min(length * 8 // 7, 40) if game.compiled else min(length // 2, 20)
    return batch | learning


def long_run_recipe(game: GameSpec, plain: dict[str, Any]) -> dict[str, Any]:
    """A member with millions of steps of a short duel has updates to spare, and larger ones share out better."""
    if not (game.compiled and plain["learn_from_opponents"] and game.typical_length < 40):
        return {}
    batch = dict(num_envs=2 * plain["num_envs"], minibatch=2 * plain["minibatch"])
    return batch | dict(ent_coef=round(0.72 * plain["ent_coef"], 3), final_ent_coef=round(0.24 * plain["ent_coef"], 3))


def memory_recipe(game: GameSpec, plain: dict[str, Any], hidden_information: bool) -> dict[str, Any]:
    """Gradients flow back through time within one rollout, so a memory needs fewer games and longer rollouts."""
    num_steps = max(min(2 * game.typical_length, 32), plain["num_steps"])
    fewest_envs = min(plain["num_envs"], 512 if game.fast else 128)  # with fewer, acting would take most of the time
    num_envs = max(plain["num_envs"] * plain["num_steps"] // num_steps, fewest_envs)
    hides_cards = game.turn_based and not (game.perfect_information or hidden_information)
    chosen = dict(num_steps=num_steps, num_envs=num_envs, memory_units=64, forecast_coef=20.0 if hides_cards else 0.0)
    if hides_cards and game.competitive:
        # Remembering pays little at first, and noise or a large bonus would drown it. A memory also tells episodes
        # apart, so further epochs would only learn their luck by heart.
        chosen |= dict(update_epochs=1, gae_lambda=0.5, ent_coef=0.01)
        if game.win_or_lose:  # without a hurry, it never learns to make progress
            chosen["gamma"] = round(max(1 - 3 / game.typical_length, 0.9), 3)
    return chosen


def network_recipe(game: GameSpec, budget: float) -> dict[str, int]:
    """A longer run can feed a larger network. `budget` is its length in default runs, which take a few minutes."""
    if game.small_tree:  # there is little to remember, and every sample counts
        width, depth = 64, 1
    else:
        width, depth = (128, 1) if budget < 5 else (192, 2) if budget < 40 else (256, 4)
    if game.layout.kind == "relations":  # each node has its own units, and depth is how far it sees
        return dict(width=width * 3 // 8, depth=depth + 2)
    return dict(width=2 * width if game.layout.kind == "picture" else width, depth=depth)


def make_seating(args: Args, game: GameSpec) -> Seating:
    """Which agent fills each seat. The first agents learn."""
    places = {"none": range(game.num_seats), "team": game.teams, "all": [0] * game.num_seats}[args.policy_sharing]
    agents = max(places) + 1
    learners = agents if args.num_learning_policies == "all" else args.num_learning_policies
    if learners > agents:
        raise UserError(
            f"--num-learning-policies is {learners}, but {game.env_id} has {agents} agents with "
            f"--policy-sharing {args.policy_sharing}. Give at most that, or all."
        )
    seating = Seating(game, np.array(places), learners, args.shuffle_seats)
    if seating.unfilled and args.fixed_opponent_prob < 1:
        raise UserError(
            f"With fixed seats, no learner trains in the role of {seating.unfilled}, so that seat has "
            "nothing to load. Use --num-learning-policies all, or drop --no-shuffle-seats."
        )
    return seating


def obstacle_to_watching(args: Args, seating: Seating) -> str:
    """Why a learner cannot train on its opponents' moves, if it cannot."""
    if not seating.num_players or args.fixed_opponent_prob == 1:
        return "no snapshots play"
    if args.opponent_actions != "argmax" or args.hidden_information or not seating.spec.layout.discrete:
        return "it takes opponents that make single choices by their argmax"
    if args.memory or args.central_critic:
        return "opponents have memories of their own, and no central critic"
    return "" if args.shuffle_seats else "a learner never has its opponents' seats"


def without_effect(args: Args, seating: Seating) -> dict[str, str]:
    """The settings that this run will not use, and why. Later lines override earlier ones."""
    unused = {} if args.memory else dict.fromkeys(["memory_units", "forecast_coef"], "there is no --memory")
    if args.network and not (args.memory or args.central_critic):
        unused |= dict.fromkeys(["width", "depth"], "--network has its own size")
    if args.memory:
        unused["compile"] = "a memory is not compiled"
    if args.memory and not marked_entries(seating.spec.layout):
        unused["forecast_coef"] = "the observation is too large to foretell"
    if obstacle := obstacle_to_watching(args, seating):
        unused["learn_from_opponents"] = obstacle
    if args.curriculum != "pfsp":
        unused["pfsp_power"] = "--curriculum is not pfsp"
    if args.hidden_information and not args.fixed_opponents:
        unused["opponent_actions"] = "with --hidden-information, snapshots always sample"
    if args.fixed_opponent_prob == 1:
        unused |= dict.fromkeys(["selfplay_recent_prob", "curriculum", "pfsp_power"], "no snapshots play")
    if not seating.num_players:
        names = "selfplay_recent_prob opponent_actions curriculum pfsp_power num_opponents"
        names += " fixed_opponents fixed_opponent_prob"
        unused |= dict.fromkeys(names.split(), "every agent learns and there are no players")
    return unused


def complete(args: Args, game: GameSpec, stated: set[str]) -> dict[str, str]:
    """Fill in what is automatic, and check the whole. Returns the settings that have no effect, and why."""
    if args.hidden_information and "policy_sharing" not in stated:
        args.policy_sharing = "none" if args.fixed_opponents else "all"
    fill(args, dict(fixed_opponent_prob=0.25 if args.fixed_opponents else 0.0))
    if args.ent_coef is not AUTO:  # a weight that the user chose does not fade
        fill(args, dict(final_ent_coef=args.ent_coef))
    seating = make_seating(args, game)
    chosen = recipe(game, seating.learning_share, args.hidden_information)
    if args.memory:
        chosen |= memory_recipe(game, chosen, args.hidden_information)
    if args.optimizer == "adam":  # the recipe's steps are Muon's
        chosen["learning_rate"] = min(chosen["learning_rate"], 2e-3)
    if obstacle_to_watching(args, seating):
        args.learn_from_opponents = False
    scale = 16 if game.fast and args.device.startswith("cuda") else 1  # a GPU idles on a CPU's batches
    budget = args.limit_by_default(round(scale * chosen.pop("timesteps")))
    is_long = budget >= 0.5 and not args.total_iterations
    if is_long and args.size_population == 1 and args.learn_from_opponents is not False:
        chosen |= long_run_recipe(game, chosen)
    chosen["num_envs"] *= scale
    minibatch = scale * chosen.pop("minibatch")  # of the learner's own decisions; any of its opponents' come on top
    fill(args, chosen | network_recipe(game, budget * scale))
    # Values that a lone learner takes from its own snapshots go stale within a few updates.
    fill(args, dict(iterations_per_reload=2 if args.learn_from_opponents and args.size_population == 1 else 8))
    decisions = int(args.num_envs * args.num_steps * seating.learning_share)
    fill(args, dict(final_ent_coef=args.ent_coef, num_minibatches=max(round(decisions / minibatch), 1)))

    args.fixed_opponents = checked_players(args.fixed_opponents, game, args.network)
    if decisions < 2 * args.num_minibatches:
        raise UserError(
            f"A rollout gives a learner about {decisions} decisions, too few for {args.num_minibatches} minibatches. "
            "Raise --num-envs or --num-steps, or lower --num-minibatches."
        )
    if args.fixed_opponent_prob and not args.fixed_opponents:
        raise UserError("--fixed-opponent-prob needs --fixed-opponents: a snapshot, a run, random, bot or a function.")
    if args.central_critic:
        require_room(3 * decisions * find_overview(game).bytes, "--central-critic's inputs (--num-envs, --num-steps)")
    if args.curriculum != "uniform" and seating.num_players and not game.competitive:
        raise UserError(
            f"--curriculum weighs wins, but {game.env_id} is not competitive. Drop it, or see --competitive."
        )
    if args.memory and not marked_entries(game.layout):
        args.forecast_coef = 0.0
    return without_effect(args, seating)


def design_of(args: Args) -> Design:
    memory = args.memory_units if args.memory else 0
    # A policy that learnt without search is too sure of itself to guide one: the moves that it dismisses go untried.
    return Design(args.width, args.depth, args.network, args.hidden_information, memory=memory, prior_temperature=2.5)


def make_member(args: Args, run: Run, seating: Seating, policy: int, index: int) -> Member:
    """`agent(obs, masks, seats)` gives a distribution over the legal actions, and values."""
    design = replace(design_of(args), seats=seating.trained_seats(policy))
    # The network is residual layers, behind shared filters if there is a grid. If the game plays the same flipped
    # or turned, each weight is tied to its images, so that a position teaches all its forms.
    agent = Agent(run.spec, design, args.network, tie_mirror_images=True)
    if args.central_critic:  # a network of its own, so nothing that it sees can reach the policy
        beside = run.spec.layout.vector_size + agent.memory_size
        agent.onlooker = Onlooker(run.spec, run.overview, args.width, max(args.depth, 1), beside=beside)
    if args.memory and args.forecast_coef:
        agent.forecast = Forecast(run.spec.layout, args.width)
    run.setup.apply_init_from(agent)
    agent.precision, agent.compiles = args.precision, args.compile
    agent.to(args.device).eval()  # dropout and batch statistics would make the first PPO ratio differ from 1
    # A run of minutes is short of updates, not of data, and Muon bears far larger steps than Adam. Its steps do not
    # shrink with the gradient, so its matrices decay.
    optimizer = make_optimizer(agent, args.optimizer, args.learning_rate, args.momentum, weight_decay=0.1)
    # Its score against each snapshot, in which a game counts half after 200 more. No priority falls below the floor.
    scores = PrioritizedFictitiousSelfPlay(weighting=partial(priority, args), floor=0.01, half_life=200, seed=run.rng)
    average = copy.deepcopy(agent).requires_grad_(False) if args.hidden_information else None
    return Member(policy, index, agent, optimizer, scores, average)


def open_table(args: Args, run: Run, host: Host, seating: Seating) -> Table:
    """A member's own batch of games, each of which restarts when it ends."""
    games = host.open(host.capacity)
    if args.central_critic:
        games.oversee(run.overview)
    # Each episode opens with 0 to `opening_moves` random moves, drawn again if they end it. They are not trained on.
    games.reset(game_seeds(games.size, run.new_seed()), opening=(0, args.opening_moves))
    return Table(games, seating, np.random.default_rng(run.new_seed()), max_live=3 * args.num_opponents)


def priority(args: Args, score: np.ndarray) -> np.ndarray:
    """A curriculum's weights: for those that the learner loses to, or for those that it is level with."""
    return score * (1 - score) if args.curriculum == "pfsp-variance" else (1 - score) ** args.pfsp_power


def draw_opponent(
    args: Args, pool: SnapshotPool, rng: np.random.Generator, learner: Member, policies: Sequence[int]
) -> Draw:
    """The opponent rule: what one player loads, given the learning policies that it may choose from."""
    if rng.random() < args.fixed_opponent_prob:
        return Draw("fixed", args.fixed_opponents[rng.integers(len(args.fixed_opponents))])
    history = pool.history(int(rng.choice(policies)), int(rng.integers(args.size_population)))  # oldest first
    if rng.random() < args.selfplay_recent_prob:
        return Draw("recent", history[-1])
    if args.curriculum == "uniform":
        return Draw("historical", history[rng.integers(len(history))])
    everyone = [snapshot for snapshot in pool.ids() if snapshot.policy in policies]
    return Draw("historical", learner.curriculum.sample(1, among=everyone)[0])  # in proportion to `priority`


def save_to_pool(run: Run, population: Population, members: list[Member]) -> None:
    """Weights that have changed join the pool, with their scaling. `member.player` is the agent, or its average.

    The pool is on disk, behind a cache. Beyond --max-snapshots it thins a member's history evenly.
    """
    for member in filter(population.is_unsaved, members):
        run.pool.add(SnapshotId(member.policy, member.index, run.iteration), member.player.snapshot(**run.origin))


def draw_from_pool(args: Args, run: Run, population: Population, learner: Member) -> Drawn:
    """Choose opponents and read their snapshots. Of several processes, the first has the pool and tells the rest."""
    drawn: Drawn = {policies: [] for policies in population.seating.pools()}
    for policies, opponents in drawn.items():
        while run.leads and len(opponents) < args.num_opponents:
            draw = draw_opponent(args, run.pool, run.rng, learner, policies)
            if not isinstance(draw.source, SnapshotId):
                opponents.append((draw, None))
            elif snapshot := run.pool.get(draw.source):
                opponents.append((draw, snapshot))
            else:  # its file is damaged, and it has left the pool
                population.fill_pool()
    return ranks.share(drawn)


class SnapshotPlayer(NetworkPlayer):
    """An opponent: a frozen copy of a member's network, holding a snapshot's weights."""

    def __init__(self, args: Args, member: Member, snapshot: Snapshot) -> None:
        self.agent = copy.deepcopy(member.agent).requires_grad_(False)
        self.agent.load_state_dict(snapshot["weights"])
        self.policy = member.policy
        self.deterministic = args.opponent_actions == "argmax" and not args.hidden_information  # argmax cannot bluff

    def act(self, games: Games, where: Where) -> np.ndarray:
        distribution, self.values = self.agent.take_turn(games, where)  # any memory is its own, for each game and seat
        if not self.deterministic:
            return distribution.sample().cpu().numpy()
        best = DeterministicCategorical(logits=distribution.logits, validate_args=False).sample()  # the argmax
        return distribution.with_means(best).cpu().numpy()  # continuous actions, if there are any, take their means


def seat_opponents(
    args: Args, table: Table, learners: list[Member], drawn: Drawn, fixed: dict[Any, Player]
) -> list[Draw]:
    """Each new game picks one of these opponents for each player, and deals the seats. One under way keeps its own."""
    # Each live opponent costs a forward pass. If old games leave no room for any, the last one drawn plays on.
    room = table.room()
    for policies, opponents in drawn.items():
        players: list[tuple[Draw, Player]] = []
        for draw, snapshot in opponents[:room]:
            if snapshot and isinstance(draw.source, SnapshotId):
                players.append((draw, SnapshotPlayer(args, learners[draw.source.policy], snapshot)))
            else:
                players.append((draw, fixed[draw.source]))
        table.offer(policies, players)
    table.seat_learners([member.index for member in learners])
    return [draw for opponents in drawn.values() for draw, _ in opponents[:room]]


def central_values(agent: Agent, overviews: Tensor, obs: Tensor, seats: Tensor, memories: Tensor | None) -> Tensor:
    """From the whole game, and from what the seat itself knows, since that decides how it will play on."""
    own = [agent.own_vector(obs)] if memories is None else [agent.own_vector(obs), memories]
    return agent.in_returns(agent.onlooker(overviews, seats, *own)[1])


@torch.inference_mode()
def play_rollout(args: Args, table: Table, learners: list[Member]) -> Rollout:
    """Step every game `num_steps` times. In each step one seat may act, or all, or any that are alive."""
    games = table.games
    # All zeros, but for step 0: the decisions left open last time, as they were recorded, and their rewards so far.
    rollout = Rollout(args.num_steps, games, table.carried)
    for step in range(1, args.num_steps + 1):
        for member in learners:
            where = table.turn_of(member.policy)  # (games, seats)
            if len(where[0]):
                obs, masks, seats = member.agent.tensors(games.obs[where], games.mask[where], where[1])
                memories = member.agent.recall(games, where)  # None without --memory; zeros as an episode starts
                distribution, values, next_memories = member.agent.step(obs, masks, seats, memories)
                member.agent.remember(games, where, next_memories)
                overviews: Any = None
                if args.central_critic:
                    (overviews,) = member.agent.tensors(games.overviews[where[0]])
                    values = central_values(member.agent, overviews, obs, seats, memories)
                actions = distribution.sample()
                # Whatever is recorded here is in the minibatch under the same name.
                columns: dict[str, Any] = dict(obs=obs, masks=masks, seats=seats, actions=actions, values=values)
                columns |= dict(logprobs=distribution.log_prob(actions), memories=memories, overviews=overviews)
                columns["watched"] = np.zeros(len(seats), bool) if args.learn_from_opponents else None
                rollout.record(step, where, member, **columns)
                games.actions[where] = actions.cpu().numpy()
        for player, where in table.players_to_move():
            games.actions[where] = player.act(games, where)
            if args.learn_from_opponents and isinstance(player, SnapshotPlayer):
                # Or half of all moves would teach nothing. The snapshot's own values save a second forward pass.
                obs, masks, seats = player.agent.tensors(games.obs[where], games.mask[where], where[1])
                columns = dict(obs=obs, masks=masks, seats=seats, actions=games.actions[where], values=player.values)
                columns |= dict(logprobs=torch.zeros_like(player.values), watched=np.ones(len(seats), bool))
                rollout.record(step, where, learners[player.policy], **columns)

        # A step may pay or end any seat, whoever moved: a winning move in Connect Four pays 1, and the loser -1.
        games.step()  # a finished game restarts at once, but its rewards and end flags stay until the next step
        rollout.rewards[step] = games.rewards.clip(-1, 1) if args.clip_rewards else games.rewards
        rollout.ended[step] = games.terminated | games.truncated

        # A time limit is not the end of the world: the seat is owed the value of its last observation.
        for member in learners:
            where = table.cut_short(member.policy, with_players=bool(args.learn_from_opponents))
            if len(where[0]):
                obs, masks, seats = member.agent.tensors(games.final_obs[where], games.mask[where], where[1])
                memories = member.agent.recall(games, where, final=True)
                if args.central_critic:
                    (overviews,) = member.agent.tensors(games.final_overviews[where[0]])
                    values = central_values(member.agent, overviews, obs, seats, memories)
                else:
                    _, values, _ = member.agent.step(obs, masks, seats, memories)
                rollout.end_values[step][where] = values.cpu().numpy()
        table.deal_finished_games()
    return rollout


def estimate_advantages(rollout: Rollout, gamma: float, gae_lambda: float) -> tuple[np.ndarray, np.ndarray]:
    """GAE along each seat's own decisions. Returns the advantages, and which decisions are closed: [step, game, seat].

    A transition runs from one decision to the same seat's next, or to its end, and collects every reward paid in
    between. So the loser's reward (-1 in Connect Four), which the game pays on the winner's move, goes undiscounted to
    the loser's own last move. A decision whose transition has not ended is open: it lends its value to the one before,
    and is trained on after the next rollout.
    """
    advantages, closed = np.zeros_like(rollout.values), np.zeros_like(rollout.decided)
    reward = next_value = next_advantage = np.zeros_like(rollout.values[0])  # [game, seat]; never changed in place
    has_next = np.zeros_like(rollout.decided[0])
    for step in reversed(range(len(rollout.values))):
        ended, decided = rollout.ended[step], rollout.decided[step]
        # Whatever follows an ending belongs to another episode.
        reward = np.where(ended, 0, reward) + rollout.rewards[step]
        next_value = np.where(ended, rollout.end_values[step], next_value)
        next_advantage = np.where(ended, 0, next_advantage)
        has_next = has_next | ended

        closed[step] = decided & has_next
        delta = reward + gamma * next_value - rollout.values[step]
        advantages[step] = np.where(closed[step], delta + gamma * gae_lambda * next_advantage, 0)

        # This decision is the "next" of the seat's previous one.
        reward = np.where(decided, 0, reward)
        next_value = np.where(decided, rollout.values[step], next_value)
        next_advantage = np.where(decided, advantages[step], next_advantage)
        has_next = has_next | decided
    return advantages, closed


def forecast_loss(agent: Agent, features: Tensor, mb: Batch) -> Tensor:
    """To foretell what a move will show, a seat must remember what it has seen. Rewards alone teach that slowly."""
    has_next = mb.tracks.diff() == 0
    logits, shown = agent.forecast(features[:-1], mb.actions[:-1]), agent.forecast.flags(mb.obs[1:])
    errors = nn.functional.binary_cross_entropy_with_logits(logits, shown, reduction="none")[has_next]
    return errors.sum() / max(errors.numel(), 1)


def ppo_loss(args: Args, agent: Agent, mb: Batch, ent_coef: float) -> tuple[Tensor, dict[str, Tensor]]:
    """The clipped surrogate, the value error and the entropy bonus, and the figures to log."""
    if args.memory:  # through time, along each seat's own decisions, from the memory that it had at the first
        distribution, values, features = agent.unroll(mb.obs, mb.masks, mb.seats, mb.memories, mb.tracks)
    else:  # through a random symmetry, if the network could not have them built in
        distribution, values = agent.turned(mb.obs, mb.masks, mb.seats)
    if args.central_critic:  # the policy's own value still learns, for players and for search
        memories = mb.memories if args.memory else None
        values = torch.stack([values, central_values(agent, mb.overviews, mb.obs, mb.seats, memories)])
    logratio = distribution.log_prob(mb.actions) - mb.logprobs
    ratio = logratio.exp()
    clipped = ratio.clamp(1 - args.clip_coef, 1 + args.clip_coef)
    weights = torch.ones_like(ratio)
    if args.learn_from_opponents:
        # An argmax opponent made its move with certainty, so the ratio is the learner's own probability of that move.
        # It starts far from 1 and is not clipped, and the position counts for that much.
        clipped = torch.where(mb.watched, ratio, clipped)
        weights = torch.where(mb.watched, ratio.detach(), weights)
    total = weights.mean().clamp_min(1e-8)
    pg_loss = -torch.min(mb.advantages * ratio, mb.advantages * clipped).mean() / total
    # In units of the returns' spread, so that the size of a game's rewards does not matter.
    v_loss = 0.5 * ((values - mb.returns) / (agent.value_scale.std + 1e-12)).square().mean()
    entropy = (weights * distribution.entropy()).mean() / total
    loss = pg_loss + args.vf_coef * v_loss - ent_coef * entropy
    if args.memory and args.forecast_coef:
        loss = loss + args.forecast_coef * forecast_loss(agent, features, mb)

    with torch.no_grad():
        own = ~mb.watched if args.learn_from_opponents else torch.ones_like(ratio, dtype=torch.bool)
        moves = own.sum().clamp_min(1)
        figures = {
            "policy_loss": pg_loss.detach(),
            "value_loss": v_loss.detach(),
            "entropy": entropy.detach(),
            "old_approx_kl": -(own * logratio).sum() / moves,
            "approx_kl": (own * (ratio - 1 - logratio)).sum() / moves,
            "clipfrac": (ratio != clipped).sum() / moves,
        }
    return loss, figures


def take_step(args: Args, agent: Agent, optimizer: Any, mb: Batch, ent_coef: float) -> dict[str, Tensor]:
    """Nothing here reads a number back, so a GPU never waits."""
    loss, figures = ppo_loss(args, agent, mb, ent_coef)
    optimizer.zero_grad()
    loss.backward()
    PEERS.average_gradients(agent.parameters(), len(mb))
    nn.utils.clip_grad_norm_(agent.parameters(), args.max_grad_norm)
    optimizer.step()
    return figures


def update(args: Args, member: Member, batch: Batch, learning_rate: float, ent_coef: float) -> dict[str, float]:
    """A few epochs of minibatch steps. Returns the last one's figures."""
    agent, optimizer = member.agent, member.optimizer
    count, mean, variance = PEERS.moments(batch.advantages)
    if count < 2:
        member.experience.append(batch)  # too little to compare; it waits for more
        return {}
    _, return_mean, return_variance = PEERS.moments(batch.returns)
    agent.value_scale.update(count, return_mean, return_variance)  # the value head learns standardised returns
    if args.norm_adv:
        batch.advantages = (batch.advantages - mean) / (variance.sqrt() + 1e-12)
    for group in optimizer.param_groups:
        group["lr"] = learning_rate

    num_minibatches = min(args.num_minibatches, int(count))
    for _ in range(args.update_epochs):
        b_inds = batch.shuffled_tracks() if args.memory else torch.randperm(len(batch), device=agent.device)
        for mb_inds in b_inds.tensor_split(num_minibatches):
            figures = take_step(args, agent, optimizer, batch[mb_inds], ent_coef)

    # Only now, so that the update saw observations scaled as the rollout did.
    agent.track_observations(batch.obs, PEERS.moments)
    if args.central_critic:
        agent.onlooker.track(batch.overviews, batch.seats, PEERS.moments)
    if member.average:
        # Mixed strategies circle their equilibrium instead of settling on it, so snapshots take a running average.
        member.average.move_towards(agent, 5 / (member.iterations + 5))
    figures["explained_variance"] = 1 - variance / (return_variance + 1e-24)
    return {name: figure.item() for name, figure in figures.items()}


def train_one_iteration(args: Args, run: Run, table: Table, learners: list[Member]) -> None:
    """Play, give each closed decision to the member that made it, and learn. Learners share no weights or data."""
    rollout = play_rollout(args, table, learners)
    advantages, closed = estimate_advantages(rollout, args.gamma, args.gae_lambda)
    table.carried = rollout.hand_out(advantages, closed, returns=advantages + rollout.values)

    for member in learners:
        learning_rate = args.learning_rate * (1 - run.progress if args.anneal_lr else 1)  # 0 to 1, by the nearest limit
        ent_coef = args.ent_coef + (args.final_ent_coef - args.ent_coef) * run.progress
        for name, figure in update(args, member, member.take_experience(), learning_rate, ent_coef).items():
            run.log(f"losses/{name}", figure)
        run.log("charts/learning_rate", learning_rate)


def keep_score(table: Table, learners: list[Member], scoreboard: Scoreboard) -> None:
    """Finished games go to TensorBoard, and to each learner's curriculum."""
    for member, results in zip(learners, table.take_results(), strict=False):
        scoreboard.log_results(member, results)
        for draw, payoffs in results.payoffs.items():  # wins, or where stakes vary, what was won
            if isinstance(draw.source, SnapshotId):
                member.curriculum.update_payoff(draw.source, payoffs)


def introduce(args: Args, run: Run, seating: Seating) -> None:
    game = run.spec
    run.say("\n".join(seating.explain()))
    if args.learn_from_opponents:
        run.say("Learners train on the snapshots' moves too. [--no-learn-from-opponents]")
    if args.fixed_opponents and not args.fixed_opponent_prob:
        run.say(
            "With --fixed-opponent-prob 0, the --fixed-opponents only measure the run, and are never trained against."
        )
    if args.central_critic:
        run.say(f"The central critic sees {run.overview.meaning}.")
    if seating.has_frozen_partners:
        better = "team" if any(game.teams) else "all"
        run.say(f"Hint: a learner's partners are frozen snapshots. --policy-sharing {better} trains them together.")
    if game.turn_based and game.competitive and not (game.perfect_information or args.hidden_information):
        run.say("Hint: if this game hides cards or moves, try --hidden-information; argmax play cannot bluff.")


def advise(run: Run, seating: Seating) -> None:
    sharing = (
        f"--policy-sharing all, which learns from every seat's moves, not from {seating.learning_share:.0%} of them"
    )
    unshared = (
        run.spec.turn_based and seating.num_players and not (run.args.fixed_opponents or run.args.learn_from_opponents)
    )
    run.advise(sharing if unshared else "", run.args.memory)


def train(args: Args, run: Run) -> None:
    seating = make_seating(args, run.spec)
    introduce(args, run, seating)
    host = run.host(ranks.own_games(args.num_envs))
    population = Population(run, seating, partial(make_member, args, run, seating), args.size_population)
    tables = Tables(run.pool, partial(open_table, args, run, host, seating))
    scoreboard, standings = Scoreboard(run), Standings(population, host, args.fixed_opponents)  # these only watch
    # A fixed opponent that was trained to mix its moves samples them in any case.
    load = partial(load_player, sample=args.opponent_actions == "sample", device=args.device)
    fixed = {name: load(name, run.spec, args.network, seed=run.new_seed()) for name in args.fixed_opponents}

    # Every process runs this loop. Either all train the same learners, or each has a line-up of its own.
    while run.continues():
        reloading = run.iteration // population.abreast % args.iterations_per_reload == 0
        if reloading:
            save_to_pool(run, population, [member for line_up in population.line_ups for member in line_up])
            population.take_turns()  # each learner takes up its next member, in shuffled rounds
        learners = population.learners
        table = tables[learners[0].index]
        if reloading or not table.started:  # a resumed run keeps its learners, but its games are new
            for line_up in population.line_ups:
                drawn = draw_from_pool(args, run, population, line_up[0])
                if line_up == learners:
                    scoreboard.log_draws(seat_opponents(args, table, learners, drawn, fixed))

        train_one_iteration(args, run, table, learners)
        population.count_iteration(learners, args.num_envs * args.num_steps)
        keep_score(table, learners, scoreboard)
        run.advance(args.num_envs * args.num_steps)
        population.gather_learners(args.num_envs * args.num_steps)
        standings.rate()
    standings.conclude()
    advise(run, seating)


@exits_cleanly
def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__file__, Args, complete, "ppo_selfplay", design_of, members=lambda args: args.size_population)
    setup = configure(script, argv, __doc__)
    with Run(setup) as run:
        train(setup.args, run)


if __name__ == "__main__":
    main()
