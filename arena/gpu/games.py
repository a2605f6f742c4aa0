"""Compiled games on the host, in buffers that stay where they are, so that a CUDA graph can copy to and from them."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from arena import stops
from arena.games import game_seeds
from arena.games.adapters.sources import make_built_in
from arena.games.stepping.fixed import Outcomes, Rows, Starts, advance
from arena.games.stepping.watchdog import blame
from arena.gpu.opponents import Opponent
from arena.run import Run
from arena.train import Batch, Coefs, Member, Rollout, Seating
from arena.train.results import Results, results_of


class Half:
    """Half of the games, which are `games` in the whole. The host steps one while the device decides for the other."""

    def __init__(self, whole: "FixedGames", games: slice, seed: int) -> None:
        self._whole, self.games = whole, games
        size, layout, seats = games.stop - games.start, whole.spec.layout, whole.spec.num_seats
        states = np.repeat(whole.rules.blank, size)
        states["rng"] = game_seeds(size, seed)
        self._actions, self._seen = whole.shared(size, np.int64), Batch()
        self._seen.obs = whole.shared((size, layout.observation_size), layout.dtype)
        self._seen.masks = whole.shared((size, layout.choices), bool)
        self._seen.seats, self._seen.controllers = whole.shared(size, np.int64), whole.shared(size, np.int64)
        shared = [tensor.numpy() for tensor in (self._actions, *vars(self._seen).values())]
        self._rows = Rows._make([states, *shared, np.zeros((size, seats), np.int64), np.zeros(size, np.int64)])
        self._decided = torch.cuda.Event() if whole.on_gpu else None
        self.step(0, fresh=True)

    def upload(self, row: Batch) -> None:
        """Fill the `obs`, `masks`, `seats` and `controllers` of the games' movers."""
        for name, column in vars(self._seen).items():
            getattr(row, name).copy_(column, non_blocking=self._whole.on_gpu)

    def download(self, actions: Tensor) -> None:
        self._actions.copy_(actions, non_blocking=self._whole.on_gpu)

    def expect_actions(self) -> None:
        """`step` will wait for what the device has been given so far."""
        if self._decided:
            self._decided.record()

    def step(self, step: int, fresh: bool = False) -> None:
        """Play the actions. A game that ends begins again, with new seats."""
        whole = self._whole
        if self._decided:
            self._decided.synchronize()
        stops.check()
        outcomes = Outcomes._make(array[step, self.games] for array in whole.outcomes)
        bounds = np.linspace(0, len(self._actions), whole.shares + 1, dtype=int).tolist()
        advance_share = partial(advance, self._rows, outcomes, whole.starts, whole.rules.sides, fresh)
        with blame(whole.spec.env_id):
            others = whole.threads.map(advance_share, bounds[1:], bounds[2:])
            advance_share(*bounds[:2])
            list(others)


class FixedGames:
    """--num-envs games, which go on from one member's turn to the next."""

    def __init__(self, run: Run, seating: Seating) -> None:
        args, self.spec = run.args, run.spec
        self.rules, self.on_gpu = make_built_in(args.env_id, run.spec.env_kwargs), args.device.startswith("cuda")
        self.shares = max(args.num_workers, 1)
        self.threads = run.exits.enter_context(ThreadPoolExecutor(self.shares))
        # The first games open at every stage. Or where all are of one length, each rollout would show only one stage.
        stages = max(run.spec.typical_length - 1, args.opening_moves)
        self.starts = Starts(stages, self.rules.blank[:0], 0.0, seating.place_of_seat, seating.num_learners)
        games, seats = (args.num_steps, args.num_envs), (args.num_steps, args.num_envs, run.spec.num_seats)
        self._rewards, self._ended = self.shared(seats, np.float32), self.shared(games, bool)
        self.outcomes = Outcomes(
            movers=np.zeros(games, np.int64),
            rewards=self._rewards.numpy(),
            points=np.zeros(seats, np.float32),
            ended=self._ended.numpy(),
            lengths=np.zeros(games, np.int64),
            returns=np.zeros(seats),
            seated=np.zeros(seats, np.int64),
        )
        middle = args.num_envs // 2
        self.halves = [Half(self, games, run.new_seed()) for games in (slice(0, middle), slice(middle, 2 * middle))]
        self.starts = self.starts._replace(opening=args.opening_moves)
        self.acting = np.zeros(seats[1:], bool)  # with `spec` and `points_log`, what extras read of a rollout's games
        self.points_log: list[np.ndarray] = []

    def shared(self, shape: Any, dtype: Any) -> Tensor:
        """Zeros that NumPy can write, and that a GPU can copy without waiting."""
        tensor = torch.from_numpy(np.zeros(shape, dtype))
        return tensor.pin_memory() if self.on_gpu else tensor

    def revisit(self, positions: np.ndarray, probability: float) -> None:
        """From now on, a new game begins at one of these states so often."""
        self.starts = self.starts._replace(positions=positions, probability=float(probability))

    def shape_rewards(self, member: Member, progress: float) -> None:
        """Let its extras change the rewards of the steps that have just been played."""
        if not member.extras:
            return
        games: Any = self
        rollout, self.points_log = Rollout(len(self._rewards), games, None), list(self.outcomes.points)
        rollout.rewards[1:] = self.outcomes.rewards
        rollout.decided[1:] = self.outcomes.movers[..., None] == np.arange(self.spec.num_seats)
        for extra in member.extras:
            extra.after_rollout(rollout)
            extra.before_update(member, Batch(), Coefs(0, 0), progress)  # a plain extra reads only the progress
        self.outcomes.rewards[:] = rollout.rewards[1:]

    def upload(self, rewards: Tensor, ended: Tensor) -> None:
        """Of those steps: [step, game, seat] and [step, game]."""
        rewards.copy_(self._rewards, non_blocking=self.on_gpu)
        ended.copy_(self._ended, non_blocking=self.on_gpu)

    def results(self, opponents: Sequence[Opponent]) -> list[Results]:
        """For each learner, the whole episodes that those steps ended."""
        outcomes, learners = self.outcomes, self.starts.num_learners
        ended = np.nonzero(outcomes.lengths)
        ends = [opponent.games.stop for opponent in opponents]
        keys = learners + np.searchsorted(ends, ended[1] % self.halves[0].games.stop, "right")
        seated = outcomes.seated[ended]
        episodes = np.where(seated < learners, seated, keys[:, None]), outcomes.returns[ended], outcomes.lengths[ended]
        draws = {key: opponent.draw for key, opponent in enumerate(opponents, learners)}
        return [results_of(self.spec, policy, draws, *episodes) for policy in range(learners)]
