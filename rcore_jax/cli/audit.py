"""Check the labels alone for skew, objects that give away the verb, and leaks between splits."""

import argparse
import json

from input_pipeline.errors import UserError
from rcore_jax.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_labels(parser)
    options.add_videos(parser)
    parser.add_argument("--json", action="store_true", help="print every finding, for programs")
    parser.add_argument(
        "--draft_map",
        type=options.path,
        metavar="FILE",
        help="write a guess at each label's verb and object, to correct and give as --label_map",
    )
    options.add_reading(parser)


def run(arguments: argparse.Namespace) -> None:
    from input_pipeline.labels import read_labels
    from rcore_jax.evaluation.audit import audit
    from rcore_jax.report.audit_text import describe

    if arguments.draft_map:
        _draft(arguments)
        return
    labels = read_labels(arguments.labels, arguments.videos, options.reading(arguments))
    findings = audit(labels)
    print(json.dumps(findings, indent=2) if arguments.json else describe(findings))


def _draft(arguments: argparse.Namespace) -> None:
    """Writes a label map that guesses each whole label's verb and object, for a user to correct."""
    from input_pipeline.labels import drafts, read_labels

    reading = options.reading(arguments)
    as_whole_labels = reading.model_copy(update={"label_form": "plain", "label_map": None})
    labels = read_labels(arguments.labels, arguments.videos, as_whole_labels)
    if labels.vocabulary.has_objects:
        raise UserError(
            f"{arguments.labels} has verbs and objects already. To draft them from another of its "
            "columns, add --columns=label=COLUMN."
        )
    unclear = drafts.write_draft(arguments.draft_map, [clip.verb for clip in labels.clips])
    print(
        f"Wrote {arguments.draft_map}, with a guess at each label's verb and object. Correct it, "
        f"give things that are alike one name, and then add --label_map={arguments.draft_map}."
    )
    if unclear:
        print(f"No object was found in {unclear:,} of them. Add one, or empty the verb too.")
