"""The flags of the scripts that train a population against its pool."""

from typing import Any

import torch

from arena.checks import defaults
from arena.checks.base import CheckedScript
from arena.common.settings import flag
from arena.errors import UserError
from arena.games import GameSpec, all_observations, find_global_state
from arena.judge.sparring import obstacle_to_sparring
from arena.nn import Design
from arena.play import checked_players
from arena.run import ranks
from arena.run.room import require_room
from arena.train import Seating
from arena.train.extras import EXTRAS
from arena.train.tactics import obstacle_to_proofs

OF_THE_POOL = "selfplay_recent_prob", "sparring_prob", "curriculum", "pfsp_power"
OF_OPPONENTS = *OF_THE_POOL, "opponent_actions", "num_opponents", "fixed_opponents", "fixed_opponent_prob"


class SelfPlayScript(CheckedScript):
    may_remember = True
    counts_timesteps = True  # or a minibatch counts a learner's own decisions

    def complete(self, args: Any, game: GameSpec) -> dict[str, str]:
        defaults.follow_given_flags(args)
        chosen = self.choose(args, game)
        shares = args.num_processes and self.shares_members and self.members(args) % args.num_processes
        chosen["num_envs"] = max(chosen["num_envs"], args.num_processes if shares else ranks.size())
        fewest = 2 if self.counts_timesteps else 4 * ranks.size()
        decisions = defaults.fill_rollout(args, game, chosen, fewest, self.counts_timesteps)

        seating = _checked_seating(args, game)
        if decisions < fewest * args.num_minibatches:
            several = args.num_minibatches > 1
            raise UserError(
                f"A rollout gives a learner about {decisions} decisions, too few for "
                f"{f'{args.num_minibatches} minibatches' if several else 'an update'}, which would take "
                f"{fewest * args.num_minibatches}. Raise --num-envs or --num-steps"
                f"{', or lower --num-minibatches' * several}."
            )
        args.fixed_opponents = checked_players(args.fixed_opponents, game, args.network)
        if args.fixed_opponent_prob and not args.fixed_opponents:
            raise UserError(
                "--fixed-opponent-prob needs --fixed-opponents: a snapshot, a run, random, bot or a function."
            )
        unused = self.settle(args, seating, decisions)
        if args.fixed_opponent_prob == 1:
            unused |= dict.fromkeys(OF_THE_POOL, "no snapshots play")
        if not seating.num_players:
            unused |= dict.fromkeys(OF_OPPONENTS, "every agent learns and there are no players")
        if obstacle := obstacle_to_sparring(game):
            unused["sparring_prob"] = obstacle
        if "sparring_prob" in unused.keys() & vars(args):
            args.sparring_prob = 0.0
        return {name: why for name, why in unused.items() if name in vars(args)}

    def settle(self, args: Any, seating: Seating, decisions: int) -> dict[str, str]:
        """Refuse or switch off what cannot work with so many `decisions` a rollout. Returns what has no effect."""
        raise NotImplementedError

    def scheme(self, args: Any, game: GameSpec) -> list[str]:
        seating = Seating.of(args, game)
        line = f"Scheme: {seating.explain()}" + f", with {args.size_population} members" * (args.size_population > 1)
        if seating.num_players and args.fixed_opponent_prob < 1:
            samples = args.opponent_actions == "sample"
            line += f"; opponents are snapshots that {'sample' if samples else 'take their likeliest move (argmax)'}"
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

    def settle(self, args: Any, seating: Seating, decisions: int) -> dict[str, str]:
        game = seating.spec
        unused: dict[str, str] = {}
        for extra in EXTRAS:
            unused |= extra.settle(args, game, self.members(args))
        if args.central_critic:
            inputs = 3 * decisions * find_global_state(game).bytes
            require_room(inputs, "--central-critic's inputs (--num-envs, --num-steps)")
        if args.curriculum != "uniform" and seating.num_players and not game.competitive:
            raise UserError(
                f"--curriculum weighs wins, but {game.env_id} is not competitive. Drop it, or see --competitive."
            )
        if args.curriculum == "nash" and seating.num_players and seating.num_learners > 1 and not seating.shuffled:
            raise UserError("--curriculum nash needs snapshots that can take any seat. Drop --no-shuffle-seats.")

        if args.optimizer == "adam":
            unused["weight_decay"] = "only Muon's matrices decay"
        if obstacle := obstacle_to_proofs(game):
            args.proof_nodes, unused["proof_nodes"] = 0, obstacle
        if not args.proof_nodes:
            unused["proof_coef"] = obstacle or "--proof-nodes is 0"
        if obstacle := obstacle_to_watching(args, seating):
            args.learn_from_opponents, unused["learn_from_opponents"] = False, obstacle
        return unused | ({} if args.curriculum == "pfsp" else {"pfsp_power": "--curriculum is not pfsp"})

    def design(self, args: Any) -> Design:
        memory = args.memory_units if args.memory else 0
        return Design(args.width, args.depth, args.network, args.hidden_information, memory=memory)

    def members(self, args: Any) -> int:
        return args.size_population

    def scheme(self, args: Any, game: GameSpec) -> list[str]:
        lines, fits = super().scheme(args, game), not (obstacle_to_fixed_shapes(game) or args.memory)
        if fits and self.name == "ppo_selfplay" and torch.cuda.is_available():
            lines.append("This machine has a GPU, and ppo_gpu.py is written to train this game faster on one.")
        return lines


class PBTScript(PPOScript):
    original, shares_members = "ppo_pbt", False

    def complete(self, args: Any, game: GameSpec) -> dict[str, str]:
        unused, exploiters = super().complete(args, game), self.members(args) - args.size_population
        seating = Seating.of(args, game)
        meets_players = seating.num_learners == 1 and seating.num_players and seating.shuffled
        if exploiters and not (game.competitive and meets_players):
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

    def settle(self, args: Any, seating: Seating, decisions: int) -> dict[str, str]:
        if args.agent == "opre":
            waiting = decisions * seating.num_learners * args.num_actors * (args.queue_size + 1)
            inputs = waiting * all_observations(seating.spec).bytes
            require_room(inputs, "the co-players' observations (--num-envs, --num-steps)")
            args.central_critic, unused = False, {"central_critic": "opre has a critic of its own"}
        else:
            unused = dict.fromkeys(["num_options", "kl_coef", "option_coef"], "the agent is not opre")
        samples = args.opponent_actions == "sample"
        if obstacle := obstacle_to_watching(args, seating) if samples else "players take their argmax":
            args.learn_from_opponents, unused["learn_from_opponents"] = False, obstacle
        return unused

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


def obstacle_to_fixed_shapes(game: GameSpec) -> str:
    """Why ppo_gpu.py cannot train on a game, if it cannot."""
    return "its rules are not compiled" if not game.compiled else "" if game.turn_based else "its seats move at once"


def obstacle_to_watching(args: Any, seating: Seating) -> str:
    """Why a learner cannot train on its opponents' moves, if it cannot."""
    if not seating.num_players or args.fixed_opponent_prob == 1:
        return "no snapshots play"
    if args.opponent_actions == "argmax" and not seating.spec.layout.discrete:
        return "opponents that take their argmax teach only single choices"
    if args.opponent_actions == "argmax" and (args.memory or args.central_critic):
        return "snapshots have memories of their own, and no central critic"
    return "" if args.shuffle_seats else "a learner never has its opponents' seats"
