"""Search trees as arrays, and the compiled steps that grow them.

A position's worth is a vector with an entry for each seat, on a scale of about -1 to 1. An edge adds up the entry of
the seat that chooses it. Where a duel can only be won, drawn or lost, exact results are carried up as proofs.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from arena.search.positions import UNKNOWN, Leaves

UNTRIED_PENALTY = 0.2  # an untried move is presumed this much worse than its position

_EDGE = np.dtype([("prior", "f4"), ("total", "f4"), ("visits", "i4"), ("child", "i4"), ("proof", "i4")])
# The outcomes of one move are siblings, told apart by `key`. `value` is the mover's entry of the first estimate.
_NODE = np.dtype(
    [(name, "i4") for name in "parent action mover visits ready proof over sibling".split()]
    + [("value", "f4"), ("key", "i8")],
    align=True,
)


class Forest(NamedTuple):
    edges: np.ndarray  # [tree, node, action]; an illegal one has a prior of -1
    nodes: np.ndarray  # [tree, node], from the root on
    used: np.ndarray  # [tree]: how many nodes
    teams: np.ndarray  # [seat]


def new_forest(trees: int, nodes: int, actions: int, teams: np.ndarray) -> Forest:
    edges = np.empty((trees, nodes, actions), _EDGE)
    return Forest(edges, np.zeros((trees, nodes), _NODE), np.ones(trees, np.int64), teams)


def next_turn(forest: Forest, now: Any) -> int:
    """In a forest of one tree, the unproven node that looks like `now` and is its mover's first turn; else 0."""
    nodes = forest.nodes[0, : forest.used[0]]
    for node in np.flatnonzero((nodes["key"] == now["key"]) & (nodes["proof"] == UNKNOWN)):
        above = nodes["parent"][node]
        while above and nodes["mover"][above] != now["mover"]:
            above = nodes["parent"][above]
        if not above:
            return int(node)
    return 0


def subtree(forest: Forest, top: int, most: int) -> list[int]:
    """The oldest nodes from `top` down, in a forest of one tree."""
    kept = {top: True}
    for node, parent in enumerate(forest.nodes["parent"][0, : forest.used[0]].tolist()):
        if node > top and parent in kept and len(kept) < most:
            kept[node] = True
    return list(kept)


def graft(forest: Forest, earlier: Forest, kept: list[int]) -> None:
    """Make these nodes of an earlier tree the start of a new one."""
    count, renamed = len(kept), np.zeros(earlier.used[0], np.int32)
    renamed[kept] = np.arange(count)
    edges, nodes = forest.edges[0, :count], forest.nodes[0, :count]
    edges[:], nodes[:], forest.used[0] = earlier.edges[0, kept], earlier.nodes[0, kept], count
    edges["child"], nodes["parent"] = renamed[edges["child"]], renamed[nodes["parent"]]


