"""PPO against a pool of past selves.

Some of a game's agents learn. The others only play: each is a frozen snapshot of a learner, and takes the argmax.
A learning policy is a population of members, each with its own weights and optimiser. They take turns to train, or
train side by side in copies of this script.

  Every few iterations, a reload:  save the learners to the pool, take up the next members, draw new opponents.
  Every iteration:                 play a rollout, estimate advantages along each seat's own decisions, update.

Beside CleanRL's ppo.py: a game has seats, so arrays are [step, game, seat] and not every seat acts at every step;
actions are masked; games open with random moves; opponents' moves teach too; and Muon steps the hidden layers.
Where a game calls for a mixed strategy, everyone samples instead, and a short game's snapshots are the run's average.
To try an idea, copy this file anywhere. docs/changing-the-algorithm.md explains each name that it imports.
"""

from arena import heed_signals

heed_signals(__file__)  # so that Ctrl-C is safe during the slow imports too

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from arena.checks import PPOScript
from arena.games import Games, GameSpec, Where
from arena.nn import Agent, Design, make_optimizer, network_size
from arena.run import AUTO, CommonArgs, Run, launch, ranks, setting, switch
from arena.train import (
    Batch,
    Draw,
    Member,
    Population,
    PrioritizedFictitiousSelfPlay,
    Rollout,
    SeatedGames,
    StrategyAverage,
    prove,
    share_of_tactics,
)
from arena_utils import DeterministicCategorical, Snapshot, SnapshotId


@dataclass
class Args(CommonArgs):
    # CommonArgs has the game, the limits, --num-envs, --opening-moves, the network's size, and saving and logging.
    # `recipe` chooses what is AUTO, and a resumed run cannot change what is fixed.

    # Self-play
    iterations_per_reload: int = setting(AUTO, at_least=1)
    """iterations between reloads, when learners are saved and swapped and players are drawn again"""
    num_learning_policies: int | Literal["all"] = setting(1, at_least=1, fixed=True, counts="policies")
    """how many of the game's agents learn; the others only play"""
    selfplay_recent_prob: float = setting(AUTO, between=(0, 1))
    """how often a player loads a member's newest snapshot instead of one from its whole history"""
    size_population: int = setting(1, at_least=1, at_most=10_000, fixed=True, counts="members")
    """members of each learning policy, each with its own weights, optimiser and history"""
    opponent_actions: Literal["argmax", "sample"] = AUTO
    """how players choose their actions; by default they sample only with --hidden-information"""
    policy_sharing: Literal["none", "team", "all"] = setting(AUTO, fixed=True)
    """one agent for each seat, for each team, or for all seats (mirror self-play); with one learner, by default team"""
    shuffle_seats: bool = setting(True, fixed=True)
    """deal agents to seats at random in each episode"""
    curriculum: Literal["uniform", "pfsp", "pfsp-variance", "nash"] = "uniform"
    """historical opponents' weights: even; (1 - x)^p or x(1 - x), of the learner's score x; or their Nash mixture"""
    pfsp_power: float = setting(2, at_least=0)
    """that p"""
    num_opponents: int = setting(3, at_least=1, at_most=1000, counts="opponents")
    """opponents that share the games after each reload"""
    fixed_opponents: tuple[str, ...] = ()
    """outside players to meet too: snapshots, runs, random, bot or file.py:function"""
    fixed_opponent_prob: float = setting(AUTO, between=(0, 1), follows="fixed_opponents")
    """their share of the opponents; 0.25 if there are any"""
    learn_from_opponents: bool | None = switch()
    """train on opponents' moves too: on snapshots' argmax moves, or where they sample, by playing the newest live"""
    hidden_information: bool | None = switch(fixed=True)
    """learn a mixed strategy, which samples its moves; by default where rivals hide things, or seats move at once"""
    average: Literal["none", "weights", "strategies"] = setting(AUTO, fixed=True)
    """what snapshots hold in place of the newest weights: a running mean of those, or the run's mean strategy"""
    anchor_coef: float = setting(AUTO, at_least=0)
    """the weight of a KL penalty towards that mean strategy, which damps the learner's circling"""

    # What the rules can teach
    proof_nodes: int = setting(AUTO, at_least=0, at_most=10**7)
    """in a compiled duel, search about so many nodes from each position for moves that surely win or lose"""
    proof_coef: float = setting(1.0, at_least=0)
    """the weight of a loss for preferring any move that is proven worse than another"""

    # Going on from a teacher
    handover: bool | None = switch(fixed=True)
    """warm the value first, and hold the policy near --init-from for a while; by default if that is from imitate.py"""
    warmup_iterations: int = setting(AUTO, at_least=0)
    """a member's first iterations, in which rewards move only its value and its steps grow; at most 8 by default"""
    teacher_coef: float = setting(0.3, at_least=0)
    """the weight of a KL penalty towards those first weights"""
    teacher_share: float = setting(0.3, above=0, at_most=1)
    """the share of the run over which it falls to 0"""

    # What the network is given
    memory: bool | None = switch(fixed=True)
    """remember what each seat has seen in this episode, by an LSTM; by default if its observation forgets"""
    memory_units: int = setting(AUTO, at_least=1, at_most=16_384, fixed=True)
    """the size of that LSTM"""
    forecast_coef: float = setting(AUTO, at_least=0, fixed=True)
    """the weight of a loss for foretelling the seat's next observation, which teaches the LSTM what to keep"""
    central_critic: bool | None = switch(fixed=True)
    """in training, judge positions from the game's state(), or every seat's observation; by default for a team"""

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
    par_return: float = setting(AUTO)
    """what values start at and are discounted towards; at 0, rivals whom the end costs would learn to put it off"""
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
    final_ent_coef: float = setting(AUTO, follows="ent_coef")
    """its weight at the end; it moves in a straight line. Below 0 it sharpens the policy."""
    floor_coef: float = setting(AUTO, at_least=0)
    """the weight, beside the entropy's, of a bonus that keeps every move being tried, however badly it has done"""
    vf_coef: float = setting(AUTO, at_least=0)
    """the weight of the value loss"""
    max_grad_norm: float = setting(0.5, above=0)
    """the largest gradient norm"""
    clip_rewards: bool | None = None
    """learn from rewards clipped to -1 and 1; by default only for Atari"""
    compile: bool = False
    """pass the update's network through torch.compile, which needs a C++ compiler; on a GPU, as CUDA graphs"""


