"""Recording a game as pictures."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image

from arena import stops
from arena.games import Games, game_seeds
from arena.games.display import Display
from arena.games.drawing import Canvas
from arena.play import Player, find
from arena.play.matches import match_opening

LONGEST, WIDEST = 400, 360  # frames and pixels


def record(games: Games, players: Sequence[Player], seed: int, or_text: bool = False) -> list[np.ndarray]:
    """The frames of one episode with a player for each seat. A game that cannot draw gives its text, or no frames."""
    games.reset(game_seeds(1, seed), (0, match_opening(games.spec)[0]))
    games.restarts = False  # or the last frame would show the next episode
    frames, texts, display = [], [], Display(games.spec) if or_text else None
    with torch.random.fork_rng(devices=[]):
        for _ in range(LONGEST):
            if (picture := games.render(0)) is not None:
                image = Image.fromarray(picture)
                image.thumbnail((WIDEST, WIDEST))
                frames.append(np.array(image))
            elif display:
                texts.append(display.text(games, 0) or str(games.obs[0, 0]))
            if games.done[0] or stops.wanted() or not (frames or texts):
                break
            for seat in find(games.acting)[1]:
                games.actions[0, seat] = players[seat].act(games, (np.zeros(1, int), np.array([seat])))[0]
            games.step()
    return frames or _typeset(texts)


def _typeset(texts: list[str]) -> list[np.ndarray]:
    """Each text as a picture, all of one size, with every character in a cell of its own."""
    pages = [[row[at : at + 80] for row in text.splitlines() for at in range(0, len(row), 80)][:60] for text in texts]
    columns = max((len(line) for page in pages for line in page), default=1)
    frames = []
    for page in pages:
        canvas = Canvas(8 * columns + 16, 14 * max(map(len, pages)) + 16, "black")
        for row, line in enumerate(page):
            for column, character in enumerate(line):
                canvas.pen.text((12 + 8 * column, 15 + 14 * row), character, "white", anchor="mm")
        frames.append(canvas.pixels())
    return frames
