"""EK100-com (Ahn et al., 2026): a compositional split of EPIC-KITCHENS-100."""

import dataclasses
from collections.abc import Collection
from pathlib import Path

from input_pipeline.clips import Source
from input_pipeline.datasets import downloads, epic_tables, register_dataset
from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels import Labels, pair_lists, tables, times
from input_pipeline.settings import DataSettings
from input_pipeline.video import sources

_HOW_TO_GET_IT = f"""\
EK100-com needs three downloads:
  1. The EPIC-KITCHENS-100 videos, left whole:
     https://github.com/epic-kitchens/epic-kitchens-download-scripts
  2. EPIC_100_train.csv and EPIC_100_validation.csv, from
     {epic_tables.REPOSITORY}
  3. EK100-com's train_pairs.json, val_pairs.json and test_pairs.json, from RCORE's authors
     (arXiv 2601.16211). Or make such a split: rcore split --epic=FOLDER_OF_TABLES --out=FOLDER
Then set three fields:
  --config.data.videos=FOLDER_OF_VIDEOS --config.data.annotations=FOLDER_OF_TABLES \
--config.data.labels=FOLDER_OF_SPLITS"""
# The tables' frame numbers do not count at the videos' own rates, so they would be minutes off.
_COLUMNS = "narration_id", "video_id", "start_timestamp", "stop_timestamp"


@register_dataset("ek100com", fields=["annotations"])
def read(settings: DataSettings) -> Labels:
    def read_folder(folder: Path, videos: Path) -> Labels:
        return _read(folder, videos, Path(settings.annotations or folder).expanduser())

    return downloads.read(settings, read_folder, _HOW_TO_GET_IT)


def _read(folder: Path, videos: Path, annotations: Path) -> Labels:
    """Reads the splits in `folder`, and gives each clip its video and times from EPIC's tables."""
    clips = pair_lists.read_folder(folder, videos)
    ids = {clip.id for clip in clips}
    segments: dict[str, Source] = {}
    for name in epic_tables.NARRATIONS:
        segments.update(_segments(annotations, name, ids))
    unknown = [f"{clip.id} ({clip.place})" for clip in clips if clip.id not in segments]
    if unknown:
        raise UserError(
            f"{len(unknown)} clips of {folder} are no narration_id of the tables in {annotations}. "
            f"Are both complete?{bulleted(unknown, 5)}"
        )
    paths = sources.find(videos, {str(segment.path) for segment in segments.values()})
    located = []
    for clip in clips:
        segment = segments[clip.id]
        source = dataclasses.replace(segment, path=paths[str(segment.path)])
        located.append(dataclasses.replace(clip, source=source))
    return Labels(folder, tuple(located))


def _segments(annotations: Path, name: str, ids: Collection[str]) -> list[tuple[str, Source]]:
    """Returns each wanted narration's id and segment, with the video's id in place of its path."""
    path, table = epic_tables.read(annotations, name, _COLUMNS)

    def segment(row: tables.Row) -> tuple[str, Source]:
        start = times.parse_seconds(table.cell(row, "start_timestamp"))
        end = times.parse_seconds(table.cell(row, "stop_timestamp"))
        video = Path(table.cell(row, "video_id"))
        return table.cell(row, "narration_id"), Source(video, start, end)

    rows = [row for row in table.rows if table.cell(row, "narration_id") in ids]
    return tables.parse_rows(path, rows, segment)
