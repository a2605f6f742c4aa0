"""Play a trained player, in the terminal or on a page. Given two players, record their game as a GIF instead."""

import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import torch
from tyro.conf import Positional, arg

from arena.common.config import parse_tool, report_unused
from arena.errors import UserError
from arena.games import GameSpec, Host, game_seeds
from arena.games.adapters.copies import obstacle_to_search
from arena.games.display import Display
from arena.games.logs.records import LoggedGame
from arena.judge.films import record
from arena.play.levels import LEVELS, Level, level_of, player_at, why_no_search
from arena.play.loading import is_trained
from arena.play.matches import LONGEST_GAME, match_opening, sides_of
from arena.play.players import Player, RandomPlayer, find
from arena.play.transcripts import Log, play_and_note
from arena.run import setting
from arena.run.logger import GIF_COMMENT, as_gif
from arena.tools._files import require_ours
from arena.tools._logs import Recorded, recorded_game
from arena.tools._players import Entry, GameArgs, find_game, load_entries, seat_of
from arena.tools.play._human_game import HumanGame
from arena.tools.play._terminal import play_person
from arena_utils import write_whole

USUAL_FILM = "game.gif"


@dataclass(kw_only=True)
class Args(GameArgs):
    players: Positional[tuple[str, ...]]
    """a run, a snapshot, nash:RUN, random, mcts:200, bot or file.py:function; or two of them"""
    seat: str | None = None
    """your seat, by its name or its number from 0; by default the first, or with --from the one to move"""
    from_: Annotated[str | None, arg(name="from", metavar="LOG:GAME:MOVE")] = None
    """play on from a recorded game, just before one of its moves; both count from 1"""
    seed: int | None = setting(None, at_least=0, below=2**63)  # type: ignore[assignment]
    """the seed of deals and sampling; by default a new one each time"""
    out: str | None = None
    """where two players' game goes; by default game.gif"""
    record: str | None = None
    """a .jsonl file that each game is added to, for imitate.py; two players then make no GIF without --out"""
    games: int = setting(1, at_least=1, at_most=10**7)
    """how many games two players --record"""
    level: Literal["easy", "medium", "hard"] | None = None
    """how well a trained player plays; hard searches where it can. A page starts at hard"""
    browser: bool = False
    """play on a page, which is served to this machine only"""
    port: int = setting(0, between=(0, 65535))
    """the page's port on 127.0.0.1; by default any that is free"""


def _at_level(args: Args, name: str, entry: Entry, spec: GameSpec) -> Player:
    asked = args.search if name == "hard" or not args.browser else Level(0, 0)
    level = level_of(name, spec, asked.simulations, entry.agents or (), asked.seconds)
    if name == "hard" and not level.searches:
        print(f"The level hard is the bare network, without search: {why_no_search(spec)}.")
    if level.searches and args.sample:
        print("The level hard plays the move that its search chooses, so --sample has no effect there.")
    assert entry.trained
    return entry.trained.player(lambda agents: player_at(level, agents, spec, args.seed or 0, args.sample))


def _check(args: Args) -> None:
    if len(args.players) not in (1, 2):
        raise UserError("Name one player to play against, or two to record.")
    if len(args.players) == 2 and args.out and Path(args.out).suffix.lower() != ".gif":
        raise UserError(f"--out is {args.out}, but a game is recorded as a GIF, so it must end in .gif.")
    if len(args.players) == 2 and not (args.out or args.record):
        require_ours(Path(USUAL_FILM), GIF_COMMENT, "Name the file to write with --out.")
    if args.browser and len(args.players) == 2:
        raise UserError("--browser is for playing one player. Name one, or drop it to record the two.")
    if args.from_ is not None and len(args.players) == 2:
        raise UserError("--from is for playing one player. Name one, or drop it to record the two.")
    if args.port and not args.browser:
        raise UserError("--port is the page's. Add --browser, or drop it.")
    if args.level and not any(map(is_trained, args.players)):
        raise UserError("--level needs a run or a snapshot. Other players have one strength.")


def _log_games(args: Args, host: Host, entries: list[Entry], seed: int, log: Log) -> None:
    """The players swap sides after each game. On an open board, random openings keep them from repeating one."""
    games, sides, opening = host.open(1), sides_of(host.spec), match_opening(host.spec)[1] // 2 * (args.games > 1)
    for number, own_seed in enumerate(game_seeds(args.games, seed)):
        seated = [entries[(side + number) % 2] for side in sides]
        transcript = play_and_note(games, [one.player for one in seated], own_seed, opening)
        log.add(transcript, games, players={name: one.name for name, one in zip(host.spec.seats, seated, strict=True)})


