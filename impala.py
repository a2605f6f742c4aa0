"""IMPALA: actors play with slightly old weights, and one learner corrects for the lag by V-trace.

One agent learns, for its whole team, and the others play snapshots from the pool. With `--num-learning-policies all
--policy-sharing none` every seat has an agent that learns from its own decisions alone, as in Melting Pot.

  An actor:     takes an order (weights, and any new opponents), plays `num_steps` in each game, and sends the rows.
  The learner:  takes the actors' rollouts in turn, makes one pass over each for each agent, and sends a new order.

`--agent vtrace` is a recurrent actor-critic (Espeholt et al., 2018). `--agent opre` is Options as Responses
(Vezhnevets et al., 2020): a mixture of options, weighed in play by p, from the agent's own history, and in learning by
q, which sees the co-players' observations. Beside the papers: actions are masked, advantages and values are
standardised, and Muon steps the hidden layers. To try an idea, copy this file anywhere.
"""

from arena import heed_signals

heed_signals(__file__)  # so that Ctrl-C is safe during the slow imports too

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from arena.checks import ImpalaScript, impala_recipe
from arena.games import GameSpec, Host, all_observations, find_global_state
from arena.nn import (
    ActionDistribution,
    Agent,
    Critic,
    Design,
    Mixture,
    agent_from_snapshot,
    make_optimizer,
)
from arena.play import Player, player_that
from arena.run import AUTO, Actors, CommonArgs, Mailbox, Run, launch, ranks, setting, switch, usual
from arena.train import Batch, Draw, Member, Population, SeatedGames, Seating, Streams, load_fixed_opponents
from arena_utils import Snapshot, SnapshotId


