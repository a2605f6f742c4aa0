"""From the settings that were given to checked, complete ones. Nothing is created until they are."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from arena.common.config import command_line, to_flags
from arena.common.processes import HOME
from arena.common.settings import flag, unused_notices
from arena.common.user_code import anchored
from arena.errors import UserError
from arena.games import GameSpec, traits
from arena.games.adapters.sources import with_factory
from arena.games.examining.probe import Examination, examine, with_forgetting
from arena.games.logs.files import files_in, is_a_log
from arena.nn.agent import Agent, Design
from arena.nn.building import agent_from_snapshot, try_network
from arena.nn.resizing import carry_over, differ_in_size
from arena.play.loading import NASH, is_trained, load_snapshots, path_of
from arena.play.matches import own_random_streams
from arena.run import automatic, cores, machine, ranks, room
from arena.run.args import without_effect
from arena.run.logger import require_wandb_key
from arena.run.resume import Sources, holds_a_run
from arena.run.script import Script
from arena_utils import Snapshot


@dataclass
class Setup:
    script: str
    script_file: str
    args: Any
    spec: GameSpec
    design: Design
    given: set[str]  # the settings that the user chose
    unused: list[str]
    initial: list[Snapshot]  # from --init-from
    shares_members: bool  # as its `Script` says
    state: dict[str, Any] | None = None  # to resume from, on the leading rank
    notices: list[str] = field(default_factory=list)  # said when the run begins
    rates_aside: bool = False  # a process of its own rates the members
    never_waits: bool = False  # as its `Script` says
    edited: bool = False  # the game's source or description is not what the resumed run last played
    corrected: bool = False  # an audit has changed that description, so saved weights may fit only in part
    changed: set[str] = field(default_factory=set)  # the settings that differ from those of the run that is resumed


def resolve(script: Script, sources: Sources, from_command_line: bool = False) -> Setup:
    args, saved_game = script.settings(**(sources.earlier | sources.chosen)), sources.corrected or sources.game
    if args.max_snapshots == 1:
        raise UserError("--max-snapshots is 1, but the first and newest are always kept. Give 2 or more, or 0 for all.")
    anchors = {"env_id": anchored(with_factory(args.env_id)), "network": args.network and anchored(args.network)}
    vars(args).update(anchors)
    if args.track and ranks.leads():
        require_wandb_key()
    found = _examine(script, args, GameSpec.from_dict(saved_game) if saved_game else None)
    spec, corrections = found.spec, []
    if sources.game and sources.corrected:
        guessed = GameSpec.from_dict(sources.game)
        sources = replace(sources, earlier=automatic.follow_the_game(script, guessed, spec, sources))
        corrections = traits.corrections_in_words(guessed, spec)
    settings, given, followed = automatic.merge(script, spec, sources)
    args = script.settings(**(settings | anchors))

    initial = []
    if args.init_from and not saved_game:
        _require_weights(args)
        args.init_from = str(Path(args.init_from).resolve())
        initial = ranks.share(load_snapshots(args.init_from) if ranks.leads() else [])
        script.inherit(args, initial, given)
        theirs = GameSpec.from_dict(initial[0]["game"])
        is_alike = spec.env_id == theirs.env_id and not (theirs.other_rules(spec) or traits.overrides_in(args))
        if theirs.corrected and is_alike:  # or the same wrong guess would be made again
            found = _examine(script, args, theirs)
        spec = found.spec.encoded_like(theirs)
        if differ_in_size(spec, theirs) and not args.network:
            arrays = {
                name: theirs.axes["arrays"][name] | {"start": own["start"]} for name, own in spec.axes["arrays"].items()
            }
            spec = replace(spec, axes=spec.axes | {"arrays": arrays})  # so that numbers are scaled as they were
            initial = [_resized(initial[0], spec)]
            corrections.append(
                f"--init-from had {theirs.num_seats} seats. What it learnt is carried over, axis by axis."
            )
    if args.device != "auto":  # a recipe may follow it
        args.device = machine.choose_device(args.device, 0)
    unused = script.complete(args, spec)
    design = script.design(args)
    unused |= without_effect(args, spec, design)
    setup = Setup(
        script.name, script.recorded_file, args, spec, design, given, list(unused), initial, script.shares_members
    )
    setup.edited = setup.corrected = bool(sources.corrected)
    setup.notices += corrections
    setup.notices += [traits.in_a_line(spec), *script.scheme(args, spec)]
    setup.notices += [f"Unsure. {line}" for line in traits.explain(spec, only=() if saved_game else found.doubts)]
    setup.notices += [f"Check the game: {finding}" for finding in found.findings]
    setup.notices += unused_notices(unused, set(sources.chosen) if args.resume else given)
    if any(found_now and not spec.extra_inputs[name] for name, found_now in found.spec.extra_inputs.items()):
        setup.notices.append("The network of --init-from is kept, though a new one would read this game otherwise.")
    outsiders = filter(is_trained, [*getattr(args, "fixed_opponents", ()), *getattr(args, "opponents", ())])
    for name, snapshots in [(args.init_from, initial), *((name, load_snapshots(path_of(name))) for name in outsiders)]:
        if snapshots and (other := GameSpec.from_dict(snapshots[0]["game"]).other_rules(spec)):
            setup.notices.append(f"{name} was trained with {other}.")
    if saved_game and GameSpec.from_dict(saved_game).other_rules(spec):
        setup.edited = True
        setup.notices.append(
            f"{args.env_id} has been edited since this run last trained. The ratings start afresh, and the curves "
            "before this point are of the old rules."
        )
    if followed:
        setup.notices.append(f"Chosen again: {', '.join(f'{name}={value}' for name, value in followed.items())}")
    if args.resume:
        setup.changed = {name for name, value in sources.earlier.items() if vars(args)[name] != value} - set(unused)
    _fit_to_machine(script, setup, from_command_line)
    return setup


def _fit_to_machine(script: Script, setup: Setup, from_command_line: bool) -> None:
    """Try the network, and choose the device, the precision and the processes for it."""
    args, spec, design = setup.args, setup.spec, setup.design
    room.check_design(spec, design)
    agent = try_network(spec, design)
    if design.memory and (spec.mirrored or spec.symmetries):
        setup.notices.append("The game's symmetries are not used, since a memory cannot be turned with the board.")
    for snapshot in setup.initial:
        _check_start(snapshot, agent, args.init_from)
    weights = sum(weight.numel() for weight in agent.parameters())
    args.device = machine.choose_device(args.device, weights)
    args.precision = machine.choose_precision(args, spec, design)
    if args.precision == "bfloat16" and not machine.has_bfloat16(args.device):
        setup.notices.append(f"This {args.device} only emulates bfloat16, so --precision float32 is far faster.")
    setup.never_waits = script.never_waits
    setup.rates_aside = cores.share_out(script, args, spec, from_command_line)
    room.check_memory(args, spec, weights, agent.memory_size)
    if args.num_envs < ranks.size():
        raise UserError(f"--num-envs is {args.num_envs}, fewer than the {ranks.size()} ranks that share the games.")


_examined: dict[str, Examination] = {}  # a sweep asks about one game for each of its points


def _examine(script: Script, args: Any, saved: GameSpec | None) -> Examination:
    """The game's description, and what its author should check. A resumed run keeps the one that it was saved with."""
    # Declaring a trait skips its experiment, and it does not matter what an older run is declared to be.
    flags = {} if saved else traits.overrides_in(args)
    kept = {"chance": True, "copyable": False, "symmetric": False} | traits.traits_of(saved) if saved else {}
    asked = args.env_id, args.env_kwargs, args.game_timeout, flags, kept
    if repr(asked) not in _examined:
        _examined[repr(asked)] = examine(*asked)
    if not saved:
        if script.may_remember:
            _examined[repr(asked)] = with_forgetting(_examined[repr(asked)], args.game_timeout)
        return _examined[repr(asked)]
    spec = _examined[repr(asked)].spec
    if difference := spec.encoded_like(saved).difference(saved):
        raise UserError(f"{args.env_id} has changed since this run began: now {difference}. Start a new run.")
    taken = "env_id api mask_source needs_mask global_random old_selector step_seconds fingerprint".split()
    if saved.other_rules(spec):  # its sides and inputs must stay, but what it hides is found afresh
        sides = {name: kept[name] for name in ("teams", "competitive", "single_player", "symmetric")}
        spec = examine(*asked[:3], saved=sides, claims=traits.flagged(saved)).spec
    secrets = [name for name in traits.OPENNESS if getattr(spec, name) is False and getattr(saved, name) is not False]
    saved = traits.with_readings(saved, {name: traits.Reading(False, spec.evidence[name]) for name in secrets})
    return Examination(replace(saved, **{name: getattr(spec, name) for name in taken}))


