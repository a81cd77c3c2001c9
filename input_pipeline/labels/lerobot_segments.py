"""Divides a LeRobot dataset's episodes into labelled segments, by their tasks or their subtasks."""

import logging
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from input_pipeline.labels.lerobot_metadata import Dataset, Episode

log = logging.getLogger(__name__)


class Segment(NamedTuple):
    """The frames of an episode from `first` up to but without `stop`, and their label."""

    first: int
    stop: int
    label: str

    def is_all_of(self, episode: Episode) -> bool:
        """Whether the segment is the whole episode."""
        return self.first == 0 and self.stop == episode["length"]


# The segments of each episode, by the episode's number.
Segments = dict[int, list[Segment]]


def tasks(dataset: Dataset, episodes: dict[int, Episode]) -> Segments:
    """Returns a segment for each task of each episode. Most episodes are one task from end to end.

    If an episode has several tasks whose frames cannot be looked up, it has one label with all.
    """
    segments = {}
    with_several_tasks = []
    for number, episode in episodes.items():
        texts = [text for text in episode["tasks"] or () if text]
        if texts:
            segments[number] = [Segment(0, episode["length"], " and then ".join(texts))]
        if len(texts) > 1:
            with_several_tasks.append(episode)
    if with_several_tasks:
        segments |= _from_frame_indices(dataset, with_several_tasks, "task")
    return segments


def subtasks(dataset: Dataset, episodes: dict[int, Episode]) -> Segments:
    """Returns a segment for each subtask, or an empty dictionary if the dataset has none.

    LeRobot has stored subtasks in three ways, and the first that the dataset has is used.
    """
    segments = _from_episode_metadata(episodes)
    if not segments and dataset.has_feature("subtask_index"):
        segments = _from_frame_indices(dataset, episodes.values(), "subtask")
    if not segments and dataset.has_feature("language_persistent"):
        segments = _from_language_rows(dataset, episodes)
    if not any(segments.values()):
        return {}
    log.info("Each subtask is a clip. For whole episodes, set `subtasks` to false.")
    return segments


def _from_episode_metadata(episodes: dict[int, Episode]) -> Segments:
    """Returns the subtasks that the episodes' own metadata lists, the coarsest kind if several."""
    for prefix in ("sparse_", "", "dense_"):
        segments = {}
        for number, episode in episodes.items():
            listed = _listed_subtasks(episode, prefix)
            # An episode that nobody divided has the one stage "task".
            if any(segment.label != "task" for segment in listed):
                segments[number] = listed
        if segments:
            return segments
    return {}


def _listed_subtasks(episode: Episode, prefix: str) -> list[Segment]:
    """Returns the subtasks in an episode's lists of names, start frames and end frames, in order.

    The lists' keys begin with `prefix`. An end frame is included, unless the next begins on it.
    """
    firsts = episode.get(f"{prefix}subtask_start_frames") or ()
    lasts = episode.get(f"{prefix}subtask_end_frames") or ()
    names = episode.get(f"{prefix}subtask_names") or ()
    listed = sorted(zip(firsts, lasts, names, strict=True))
    next_firsts = sorted(firsts)[1:]
    next_firsts.append(episode["length"])

    segments = []
    for (first, last, name), next_first in zip(listed, next_firsts, strict=False):
        stop = min(last + 1, next_first, episode["length"])
        if first < stop:
            segments.append(Segment(int(first), int(stop), name))
    return segments


def _from_frame_indices(dataset: Dataset, episodes: Iterable[Episode], kind: str) -> Segments:
    """Returns a segment for each run of frames that have the same index of `task` or `subtask`."""
    names = dataset.names_by_index(kind)
    if not names:
        return {}
    segments = {}
    for number, values in dataset.frame_values(episodes, f"{kind}_index"):
        # Some datasets store each index as a list of one.
        indices = [value[0] if isinstance(value, list) else value for value in values.to_pylist()]
        starts = []
        for frame, index in enumerate(indices):
            if frame == 0 or index != indices[frame - 1]:
                starts.append((frame, names.get(index, "")))
        segments[number] = _each_until_the_next(starts, len(indices))
    return segments


def _from_language_rows(dataset: Dataset, episodes: dict[int, Episode]) -> Segments:
    """Returns the subtasks among an episode's timed texts, of which each says when one begins."""
    segments = {}
    for number, values in dataset.frame_values(episodes.values(), "language_persistent"):
        # Every frame repeats all the texts of its episode.
        rows = values[0].as_py() or ()
        starts = []
        for row in rows:
            if row["style"] == "subtask":
                starts.append((round(row["timestamp"] * dataset.fps), row["content"] or ""))
        segments[number] = _each_until_the_next(sorted(starts), episodes[number]["length"])
    return segments


def _each_until_the_next(starts: Sequence[tuple[int, str]], length: int) -> list[Segment]:
    """Turns (first frame, label) into segments that last until the next begins, or until `length`.

    Those with no label or no frames are left out.
    """
    stops = [min(first, length) for first, _label in starts[1:]]
    stops.append(length)
    segments = []
    for (first, label), stop in zip(starts, stops, strict=False):
        if label and first < stop:
            segments.append(Segment(first, stop, label))
    return segments
