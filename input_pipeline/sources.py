"""Which files on disk are clips: videos, and folders of frames."""

import collections
import os
import re
from pathlib import Path

from input_pipeline.errors import UserError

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


def _sequences(folder: Path) -> list[list[Path]]:
    numbered = collections.defaultdict(list)
    for path in _visible(folder):
        if match := _FRAME_NAME.fullmatch(path.name):
            numbered[match[1].casefold(), match[3].casefold()].append((int(match[2]), path))
    sequences = [[path for _, path in sorted(frames)] for frames in numbered.values()]
    return sorted(sequences, key=len, reverse=True)


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
