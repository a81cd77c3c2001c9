"""The lists of MMAction2 and UCF101: a clip's path and its class's number on each line.

A list of folders of frames has the number of frames before the class. UCF101's test lists have no
number, since the clip's folder is its class. The list's own name says which split it is.
"""

import dataclasses
import logging
import re
from pathlib import Path
from typing import NamedTuple

from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels import class_files, format_rows, split_names, video_search
from input_pipeline.labels.format_rows import Entry
from input_pipeline.labels.formats import Format, KnownBy, LabelFile
from input_pipeline.labels.tables import Table
from input_pipeline.names import letters
from input_pipeline.video import measures
from input_pipeline.video.sources import VIDEO_SUFFIXES

_SUFFIXES = "|".join(re.escape(suffix) for suffix in sorted(VIDEO_SUFFIXES))
_VIDEO_LINE = re.compile(rf"(?i)([^\t]+(?:{_SUFFIXES}))((?:[\s,]+\d+)*)")
# Only the folders above a folder of frames may have spaces, or any sentence would be such a line.
_FOLDER_LINE = re.compile(r"((?:[^\t,;/]+/)*[^\s,;/]+)((?: +\d+)+)")
# A name in place of the number: one word after a space, or one cell after a comma or a tab.
_NAMED_LINE = re.compile(rf"(?i)([^\t,;]+(?:{_SUFFIXES}))(?: +(?=\S+$)| *[,\t] *)([^\W\d][^\t,;]*)")
_HMDB51_LIST = re.compile(r".+_test_split\d")

log = logging.getLogger(__name__)


class _Line(NamedTuple):
    place: str
    video: str
    number: int | None
    name: str | None = None
    frames: int | None = None

    @property
    def folder(self) -> str:
        return Path(self.video).parent.name


def recognises(file: LabelFile) -> bool:
    if file.path.is_dir():
        return bool(_lists_in(file))
    first_lines = [line for line in file.text[:4096].split("\n", 9)[:3] if line.strip()]
    return file.suffix != ".json" and bool(first_lines) and all(map(_match, first_lines))


def read(file: LabelFile) -> Table:
    """Returns a row for each line of a list, or of a folder's list for each split."""
    lists = _one_for_each_split(file) if file.path.is_dir() else [file]
    lines_by_list = {each.path: _lines(each) for each in lists}
    every_line = [line for lines in lines_by_list.values() for line in lines]
    names = _class_names(lists[0], every_line)
    search = video_search.VideoSearch(file.videos)
    entries = []
    for path, lines in lines_by_list.items():
        split = split_names.of_file(path)
        for line in lines:
            video = search.find(line.video, [split] if split else []) or line.video
            if line.frames is not None and (file.videos / video).is_file():
                _check_frame_count(path, line, file.videos / video)
            label = line.name or line.folder
            if line.number is not None:
                label = names[line.number]
            values = {
                "path": video,
                "label": label,
                "split": split,
                "recording": format_rows.recording_in(line.video),
            }
            entries.append(Entry(line.place, values))
    return format_rows.as_table(file.path, entries)


def _match(line: str) -> re.Match[str] | None:
    """Parses a line that lists one clip, in any of the forms that such lists have."""
    line = line.strip()
    return (
        _VIDEO_LINE.fullmatch(line) or _FOLDER_LINE.fullmatch(line) or _NAMED_LINE.fullmatch(line)
    )


def _check_frame_count(path: Path, line: _Line, video: Path) -> None:
    """Refuses `a 3 5` for a video of many more than 3 frames, since 3 is then a class as well."""
    header = measures.header(video)
    if header and 2 * (line.frames or 0) < header.frames:
        raise UserError(
            f"{path.parent / line.place}: has two numbers, and the first is not the number of "
            f"frames of {video.name}. Give each clip one class."
        )


def _lists_in(folder: LabelFile) -> list[LabelFile]:
    """Returns the lists that are named for a split, in a folder or else in one of its folders."""
    for pattern in "*.txt", "*[Ll]ist*/*.txt", "annotations/*.txt", "*.csv":
        paths = [path for path in sorted(folder.path.glob(pattern)) if split_names.of_file(path)]
        files = [dataclasses.replace(folder, path=path) for path in paths]
        lists = [each for each in files if not each.path.name.startswith(".") and recognises(each)]
        if lists:
            return lists
    return []


