"""A person's game in the terminal. It shows what the page does."""

from typing import Any

from arena.errors import did_you_mean
from arena.tools.play._human_game import HumanGame


def play_person(human: HumanGame) -> None:
    players = human.shown()["players"]
    partners = [one["name"] for one in players if one["relation"] == "your partner"]
    print(f"You are {players[human.seat]['name']}.")
    if partners:
        print(f"Your {'partner is' if len(partners) == 1 else 'partners are'} {', '.join(partners)}.")
    told = 0
    if advice := human.shown()["advice"]:
        print(f"A few lines would make this game easier to read (see docs/playing.md):\n{advice}")
    while True:
        shown = human.shown()
        for entry in shown["log"][told:]:
            for line in [*([] if entry["seat"] == human.seat else [entry["text"]]), *entry["notes"]]:
                print(line)
        told = len(shown["log"])
        if shown["waiting"]:
            human.reply()
            continue
        print("\n" + shown["text"])
        if shown["result"]:
            return print(shown["result"])
        if (move := _ask(human, shown["legal"])) is None:
            return
        human.move(move)


def _values(human: HumanGame, name: str) -> list[str]:
    """A move may be typed without the names of its parts."""
    return [word for word in name.replace(",", " ").split() if word not in human.spec.axes.get("move", ())]


def _ask(human: HumanGame, legal: list[dict[str, Any]]) -> int | None:
    """The person's move, or None if they leave."""
    names = {move["action"]: move["name"] for move in legal}
    print("Moves: " + ", ".join(names.values()) + " (you have no other)" * (len(names) == 1))
    while True:
        try:
            typed = " ".join(input("Your move (? for a hint, quit to leave): ").split())
        except EOFError:
            return None
        matching = [move for move, name in names.items() if name == typed]
        matching = matching or [move for move, name in names.items() if name.lower() == typed.lower()]
        matching = matching or [move for move, name in names.items() if _values(human, name) == _values(human, typed)]
        if len(matching) == 1:
            return matching[0]
        if typed.lower() in ("q", "quit", "exit"):
            return None
        if typed == "?":
            print(human.thoughts())
        else:
            print(f"{typed!r} is not a legal move.{did_you_mean(typed, names.values())}")
