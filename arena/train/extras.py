"""What the PPO scripts do for other games than the main job's. Each extra has its own flags, checks and state.

To add one, write its class and its flags here, list it in EXTRAS, and give any automatic default in checks/defaults.py.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from torch import Tensor

from arena.common.settings import AUTO, setting, switch
from arena.errors import UserError
from arena.games import GameSpec
from arena.nn import ActionDistribution, Agent
from arena.nn.recurrent import marked_entries
from arena.run import Run
from arena.train.averaging import StrategyAverage
from arena.train.member import Coefs, Extra, Member
from arena.train.rollout import Batch, Rollout


@dataclass
class PlainExtraArgs:
    """Of the extras that leave the shapes of an update alone."""

    # Rewards
    clip_rewards: bool | None = None
    """learn from rewards clipped to -1 and 1; by default only for Atari"""
    par_return: float = setting(AUTO)
    """what values start at and are discounted towards; at 0, rivals whom the end costs would learn to put it off"""
    points_coef: float = setting(AUTO, at_least=0)
    """what a usual final lead in the game's scores() is paid at first, beside a win's 1; it falls to 0"""

    # Mixed strategies, and partners
    hidden_information: bool | None = switch(fixed=True)
    """learn a mixed strategy, which samples its moves; by default where rivals hide things, or seats move at once"""
    average: Literal["none", "weights", "strategies"] = setting(AUTO, fixed=True)
    """what snapshots hold in place of the newest weights: a running mean of those, or the run's mean strategy"""
    floor_coef: float = setting(AUTO, at_least=0)
    """the weight, beside the entropy's, of a bonus that keeps every move being tried, however badly it has done"""


@dataclass
class ExtraArgs(PlainExtraArgs):
    anchor_coef: float = setting(AUTO, at_least=0)
    """the weight of a KL penalty towards the run's mean strategy, which damps the learner's circling"""

    # What the network is given
    memory: bool | None = switch(fixed=True)
    """remember what each seat has seen in this episode, by an LSTM; by default if its observation forgets"""
    memory_units: int = setting(AUTO, at_least=1, at_most=16_384, fixed=True)
    """the size of that LSTM"""
    forecast_coef: float = setting(AUTO, at_least=0, fixed=True)
    """the weight of a loss for foretelling the seat's next observation, which teaches the LSTM what to keep"""
    central_critic: bool | None = switch(fixed=True)
    """in training, judge positions from the game's state(), or every seat's observation; by default for a team"""

    # Going on from a teacher
    handover: bool | None = switch(fixed=True)
    """warm the value first, and hold the policy near --init-from for a while; by default if that is from imitate.py"""
    warmup_iterations: int = setting(AUTO, at_least=0)
    """a member's first iterations, in which rewards move only its value and its steps grow; at most 8 by default"""
    teacher_coef: float = setting(0.3, at_least=0)
    """the weight of a KL penalty towards those first weights"""
    teacher_share: float = setting(0.3, above=0, at_most=1)
    """the share of the run over which it falls to 0"""

    compile: bool = False
    """pass the update's network through torch.compile, which needs a C++ compiler; on a GPU, as CUDA graphs"""


class Rewards(Extra):
    """Clips rewards, and discounts towards par instead of 0, so that putting off a costly end gains nothing."""

    @staticmethod
    def is_wanted(args: Any) -> bool:
        return bool(args.clip_rewards or args.par_return)

    def extend(self, agent: Agent) -> None:
        agent.value_scale.mean.fill_(self.args.par_return)

    def after_rollout(self, rollout: Rollout) -> None:
        rewards = rollout.rewards[1:]  # step 0 is left over from the rollout before
        if self.args.clip_rewards:
            rewards.clip(-1, 1, out=rewards)
        rewards += (1 - self.args.gamma) * self.args.par_return * rollout.decided[1:]


