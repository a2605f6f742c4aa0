"""Search where seats move at once. Each joint choice is a small matrix game, whose entries are the network's values or
the solutions of the choices that follow. The tree grows where play is likeliest to go."""

import itertools
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numba import njit

from arena.games import GameSpec
from arena.games.adapters.base import Adapter
from arena.games.adapters.copies import Copier, Position
from arena.games.worlds.base import play
from arena.nn import ILLEGAL
from arena.search.budget import Allowance
from arena.search.networks import Networks
from arena.search.playouts import Draw, Root, Thought

MOST_JOINT_MOVES, USUAL_CHILDREN, MOST_AT_ONCE = 36, 6, 8  # the last is of positions to expand
MOST_TREES = 8  # one for each world, or for each draw of chance
UNLIKELY = -6.0  # below the root, a move with a lower logit is left out
LEAST_LOGIT = -4.0
ANCHOR = 0.03  # of the returns' spread: the price of departing from the policy, for each nat
CURIOSITY = 0.2  # the share of the tree's growth that ignores the solution
ITERATIONS, STEP = 400, 0.5


@dataclass(eq=False)
class _Node:
    game: Adapter | None  # until it is expanded; None if the episode is over
    paid: np.ndarray  # [seat], by the step that led here
    value: np.ndarray  # [seat]: still to be gained
    memories: np.ndarray  # [seat, memory], after looking at this position
    logits: dict[int, np.ndarray] = field(default_factory=dict)  # by mover
    moves: dict[int, np.ndarray] = field(default_factory=dict)  # by mover: those in the matrix
    joint: Any = None  # [child, mover]: a place in `moves`
    children: list["_Node"] = field(default_factory=list)
    mixes: Any = None  # [mover, place]
    reach: float = 1.0  # how much of its parent's growth it should get
    size: int = 0  # the expansions from here down
    is_open: bool = True  # some position below can still be expanded


