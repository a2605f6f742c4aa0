"""Measurements behind the figures in the docs. Run each from the project's root: `python -m benchmarks.NAME`."""
