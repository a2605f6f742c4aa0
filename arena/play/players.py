"""Anything that can fill seats in a batch of games."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
import torch

from arena.common.user_code import failure
from arena.games import Games, Where
from arena.games.stepping.memories import Memories
from arena.games.stepping.workers import PythonGames
from arena.nn import Agent


class Player(Protocol):
    deterministic: bool

    def act(self, games: Games, where: Where) -> np.ndarray:
        """One row of actions for each of these acting seats."""


def find(flags: np.ndarray) -> Where:
    """Where an array of [game, seat] is set."""
    return divmod(flags.ravel().nonzero()[0], flags.shape[1])


def place_of(seat: int) -> Where:
    """A seat in a batch's first game."""
    return np.zeros(1, int), np.array([seat])


class NetworkPlayer:
    """It samples or takes the argmax. By default it samples only if it was trained as a mixed strategy."""

    def __init__(self, agent: Agent, sample: bool | None = None) -> None:
        self.agent, self.deterministic = agent, not (agent.design.samples if sample is None else sample)

    @torch.inference_mode()
    def act(self, games: Games, where: Where) -> np.ndarray:
        distribution, _ = self.agent.decide(games, where)
        if self.deterministic:
            return distribution.mode().cpu().numpy()
        draws = None if games.luck is None else self.agent.tensors(_draws(games, where, distribution.logits.shape))[0]
        return distribution.sample(draws).cpu().numpy()


def _draws(games: Games, where: Where, shape: Sequence[int]) -> np.ndarray:
    """Uniform numbers that follow from a game's seed, its step and the seat. Two players who are given one deal then
    play it alike for as long as their policies agree, so that the luck of sampling cancels too."""
    assert games.luck is not None
    moments = (games.lengths[where[0]] * games.spec.num_seats + where[1]).astype(np.uint64)
    starts = scrambled(games.luck[where[0]] + moments)
    mixed = scrambled(starts[:, None] + np.arange(shape[1] * shape[2], dtype=np.uint64))
    return ((mixed >> np.uint64(40)).astype(np.float32) / 2**24).reshape(shape)


def scrambled(numbers: np.ndarray) -> np.ndarray:
    """SplitMix64's output function."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        numbers = (numbers ^ (numbers >> np.uint64(shift))) * np.uint64(factor)
    return numbers ^ (numbers >> np.uint64(31))


class RandomPlayer:
    deterministic = False

    def __init__(self, seed: int = 0) -> None:
        self.rng = np.random.default_rng(seed)

    def act(self, games: Games, where: Where) -> np.ndarray:
        return games.spec.layout.random_actions(games.mask[where], self.rng)


class BotPlayer:
    """A built-in game's scripted player."""

    deterministic = True

    def __init__(self, bot: Callable[[np.ndarray], np.ndarray]) -> None:
        self.bot = bot

    def act(self, games: Games, where: Where) -> np.ndarray:
        return self.bot(games.obs[where])[:, None]


class FunctionPlayer:
    """A user's `function(observation, agent, action_mask)`, called with what the game itself returned."""

    deterministic, is_slow = False, True

    def __init__(self, name: str, function: Callable[..., Any], arity: int) -> None:
        self.name, self.function, self.arity = name, function, arity

    def act(self, games: Games, where: Where) -> np.ndarray:
        actions = np.zeros_like(games.actions[where])
        for out, game, seat, (observation, mask) in zip(actions, *where, games.views(where), strict=True):
            name = games.spec.seats[seat]
            try:
                action = self.function(*(observation, name, mask)[: self.arity])
                games.spec.layout.write_action(seat, action, games.mask[game, seat], out)
            except (Exception, SystemExit) as error:
                raise failure(f"The player {self.name} failed at seat {name}", error) from None
        return actions


class GameBotPlayer:
    """A user's `bot(game)`, for a plain class."""

    deterministic, is_slow = False, True

    def __init__(self, name: str, seed: int) -> None:
        self.name, self.rng = name, np.random.default_rng(seed)

    def act(self, games: Games, where: Where) -> np.ndarray:
        assert isinstance(games, PythonGames)
        starts: list[Any] = [
            (game, seat, games.past(game, seat), games.opening(game), games.returns[game], self.rng.integers(2**63))
            for game, seat in np.transpose(where).tolist()
        ]
        return np.array(games.at_each(starts, "ask_bot", self.name), np.int64)[:, None]


class BySeat:
    """Policies that trained in fixed seats, playing as one. Each player has an `agent`."""

    def __init__(self, players: Sequence[Any]) -> None:
        self.players, self.deterministic = players, all(player.deterministic for player in players)
        self.player_of_seat = np.array(agent_of_seat([player.agent for player in players]))

    def act(self, games: Games, where: Where) -> np.ndarray:
        return _act_by(self.players, self.player_of_seat[where[1]], games, where)


class Mixed:
    """One of these players for each episode, by their weights. `drawn` says which."""

    deterministic = False

    def __init__(
        self, players: Sequence[Player], weights: np.ndarray, drawn: Callable[[Games, Where], np.ndarray]
    ) -> None:
        self.players, self.weights, self.drawn = players, weights, drawn

    def act(self, games: Games, where: Where) -> np.ndarray:
        return _act_by(self.players, self.drawn(games, where), games, where)