@njit(cache=True)
def set_out(
    forest: Forest, goals: np.ndarray, allowed: np.ndarray, moves: np.ndarray, most: int, c: float, walking: bool
) -> int:
    """Start up to `most` simulations in each tree whose root has fewer visits than its goal. Returns how many.

    Each becomes a row (tree, node, parent, action) of `moves`: the move to a new node, or if `walking` its first move.
    If `allowed` has rows, a root shares its visits evenly among the moves that are above 0 there, the highest first.
    """
    edges, nodes, used, teams = forest
    unfinished = [t for t in range(len(nodes)) if nodes[t, 0].proof == UNKNOWN and nodes[t, 0].visits < goals[t]]
    made, worth = 0, np.zeros(len(teams), np.float32)
    for tree in unfinished:
        own_edges, own_nodes = edges[tree], nodes[tree]
        # Walkers cannot tell that they are bound for one leaf, and in a young tree its estimate would drown the rest.
        together = min(most, own_nodes[0].visits // 8) if walking else most
        limit = made + max(min(together, len(moves) // len(unfinished)), 1)
        while made < limit and own_nodes[0].visits < goals[tree]:
            node = 0
            action = _least_tried(own_edges[0], allowed[tree]) if len(allowed) else -1
            action = _best_edge(own_edges[0], own_nodes[0], c) if action < 0 else action
            edge = own_edges[0, action]
            while not walking and edge.proof == UNKNOWN and edge.child and own_nodes[edge.child].ready:
                node = edge.child
                action = _best_edge(own_edges[node], own_nodes[node], c)
                edge = own_edges[node, action]
            waiting = not walking and edge.child and edge.proof == UNKNOWN and not own_nodes[edge.child].over
            if waiting:
                break  # this leaf is already in the batch
            _count_as_lost(own_edges, own_nodes, node, action)
            if edge.proof != UNKNOWN or (edge.child and not walking):  # the end of the game is known from here
                known = own_nodes[node if edge.proof != UNKNOWN else edge.child]
                value = np.float32(edge.proof) if edge.proof != UNKNOWN else known.value
                for seat in range(len(teams)):
                    worth[seat] = value if teams[seat] == teams[known.mover] else -value
                _back_up(own_edges, own_nodes, node, action, worth)
                continue
            child = 0 if walking else _add_node(own_edges, own_nodes, used, tree, node, action)
            moves[made, 0], moves[made, 1], moves[made, 2], moves[made, 3] = tree, child, node, action
            made += 1
    return made


@njit(cache=True)
def walk_on(
    forest: Forest, moves: np.ndarray, walkers: np.ndarray, keys: np.ndarray, over: np.ndarray, c: float
) -> np.ndarray:
    """These walkers have played their moves. Returns which found a known outcome; their next move is in `moves`.

    The others get a new node, unless their game is over.
    """
    edges, nodes, used, _ = forest
    goes_on = np.zeros(len(walkers), np.bool_)
    for row, walker in enumerate(walkers):
        tree, parent, action = moves[walker, 0], moves[walker, 2], moves[walker, 3]
        own_edges, own_nodes = edges[tree], nodes[tree]
        if over[row]:
            continue
        node = own_edges[parent, action].child
        while node and not (own_nodes[node].key == keys[row] and own_nodes[node].ready):
            node = own_nodes[node].sibling
        if node:
            action = _best_edge(own_edges[node], own_nodes[node], c)
            _count_one(own_edges, own_nodes, node, action)
            moves[walker, 2], moves[walker, 3], goes_on[row] = node, action, True
        else:
            moves[walker, 1] = _add_node(own_edges, own_nodes, used, tree, parent, action)
            own_nodes[moves[walker, 1]].key = keys[row]
    return goes_on


@njit(cache=True)
def attach(forest: Forest, moves: np.ndarray, leaves: Leaves, proves: bool) -> np.ndarray:
    """Record what the rules say about new nodes. Returns which of them are not proven."""
    edges, nodes, _, teams = forest
    _, masks, movers, results, proofs = leaves
    unproven, worth = np.ones(len(moves), np.bool_), np.zeros(len(teams), np.float32)
    for row in range(len(moves)):
        own_edges, own_nodes, node = edges[moves[row, 0]], nodes[moves[row, 0]], moves[row, 1]
        for action in range(masks.shape[1]):
            edge = own_edges[node, action]
            edge.prior, edge.proof = 0 if masks[row, action] else -1, proofs[row, action]
            edge.total = edge.visits = edge.child = 0
        leaf = own_nodes[node]
        leaf.mover, leaf.over, leaf.proof = movers[row], results[row] != UNKNOWN, UNKNOWN
        if proves:
            leaf.proof = results[row] if leaf.over else _proof_of(own_edges[node])
        if leaf.proof == UNKNOWN or not node:  # even a proven root wants priors, to choose among equals
            continue
        unproven[row], leaf.value, leaf.ready = False, leaf.proof, True
        for seat in range(len(teams)):
            worth[seat] = leaf.proof if teams[seat] == teams[leaf.mover] else -leaf.proof
        _back_up(own_edges, own_nodes, leaf.parent, leaf.action, worth)
        while node and own_nodes[node].proof != UNKNOWN:
            child, node = own_nodes[node], own_nodes[node].parent
            partners = teams[child.mover] == teams[own_nodes[node].mover]
            own_edges[node, child.action].proof = child.proof if partners else -child.proof
            own_nodes[node].proof = _proof_of(own_edges[node])
    return unproven


@njit(cache=True)
def take_priors(forest: Forest, moves: np.ndarray, priors: np.ndarray) -> None:
    """Moves that are known to lose give their share to the others."""
    for row in range(len(moves)):
        edges, total = forest.edges[moves[row, 0], moves[row, 1]], 0.0
        for action in range(len(edges)):
            if edges[action].prior >= 0 and edges[action].proof != -1:
                total += priors[row, action] + 1e-6
        for action in range(len(edges)):
            if edges[action].prior >= 0:
                edges[action].prior = (priors[row, action] + 1e-6) / (total if total else 1.0)


@njit(cache=True)
def take_worths(forest: Forest, moves: np.ndarray, worths: np.ndarray) -> None:
    """End these simulations. A root's has an action of -1, and a walker's that ended the game has a node of 0."""
    for row in range(len(moves)):
        tree, node, parent, action = moves[row, 0], moves[row, 1], moves[row, 2], moves[row, 3]
        if node or action < 0:
            leaf = forest.nodes[tree, node]
            leaf.value, leaf.ready = worths[row, leaf.mover], not leaf.over
        if action >= 0:
            _back_up(forest.edges[tree], forest.nodes[tree], parent, action, worths[row])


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
def _least_tried(edges: np.ndarray, allowed: np.ndarray) -> int:
    chosen = -1
    for action in range(len(edges)):
        if not allowed[action] or edges[action].proof == -1:
            continue
        if chosen < 0 or (edges[action].visits, -allowed[action]) < (edges[chosen].visits, -allowed[chosen]):
            chosen = action
    return chosen


@njit(cache=True, inline="always")
def _add_node(edges: np.ndarray, nodes: np.ndarray, used: np.ndarray, tree: int, parent: int, action: int) -> int:
    node = used[tree]
    used[tree] += 1
    nodes[node].parent, nodes[node].action, nodes[node].sibling = parent, action, edges[parent, action].child
    edges[parent, action].child = node
    return node


@njit(cache=True, inline="always")
def _count_one(edges: np.ndarray, nodes: np.ndarray, node: int, action: int) -> None:
    nodes[node].visits += 1
    edges[node, action].visits += 1
    edges[node, action].total -= 1


@njit(cache=True)
def _count_as_lost(edges: np.ndarray, nodes: np.ndarray, node: int, action: int) -> None:
    """Add a visit along the path, as a loss until its worth is known, so that the next descent looks elsewhere."""
    while True:
        _count_one(edges, nodes, node, action)
        if not node:
            return
        node, action = nodes[node].parent, nodes[node].action


@njit(cache=True)
def _back_up(edges: np.ndarray, nodes: np.ndarray, node: int, action: int, worth: np.ndarray) -> None:
    """Replace that loss with the worth to each move's own mover."""
    while True:
        edges[node, action].total += 1 + worth[nodes[node].mover]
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
