"""One loop for every system: state, step, checkpoints, and the run folder that they fill."""