def _require_weights(args: Any) -> None:
    """A bot, a mixture or a log has no weights, but imitating it gives some."""
    name = args.init_from
    is_logged = Path(name).exists() and not holds_a_run(Path(name)) and any(map(is_a_log, files_in(Path(name))))
    if is_logged or name.startswith(NASH) or not is_trained(name):
        game = {"env_id": args.env_id} | ({"env_kwargs": args.env_kwargs} if args.env_kwargs else {})
        source = ["--games" if is_logged else "--teacher", name]
        raise UserError(
            f"--init-from takes a run or a snapshot, and {name} has no weights of its own. Imitate it first, and give "
            f"that run:\n  {command_line(['python', HOME / 'imitate.py', *to_flags(game), *source])}"
        )


def _resized(snapshot: Snapshot, spec: GameSpec) -> Snapshot:
    old = agent_from_snapshot(snapshot)
    with own_random_streams(0):  # so that every process gets the same
        new = Agent(spec, replace(old.design, seats=None))
    carry_over(new, old)
    return snapshot | new.snapshot()


def _check_start(snapshot: Snapshot, agent: Agent, name: str) -> None:
    theirs = GameSpec.from_dict(snapshot["game"])
    if difference := theirs.difference(agent.spec):
        games = f"{theirs.env_id}, which is not like {agent.spec.env_id}"
        raise UserError(f"--init-from {name} was trained on {games}: there, {difference}.")
    for key, words in {"memory": "units of memory", "options": "options"}.items():
        if (found := snapshot["design"][key]) != (own := getattr(agent.design, key)):
            raise UserError(f"--init-from {name} has {found} {words}, and this run has {own}. Make them the same.")
    try:
        agent.start_from(snapshot["weights"])
    except RuntimeError:
        design = snapshot["design"]
        keys = ["network"] if design["network"] else ["width", "depth"]
        cure = " ".join(f"{flag(key)} {design[key]}" for key in keys)
        raise UserError(f"--init-from {name} has another network than this run. It was trained with {cure}.") from None