# What AUTO becomes; `recipe`, at the end, adjusts these rows.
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


def make_member(args: Args, run: Run, design: Design, policy: int, index: int) -> Member:
    # The network is residual layers, behind shared filters if there is a grid, and around an LSTM with --memory. If the
    # game plays the same flipped or turned, each weight is tied to its images, so a position teaches all its forms.
    design.prior_temperature = 2.5  # a policy that learnt without search is too sure of itself to guide one
    agent = Agent(run.spec, design, args.network, tie_mirror_images=True)
    agent.value_scale.mean.fill_(args.par_return)
    if args.central_critic:
        agent.add_critic()
    if args.memory and args.forecast_coef:
        agent.add_forecast()
    agent.compiles = args.compile
    run.prepare(agent)
    average = None if args.average == "none" else agent.frozen_copy()
    parts: dict[str, Any] = {"teacher": agent.frozen_copy()} if args.handover else {}
    # A run of minutes is short of updates, not of data, and Muon bears far larger steps than Adam. Its steps do not
    # shrink with the gradient, so its matrices decay.
    decay = 0.1
    if average and args.average == "strategies":
        decay, parts["strategies"] = 0.0, StrategyAverage(average)  # a mixture must hold steady
        if run.spec.small_tree:  # only the average has to be a network
            agent.add_table()
    optimizer = make_optimizer(agent, args.optimizer, args.learning_rate, args.momentum, weight_decay=decay)
    # Its score against each snapshot, in which a game counts half after 200 more. No priority falls below the floor.
    scores = PrioritizedFictitiousSelfPlay(weighting=partial(priority, args), floor=0.01, half_life=200, seed=run.rng)
    return Member(policy, index, agent, optimizer, scores, average, parts=parts)


def priority(args: Args, score: np.ndarray) -> np.ndarray:
    """A curriculum's weights: for those that the learner loses to, or for those that it is level with."""
    return score * (1 - score) if args.curriculum == "pfsp-variance" else (1 - score) ** args.pfsp_power


