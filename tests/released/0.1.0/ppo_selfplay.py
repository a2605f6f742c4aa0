"""PPO against a pool of past selves.

Some of a game's agents learn, and the others play snapshots of the learners. Every few iterations comes a reload: the
learners are saved to the pool, each takes up another member of its population, and the players draw new snapshots.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from arena import ranks
from arena.agent import Agent
from arena.args import CommonArgs
from arena.config import AUTO
from arena.defaults import ppo_defaults
from arena.launch import configure
from arena.opponents import Opponents
from arena.population import Member, Population
from arena.rollout import Batch, Rollout
from arena.run import Run
from arena.table import Draw, Table
from arena_envs.errors import exits_cleanly
from arena_utils import SnapshotPool


@dataclass
class Args(CommonArgs):
    # Self-play
    iterations_per_reload: int = AUTO
    """iterations between reloads, when learners are saved and swapped and players are drawn again"""
    num_learning_policies: int | Literal["all"] = 1
    """how many of the game's agents learn; the others only play"""
    selfplay_recent_prob: float = 0.8
    """how often a player loads a member's newest snapshot instead of one from its whole history"""
    size_population: int = 1
    """members of each learning policy, each with its own weights, optimiser and history"""
    opponent_actions: Literal["argmax", "sample"] = "argmax"
    """how players choose their actions"""
    policy_sharing: Literal["none", "team", "all"] = "none"
    """one agent for each seat, for each team, or for all seats (mirror self-play)"""
    shuffle_seats: bool = True
    """deal agents to seats at random in each episode"""
    curriculum: Literal["uniform", "pfsp", "pfsp-variance"] = "uniform"
    """how historical draws are weighed, by the learner's score x: evenly, by (1 - x)^p, or by x(1 - x)"""
    pfsp_power: float = 2
    """that p"""
    num_opponents: int = 3
    """draws that share the games after each reload"""
    fixed_opponents: tuple[str, ...] = ()
    """outside players to draw too: snapshots, runs, random, bot or file.py:function"""
    fixed_opponent_prob: float = AUTO
    """the share of draws that go to them; 0.25 if there are any"""
    hidden_information: bool = False
    """learn a mixed strategy, for games such as poker: mirror self-play, fading entropy and averaged weights"""

    # PPO
    learning_rate: float = AUTO
    """the optimiser's step size"""
    anneal_lr: bool = True
    """lower the learning rate in a straight line to 0"""
    optimizer: Literal["muon", "adam"] = "muon"
    """muon orthogonalises the steps of hidden matrices and uses Adam for the rest"""
    momentum: float = AUTO
    """the optimiser's momentum"""
    num_steps: int = AUTO
    """steps of each game in one rollout"""
    gamma: float = AUTO
    """the discount from one of a seat's decisions to its next"""
    gae_lambda: float = AUTO
    """the lambda of the advantage estimate"""
    num_minibatches: int = AUTO
    """minibatches in each epoch"""
    update_epochs: int = AUTO
    """passes over each rollout"""
    norm_adv: bool = True
    """standardise each rollout's advantages"""
    clip_coef: float = 0.2
    """how far the probability ratio may move from 1"""
    ent_coef: float = AUTO
    """the weight of the entropy bonus at the start"""
    final_ent_coef: float = AUTO
    """its weight at the end; it moves in a straight line"""
    vf_coef: float = AUTO
    """the weight of the value loss"""
    max_grad_norm: float = 0.5
    """the largest gradient norm"""
    clip_rewards: bool | None = None
    """learn from rewards clipped to -1 and 1; by default only for Atari"""


def draw_opponent(
    args: Args, pool: SnapshotPool, rng: np.random.Generator, learner: Member, policies: Sequence[int]
) -> Draw:
    """The opponent rule: what one player loads, given the learning policies that it may choose from."""
    if rng.random() < args.fixed_opponent_prob:
        return Draw("fixed", args.fixed_opponents[rng.integers(len(args.fixed_opponents))])
    history = pool.history(int(rng.choice(policies)), int(rng.integers(args.size_population)))
    if rng.random() < args.selfplay_recent_prob:
        return Draw("recent", history[-1])
    if args.curriculum == "uniform":
        return Draw("historical", history[rng.integers(len(history))])
    everyone = [snapshot for snapshot in pool.ids() if snapshot.policy in policies]
    return Draw("historical", learner.curriculum.sample(1, among=everyone)[0])


@torch.inference_mode()
def play_rollout(args: Args, table: Table, learners: list[Member]) -> Rollout:
    """Step every game `num_steps` times. In each step one seat may act, or all, or any that are alive."""
    games = table.games
    rollout = Rollout(args.num_steps, games, table.carried)  # step 0 holds decisions left open last time
    for step in range(1, args.num_steps + 1):
        for member in learners:
            where = table.turn_of(member.policy)  # (games, seats)
            if len(where[0]):
                obs, masks, seats = member.agent.tensors(games.obs[where], games.mask[where], where[1])
                distribution, values = member.agent(obs, masks, seats)
                actions = distribution.sample()
                logprobs = distribution.log_prob(actions)
                rollout.record(step, where, member, [obs, masks, seats, actions, logprobs], values)
                games.actions[where] = actions.cpu().numpy()
        for player, where in table.players_to_move():
            games.actions[where] = player.act(games, where)

        games.step()
        rollout.rewards[step] = games.rewards.clip(-1, 1) if args.clip_rewards else games.rewards
        rollout.ended[step] = games.terminated | games.truncated

        # A time limit is not the end of the world: the seat is owed the value of its last observation.
        for member in learners:
            where = table.cut_short(member.policy)
            if len(where[0]):
                _, values = member.agent.outputs(*member.agent.tensors(games.final_obs[where], where[1]))
                rollout.end_values[step][where] = values.cpu().numpy()
        table.deal_finished_games()
    return rollout


