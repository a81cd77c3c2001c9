"""`python -m rcore_jax` is the `rcore` command."""

from rcore_jax import cli

if __name__ == "__main__":
    cli.main()
