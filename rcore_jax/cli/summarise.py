"""Count a review folder's actions again, with the corrections that it holds by now."""

import argparse

from input_pipeline.errors import UserError, bulleted
from rcore_jax.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=options.path, metavar="DIR", help="a folder that `timeline --out` filled"
    )


def run(arguments: argparse.Namespace) -> None:
    from input_pipeline import files
    from input_pipeline.labels import reviews
    from rcore_jax.evaluation.headline import counted
    from rcore_jax.report import review_summary

    folder = arguments.folder
    files.recover(folder)
    if not reviews.is_folder(folder):
        raise UserError(f"{folder} is not a review folder. `rcore timeline --out` makes one.")
    page, table, contents = review_summary.write(folder)
    kinds = [span.kind for video in contents.videos for span in video.spans]
    checked = kinds.count("checked")
    actions = counted(checked + kinds.count("guess"), "action")
    print(f"{actions} in {counted(len(contents.videos), 'recording')}, {checked} of them checked.")
    print(f"See {page} and {table}")
    if contents.problems:
        raise UserError(f"Not everything was counted:{bulleted(contents.problems)}")
