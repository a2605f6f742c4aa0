"""A trained player for your own program: it takes what your game returns and gives what your game expects."""

import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from arena.games.adapters.conventions import bridge_old_selector
from arena.games.adapters.gym import Tuples
from arena.games.adapters.masks import LIST_KEYS, allows_nothing, held_by, is_a_list, mask_from_list, own_info
from arena.games.frames import Frames
from arena.games.layout import find_mask
from arena.games.worlds.base import Past
from arena.nn import ILLEGAL, ActionDistribution
from arena.nn.agent import Agent, NetworkClass
from arena.play.levels import Level, level_of
from arena.play.loading import load_trained
from arena.play.players import agent_of_seat

_NO_SEARCH = object()  # in place of a game


@dataclass
class _Memory:
    """What one seat has seen in this episode."""

    frames: Frames | None
    calls: int = 0
    action: Any = None
    recurrent: torch.Tensor | None = None
    past: Past = ()  # for search


class _Decision(NamedTuple):
    distribution: ActionDistribution
    value: float
    samples: bool  # unless told otherwise
    recurrent: torch.Tensor | None  # what the seat would then remember
    seen: bytes = b""  # by search
    past: Past = ()


class Policy:
    def __init__(self, agents: list[Agent], seed: int | None = None) -> None:
        self.agents, self.spec, self.layout = agents, agents[0].spec, agents[0].layout
        self.samples = agents[0].design.samples
        self._agent_of_seat = agent_of_seat(agents)
        self._rng = np.random.default_rng(seed)
        self._memories: dict[int, _Memory] = {}
        self._needs_mask = self.spec.needs_mask
        self._slips = 0.0  # the share of moves that its level makes at random
        if self.spec.old_selector:  # so that the caller can make the game
            bridge_old_selector()

    def reset(self) -> None:
        """Call at the start of each episode, to forget the last one: its stacked frames, and any memory."""
        self._memories.clear()

    def act(
        self,
        observation: Any,
        agent: Any = None,
        action_mask: Any = None,
        sample: bool | None = None,
        info: Any = None,
        game: Any = None,
    ) -> Any:
        """An action for `env.step`: the argmax, unless `sample` is true or the policy is a mixed strategy.

        A mask is found in `observation` or `info`, as in training. One that is kept elsewhere goes in `action_mask`.
        `game` is the one being played, which search needs.
        """
        seat = self._seat(agent)
        action_mask = self._find_mask(seat, observation, action_mask, info)
        if self.spec.num_seats > 1 and "counts" in self.layout.actions[seat] and allows_nothing(action_mask):
            # The seat sits this step out, and the game ignores its action.
            return self.layout.read_action(seat, np.zeros(self.layout.branches + self.layout.dimensions, np.int64))
        memory = self._memories.setdefault(seat, _Memory(self.layout.new_frames()))
        memory.calls += 1
        if memory.frames and not self.spec.turn_based and (memory.calls - 1) % memory.frames.settings["skip"]:
            memory.frames.skip(self.layout.picture(seat, observation))
            return memory.action
        obs, mask = self.encode(seat, observation, action_mask, memory.frames)
        distribution, _, samples, memory.recurrent, seen, past = self._decide(seat, obs, mask, game)
        if self._slips and self._rng.random() < self._slips:
            row = torch.from_numpy(self.layout.random_actions(mask[None], self._rng))
        elif samples if sample is None else sample:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(int(self._rng.integers(2**63)))
                row = distribution.sample()
        else:
            row = distribution.mode()
        memory.action = self.layout.read_action(seat, row[0].numpy())
        memory.past = (*past, (seen, int(row[0, 0]))) if seen else ()
        return memory.action

    def probs(
        self, observation: Any, agent: Any = None, action_mask: Any = None, info: Any = None, game: Any = None
    ) -> np.ndarray:
        """The probability of each discrete action; for MultiDiscrete, of each branch's in turn. Changes no memory."""
        seat = self._seat(agent)
        if "counts" not in self.layout.actions[seat]:
            raise ValueError("Continuous actions have no probabilities; use act().")
        action_mask = self._find_mask(seat, observation, action_mask, info)
        logits = self._glance(seat, observation, action_mask, game).distribution.tied_logits()[0]
        probs, legal = logits.double().softmax(1).numpy(), (logits > ILLEGAL / 2).numpy()
        probs += self._slips * (legal / legal.sum(1, keepdims=True) - probs)
        return np.concatenate([probs[row, :count] for row, count in enumerate(self.layout.actions[seat]["counts"])])

    def value(
        self, observation: Any, agent: Any = None, action_mask: Any = None, info: Any = None, game: Any = None
    ) -> float:
        """What the seat expects to be paid from here on, in the game's own units. Changes no memory.

        It is the network's estimate, discounted as in training, or search's if the policy searches and has `game`.
        """
        seat = self._seat(agent)
        if game is None:
            return self._glance(seat, observation, None, _NO_SEARCH).value
        return self._glance(seat, observation, self._find_mask(seat, observation, action_mask, info), game).value

    def _glance(self, seat: int, observation: Any, mask: Any, game: Any) -> _Decision:
        frames = self.layout.new_frames()
        if frames and seat in self._memories and (seen := self._memories[seat].frames):
            frames.stack, frames.skipped = seen.stack.copy(), seen.skipped
        return self._decide(seat, *self.encode(seat, observation, mask, frames), game)

    def _seat(self, agent: Any) -> int:
        if agent is None and self.agents[0].core and self.spec.num_seats > 1:
            raise ValueError(f"This policy keeps a memory for each seat, so name one: {self.spec.seats}.")
        if agent is None and not self.spec.num_identities and len(self.agents) == 1:
            return 0
        if (
            str(agent) not in self.spec.seats
            and isinstance(agent, int | np.integer)
            and 0 <= agent < self.spec.num_seats
        ):
            return int(agent)
        if str(agent) not in self.spec.seats:
            raise ValueError(f"{agent!r} is not a seat of {self.spec.env_id}. Its seats are {self.spec.seats}.")
        return self.spec.seats.index(str(agent))

    def _find_mask(self, seat: int, observation: Any, given: Any, info: Any) -> Any:
        space, source = self.layout.actions[seat], self.spec.mask_source
        if self.spec.api == Tuples.api and "counts" in space:
            info = own_info(info, seat, self.spec.num_seats, sum(space["counts"]))
        as_listed = is_a_list(source)
        if given is None and (given := find_mask(observation, info)) is not None:
            return given
        holder = observation if source.startswith("observation") else info
        if given is None and (key := held_by(holder, LIST_KEYS)) and as_listed:
            given = holder[key]
        elif as_listed and isinstance(given, np.ndarray) and given.dtype == np.int8 and [len(given)] == space["counts"]:
            return given  # the caller has made the list into a mask
        if given is None and self._needs_mask and "counts" in space:
            cure = "Pass info=, or that as action_mask=." if source.startswith("info") else "Pass that as action_mask=."
            raise ValueError(f"This policy was trained with a mask, which {self.spec.env_id} keeps in {source}. {cure}")
        if given is not None and as_listed:
            listed = mask_from_list(given, space["counts"][0], space["starts"][0])
            return given if listed is None else listed
        return given

    def encode(self, seat: int, observation: Any, mask: Any, frames: Frames | None) -> tuple[np.ndarray, np.ndarray]:
        """The observation and mask as the rows that the network takes."""
        obs, legal = np.zeros(self.layout.observation_size, self.layout.dtype), np.zeros(self.layout.mask_size, bool)
        self.layout.write_mask(seat, find_mask(observation) if mask is None else mask, legal)
        observation = self.layout.shaped(seat, observation, reshapes=bool(self.spec.prescaled))
        self.layout.write_observation(seat, observation, obs, frames)
        return obs, legal

    @torch.inference_mode()
    def _decide(self, seat: int, obs: np.ndarray, mask: np.ndarray, game: Any) -> _Decision:
        agent = self.agents[self._agent_of_seat[seat]]
        rows, masks, seats = agent.tensors(obs[None], mask[None], np.array([seat]))
        before = self._memories[seat].recurrent if seat in self._memories else None
        distribution, value, memory = agent.step(rows, masks, seats, before)
        return _Decision(distribution, value.item() / self.spec.reward_gain, self.samples, memory)