@dataclass
class Args(CommonArgs):
    # `usual` shows the main job's value. Other games get theirs from `impala_recipe`, unless you edit the one here.
    # CommonArgs has the game and the run. The main job is Connect Four, with 128 games at once, for 5,000,000 steps
    # in all. Each opens with 0 to 10 random moves. Its network is 128 units wide, with 1 residual block.

    # Agents
    agent: Literal["vtrace", "opre"] = setting("vtrace", fixed=True)
    """a recurrent actor-critic, or Options as Responses"""
    memory_units: int = setting(64, at_least=1, at_most=16_384, fixed=True)
    """the size of each agent's LSTM"""
    num_options: int = setting(8, at_least=2, at_most=1024, fixed=True)
    """the options that opre mixes"""
    mixed_strategy: bool | None = setting(None, fixed=True)
    """whether snapshots sample their moves wherever they play; by default in a game that calls for it"""
    central_critic: bool | None = switch(fixed=True)
    """in vtrace, judge positions from the game's state(), or from every seat's observation"""

    # Self-play
    num_learning_policies: int | Literal["all"] = setting(AUTO, at_least=1, fixed=True, counts="policies")
    """how many of the game's agents learn; the others only play. By default 1, or with fixed seats all."""
    policy_sharing: Literal["none", "team", "all"] = setting(AUTO, fixed=True)
    """one agent for each seat, for each team, or for all seats (mirror self-play); with one learner, by default team"""
    shuffle_seats: bool = setting(True, fixed=True)
    """deal agents to seats at random in each episode"""
    size_population: int = setting(1, at_least=1, at_most=10_000, fixed=True, counts="members")
    """members of each learning policy, each with its own weights, optimiser and history"""
    iterations_per_reload: int = usual(8, at_least=1)
    """iterations between reloads, when learners are saved and swapped and players are drawn again"""
    selfplay_recent_prob: float = usual(0.8, between=(0, 1))
    """how often a player loads a member's newest snapshot instead of one from its whole history"""
    opponent_actions: Literal["argmax", "sample"] = usual("argmax")
    """how players choose their actions; by default they sample only as a mixed strategy"""
    learn_from_opponents: bool | None = switch()
    """where players sample, a learner's own newest snapshot is the learner itself, and its moves teach too"""
    num_opponents: int = usual(3, at_least=1, at_most=1000, counts="opponents")
    """opponents that share the games after each reload"""
    fixed_opponents: tuple[str, ...] = ()
    """outside players to meet too: snapshots, runs, random, bot or file.py:function"""
    fixed_opponent_prob: float = setting(AUTO, between=(0, 1), follows="fixed_opponents")
    """their share of the opponents; 0.25 if there are any"""

    # Actors
    num_actors: int = setting(AUTO, at_least=1, at_most=1024, counts="processes")
    """processes that play; each has --num-envs games at once"""
    num_steps: int = setting(32, at_least=1, at_most=2**20, counts="steps")
    """steps of each game in one rollout, and so the furthest that gradients flow back in time"""
    queue_size: int = usual(2, at_least=1, at_most=1024, counts="steps")
    """rollouts that an actor may be ahead of the learner; 1 makes it wait for new weights"""
    clip_rewards: bool | None = None
    """learn from rewards clipped to -1 and 1; by default only for Atari"""

    # Learning
    learning_rate: float = usual(0.003, above=0)
    """the optimiser's step size"""
    anneal_lr: bool = True
    """lower the learning rate in a straight line to 0"""
    optimizer: Literal["muon", "adam"] = setting("muon", fixed=True)
    """muon orthogonalises the steps of hidden matrices and uses Adam for the rest"""
    num_minibatches: int = usual(2, at_least=1, at_most=2**20)
    """steps of the optimiser in the one pass over a rollout"""
    momentum: float = setting(0.8, at_least=0, below=1)
    """the optimiser's momentum"""
    gamma: float = usual(0.99, between=(0, 1))
    """the discount from one of a seat's decisions to its next"""
    par_return: float = setting(AUTO)
    """what values start at and are discounted towards; at 0, rivals whom the end costs would learn to put it off"""
    gae_lambda: float = usual(0.9, between=(0, 1))
    """V-trace's lambda"""
    rho_clip: float = setting(1.0, above=0)
    """the largest probability ratio by which a step's own error is weighed"""
    trace_clip: float = setting(1.0, above=0)
    """the largest by which later errors are passed back"""
    ent_coef: float = usual(0.025, at_least=0)
    """the weight of the entropy bonus at the start"""
    final_ent_coef: float = usual(0.0125, at_least=0, follows="ent_coef")
    """its weight at the end; it moves in a straight line"""
    vf_coef: float = setting(1.0, at_least=0)
    """the weight of the value loss"""
    kl_coef: float = setting(0.01, at_least=0)
    """in opre, the weight of KL(q || p)"""
    option_coef: float = setting(0.01, at_least=0)
    """in opre, the weight of the term that keeps q varied across a batch and steady along an episode"""
    max_grad_norm: float = setting(0.5, above=0)
    """the largest gradient norm"""


def make_member(args: Args, run: Run, design: Design, policy: int, index: int) -> Member:
    agent = Agent(run.spec, design, args.network)
    agent.value_scale.mean.fill_(args.par_return)
    nn.init.constant_(agent.log_std, -1)  # one pass gives few steps in which continuous actions' noise could shrink
    if not run.spec.competitive:  # returns may settle, and in units of their shrinking spread all noise would be large
        agent.value_scale.fade = 0
    if args.agent == "opre":  # q, which no actor or player ever has
        agent.add_critic(Critic(run.spec, all_observations(run.spec), args.width, 0, args.num_options, own=False))
    elif args.central_critic:
        agent.add_critic()
    run.prepare(agent)
    # Muon's steps do not shrink with the gradient, so its matrices decay.
    optimizer = make_optimizer(agent, args.optimizer, args.learning_rate, args.momentum, weight_decay=0.1)
    return Member(policy, index, agent, optimizer)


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
    return Draw("historical", history[rng.integers(len(history))])


def load_opponent(args: Args, policy: int, snapshot: Snapshot) -> Player:
    return player_that([agent_from_snapshot(snapshot, args.network)], samples=args.opponent_actions == "sample")