def estimate_advantages(rollout: Rollout, gamma: float, gae_lambda: float) -> tuple[np.ndarray, np.ndarray]:
    """GAE along each seat's own decisions. Returns the advantages, and which decisions are closed: [step, game, seat].

    A transition runs from one decision to the same seat's next, or to its end, and collects every reward paid in
    between. That is how a loser learns of a loss that came on the winner's move. A seat's last decision may still be
    open: it lends its value to the one before, and is trained on after the next rollout.
    """
    advantages, closed = np.zeros_like(rollout.values), np.zeros_like(rollout.decided)
    reward, next_value, next_advantage = np.zeros_like(rollout.values, shape=(3, *rollout.values.shape[1:]))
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


def ppo_loss(args: Args, agent: Agent, mb: Batch, ent_coef: float) -> tuple[Tensor, dict[str, Tensor]]:
    """The clipped surrogate, the value error and the entropy bonus, and the figures to log."""
    distribution, values = agent(mb.obs, mb.masks, mb.seats)  # the same masks as when acting
    logratio = distribution.log_prob(mb.actions) - mb.logprobs
    ratio = logratio.exp()
    clipped = ratio.clamp(1 - args.clip_coef, 1 + args.clip_coef)
    pg_loss = -torch.min(mb.advantages * ratio, mb.advantages * clipped).mean()
    # In units of the returns' spread, so that the size of a game's rewards does not matter.
    v_loss = 0.5 * ((values - mb.returns) / (agent.value_scale.std + 1e-12)).square().mean()
    entropy = distribution.entropy().mean()
    loss = pg_loss + args.vf_coef * v_loss - ent_coef * entropy

    with torch.no_grad():
        figures = {
            "policy_loss": pg_loss.detach(),
            "value_loss": v_loss.detach(),
            "entropy": entropy.detach(),
            "old_approx_kl": -logratio.mean(),
            "approx_kl": (ratio - 1 - logratio).mean(),
            "clipfrac": (ratio != clipped).float().mean(),
        }
    return loss, figures


def update(args: Args, member: Member, batch: Batch, learning_rate: float, ent_coef: float) -> dict[str, float]:
    """A few epochs of minibatch steps. Under torchrun, `ranks` makes statistics and gradients those of all ranks."""
    agent, optimizer = member.agent, member.optimizer
    count, mean, variance = ranks.moments(batch.advantages)
    if count < 2:
        member.experience.append(batch)  # too little to compare; it waits for more
        return {}
    _, return_mean, return_variance = ranks.moments(batch.returns)
    agent.value_scale.update(count, return_mean, return_variance)
    if args.norm_adv:
        batch.advantages = (batch.advantages - mean) / (variance.sqrt() + 1e-12)
    optimizer.param_groups[0]["lr"] = learning_rate

    num_minibatches = min(args.num_minibatches, int(count))
    for _ in range(args.update_epochs):
        b_inds = torch.randperm(len(batch), device=agent.device)
        for mb_inds in b_inds.tensor_split(num_minibatches):
            loss, figures = ppo_loss(args, agent, batch[mb_inds], ent_coef)
            optimizer.zero_grad()
            loss.backward()
            ranks.average_gradients(agent.parameters(), len(mb_inds))
            nn.utils.clip_grad_norm_(agent.parameters(), args.max_grad_norm, foreach=True)
            optimizer.step()

    # Only now, so that the update saw observations scaled as the rollout did.
    agent.track_observations(batch.obs, ranks.moments)
    if member.average:
        # Mixed strategies circle their equilibrium instead of settling on it, so snapshots take a running average.
        member.average.move_towards(agent, 5 / (member.iterations + 5))
    figures["explained_variance"] = 1 - variance / (return_variance + 1e-24)
    return {name: figure.item() for name, figure in figures.items()}


def train(args: Args, run: Run) -> None:
    num_games = len(range(ranks.rank(), args.num_envs, ranks.size()))  # all of them, unless under torchrun
    population = Population(run, args.size_population, num_games)
    opponents = Opponents(population)
    needs_players = True  # a run resumed between reloads keeps its learners, but its games are new

    while run.continues():
        # The reload: save the learners, take up other members, and draw new players.
        if run.iteration % args.iterations_per_reload == 0:
            for member in population.learners:
                population.snapshot(member)
            population.take_turns()
            needs_players = True
        learners = population.learners
        if needs_players:
            opponents.reload(learners, partial(draw_opponent, args, run.pool, run.rng, learners[0]))
            needs_players = False

        # Play, then give each closed decision to the member that made it.
        table = population.table(learners[0].index)
        rollout = play_rollout(args, table, learners)
        advantages, closed = estimate_advantages(rollout, args.gamma, args.gae_lambda)
        table.carried = rollout.hand_out(advantages, closed)

        # Learn. Learners share neither weights nor data.
        learning_rate = args.learning_rate * (1 - run.progress if args.anneal_lr else 1)
        ent_coef = args.ent_coef + (args.final_ent_coef - args.ent_coef) * run.progress
        for member in learners:
            for name, figure in update(args, member, member.take_experience(), learning_rate, ent_coef).items():
                run.log(f"losses/{name}", figure)
        run.log("charts/learning_rate", learning_rate)

        population.count_iteration(learners, args.num_envs * args.num_steps)
        opponents.record(table, learners)
        population.rate()
        run.advance(args.num_envs * args.num_steps)
    population.conclude()


@exits_cleanly
def main(argv: Sequence[str] | None = None) -> None:
    setup = configure("ppo_selfplay", Args, ppo_defaults, argv, __doc__)
    with Run(setup) as run:
        train(setup.args, run)


if __name__ == "__main__":
    main()
