"""ELAN's export as tab-delimited text, which comes in two shapes.

One has a header, and a column for each tier. The other has no header, and a row for each
annotation: its tier, perhaps its participant and annotator, its times, and its text. The user
chooses which times are exported and in which formats, so that layout is worked out from the cells.
"""

import csv
import dataclasses
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from input_pipeline.errors import UserError
from input_pipeline.labels.formats import Format, KnownBy, LabelFile
from input_pipeline.labels.tables import header_key
from input_pipeline.labels.times import parse_seconds
from input_pipeline.labels.tracks import Annotation
from input_pipeline.video import sources

_MEDIA_LINE = re.compile(r'"?#(?P<address>.+?) -- offset: (?P<offset>-?\d+)')
_TIME_HEADER = re.compile(r"(Begin Time|End Time|Duration) - (.+)")
# Of the formats that an export may have side by side, the first is used. Timecodes are not.
_TIME_FORMATS = {
    "ss.msec": re.compile(r"\d+\.\d+"),
    "hh:mm:ss.ms": re.compile(r"\d+:\d\d:\d\d\.\d+"),
    "msec": re.compile(r"\d+"),
    "timecode": re.compile(r"\d+:\d\d:\d\d[:;]\d+"),
}
_ANNOTATION_ID = re.compile(r"\s+\[a\d+\]$")
_ROUNDING_SECONDS = 0.002


class _Video(NamedTuple):
    address: str
    offset_ms: int


class _Line(NamedTuple):
    """A row's line number and cells, and the .eaf `document` and the video that it is from."""

    number: int
    cells: list[str]
    document: str
    video: _Video | None


class _Row(NamedTuple):
    """A row's seconds, its text on each tier, and what links those texts to others."""

    start: float
    end: float
    texts: dict[str, str]
    links: tuple[str, ...]


def recognises(file: LabelFile) -> bool:
    return file.may_be_a_text_export and _parse(file.text) is not None


def read(file: LabelFile) -> list[Annotation]:
    """Returns an annotation for each tier of each row. One with no times is an error."""
    annotations = []
    for line, row in _parse(file.text) or []:
        place = f"line {line.number}"
        if row is None:
            raise UserError(
                f"{file.path}, {place}: has no begin and end time. Export both, as ss.msec."
            )
        video = line.video
        if video is None:
            video = _Video(_video_named_like(line.document or file.path.name, file.videos), 0)
        if video.offset_ms:
            raise UserError(
                f"{file.path}: {video.address} has an offset of {video.offset_ms} ms, which the "
                "export may or may not have added to the times. Give the .eaf file instead, or a "
                "folder of them."
            )
        for tier, text in row.texts.items():
            annotations.append(
                Annotation(video.address, row.start, row.end, tier, text, place, row.links)
            )
    return annotations


def _parse(text: str) -> list[tuple[_Line, _Row | None]] | None:
    """Returns each line with its row, or with None if its times cannot be read.

    If the text is in neither shape of ELAN's export, the whole result is None.
    """
    lines = _lines(text)
    first = next(lines, None)
    if first is None:
        return None

    header = first.cells
    has_time_headers = any(_TIME_HEADER.fullmatch(cell) for cell in header)
    if has_time_headers and "path" not in map(header_key, header):
        return [(line, _row_under(header, line)) for line in lines if line.cells != header]

    if first.video is None and "\t" not in text:
        return None
    layouts = _possible_layouts(first)
    if not layouts:
        return None
    all_lines = [first, *lines]
    for layout in layouts:
        if all(layout.span(line) for line in all_lines):
            return [(line, layout.row(line)) for line in all_lines]
    # No layout fits every line. If a video is named as ELAN does it, this is a faulty export.
    if first.video is None:
        return None
    return [(line, layouts[0].row(line)) for line in all_lines]


def _video_named_like(document: str, videos: Path) -> str:
    """Returns the address of a document's video, for an export that names only the document.

    That is the document's own address on the machine that exported it, with the name and suffix of
    the video under `videos` that is named like it.
    """
    *folders, name = document.replace("\\", "/").split("/")
    local = videos / name
    for first in range(len(folders)):
        candidate = videos.joinpath(*folders[first:], name)
        if sources.similar(candidate):
            local = candidate
            break
    folders.append(sources.video_named_like(local))
    return "/".join(folders)


def _lines(text: str) -> Iterator[_Line]:
    """Yields the lines that hold rows, each with the document and the video that it belongs to.

    An export of several documents names each one, on a line above its rows or in a cell of every
    row. A block of media lines may list that document's files, of which the first video counts.
    """
    document = ""
    video = None
    video_owner = ""
    is_in_media_block = False
    delimiter = ""
    for number, line in enumerate(io.StringIO(text), 1):
        media = _MEDIA_LINE.match(line)
        if media:
            if not is_in_media_block:
                video = None
                video_owner = ""
                is_in_media_block = True
            if video is None and Path(media["address"]).suffix.lower() in sources.VIDEO_SUFFIXES:
                video = _Video(media["address"], int(media["offset"]))
            continue
        is_in_media_block = False

        # The first row decides the delimiter: a spreadsheet may have saved the export as CSV.
        line_delimiter = delimiter or ("\t" if "\t" in line else ",")
        cells = _split_cells(line, line_delimiter)
        named = [cell for cell in cells if cell.lower().endswith(".eaf")]
        cells = ["" if cell in named else cell for cell in cells]
        if not any(cells):
            if named:
                document = named[-1].removeprefix("#")
                video = None
            continue
        delimiter = line_delimiter

        # A document with no media has no block of its own, and must not get the video before.
        row_owner = "".join(named)
        video_owner = video_owner or row_owner
        row_video = video if row_owner == video_owner else None
        yield _Line(number, cells, named[-1] if named else document, row_video)