class Aside:
    """A player that is asked about seats which another also plays, and so keeps its memories apart."""

    def __init__(self, player: Player) -> None:
        self.player, self.deterministic = player, player.deterministic
        self._episodes = np.zeros(0, np.uint64)

    def act(self, games: Games, where: Where) -> np.ndarray:
        if len(self._episodes) != games.size:
            self._memories, self._episodes = Memories(*games.acting.shape), games.episodes.copy()
        self._memories.end(games.episodes != self._episodes)
        self._episodes[:] = games.episodes
        theirs, games.memories = games.memories, self._memories
        try:
            return self.player.act(games, where)
        finally:
            games.memories = theirs


def _act_by(players: Sequence[Player], chosen: np.ndarray, games: Games, where: Where) -> np.ndarray:
    actions = np.zeros_like(games.actions[where])
    for index in np.unique(chosen):
        rows = chosen == index
        actions[rows] = players[index].act(games, (where[0][rows], where[1][rows]))
    return actions


def parts_of(player: Player) -> list[Player]:
    """The plain players that it is made of."""
    if isinstance(player, BySeat | Mixed):
        return [part for one in player.players for part in parts_of(one)]
    return parts_of(player.player) if isinstance(player, Aside) else [player]


@torch.inference_mode()
def move_probabilities(
    player: Player, obs: np.ndarray, masks: np.ndarray, seats: np.ndarray, earlier: np.ndarray | None = None
) -> np.ndarray:
    """[row, action]: how a trained or random player would choose among discrete actions.

    `earlier` holds the row of that seat's decision before, or -1. Without it, any memory is blank.
    """
    if isinstance(player, BySeat):
        every = np.stack([move_probabilities(one, obs, masks, seats, earlier) for one in player.players])
        return every[player.player_of_seat[seats], np.arange(len(seats))]
    if not isinstance(player, NetworkPlayer):
        return masks / masks.sum(1, keepdims=True)
    if player.agent.core and earlier is not None:
        probs = _remembering(player.agent, obs, masks, seats, earlier)
    else:
        probs = player.agent(*player.agent.tensors(obs, masks, seats))[0].tied_logits()[:, 0].exp().cpu().numpy()
    return (probs.argmax(1)[:, None] == np.arange(probs.shape[1])).astype(np.float32) if player.deterministic else probs


def _remembering(
    agent: Agent, obs: np.ndarray, masks: np.ndarray, seats: np.ndarray, earlier: np.ndarray
) -> np.ndarray:
    probs = np.zeros(masks.shape, np.float32)
    memories = np.zeros((len(obs) + 1, agent.memory_size), np.float32)  # the last stays blank
    rows = np.flatnonzero(earlier < 0)
    while len(rows):
        distribution, _, memory = agent.step(
            *agent.tensors(obs[rows], masks[rows], seats[rows], memories[earlier[rows]])
        )
        probs[rows], memories[rows] = distribution.tied_logits()[:, 0].exp().cpu().numpy(), memory.cpu().numpy()
        rows = np.flatnonzero(np.isin(earlier, rows))
    return probs


def is_slow(player: Player) -> bool:
    """Whether it takes its games one at a time, so that a large batch only delays the first result."""
    return any(getattr(one, "is_slow", False) for one in parts_of(player))


def has_probabilities(player: Player) -> bool:
    """Whether `move_probabilities` knows how it plays. A mixture's depend on its earlier moves."""
    plain = all(isinstance(one, NetworkPlayer | RandomPlayer) for one in parts_of(player))
    return plain and not isinstance(player, Mixed)


def remembers(player: Player) -> bool:
    return any(isinstance(one, NetworkPlayer) and one.agent.core for one in parts_of(player))


def way_of(player: Player) -> str:
    """How a trained player chooses its moves: argmax or sample, and whether it is a Nash mixture."""
    return "nash " * isinstance(player, Mixed) + ("argmax" if parts_of(player)[0].deterministic else "sample")


def agent_of_seat(agents: Sequence[Agent]) -> list[int]:
    """For each seat, the agent that trained in it, else one that trained in its role, else the first."""
    roles = agents[0].spec.roles

    def fit(agent: Agent, seat: int) -> tuple[bool, bool]:
        trained = agent.design.seats or range(len(roles))
        return seat in trained, roles[seat] in [roles[own] for own in trained]

    return [max(range(len(agents)), key=lambda index: fit(agents[index], seat)) for seat in range(len(roles))]


def by_seat(agents: Sequence[Agent]) -> list[Agent]:
    return [agents[index] for index in agent_of_seat(agents)]


def as_one(players: Sequence[Player]) -> Player:
    return players[0] if len(players) == 1 else BySeat(players)


def player_that(agents: Sequence[Agent], samples: bool | None) -> Player:
    """A player that samples or takes the argmax, whatever it was trained for. None leaves that to its design."""
    return as_one([NetworkPlayer(agent, samples) for agent in agents])


def player_of(agents: Sequence[Agent], sample: bool = False) -> Player:
    return player_that(agents, sample or None)
