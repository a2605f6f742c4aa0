"""Random play of a Python game, with all that can be noticed on the way."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from arena.games.adapters.base import layers
from arena.games.adapters.gym import Gymnasium
from arena.games.examining.trial import Episode, Trial, Turn
from arena.games.layout import leaf

SHORT_SURVEY, USUAL_SURVEY, LONG_SURVEY = 300, 1200, 3300  # in moves
PICTURE_STEPS, ATARI_FRAMES, FEWEST_STEPS = 130, 4000, 100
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
        self.pictures = trial.layout.kind == "picture"
        self.ale = getattr(getattr(self.game.env, "unwrapped", None), "ale", None)
        self.repeats = False  # a seed and the same moves have been seen to give the same game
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

    @property
    def settled_episodes(self) -> list[Episode]:
        """An adapter learns how the game keeps its books in the first."""
        return self.episodes[1:] if len(self.finished) > 1 else self.episodes

    @property
    def turns(self) -> list[Turn]:
        return [turn for episode in self.episodes for turn in episode.turns]

    def quick_steps(self, movers: int) -> int:
        """The length of a quick experiment in which so many seats move at each step."""
        return PICTURE_STEPS // 4 if self.pictures else max(SHORT_SURVEY // 2 // movers, 20)

    def starts_alike(self) -> bool:
        starts = {tuple(episode.turns[0].views.items()) for episode in self.episodes}
        for seed in range(len(self.episodes), 3 if self.pictures else 8):
            self.trial.reset(seed)
            starts.add(tuple(self.trial.views.items()))
        return len(starts) == 1

    def extend(self, moves: int, until: Callable[[], bool] = lambda: False) -> None:
        """Play on to so many moves in all. Pictures cost far more than that says, and get a few steps."""
        steps = PICTURE_STEPS if self.pictures else FEWEST_STEPS
        if self.ale and moves > USUAL_SURVEY:  # points are rare, but frames are cheap
            steps = ATARI_FRAMES // self.game.traits["frames_in_a_step"]
        while self.steps < steps or not (self.pictures or self.moves >= moves):
            if self.views >= FIRST_SAMPLES and self.steps >= FEWEST_STEPS and until():
                break
            self.step()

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
            if not self.pictures:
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
