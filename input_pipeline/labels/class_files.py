"""The file beside a dataset's lists that names its numbered classes, such as `classInd.txt`."""

import re
from pathlib import Path

from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels import contents, video_search

_NAME = re.compile(
    r"(?i).*(?:class_?(?:ind|names|list|map)|classes|label_?map|categor).*|labels|mapping"
)
_HEADER = re.compile(r"(?i)(?:(?:class_?|label_?)?(?:id|index|name|label|class)[\s,]*)+")
_NUMBER_FIRST = re.compile(r"(?P<number>\d+)[\s,:]+(?P<name>.+)")
_NUMBER_LAST = re.compile(r"(?P<name>.+?)[\s,:]+(?P<number>\d+)")


def is_one(path: Path) -> bool:
    """Whether a file is named as a class file is."""
    # A `labels.csv` is more often the table of the clips.
    return bool(_NAME.fullmatch(path.stem)) and path.name.lower() != "labels.csv"


def names_near(folder: Path, encoding: str | None) -> dict[int, str]:
    """Returns the classes by their numbers, from a folder or its `annotations`. It may be empty."""
    found = {}
    for place in folder, folder / "annotations":
        for file in video_search.files_of(place, ".txt", ".csv"):
            if is_one(file):
                found[file] = _read(file, encoding)
    if len({tuple(names.values()) for names in found.values()}) > 1:
        raise UserError(
            f"These files name the classes differently. Move all but the right one out of {folder}:"
            + bulleted(map(str, found))
        )
    return next(iter(found.values()), {})


def _read(file: Path, encoding: str | None) -> dict[int, str]:
    """Reads a name on each line. Unless each has a number of its own, the lines count from 0."""
    lines = [line.strip() for line in contents.read_text(file, encoding).rstrip().split("\n")]
    if _HEADER.fullmatch(lines[0]):
        lines = lines[1:]
    filled = [line for line in lines if line]
    for pattern in _NUMBER_FIRST, _NUMBER_LAST:
        matches = [match for match in map(pattern.fullmatch, filled) if match]
        names = {int(match["number"]): match["name"] for match in matches}
        # In `step 1`, `step 2`, the numbers are part of the names.
        if len(set(names.values())) == len(filled):
            return names
    return {number: line for number, line in enumerate(lines) if line}
