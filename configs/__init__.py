"""The experiments that `--config=NAME` finds."""
