"""The tables of Kinetics, which give a YouTube id and the seconds to cut from that video."""

from input_pipeline.labels import format_rows, split_names, table_files, tables, times
from input_pipeline.labels.format_rows import Entry
from input_pipeline.labels.formats import Format, KnownBy, LabelFile
from input_pipeline.labels.tables import Row, Table
from input_pipeline.labels.video_search import VideoSearch
from input_pipeline.video import measures

_REQUIRED = ("label", "youtube_id", "time_start", "time_end")
# A cut that copies the stream begins at a keyframe, and so may be this much too long.
_SLACK_SECONDS = 1.5


def recognises(file: LabelFile) -> bool:
    keys = {tables.header_key(cell) for cell in file.first_row}
    return keys >= set(_REQUIRED) and not file.is_header(file.first_row)


def read(file: LabelFile) -> Table:
    """Returns a row for each clip: a whole file if it is cut already, and otherwise a segment."""
    spellings = {name: name for name in (*_REQUIRED, "split")}
    table = table_files.read_table(file.path, spellings, _REQUIRED, file.settings.encoding)
    search = VideoSearch(file.videos)
    entries = tables.parse_rows(file.path, table.rows, lambda row: _entry(file, table, row, search))
    return format_rows.as_table(file.path, entries)


def _entry(file: LabelFile, table: Table, row: Row, search: VideoSearch) -> Entry:
    """Finds a row's file, which the usual downloaders name `ID_000020_000030.mp4` or `ID.mp4`."""
    youtube_id = table.cell(row, "youtube_id")
    label = table.cell(row, "label")
    split = table.cell(row, "split") or split_names.of_file(file.path)
    start = times.parse_seconds(table.cell(row, "time_start"))
    end = times.parse_seconds(table.cell(row, "time_end"))
    values: dict[str, object] = {"label": label, "split": split, "recording": youtube_id}

    folders = [split or "", label]
    cut_name = f"{youtube_id}_{int(start):06d}_{int(end):06d}"
    cut = search.find(cut_name, folders) or search.find(f"{youtube_id}_{start:g}_{end:g}", folders)
    by_id = None if cut else search.find(youtube_id, folders)
    header = measures.header(file.videos / by_id) if by_id else None
    if header and header.seconds > max(start, end - start + _SLACK_SECONDS):
        values |= {"start": start, "end": end}
    return Entry(row.place, {"path": cut or by_id or f"{cut_name}.mp4"} | values)


FORMAT = Format("Kinetics' tables", KnownBy.CONTENT, recognises, read)
