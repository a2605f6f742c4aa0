"""A person's games against a bot. `shown` is all that leaves here, and it holds only what their seat may see."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from arena.errors import UserError
from arena.games import Deal, Games, Host, game_seeds
from arena.games.adapters.sources import game_name
from arena.games.display import Display
from arena.games.logs.records import LoggedGame
from arena.judge.review import Reviewer
from arena.play.mixtures import Trained
from arena.play.players import Player, place_of
from arena.play.transcripts import Log, Move, Transcript, fill_in
from arena.tools.play import _words
from arena.tools.play._looking_back import LookingBack
from arena.tools.play._scene import Scene, news_of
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
    finished: list[int] = field(default_factory=list)  # the seats that did with it


class HumanGame:
    """`players` are the bot's levels, from the weakest. A request that cannot be met raises a UserError.

    The first game goes on from the end of `so_far`, if that is given.
    """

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
        so_far: LoggedGame | None = None,
    ) -> None:
        self.spec, self.players, self.trained, self.level, self._log = host.spec, players, trained, level, log
        drawing = host.drawing_mode() if self.spec.may_show_all else None
        drawing = drawing if draws or drawing == "ansi" else None
        self.games, self._spare = host.open(1, render=drawing or False), host.open(1, render=drawing or False)
        self._display = Display(self.spec)
        self._named = replace(self.spec, seats=self._display.seats)  # for sentences
        self._reviewed = host.open(1)
        self._draws, self._seats = draws, dict[int, tuple[Scene, VisibleMoves]]()
        self._hint: int | None = None
        self._transcript, self._seed, self.version, self.next_seat = Transcript(), seed - 1, 0, seat
        self.start(seat, so_far)

    def start(self, seat: int, so_far: LoggedGame | None = None) -> None:
        self.choose_seat(seat)
        self.close()
        if seat not in self._seats:
            self._seats[seat] = Scene(self._spare, self._display, seat, self._draws), VisibleMoves(self.spec, seat)
        self.seat, (self._scene, self._visible), self._seed = seat, self._seats[seat], self._seed + 1
        self._deal = so_far.deal if so_far else Deal(int(game_seeds(1, self._seed)[0] >> 33))
        self.moves: list[_LoggedMove] = []
        self._estimate: dict[str, Any] | None = None
        self._review: LookingBack | None = None
        self._scene.forget()
        self._check = self._reset(self.games)
        for turn in so_far.turns if so_far else ():
            fill_in(self.games, turn)
            self._step({mover: int(move.action[0]) for mover, move in turn.items()})
        self._transcript.opening = len(self._transcript.turns)  # which the log that they came from teaches already
        self._skip_secret_waits()
        self._changed()

    def close(self) -> None:
        """Record a game that is left unfinished."""
        if self._log and len(self._transcript.turns) > self._transcript.opening and not self.games.done[0]:
            self._log.add(self._transcript, self.games, person=self.spec.seats[self.seat])
        self._transcript = Transcript()

    def choose_seat(self, seat: int) -> None:
        """For the next game."""
        if seat not in range(self.spec.num_seats):
            raise UserError("There is no such seat.")
        self.next_seat = seat

    def choose_level(self, level: str) -> None:
        if level not in self.players:
            raise UserError("There is no such level.")
        self.level = level

    def move(self, action: int) -> None:
        """Seats that move at the same time choose without knowing of it."""
        if action not in self._legal():
            raise UserError("That is not a legal move now.")
        self._step({self.seat: action})
        self._skip_secret_waits()
        self._changed()

    def reply(self) -> None:
        """The bot's moves, up to the first that the person sees. Even the number of the others may be hidden."""
        if not self._is_waiting():
            return
        while self._is_waiting() and not self._step({}):
            pass
        self._changed()

    def take_back(self) -> None:
        """Go back to the person's last move."""
        if not (own := [entry.turn for entry in self.moves if entry.seat == self.seat]):
            raise UserError("You have not moved yet.")
        was_over = bool(self.games.done[0])
        self._go_back(self._transcript.turns, self.moves, own[-1])
        if was_over:  # that game is undone, so there is nothing to go back into
            self._review = None
            if self._log:
                self._log.retract()

    def look_back(self) -> None:
        """Review some more of the last finished game."""
        if self._review:
            self._review.go_on()

    def revisit(self, move: int) -> None:
        """Go back to one of the person's moves in the reviewed game, which stays in any log."""
        if not (self._review and move in range(len(self._review.own))):
            raise UserError("There is no such move to go back to.")
        self._go_back(self._review.turns, self._review.log, self._review.own[move])
        self._transcript.opening = len(self._transcript.turns)

    def ask_for_hint(self) -> None:
        if not self._legal():
            raise UserError("It is not your turn.")
        self._hint = self._choice([*self.players.values()][-1], self.seat)

    def thoughts(self) -> str:
        """What the network makes of the person's own observation."""
        if not (self.trained and self._estimate):
            return "This player has no network to ask."
        probs, names = self.trained.consider(self.games, self.seat).probs, self._legal()
        likeliest = sorted(names, key=lambda move: -probs[move])[:8]
        moves = ", ".join(f"{names[move]}: {probs[move]:.0%}" for move in likeliest)
        return f"In your seat it would play {moves}. {self._estimate['text']}"

    def shown(self) -> dict[str, Any]:
        spec, is_over = self._named, bool(self.games.done[0])
        last = self.moves[-1] if self.moves else None
        last_mover = last.seat if last else (int(self.games.acting[0].argmax()) - 1) % spec.num_seats
        log = [{key: getattr(one, key) for key in ("seat", "action", "name", "text", "notes")} for one in self.moves]
        position = self._scene.shown(self._legal(), log, last_mover, is_over)
        return {
            "version": self.version,
            "game": game_name(spec.env_id).removeprefix("openspiel_").partition(".")[0],
            "players": [
                {"name": name, "relation": _words.relation(spec, self.seat, seat), "moves": seat in self._movers()}
                for seat, name in enumerate(spec.seats)
            ],
            "seat": self.seat,
            "next_seat": self.next_seat,
            "levels": list(self.players),
            "level": self.level,
            "waiting": self._is_waiting(),
            "together": len(self._movers()) > 1,
            "result": self._result(position["board"] or {}) if is_over else None,
            "hint": self._hint,
            "estimate": None if is_over else self._estimate,
            "review": self._review.shown(spec) if self._review else None,
            **position,
        }

    def _result(self, board: dict[str, Any]) -> str:
        spec, said = self._named, _words.result(self._named, self.games.returns[0], self.seat)
        last_turn = [one for one in self.moves if one.name and one.turn == len(self._transcript.turns) - 1]
        if self.games.truncated[0].any():
            said += " The game reached its limit of moves."
        elif board.get("line"):
            said += f" {len(board['line'])} in a line ended it."
        elif board.get("counts"):
            counts = [f"{_words.who(spec, self.seat, seat)} {count}" for seat, count in enumerate(board["counts"])]
            said += f" Pieces on the board: {', '.join(counts)}."
        elif last_turn:
            moves = [f"{_words.who(spec, self.seat, one.seat)} played {one.name}" for one in last_turn]
            said += f" It ended when {' and '.join(moves)}."
        return said

    def _reset(self, games: Games) -> SecretCheck:
        games.begin(self._deal)
        games.past(0, 0)  # so that they are kept for a level or a hint that is chosen later
        return SecretCheck(games, self.seat, self._visible.trusts_a_guess)

    def _go_back(self, turns: list[dict[int, Move]], log: list[_LoggedMove], back_to: int) -> None:
        """By playing the game again from its seed, in the spare batch in case it does not repeat."""
        games = self._spare
        check = self._reset(games)
        for turn in turns[:back_to]:
            fill_in(games, turn)
            if self.trained:
                self.trained.remember(games)
            check.before()
            games.step()
            check.after()
        fill_in(games, turns[back_to])
        self.games, self._spare, self._check = games, self.games, check
        self.moves = copy.deepcopy([entry for entry in log if entry.turn < back_to])
        self._transcript.turns, self._transcript.opening = turns[:back_to], min(self._transcript.opening, back_to)
        self._changed()

    def _movers(self) -> list[int]:
        return [] if self.games.done[0] else np.flatnonzero(self.games.acting[0]).tolist()

    def _is_waiting(self) -> bool:
        return bool(self._movers()) and self.seat not in self._movers()

    def _legal(self) -> dict[int, str]:
        return self._scene.move_names(self.games, self.seat) if self.seat in self._movers() else {}

    def _choice(self, player: Player, seat: int) -> int:
        memories = copy.deepcopy(self.games.memories)  # only a move that is played is remembered
        try:
            return int(player.act(self.games, place_of(seat))[0, 0])
        finally:
            self.games.memories = memories

    def _skip_secret_waits(self) -> None:
        """Where it may be a secret who is asked to move, the person is never shown a wait."""
        while self._visible.misses_turns and self._is_waiting():
            self._step({})

    def _step(self, given: dict[int, int]) -> bool:
        """Everyone who must move does, as `given` or as the bot chooses. Returns whether the person saw any of it."""
        games, movers, turn = self.games, self._movers(), len(self._transcript.turns)
        games.actions[0, movers, 0] = [
            given[seat] if seat in given else self._choice(self.players[self.level], seat) for seat in movers
        ]
        entries = [self._entry(turn, seat) for seat in sorted(movers, key=lambda seat: seat != self.seat)]
        if self.trained:
            self.trained.remember(games)
        before = games.look(0, self.seat) if self._visible.misses_turns else None
        self._check.before()
        self._transcript.step(games)
        self._check.after()
        is_seen = any(entry.name for entry in entries)
        is_noticed = before is None or not np.array_equal(before, games.look(0, self.seat))  # type: ignore[arg-type]
        is_more_of_the_same = bool(self.moves) and (self.moves[-1].seat, self.moves[-1].name) == (entries[0].seat, None)
        if is_seen or (is_noticed and not is_more_of_the_same):
            self.moves += entries
        if self.moves:
            self._add_notes(self.moves[-1], movers[0], is_seen)
        if self._log and games.done[0]:
            self._log.add(self._transcript, games, person=self.spec.seats[self.seat])
        return is_seen and not self._check.is_in_doubt

    def _add_notes(self, entry: _LoggedMove, mover: int, is_seen: bool) -> None:
        """On what the last step led to."""
        spec, games, following = self._named, self.games, self._movers()
        ended = np.flatnonzero(games.terminated[0] | games.truncated[0]).tolist()
        entry.finished += ended
        if news := news_of(games, self.seat) if self._may_look() else "":
            entry.notes += [news] * (news not in entry.notes)
        elif following and (paid := games.rewards[0, self.seat] / spec.reward_gain):
            entry.notes.append(f"You get {paid:+.4g}, and have {games.returns[0, self.seat]:.4g} so far.")
        if not (following and is_seen):
            return
        if self._scene.tells_of_skips and games.shows_all and not news:
            finished = [seat for one in self.moves for seat in one.finished]
            entry.notes += filter(None, [_words.out_of_turn(spec, self.seat, mover, following[0], finished)])
        for seat in ended:
            entry.notes.append("You have finished." if seat == self.seat else f"{spec.seats[seat]} has finished.")

    def _entry(self, turn: int, seat: int) -> _LoggedMove:
        subject = "You" if seat == self.seat else self._named.seats[seat]
        if not self._visible.sees(self.games, seat):
            return self._unseen(turn, seat)
        names, action = self._scene.move_names(self.games, seat), int(self.games.actions[0, seat, 0])
        is_forced = len(names) == 1 and self.games.shows_all  # elsewhere that would tell of a hand
        text = f"{subject} played {names[action]}{', the only move' * is_forced}."
        return _LoggedMove(turn, seat, action, names[action], text)

    def _unseen(self, turn: int, seat: int) -> _LoggedMove:
        return _LoggedMove(turn, seat, None, None, f"{self._named.seats[seat]} moved, unseen.")

    def _may_look(self) -> bool:
        return self._visible.may_look or self.seat in self._movers()

    def _changed(self) -> None:
        self.version += 1
        self._hint = None
        self.moves = [
            self._unseen(one.turn, one.seat) if one.name and one.turn in self._check.unseen else one
            for one in self.moves
        ]
        if self._check.has_secret and self.moves and not any(FOUND in entry.notes for entry in self.moves):
            self.moves[-1].notes.append(FOUND)
        if self._may_look():
            self._scene.look(self.games)
        if self.trained and self._draws and self.games.done[0]:
            reviewer = Reviewer(self._reviewed, self.trained, self._scene.move_names, None, self._seed)
            self._review = LookingBack(reviewer, self._deal, self._transcript.turns, self.seat, self.moves)
        if self.trained and self.seat in self._movers():  # the bot's own seat would give its cards away
            self._estimate = _words.outlook(self.spec, self.trained.consider(self.games, self.seat).expected)
