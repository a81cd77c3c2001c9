"""Folds that users give as label tables, one for each fold."""

import collections
import dataclasses
import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from input_pipeline.clips import Clip, Source
from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels import Labels, read_labels
from input_pipeline.labels.label_files import DEFAULTS
from input_pipeline.settings import ReadingSettings
from input_pipeline.splits.holding_out import Pair, pair_of

# A given fold may leave out a few clips, such as those whose verb it does not train.
_FEWEST_LISTED = 0.9
# A clip is the same in two folds if it has the same id and footage.
_Identity = tuple[str, Source]

log = logging.getLogger(__name__)


def read_folds(
    paths: Iterable[str | os.PathLike[str]],
    videos: str | Path | None = None,
    reading: ReadingSettings = DEFAULTS,
) -> list[Labels]:
    """Reads a table for each fold, with `train` and `test` in its split column.

    The tables must list the same clips with the same labels, in any order, though each may leave
    out up to a tenth of them. `videos` and `reading` are as for `read_labels`.
    """
    folds = [read_labels(path, videos, reading) for path in paths]
    if len(folds) < 2:
        raise UserError(f"Cross-validation needs the tables of 2 folds or more, not {len(folds)}.")
    clips = {_identity(clip): clip for clip in all_clips(folds).clips}
    test_parts: dict[frozenset[_Identity], Path] = {}
    for fold in folds:
        fold.require_splits("train", "test")
        _refuse_missing_clips(fold, clips)
        tested = frozenset(map(_identity, fold.split("test")))
        if tested in test_parts:
            raise UserError(f"{test_parts[tested]} and {fold.path} test the same clips. Give one.")
        test_parts[tested] = fold.path
    _refuse_other_labels(folds)

    ever_tested = frozenset().union(*test_parts)
    untested = [clip.id for identity, clip in clips.items() if identity not in ever_tested]
    if untested:
        log.warning("No fold tests %d of the clips:%s", len(untested), bulleted(untested, 5))
    return folds


def all_clips(folds: Sequence[Labels]) -> Labels:
    """Returns every clip that any fold lists, all in `train`, in the largest fold's order."""
    fullest, *others = sorted(folds, key=lambda fold: -len(fold.clips))
    clips = list(fullest.clips)
    for fold in others:
        listed = set(map(_identity, clips))
        clips += [clip for clip in fold.clips if _identity(clip) not in listed]
    return dataclasses.replace(fullest, clips=tuple(clips)).all_in("train")


def with_the_clips_of(labels: Labels, fold: Labels) -> Labels:
    """Returns `fold` with exactly the clips of `labels`. Those it did not list get no split."""
    readable = {clip.source for clip in labels.clips}
    listed = {clip.source for clip in fold.clips}
    clips = [clip for clip in fold.clips if clip.source in readable]
    clips += [dataclasses.replace(c, split=None) for c in labels.clips if c.source not in listed]
    whole = Labels(fold.path, tuple(clips))
    whole.require_splits("train", "test")
    return whole


def _identity(clip: Clip) -> _Identity:
    return clip.id, clip.source


def _refuse_missing_clips(fold: Labels, clips: dict[_Identity, Clip]) -> None:
    """Refuses a fold that lacks over a tenth of the clips that the folds list between them."""
    listed = {_identity(clip) for clip in fold.clips}
    absent = [clip for identity, clip in clips.items() if identity not in listed]
    if len(absent) > (1 - _FEWEST_LISTED) * len(clips):
        examples = bulleted((f"{clip.id} ({clip.source.path})" for clip in absent), 5)
        raise UserError(
            f"The folds must list the same clips, but {fold.path} lacks {len(absent)} of "
            f"{len(clips)}. Check their ids, paths and times:{examples}"
        )


def _refuse_other_labels(folds: Sequence[Labels]) -> None:
    """Raises an error if a clip has other labels in one fold than in an earlier one."""
    first_seen: dict[_Identity, tuple[Path, set[Pair]]] = {}
    for fold in folds:
        labelled = collections.defaultdict(set)
        for clip in fold.clips:
            labelled[_identity(clip)].add(pair_of(clip))
        for identity, pairs in labelled.items():
            path, expected = first_seen.setdefault(identity, (fold.path, pairs))
            if pairs != expected:
                id_, _source = identity
                raise UserError(
                    f"The folds must agree on labels, but the clip {id_} is {_describe(expected)} "
                    f"in {path} and {_describe(pairs)} in {fold.path}."
                )


def _describe(pairs: set[Pair]) -> str:
    return ", ".join(" · ".join(pair) for pair in sorted(pairs))
