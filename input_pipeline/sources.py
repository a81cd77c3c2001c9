"""Which files on disk are clips: videos, and folders of frames."""

import collections
import re
from pathlib import Path

from input_pipeline.errors import UserError

VIDEO_SUFFIXES = frozenset(
    {
        ".3gp",
        ".avi",
        ".gif",
        ".m4v",
        ".mkv",
        ".mov",
        ".mp4",
        ".mpeg",
        ".mpg",
        ".mts",
        ".webm",
        ".wmv",
    }
)
_FRAME_NAME = re.compile(r"(.*?)(\d+)(\D*\.(?:bmp|jpe?g|png|tiff?|webp))", re.IGNORECASE)


def clips_under(folder: Path) -> list[Path]:
    """The videos at any depth. A folder with frames, and no clips inside it, is one clip."""
    clips = []
    for path in _visible(folder):
        if path.is_dir() and not path.is_symlink():
            clips += clips_under(path)
        elif path.suffix.lower() in VIDEO_SUFFIXES:
            clips.append(path)
    return clips or ([folder] if _sequences(folder) else [])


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
