"""Test every clip on models that never met its recording, and fit a final model on all clips."""

import argparse
from pathlib import Path

from rcore_jax.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument(
        "--out",
        type=options.path,
        required=True,
        metavar="DIR",
        help="for the report and the model",
    )
    parser.add_argument(
        "--folds",
        nargs="+",
        default=["5"],
        metavar="N_OR_TABLE",
        help="how many groups of recordings and of pairs (default: 5), or a table for each fold",
    )


def run(arguments: argparse.Namespace) -> None:
    from rcore_jax.experiments import config_files
    from rcore_jax.training import experiment

    config = config_files.read_config(arguments.config, arguments.overrides)
    metrics = experiment.crossvalidate(config, arguments.out, folds=_folds(arguments.folds))
    options.print_outcome(metrics, arguments.out)


def _folds(words: list[str]) -> int | list[Path]:
    """Reads `--folds`, which is either one number or a label table for each fold."""
    if len(words) == 1 and words[0].isdecimal():
        return int(words[0])
    return [options.path(word) for word in words]
