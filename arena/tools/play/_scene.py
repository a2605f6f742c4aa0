"""How one seat's position is drawn, and how its moves are chosen: on a board, by arrow keys, or part by part."""

import base64
import io
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from arena.common.user_code import is_user_code
from arena.games import Games
from arena.games.display import BOARD, Display
from arena.games.views import NEWS, Fields, Panel, fields_text, panels_of
from arena.tools.play._board import STEPS, Board, Watched, find_board, find_directions

RARE = 0.2  # of a game's moves, at most, if a turn out of order is worth a remark
NAMES = 'action_names = ["pass", "draw", ...]  # for each action'
VIEW = """def view(self, agent):
    return {"Score": "3 to 1", "Your hand": ["AS", "JD"], "Board": [["X", ""], ["", "O"]]}"""
OF_RULES = 'Rules(..., action_names=["pass", ...], view=lambda state, seat: {"Board": [["X", ""], ["", "O"]]})'


class Scene:
    """`spare` is a batch of one, in which it learns the game by random play. Without `draws`, all is text."""

    def __init__(self, spare: Games, display: Display, seat: int, draws: bool) -> None:
        self.spec, self.display, self.seat, self._draws = spare.spec, display, seat, draws
        watched = Watched(spare, seat)
        self.board: Board | None = find_board(watched) if draws else None
        self._directions = {} if display.has_names else find_directions(watched)
        self.tells_of_skips = self.spec.may_show_all and self.spec.turn_based and watched.share_out_of_turn() < RARE
        self.forget()

    def forget(self) -> None:
        """As a game begins."""
        self._own: Fields | str | None = None
        self._observed: Fields = {}
        self._row: np.ndarray | None = None
        self._picture: str | None = None

    def look(self, games: Games) -> None:
        """Where the game shows the seat nothing now, what it saw before stays."""
        self._own, row = games.own_view(0, self.seat), games.look(0, self.seat)
        if self.spec.turn_based or not games.done[0]:
            self._observed = self.display.fields(games, self.seat) or self._observed
            if self.seat in self._directions:
                self._observed["Your piece"] = self._directions[self.seat].piece
            self._row = self._row if row is None else row
        draws_itself = self._draws and games.shows_all and not (self.board or self._own or self._clicks_cells)
        self._picture = _as_url(games.render(0)) if draws_itself else None

    def move_names(self, games: Games, seat: int) -> dict[int, str]:
        directions = self._directions[seat].names if seat in self._directions else {}
        return {move: directions.get(move, name) for move, name in self.display.move_names(games, 0, seat).items()}

    def shown(self, legal: dict[int, str], log: list[dict[str, Any]], last_mover: int, is_over: bool) -> dict[str, Any]:
        """The moves of the `log` get their parts, as the legal ones do."""
        ending = log[-1]["action"] if log and is_over else None
        own = self._own
        panels = panels_of({"": own} if isinstance(own, str) and own else own or self._observed)  # type: ignore[arg-type]
        board = self._grid_in(panels, is_own=bool(own))
        if self.board and self._row is not None and not (own and board):
            board, panels = self.board.shown(self._row, last_mover, ending), panels if isinstance(own, dict) else []
        elif self._clicks_cells and not board:
            board = self._grid_in(observed := panels_of(self._observed), is_own=False)
            panels += observed
        if self._picture:
            board, panels = None, []
        parts, values_of = self._parts(board)
        arrows = self._arrows(legal, is_clicked=any(part["on_board"] for part in parts))
        return {
            "board": board,
            "panels": panels,
            "picture": self._picture,
            "text": own if own and isinstance(own, str) else fields_text(own or self._observed),
            "observation": fields_text(self._observed) if self.board or self._picture else "",
            "parts": parts,
            "legal": [
                {"action": action, "name": name, "values": values_of(action), "arrow": arrows.get(action)}
                for action, name in legal.items()
            ],
            "log": [move | {"values": None if move["action"] is None else values_of(move["action"])} for move in log],
            "advice": self._advice(),
        }

    @cached_property
    def _clicks_cells(self) -> bool:
        return bool(self.display.board) and any(part.is_a_cell for part in self.display.parts)

    def _grid_in(self, panels: list[Panel], is_own: bool) -> dict[str, Any] | None:
        """Take the first grid out of these panels, as the board. A cell's `action` is what a click there stands for."""
        grid = next((one for one in panels if "rows" in one and "columns" not in one), None)
        if not grid or not (is_own or grid["label"] == BOARD):
            return None
        panels.remove(grid)
        width = len(grid["rows"][0])
        numbers = np.arange(len(grid["rows"]) * width).reshape(-1, width)
        named = [part.labels for part in self.display.parts if part.is_a_cell and len(part.labels) == numbers.size]
        names = named[0] if named and not self.spec.open_spiel else [""] * numbers.size
        extra_moves = self.spec.layout.choices - numbers.size
        by_column = is_own and bool(self.board and self.board.by_column) and self.spec.layout.choices == width
        actions = numbers % width if by_column else numbers
        is_clicked = bool(named) or by_column or (is_own and extra_moves in (0, 1))
        cells = [
            [
                {"action": int(actions[y, x]) if is_clicked else None, "name": names[numbers[y, x]], "label": label}
                for x, label in enumerate(row)
            ]
            for y, row in enumerate(grid["rows"])
        ]
        return {"cells": cells, "by_column": by_column, "by_parts": bool(named), "coloured": not is_own}

    def _parts(self, board: dict[str, Any] | None) -> tuple[list[dict[str, Any]], Callable[[int], list[int] | None]]:
        """A move's parts, and a function for their values in an action. An action that has none gets a button."""
        clicks = {cell["action"] for row in board["cells"] for cell in row} - {None} if board else set()
        if board and clicks and not board.get("by_parts"):
            return [{"name": "cell", "on_board": True}], lambda action: [action] if action in clicks else None
        if len(self.display.parts) < 2 and not clicks:
            return [], lambda _: None
        is_named = self.display.is_declared  # or the last part is better told by the game's name for the whole move
        return [
            {
                "name": part.name,
                "labels": part.labels,
                "on_board": part.is_a_cell and bool(clicks),
                "is_named": is_named,
            }
            for part in self.display.parts
        ], self.display.values

    def _arrows(self, legal: dict[int, str], is_clicked: bool) -> dict[int, str]:
        """The direction of each action's key. Where four moves on a board show none, each button tells its key."""
        ways = list(STEPS.values())
        arrows = {action: name.lower() for action, name in legal.items() if name.lower() in ways}
        has_four = self.display.board and self.spec.layout.choices == len(ways)
        return dict(enumerate(ways)) if has_four and not (arrows or is_clicked) else arrows

    def _advice(self) -> str:
        """The few lines that a game of the user's own lacks."""
        display, has_pieces = self.display, bool(self.board and self.board.signs)
        lines = [NAMES] * (not (display.has_names or display.parts or self.board or self._directions))
        lines += [VIEW] * (not (self._own or has_pieces or self._picture))
        if display.is_declared or not (lines and is_user_code(self.spec.env_id)):
            return ""
        return OF_RULES if self.spec.compiled else "\n\n".join(lines)


def news_of(games: Games, seat: int) -> str:
    view = games.own_view(0, seat)
    return str(view.get(NEWS) or "") if isinstance(view, dict) else ""


def _as_url(pixels: np.ndarray | None) -> str | None:
    if pixels is None:
        return None
    Image.fromarray(pixels).save(file := io.BytesIO(), "png")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
