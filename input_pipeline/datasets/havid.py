"""HA-ViD (Zheng et al., 2023): the atomic actions of each hand in an assembly, from three views."""

import functools
import re
from pathlib import Path

from input_pipeline import files
from input_pipeline.clips import Clip, Source
from input_pipeline.datasets import downloads, fixed_splits, register_dataset
from input_pipeline.errors import UserError
from input_pipeline.labels import Labels, contents, tables
from input_pipeline.settings import DataSettings
from input_pipeline.splits.holding_out import Pair
from input_pipeline.video import sources

_HOW_TO_GET_IT = """\
HA-ViD is given out on request, at https://iai-hrc.github.io/ha-vid. It needs two parts, unpacked:
  1. HAViD_rgb, with videos such as S01A04I01M0.mp4
  2. HAViD_temporalAnnotation, with files such as S01A04I01_view0_lh_aa_temporal.txt
Then set two fields:
  --config.data.videos=FOLDER_OF_VIDEOS --config.data.labels=FOLDER_OF_ANNOTATIONS"""
# Li and Xiao's.
_HELD_OUT = "ags acb gsb ggl hck hgw ipl ips mcc mus pcb pgw sft".split()  # noqa: SIM905
# By the number in an annotation's name: the view, and the camera in its video's name.
_VIEWS = {"0": "side", "1": "front", "2": "top"}
_CAMERAS = {"0": "M0", "1": "S1", "2": "S2"}
_HANDS = {"lh": "left", "rh": "right"}
_NO_ACTION = "null", "w"
_FILE_NAME = re.compile(
    r"(?P<recording>(?P<subject>S\d+)A\d+I\d+)_view(?P<view>[012])_(?P<hand>[lr]h)_aa_temporal\.txt"
)
_ROW = re.compile(r"(\d{1,9}) (\d{1,9}) ([a-z](?:[a-z\d]{2}){1,3})")


@register_dataset("havid", fields=["view", "hand"])
def read(settings: DataSettings) -> Labels:
    if settings.view not in (None, *_VIEWS.values()):
        raise UserError(
            f"data.view is {settings.view!r}, but HA-ViD's views are {', '.join(_VIEWS.values())}."
        )
    return downloads.read(settings, functools.partial(_read, settings), _HOW_TO_GET_IT)


def _read(settings: DataSettings, folder: Path, videos: Path) -> Labels:
    """Reads the annotations of the chosen view and hand, with the held-out pairs out of train."""
    chosen = {}
    for path in downloads.annotation_files(folder, "*_aa_temporal.txt"):
        name = _FILE_NAME.fullmatch(path.name)
        if name is None:
            raise UserError(
                f"{path} does not say its recording, view and hand. "
                "Name it like S01A04I01_view0_lh_aa_temporal.txt."
            )
        view = _VIEWS[name["view"]]
        hand = _HANDS[name["hand"]]
        if settings.view in (None, view) and settings.hand in (None, hand):
            chosen[path] = name
    if not chosen:
        raise UserError(f"{folder} holds no annotations of this data.view and data.hand.")
    paths = sources.find(videos, {_video(name) for name in chosen.values()})
    clips = []
    for path, name in chosen.items():
        clips += _clips(path, name, paths[_video(name)])
    return fixed_splits.drop_from_train(folder, clips, {_pair(label) for label in _HELD_OUT})


def _video(name: re.Match[str]) -> str:
    """Returns the stem of the video that an annotation file's parsed name refers to."""
    return name["recording"] + _CAMERAS[name["view"]]


def _clips(path: Path, name: re.Match[str], video: Path) -> list[Clip]:
    """Reads one annotation file, in which a line has a first frame, a last frame and a label.

    A label is a letter for the verb, then two each for the object, and any target and tool.
    """

    def clip(row: tables.Row) -> Clip:
        text = " ".join(row.cells)
        match = _ROW.fullmatch(text)
        if match is None:
            raise UserError(
                f"expected two frames and a label, such as '12 40 sshc1dh', but found {text!r}."
            )
        first, last, label = int(match[1]), int(match[2]), match[3]
        verb, object_ = _pair(label)
        return Clip(
            id=f"{_video(name)}_{name['hand']}_{first}",
            verb=verb,
            object=object_,
            source=Source(video, frames=range(first, last + 1)),
            split=fixed_splits.split_by_hash(name["subject"]),
            recording=name["recording"],
            place=f"{path.name}, line {row.line}",
            target=_word("things", label[3:5]) or None,
            tool=_word("things", label[5:7]) or None,
        )

    lines = enumerate(contents.read_text(path).splitlines(), 1)
    rows = [tables.Row(number, line.split()) for number, line in lines if line.strip()]
    if not rows:
        raise UserError(f"{path} is empty. Unpack it again, or remove it.")
    actions = (row for row in rows if row.cells[-1] not in _NO_ACTION)
    return tables.parse_rows(path, actions, clip)


def _pair(label: str) -> Pair:
    return _word("verbs", label[0]), _word("things", label[1:3])


def _word(kind: str, code: str) -> str:
    """Returns the words for one of HA-ViD's codes, as a text tower needs, or else the code."""
    return _words()[kind].get(code, code)


@functools.cache
def _words() -> dict[str, dict[str, str]]:
    return files.read_json(Path(__file__).with_name("havid_words.json"))
