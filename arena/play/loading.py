"""From the name of a player to the player."""

import contextlib
import inspect
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from arena.common.user_code import anchored, is_user_code, load_object
from arena.errors import UserError, did_you_mean
from arena.games import GameSpec
from arena.games.adapters.sources import game_name, make_built_in
from arena.games.text import listed
from arena.nn.agent import Agent, NetworkClass
from arena.nn.building import agent_from_snapshot
from arena.play.players import BotPlayer, FunctionPlayer, Player, RandomPlayer, player_of
from arena_utils import POOL_FOLDER, DamagedFile, Snapshot, keep_snapshot, listed_snapshots, load_file, load_state

KINDS = "A player is a run, a snapshot, random, mcts:200, bot, or your own file.py:function."


def is_trained(name: str) -> bool:
    """Whether a name stands for a run or snapshot."""
    if name in ("random", "bot") or name.startswith(("mcts:", "bot:")):
        return False
    return not is_user_code(name) or (Path(name).exists() and not name.endswith(".py"))


def anchored_player(name: str) -> str:
    if name.startswith("bot:"):
        return name
    return str(Path(name).resolve()) if is_trained(name) else anchored(name)


def checked_players(names: Iterable[str], spec: GameSpec, network: str | None) -> tuple[str, ...]:
    """The names as they read from any folder, once each has been seen to load and to play this game."""
    players = tuple(map(anchored_player, names))
    for name in players:
        load_player(name, spec, network)
    return players


def load_snapshots(path: str | Path) -> list[Snapshot]:
    """A snapshot, or the newest of a run's best-rated member. Where seats were fixed, there is one for each policy."""
    path = Path(path)
    if not path.exists():
        raise UserError(f"There is no run or snapshot at {path}.{did_you_mean(str(path), ['random', 'bot'])} {KINDS}")
    if not path.is_dir():
        first = load_file(path, "snapshot")
        return [first if file == path else load_file(file, "snapshot") for file in line_up(path, first)]
    state, _ = load_state(path)
    return [_newest_readable(path, state, member) for member in state["best"]]


def line_up(path: Path, snapshot: Snapshot) -> list[Path]:
    """The files that play together. In a pool with fixed seats, those are each policy's from about the same time."""
    has_own_seats = isinstance(design := snapshot.get("design"), dict) and design.get("seats")
    if not (has_own_seats and path.absolute().match(f"{POOL_FOLDER}/policy_*/member_*/iteration_*.pt")):
        return [path]

    def number(file: Path) -> int:
        return int(re.sub(r"\D", "", file.stem) or 0)

    member = path.absolute().parent
    policies = sorted(member.parents[1].glob("policy_*"), key=number)
    histories = [sorted((policy / member.name).glob("iteration_*.pt")) for policy in policies]
    return [
        path if history[0].parent == member else min(history, key=lambda file: abs(number(file) - number(path)))
        for history in histories
        if history
    ]


def keep_player(path: Path) -> None:
    """Its name has been shown, so thinning must leave all that it loads."""
    with contextlib.suppress(DamagedFile):
        for file in line_up(path, load_file(path, "snapshot")):
            keep_snapshot(file.absolute())


def load_agents(path: str | Path, network: str | NetworkClass | None = None) -> list[Agent]:
    return [agent_from_snapshot(snapshot, network, str(path)) for snapshot in load_snapshots(path)]


def load_members(run: Path, network: str | None = None) -> dict[str, tuple[list[Agent], bool]]:
    """The newest weights of each of a run's members, and whether it is the best-rated."""
    state, _ = load_state(run)
    members = {}
    for entrant in state["members"]:
        agents = [agent_from_snapshot(_newest_readable(run, state, member), network, str(run)) for member in entrant]
        name = f"policy_{entrant[0][0]}/" * (len(entrant) == 1) + f"member_{entrant[0][1]}"
        members[name] = agents, entrant == state["best"]
    return members


def check_same_game(name: str, theirs: GameSpec, spec: GameSpec) -> None:
    """Refuse a player of another game. A user's own game may go by any name, so only its spaces count."""
    named_alike = len({game_name(game.env_id).removeprefix("openspiel_") for game in (theirs, spec)}) == 1
    unnamed = is_user_code(theirs.env_id) or is_user_code(spec.env_id)
    if (difference := theirs.difference(spec)) or not (named_alike or unnamed):
        games = [f"{game.env_id} {game.env_kwargs or ''}".strip() for game in (theirs, spec)]
        cause = f": there, {difference}" if difference else ""
        raise UserError(f"{name} plays {games[0]}, a different game from {games[1]}{cause}. Give players of one game.")


def caveats(name: str, agents: Sequence[Agent], spec: GameSpec) -> list[str]:
    """How what a player learnt differs from what it is now asked to play."""
    lines = [f"{name} was trained with {other}." for other in [agents[0].spec.other_rules(spec)] if other]
    trained = {seat for agent in agents for seat in agent.design.seats or range(spec.num_seats)}
    if strange := [seat for number, seat in enumerate(spec.seats) if number not in trained]:
        lines.append(f"{name} never trained in the seats of {listed(strange)}, and will play them too.")
    return lines


def load_player(
    name: str, spec: GameSpec, network: str | None = None, *, seed: int = 0, sample: bool = False, device: str = "cpu"
) -> Player:
    if name == "random":
        return RandomPlayer(seed)
    if name == "bot" or name.startswith("bot:"):
        return _bot(name, spec)
    if name.startswith("mcts:"):
        from arena.search.uct import uct_player

        return uct_player(name, spec, seed)
    if not is_trained(name):
        return _function_player(name)
    agents = load_agents(name, network)
    check_same_game(name, agents[0].spec, spec)
    return player_of([agent.to(device) for agent in agents], sample)


def _bot(name: str, spec: GameSpec) -> Player:
    bots = {}
    if spec.compiled:
        game = make_built_in(spec.env_id, spec.env_kwargs)
        bots = {f"bot:{own}": bot for own, bot in game.bots.items()} | ({"bot": game.bot} if game.bot else {})
    if name in bots:
        return BotPlayer(bots[name])
    if bots:
        raise UserError(f"{spec.env_id} has no {name}. Its scripted players are {', '.join(bots)}.")
    if name == "bot":
        raise UserError(f"{spec.env_id} has no built-in bot. {KINDS}")
    return _function_player(name)  # of a user's module named bot


def _function_player(name: str) -> Player:
    function = load_object(name)
    for arity in (3, 2, 1):
        try:
            inspect.signature(function).bind(*range(arity))
            return FunctionPlayer(name, function, arity)
        except TypeError:
            continue
    raise UserError(f"{name} must be a function of (observation, agent, action_mask) that returns an action.")


def _newest_readable(run: Path, state: dict[str, Any], member: tuple[int, int]) -> Snapshot:
    history = [found for found in listed_snapshots(state["parts"]["pool"]) if found[:2] == tuple(member)]
    for snapshot_id in reversed(history):
        try:
            return load_file(run / POOL_FOLDER / snapshot_id.path, "snapshot")
        except DamagedFile as damage:
            print(f"{damage} Trying the snapshot before it.")
    raise DamagedFile(f"{run} has no readable snapshot of policy_{member[0]}/member_{member[1]}.")
