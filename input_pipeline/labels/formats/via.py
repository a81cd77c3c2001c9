"""The VGG Image Annotator's video annotator (VIA 3): its project file, and its CSV exports.

VIA's *attributes* are the tracks. A segment has its times, and a value for some of the attributes.
"""

import functools
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from input_pipeline.errors import UserError
from input_pipeline.labels import contents, table_files, tables
from input_pipeline.labels.formats import Format, KnownBy, LabelFile
from input_pipeline.labels.tables import Row, Table
from input_pipeline.labels.tracks import Annotation

_EXPORT_HEADER = re.compile(r"CSV_HEADER = metadata_id|file_list.{1,3}temporal_")
_ATTRIBUTES_COMMENT = re.compile(r"^# ATTRIBUTES? = (\{.*\})", re.MULTILINE)
# The value of a segment that was drawn but not named.
_UNNAMED = "_DEFAULT"
# What reading JSON of another shape than the expected one raises.
_MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError)
_JsonObject = Mapping[str, Any]


def recognises(file: LabelFile) -> bool:
    if file.suffix == ".json":
        return isinstance(file.json, dict) and {"attribute", "file", "metadata"} <= file.json.keys()
    return file.may_be_a_text_export and _exported_table(file) is not None


def read(file: LabelFile) -> list[Annotation]:
    """Returns an annotation for each value of each segment, from a CSV export or a project."""
    table = None if file.suffix == ".json" else _exported_table(file)
    if table is not None:
        return _read_export(file, table)
    try:
        return _read_project(file.json)
    except _MISSHAPEN as error:
        raise UserError(f"{file.path} is not a whole VIA project ({error!r}).") from None


def _read_project(project: _JsonObject) -> list[Annotation]:
    """Returns the annotations in the JSON that VIA's Save button writes."""
    annotations = []
    for key, segment in project["metadata"].items():
        view = project["view"][str(segment["vid"])]
        video = _video_address(project["file"][str(view["fid_list"][0])])
        # One with `xy` is a shape that was drawn on a frame, and no span of time.
        if not segment.get("xy"):
            annotations += _segment_annotations(
                video, segment["z"], segment["av"], project["attribute"], f"segment {key}"
            )
    return annotations


def _video_address(file: _JsonObject) -> str:
    """Returns the path or URL of a project's file. One opened from the disk has only its name."""
    source = file.get("src")
    if source and isinstance(source, str) and not source.startswith(("blob:", "data:")):
        return source
    return file["fname"]


def _exported_table(file: LabelFile) -> Table | None:
    """Returns the table of VIA's CSV export, or None if the file's text is not one."""
    if not _EXPORT_HEADER.search(file.text[: 2**20]):
        return None
    # The comments hold JSON, whose quotes are not a table's. The header may be a comment too.
    without_comments = re.sub(r"(?m)^#(?! CSV_HEADER).*", "", file.text)
    return table_files.find_in_text(
        file.path, without_comments, lambda cells: {"file_list", "metadata"} <= set(cells)
    )


def _read_export(file: LabelFile, table: Table) -> list[Annotation]:
    """Returns the annotations in the rows of a CSV export, whose comments name the attributes."""
    comment = _ATTRIBUTES_COMMENT.search(file.text)
    attributes = contents.parse_json(file.path, comment[1]) if comment else {}
    parse = functools.partial(_row_annotations, header=table.header, attributes=attributes)
    annotations = []
    for of_row in tables.parse_rows(file.path, table.rows, parse):
        annotations += of_row
    return annotations


def _row_annotations(row: Row, header: list[str], attributes: _JsonObject) -> list[Annotation]:
    """Reads a row of the export of everything, or of the shorter one of temporal segments."""
    cells = dict(zip(header, row.cells, strict=True))
    try:
        if "temporal_coordinates" in cells:
            times = json.loads(cells["temporal_coordinates"])
        else:
            times = [cells["temporal_segment_start"], cells["temporal_segment_end"]]
        video = str(json.loads(cells["file_list"])[0])
        values = json.loads(cells["metadata"])
        return _segment_annotations(video, times, values, attributes, row.place)
    except _MISSHAPEN as error:
        raise UserError(f"is not as VIA writes it ({error!r}).") from None


def _segment_annotations(
    video: str,
    times: Sequence[str | float],
    values: _JsonObject,
    attributes: _JsonObject,
    place: str,
) -> list[Annotation]:
    """Returns an annotation for each value of a segment, or none if it is no real span of time.

    `values` and `attributes` are both keyed by the attributes' ids. The annotations are linked by
    their `place`, since the verb and the object of one segment belong together.
    """
    # A mark on one frame has one time, and one on the whole file has none.
    if len(times) != 2 or "" in times or "undefined" in times:
        return []
    start, end = (float(str(time).replace(",", ".")) for time in times)
    # VIA forgets a timeline with no segment, so projects keep one of next to no length in it.
    if start == end or (start == 0 and end <= 0.1):
        return []

    annotations = []
    for key, value in values.items():
        if key == "readonly":
            continue
        track, texts = _track_and_texts(attributes.get(key, key), value)
        for text in texts:
            if text not in (_UNNAMED, None):
                annotations.append(
                    Annotation(video, start, end, track, str(text).strip(), place, (place,))
                )
    return annotations


def _track_and_texts(attribute: str | _JsonObject, value: object) -> tuple[str, list[object]]:
    """Returns an attribute's name, and the labels that a segment's value for it stands for.

    The value of a drop-down or of check boxes lists the ids of its options, as in `0,2`. Any other
    value is the label itself. The short export gives an attribute as only its name.
    """
    if isinstance(attribute, str):
        return attribute, [value]
    options = attribute.get("options") or {}
    ticked = str(value).split(",")
    if all(option in options for option in ticked):
        return attribute["aname"], [options[option] for option in ticked]
    return attribute["aname"], [value]


FORMAT = Format("VIA 3's project or CSV", KnownBy.CONTENT, recognises, read)
