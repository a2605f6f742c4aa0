"""A person's games against a bot. `shown` is all that leaves here, and it holds only what their seat may see."""

import base64
import copy
import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from PIL import Image

from arena.errors import UserError
from arena.games import Games, Host, game_seeds
from arena.games.adapters.sources import game_name
from arena.games.text import observation_text
from arena.games.views import NEWS, panels_of
from arena.nn import ActionDistribution
from arena.play.mixtures import Trained
from arena.play.players import Player, agent_of_seat
from arena.play.transcripts import Log, Transcript
from arena.search import value_units
from arena.tools.play import _words
from arena.tools.play._board import Board, find_board
from arena.tools.play._secret_check import FOUND, SecretCheck
from arena.tools.play._visible_moves import VisibleMoves


@dataclass
class _LoggedMove:
    """A move as the person knows it. One that they did not see has no action."""

    turn: int
    seat: int
    action: int | None
    name: str | None
    text: str
    notes: list[str] = field(default_factory=list)  # on what followed


def _place(seat: int) -> tuple[np.ndarray, np.ndarray]:
    return np.zeros(1, int), np.array([seat])


@torch.inference_mode()
def consider(trained: Trained, games: Games, seat: int) -> tuple[ActionDistribution, float]:
    """What the bot would make of this seat's turn. Its memory stays as it was."""
    agents, where = trained.agents_in(games, 0, seat), _place(seat)
    agent = agents[agent_of_seat(agents)[seat]]
    obs, mask, seats = agent.tensors(games.obs[where], games.mask[where], where[1])
    distribution, value, _ = agent.step(obs, mask, seats, agent.recall(games, where))
    return distribution, value.item()


@torch.inference_mode()
def update_memories(trained: Trained | None, games: Games) -> None:
    """Let a bot with a memory see each mover's turn. Each seat has its own, so nothing passes between them."""
    for seat in np.flatnonzero(games.acting[0]).tolist() if trained and trained.agents[0].core else ():
        agents = trained.agents_in(games, 0, seat)  # type: ignore[union-attr]
        agents[agent_of_seat(agents)[seat]].decide(games, _place(seat))


