"""CVAT's XML, of a job, a task or a project: tags on frames, or else tracks of shapes."""

import collections
import dataclasses
import itertools
import re
import zipfile
import zlib
from collections.abc import Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from input_pipeline.errors import UserError
from input_pipeline.labels import columns, contents, format_rows, frame_runs, split_names
from input_pipeline.labels.format_rows import Entry
from input_pipeline.labels.formats import Format, KnownBy, LabelFile
from input_pipeline.labels.tables import Table
from input_pipeline.labels.video_search import VideoSearch

_NAME = "annotations.xml"
# A tag's or a shape's label, and those of its attributes that are read, as (column, text).
_Names = tuple[tuple[str, str], ...]


@dataclasses.dataclass(frozen=True)
class _Task:
    """One video. Every `step`th of its `frames` was shown, and the file adds `offset` to each."""

    video: str
    split: str | None
    frames: range
    step: int
    offset: int


def recognises(file: LabelFile) -> bool:
    """Takes the XML file, the zip archive that CVAT exports, or the folder that it unpacks to."""
    if file.path.is_dir():
        inside = dataclasses.replace(file, path=file.path / _NAME)
        return inside.path.is_file() and recognises(inside)
    if file.suffix == ".zip" and zipfile.is_zipfile(file.path):
        return zipfile.Path(file.path, _NAME).exists()
    return file.suffix == ".xml" and "<annotations" in file.text[:4096]


def read(file: LabelFile) -> Table:
    """Returns a row for each run of frames with one tag or, if there are no tags, of one track."""
    try:
        root = ElementTree.fromstring(_text(file))
        tasks = _tasks(file, root)
        runs = list(_tag_runs(file, root, tasks)) or list(_track_runs(file, root, tasks))
    except (
        ElementTree.ParseError,
        zipfile.BadZipFile,
        zlib.error,
        LookupError,
        ValueError,
    ) as error:
        raise UserError(f"{file.path} is not a whole CVAT export ({error!r}).") from None
    if runs and all(len(run) == task.step for task, run, _names in runs):
        raise UserError(
            f"{file.path} labels only single frames. In CVAT, tag every frame of an action, or "
            "draw a track that lasts as long as it does."
        )
    entries = []
    for task, run, names in sorted(runs, key=lambda each: (each[0].video, each[1].start)):
        first = run.start - task.offset
        last = min(run.stop - task.offset, task.frames.stop) - 1
        if first not in task.frames:
            raise UserError(
                f"{file.path} labels frame {run.start}, which is not in the task of {task.video}. "
                "Export each task on its own."
            )
        values = {"path": task.video, "first_frame": first, "last_frame": last, "split": task.split}
        entries.append(Entry(f"{task.video}, frame {first}", values | dict(names)))
    return format_rows.as_table(file.path, entries)


def _text(file: LabelFile) -> str:
    """Returns the XML of a file, a folder or an archive."""
    if file.path.is_dir():
        return contents.read_text(file.path / _NAME)
    if file.suffix != ".zip":
        return file.text
    with zipfile.ZipFile(file.path) as archive:
        if archive.getinfo(_NAME).file_size > contents.MAX_FILE_BYTES:
            limit = contents.MAX_FILE_BYTES >> 20
            raise UserError(f"{file.path} unpacks to more than {limit} MiB, the limit for labels.")
        return archive.read(_NAME).decode()


def _tasks(file: LabelFile, root: Element) -> dict[str | None, _Task]:
    """Returns a project's tasks by their ids, or the one task or job of any other export by None.

    A project numbers its frames on through the tasks of each subset.
    """
    search = VideoSearch(file.videos)
    in_project = root.findall("meta/project/tasks/task")
    alone = root.findall("meta/task") or root.findall("meta/job") or [Element("task")]
    offsets: collections.Counter[str] = collections.Counter()
    tasks = {}
    for task in in_project or alone:
        source = task.findtext("source") or root.findtext("meta/source")
        video = search.find(source) if source else search.find(task.findtext("name") or "?")
        video = video or source or search.only_video()
        if video is None:
            raise UserError(
                f"{file.path} does not name its video. Export the task and not a job, or put the "
                "file in a folder with only that video."
            )
        step_filter = re.search(r"step\s*=\s*(\d+)", task.findtext("frame_filter") or "")
        step = int(step_filter[1]) if step_filter else 1
        start = int(task.findtext("start_frame") or 0)
        frames = range(start, int(task.findtext("stop_frame") or 2**31) + 1)
        subset = task.findtext("subset") or ""
        key = task.findtext("id") if in_project else None
        tasks[key] = _Task(video, split_names.of_word(subset), frames, step, offsets[subset])
        offsets[subset] += start + step * int(task.findtext("size") or 0)
    return tasks


def _task_of(element: Element, tasks: dict[str | None, _Task]) -> _Task:
    return tasks[None] if None in tasks else tasks[element.get("task_id")]


def _tag_runs(
    file: LabelFile, root: Element, tasks: dict[str | None, _Task]
) -> Iterator[tuple[_Task, range, _Names]]:
    """Yields the runs of frames with one tag. A tag is in an `image`, or has its own `frame`."""
    frames = collections.defaultdict(list)
    for image in root.iterfind("image"):
        for tag in image.iterfind("tag"):
            names = _names(file, tag.attrib["label"], tag)
            frames[_task_of(image, tasks), names].append(int(image.attrib["id"]))
    for tag in root.iterfind("tag"):
        names = _names(file, tag.attrib["label"], tag)
        frames[_task_of(tag, tasks), names].append(int(tag.attrib["frame"]))
    for (task, names), numbers in frames.items():
        for run in frame_runs.runs(numbers, task.step):
            yield task, run, names


def _track_runs(
    file: LabelFile, root: Element, tasks: dict[str | None, _Task]
) -> Iterator[tuple[_Task, range, _Names]]:
    """Yields the runs of frames in which a track is shown. Each shape lasts until the next."""
    for track in root.iterfind("track"):
        task = _task_of(track, tasks)
        shapes = sorted(track.iterfind("*[@frame]"), key=lambda shape: int(shape.attrib["frame"]))
        edges = [int(shape.attrib["frame"]) for shape in shapes]
        # The export has a shape in every frame that a track lasts, and not only in its keyframes.
        edges.append(max(edges, default=0) + task.step)
        frames = collections.defaultdict(list)
        for shape, (start, stop) in zip(shapes, itertools.pairwise(edges), strict=True):
            if shape.get("outside") != "1":
                stop = min(stop, task.offset + task.frames.stop + task.step)
                frames[_names(file, track.attrib["label"], shape)].append(range(start, stop))
        for names, spans in frames.items():
            for run in _joined(spans):
                yield task, run, names


def _joined(spans: list[range]) -> list[range]:
    """Joins the spans, which are in order, that touch."""
    joined = spans[:1]
    for span in spans[1:]:
        if span.start <= joined[-1].stop:
            joined[-1] = range(joined[-1].start, span.stop)
        else:
            joined.append(span)
    return joined


def _names(file: LabelFile, label: str, element: Element) -> _Names:
    """Returns the columns of a tag or shape: its label, or its attributes such as `action`."""
    names = {}
    for attribute in element.iterfind("attribute"):
        name = attribute.attrib["name"]
        [ours] = columns.renamed([name], file.settings)
        if ours != name or columns.is_action_header(name):
            names[name] = attribute.text or ""
    if not any(map(columns.is_action_header, columns.renamed(list(names), file.settings))):
        names["label"] = label
    return tuple(names.items())


FORMAT = Format("CVAT's XML", KnownBy.SUFFIX, recognises, read)
