"""SRT and WebVTT subtitles beside their video, with an action's label in each cue."""

import html
import re
from collections.abc import Iterator
from pathlib import Path

from input_pipeline.errors import UserError
from input_pipeline.labels import contents, format_rows
from input_pipeline.labels.format_rows import Entry
from input_pipeline.labels.formats import Format, KnownBy, LabelFile
from input_pipeline.labels.tables import Table
from input_pipeline.labels.times import parse_seconds
from input_pipeline.labels.video_search import VideoSearch, files_of

_TIME = r"(?:\d+:)?\d\d?:\d\d?(?:[.,]\d+)?"
# A position or other settings may follow the times.
_TIMING = re.compile(rf"\s*({_TIME})\s*-->\s*({_TIME})(?:\s.*)?")
_NO_CUE = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)\b")
# Only the tags of the two formats, and WebVTT's times within a cue, since `<wave>` is a label.
_MARKUP = re.compile(
    r"(?i)</?(?:[bciusv]|font|span|lang|ruby|rt)(?:[\s.][^<>]*)?>|<[\d:.]+>|\{\\[^{}]*\}"
)


def recognises(file: LabelFile) -> bool:
    return bool(files_of(file.path, ".srt", ".vtt"))


def read(file: LabelFile) -> Table:
    """Returns a row for each cue that has a text, in one file or in all those of a folder."""
    search = VideoSearch(file.videos)
    videos = search.beside_each(files_of(file.path, ".srt", ".vtt"))
    entries = []
    for path, video in videos.items():
        for number, timing, lines in _cues(path, file.settings.encoding):
            label = html.unescape(_MARKUP.sub("", " ".join(lines))).strip()
            if not label:
                continue
            start, end = (parse_seconds(time) for time in timing.groups())
            values = {"path": video, "start": round(start, 6), "end": round(end, 6), "label": label}
            values["time_zero"] = file.settings.time_zero or "player"
            entries.append(Entry(f"{path.name}, line {number}", values))
    if file.path.is_dir():
        search.warn_of_unlabelled(videos.values())
    return format_rows.as_table(file.path, entries)


def _cues(path: Path, encoding: str | None) -> Iterator[tuple[int, re.Match[str], list[str]]]:
    """Yields the line number, the times and the lines of text of each cue.

    Players and subtitle libraries pass over a cue that they cannot parse, or add it to the text of
    the one before. That would lose a label, so here it is an error.
    """
    for number, lines in _blocks(contents.read_text(path, encoding)):
        arrows = [index for index, line in enumerate(lines) if "-->" in line]
        if not arrows and _NO_CUE.match(lines[0]):
            continue
        # A cue's number or name may stand before its times.
        timing = _TIMING.fullmatch(lines[arrows[0]]) if arrows in ([0], [1]) else None
        if timing is None:
            raise UserError(
                f"{path}, line {number}: is not one cue. A cue has its times, as in 00:00:01,000 "
                "--> 00:00:03,000, then its text, and then an empty line."
            )
        yield number + arrows[0], timing, lines[arrows[0] + 1 :]


def _blocks(text: str) -> Iterator[tuple[int, list[str]]]:
    """Yields the groups of lines between empty lines, each with the number of its first."""
    block: list[str] = []
    for number, line in enumerate(f"{text}\n".split("\n"), 1):
        # YouTube begins a cue's text with a line of one space.
        if line == " " and block and "-->" in block[-1] and text.startswith("WEBVTT"):
            block.append("")
        elif line.strip():
            block.append(line.strip())
        elif block:
            yield number - len(block), block
            block = []


FORMAT = Format("SRT and WebVTT subtitles", KnownBy.SUFFIX, recognises, read)
