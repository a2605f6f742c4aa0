"""A trained player for your own program: it takes what your game returns and gives what your game expects."""

import copy
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from arena.games.adapters.conventions import bridge_old_selector
from arena.games.adapters.gym import Tuples
from arena.games.adapters.masks import LIST_KEYS, allows_nothing, held_by, is_a_list, mask_from_list, own_info
from arena.games.adapters.plain import Plain
from arena.games.frames import Frames
from arena.games.layout import find_mask, make_layout
from arena.games.worlds.base import Past
from arena.nn import ILLEGAL, ActionDistribution
from arena.nn.agent import Agent, NetworkClass
from arena.play.levels import Level, level_of
from arena.play.loading import load_trained
from arena.play.players import by_seat


@dataclass
class _History:
    """What one seat has seen in this episode."""

    frames: Frames | None
    calls: int = 0
    action: Any = None
    memory: torch.Tensor | None = None
    past: Past = ()  # for search


class _Decision(NamedTuple):
    distribution: ActionDistribution
    legal: np.ndarray
    value: float
    samples: bool  # unless told otherwise
    memory: torch.Tensor | None  # what the seat would then remember
    seen: bytes = b""  # by search
    past: Past = ()


@contextmanager
def one_thread() -> Iterator[None]:
    """One position gains nothing by more, and on a busy machine threads wait long for each other."""
    callers = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(callers)


class Policy:
    """It plays each episode as one of its `policies`, drawn by their `weights`. Only a mixture has any but itself."""

    def __init__(self, agents: list[Agent], seed: int | None = None) -> None:
        self.agents, self.spec, self.layout = agents, agents[0].spec, agents[0].layout
        self.samples = agents[0].design.samples
        self.policies, self.weights, self.drawn = [self], [1.0], self
        self._by_seat, self._level = by_seat(agents), Level(0, 0)
        self._search: Any = None
        self._rng = np.random.default_rng(seed)
        self._histories: dict[int, _History] = {}
        if self.spec.old_selector:  # so that the caller can make the game
            bridge_old_selector()

    def reset(self) -> None:
        """Call at the start of each episode, to forget the last one: its stacked frames, and any memory."""
        self._histories.clear()
        if len(self.policies) > 1:
            self.drawn = self.policies[self._rng.choice(len(self.policies), p=self.weights)]
        if self.drawn._search:
            self.drawn._search.forget()

    @one_thread()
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
        `game` is the one being played, which search copies and never changes.
        """
        seat = self._seat(agent)
        action_mask = self._find_mask(seat, observation, action_mask, info)
        if self.spec.num_seats > 1 and "counts" in self.layout.actions[seat] and allows_nothing(action_mask):
            # The seat sits this step out, and the game ignores its action.
            return self.layout.read_action(seat, np.zeros(self.layout.branches + self.layout.dimensions, np.int64))
        history = self._history(seat)
        history.calls += 1
        if history.frames and not self.spec.turn_based and (history.calls - 1) % history.frames.settings["skip"]:
            history.frames.skip(self.layout.picture(seat, observation))
            return history.action
        distribution, legal, _, samples, memory, seen, past = self._decide(
            seat, observation, action_mask, game, history
        )
        if self._level.slips and self._rng.random() < self._level.slips:
            row = torch.from_numpy(self.layout.random_actions(legal[None], self._rng))
        elif samples if sample is None else sample:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(int(self._rng.integers(2**63)))
                row = distribution.sample()
        else:
            row = distribution.mode()
        history.action, history.memory = self.layout.read_action(seat, row[0].numpy()), memory
        history.past = (*past, (seen, int(row[0, 0]))) if seen else ()
        return history.action

    def move(self, game: Any, sample: bool | None = None) -> Any:
        """For a plain class: one of `game.legal_moves()`, for the seat whose turn it is. The game is not changed."""
        if self.spec.api != Plain.api:
            raise ValueError(f"move(game) is for a plain class, and {self.spec.env_id} is none. Use act(observation).")
        if not hasattr(game, "legal_moves") or isinstance(game, type):
            raise ValueError(f"move(game) needs a game of {self.spec.env_id} that is under way, not {game!r:.80}.")
        if game.result() is not None:
            raise ValueError("The game is over, so there is no move to make.")
        plain = Plain(type(game), game)
        layout = make_layout(plain.observation_spaces, plain.action_spaces, True, plain.traits)
        sizes = [(len(one.parts), one.choices, one.observation_size) for one in (layout, self.layout)]
        if sizes[0] != sizes[1]:
            given, known = ("{} seats, {} moves and {} numbers in an observation".format(*one) for one in sizes)
            raise ValueError(f"This game has {given}, but the policy learnt {known}. Make it with the same arguments.")
        ((seat, (observation, mask)),) = plain.join().items()
        return plain.form.moves[self.act(observation, seat, mask, sample, game=game)]

    @one_thread()
    def probs(
        self, observation: Any, agent: Any = None, action_mask: Any = None, info: Any = None, game: Any = None
    ) -> np.ndarray:
        """The probability of each discrete action; for MultiDiscrete, of each branch's in turn. Changes no memory."""
        seat = self._seat(agent)
        if "counts" not in self.layout.actions[seat]:
            raise ValueError("Continuous actions have no probabilities; use act().")
        action_mask = self._find_mask(seat, observation, action_mask, info)
        logits = self._decide(seat, observation, action_mask, game).distribution.tied_logits()[0]
        probs, legal = logits.double().softmax(1).numpy(), (logits > ILLEGAL / 2).numpy()
        probs += self._level.slips * (legal / legal.sum(1, keepdims=True) - probs)
        return np.concatenate([probs[row, :count] for row, count in enumerate(self.layout.actions[seat]["counts"])])

    @one_thread()
    def value(
        self, observation: Any, agent: Any = None, action_mask: Any = None, info: Any = None, game: Any = None
    ) -> float:
        """What the seat expects to be paid from here on, in the game's own units. Changes no memory.

        It is the network's estimate, discounted as in training, or search's if the policy searches and has `game`.
        """
        seat = self._seat(agent)
        mask = None if game is None else self._find_mask(seat, observation, action_mask, info)
        return self._decide(seat, observation, mask, game, searches=game is not None).value

    def _history(self, seat: int) -> _History:
        return self._histories.setdefault(seat, _History(self.layout.new_frames()))

    def _seat(self, agent: Any) -> int:
        if agent is None and self.agents[0].core and self.spec.num_seats > 1:
            raise ValueError(f"This policy keeps a memory for each seat, so name one: {self.spec.seats}.")
        if agent is None and not self.spec.num_identities and len(self.agents) == 1:
            return 0
        if str(agent) in self.spec.seats:
            return self.spec.seats.index(str(agent))
        if isinstance(agent, int | np.integer) and 0 <= agent < self.spec.num_seats:
            return int(agent)
        raise ValueError(f"{agent!r} is not a seat of {self.spec.env_id}. Its seats are {self.spec.seats}.")

    def _find_mask(self, seat: int, observation: Any, given: Any, info: Any) -> Any:
        space, source = self.layout.actions[seat], self.spec.mask_source
        if self.spec.api == Plain.api and given is None:
            raise ValueError(f"{self.spec.env_id} is a plain class, so ask for policy.move(game).")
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
        asks_the_rules = self._level.searches and self._level.insists and self.spec.turn_based
        if given is None and self.spec.needs_mask and "counts" in space and not asks_the_rules:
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

    def _decide(
        self, seat: int, observation: Any, mask: Any, game: Any, history: _History | None = None, searches: bool = True
    ) -> _Decision:
        """The observation joins the frames of `history`. Without one it joins a copy of the seat's."""
        began, agent, search = time.monotonic(), self.drawn._by_seat[seat], self.drawn._search
        history = history or replace(self._history(seat), frames=copy.deepcopy(self._history(seat).frames))
        obs, legal = self.encode(seat, observation, mask, history.frames)
        with torch.inference_mode():
            rows, masks, seats = agent.tensors(obs[None], legal[None], np.array([seat]))
            distribution, value, memory = agent.step(rows, masks, seats, history.memory)
        bare = _Decision(distribution, legal, value.item() / self.spec.reward_gain, self.samples, memory)
        if not (search and searches):
            return bare
        if game is None and not self._level.insists:
            warnings.warn("The level hard searches only if it is given game=, so the bare network plays.", stacklevel=3)
            return bare
        before = np.zeros(agent.memory_size, np.float32) if history.memory is None else history.memory[0].numpy()
        answer = search.find(game, seat, (observation, mask), obs, history.past, before, began)
        logits = torch.as_tensor(answer.probs[None], dtype=torch.float32).clamp_min(1e-30).log()
        distribution = ActionDistribution(self.layout, logits, torch.as_tensor(legal[None]), torch.zeros(0))
        return _Decision(distribution, legal, answer.value, answer.samples, memory, answer.seen, answer.past)


