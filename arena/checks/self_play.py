"""The flags of the scripts that train a population against its pool."""

from typing import Any

from arena.checks.defaults import MAIN_JOB
from arena.common.settings import AUTO, fill, flag, marked
from arena.errors import UserError
from arena.games import GameSpec, all_observations, find_global_state
from arena.nn import Design
from arena.play import checked_players
from arena.run import Script, ranks
from arena.run.room import require_room
from arena.train import Seating
from arena.train.extras import EXTRAS
from arena.train.tactics import obstacle_to_proofs

OF_THE_POOL = "selfplay_recent_prob", "curriculum", "pfsp_power"
OF_OPPONENTS = *OF_THE_POOL, "opponent_actions", "num_opponents", "fixed_opponents", "fixed_opponent_prob"


class SelfPlayScript(Script):
    """The `minibatch` that the recipe gives sets --num-minibatches."""

    may_remember = True
    counts_timesteps = True  # or a minibatch counts a learner's own decisions

    def complete(self, args: Any, game: GameSpec) -> dict[str, str]:
        fill(args, dict(fixed_opponent_prob=0.25 if args.fixed_opponents else 0.0))
        if args.ent_coef is not AUTO:  # a weight that the user chose does not fade
            fill(args, dict(final_ent_coef=args.ent_coef))
        fill(args, {name: value for name, [value] in marked(args, "usual").items() if value != MAIN_JOB.get(name)})
        chosen = self.recipe(args, game)
        minibatch = chosen.pop("minibatch")
        free = [name for name in ("num_steps", "num_envs") if getattr(args, name) is AUTO]
        shares = args.num_processes and self.shares_members and self.members(args) % args.num_processes
        fill(args, dict(num_envs=max(chosen["num_envs"], args.num_processes if shares else ranks.size())))
        fill(args, chosen)
        # Several learners, or outside partners, are asked for seat by seat.
        by_seat = args.num_learning_policies != 1 or (args.fixed_opponents and not game.competitive)
        fill(args, dict(policy_sharing="none" if by_seat else "team"))
        seating = _checked_seating(args, game)
        fewest = 2 if self.counts_timesteps else 4 * ranks.size()  # decisions in a minibatch
        while (decisions := int(args.num_envs * args.num_steps * seating.learning_share)) < fewest and free:
            setattr(args, free[0], 2 * getattr(args, free[0]))
        wanted = round((args.num_envs * args.num_steps if self.counts_timesteps else decisions) / minibatch)
        fill(args, dict(num_minibatches=max(min(wanted, decisions // fewest), 1)))
        if decisions < fewest * args.num_minibatches:
            several = args.num_minibatches > 1
            raise UserError(
                f"A rollout gives a learner about {decisions} decisions, too few for "
                f"{f'{args.num_minibatches} minibatches' if several else 'an update'}, which would take "
                f"{fewest * args.num_minibatches}. Raise --num-envs or --num-steps"
                f"{', or lower --num-minibatches' * several}."
            )
        unused = self.settle(args, seating)
        args.fixed_opponents = checked_players(args.fixed_opponents, game, args.network)
        if args.fixed_opponent_prob and not args.fixed_opponents:
            raise UserError(
                "--fixed-opponent-prob needs --fixed-opponents: a snapshot, a run, random, bot or a function."
            )
        self.check(args, seating, decisions)

        if args.fixed_opponent_prob == 1:
            unused |= dict.fromkeys(OF_THE_POOL, "no snapshots play")
        if not seating.num_players:
            unused |= dict.fromkeys(OF_OPPONENTS, "every agent learns and there are no players")
        return {name: why for name, why in unused.items() if name in vars(args)}

    def upgrade(self, saved: dict[str, Any]) -> dict[str, Any]:
        return {name: 0 for name in ("proof_nodes", "par_return") if name in vars(self.settings())} | saved

    def settle(self, args: Any, seating: Seating) -> dict[str, str]:
        """Switch off what cannot work. Returns the settings that have no effect, and why."""
        raise NotImplementedError

    def check(self, args: Any, seating: Seating, decisions: int) -> None:
        """A learner makes about so many `decisions` in a rollout."""
        raise NotImplementedError

    def scheme(self, args: Any, game: GameSpec) -> list[str]:
        seating = Seating.of(args, game)
        line = f"Scheme: {seating.explain()}" + f", with {args.size_population} members" * (args.size_population > 1)
        if seating.num_players and args.fixed_opponent_prob < 1:
            samples = args.opponent_actions == "sample"
            line += f"; opponents are snapshots that {'sample' if samples else 'take their argmax'}"
            if args.learn_from_opponents:
                line += ", or the learner itself in place of its newest" if samples else ", and their moves teach too"
        if args.fixed_opponents and seating.num_players:
            share = args.fixed_opponent_prob
            line += f"; fixed opponents {f'get {share:.0%} of the draws' if share else 'only measure the run'}"
        design, average = self.design(args), getattr(args, "average", "none")
        traits = {
            "has a memory": design.memory,
            "samples its moves": design.samples,
            f"is the average of the run's {average}": average != "none",
        }
        if any(traits.values()):
            line += f". The player {' and '.join(trait for trait, holds in traits.items() if holds)}"
        if args.central_critic:
            line += f". A central critic sees {find_global_state(game).meaning}"
        if getattr(args, "proof_nodes", 0):
            line += ". What the rules prove about each move teaches too"
        if getattr(args, "handover", False):
            line += (
                f". Its value warms up first, and it is held near --init-from for {args.teacher_share:.0%} of the run"
            )
        return [f"{line}."]


class PPOScript(SelfPlayScript):
    original = "ppo_selfplay"

    def settle(self, args: Any, seating: Seating) -> dict[str, str]:
        unused: dict[str, str] = {}
        for extra in EXTRAS:
            unused |= extra.settle(args, seating.spec, self.members(args))
        if args.optimizer == "adam":
            unused["weight_decay"] = "only Muon's matrices decay"
        if args.network and not (args.memory or args.central_critic):
            unused |= dict.fromkeys(["width", "depth"], "--network has its own size")
        if obstacle := obstacle_to_proofs(seating.spec):
            args.proof_nodes, unused["proof_nodes"] = 0, obstacle
        if not args.proof_nodes:
            unused["proof_coef"] = obstacle or "--proof-nodes is 0"
        if obstacle := _obstacle_to_watching(args, seating):
            args.learn_from_opponents, unused["learn_from_opponents"] = False, obstacle
        return unused | ({} if args.curriculum == "pfsp" else {"pfsp_power": "--curriculum is not pfsp"})

    def check(self, args: Any, seating: Seating, decisions: int) -> None:
        game = seating.spec
        if args.central_critic:
            inputs = 3 * decisions * find_global_state(game).bytes
            require_room(inputs, "--central-critic's inputs (--num-envs, --num-steps)")
        if args.curriculum != "uniform" and seating.num_players and not game.competitive:
            raise UserError(
                f"--curriculum weighs wins, but {game.env_id} is not competitive. Drop it, or see --competitive."
            )
        if args.curriculum == "nash" and seating.num_players and seating.num_learners > 1 and not seating.shuffled:
            raise UserError("--curriculum nash needs snapshots that can take any seat. Drop --no-shuffle-seats.")

    def upgrade(self, saved: dict[str, Any]) -> dict[str, Any]:
        saved = super().upgrade(saved)
        if "average" in saved or "average" not in vars(self.settings()):
            return saved
        lacked = dict(memory=False, central_critic=False, average="none", floor_coef=0.0)
        if saved.get("hidden_information"):  # its snapshots sampled whatever the flag said, and taught nothing
            return lacked | saved | dict(average="weights", opponent_actions="sample", learn_from_opponents=False)
        return lacked | saved | dict(learn_from_opponents=bool(saved.get("learn_from_opponents")))

    def design(self, args: Any) -> Design:
        memory = args.memory_units if args.memory else 0
        return Design(args.width, args.depth, args.network, args.hidden_information, memory=memory)

    def members(self, args: Any) -> int:
        return args.size_population


class PBTScript(PPOScript):
    original, shares_members = "ppo_pbt", False

    def complete(self, args: Any, game: GameSpec) -> dict[str, str]:
        unused, exploiters = super().complete(args, game), self.members(args) - args.size_population
        seating = Seating.of(args, game)
        if exploiters and not (
            game.competitive and seating.num_learners == 1 and seating.num_players and seating.shuffled
        ):
            raise UserError(
                "A league needs a competitive game in which one learning policy meets players, with seats dealt at "
                "random. Use --num-learning-policies 1 and --policy-sharing none or team, or drop the exploiters."
            )
        if args.num_league_exploiters and args.curriculum != "pfsp-variance":
            unused.pop("pfsp_power", None)  # they draw by it in any case
        if not exploiters:
            unused |= dict.fromkeys(["exploiter_target", "exploiter_generations"], "there are no exploiters")
        if args.size_population < 2:
            unused |= dict.fromkeys(["selection", "resample_prob"], "a lone member has nobody to copy")
        elif not args.selection:
            unused["resample_prob"] = "there is no --selection"
        for name in [name for name in vars(args) if f"{name}_range" in vars(args)]:  # those that evolve
            if (bounds := getattr(args, f"{name}_range")) and bounds[0] > bounds[1]:
                raise UserError(f"{flag(name)}-range is {bounds}, but it must be LOW HIGH with LOW <= HIGH.")
            if name in unused:
                unused[f"{name}_range"] = unused[name]
            elif bounds and not exploiters and name != "ent_coef":  # which also sets the fading
                unused[name] = "a range is given for it"
        return unused

    def members(self, args: Any) -> int:
        return args.size_population + args.num_main_exploiters + args.num_league_exploiters


class ImpalaScript(SelfPlayScript):
    original, counts_timesteps = "impala", False

    def settle(self, args: Any, seating: Seating) -> dict[str, str]:
        names = () if args.agent == "opre" else ("num_options", "kl_coef", "option_coef")
        unused = dict.fromkeys(names, "the agent is not opre")
        samples = args.opponent_actions == "sample"
        if obstacle := _obstacle_to_watching(args, seating) if samples else "players take their argmax":
            args.learn_from_opponents, unused["learn_from_opponents"] = False, obstacle
        if args.agent == "opre":
            args.central_critic, unused["central_critic"] = False, "opre has a critic of its own"
        return unused

    def upgrade(self, saved: dict[str, Any]) -> dict[str, Any]:
        saved = super().upgrade(saved)
        if "central_critic" in saved or "central_critic" not in vars(self.settings()):
            return saved
        sampled = {"opponent_actions": "sample"} if saved.get("mixed_strategy") else {}  # whatever the flag said
        return saved | sampled | dict(central_critic=False, learn_from_opponents=False)

    def check(self, args: Any, seating: Seating, decisions: int) -> None:
        if args.agent == "opre":
            waiting = decisions * seating.num_learners * args.num_actors * (args.queue_size + 1)
            inputs = waiting * all_observations(seating.spec).bytes
            require_room(inputs, "the co-players' observations (--num-envs, --num-steps)")

    def design(self, args: Any) -> Design:
        options = args.num_options if args.agent == "opre" else 0
        return Design(
            args.width, args.depth, args.network, args.mixed_strategy, memory=args.memory_units, options=options
        )


def _checked_seating(args: Any, game: GameSpec) -> Seating:
    seating = Seating.of(args, game)
    if seating.num_players < 0:
        raise UserError(
            f"--num-learning-policies is {seating.num_learners}, but {game.env_id} has {seating.num_agents} agents "
            f"with --policy-sharing {args.policy_sharing}. Give at most that, or all."
        )
    if seating.unfilled and args.fixed_opponent_prob < 1:
        raise UserError(
            f"With fixed seats, no learner trains in the role of {seating.unfilled}, so that seat has "
            "nothing to load. Use --num-learning-policies all, or drop --no-shuffle-seats."
        )
    return seating


def _obstacle_to_watching(args: Any, seating: Seating) -> str:
    """Why a learner cannot train on its opponents' moves, if it cannot."""
    if not seating.num_players or args.fixed_opponent_prob == 1:
        return "no snapshots play"
    if args.opponent_actions == "argmax" and not seating.spec.layout.discrete:
        return "opponents that take their argmax teach only single choices"
    if args.opponent_actions == "argmax" and (args.memory or args.central_critic):
        return "snapshots have memories of their own, and no central critic"
    return "" if args.shuffle_seats else "a learner never has its opponents' seats"
