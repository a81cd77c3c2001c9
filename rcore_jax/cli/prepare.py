"""Only pack the clips into records, as training would."""

import argparse

from rcore_jax.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)


def run(arguments: argparse.Namespace) -> None:
    from input_pipeline import datasets, preparation
    from input_pipeline.clips import SPLITS
    from rcore_jax.config_files import load_config

    data = load_config(arguments.config, arguments.overrides).data
    labels = datasets.read(data)
    labels.require_splits(*SPLITS)
    labels.warn_of_oddities()
    _, splits = preparation.prepare(labels, SPLITS, data)
    for name, records in splits.items():
        print(f"{name}: {len(records):,} clips in {records.folder}")