def _one_for_each_split(folder: LabelFile) -> list[LabelFile]:
    """Returns a folder's lists. Of numbered ones, as UCF101 has three, it takes the first."""
    every = _lists_in(folder)
    splits = {split_names.of_file(each.path) for each in every}
    lists = every
    numbers = [re.findall(r"\d+", each.path.stem) for each in lists]
    if len(splits) < len(every):
        lists = [each for each, found in zip(lists, numbers, strict=True) if found == min(numbers)]
    names = [each.path.name for each in lists]
    if len(lists) != len(splits) or {split_names.of_file(each.path) for each in lists} != splits:
        raise UserError(
            f"{folder.path} has several lists for one split. Give the lists to use, each as labels "
            f"of its own:{bulleted(str(each.path) for each in every)}"
        )
    log.info("%s: the lists %s are read.", folder.path, ", ".join(names))
    return lists


def _lines(file: LabelFile) -> list[_Line]:
    """Parses a list, and refuses the lines that do not give one clip and one class."""
    if _HMDB51_LIST.fullmatch(file.path.stem):
        raise UserError(
            f"{file.path} is one of HMDB51's lists, whose numbers are splits and not classes. Give "
            "the folder that has a folder of videos for each class."
        )
    lines = []
    problems = []
    for count, text in enumerate(file.text.split("\n"), 1):
        if not text.strip():
            continue
        place = f"{file.path.name}, line {count}"
        match = _match(text)
        if match and match.re is _NAMED_LINE:
            lines.append(_Line(place, match[1].replace("\\", "/"), None, name=match[2]))
            continue
        numbers = [int(number) for number in re.findall(r"\d+", match[2])] if match else []
        most_numbers = 2 if match and match.re is _FOLDER_LINE else 1
        video = match[1].replace("\\", "/") if match else ""
        line = _Line(place, video, numbers[-1] if numbers else None)
        if len(numbers) == 2:
            line = line._replace(frames=numbers[0])
        if match is None or len(numbers) > most_numbers or not (numbers or line.folder):
            problems.append(f"line {count}: {text.strip()[:100]!r}")
        lines.append(line)
    if problems:
        raise UserError(
            f"{file.path} has lines that are not a path and the number of one class, as in "
            "`a.mp4 3`. Correct them, or write a table under a header such as path,start,end,label:"
            + bulleted(problems)
        )
    return lines


def _class_names(file: LabelFile, lines: list[_Line]) -> dict[int, str]:
    """Names the lines' numbers, by the class file beside the list or else by the clips' folders."""
    names = class_files.names_near(file.path.parent, file.settings.encoding)
    numbered = {(line.number, line.folder) for line in lines if line.number is not None}
    folders = {number: folder for number, folder in numbered if folder}
    if not names:
        are_classes = 1 < len(numbered) == len(folders) == len(set(folders.values()))
        if are_classes:
            return folders
        if len({line.number is None for line in lines}) > 1:
            raise UserError(f"{file.path} has lines with no class's number. Add theirs.")
        return {number: str(number) for number, _folder in numbered}

    # MMAction2 counts from 0, even beside UCF101's class file, which counts from 1.
    for shift in 0, 1, -1:
        shifted = {number - shift: name for number, name in names.items()}
        if all(letters(shifted.get(number, "?")) == letters(name) for number, name in numbered):
            return shifted
    if min(names) == 1 and _count_from_0(file, lines):
        names = {number - 1: name for number, name in names.items()}
    unknown = [line.place for line in lines if line.number is not None and line.number not in names]
    if unknown:
        raise UserError(
            f"The class file beside {file.path} names the classes {min(names)} to {max(names)}, "
            "which these lines go beyond. Add the missing classes. If the list counts from 1, put "
            f"each class's number before its name, as in `1 wave`:{bulleted(unknown, 5)}"
        )
    return names


def _count_from_0(file: LabelFile, lines: list[_Line]) -> bool:
    """Whether these lines have a class 0, or any other split's list beside them has."""
    if any(line.number == 0 for line in lines):
        return True
    for other in _lists_in(dataclasses.replace(file, path=file.path.parent)):
        if re.search(r"(?m)[\s,]0\s*$", other.text):
            return True
    return False


FORMAT = Format("MMAction2's and UCF101's lists", KnownBy.CONTENT, recognises, read)