@dataclasses.dataclass(frozen=True)
class _Layout:
    """Where the times are in an export with no header.

    From the cell `first_time` on come the begin in each of `format_count` formats, then the end in
    each, and then the duration in each if `time_count` is 3 and not 2. The text follows them.
    """

    first_time: int
    format_count: int
    time_count: int

    @property
    def text_column(self) -> int:
        return self.first_time + self.format_count * self.time_count

    def span(self, line: _Line) -> tuple[float, float] | None:
        """Returns a line's begin and end in seconds, or None if the line does not fit this layout.

        It fits if each format appears once, and all the formats and any duration agree.
        """
        if len(line.cells) < self.text_column:
            return None
        cells = line.cells[self.first_time : self.text_column]
        texts_by_format = {}
        for offset in range(self.format_count):
            texts = cells[offset :: self.format_count]
            name = _time_format_of(texts)
            if name is None or name in texts_by_format:
                return None
            texts_by_format[name] = texts

        readings = []
        for name in _TIME_FORMATS:
            if name in texts_by_format and name != "timecode":
                readings.append([_seconds(text, name) for text in texts_by_format[name]])
        if not readings:
            return None
        start, end = readings[0][:2]
        for reading in readings:
            for found, expected in zip(reading, (start, end, end - start), strict=False):
                if abs(found - expected) >= _ROUNDING_SECONDS:
                    return None
        return (start, end) if start <= end else None

    def row(self, line: _Line) -> _Row | None:
        """Reads a line by this layout, or returns None if it does not fit.

        The participant is the link, so that one person's verb goes with that person's object.
        """
        span = self.span(line)
        if span is None:
            return None
        start, end = span
        tier = line.cells[0]
        participant = line.cells[1] if self.first_time > 1 else ""
        text = line.cells[self.text_column] if self.text_column < len(line.cells) else ""
        return _Row(start, end, {tier: text}, (participant,) if participant else ())


def _possible_layouts(line: _Line) -> list[_Layout]:
    """Returns the layouts that fit a line of an export with no header, the likeliest first.

    Several may fit, since a participant or a text can be a number too. The likeliest has its text
    in the last filled cell. A line that begins with a video is no tier's, and fits none.
    """
    tier = line.cells[0]
    if not tier or Path(tier).suffix.lower() in sources.VIDEO_SUFFIXES:
        return []
    fitting = []
    for first_time, format_count, time_count in itertools.product((1, 2, 3), (4, 3, 2, 1), (3, 2)):
        layout = _Layout(first_time, format_count, time_count)
        if layout.span(line):
            fitting.append(layout)
    last_filled = max(index for index, cell in enumerate(line.cells) if cell)
    return sorted(fitting, key=lambda each: (abs(last_filled - each.text_column), -each.time_count))


def _row_under(header: list[str], line: _Line) -> _Row | None:
    """Reads a line of an export with a column for each tier, or returns None if it has no times.

    The line itself is the link, since the texts on one line belong together.
    """
    cells = dict(zip(header, line.cells, strict=False))
    texts = {name: text for name, text in cells.items() if not _TIME_HEADER.fullmatch(name)}
    for name, pattern in _TIME_FORMATS.items():
        begin = cells.get(f"Begin Time - {name}", "")
        end = cells.get(f"End Time - {name}", "")
        # A spreadsheet saves 3.000 as 3.
        if all(pattern.fullmatch(text) or text.isdecimal() for text in (begin, end)):
            return _Row(_seconds(begin, name), _seconds(end, name), texts, (f"line {line.number}",))
    return None


def _time_format_of(texts: list[str]) -> str | None:
    """Returns the name of the one of ELAN's time formats that all these texts are in, or None."""
    for name, pattern in _TIME_FORMATS.items():
        if all(pattern.fullmatch(text) for text in texts):
            return name
    return None


def _seconds(text: str, time_format: str) -> float:
    """Converts a time in one of ELAN's formats to seconds, to the millisecond that ELAN keeps."""
    if time_format == "msec":
        return int(text) / 1000
    return round(parse_seconds(text), 3)


def _split_cells(line: str, delimiter: str) -> list[str]:
    """Returns a line's cells, without the id such as `[a12]` that ELAN may add to a text."""
    try:
        cells = next(csv.reader([line], delimiter=delimiter))
    except csv.Error:
        return [line]
    return [_ANNOTATION_ID.sub("", cell.strip()) for cell in cells]


FORMAT = Format("ELAN's tab-delimited text", KnownBy.CONTENT, recognises, read)