def load_policy(
    path: str | Path,
    simulations: int = 0,
    *,
    seconds: float = 0,
    network: str | NetworkClass | None = None,
    seed: int | None = None,
    level: str | None = None,
) -> Policy:
    """Load a snapshot, the best player of a run, or with `nash:RUN` its pool's Nash mixture.

    `simulations` or `seconds` put that much search behind each move. `level` is easy, medium or hard, which searches
    where it can. `network` is the class, or `file.py:Class`, if the run used its own. `seed` fixes its sampling.
    """
    for name, amount in {"simulations": simulations, "seconds": seconds}.items():
        if not 0 <= amount < np.inf:
            raise ValueError(f"{name} is {amount}, but it must be at least 0, and finite")
    trained, chosen = load_trained(path, network), Level(int(simulations), 0, seconds)
    if level is not None:
        chosen = level_of(level, trained.agents[0].spec, int(simulations), trained.agents, seconds)
    policies = [Policy(agents, seed) for agents in trained.line_ups]
    for policy in policies:
        policy._level = chosen
        if chosen.searches:
            from arena.play.live import LiveSearch  # which imports numba

            own_seed = int(policy._rng.integers(2**63)) if seed is None else seed
            policy._search = LiveSearch(policy.agents, chosen, own_seed)
    if len(policies) == 1:
        return policies[0]
    mixture = Policy(trained.agents, seed)
    mixture.policies, mixture.weights, mixture._level = policies, list(trained.weights), chosen
    mixture.reset()
    return mixture
