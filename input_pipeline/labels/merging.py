"""Joins several sources of labels. A later one covers the earlier ones, exactly where it lies.

A model's guess covers nothing. Nor does the footage between a source's rows.
"""

import collections
import dataclasses
import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from input_pipeline.clips import Clip, Source, TimeZero
from input_pipeline.labels import copies, painting
from input_pipeline.labels.painting import Interval
from input_pipeline.names import UNKNOWN, class_key, is_action_verb
from input_pipeline.video import recording

_LOOSE_EDGE_IN_FRAMES = 10

log = logging.getLogger(__name__)


def merged(sources: Sequence[tuple[Path, list[Clip]]]) -> list[Clip]:
    """Returns the rows that are left when each source, given with its name, is painted in turn.

    A video that only reviews speak of gets one more row, which says that the rest of it is unknown.
    """
    rows: list[Clip] = []
    for name, later in sources:
        rows = _painted_over(rows, later, name) if rows else later
    originals = [row for _name, source in sources for row in source]
    if len(sources) == 1 and all(row.checked is None for row in originals):
        return rows

    labelled = _by_video([row for row in originals if row.checked is None])
    unknown_rests = []
    for video, [first, *_] in _by_video(rows).items():
        if video not in labelled:
            whole = Source(first.source.path)
            unknown_rests.append(Clip(str(whole.path), UNKNOWN, "", whole, None, checked=False))
    return completed(rows) + unknown_rests


def completed(rows: list[Clip]) -> list[Clip]:
    """Gives the rows that lack a recording or a split that of the nearest row of their video.

    A split that the video lacks comes from a copy of it, so that test footage stays out of train.
    """
    placed: dict[int, Clip] = {}
    for of_video in _by_video(rows).values():
        placed.update(zip(map(id, of_video), _placed_like(of_video, of_video), strict=True))
    return _with_splits(_with_splits_of_copies([placed[id(row)] for row in rows]))


@dataclasses.dataclass(frozen=True)
class _Ruler:
    """Measures the rows of one video in one unit, and opens the video only if theirs differ."""

    in_frames: bool = False
    time_zero: TimeZero | None = None
    converts: bool = False

    @classmethod
    def common_to(cls, rows: Sequence[Clip]) -> Self:
        """Returns a clock on which all of one video's rows can be compared."""
        sources = [row.source for row in rows]
        if all(source.frames for source in sources):
            return cls(in_frames=True)
        first = sources[0]
        are_alike = all(source.end and source.time_zero == first.time_zero for source in sources)
        if not are_alike and first.path.is_file():
            return cls(time_zero="first_frame", converts=True)
        return cls(any(source.frames for source in sources), first.time_zero)

    @property
    def loose_edge(self) -> float:
        return _LOOSE_EDGE_IN_FRAMES if self.in_frames else painting.LOOSE_EDGE

    def interval(self, row: Clip) -> Interval:
        return Interval(*(recording.seconds_of(row.source) if self.converts else row.source.span))

    def moved(self, row: Clip, to: Interval) -> Clip:
        """Returns the row with other times."""
        path = row.source.path
        if self.in_frames:
            source = Source(path, frames=range(int(to.start), int(to.end)))
        else:
            source = Source(path, to.start, to.end, time_zero=self.time_zero)
        return dataclasses.replace(row, source=source)


def _painted_over(earlier: list[Clip], later: list[Clip], name: Path) -> list[Clip]:
    """Returns what is left of the earlier rows, in their order, and then the later ones."""
    earlier_by_video = _by_video(earlier)
    remains: dict[int, list[Clip]] = {}
    added = []
    for video, new in _by_video(later).items():
        old = earlier_by_video.get(video)
        if old:
            remains_of_old, new = _painted_in_one_video(old, _placed_like(old, new))
            remains.update(zip(map(id, old), remains_of_old, strict=True))
        added += new

    rows = []
    changed = 0
    for row in earlier:
        left = remains.get(id(row), [row])
        rows += left
        if left != [row] and not row.is_guess:
            changed += 1
    if changed:
        log.info("%s covers %d of the earlier labels, wholly or in part.", name, changed)
    return rows + added


def _painted_in_one_video(old: list[Clip], new: list[Clip]) -> tuple[list[list[Clip]], list[Clip]]:
    """Returns what is left of each old row, and the new rows.

    A new row that confirms a part of an old action takes in the rest of it, so that the action
    stays one. Old guesses give way to the new ones, and those to all that a person said before.
    """
    stated = [row for row in new if not row.is_guess]
    if any(row.source.is_whole for row in stated):
        return [[] for _ in old], new
    ruler = _Ruler.common_to(old + new)
    intervals = [ruler.interval(row) for row in stated]
    covers = painting.union(intervals)
    old_stated = [row for row in old if not row.is_guess]
    confirming = collections.defaultdict(list)
    if old_stated:
        for index, nearest in enumerate(_nearest(old_stated, stated, ruler)):
            if _is_same_action(nearest, stated[index]):
                confirming[id(nearest)].append(index)

    remains = []
    for row in old:
        whole = ruler.interval(row)
        pieces = painting.uncovered(whole, covers)
        if pieces == [whole] and not row.is_guess:
            remains.append([row])
            continue
        # Without its video, a row with no end cannot be cut.
        if row.is_guess or whole.end == math.inf:
            remains.append([])
            continue
        left = []
        for piece in pieces:
            touching = [
                index
                for index in confirming[id(row)]
                if piece.overlap(intervals[index]) > -painting.ROUNDING
            ]
            if touching:
                index = touching[0]
                start, end = intervals[index]
                intervals[index] = Interval(min(start, piece.start), max(end, piece.end))
                stated[index] = ruler.moved(stated[index], intervals[index])
            else:
                left.append(_remnant(row, piece, ruler))
        remains.append(left)

    known = painting.union(ruler.interval(row) for row in old_stated)
    guesses = []
    for row in new:
        if row.is_guess and painting.uncovered(ruler.interval(row), known):
            guesses.append(row)
    return remains, stated + guesses


