"""Before a run: what its step will need, and whether this machine computes it rightly."""
