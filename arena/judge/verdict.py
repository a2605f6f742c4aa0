"""Who is ahead in a match, by how much and how surely, in words."""

from arena.games import GameSpec
from arena.judge.measure import Measure
from arena.play.matches import sides_of
from arena.play.records import Record

THE_RUN = "the run"


def verdict_in_words(spec: GameSpec, first: str, second: str, record: Record) -> list[str]:
    """A sentence, and with more than two sides a line for each player alone among the other."""
    measure, lines = Measure.of(spec), []
    side, sides = measure.side(record), int(sides_of(spec).max()) + 1
    if side < 0:
        first, second, record = second, first, record.reversed()
    for (name, other), alone in zip(((first, second), (second, first)), record.alone, strict=False):
        lines.append(
            f"  Alone against {sides - 1} of {other}, {name} comes first in {alone.firsts:.0%} of games, where an "
            f"equal would in {1 / sides:.0%}; its return is {alone.gain:+.3g} beside the table's mean."
        )
    if record.alone and record.alone[0].gain.side_of(0) == record.alone[1].gain.side_of(0) != 0:
        fate = "gains" if record.alone[0].gain.value > 0 else "loses"
        return [f"Neither {first} nor {second} is ahead: whichever is outnumbered {fate}.", *lines]
    estimate = measure.estimate(record)
    result = f"a return of {estimate:+.3g} a game" if measure.in_returns else f"a score of {estimate:.3f}"
    evidence = "exactly" if record.exact else f"at 95% over {record.games:,} games"
    if record.evidence < record.games / 2 and not record.exact:
        evidence += f", of which only {record.distinct:,} differ"
    evidence += f" ({record.cut:,} cut off)" * bool(record.cut)
    figure = f"{result}, {evidence}; {measure.even:g} is even."
    if side:
        return [f"{'The run' if first == THE_RUN else first} is ahead of {second}, with {figure}", *lines]
    return [f"There is no clear difference between {first} and {second}: {first} has {figure}", *lines]
