"""`Apprentice` as version 0.1 had it, making its own network and stepping its own optimiser."""

from typing import Any

import torch

from arena.legacy.launch import _design
from arena.nn import Agent, make_optimizer
from arena.run import Run
from arena.train import apprentice


class Apprentice(apprentice.Apprentice):
    def __init__(self, run: Run, extra_outputs: int = 0) -> None:
        args = run.args

        def make() -> tuple[Agent, Any]:
            agent = Agent(run.spec, _design(args, extra_outputs=extra_outputs), args.network)
            agent.value_scale.std.fill_(1)  # results already lie from -1 to 1
            run.setup.apply_init_from(agent)
            agent.to(args.device).eval()
            return agent, make_optimizer(agent, args.optimizer, args.learning_rate)

        super().__init__(run, make, getattr(args, "simulations", 8) / 8)

    def step(self, loss: torch.Tensor) -> None:
        """One step of the optimiser, at the learning rate that the run's progress gives."""
        args = self.run.args
        rate = args.learning_rate * (1 - self.run.progress if args.anneal_lr else 1)
        self.optimizer.param_groups[0]["lr"] = rate
        self.optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.agent.parameters(), 1.0)
        self.optimizer.step()
        self.run.log("charts/learning_rate", rate)
