"""The experiments' readings beside what games say of themselves.

python -m benchmarks.traits open-spiel     every game, seen only through PettingZoo's API, against its get_type()
python -m benchmarks.traits teams          PettingZoo's, MPE's and MAgent2's games, against their docs
"""

import contextlib
import io
from collections import defaultdict
from functools import partial
from typing import Any

import pettingzoo
import tyro

from arena.errors import UserError
from arena.games.adapters.base import Step
from arena.games.adapters.sources import make_adapter
from arena.games.examining.probe import examine
from arena.games.traits import teams_in_words

# By each game's docs: the start of its seats' names, team by team. One team is "", and None is everyone alone.
PAIRS = ["first third", "second fourth"]
TEAMS: dict[str, list[str] | None] = {
    **dict.fromkeys([f"classic/{name}" for name in "chess connect_four go rps tictactoe leduc_holdem".split()]),
    **dict.fromkeys(["classic/texas_holdem", "classic/texas_holdem_no_limit", "magent2/gather"]),
    **dict.fromkeys(["classic/hanabi", "sisl/multiwalker", "sisl/pursuit", "atari/entombed_cooperative"], [""]),
    **{f"butterfly/{name}": [""] for name in "cooperative_pong knights_archers_zombies pistonball".split()},
    **{f"mpe/simple{name}": [""] for name in ["", *"_reference _speaker_listener _spread _formation _line".split()]},
    **{f"mpe/simple_{name}": ["adversary", "agent"] for name in "adversary push tag".split()},
    "mpe/collect_treasure": [""],
    "mpe/simple_crypto": ["eve", "bob alice"],
    "mpe/simple_world_comm": ["leadadversary adversary", "agent"],
    **{f"magent2/{name}": ["red", "blue"] for name in "battle battlefield combined_arms".split()},
    "magent2/adversarial_pursuit": ["predator", "prey"],
    "magent2/tiger_deer": ["deer", "tiger"],
    **{f"atari/{name}": PAIRS for name in "foozpong quadrapong volleyball_pong".split()},
    **dict.fromkeys(
        f"atari/{name}"
        for name in """basketball_pong boxing combat_plane combat_tank double_dunk entombed_competitive flag_capture
        ice_hockey joust mario_bros maze_craze othello pong space_invaders space_war surround tennis video_checkers
        warlords wizard_of_wor""".split()
    ),
}


class Disguise:
    """An OpenSpiel game that declares nothing."""

    metadata: dict[str, Any] = {}

    def __init__(self, env_id: str) -> None:
        self.inner = make_adapter(env_id, {})
        self.possible_agents = self.inner.seats

    def observation_space(self, agent: str) -> Any:
        return self.inner.observation_spaces[0]

    def action_space(self, agent: str) -> Any:
        return self.inner.action_spaces[0]

    def take(self, step: Step) -> None:
        names = self.possible_agents
        self.seen = {names[seat]: observation for seat, (observation, _) in step.views.items()}
        self.infos: dict[str, Any] = {agent: {} for agent in names} | {
            names[n]: {"action_mask": x[1]} for n, x in step.views.items()
        }
        self.rewards = {agent: step.rewards.get(seat, 0.0) for seat, agent in enumerate(names)}
        self.terminations, self.truncations = dict.fromkeys(names, not step.views), dict.fromkeys(names, False)


class InTurn(Disguise, pettingzoo.AECEnv):  # type: ignore[misc]
    def reset(self, seed: Any = None, options: Any = None) -> None:
        self.agents, self._cumulative_rewards = list(self.possible_agents), dict.fromkeys(self.possible_agents, 0.0)
        self.take(self.inner.reset(seed))
        self.agent_selection = next(iter(self.seen))

    def observe(self, agent: str) -> Any:
        return self.seen[agent]

    def step(self, action: Any) -> None:
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        self._cumulative_rewards[self.agent_selection] = 0
        self.take(self.inner.step({self.possible_agents.index(self.agent_selection): action}))
        self._accumulate_rewards()
        self.agent_selection = next(iter(self.seen), self.agents[0])


class AtOnce(Disguise, pettingzoo.ParallelEnv):  # type: ignore[misc]
    def reset(self, seed: Any = None, options: Any = None) -> Any:
        self.take(self.inner.reset(seed))
        self.agents = list(self.seen)
        return self.seen, self.infos

    def step(self, actions: dict[str, Any]) -> Any:
        self.take(self.inner.step({self.possible_agents.index(agent): action for agent, action in actions.items()}))
        self.agents = list(self.seen)
        return self.seen, self.rewards, self.terminations, self.truncations, self.infos


def disagreements(name: str) -> list[str]:
    """How the experiments' readings on a disguised game differ from its own. Raises UserError if it is refused."""
    env_id = f"openspiel/{name}"
    own = examine(env_id, {}).spec
    kind = make_adapter(env_id, {}).env.get_type()
    found = examine(partial(InTurn if own.turn_based else AtOnce, env_id), {}).spec
    wrong = []
    if found.chance != own.chance:
        wrong.append("chance found" if found.chance else "chance missed")
    if found.perfect_information and not own.perfect_information:
        wrong.append("HIDDEN CALLED PERFECT")
    if own.perfect_information and not found.perfect_information:
        cause = "simultaneous" if not own.turn_based else "has chance" if found.chance else "moves unseen"
        wrong.append(f"perfect called hidden ({cause})")
    if kind.utility.name != "GENERAL_SUM" and found.competitive != own.competitive:
        wrong.append("called competitive" if found.competitive else "called cooperative")
    return wrong


def open_spiel(names: tuple[str, ...] = (), /) -> None:
    import open_spiel.python.games  # noqa: F401 (which registers them)
    import pyspiel

    results = defaultdict(list)
    for name in names or sorted(kind.short_name for kind in pyspiel.registered_games() if kind.default_loadable):
        try:
            with contextlib.redirect_stderr(io.StringIO()):
                readings = disagreements(name) or ["agree"]
        except UserError:
            readings = ["not accepted"]
        print(name, *readings, flush=True)
        for reading in readings:
            results[reading].append(name)
    for reading, games in results.items():
        print(f"\n{reading}: {len(games)}\n  {' '.join(games)}")


def teams(env_ids: tuple[str, ...] = (), /) -> None:
    right = 0
    for env_id in env_ids or TEAMS:
        with contextlib.redirect_stderr(io.StringIO()):
            spec = examine(env_id, {}).spec
        expected = list(range(spec.num_seats))
        if starts := TEAMS[env_id]:
            expected = [[seat.startswith(tuple(x.split(" "))) for x in starts].index(True) for seat in spec.seats]
        right += spec.teams == expected
        print(
            "ok   " if spec.teams == expected else "WRONG", env_id, teams_in_words(spec), f"({spec.evidence['teams']})"
        )
    print(f"{right} of {len(env_ids or TEAMS)} agree with their docs.")


if __name__ == "__main__":
    tyro.extras.subcommand_cli_from_dict({"open-spiel": open_spiel, "teams": teams})
