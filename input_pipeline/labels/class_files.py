"""The file beside a dataset's lists that names its numbered classes, such as `classInd.txt`."""

import csv
import re
from pathlib import Path

from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels import contents, video_search
from input_pipeline.video.sources import VIDEO_SUFFIXES

_NAME = re.compile(
    r"(?i).*(?:class_?(?:ind|names|list|map)|classes|label_?(?:map|names|list)|categor).*"
    r"|labels|mapping|id2label|label2id|kinetics_?\d+_labels"
)
_NUMBER_HEADER = re.compile(r"(?i)(?:(?:class|label|action)[ _]?)?(?:id|idx|index|number)|#")
_NAME_HEADER = re.compile(
    r"(?i)(?:(?:class|label|action)[ _]?)?(?:name|label|class|action|category)"
)
_NUMBER_FIRST = re.compile(r"(?P<number>\d+)[\s:]+(?P<name>.+)")
_NUMBER_LAST = re.compile(r"(?P<name>.+?)[\s:]+(?P<number>\d+)")


def is_one(path: Path) -> bool:
    """Whether a file is named as a class file is."""
    # A `labels.csv` is more often the table of the clips.
    return bool(_NAME.fullmatch(path.stem)) and path.name.lower() != "labels.csv"


def names_near(folder: Path, encoding: str | None) -> dict[int, str]:
    """Returns the classes by their numbers, or nothing if no file names them.

    The file may be in the folder, in its `annotations` or `mapping`, or above a folder of lists.
    """
    places = [folder, folder / "annotations", folder / "mapping"]
    files = _files_in(places)
    if not files and video_search.is_of_labels(folder):
        files = _files_in([folder.resolve().parent])
    found = {file: _read(file, encoding) for file in files}
    found = {file: names for file, names in found.items() if names}
    if len({tuple(names.values()) for names in found.values()}) > 1:
        raise UserError(
            f"These files name the classes differently. Move all but the right one out of {folder}:"
            + bulleted(map(str, found))
        )
    return next(iter(found.values()), {})


def _files_in(folders: list[Path]) -> list[Path]:
    """Returns the files in these folders that look like a list of class names."""
    found: list[Path] = []
    for folder in folders:
        found += filter(is_one, video_search.files_of(folder, ".txt", ".csv", ".tsv", ".json"))
    return found


def _read(file: Path, encoding: str | None) -> dict[int, str]:
    """Returns each class's name by its number, from JSON, a table or a plain list."""
    text = contents.read_text(file, encoding)
    if file.suffix.lower() == ".json":
        return _from_json(contents.parse_json(file, text))
    lines = [line.strip() for line in text.rstrip().split("\n")]
    return _from_cells(file, lines) or _from_lines(lines)


def _from_json(value: object) -> dict[int, str]:
    """Reads a list of names, or a mapping from numbers to names or back. Other JSON gives none."""
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        return dict(enumerate(value))
    if not isinstance(value, dict):
        return {}
    if all(key.isdecimal() and isinstance(name, str) for key, name in value.items()):
        return {int(key): name for key, name in value.items()}
    names_clips = any(Path(key).suffix.lower() in VIDEO_SUFFIXES for key in value)
    if not names_clips and all(str(number).isdecimal() for number in value.values()):
        return {int(number): name for name, number in value.items()}
    return {}


def _from_cells(file: Path, lines: list[str]) -> dict[int, str]:
    """Reads delimited lines with a column of numbers and one of names. Other lines give none."""
    for delimiter in ",;\t":
        rows = list(csv.reader(filter(None, lines), delimiter=delimiter, skipinitialspace=True))
        if not rows or min(map(len, rows)) < 2:
            continue
        has_header = not any(cell.strip().isdecimal() for cell in rows[0])
        header = rows.pop(0) if has_header else []
        columns = [[cell.strip() for cell in column] for column in zip(*rows, strict=False)]
        numbers = [column for column in columns if all(cell.isdecimal() for cell in column)]
        texts = [column for column in columns if column not in numbers]
        # Classes may be called by numbers too.
        texts = texts or numbers[1:]
        if not (numbers and texts):
            continue
        chosen_numbers = _headed(_NUMBER_HEADER, header, columns, numbers)
        chosen_names = _headed(_NAME_HEADER, header, columns, texts)
        names = dict(zip(map(int, chosen_numbers), chosen_names, strict=True))
        if len(names) < len(rows):
            raise UserError(f"{file} gives one number to several classes.")
        return names
    return {}


def _headed(
    pattern: re.Pattern[str],
    header: list[str],
    columns: list[list[str]],
    candidates: list[list[str]],
) -> list[str]:
    """Returns the candidate column whose header fits the pattern, or else the first."""
    for cell, column in zip(header, columns, strict=False):
        if cell and column in candidates and pattern.fullmatch(cell.strip()):
            return column
    return candidates[0]


def _from_lines(lines: list[str]) -> dict[int, str]:
    """Reads a name on each line. Unless each has a number of its own, the lines count from 0."""
    words = lines[0].split()
    # A lone `action` may be a class, as it is beside `no action`.
    are_headers = all(_NUMBER_HEADER.fullmatch(w) or _NAME_HEADER.fullmatch(w) for w in words)
    if words and are_headers and lines[0].lower() != "action":
        lines = lines[1:]
    filled = [line for line in lines if line]
    for pattern in _NUMBER_FIRST, _NUMBER_LAST:
        matches = [match for match in map(pattern.fullmatch, filled) if match]
        names = {int(match["number"]): match["name"] for match in matches}
        # In `step 1`, `step 2`, the numbers are part of the names.
        if len(set(names.values())) == len(filled):
            return names
    return {number: line.strip('"') for number, line in enumerate(lines) if line}
