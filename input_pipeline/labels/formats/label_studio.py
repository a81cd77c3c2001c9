"""Label Studio's exports of spans on a video's timeline: JSON, JSON-MIN and CSV.

A *task* is one video. Each person who labels it submits a version, which Label Studio calls an
annotation. A version holds *regions*: spans of time that a *control* of the interface labelled. The
full JSON nests the versions in their task. JSON-MIN and CSV have a flat record for each version.
"""

import collections
import dataclasses
import json
import logging
from collections.abc import Hashable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels import table_files, video_addresses
from input_pipeline.labels.formats import Format, KnownBy, LabelFile, NoLabelsError
from input_pipeline.labels.tracks import Annotation
from input_pipeline.video import measures
from input_pipeline.video.sources import VIDEO_SUFFIXES

_DEFAULT_RATE = 24
_USUAL_RATES = (23.976, 29.97, 59.94)
_RATE_KEYS = ("fps", "framerate", "frame_rate")
_LABEL_KEYS = ("timelinelabels", "labels", "choices")
# What reading JSON of another shape than the expected one raises.
_MISSHAPEN = (AttributeError, KeyError, TypeError, ValueError, ZeroDivisionError)
_JsonObject = dict[str, Any]

log = logging.getLogger(__name__)


class _Region(NamedTuple):
    """A region's times and labels in `value`, the control that made it, and its links to others."""

    control: str
    value: _JsonObject
    links: tuple[Hashable, ...]


@dataclasses.dataclass(frozen=True)
class _Version:
    """One person's labelling of a task. `data` is what the task was imported with."""

    regions: list[_Region]
    data: _JsonObject
    is_ground_truth: bool
    updated_at: str


class _Task(NamedTuple):
    video: str
    id: Hashable


def recognises(file: LabelFile) -> bool:
    """Whether the file has tasks with a video, and at least one span of time in them."""
    try:
        versions = _versions_by_task(_records(file))
    except _MISSHAPEN:
        # It has the look of an export, so `read` is to say what is wrong with it.
        return True
    return any(version.regions for found in versions.values() for version in found)


def read(file: LabelFile) -> list[Annotation]:
    """Returns an annotation for each label of each span, from one version of every task."""
    try:
        annotations = list(_annotations(file))
    except _MISSHAPEN as error:
        raise UserError(f"{file.path} is not a whole Label Studio export ({error!r}).") from None
    if not annotations:
        raise NoLabelsError(table_files.quote_first_line(file.text))
    if file.settings.frame_rate != "video":
        _refuse_an_unknown_rate(file, annotations)
    return annotations


def _refuse_an_unknown_rate(file: LabelFile, annotations: list[Annotation]) -> None:
    """Refuses frames with no rate, unless the videos too have Label Studio's default rate."""
    addresses = list(dict.fromkeys(each.video for each in annotations if each.in_frames))
    for video in video_addresses.local_paths(addresses, file.videos).values():
        header = measures.header(file.videos / video)
        if header is None or header.frame_rate != _DEFAULT_RATE:
            raise UserError(
                f"{file.path} does not say at which rate Label Studio counted frames. That is the "
                "frameRate of the <Video> tag in the project's labelling interface. If the tag has "
                f"none, set --frame_rate={_DEFAULT_RATE}, and otherwise give its value. If it was "
                "each video's own rate, set --frame_rate=video. In a config, that is "
                "data.frame_rate."
            )


def _records(file: LabelFile) -> list[_JsonObject]:
    """Returns the top-level objects of a JSON file, or the rows of an exported CSV file alike."""
    if file.suffix == ".json":
        values = file.json if isinstance(file.json, list) else [file.json]
        return [value for value in values if isinstance(value, dict)]

    first_line = file.text.partition("\n")[0]
    if not (file.may_be_a_text_export and "annotation_id" in first_line):
        return []
    if "annotator" not in first_line:
        return []
    table = table_files.find_in_text(file.path, file.text, lambda cells: "annotation_id" in cells)
    if table is None:
        return []
    records = []
    for row in table.rows:
        values = [_decode_cell(cell) for cell in row.cells]
        records.append(dict(zip(table.header, values, strict=True)))
    return records