class HumanGame:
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
        draws: bool = True,
    ) -> None:
        self.spec, self.players, self.trained, self.level, self._log = host.spec, players, trained, level, log
        drawing = host.drawing_mode() if self.spec.may_show_all else None
        drawing = drawing if draws or drawing == "ansi" else None
        self.games, self._spare = host.open(1, render=drawing or False), host.open(1, render=drawing or False)
        self._draws, self._seats = draws, dict[int, tuple[Board | None, VisibleMoves]]()
        self._hint: int | None = None
        self._transcript, self._seed, self.version = Transcript(), seed - 1, 0
        self.start(seat)

    def start(self, seat: int) -> None:
        if seat not in range(self.spec.num_seats):
            raise UserError("There is no such seat.")
        self.close()
        if seat not in self._seats:
            self._seats[seat] = find_board(self._spare, seat) if self._draws else None, VisibleMoves(self.spec, seat)
        self.seat, (self.board, self._visible), self._seed = seat, self._seats[seat], self._seed + 1
        self.moves: list[_LoggedMove] = []
        self._finished: dict[int, int] = {}  # by seat, the turn with which it did
        self._view: dict[str, Any] = {"panels": None, "text": "", "picture": None}
        self._row: np.ndarray | None = None  # the person's latest observation
        self._estimate: dict[str, Any] | None = None
        self._check = self._reset(self.games)
        self._skip_secret_waits()
        self._changed()

    def close(self) -> None:
        """Record a game that is left unfinished."""
        if self._log and self._transcript.turns and not self.games.done[0]:
            self._log.add(self._transcript, self.games, person=self.spec.seats[self.seat])
        self._transcript = Transcript()

    def choose_level(self, level: str) -> None:
        if level not in self.players:
            raise UserError("There is no such level.")
        self.level = level

    def move(self, action: int) -> None:
        """Seats that move at the same time choose without knowing of it."""
        if action not in self._legal():
            raise UserError("That is not a legal move now.")
        self._step(action)
        self._skip_secret_waits()
        self._changed()

    def reply(self) -> None:
        """The bot's moves, up to the first that the person sees. Even the number of the others may be hidden."""
        while self._is_waiting() and not self._step():
            pass
        self._changed()

    def take_back(self) -> None:
        """Go back to the person's last move, by playing the game again from its seed."""
        if not (own := [entry.turn for entry in self.moves if entry.seat == self.seat]):
            raise UserError("You have not moved yet.")
        games, back_to = self._spare, own[-1]
        check = self._reset(games)
        for number, turn in enumerate(self._transcript.turns[: back_to + 1]):
            found = {seat: games.obs[0, seat].tobytes() for seat in np.flatnonzero(games.acting[0])}
            if games.done[0] or found != {seat: move.obs for seat, move in turn.items()}:
                raise UserError("This game does not repeat under one seed, so a move cannot be taken back.")
            if number < back_to:
                update_memories(self.trained, games)
                games.actions[0, list(turn)] = [move.action for move in turn.values()]
                check.before()
                games.step()
                check.after()
        if self._log and self.games.done[0]:
            self._log.retract()
        self.games, self._spare, self._check = games, self.games, check
        self.moves = [entry for entry in self.moves if entry.turn < back_to]
        self._finished = {seat: turn for seat, turn in self._finished.items() if turn < back_to}
        del self._transcript.turns[back_to:]
        self._changed()

    def ask_for_hint(self) -> None:
        if not self._legal():
            raise UserError("It is not your turn.")
        self._hint = self._choice([*self.players.values()][-1], self.seat)

    def thoughts(self) -> str:
        """What the network makes of the person's own observation."""
        if not (self.trained and self._estimate):
            return "This player has no network to ask."
        probs, names = consider(self.trained, self.games, self.seat)[0].logits[0, 0].exp(), self._legal()
        likeliest = sorted(names, key=lambda move: -probs[move])[:8]
        moves = ", ".join(f"{names[move]}: {probs[move]:.0%}" for move in likeliest)
        return f"In your seat it would play {moves}. {self._estimate['text']}"

    def shown(self) -> dict[str, Any]:
        spec, is_over, board = self.spec, bool(self.games.done[0]), None
        last = self.moves[-1] if self.moves else None
        if self.board and self._row is not None:
            last_mover = last.seat if last else (int(self.games.acting[0].argmax()) - 1) % spec.num_seats
            board = self.board.shown(self._row, last_mover, last.action if last and is_over else None)
        return {
            "version": self.version,
            "game": game_name(spec.env_id).removeprefix("openspiel_").partition(".")[0],
            "players": [
                {"name": name, "relation": _words.relation(spec, self.seat, seat), "moves": seat in self._movers()}
                for seat, name in enumerate(spec.seats)
            ],
            "seat": self.seat,
            "levels": list(self.players),
            "level": self.level,
            "waiting": self._is_waiting(),
            "together": len(self._movers()) > 1,
            "result": self._result(board) if is_over else None,
            "legal": [{"action": action, "name": name} for action, name in self._legal().items()],
            "log": [{key: value for key, value in vars(entry).items() if key != "turn"} for entry in self.moves],
            "hint": self._hint,
            "estimate": None if is_over else self._estimate,
            "board": board,
            **self._view,
        }

    def _result(self, board: dict[str, Any] | None) -> str:
        spec, said = self.spec, _words.result(self.spec, self.games.returns[0], self.seat)
        if self.games.truncated[0].any():
            said += " The game reached its limit of moves."
        elif board and board["line"]:
            said += f" {len(board['line'])} in a line ended it."
        elif board and board["counts"]:
            counts = [f"{_words.who(spec, self.seat, seat)} {count}" for seat, count in enumerate(board["counts"])]
            said += f" Pieces on the board: {', '.join(counts)}."
        elif spec.turn_based and self.moves and (last := self.moves[-1]).name:
            said += f" It ended when {_words.who(spec, self.seat, last.seat)} played {last.name}."
        return said

    def _reset(self, games: Games) -> SecretCheck:
        games.restarts = False
        games.reset(game_seeds(1, self._seed))
        games.past(0, 0)  # so that they are kept for a level or a hint that is chosen later
        return SecretCheck(games, self.seat, self._visible.trusts_a_guess)

    def _movers(self) -> list[int]:
        return [] if self.games.done[0] else np.flatnonzero(self.games.acting[0]).tolist()

    def _is_waiting(self) -> bool:
        return bool(self._movers()) and self.seat not in self._movers()

    def _legal(self) -> dict[int, str]:
        return self.games.move_names(0, self.seat) if self.seat in self._movers() else {}

    def _choice(self, player: Player, seat: int) -> int:
        memories = copy.deepcopy(self.games.memories)  # only a move that is played is remembered
        try:
            return int(player.act(self.games, _place(seat))[0, 0])
        finally:
            self.games.memories = memories

    def _skip_secret_waits(self) -> None:
        """Where it may be a secret who is asked to move, the person is never shown a wait."""
        while self._visible.misses_turns and self._is_waiting():
            self._step()

    def _step(self, own: int | None = None) -> bool:
        """Everyone who must move does. Returns whether the person saw any of it."""
        spec, games, movers, turn = self.spec, self.games, self._movers(), len(self._transcript.turns)
        games.actions[0, movers, 0] = [
            own if seat == self.seat else self._choice(self.players[self.level], seat) for seat in movers
        ]
        entries = [self._entry(turn, seat) for seat in sorted(movers, key=lambda seat: seat != self.seat)]
        update_memories(self.trained, games)
        before = games.look(0, self.seat) if self._visible.misses_turns else None
        self._check.before()
        self._transcript.step(games)
        self._check.after()
        is_seen, following = any(entry.name for entry in entries), self._movers()
        is_noticed = before is None or not np.array_equal(before, games.look(0, self.seat))  # type: ignore[arg-type]
        is_more_of_the_same = bool(self.moves) and (self.moves[-1].seat, self.moves[-1].name) == (entries[0].seat, None)
        if is_seen or (is_noticed and not is_more_of_the_same):
            self.moves += entries
        notes = self.moves[-1].notes if self.moves else []
        ended = np.flatnonzero(games.terminated[0] | games.truncated[0]).tolist()
        self._finished |= dict.fromkeys(ended, turn)
        fields = games.fields(0, self.seat) if self._may_look() else None
        if news := (fields or {}).get(NEWS):
            notes += [str(news)] * (str(news) not in notes)
        elif is_seen and spec.turn_based and following and not self._visible.misses_turns:
            notes += filter(None, [_words.out_of_turn(spec, self.seat, movers[0], following[0], list(self._finished))])
        for seat in ended if following and is_seen else ():
            notes.append("You have finished." if seat == self.seat else f"{spec.seats[seat]} has finished.")
        if self._log and games.done[0]:
            self._log.add(self._transcript, games, person=spec.seats[self.seat])
        return is_seen and not self._check.is_in_doubt

    def _entry(self, turn: int, seat: int) -> _LoggedMove:
        subject = "You" if seat == self.seat else self.spec.seats[seat]
        if not self._visible.sees(self.games, seat):
            return self._unseen(turn, seat)
        names, action = self.games.move_names(0, seat), int(self.games.actions[0, seat, 0])
        is_forced = len(names) == 1 and self.games.shows_all  # elsewhere that would tell of a hand
        text = f"{subject} played {names[action]}{', the only move' * is_forced}."
        return _LoggedMove(turn, seat, action, names[action], text)

    def _unseen(self, turn: int, seat: int) -> _LoggedMove:
        return _LoggedMove(turn, seat, None, None, f"{self.spec.seats[seat]} moved, unseen.")

    def _may_look(self) -> bool:
        return self._visible.may_look or self.seat in self._movers()

    def _changed(self) -> None:
        self.version += 1
        self._hint = None
        games, seat = self.games, self.seat
        self.moves = [
            self._unseen(one.turn, one.seat) if one.name and one.turn in self._check.unseen else one
            for one in self.moves
        ]
        if self._check.has_secret and self.moves and not any(FOUND in entry.notes for entry in self.moves):
            self.moves[-1].notes.append(FOUND)
        if not self._may_look():
            return
        if (row := games.look(0, seat)) is not None and not (games.done[0] and not self.spec.turn_based):
            self._row = row
        own_text, fields = games.own_text(0, seat), games.fields(0, seat)
        text = own_text or games.text(0, seat)
        if not text and seat in self._movers():  # a game that cannot be asked
            text = observation_text(self.spec.layout, seat, games.view(0, seat)[0])
        draws = self._draws and games.shows_all and not (self.board or own_text)
        self._view = {
            "panels": panels_of(fields) if fields else None,
            "text": text or self._view["text"],
            "picture": self._picture() if draws else None,
        }
        if self.trained and seat in self._movers():
            self._estimate = self._estimate_of(self.trained)

    def _estimate_of(self, trained: Trained) -> dict[str, Any]:
        """From the person's own observation: the bot's would give its cards away."""
        spec, games, seat = self.spec, self.games, self.seat
        _, value = consider(trained, games, seat)
        if spec.constant_sum is None or spec.stakes_vary:
            expected = games.returns[0, seat] + value / spec.reward_gain
            return {"share": None, "text": f"The bot expects you to score {expected:+.2f} in this game."}
        middle, unit = value_units(spec)
        share = float(np.clip(0.5 + (value - middle) / unit / 2, 0, 1))
        leader = "you are ahead" if share > 0.55 else "you are behind" if share < 0.45 else "the game is even"
        return {"share": share, "text": f"The bot thinks that {leader}: it expects you to score {share:.0%}."}

    def _picture(self) -> str | None:
        if (pixels := self.games.render(0)) is None:
            return None
        Image.fromarray(pixels).save(file := io.BytesIO(), "png")
        return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
