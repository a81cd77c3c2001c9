"""Compute every metric, and a report, for a trained or imported model."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from input_pipeline.errors import UserError
from rcore_jax.cli import options

if TYPE_CHECKING:
    from rcore_jax.runs.folder import RunFolder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("--split", choices=("train", "val", "test"), default="test")
    options.add_labels(parser, required=False)
    options.add_videos(parser)
    options.add_reading(parser)
    parser.add_argument(
        "--out", type=options.path, metavar="DIR", help="default: MODEL/evaluation-SPLIT[-LABELS]"
    )
    parser.add_argument(
        "--save_scores", action="store_true", help="also write SPLIT_scores.npy, [N, V, O]"
    )
    options.add_new_share(parser)
    options.allow_overrides(parser, "data.cache=DIR")


def run(arguments: argparse.Namespace) -> None:
    from rcore_jax.runs.folder import RunFolder
    from rcore_jax.training import evaluating

    model = RunFolder(arguments.model)
    overrides = _given_fields(arguments)
    folder_name = model.evaluation(arguments.split).name
    if _has_other_labels(model, overrides):
        # Other clips get their own results, and do not inherit the run's video folder.
        folder_name += f"-{Path(overrides['data.labels']).stem}"
        overrides.setdefault("data.videos", None)
        label_form = "pairs" if model.vocabulary.has_objects else "plain"
        overrides.setdefault("data.label_form", label_form)
    elif "data.labels" in overrides:
        overrides["data.more_labels"] = model.config.data.more_labels
    _refuse_moved_data(model, overrides)
    if arguments.new_share is not None:
        folder_name += f"-new_share{arguments.new_share:g}"

    out = arguments.out or model.path / folder_name
    metrics = evaluating.evaluate(
        arguments.model, arguments.split, out, overrides, arguments.save_scores, arguments.new_share
    )
    options.print_outcome(metrics, out)


def _given_fields(arguments: argparse.Namespace) -> dict[str, Any]:
    """Returns the config fields that the flags set, with any labels as an absolute path."""
    fields = dict(arguments.overrides)
    for name, value in options.reading_fields(arguments).items():
        fields[f"data.{name}"] = value
    if arguments.labels:
        fields["data.labels"] = arguments.labels
    if arguments.videos:
        fields["data.videos"] = arguments.videos
    if "data.labels" in fields:
        fields["data.labels"] = str(options.path(fields["data.labels"]).resolve())
    return fields


def _has_other_labels(model: "RunFolder", overrides: dict[str, Any]) -> bool:
    """Whether the user gave labels other than those that the model was trained with."""
    if "data.labels" not in overrides:
        return False
    return overrides["data.labels"] != model.config.data.labels or "data.more_labels" in overrides


def _refuse_moved_data(model: "RunFolder", overrides: dict[str, Any]) -> None:
    """Raises `UserError` if the model's own labels or videos are needed, and are gone."""
    from input_pipeline.cache import prepared

    needed = ["labels"] if prepared.is_named_by(model.config.data) else ["labels", "videos"]
    for name in needed:
        stored = getattr(model.config.data, name)
        if stored and f"data.{name}" not in overrides and not options.path(stored).exists():
            raise UserError(
                f"The model's {name} are no longer at {stored}. If the data has moved, say where "
                "to with --labels=PATH, and with --videos=DIR if the clips are not beside them."
            )
