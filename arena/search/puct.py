"""PUCT search over many games at once, so that each call of the network serves them all.

A network values a position for its mover alone. Where two teams share a constant sum, that gives every seat's value.
Elsewhere the network plays on from the leaf until each team has had a turn, and so a value.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from arena import stops
from arena.errors import UserError
from arena.games import Games, GameSpec, Where
from arena.nn import Agent
from arena.search import tree
from arena.search.budget import Allowance, Budget, uninterrupted
from arena.search.cache import Answers, Evaluate, _hashes, cached
from arena.search.copied import Copied
from arena.search.positions import UNKNOWN, Compiled, Leaves, Positions, check_searchable, is_a_plain_duel
from arena.search.roots import FairRoots

FULL_BATCH = 256  # with fewer games than this, each tree gives several leaves to a batch
LARGEST_FOREST = 20_000_000  # edges searched at once, which bounds memory
MOST_ROUNDS_PLAYED_ON = 3
FASTEST, MOST_COPIES = 400_000, 200_000  # simulations in a second, and positions of a Python game in one tree
_ANY_MOVE = np.zeros((0, 0), bool)


class Found(NamedTuple):
    visits: np.ndarray  # [game, action]: the visit distribution, less what is proven to be worse
    values: np.ndarray  # [game]: what the mover has still to gain by the best move


class Roots(NamedTuple):
    """What a search knows of its first moves so far, by [game, action]. Values are on a scale of about -1 to 1."""

    playable: np.ndarray  # legal, and not proven to be worse than another
    priors: np.ndarray
    visits: np.ndarray
    q: np.ndarray  # the mean value to the mover; where a move is untried, the position's own
    value: np.ndarray  # [game]: the network's


def network_evaluator(agent: Agent) -> Evaluate:
    if agent.core:
        raise UserError(
            "This policy has a memory, and a tree values each position by its observation alone. "
            "Use a policy without one."
        )

    @torch.inference_mode()
    def evaluate(obs: np.ndarray, masks: np.ndarray, seats: np.ndarray, _: np.ndarray) -> Answers:
        distribution, values = agent(*agent.tensors(obs, masks, seats))
        logits, temperature = distribution.logits[:, 0], agent.design.prior_temperature
        priors = logits.exp() if temperature == 1 else (logits / temperature).softmax(1)
        return priors.cpu().numpy(), values.cpu().numpy()

    return evaluate


def value_units(spec: GameSpec) -> tuple[float, float]:
    """The middle and the usual size of a game's returns, as a network learns them."""
    only_results = spec.constant_sum is not None and not spec.stakes_vary
    size = spec.stake if only_results else spec.return_spread
    return (spec.constant_sum or 0) / 2 * spec.reward_gain, size * spec.reward_gain


