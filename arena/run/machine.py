"""Fitting a run to this machine: its threads, its device and its precision."""

import atexit
import ctypes
import gc
import os
import sys
import timeit
from typing import Any

import torch

from arena.errors import UserError
from arena.games import GameSpec
from arena.nn.agent import Design
from arena.nn.building import try_network

atexit.register(gc.freeze)  # or leaving would spend half a second collecting torch's objects


def tune_process(threads: int, seed: int) -> None:
    torch.set_num_threads(max(threads // int(os.environ.get("LOCAL_WORLD_SIZE", "1")), 1))
    torch.set_flush_denormal(True)
    torch.manual_seed(seed)
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        # glibc hands large blocks back to the system, and every layer would then pay to fault them in again.
        libc.mallopt(-3, 32 * 2**20)  # M_MMAP_THRESHOLD
        libc.mallopt(-1, 256 * 2**20)  # M_TRIM_THRESHOLD


def choose_device(name: str, weights: int) -> str:
    if name == "auto":  # below this size, a step's transfers and launches outweigh its arithmetic
        return "cuda" if weights > 500_000 and torch.cuda.is_available() else "cpu"
    try:
        if torch.device(name).type not in ("cpu", "cuda", "mps", "xpu"):
            raise RuntimeError
        torch.zeros(1, device=name)
    except (RuntimeError, AssertionError, ImportError):
        present = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
        raise UserError(f"--device {name} is not available here. Use {' or '.join(present)}.") from None
    return name


def choose_precision(args: Any, spec: GameSpec, design: Design) -> str:
    """bfloat16 doubles the speed of wide layers where the hardware has it, and is far slower where it has not."""
    if args.precision == "bfloat16" and design.memory:
        raise UserError("--precision bfloat16 does not suit a memory, which adds up rounding errors. Give float32.")
    if args.precision == "bfloat16" and spec.axes and not design.network:
        raise UserError("--precision bfloat16 does not speed up the small layers of named axes. Give float32.")
    if args.precision != "auto":
        return args.precision
    # A board's cells lose nothing by rounding, and its filters are wide enough to repay the conversions.
    suits = spec.layout.kind == "board" and not (design.network or design.memory or spec.axes)
    suits = suits and design.width >= 64 and args.num_envs >= 256
    return "bfloat16" if suits and has_bfloat16(args.device) else "float32"


def has_bfloat16(device: str) -> bool:
    from llvmlite.binding import get_host_cpu_features  # numba's; it is large, and most Python games never need it

    if (kind := torch.device(device).type) == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return kind == "cpu" and torch.backends.mkldnn.is_available() and bool(get_host_cpu_features().get("avx512bf16"))


def time_network(spec: GameSpec, args: Any) -> float:
    """The seconds that acting takes for one decision in a full batch. It is only ever reported."""
    torch.set_num_threads(args.num_threads)
    agent = try_network(spec, Design(args.width, args.depth, args.network))
    rows = min(args.num_envs * (1 if spec.turn_based else spec.num_seats), 512)
    obs, seats = torch.zeros(rows, spec.layout.observation_size), torch.zeros(rows, dtype=torch.int64)
    with torch.inference_mode():
        return min(timeit.repeat(lambda: agent.outputs(obs, seats), number=1, repeat=5)) / rows
