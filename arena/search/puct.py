"""PUCT search over many games at once, so that each call of the network serves them all.

Exact results are carried up the tree: a move proven to lose is never tried again, and a proven root stops searching.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import njit

from arena.games import Games, GameSpec, Where
from arena.nn import Agent
from arena.search.cache import Answers, Evaluate, cached
from arena.search.positions import UNKNOWN, Leaves, Positions, check_searchable

UNTRIED_PENALTY = 0.2  # an untried move is presumed this much worse than its position
FULL_BATCH = 256  # with fewer games than this, each tree gives several leaves to a batch
LARGEST_FOREST = 20_000_000  # edges searched at once, which bounds memory

_EDGE = np.dtype([("prior", "f4"), ("total", "f4"), ("visits", "i4"), ("child", "i4"), ("proof", "i4")])
_NODE = np.dtype([*((name, "i4") for name in "parent action mover visits ready proof".split()), ("value", "f4")])


class Found(NamedTuple):
    visits: np.ndarray  # [game, action]: the visit distribution, less what is proven to be worse
    values: np.ndarray  # [game]: the best move's Q, for the mover


def network_evaluator(agent: Agent) -> Evaluate:
    @torch.inference_mode()
    def evaluate(obs: np.ndarray, masks: np.ndarray, seats: np.ndarray, _: np.ndarray) -> Answers:
        distribution, values = agent(*agent.tensors(obs, masks, seats))
        return distribution.logits[:, 0].exp().cpu().numpy(), values.cpu().numpy()

    return evaluate


class Search:
    def __init__(self, spec: GameSpec, simulations: int, c_puct: float = 1.5) -> None:
        check_searchable(spec)
        self.positions, self.simulations, self.c_puct = Positions(spec), simulations, c_puct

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
        labels = np.zeros(len(roots), np.int64) if labels is None else labels
        most = max(LARGEST_FOREST // (self.simulations + 1) // self.positions.layout.choices, 1)
        shares = [slice(at, at + most) for at in range(0, len(roots), most)]
        parts = [self._run(roots[share], labels[share], evaluate, noise, rng) for share in shares]
        return Found(*(np.concatenate(column) for column in zip(*parts, strict=True)))

    def _run(self, roots: Any, labels: np.ndarray, evaluate: Evaluate, noise: float, rng: Any) -> Found:
        count, size = len(roots), self.simulations + 1
        edges, nodes = np.empty((count, size, self.positions.layout.choices), _EDGE), np.zeros((count, size), _NODE)
        used = np.ones(count, np.int64)
        # Leaves in one batch are chosen blind to each other, so there are few of them beside the budget.
        most_leaves = max(self.simulations // 24, 1)
        moves = np.zeros((max(count, FULL_BATCH), 4), np.int64)  # (tree, node, parent, action)
        moves[:count, 0] = np.arange(count)
        leaves, made = self.positions.plant(roots, size), count
        for round_ in range(size):
            unknown = np.flatnonzero(_attach(edges, nodes, moves[:made], leaves))
            if len(unknown):
                masks = leaves.mask[unknown]
                priors, values = evaluate(leaves.obs[unknown], masks, leaves.mover[unknown], labels[moves[unknown, 0]])
                if noise and not round_:
                    draws = rng.gamma(10 / masks.sum(1, keepdims=True), size=masks.shape) * masks + 1e-30
                    priors = (1 - noise) * priors + noise * draws / draws.sum(1, keepdims=True)
                _take_in(edges, nodes, moves[unknown], priors.astype(np.float32), values.astype(np.float32))
            if not (made := _choose_leaves(edges, nodes, used, moves, most_leaves, self.simulations, self.c_puct)):
                break
            leaves = self.positions.grow(moves[:made])
        return _conclude(edges[:, 0], nodes[:, 0])


class SearchPlayer:
    """A network behind search, playing its most visited move."""

    deterministic = True

    def __init__(self, agent: Agent, search: Search) -> None:
        self.agent = agent
        self.evaluate, self.search = cached(network_evaluator(agent), agent.layout.choices), search

    def act(self, games: Games, where: Where) -> np.ndarray:
        return self.search.run(games.positions(where[0]), self.evaluate).visits.argmax(1)[:, None]


def draw_moves(visits: np.ndarray, temperature: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A move for each row, in proportion to visits^(1 / temperature); the most visited where that is 0."""
    with np.errstate(divide="ignore"):
        return (np.log(visits) + temperature[:, None] * rng.gumbel(size=visits.shape)).argmax(1)


def _conclude(edges: np.ndarray, roots: np.ndarray) -> Found:
    legal, proof, proven = edges["prior"] >= 0, edges["proof"], roots["proof"][:, None]
    worth_playing = legal & np.where(proven == UNKNOWN, proof != -1, proof == proven)
    weights = (edges["visits"] + 1e-3 * edges["prior"].astype(float) + 1e-9) * worth_playing
    best = edges[np.arange(len(edges)), weights.argmax(1)]
    estimate = np.where(best["visits"] > 0, best["total"] / np.maximum(best["visits"], 1), roots["value"])
    values = np.where(best["proof"] == UNKNOWN, estimate, best["proof"])
    return Found((weights / weights.sum(1, keepdims=True)).astype(np.float32), values.astype(np.float32))


