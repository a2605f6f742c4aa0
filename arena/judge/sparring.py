"""Finding a learner's blind spots: simple players that beat it more often than their strength explains.

Self-play never visits what both sides have learnt to avoid. These players are made from the rules alone, and avoid
nothing. A partner's strength is its result against random play, and the learner's is the best that its results prove.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from arena.common.ratings import log_odds
from arena.common.statistics import FEWEST_GAMES, share_interval, wilson
from arena.games import GameSpec, Host, game_seeds
from arena.games.adapters.copies import obstacle_to_a_tree, obstacle_to_search
from arena.games.stepping.look_ahead import MOST_COPIES, POINTS, can_look_ahead
from arena.judge.anchors import Habit, search_cost
from arena.judge.ladder import Frozen
from arena.play import Player
from arena.play.players import RandomPlayer
from arena.play.records import Record
from arena.play.table import Asking, Matches, Table

SHARE, FINAL_SHARE = 0.02, 0.003  # of the run's timesteps, for the matches
MET_AT_ONCE, FEWEST_ROUNDS, MOST_ROUNDS, STRENGTH_GAMES = 4, 6, 200, 48
SEARCH, DEAREST_PARTNER = 20, 12  # simulations; and the most that a game may cost, in games of self-play
SURE, LUCK = 1.28, 0.04  # standard errors; and the share of games that a random opening may have lost already
GAIN, LEAST_SHARE = 6.0, 0.01  # a partner's share of the games, for each share of them that it wins unexplained
MOST_TIME = 0.2  # that a dear partner may add to a run's


def obstacle_to_sparring(spec: GameSpec) -> str:
    if not (spec.competitive and spec.layout.discrete):
        return "simple players need rivals, and actions that are single choices"
    if spec.bluffs or spec.small_tree:
        return "in a small game or one of bluffs, simple players would only pull it from its equilibrium"
    return ""


def make_partner(name: str, spec: GameSpec, seed: int) -> Player:
    kind, _, number = name.partition(":")
    if kind == "greedy":
        from arena.search.greedy import GreedyPlayer

        return GreedyPlayer(spec, int(number), seed)
    if kind == "mcts":
        from arena.search.uct import UctPlayer

        return UctPlayer(int(number), seed, trusts_guesses=True)
    return Habit(int(number)) if kind == "habit" else RandomPlayer(seed)


def partner_in_words(name: str, spec: GameSpec) -> str:
    kind, _, number = name.partition(":")
    if kind == "greedy":
        from arena.search.greedy import measure_in_words

        return measure_in_words(spec, int(number))
    return f"{'last' if int(number) else 'first'} legal move" if kind == "habit" else name


def game_cost(name: str, spec: GameSpec) -> float:
    """Of one against this partner, in timesteps of training."""
    if name.startswith("mcts"):
        return search_cost(spec, SEARCH, trusts_guesses=True)
    copies = 0 if not name.startswith("greedy") else MOST_COPIES / 2 if spec.open_spiel else MOST_COPIES
    if spec.compiled:  # where it hides things, a copy in Python costs as much as twenty compiled timesteps
        copies *= 20 * bool(obstacle_to_a_tree(spec))
    return spec.typical_length * (1 + copies / 2)


def _odds(score: float, games: float) -> np.ndarray:
    """The least and the most that a score may be, in log-odds."""
    return log_odds(np.clip(wilson(score, games, SURE), 1e-3, 1 - 1e-3))


class Sparring:
    """`shares` has the part of the learner's games that each partner has earned. With no blind spot it is empty."""

    def __init__(self, spec: GameSpec, args: Any, rng: np.random.Generator, host: Host, table: Table) -> None:
        self._spec, self._args, self._rng, self._host, self._table = spec, args, rng, host, table
        most = getattr(args, "sparring_prob", getattr(args, "revisit_prob", 0))  # the second is ppo_gpu.py's
        self._most = 0 if obstacle_to_sparring(spec) else most
        self.shares: dict[str, float] = {}
        self.trained_on: list[str] = []
        self._results: dict[str, tuple[float, float]] = {}  # the learner's score and its games, by partner
        self._wanted: dict[str, float] = {}  # the share that each would get alone
        self._step, self._saved = 0, 0.0  # of the latest match; timesteps towards the next

    def draw(self) -> str | None:
        """A partner, as often as its share."""
        luck = self._rng.random() if self.shares else 1
        for name, share in self.shares.items():
            if (luck := luck - share) < 0:
                self.note_training([name])
                return name
        return None

    def note_training(self, names: list[str]) -> None:
        self.trained_on = sorted({*self.trained_on, *names})

    def probe(self, player: Frozen, step: int, budget: float) -> Asking[dict[str, Any]]:
        """Spend a share of `budget` on the partners that it may do worst against. Returns the figures to log."""
        self._saved += SHARE * budget * bool(self._most)
        if self._saved < 2 * FEWEST_ROUNDS * MET_AT_ONCE * self._spec.typical_length:
            return {}
        fading = (self._step / step) ** 1.5  # so that games count half once the run is 60% longer
        earlier = {name: (score, games * fading) for name, (score, games) in self._partners().items()}
        names = sorted(earlier, key=lambda name: wilson(*earlier[name])[0])[:MET_AT_ONCE]
        if not (records := (yield from self._meet(player, names, self._saved, step))):
            return {}
        self._step, self._saved, self._results = step, 0.0, earlier
        for name, record in records.items():
            score, games = earlier[name]
            total = games + record.evidence
            self._results[name] = (score * games + record.score * record.evidence) / total, total
        self._weigh(fading)
        return self._figures({name: own for name, own in self._results.items() if own[1] >= FEWEST_GAMES})

    def adopt(self) -> None:
        """Take up the latest results. Partners may share one blind spot, so they divide the largest's share."""
        total = min(max(self._wanted.values(), default=0), self._most)
        self.shares = {name: total * own / sum(self._wanted.values()) for name, own in self._wanted.items() if total}

    def _weigh(self, fading: float) -> None:
        """Each doubt is settled against a blind spot, so that luck earns no share."""
        records = {name: self._table.record("sparring", name, "random") for name in self._results}
        strengths = {name: _odds(one.score, one.evidence) for name, one in records.items() if one.games}
        strengths |= {"random": np.zeros(2)}
        level = max(own[0] + _odds(*self._results[name])[0] for name, own in strengths.items())
        shares = {}
        for name, (_, strength) in strengths.items():
            surplus = 1 / (1 + np.exp(strength - level)) - wilson(*self._results[name], SURE)[1] - LUCK
            extra_cost = game_cost(name, self._spec) / self._spec.typical_length - 1
            # A cure hides the fault that it cures, so a share only fades.
            wanted = max(GAIN * surplus, fading**0.5 * self._wanted.get(name, 0))
            if (share := min(wanted, self._most, MOST_TIME / max(extra_cost, MOST_TIME))) > LEAST_SHARE:
                shares[name] = float(share)
        self._wanted = shares
        if self._args.max_seconds:  # no seed decides such a run, so it need not wait for a fixed moment
            self.adopt()

    def conclude(self, player: Frozen, step: int, budget: float) -> Asking[tuple[dict[str, Any], list[str]]]:
        """Fresh games against the partners that have done it most harm: the figures, and the worst in words."""
        if obstacle_to_sparring(self._spec) or FINAL_SHARE * budget < FEWEST_GAMES * self._spec.typical_length:
            return {}, []
        known = self._partners()
        names = sorted(known, key=lambda name: known[name][0])  # a short run affords only the first few
        costs = FEWEST_GAMES * np.cumsum([game_cost(name, self._spec) for name in names])
        effort = max(FINAL_SHARE * budget, costs[0])
        names = names[: (costs <= effort).sum()]
        records = yield from self._meet(player, names, effort, step, weighs=False)
        if not (results := {name: (one.score, one.evidence) for name, one in records.items()}):
            return {}, []
        worst = min(results, key=results.__getitem__)
        line = (
            f"Worst score against {len(results)} simple player{'s' * (len(results) > 1)}: "
            f'{share_interval(*results[worst]):.2f} against "{partner_in_words(worst, self._spec)}", '
            f"which it {'trained' if worst in self.trained_on else 'never trained'} against."
        )
        return self._figures(results), [line]

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("trained_on", "_results", "_wanted", "_step", "_saved")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.adopt()

    def _partners(self) -> dict[str, tuple[float, float]]:
        """They are made in the same way for every game."""
        if self._results:
            return self._results
        spec, names = self._spec, ["random", "habit:0", f"habit:{self._spec.layout.choices - 1}"]
        if not obstacle_to_search(spec) and can_look_ahead(spec):
            from arena.search.greedy import telling_measures

            measures = telling_measures(self._host) or [POINTS]
            signed = [*measures, *(-measure for measure in measures if measure != POINTS)]
            names = [f"greedy:{measure}" for measure in signed] + [f"mcts:{SEARCH}"] + names
        affordable = [name for name in names if game_cost(name, spec) <= DEAREST_PARTNER * spec.typical_length]
        self._results = dict.fromkeys(affordable, (0.5, 0.0))
        return self._results

    def _meet(
        self, player: Frozen, names: list[str], effort: float, step: int, weighs: bool = True
    ) -> Asking[dict[str, Record]]:
        """If it `weighs` them, those whose strength is not yet known play random play too."""
        spec, seed = self._spec, int(game_seeds(1, self._args.seed, step, 2)[0] >> 33)
        unknown = [name for name in names if self._table.record("sparring", name, "random").games < STRENGTH_GAMES]
        pairs = [(player.name, name) for name in names]
        pairs += [(name, "random") for name in unknown if weighs and name != "random"]
        round_cost = 2 * sum(max(game_cost(name, spec) for name in pair) for pair in pairs)
        if (rounds := min(int(effort / round_cost + 1e-6), MOST_ROUNDS)) < FEWEST_ROUNDS:
            return {}
        players: dict[str, Callable[[], Player]] = {player.name: player}
        players |= {name: partial(make_partner, name, spec, seed) for name in [*names, "random"]}
        records = yield Matches("sparring", pairs, players, rounds, seed, 8 * rounds * round_cost)
        return {name: record for name, record in zip(names, records, strict=False) if record.games}

    def _figures(self, results: dict[str, tuple[float, float]]) -> dict[str, Any]:
        figures = {}
        for name, result in results.items():
            mark = "trained_against" if name in self.trained_on else "never_trained_against"
            figures[f"sparring/{mark}/{partner_in_words(name, self._spec)}"] = share_interval(*result)
        return figures and figures | {"sparring/worst_score": min(figures.values())}
