"""The review of a person's finished game. It covers only their moves, since another's would tell of hidden cards."""

import time
from typing import Any

from arena.games import Deal, GameSpec
from arena.judge.review import Reviewed, Reviewer, costliest, gain_in_words
from arena.play.transcripts import Move
from arena.tools.play import _words

PORTION = 0.5  # seconds of work for one request, so that a new game need not wait for the rest
MOST_LISTED = 5


class LookingBack:
    """It outlasts the game, so that the person can go back to one position after another. `log` is what they read."""

    def __init__(self, reviewer: Reviewer, deal: Deal, turns: list[dict[int, Move]], seat: int, log: list[Any]) -> None:
        self.turns, self.log = turns, log
        self.own = [number for number, turn in enumerate(turns) if seat in turn]
        self._decisions: list[Reviewed] = []
        self._work, self._has_failed = reviewer.review(deal, turns, [seat]), False

    def go_on(self) -> None:
        deadline = time.monotonic() + PORTION
        try:
            for decision in self._work:
                self._decisions.append(decision)
                if time.monotonic() > deadline:
                    return
        except Exception:
            self._has_failed = True
            raise

    def shown(self, spec: GameSpec) -> dict[str, Any]:
        """Moves are counted among the person's own, since even the number of the others' may be hidden."""
        points = [{"played": one.played, **_words.outlook(spec, one.expected)} for one in self._decisions]
        mistakes = []
        for one in costliest(self._decisions)[:MOST_LISTED]:
            gain = f", for {gain_in_words(spec, one.gain)}" if one.gain else ", though search cannot say by how much"
            number = self.own.index(one.turn)
            mistakes.append(
                {"move": number, "text": f"Your move {number + 1}, {one.played}: {one.better} was better{gain}."}
            )
        return {"moves": len(self.own), "points": points, "mistakes": mistakes, "failed": self._has_failed}
