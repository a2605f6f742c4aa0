"""What scripts fill: members, seats, trajectories, replay and curricula; and the record of how they fare.
Only `extras.py` has a say in what is learnt, for other games than the main job's."""

from arena.train.apprentice import Apprentice
from arena.train.averaging import StrategyAverage
from arena.train.curricula import Curriculum, FictitiousSelfPlay, PrioritizedFictitiousSelfPlay, SelfPlay
from arena.train.extras import PLAIN_EXTRAS, ExtraArgs, prepare_with_extras
from arena.train.game_log import GameLog
from arena.train.generations import Generations
from arena.train.member import Coefs, Extra, Member
from arena.train.opponents import OpponentArgs, curriculum_for
from arena.train.population import Population
from arena.train.replay import Examples, Lessons, LessonStore, ReplayBuffer
from arena.train.results import Draw
from arena.train.rollout import Batch, Rollout
from arena.train.seated import SeatedGames, load_fixed_opponents
from arena.train.seating import Seating
from arena.train.sharing import SharedCurriculum
from arena.train.streams import Streams
from arena.train.tactics import prove, share_of_tactics
from arena.train.tally import Tally
from arena.train.tasks import with_opponents
