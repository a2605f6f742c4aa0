"""How good a player is: ratings, tournaments and exploitability, and the tables, plots and films that show it.
Plots import slowly, so they are imported where they are used."""

from arena.common.nash import nash_average
from arena.common.statistics import share_interval
from arena.judge.tables import write_csv
