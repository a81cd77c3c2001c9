"""Which files on disk are clips: videos, and folders of frames."""

import collections
import functools
import os
import re
from collections.abc import Collection
from pathlib import Path

from input_pipeline.errors import UserError, bulleted

VIDEO_SUFFIXES = frozenset(
    f".{suffix}"
    for suffix in "3gp avi flv gif m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv ts webm wmv".split()  # noqa: SIM905
)
_FRAME_NAME = re.compile(r"(.*?)(\d+)(\D*\.(?:bmp|jpe?g|png|tiff?|webp))", re.IGNORECASE)


def clips_under(folder: Path, above: tuple[Path, ...] = ()) -> list[Path]:
    """Videos and folders of frames, at any depth. A folder that cannot be listed counts as one."""
    try:
        paths, sequences = _visible(folder), _sequences(folder)
    except OSError:
        return [folder]
    above, clips = (*above, folder.resolve()), []
    for path in paths:
        if os.path.isdir(path) and path.resolve() not in above:
            clips += clips_under(path, above)
        elif path.suffix.lower() in VIDEO_SUFFIXES:
            clips.append(path)
    # A preview among frames leaves them a clip; a thumbnail beside each video does not make one.
    is_frames = sequences and len(sequences[0]) > 2 * len(clips)
    return [folder, *clips] if is_frames else clips


def find(root: Path, names: Collection[str], *, folders: bool = False) -> dict[str, Path]:
    """The video, or else the folder, of each name, at any depth. A missing one is `root / name`.

    The search goes level by level, and so ends above any extracted frames that lie deeper.
    """
    found: dict[str, Path] = {}
    missing, level, visited = set(names), [root], {root.resolve()}
    while missing and level:
        matches: dict[str, list[Path]] = collections.defaultdict(list)
        below: list[Path] = []
        for entry in (entry for folder in level for entry in _entries(folder)):
            stem, suffix = os.path.splitext(entry.name)
            if not entry.is_dir():
                if not folders and stem in missing and suffix.lower() in VIDEO_SUFFIXES:
                    matches[stem].append(Path(entry))
            elif (real := Path(entry).resolve()) not in visited:
                visited.add(real)
                is_clip = folders and entry.name in names
                (matches[entry.name] if is_clip else below).append(Path(entry))
        for name in sorted(missing & matches.keys()):
            if len({path.resolve() for path in matches[name]}) > 1:
                raise UserError(
                    f"{root} holds {name} more than once. Set data.videos to a folder with only "
                    f"one of these:{bulleted(map(str, matches[name]))}"
                )
            found[name] = matches[name][0]
        missing, level = missing - found.keys(), below
    return found | {name: root / name for name in missing}


def numbered_files(folder: Path, numbers: range) -> list[Path]:
    """Those of `frame_files` that have these numbers. The folder is listed once for all calls."""
    by_number = _files_by_number(folder, folder.stat().st_mtime_ns)
    return [folder / by_number[number] for number in numbers if number in by_number]


def frame_files(folder: Path) -> list[Path]:
    """The longest run of pictures that differ only in a number, in the order of that number."""
    sequences = _sequences(folder)
    if not sequences:
        raise UserError(f"{folder}: holds no numbered pictures, such as 1.png or frame_0001.jpg.")
    longest, *others = sequences
    if others and 2 * len(others[0]) > len(longest):
        raise UserError(
            f"{folder}: holds two sequences, from {longest[0].name} and from {others[0][0].name}. "
            "Give each clip a folder of its own."
        )
    return longest


@functools.lru_cache(maxsize=32)
def _files_by_number(folder: Path, _modified: int) -> dict[int, str]:
    matches = (_FRAME_NAME.fullmatch(path.name) for path in frame_files(folder))
    return {int(match[2]): match[0] for match in matches if match}


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    """None, for a folder such as a disk's `lost+found`."""
    try:
        with os.scandir(folder) as entries:
            visible = [entry for entry in entries if not entry.name.startswith(".")]
    except PermissionError:
        return []
    return sorted(visible, key=lambda entry: entry.name)


def _sequences(folder: Path) -> list[list[Path]]:
    numbered = collections.defaultdict(list)
    for path in _visible(folder):
        if match := _FRAME_NAME.fullmatch(path.name):
            numbered[match[1].casefold(), match[3].casefold()].append((int(match[2]), path))
    sequences = [[path for _, path in sorted(frames)] for frames in numbered.values()]
    return sorted(sequences, key=len, reverse=True)


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
