"""Playing players against each other, in batches."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch

from arena import stops
from arena.games import Games, GameSpec, Host, Where, game_seeds
from arena.play.players import Player, find, is_slow

LARGEST_BATCH = 16_384
MOST_SIDES = 8  # from which one deal is played
# A good player may last far longer than random play, so only a game that goes nowhere is cut off early.
LONGEST_GAME, MOST_TYPICAL_GAMES = 30_000, 100  # whichever is longer; Atari allows 27,000 steps
WATCHED_AFTER, STRETCH = 10, 500  # in typical games, and in steps
CUT_OFF = "cut off for going on without end, and scored by the returns so far"


@dataclass
class Played:
    seated: np.ndarray  # [game, seat]: an index into the players
    returns: np.ndarray  # [game, seat]
    finished: np.ndarray  # [game]: it has a result
    cut: np.ndarray  # [game]: that is its returns so far, as it would not end
    lines: np.ndarray  # [game]: equal for games that looked alike, went alike and paid alike
    effort: int  # in timesteps, counting a mostly idle batch as half full


def outcome(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """1 for the higher return, 0 for the lower and 0.5 for a draw."""
    return np.where(np.isclose(ours, theirs, rtol=1e-6, atol=0), 0.5, ours > theirs)


def match_opening(spec: GameSpec) -> tuple[int, int]:
    """How many random moves vary a judged game: enough to tell games apart, too few to decide most of them."""
    most = min(spec.typical_length // 3, 8) if spec.suits_openings else 0
    return most // 3, most


class _Stalls:
    """Finds the games of a batch in which a stretch of steps shows no new view, and takes no return to a new high."""

    def __init__(self) -> None:
        self._views: list[np.ndarray] = []  # by step: [game]
        self._returns: list[np.ndarray] = []  # [game, seat]: the highest in each stretch

    def after(self, views: np.ndarray, returns: np.ndarray) -> np.ndarray:
        """[game], given one more step. Each stretch is compared with the one before it."""
        if len(self._views) % STRETCH == 0:
            self._returns.append(returns.copy())
        self._views.append(views)
        np.maximum(self._returns[-1], returns, out=self._returns[-1])
        if len(self._views) < 2 * STRETCH:
            return np.zeros(len(views), bool)
        stalled, seen = np.array((self._returns[1] <= self._returns[0]).all(1)), np.array(self._views).T
        stalled[stalled] = [set(own[STRETCH:].tolist()) <= set(own[:STRETCH].tolist()) for own in seen[stalled]]
        del self._views[:STRETCH], self._returns[0]
        return stalled


def play(
    host: Host,
    players: Sequence[Player],
    seated: np.ndarray,
    seeds: np.ndarray,
    *,
    opening: tuple[int, int] | None = None,
    max_effort: float = np.inf,
    deadline: float = np.inf,
    at_end: Callable[[Games, np.ndarray], None] | None = None,
) -> Played:
    """Play one episode for each row of `seated`, in order. Games with the same seed start alike.

    A game that would not end is cut off. Past `max_effort` no more games begin, once every seating has had one.
    `at_end` is told of the batch's games as they end.
    """
    count, typical = len(seated), host.spec.typical_length
    horizon = max(LONGEST_GAME, MOST_TYPICAL_GAMES * typical) if host.spec.ends else typical
    finished, cut = np.zeros((2, count), bool)
    played = Played(seated, np.zeros(seated.shape), finished, cut, np.zeros(count, np.uint64), 0)
    games = host.spare(min(count, LARGEST_BATCH))
    games.restarts = False
    weights = game_seeds(max(games.obs.shape[2], games.actions.shape[2]), 0) | np.uint64(1)
    by_seat = game_seeds(seated.shape[1], 1) | np.uint64(1)

    def digest(rows: np.ndarray, where: Where) -> np.ndarray:
        """For each game, a number that tells these seats' rows from others."""
        numbers = (rows[where] * 4096.0).astype(np.int64).view(np.uint64) @ weights[: rows.shape[2]]
        sums = np.zeros(len(rows), np.uint64)
        np.add.at(sums, where[0], (numbers + np.uint64(1)) * by_seat[where[1]])
        return sums

    def must_stop() -> bool:
        return time.monotonic() > deadline or stops.wanted()

    def waves() -> Iterator[tuple[int, int]]:
        """Games in a batch end together. A player that is slow may not manage that, so its batches start small."""
        is_timed = deadline < np.inf and any(map(is_slow, players))
        first, size, began = 0, 2 if is_timed else games.size, time.monotonic()
        while first < count:
            yield first, (first := min(first + size, count))
            if is_timed:
                affordable = (deadline - time.monotonic()) / (time.monotonic() - began) * first
                size = max(int(min(4 * size, games.size, affordable / 2)) // 2 * 2, 2)

    with own_random_streams(int(seeds[0])):
        for first, stop in waves():
            rows = np.minimum(np.arange(first, first + games.size), count - 1)
            live = np.arange(first, first + games.size) < stop
            if must_stop() or (played.effort > max_effort and _all_have_met(seated, first)):
                break
            # A Python game's start may cost many moves, so rows that will stay idle get none.
            starts = seeds[rows] if host.spec.fast else seeds[rows[live]]
            games.reset(starts, match_opening(host.spec) if opening is None else opening)
            games.luck = seeds[rows]
            lines, at_table, size = digest(games.obs, find(games.acting)), seated[rows], int(live.sum())
            stalls, steps, halfway = _Stalls(), 0, (time.monotonic() + deadline) / 2
            while live.any() and not must_stop():
                moving = find(games.acting & live[:, None])
                movers = at_table[moving]
                for index in np.unique(movers):
                    where = moving[0][movers == index], moving[1][movers == index]
                    games.actions[where] = players[index].act(games, where)
                lines = lines * np.uint64(1_000_003) + digest(games.actions, moving)
                if host.spec.chance_in_play or not host.spec.compiled:
                    lines += digest(games.obs, moving)
                played.effort += max(int(live.sum()), size // 2)
                games.step(live)
                over = live.copy() if (steps := steps + 1) >= horizon else games.done.copy()
                if steps > WATCHED_AFTER * typical:
                    over |= live & stalls.after(digest(games.obs, find(games.acting & live[:, None])), games.returns)
                ended = rows[over]
                played.returns[ended] = games.returns[over]
                played.lines[ended] = lines[over] + played.returns[ended].view(np.uint64) @ by_seat
                finished[ended], cut[ended] = True, ~games.done[over]
                live &= ~over
                if at_end:
                    at_end(games, np.flatnonzero(over))
                if steps > WATCHED_AFTER * typical and time.monotonic() > halfway:
                    if not _all_have_met(seated, stop):
                        break  # long games must leave some time to those who have yet to play
                    halfway = np.inf
    if host.spec.ends and cut.any():  # a game that never ends has said so in its description
        _say_once(f"Some games of {host.spec.env_id} were {CUT_OFF}.")
    return played


@cache
def _say_once(notice: str) -> None:
    print(notice, file=sys.stderr)


def _all_have_met(seated: np.ndarray, played: int) -> bool:
    return len(np.unique(seated[:played], axis=0)) == len(np.unique(seated, axis=0))


@contextmanager
def own_random_streams(seed: int) -> Iterator[None]:
    """On the CPU, and on the GPUs if they are in use, since judging must not disturb training's."""
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    with torch.random.fork_rng(devices=gpus):
        for generator in (torch.default_generator, *(torch.cuda.default_generators[gpu] for gpu in gpus)):
            generator.manual_seed(seed)
        yield


def sides_of(spec: GameSpec) -> np.ndarray:
    """Each seat's side in a duel: its team, or where all are one team, itself."""
    return np.array(spec.teams) if any(spec.teams) else np.arange(spec.num_seats)


def rounds_in_a_deal(spec: GameSpec) -> int:
    """So many rounds share a seed, and give each player every side of it."""
    sides = int(sides_of(spec).max()) + 1
    return sides if 2 < sides <= MOST_SIDES else 1


def duel_seats(spec: GameSpec, pairs: Sequence[tuple[int, int]], rounds: range) -> np.ndarray:
    """[round, pair, 2, seat]: in a round, one player has one team and the other the rest, and then they swap."""
    teams = sides_of(spec)
    lone = teams == (np.array(rounds) % (teams.max() + 1))[:, None]  # [round, seat]
    both = np.array(pairs).reshape(1, -1, 2, 1)
    return np.where(lone[:, None, None], both, both[:, :, ::-1])


def duel_scores(spec: GameSpec, returns: np.ndarray, rounds: range) -> np.ndarray:
    """[round, pair, 2]: the first player's score in each game, from returns laid out as by `duel_seats`."""
    teams = sides_of(spec)
    count = teams.max() + 1
    by_team = np.stack([returns[..., teams == team].mean(-1) for team in range(count)], -1)
    lone = (np.arange(count) == (np.array(rounds) % count)[:, None])[:, None, None]  # [round, 1, 1, team]
    if spec.win_or_lose or len(set(spec.roles)) == 1:
        against = outcome((by_team * lone).sum(-1, keepdims=True), by_team)
        score = (against * ~lone).sum(-1) / max(count - 1, 1)
        return np.stack([score[..., 0], 1 - score[..., 1]], -1)
    # A hunter's return says nothing beside its prey's, so compare each team's return under the two players.
    first_game_better = outcome(by_team[:, :, :1], by_team[:, :, 1:])
    return np.where(lone, first_game_better, 1 - first_game_better).mean(-1).repeat(2, -1)


def duel_gains(spec: GameSpec, returns: np.ndarray, rounds: range) -> np.ndarray:
    """[round, pair, 2]: the lone team's return less the mean of all teams', counted for the first player."""
    teams = sides_of(spec)
    by_team = np.stack([returns[..., teams == team].mean(-1) for team in range(teams.max() + 1)], -1)
    lone = by_team[np.arange(len(rounds)), :, :, np.array(rounds) % by_team.shape[-1]]
    return (lone - by_team.mean(-1)) * [1, -1]


def duels(
    host: Host, players: Sequence[Player], pairs: Sequence[tuple[int, int]], rounds: range, seed: int, **options: Any
) -> tuple[np.ndarray, Played]:
    """Scores [round, pair, 2], NaN where a round did not finish, and the games. All pairs get the same openings."""
    seated = duel_seats(host.spec, pairs, rounds)
    seeds = game_seeds(rounds.stop, seed)[np.array(rounds) // rounds_in_a_deal(host.spec)].repeat(2 * len(pairs))
    played = play(host, players, seated.reshape(len(seeds), -1), seeds, **options)
    scores = duel_scores(host.spec, played.returns.reshape(seated.shape), rounds)
    scores[~played.finished.reshape(scores.shape).all(-1)] = np.nan
    return scores, played
