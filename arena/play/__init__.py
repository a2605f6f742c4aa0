"""Players, the matches between them, and loading them by name.
`arena.load_policy` lives here too."""

from arena.play.loading import checked_players, is_trained, load_player
from arena.play.matches import duels
from arena.play.players import Aside, NetworkPlayer, Player, find, move_probabilities, player_that, remembers
