"""Show finished runs side by side."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN")


def run(arguments: argparse.Namespace) -> None:
    from rcore_jax.evaluation import headline
    from rcore_jax.training.run_folder import RunFolder

    width = max(len(path.name) for path in arguments.runs)
    print(" " * width + "".join(f"{name:>8}" for name in headline.PATHS))
    for path in arguments.runs:
        values = [headline.look_up(RunFolder(path).metrics, key) for key in headline.PATHS.values()]
        print(path.name.ljust(width) + "".join(f"{headline.number(value):>8}" for value in values))
