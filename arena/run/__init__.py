"""The life of a run: launching, saving, logging, signals, and other processes.
It knows the flags of `CommonArgs`, and learns of a script's own from their fields."""

from arena.common.processes import usable_cores
from arena.common.settings import AUTO, setting, switch, usual
from arena.run import ranks
from arena.run.actors import Actors, Mailbox
from arena.run.args import CommonArgs
from arena.run.launching import launch
from arena.run.run import Run
from arena.run.script import Script
