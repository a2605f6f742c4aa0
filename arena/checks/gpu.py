"""The flags of ppo_gpu.py, and the games that it takes."""

from typing import Any

from arena.checks.self_play import SelfPlayScript, obstacle_to_fixed_shapes, obstacle_to_watching
from arena.errors import UserError
from arena.games import GameSpec
from arena.games.adapters.copies import obstacle_to_a_tree
from arena.games.stepping.host import useful_workers
from arena.nn import Design
from arena.run import machine, usable_cores
from arena.train import Seating
from arena.train.extras import PLAIN_EXTRAS


class GPUScript(SelfPlayScript):
    original, never_waits = "ppo_gpu", True

    def complete(self, args: Any, game: GameSpec) -> dict[str, str]:
        self.require_one_machine()
        if obstacle := obstacle_to_fixed_shapes(game):
            raise UserError(f"{self.name}.py cannot train {game.env_id}, since {obstacle}. Use ppo_selfplay.py.")
        args.device = machine.choose_device(args.device, 2**62)  # as for the largest network: a GPU if there is one
        return super().complete(args, game)

    def settle(self, args: Any, seating: Seating, decisions: int) -> dict[str, str]:
        game, unused = seating.spec, dict[str, str]()
        if args.num_envs % 2:
            raise UserError(f"--num-envs is {args.num_envs}, but the games are stepped in halves. Give an even number.")
        if args.average == "strategies":
            raise UserError("--average strategies has no fixed shapes. Give --average weights, or use ppo_selfplay.py.")
        args.fill({"num_workers": useful_workers(game, args.num_envs // 2, max(usable_cores() // 2, 1))})
        for extra in PLAIN_EXTRAS:
            unused |= extra.settle(args, game, args.size_population)
        if obstacle := obstacle_to_watching(args, seating):
            args.learn_from_opponents, unused["learn_from_opponents"] = False, obstacle
        # Where things are hidden, games that begin at chosen positions would teach wrong odds.
        if not (game.competitive and game.may_show_all) or obstacle_to_a_tree(game):
            args.revisit_prob, unused["revisit_prob"] = 0.0, "sparring needs rivals, and nothing hidden"
        return unused

    def design(self, args: Any) -> Design:
        return Design(args.width, args.depth, args.network, args.hidden_information)

    def scheme(self, args: Any, game: GameSpec) -> list[str]:
        lines = super().scheme(args, game)
        if args.revisit_prob:
            lines.append("It spars with plain search and revisits its defeats, so search is no outside measure of it.")
        if game.forgets:
            lines.append("This game needs a memory, which this script lacks. ppo_selfplay.py would give it one.")
        if args.device == "cpu":
            lines.append("No GPU is in use, so the network has one core. ppo_selfplay.py would use more of them.")
        return lines
