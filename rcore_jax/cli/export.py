"""Write a model to take away: its classifier of clips, any timeline model, and a model card."""

import argparse
from typing import TYPE_CHECKING

from input_pipeline.errors import UserError
from rcore_jax.cli import options

if TYPE_CHECKING:
    from input_pipeline.labels import Labels


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("--out", type=options.path, required=True, metavar="DIR")
    parser.add_argument(
        "--best_pt", action="store_true", help="also write the authors' best.pt (needs torch)"
    )
    parser.add_argument(
        "--onnx", action="store_true", help="also write model.onnx (needs the onnx extra)"
    )
    parser.add_argument(
        "--int8",
        action="store_true",
        help="as --onnx, and also write model.int8.onnx, which is checked on labelled clips",
    )
    parser.add_argument(
        "--no_timeline",
        action="store_true",
        help="leave out the model of uncut recordings (which needs the onnx extra)",
    )
    options.add_new_share(parser)
    options.add_sensitivity(parser)
    options.add_labels(parser, required=False)
    options.add_videos(parser)
    options.add_reading(parser)


def run(arguments: argparse.Namespace) -> None:
    from rcore_jax.exchange.exporting import export

    exported = export(
        arguments.model,
        arguments.out,
        best_pt=arguments.best_pt,
        onnx=arguments.onnx,
        new_share=arguments.new_share,
        timeline=not arguments.no_timeline,
        sensitivity=arguments.sensitivity,
        int8=arguments.int8,
        labels=_labels_to_check_on(arguments),
    )
    for form, difference in exported.differences.items():
        print(f"On a probe, {form}'s scores are within {difference:.1e} of JAX's.")
    if exported.int8_check:
        print(exported.int8_check)
    print(f"Exported. See {arguments.out / 'README.md'}")
    if exported.timeline_absence:
        print(exported.timeline_absence)
    else:
        print("To find actions in long videos or from a camera, use its folder rcore_timeline.")


def _labels_to_check_on(arguments: argparse.Namespace) -> "Labels | None":
    """Reads any `--labels`, as labels of the model's kind. Flags that would do nothing raise."""
    from input_pipeline.labels import read_labels
    from rcore_jax.runs.folder import RunFolder

    if arguments.labels is None:
        if arguments.videos or options.reading_fields(arguments):
            raise UserError("--videos and the flags for reading labels go with --labels.")
        return None
    if not arguments.int8:
        raise UserError("--labels are the clips on which an 8-bit file is checked. Add --int8.")
    has_objects = RunFolder(arguments.model).vocabulary.has_objects
    reading = options.reading(arguments).for_labels_like(has_objects)
    return read_labels(arguments.labels, arguments.videos, reading)
