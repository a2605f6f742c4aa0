"""How a game goes with one player in every seat: who wins, how long it lasts, what is chosen, and its `stats()`."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from math import isfinite, prod
from numbers import Real
from typing import Any

import numpy as np

from arena.common.statistics import Estimate, mean_interval, share_interval, t_bound
from arena.errors import UserError
from arena.games import Games, GameSpec, Host, Where, game_seeds
from arena.games.display import Display
from arena.play.matches import Played, play
from arena.play.players import Player, RandomPlayer, is_slow, scrambled

WHOLE_MOVE = "move"  # the one part of a move that has no axes


@dataclass
class Choice:
    part: str
    value: str
    share: Estimate  # of the decisions in which it was legal
    at_random: float  # the share that random play would have given it in those
    legal: int


class Observed:
    """It plays as `player` does, and takes notes. A game's decisions hang together, so its sums are kept apart."""

    def __init__(self, player: Player, display: Display) -> None:
        self._player, self.display, self.spec = player, display, display.spec
        self.deterministic, self.is_slow = player.deterministic, is_slow(player)
        self.lengths: list[int] = []
        self.stats: dict[str, list[float]] = defaultdict(list)
        self._sizes = [len(part.labels) for part in display.parts]
        self._in_parts = prod(self._sizes) if self._sizes else 0  # any later action counts as a whole
        self._names: dict[int, str] = {}
        self._width = sum(self._sizes) + self.spec.layout.choices - self._in_parts if self.spec.layout.discrete else 0
        self._counts = np.zeros((0, 2, self._width))  # [game, (chosen, legal), value], in the games under way
        self._products = np.zeros((2, 2, self._width))  # of those counts, summed over finished games
        self._totals, self._games, self._at_random = np.zeros((2, self._width)), *np.zeros((2, self._width))

    def play(self, host: Host, games: int, seed: int, opening: tuple[int, int], deadline: float) -> Played:
        """It makes the random `opening` itself, since a batch would drop what that pays."""
        self._opening, self._random = opening, RandomPlayer(seed)
        seated = np.zeros((games, self.spec.num_seats), int)
        return play(host, [self], seated, game_seeds(games, seed), opening=(0, 0), deadline=deadline, at_end=self._end)

    def act(self, games: Games, where: Where) -> np.ndarray:
        assert games.luck is not None
        (fewest, most), actions = self._opening, self._player.act(games, where)
        opens = games.lengths[where[0]] < fewest + scrambled(games.luck[where[0]]) % np.uint64(most - fewest + 1)
        if self._width and not opens.all():
            self._count(games, (where[0][~opens], where[1][~opens]), actions[~opens])
        return np.where(opens[:, None], self._random.act(games, where), actions)

    def _count(self, games: Games, where: Where, actions: np.ndarray) -> None:
        if len(self._counts) != games.size:
            self._counts = np.zeros((games.size, 2, self._width), np.float32)
        legal = games.mask[where]
        chosen, options = self._by_value(np.arange(legal.shape[1]) == actions), self._by_value(legal)
        np.add.at(self._counts, where[0], np.stack([chosen, options > 0], 1))
        self._at_random += (options / legal.sum(1, keepdims=True)).sum(0)
        unnamed = np.ones(legal.shape[1], bool)
        unnamed[[*range(self._in_parts), *self._names]] = False
        while len(rows := np.flatnonzero((legal & unnamed).any(1))):
            self._names = self.display.move_names(games, where[0][rows[0]], where[1][rows[0]]) | self._names
            unnamed &= ~legal[rows[0]]

    def choices(self) -> list[Choice]:
        """Of each value that was ever legal. Its interval counts games, and not decisions, as independent."""
        names = [(part.name, label) for part in self.display.parts for label in part.labels]
        # OpenSpiel names an action by its position, so that name is only an example.
        are_fixed = not self.spec.open_spiel and len(set(self._names.values())) == len(self._names)
        for move in range(self._in_parts, self.spec.layout.choices):
            name = self._names.get(move, "")
            names.append((WHOLE_MOVE, name if are_fixed else f"{move}, as in {name}"))
        found = []
        for at in np.flatnonzero(self._games):
            (chosen, legal), weights = self._totals[:, at], np.array([1, -self._totals[0, at] / self._totals[1, at]])
            variance, share = weights @ self._products[..., at] @ weights / legal**2, chosen / legal
            evidence = min(share * (1 - share) / variance, legal) if variance > 1e-12 else self._games[at]
            found.append(Choice(*names[at], share_interval(share, evidence), self._at_random[at] / legal, int(legal)))
        return found

    def _by_value(self, moves: np.ndarray) -> np.ndarray:
        """From flags of [row, action] to counts of [row, value], with the parts' values one after another."""
        counts = [moves[:, self._in_parts :]]
        if self._sizes:
            axes, table = set(range(1, len(self._sizes) + 1)), moves[:, : self._in_parts].reshape(-1, *self._sizes)
            counts = [*(table.sum(tuple(axes - {axis})) for axis in sorted(axes)), *counts]
        return np.hstack(counts)

    def _end(self, games: Games, ended: np.ndarray) -> None:
        if self._width and len(self._counts):
            counts, self._counts[ended] = self._counts[ended].astype(float), 0
            self._totals += counts.sum(0)
            self._products += np.einsum("gav,gbv->abv", counts, counts)
            self._games += (counts[:, 1] > 0).sum(0)
        for game in ended.tolist():
            self.lengths.append(int(games.lengths[game]))
            for name, number in _named_numbers(games.stats(game) if games.done[game] else None, self.spec).items():
                self.stats[name].append(number)


