"""From a command line to checked, complete settings. Nothing is created until they are."""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from arena.common.config import packed, parse_flags, problems_in, read_settings, settings_of, unpacked
from arena.common.settings import UNUSED, check_ranges, fill, flag, unused_notices
from arena.common.siblings import Siblings
from arena.common.user_code import anchored
from arena.errors import UserError, import_extra
from arena.games import GameSpec, traits
from arena.games.probe import STEP_SECONDS, Examination, examine
from arena.games.sources import with_factory
from arena.nn.agent import Agent, Design, try_network
from arena.play.loading import load_snapshots
from arena.run import automatic, cores, machine, ranks, room
from arena.run.args import without_effect
from arena.run.resume import Sources, gather_settings
from arena.run.script import Script
from arena_utils import Snapshot

ANSWER = "Verdicts: "


@dataclass
class Setup:
    script: str
    args: Any
    spec: GameSpec
    given: set[str]  # the settings that the user chose
    unused: list[str]
    state: dict[str, Any] | None = None  # to resume from, on the leading rank
    initial: list[Snapshot] = field(default_factory=list)  # from --init-from
    script_file: str | None = None
    notices: list[str] = field(default_factory=list)  # said when the run begins
    changed: set[str] = field(default_factory=set)  # the settings that differ from those of the run that is resumed

    def apply_init_from(self, agent: Agent) -> None:
        """Load those weights, if there are any: with fixed seats, the ones that trained in this agent's."""
        if self.initial:
            fitting = [snapshot for snapshot in self.initial if snapshot["design"]["seats"] == agent.design.seats]
            agent.start_from((fitting or self.initial)[0]["weights"])


def configure(script: Script, argv: Sequence[str] | None, help_text: str | None) -> Setup:
    if Siblings.own:
        return _follow(script, Siblings.own)
    from_command_line = argv is None and script.is_the_program
    argv = sys.argv[1:] if argv is None else argv
    if list(argv) == ["--check-settings"]:
        _check_for_a_sweep(script)
    flags = parse_flags(script.settings, argv, help_text)
    ranks.join()
    state = None
    try:
        chosen: Any = None
        if ranks.leads():  # other ranks may not see the files
            chosen, state = gather_settings(script, flags)
    except UserError as error:
        chosen = error
    if isinstance(chosen := ranks.share(chosen), UserError):
        raise chosen
    setup = _resolve(script, chosen, from_command_line)
    if script.members and setup.args.num_processes > 1:
        _lead(script, setup)
    setup.state = state
    return setup


def _lead(script: Script, setup: Setup) -> None:
    """Start the other processes, and give them what this one has worked out."""
    assert script.file and script.members
    count = setup.args.num_processes
    apart = not script.shares_members or script.members(setup.args) % count == 0
    siblings = Siblings.start(count, str(Path(script.file).resolve()), script.settings.__module__)
    work = "each trains other members" if apart else "they share the games and average their gradients"
    setup.notices.append(f"Training in {count} processes: {work}. [--num-processes]")
    try:
        ranks._join_siblings(siblings, apart)
        ranks.share((replace(setup, args=vars(setup.args)), STEP_SECONDS))
        ranks.collect("ready")
    except BaseException as error:
        ranks._part_from_siblings(error)
        raise


def _follow(script: Script, siblings: Siblings) -> Setup:
    ranks._join_siblings(siblings, False)
    nothing: Any = None
    setup, step_seconds = ranks.share(nothing)
    STEP_SECONDS.update(step_seconds)
    ranks.collect("ready")
    args = script.settings()
    vars(args).update(setup.args)
    return replace(setup, args=args)


def _resolve(script: Script, sources: Sources, from_command_line: bool = False) -> Setup:
    args, saved_game = script.settings(**(sources.earlier | sources.chosen)), sources.game
    check_ranges(args)
    if args.max_snapshots == 1:
        raise UserError("--max-snapshots is 1, but the first and newest are always kept. Give 2 or more, or 0 for all.")
    anchors = {"env_id": anchored(with_factory(args.env_id)), "network": args.network and anchored(args.network)}
    vars(args).update(anchors)
    if args.track:
        import_extra("wandb", "wandb", "--track")
    spec, findings = _examine(args, GameSpec.from_dict(saved_game) if saved_game else None)
    settings, given, followed = automatic.merge(script, spec, sources)
    args = script.settings(**(settings | anchors))

    initial = []
    if args.init_from and not saved_game:
        args.init_from = str(Path(args.init_from).resolve())
        initial = ranks.share(load_snapshots(args.init_from) if ranks.leads() else [])
        for name in {"width", "depth"} - given:
            setattr(args, name, initial[0]["design"][name])
        spec = spec.encoded_like(GameSpec.from_dict(initial[0]["game"]))
    if args.device != "auto":  # a recipe may follow it
        args.device = machine.choose_device(args.device, 0)
    unused = script.complete(args, spec, set(settings))
    unused |= without_effect(args, spec) if script.file else {}
    setup = Setup(script.name, args, spec, given, list(unused), initial=initial, script_file=script.recorded_file)
    setup.notices += [*traits.explain(spec), *(f"Check the game: {finding}" for finding in findings)]
    setup.notices += unused_notices(unused, set(sources.chosen) if args.resume else given)
    if followed:
        setup.notices.append(f"Chosen again: {', '.join(f'{name}={value}' for name, value in followed.items())}")
    if args.resume:
        setup.changed = {name for name, value in sources.earlier.items() if vars(args)[name] != value} - set(unused)

    design = script.design(args) if script.design else Design(args.width, args.depth, args.network)
    room.check_design(spec, design)
    agent = try_network(spec, design)
    if design.memory and (spec.mirrored or spec.symmetries):
        setup.notices.append("The game's symmetries are not used, since a memory cannot be turned with the board.")
    for snapshot in initial:
        _check_start(snapshot, agent, args.init_from)
    weights = sum(weight.numel() for weight in agent.parameters())
    args.device = machine.choose_device(args.device, weights)
    if script.file:
        args.precision = machine.choose_precision(args, spec, design)
        if args.precision == "bfloat16" and not machine.has_bfloat16(args.device):
            setup.notices.append(f"This {args.device} only emulates bfloat16, so --precision float32 is far faster.")
        cores.share_out(script, args, spec, from_command_line)
    else:
        _refuse_newer_flags(script, args)
        fill(args, {"num_threads": machine.choose_threads(spec)})
    room.check_memory(args, spec, weights, agent.memory_size)
    if args.num_envs < ranks.size():
        raise UserError(f"--num-envs is {args.num_envs}, fewer than the {ranks.size()} ranks that share the games.")
    return setup