def _is_same_action(old: Clip, new: Clip) -> bool:
    """Says whether a later row only confirms an earlier action, and so need not cut it."""
    has_same_names = class_key(old.verb) == class_key(new.verb) and old.object == new.object
    return has_same_names and old.split == new.split and is_action_verb(old.verb)


def _remnant(row: Clip, piece: Interval, ruler: _Ruler) -> Clip:
    """Returns a piece of a row as a row of its own. A sliver becomes unknown."""
    remnant = dataclasses.replace(
        ruler.moved(row, piece), id=f"{row.id}@{round(piece.start, 3)}-{round(piece.end, 3)}"
    )
    is_sliver = painting.is_sliver(piece, ruler.interval(row), ruler.loose_edge)
    if is_sliver:
        return dataclasses.replace(remnant, verb=UNKNOWN, object="")
    return remnant


def _placed_like(models: list[Clip], rows: list[Clip]) -> list[Clip]:
    """Gives one video's rows the path of `models`, and the recording and split that they lack.

    Each of the two comes from the model that the row overlaps most, among those that have one.
    But a row that reaches into a val or test row takes its split, so that it is never trained on.
    """
    path = models[0].source.path
    placed = [
        dataclasses.replace(row, source=dataclasses.replace(row.source, path=path)) for row in rows
    ]
    for field in "recording", "split":
        donors = [model for model in models if getattr(model, field)]
        lacking = [index for index, row in enumerate(placed) if not getattr(row, field)]
        if not donors or not lacking:
            continue
        if len({getattr(donor, field) for donor in donors}) == 1:
            nearest = [donors[0]] * len(lacking)
        else:
            ruler = _Ruler.common_to(models + rows)
            choose = _nearest_held_out_first if field == "split" else _nearest
            nearest = choose(donors, [placed[index] for index in lacking], ruler)
        for index, donor in zip(lacking, nearest, strict=True):
            value = getattr(donor, field)
            placed[index] = dataclasses.replace(placed[index], **{field: value})
    return placed


def _nearest(candidates: list[Clip], rows: list[Clip], ruler: _Ruler) -> list[Clip]:
    """Returns for each row the candidate that it overlaps most, or else lies closest to."""
    starts, ends = np.array([ruler.interval(candidate) for candidate in candidates]).T
    nearest = []
    for row in rows:
        start, end = ruler.interval(row)
        overlaps = np.minimum(end, ends) - np.maximum(start, starts)
        nearest.append(candidates[int(overlaps.argmax())])
    return nearest


def _nearest_held_out_first(candidates: list[Clip], rows: list[Clip], ruler: _Ruler) -> list[Clip]:
    """Does as `_nearest`, but a val or test row wins if it shares more than a loose edge."""
    nearest = _nearest(candidates, rows, ruler)
    held_out = [candidate for candidate in candidates if candidate.split != "train"]
    for index, candidate in enumerate(_nearest(held_out, rows, ruler)):
        if ruler.interval(candidate).overlap(ruler.interval(rows[index])) > ruler.loose_edge:
            nearest[index] = candidate
    return nearest


def _with_splits_of_copies(rows: list[Clip]) -> list[Clip]:
    """Gives the rows that lack a split that of the nearest row of an identical file, if any."""
    if len({row.split is None for row in rows}) < 2:
        return rows
    renamed = copies.under_one_name(rows)
    splits: dict[int, str | None] = {}
    for of_video in _by_video(renamed).values():
        for row, placed in zip(of_video, _placed_like(of_video, of_video), strict=True):
            splits[id(row)] = placed.split
    return [
        dataclasses.replace(row, split=splits[id(twin)])
        for row, twin in zip(rows, renamed, strict=True)
    ]


def _with_splits(rows: list[Clip]) -> list[Clip]:
    """If any row has a split, gives the others their recording's, or else `train`.

    A recording that is kept for testing must not reach training through its corrections.
    """
    if not any(row.split for row in rows):
        return rows
    splits = {row.recording: row.split for row in rows if row.recording and row.split}
    return [
        dataclasses.replace(row, split=row.split or splits.get(row.recording or "", "train"))
        for row in rows
    ]


def _by_video(rows: Sequence[Clip]) -> dict[Path, list[Clip]]:
    """Groups rows by their video, however its path is spelled."""
    resolved = {path: path.resolve() for path in {row.source.path for row in rows}}
    by_video = collections.defaultdict(list)
    for row in rows:
        by_video[resolved[row.source.path]].append(row)
    return by_video
