"""Which files on disk are clips: videos, and folders of frames."""

import collections
import contextlib
import functools
import itertools
import logging
import os
from collections.abc import Collection
from pathlib import Path

from input_pipeline.errors import UserError, bulleted
from input_pipeline.names import clean_name, folded
from input_pipeline.video import frame_names

VIDEO_SUFFIXES = frozenset(
    f".{suffix}"
    for suffix in "3gp avi flv gif m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv ts webm wmv".split()  # noqa: SIM905
)
_PICTURE_SUFFIXES = frozenset(
    f".{suffix}"
    for suffix in "bmp jfif jpeg jpg pgm png ppm tif tiff webp".split()  # noqa: SIM905
)

log = logging.getLogger(__name__)


def clips_under(folder: Path, above: tuple[Path, ...] = ()) -> list[Path]:
    """Lists videos and folders of frames at any depth. An unreadable folder counts as a clip.

    `above` holds the folders on the way here, so that a link back to one is not followed.
    """
    try:
        paths = _visible(folder)
    except OSError:
        return [folder]
    above += (folder.resolve(),)
    clips = []
    for path in paths:
        if os.path.isdir(path) and path.resolve() not in above:
            clips += clips_under(path, above)
        elif path.suffix.lower() in VIDEO_SUFFIXES:
            clips.append(path)
    sequences = frame_names.sequences(_pictures(paths))
    # A preview among frames leaves them a clip; a thumbnail beside each video does not make one.
    is_frames = sequences and len(sequences[0]) > 2 * len(clips)
    return [folder, *clips] if is_frames else clips


def find(root: Path, names: Collection[str], *, folders: bool = False) -> dict[str, Path]:
    """Maps each name to its video, or with `folders` its folder, or else to `root / name`.

    The search goes level by level, and so ends above any extracted frames that lie deeper.
    """
    found: dict[str, Path] = {}
    missing = set(names)
    level = [root]
    visited = {root.resolve()}
    while missing and level:
        matches: dict[str, list[Path]] = collections.defaultdict(list)
        below: list[Path] = []
        for entry in itertools.chain.from_iterable(map(_entries, level)):
            stem, suffix = os.path.splitext(entry.name)
            if not entry.is_dir():
                if not folders and stem in missing and suffix.lower() in VIDEO_SUFFIXES:
                    matches[stem].append(Path(entry))
                continue
            real = Path(entry).resolve()
            if real in visited:
                continue
            visited.add(real)
            if folders and entry.name in names:
                matches[entry.name].append(Path(entry))
            else:
                below.append(Path(entry))
        for name in sorted(missing & matches.keys()):
            if len({path.resolve() for path in matches[name]}) > 1:
                raise UserError(
                    f"{root} holds {name} more than once. Set data.videos to a folder with only "
                    f"one of these:{bulleted(map(str, matches[name]))}"
                )
            found[name] = matches[name][0]
        missing -= found.keys()
        level = below
    return found | {name: root / name for name in missing}


class Finder:
    """Finds files whose names differ in letter case or Unicode form, listing each folder once."""

    def __init__(self) -> None:
        self._listings: dict[Path, dict[str, list[str]]] = {}
        self._found: dict[Path, Path] = {}

    def __call__(self, path: Path) -> Path:
        """Returns the path as the disk spells it, keeping parts that match no file or several."""
        if path.parent == path:
            return path
        if path not in self._found:
            folder = self(path.parent)
            matches = self._listing(folder).get(folded(path.name), [])
            if len(matches) > 1:
                matches = [name for name in matches if clean_name(name) == clean_name(path.name)]
            self._found[path] = folder / (matches[0] if len(matches) == 1 else path.name)
        return self._found[path]

    def tail(self, root: Path, foreign: str) -> str | None:
        """Returns the longest tail of another machine's path that exists under `root`, or None."""
        parts = foreign.split("/")
        tails = ("/".join(parts[start:]) for start in range(len(parts)))
        return next((tail for tail in tails if os.path.exists(self(root / tail))), None)

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        """Returns the names in a folder by their `folded` form, or none if it cannot be listed."""
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            with contextlib.suppress(OSError, ValueError):
                for name in sorted(os.listdir(folder)):
                    listing.setdefault(folded(name), []).append(name)
        return self._listings[folder]


def similar(path: Path) -> list[Path]:
    """Returns the videos beside a missing one that differ from it only in spelling or suffix."""
    try:
        by_stem = _videos_by_stem(path.parent, path.parent.stat().st_mtime_ns)
    except (OSError, ValueError):
        return []
    return by_stem.get(folded(path.stem)) or by_stem.get(folded(path.name), [])


def video_named_like(path: Path) -> str:
    """Returns the name of the one video with this path's stem, or else that of an MP4 file."""
    found = similar(path)
    return (found[0] if len(found) == 1 else path.with_suffix(".mp4")).name


def numbered_files(folder: Path, numbers: range) -> list[Path]:
    """Returns the `frame_files` with these numbers. The folder is listed once for all calls."""
    by_number = _files_by_number(folder, folder.stat().st_mtime_ns)
    return [folder / by_number[number] for number in numbers if number in by_number]


def frame_files(folder: Path) -> list[Path]:
    """Returns, in order, the longest sequence of pictures whose names differ only in numbers."""
    return [folder / name for name in _longest_sequence(folder).values()]


@functools.lru_cache(maxsize=32)
def _files_by_number(folder: Path, _modified: int) -> dict[int, str]:
    """Caches a folder's frames. The time of its last change is only part of the cache's key."""
    return _longest_sequence(folder)


@functools.lru_cache(maxsize=32)
def _videos_by_stem(folder: Path, _modified: int) -> dict[str, list[Path]]:
    """Returns a folder's videos by their `folded` stem, cached until the folder changes."""
    by_stem: dict[str, list[Path]] = {}
    for path in _visible(folder):
        if path.suffix.lower() in VIDEO_SUFFIXES:
            by_stem.setdefault(folded(path.stem), []).append(path)
    return by_stem


def _longest_sequence(folder: Path) -> dict[int, str]:
    """Returns a folder's frames by their numbers. A second sequence of like length is an error."""
    pictures = _pictures(_visible(folder))
    sequences = frame_names.sequences(pictures)
    if not sequences:
        raise UserError(f"{folder}: holds no numbered pictures, such as 1.png or frame_0001.jpg.")
    longest, *others = sequences
    if others and 2 * len(others[0]) > len(longest):
        first, second = (sequence[min(sequence)] for sequence in sequences[:2])
        raise UserError(
            f"{folder}: holds two sequences, from {first} and from {second}. "
            "Give each clip a folder of its own."
        )
    left_out = sorted(set(pictures) - set(longest.values()))
    if left_out:
        log.warning(
            "%s: %d of its %d pictures are left out, since they are not named like %s:%s",
            folder,
            len(left_out),
            len(pictures),
            longest[min(longest)],
            bulleted(left_out, 3),
        )
    return longest


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    """Lists a folder's visible entries by name. A forbidden one, such as `lost+found`, is empty."""
    try:
        with os.scandir(folder) as entries:
            visible = [entry for entry in entries if not entry.name.startswith(".")]
    except PermissionError:
        return []
    return sorted(visible, key=lambda entry: entry.name)


def _pictures(paths: list[Path]) -> list[str]:
    return [path.name for path in paths if path.suffix.lower() in _PICTURE_SUFFIXES]


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
