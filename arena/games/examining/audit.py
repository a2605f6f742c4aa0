"""The experiments again, on a run's own games. Random play cannot show that something never happens, so a guess stands
only until an episode contradicts it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from arena.games.examining import information, symmetries
from arena.games.examining.recall import find_forgetting
from arena.games.examining.sides import ENOUGH_GAMES, Payments, correlations, judge_sides
from arena.games.examining.stakes import with_stakes
from arena.games.examining.trial import Episode, Trial, Turn
from arena.games.spec import GameSpec
from arena.games.stepping.recorder import Recorded
from arena.games.symmetries import symmetries_of
from arena.games.traits import Reading, is_guessed, is_open_by_guess, with_readings

ENOUGH_REPLAYS = 100  # in which the others' moves changed nothing for a seat


def guesses_in(spec: GameSpec) -> set[str]:
    """The traits that play could yet contradict. A game that is once seen to hide or to forget always does."""
    several, rivalry_is_guessed = spec.num_seats > 1, is_guessed(spec, "competitive")
    # Those of OpenSpiel's card games are tested on deals that are chosen, which a recorded episode does not hold.
    has_suits = spec.open_spiel and spec.chance and not spec.perfect_information
    open_to_doubt = {
        "teams": several and is_guessed(spec, "teams") and (spec.competitive or rivalry_is_guessed),
        "perfect_information": is_open_by_guess(spec),
        "symmetric": spec.symmetries and is_guessed(spec, "symmetric") and spec.turn_based and not has_suits,
        "forgets": spec.forgets is False and is_guessed(spec, "forgets") and not spec.perfect_information,
        "independent": spec.independent or (several and spec.needs_mixing and rivalry_is_guessed),
    }
    return {name for name, is_open in open_to_doubt.items() if is_open and name not in spec.disproved}


class Audit:
    """`known` is what its calls have learnt that changes no trait, in plain values."""

    def __init__(self, spec: GameSpec, trial: Trial, known: dict[str, Any]) -> None:
        self.spec, self.trial, self.known = spec, trial, known

    def run(self, guesses: set[str], rare: list[Recorded], usual: list[Recorded], steps: int) -> GameSpec:
        """The description, changed where these episodes contradict it. Replays take a few times so many steps."""
        spec, played, sample = self.spec, list(map(_as_played, rare + usual)), list(map(_as_played, usual))
        if "teams" in guesses and (sides := self._sides(played)):
            spec = with_stakes(with_readings(spec, sides), played, not is_guessed(spec, "stakes_vary"))
        if not guesses - {"teams", "forgets"}:
            return spec
        episodes = list(self._replayed(rare + usual, steps))
        if "perfect_information" in guesses and (secrets := self._secrets(episodes, steps)):
            spec = replace(with_readings(spec, secrets), chance_in_play=spec.chance_in_play or "chance" in secrets)
            if spec.forgets is not None and is_guessed(spec, "forgets"):  # which that guess had left untested
                spec = with_readings(spec, {"forgets": find_forgetting(spec)})
        if "symmetric" in guesses and (why := symmetries.find_departure(self.trial, episodes, symmetries_of(spec))):
            spec = with_readings(spec, {"symmetric": Reading(False, why, disproves=True)})
        if "independent" in guesses and (independent := self._independence(episodes, sample)):
            spec = with_readings(spec, {"independent": independent})
        return spec

    def _sides(self, episodes: list[Episode]) -> dict[str, Reading]:
        """Partners are parted by one win that they did not share. Rivals are joined only where they were unsure, and
        never if a win has paid them apart, since equal players may tie in every later game."""
        spec, paid = self.spec, Payments(episodes, self.spec.num_seats)
        ours, theirs, least = paid.endings[:, :, None], paid.endings[:, None], 2 * paid.tip
        one_won = ((ours > least) != (theirs > least)).any(0)
        paid_apart = ((np.maximum(ours, theirs) > least) & (np.abs(ours - theirs) > least)).any(0)
        paid_apart |= np.array(self.known.get("paid_apart", False))
        self.known["paid_apart"] = paid_apart.tolist()
        found = judge_sides(episodes, self.trial.slot.game)
        readings = {name: getattr(found, name) for name in ("teams", "competitive") if is_guessed(spec, name)}
        if found.competitive.value != spec.competitive and "competitive" not in readings:
            return {}
        before, now = (np.equal.outer(teams, teams) for teams in (spec.teams, found.teams.value))
        is_refuted = (before & ~now & one_won).any()
        is_clear = found.teams.sure and found.competitive.sure and (found.firm or len(episodes) >= ENOUGH_GAMES)
        was_weak = readings.keys() & spec.unsure or not spec.competitive
        is_settled = is_clear and was_weak and not (now & ~before & paid_apart).any()
        return readings if is_refuted or (is_settled and (before != now).any()) else {}

    def _replayed(self, recorded: Sequence[Recorded], steps: int) -> Iterator[Episode]:
        """The same moves in the trial, for as long as its own chance allows them."""
        trial = self.trial
        for opening, played in recorded:
            trial.reset((episode := Episode(int(trial.rng.integers(2**31)))).seed)
            for actions in [*(np.array([[move]]) for move in opening), *(row[acted] for acted, row, *_ in played)]:
                if trial.views:
                    episode.turns.append(trial.step(actions if trial.allows(actions) else trial.random_actions()))
            yield replace(episode, finished=not trial.views)
            if (steps := steps - len(episode.turns)) <= 0:
                return

    def _secrets(self, episodes: list[Episode], steps: int) -> dict[str, Reading]:
        spec, trial = self.spec, self.trial
        if is_guessed(spec, "chance") and (chance := information.find_chance(trial, episodes, steps)).value:
            return {"chance": chance, "perfect_information": chance._replace(value=False)}
        if is_guessed(spec, "moves_seen"):
            hidden = information.find_hidden_moves(trial, episodes, 4 * steps, spec.copyable)
            return {"moves_seen": hidden, "perfect_information": Reading(False, hidden.why)} if hidden.disproves else {}
        return {}

    def _independence(self, episodes: list[Episode], sample: list[Episode]) -> Reading | None:
        """Mixing is needless where the others' moves never change what a seat is paid."""
        returns = np.reshape([episode.returns for episode in sample], (-1, self.spec.num_seats))
        links = correlations(returns)[np.triu_indices(self.spec.num_seats, 1)]  # which a replay's own chance may miss
        are_linked = ((links < 0) | (links > 0.5)) & (np.abs(links) * len(sample) ** 0.5 > 4)
        if are_linked.any() or information.others_matter(self.trial, episodes):
            return Reading(False, "one seat's pay went with the others' moves", disproves=True)
        if np.ptp([episode.returns for episode in episodes], axis=0).all():
            self.known["replays"] = self.known.get("replays", 0) + len(episodes)
        if self.known.get("replays", 0) >= ENOUGH_REPLAYS:
            return Reading(True, f"in {self.known['replays']} games, a seat was paid the same whatever the others did")
        return None


def _as_played(recorded: Recorded) -> Episode:
    """With its movers and payments, but not what was seen."""
    turns = [Turn(dict.fromkeys(np.flatnonzero(acted), 0), row[acted], *paid) for acted, row, *paid in recorded.steps]
    return Episode(0, turns, finished=True)
