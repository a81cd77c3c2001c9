"""ActivityNet's JSON, which THUMOS14 and others share: each video's labelled segments."""

import math
from typing import Any

from input_pipeline.errors import UserError
from input_pipeline.labels import format_rows, split_names
from input_pipeline.labels.format_rows import Entry
from input_pipeline.labels.formats import Format, KnownBy, LabelFile
from input_pipeline.labels.tables import Table
from input_pipeline.labels.video_search import VideoSearch


def recognises(file: LabelFile) -> bool:
    return file.suffix == ".json" and bool(_videos(file))


def read(file: LabelFile) -> Table:
    """Returns a row for each segment. Videos with none, as those of a test set, are left out."""
    search = VideoSearch(file.videos)
    entries = []
    empty = []
    for name, video in _videos(file).items():
        for number, annotation in enumerate(video.get("annotations") or (), 1):
            place = f"{name}, annotation {number}"
            try:
                start, end = _times(annotation["segment"])
                label = annotation["label"]
            except (KeyError, TypeError, ValueError):
                raise UserError(
                    f'{file.path}, {place}: needs a "label", and a "segment" of two times.'
                ) from None
            # The published file has a few such segments.
            if max(start, 0) >= end:
                empty.append(place)
                continue
            split = video.get("subset") or video.get("split") or split_names.of_file(file.path)
            values = {
                "path": _video(search, name),
                "start": max(start, 0.0),
                "end": end,
                "label": label,
                "split": split,
            }
            entries.append(Entry(place, values))
    format_rows.warn_of_left_out(file.path, "have no length", empty)
    return format_rows.as_table(file.path, entries)


def _times(segment: object) -> tuple[float, float]:
    """Returns the start and the end in a list of two numbers. Anything else is an error."""
    if not isinstance(segment, list):
        raise TypeError(segment)
    start, end = map(float, segment)
    if not math.isfinite(end - start):
        raise ValueError(segment)
    return start, end


def _video(search: VideoSearch, name: str) -> str:
    """Finds a video whose id has the prefix `v_` in the labels, on the disk, in both or in none."""
    other = name.removeprefix("v_") if name.startswith("v_") else f"v_{name}"
    return search.find(name) or search.find(other) or name


def _videos(file: LabelFile) -> dict[str, dict[str, Any]]:
    """Returns the videos by their ids. They are under `database`, or at the top in MMAction2's."""
    videos = file.json.get("database", file.json) if isinstance(file.json, dict) else None
    if not isinstance(videos, dict):
        return {}
    found = {name: video for name, video in videos.items() if isinstance(video, dict)}
    has_annotations = any(isinstance(video.get("annotations"), list) for video in found.values())
    return found if has_annotations else {}


FORMAT = Format("ActivityNet's JSON", KnownBy.CONTENT, recognises, read)
