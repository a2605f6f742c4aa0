"""A person's games against a bot. `shown` is all that leaves here, and it holds only what their seat may see."""

import base64
import copy
import io
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from arena.errors import UserError
from arena.games import Games, Host, game_seeds
from arena.games.adapters.sources import game_name
from arena.nn import ActionDistribution
from arena.play.mixtures import Trained
from arena.play.players import Player, agent_of_seat, find
from arena.play.transcripts import Log, Transcript
from arena.search import value_units
from arena.tools.play._board import Board, find_board


class _Move(NamedTuple):
    seat: int
    action: int
    name: str
    seen: bytes  # the mover's observation, by which a replay is checked


def result(games: Games, seat: int) -> str:
    spec, returns = games.spec, games.returns[0]
    rivals = returns[np.array(spec.teams) != spec.teams[seat]]
    paid = f"Your return is {returns[seat]:g}."
    if not (spec.competitive and len(rivals)):
        return paid
    lead = returns[seat] - rivals.max()
    return ("You win. " if lead > 0 else "You lose. " if lead < 0 else "It is a draw. ") + paid


@torch.inference_mode()
def consider(trained: Trained, games: Games, seat: int) -> tuple[ActionDistribution, float]:
    """What the bot would make of this seat's turn. Its memory stays as it was."""
    agents = trained.agents_in(games, 0, seat)
    agent, where = agents[agent_of_seat(agents)[seat]], (np.zeros(1, int), np.array([seat]))
    obs, mask, seats = agent.tensors(games.obs[where], games.mask[where], where[1])
    distribution, value, _ = agent.step(obs, mask, seats, agent.recall(games, where))
    return distribution, value.item()


@torch.inference_mode()
def witness(trained: Trained | None, games: Games, seat: int) -> None:
    """Let a bot with a memory see this seat's turn. Each seat has its own, so nothing passes between them."""
    if trained and (agents := trained.agents_in(games, 0, seat))[0].core:
        agents[agent_of_seat(agents)[seat]].decide(games, (np.zeros(1, int), np.array([seat])))


