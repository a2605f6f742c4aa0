"""Finding by random play how a game's actions meet its board: as cells, columns or directions. Also its pieces."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from arena.games import Games, game_seeds
from arena.games.display import marks_of
from arena.games.examining.symmetries import actions_on, boards_in
from arena.games.layout import Layout

MOVES, LONGEST_GAME = 600, 120  # that are watched
CLEARLY, ALWAYS = 0.3, 0.95
STEPS = {(-1, 0): "up", (0, 1): "right", (1, 0): "down", (0, -1): "left"}
MOST_WAYS = 9  # actions, in a game whose directions are sought


class _Move(NamedTuple):
    seat: int
    action: int
    legal: np.ndarray
    before: np.ndarray  # the mover's observation
    earlier: np.ndarray | None  # the person's, before the move
    after: np.ndarray | None  # and after it
    ends: bool


class Watched:
    """Random games as one seat sees them. They are played in `games`, a spare batch of one, if they are needed."""

    def __init__(self, games: Games, seat: int) -> None:
        self._games, self.spec, self.seat = games, games.spec, seat
        self.names: dict[int, str] = {}  # of the seat's actions in them

    @cached_property
    def lines(self) -> list[list[_Move]]:
        games, rng, self._games.restarts = self._games, np.random.default_rng(0), False
        lines: list[list[_Move]] = []
        while sum(map(len, lines)) < MOVES:
            games.reset(game_seeds(1, len(lines)))
            lines.append([])
            seen = games.look(0, self.seat)
            while not games.done[0] and len(lines[-1]) < LONGEST_GAME:
                choices = []
                for seat in np.flatnonzero(games.acting[0]).tolist():
                    legal = np.flatnonzero(games.mask[0, seat])
                    if seat == self.seat and not self.names.keys() >= set(legal):
                        self.names |= games.move_names(0, seat)
                    games.actions[0, seat] = action = int(rng.choice(legal))
                    choices.append((seat, action, legal, games.obs[0, seat].copy()))
                games.step()
                earlier, seen = seen, games.look(0, self.seat)
                lines[-1] += [_Move(*choice, earlier, seen, bool(games.done[0])) for choice in choices]
        return lines

    def share_out_of_turn(self) -> float:
        pairs = [pair for line in self.lines for pair in itertools.pairwise(line)]
        return sum((second.seat - first.seat) % self.spec.num_seats != 1 for first, second in pairs) / max(
            len(pairs), 1
        )


@dataclass
class Board:
    places: np.ndarray  # [row, column, plane]: places in an observation's row
    actions: np.ndarray  # [row, column]: the action that a click there stands for
    by_column: bool
    # By who moved last, then by seat: the plane and value that show its pieces. Views differ with the turn.
    signs: dict[int, dict[int, tuple[int, float]]]
    empty: set[tuple[float, ...]]
    names: dict[int, str] = field(default_factory=dict)  # of the person's actions
    line: int = 0  # if games end with so many pieces in a line, and never have them before

    def shown(self, row: np.ndarray, last_mover: int, last_action: int | None) -> dict[str, Any]:
        """`last_action` is the one that ended the game, if it has ended."""
        cells = self.cells(row, last_mover)
        owners = [cell["owner"] for line in cells for cell in line]
        line = self.longest_line(cells, last_mover, last_action) if self.line and last_action is not None else []
        counts = [owners.count(seat) for seat in self.signs.get(last_mover, ())]
        return {
            "cells": cells,
            "by_column": self.by_column,
            "has_pieces": bool(self.signs),
            "coloured": True,
            "line": line if len(line) >= max(self.line, 1) else [],
            "counts": [] if self.line else counts,
        }

    def longest_line(self, cells: list[list[dict[str, Any]]], seat: int, action: int) -> list[tuple[int, int]]:
        """Of this seat's pieces, through the one that its action has just placed."""
        own = {(y, x) for y, line in enumerate(cells) for x, cell in enumerate(line) if cell["owner"] == seat}
        if not (played := sorted(place for place in own if self.actions[place] == action)):
            return []

        def run(down: int, right: int) -> list[tuple[int, int]]:
            places = ((played[0][0] + n * down, played[0][1] + n * right) for n in itertools.count(1))
            return list(itertools.takewhile(own.__contains__, places))

        return max(([played[0], *run(y, x), *run(-y, -x)] for y, x in ((0, 1), (1, 0), (1, 1), (1, -1))), key=len)

    def cells(self, row: np.ndarray, last_mover: int) -> list[list[dict[str, Any]]]:
        """Each cell with its action, and the seat whose piece it holds or else a label."""
        seen, signs = row[self.places].astype(float), self.signs.get(last_mover, {})
        cells: list[list[dict[str, Any]]] = [[] for _ in seen]
        for (y, x), action in np.ndenumerate(self.actions):
            owner = next((seat for seat, (plane, value) in signs.items() if seen[y, x, plane] == value), None)
            # With many planes, the others are the game's history or its flags.
            plain = owner is not None or tuple(seen[y, x]) in self.empty or (signs and seen.shape[2] > 5)
            label, name = "" if plain else marks_of(seen[y, x]), self.names.get(int(action), "")
            cells[y].append({"action": int(action), "name": name, "owner": owner, "label": label})
        return cells


