"""What scripts fill: members, seats, trajectories, replay and curricula; and the record of how they fare.
Nothing here decides what is learnt."""

from arena.train.apprentice import Apprentice
from arena.train.averaging import StrategyAverage
from arena.train.curricula import (
    Curriculum,
    FictitiousSelfPlay,
    PrioritizedFictitiousSelfPlay,
    SelfPlay,
    with_opponents,
)
from arena.train.generations import Generations
from arena.train.lessons import GameLog, Lessons, LessonStore, Tally
from arena.train.member import Member
from arena.train.population import Population
from arena.train.replay import Examples, ReplayBuffer
from arena.train.results import Draw
from arena.train.rollout import Batch, Rollout
from arena.train.seated import SeatedGames, load_fixed_opponents
from arena.train.seating import Seating
from arena.train.sharing import SharedCurriculum
from arena.train.streams import Streams
from arena.train.tactics import prove, share_of_tactics