def draw_opponent(args: Args, run: Run, learner: Member, policies: Sequence[int]) -> Draw:
    """The opponent rule: what one player loads, given the learning policies that it may choose from."""
    pool, rng = run.pool, run.rng
    if rng.random() < args.fixed_opponent_prob:
        return Draw("fixed", args.fixed_opponents[rng.integers(len(args.fixed_opponents))])
    history = pool.history(int(rng.choice(policies)), int(rng.integers(args.size_population)))  # oldest first
    if rng.random() < args.selfplay_recent_prob:
        # A learner that meets its own newest self, sampling, may as well play both sides, and learn from both.
        mirrors = args.opponent_actions == "sample" and bool(args.learn_from_opponents)
        return Draw("recent", history[-1], live=mirrors and history[-1][:2] == (learner.policy, learner.index))
    if args.curriculum == "uniform":
        return Draw("historical", history[rng.integers(len(history))])
    if args.curriculum == "nash":
        return Draw("historical", run.payoffs.sample(rng))  # its table of the pool grows as it is read
    everyone = [snapshot for snapshot in pool.ids() if snapshot.policy in policies]
    return Draw("historical", learner.curriculum.sample(1, among=everyone)[0])  # in proportion to `priority`


class SnapshotPlayer:
    """An opponent: a frozen copy of a member's network, holding a snapshot's weights."""

    def __init__(self, args: Args, member: Member, snapshot: Snapshot) -> None:
        self.agent, self.policy = member.agent.frozen_copy(snapshot["weights"]), member.policy
        self.deterministic = args.opponent_actions == "argmax"

    def act(self, games: Games, where: Where) -> np.ndarray:
        distribution, self.seen = self.agent.decide(games, where)
        if not self.deterministic:
            return distribution.sample().cpu().numpy()
        best = DeterministicCategorical(logits=distribution.logits, validate_args=False).sample()  # the argmax
        return distribution.with_means(best).cpu().numpy()  # continuous actions, if there are any, take their means


def with_proofs(seen: dict[str, Tensor], proofs: np.ndarray | None, where: Where) -> dict[str, Tensor]:
    """Add the `best` moves and the `proven` value. `proofs` is [game, action]: a sure win's or loss's return, or 0."""
    if proofs is None:
        return seen
    results = torch.as_tensor(proofs[where[0]]).to(seen["values"]).masked_fill(~seen["masks"], -2)
    proven = results.amax(1)
    best = seen["masks"] & (results.sign() == proven.sign()[:, None])
    return seen | dict(best=best, proven=proven, values=torch.where(proven == 0, seen["values"], proven))


@torch.inference_mode()
def play_rollout(args: Args, seated: SeatedGames, learners: list[Member]) -> Rollout:
    """Step every game `num_steps` times. In each step one seat may act, or all, or any that are alive."""
    games, watches = seated.games, bool(args.learn_from_opponents) and args.opponent_actions == "argmax"
    rollout = Rollout(args.num_steps, games, seated.carried)  # step 0 holds the decisions that were left open last time
    for step in range(1, args.num_steps + 1):
        proofs = prove(games, args.proof_nodes, args.gamma) if args.proof_nodes else None  # [game, action]
        for member, where in seated.to_move(learners):  # `where` is (games, seats)
            distribution, seen = member.agent.decide(games, where)  # obs, masks, seats, values, and any memories
            seen = with_proofs(seen, proofs, where)
            actions = distribution.sample()
            # Whatever is recorded here is in the minibatch under the same name.
            logprobs = distribution.log_prob(actions)
            rollout.record(step, where, member, **seen, actions=actions, logprobs=logprobs, watched=False)
            games.actions[where] = actions.cpu().numpy()
        for opponent, where in seated.opponents_to_move():
            games.actions[where] = moves = opponent.act(games, where)
            if watches and isinstance(opponent, SnapshotPlayer):
                # Or half of all moves would teach nothing. The snapshot's own values save a second forward pass.
                member, seen = learners[opponent.policy], with_proofs(opponent.seen, proofs, where)
                rollout.record(step, where, member, **seen, actions=moves, logprobs=0.0, watched=True)

        # A step may pay or end any seat, whoever moved: a winning move in Connect Four pays 1, and the loser -1.
        games.step()  # a finished game restarts at once, but its rewards and end flags stay until the next step
        rollout.rewards[step] = games.rewards.clip(-1, 1) if args.clip_rewards else games.rewards
        # This discounts towards par (usually 0), so that putting off a costly end gains nothing.
        rollout.rewards[step] += (1 - args.gamma) * args.par_return * rollout.decided[step]
        rollout.ended[step] = games.terminated | games.truncated
        # A time limit is not the end of the world: the seat is owed the value of its last observation.
        for member, where in seated.cut_short(learners, with_opponents=watches):
            _, seen = member.agent.decide(games, where, final=True)
            rollout.end_values[step][where] = seen["values"].cpu().numpy()
        seated.deal_finished_games()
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


