"""Add a compositional train/val/test split to a table of clips, or to EPIC-KITCHENS."""

import argparse
import collections
import logging
import math
from pathlib import Path
from typing import TYPE_CHECKING

from input_pipeline.clips import SPLITS
from input_pipeline.errors import UserError, bulleted
from rcore_jax.cli import options

if TYPE_CHECKING:
    from input_pipeline.labels import Labels
    from input_pipeline.splits.split_tables import SplitTable

_FEWEST_TEST_CLIPS = 30

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "--labels",
        type=options.path,
        action=options.LabelSources,
        metavar="PATH",
        help="a table, an annotation tool's export, or a dataset's folder",
    )
    source.add_argument(
        "--epic",
        type=options.path,
        metavar="DIR",
        help="EPIC-KITCHENS-100's annotations, to split by the recipe of EK100-com",
    )
    parser.add_argument(
        "--out",
        type=options.path,
        required=True,
        metavar="PATH",
        help="the same table, with a split column; with --epic, a folder for *_pairs.json",
    )
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="replace --out if it exists; the rows of a table that it lists keep their split",
    )
    parser.add_argument(
        "--start_over", action="store_true", help="assign every row anew, even if it has a split"
    )
    parser.add_argument("--seed", type=int, default=0)
    options.add_videos(parser)
    options.add_reading(parser)
    parser.add_argument(
        "--hold_out",
        nargs=2,
        action="append",
        default=[],
        metavar=("VERB", "OBJECT"),
        help="a pair to keep out of train; may be repeated",
    )
    parser.add_argument(
        "--unseen_share",
        type=options.share,
        metavar="SHARE",
        help="of all clips, in random held-out pairs (default: 0.2; 0 if any is named or kept)",
    )
    parser.add_argument(
        "--seen_share",
        type=options.share,
        metavar="SHARE",
        help="of all clips, for val's and test's seen pairs (default: 0.2, or as in the kept rows)",
    )
    parser.add_argument(
        "--swap_share",
        type=options.share,
        metavar="SHARE",
        help="with --epic: of each table's pairs, those that change sides (default: 0.5)",
    )


def run(arguments: argparse.Namespace) -> None:
    if arguments.epic:
        _split_epic(arguments)
    else:
        _split_table(arguments)


def _split_epic(arguments: argparse.Namespace) -> None:
    from input_pipeline.datasets import epic_split

    _refuse_flags(arguments, "hold_out", "unseen_share", "seen_share", only_with="--labels")
    out = arguments.out
    if out.is_file():
        raise UserError(f"{out} is a file. With --epic, --out is a folder for three files.")
    for split in SPLITS:
        _refuse_to_overwrite(out / f"{split}_pairs.json", arguments.overwrite)
    share = 0.5 if arguments.swap_share is None else arguments.swap_share
    _describe(epic_split.write(arguments.epic, out, seed=arguments.seed, swap_share=share))
    print(f"Wrote {out}")


def _split_table(arguments: argparse.Namespace) -> None:
    from input_pipeline.labels import pair_lists
    from input_pipeline.splits import split_tables

    _refuse_flags(arguments, "swap_share", only_with="--epic")
    source, out = arguments.labels, arguments.out
    if hasattr(arguments, "more_labels"):
        raise UserError(
            "`rcore split` takes one --labels. Split the first labels, and give the others to "
            "`rcore train` after them: they join train, unless their recording is in val or test."
        )
    if not source.exists():
        raise UserError(f"There are no labels at {source}.")
    if pair_lists.is_split_folder(source):
        raise UserError(f"{source} is split already. To split it anew, `rcore convert` it first.")
    if out.resolve() == source.resolve():
        raise UserError(
            "--out is the table itself. Give another name, so that the original is kept."
        )
    note = "" if arguments.start_over else " Its rows then keep their split."
    _refuse_to_overwrite(out, arguments.overwrite, note)
    written = split_tables.split_table(
        source,
        out,
        seed=arguments.seed,
        hold_out=arguments.hold_out,
        unseen_share=arguments.unseen_share,
        seen_share=arguments.seen_share,
        start_over=arguments.start_over,
        reading=options.reading(arguments),
        videos=arguments.videos,
    )
    _describe_changes(written)
    _describe(written.labels)
    written.labels.warn_of_oddities()
    print(f"Wrote {out}")
    videos = arguments.videos or (source if source.is_dir() else source.parent)
    if out.resolve().parent != videos.resolve():
        log.warning("Its paths are unchanged, so train with --config.data.videos=%s", videos)


def _refuse_flags(arguments: argparse.Namespace, *names: str, only_with: str) -> None:
    """Refuses any of these flags that was given, since it would be ignored in silence."""
    for name in names:
        if getattr(arguments, name) not in (None, []):
            raise UserError(f"--{name} goes only with {only_with}. Leave it out.")


def _refuse_to_overwrite(out: Path, overwrite: bool, note: str = "") -> None:
    if out.exists() and not overwrite:
        raise UserError(
            f"{out} exists, and a run may depend on it. Choose another --out, or add --overwrite."
            + note
        )


def _describe_changes(written: "SplitTable") -> None:
    """Prints how many rows kept an earlier split, and where the others went."""
    clips = written.labels.clips
    new = collections.Counter(clips[index].split for index in written.assigned)
    if new.total() == len(clips):
        print(f"Assigned all {len(clips):,} rows.")
    elif new:
        sides = ", ".join(f"{new[split]:,} to {split}" for split in SPLITS)
        kept = len(clips) - new.total()
        print(f"Kept the split of {kept:,} of the {len(clips):,} rows, and assigned {sides}.")
    else:
        print(f"Kept the split of all {len(clips):,} rows. To draw another, add --start_over.")


def _describe(labels: "Labels") -> None:
    """Prints each split's seen and unseen clips, and the pairs that are held out."""
    vocabulary = labels.vocabulary
    if not vocabulary.has_objects:
        for split in SPLITS:
            print(f"{split}: {len(labels.split(split)):,} clips")
        return
    print(f"train: {len(labels.split('train')):,} clips of {vocabulary.seen.sum():,} pairs")
    for split in "val", "test":
        is_seen = vocabulary.seen.ravel()[labels.pair_indices(split)]
        print(f"{split}: {is_seen.sum():,} seen and {(~is_seen).sum():,} unseen clips")
        if is_seen.all() or not is_seen.any():
            log.warning(
                "%s needs both kinds for an H.M. Add clips, or --start_over with another --seed.",
                split,
            )
        if split == "test":
            _warn_of_a_small_test({"seen": is_seen.sum(), "unseen": (~is_seen).sum()})
    is_held_out = vocabulary.occurring(labels.clips) & ~vocabulary.seen
    [held_out] = is_held_out.ravel().nonzero()
    if len(held_out):
        print(f"Held out:{bulleted(' · '.join(vocabulary.names(pair)) for pair in held_out)}")


def _warn_of_a_small_test(counts: dict[str, int]) -> None:
    """Warns if test has so few seen, or unseen, clips that their accuracy says little."""
    notes = []
    for kind, clips in counts.items():
        if clips < _FEWEST_TEST_CLIPS:
            # Around 50%, Wilson's interval has the half-width z / (2 √(n + z²)). At 95%, z is 1.96.
            margin = 100 * 1.96 / (2 * math.sqrt(clips + 1.96**2))
            notes.append(
                f"its {kind} accuracy, on {clips} of them, may be off by ±{margin:.0f} points"
            )
    if notes:
        log.warning(
            "test has too few clips to tell much: %s. `rcore crossvalidate` tests every clip.",
            ", and ".join(notes),
        )
