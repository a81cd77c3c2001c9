"""Writes a table of clips back with a `split` column, and keeps the splits that rows have."""

import dataclasses
import logging
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

from input_pipeline.clips import Clip
from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels import (
    Labels,
    label_files,
    merging,
    read_labels,
    row_kinds,
    tables,
    video_folder,
    workbooks,
)
from input_pipeline.labels.row_clips import clips_from_table
from input_pipeline.labels.row_kinds import RowKind
from input_pipeline.names import clean_name
from input_pipeline.settings import ReadingSettings
from input_pipeline.splits.holding_out import Pair, clip_groups, pair_of
from input_pipeline.splits.splitting import split_clips

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class SplitTable:
    """The table as written, and the indices of the clips that had no split before."""

    labels: Labels
    assigned: Sequence[int]


def split_table(
    source: Path,
    out: Path,
    *,
    seed: int,
    hold_out: Iterable[Sequence[str]] = (),
    unseen_share: float | None = None,
    seen_share: float | None = None,
    start_over: bool = False,
    reading: ReadingSettings = label_files.DEFAULTS,
    videos: Path | None = None,
) -> SplitTable:
    """Writes the cells of `source` to `out`, with a split in every row.

    Unless told to `start_over`, a row keeps the split that `source` gives it, or else the one that
    an existing `out` does. Paths start from `videos`, or else from the folder of `source`.
    The other arguments are those of `splitting.split_clips`.
    """
    if workbooks.is_workbook(out) or out.suffix.lower() in (".eaf", ".json"):
        raise UserError(f"The table is written as CSV, so name it {out.with_suffix('.csv')}.")
    videos = video_folder(source, videos)
    table = label_files.read_as_table(source, reading, videos)
    to_read = table.without_column("split") if start_over else table
    rows = _clips_with_any_splits(source, to_read, videos)
    clips = Labels.of_rows(source, rows).clips
    if out.is_file() and not start_over:
        clips = _with_earlier_splits(clips, _earlier_clips(out, videos), out)

    named = [(clean_name(verb), clean_name(object_)) for verb, object_ in hold_out]
    splits = split_clips(
        clips, seed=seed, hold_out=named, unseen_share=unseen_share, seen_share=seen_share
    )
    _warn_of_divided_recordings(clips, splits)
    _write_with_splits(out, table, _splits_of_all(rows, splits))
    assigned = [index for index, clip in enumerate(clips) if not clip.split]
    return SplitTable(read_labels(out, videos), assigned)


def _splits_of_all(rows: Sequence[Clip], clip_splits: Sequence[str]) -> list[str]:
    """Returns each row's split. One that is no clip, such as idle time, goes with its video."""
    remaining = iter(clip_splits)
    with_splits = []
    for row, kind in zip(rows, row_kinds.of(rows), strict=True):
        split = next(remaining) if kind is RowKind.CLIP else row.split
        with_splits.append(dataclasses.replace(row, split=split))
    return [str(row.split) for row in merging.completed(with_splits)]


def _write_with_splits(out: Path, table: tables.Table, splits: Sequence[str]) -> None:
    """Writes the table with these splits, in its own `split` column or else in a new last one."""
    column = table.columns.get("split", len(table.header))

    def with_cell(cells: list[str], text: str) -> list[str]:
        changed = list(cells)
        changed[column : column + 1] = [text]
        return changed

    rows = [with_cell(table.header, "split")]
    for row, split in zip(table.rows, splits, strict=True):
        rows.append(with_cell(row.cells, split))
    out.parent.mkdir(parents=True, exist_ok=True)
    tables.write_table(out, rows, table.delimiter)


def _clips_with_any_splits(path: Path, table: tables.Table, videos: Path) -> list[Clip]:
    """Returns a clip for each row. Unlike anywhere else, a row's split may be empty."""
    clips = clips_from_table(path, table.without_column("split"), videos)
    indices = [index for index, row in enumerate(table.rows) if table.cell(row, "split")]
    rows_with_splits = dataclasses.replace(table, rows=[table.rows[index] for index in indices])
    try:
        clips_with_splits = clips_from_table(path, rows_with_splits, videos)
    except UserError as error:
        raise UserError(f"{error}\nOr add --start_over, to assign every row anew.") from None
    for index, clip in zip(indices, clips_with_splits, strict=True):
        clips[index] = clip
    return clips


def _earlier_clips(out: Path, videos: Path) -> list[Clip]:
    """Returns the clips that have a split in the file that is about to be replaced."""
    try:
        table = label_files.read_as_table(out, videos=videos)
    except UserError as error:
        log.warning("No splits are kept from the file that is replaced. %s", error)
        return []
    return [clip for clip in _clips_with_any_splits(out, table, videos) if clip.split]


def _with_earlier_splits(
    clips: Sequence[Clip], earlier: Sequence[Clip], out: Path
) -> tuple[Clip, ...]:
    """Gives each clip that has no split the one that it had among the `earlier` clips of `out`.

    Warns of earlier rows that are gone, and of held-out pairs that a corrected label now trains.
    """
    earlier_splits = {key: clip.split for clip in earlier for key in _match_keys(clip)}
    present = {key for clip in clips for key in _match_keys(clip)}
    gone = [clip.id for clip in earlier if present.isdisjoint(_match_keys(clip))]
    if gone:
        log.warning(
            "The table no longer has %d of the rows of %s:%s", len(gone), out, bulleted(gone, 5)
        )

    filled = []
    for clip in clips:
        matches = [earlier_splits[key] for key in _match_keys(clip) if key in earlier_splits]
        if matches and not clip.split:
            clip = dataclasses.replace(clip, split=matches[0])
        filled.append(clip)

    held_out = {pair_of(clip) for clip in earlier} - _trained_pairs(earlier)
    now_trained = sorted(held_out & _trained_pairs(filled))
    if now_trained:
        log.warning(
            "These pairs were held out, but rows that are in train now show them:%s",
            bulleted(" · ".join(pair) for pair in now_trained),
        )
    return tuple(filled)


def _match_keys(clip: Clip) -> list[Hashable]:
    """Returns what a row is recognised by in a later version of its table, the surest first.

    Its footage alone finds it if its label was corrected, and its id and pair if its video moved.
    """
    return [(clip.source, pair_of(clip)), clip.source, (clip.id, pair_of(clip))]


def _trained_pairs(clips: Iterable[Clip]) -> set[Pair]:
    return {pair_of(clip) for clip in clips if clip.split == "train"}


def _warn_of_divided_recordings(clips: Sequence[Clip], splits: Sequence[str]) -> None:
    """Warns of new rows that were put in val or test, though their recording is in train."""
    groups = clip_groups(clips)
    in_train = {group for group, split in zip(groups, splits, strict=True) if split == "train"}
    divided = []
    for clip, split, group in zip(clips, splits, groups, strict=True):
        if not clip.split and split != "train" and group in in_train:
            divided.append(clip.id)
    if divided:
        log.warning(
            "These new rows show a held-out pair, so they stay out of train, though their "
            "recording is in it:%s",
            bulleted(divided, 5),
        )
