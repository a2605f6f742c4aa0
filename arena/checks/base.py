"""What the checks of all our scripts share."""

from typing import Any

from arena.checks.defaults import MAIN_JOBS
from arena.common.settings import marked
from arena.errors import UserError
from arena.games import GameSpec
from arena.run import Script, ranks
from arena_utils import Snapshot


class CheckedScript(Script):
    def inherit(self, args: Any, initial: list[Snapshot], given: set[str]) -> None:
        """Take the network and the seating of --init-from, but for the settings that were `given`."""
        design = initial[0]["design"]
        theirs = dict(width=design["width"], depth=design["depth"])
        if "memory" in vars(args) and not {"memory", "memory_units"} & given:
            theirs |= dict(memory=design["memory"] > 0, memory_units=design["memory"] or args.memory_units)
        trained = initial[0].get("timesteps", 0) + initial[0].get("init_timesteps", 0)
        args.fill(dict(init_timesteps=0 if design["imitates"] else trained))  # a clone has its handover
        if "handover" in vars(args):
            args.fill(dict(handover=design["imitates"]))
        if len(initial) > 1:  # policies that trained in fixed seats go on in those seats, so that none is dropped
            sharing = "team" if any(len(snapshot["design"]["seats"]) > 1 for snapshot in initial) else "none"
            seating = dict(shuffle_seats=False, num_learning_policies=len(initial), policy_sharing=sharing)
            clashes = {name for name in seating if name in given and vars(args)[name] != seating[name]}
            if getattr(args, "num_learning_policies", None) == "all":
                clashes.discard("num_learning_policies")
            if clashes or seating.keys() - vars(args).keys():
                raise UserError(
                    f"--init-from {args.init_from} has {len(initial)} policies in fixed seats, and this run would drop "
                    "some. Leave the seating to a PPO script, or copy one snapshot out of the pool and give that."
                )
            theirs |= seating
        vars(args).update({name: value for name, value in theirs.items() if name not in given})

    def choose(self, args: Any, game: GameSpec, *more: Any) -> dict[str, Any]:
        """The recipe's values. A `usual` number that is not the main job's has been edited, and holds in any game."""
        usual = marked(args, "usual")
        args.fill({name: value for name, [value] in usual.items() if value != MAIN_JOBS[self.original].get(name)})
        return self.recipe(args, game, *more)

    def require_one_machine(self) -> None:
        if ranks.size() > 1:
            raise UserError(f"{self.name}.py runs on one machine. Start it with python, not torchrun.")
