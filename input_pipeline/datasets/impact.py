"""IMPACT: the actions of each hand in 112 assembly recordings, from five views."""

import collections
import dataclasses
import functools
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import pydantic

from input_pipeline.clips import Clip, Source
from input_pipeline.datasets import downloads, fixed_splits, register_dataset
from input_pipeline.errors import UserError
from input_pipeline.labels import Labels, contents
from input_pipeline.names import clean_name
from input_pipeline.settings import DataSettings
from input_pipeline.splits.holding_out import Pair, TrainingPairs, hash_fraction, pair_of
from input_pipeline.video import sources

_HOW_TO_GET_IT = """\
IMPACT needs two downloads from https://github.com/Kratos-Wen/IMPACT, both unpacked:
  1. The videos of one view or more, such as videos_front.zip
  2. The annotations, whose folder TAS-B has a JSON file for each video, under the same name
Then set two fields:
  --config.data.videos=FOLDER_OF_VIDEOS --config.data.labels=annotations/TAS-B"""
_HELD_OUT_PER_HAND = 20
_FEWEST_CLIPS = 10
_BACKGROUND = -1
_HANDS = "left", "right"
# Releases name a video 20250407_1345_color_front_clipped, or AL07EJ17_Disassembly_A_001_front.
_RECORDING = re.compile(r"\d{8}_\d{4}|.+(?=_(?:ego|front|left|right|top)$)")

log = logging.getLogger(__name__)


class _Class(pydantic.BaseModel):
    id: int
    name: str


class _Segment(pydantic.BaseModel):
    verb: int
    noun: int
    start_frame: int
    end_frame: int
    entity: Literal["left", "right"]


class _Annotation(pydantic.BaseModel):
    view: str
    verbs: list[_Class]
    nouns: list[_Class]
    segments: list[_Segment]


@dataclasses.dataclass(frozen=True)
class _Action:
    view: str
    hand: str
    clip: Clip


@register_dataset("impact", fields=["view", "hand"])
def read(settings: DataSettings) -> Labels:
    return downloads.read(settings, functools.partial(_read, settings), _HOW_TO_GET_IT)


def _read(settings: DataSettings, folder: Path, videos: Path) -> Labels:
    """Reads the actions of the chosen view and hand, with the held-out pairs out of train."""
    annotations = {path: _annotation(path) for path in downloads.annotation_files(folder, "*.json")}
    views = sorted({annotation.view for annotation in annotations.values()})
    if settings.view is not None and settings.view not in views:
        raise UserError(f"data.view is {settings.view!r}, but {folder} has {', '.join(views)}.")
    shown = {path.stem for path, a in annotations.items() if settings.view in (None, a.view)}
    paths = sources.find(videos, shown)
    actions = []
    for path, annotation in annotations.items():
        actions += _actions(path, annotation, paths.get(path.stem, videos))
    # One view decides, so that all hold out the same pairs, and no action counts five times.
    deciding = "front" if "front" in views else views[0]
    held_out = _held_out_pairs([action for action in actions if action.view == deciding])
    clips = (
        action.clip
        for action in actions
        if settings.view in (None, action.view) and settings.hand in (None, action.hand)
    )
    hands = [settings.hand] if settings.hand else _HANDS
    short = [hand for hand in hands if len(held_out[hand]) < _HELD_OUT_PER_HAND]
    if short:
        counts = " and ".join(f"{len(held_out[hand])} for the {hand} hand" for hand in short)
        log.warning("%s has too few pairs to hold out: %s. Are files missing?", folder, counts)
    return fixed_splits.drop_from_train(
        folder, clips, {pair for hand in hands for pair in held_out[hand]}
    )


def _annotation(path: Path) -> _Annotation:
    try:
        return _Annotation.model_validate_json(contents.read_text(path))
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "the file"
        raise UserError(
            f"{path} is no annotation of hands' actions ({field}: {first['msg']}). "
            "Set data.labels to a folder that holds only those."
        ) from None


def _actions(path: Path, annotation: _Annotation, video: Path) -> list[_Action]:
    """Returns an action for each segment of one video's annotation that is not background."""
    recording = _RECORDING.match(path.stem)
    if recording is None:
        raise UserError(
            f"{path} does not say its recording. Name it like its video, as in "
            "AL07EJ17_Disassembly_A_001_front.json."
        )
    verbs = _names_by_id(annotation.verbs)
    nouns = _names_by_id(annotation.nouns)
    split = fixed_splits.split_by_hash(recording[0])
    actions = []
    for number, segment in enumerate(annotation.segments, 1):
        if segment.verb == _BACKGROUND:
            continue
        if segment.verb not in verbs or segment.noun not in nouns:
            raise UserError(
                f"{path}, segment {number}: its verb {segment.verb} and its noun {segment.noun} "
                "must be ids from the file's `verbs` and `nouns`."
            )
        try:
            source = Source(video, frames=range(segment.start_frame, segment.end_frame + 1))
        except UserError as error:
            raise UserError(f"{path}, segment {number}: {error}") from None
        clip = Clip(
            id=f"{path.stem}_{segment.entity}_{segment.start_frame}",
            verb=verbs[segment.verb],
            object=nouns[segment.noun],
            source=source,
            split=split,
            recording=recording[0],
            place=f"{path.name}, segment {number}",
        )
        actions.append(_Action(annotation.view, segment.entity, clip))
    return actions


def _names_by_id(classes: Sequence[_Class]) -> dict[int, str]:
    return {each.id: clean_name(each.name.replace("_", " ")) for each in classes}


def _held_out_pairs(actions: Sequence[_Action]) -> dict[str, set[Pair]]:
    """Picks each hand's held-out pairs, leaving every name trained by that hand and overall."""
    clips = {hand: [action.clip for action in actions if action.hand == hand] for hand in _HANDS}
    trained = {hand: TrainingPairs(_pairs(clips[hand], "train")) for hand in _HANDS}
    trained_by_both = TrainingPairs(_pairs([action.clip for action in actions], "train"))
    held_out: dict[str, set[Pair]] = {hand: set() for hand in _HANDS}
    for hand in _HANDS:
        counts = collections.Counter(map(pair_of, clips[hand]))
        evaluated = _pairs(clips[hand], "val") & _pairs(clips[hand], "test")
        for _, pair in sorted((hash_fraction(hand, *pair), pair) for pair in evaluated):
            if (
                len(held_out[hand]) < _HELD_OUT_PER_HAND
                and counts[pair] >= _FEWEST_CLIPS
                and trained[hand].can_hold_out(pair)
                and trained_by_both.can_hold_out(pair)
            ):
                held_out[hand].add(pair)
                trained[hand].hold_out(pair)
                trained_by_both.hold_out(pair)
    return held_out


def _pairs(clips: Sequence[Clip], split: str) -> set[Pair]:
    return {pair_of(clip) for clip in clips if clip.split == split}
