"""Recording a game as pictures."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from PIL import Image

from arena_envs.batch import Games
from arena_envs.drawing import Canvas
from arena_envs.errors import GameError, UserError
from arena_envs.host import Host, game_seeds

from .matches import match_opening
from .players import Player, find

if TYPE_CHECKING:
    from .run import Run

LONGEST, WIDEST = 400, 360  # frames and pixels


def record(games: Games, players: Sequence[Player], seed: int, or_text: bool = False) -> list[np.ndarray]:
    """The frames of one episode with a player for each seat. A game that cannot draw gives its text, or no frames."""
    games.reset(game_seeds(1, seed), (0, match_opening(games.spec)[0]))
    games.restarts = False  # or the last frame would show the next episode
    frames, texts = [], []
    with torch.random.fork_rng(devices=[]):
        for _ in range(LONGEST):
            if (picture := games.render(0)) is not None:
                image = Image.fromarray(picture)
                image.thumbnail((WIDEST, WIDEST))
                frames.append(np.array(image))
            elif or_text:
                texts.append(games.text(0, 0) or str(games.obs[0, 0]))
            if games.done[0] or not (frames or texts):
                break
            for seat in find(games.acting)[1]:
                games.actions[0, seat] = players[seat].act(games, (np.zeros(1, int), np.array([seat])))[0]
            games.step()
    return frames or _typeset(texts)


def _typeset(texts: list[str]) -> list[np.ndarray]:
    """Each text as a picture, all of one size, with every character in a cell of its own."""
    pages = [
        [line[at : at + 80] for line in text.splitlines() for at in range(0, len(line), 80)][:60] for text in texts
    ]
    columns = max((len(line) for page in pages for line in page), default=1)
    frames = []
    for page in pages:
        canvas = Canvas(8 * columns + 16, 14 * max(map(len, pages)) + 16, "black")
        for row, line in enumerate(page):
            for column, character in enumerate(line):
                canvas.pen.text((12 + 8 * column, 15 + 14 * row), character, "white", anchor="mm")
        frames.append(canvas.pixels())
    return frames


class Camera:
    """Puts the best member's games in TensorBoard, five times in a run."""

    def __init__(self, run: "Run", host: Host) -> None:
        self.run, self.fifths = run, int(5 * run.fraction_done())
        self.games: Games | None = host.open(1, render=True)

    def due(self) -> bool:
        return int(5 * self.run.progress) > self.fifths

    def film(self, player: Player) -> None:
        run = self.run
        self.fifths = int(5 * run.progress)
        if not (self.games and run.board):
            return
        try:
            frames, cause = record(self.games, [player] * run.spec.num_seats, run.iteration), ""
        except (UserError, GameError) as error:
            frames, cause = [], f"\n{error}"
        if frames:
            run.board.animation("video/self_play", frames, run.timesteps)
        else:
            self.games = None
            run.say(f"--capture-video is unused: the game draws no picture with render_mode='rgb_array'.{cause}")
