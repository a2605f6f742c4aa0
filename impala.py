"""IMPALA: actors play with slightly old weights, and one learner corrects for the lag by V-trace.

By default there are as many agents as seats, as in Melting Pot. Each plays in every episode, in a seat drawn at
random, and learns from its own decisions alone. With fewer learners, the others play snapshots from the pool.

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
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from arena.games import GameSpec, Host, all_observations, game_seeds
from arena.nn import ActionDistribution, Agent, Design, Mixture, Onlooker, agent_from_snapshot, make_optimizer
from arena.play import NetworkPlayer, Player, checked_players, load_player
from arena.run import (
    AUTO,
    Colleagues,
    CommonArgs,
    Mailbox,
    Run,
    Script,
    UserError,
    configure,
    exits_cleanly,
    fill,
    ranks,
    require_room,
    setting,
)
from arena.train import Batch, Draw, Member, Population, Scoreboard, Seating, Standings, Streams, Table
from arena_utils import Snapshot, SnapshotId, SnapshotPool

PEERS = ranks.Peers(all_ranks=True)  # under torchrun, each rank has its own actors, and the ranks average gradients
Drawn = dict[tuple[int, ...], list[tuple[Draw, Snapshot | None]]]  # by the learning policies that a player may load


@dataclass
class Args(CommonArgs):
    # CommonArgs has the game, the limits, --num-envs, --opening-moves, the network's size, and saving and logging.
    # `recipe` chooses what is AUTO, and a resumed run cannot change what is fixed.

    # Agents
    agent: Literal["vtrace", "opre"] = setting("vtrace", fixed=True)
    """a recurrent actor-critic, or Options as Responses"""
    memory_units: int = setting(64, at_least=1, at_most=16_384, fixed=True)
    """the size of each agent's LSTM"""
    num_options: int = setting(8, at_least=2, at_most=1024, fixed=True)
    """the options that opre mixes"""
    mixed_strategy: bool | None = setting(None, fixed=True)
    """whether snapshots sample their moves wherever they play; by default in a competitive game that hides things"""

    # Self-play
    num_learning_policies: int | Literal["all"] = setting("all", at_least=1, fixed=True, counts="policies")
    """how many of the game's agents learn; the others only play"""
    policy_sharing: Literal["none", "team", "all"] = setting("none", fixed=True)
    """one agent for each seat, for each team, or for all seats (mirror self-play)"""
    shuffle_seats: bool = setting(True, fixed=True)
    """deal agents to seats at random in each episode"""
    size_population: int = setting(1, at_least=1, at_most=10_000, fixed=True, counts="members")
    """members of each learning policy, each with its own weights, optimiser and history"""
    iterations_per_reload: int = setting(32, at_least=1)
    """iterations between reloads, when learners are saved and swapped and players are drawn again"""
    selfplay_recent_prob: float = setting(0.8, between=(0, 1))
    """how often a player loads a member's newest snapshot instead of one from its whole history"""
    opponent_actions: Literal["argmax", "sample"] = "argmax"
    """how players choose their actions; a mixed strategy always samples"""
    num_opponents: int = setting(3, at_least=1, at_most=1000, counts="opponents")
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
    queue_size: int = setting(2, at_least=1, at_most=1024, counts="steps")
    """rollouts that an actor may be ahead of the learner; 1 makes it wait for new weights"""
    clip_rewards: bool | None = None
    """learn from rewards clipped to -1 and 1; by default only for Atari"""

    # Learning
    learning_rate: float = setting(AUTO, above=0)
    """the optimiser's step size"""
    anneal_lr: bool = True
    """lower the learning rate in a straight line to 0"""
    optimizer: Literal["muon", "adam"] = setting("muon", fixed=True)
    """muon orthogonalises the steps of hidden matrices and uses Adam for the rest"""
    num_minibatches: int = setting(AUTO, at_least=1, at_most=2**20)
    """steps of the optimiser in the one pass over a rollout"""
    momentum: float = setting(0.8, at_least=0, below=1)
    """the optimiser's momentum"""
    gamma: float = setting(AUTO, between=(0, 1))
    """the discount from one of a seat's decisions to its next"""
    gae_lambda: float = setting(0.9, between=(0, 1))
    """V-trace's lambda"""
    rho_clip: float = setting(1.0, above=0)
    """the largest probability ratio by which a step's own error is weighed"""
    trace_clip: float = setting(1.0, above=0)
    """the largest by which later errors are passed back"""
    ent_coef: float = setting(AUTO, at_least=0)
    """the weight of the entropy bonus at the start"""
    final_ent_coef: float = setting(AUTO, at_least=0, follows="ent_coef")
    """its weight at the end; it moves in a straight line"""
    vf_coef: float = setting(1.0, at_least=0)
    """the weight of the value loss"""
    kl_coef: float = setting(0.01, at_least=0)
    """in opre, the weight of KL(q || p)"""
    option_coef: float = setting(0.01, at_least=0)
    """in opre, the weight of the term that keeps q varied across a batch and steady along an episode"""
    max_grad_norm: float = setting(0.5, above=0)
    """the largest gradient norm"""


