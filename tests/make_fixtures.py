"""Write the tiny runs that every later release must open: `PYTHONPATH=. python tests/make_fixtures.py`."""

import socket
from pathlib import Path

import torch

from arena import load_policy
from arena_utils import FORMAT_VERSION
from benchmarks.faults import FLAGS

SMALL = "--width 8 --num-envs 8 --num-threads 1 --max-snapshots 2 --total-iterations 7"
PPO = "--num-steps 8 --iterations-per-reload 2"
SCHEMES = {
    "fixed_seats": (
        "ppo_selfplay",
        f"{PPO} --env-id tennis_2t1p --no-shuffle-seats --num-learning-policies all --size-population 2 "
        "--num-processes 2 --total-iterations 6",
    ),
    "hidden_information": ("ppo_selfplay", f"{PPO} --env-id openspiel/kuhn_poker --hidden-information"),
    "memory_and_critic": (
        "ppo_selfplay",
        f"{PPO} --env-id openspiel/leduc_poker --memory --memory-units 4 --central-critic",
    ),
    "main_job": ("ppo_selfplay", f"{PPO} --size-population 3 --total-iterations 6"),
    "bluff": ("ppo_selfplay", f"{PPO} --env-id openspiel/leduc_poker"),
    "euchre": ("ppo_selfplay", f"{PPO} --env-id openspiel/euchre"),
    "othello": ("ppo_selfplay", f"{PPO} --env-id othello"),
    "axes": ("ppo_selfplay", f"{PPO} --env-id openspiel/breakthrough(rows=5,columns=4)"),
    "nash": ("ppo_selfplay", f"{PPO} --env-id openspiel/kuhn_poker --curriculum nash --selfplay-recent-prob 0"),
    "league": (
        "ppo_pbt",
        f"{PPO} --size-population 2 --num-main-exploiters 1 --num-league-exploiters 1 --exploiter-generations 1 "
        "--fitness-games 4 --total-iterations 11",
    ),
}


def answers(run, observation):
    """Each seat's probabilities at its second decision, so that a memory counts too."""
    policy, rows = load_policy(run), []
    mask = [1] * policy.layout.choices
    for seat in policy.spec.seats:
        policy.act(1 - observation.numpy(), seat, mask)
        rows.append(torch.tensor(policy.probs(observation.numpy(), seat, mask)))
    return torch.stack(rows)


if __name__ == "__main__":
    socket.gethostname = lambda: "fixture"  # TensorBoard puts it in file names
    for name, (script, flags) in ({name: (name, flags) for name, flags in FLAGS.items()} | SCHEMES).items():
        run = Path(f"tests/fixtures/format_{FORMAT_VERSION}/{name}")  # relative, since its summary names it
        if run.exists():  # as it was released
            continue
        __import__(script).main([*f"{SMALL} {flags}".split(), "--run-dir", str(run)])
        shape = load_policy(run).layout.parts[0][0]["shape"]
        observation = (torch.arange(torch.Size(shape).numel()) % 5 == 0).float().view(shape)
        torch.save({"observation": observation, "probs": answers(run, observation)}, run / "expected.pt")
        (run / ".lock").unlink(missing_ok=True)
