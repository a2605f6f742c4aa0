"""Containers that scripts fill: members, seats, trajectories, replay and curricula, and the record of how they fare.
They decide nothing about what is learnt."""

from arena.train.apprentice import Apprentice
from arena.train.curricula import (
    Curriculum,
    FictitiousSelfPlay,
    PrioritizedFictitiousSelfPlay,
    SelfPlay,
    with_opponents,
)
from arena.train.fitness import cross_play, score_against
from arena.train.generations import Generations
from arena.train.population import Member, Population
from arena.train.replay import Examples, ReplayBuffer
from arena.train.results import Draw
from arena.train.rollout import Batch, Rollout
from arena.train.scoreboard import Scoreboard
from arena.train.seating import Seating
from arena.train.standings import Standings
from arena.train.streams import Streams
from arena.train.table import Table, Tables
