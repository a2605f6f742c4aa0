"""The flags of the script that learns from a teacher or from logs."""

from pathlib import Path
from typing import Any

from arena.checks.base import CheckedScript
from arena.errors import UserError
from arena.games import GameSpec
from arena.games.logs.files import is_a_log
from arena.nn import Design
from arena.play import checked_players
from arena.train import GameLog


class ImitateScript(CheckedScript):
    original, may_remember = "imitate", True

    def complete(self, args: Any, game: GameSpec) -> dict[str, str]:
        if not (args.teacher or args.games):
            raise UserError(
                "Say what to imitate: --teacher bot.py:function (or any other player), or --games LOG.jsonl."
            )
        self.require_one_machine()
        if args.games and game.layout.frames:
            raise UserError(f"{game.env_id} is seen as stacked pictures, which a log does not give. Use --teacher.")
        if args.teacher and is_a_log(Path(args.teacher)):
            raise UserError(f"--teacher is a player, and {args.teacher} is a log. Give it as --games.")
        if args.teacher:
            (args.teacher,) = checked_players([args.teacher], game, args.network)
        args.games = tuple(str(Path(path).resolve()) for path in args.games)
        self._log = GameLog(args, game) if args.games else None
        if self._log and not self._log.has_games:  # single decisions give a memory nothing to follow
            args.fill(dict(memory=False))
        args.fill(self.choose(args, game, self._log and self._log.decisions))

        unused = {} if args.memory else {"memory_units": "there is no --memory"}
        if not args.teacher:
            unused |= dict.fromkeys(["learner_share", "temperature"], "there is no --teacher")
        if not args.teacher and self._log and self._log.has_results:
            unused["opening_moves"] = "all the games come from the log"
        return unused

    def design(self, args: Any) -> Design:
        memory = args.memory_units if args.memory else 0
        return Design(args.width, args.depth, args.network, args.hidden_information, memory=memory, imitates=True)

    def scheme(self, args: Any, game: GameSpec) -> list[str]:
        sources = [f"{args.teacher}, which also labels the learner's own positions"] if args.teacher else []
        if log := self._log:
            sources.append(f"{log.pieces.records:,} records, of about {log.decisions:,} decisions")
        lines = [f"Scheme: imitation of {' and of '.join(sources)}; {args.held_out:.0%} of the games are held out."]
        if log and not (log.has_results or args.teacher):
            lines.append("The log does not say how its games ended, so the value is learnt from the learner's own.")
        if log and game.forgets and not log.has_games:
            lines.append('The observation forgets, but a memory needs each decision to name its "game" and "agent".')
        return lines
