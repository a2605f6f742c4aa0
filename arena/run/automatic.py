"""Changing some of an earlier run's settings, so that the automatic values which followed them follow again.

The script's `complete` is asked twice: with what the user chose then, and with the changes. What differs is replaced.
Everything else stays as it was saved, even if a newer recipe would choose otherwise.
"""

from typing import Any

from arena.common.settings import marked
from arena.errors import UserError
from arena.games import GameSpec
from arena.run.args import LIMITS, MACHINE_ONLY
from arena.run.resume import Sources
from arena.run.script import Script


def merge(script: Script, spec: GameSpec, sources: Sources) -> tuple[dict[str, Any], set[str], dict[str, Any]]:
    """The settings, the names of those that a user chose, and the automatic values that have changed."""
    chosen, earlier, given = sources.chosen, sources.earlier, sources.given
    if not earlier:
        return chosen, set(chosen), {}
    kept = {*given, *(marked(script.settings, "fixed") if chosen.get("resume") else ())}
    then = {name: value for name, value in earlier.items() if name in kept}
    replaced = set(LIMITS) if any(chosen.get(name) for name in LIMITS) else set()
    now = {name: value for name, value in then.items() if name not in replaced} | chosen

    changed: dict[str, Any] = {}
    if now != then and (before := _completed(script, spec, then)) and (after := _completed(script, spec, now)):
        followers = [name for name in earlier if name not in now and name not in (*replaced, *MACHINE_ONLY)]
        if chosen.get("resume"):  # how far a run goes is settled when it begins, whatever device it moves to
            followers = [name for name in followers if name not in LIMITS]
        changed = {
            name: after[name] for name in followers if after[name] != before[name] and after[name] != earlier[name]
        }
    # These hold even where the earlier settings can no longer be completed, as when an opponent's file is gone.
    followers = [name for name, leader in marked(script.settings, "follows").items() if leader in chosen]
    dropped = replaced | (set(followers) - given)
    settings = {name: value for name, value in earlier.items() if name not in dropped} | changed | chosen
    return settings, (given - replaced) | set(chosen), changed


def follow_the_game(script: Script, before: GameSpec, after: GameSpec, sources: Sources) -> dict[str, Any]:
    """A run's settings once its game's description is corrected. Its limits stay, and so does its network's size."""
    kept = {*sources.given, *LIMITS, *MACHINE_ONLY, "width", "depth"}
    given = {name: value for name, value in sources.earlier.items() if name in kept}
    then, now = _completed(script, before, given), _completed(script, after, given)
    if not (then and now):
        return given
    return sources.earlier | {name: now[name] for name in sources.earlier.keys() - kept if now[name] != then[name]}


def _completed(script: Script, spec: GameSpec, settings: dict[str, Any]) -> dict[str, Any] | None:
    args = script.settings(**settings)
    try:
        script.complete(args, spec)
    except UserError:
        return None
    return vars(args)