class Points(Extra):
    """Pays each change in a side's lead, which says far sooner than the result what a move did. That fades out, so the
    player ends by playing to win, and not for a margin."""

    FADED_AT = 0.9  # of the run

    def __init__(self, args: Any) -> None:
        super().__init__(args)
        self._square, self._progress = 0.0, 0.0  # a running mean of the squared change in a step

    @staticmethod
    def is_wanted(args: Any) -> bool:
        return bool(args.points_coef)

    @staticmethod
    def settle(args: Any, game: GameSpec, members: int) -> dict[str, str]:
        if game.keeps_score:
            return {}
        args.points_coef = 0.0
        return {"points_coef": "the game has no scores()"}

    def after_rollout(self, rollout: Rollout) -> None:
        spec, points, rollout.games.points_log = rollout.games.spec, rollout.games.points_log, []
        if not points:  # they are logged from the second rollout on
            return
        same = np.equal.outer(spec.teams, spec.teams) | (not spec.competitive)
        rivals = ~same / np.maximum((~same).sum(0), 1)
        leads = np.array(points) @ (same / same.sum(0) - rivals)  # [step, game, seat]
        square = float(np.square(leads).mean())
        self._square += (square - self._square) * (0.5 if square > 4 * self._square else 0.05)
        if usual_lead := (self._square * spec.typical_length) ** 0.5:
            weight = self.args.points_coef * max(1 - self._progress / self.FADED_AT, 0)
            rollout.rewards[1:] += weight * spec.stake * spec.reward_gain * leads / usual_lead

    def before_update(self, member: Member, batch: Batch, coefs: Coefs, progress: float) -> None:
        self._progress = progress


class CentralCritic(Extra):
    """`agent.evaluate` then gives two rows of values, the agent's own and the critic's, and both learn."""

    @staticmethod
    def is_wanted(args: Any) -> bool:
        return bool(args.central_critic)

    def extend(self, agent: Agent) -> None:
        agent.add_critic()


