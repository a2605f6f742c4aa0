"""Every kind of game behind one batch interface (`Games`), and what is known about a game (`GameSpec`).
Nothing here imports torch."""

from arena.games.batch import Games, Where
from arena.games.host import Host, game_seeds
from arena.games.overview import Overview, all_observations, find_overview
from arena.games.probe import check_game, describe
from arena.games.sources import built_in_module
from arena.games.spec import GameSpec
