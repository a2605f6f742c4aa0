"""Every kind of game behind one batch interface (`Games`), and what is known about a game (`GameSpec`).
Nothing here imports torch."""

from arena.games.adapters.sources import built_in_module
from arena.games.examining.probe import check_game, describe
from arena.games.spec import GameSpec
from arena.games.stepping.batch import Deal, Games, Where
from arena.games.stepping.global_state import GlobalState, all_observations, find_global_state
from arena.games.stepping.host import Host, game_seeds
