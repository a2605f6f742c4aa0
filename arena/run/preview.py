"""A script's answer to a tool that asks what it would make of some settings."""

import json
import sys
from typing import Any

from arena.common.config import ANSWER, packed, problems_in, read_settings, settings_of, unpacked
from arena.common.settings import UNUSED
from arena.errors import UserError
from arena.run import machine
from arena.run.resume import Sources
from arena.run.script import Script
from arena.run.setup import resolve


def check_settings(script: Script) -> None:
    """Answer a JSON list of settings on standard input with a preview of each, and exit."""
    points = [unpacked(point) for point in json.load(sys.stdin)]
    previews = [_preview(script, point, timed=len(points) == 1) for point in points]
    print(f"\n{ANSWER}{json.dumps(previews)}", flush=True)  # marked, since a game may print too, and later
    sys.exit(0)


def _preview(script: Script, point: dict[str, Any], timed: bool) -> dict[str, Any]:
    """Each problem is listed under its setting, or under "" if it concerns the whole."""
    problems = problems_in(script.settings, point)
    try:
        settings = read_settings(script.settings, {key: value for key, value in point.items() if key not in problems})
        setup = resolve(script, Sources(settings))
    except UserError as error:
        problems[""] = str(error)
    if problems:
        return {"error": next(iter(problems.values())), "problems": problems, "known": list(vars(script.settings()))}
    preview: dict[str, Any] = {
        "given": packed(settings),
        "resolved": packed(settings_of(setup.args)),
        "unused": setup.unused,
    }
    preview["notices"] = [notice for notice in setup.notices if notice.startswith(UNUSED)]
    return preview | ({"row_seconds": machine.time_network(setup.spec, setup.args)} if timed else {})
