"""A batch of training games, with who controls each seat."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from arena.games import GameSpec, GlobalState, Host, Where, game_seeds
from arena.play import Player, find, load_player
from arena.train.member import Member
from arena.train.results import Draw, Drawn, Results, results_of
from arena.train.rollout import Carried
from arena.train.seating import Seating
from arena_utils import Snapshot

T = TypeVar("T")
WHOLE_BOUTS, LATER, REMEMBERED = 1 / 8, 1.5, 64  # see `_relieve_partners`


def load_fixed_opponents(args: Any, spec: GameSpec, seed: Callable[[], int], device: str = "cpu") -> dict[str, Player]:
    """One that was trained to mix its moves samples them. In a run of mixed strategies, no other does."""
    mixes = getattr(args, "hidden_information", False) or getattr(args, "mixed_strategy", False)
    options: dict[str, Any] = {"sample": args.opponent_actions == "sample" and not mixes, "device": device}
    return {name: load_player(name, spec, args.network, seed=seed(), **options) for name in args.fixed_opponents}


class SeatedGames:
    """`controller[game, seat]` is a learning policy's number, or the key of an opponent in `live`.

    Each episode opens with 0 to --opening-moves random moves, drawn again if they end it. They are not trained on.
    """

    def __init__(
        self,
        args: Any,
        host: Host,
        seating: Seating,
        seed: int,
        rng: np.random.Generator,
        global_state: GlobalState | None = None,
        info_keys: Sequence[str] = (),
    ) -> None:
        self.games = games = host.open(host.capacity, info_keys=info_keys)
        if global_state:
            games.keep_global_state(global_state)
        games.reset(game_seeds(games.size, seed), opening=(0, args.opening_moves))
        self.seating, self.rng, self.max_live = seating, rng, 3 * args.num_opponents  # each costs a forward pass
        self.controller = np.full((games.size, games.spec.num_seats), -1)
        self.live: dict[int, tuple[Draw, Player]] = {}
        self.carried: Carried | None = None
        self.pools = seating.pools()
        self._offered: dict[tuple[int, ...], list[int]] = {}
        self._draws: dict[int, Draw] = {}  # outlives `live` until the results are taken
        self._next_key = seating.num_learners
        self._members: list[int] = []
        self._whole = np.ones(games.size, bool)
        self._relief = np.full(games.size, np.inf)  # the step at which a game's sparring partner leaves it
        self._defeats: deque[int] = deque(maxlen=REMEMBERED)  # the lengths of whole games that partners have won
        self._finished: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def offer(self, drawn: Drawn, fixed: dict[str, Player], load: Callable[[int, Snapshot], Player]) -> list[Draw]:
        """New games take their opponents from these draws, and games under way keep theirs. Returns those that fit.

        `load(policy, snapshot)` gives a snapshot's player. If old games leave no room, the last one drawn plays on.
        """
        seated = set(np.unique(self.controller).tolist()) | {keys[-1] for keys in self._offered.values()}
        self.live = {key: entry for key, entry in self.live.items() if key in seated}
        room = max(self.max_live - len(self.live) // max(len(self.pools), 1), 0)
        for pool, opponents in drawn.items():
            keys = []
            for draw, snapshot in opponents[:room]:
                key = next((key for key, entry in self.live.items() if entry[0] == draw), self._next_key)
                source: Any = draw.source
                if draw.live:
                    key = source.policy
                elif key == self._next_key:
                    player = load(source.policy, snapshot) if snapshot else fixed[source]
                    self.live[key], self._draws[key], self._next_key = (draw, player), draw, key + 1
                keys.append(key)
            self._offered[pool] = keys or self._offered[pool][-1:]
        return [draw for opponents in drawn.values() for draw, _ in opponents[:room]]

    def seat_learners(self, members: list[int]) -> None:
        """Note which member plays for each learning policy, and deal the first games."""
        if not self._members:
            self._deal(np.arange(self.games.size))
        elif members != self._members:
            self._whole &= self.games.done  # games under way no longer count as results
        self._members = members

    def forget(self, member: Member) -> None:
        """Drop a member's open decisions, and what it remembers."""
        self.games.memories.forget(member.agent)
        if self.carried:
            self.carried.decisions = [made for made in self.carried.decisions if made.owner is not member]

    def to_move(self, learners: Sequence[T]) -> Iterator[tuple[T, Where]]:
        """Each policy's learner that must decide now, and where: (games, seats)."""
        return self._where(self.games.acting, enumerate(learners))

    def opponents_to_move(self) -> Iterator[tuple[Player, Where]]:
        return self._where(self.games.acting, ((key, player) for key, (_, player) in self.live.items()))

    def ended(self, learners: Sequence[T]) -> Iterator[tuple[T, Where]]:
        """The learners' seats whose episode the last step ended, for good or not."""
        return self._where(self.games.terminated | self.games.truncated, enumerate(learners))

    def cut_short(self, learners: Sequence[T], with_opponents: bool) -> Iterator[tuple[T, Where]]:
        """The learners' seats that the last step truncated, and on request the opponents' too."""
        for policy, learner in enumerate(learners if self.games.truncated.any() else ()):
            seats = (self.controller == policy) | (with_opponents & (self.controller >= len(learners)))
            if len((where := find(self.games.truncated & seats))[0]):
                yield learner, where

    def deal_finished_games(self) -> None:
        """Record the games that the last step ended, and deal seats for those that replace them."""
        (done,) = self.games.done.nonzero()
        if len(done):
            whole = done[self._whole[done]]
            self._finished.append((self.controller[whole], self.games.returns[whole], self.games.lengths[whole]))
            self._whole[done], self._relief[done] = True, np.inf
            self._deal(done)
        if partners := [key for key, (draw, _) in self.live.items() if draw.kind == "sparring"]:
            self._relieve_partners(partners, done)

    def take_results(self) -> list[Results]:
        """For each learner, the games finished since the last call."""
        if not self._finished:
            return []
        controller, returns, lengths = (np.concatenate(column) for column in zip(*self._finished, strict=True))
        spec, policies = self.games.spec, range(self.seating.num_learners)
        results = [results_of(spec, policy, self._draws, controller, returns, lengths) for policy in policies]
        self._finished, self._draws = [], {key: draw for key, (draw, _) in self.live.items()}
        return results

    def _relieve_partners(self, partners: list[int], begun: np.ndarray) -> None:
        """A partner plays only the part of a game in which it does its harm, and another opponent then takes its seat.

        The rest would teach the learner to count on blunders. Some games stay whole, to show how long its wins take.
        """
        games, spars = self.games, np.isin(self.controller, partners)
        if len(begun):
            controller, returns, lengths = self._finished[-1]
            learners = controller < self.seating.num_learners
            theirs, ours = (np.where(own, returns, -np.inf).max(1) for own in (np.isin(controller, partners), learners))
            self._defeats.extend(lengths[theirs > ours].tolist())
        if self._defeats:
            shared = begun[spars[begun].any(1) & (self.rng.random(len(begun)) > WHOLE_BOUTS)]
            self._relief[shared], self._whole[shared] = LATER * self.rng.choice(self._defeats, len(shared)), False
        due = spars & ((games.lengths >= self._relief) & ~games.done)[:, None]
        for pool, agents in self.pools.items():
            if others := [key for key in self._offered[pool] if key not in partners]:
                seats = due & (self.seating.shuffled or np.isin(self.seating.place_of_seat, agents))
                self.controller[seats] = self.rng.choice(others)

    def _deal(self, games: np.ndarray) -> None:
        keys = np.tile(np.arange(self.seating.num_agents), (len(games), 1))  # [game, agent]
        for pool, agents in self.pools.items():
            offered = np.array(self._offered[pool])
            keys[:, agents] = offered[self.rng.integers(len(offered), size=(len(games), len(agents)))]
        self.controller[games] = np.take_along_axis(keys, self.seating.deal(len(games), self.rng), 1)

    def _where(self, flags: np.ndarray, holders: Iterable[tuple[int, T]]) -> Iterator[tuple[T, Where]]:
        for key, holder in holders:
            if len((where := find(flags & (self.controller == key)))[0]):
                yield holder, where
