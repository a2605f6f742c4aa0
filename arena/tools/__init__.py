"""The commands of `python -m arena`, one file or folder each.
They run training scripts as processes, never import them, and offer nothing to them."""
