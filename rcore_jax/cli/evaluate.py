"""Compute every metric, and a report, for a trained or imported model."""

import argparse

from input_pipeline.errors import UserError
from rcore_jax.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("--split", choices=("val", "test"), default="test")
    options.add_labels(parser, required=False)
    options.add_videos(parser)
    parser.add_argument(
        "--out", type=options.path, metavar="DIR", help="default: MODEL/evaluation-SPLIT"
    )
    parser.add_argument(
        "--save_scores", action="store_true", help="also write SPLIT_scores.npy, [N, V, O]"
    )
    options.allow_overrides(parser, "data.cache=DIR")


def run(arguments: argparse.Namespace) -> None:
    from rcore_jax.training import testing
    from rcore_jax.training.run_folder import RunFolder

    model, overrides = RunFolder(arguments.model), dict(arguments.overrides)
    own_labels = options.path(model.config.data.labels or "")
    if labels := arguments.labels or overrides.get("data.labels"):
        if arguments.out is None and options.path(str(labels)).resolve() != own_labels:
            raise UserError(
                "Give --out for other labels, so that the model's own results are kept."
            )
        # Other labels do not inherit the folder that the run's own videos were in.
        overrides = {"data.videos": None} | overrides | {"data.labels": str(labels)}
    if arguments.videos:
        overrides["data.videos"] = str(arguments.videos)
    out = arguments.out or model.evaluation(arguments.split)
    metrics = testing.evaluate(
        arguments.model, arguments.split, out, overrides, arguments.save_scores
    )
    options.print_outcome(metrics, out)
