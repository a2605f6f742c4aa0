"""One step of improvement on the policy, for a game of turns that no tree can be grown in.

The likeliest moves are each tried in the same worlds, and every seat plays on by the network from what it sees there. A
deeper tree would let the seats act on cards that they cannot see.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from arena.games import GameSpec
from arena.games.adapters.copies import Position
from arena.games.worlds.base import pick
from arena.search.budget import Allowance
from arena.search.copied import Copied
from arena.search.networks import Networks
from arena.search.positions import UNKNOWN

CANDIDATES, ROUNDS = 4, 3
FEWEST_WORLDS, MOST_WORLDS = 4, 500  # in one round
ENOUGH_WORLDS = 16  # to choose the one rival that goes on against the policy's move
# In choices; the network's value at the seat's next turn then stands for the rest. A short game is played to its end.
HORIZON, SHORT_GAME = 8, 30
LONGEST = 1000  # steps, for a seat that gets no further turn
TRUST = 0.1  # the standard errors of gain that a move needs for each e-fold by which the policy likes it less
LEAST_LOGIT = -10
BLUFF_PRICE = 0.05  # of the returns' spread: what each e-fold of change to a bluffer's mixture must gain
VALUE_ERROR = 0.02  # of the returns' spread: what more worlds cannot average away


class Root(NamedTuple):
    """What the network makes of the seat's decision."""

    seat: int
    legal: np.ndarray
    logits: np.ndarray
    value: float
    memory_before: np.ndarray
    memory: np.ndarray


Draw = Callable[[int], list[Position]]  # so many worlds, or none
Thought = tuple[np.ndarray, float]  # a logit for each action, and what the seat has still to gain


class Playouts:
    def __init__(self, spec: GameSpec, networks: Networks, rng: np.random.Generator) -> None:
        self.spec, self.networks, self.rng, self.positions = spec, networks, rng, Copied(spec)
        self._horizon = SHORT_GAME if spec.typical_length <= SHORT_GAME else HORIZON

    def think(self, root: Root, draw: Draw, allowance: Allowance) -> Thought | None:
        moves = np.argsort(-root.logits, kind="stable")[: min(CANDIDATES, root.legal.sum())]
        returns = np.zeros((0, len(moves)))  # [world, move]
        for portion in allowance.portions(FEWEST_WORLDS * len(moves), parts=ROUNDS):
            if len(returns) >= ENOUGH_WORLDS and not self.spec.bluffs:
                hopes = self._logits(root, moves, returns, hopeful=True)[moves[1:]]
                if hopes.max() <= 0 and not allowance.is_timed:
                    break
                finalists = [0, 1 + int(hopes.argmax())]
                moves, returns = moves[finalists], returns[:, finalists]
            worlds = draw(int(np.clip(portion // len(moves), 2, MOST_WORLDS)))
            if not worlds or (played := self._play_out(root, worlds, moves, allowance)) is None:
                break
            returns = np.vstack([returns, played])
        if not len(returns):
            return None
        logits = self._logits(root, moves, returns)
        return logits, float(returns[:, logits[moves].argmax()].mean())

    def returns_of(self, root: Root, draw: Draw, allowance: Allowance, moves: np.ndarray) -> np.ndarray | None:
        """[world, move]: what the seat has still to gain by each of these. None where there are no worlds."""
        worlds = draw(min(next(allowance.portions(0)) // len(moves), MOST_WORLDS))
        return self._play_out(root, worlds, moves, allowance) if worlds else None

    def _logits(self, root: Root, moves: np.ndarray, returns: np.ndarray, hopeful: bool = False) -> np.ndarray:
        """The policy's, moved by each gain over its first choice as far as the evidence bears.

        If `hopeful`, each gain is a standard error higher, as more worlds may yet show it to be.
        """
        gains, spread = returns - returns[:, :1], self.spec.return_spread
        variances = gains.var(0, ddof=1) / len(gains)
        error = np.sqrt(variances[1:].mean() + (VALUE_ERROR * spread) ** 2)
        gains = gains.mean(0) + hopeful * np.sqrt(variances)
        if self.spec.bluffs:  # a best reply to the policy would be easy to read, so the mixture is only nudged
            logits = root.logits.astype(float)
            gains -= np.average(gains, weights=np.exp(logits[moves]))
            clear = gains - gains.clip(-error, error)
            logits[moves] = np.where(clear > 0, logits[moves].clip(LEAST_LOGIT / 2), logits[moves])
            logits[moves] += clear / (BLUFF_PRICE * spread + error / 2)
            return logits
        logits = np.full(len(root.logits), -np.inf)
        logits[moves] = np.maximum(root.logits[moves] - root.logits[moves[0]], LEAST_LOGIT) + gains / (TRUST * error)
        return logits

    def _play_out(
        self, root: Root, worlds: list[Position], moves: np.ndarray, allowance: Allowance
    ) -> np.ndarray | None:
        """[world, move]: the seat's returns; None if the time ran out. A world's playouts share their random draws."""
        positions, seat = self.positions, root.seat
        positions.plant(worlds, 1)
        world_of = np.arange(len(worlds)).repeat(len(moves))
        positions.restart(world_of, self.rng)
        walkers, actions = np.arange(len(world_of)), np.tile(moves, len(worlds))
        returns, choices = np.zeros(len(walkers)), np.zeros(len(walkers), int)
        # What the others remember would tell what they have seen, so they start blank.
        memories = np.zeros((len(walkers), self.spec.num_seats, self.networks.memory_size), np.float32)
        memories[:, seat] = root.memory
        for _ in range(LONGEST):
            leaves = positions.advance(walkers, actions)
            returns[walkers], going = positions.earned[:, seat], leaves.result == UNKNOWN
            ends = going & (leaves.mover == seat) & (choices[walkers] >= self._horizon)
            has_choice, actions = leaves.mask.sum(1) > 1, leaves.mask.argmax(1)
            asked = np.flatnonzero(going if self.networks.memory_size else has_choice | ends)
            place = walkers[asked], leaves.mover[asked]
            logits, values, memories[place] = self.networks(
                leaves.obs[asked], leaves.mask[asked], place[1], memories[place]
            )
            draws = self.rng.random(len(worlds))[world_of[place[0]]]
            actions[asked] = pick(np.exp(logits), draws) if self.networks.samples else logits.argmax(1)
            returns[place[0]] += ends[asked] * values
            choices[walkers] += has_choice
            walkers, actions = walkers[going & ~ends], actions[going & ~ends]
            if not len(walkers):
                break
            if allowance.is_up():
                return None
        return returns.reshape(len(worlds), len(moves))
