"""Neural fictitious self-play, in two libraries: `python -m benchmarks.peer_nfsp leduc|gin_rummy SECONDS`.

The settings are those of OpenSpiel's example for Leduc poker, and of RLCard's `run_rl.py`.
"""

import contextlib
import io
import json
import sys
import time
from typing import Any

import numpy as np

from benchmarks.referee import against_the_novice, leduc_exploitability


def leduc(seconds: float) -> dict[str, float]:
    from open_spiel.python import rl_environment
    from open_spiel.python.pytorch import nfsp

    game = rl_environment.Environment("leduc_poker")
    sizes = game.observation_spec()["info_state"][0], game.action_spec()["num_actions"], [128]
    settings: dict[str, Any] = dict(reservoir_buffer_capacity=2_000_000, replay_buffer_capacity=200_000)
    settings |= dict(anticipatory_param=0.1, update_target_network_every=19_200, discount_factor=1.0, loss_str="mse")
    settings |= dict(epsilon_start=0.06, epsilon_end=0.001, epsilon_decay_duration=20_000_000)
    players = [nfsp.NFSP(seat, *sizes, **settings) for seat in range(2)]
    deadline, steps = time.perf_counter() + seconds, 0
    while time.perf_counter() < deadline:
        moment = game.reset()
        while not moment.last():
            moment, steps = game.step([players[moment.current_player()].step(moment).action]), steps + 1
        for player in players:
            player.step(moment)

    def average_strategy(state: Any) -> np.ndarray:
        seat = state.current_player()
        seen = dict(info_state=[state.information_state_tensor()] * 2, legal_actions=[state.legal_actions()] * 2)
        moment = rl_environment.TimeStep(seen | dict(current_player=seat), None, None, None)
        with players[seat].temp_mode_as(nfsp.MODE.AVERAGE_POLICY):
            return players[seat].step(moment, is_evaluation=True).probs

    return {"speed": steps / seconds, "result": leduc_exploitability(average_strategy)}


def gin_rummy(seconds: float) -> dict[str, float]:
    import rlcard
    from rlcard.agents import NFSPAgent, RandomAgent
    from rlcard.utils import reorganize, set_seed

    set_seed(1)
    game = rlcard.make("gin-rummy", config={"seed": 1})
    learner = NFSPAgent(game.num_actions, game.state_shape[0], [64, 64], q_mlp_layers=[64, 64], device="cpu")
    game.set_agents([learner, RandomAgent(game.num_actions)])
    deadline = time.perf_counter() + seconds
    with contextlib.redirect_stdout(io.StringIO()):  # it prints at every step
        while time.perf_counter() < deadline:
            learner.sample_episode_policy()
            for transition in reorganize(*game.run(is_training=True))[0]:
                learner.feed(transition)
    speed = game.timestep / seconds
    return {"speed": speed, "result": against_the_novice(lambda state, seat: learner.eval_step(state)[0])}


if __name__ == "__main__":
    print(json.dumps({"leduc": leduc, "gin_rummy": gin_rummy}[sys.argv[1]](float(sys.argv[2]))))
