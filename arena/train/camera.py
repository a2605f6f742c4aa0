"""Filming a run's best member for TensorBoard."""

from arena.errors import GameError, UserError
from arena.games import Games, Host
from arena.judge.films import record
from arena.play import Player
from arena.run import Run


class Camera:
    """A film is due five times in a run."""

    def __init__(self, run: Run, host: Host) -> None:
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
