"""Exact matches and exploitability, for OpenSpiel games small enough to walk in full."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from arena.games import GameSpec
from arena.games.adapters.open_spiel import OpenSpiel
from arena.games.adapters.sources import make_adapter
from arena.nn import Agent
from arena.play.matches import duel_gains, duel_scores, duel_seats, sides_of
from arena.play.players import Mixed, Player, RandomPlayer, has_probabilities, move_probabilities, player_that

MOST_HISTORIES = 1_000_000


class Decisions:
    """Every information state of a game, and every way in which it can end."""

    def __init__(self, spec: GameSpec) -> None:
        from arena.games.stepping.tree import CHANCE, OVER, tree_of  # which imports numba

        self.spec, width = spec, spec.layout.mask_size
        tree, states = tree_of(spec)
        movers, first, actions = tree.mover.tolist(), tree.first.tolist(), tree.action.tolist()
        numbers: dict[tuple[int, str, int], int] = {}
        nodes: list[int] = []  # one in each information state
        parents: list[tuple[int, int]] = []  # for each information state: its depth, and its seat's previous move
        endings: list[int] = []
        chances, moves = [], []
        stack: list[tuple] = [(0, 1.0, ())]
        while stack:
            node, chance, path = stack.pop()
            seat, children = movers[node], range(first[node], first[node + 1])
            if seat == OVER:
                moves += [(len(endings), *move) for move in path]
                endings.append(node)
                chances.append(chance)
            elif seat == CHANCE:
                stack += [(child, chance * tree.chance[child], path) for child in children]
            else:
                own = [earlier * width + move for earlier, move in path if movers[nodes[earlier]] == seat]
                # With its own last move, since a best response remembers even where the game's states forget.
                last = own[-1] if own else -1
                number = numbers.setdefault((seat, states[node].information_state_string(), last), len(nodes))
                if number == len(nodes):
                    nodes.append(node)
                    parents.append((len(own), last))
                stack += [(child, chance, (*path, (number, actions[child]))) for child in children]
        self.chances, self.returns = np.array(chances), tree.returns[endings]  # [ending], and [ending, seat]
        self._moves = np.array(moves).T  # (ending, information state, action) for each move on the way to each
        self._seats, self._obs, self._masks = tree.mover[nodes], tree.obs[nodes], tree.mask[nodes]
        self._depths, self._parents = np.array(parents).T
        # [seat, ending]: its last move on the way there, numbered as state * width + action, or -1.
        self._last_moves = np.full((spec.num_seats, len(chances)), -1)
        ending, state, action = self._moves
        np.maximum.at(self._last_moves, (self._seats[state], ending), state * width + action)  # later ones are larger

    def exploitability(self, player: Player) -> float:
        """What a best response gains on average over the seats (NashConv / seats)."""
        allowed, gains = self.allowed(player), []
        for seat in range(self.spec.num_seats):
            worth = self.chances * np.delete(allowed, seat, 0).prod(0) * self.returns[:, seat]
            gains.append(self._best_response(seat, worth) - worth @ allowed[seat])
        return float(np.mean(gains))

    def allowed(self, player: Player) -> np.ndarray:
        """[seat, ending]: the chance that the player's own moves in that seat lead there."""
        if isinstance(player, Mixed):
            return np.tensordot(player.weights, [self.allowed(one) for one in player.players], 1)
        ending, state, action = self._moves
        allowed = np.ones((self.spec.num_seats, len(self.chances)))
        np.multiply.at(allowed, (self._seats[state], ending), self._probabilities(player)[state, action])
        return allowed

    def duel(self, first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
        """The first player's mean score and gain over every seating, from what each player has `allowed`."""
        seatings = duel_seats(self.spec, [(0, 1)], range(len(self._results[0])))[:, 0, :, :, None]
        chances = self.chances * np.where(seatings, second, first).prod(2)  # [round, 2, ending]
        score, gain = np.einsum("kreg,rge->k", self._results, chances) / (2 * len(chances))
        return float(score), float(gain)

    @cached_property
    def _results(self) -> np.ndarray:
        """[score or gain, round, ending, 2]"""
        spec, rounds = self.spec, range(int(sides_of(self.spec).max()) + 1)
        returns = np.broadcast_to(self.returns[:, None], (len(rounds), len(self.returns), 2, spec.num_seats))
        return np.stack([duel_scores(spec, returns, rounds), duel_gains(spec, returns, rounds)])

    def knows(self, player: Player) -> bool:
        """Whether `allowed` says how it plays. Partners from a mixture draw together, which that cannot show."""
        if not isinstance(player, Mixed):
            return has_probabilities(player)
        return len(set(self.spec.teams)) == self.spec.num_seats and all(map(has_probabilities, player.players))

    def _best_response(self, seat: int, worth: np.ndarray) -> float:
        """The most that the seat can make of endings so weighted. Its deepest decisions are settled first."""
        values = np.zeros(self._masks.size + 1)  # of each move; the last stands for the start of the game
        np.add.at(values, self._last_moves[seat], worth)
        for depth in range(self._depths.max(), -1, -1):
            own = (self._seats == seat) & (self._depths == depth)
            best = np.where(self._masks[own], values[:-1].reshape(self._masks.shape)[own], -np.inf).max(1)
            np.add.at(values, self._parents[own], best)
        return float(values[-1])

    def _probabilities(self, player: Player) -> np.ndarray:
        earlier = self._parents // self.spec.layout.mask_size
        probs = move_probabilities(player, self._obs, self._masks, self._seats, earlier).astype(float)
        return probs / probs.sum(1, keepdims=True)


def walk_decisions(spec: GameSpec) -> Decisions | None:
    """None if the game is out of reach."""
    if not (spec.open_spiel and spec.turn_based):
        return None
    game = make_adapter(spec.env_id, spec.env_kwargs)
    assert isinstance(game, OpenSpiel)
    if not game.env.get_type().provides_information_state_string:
        return None
    return Decisions(spec) if spec.small_tree or game.is_smaller_than(MOST_HISTORIES) else None


def small_tree_of(spec: GameSpec) -> Decisions | None:
    """The decisions of a competitive game that is small enough to be solved again and again."""
    return walk_decisions(spec) if spec.small_tree and spec.competitive else None


def exact_exploitability(spec: GameSpec, agents: Sequence[Agent] | None) -> float | None:
    """None if the game is out of reach. No agents is random play. A policy that does not sample is its argmax."""
    if not (decisions := walk_decisions(spec)):
        return None
    return decisions.exploitability(player_that(agents, None) if agents else RandomPlayer())
