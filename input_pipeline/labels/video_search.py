"""Finds the videos that a dataset names by an id or a partial path, wherever it keeps them."""

import collections
import functools
import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from input_pipeline.errors import UserError, bulleted
from input_pipeline.names import folded
from input_pipeline.video import sources
from input_pipeline.video.sources import VIDEO_SUFFIXES

# As deep as `videos/train/class/clip.mp4`.
_DEEPEST_LEVEL = 4
# A folder with such a name holds labels alone, and the videos are in another beside it.
_LABELS_FOLDER = re.compile(r"(?i)annotation|label|ground_?truth|^gt$|list|split|subtitle")
_NOT_VIDEOS = ("__MACOSX", "features")
# What follows the video's name in that of its labels: `a.en.srt`, or `a_labels.csv`.
_ADDED_TO_A_NAME = re.compile(
    r"(?i)(?:\.[a-z]+(?:-\w+)?|[-_. ]+(?:labels?|annotations?|phases?|en|eng))$"
)
_NAMES_NO_VIDEO = re.compile(r"(?i)labels?(?: track| \d+)?|annotations?|subtitles?|frames")

log = logging.getLogger(__name__)


class VideoSearch:
    """Looks under `videos`, and beside that folder if it is one of labels, such as `annotations`.

    Every path that it returns starts from `videos`.
    """

    def __init__(self, videos: Path) -> None:
        self._videos = videos.resolve()

    def find(self, name: str, folders: Sequence[str] = ()) -> str | None:
        """Returns the video or folder of frames whose path ends in `name`, or None.

        The name may lack its extension. Of several matches, those under the likely `folders` are
        preferred, and any that remain are an error.
        """
        wanted = Path(name.replace("\\", "/"))
        if os.path.isfile(self._videos / wanted):
            return wanted.as_posix()
        # This spares a search of everything below, and copies there do not compete with it.
        in_place = sources.similar(self._videos / f"{wanted}.mp4")
        if len(in_place) == 1 and in_place[0].stem == wanted.name:
            return self._from_videos(in_place[0])
        has_suffix = wanted.suffix.lower() in VIDEO_SUFFIXES
        stem = wanted.stem if has_suffix else wanted.name
        matches = [path for path in self._by_stem.get(folded(stem), []) if _ends_in(path, wanted)]
        matches = [path for path in matches if path.is_file()] or matches
        matches = [path for path in matches if stem in (path.stem, path.name)] or matches
        matches = [path for path in matches if path.name == wanted.name] or matches
        for folder in folders:
            matches = [path for path in matches if folder in path.parts] or matches
        if len({path.resolve() for path in matches}) > 1:
            raise UserError(
                f"{name!r} could be any of these. Set `videos` (--videos, or --config.data.videos) "
                f"to a folder with only one of them, or move the rest:{bulleted(map(str, matches))}"
            )
        return self._from_videos(matches[0]) if matches else None

    def beside(self, labels: Path) -> str:
        """Returns the video that a label file is named after, such as `a.mp4` for `a.en.srt`."""
        folder = labels.parent.resolve()
        if not folder.is_relative_to(self._videos):
            folder = self._videos
        for stem in labels.stem, _ADDED_TO_A_NAME.sub("", labels.stem):
            found = self.find(self._from_videos(folder / stem)) or self.find(stem)
            if found and (self._videos / found).resolve() != folder:
                return found
        only = self.only_video()
        if only and _NAMES_NO_VIDEO.fullmatch(labels.stem):
            return only
        raise UserError(
            f"{labels} does not say which video it labels, and {self._videos} has none of its "
            f"name. Name the two alike, as in {labels.stem}.mp4, or give the video's folder as "
            "`videos` (--videos, or --config.data.videos)."
        )

    def beside_each(self, files: Sequence[Path]) -> dict[Path, str]:
        """Maps each label file to its video. Two files for one video are an error."""
        file_of: dict[str, Path] = {}
        for file in files:
            first = file_of.setdefault(self.beside(file), file)
            if first != file:
                raise UserError(f"{first} and {file} label the same video. Remove one of them.")
        return {file: video for video, file in file_of.items()}

    def only_video(self) -> str | None:
        """Returns the one video that there is, or None if there are more or none."""
        videos = self._all_videos()
        return videos[0] if len(videos) == 1 else None

    def warn_of_unlabelled(self, labelled: Iterable[str]) -> None:
        """Names the videos that are not among these."""
        known = {folded(os.path.normpath(path)) for path in labelled}
        known |= {os.path.splitext(path)[0] for path in known}
        others = [path for path in self._all_videos() if folded(path) not in known]
        others = [path for path in others if os.path.splitext(folded(path))[0] not in known]
        if others:
            log.warning("These videos have no label, and are left out:%s", bulleted(others, 5))

    def _all_videos(self) -> list[str]:
        paths = [path for found in self._by_stem.values() for path in found if path.is_file()]
        return sorted(self._from_videos(path) for path in paths)

    def _from_videos(self, path: Path) -> str:
        return Path(os.path.relpath(path, self._videos)).as_posix()

    @functools.cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        """Lists the videos, and the folders, which may hold frames, by their `folded` stems."""
        paths = list(_walk(self._videos, _DEEPEST_LEVEL))
        has_videos = any(path.suffix.lower() in VIDEO_SUFFIXES for path in paths)
        if not has_videos and is_of_labels(self._videos):
            paths = list(_walk(self._videos.parent, _DEEPEST_LEVEL))
        by_stem = collections.defaultdict(list)
        for path in paths:
            is_video = path.suffix.lower() in VIDEO_SUFFIXES
            by_stem[folded(path.stem if is_video else path.name)].append(path)
        return by_stem


def is_of_labels(folder: Path) -> bool:
    """Whether a folder is named as one that holds only labels is, such as `annotations`."""
    return bool(_LABELS_FOLDER.search(folder.resolve().name))


def files_of(path: Path, *suffixes: str) -> list[Path]:
    """Returns the visible files with these suffixes in a folder, or the path if it is one."""
    paths = [path]
    if path.is_dir():
        paths = sorted(each for each in path.iterdir() if not each.name.startswith("."))
    return [each for each in paths if each.suffix.lower() in suffixes and each.is_file()]


def _ends_in(path: Path, wanted: Path) -> bool:
    """Whether the folders above a path agree with those of `wanted`, as far as that has any.

    An absolute path is another machine's, so of its folders only the last must agree.
    """
    folders = [folded(part) for part in wanted.parent.parts]
    if wanted.is_absolute() or ":" in str(wanted.parent):
        folders = folders[-1:]
    found = [folded(part) for part in path.parent.parts]
    return not folders or found[-len(folders) :] == folders


def _walk(folder: Path, levels: int) -> Iterator[Path]:
    """Yields the visible videos and folders, down to this many levels below a folder."""
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        return
    for entry in entries:
        if entry.name.startswith(".") or entry.name in _NOT_VIDEOS:
            continue
        if entry.is_dir():
            yield Path(entry)
            if levels > 1:
                yield from _walk(Path(entry), levels - 1)
        elif os.path.splitext(entry.name)[1].lower() in VIDEO_SUFFIXES:
            yield Path(entry)
