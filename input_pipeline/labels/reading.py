"""Reads `Labels` from one source, and from any further ones that add to it or correct it."""

import collections
import dataclasses
import logging
import os
from pathlib import Path

from input_pipeline.clips import Clip
from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels import (
    label_files,
    merging,
    page_saves,
    pair_lists,
    review_edits,
    reviews,
    spellings,
    split_names,
)
from input_pipeline.labels.columns import MissingColumnsError
from input_pipeline.labels.label_set import Labels
from input_pipeline.labels.rows import Rows
from input_pipeline.names import is_action_verb
from input_pipeline.settings import ReadingSettings

_GROUPING = "recording", "split"

log = logging.getLogger(__name__)


def read_labels(
    path: str | os.PathLike[str] | Rows,
    videos: str | Path | None = None,
    settings: ReadingSettings = label_files.DEFAULTS,
) -> Labels:
    """Reads labelled clips. A video is opened only where its rate or length decides a time.

    Args:
        path: A label file, a folder of labels, or rows from code, which are dictionaries.
        videos: The folder that the clips' paths start from. By default it is that of the labels,
            or for rows from code the working directory.
        settings: How to read the files, for which `config.data` will do. The files in its
            `more_labels` are read afterwards, and each adds to or corrects those before it.
    """
    paths = [Path(more).expanduser() for more in settings.more_labels]
    sources: list[tuple[Path, list[Clip]]] = []
    if isinstance(path, str | os.PathLike):
        name = Path(path).expanduser()
        paths.insert(0, name)
    else:
        name = Path("The list of rows")
        given = label_files.read_rows(name, path, video_folder(name, videos), settings)
        sources.append((name, given))

    files = [file for each in paths for file in reviews.label_files(each)]
    for file in page_saves.without_replaced(files):
        file_videos, choices = videos, [settings]
        if file != name and reviews.is_review(file):
            # What a timeline wrote needs no settings, and those of the first labels would not fit.
            file_videos, choices = None, _with_fewer_columns(settings, label_files.DEFAULTS)
        elif len(files) > 1 or sources:
            choices += _with_fewer_columns(settings, settings)
        actions = [row for _, rows in sources for row in rows if is_action_verb(row.verb)]
        if actions:
            has_objects = bool(actions[0].object)
            choices = [choice.for_labels_like(has_objects) for choice in choices]
        sources.append((file, _read_with_any(choices, file, file_videos)))
    reviews.warn_of_corrections_left_out(files)
    sources = _with_splits_of_their_names(sources)

    rows = spellings.with_one_spelling_per_class(merging.merged(sources))
    if len(sources) > 1:
        rows = spellings.with_one_spelling_per_recording(name, rows)
    labels = Labels.of_rows(name, rows)
    _warn_of_what_is_missing(labels, has_several_sources=len(sources) > 1)
    # A published split, such as Sth-com with its `notebook` and `note book`, is not to be edited.
    if not pair_lists.is_split_folder(name):
        spellings.warn_of_similar_names(labels.clips)
    return labels


def read_corrected_file(path: Path, has_objects: bool) -> list[Clip]:
    """Returns the rows of one of a review folder's files, with what a person changed checked."""
    return _read_file(path, None, label_files.DEFAULTS.for_labels_like(has_objects))


def video_folder(labels: Path, videos: str | Path | None) -> Path:
    """Returns the folder that clips' paths start from: `videos`, or else that of the labels."""
    if videos:
        folder = Path(videos).expanduser()
    elif labels.is_dir():
        folder = labels
    else:
        folder = labels.parent
    if not folder.is_dir():
        raise UserError(f"The video folder {folder} does not exist.")
    return folder.resolve()


def _with_splits_of_their_names(
    sources: list[tuple[Path, list[Clip]]],
) -> list[tuple[Path, list[Clip]]]:
    """Gives sources such as `train.csv` and `test.csv` those splits, if no row states one."""
    splits = [split_names.of_file(path.resolve()) for path, _clips in sources]
    has_splits = any(clip.split for _path, clips in sources for clip in clips)
    if has_splits or None in splits or len(set(splits)) < 2:
        return sources
    log.info("The labels' names are read as their splits: %s.", ", ".join(map(str, splits)))
    named = []
    for (path, clips), split in zip(sources, splits, strict=True):
        named.append((path, [dataclasses.replace(clip, split=split) for clip in clips]))
    return named


def _with_fewer_columns(given: ReadingSettings, base: ReadingSettings) -> list[ReadingSettings]:
    """Returns `base` with ever fewer of the `given` columns, which may be meant for another file.

    Those that say who or what was filmed are kept longest, since a leak follows if they are missed.
    """
    grouping = [f"{ours}={theirs}" for ours, theirs in given.column_pairs if ours in _GROUPING]
    choices = dict.fromkeys([",".join(grouping), *grouping, ""])
    return [base.model_copy(update={"columns": columns or None}) for columns in choices]


def _read_with_any(
    choices: list[ReadingSettings], path: Path, videos: str | Path | None
) -> list[Clip]:
    """Reads a file with the first settings whose columns it has, or else raises the first error."""
    errors = []
    for settings in choices:
        try:
            return _read_file(path, videos, settings)
        except MissingColumnsError as error:
            errors.append(error)
    raise errors[0]


def _read_file(path: Path, videos: str | Path | None, settings: ReadingSettings) -> list[Clip]:
    """Reads the rows of one file or folder. In a review, what a person changed is worked out."""
    if not path.exists():
        raise UserError(f"There are no labels at {path}. Give a table, or a dataset's folder.")
    folder = video_folder(path, videos)
    if reviews.is_document(path):
        return review_edits.read_document(path, folder, settings)
    rows = label_files.read(path, folder, settings)
    began_as_guesses = all(row.checked is not None for row in rows)
    if began_as_guesses and reviews.is_folder(path.parent):
        return review_edits.of_table(path, rows)
    if reviews.is_review(path) and reviews.is_folder(path.parent) and path.is_file():
        raise UserError(
            f"{path} lacks the column `probability` or `seen`, without which a model's guesses "
            "would be taken for your labels. Put both back; they may be empty. If every row is "
            "right, move the table out of this folder instead."
        )
    return rows


def _warn_of_what_is_missing(labels: Labels, has_several_sources: bool) -> None:
    """Warns of guesses that nobody checked, and of added videos whose recording is not named."""
    if labels.guesses:
        log.warning(
            "A model's guesses that nobody checked or edited are left out: %d in all. "
            "To use one, check it in its page, or set its `checked` to 1.",
            len(labels.guesses),
        )
    if not has_several_sources:
        return
    videos_of = collections.defaultdict(set)
    for row in labels.clips + labels.idle:
        videos_of[row.recording].add(row.source.path)
    unnamed = videos_of.pop(None, set())
    if unnamed and any(len(videos) > 1 for videos in videos_of.values()):
        log.warning(
            "The other videos are grouped by a column, which these lack. Add it, or each of them "
            "is tested as a recording or a person of its own:%s",
            bulleted(sorted(video.name for video in unnamed), 5),
        )