def _named_numbers(stats: Any, spec: GameSpec) -> dict[str, float]:
    """A list has one for each seat, and None stands for a game in which the figure has no meaning."""
    if not isinstance(stats, Mapping | None):
        raise UserError(f"`stats()` gave {stats!r:.80}, but it must give a dict of numbers, such as {{'rounds': 5}}.")
    numbers: dict[str, float] = {}
    for name, given in (stats or {}).items():
        is_by_seat = isinstance(given, list | tuple | np.ndarray) and np.shape(given) == (spec.num_seats,)
        own = {f"{name}, {seat}": given[at] for at, seat in enumerate(spec.seats)} if is_by_seat else {str(name): given}
        if not all(one is None or (isinstance(one, Real | np.bool_) and isfinite(one)) for one in own.values()):
            raise UserError(
                f"`stats()` gave {given!r:.80} for {name!r}, but it must be a number, or one for each seat."
            )
        numbers |= {key: float(number) for key, number in own.items() if number is not None}
    return numbers


def by_team(spec: GameSpec, returns: np.ndarray) -> np.ndarray:
    """From [game, seat] to [game, team]."""
    return np.stack([returns[:, np.equal(spec.teams, team)].mean(1) for team in range(max(spec.teams) + 1)], 1)


def first_places(spec: GameSpec, returns: np.ndarray) -> np.ndarray:
    """[game, team]: whether it came first, alone or not."""
    teams = by_team(spec, returns)
    return np.isclose(teams, teams.max(1, keepdims=True), rtol=1e-6, atol=0)


def leader(spec: GameSpec, returns: np.ndarray) -> tuple[int, Estimate] | None:
    """The team that is clearly ahead of the others' mean, if any is, and its lead. Each team is a chance to err."""
    teams = by_team(spec, returns)
    leads = (teams - teams.mean(1, keepdims=True)) * teams.shape[1] / (teams.shape[1] - 1)
    lead = mean_interval(leads[:, best := int(leads.mean(0).argmax())])
    needed = lead.margin * t_bound(len(teams), 1 - 0.0125 / teams.shape[1]) / t_bound(len(teams))
    return (best, lead) if lead.value > needed else None
