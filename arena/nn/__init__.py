"""The agent (a network with its scaling and its action distribution), the built-in networks, and the optimiser.
An agent is rebuilt from a snapshot with no script at hand."""

from arena.nn.agent import Agent, Design, agent_from_snapshot
from arena.nn.distributions import ILLEGAL, ActionDistribution, Mixture
from arena.nn.forecast import Forecast
from arena.nn.onlooker import Onlooker
from arena.nn.optimizer import make_optimizer
from arena.nn.recurrent import marked_entries
