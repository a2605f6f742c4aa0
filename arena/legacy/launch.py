"""`configure` as version 0.1 had it, knowing its scripts' flags by name."""

from collections.abc import Callable, Sequence
from typing import Any

from arena.games import GameSpec
from arena.legacy.args import _mark_fields, check_ranges
from arena.nn import Design
from arena.play import checked_players
from arena.run import Script, launch

Complete = Callable[[Any, GameSpec], list[str]]  # fills in automatic settings; returns those without effect


def _design(args: Any, **particulars: Any) -> Design:
    return Design(args.width, args.depth, args.network, getattr(args, "hidden_information", False), **particulars)


class Setup(launch.Setup):
    def design(self, **particulars: Any) -> Design:
        return _design(self.args, **particulars)


def configure(script: str, cls: type, complete: Complete, argv: Sequence[str] | None, help_text: str | None) -> Setup:
    def complete_by_name(args: Any, spec: GameSpec, stated: set[str]) -> dict[str, str]:
        check_ranges(args)
        if getattr(args, "hidden_information", False) and "policy_sharing" not in stated:
            args.policy_sharing = "none" if getattr(args, "fixed_opponents", ()) else "all"
        unused = complete(args, spec)
        for name in ("fixed_opponents", "opponents"):
            if hasattr(args, name):
                setattr(args, name, checked_players(getattr(args, name), spec, args.network))
        return dict.fromkeys(unused or (), "every agent learns and there are no players")

    _mark_fields(cls)
    setup = Setup(**vars(launch.configure(Script(None, cls, complete_by_name, script), argv, help_text)))
    may_hide = setup.spec.turn_based and setup.spec.competitive and not setup.spec.perfect_information
    if may_hide and not getattr(setup.args, "hidden_information", True):
        setup.notices.append(
            "Hint: if this game hides cards or moves, try --hidden-information; argmax play cannot bluff."
        )
    return setup