def _refuse_newer_flags(script: Script, args: Any) -> None:
    """A copy of a script of version 0.1 does not use these, unless it has its own flags of the same names."""
    own, common = script.settings.__annotations__, script.settings()
    for name in sorted({"num_processes", "precision"} - set(own)):
        if getattr(args, name) not in (getattr(common, name), 1, "float32"):
            raise UserError(f"{flag(name)} needs a copy of a newer {script.copy_of}.py. Drop it.")


_examined: dict[str, Examination] = {}  # a sweep asks about one game for each of its points


def _examine(args: Any, saved: GameSpec | None) -> tuple[GameSpec, list[str]]:
    """The game's description, and what its author should check. A resumed run keeps the one that it was saved with."""
    # Declaring a trait skips its experiment, and it does not matter what an older run is declared to be.
    flags = {} if saved else traits.overrides_in(args)
    kept = {"chance": True, "copyable": False, "symmetric": False} | traits.traits_of(saved) if saved else {}
    asked = args.env_id, args.env_kwargs, args.game_timeout, flags, kept
    if repr(asked) not in _examined:
        _examined[repr(asked)] = examine(*asked)
    spec, findings = _examined[repr(asked)].spec, _examined[repr(asked)].findings
    if not saved:
        return spec, findings
    if difference := spec.encoded_like(saved).difference(saved):
        raise UserError(f"{args.env_id} has changed since this run began: now {difference}. Start a new run.")
    how_it_is_read = ("env_id", "api", "mask_source", "needs_mask", "global_random", "old_selector")
    return replace(saved, **{name: getattr(spec, name) for name in how_it_is_read}), []


def _check_start(snapshot: Snapshot, agent: Agent, name: str) -> None:
    theirs = GameSpec.from_dict(snapshot["game"])
    if difference := theirs.difference(agent.spec):
        games = f"{theirs.env_id}, which is not like {agent.spec.env_id}"
        raise UserError(f"--init-from {name} was trained on {games}: there, {difference}.")
    for key, words in {"memory": "units of memory", "options": "options"}.items():
        if (found := snapshot["design"].get(key, 0)) != (own := getattr(agent.design, key)):
            raise UserError(f"--init-from {name} has {found} {words}, and this run has {own}. Make them the same.")
    try:
        agent.start_from(snapshot["weights"])
    except RuntimeError:
        design = snapshot["design"]
        keys = ["network"] if design["network"] else ["width", "depth"]
        cure = " ".join(f"{flag(key)} {design[key]}" for key in keys)
        raise UserError(f"--init-from {name} has another network than this run. It was trained with {cure}.") from None


def _check_for_a_sweep(script: Script) -> None:
    """Answer a JSON list of settings on standard input with the verdict on each, and exit."""
    points = [unpacked(point) for point in json.load(sys.stdin)]
    verdicts = [_verdict(script, point, timed=len(points) == 1) for point in points]
    print(f"\n{ANSWER}{json.dumps(verdicts)}", flush=True)  # marked, since a game may print too, and later
    sys.exit(0)


def _verdict(script: Script, point: dict[str, Any], timed: bool) -> dict[str, Any]:
    """Each problem is listed under its setting, or under "" if it concerns the whole."""
    problems = problems_in(script.settings, point)
    try:
        settings = read_settings(script.settings, {key: value for key, value in point.items() if key not in problems})
        setup = _resolve(script, Sources(settings))
    except UserError as error:
        problems[""] = str(error)
    if problems:
        return {"error": next(iter(problems.values())), "problems": problems, "known": list(vars(script.settings()))}
    verdict: dict[str, Any] = {
        "given": packed(settings),
        "resolved": packed(settings_of(setup.args)),
        "unused": setup.unused,
    }
    verdict["notices"] = [notice for notice in setup.notices if notice.startswith(UNUSED)]
    return verdict | ({"row_seconds": machine.time_network(setup.spec, setup.args)} if timed else {})
