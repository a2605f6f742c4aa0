"""The flags of the scripts that learn from search."""

from typing import Any

from arena.checks.base import CheckedScript
from arena.errors import UserError
from arena.games import GameSpec
from arena.play import checked_players, load_player, remembers
from arena.play.players import has_probabilities


class SearchScript(CheckedScript):
    def complete(self, args: Any, game: GameSpec) -> dict[str, str]:
        from arena.search import check_searchable

        check_searchable(game, "Train other games with ppo_selfplay.py or ppo_pbt.py.")
        if not game.competitive:
            raise UserError(f"This script judges by wins, and {game.env_id} is not competitive. Use ppo_selfplay.py.")
        self.require_one_machine()
        args.fill(self.choose(args, game))
        return {}


class AlphaZeroScript(SearchScript):
    original = "alphazero"

    def complete(self, args: Any, game: GameSpec) -> dict[str, str]:
        unused = super().complete(args, game)
        if args.warmup_positions > args.buffer_size:
            raise UserError("--warmup-positions is more than --buffer-size, so training would never start. Lower it.")
        if not args.gating:
            unused |= dict.fromkeys(["win_ratio", "gate_games"], "there is no --gating")
        if args.gumbel:
            names = ["root_noise", "temperature", "temperature_moves"]
            return unused | dict.fromkeys(names, "Gumbel search explores by itself")
        return unused | dict.fromkeys(["gumbel_moves", "gumbel_scale"], "the search is plain PUCT")

    def scheme(self, args: Any, game: GameSpec) -> list[str]:
        search, gate = "Gumbel" if args.gumbel else "PUCT", "a gated" if args.gating else "the newest"
        lines = [
            f"Scheme: {gate} champion plays itself, with {args.simulations} simulations of {search} search a move."
        ]
        if args.num_workers:
            lines.append("--num-workers step only the ratings' games. Each actor steps its own. [--num-actors]")
        return lines


class BrexitScript(SearchScript):
    original = "brexit"

    def complete(self, args: Any, game: GameSpec) -> dict[str, str]:
        unused = super().complete(args, game)
        if not (game.compiled or game.open_spiel):
            args.fill(dict(num_workers=0))
            if args.num_workers:
                raise UserError("Search copies a Python game in its own process, so --num-workers must be 0.")
        if not args.opponents:
            raise UserError("Name the players to beat: --opponents RUN_OR_SNAPSHOT (or random, or mcts:200).")
        args.opponents = checked_players(args.opponents, game, args.network)
        players = {name: load_player(name, game, args.network) for name in args.opponents}
        # What a memory holds is not known in a searched position either.
        opaque = [name for name, player in players.items() if remembers(player) or not has_probabilities(player)]
        if opaque and (args.variant == "brexit" or (args.variant != "exit" and not args.one_hot)):
            cure = "Use --variant brexit-oms --one-hot, or --variant exit."
            raise UserError(f"{opaque[0]} shows only its moves, not its policy. {cure}")
        return unused | ({"one_hot": "--variant exit has no opponent model"} if args.variant == "exit" else {})

    def scheme(self, args: Any, game: GameSpec) -> list[str]:
        return [f"Scheme: a best response by {args.variant}, with {args.simulations} simulations a move."]