def _record(args: Args, host: Host, entries: list[Entry], seed: int) -> None:
    spec = host.spec
    sides = spec.teams if any(spec.teams) else range(spec.num_seats)
    games = host.open(1, render=host.can_draw())
    frames = record(games, [entries[side % 2].player for side in sides], seed, or_text=True)
    write_whole(out := Path(args.out or USUAL_FILM), as_gif(frames))
    names = [f"{spec.seats[seat]} ({entries[side % 2].name})" for seat, side in enumerate(sides)]
    results = ", ".join(f"{name} {paid:g}" for name, paid in zip(names, games.returns[0], strict=True))
    print(f"Wrote {len(frames)} frames to {out}. Returns: {results}")


def _place_in_a_log(given: str) -> tuple[Recorded, int]:
    if not (place := re.fullmatch(r"(.+):(\d+):(\d+)", given)):
        raise UserError(f"--from is {given!r}. Give a log, a game and a move, as in games.jsonl:1:12.")
    return recorded_game(str(Path(place[1]).expanduser()), int(place[2])), int(place[3])


def _before_the_move(recorded: Recorded, move: int, spec: GameSpec) -> tuple[LoggedGame, int]:
    """The game so far, and a seat that is to move. One that was left unfinished may be taken up at its end."""
    game = recorded.replayed(spec)
    if not 1 <= move <= (last := len(game.turns) + bool(game.to_move)):
        raise UserError(f"There is no move {move} in {recorded.name}. Its positions count from 1 to {last}.")
    movers = game.turns[move - 1] if move <= len(game.turns) else game.to_move
    return replace(game, turns=game.turns[: move - 1]), min(movers)


def _host_person(
    args: Args, host: Host, entry: Entry, seat: int, seed: int, log: Log | None, so_far: LoggedGame | None
) -> None:
    players, level = {entry.name: entry.player}, entry.name
    if entry.agents and args.browser:
        players, level = {name: _at_level(args, name, entry, host.spec) for name in LEVELS}, args.level or "hard"
    with closing(HumanGame(host, players, entry.trained, seat, level, seed, log, args.browser, so_far)) as human:
        if not args.browser:
            return play_person(human)
        from arena.tools.play._server import serve

        serve(human, args.port)


def main(argv: Sequence[str]) -> None:
    args = parse_tool(Args, argv, "play", __doc__)
    _check(args)
    unused = {"seat": "two players are recorded"} if len(args.players) == 2 else {"out": "one player is not recorded"}
    if len(args.players) == 1 or not args.record:
        unused["games"] = "it counts the games that two players --record"
    if not any(map(is_trained, args.players)):
        unused |= dict.fromkeys(["simulations", "think_seconds", "sample", "network"], "no player is a trained one")
    report_unused(Args, argv, unused)
    args.seed = seed = int(np.random.default_rng().integers(2**31)) if args.seed is None else args.seed
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    recorded, move = (None, 0) if args.from_ is None else _place_in_a_log(args.from_)
    spec = find_game(args, args.players, ["play", *argv], recorded.record if recorded else None)
    entries = load_entries(args, args.players, spec)
    for entry in entries:
        if args.level and entry.agents and not args.browser:
            entry.player = _at_level(args, args.level, entry, spec)
    if args.record and spec.layout.frames:
        raise UserError(f"{spec.env_id} is seen as stacked pictures, which a log does not give. Drop --record.")
    log = Log(Path(args.record)) if args.record else None
    with Host.for_logs(spec) as host:
        if len(entries) == 2:
            if log:
                _log_games(args, host, entries, seed, log)
                print(f"Added {log.added:,} games to {log.path}.")
            return _record(args, host, entries, seed) if args.out or not log else None
        if not spec.layout.discrete or spec.layout.frames:
            cause = "it is seen as pictures" if spec.layout.frames else "a move is not one choice from a list"
            raise UserError(f"A person cannot play {spec.env_id} here: {cause}. Name two players to record it.")
        so_far, seat = _before_the_move(recorded, move, spec) if recorded else (None, 0)
        seat = seat if args.seat is None else seat_of(args.seat, spec.seats, Display(spec).seats)
        _host_person(args, host, entries[0], seat, seed, log, so_far)
