"""What ppo_gpu.py needs to keep every shape fixed: its games, CUDA graphs, and sparring beside them."""

from arena.gpu.flags import FixedArgs
from arena.gpu.games import FixedGames, Half
from arena.gpu.graphs import Graphs, copy_member, stand_in
from arena.gpu.opponents import Opponent, opponents_for, usual_rows
from arena.gpu.sparring import Sparring