def ppo_loss(
    args: Args, member: Member, mb: Batch, ent_coef: float, teacher_coef: float = 0
) -> tuple[Tensor, dict[str, Tensor]]:
    """The clipped surrogate, the value error and the entropy bonus, and the figures to log."""
    agent = member.agent
    distribution, values = agent.evaluate(mb)
    logratio = distribution.log_prob(mb.actions) - mb.logprobs
    ratio = logratio.exp()
    # A watched opponent made its move with certainty, so the ratio is the learner's own probability of that move.
    # It starts far from 1 and is not clipped, and the position counts for that much.
    clipped = torch.where(mb.watched, ratio, ratio.clamp(1 - args.clip_coef, 1 + args.clip_coef))
    weights = torch.where(mb.watched, ratio.detach(), 1)
    total = weights.mean().clamp_min(1e-8)
    pg_loss = -torch.min(mb.advantages * ratio, mb.advantages * clipped).mean() / total
    returns = torch.where(mb.proven == 0, mb.returns, mb.proven) if args.proof_nodes else mb.returns
    # In units of the returns' spread, so that the size of a game's rewards does not matter.
    v_loss = 0.5 * ((values - returns) / (agent.value_scale.std + 1e-12)).square().mean()
    entropy = (weights * distribution.entropy()).mean() / total
    loss = pg_loss + args.vf_coef * v_loss - ent_coef * entropy
    if args.handover and member.iterations < args.warmup_iterations:  # advantages mean little until the value fits
        loss = args.vf_coef * v_loss
    if teacher_coef:
        loss = loss + teacher_coef * member.parts["teacher"].evaluate(mb)[0].kl(distribution).mean()
    if args.proof_nodes:  # the rules judge every move at once, where the reward judges only the one that was played
        loss = loss - args.proof_coef * distribution.logits[:, 0].masked_fill(~mb.best, -1e9).logsumexp(1).mean()
    if args.floor_coef:  # KL(uniform || policy), less a constant
        loss = loss - args.floor_coef * max(ent_coef, 0) * distribution.mean_log_prob().mean()
    if args.average == "strategies":  # KL(mean strategy || policy), less a constant
        loss = loss - args.anchor_coef * (mb.mean_strategy * distribution.logits[:, 0]).sum(1).mean()
    if args.memory and args.forecast_coef:  # to foretell what a move will show, a seat must remember what it has seen
        loss = loss + args.forecast_coef * agent.forecast.loss(distribution.features, mb)

    figures = {"policy_loss": pg_loss, "value_loss": v_loss, "entropy": entropy}
    with torch.no_grad():
        own = ~mb.watched / (~mb.watched).sum().clamp_min(1)  # for a mean over the learner's own moves
        figures["old_approx_kl"] = -(own * logratio).sum()
        figures["approx_kl"] = (own * (ratio - 1 - logratio)).sum()
        figures["clipfrac"] = (own * (ratio != clipped)).sum()
    return loss, figures


def update(
    args: Args, member: Member, batch: Batch, learning_rate: float, ent_coef: float, teacher_coef: float = 0
) -> dict[str, float]:
    """A few epochs of minibatch steps. Returns the last one's figures. `ranks` are any processes that share it."""
    agent, optimizer = member.agent, member.optimizer
    count, mean, variance = ranks.moments(batch.advantages)
    if count < 2:
        member.experience.append(batch)  # too little to compare; it waits for more
        return {}
    _, return_mean, return_variance = ranks.moments(batch.returns)
    agent.value_scale.update(count, return_mean, return_variance)  # the value head learns standardised returns
    if args.norm_adv:
        batch.advantages = (batch.advantages - mean) / (variance.sqrt() + 1e-12)
    for group in optimizer.param_groups:
        group["lr"] = learning_rate

    for _ in range(args.update_epochs):
        for mb in batch.minibatches(min(args.num_minibatches, int(count))):
            loss, figures = ppo_loss(args, member, mb, ent_coef, teacher_coef)
            optimizer.zero_grad()
            loss.backward()
            ranks.average_gradients(agent.parameters(), len(mb))
            nn.utils.clip_grad_norm_(agent.parameters(), args.max_grad_norm)
            optimizer.step()

    agent.track_inputs(batch, ranks.moments)  # only now, so that the update saw observations scaled as the rollout did
    figures["explained_variance"] = 1 - variance / (return_variance + 1e-24)
    return {name: figure.item() for name, figure in figures.items()}