@torch.inference_mode()
def play_rollout(args: Args, seated: SeatedGames, streams: Streams, owed: np.ndarray, agents: list[Agent]) -> None:
    """Step every game `num_steps` times. A seat gets a row for each of its decisions, and one for its end.

    A row's reward is all that the seat was paid since its row before, whoever moved. `owed` [game, seat] collects it.
    """
    games = seated.games
    for _ in range(args.num_steps):
        for (policy, agent), where in seated.to_move(list(enumerate(agents))):  # `where` is (games, seats)
            distribution, seen = agent.decide(games, where)  # from its own observations alone
            actions = distribution.sample()
            games.actions[where] = actions.numpy()
            del seen["values"]  # the learner takes its own
            row: dict[str, Any] = dict(
                seen, actions=actions, logprobs=distribution.log_prob(actions), rewards=owed[where]
            )
            row["global_states"] = games.global_states[where[0]] if games.global_state else None
            streams.record(policy, where, **row, terminated=np.zeros(len(actions), bool))
            # This discounts towards par (usually 0), so that putting off a costly end gains nothing.
            owed[where] = (1 - args.gamma) * args.par_return
        for opponent, where in seated.opponents_to_move():
            games.actions[where] = opponent.act(games, where)

        games.step()  # a finished game restarts at once, but its rewards and end flags stay until the next step
        owed += games.rewards.clip(-1, 1) if args.clip_rewards else games.rewards
        # A time limit is not the end of the world: the learner will value the seat's last observation.
        for (policy, agent), where in seated.ended(list(enumerate(agents))):
            row = dict(obs=games.final_obs[where], masks=np.ones_like(games.mask[where]), seats=where[1])
            row |= dict(memories=agent.recall(games, where, final=True), rewards=owed[where])
            row |= dict(actions=np.zeros_like(games.actions[where]), logprobs=np.zeros_like(owed[where]))
            row["global_states"] = games.final_global_states[where[0]] if games.global_state else None
            streams.record(policy, where, last=True, **row, terminated=games.terminated[where])
        seated.deal_finished_games()


def actor(args: Args, spec: GameSpec, mailbox: Mailbox, seed: int) -> None:
    """Answer each order with one rollout. It has at most `queue_size` orders, which bounds the lag and the memory."""
    num_games, designs = mailbox.next()
    host, rng = Host(spec, num_games, args.num_workers, args.game_timeout), np.random.default_rng(seed)
    fixed = load_fixed_opponents(args, spec, lambda: seed)
    watched = find_global_state(spec) if args.central_critic else None  # what only the learner's critic sees
    if args.agent == "opre":
        watched = all_observations(spec)
    batches: dict[int, tuple[SeatedGames, Streams, np.ndarray]] = {}  # each member has its own games
    agents: dict[tuple[int, int], Agent] = {}  # and its own agent, so that none inherits another's memory
    while True:
        members, weights, updates, drawn = mailbox.next()
        for key, own in zip(enumerate(members), weights, strict=True):
            agents[key] = agents.get(key) or Agent(spec, designs[key[0]], args.network).eval()
            agents[key].load_state_dict(own)
        if members[0] not in batches:
            seated = SeatedGames(args, host, Seating.of(args, spec), int(rng.integers(2**63)), rng, watched)
            batches[members[0]] = seated, Streams(seated.games), np.zeros_like(seated.games.rewards)
        seated, streams, owed = batches[members[0]]
        draws = seated.offer(drawn, fixed, partial(load_opponent, args)) if drawn else []
        seated.seat_learners(members)
        streams.begin(members)
        play_rollout(args, seated, streams, owed, [agents[key] for key in enumerate(members)])
        mailbox.post((members, updates, streams.take(), seated.take_results(), draws))


def vtrace(args: Args, rows: Batch) -> tuple[Tensor, Tensor]:
    """Value targets and advantages, from columns of [sequence, time]: values, rewards, ratios and valid.

    A sequence's last row only lends its value. With ratios of 1, these are the lambda-returns and GAE.
    """
    targets, advantages = rows.values.clone(), torch.zeros_like(rows.values)
    rhos, traces = rows.ratios.clamp(max=args.rho_clip), args.gae_lambda * rows.ratios.clamp(max=args.trace_clip)
    for time in reversed(range(rows.values.shape[1] - 1)):
        has_next = rows.valid[:, time + 1]
        delta = rows.rewards[:, time + 1] + args.gamma * rows.values[:, time + 1] - rows.values[:, time]
        later = args.gamma * (targets[:, time + 1] - rows.values[:, time + 1])
        targets[:, time] += has_next * (rhos[:, time] * delta + traces[:, time] * later)
        advantages[:, time] = has_next * rhos[:, time] * (delta + args.gae_lambda * later)
    return targets, advantages