class Joint:
    def __init__(self, spec: GameSpec, networks: Networks, rng: np.random.Generator) -> None:
        self.spec, self.networks, self.rng, self._rows = spec, networks, rng, spec.layout.rows
        self._partners = np.equal.outer(spec.teams, spec.teams)

    def think(self, root: Root, draw: Draw, allowance: Allowance) -> Thought | None:
        return self._answer(root, trees) if (trees := self._search(root, draw, allowance)) else None

    def returns_of(self, root: Root, draw: Draw, allowance: Allowance, moves: np.ndarray) -> np.ndarray | None:
        """As `Playouts.returns_of`, against the others' mixtures. It is NaN for a move that a crowd's matrix lacks."""
        returns = np.full((len(trees := self._search(root, draw, allowance)), len(root.logits)), np.nan)
        for tree, own in zip(trees, returns, strict=True):
            own[tree.moves[root.seat]] = self._worths(tree, root.seat)
        return returns[:, moves] if trees else None

    def _search(self, root: Root, draw: Draw, allowance: Allowance) -> list[_Node]:
        if not (worlds := draw(MOST_TREES)):
            return []
        trees = self._plant(root, worlds[:1] if self._is_certain(worlds) else worlds)
        made = owed = 0
        for portion in allowance.portions(least=8):
            owed += portion
            # Every root is expanded, whatever the budget.
            while (due := [tree for tree in trees if not tree.size]) or (made < owed and not allowance.is_up()):
                if not (due := due or [tree for tree in trees if tree.is_open]):
                    return trees
                made += self._grow(min(due, key=lambda tree: tree.size), root.seat, owed - made)
                if allowance.is_up():
                    return [tree for tree in trees if tree.size]
        return trees

    def _is_certain(self, worlds: list[Position]) -> bool:
        """Whether they are all one world, in which a step seems to hold no chance."""
        if any(world is not worlds[0] for world in worlds):
            return False
        copier, views, outcomes = Copier(worlds[0].game), worlds[0].views, set()
        moves = dict(zip(views, self._rows(list(views.items()))[1].argmax(1).tolist(), strict=True))
        for _ in range(4 if self.spec.chance else 1):
            step = play(self.spec, copier.copy(self.rng), moves)
            outcomes.add((self._rows(list(step.views.items()))[0].tobytes(), repr(step.rewards)))
        return len(outcomes) == 1

    def _plant(self, root: Root, worlds: list[Position]) -> list[_Node]:
        zeros = np.zeros(self.spec.num_seats)
        memories = np.zeros((len(zeros), self.networks.memory_size), np.float32)
        memories[root.seat] = root.memory_before  # what the others remember would tell what they have seen
        trees = [_Node(world.game, zeros, zeros.copy(), memories.copy()) for world in worlds]
        self._judge(trees, [world.views for world in worlds])
        return trees

    def _grow(self, tree: _Node, seat: int, steps: int) -> int:
        """Expand positions for about so many steps at most, and solve the matrices above them. Returns the steps."""
        paths, views = [], []
        for _ in range(1 + min(tree.size // 2, max(steps, 0) // USUAL_CHILDREN, MOST_AT_ONCE - 1)):
            if tree.is_open:
                paths.append(path := self._likeliest_leaf(tree))
                path[-1].is_open = False  # for this batch
                for above in reversed(path):
                    above.size += 1
                    above.is_open = any(child.is_open for child in above.children)
        for path in paths:
            views += self._expand(path[-1], seat, is_root=len(path) == 1)
        self._judge([child for path in paths for child in path[-1].children], views)
        depths = {node: depth for path in paths for depth, node in enumerate(path)}
        for node in sorted(depths, key=lambda node: -depths[node]):
            self._solve(node)
            node.is_open = any(child.is_open for child in node.children)
        return len(views)

    def _likeliest_leaf(self, tree: _Node) -> list[_Node]:
        """The path to it."""
        path = [tree]
        while children := path[-1].children:
            urges = [child.is_open * child.reach / (1 + child.size) for child in children]
            path.append(children[urges.index(max(urges))])
        return path

    def _expand(self, node: _Node, seat: int, is_root: bool) -> list[dict[int, Any]]:
        """Give it a child for each joint move. Returns their movers' views."""
        assert node.game
        least = ILLEGAL / 2 if is_root else UNLIKELY
        counts = {mover: max(int((logits > least).sum()), 1) for mover, logits in node.logits.items()}
        while math.prod(counts.values()) > MOST_JOINT_MOVES:  # the searching seat keeps twice the choice
            counts[max(counts, key=lambda mover: (counts[mover] - 1) / (2 if mover == seat else 1))] -= 1
        node.moves = {mover: np.argsort(-node.logits[mover], kind="stable")[:count] for mover, count in counts.items()}
        node.joint = np.array(list(itertools.product(*map(range, counts.values()))))
        copier, views = Copier(node.game), []
        for places in node.joint:
            moves = {mover: int(own[place]) for (mover, own), place in zip(node.moves.items(), places, strict=True)}
            step = play(self.spec, game := copier.copy(self.rng), moves)
            paid = np.array([np.sum(step.rewards.get(one, 0)) for one in range(self.spec.num_seats)], float)
            goes_on = bool(step.views)
            node.children.append(
                _Node(game if goes_on else None, paid, 0 * paid, node.memories.copy(), is_open=goes_on)
            )
            views.append(step.views)
        node.game = None
        return views

    def _judge(self, nodes: list[_Node], views: list[dict[int, Any]]) -> None:
        asked = [(node, mover, view) for node, own in zip(nodes, views, strict=True) for mover, view in own.items()]
        if not asked:
            return
        obs, masks, seats = self._rows([(mover, view) for _, mover, view in asked])
        answers = self.networks(obs, masks, seats, np.array([node.memories[mover] for node, mover, _ in asked]))
        for (node, mover, view), mask, logits, value, memory in zip(asked, masks, *answers, strict=True):
            node.logits[mover] = logits if view else np.where(mask, -np.log(mask.sum()), -np.inf)
            node.value[mover], node.memories[mover] = value, memory
        for node in filter(lambda node: node.logits, nodes):
            node.value = self._for_all_seats(node.value, list(node.logits))

    def _for_all_seats(self, values: np.ndarray, movers: list[int]) -> np.ndarray:
        """Where two teams share a constant sum, each mover's value speaks for all. Else a seat that is out has 0."""
        if self.spec.constant_sum is None:
            return values
        return np.where(self._partners[:, movers], values[movers], self.spec.constant_sum - values[movers]).mean(1)

    def _solve(self, node: _Node) -> None:
        payoffs, movers = np.array([child.paid + child.value for child in node.children]), list(node.moves)
        anchors = np.full((len(movers), node.joint.max() + 1), -np.inf)
        for row, (mover, moves) in enumerate(node.moves.items()):
            anchors[row, : len(moves)] = np.maximum(node.logits[mover][moves], LEAST_LOGIT)
        node.mixes = solve(payoffs[:, movers] / self.spec.return_spread, node.joint, anchors, ANCHOR)
        shares = node.mixes[np.arange(len(movers)), node.joint]  # [child, mover]
        node.value = shares.prod(1) @ payoffs
        reaches = ((1 - CURIOSITY) * shares + CURIOSITY / (node.joint.max(0) + 1)).prod(1)
        for child, reach in zip(node.children, reaches.tolist(), strict=True):
            child.reach = reach

    def _worths(self, tree: _Node, seat: int) -> np.ndarray:
        """Of each of the seat's moves in the matrix, against the others' mixtures."""
        row = list(tree.moves).index(seat)
        chances = np.delete(tree.mixes[np.arange(len(tree.moves)), tree.joint], row, 1).prod(1)
        payoffs = np.array([child.paid[seat] + child.value[seat] for child in tree.children])
        return np.bincount(tree.joint[:, row], chances * payoffs)

    def _answer(self, root: Root, trees: list[_Node]) -> Thought:
        """Over several worlds, the mean solution leans towards the moves that do well in all of them."""
        shares, gains, met = np.zeros((3, len(root.logits)))
        for tree in trees:
            row, moves = list(tree.moves).index(root.seat), tree.moves[root.seat]
            shares[moves] += tree.mixes[row, : len(moves)]
            gains[moves] += self._worths(tree, root.seat) - tree.value[root.seat]
            met[moves] += 1
        lean = gains / np.maximum(met, 1) / (ANCHOR * self.spec.return_spread) * (len(trees) > 1)
        logits = np.where(met > 0, np.log(shares + 1e-30) + lean, -np.inf)
        return logits, float(np.mean([tree.value[root.seat] for tree in trees]))


@njit(cache=True)
def solve(payoffs: np.ndarray, joint: np.ndarray, anchors: np.ndarray, price: float) -> np.ndarray:
    """[mover, move]: an equilibrium in which each mover pays `price` for each nat of KL from its anchor's logits.

    `payoffs` and `joint` are [joint move, mover]. It is optimistic mirror descent, averaged over its later half.
    """
    movers, width = anchors.shape
    logits, mixes, mean = anchors.copy(), np.zeros(anchors.shape), np.zeros(anchors.shape)
    gains, last_gains = np.zeros(anchors.shape), np.zeros(anchors.shape)
    step = STEP / max((payoffs.max() - payoffs.min()) / 2, price)
    for iteration in range(ITERATIONS):
        for mover in range(movers):
            top, total = logits[mover].max(), 0.0
            for move in range(width):
                mixes[mover, move] = math.exp(logits[mover, move] - top)
                total += mixes[mover, move]
            for move in range(width):
                mixes[mover, move] /= total
                mean[mover, move] += mixes[mover, move] * (2 * iteration >= ITERATIONS)
                last_gains[mover, move], gains[mover, move] = gains[mover, move], 0.0
        for row in range(len(joint)):
            for mover in range(movers):
                gain = payoffs[row, mover]
                for other in range(movers):
                    gain *= 1.0 if other == mover else mixes[other, joint[row, other]]
                gains[mover, joint[row, mover]] += gain
        for mover in range(movers):
            for move in range(width):
                foreseen = 2 * gains[mover, move] - last_gains[mover, move] if iteration else gains[mover, move]
                pulled = logits[mover, move] + step * (foreseen + price * anchors[mover, move])
                logits[mover, move] = pulled / (1 + step * price)
    return mean / (ITERATIONS // 2)
