"""The commands of `python -m arena`, one file each."""