def entropy_of(probs: Tensor) -> Tensor:
    return -(probs * probs.clamp_min(1e-12).log()).sum(-1)


def weigh_options(
    args: Args, agent: Agent, acting: Mixture, batch: Batch, learnt: Tensor
) -> tuple[ActionDistribution, Tensor, Tensor, dict[str, Tensor]]:
    """OPRE's learning policy and values, which weigh the options by q, and its two further losses and their figures."""
    log_q = agent.critic(batch.global_states, batch.seats)[0].log_softmax(1)
    # The policy gradient stays out of q, or q would learn to hand over the best move, which p could never follow.
    policy, values = acting.weighed(log_q.detach()), (log_q.exp() * acting.values).sum(1)

    log_q, log_p, q = log_q[learnt].detach(), acting.log_weights[learnt], log_q[learnt].exp()
    kl = (log_q.exp() * (log_q - log_p)).sum(1).mean()
    _, episode, lengths = batch.tracks[learnt].unique_consecutive(return_inverse=True, return_counts=True)
    by_episode = q.new_zeros(len(lengths), q.shape[1]).index_add(0, episode, q) / lengths[:, None]
    along, across = entropy_of(by_episode)[episode].mean(), entropy_of(q.mean(0))
    figures = {"kl_q_p": kl, "q_entropy_along_episodes": along, "q_entropy_across_batch": across}
    return policy, values, args.kl_coef * kl + args.option_coef * (along - across), figures


def impala_loss(args: Args, agent: Agent, batch: Batch, ent_coef: float) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
    """The policy gradient, the value error and the entropy bonus. Also the value targets, and the figures to log.

    The batch's rows are in order of track, then of time.
    """
    learnt = batch.tracks.diff(append=batch.tracks[-1:] + 1) == 0  # the rows that have a next one
    # Through time, along each seat's own decisions, from the memory that the actor had at the first.
    policy, values = agent.evaluate(batch) if args.central_critic else agent.unroll(batch)
    loss = values.new_zeros(())
    figures: dict[str, Tensor] = {}
    if isinstance(policy, Mixture):
        policy, values, loss, figures = weigh_options(args, agent, policy, batch, learnt)
    logprobs = policy.log_prob(batch.actions)

    with torch.no_grad():
        ratios = (logprobs - batch.logprobs).clamp(max=20).exp()  # from the actor's policy to the one that learns
        trusted = values[1] if args.central_critic else values  # its own value learns beside the critic's
        rows = Batch(values=trusted * ~batch.terminated, rewards=batch.rewards, ratios=ratios, tracks=batch.tracks)
        rows = rows.sequences(int(batch.tracks.unique_consecutive(return_counts=True)[1].max()))
        targets, advantages = (column[rows.valid][learnt] for column in vtrace(args, rows))
        _, mean, variance = ranks.moments(advantages)
        # The mean is weighed as each advantage is, or actions that the policy has given up would be pushed on for ever.
        advantages = advantages - ratios[learnt].clamp(max=args.rho_clip) * mean
        # By their own spread alone, a settled policy's small errors would outweigh the entropy bonus, and trap it.
        advantages = advantages / torch.maximum(variance.sqrt(), agent.value_scale.std).clamp_min(1e-12)

    pg_loss = -(advantages * logprobs[learnt]).mean()
    # In units of the returns' spread, so that the size of a game's rewards does not matter. At first it is unknown.
    spread = agent.value_scale.std.where(agent.value_scale.std > 0, torch.inf)
    v_loss = 0.5 * ((values[..., learnt] - targets) / spread).square().mean()
    entropy = policy.entropy()[learnt].mean()
    clipped = (ratios[learnt] > args.rho_clip + 1e-4).float().mean()  # beyond rounding
    figures |= {"policy_loss": pg_loss, "value_loss": v_loss, "entropy": entropy, "clipped_ratios": clipped}
    return loss + pg_loss + args.vf_coef * v_loss - ent_coef * entropy, targets, figures


