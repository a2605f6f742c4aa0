"""Population-based training: PPO self-play whose members compete for their weights and hyperparameters to live on.

In a generation every member trains against snapshots of the whole population. Cross-play then measures fitness, and
the worst members become mutated copies of the best. An optional league adds exploiters, which hunt for weaknesses.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from arena import ranks
from arena.agent import Agent, moments
from arena.args import CommonArgs
from arena.config import AUTO
from arena.defaults import pbt_defaults
from arena.fitness import cross_play, score_against
from arena.generations import Generations
from arena.launch import configure
from arena.opponents import Opponents
from arena.population import Member, Population
from arena.rollout import Batch, Rollout
from arena.run import Run
from arena.table import Draw, Table
from arena_envs.errors import exits_cleanly
from arena_utils import SnapshotPool

# The hyperparameters that evolve, and each one's default range as multiples of its flag.
EVOLVING = {
    "learning_rate": (0.1, 3),
    "ent_coef": (0.1, 3),
    "clip_coef": (0.5, 2),
    "gae_lambda": (0.5, 2),
    "selfplay_recent_prob": (0.5, 2),
}
SHARES = ("gae_lambda", "selfplay_recent_prob")  # these lie from 0 to 1; the others are drawn on a log scale
LEAGUE_RESTART_PROB = 0.25


@dataclass
class Args(CommonArgs):
    # Self-play
    iterations_per_reload: int = AUTO
    """iterations that each member trains for in a generation"""
    num_learning_policies: int | Literal["all"] = 1
    """how many of the game's agents learn; the others only play"""
    selfplay_recent_prob: float = 0.8
    """how often a player loads a member's newest snapshot instead of one from its whole history"""
    size_population: int = 6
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

    # Selection. Where a range is given, starting values are drawn from it; otherwise they are the PPO flags' values.
    selection: bool = True
    """let the worst members copy the best; without it they only train side by side"""
    fitness_games: int = AUTO
    """games that each member plays to measure its fitness"""
    resample_prob: float = 0.1
    """how often a mutation draws a hyperparameter afresh instead of scaling it"""
    learning_rate_range: tuple[float, float] | None = None
    """by default from a tenth of --learning-rate to three times it"""
    ent_coef_range: tuple[float, float] | None = None
    """by default from a tenth of --ent-coef to three times it"""
    clip_coef_range: tuple[float, float] | None = None
    """by default from half of --clip-coef to twice it"""
    gae_lambda_range: tuple[float, float] | None = None
    """by default from half of --gae-lambda to 1"""
    selfplay_recent_prob_range: tuple[float, float] | None = None
    """by default from half of --selfplay-recent-prob to twice it, or 1"""

    # League
    num_main_exploiters: int = 0
    """further members that train only against the current main members"""
    num_league_exploiters: int = 0
    """further members that train by PFSP against everyone's history"""
    exploiter_target: float = 0.7
    """the score at which an exploiter has done its work"""
    exploiter_generations: int = 10
    """the generations after which it has run out of time"""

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


def role_of(args: Args, member: Member) -> str:
    if member.index < args.size_population:
        return "main"
    return "main exploiter" if member.index < args.size_population + args.num_main_exploiters else "league exploiter"


def draw_opponent(
    args: Args, pool: SnapshotPool, rng: np.random.Generator, learner: Member, policies: Sequence[int]
) -> Draw:
    """The opponent rule: what one player loads, given the learning policies that it may choose from."""
    role = role_of(args, learner)
    if role == "main" and rng.random() < args.fixed_opponent_prob:
        return Draw("fixed", args.fixed_opponents[rng.integers(len(args.fixed_opponents))])
    policy = int(rng.choice(policies))
    if role == "main exploiter":
        return Draw("recent", pool.history(policy, int(rng.integers(args.size_population)))[-1])

    # An exploiter is saved only when it has done its work, and until then it is nobody's opponent.
    everyone = [s for s in pool.ids() if s.policy in policies and (s.member < args.size_population or s.iteration)]
    if role == "main":
        history = pool.history(policy, int(rng.choice(sorted({snapshot.member for snapshot in everyone}))))
        if rng.random() < learner.notes["hyperparameters"]["selfplay_recent_prob"]:
            return Draw("recent", history[-1])
        if args.curriculum == "uniform":
            return Draw("historical", history[rng.integers(len(history))])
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
    """A few epochs of minibatch steps."""
    agent, optimizer = member.agent, member.optimizer
    count, mean, variance = moments(batch.advantages)
    if count < 2:
        member.experience.append(batch)  # too little to compare; it waits for more
        return {}
    _, return_mean, return_variance = moments(batch.returns)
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
            nn.utils.clip_grad_norm_(agent.parameters(), args.max_grad_norm, foreach=True)
            optimizer.step()

    # Only now, so that the update saw observations scaled as the rollout did.
    agent.track_observations(batch.obs)
    if member.average:
        # Mixed strategies circle their equilibrium instead of settling on it, so snapshots take a running average.
        member.average.move_towards(agent, 5 / (member.iterations + 5))
    figures["explained_variance"] = 1 - variance / (return_variance + 1e-24)
    return {name: figure.item() for name, figure in figures.items()}


