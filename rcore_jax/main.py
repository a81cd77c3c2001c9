"""`python -m rcore_jax.main` is `rcore train`."""

import sys

from rcore_jax import cli

if __name__ == "__main__":
    cli.main(["train", *sys.argv[1:]])
