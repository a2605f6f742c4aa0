"""The agent (a network with its scaling and its action distribution), the built-in networks, and the optimiser.
An agent is rebuilt from a snapshot with no script at hand."""

from arena.nn.agent import Agent, Design
from arena.nn.building import agent_from_snapshot
from arena.nn.critic import Critic
from arena.nn.distributions import ILLEGAL, ActionDistribution, Mixture
from arena.nn.networks import network_size
from arena.nn.optimizer import make_optimizer