def recipe(game: GameSpec) -> dict[str, Any]:
    """What `auto` becomes, from the game's traits. Later lines override earlier ones."""
    cores = ranks.cores()
    if game.fast:
        chosen = dict(num_envs=128, num_actors=max(cores // 2, 1), learning_rate=3e-3, timesteps=5e6)
    elif game.layout.kind == "picture" or game.num_seats > 16:
        chosen = dict(num_envs=4, num_actors=cores, learning_rate=5e-4, timesteps=1e5)
    else:
        chosen = dict(num_envs=64, num_actors=cores, learning_rate=3e-3, timesteps=5e5)
    chosen |= dict(num_actors=min(chosen["num_actors"], 8), num_threads=1, num_workers=0)  # the actors have the cores
    chosen["minibatch"] = 1024 if game.fast else 256 if game.layout.kind == "picture" else 512

    # Nothing clips a step here. A large one throws a mean past its bounds for good, or undoes a game that is solved.
    if game.layout.dimensions or game.num_seats == 1:
        chosen["learning_rate"] = min(chosen["learning_rate"], 1e-3)
    entropy = 0.0 if game.layout.dimensions else 0.025  # a bonus only inflates continuous actions' noise
    chosen |= dict(gamma=0.99, ent_coef=entropy, final_ent_coef=entropy / 2)
    if game.time_limited:  # values beyond the limit are never checked, so a horizon far past it only adds drift
        horizon = game.typical_length * (0.8 if game.competitive else 0.4)  # a short one rewards putting a loss off
        chosen["gamma"] = round(min(max(1 - 1 / horizon, 0.9), 0.99), 3)
    chosen["opening_moves"] = min(game.typical_length // 2, 20) if game.suits_openings else 0
    chosen["clip_rewards"] = game.atari and bool(game.layout.frames)  # its usual preprocessing
    chosen["mixed_strategy"] = game.competitive and not game.perfect_information  # argmax cannot bluff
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


def complete(args: Args, game: GameSpec, stated: set[str]) -> dict[str, str]:
    """Fill in what is automatic, and check the whole. Returns the settings that have no effect, and why."""
    fill(args, dict(fixed_opponent_prob=0.25 if args.fixed_opponents else 0.0))
    if args.ent_coef is not AUTO:  # a weight that the user chose does not fade
        fill(args, dict(final_ent_coef=args.ent_coef))
    seating, chosen = make_seating(args, game), recipe(game)
    if args.optimizer == "adam":  # the recipe's steps are Muon's
        chosen["learning_rate"] = min(chosen["learning_rate"], 2e-3)
    minibatch = chosen.pop("minibatch")
    budget = args.limit_by_default(round(chosen.pop("timesteps")))
    fill(args, chosen | network_recipe(game, budget))

    args.fixed_opponents = checked_players(args.fixed_opponents, game, args.network)
    if args.fixed_opponent_prob and not args.fixed_opponents:
        raise UserError("--fixed-opponent-prob needs --fixed-opponents: a snapshot, a run, random, bot or a function.")
    decisions = args.num_envs * args.num_steps * seating.learning_share
    fill(args, dict(num_minibatches=max(round(decisions / minibatch), 1)))
    if decisions < 4 * ranks.size() * args.num_minibatches:
        raise UserError(
            f"A rollout gives a learner about {decisions:.0f} decisions, too few for {args.num_minibatches} "
            "minibatches. Raise --num-envs or --num-steps, or lower --num-minibatches."
        )
    unused: dict[str, str] = {}
    if args.agent == "opre":
        waiting = decisions * seating.num_learners * args.num_actors * (args.queue_size + 1)
        require_room(waiting * all_observations(game).bytes, "the co-players' observations (--num-envs, --num-steps)")
    else:
        unused |= dict.fromkeys(["num_options", "kl_coef", "option_coef"], "the agent is not opre")
    if args.mixed_strategy and not args.fixed_opponents:
        unused["opponent_actions"] = "a mixed strategy always samples"
    if args.fixed_opponent_prob == 1:
        unused["selfplay_recent_prob"] = "no snapshots play"
    if not seating.num_players:
        names = "selfplay_recent_prob opponent_actions num_opponents fixed_opponent_prob"
        unused |= dict.fromkeys([*names.split(), "fixed_opponents"], "every agent learns (see --num-learning-policies)")
    return unused


def design_of(args: Args) -> Design:
    options = args.num_options if args.agent == "opre" else 0
    samples = bool(args.mixed_strategy)
    return Design(args.width, args.depth, args.network, samples, memory=args.memory_units, options=options)


def make_agent(args: Args, seating: Seating, policy: int) -> Agent:
    """What plays. `agent.step(obs, masks, seats, memories)` gives a distribution, values and the next memories."""
    design = replace(design_of(args), seats=seating.trained_seats(policy))
    return Agent(seating.spec, design, args.network).eval()


def make_member(args: Args, run: Run, seating: Seating, policy: int, index: int) -> Member:
    agent = make_agent(args, seating, policy)
    nn.init.constant_(agent.log_std, -1)  # one pass gives few steps in which continuous actions' noise could shrink
    if not run.spec.competitive:  # returns may settle, and in units of their shrinking spread all noise would be large
        agent.value_scale.fade = 0
    if args.agent == "opre":  # q, which no actor or player ever has
        agent.onlooker = Onlooker(run.spec, all_observations(run.spec), args.width, 0, args.num_options, own=False)
    run.setup.apply_init_from(agent)
    agent.to(args.device)
    # Muon's steps do not shrink with the gradient, so its matrices decay.
    optimizer = make_optimizer(agent, args.optimizer, args.learning_rate, args.momentum, weight_decay=0.1)
    return Member(policy, index, agent, optimizer)


def draw_opponent(
    args: Args, pool: SnapshotPool, rng: np.random.Generator, learner: Member, policies: Sequence[int]
) -> Draw:
    """The opponent rule: what one player loads, given the learning policies that it may choose from."""
    if rng.random() < args.fixed_opponent_prob:
        return Draw("fixed", args.fixed_opponents[rng.integers(len(args.fixed_opponents))])
    history = pool.history(int(rng.choice(policies)), int(rng.integers(args.size_population)))  # oldest first
    if rng.random() < args.selfplay_recent_prob:
        return Draw("recent", history[-1])
    return Draw("historical", history[rng.integers(len(history))])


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


def seat_opponents(args: Args, table: Table, drawn: Drawn, fixed: dict[Any, Player]) -> list[Draw]:
    """Each new game picks one of these opponents for each player. One under way keeps its own."""
    room, sample = table.room(), args.opponent_actions == "sample"  # each live opponent costs a forward pass
    for policies, opponents in drawn.items():
        players: list[tuple[Draw, Player]] = []
        for draw, snapshot in opponents[:room]:
            if snapshot:
                players.append((draw, NetworkPlayer(agent_from_snapshot(snapshot, args.network), sample)))
            else:
                players.append((draw, fixed[draw.source]))
        table.offer(policies, players)
    return [draw for opponents in drawn.values() for draw, _ in opponents[:room]]


@torch.inference_mode()
def play_rollout(args: Args, table: Table, streams: Streams, owed: np.ndarray, agents: list[Agent]) -> None:
    """Step every game `num_steps` times. A seat gets a row for each of its decisions, and one for its end.

    A row's reward is all that the seat was paid since its row before, whoever moved. `owed` [game, seat] collects it.
    """
    games, opre = table.games, args.agent == "opre"
    for _ in range(args.num_steps):
        for policy, agent in enumerate(agents):
            where = table.turn_of(policy)  # (games, seats)
            if len(where[0]):
                memories = agent.recall(games, where).numpy()
                distribution, _ = agent.take_turn(games, where)  # from its own observations alone
                actions = distribution.sample()
                games.actions[where] = actions.numpy()
                streams.record(
                    policy,
                    where,
                    obs=games.obs[where],
                    masks=games.mask[where],
                    seats=where[1],
                    memories=memories,
                    actions=games.actions[where],
                    logprobs=distribution.log_prob(actions).numpy(),
                    rewards=owed[where],
                    terminated=np.zeros(len(actions), bool),
                    overviews=games.overviews[where[0]] if opre else None,
                )
                owed[where] = 0
        for player, where in table.players_to_move():
            games.actions[where] = player.act(games, where)

        games.step()  # a finished game restarts at once, but its rewards and end flags stay until the next step
        owed += games.rewards.clip(-1, 1) if args.clip_rewards else games.rewards
        # A time limit is not the end of the world: the learner will value the seat's last observation.
        for policy, agent in enumerate(agents):
            where = table.ended(policy)
            if len(where[0]):
                streams.record(
                    policy,
                    where,
                    last=True,
                    obs=games.final_obs[where],
                    masks=np.ones_like(games.mask[where]),
                    seats=where[1],
                    memories=agent.recall(games, where, final=True).numpy(),
                    actions=np.zeros_like(games.actions[where]),
                    logprobs=np.zeros_like(owed[where]),
                    rewards=owed[where],
                    terminated=games.terminated[where],
                    overviews=games.final_overviews[where[0]] if opre else None,
                )
        table.deal_finished_games()


def open_table(args: Args, host: Host, seating: Seating, rng: np.random.Generator) -> tuple[Table, Streams, np.ndarray]:
    """A member's own batch of games, with its seats' rows and what they are owed."""
    games = host.open(host.capacity)
    if args.agent == "opre":
        games.oversee(all_observations(host.spec))
    # Each episode opens with 0 to `opening_moves` random moves, drawn again if they end it. They are not trained on.
    games.reset(game_seeds(games.size, int(rng.integers(2**63))), opening=(0, args.opening_moves))
    return Table(games, seating, rng, max_live=3 * args.num_opponents), Streams(games), np.zeros_like(games.rewards)


def actor(args: Args, spec: GameSpec, mailbox: Mailbox, seed: int) -> None:
    """Answer each order with one rollout. It has at most `queue_size` orders, which bounds the lag and the memory."""
    seating, rng = make_seating(args, spec), np.random.default_rng(seed)
    host = Host(spec, mailbox.next(), args.num_workers, args.game_timeout)
    sample = args.opponent_actions == "sample"
    fixed = {name: load_player(name, spec, args.network, seed=seed, sample=sample) for name in args.fixed_opponents}
    tables: dict[int, tuple[Table, Streams, np.ndarray]] = {}
    agents: dict[tuple[int, int], Agent] = {}  # one for each member, so that none inherits another's memory
    while True:
        members, weights, updates, drawn = mailbox.next()
        for key, own in zip(enumerate(members), weights, strict=True):
            agents[key] = agents.get(key) or make_agent(args, seating, key[0])
            agents[key].load_state_dict(own)
        table, streams, owed = tables[members[0]] = tables.get(members[0]) or open_table(args, host, seating, rng)
        draws = seat_opponents(args, table, drawn, fixed) if drawn else []
        table.seat_learners(members)
        streams.begin(members)
        play_rollout(args, table, streams, owed, [agents[key] for key in enumerate(members)])
        mailbox.post((members, updates, streams.take(), table.take_results(), draws))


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
    log_q = agent.onlooker(batch.overviews, batch.seats)[0].log_softmax(1)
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
    policy, values, _ = agent.unroll(batch.obs, batch.masks, batch.seats, batch.memories, batch.tracks)
    loss = values.new_zeros(())
    figures: dict[str, Tensor] = {}
    if isinstance(policy, Mixture):
        policy, values, loss, figures = weigh_options(args, agent, policy, batch, learnt)
    logprobs = policy.log_prob(batch.actions)

    with torch.no_grad():
        ratios = (logprobs - batch.logprobs).clamp(max=20).exp()  # from the actor's policy to the one that learns
        rows = Batch(values=values * ~batch.terminated, rewards=batch.rewards, ratios=ratios, tracks=batch.tracks)
        rows = rows.sequences(int(batch.tracks.unique_consecutive(return_counts=True)[1].max()))
        targets, advantages = (column[rows.valid][learnt] for column in vtrace(args, rows))
        _, mean, variance = PEERS.moments(advantages)
        # The mean is weighed as each advantage is, or actions that the policy has given up would be pushed on for ever.
        advantages = advantages - ratios[learnt].clamp(max=args.rho_clip) * mean
        # By their own spread alone, a settled policy's small errors would outweigh the entropy bonus, and trap it.
        advantages = advantages / torch.maximum(variance.sqrt(), agent.value_scale.std).clamp_min(1e-12)

    pg_loss = -(advantages * logprobs[learnt]).mean()
    # In units of the returns' spread, so that the size of a game's rewards does not matter. At first it is unknown.
    spread = agent.value_scale.std.where(agent.value_scale.std > 0, torch.inf)
    v_loss = 0.5 * ((values[learnt] - targets) / spread).square().mean()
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
    PEERS.average_gradients(agent.parameters(), len(targets))
    nn.utils.clip_grad_norm_(agent.parameters(), args.max_grad_norm)
    optimizer.step()

    agent.value_scale.update(*PEERS.moments(targets))  # the value head learns standardised returns
    seen = ~batch.terminated
    agent.track_observations(batch.obs[seen], PEERS.moments)
    if args.agent == "opre":
        agent.onlooker.track(batch.overviews[seen], batch.seats[seen], PEERS.moments)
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


def train(args: Args, run: Run, colleagues: Colleagues) -> None:
    seating = make_seating(args, run.spec)
    run.say("\n".join(seating.explain()))
    if args.fixed_opponents and not args.fixed_opponent_prob:
        run.say(
            "With --fixed-opponent-prob 0, the --fixed-opponents only measure the run, and are never trained against."
        )
    actors = [f"actor {index}" for index in range(args.num_actors)]
    for name in actors:
        colleagues.start(name, actor)
    colleagues.send(actors, ranks.own_games(args.num_envs))  # all games, unless under torchrun
    run.pool.device = "cpu"  # its snapshots go to the actors
    population = Population(run, seating, partial(make_member, args, run, seating), args.size_population)
    scoreboard = Scoreboard(run)
    standings = Standings(population, run.host(args.num_envs), args.fixed_opponents)  # these only watch
    untold: dict[str, Drawn] = {}  # the opponents that each actor has yet to hear of

    def reload(swap: bool) -> None:
        if swap:
            for member in population.learners:
                population.snapshot(member)
            population.take_turns()  # each learner takes up its next member, in shuffled rounds
        untold.update(dict.fromkeys(actors, draw_from_pool(args, run, population, population.learners[0])))

    def order(name: str) -> None:
        weights = [member.agent.playing_weights() for member in population.learners]
        updates = [member.iterations for member in population.learners]
        colleagues.send([name], (population.current, weights, updates, untold.pop(name, None)))

    reload(swap=not population.current)  # a resumed run keeps its learners, but its games are new
    for name in actors * args.queue_size:
        order(name)

    # Actors are heard in turn, so that one seed gives one result, and all ranks train the same member together.
    turns = itertools.cycle(actors)
    while run.continues():
        name = next(turns)
        if not (rollout := colleagues.receive([name], lambda: ranks.size() > 1 or not run.signal)):
            continue
        members, updates, batches, results, draws = rollout
        learners = [population.members[policy][index] for policy, index in enumerate(members)]
        for member, played_after in zip(learners, updates, strict=True):
            run.log("charts/policy_lag", member.iterations - played_after)  # in rollouts
            learn(args, run, member, batches.get(member.policy))
        population.count_iteration(learners, args.num_envs * args.num_steps)
        scoreboard.log_draws(draws)
        for member, finished in zip(learners, results, strict=False):
            scoreboard.log_results(member, finished)
        run.advance(args.num_envs * args.num_steps)

        if run.iteration % args.iterations_per_reload == 0:
            reload(swap=True)
        order(name)
        standings.rate()
    standings.conclude()
    run.advise(memory=True)


@exits_cleanly
def main(argv: Sequence[str] | None = None) -> None:
    setup = configure(Script(__file__, Args, complete, copy_of="impala", design=design_of), argv, __doc__)
    with Run(setup) as run, Colleagues(run) as colleagues:
        train(setup.args, run, colleagues)


if __name__ == "__main__":
    main()
