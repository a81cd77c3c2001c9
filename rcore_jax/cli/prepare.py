"""Decode the clips into a folder of shards, which training takes in place of labels and videos."""

import argparse
from typing import TYPE_CHECKING

from rcore_jax.cli import options

if TYPE_CHECKING:
    from input_pipeline.labels import Labels
    from rcore_jax.core.config import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--out", type=options.path, metavar="DIR", help="default: a folder in the cache"
    )
    where.add_argument(
        "--no_records",
        action="store_true",
        help="only fill the cache, which is enough on one host, in half the space",
    )


def run(arguments: argparse.Namespace) -> None:
    from input_pipeline import datasets
    from input_pipeline.cache import prepared
    from input_pipeline.errors import UserError
    from rcore_jax.experiments.config_files import load_config

    config = load_config(arguments.config, arguments.overrides)
    if prepared.is_named_by(config.data):
        raise UserError(f"{config.data.labels} is prepared already. Train on it as it is.")
    if config.train.cache_features and arguments.out:
        raise UserError(
            "This config trains from features in the cache, not from shards. Leave out --out."
        )
    labels = datasets.read(config.data)
    if config.train.cache_features:
        _cache_features(config, labels)
    else:
        _prepare_frames(config, labels, arguments)


def _cache_features(config: "Config", labels: "Labels") -> None:
    from input_pipeline import cache
    from rcore_jax.training.experiment import learner_for

    clips = learner_for(config).cache_features(config, labels)
    print(f"The features of {clips:,} clips are in {cache.root(config.data) / cache.STORES}")


def _prepare_frames(config: "Config", labels: "Labels", arguments: argparse.Namespace) -> None:
    from input_pipeline.cache import preparation
    from input_pipeline.clips import SPLITS

    labels.require_splits(*SPLITS)
    labels.warn_of_oddities()
    labels, frames = preparation.prepare(labels, SPLITS, config.data)
    if arguments.no_records:
        for split, records in frames.items():
            folder = preparation.frame_store(split, config.data).folder
            print(f"{split}: {len(records):,} clips in {folder}")
        return
    folder = preparation.write_prepared_folder(labels, frames, config.data, arguments.out)
    for split, records in frames.items():
        print(f"{split}: {len(records):,} clips in {folder}")
    print(f"To train from these shards, with no videos, set --config.data.labels={folder}")
