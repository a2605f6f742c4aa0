"""ppo_selfplay.py for a GPU: PPO against a pool of past selves, with every shape fixed.

It takes compiled games of turns. The rules step on the host, and all the rest replays as CUDA graphs, which cannot
branch or change a shape. So beside ppo_selfplay.py, which is the one to read first:

  Arrays are [step, game], since one seat moves in each step, and a flag marks the rows that count.
  Every network judges all of its games, and the mover's controller picks whose move is played.
  Each opponent keeps a fixed share of the games. A reload copies other weights into networks that stay where they are.
  The games come in two halves: the host steps one while the GPU decides for the other.

It has no proofs. It spars with plain search instead, and begins some games at positions of its defeats.
On a CPU, the same functions run without graphs.
"""

from arena import heed_signals

heed_signals(__file__)  # so that Ctrl-C is safe during the slow imports too

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn

from arena.checks import GPUScript, gpu_recipe
from arena.gpu import (
    FixedArgs,
    FixedGames,
    Graphs,
    Half,
    Opponent,
    Sparring,
    copy_member,
    opponents_for,
    stand_in,
    usual_rows,
)
from arena.nn import Agent, Design, make_optimizer
from arena.run import Run, launch, setting, switch, usual
from arena.train import PLAIN_EXTRAS, Batch, Coefs, Draw, Member, Population, prepare_with_extras
from arena_utils import SnapshotId


@dataclass
class Args(FixedArgs):
    # `usual` shows Connect Four's value on a GPU. Other games get theirs from `gpu_recipe`, unless you edit this one.
    # FixedArgs has the game and the run. Connect Four plays 32768 games at once, for 209,715,200 steps in all. Each
    # opens with 0 to 10 random moves. Its network is 512 units wide, with 4 residual blocks.

    # Self-play
    iterations_per_reload: int = usual(16, at_least=1)
    """iterations between reloads, when learners are saved and swapped and opponents are drawn again"""
    num_learning_policies: int | Literal["all"] = setting(1, at_least=1, fixed=True, counts="policies")
    """how many of the game's agents learn; the others only play"""
    selfplay_recent_prob: float = usual(0.8, between=(0, 1))
    """the share of the games whose opponent is a member's newest self instead of one from its whole history"""
    size_population: int = setting(1, at_least=1, at_most=10_000, fixed=True, counts="members")
    """members of each learning policy, each with its own weights, optimiser and history"""
    opponent_actions: Literal["argmax", "sample"] = usual("argmax")
    """how opponents choose their actions; by default they sample only with --hidden-information"""
    learn_from_opponents: bool | None = switch()
    """train on opponents' moves too; on in Connect Four. Where opponents sample, the learner plays both sides."""
    revisit_prob: float = usual(0.4, between=(0, 1))
    """how often a game begins at a position of a defeat by plain search; less often once those are rare"""

    # PPO
    learning_rate: float = usual(0.008, above=0)
    """Muon's step size, which falls in a straight line to 0"""
    momentum: float = usual(0.9, at_least=0, below=1)
    """the optimiser's momentum"""
    weight_decay: float = setting(0.1, at_least=0, fixed=True)
    """of Muon's matrices, whose steps do not shrink with the gradient"""
    num_steps: int = usual(4, at_least=1, at_most=256, counts="steps")
    """steps of each game in one rollout"""
    gamma: float = usual(0.962, between=(0, 1))
    """the discount from one of a seat's decisions to its next"""
    gae_lambda: float = usual(0.6, between=(0, 1))
    """the lambda of the advantage estimate"""
    num_minibatches: int = usual(8, at_least=1, at_most=1024)
    """minibatches in the one pass over each rollout"""
    clip_coef: float = setting(0.2, above=0)
    """how far the probability ratio may move from 1"""
    ent_coef: float = usual(0.2, at_least=0)
    """the weight of the entropy bonus at the start"""
    final_ent_coef: float = usual(0.03, follows="ent_coef")
    """its weight at the end; it moves in a straight line. Below 0 it sharpens the policy."""
    vf_coef: float = usual(4.0, at_least=0)
    """the weight of the value loss"""
    max_grad_norm: float = setting(0.5, above=0)
    """the largest gradient norm"""
    compile: bool = False
    """join small kernels by torch.compile, which is slow to start and so suits a long run"""


def make_member(args: Args, run: Run, design: Design, policy: int, index: int) -> Member:
    design.prior_temperature = 2.5  # unused in training; a search that is later put behind it wants a flatter policy
    agent = Agent(run.spec, design, args.network, tie_mirror_images=True)
    extras = prepare_with_extras(args, run, agent, PLAIN_EXTRAS)  # such as a game's points; Connect Four has none
    optimizer = make_optimizer(agent, "muon", args.learning_rate, args.momentum, args.weight_decay)
    return Member(policy, index, agent, optimizer, extras=extras)