class SearchPolicy(Policy):
    """The same network behind search, which starts from `game`. That is copied, and never changed.

    A built-in board game is rebuilt from the observation instead, so calls need not belong to one game.
    """

    def __init__(self, agents: list[Agent], level: Level, seed: int | None = None) -> None:
        from arena.play.live import LiveSearch

        super().__init__(agents, seed)
        seed = int(self._rng.integers(2**63)) if seed is None else seed
        self._search, self._insists = LiveSearch(agents, level, seed), level.insists
        self._needs_mask &= not (level.insists and self.spec.turn_based)  # the rules give the legal moves

    def reset(self) -> None:
        super().reset()
        self._search.forget()

    def encode(self, seat: int, observation: Any, mask: Any, frames: Frames | None) -> tuple[np.ndarray, np.ndarray]:
        self._view, self._began = (observation, mask), time.monotonic()  # some games cannot be asked for a view again
        return super().encode(seat, observation, mask, frames)

    def _decide(self, seat: int, obs: np.ndarray, mask: np.ndarray, game: Any) -> _Decision:
        from arena.play.live import Question

        if game is None and not self._insists:
            warnings.warn("The level hard searches only if it is given game=, so the bare network plays.", stacklevel=3)
        if game is _NO_SEARCH or (game is None and not self._insists):
            return super()._decide(seat, obs, mask, game)
        memory, recurrent = self._memories.get(seat, _Memory(None)), None
        before = np.zeros(self.agents[0].memory_size, np.float32)
        if self.agents[0].core:
            recurrent = super()._decide(seat, obs, mask, game).recurrent
            before = before if memory.recurrent is None else memory.recurrent[0].numpy()
        answer = self._search.find(Question(seat, obs, self._view, memory.past, before, self._began), game)
        logits = torch.as_tensor(answer.probs[None], dtype=torch.float32).clamp_min(1e-30).log()
        distribution = ActionDistribution(self.layout, logits, torch.as_tensor(mask[None]), torch.zeros(0))
        return _Decision(distribution, answer.value, answer.samples, recurrent, answer.seen, answer.past)


