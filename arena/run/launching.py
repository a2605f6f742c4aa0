"""From a command line to a run, in as many processes as it takes."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from arena import stops
from arena.common.config import parse_flags
from arena.common.local_ranks import LocalRanks
from arena.errors import UserError, exits_cleanly
from arena.run import preview, ranks
from arena.run.resume import gather_settings
from arena.run.run import Corrected, Run
from arena.run.script import Script
from arena.run.setup import Setup, resolve


@exits_cleanly
def launch(script: Script, train: Callable[[Any, Run], None], argv: Sequence[str] | None = None) -> None:
    """Read and check the flags, make or resume the run, and call `train(args, run)` in each of its processes."""
    setup = _follow(script, LocalRanks.own) if LocalRanks.own else configure(script, argv)
    while True:
        try:
            with Run(setup) as run:
                train(setup.args, run)
            return
        except Corrected as correction:
            try:
                setup = configure(script, argv, resume=run.path)
            except UserError as error:
                cure = f"The run is saved. To go on from its weights: python ppo_selfplay.py --init-from {run.path}"
                raise UserError(f"{correction}\n{error}\n{cure}, with the same --env-id.") from None


def configure(script: Script, argv: Sequence[str] | None, resume: Path | None = None) -> Setup:
    """A run that has been corrected is resumed, with the settings that it has saved in place of `argv`."""
    from_command_line = argv is None and stops.is_the_program(script.name)  # an importer may have changed its functions
    argv = sys.argv[1:] if argv is None else argv
    if list(argv) == ["--check-settings"]:
        preview.check_settings(script)
    flags = {"resume": str(resume)} if resume else parse_flags(script.settings, argv, script.help)
    ranks.join(apart=not script.shares_members)
    state = None
    try:
        chosen: Any = None
        if ranks.leads():  # other ranks may not see the files
            chosen, state = gather_settings(script, flags)
    except UserError as error:
        chosen = error
    if isinstance(chosen := ranks.share(chosen), UserError):
        raise chosen
    setup = resolve(script, chosen, from_command_line)
    if setup.args.num_processes > 1:
        _lead(script, setup)
    setup.state = state
    return setup


def _lead(script: Script, setup: Setup) -> None:
    """Start the other processes, and give them what this one has worked out."""
    count = setup.args.num_processes
    others = LocalRanks.start(count, str(Path(script.file).resolve()), script.settings.__module__)
    try:
        ranks.join_local(others, apart=not script.shares_members or script.members(setup.args) % count == 0)
        ranks.share(replace(setup, args=vars(setup.args)))
        ranks.collect("ready")
    except BaseException as error:
        ranks.leave(error)
        raise


def _follow(script: Script, others: LocalRanks) -> Setup:
    ranks.join_local(others)
    setup: Any = ranks.share(None)
    ranks.collect("ready")
    return replace(setup, args=script.settings(**setup.args))