class Sitting:
    """`players` are the bot's levels, from the weakest. A request that cannot be met raises a UserError."""

    def __init__(
        self,
        host: Host,
        players: Mapping[str, Player],
        trained: Trained | None,
        seat: int,
        level: str,
        seed: int,
        log: Log | None = None,
    ) -> None:
        self.spec, self.players, self.trained, self.level = host.spec, players, trained, level
        self._log, self._transcript = log, Transcript()
        drawing = host.drawing_mode() if self.spec.may_show_all else None
        self.games, self._spare = host.open(1, render=drawing or False), host.open(1, render=drawing or False)
        self._boards: dict[int, Board | None] = {}
        self._row: np.ndarray | None = None  # the person's latest observation
        self._estimate: dict[str, Any] | None = None
        self._hint: int | None = None
        self._seed, self.version = seed - 1, 0
        self.start(seat)

    def start(self, seat: int) -> None:
        if seat not in range(self.spec.num_seats):
            raise UserError("There is no such seat.")
        self.close()
        if seat not in self._boards:
            self._boards[seat] = find_board(self._spare, seat)
        self.seat, self.board, self._seed = seat, self._boards[seat], self._seed + 1
        self.moves: list[_Move] = []
        self._row, self._estimate = None, None
        self._reset(self.games)
        self._changed()

    def close(self) -> None:
        """Record a game that is left unfinished."""
        if self._log and not self.games.done[0] and self._transcript.turns:
            self._log.add(self._transcript, self.games, person=self.spec.seats[self.seat])
        self._transcript = Transcript()

    def choose_level(self, level: str) -> None:
        if level not in self.players:
            raise UserError("There is no such level.")
        self.level = level

    def move(self, action: int) -> None:
        if action not in self._legal():
            raise UserError("That is not a legal move now.")
        self._play(action)
        self._changed()

    def reply(self) -> None:
        """One move of the bot's. Where anything is hidden, all of them, since even their number may be."""
        while self._mover() not in (None, self.seat):
            self._play(self._choice(self.players[self.level]))
            if self.spec.may_show_all:
                break
        self._changed()

    def take_back(self) -> None:
        """Go back to the person's last move, by playing the game again from its seed."""
        if not (own := [index for index, move in enumerate(self.moves) if move.seat == self.seat]):
            raise UserError("You have not moved yet.")
        games = self._spare
        self._reset(games)
        for index, move in enumerate(self.moves[: own[-1] + 1]):
            if games.done[0] or not games.acting[0, move.seat] or games.obs[0, move.seat].tobytes() != move.seen:
                raise UserError("This game does not repeat under one seed, so a move cannot be taken back.")
            if index < own[-1]:
                witness(self.trained, games, move.seat)
                games.actions[0, move.seat] = move.action
                games.step()
        self.games, self._spare, self.moves = games, self.games, self.moves[: own[-1]]
        del self._transcript.turns[own[-1] :]
        self._changed()

    def ask_for_hint(self) -> None:
        if not self._legal():
            raise UserError("It is not your turn.")
        self._hint = self._choice([*self.players.values()][-1])

    def shown(self) -> dict[str, Any]:
        spec, games, mover = self.spec, self.games, self._mover()
        known = [move for move in self.moves if spec.may_show_all or move.seat == self.seat]
        last_mover = self.moves[-1].seat if self.moves else ((mover or 0) - 1) % spec.num_seats
        cells = self.board.cells(self._row, last_mover) if self.board and self._row is not None else None
        own_text = games.own_text(0, self.seat)
        return {
            "version": self.version,
            "game": game_name(spec.env_id),
            "seats": spec.seats,
            "seat": self.seat,
            "levels": list(self.players),
            "level": self.level,
            "waiting": mover not in (None, self.seat),
            "result": result(games, self.seat) if mover is None else None,
            "legal": [{"action": action, "name": name} for action, name in self._legal().items()],
            "log": [{"seat": move.seat, "action": move.action, "name": move.name} for move in known],
            "hint": self._hint,
            "estimate": self._estimate if mover is not None else None,
            "board": cells and {"cells": cells, "by_column": self.board and self.board.by_column},
            "picture": None if cells or own_text or not spec.may_show_all else self._picture(),
            "text": own_text or games.text(0, self.seat),
        }

    def _reset(self, games: Games) -> None:
        games.restarts = False
        games.reset(game_seeds(1, self._seed))
        games.past(0, 0)  # so that they are kept for a level or a hint that is chosen later

    def _mover(self) -> int | None:
        return None if self.games.done[0] else int(self.games.acting[0].argmax())

    def _legal(self) -> dict[int, str]:
        return self.games.move_names(0, self.seat) if self._mover() == self.seat else {}

    def _choice(self, player: Player) -> int:
        memories = copy.deepcopy(self.games.memories)  # only a move that is played is remembered
        action = int(player.act(self.games, find(self.games.acting))[0, 0])
        self.games.memories = memories
        return action

    def _play(self, action: int) -> None:
        games, seat = self.games, int(self.games.acting[0].argmax())
        move = _Move(seat, action, games.move_names(0, seat)[action], games.obs[0, seat].tobytes())
        witness(self.trained, games, seat)
        games.actions[0, seat] = action
        self._transcript.step(games)
        self.moves.append(move)
        if self._log and games.done[0]:
            self._log.add(self._transcript, games, person=self.spec.seats[self.seat])

    def _changed(self) -> None:
        self.version += 1
        self._hint = None
        if (row := self.games.look(0, self.seat)) is not None:
            self._row = row
        if self.trained and self._mover() == self.seat:
            self._estimate = self._judge()

    def _judge(self) -> dict[str, Any]:
        """From the person's own observation: the bot's would give its cards away."""
        spec, games, seat = self.spec, self.games, self.seat
        assert self.trained
        _, value = consider(self.trained, games, seat)
        if spec.constant_sum is None or spec.stakes_vary:
            expected = games.returns[0, seat] + value / spec.reward_gain
            return {"share": None, "text": f"The bot expects your return to be {expected:+.2f}."}
        middle, unit = value_units(spec)
        share = float(np.clip(0.5 + (value - middle) / unit / 2, 0, 1))
        leader = "you are ahead" if share > 0.55 else "it is ahead" if share < 0.45 else "the game is even"
        return {"share": share, "text": f"The bot thinks that {leader}: it expects you to score {share:.0%}."}

    def _picture(self) -> str | None:
        if (pixels := self.games.render(0)) is None:
            return None
        Image.fromarray(pixels).save(file := io.BytesIO(), "png")
        return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