class Steps(NamedTuple):
    piece: str  # its mark on the board
    names: dict[int, str]  # by action


def find_directions(watched: Watched) -> dict[int, Steps]:
    """By seat, the four actions that step one piece up, right, down and left on the person's board."""
    layout = watched.spec.layout
    if layout.kind != "board" or not len(STEPS) <= layout.choices <= MOST_WAYS:
        return {}
    steps: dict[tuple[int, Any], Counter] = defaultdict(Counter)  # by seat and piece: each action's
    for move in itertools.chain(*watched.lines):
        before, after = (_lone_pieces(layout, row) for row in (move.earlier, move.after))
        for piece in before.keys() & after.keys():
            if way := STEPS.get(tuple(after[piece] - before[piece])):  # type: ignore[arg-type]
                steps[move.seat, piece][move.action, way] += 1
    directions = {}
    for (seat, (plane, value)), counts in steps.items():
        usual = dict(pair for pair, _ in counts.most_common(len(STEPS)))
        if (
            len(set(usual.values())) == len(STEPS)
            and sum(counts[pair] for pair in usual.items()) >= ALWAYS * counts.total()
        ):
            directions[seat] = Steps(marks_of(value * (np.arange(layout.grid_shape[2]) == plane)), usual)
    return directions


def _lone_pieces(layout: Layout, row: np.ndarray | None) -> dict[tuple[int, float], np.ndarray]:
    """By plane and value, the place of each that only one cell has."""
    pieces: dict[tuple[int, float], np.ndarray] = {}
    for plane, cells in enumerate([] if row is None else row[: layout.grid_size].reshape(layout.grid_shape).T):
        values, counts = np.unique(cells, return_counts=True)
        pieces |= {(plane, value): np.argwhere(value == cells.T)[0] for value in values[counts == 1].tolist()}
    return pieces


def find_board(watched: Watched) -> Board | None:
    """The board as the seat sees it."""
    spec, seat = watched.spec, watched.seat
    if not (spec.turn_based and (candidates := list(_candidates(spec.layout)))):
        return None
    lines, names = watched.lines, watched.names
    fits = [_fit(lines, seat, *candidate) for candidate in candidates]
    if max(fits) < CLEARLY:
        return None
    places, actions = candidates[int(np.argmax(fits))]
    by_column = len(actions) == 1
    actions = np.broadcast_to(actions, places.shape[:2])
    # Pieces that are dropped into columns pile up from one end, which is shown at the bottom.
    boards = [Board(order, actions, by_column, {}, set(), names) for order in (places, places[::-1])[: 1 + by_column]]
    for board in boards:
        _find_pieces(board, lines, spec.num_seats, spec.may_show_all)
    board = max(boards, key=lambda board: len(board.signs))
    board.line = _winning_line(board, lines) if board.signs else 0
    return board


def _winning_line(board: Board, lines: list[list[_Move]]) -> int:
    longest: dict[bool, list[int]] = {False: [0], True: []}  # by whether the move ended its game
    for move in (move for line in lines for move in line if move.after is not None):
        longest[move.ends].append(len(board.longest_line(board.cells(move.after, move.seat), move.seat, move.action)))  # type: ignore[arg-type]
    length = max(longest[False]) + 1
    return length if longest[True] and np.mean(np.array(longest[True]) >= length) > 0.5 else 0


