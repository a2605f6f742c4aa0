"""Fixed players that need no training, to measure trained ones against, and what a game against each costs."""

import time
from typing import Any

import numpy as np

from arena.games import Games, GameSpec, Host, Where
from arena.games.adapters.copies import obstacle_to_a_tree, obstacle_to_search
from arena.games.spec import FEW_CHOICES
from arena.games.traits import is_open_by_guess
from arena.judge.measure import Measure
from arena.judge.records import Record, meet
from arena.play.players import Player, RandomPlayer

TELLING = 8  # games both won and lost against an anchor, after which its rating is fixed
MOST_ROUNDS, RETRACED_MOVE = 200, 50  # the second in timesteps
IN_WORLDS, DEAREST_GAME = 20, 800  # simulations, and timesteps; a dearer anchor would get too few games to tell


class Habit:
    """Always the same action, or the nearest to it that is legal: always fold, always call, always rock."""

    deterministic = True

    def __init__(self, action: int) -> None:
        self.action = action

    def act(self, games: Games, where: Where) -> np.ndarray:
        masks = games.mask[where]
        return np.where(masks, np.abs(np.arange(masks.shape[1]) - self.action), np.inf).argmin(1)[:, None]


def simple_players(spec: GameSpec, seed: int) -> dict[str, Player]:
    """Random play, and where a mixed strategy matters, the habits that punish a lopsided one."""
    players: dict[str, Player] = {"random": RandomPlayer(seed)}
    if Measure.of(spec).worst_case and spec.layout.discrete and spec.layout.choices <= FEW_CHOICES:
        players |= {f"always {action}": Habit(action) for action in range(spec.layout.choices)}
    return players


def usual_search(spec: GameSpec) -> int:
    """The simulations of a plain search that a run can afford to meet; 0 where search cannot play."""
    if not spec.competitive or obstacle_to_search(spec):
        return 0
    if obstacle_to_a_tree(spec):  # plain search never bluffs, so it is no yardstick of that
        is_cheap = spec.redeals and spec.turn_based and search_cost(spec, IN_WORLDS) <= DEAREST_GAME
        return IN_WORLDS if is_cheap and not spec.bluffs else 0
    if spec.compiled:
        return 100
    return 50 if spec.open_spiel or spec.typical_length < 16 else 10


def search_cost(spec: GameSpec, simulations: int) -> float:
    """Of one game against plain search, in timesteps of training. It is a count, so that every machine agrees."""
    length = spec.typical_length
    simulation = length / 2 + 10  # in moves: a rollout from mid-game, and a copy
    moves_in_a_timestep = 300 if spec.compiled else 10 if spec.small_tree else 40 if spec.open_spiel else 3
    if obstacle_to_a_tree(spec):  # whose tree is then in Python
        moves_in_a_timestep = 10 if spec.open_spiel else 3
    # Retracing a move takes copies in Python, of compiled rules too.
    retracing = RETRACED_MOVE * is_open_by_guess(spec) * spec.compiled
    return length + length / 2 * (simulations * simulation / moves_in_a_timestep + retracing)


class SearchAnchors:
    """Plain searches of rising strength: the usual one, and four times the simulations whenever one is outgrown.

    An anchor's rating is fixed by the first close games against it. It then holds later ratings to the same scale.
    """

    def __init__(self, host: Host) -> None:
        self.host, self.spec, self.usual = host, host.spec, usual_search(host.spec)
        self.strongest = self.usual
        self.purses = [0.0, 0.0]  # timesteps saved up for the usual one, and for the strongest
        self.met: dict[int, list[list[float]]] = {}  # by simulations: [entrant's rating, payoff, evidence, score]
        self.ratings: dict[int, float] = {}

    def play(self, player: Player, effort: float, seed: int, seconds: float, last: bool) -> dict[int, Record]:
        """Add `effort` to the purses, and play whichever anchors they then pay for. Returns records by simulations."""
        from arena.search.uct import UctPlayer

        records, deadline = {}, time.monotonic() + seconds
        shares = {self.usual: 1.0} if last or self.strongest == self.usual else {self.usual: 0.6, self.strongest: 0.4}
        for place, (simulations, share) in enumerate(shares.items() if self.usual else ()):
            self.purses[place] += share * effort
            cost = 2 * search_cost(self.spec, simulations)
            rounds = min(int(self.purses[place] / cost), MOST_ROUNDS * (1 + 4 * last))
            if rounds >= 2 or last:
                self.purses[place] %= cost
                players = [player, UctPlayer(simulations, seed)]
                (record,), _ = meet(self.host, players, [(0, 1)], max(rounds, 1), seed, deadline=deadline)
                if record.games >= 2 * max(rounds, 1):  # or the games that finished are the short ones
                    records[simulations] = record
        return records

    def rated(self, records: dict[int, Record]) -> list[tuple[float, Record]]:
        return [(self.ratings[budget], record) for budget, record in records.items() if budget in self.ratings]

    def learn(self, rating: float, records: dict[int, Record]) -> None:
        """Place the anchors by an entrant with this rating."""
        measure = Measure.of(self.spec)
        for simulations, record in records.items():
            met = self.met.setdefault(simulations, [])
            met.append([rating, measure.result(record), record.evidence, record.score])
            ratings, payoffs, games, scores = np.array(met).T
            if simulations not in self.ratings and min(games @ scores, games @ (1 - scores)) >= TELLING:
                self.ratings[simulations] = measure.rating(ratings, measure.opposite(payoffs), games)
            if simulations == self.strongest and record.cautious_score() >= 0.75 and measure.verdict(record) > 0:
                self.strongest *= 4

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("strongest", "purses", "met", "ratings")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
