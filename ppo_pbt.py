"""Population-based training: PPO self-play whose members compete for their weights and hyperparameters to live on.

Some of a game's agents learn. The others only play: each is a frozen snapshot of a learner, and takes the argmax.
A learning policy is a population of members, each with its own weights and optimiser, which take turns to train.

  In each generation:  every member draws opponents from the pool, and trains for a few iterations of PPO.
  At its end:          cross-play measures fitness, the worst become mutated copies of the best, and all are saved.

An optional league adds exploiters, which hunt for weaknesses. All else is as in ppo_selfplay.py, line for line.
To try an idea, copy this file anywhere. docs/changing-the-algorithm.md explains each name that it imports.
"""

from arena import heed_signals

heed_signals(__file__)  # so that Ctrl-C is safe during the slow imports too

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from arena.checks import PBTScript, pbt_recipe
from arena.games import Games, Where
from arena.nn import Agent, Design, make_optimizer
from arena.run import AUTO, CommonArgs, Run, launch, ranks, setting, switch, usual
from arena.train import (
    Batch,
    Coefs,
    Draw,
    ExtraArgs,
    Generations,
    Member,
    OpponentArgs,
    Population,
    Rollout,
    SeatedGames,
    curriculum_for,
    prepare_with_extras,
    prove,
)
from arena_utils import DeterministicCategorical, Snapshot, SnapshotId


@dataclass
class Args(CommonArgs, OpponentArgs, ExtraArgs):
    # `usual` shows ppo_selfplay.py's value in Connect Four.
    # Other games get theirs from `pbt_recipe`, unless you edit the one here. CommonArgs has the game and the run.

    # Self-play
    iterations_per_reload: int = setting(AUTO, at_least=1)
    """iterations that each member trains for in a generation"""
    num_learning_policies: int | Literal["all"] = setting(1, at_least=1, fixed=True, counts="policies")
    """how many of the game's agents learn; the others only play"""
    selfplay_recent_prob: float = usual(0.8, between=(0, 1))
    """how often an opponent loads a member's newest snapshot instead of one from its whole history"""
    sparring_prob: float = setting(0.3, between=(0, 1))
    """the most often that an opponent is a simple player who has found a blind spot; with none, it never is"""
    size_population: int = setting(6, at_least=1, at_most=10_000, fixed=True, counts="members")
    """members of each learning policy, each with its own weights, optimiser and history"""
    num_opponents: int = setting(3, at_least=1, at_most=1000, counts="opponents")
    """opponents that share the games after each reload"""
    opponent_actions: Literal["argmax", "sample"] = usual("argmax")
    """how opponents choose their actions; by default they sample only with --hidden-information"""
    learn_from_opponents: bool | None = switch()
    """train on opponents' moves too; on in the main job. Where opponents sample, the learner plays both sides."""
    proof_nodes: int = usual(600, at_least=0, at_most=10**7)
    """in a compiled game for two, search about so many nodes from each position for moves that surely win or lose"""
    proof_coef: float = setting(1.0, at_least=0)
    """the weight of a loss for preferring any move that is proven worse than another"""

    # Selection. Where a range is given, starting values are drawn from it; otherwise they are the PPO flags' values.
    selection: bool = True
    """let the worst members copy the best; without it they only train side by side"""
    fitness_games: int = setting(AUTO, at_least=1, at_most=10**6)
    """games that each member plays to measure its fitness"""
    resample_prob: float = setting(0.1, between=(0, 1))
    """how often a mutation draws a hyperparameter afresh instead of scaling it"""
    learning_rate_range: tuple[float, float] | None = setting(None, above=0)
    """by default from a tenth of --learning-rate to three times it"""
    ent_coef_range: tuple[float, float] | None = setting(None, above=0)
    """by default from a tenth of --ent-coef to three times it"""
    clip_coef_range: tuple[float, float] | None = setting(None, above=0)
    """by default from half of --clip-coef to twice it"""
    gae_lambda_range: tuple[float, float] | None = setting(None, between=(0, 1))
    """by default from half of --gae-lambda to 1"""
    selfplay_recent_prob_range: tuple[float, float] | None = setting(None, between=(0, 1))
    """by default from half of --selfplay-recent-prob to twice it, or 1"""

    # League
    num_main_exploiters: int = setting(0, at_least=0, at_most=1000, fixed=True, counts="more members")
    """further members that train only against the current main members"""
    num_league_exploiters: int = setting(0, at_least=0, at_most=1000, fixed=True, counts="more members")
    """further members that train by PFSP against everyone's history"""
    exploiter_target: float = setting(0.7, between=(0, 1))
    """the score at which an exploiter has done its work"""
    exploiter_generations: int = setting(10, at_least=1)
    """the generations after which it has run out of time"""

    # PPO
    optimizer: Literal["muon", "adam"] = setting("muon", fixed=True)
    """muon orthogonalises the steps of hidden matrices and uses Adam for the rest; it bears far larger steps"""
    learning_rate: float = usual(0.016, above=0)
    """the optimiser's step size"""
    anneal_lr: bool = True
    """lower the learning rate in a straight line to 0"""
    momentum: float = usual(0.9, at_least=0, below=1)
    """the optimiser's momentum"""
    weight_decay: float = usual(0.1, at_least=0, fixed=True)
    """of Muon's matrices, whose steps do not shrink with the gradient"""
    num_steps: int = usual(4, at_least=1, at_most=2**20, counts="steps")
    """steps of each game in one rollout"""
    gamma: float = usual(0.962, between=(0, 1))
    """the discount from one of a seat's decisions to its next"""
    gae_lambda: float = usual(0.4, between=(0, 1))
    """the lambda of the advantage estimate; a short one trusts the value more than a noisy result"""
    num_minibatches: int = usual(4, at_least=1, at_most=2**20)
    """minibatches in each epoch"""
    update_epochs: int = usual(1, at_least=1, at_most=10_000)
    """passes over each rollout"""
    norm_adv: bool = True
    """standardise each rollout's advantages"""
    clip_coef: float = setting(0.2, above=0)
    """how far the probability ratio may move from 1"""
    ent_coef: float = usual(0.1, at_least=0)
    """the weight of the entropy bonus at the start; it is high, since one memorised line would beat an argmax"""
    final_ent_coef: float = usual(0.02, follows="ent_coef")
    """its weight at the end; it moves in a straight line. Below 0 it sharpens the policy."""
    vf_coef: float = usual(2.0, at_least=0)
    """the weight of the value loss"""
    max_grad_norm: float = setting(0.5, above=0)
    """the largest gradient norm"""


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