class MixedPolicy(Policy):
    """It plays each episode as one of `policies`, which `reset` draws by their `weights`."""

    def __init__(self, policies: list[Policy], weights: Sequence[float], seed: int | None = None) -> None:
        super().__init__(policies[0].agents, seed)
        self.policies, self.weights = policies, weights
        self.reset()

    def reset(self) -> None:
        self.drawn = self.policies[self._rng.choice(len(self.policies), p=self.weights)]
        self.drawn.reset()

    def act(self, *arguments: Any, **options: Any) -> Any:
        return self.drawn.act(*arguments, **options)

    def probs(self, *arguments: Any, **options: Any) -> np.ndarray:
        return self.drawn.probs(*arguments, **options)

    def value(self, *arguments: Any, **options: Any) -> float:
        return self.drawn.value(*arguments, **options)


def load_policy(
    path: str | Path,
    simulations: int = 0,
    *,
    seconds: float = 0,
    network: str | NetworkClass | None = None,
    seed: int | None = None,
    level: str | None = None,
) -> Policy:
    """Load a snapshot, the newest weights of a run's best-rated member, or with `nash:RUN` its pool's Nash mixture.

    `simulations` or `seconds` put that much search behind each move. `level` is easy, medium or hard, which searches
    where it can. `network` is the class, or `file.py:Class`, if the run used its own. `seed` fixes its sampling.
    """
    for name, amount in {"simulations": simulations, "seconds": seconds}.items():
        if not 0 <= amount < np.inf:
            raise ValueError(f"{name} is {amount}, but it must be at least 0, and finite")
    trained, chosen = load_trained(path, network), Level(int(simulations), 0, seconds)
    if level is not None:
        chosen = level_of(level, trained.agents[0].spec, int(simulations), trained.agents, seconds)

    def policy_of(agents: list[Agent], seed: int | None) -> Policy:
        policy = SearchPolicy(agents, chosen, seed) if chosen.searches else Policy(agents, seed)
        policy._slips = chosen.slips
        return policy

    if not trained.weights:
        return policy_of(trained.agents, seed)
    seeds = np.random.SeedSequence(seed).generate_state(len(trained.line_ups)).tolist()
    return MixedPolicy(list(map(policy_of, trained.line_ups, seeds)), trained.weights, seed)
