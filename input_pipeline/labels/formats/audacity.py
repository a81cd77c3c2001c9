"""Audacity's labels beside their video: a start, an end and a text on each line, between tabs."""

import re
from pathlib import Path

from input_pipeline.errors import UserError
from input_pipeline.labels import contents, format_rows
from input_pipeline.labels.format_rows import Entry
from input_pipeline.labels.formats import Format, KnownBy, LabelFile
from input_pipeline.labels.tables import Table
from input_pipeline.labels.video_search import VideoSearch, files_of

_SECONDS = r"\d+(?:[.,]\d+)?"
_LINE = re.compile(rf"({_SECONDS})\t({_SECONDS})(?:\t([^\t]*))?\s*")


def recognises(file: LabelFile) -> bool:
    return bool(_label_files(file))


def read(file: LabelFile) -> Table:
    """Returns a row for each named region, in one file or in all those of a folder.

    A label at a single point is left out, unless the settings say that it lasts until the next.
    """
    search = VideoSearch(file.videos)
    videos = search.beside_each(_label_files(file))
    entries = []
    unnamed = []
    points = []
    for path, video in videos.items():
        for place, start, end, label in _labels(path, file.settings.encoding):
            if not label:
                unnamed.append(place)
            elif start == end and file.settings.empty_times != "next_start":
                points.append(place)
            else:
                values = {"path": video, "start": start, "end": "" if start == end else end}
                values |= {"label": label, "time_zero": file.settings.time_zero or "player"}
                entries.append(Entry(place, values))
    if points and not entries:
        raise UserError(
            f"{file.path} has only labels at single points. If each action lasts until the next "
            "one starts, set --empty_times=next_start (or data.empty_times)."
        )
    format_rows.warn_of_left_out(file.path, "have no text", unnamed)
    format_rows.warn_of_left_out(file.path, "are at a single point", points)
    if file.path.is_dir():
        search.warn_of_unlabelled(videos.values())
    return format_rows.as_table(file.path, entries)


def _label_files(file: LabelFile) -> list[Path]:
    """Returns the text files that begin with such a line. A folder's others may be anything."""
    found = []
    for path in files_of(file.path, ".txt", ".tsv"):
        try:
            text = contents.read_text(path, file.settings.encoding)
        except UserError:
            # Its digits can still be read, and `read` will then ask for the encoding.
            with path.open(encoding="ascii", errors="replace") as lines:
                text = lines.read(4096)
        if _LINE.fullmatch(text.lstrip().partition("\n")[0]):
            found.append(path)
    return found


def _labels(path: Path, encoding: str | None) -> list[tuple[str, float, float, str]]:
    """Returns each label's place, start, end and text."""
    labels = []
    for number, line in enumerate(contents.read_text(path, encoding).split("\n"), 1):
        # A line that begins with a backslash gives the frequencies of the label above it.
        if not line.strip() or line.startswith("\\"):
            continue
        match = _LINE.fullmatch(line)
        if match is None:
            raise UserError(f"{path}, line {number}: needs a start, an end and a text, with tabs.")
        start, end = (float(match[group].replace(",", ".")) for group in (1, 2))
        labels.append((f"{path.name}, line {number}", start, end, (match[3] or "").strip()))
    return labels


FORMAT = Format("Audacity's labels", KnownBy.CONTENT, recognises, read)