def make_member(args: Args, run: Run, design: Design, policy: int, index: int) -> Member:
    # The network is residual layers, behind shared filters if there is a board. If the game plays the same flipped, as
    # Connect Four does, each weight is tied to its mirror image, so a position teaches both of its forms.
    design.prior_temperature = 2.5  # for later: a policy that learnt without search is too sure of itself to guide one
    agent = Agent(run.spec, design, args.network, tie_mirror_images=True)
    extras = prepare_with_extras(args, run, agent)  # what other games need, such as a critic; the main job has none
    optimizer = make_optimizer(agent, args.optimizer, args.learning_rate, args.momentum, args.weight_decay)
    return Member(policy, index, agent, optimizer, curriculum_for(args, run.rng), extras=extras)


def role_of(args: Args, member: Member) -> str:
    if member.index < args.size_population:
        return "main"
    return "main exploiter" if member.index < args.size_population + args.num_main_exploiters else "league exploiter"


def draw_opponent(args: Args, run: Run, learner: Member, policies: Sequence[int]) -> Draw:
    """The opponent rule: what one player loads, given the learning policies that it may choose from."""
    pool, rng, role = run.pool, run.rng, role_of(args, learner)
    if role == "main" and rng.random() < args.fixed_opponent_prob:
        return Draw("fixed", args.fixed_opponents[rng.integers(len(args.fixed_opponents))])
    if role == "main" and (partner := run.sparring.draw()):  # a simple player that has found a blind spot
        return Draw("sparring", partner)
    policy = int(rng.choice(policies))
    if role == "main exploiter":
        return Draw("recent", pool.history(policy, int(rng.integers(args.size_population)))[-1])

    # An exploiter is saved only when it has done its work, and until then it is nobody's opponent.
    everyone = [s for s in pool.ids() if s.policy in policies and (s.member < args.size_population or s.iteration)]
    if role == "main":
        members = sorted({snapshot.member for snapshot in everyone})
        history = pool.history(policy, int(rng.choice(members)))  # oldest first
        if rng.random() < learner.notes["hyperparameters"]["selfplay_recent_prob"]:
            # A learner that meets its own newest self, sampling, may as well play both sides, and learn from both.
            mirrors = args.opponent_actions == "sample" and bool(args.learn_from_opponents)
            return Draw("recent", history[-1], live=mirrors and history[-1][:2] == (learner.policy, learner.index))
        if args.curriculum == "uniform":
            return Draw("historical", history[rng.integers(len(history))])
        if args.curriculum == "nash":
            return Draw("historical", run.payoffs.sample(rng))  # its table of the pool grows as it is read
    return Draw("historical", learner.curriculum.sample(1, among=everyone)[0])  # by the learner's score against each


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
    """Add the position's `proven` value, and its `best` moves: the sure wins, or else all that are not sure losses.

    `proofs` is [game, action]: a sure win's or loss's return, and 0 for a draw or where nothing is proven.
    """
    if proofs is None:
        return seen
    results = torch.as_tensor(proofs[where[0]]).to(seen["values"]).masked_fill(~seen["masks"], -2)  # below any return
    proven = results.amax(1)
    best = seen["masks"] & (results.sign() == proven.sign()[:, None])
    return seen | dict(best=best, proven=proven, values=torch.where(proven == 0, seen["values"], proven))