def train_one_iteration(args: Args, run: Run, table: Table, learners: list[Member]) -> None:
    """Play, then let each learner learn with its own hyperparameters."""
    own = [replace(args, **member.notes["hyperparameters"]) for member in learners]
    rollout = play_rollout(args, table, learners)
    advantages = np.zeros_like(rollout.values)
    for member, settings in zip(learners, own, strict=True):
        estimate, closed = estimate_advantages(rollout, args.gamma, settings.gae_lambda)
        advantages = np.where(rollout.made_by(member.policy), estimate, advantages)
    table.carried = rollout.hand_out(advantages, closed)

    for member, settings in zip(learners, own, strict=True):
        # Annealing applies on top of the mutated values.
        learning_rate = settings.learning_rate * (1 - run.progress if args.anneal_lr else 1)
        fading = args.final_ent_coef / args.ent_coef - 1 if args.ent_coef else 0
        ent_coef = settings.ent_coef * (1 + fading * run.progress)
        for name, figure in update(settings, member, member.take_experience(), learning_rate, ent_coef).items():
            run.log(f"losses/{name}", figure)
        run.log("charts/learning_rate", learning_rate)


def range_of(args: Args, name: str) -> tuple[float, float]:
    low, high = getattr(args, f"{name}_range") or (getattr(args, name) * factor for factor in EVOLVING[name])
    return low, min(high, 1) if name in SHARES else high


def redraw(args: Args, name: str, rng: np.random.Generator) -> float:
    low, high = range_of(args, name)
    return rng.uniform(low, high) if name in SHARES or low == high else low * (high / low) ** rng.random()


def starting_values(args: Args, member: Member, rng: np.random.Generator) -> dict[str, float]:
    drawn = [name for name in EVOLVING if getattr(args, f"{name}_range") and role_of(args, member) == "main"]
    return {name: redraw(args, name, rng) if name in drawn else getattr(args, name) for name in EVOLVING}


def mutate(args: Args, values: dict[str, float], rng: np.random.Generator) -> dict[str, float]:
    """Multiply each value by 0.8 or 1.2, or now and then draw it afresh, within its range."""
    mutated = {}
    for name, value in values.items():
        value = redraw(args, name, rng) if rng.random() < args.resample_prob else value * rng.choice([0.8, 1.2])
        mutated[name] = float(np.clip(value, *range_of(args, name)))
    return mutated


def select(args: Args, generations: Generations, fitness: np.ndarray, rng: np.random.Generator) -> None:
    """Within each policy, the bottom fifth become mutated copies of members of the top fifth."""
    population = generations.population
    fifth = max(args.size_population // 5, 1)
    for members, scores in zip(population.members, fitness, strict=True):
        if not args.selection or args.size_population < 2 or np.isnan(scores).any():
            continue
        order = np.lexsort([rng.random(len(scores)), scores]).tolist()  # worst first; chance settles ties
        for index in order[:fifth]:
            child, parent = members[index], members[order[-1 - rng.integers(fifth)]]
            population.overwrite(child, parent)
            inherited = parent.notes["hyperparameters"]
            child.notes["hyperparameters"] = mutate(args, inherited, rng)
            results = {"fitness": float(scores[index]), "parent_fitness": float(scores[parent.index])}
            before = {f"parent_{name}": value for name, value in inherited.items()}
            generations.note("copy", child, parent=parent.index, **results, **before)


def review_exploiters(args: Args, generations: Generations, rng: np.random.Generator) -> None:
    """An exploiter that reaches its target, or runs out of time, is saved for others to meet, and may restart."""
    population, run = generations.population, generations.run
    mains, exploiters = population.members[0][: args.size_population], population.members[0][args.size_population :]
    for member in exploiters:
        hunts_mains = role_of(args, member) == "main exploiter"
        score = 0.0
        if run.leads:
            rivals = (
                [main.player for main in mains] if hunts_mains else population.sample_history(6) or [mains[0].player]
            )
            score = score_against(population, member.player, rivals, args.fitness_games, generations.number)
        score = ranks.share(score)
        run.log(f"exploiter_score/{member.name}", score)
        age = generations.number + 1 - member.notes.get("began", 0)
        if score >= args.exploiter_target or age >= args.exploiter_generations:
            population.snapshot(member)
            member.notes["began"] = generations.number + 1
            if hunts_mains or rng.random() < LEAGUE_RESTART_PROB:
                population.overwrite(member, population.new_member(0, member.index, generations.number + 1))
                generations.note("restart", member, fitness=score)


def train(args: Args, run: Run) -> None:
    exploiters = args.num_main_exploiters + args.num_league_exploiters
    population = Population(run, args.size_population, args.num_envs, helpers=exploiters)
    opponents, generations = Opponents(population), Generations(population)
    rng = np.random.default_rng(ranks.share(run.new_seed()))  # under torchrun, every rank makes the same choices
    for member in population.everyone:
        if "hyperparameters" not in member.notes:
            member.notes["hyperparameters"] = starting_values(args, member, rng)
            generations.note("start", member)

    while run.continues():
        # One iteration of the member whose turn it is; under torchrun, of one member on each rank.
        turns = generations.turns()
        for rank, learners in turns.items():
            if generations.starts(learners):
                rule = partial(draw_opponent, args, run.pool, run.rng, learners[0])
                opponents.reload(learners, rule, here=rank == ranks.rank())
        if learners := turns.get(ranks.rank(), []):
            table = population.table(learners[0].index)
            train_one_iteration(args, run, table, learners)
            opponents.record(table, learners)
        generations.finish_iteration(turns, args.num_envs * args.num_steps)

        # The end of a generation: measure, select, and save everyone for the next one to meet.
        if generations.complete:
            results = ranks.share(cross_play(population, args.fitness_games, run.new_seed()) if run.leads else None)
            assert results
            population.rate()
            review_exploiters(args, generations, rng)
            select(args, generations, results.fitness, rng)
            population.snapshot_all()
            generations.begin_next(results)
    population.conclude()


@exits_cleanly
def main(argv: Sequence[str] | None = None) -> None:
    setup = configure("ppo_pbt", Args, pbt_defaults, argv, __doc__)
    with Run(setup) as run:
        train(setup.args, run)


if __name__ == "__main__":
    main()