def average_strategies(member: Member, batch: Batch, progress: float) -> Tensor:
    """Mixed strategies circle their equilibrium, and their mean settles on it. Returns that mean at each decision."""
    strategies = member.parts["strategies"]
    means = strategies.add(member.agent, batch, weight=(member.iterations + 1) ** 2)  # later ones count for more
    strategies.fit(2, progress)  # `member.average`, a network
    return means


def train_one_iteration(args: Args, run: Run, seated: SeatedGames, learners: list[Member]) -> None:
    """Play, give each closed decision to the member that made it, and learn. Learners share no weights or data."""
    rollout = play_rollout(args, seated, learners)
    advantages, closed = estimate_advantages(rollout, args.gamma, args.gae_lambda)
    # Closed decisions join their makers' `experience`, and open ones are carried into the next rollout.
    seated.carried = rollout.hand_out(advantages, closed, returns=advantages + rollout.values)

    for member in learners:
        learning_rate = args.learning_rate * (1 - run.progress if args.anneal_lr else 1)  # 0 to 1, by the nearest limit
        ent_coef = args.ent_coef + (args.final_ent_coef - args.ent_coef) * run.progress
        teacher_coef = 0.0
        if args.handover:
            learning_rate *= min((member.iterations + 1) / (args.warmup_iterations + 1), 1)
            teacher_coef = args.teacher_coef * max(1 - run.progress / args.teacher_share, 0)
        batch = member.take_experience()
        if args.average == "strategies":
            batch.mean_strategy = average_strategies(member, batch, run.progress)
        for name, figure in update(args, member, batch, learning_rate, ent_coef, teacher_coef).items():
            run.log(f"losses/{name}", figure)
        run.log("charts/learning_rate", learning_rate)
        if member.average and args.average == "weights":
            member.average.move_towards(member.agent, 5 / (member.iterations + 5))


def train(args: Args, run: Run) -> None:
    population = Population(run, make_member, SnapshotPlayer)  # every member is in the pool from the start
    for turn in population.turns():  # members go in shuffled rounds, until the run's limit
        # The reload. The pool is on disk, behind a cache; `member.player` is the agent, or its average.
        for member in turn.unsaved:  # the last turn's learners
            run.pool.add(SnapshotId(member.policy, member.index, run.iteration), member.player.snapshot(**run.origin))
        for learner, policies in turn.vacancies():  # `num_opponents` places to fill; each new game picks one
            draw = draw_opponent(args, run, learner, policies)
            turn.fill(draw, run.pool.get(draw.source) if isinstance(draw.source, SnapshotId) else None)

        for seated in turn.iterations():  # `iterations_per_reload` of them, whose results go to `learner.curriculum`
            train_one_iteration(args, run, seated, turn.learners)


def recipe(args: Args, game: GameSpec) -> dict[str, Any]:
    """The game's rows of the tables, adjusted."""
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

    # The machine, and the run's length
    scale = 16 if game.fast and args.device.startswith("cuda") else 1  # a GPU idles on a CPU's batches
    budget = args.limit_by_default(round(scale * chosen.pop("timesteps")))  # in default runs
    chosen |= network_size(game, NETWORKS, budget * scale)
    taught = chosen["learn_from_opponents"] if args.learn_from_opponents is None else args.learn_from_opponents
    alone = taught and args.size_population == 1 and game.kind == "open duel"
    chosen["iterations_per_reload"] = 2 if alone else 8  # values that it takes from its own snapshots soon go stale
    is_long = budget >= 0.5 and not args.total_iterations
    if alone and is_long and game.compiled and length < 40:
        chosen |= dict(num_envs=2 * chosen["num_envs"], minibatch=2 * chosen["minibatch"])  # it has updates to spare
        chosen["depth"] = max(chosen["depth"], 2)
        chosen |= dict(ent_coef=round(0.72 * chosen["ent_coef"], 3), final_ent_coef=round(0.24 * chosen["ent_coef"], 3))
    # Proofs pay where tactics abound. Where only deep endgames are proven, the network cannot play as they assume.
    if args.proof_nodes != 0 and share_of_tactics(game) > 0.15:
        # It need not blunder to learn of them, and exact values are worth trusting.
        chosen |= dict(proof_nodes=600, ent_coef=0.1, final_ent_coef=0.02, gae_lambda=0.4)
    return chosen | dict(num_envs=scale * chosen["num_envs"], minibatch=scale * chosen["minibatch"])


def main(argv: Sequence[str] | None = None) -> None:
    launch(PPOScript(__file__, __doc__, Args, recipe), train, argv)


if __name__ == "__main__":
    main()
