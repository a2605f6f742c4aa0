"""Games behind one batch interface (see `batch.Games`). Nothing here imports torch."""