def draw_opponent(args: Args, run: Run, learners: list[Member], kind: str) -> Draw:
    """The opponent rule, for one share of the games. The learner's own newest self is the learner, as it trains."""
    learner = learners[run.rng.integers(len(learners))]
    if kind == "own":
        return Draw("recent", SnapshotId(learner.policy, learner.index, run.iteration), live=True)
    if kind == "recent":
        other = (learner.index + run.rng.integers(1, args.size_population)) % args.size_population
        return Draw("recent", run.pool.history(learner.policy, int(other))[-1])
    history = run.pool.history(learner.policy, int(run.rng.integers(args.size_population)))  # oldest first
    return Draw("historical", history[run.rng.integers(len(history))])


def empty_rollout(args: Args, run: Run) -> Batch:
    """Columns of [step, game]. The first steps, one for each seat, hold the open decisions of earlier rollouts."""
    layout, seats = run.spec.layout, run.spec.num_seats

    def column(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.zeros(seats + args.num_steps, args.num_envs, *shape, dtype=dtype, device=args.device)

    rollout = Batch(obs=column(layout.observation_size, dtype=getattr(torch, layout.dtype)), rewards=column(seats))
    rollout.masks, rollout.actions = column(layout.choices, dtype=torch.bool), column(1, dtype=torch.int64)
    rollout.seats, rollout.controllers = column(dtype=torch.int64), column(dtype=torch.int64)
    rollout.logprobs, rollout.values = column(), column()
    rollout.decided, rollout.watched, rollout.ended = (column(dtype=torch.bool) for _ in range(3))
    return rollout


def choose(args: Args, agents: list[Agent], opponents: list[Opponent], seen: Batch) -> dict[str, Tensor]:
    """A move in each of a half's games, and what to record of it."""
    # With n learners, a controller below n is that learner, and n + k is an opponent whose moves teach learner k.
    owners, is_opponent = seen.controllers % len(agents), seen.controllers >= len(agents)
    distribution, values = agents[0](seen.obs, seen.masks, seen.seats)
    logits = distribution.logits[:, 0]  # [game, action]
    for policy, agent in enumerate(agents[1:], 1):
        distribution, own_values = agent(seen.obs, seen.masks, seen.seats)
        logits = torch.where((owners == policy)[:, None], distribution.logits[:, 0], logits)
        values = torch.where(owners == policy, own_values, values)

    theirs, watched = logits.clone(), is_opponent.clone()
    for opponent in opponents:
        if opponent.agent:
            games = opponent.games
            theirs[games] = opponent.agent(seen.obs[games], seen.masks[games], seen.seats[games])[0].logits[:, 0]
        elif args.opponent_actions == "sample" and args.learn_from_opponents:
            watched[opponent.games] = False  # the learner simply plays both sides

    noise = -(-torch.rand_like(logits).clamp_min(1e-20).log()).log()  # the argmax with this noise is a sample
    their_noise = noise if args.opponent_actions == "sample" else 0
    actions = torch.where(is_opponent[:, None], theirs + their_noise, logits + noise).argmax(1, keepdim=True)
    return dict(actions=actions, logprobs=logits.gather(1, actions)[:, 0] * ~watched, values=values, watched=watched)


@torch.no_grad()
def decide(choose: Callable[[Batch], dict[str, Tensor]], rollout: Batch, step: int, half: Half) -> None:
    """One graph: fetch what a half's movers see, choose their moves, record those, and send them back."""
    row = Batch(**{name: column[step, half.games] for name, column in vars(rollout).items()})
    half.upload(row)
    for name, column in choose(row).items():
        getattr(row, name).copy_(column)
    row.decided.fill_(True)
    half.download(row.actions[:, 0])


def estimate_advantages(rollout: Batch, gamma: float, gae_lambda: float) -> tuple[Tensor, Tensor]:
    """GAE along each seat's own decisions. Returns the advantages, and which decisions are closed: [step, game]."""
    advantages, closed = torch.zeros_like(rollout.values), torch.zeros_like(rollout.decided)
    reward = next_value = next_advantage = torch.zeros_like(rollout.rewards[0])  # [game, seat]
    has_next, moves = torch.zeros_like(reward, dtype=torch.bool), by_seat(rollout, rollout.decided)
    for step in reversed(range(len(advantages))):
        ended, decided, value = rollout.ended[step, :, None], moves[step], rollout.values[step, :, None]
        # Whatever follows an ending belongs to another episode.
        reward, next_value, next_advantage = reward * ~ended, next_value * ~ended, next_advantage * ~ended
        reward, has_next = reward + rollout.rewards[step], has_next | ended

        own = (reward + gamma * (next_value + gae_lambda * next_advantage) - value) * (decided & has_next)
        advantages[step], closed[step] = own.sum(1), (decided & has_next).any(1)

        # This decision is the "next" of the seat's previous one.
        reward, has_next = reward * ~decided, has_next | decided
        next_value, next_advantage = torch.where(decided, value, next_value), torch.where(decided, own, next_advantage)
    return advantages, closed


def by_seat(rollout: Batch, flags: Tensor) -> Tensor:
    """Flags of [step, game], each under its mover: [step, game, seat]."""
    return flags[..., None] & (rollout.seats[..., None] == torch.arange(rollout.rewards.shape[2], device=flags.device))


def carry_open_decisions(rollout: Batch, closed: Tensor) -> None:
    """Move each seat's open decision to its own first step, with what it has earned since. It may wait there long."""
    is_open = by_seat(rollout, rollout.decided & ~closed)
    _, games, seats = is_open.shape
    earned = (rollout.rewards * is_open.cumsum(0)).sum(0)  # [game, seat]
    steps = is_open.byte().argmax(0).T  # [seat, game]
    for column in vars(rollout).values():
        column[:seats] = column[steps, torch.arange(games, device=steps.device)]
    rollout.decided[:seats], rollout.ended[:seats] = is_open.any(0).T, False
    rollout.rewards[:seats] = 0
    rollout.rewards[seats - 1] = earned


def ppo_loss(args: Args, member: Member, mb: Batch, coefs: Coefs) -> tuple[Tensor, Tensor]:
    """As in ppo_selfplay.py, over the `valid` rows. Also returns the FIGURES."""
    distribution, values = member.agent.evaluate(mb)
    logratio = distribution.log_prob(mb.actions) - mb.logprobs
    ratio = logratio.exp()
    # A watched opponent made its move with certainty, so the ratio is the learner's own probability of that move.
    clipped = torch.where(mb.watched, ratio, ratio.clamp(1 - args.clip_coef, 1 + args.clip_coef))
    weights = torch.where(mb.watched, ratio.detach(), 1) * mb.valid
    total_weight = weights.sum().clamp_min(1e-8)
    pg_loss = -(torch.min(mb.advantages * ratio, mb.advantages * clipped) * mb.valid).sum() / total_weight
    errors = (values - mb.returns) * mb.valid / (member.agent.value_scale.std + 1e-12)
    v_loss = 0.5 * errors.square().sum() / mb.valid.sum().clamp_min(1)
    entropy = (weights * distribution.entropy()).sum() / total_weight
    loss = pg_loss - coefs.entropy * entropy + args.vf_coef * v_loss
    for extra in member.extras:
        loss = loss + extra.loss(mb, distribution, coefs)

    with torch.no_grad():
        own = mb.valid & ~mb.watched
        approx_kl = (own * (ratio - 1 - logratio)).sum() / own.sum().clamp_min(1)
        return loss, torch.stack([pg_loss, v_loss, entropy, approx_kl])


FIGURES = "policy_loss", "value_loss", "entropy", "approx_kl"


def moments(numbers: Tensor, valid: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The count, mean and variance of the valid ones."""
    count = valid.sum()
    mean = (numbers * valid).sum() / count.clamp_min(1)
    return count, mean, ((numbers - mean) * valid).square().sum() / count.clamp_min(1)


class Learning:
    """The other graph: from a whole rollout to new weights for the `members`, which stand in for the learners."""

    def __init__(self, args: Args, members: list[Member], rows: int, loss: Callable[..., tuple[Tensor, Tensor]]):
        self.args, self.members, self.rows, self.loss = args, members, rows, loss
        self.coefs = Coefs(torch.zeros((), device=args.device), torch.zeros((), device=args.device))
        self.figures = torch.zeros(len(members), len(FIGURES), device=args.device)

    def __call__(self, games: FixedGames, rollout: Batch) -> None:
        args = self.args
        games.upload(rollout.rewards[-args.num_steps :], rollout.ended[-args.num_steps :])
        advantages, closed = estimate_advantages(rollout, args.gamma, args.gae_lambda)
        watches = args.learn_from_opponents and args.opponent_actions == "argmax"
        teaches = closed if watches else closed & ~rollout.watched
        batch = Batch(advantages=advantages.flatten(), returns=(advantages + rollout.values).flatten())
        for name in ("obs", "masks", "seats", "actions", "logprobs", "watched"):
            setattr(batch, name, getattr(rollout, name).flatten(0, 1))
        for member in self.members:
            batch.valid = (teaches & (rollout.controllers % len(self.members) == member.policy)).flatten()
            # As many rows as a rollout gives it on average: its own in a random order, and then other decisions.
            ranks = torch.rand_like(batch.returns) + batch.valid + rollout.decided.flatten()
            rows = ranks.argsort(descending=True)[: self.rows]
            self.update(member, batch[rows[torch.rand_like(rows, dtype=torch.float32).argsort()]])
        carry_open_decisions(rollout, closed)

    def update(self, member: Member, batch: Batch) -> None:
        agent, optimizer, size = member.agent, member.optimizer, self.rows // self.args.num_minibatches
        agent.value_scale.update(*moments(batch.returns, batch.valid))  # the value head learns standardised returns
        _, mean, variance = moments(batch.advantages, batch.valid)
        batch.advantages = (batch.advantages - mean) / (variance.sqrt() + 1e-12)
        optimizer.param_groups[0]["lr"] = self.coefs.learning_rate
        for first in range(0, size * self.args.num_minibatches, size):
            mb = Batch(**{name: column[first : first + size] for name, column in vars(batch).items()})
            loss, figures = self.loss(self.args, member, mb, self.coefs)
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(agent.parameters(), self.args.max_grad_norm)
            optimizer.step()
        agent.track_inputs(mb)  # only now, so that the update saw observations scaled as the rollout did
        self.figures[member.policy] = figures


def play_rollout(args: Args, games: FixedGames, deciders: dict[Half, list[Callable[[], None]]]) -> None:
    """While the host steps one half, the device is at work on the other."""
    for step in range(args.num_steps + 1):
        for half in games.halves:
            if step > 0:
                half.step(step - 1)  # which waits for its actions
            if step < args.num_steps:
                deciders[half][step]()
                half.expect_actions()


def train(args: Args, run: Run) -> None:
    with run.starting_up():
        # Judging is budgeted in timesteps, and a GPU's are far cheaper than a judged move.
        graphs, population = Graphs(run), Population(run, make_member, cost=1 if args.device == "cpu" else 0.01)
        stand_ins = [stand_in(members[0], population) for members in population.members]
        opponents = opponents_for(args, population.seating, stand_ins[0].agent)
        games, rollout = FixedGames(run, population.seating), empty_rollout(args, run)
        sparring = Sparring(run, games)

        # Capture a graph for each step of each half, and one for learning. New steps are the rollout's last.
        chooser = partial(graphs.fused(choose), args, [member.agent for member in stand_ins], opponents)
        deciders = {
            half: [graphs.of(partial(decide, chooser, rollout, step, half)) for step in range(-args.num_steps, 0)]
            for half in games.halves
        }
        learning = Learning(args, stand_ins, usual_rows(args, population.seating), graphs.fused(ppo_loss))
        learn = graphs.of(partial(learning, games, rollout))
        torch.manual_seed(run.new_seed())  # so that capturing leaves no trace

    learners: list[Member] = []
    for turn in population.turns():  # members go in shuffled rounds, until the run's limit
        # The reload. Save the last turn's learners, take up the next, and draw their opponents.
        for member in turn.unsaved:
            run.pool.add(SnapshotId(member.policy, member.index, run.iteration), member.player.snapshot(**run.origin))
        if turn.learners != learners:
            learners = turn.learners
            rollout.decided.fill_(False)  # other members made the open decisions
            for member in learners:
                copy_member(member, stand_ins[member.policy])
        for opponent in opponents:
            opponent.take_up(population, partial(draw_opponent, args, run, learners, opponent.kind))
        population.log.draws([opponent.draw for opponent in opponents], [opponent.share for opponent in opponents])

        while turn.continues():  # `iterations_per_reload` times
            play_rollout(args, games, deciders)
            games.shape_rewards(learners[0], run.progress)
            warmth = min((learners[0].iterations + 1) / 5, 1)  # Muon's first steps are as large as any
            learning_rate = args.learning_rate * (1 - run.progress) * warmth
            learning.coefs.learning_rate.fill_(learning_rate)
            learning.coefs.entropy.fill_(args.ent_coef + (args.final_ent_coef - args.ent_coef) * run.progress)
            learn()

            # The host does these while the GPU is still learning.
            results = games.results(opponents)
            for member in learners:
                copy_member(stand_ins[member.policy], member)
                for extra in member.extras:
                    extra.after_update(member)
            sparring.go_on(learners[0].player)
            for name, figure in zip(FIGURES, learning.figures.mean(0).tolist(), strict=True):
                run.log(f"losses/{name}", figure)
            run.log("charts/learning_rate", learning_rate)
            turn.finish_iteration(learners, results)


def main(argv: Sequence[str] | None = None) -> None:
    launch(GPUScript(__file__, __doc__, Args, gpu_recipe), train, argv)


if __name__ == "__main__":
    main()