@torch.inference_mode()
def play_rollout(args: Args, seated: SeatedGames, learners: list[Member]) -> Rollout:
    """Step every game `num_steps` times. In each step one seat may act, or all, or any that are alive."""
    games, watches = seated.games, bool(args.learn_from_opponents) and args.opponent_actions == "argmax"
    rollout = Rollout(args.num_steps, games, seated.carried)  # step 0 holds the last rollout's open decisions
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
        rollout.rewards[step] = games.rewards
        rollout.ended[step] = games.terminated | games.truncated
        # A time limit is not the end of the world: the seat is owed the value of its last observation.
        for member, where in seated.cut_short(learners, with_opponents=watches):
            _, seen = member.agent.decide(games, where, final=True)
            rollout.end_values[step][where] = seen["values"].cpu().numpy()
        seated.deal_finished_games()  # new seats and opponents for the games that have restarted
    for extra in learners[0].extras:
        extra.after_rollout(rollout)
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


def ppo_loss(args: Args, member: Member, mb: Batch, coefs: Coefs) -> tuple[Tensor, dict[str, Tensor]]:
    """The clipped surrogate, the entropy bonus, the value error and the proofs; and the figures to log."""
    agent = member.agent
    distribution, values = agent.evaluate(mb)  # a forward pass on mb.obs, with illegal actions masked
    logratio = distribution.log_prob(mb.actions) - mb.logprobs
    ratio = logratio.exp()
    # A watched opponent made its move with certainty, so the ratio is the learner's own probability of that move.
    # It starts far from 1 and is not clipped. In the policy's and the entropy's terms, the row counts for that much.
    clipped = torch.where(mb.watched, ratio, ratio.clamp(1 - args.clip_coef, 1 + args.clip_coef))
    weights = torch.where(mb.watched, ratio.detach(), 1)
    mean_weight = weights.mean().clamp_min(1e-8)
    pg_loss = -torch.min(mb.advantages * ratio, mb.advantages * clipped).mean() / mean_weight
    returns = torch.where(mb.proven == 0, mb.returns, mb.proven) if args.proof_nodes else mb.returns
    # In units of the returns' spread, so that the size of a game's rewards does not matter.
    v_loss = 0.5 * ((values - returns) / (agent.value_scale.std + 1e-12)).square().mean()
    entropy = (weights * distribution.entropy()).mean() / mean_weight
    loss = coefs.policy * (pg_loss - coefs.entropy * entropy) + args.vf_coef * v_loss  # coefs.policy is 1 here
    for extra in member.extras:
        loss = loss + extra.loss(mb, distribution, coefs)
    if args.proof_nodes:  # -log P(a best move). The rules judge every move at once; a reward, only the one played.
        logprobs = distribution.logits[:, 0]  # [row, action], of the one choice that a move is
        loss = loss - args.proof_coef * logprobs.masked_fill(~mb.best, -1e9).logsumexp(1).mean()

    figures = {"policy_loss": pg_loss, "value_loss": v_loss, "entropy": entropy}
    with torch.no_grad():
        own = ~mb.watched / (~mb.watched).sum().clamp_min(1)  # for a mean over the learner's own moves
        figures["old_approx_kl"] = -(own * logratio).sum()
        figures["approx_kl"] = (own * (ratio - 1 - logratio)).sum()
        figures["clipfrac"] = (own * (ratio != clipped)).sum()
    return loss, figures


def update(args: Args, member: Member, batch: Batch, coefs: Coefs) -> dict[str, float]:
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
        group["lr"] = coefs.learning_rate

    for _ in range(args.update_epochs):
        for mb in batch.minibatches(min(args.num_minibatches, int(count))):
            loss, figures = ppo_loss(args, member, mb, coefs)
            optimizer.zero_grad()
            loss.backward()
            ranks.average_gradients(agent.parameters(), len(mb))
            nn.utils.clip_grad_norm_(agent.parameters(), args.max_grad_norm)
            optimizer.step()

    agent.track_inputs(batch, ranks.moments)  # only now, so that the update saw observations scaled as the rollout did
    figures["explained_variance"] = 1 - variance / (return_variance + 1e-24)
    return {name: figure.item() for name, figure in figures.items()}