def _decode_cell(text: str) -> object:
    """Decodes a CSV cell that holds JSON, as a control's regions do. Other text is unchanged."""
    if not text.startswith(("[", "{")):
        return text
    try:
        return json.loads(text)
    except ValueError:
        return text


def _annotations(file: LabelFile) -> Iterator[Annotation]:
    """Yields the labelled spans of each task's ground truth, or else of its latest version."""
    records = _records(file)
    versions_by_task = _versions_by_task(records)
    _warn_of_several_versions(file.path, records, versions_by_task)
    rate_of_boxes = _rate_of_boxes(records)
    for task, versions in versions_by_task.items():
        # Sorting is stable, so of versions that tie, the last in the file wins.
        chosen = sorted(versions, key=lambda each: (each.is_ground_truth, each.updated_at))[-1]
        rate = file.settings.counted_rate or _own_rate(chosen.data, f"{file.path}, task {task.id}")
        if rate is None and file.settings.frame_rate is None:
            rate = rate_of_boxes
        # Label Studio takes a rate below 1 for the seconds that a frame lasts.
        if rate is not None and rate < 1:
            rate = 1 / rate
        for number, region in enumerate(chosen.regions, 1):
            yield from _region_annotations(task, region, f"task {task.id}, region {number}", rate)


def _region_annotations(
    task: _Task, region: _Region, place: str, rate: float | None
) -> Iterator[Annotation]:
    """Yields an annotation for each label and each span of a region, on its control's track."""
    # The ids of regions are unique only within their task.
    links = tuple((task.id, link) for link in region.links)
    for key in _LABEL_KEYS:
        for label in region.value.get(key, ()):
            text = str(label).strip()
            for start, end, in_frames in _spans(region.value, rate):
                yield Annotation(
                    task.video, start, end, region.control, text, place, links, in_frames
                )


def _warn_of_several_versions(
    path: Path, records: list[_JsonObject], versions_by_task: dict[_Task, list[_Version]]
) -> None:
    """Says which tasks were labelled more than once, and which of their versions is used."""
    several = [f"task {task.id}" for task, found in versions_by_task.items() if len(found) > 1]
    if not several:
        return
    if any("annotations" in record for record in records):
        rule = "the ground truth or else the latest is used"
    else:
        rule = "the latest is used, since only the full JSON export marks the ground truth"
    log.warning("%s: of a task's annotations, %s:%s", path, rule, bulleted(several, 5))


def _own_rate(data: _JsonObject, place: str) -> float | None:
    """Returns the frame rate in a task's data, such as 25 or "30000/1001", if it has one."""
    for key, value in data.items():
        if key.lower() not in _RATE_KEYS or value in (None, ""):
            continue
        try:
            rate = float(Fraction(str(value)))
        except (ValueError, ZeroDivisionError):
            rate = 0.0
        if rate <= 0:
            raise UserError(
                f"{place}: its {key} is {value!r}, which is no frame rate. Correct it, or set "
                "`frame_rate` (--frame_rate, or --config.data.frame_rate)."
            )
        return rate
    return None


def _rate_of_boxes(records: list[_JsonObject]) -> float | None:
    """Returns the project's rate if it has boxes too, which give `framesCount` and `duration`.

    The count is rounded, so the rate is the usual one that fits all boxes best, if any fits.
    """
    lengths = set(_frames_and_seconds(records))
    if not lengths:
        return None
    frames, seconds = max(lengths)

    def largest_error(rate: float) -> float:
        return max(abs(count - rate * duration) for count, duration in lengths)

    rate = min([max(round(frames / seconds), 1), *_USUAL_RATES], key=largest_error)
    return rate if largest_error(rate) <= 1 else None


def _frames_and_seconds(value: object) -> Iterator[tuple[float, float]]:
    """Yields the `framesCount` and the `duration` of every object in some JSON that has both."""
    if isinstance(value, dict):
        if value.get("framesCount") and value.get("duration"):
            yield float(value["framesCount"]), float(value["duration"])
            return
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _frames_and_seconds(item)


