"""From the name of a player to the player."""

import contextlib
import functools
import inspect
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from arena import stops
from arena.common import trust
from arena.common.user_code import anchored, is_user_code, load_object
from arena.errors import UserError, did_you_mean
from arena.games import GameSpec, Host
from arena.games.adapters.plain import Plain
from arena.games.adapters.sources import game_name, make_built_in
from arena.games.stepping.bots import require_worlds
from arena.games.text import listed
from arena.nn.agent import Agent, NetworkClass
from arena.nn.building import agent_from_snapshot
from arena.play.mixtures import Trained
from arena.play.payoffs import Payoffs, stored_mixture
from arena.play.players import BotPlayer, FunctionPlayer, GameBotPlayer, Player, RandomPlayer, player_of
from arena.play.table import Scheduler, Table
from arena_utils import (
    POOL_FOLDER,
    DamagedFile,
    Snapshot,
    SnapshotId,
    keep_snapshot,
    listed_snapshots,
    load_file,
    load_state,
)

NASH = "nash:"
KINDS = "A player is a run, a snapshot, nash:RUN, random, mcts:200, bot, or your own file.py:function."


def is_trained(name: str) -> bool:
    """Whether a name stands for a run, a snapshot or a run's mixture."""
    if name.startswith(NASH):
        return True
    if name in ("random", "bot") or name.startswith(("mcts:", "bot:")):
        return False
    return not is_user_code(name) or (Path(name).exists() and not name.endswith(".py"))


def path_of(name: str | Path) -> Path:
    """Where a trained player's files are."""
    return Path(str(name).removeprefix(NASH)).expanduser()


def anchored_player(name: str) -> str:
    if name.startswith(NASH):
        return NASH + str(path_of(name).resolve())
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
    """A snapshot, or the player that a run stands for. Where seats were fixed, there is one for each policy."""
    path = Path(path).expanduser()
    if not path.exists():
        raise UserError(f"There is no run or snapshot at {path}.{did_you_mean(str(path), ['random', 'bot'])} {KINDS}")
    if not path.is_dir():
        first = load_file(path, "snapshot")
        return [first if file == path else load_file(file, "snapshot") for file in line_up(path, first)]
    state, _ = load_state(path)
    return state["shipped"] or [_newest_readable(path, state, member) for member in state["best"]]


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


def spec_of(name: str | Path) -> GameSpec:
    """The game that a trained player learnt."""
    try:
        return GameSpec.from_dict(load_snapshots(path_of(name))[0]["game"])
    except (KeyError, TypeError):
        raise DamagedFile(f"{name} does not describe its game.") from None


def load_agents(path: str | Path, network: str | NetworkClass | None = None) -> list[Agent]:
    return [agent_from_snapshot(snapshot, network, str(path)) for snapshot in load_snapshots(path)]


def load_trained(
    name: str | Path, network: str | NetworkClass | None = None, spec: GameSpec | None = None, seed: int = 0
) -> Trained:
    """`spec` is the game in which a mixture's table is completed, if it must be; by default the run's own."""
    if not str(name).startswith(NASH):
        return Trained([load_agents(name, network)])
    mixture = nash_mixture(path_of(name), network, spec)
    return Trained([load_agents(path, network) for path in mixture], list(mixture.values()), seed)


def nash_mixture(
    run: Path, network: str | NetworkClass | None = None, spec: GameSpec | None = None
) -> dict[Path, float]:
    """Snapshots' files and their weights, the heaviest first. Games are played for any that the run's table lacks."""
    if not run.is_dir():
        raise UserError(f"{NASH}{run} names no run. A mixture is of a run's pool, so give its folder.")
    state, _ = load_state(run)
    if not (saved := GameSpec.from_dict(state["game"])).competitive:
        raise UserError(f"{NASH}{run} would weigh wins, but {saved.env_id} is not competitive. Give the run itself.")
    ids, stored = listed_snapshots(state["parts"]["pool"]), state["parts"].get("payoffs")
    if len(state["best"]) > 1:  # with fixed seats, each of the first policy's loads its whole line-up
        ids = [snapshot for snapshot in ids if not snapshot.policy]
    ids = [snapshot for snapshot in ids if _is_readable(run / POOL_FOLDER / snapshot.path)]
    if not ids:
        raise DamagedFile(f"{run} has no readable snapshots left.")
    if stored and set(ids) <= set(listed_snapshots(stored)):
        support = stored_mixture(state, ids)
    elif not (support := _completed.get(key := repr((run.resolve(), state["seconds"], ids)), {})):
        support = _completed[key] = _complete_table(run, ids, state["parts"], network, spec or _trusted(run, saved))
    return {run / POOL_FOLDER / one.path: support[one] for one in sorted(support, key=lambda one: -support[one])}


_completed: dict[str, dict[SnapshotId, float]] = {}  # a tool may load one name several times
_say_once = functools.cache(lambda message: print(message, file=sys.stderr))


def _is_readable(path: Path) -> bool:
    try:
        return path.exists() and bool(load_snapshots(path))
    except DamagedFile as damage:
        _say_once(f"{damage} It is left out of the mixture.")
        return False


def _trusted(run: Path, spec: GameSpec) -> GameSpec:
    if is_user_code(spec.env_id) and not trust.is_remembered(spec.env_id, spec.env_kwargs):
        raise UserError(
            f"{run} has no whole payoff table, which takes games of {spec.env_id}, and loading never runs code that "
            "a file names. If you trust it, resume the run with --curriculum nash and a higher limit."
        )
    return spec


def _complete_table(
    run: Path, ids: list[SnapshotId], parts: dict[str, Any], network: str | NetworkClass | None, spec: GameSpec
) -> dict[SnapshotId, float]:
    def load(snapshot: SnapshotId) -> Player:
        return player_of(load_agents(pool / snapshot.path, network))

    pool = run / POOL_FOLDER
    print(f"Playing the {len(ids)} snapshots of {run} against each other, for their mixture.", file=sys.stderr)
    with Host(spec, 256, 0) as host:
        scheduler = Scheduler(host, Table())
        payoffs = Payoffs(scheduler, ids.copy, lambda one: load_file(pool / one.path, "snapshot"), load, lambda: 0)
        if parts.get("payoffs"):
            scheduler.table.load_state_dict(parts["judge.results"])
            payoffs.load_state_dict(parts["payoffs"])
        payoffs.update(passes=3)
    stops.check()
    return payoffs.support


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
        return _bot(name, spec, seed)
    if name.startswith("mcts:"):
        from arena.search.uct import uct_player

        return uct_player(name, spec, seed)
    if not is_trained(name):
        return _function_player(name, spec, seed)
    check_same_game(name, spec_of(name), spec)
    trained = load_trained(name, network, spec, seed)
    return trained.player(lambda agents: player_of([agent.to(device) for agent in agents], sample))


def _bot(name: str, spec: GameSpec, seed: int) -> Player:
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
    return _function_player(name, spec, seed)  # of a user's module named bot


def _function_player(name: str, spec: GameSpec, seed: int) -> Player:
    function = load_object(name)
    if spec.api == Plain.api:
        try:
            inspect.signature(function).bind(None)
        except TypeError:
            raise UserError(f"{name} must take the game alone and return a move, as in: def bot(game).") from None
        require_worlds(name, spec)
        return GameBotPlayer(name, seed)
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
