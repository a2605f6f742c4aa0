"""BenchMARL's MAPPO on MPE's simple_spread: `.venv/benchmarl/bin/python -m benchmarks.peer_benchmarl SECONDS`.

The algorithm, the networks and the experiment have BenchMARL's own defaults. The game has PettingZoo's: 25 steps, and
discrete actions. BenchMARL needs an older PettingZoo, and so an environment of its own.
"""

import contextlib
import json
import sys
import tempfile
import time
from typing import Any

import numpy as np
import torch
from benchmarl.algorithms import MappoConfig
from benchmarl.environments import PettingZooTask
from benchmarl.experiment import Callback, Experiment, ExperimentConfig
from benchmarl.models import MlpConfig
from torchrl.envs import ExplorationType, set_exploration_type

EPISODES, STEPS = 300, 25


class Clock(Callback):
    """Ends training with the first update that finishes after the deadline."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.deadline = time.perf_counter() + seconds

    def on_train_end(self, *_: Any) -> None:
        if time.perf_counter() > self.deadline:
            raise TimeoutError


def main(seconds: float) -> dict[str, float]:
    task, settings = PettingZooTask.SIMPLE_SPREAD.get_from_yaml(), ExperimentConfig.get_from_yaml()
    task.config["max_cycles"] = STEPS
    with tempfile.TemporaryDirectory() as folder:
        vars(settings).update(prefer_continuous_actions=False, evaluation=False, loggers=[], save_folder=folder)
        networks = {name: MlpConfig.get_from_yaml() for name in ("model_config", "critic_model_config")}
        experiment = Experiment(task, MappoConfig.get_from_yaml(), seed=1, config=settings, **networks)
        game = task.get_env_fun(1, continuous_actions=False, seed=0, device="cpu")()
        experiment.callbacks, began = [Clock(seconds)], time.perf_counter()
        with contextlib.suppress(TimeoutError):
            experiment.run()
    speed = experiment.total_frames / (time.perf_counter() - began)
    with torch.no_grad(), set_exploration_type(ExplorationType.DETERMINISTIC):
        rewards = [game.rollout(STEPS, experiment.policy)["next", "agent", "reward"] for _ in range(EPISODES)]
    return {"speed": speed, "result": float(np.mean([episode.sum(0).mean() for episode in rewards]))}


if __name__ == "__main__":
    print(json.dumps(main(float(sys.argv[1]))))
