"""MECCANO (Ragusa et al., 2021): a toy motorbike is assembled, seen from the head."""

import dataclasses
import functools
import re
from collections.abc import Mapping
from pathlib import Path

from input_pipeline.clips import SPLITS, Clip, Source
from input_pipeline.datasets import downloads, fixed_splits, register_dataset
from input_pipeline.errors import UserError
from input_pipeline.labels import Labels, table_files, tables
from input_pipeline.settings import DataSettings
from input_pipeline.video import sources

_HOW_TO_GET_IT = """\
MECCANO needs two downloads from https://iplab.dmi.unict.it/MECCANO/, both unpacked:
  1. MECCANO_RGB_frames.zip, which has a folder of frames for each video
  2. MECCANO_action_annotations.zip, which has MECCANO_{train,val,test}_actions.csv
Then set two fields:
  --config.data.videos=FOLDER_OF_FRAMES --config.data.labels=FOLDER_OF_ANNOTATIONS"""
# Li and Xiao's.
_HELD_OUT = {
    ("put", "bolt"),
    ("put", "booklet"),
    ("put", "screw"),
    ("take", "booklet"),
    ("take", "handlebar"),
    ("take", "rod"),
}
_COLUMNS = "video_id", "action_name", "start_frame", "end_frame"
_ID_DIGITS = 4
_OPTION = "merge_objects"
# A tool stays in the name, since it alone tells two of the actions apart.
_MERGED_OBJECTS = {
    "bolt with hands": "bolt",
    "screw with hands": "screw",
    "screwdriver to screw": "screwdriver",
    "wrench to bolt": "wrench",
    "rim tire": "rim",
}


@register_dataset("meccano")
def read(settings: DataSettings) -> Labels:
    """Reads MECCANO's labels: 28 objects, or Li and Xiao's 23 with the option `merge_objects`."""
    merge = settings.options.get(_OPTION, False)
    if settings.options.keys() - {_OPTION} or not isinstance(merge, bool):
        raise UserError(f"meccano's only option is {_OPTION}, True or False: {settings.options}")
    objects = _MERGED_OBJECTS if merge else {}
    return downloads.read(settings, functools.partial(_read, objects), _HOW_TO_GET_IT)


def _read(renamed: Mapping[str, str], folder: Path, videos: Path) -> Labels:
    """Reads all splits, with some objects `renamed`, and the held-out pairs out of train."""
    clips = [clip for split in SPLITS for clip in _clips(folder, split)]
    paths = sources.find(videos, {str(clip.source.path) for clip in clips}, folders=True)
    located = []
    for clip in clips:
        source = dataclasses.replace(clip.source, path=paths[str(clip.source.path)])
        object_ = renamed.get(clip.object, clip.object)
        located.append(dataclasses.replace(clip, object=object_, source=source))
    return fixed_splits.drop_from_train(folder, located, _HELD_OUT)


def _clips(folder: Path, split: str) -> list[Clip]:
    """Reads one split's clips, with each video's id in place of its path."""
    (path,) = downloads.annotation_files(folder, f"MECCANO_{split}_actions.csv")
    table = table_files.read_table(path, {column: column for column in _COLUMNS}, _COLUMNS)

    def clip(row: tables.Row) -> Clip:
        video = table.cell(row, "video_id")
        action = table.cell(row, "action_name")
        if not video:
            raise UserError("the video_id is empty.")
        # A spreadsheet drops the zeros.
        video = video.zfill(_ID_DIGITS)
        words = action.replace("_", " ").split()
        if len(words) < 2:
            raise UserError(f"the action {action!r} is not a verb and an object, as take_screw is.")
        first = _frame_number(table.cell(row, "start_frame"))
        last = _frame_number(table.cell(row, "end_frame"))
        return Clip(
            id=f"{video}_{first}_{last}_{'_'.join(words)}",
            verb=words[0],
            object=" ".join(words[1:]),
            source=Source(Path(video), frames=range(first, last + 1)),
            split=split,
            recording=video,
            place=f"{path.name}, line {row.line}",
        )

    return tables.parse_rows(path, table.rows, clip)


def _frame_number(text: str) -> int:
    match = re.fullmatch(r"(\d{1,9})(\.jpg)?", text, re.IGNORECASE)
    if match is None:
        raise UserError(f"{text!r} is not a frame. Write its file's name, such as 00010.jpg.")
    return int(match[1])
