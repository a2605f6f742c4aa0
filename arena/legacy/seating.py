"""`Seating` as version 0.1 had it, reading and naming the PPO scripts' flags."""

from typing import Any

import numpy as np

from arena.errors import UserError
from arena.games import GameSpec
from arena.games.traits import teams_in_words
from arena.train import seating


class Seating(seating.Seating):
    @classmethod
    def from_args(cls, args: Any, spec: GameSpec) -> "Seating":
        places = {"none": range(spec.num_seats), "team": spec.teams, "all": [0] * spec.num_seats}[args.policy_sharing]
        agents = max(places) + 1
        learners = agents if args.num_learning_policies == "all" else args.num_learning_policies
        if learners > agents:
            raise UserError(
                f"--num-learning-policies is {learners}, but {spec.env_id} has {agents} agent{'s' * (agents > 1)} with "
                f"--policy-sharing {args.policy_sharing}. Give at most {agents}, or all."
            )
        made = cls(spec, np.array(places), learners, args.shuffle_seats)
        for place in range(learners, agents):
            if not made.policies_for(place) and args.fixed_opponent_prob < 1:
                raise UserError(
                    f"With fixed seats, no learner trains in the role of {made.names(place)}, so that seat has "
                    "nothing to load. Use --num-learning-policies all, or drop --no-shuffle-seats."
                )
        return made

    def explain(self) -> list[str]:
        better = "team" if any(self.spec.teams) else "all"
        hint = f"Hint: a learner's partners are frozen snapshots. --policy-sharing {better} trains them together."
        kind = "competitive" if self.spec.competitive else "not competitive: members are ranked by return"
        lines = [f"Teams: {teams_in_words(self.spec)} ({kind}).", *super().explain()]
        return [*lines, hint] if self.has_frozen_partners else lines
