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

    def __init__(self, spec: GameSpec, game: OpenSpiel) -> None:
        self.spec, width = spec, spec.layout.mask_size
        numbers: dict[tuple[int, str, int], int] = {}
        looks: list[tuple[int, np.ndarray, np.ndarray]] = []
        chances: list[float] = []
        returns, moves = [], []
        parents: list[tuple[int, int]] = []  # for each information state: its depth, and its seat's previous move
        stack: list[tuple] = [(game.env.new_initial_state(), 1.0, ())]
        for _ in range(MOST_HISTORIES):
            state, chance, path = stack.pop()
            if state.is_terminal():
                moves += [(len(chances), *move) for move in path]
                chances.append(chance)
                returns.append(state.returns())
            elif state.is_chance_node():
                stack += [(state.child(outcome), chance * share, path) for outcome, share in state.chance_outcomes()]
            else:
                seat = state.current_player()
                own = [earlier * width + move for earlier, move in path if looks[earlier][0] == seat]
                # With its own last move, since a best response remembers even where the game's states forget.
                number = numbers.setdefault(
                    (seat, state.information_state_string(), own[-1] if own else -1), len(looks)
                )
                if number == len(looks):
                    looks.append((seat, *game.look(state, seat)))
                    parents.append((len(own), own[-1] if own else -1))
                stack += [(state.child(move), chance, (*path, (number, move))) for move in state.legal_actions()]
            if not stack:
                break
        self.complete = not stack
        self.chances, self.returns = np.array(chances), np.array(returns)  # [ending], and [ending, seat]
        self._moves = np.array(moves).T  # (ending, information state, action) for each move on the way to each
        self._seats, self._masks = (np.array([look[column] for look in looks]) for column in (0, 2))
        self._depths, self._parents = np.array(parents).T
        # [seat, ending]: its last move on the way there, numbered as state * width + action, or -1.
        self._last_moves = np.full((spec.num_seats, len(chances)), -1)
        ending, state, action = self._moves
        np.maximum.at(self._last_moves, (self._seats[state], ending), state * width + action)  # later ones are larger
        self._obs = np.zeros((len(looks), spec.layout.observation_size), spec.layout.dtype)
        for row, (seat, observation, _) in zip(self._obs, looks, strict=True):
            spec.layout.write_observation(seat, observation, row)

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
            best = np.where(self._masks[own] > 0, values[:-1].reshape(self._masks.shape)[own], -np.inf).max(1)
            np.add.at(values, self._parents[own], best)
        return float(values[-1])

    def _probabilities(self, player: Player) -> np.ndarray:
        earlier = self._parents // self.spec.layout.mask_size
        probs = move_probabilities(player, self._obs, self._masks > 0, self._seats, earlier).astype(float)
        return probs / probs.sum(1, keepdims=True)


def walk_decisions(spec: GameSpec) -> Decisions | None:
    """None if the game is out of reach."""
    if not (spec.open_spiel and spec.turn_based):
        return None
    game = make_adapter(spec.env_id, spec.env_kwargs)
    assert isinstance(game, OpenSpiel)
    if not game.env.get_type().provides_information_state_string or game.estimated_histories() > 2 * MOST_HISTORIES:
        return None
    decisions = Decisions(spec, game)
    return decisions if decisions.complete else None


def small_tree_of(spec: GameSpec) -> Decisions | None:
    """The decisions of a competitive game that is small enough to be solved again and again."""
    return walk_decisions(spec) if spec.small_tree and spec.competitive else None


def exact_exploitability(spec: GameSpec, agents: Sequence[Agent] | None, sample: bool | None = None) -> float | None:
    """None if the game is out of reach. No agents is random play.

    The policy is judged as it plays: by its probabilities if it samples, else by its argmax. `sample` chooses.
    """
    if not (decisions := walk_decisions(spec)):
        return None
    return decisions.exploitability(player_that(agents, sample) if agents else RandomPlayer())
