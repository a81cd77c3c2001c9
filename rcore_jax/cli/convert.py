"""Write labels of any format as a plain table, to see how they were understood."""

import argparse
import sys
from pathlib import Path

from input_pipeline.errors import UserError
from rcore_jax.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_labels(parser)
    options.add_videos(parser)
    parser.add_argument(
        "--out", type=options.path, metavar="FILE", help="the CSV file; by default it is printed"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace --out if it exists")
    parser.add_argument(
        "--no_check",
        action="store_true",
        help="write the segments as they are, without holding them against their videos",
    )
    options.add_reading(parser)


def run(arguments: argparse.Namespace) -> None:
    from input_pipeline.labels import plain_table, read_labels, tables, video_folder

    out = arguments.out
    if out:
        _check_out(arguments)
    labels = read_labels(arguments.labels, arguments.videos, options.reading(arguments))
    # Without splits, every class would be said to have no training clip.
    with_splits = labels if labels.split("train") else labels.all_in("train")
    with_splits.warn_of_oddities()
    clips = list(labels.clips + labels.idle + labels.unknown + labels.guesses)
    if not arguments.no_check:
        clips = plain_table.in_seconds(clips)
    if not out:
        folder = video_folder(arguments.labels, arguments.videos)
        # As bytes, since the table is UTF-8 whatever the terminal's encoding is.
        sys.stdout.buffer.write(tables.as_csv(plain_table.as_rows(clips, folder)).encode())
        return

    out.parent.mkdir(parents=True, exist_ok=True)
    tables.write_table(out, plain_table.as_rows(clips, out.parent))
    videos = {clip.source.path for clip in clips}
    actions = {(clip.verb, clip.object) for clip in labels.clips}
    print(f"Wrote {out}. Rows: {len(clips):,}. Videos: {len(videos):,}. Labels: {len(actions):,}.")


def _check_out(arguments: argparse.Namespace) -> None:
    """Refuses an --out that is no CSV file, or that would replace something unasked."""
    out = arguments.out
    if out.is_dir():
        raise UserError(f"{out} is a folder. Name the table, as in {out / 'table.csv'}.")
    if out.suffix.lower() != ".csv":
        raise UserError(f"The table is written as CSV, so name it {out.with_suffix('.csv')}.")
    sources = [arguments.labels, *getattr(arguments, "more_labels", ())]
    if any(out.resolve() == Path(source).resolve() for source in sources):
        raise UserError("--out is the labels themselves. Give another name, to keep the original.")
    if out.exists() and not arguments.overwrite:
        raise UserError(f"{out} exists. Choose another --out, or add --overwrite.")
