"""The members of every learning policy, and their turns to train."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from arena.games import find_global_state, game_seeds
from arena.judge.sparring import make_partner
from arena.nn.optimizer import Muon
from arena.play import NetworkPlayer, Player
from arena.play.payoffs import Payoffs
from arena.run import Run, ranks
from arena.train.auditor import Auditor
from arena.train.evaluator import Evaluator
from arena.train.member import Member
from arena.train.results import Draw, Drawn, Results, TrainingLog
from arena.train.schedule import Schedule
from arena.train.seated import SeatedGames, load_fixed_opponents
from arena.train.seating import Seating
from arena_utils import Snapshot, SnapshotId


class Population:
    """`members[policy][index]`, each made by `make_member(args, run, design, policy, index)`, and in the pool at once.

    `make_opponent(args, member, snapshot)` gives a snapshot's player. Members beyond --size-population are
    `exploiters`, which only serve the others. The numbers under `info_keys` in a game's `info` go to `games.info`.
    A timestep costs as much as `cost` plain moves, by which judging and audits are budgeted.
    """

    def __init__(
        self,
        run: Run,
        make_member: Callable[..., Member],
        make_opponent: Callable[..., Player] | None = None,
        exploiters: int = 0,
        info_keys: Sequence[str] = (),
        cost: float = 1,
    ) -> None:
        self.run, args = run, run.args
        self._make_member, self._make_opponent, self._info_keys = make_member, make_opponent, info_keys
        self.seating, self.host = Seating.of(args, run.spec), run.host(ranks.own_games(args.num_envs))
        policies, size = range(self.seating.num_learners), args.size_population + exploiters
        self.members = [[self.new_member(policy, index) for index in range(size)] for policy in policies]
        self.schedule = Schedule(run, len(policies), size)
        self._seated: dict[int, SeatedGames] = {}  # for each member of the first policy; they pause while it rests
        self.evaluator = Evaluator(run, self.host, self._entrants(), args.size_population, args.fixed_opponents, cost)
        scheduler = self.evaluator.scheduler
        payoffs = Payoffs(scheduler, self._rivals, run.pool.get, self._player_of, lambda: run.timesteps, args.seed)
        run.payoffs, run.pool.in_use = run.keep("payoffs", payoffs), self._in_use
        run.keep("population", self)
        run.before_stopping.append(self._save_everyone)
        self.fill_pool()
        self.log, self.auditor = TrainingLog(run), Auditor(run, self.host, cost)
        self._fixed = load_fixed_opponents(args, run.spec, run.new_seed, args.device) if make_opponent else {}

    @property
    def everyone(self) -> list[Member]:
        return [member for members in self.members for member in members]

    def turns(self) -> Iterator["Turn"]:
        """Each learner takes up its next member, until the run ends. Then the members are ranked."""
        while self.run.continues():
            finished = [member for indices in self.schedule.under_way for member in self.at(indices)]
            is_new = self.schedule.begin()  # a resumed run keeps its learners, but its games are new
            yield Turn(self, self.unsaved(finished) if is_new else [])
            self.schedule.end()
        self.evaluator.conclude(self._save_everyone)

    def at(self, indices: Sequence[int]) -> list[Member]:
        """One member of each policy."""
        return [self.members[policy][index] for policy, index in enumerate(indices)]

    def new_member(self, policy: int, index: int, generation: int = 0) -> Member:
        """A member with its own initial weights, the same on every rank."""
        run = self.run
        design = replace(run.setup.design, seats=self.seating.trained_seats(policy))
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(game_seeds(1, run.args.seed, policy, index, generation, 0)[0]))
            member = self._make_member(run.args, run, design, policy, index)
        if isinstance(member.optimizer, Muon) and ranks.are_local() and not ranks.apart():
            member.optimizer.team = ranks.rank(), ranks.size(), ranks.total
        return member

    def overwrite(self, member: Member, source: Member) -> None:
        """Give a member another's weights, optimiser state, parts and scores. It keeps its counters and history."""
        own = {"iterations": member.iterations, "timesteps": member.timesteps, "notes": member.notes}
        member.load_state_dict(source.state_dict() | own)
        member.experience.clear()  # made with weights that it no longer has
        for seated in self._seated.values():
            seated.forget(member)

    def seat(self, learners: list[Member], drawn: Drawn) -> SeatedGames:
        """The learners' games, with these opponents for the episodes to come."""
        run, first, make_opponent = self.run, learners[0], self._make_opponent
        assert make_opponent
        if first.index not in self._seated:
            state = find_global_state(run.spec) if first.agent.critic else None
            seed, rng = run.new_seed(), np.random.default_rng(run.new_seed())
            self._seated[first.index] = SeatedGames(
                run.args, self.host, self.seating, seed, rng, state, self._info_keys
            )
            self.auditor.watch(self._seated[first.index].games)
        for draw, _ in itertools.chain(*drawn.values()):
            if draw.kind == "sparring" and (name := str(draw.source)) not in self._fixed:
                self._fixed[name] = make_partner(name, run.spec, run.new_seed())
        seated = self._seated[first.index]
        draws = seated.offer(drawn, self._fixed, lambda policy, saved: make_opponent(run.args, learners[policy], saved))
        seated.seat_learners([member.index for member in learners])
        self.log.draws(draws)
        return seated

    def unsaved(self, members: Sequence[Member]) -> list[Member]:
        """Those whose present weights the pool lacks. Only the leading rank has a pool."""
        return [member for member in members if self.run.leads and self._has_changed(member)]

    def fill_pool(self) -> None:
        """Save whoever has no snapshot: at the start, or once all its files have been lost."""
        self._save([member for member in self.everyone if not self.run.pool.history(member.policy, member.index)])

    def state_dict(self) -> dict[str, Any]:
        kept = set(self.run.pool.ids())
        for member in self.everyone:  # scores against thinned snapshots would pile up
            member.curriculum.record = {key: tally for key, tally in member.curriculum.record.items() if key in kept}
        return {"members": [member.state_dict() for member in self.everyone], **self.schedule.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if self.run.setup.corrected:  # there may be more policies now, or fewer
            for member, saved in zip(self.everyone, itertools.cycle(state["members"])):
                member.inherit(saved)
            return
        for member, saved in zip(self.everyone, state["members"], strict=True):
            member.load_state_dict(saved)
        self.schedule.load_state_dict(state)

    def _entrants(self) -> dict[str, list[Member]]:
        """What gets a rating: each member, or with fixed seats the members of one number together."""
        if self.seating.trained_seats(0) is None:
            return {member.name: [member] for member in self.everyone}
        return {f"member_{index}": list(own) for index, own in enumerate(zip(*self.members, strict=True))}

    def _in_use(self) -> set[Any]:
        playing = {draw.source for seated in self._seated.values() for draw, _ in seated.live.values()}
        return playing | self.run.payoffs.support.keys()

    def _rivals(self) -> list[SnapshotId]:
        """An exploiter is nobody's opponent until it has done its work."""
        return [one for one in self.run.pool.ids() if one.member < self.run.args.size_population or one.iteration]

    def _player_of(self, snapshot_id: SnapshotId) -> Player:
        snapshot = self.run.pool.get(snapshot_id)
        assert snapshot
        return NetworkPlayer(self.members[snapshot_id.policy][0].agent.frozen_copy(snapshot["weights"]))

    def _has_changed(self, member: Member) -> bool:
        history = self.run.pool.history(member.policy, member.index)
        if history and history[-1].iteration == self.run.iteration:
            return False
        if not (history and (newest := self.run.pool.get(history[-1]))):
            return True
        return not all(torch.equal(newest["weights"][name], x.cpu()) for name, x in member.player.state_dict().items())

    def _save(self, members: list[Member]) -> None:
        run = self.run
        for member in self.unsaved(members):
            run.pool.add(SnapshotId(member.policy, member.index, run.iteration), member.player.snapshot(**run.origin))

    def _save_everyone(self) -> None:
        for member in self.everyone:
            self.run.require_finite(member.agent.is_finite())  # the run may have stopped in the middle of an update
        self._save([member for member in self.everyone if member.index < self.run.args.size_population])
        if self.run.leads and self.run.payoffs.ids:  # so that `nash:RUN` finds the table whole
            self.run.payoffs.update(passes=4)


class Turn:
    """From one reload to the next. `learners` has this process's member of each policy, or none if it must wait.

    Only the leading process has the pool, so elsewhere nobody is `unsaved`, and there are no `vacancies`.
    """

    def __init__(self, population: Population, unsaved: list[Member]) -> None:
        self.unsaved, self._population = unsaved, population
        self._run, self._schedule = population.run, population.schedule
        self._by_rank = {rank: population.at(indices) for rank, indices in self._schedule.by_rank().items()}
        self._own_rank = ranks.rank() if ranks.apart() else 0
        self.learners = self._by_rank.get(self._own_rank, [])
        self._drawn: dict[int, Drawn] = {
            rank: {key: [] for key in population.seating.pools()} for rank in self._by_rank
        }
        self._has_begun = False

    @property
    def ends_round(self) -> bool:
        """Whether every member has now had a whole turn."""
        return self._schedule.turn_is_over and self._schedule.round_is_over

    def vacancies(self) -> Iterator[tuple[Member, tuple[int, ...]]]:
        """For each opponent that is wanted: a learner, and the policies that it may be drawn from. `fill` each."""
        for rank, drawn in self._drawn.items():
            for policies, self._filling in drawn.items():
                while self._run.leads and len(self._filling) < self._run.args.num_opponents:
                    yield self._by_rank[rank][0], policies

    def fill(self, draw: Draw, snapshot: Snapshot | None) -> None:
        """A fixed opponent has no snapshot. If another's file was damaged, the vacancy comes again."""
        if snapshot or not isinstance(draw.source, SnapshotId):
            self._filling.append((draw, snapshot))
        else:
            self._population.fill_pool()

    def opponents(self) -> Drawn:
        """What was drawn for this process's learners. Every process must ask, once."""
        return ranks.share(self._drawn).get(self._own_rank, {})

    def iterations(self) -> Iterator[SeatedGames]:
        """The learners' games, once for each iteration. Between two, the run is scored, rated and saved."""
        drawn = self.opponents()
        seated = self._population.seat(self.learners, drawn) if self.learners else None
        while self.continues():
            if seated:
                yield seated
            self.finish_iteration(self.learners, seated.take_results() if seated else [])

    def continues(self) -> bool:
        just_asked, self._has_begun = not self._has_begun, True
        return not self._schedule.turn_is_over and (just_asked or self._run.continues())

    def finish_iteration(self, learners: list[Member], results: list[Results]) -> None:
        run, timesteps = self._run, self._run.args.num_envs * self._run.args.num_steps
        for member in learners:
            run.require_finite(member.agent.is_finite())
            member.iterations += 1
            member.timesteps += timesteps
        for member, own in zip(learners, results, strict=False):
            self._population.log.results(member, own)
            for draw, payoffs in own.payoffs.items():
                if isinstance(draw.source, SnapshotId):
                    member.curriculum.update_payoff(draw.source, payoffs)
        self._schedule.count_iteration()
        if learners:  # at once, so that the counters agree even if another rank has died
            run.advance(timesteps)
        if ranks.apart():  # the leading rank gets what the others have learnt and logged
            run.relay.deliver()
            for rank, states in enumerate(ranks.collect([member.state_dict() for member in learners])[1:], 1):
                for member, state in zip(self._by_rank.get(rank, ()), states, strict=True):
                    member.load_state_dict(state)
            for _ in self._by_rank.keys() - {self._own_rank}:
                run.advance(timesteps)
        if learners:
            self._population.auditor.look([member.player for member in learners])
        self._population.evaluator.rate()