@njit(cache=True)
def _choose_leaves(
    edges: np.ndarray, nodes: np.ndarray, used: np.ndarray, moves: np.ndarray, most: int, simulations: int, c: float
) -> int:
    """Descend each unfinished tree to moves never tried, list them in `moves`, and return how many there are."""
    unfinished = [t for t in range(len(nodes)) if nodes[t, 0].proof == UNKNOWN and nodes[t, 0].visits < simulations]
    made = 0
    for tree in unfinished:
        own_edges, own_nodes = edges[tree], nodes[tree]
        limit = made + max(min(most, len(moves) // len(unfinished)), 1)
        while made < limit and own_nodes[0].visits < simulations:
            node = 0
            while True:
                action = _best_edge(own_edges[node], own_nodes[node], c)
                edge = own_edges[node, action]
                if edge.proof != UNKNOWN or not edge.child or not own_nodes[edge.child].ready:
                    break
                node = edge.child
            if edge.proof == UNKNOWN and edge.child:
                break  # this leaf is already in the batch
            _count_as_lost(own_edges, own_nodes, node, action)
            if edge.proof != UNKNOWN:
                _back_up(own_edges, own_nodes, node, action, float(edge.proof))
                continue
            edge.child = used[tree]
            used[tree] += 1
            own_nodes[edge.child].parent, own_nodes[edge.child].action = node, action
            moves[made, 0], moves[made, 1], moves[made, 2], moves[made, 3] = tree, edge.child, node, action
            made += 1
    return made


@njit(cache=True, inline="always")
def _best_edge(edges: np.ndarray, node: Any, c: float) -> int:
    reach, best, chosen = c * math.sqrt(node.visits + 1), -np.inf, 0
    for action in range(len(edges)):
        edge = edges[action]
        if edge.prior >= 0 and edge.proof != -1:
            q = edge.total / edge.visits if edge.visits else node.value - UNTRIED_PENALTY
            score = (q if edge.proof == UNKNOWN else edge.proof) + reach * edge.prior / (1 + edge.visits)
            if score > best:
                best, chosen = score, action
    return chosen


@njit(cache=True)
def _count_as_lost(edges: np.ndarray, nodes: np.ndarray, node: int, action: int) -> None:
    """Add a visit along the path, as a loss until its value is known, so that the next descent looks elsewhere."""
    while True:
        nodes[node].visits += 1
        edges[node, action].visits += 1
        edges[node, action].total -= 1
        if not node:
            return
        node, action = nodes[node].parent, nodes[node].action


@njit(cache=True)
def _back_up(edges: np.ndarray, nodes: np.ndarray, node: int, action: int, value: float) -> None:
    """Replace that loss with `value`, which is for the mover at `node`. A seat may move twice running."""
    mover = nodes[node].mover
    while True:
        edges[node, action].total += 1 + (value if nodes[node].mover == mover else -value)
        if not node:
            return
        node, action = nodes[node].parent, nodes[node].action


@njit(cache=True)
def _proof_of(edges: np.ndarray) -> int:
    """A position is won if any move wins; otherwise it is known only when every move is."""
    best = -1
    for action in range(len(edges)):
        if edges[action].prior >= 0:
            if edges[action].proof == 1:
                return 1
            best = max(best, edges[action].proof)
    return best


@njit(cache=True)
def _attach(edges: np.ndarray, nodes: np.ndarray, moves: np.ndarray, leaves: Leaves) -> np.ndarray:
    """Record what the rules say about new leaves. Returns which of them the network must judge."""
    _, masks, movers, results, proofs = leaves
    unknown = np.zeros(len(moves), np.bool_)
    for row in range(len(moves)):
        own_edges, own_nodes, node = edges[moves[row, 0]], nodes[moves[row, 0]], moves[row, 1]
        for action in range(masks.shape[1]):
            edge = own_edges[node, action]
            edge.prior, edge.proof = 0 if masks[row, action] else -1, proofs[row, action]
            edge.total = edge.visits = edge.child = 0
        leaf = own_nodes[node]
        leaf.mover, leaf.proof = movers[row], _proof_of(own_edges[node]) if results[row] == UNKNOWN else results[row]
        unknown[row] = leaf.proof == UNKNOWN or not node  # even a proven root wants priors, to choose among equals
        if unknown[row]:
            continue
        _report(own_edges, own_nodes, node, float(leaf.proof))
        while node and own_nodes[node].proof != UNKNOWN:
            child, node = own_nodes[node], own_nodes[node].parent
            own_edges[node, child.action].proof = child.proof if child.mover == own_nodes[node].mover else -child.proof
            own_nodes[node].proof = _proof_of(own_edges[node])
    return unknown


@njit(cache=True)
def _take_in(edges: np.ndarray, nodes: np.ndarray, moves: np.ndarray, priors: np.ndarray, values: np.ndarray) -> None:
    """Record what the network says. Moves known to lose give their share of the prior to the others."""
    for row in range(len(moves)):
        own_edges, own_nodes, node = edges[moves[row, 0]], nodes[moves[row, 0]], moves[row, 1]
        total = 0.0
        for action in range(priors.shape[1]):
            if own_edges[node, action].prior >= 0 and own_edges[node, action].proof != -1:
                total += priors[row, action] + 1e-6
        for action in range(priors.shape[1]):
            if own_edges[node, action].prior >= 0:
                own_edges[node, action].prior = (priors[row, action] + 1e-6) / (total if total else 1.0)
        _report(own_edges, own_nodes, node, min(max(float(values[row]), -1.0), 1.0))


@njit(cache=True)
def _report(edges: np.ndarray, nodes: np.ndarray, node: int, value: float) -> None:
    leaf = nodes[node]
    leaf.value, leaf.ready = value, True
    if node:
        _back_up(edges, nodes, leaf.parent, leaf.action, value if leaf.mover == nodes[leaf.parent].mover else -value)