class Teacher(Extra):
    """Advantages mean little until the value fits, and a clone's skill is soon lost to them."""

    @staticmethod
    def is_wanted(args: Any) -> bool:
        return bool(args.handover)

    @staticmethod
    def settle(args: Any, game: GameSpec, members: int) -> dict[str, str]:
        if not getattr(args, "handover", False):  # which a script may have dropped
            return dict.fromkeys(["warmup_iterations", "teacher_coef", "teacher_share"], "there is no --handover")
        if not args.init_from:
            raise UserError("--handover holds the policy near --init-from. Give that too, or drop it.")
        by_steps = args.total_timesteps and args.total_timesteps // (args.num_envs * args.num_steps)
        limits = args.total_iterations, by_steps
        iterations = min((limit // members for limit in limits if limit is not None), default=math.inf)
        args.fill(dict(warmup_iterations=int(min(iterations / 8, 8))))
        return {}

    def start(self, agent: Agent) -> None:
        self.parts["teacher"], self._coef = agent.frozen_copy(), 0.0

    def before_update(self, member: Member, batch: Batch, coefs: Coefs, progress: float) -> None:
        args = self.args
        coefs.learning_rate *= min((member.iterations + 1) / (args.warmup_iterations + 1), 1)
        coefs.policy *= member.iterations >= args.warmup_iterations
        self._coef = args.teacher_coef * max(1 - progress / args.teacher_share, 0)

    def loss(self, mb: Batch, distribution: ActionDistribution, coefs: Coefs) -> Tensor | float:
        return self._coef and self._coef * self.parts["teacher"].evaluate(mb)[0].kl(distribution).mean()


class Floor(Extra):
    """Partners would give up a move that fails until both have learnt it."""

    @staticmethod
    def is_wanted(args: Any) -> bool:
        return bool(args.floor_coef)

    @staticmethod
    def settle(args: Any, game: GameSpec, members: int) -> dict[str, str]:
        if max(args.ent_coef, args.final_ent_coef) > 0 or getattr(args, "ent_coef_range", None):
            return {}
        return {"floor_coef": "it is a multiple of the entropy's weight, which is never above 0"}

    def loss(self, mb: Batch, distribution: ActionDistribution, coefs: Coefs) -> Tensor:
        """KL(uniform || policy), less a constant."""
        weight = coefs.entropy * (coefs.entropy > 0)  # which may be a tensor
        return -self.args.floor_coef * weight * distribution.mean_log_prob().mean()


class MeanStrategy(Extra):
    """Mixed strategies circle their equilibrium, and their mean settles on it."""

    @staticmethod
    def is_wanted(args: Any) -> bool:
        return args.average == "strategies"

    @staticmethod
    def settle(args: Any, game: GameSpec, members: int) -> dict[str, str]:
        if args.average != "strategies":
            return {"anchor_coef": "--average is not strategies"}
        if args.memory or not game.layout.discrete:
            raise UserError("--average strategies needs single choices, and no memory. Give --average weights.")
        return {}

    def start(self, agent: Agent) -> None:
        self.average = agent.frozen_copy()
        self.parts["strategies"] = StrategyAverage(self.average)
        if agent.spec.small_tree:  # only the average has to be a network
            agent.add_table()

    def before_update(self, member: Member, batch: Batch, coefs: Coefs, progress: float) -> None:
        strategies = self.parts["strategies"]
        batch.mean_strategy = strategies.add(member.agent, batch, (member.iterations + 1) ** 2)  # later ones count more
        strategies.fit(2, progress)

    def loss(self, mb: Batch, distribution: ActionDistribution, coefs: Coefs) -> Tensor:
        """KL(mean strategy || policy), less a constant."""
        return -self.args.anchor_coef * (mb.mean_strategy * distribution.logits[:, 0]).sum(1).mean()


class MeanWeights(Extra):
    """Stands in for the mean strategy where a memory keeps that from being tabulated."""

    @staticmethod
    def is_wanted(args: Any) -> bool:
        return args.average == "weights"

    def start(self, agent: Agent) -> None:
        self.average = agent.frozen_copy()

    def after_update(self, member: Member) -> None:
        member.player.move_towards(member.agent, 5 / (member.iterations + 5))


class Forecast(Extra):
    """To foretell what a move will show, a seat must remember what it has seen."""

    @staticmethod
    def is_wanted(args: Any) -> bool:
        return bool(args.memory and args.forecast_coef)

    @staticmethod
    def settle(args: Any, game: GameSpec, members: int) -> dict[str, str]:
        if not args.memory:
            return dict.fromkeys(["memory_units", "forecast_coef"], "there is no --memory")
        if marked_entries(game.layout):
            return {}
        args.forecast_coef = 0.0
        return {"forecast_coef": "the observation is too large to foretell"}

    def extend(self, agent: Agent) -> None:
        agent.add_forecast()
        self._head = agent.forecast

    def loss(self, mb: Batch, distribution: ActionDistribution, coefs: Coefs) -> Tensor:
        return self.args.forecast_coef * self._head.loss(distribution.features, mb)


class Compiled(Extra):
    @staticmethod
    def is_wanted(args: Any) -> bool:
        return args.compile

    @staticmethod
    def settle(args: Any, game: GameSpec, members: int) -> dict[str, str]:
        if game.axes and not args.network:
            return {"compile": "named axes are not compiled"}
        return {"compile": "a memory is not compiled"} if args.memory else {}

    def extend(self, agent: Agent) -> None:
        agent.compiles = True


EXTRAS: list[type[Extra]] = [
    Rewards,
    Points,
    CentralCritic,
    Teacher,
    Floor,
    MeanStrategy,
    MeanWeights,
    Forecast,
    Compiled,
]
PLAIN_EXTRAS: list[type[Extra]] = [Rewards, Points, Floor, MeanWeights]


def prepare_with_extras(args: Any, run: Run, agent: Agent, kinds: Sequence[type[Extra]] = ()) -> list[Extra]:
    """`run.prepare(agent)`, with the extras that these settings call for. The main job has none."""
    extras = [kind(args) for kind in kinds or EXTRAS if kind.is_wanted(args)]
    for extra in extras:
        extra.extend(agent)
    run.prepare(agent)
    for extra in extras:
        extra.start(agent)
    return extras