def update(args: Args, member: Member, batch: Batch, learning_rate: float, ent_coef: float) -> dict[str, float]:
    """One step of the optimiser. Returns its figures."""
    agent, optimizer = member.agent, member.optimizer
    loss, targets, figures = impala_loss(args, agent, batch, ent_coef)
    for group in optimizer.param_groups:
        group["lr"] = learning_rate
    optimizer.zero_grad()
    loss.backward()
    ranks.average_gradients(agent.parameters(), len(targets))
    nn.utils.clip_grad_norm_(agent.parameters(), args.max_grad_norm)
    optimizer.step()

    agent.value_scale.update(*ranks.moments(targets))  # the value head learns standardised returns
    agent.track_inputs(batch[torch.where(~batch.terminated)[0]], ranks.moments)
    return {name: figure.item() for name, figure in figures.items()}


def learn(args: Args, run: Run, member: Member, columns: dict[str, np.ndarray] | None) -> None:
    """One pass over a rollout. Each step adds to the lag, which V-trace corrects for."""
    transitions = np.count_nonzero(np.diff(columns["tracks"]) == 0) if columns else 0
    fewest = int(min(ranks.gather(transitions)))
    if fewest < 2 or not columns:  # too little to compare
        return
    batch = Batch(**dict(zip(columns, member.agent.tensors(*columns.values()), strict=True)))
    _, lengths = batch.tracks.unique_consecutive(return_counts=True)
    batch = batch[torch.where(lengths.repeat_interleave(lengths) > 1)[0]]  # a seat that only waited teaches nothing
    learning_rate = args.learning_rate * (1 - run.progress if args.anneal_lr else 1)  # 0 to 1, by the nearest limit
    ent_coef = args.ent_coef + (args.final_ent_coef - args.ent_coef) * run.progress
    for rows in batch.shuffled_tracks().tensor_split(max(min(args.num_minibatches, fewest // 6), 1)):
        figures = update(args, member, batch[rows.sort().values], learning_rate, ent_coef)
    for name, figure in figures.items():
        run.log(f"losses/{name}", figure)
    run.log("charts/learning_rate", learning_rate)


def train(args: Args, run: Run) -> None:
    actors, names = Actors(run), [f"actor {index}" for index in range(args.num_actors)]
    for name in names:
        actors.start(name, actor)
    population = Population(run, make_member)  # every member is in the pool from the start
    actors.send(names, (population.host.capacity, [members[0].agent.design for members in population.members]))
    # Actors are heard in turn, so that one seed gives one result, and all ranks train the same member together.
    in_turn, idle = itertools.cycle(names), names * args.queue_size

    for turn in population.turns():  # members go in shuffled rounds, until the run's limit
        # The reload. Each actor hears of the new opponents with its next order.
        for member in turn.unsaved:
            run.pool.add(SnapshotId(member.policy, member.index, run.iteration), member.agent.snapshot(**run.origin))
        for learner, policies in turn.vacancies():
            draw = draw_opponent(args, run, learner, policies)
            turn.fill(draw, run.pool.get(draw.source) if isinstance(draw.source, SnapshotId) else None)
        untold = dict.fromkeys(names, turn.opponents())

        while turn.continues():
            members, updates = [one.index for one in turn.learners], [one.iterations for one in turn.learners]
            weights = [member.agent.playing_weights() for member in turn.learners]
            while idle:
                actors.send([name := idle.pop(0)], (members, weights, updates, untold.pop(name, None)))
            if not (rollout := actors.receive([name := next(in_turn)], lambda: ranks.size() > 1 or not run.signal)):
                continue
            members, updates, batches, results, draws = rollout  # which may still be of the turn before
            for member, played_after in zip(population.at(members), updates, strict=True):
                run.log("charts/policy_lag", member.iterations - played_after)  # in rollouts
                learn(args, run, member, batches.get(member.policy))
            population.log.draws(draws)
            turn.finish_iteration(population.at(members), results)
            idle.append(name)


def main(argv: Sequence[str] | None = None) -> None:
    launch(ImpalaScript(__file__, __doc__, Args, impala_recipe), train, argv)


if __name__ == "__main__":
    main()
