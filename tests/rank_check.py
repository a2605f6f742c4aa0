"""Run as each of two ranks by test_ranks.py."""

import runpy
import sys
from importlib import import_module

import torch
from batches import fresh_batch

import ppo_selfplay
from arena.games.examining.probe import describe
from arena.nn.agent import Agent, Design
from arena.run import ranks
from arena.train import Coefs, Member
from arena.train.evaluator import Evaluator


class Recorder:
    """An optimiser that only notes the gradient."""

    def __init__(self, agent):
        self.agent, self.param_groups, self.zero_grad = agent, [{}], agent.zero_grad

    def step(self):
        self.gradient = torch.cat([weight.grad.flatten() for weight in self.agent.network.parameters()])


def gradient_on(rows):
    torch.manual_seed(0)
    agent = Agent(describe("connect_four"), Design(32, 1))
    member, args = (
        Member(0, 0, agent, Recorder(agent)),
        ppo_selfplay.Args(update_epochs=1, num_minibatches=1, vf_coef=1),
    )
    ppo_selfplay.update(args, member, fresh_batch(agent)[rows], Coefs(0, 0.1))
    return member.optimizer.gradient


if __name__ == "__main__":
    what, *flags = sys.argv[1:]
    if what == "gradients":
        alone = gradient_on(torch.arange(64))
        ranks.join()
        for split in (32, 5, 0):
            torch.testing.assert_close(gradient_on(torch.arange(64).tensor_split([split])[ranks.rank()]), alone)
        print("equal", alone.norm().item() > 0.1)
        ranks.leave(None)
    else:
        conclude = Evaluator.conclude

        def report(evaluator, save):
            everyone = [member for members in evaluator.entrants.values() for member in members]
            sums = [sum(t.double().sum().item() for t in member.agent.state_dict().values()) for member in everyone]
            print("weights", sums, [member.iterations for member in everyone])
            conclude(evaluator, save)

        Evaluator.conclude = report
        (import_module("impala").main if what.endswith("impala.py") else runpy.run_path(what)["main"])(flags)
