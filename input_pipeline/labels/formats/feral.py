"""FERAL's JSON, which BORIS exports too: each video's class numbers, frame by frame."""

from input_pipeline.clips import SPLITS
from input_pipeline.errors import UserError
from input_pipeline.labels import format_rows, frame_runs
from input_pipeline.labels.format_rows import Entry
from input_pipeline.labels.formats import Format, KnownBy, LabelFile
from input_pipeline.labels.tables import Table
from input_pipeline.labels.video_search import VideoSearch


def recognises(file: LabelFile) -> bool:
    if file.suffix != ".json" or not isinstance(file.json, dict):
        return False
    return {"class_names", "labels"} <= file.json.keys()


def read(file: LabelFile) -> Table:
    """Returns a row for each run of frames with one class. The class `other` is the background."""
    try:
        return format_rows.as_table(file.path, _entries(file))
    except (AttributeError, KeyError, TypeError) as error:
        raise UserError(f"{file.path} is not a whole FERAL label file ({error!r}).") from None


def _entries(file: LabelFile) -> list[Entry]:
    listed = file.json.get("splits", {})
    splits = {name: split for split in SPLITS for name in listed.get(split, ())}
    names = file.json["class_names"]
    search = VideoSearch(file.videos)
    entries = []
    for name, frames in file.json["labels"].items():
        video = search.find(name) or name
        frame_runs.check_count(file.path, len(frames), file.videos / video, file.settings)
        labels = ([names[str(number)] for number in _classes(frame)] for frame in frames)
        split = splits.get(name, "train") if splits else None
        for run, label in frame_runs.labelled_runs(labels):
            if label != "other":
                values = {"path": video, "first_frame": run[0], "last_frame": run[-1]}
                values |= {"label": label, "split": split}
                entries.append(Entry(f"{name}, frame {run[0]}", values))
    return entries


def _classes(frame: int | list[int]) -> list[int]:
    """Returns a frame's classes. It has one number, or else a 0 or a 1 for each class."""
    if isinstance(frame, list):
        return [number for number, is_on in enumerate(frame) if is_on]
    return [frame]


FORMAT = Format("FERAL's JSON", KnownBy.CONTENT, recognises, read)
