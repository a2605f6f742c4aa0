"""Search in worlds, for the games and the players that PUCT's tree does not fit: one decision at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch

from arena.games import Games, GameSpec, Where
from arena.games.adapters.copies import Position
from arena.games.stepping.moments import Moments
from arena.games.stepping.watchdog import blame
from arena.games.worlds.base import Moment, fresh_chance
from arena.games.worlds.sources import Determinizer
from arena.nn import Agent
from arena.search.budget import Allowance, Budget, uninterrupted
from arena.search.joint import Joint
from arena.search.networks import Networks
from arena.search.playouts import Draw, Playouts, Root
from arena.search.positions import check_copyable

SEEKING = 0.5  # the share of a move's time that may go on finding worlds


class Thinker:
    """`by_seat` has each seat's network."""

    def __init__(self, spec: GameSpec, by_seat: Sequence[Agent], budget: Budget, seed: int | None) -> None:
        check_copyable(spec, "Search")
        self.spec, self.budget, self.networks, self.rng = spec, budget, Networks(by_seat), np.random.default_rng(seed)
        self.determinizer = Determinizer(spec, "the bare network moves", self.networks.chances)
        self._search = (Playouts if spec.turn_based else Joint)(spec, self.networks, self.rng)
        # Elsewhere the best move is played, and the worlds that were drawn vary it.
        self._mixes = spec.bluffs or (not spec.turn_based and (spec.competitive or self.networks.samples))

    def think(self, moment: Moment, memory: np.ndarray, began: float | None = None) -> tuple[np.ndarray, float, bool]:
        """Each action's probability, what the seat has still to gain, and whether the move should be sampled."""
        with self._thinking(moment, memory, began) as (root, draw, allowance):
            thought = self._search.think(root, draw, allowance) if root.legal.sum() > 1 else None
        logits, value = thought or (root.logits, root.value)
        probs = np.exp(logits - logits.max()) * root.legal
        return probs / probs.sum(), value, self._mixes if thought else self.networks.samples

    def returns_of(self, moment: Moment, memory: np.ndarray, moves: np.ndarray) -> np.ndarray | None:
        """[world, move]: what the seat has still to gain by each of these, in fresh worlds. None if there are none."""
        with self._thinking(moment, memory) as question:
            return self._search.returns_of(*question, moves)

    @contextmanager
    def _thinking(
        self, moment: Moment, memory: np.ndarray, began: float | None = None
    ) -> Iterator[tuple[Root, Draw, Allowance]]:
        allowance, seat = Allowance(self.budget, began), moment.seat
        obs, masks, seats = self.spec.layout.rows([(seat, moment.position.views[seat])])
        logits, values, memories = self.networks(obs, masks, seats, memory[None])

        def draw(count: int) -> list[Position]:
            return self.determinizer.draw(moment, count, self.rng, allowance.part_way(SEEKING))

        game = moment.position.game
        with blame(self.spec.env_id, in_search=True), uninterrupted(self.budget), fresh_chance(game, self.rng):
            yield Root(seat, masks[0], logits[0], float(values[0]), memory, memories[0]), draw, allowance


class ThinkingPlayer:
    """A thinker in a batch of games."""

    deterministic, is_slow = False, True

    def __init__(self, thinker: Thinker, by_seat: Sequence[Agent]) -> None:
        self.thinker, self._by_seat, self._moments = thinker, by_seat, Moments(thinker.spec)

    @torch.inference_mode()
    def act(self, games: Games, where: Where) -> np.ndarray:
        moves = []
        for game, seat in zip(*where, strict=True):
            agent, place = self._by_seat[seat], (np.array([game]), np.array([seat]))
            memory = np.zeros(0, np.float32)
            if agent.core:
                memory = agent.recall(games, place)[0].cpu().numpy()
                agent.decide(games, place)
            probs, _, samples = self.thinker.think(self._moments.of(games, game, seat), memory)
            moves.append(self.thinker.rng.choice(len(probs), p=probs) if samples else probs.argmax())
        return np.array(moves)[:, None]
