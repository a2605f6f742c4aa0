"""Random play of a Python game, with all that can be noticed on the way."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from arena.games.adapters.base import layers
from arena.games.adapters.gym import Gymnasium
from arena.games.examining.trial import Episode, Trial
from arena.games.layout import leaf

FIRST_SAMPLES, LATER_SAMPLES_EVERY, MOST_SAMPLED_NUMBERS = 200, 7, 4_000_000
_WHOSE_TURN = re.compile(
    r"_?((curr?|current|active|next|whose)_?(player|agent|side|turn|colou?r|mark)(_?(id|idx|index|num))?"
    r"|player(_?(turn|id|to_move))?|(side_)?to_(play|move)|turn|mover|mark)",
    re.IGNORECASE,
)
_REJECTED = re.compile(r"(is_)?(illegal|invalid)(_?(move|action))?", re.IGNORECASE)


class Survey:
    def __init__(self, trial: Trial) -> None:
        self.trial, self.game = trial, trial.slot.game
        self._begin()

    def _begin(self) -> None:
        self.episodes: list[Episode] = []
        self.steps = self.moves = self.views = self.masked_views = 0
        self.samples: dict[tuple[int, int], list[np.ndarray]] = defaultdict(list)  # by seat and part of its observation
        self.first_samples: dict[tuple[int, int], list[np.ndarray]] = {}  # the same, however long the survey is
        self.ever_changes, self.seats_see_alike, self.mask_forbids = False, True, False
        self.rejected = ""  # a key by which `info` called a move illegal
        self.whose_turn = ""  # an attribute by which one `step` seems to play several sides
        self.first_rows: dict[int, list[np.ndarray]] = defaultdict(list)  # of a game with one seat, by episode
        self._sampled, self._reading = 0, self._how_it_is_read()
        self._first_views: dict[int, int] = {}  # of the episode
        self._turn_values: dict[str, list[Any]] = {}

    @property
    def finished(self) -> list[Episode]:
        return [episode for episode in self.episodes if episode.finished]

    def repeated_share(self) -> float:
        """The share of its views that their seat had seen before, in any episode."""
        views = [view for episode in self.episodes for turn in episode.turns for view in turn.views.items()]
        return 1 - len(set(views)) / len(views)

    def step(self) -> None:
        trial = self.trial
        if (self.steps % 50 == 49 and trial.notice_global_random()) or self._reading != self._how_it_is_read():
            self._begin()  # what has been played so far would not repeat
        if not (trial.views and self.episodes):
            self.episodes.append(Episode(len(self.episodes)))
            trial.reset(self.episodes[-1].seed)
            self.moves, self._turn_values, self._first_views = self.moves + 1, {}, {}
        self._look()
        episode = self.episodes[-1]
        episode.turns.append(turn := trial.step(trial.random_actions()))
        self.steps, self.moves = self.steps + 1, self.moves + len(turn.views)
        episode.finished, episode.truncated = not trial.views, bool(trial.arrays.truncated.any())
        for info in trial.slot.infos.values():
            for key, value in info.items() if isinstance(info, Mapping) else ():
                if isinstance(value, bool | np.bool_) and value and _REJECTED.fullmatch(str(key)):
                    self.rejected = key

    def _how_it_is_read(self) -> tuple[bool, bool | None]:
        return self.game.reads_lists, self.trial.slot.pays_late

    def _look(self) -> None:
        trial = self.trial
        self.seats_see_alike &= len(set(trial.views.values())) == 1
        self.mask_forbids = self.mask_forbids or not trial.masks.all()
        for seat, (observation, mask) in trial.slot.views.items():
            self.ever_changes |= self._first_views.setdefault(seat, trial.views[seat]) != trial.views[seat]
            self.masked_views += mask is not None
            self.views += 1
            due = self.views <= FIRST_SAMPLES or self.views % LATER_SAMPLES_EVERY == 0
            for index, part in enumerate(trial.layout.parts[seat] if due else ()):
                if part["type"] == "box" and self._sampled < MOST_SAMPLED_NUMBERS:
                    self.samples[seat, index].append(leaf(part, observation).reshape(part["shape"]).copy())
                    self._sampled += part["size"]
                    if self.views <= FIRST_SAMPLES:
                        self.first_samples.setdefault((seat, index), []).append(self.samples[seat, index][-1])
        if isinstance(self.game, Gymnasium) and not self.whose_turn and self.steps < FIRST_SAMPLES:
            self._watch_the_turn()
            if trial.layout.kind != "picture":
                self.first_rows[len(self.episodes)].append(trial.arrays.obs[0, 0].copy())

    def _watch_the_turn(self) -> None:
        """With a built-in opponent it is always our turn when we are asked. Otherwise the turn goes round."""
        *_, inner = layers(self.game.env)
        own = vars(inner)
        holders = {"": own, "info.": self.trial.slot.infos.get(0)}
        holders |= {
            f"{name}.": vars(own[name]) for name in ("game", "state", "board") if hasattr(own.get(name), "__dict__")
        }
        for prefix, holder in holders.items():
            for name in filter(_WHOSE_TURN.fullmatch, map(str, holder)) if isinstance(holder, Mapping) else ():
                if isinstance(value := holder[name], int | str | np.integer) or hasattr(value, "_value_"):
                    values = self._turn_values.setdefault(prefix + name, [])
                    values.append(value)
                    period = len(set(values))
                    if 1 < period <= 8 and len(values) > period + 1 and values[period:] == values[:-period]:
                        self.whose_turn = prefix + name
