"""Reads `Labels` from one source, and from any further ones that add to it or correct it."""

import contextlib
import dataclasses
import os
from pathlib import Path

from input_pipeline.clips import Clip
from input_pipeline.errors import UserError
from input_pipeline.labels import label_files, merging, reviews, spellings
from input_pipeline.labels.columns import MissingColumnsError
from input_pipeline.labels.formats import elan
from input_pipeline.labels.label_set import Labels
from input_pipeline.labels.rows import Rows
from input_pipeline.settings import ReadingSettings


def read_labels(
    path: str | os.PathLike[str] | Rows,
    videos: str | Path | None = None,
    settings: ReadingSettings = label_files.DEFAULTS,
) -> Labels:
    """Reads labelled clips. No video is decoded.

    Args:
        path: A label file, a folder of labels, or rows from code, which are dictionaries.
        videos: The folder that the clips' paths start from. By default it is that of the labels,
            or for rows from code the working directory.
        settings: How to read the files, for which `config.data` will do. The files in its
            `more_labels` are read afterwards, and each adds to or corrects those before it.
    """
    sources = [Path(more).expanduser() for more in settings.more_labels]
    clips: list[Clip] = []
    if isinstance(path, str | os.PathLike):
        name = Path(path).expanduser()
        sources.insert(0, name)
    else:
        name = Path("The list of rows")
        clips = label_files.read_rows(name, path, video_folder(name, videos), settings)

    files = [file for source in sources for file in reviews.label_files(source)]
    read_file = _read_one_of_several if len(files) > 1 else _read_file
    for file in files:
        file_videos, file_settings = videos, settings
        # What a timeline wrote needs no settings, and those of the first labels would not fit it.
        if file != name and reviews.is_review(file):
            file_videos, file_settings = None, label_files.DEFAULTS
        if clips:
            file_settings = file_settings.for_labels_like(has_objects=bool(clips[0].object))
            later = read_file(file, file_videos, file_settings)
            clips = spellings.with_one_spelling_per_class(merging.merged(clips, later, file))
        else:
            clips = read_file(file, file_videos, file_settings)
    reviews.warn_of_corrections_left_out(files)

    clips, guesses = merging.without_guesses(clips)
    labels = Labels(name, tuple(clips), guesses=tuple(guesses))
    # A published split, such as Sth-com with its `notebook` and `note book`, is not to be edited.
    if not name.is_dir():
        spellings.warn_of_similar_names(clips)
    return labels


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


def _read_one_of_several(
    path: Path, videos: str | Path | None, settings: ReadingSettings
) -> list[Clip]:
    """Reads a file's clips, and tries again without the `columns` setting if that does not fit.

    All the files share the one setting, which may be meant for another of them. If the second try
    fails too, the first error is raised.
    """
    try:
        return _read_file(path, videos, settings)
    except MissingColumnsError:
        with contextlib.suppress(UserError):
            return _read_file(path, videos, settings.model_copy(update={"columns": None}))
        raise


def _read_file(path: Path, videos: str | Path | None, settings: ReadingSettings) -> list[Clip]:
    """Reads the clips of one file or folder.

    An ELAN document that `rcore timeline` wrote holds a model's guesses. ELAN has no mark for a
    checked segment, so all count as checked if the file has been saved again, and otherwise none.
    """
    if not path.exists():
        raise UserError(f"There are no labels at {path}. Give a CSV file or a folder of splits.")
    folder = video_folder(path, videos)
    digest_as_written = None
    if path.suffix == ".eaf":
        digest_as_written = reviews.record(path.parent).get(path.name)
    if digest_as_written is None:
        return label_files.read(path, folder, settings)

    # A timeline may have found no action in its video.
    if not elan.read_document(path, folder):
        return []
    is_edited = reviews.digest(path) != digest_as_written
    clips = label_files.read(path, folder, settings)
    return [dataclasses.replace(clip, checked=is_edited) for clip in clips]