def train_one_iteration(args: Args, run: Run, seated: SeatedGames, learners: list[Member]) -> None:
    """Play, give each closed decision to the member that made it, and learn. Learners share no weights or data."""
    own = [replace(args, **member.notes["hyperparameters"]) for member in learners]  # each has its own settings
    rollout = play_rollout(args, seated, learners)
    advantages = np.zeros_like(rollout.values)
    for member, settings in zip(learners, own, strict=True):
        estimate, closed = estimate_advantages(rollout, args.gamma, settings.gae_lambda)
        advantages = np.where(rollout.made_by(member.policy), estimate, advantages)
    seated.carried = rollout.hand_out(advantages, closed, returns=advantages + rollout.values)

    for member, settings in zip(learners, own, strict=True):
        # Annealing applies on top of the mutated values.
        learning_rate = settings.learning_rate * (1 - run.progress if args.anneal_lr else 1)
        mutation = settings.ent_coef / args.ent_coef if args.ent_coef else 1
        ent_coef = settings.ent_coef + (mutation * args.final_ent_coef - settings.ent_coef) * run.progress
        batch, coefs = member.take_experience(), Coefs(learning_rate, ent_coef)
        for extra in member.extras:
            extra.before_update(member, batch, coefs, run.progress)
        for name, figure in update(settings, member, batch, coefs).items():
            run.log(f"losses/{name}", figure)
        run.log("charts/learning_rate", coefs.learning_rate)
        for extra in member.extras:
            extra.after_update(member)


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


def select(args: Args, generations: Generations, fitness: np.ndarray) -> None:
    """Within each policy, the bottom fifth become mutated copies of members of the top fifth."""
    population, rng, fifth = generations.population, generations.rng, max(args.size_population // 5, 1)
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


def save_to_pool(run: Run, population: Population, members: list[Member]) -> None:
    """The pool is on disk, behind a cache; `member.player` is the agent, or its average."""
    for member in population.unsaved(members):
        run.pool.add(SnapshotId(member.policy, member.index, run.iteration), member.player.snapshot(**run.origin))


def review_exploiters(args: Args, run: Run, generations: Generations) -> None:
    """An exploiter that reaches its target, or runs out of time, is saved for others to meet, and may restart."""
    population, number = generations.population, generations.number + 1
    mains, exploiters = population.members[0][: args.size_population], population.members[0][args.size_population :]
    for member in exploiters:
        hunts_mains = role_of(args, member) == "main exploiter"
        score = generations.score(member, mains, args.fitness_games, from_pool=0 if hunts_mains else 6)
        if score >= args.exploiter_target or number - member.notes.get("began", 0) >= args.exploiter_generations:
            save_to_pool(run, population, [member])
            member.notes["began"] = number
            if hunts_mains or generations.rng.random() < LEAGUE_RESTART_PROB:
                population.overwrite(member, population.new_member(0, member.index, number))
                generations.note("restart", member, fitness=score)


def train(args: Args, run: Run) -> None:
    exploiters = args.num_main_exploiters + args.num_league_exploiters
    population = Population(run, make_member, SnapshotPlayer, exploiters)  # every member is in the pool from the start
    generations = Generations(population)
    for member in population.everyone:
        if "hyperparameters" not in member.notes:
            member.notes["hyperparameters"] = starting_values(args, member, generations.rng)
            generations.note("start", member)
        elif changed := [name for name in EVOLVING if {name, f"{name}_range"} & run.setup.changed]:
            fresh = starting_values(args, member, generations.rng)  # a resumed run's new flags replace what had evolved
            member.notes["hyperparameters"] |= {name: fresh[name] for name in changed}
            generations.note("reset", member)

    for turn in population.turns():  # members go in shuffled rounds, and a round is a generation
        for learner, policies in turn.vacancies():  # `num_opponents` places to fill; each new game picks one
            draw = draw_opponent(args, run, learner, policies)
            turn.fill(draw, run.pool.get(draw.source) if isinstance(draw.source, SnapshotId) else None)
        for seated in turn.iterations():  # `iterations_per_reload` of them, whose results go to `learner.curriculum`
            train_one_iteration(args, run, seated, turn.learners)

        if turn.ends_round:  # measure, select, and save the main members for the next generation to meet
            fitness = generations.measure_fitness(args.fitness_games)
            review_exploiters(args, run, generations)
            select(args, generations, fitness)
            save_to_pool(run, population, [member for member in population.everyone if role_of(args, member) == "main"])
            generations.begin_next()


def main(argv: Sequence[str] | None = None) -> None:
    launch(PBTScript(__file__, __doc__, Args, pbt_recipe), train, argv)


if __name__ == "__main__":
    main()
