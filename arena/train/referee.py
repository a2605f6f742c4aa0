"""Rating a run's members, in its own process or in one beside it. Either way, the same games are played."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from arena.games import GameSpec, Host
from arena.games.slot import seeded_globals
from arena.judge.ladder import SHARE, Ladder
from arena.nn.agent import Agent, agent_from_snapshot, load_network_class
from arena.play.players import player_of
from arena.run import Mailbox
from arena.train.outside import Outside

Entrants = dict[str, list[Agent]]


@dataclass
class _Moment:
    """What is read of a run while it is judged."""

    args: Any
    spec: GameSpec
    timesteps: int = 0
    seconds: float = 0.0
    signal: int = 0


def rate_all(outside: Outside, entrants: Entrants, leader: str, timesteps: float, seed: int) -> None:
    """The leader is measured from outside, and only it may become a rung, since only it meets the anchors."""
    outside.measure(player_of(entrants[leader]), timesteps, seed, last=False)
    effort = SHARE * timesteps / len(entrants)
    for name, agents in entrants.items():
        searched = outside.searched if name == leader else None
        if not outside.run.signal:
            outside.ladder.rate(name, agents, effort=effort, searched=searched, promote=name == leader)


def serve(args: Any, spec: GameSpec, mailbox: Mailbox, seed: int) -> None:
    """Answer each request with the ladder's next state, and the outside figures."""
    capacity, opponents = mailbox.next()
    with Host(spec, capacity, 0, args.game_timeout) as host:
        moment: Any = _Moment(args, spec)
        outside = new_outside(moment, host, opponents)
        while True:
            request = mailbox.next()
            moment.timesteps, moment.seconds = request["timesteps"], request["seconds"]
            outside.ladder.load_state_dict(request["ladder"])
            entrants = {
                name: [agent_from_snapshot(snapshot, args.network).to(args.device) for snapshot in snapshots]
                for name, snapshots in request["entrants"].items()
            }
            with seeded_globals(request["seed"]):
                rate_all(outside, entrants, request["leader"], request["budget"], request["seed"])
            mailbox.send((outside.ladder.state_dict(), outside.figures))


def new_outside(run: Any, host: Host, opponents: Sequence[str]) -> Outside:
    ladder = Ladder(host, run.args.seed, load_network_class(run.args.network), run.args.device)
    return Outside(run, ladder, opponents)
