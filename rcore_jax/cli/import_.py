"""Make a model folder from a checkpoint in the authors' layout."""

import argparse

from rcore_jax.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "checkpoint",
        type=options.path,
        metavar="CHECKPOINT",
        help=".safetensors, or .pt (needs torch)",
    )
    options.add_labels(parser)
    parser.add_argument("--out", type=options.path, required=True, metavar="DIR")
    parser.add_argument(
        "--tokenizer",
        type=options.path,
        metavar="DIR",
        help="CLIP's, to check the labels' names against the checkpoint's classes",
    )
    parser.add_argument("--frames", type=int, help="per clip, which no tensor shows (default: 16)")
    options.add_videos(parser)
    parser.add_argument(
        "--dataset",
        metavar="NAME",
        help="how the labels are read (default: ek100com with --annotations, or else custom)",
    )
    parser.add_argument(
        "--annotations",
        type=options.path,
        metavar="DIR",
        help="EPIC-KITCHENS' tables, which say where EK100-com's clips are in the recordings",
    )
    options.add_reading(parser)


def run(arguments: argparse.Namespace) -> None:
    from rcore_jax.exchange.importing import import_checkpoint

    run = import_checkpoint(
        arguments.checkpoint,
        arguments.labels,
        arguments.out,
        tokenizer=arguments.tokenizer,
        frames=arguments.frames,
        videos=arguments.videos,
        reading=options.reading(arguments),
        dataset=arguments.dataset or ("ek100com" if arguments.annotations else "custom"),
        annotations=arguments.annotations,
    )
    video = run.architecture.video
    verbs, objects = run.vocabulary.shape
    print(
        f"{video.describe()}; {run.config.data.frames} frames of {video.resolution} pixels; "
        f"{verbs} verbs × {objects} objects."
    )
    print(f"The model is in {arguments.out}")
