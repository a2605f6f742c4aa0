"""The positions on which an export is checked against `load_policy`, and the games that are written beside it."""

import copy
import functools
import operator
from typing import Any, NamedTuple

import numpy as np

from arena.errors import RunError
from arena.games import Host, game_seeds
from arena.games.actions import Part, numbers_in, taken_apart
from arena.games.layout import Layout
from arena.nn import Agent
from arena.play.matches import own_random_streams
from arena.play.players import find, player_of
from arena.play.policy import Policy
from arena.play.transcripts import Transcript

DECISIONS, FEWEST_GAMES, RANDOM_TRIALS = 300, 3, 64
STRAYING = 0.15  # of its moves are random, so that the games differ
TOLERANCE = 5e-4


class Question(NamedTuple):
    observation: Any
    mask: np.ndarray | None  # None for continuous actions
    seat: int


class Answer(NamedTuple):
    probs: Any
    value: float
    action: Any  # the likeliest


Game = list[Question]


def played_games(host: Host, agents: list[Agent]) -> tuple[list[Game], list[dict[str, Any]]]:
    """The player against itself. Also the first few games' moves, as a log has them."""
    spec, batch, player, rng = host.spec, host.open(1), player_of(agents, sample=True), np.random.default_rng(0)
    batch.restarts = False
    games: list[Game] = []
    records = []
    with own_random_streams(0):
        while len(games) < FEWEST_GAMES or sum(map(len, games)) < DECISIONS:
            batch.reset(game_seeds(1, len(games)))
            transcript = Transcript()
            games.append([])
            while not batch.done[0] and len(games[-1]) < DECISIONS:
                where = find(batch.acting)
                for seat, (observation, _) in zip(where[1].tolist(), batch.views(where), strict=True):
                    mask = _own(spec.layout, seat, batch.mask[0, seat])
                    games[-1].append(Question(copy.deepcopy(observation), mask, seat))
                actions, strays = player.act(batch, where), rng.random((len(where[0]), 1)) < STRAYING
                batch.actions[where] = np.where(strays, spec.layout.random_actions(batch.mask[where], rng), actions)
                transcript.step(batch)
            if len(games) <= FEWEST_GAMES:
                records.append(transcript.as_logged(batch))
    return games, records


def _own(layout: Layout, seat: int, mask: np.ndarray) -> np.ndarray | None:
    """A mask's row without its padding."""
    counts = enumerate(layout.actions[seat].get("counts", ()))
    flags = [mask[branch * layout.choices :][:count] for branch, count in counts]
    return np.hstack(flags).astype(np.int8) if flags else None


def random_games(layout: Layout) -> list[Game]:
    """Inputs that need no game. Where frames are stacked, each is the first of an episode."""
    rng, questions = np.random.default_rng(0), []
    for trial in range(RANDOM_TRIALS):
        seat = trial % len(layout.parts)
        observation: Any = {}
        for part in layout.parts[seat]:
            observation = _put(observation, part["path"], _random_leaf(part, rng))
        counts = layout.actions[seat].get("counts", ())
        mask = [(rng.random(count) < 0.6) | (np.arange(count) == trial % count) for count in counts]
        questions.append(Question(observation, np.hstack(mask).astype(np.int8) if mask else None, seat))
    return [[question] for question in questions] if layout.frames else [questions]


def _random_leaf(part: dict[str, Any], rng: np.random.Generator) -> np.ndarray:
    if part["type"] != "box":
        return (rng.integers(part["counts"]) + part["starts"]).reshape(part["shape"])
    if "gain" in part:
        return (rng.uniform(-1, 1, part["size"]) / part["gain"] + part["shift"]).reshape(part["shape"])
    values = rng.uniform(max(part["low"], -2), min(part["high"], 255 if part["dtype"] == "uint8" else 2), part["shape"])
    return (values if "float" in part["dtype"] else values.round()).astype(part["dtype"])


def _put(tree: Any, path: list[Any], leaf: Any) -> Any:
    return tree | {path[0]: _put(tree.get(path[0], {}), path[1:], leaf)} if path else leaf


def flat(layout: Layout, seat: int, observation: Any) -> list[float]:
    """Its parts in order, as the game gave them."""
    numbers = []
    for part in layout.parts[seat]:
        piece = functools.reduce(operator.getitem, part["path"], observation)
        numbers += np.asarray(piece, float if "float" in part["dtype"] else int).ravel().tolist()
    return numbers


def answers_of(agents: list[Agent], games: list[Game]) -> list[Answer]:
    """As `load_policy` gives them."""
    policy, answers = Policy(agents), []
    for game in games:
        policy.reset()
        for observation, mask, seat in game:
            name = policy.spec.seats[seat]
            probs = None if mask is None else policy.probs(observation, name, mask)
            value = policy.value(observation, name)
            answers.append(Answer(probs, value, policy.act(observation, name, mask, sample=False)))
    return answers


def require_agreement(what: str, agents: list[Agent], games: list[Game], found: list[Answer]) -> float:
    """The largest difference from `load_policy`. A value's is counted in the returns' spread."""
    scale = agents[0].value_scale
    unit, error = (float(scale.std) + 1e-3 * abs(float(scale.mean))) / agents[0].spec.reward_gain or 1.0, 0.0
    layout, seats = agents[0].layout, [question.seat for game in games for question in game]
    for seat, wanted, answer in zip(seats, answers_of(agents, games), found, strict=True):
        ours, theirs = (_as_numbers(layout.actions[seat], one) for one in (wanted, answer))
        gaps = np.r_[np.abs(ours - theirs) / np.maximum(np.abs(ours), 1), abs(wanted.value - answer.value) / unit]
        error = max(error, np.nan_to_num(gaps, nan=np.inf).max())
    if error > TOLERANCE:
        raise RunError(f"{what} differs from load_policy by {error:.2g}, so it was not written.")
    return error


def _as_numbers(space: Part, answer: Answer) -> np.ndarray:
    """Its probabilities, and its action where that does not plainly follow from them."""
    is_plain = space["type"] in ("discrete", "multi") and "table" not in space
    action = None if is_plain else np.nan_to_num(numbers_in(taken_apart(space, answer.action)))
    return numbers_in([answer.probs, action])


def for_porting(agents: list[Agent], games: list[Game], records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each game's moves, with what a port should observe and answer before each."""
    layout, ported = agents[0].layout, []
    for game, record in zip(games, records, strict=False):
        decisions = []
        for (observation, mask, seat), answer in zip(game, answers_of(agents, [game]), strict=True):
            seen = {"seat": seat, "observation": flat(layout, seat, observation), "mask": mask}
            probs = {"best": answer.action} | ({} if mask is None else {"probs": answer.probs.round(6)})
            decisions.append(seen | probs | {"value": float(f"{answer.value:.6g}")})
        ported.append(record | {"decisions": decisions})
    return ported
