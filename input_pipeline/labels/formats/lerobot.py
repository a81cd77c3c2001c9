"""A LeRobot dataset's folder, v2.0 to v3.0, as a label table. No video is opened."""

import logging
from pathlib import Path

from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels import lerobot_segments
from input_pipeline.labels.formats import Format, KnownBy, LabelFile
from input_pipeline.labels.lerobot_metadata import INFO_FILE, Dataset, Episode
from input_pipeline.labels.lerobot_segments import Segment
from input_pipeline.labels.tables import Row, Table
from input_pipeline.settings import ReadingSettings

_HEADER = ("id", "path", "start", "end", "label", "recording", "time_zero")

log = logging.getLogger(__name__)


def recognises(file: LabelFile) -> bool:
    return _is_dataset(file.path)


def read(file: LabelFile) -> Table:
    """Returns a row for each episode, or for each subtask if there are any."""
    try:
        return _as_table(Dataset.open(file.path), file.settings)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise UserError(f"{file.path} is not a whole LeRobot dataset ({error!r}).") from None


def refuse_part_of_a_dataset(path: Path) -> None:
    """If a path that could not be read is one of a dataset's own files, says to give its folder."""
    path = path.absolute()
    for folder in path.parents:
        if _is_dataset(folder) and path.relative_to(folder).parts[0] in ("meta", "data", "videos"):
            raise UserError(f"{path} is part of a LeRobot dataset. Give its folder, {folder}.")


def _is_dataset(folder: Path) -> bool:
    return (folder / INFO_FILE).is_file()


def _as_table(dataset: Dataset, settings: ReadingSettings) -> Table:
    """Returns a row for each labelled segment, with its video from one camera.

    Each episode is a recording of its own. There is a `split` column only if the dataset is split.
    """
    episodes = dataset.episodes()
    camera = dataset.choose_camera(settings.camera)
    segments = {}
    if settings.subtasks:
        segments = lerobot_segments.subtasks(dataset, episodes)
    if not segments:
        segments = lerobot_segments.tasks(dataset, episodes)
    unlabelled = [f"episode {number}" for number in episodes if not segments.get(number)]
    if unlabelled:
        log.warning("These have no label, and are left out:%s", bulleted(unlabelled, 5))

    splits = dataset.splits(episodes)
    name = dataset.folder.resolve().name
    rows: list[Row] = []
    for number, episode in episodes.items():
        video = dataset.video_path(episode, camera)
        recording = f"{name} episode {number}"
        for segment in segments.get(number, []):
            place = f"episode {number}"
            if not segment.is_all_of(episode):
                place += f", frames {segment.first} to {segment.stop - 1}"
            start, end = _times_in_video(segment, episode, camera, dataset.fps)
            cells = [f"{name} {place}", video, start, end, segment.label, recording, "first_frame"]
            if splits:
                cells.append(splits[number])
            rows.append(Row(len(rows) + 1, cells, place))
    header = list(_HEADER)
    if splits:
        header.append("split")
    return Table(header, {}, rows, ",")


def _times_in_video(
    segment: Segment, episode: Episode, camera: str | None, fps: float
) -> tuple[str, str]:
    """Returns the cells for a segment's start and end in seconds, empty if it is a whole file.

    Since v3.0, many episodes share a video, and each says at which second it begins there.
    """
    episode_start = episode.get(f"videos/{camera}/from_timestamp")
    if episode_start is None and segment.is_all_of(episode):
        return "", ""
    start = (episode_start or 0) + segment.first / fps
    end = (episode_start or 0) + segment.stop / fps
    return str(start), str(end)


FORMAT = Format("a LeRobot dataset's folder", KnownBy.LAYOUT, recognises, read)