class Search:
    """`seed` fixes the chance that it imagines. A copy of a game that is silent for `timeout` seconds has hung.

    With `seconds`, `follow` stops by the clock too, and then needs no `simulations`.
    """

    def __init__(
        self,
        spec: GameSpec,
        simulations: int,
        c_puct: float = 1.5,
        seed: int | None = 0,
        timeout: float = 60,
        seconds: float = 0,
    ) -> None:
        check_searchable(spec)
        if not simulations:  # as many as the time and the memory can hold
            room = min(LARGEST_FOREST // spec.layout.choices, np.inf if spec.compiled else MOST_COPIES)
            simulations = int(min(1000 + FASTEST * seconds, room))
        self.budget = Budget(simulations, seconds)
        self.spec, self.simulations, self.c_puct, self.rng = spec, simulations, c_puct, np.random.default_rng(seed)
        self._compiled, self._copied = Compiled(spec), Copied(spec, timeout)
        self._last: tuple[tree.Forest, dict[int, Any]] | None = None

    def run(
        self,
        roots: Any,
        evaluate: Evaluate,
        noise: float = 0,
        rng: np.random.Generator | None = None,
        labels: np.ndarray | None = None,
    ) -> Found:
        """Search from each state. `noise` is the share of Dirichlet noise in each root's priors, drawn once.

        `evaluate` gets each leaf with the label of its root, a number that is 0 unless given.
        """

        def search(trees: Trees) -> Found:
            if noise:
                trees.add_noise(noise, rng or self.rng)
            trees.simulate(self.simulations)
            return trees.found()

        return Found(*self.guide(roots, evaluate, search, labels))

    def guide(
        self, roots: Any, evaluate: Evaluate, search: Callable[["Trees"], tuple], labels: np.ndarray | None = None
    ) -> list[np.ndarray]:
        """Let `search` spend the simulations on as many trees at a time as fit, and join the arrays that it returns."""
        positions = self.positions_for(roots)
        labels = np.zeros(len(roots), np.int64) if labels is None else labels
        states = min(LARGEST_FOREST // self.spec.layout.choices, positions.most_states)
        most, parts = max(int(states) // (self.simulations + 1), 1), []
        for share in (slice(at, at + most) for at in range(0, len(roots), most)):
            with positions.borrowing(roots[share], self.rng):
                parts.append(search(Trees(self, roots[share], evaluate, labels[share], self.simulations + 1)))
        return [np.concatenate(column) for column in zip(*parts, strict=True)]

    def follow(self, roots: Any, evaluate: Evaluate, began: float | None = None) -> Found:
        """`run` for one game, move after move. Where positions are dear, it adds to what the last call found."""
        positions = self.positions_for(roots)
        keeps = positions is self._copied and is_a_plain_duel(self.spec) and not self.spec.views_recur
        allowance, last, self._last = Allowance(self.budget, began), self._last, None
        with uninterrupted(self.budget), positions.borrowing(roots, self.rng):
            trees = Trees(self, roots, evaluate, np.zeros(1, np.int64), (1 + keeps) * self.simulations + 1, keyed=keeps)
            if last and keeps and (top := tree.next_turn(last[0], trees.forest.nodes[0, 0])):
                kept = tree.subtree(last[0], top, self.simulations)
                tree.graft(trees.forest, last[0], kept)
                self._copied.graft(last[1], kept)
            del last  # freeing its games takes time too
            for portion in allowance.portions(least=4):
                trees.simulate(portion, by_the_clock=allowance.is_timed)
                if allowance.is_timed and trees.is_settled():
                    break
        if keeps:
            self._last = trees.forest, self._copied.trees[0]
        return trees.found()

    def forget(self) -> None:
        self._last = None

    def positions_for(self, roots: Any) -> Positions:
        """A network that learnt on compiled rules may meet their Python version."""
        return self._compiled if isinstance(roots, np.ndarray) else self._copied


class Trees:
    """One search from each of some roots, under way."""

    def __init__(
        self, search: Search, roots: Any, evaluate: Evaluate, labels: np.ndarray, size: int, keyed: bool = False
    ) -> None:
        self._search, self._evaluate, self._labels, self._keyed = search, evaluate, labels, keyed
        self._spec, self._positions, count = search.spec, search.positions_for(roots), len(roots)
        self._walking = not is_a_plain_duel(self._spec)
        self._proves = not (self._walking or self._spec.stakes_vary)
        teams = self._positions.teams
        self._partners = teams[:, None] == teams
        self.forest = tree.new_forest(count, size, self._spec.layout.choices, teams)
        self._moves = np.zeros((max(count, FULL_BATCH), 4), np.int64)  # (tree, node, parent, action)

        middle, self._unit = value_units(self._spec)
        self._middles = np.full((count, len(teams)), middle, np.float32)  # [tree, seat]: what counts as 0
        moves = np.stack([np.arange(count), *np.zeros((2, count), int), np.full(count, -1)], 1)
        leaves = self._positions.plant(roots, size)
        if self._spec.constant_sum is None:
            self._positions.restart(np.arange(count), search.rng)
        self._attach(moves, leaves)
        worths = self._judge(moves, leaves, self._positions.earned, np.arange(count))
        if self._spec.constant_sum is None:
            self._middles = worths
        self._end(moves, worths)

    def add_noise(self, share: float, rng: np.random.Generator) -> None:
        edges = self.forest.edges[:, 0]
        legal = edges["prior"] >= 0
        draws = rng.gamma(10 / legal.sum(1, keepdims=True), size=legal.shape) * legal + 1e-30
        edges["prior"] += legal * share * (draws / draws.sum(1, keepdims=True) - edges["prior"])

    def confine(self, moves: np.ndarray) -> None:
        """Leave each new root only this move, so that its value is that move's."""
        edges = self.forest.edges[:, 0]
        edges["prior"] = np.where(np.arange(edges.shape[1]) == moves[:, None], 1, -1)
        if self._proves:
            self.forest.nodes["proof"][:, 0] = edges["proof"][np.arange(len(moves)), moves]

    def simulate(self, simulations: int, among: np.ndarray | None = None, by_the_clock: bool = False) -> None:
        """Add so many simulations to each tree.

        With `among` [tree, action], they are shared evenly among the first moves that are above 0, the highest first.
        """
        goals, c = self.forest.nodes["visits"][:, 0] + simulations, self._search.c_puct
        # Leaves in one batch are chosen blind to each other, so there are few of them beside the budget.
        most = max((int(goals[0]) if by_the_clock else simulations) // 24, 1)
        among = np.asarray(_ANY_MOVE if among is None else among, np.float32)
        while made := tree.set_out(self.forest, goals, among, self._moves, most, c, self._walking):
            stops.check()
            if self._walking:
                self._walk(self._moves[:made])
            else:
                self._grow(self._moves[:made])

    def is_settled(self) -> bool:
        """Whether more search could change no root's move."""
        return bool(((self.forest.nodes["proof"][:, 0] != UNKNOWN) | (self.roots().playable.sum(1) < 2)).all())

    def roots(self) -> Roots:
        edges, nodes = self.forest.edges[:, 0], self.forest.nodes[:, 0]
        proof, proven = edges["proof"], nodes["proof"][:, None]
        playable = (edges["prior"] >= 0) & np.where(proven == UNKNOWN, proof != -1, proof == proven)
        q = np.where(edges["visits"] > 0, edges["total"] / np.maximum(edges["visits"], 1), nodes["value"][:, None])
        q = np.where(proof == UNKNOWN, q, proof)
        return Roots(playable, edges["prior"].clip(0), edges["visits"].copy(), q, nodes["value"].copy())

    def as_returns(self, values: np.ndarray) -> np.ndarray:
        """A value for each root's mover, in the units that a network learns."""
        movers = self.forest.nodes["mover"][:, 0]
        return (self._middles[np.arange(len(movers)), movers] + self._unit * values).astype(np.float32)

    def found(self) -> Found:
        roots = self.roots()
        weights = (roots.visits + 1e-3 * roots.priors.astype(float) + 1e-9) * roots.playable
        values = roots.q[np.arange(len(weights)), weights.argmax(1)]
        return Found((weights / weights.sum(1, keepdims=True)).astype(np.float32), self.as_returns(values))

    def _grow(self, moves: np.ndarray) -> None:
        leaves = self._positions.grow(moves)
        unproven, earned = self._attach(moves, leaves), self._positions.earned
        if not self._proves:
            over = leaves.result != UNKNOWN
            self._end(moves[over], earned[over] * self._spec.reward_gain)
            unproven = ~over
        if len(rows := np.flatnonzero(unproven)):
            self._end(moves[rows], self._judge(moves[rows], leaves, earned, rows))

    def _walk(self, moves: np.ndarray) -> None:
        """Each simulation plays a copy of its root down the tree, with its own chance."""
        positions, walkers, arrivals = self._positions, np.arange(len(moves)), []
        positions.restart(moves[:, 0].copy(), self._search.rng)
        while len(walkers):
            leaves = positions.advance(walkers, moves[walkers, 3])
            over = leaves.result != UNKNOWN
            goes_on = tree.walk_on(self.forest, moves, walkers, _keys(leaves), over, self._search.c_puct)
            if over.any():
                self._end(moves[walkers[over]], positions.earned[over] * self._spec.reward_gain)
            if (new := ~(goes_on | over)).any():
                arrivals.append([column[new] for column in (walkers, positions.earned, *leaves)])
            walkers = walkers[goes_on]
        if arrivals:
            walkers, earned, *columns = map(np.concatenate, zip(*arrivals, strict=True))
            self._attach(moves[walkers], leaves := Leaves(*columns))
            self._end(moves[walkers], self._judge(moves[walkers], leaves, earned, np.arange(len(walkers)), walkers))

    def _attach(self, moves: np.ndarray, leaves: Leaves) -> np.ndarray:
        if self._keyed:
            self.forest.nodes["key"][moves[:, 0], moves[:, 1]] = _keys(leaves)
        return tree.attach(self.forest, moves, leaves, self._proves)

    def _judge(
        self, moves: np.ndarray, leaves: Leaves, earned: np.ndarray, rows: np.ndarray, walkers: np.ndarray | None = None
    ) -> np.ndarray:
        """Give these rows' nodes their priors. Returns [row, seat]: what is earned from the root to the game's end."""
        spec, labels, movers = self._spec, self._labels[moves[:, 0]], leaves.mover[rows]
        priors, values = self._evaluate(leaves.obs[rows], leaves.mask[rows], movers, labels)
        tree.take_priors(self.forest, moves, np.ascontiguousarray(priors, np.float32))
        valued, values = self._partners[movers], values[:, None]
        if spec.constant_sum is not None:  # nothing is paid before the end
            return np.where(valued, values, spec.constant_sum * spec.reward_gain - values)

        worths = earned[rows] * spec.reward_gain + valued * values
        walkers, open_rows = rows if walkers is None else walkers, np.flatnonzero(~valued.all(1))
        actions = np.where(leaves.mask[rows], priors, -1).argmax(1)
        for _ in range(MOST_ROUNDS_PLAYED_ON * spec.num_seats):
            if not len(open_rows):
                break
            leaves = self._positions.advance(walkers[open_rows], actions[open_rows])
            worths[open_rows] = np.where(
                valued[open_rows], worths[open_rows], self._positions.earned * spec.reward_gain
            )
            going = leaves.result == UNKNOWN
            if len(open_rows := open_rows[going]):
                priors, values = self._evaluate(
                    leaves.obs[going], leaves.mask[going], leaves.mover[going], labels[open_rows]
                )
                fresh = self._partners[leaves.mover[going]] & ~valued[open_rows]
                worths[open_rows] += fresh * values[:, None]
                valued[open_rows] |= fresh
                actions[open_rows] = np.where(leaves.mask[going], priors, -1).argmax(1)
                open_rows = open_rows[~valued[open_rows].all(1)]
        return worths

    def _end(self, moves: np.ndarray, worths: np.ndarray) -> None:
        worths = (worths - self._middles[moves[:, 0]]) / self._unit
        tree.take_worths(self.forest, moves, (worths.clip(-1, 1) if self._proves else worths).astype(np.float32))


def _keys(leaves: Leaves) -> np.ndarray:
    return _hashes(leaves.obs.view(np.uint8), leaves.mask, leaves.mover)


class SearchPlayer:
    """A network behind search, playing its most visited move."""

    deterministic = True

    def __init__(self, agent: Agent, search: Search) -> None:
        self.agent, self.is_slow = agent, bool(search.budget.seconds)  # a clock times each game by itself
        self.evaluate, self.search = cached(network_evaluator(agent), agent.layout.choices), search
        self._roots = FairRoots(search.spec, "the bare network moves", search.rng)

    def act(self, games: Games, where: Where) -> np.ndarray:
        roots, has_one = self._roots.in_games(games, where)
        chances = np.zeros(games.mask[where].shape)
        if not has_one.all():
            chances[:] = self.evaluate(games.obs[where], games.mask[where], where[1], np.zeros_like(where[1]))[0]
        if len(roots) and games.size > 1 and not self.is_slow:
            chances[has_one] = self.search.run(roots, self.evaluate).visits
        else:
            for number, row in enumerate(np.flatnonzero(has_one)):
                chances[row] = self.search.follow(roots[number : number + 1], self.evaluate).visits[0]
        return chances.argmax(1)[:, None]


def draw_moves(visits: np.ndarray, temperature: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A move for each row, in proportion to visits^(1 / temperature); the most visited where that is 0."""
    with np.errstate(divide="ignore"):
        return (np.log(visits) + temperature[:, None] * rng.gumbel(size=visits.shape)).argmax(1)
