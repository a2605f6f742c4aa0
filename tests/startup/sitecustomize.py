"""For the many short processes that the tests start: collecting garbage is a fifth of the time to import torch."""

import gc

gc.set_threshold(200_000)