def _versions_by_task(records: list[_JsonObject]) -> dict[_Task, list[_Version]]:
    """Gathers the versions of each task that has a video, whether the export is nested or flat.

    Versions that their annotator skipped are left out.
    """
    versions = collections.defaultdict(list)
    for number, record in enumerate(records, 1):
        is_nested = isinstance(record.get("data"), dict)
        data = record["data"] if is_nested else record
        video = _video_address(data)
        if not video:
            continue
        submissions = record.get("annotations", ()) if is_nested else [record]
        for submission in submissions:
            if submission.get("was_cancelled"):
                continue
            if is_nested:
                regions = _nested_regions(submission.get("result") or ())
            else:
                regions = _flat_regions(record)
            version = _Version(
                regions,
                data,
                is_ground_truth=submission.get("ground_truth") is True,
                updated_at=str(submission.get("updated_at", "")),
            )
            versions[_Task(video, record.get("id", number))].append(version)
    return versions


def _flat_regions(record: _JsonObject) -> list[_Region]:
    """Returns the spans in a record of JSON-MIN or CSV, which lists them under their control."""
    regions = []
    for control, content in record.items():
        values = content if isinstance(content, list) else [content]
        regions += [_Region(control, value, ()) for value in values if _has_times(value)]
    return regions


def _nested_regions(results: Sequence[_JsonObject]) -> list[_Region]:
    """Returns the spans among a version's results in the full JSON, with the links between them.

    The links say which object goes with which verb. From the nearest on, they are a result's turn
    among those that its control has in its region, the region's id, and the ids of related regions.
    The turn counts only if every control has equally many results in the region.
    """
    related = collections.defaultdict(list)
    results_by_region: dict[str | None, collections.Counter[str]] = {}
    for result in results:
        if result.get("type") == "relation":
            related[result["from_id"]].append(result["to_id"])
            related[result["to_id"]].append(result["from_id"])
        per_control = results_by_region.setdefault(result.get("id"), collections.Counter())
        per_control[result.get("from_name", "")] += 1

    regions = []
    turns: collections.Counter[Hashable] = collections.Counter()
    for result in results:
        region_id = result.get("id")
        control = result.get("from_name", "")
        turns[region_id, control] += 1
        links: list[Hashable] = []
        if region_id:
            if len(set(results_by_region[region_id].values())) == 1:
                links.append(("turn", region_id, turns[region_id, control]))
            links.append(region_id)
            links.extend(related[region_id])
        if _has_times(result.get("value")):
            regions.append(_Region(control, result["value"], tuple(links)))
    return regions


def _has_times(value: object) -> bool:
    """Whether a control's value is a span of time, and not a box or a label for the whole video."""
    return isinstance(value, dict) and ("ranges" in value or "start" in value)


def _spans(value: _JsonObject, rate: float | None) -> Iterator[tuple[float, float, bool]]:
    """Yields the start and the end of each span of a region, and whether they are frame numbers.

    A region has either seconds, or `ranges` of frames. Those become seconds if their `rate` is
    known, and otherwise frames that count from 0 and exclude the end.
    """
    if "ranges" not in value:
        yield float(value["start"]), float(value["end"]), False
        return
    for frames in value["ranges"]:
        # Label Studio's frames count from 1, and a range includes its end.
        start = max(int(frames["start"]) - 1, 0)
        end = int(frames["end"])
        if rate is None:
            yield start, end, True
        else:
            yield start / rate, end / rate, False


def _video_address(data: _JsonObject) -> str | None:
    """Returns the path or URL of a task's video. Projects choose its key, so it is known by suffix.

    An address with no such suffix is found only under the usual keys.
    """
    texts = {key: value for key, value in data.items() if isinstance(value, str)}
    for text in texts.values():
        # The file's name may stand before a URL's query, or in it.
        if any(Path(part).suffix.lower() in VIDEO_SUFFIXES for part in text.split("?")):
            return text
    return texts.get("video") or texts.get("video_url")


FORMAT = Format("Label Studio's timelines (JSON or CSV)", KnownBy.CONTENT, recognises, read)