def _candidates(layout: Layout) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    boards = boards_in(layout)
    if layout.kind == "vector":  # flat, and perhaps of columns
        places, width = np.arange(layout.observation_size), layout.choices
        for planes in (1, 2, 3):
            if len(places) % (planes * width) == 0 and 4 <= len(places) // (planes * width) <= 2 * width:
                boards += [places.reshape(planes, -1, width).transpose(1, 2, 0), places.reshape(-1, width, planes)]
    return ((board, actions) for board in boards for actions in actions_on(board, layout.choices))


def _fit(lines: list[list[_Move]], seat: int, places: np.ndarray, actions: np.ndarray) -> float:
    """How much more a move changes its own cell or column, by the seat's next turn, than those that were not chosen."""
    actions, gains = np.broadcast_to(actions, places.shape[:2]), []
    for line in lines:
        own = [move for move in line if move.seat == seat]
        for move, following in zip(own, own[1:], strict=False):
            changed = set(actions[(move.before != following.before)[places].any(2)])
            others = [action in changed for action in move.legal if action != move.action and action <= actions.max()]
            if others and move.action <= actions.max():
                gains.append((move.action in changed) - np.mean(others))
    return float(np.mean(gains)) if gains else 0.0


def _find_pieces(board: Board, lines: list[list[_Move]], seats: int, all_seen: bool) -> None:
    """Fill in `signs` and `empty`, if each seat's newest piece always shows in one way."""
    # By who moved last, then by owner: cells as they looked. Those that are played on later are empty, and have none.
    looks: dict[int, dict[int | None, list[np.ndarray]]] = defaultdict(lambda: defaultdict(list))
    for line in lines:
        played = list(_cells_played(board, line))
        newest: dict[int, tuple[int, int]] = {}
        for index, (move, cell) in enumerate(zip(line, played, strict=True)):
            if cell is None or move.after is None:
                continue
            newest[move.seat], seen = cell, move.after[board.places].astype(float)
            for owner, place in newest.items():
                looks[move.seat][owner].append(seen[place])
            unplayed = [later for later in played[index + 1 : index + 4] if later and later not in played[: index + 1]]
            looks[move.seat][None] += [seen[place] for place in unplayed]
    board.empty = {tuple(cell) for found in looks.values() for cell in found[None]} if all_seen else set()
    board.empty = board.empty or {(0.0,) * board.places.shape[2]}
    signs: dict[int, dict[int, tuple[int, float]]] = {}
    for mover, found in looks.items():
        signs[mover] = {owner: sign for owner in range(seats) if (sign := _sign(found, owner))}
        if len(signs[mover]) < seats:
            return
        plane, value = signs[mover][mover]
        if np.mean([cell[plane] == value for cell in found[mover]]) < ALWAYS:
            return
    board.signs = signs


def _cells_played(board: Board, line: list[_Move]) -> Iterator[tuple[int, int] | None]:
    for index, move in enumerate(line):
        cells = np.argwhere(board.actions == move.action)[::-1]  # a column's, from the bottom up
        beneath = sum(earlier.action == move.action for earlier in line[:index]) if board.by_column else 0
        yield tuple(cells[beneath]) if beneath < len(cells) else None


def _sign(looks: dict[int | None, list[np.ndarray]], owner: int) -> tuple[int, float] | None:
    """The plane and value that best tell this seat's cells from all others; of nearly equal ones, the first."""
    own, others = np.array(looks[owner]), [np.array(cells) for key, cells in looks.items() if key != owner and cells]
    if not (len(own) and others):
        return None
    scores = {}
    for plane in range(own.shape[1]):
        for value in np.unique(own[:, plane]):
            elsewhere = max(np.mean(cells[:, plane] == value) for cells in others)
            scores[plane, float(value)] = np.mean(own[:, plane] == value) - elsewhere
    best = max(scores.values())
    return next(sign for sign, score in scores.items() if score >= best - 0.1) if best > CLEARLY else None
