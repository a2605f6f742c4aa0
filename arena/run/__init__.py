"""The life of a run: launching, saving, logging, signals, and other processes.
It knows the flags of `CommonArgs`, and learns of a script's own from their fields."""

from arena.common.processes import usable_cores
from arena.common.settings import AUTO, fill, setting, switch
from arena.errors import UserError, exits_cleanly
from arena.run import ranks
from arena.run.actors import Colleagues, Mailbox
from arena.run.args import CommonArgs
from arena.run.launch import configure
from arena.run.room import require_room
from arena.run.run import Diverged, Part, Run, Stateful
from arena.run.script import Script
