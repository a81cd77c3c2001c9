"""The windows of a video that may hold one action each, judged from its pictures alone.

The pictures are sampled at even steps, and a window is a span of them, from `start` up to `stop`.
"""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import cv2
import numpy as np
import scipy
from jaxtyping import Bool, Float, Int, UInt8

_LEAST_STEPS_PER_WINDOW = 8
# No window is longer or shorter than the median by more than this factor.
_MOST_TIMES_THE_MEDIAN = 3
# Averaging down to a thumbnail takes out sensor noise and a codec's flicker.
_THUMBNAIL = 32, 32
# A pixel that changes by fewer grey levels is still.
_STILL_GREY_LEVELS = 8
# At a cut, the picture changes by so many times the local median, and its neighbours' change.
_CUT_OVER_MEDIAN = 3
_CUT_OVER_NEIGHBOURS = 1.5


@dataclasses.dataclass(frozen=True)
class WindowPlan:
    """Sliding windows: a picture every `step` seconds, and ascending `lengths` in pictures."""

    step: float
    lengths: tuple[int, ...]

    @classmethod
    def of(cls, seconds: Sequence[float], frames: int, frame_seconds: float) -> Self:
        """Plans windows of about these `seconds`, for a model that takes `frames` of each.

        `frame_seconds` is the time between the video's frames, and so the shortest useful step.
        """
        median = float(np.median(seconds))
        step = max(median / max(frames, _LEAST_STEPS_PER_WINDOW), frame_seconds)
        near = np.clip(seconds, median / _MOST_TIMES_THE_MEDIAN, median * _MOST_TIMES_THE_MEDIAN)
        lengths = {max(round(length / step), 1) for length in near.tolist()}
        return cls(step, tuple(sorted(lengths)))


class _Window(NamedTuple):
    start: int
    stop: int
    evenness: float
    is_still: bool


@dataclasses.dataclass(frozen=True)
class Candidates:
    """A video's windows, in the order of their ends, and what its pictures say of them.

    Attributes:
        spans: Each window's start and stop.
        evenness: Its mean change between pictures over the largest, which is low across a cut or a
            pause. A shot, from cut to cut, has 1.
        changes: How much each picture differs from the one before.
        pauses: The middles of the windows in which nothing moves.
    """

    spans: Int[np.ndarray, "W 2"]
    evenness: Float[np.ndarray, " W"]
    changes: Float[np.ndarray, " pictures"]
    pauses: Int[np.ndarray, " _"]

    @classmethod
    def of(
        cls, pictures: Iterable[UInt8[np.ndarray, "H W 3"]], plan: WindowPlan, keep_still: bool
    ) -> Self:
        """Lists a window of each planned length at every picture, and each shot of such a length.

        Windows in which nothing moves are left out, unless `keep_still`. A video that is shorter
        than every length is one window.
        """
        recent = collections.deque[np.ndarray](maxlen=plan.lengths[-1])
        changes: list[float] = []
        windows = []
        for picture in pictures:
            thumbnail = cv2.resize(picture, _THUMBNAIL, interpolation=cv2.INTER_AREA)
            changes.append(cv2.norm(thumbnail, recent[-1], cv2.NORM_L1) if recent else 0.0)
            recent.append(thumbnail)
            for length in plan.lengths:
                if length <= len(changes):
                    windows.append(_latest_window(length, list(recent), changes))
        if not windows:
            windows.append(_latest_window(len(changes), list(recent), changes))

        spans = np.array([(window.start, window.stop) for window in windows])
        evenness = np.array([window.evenness for window in windows])
        is_still = np.array([window.is_still for window in windows])
        candidates = cls(spans, evenness, np.array(changes), pauses=middles(spans[is_still]))
        if not keep_still:
            candidates = candidates.only(~is_still)
        return candidates._with(candidates._shots(plan, keep_still))

    @property
    def picture_count(self) -> int:
        return len(self.changes)

    @functools.cached_property
    def is_cut(self) -> Bool[np.ndarray, " pictures"]:
        """Marks the pictures that begin a new shot: they change far more than those around them."""
        median = scipy.ndimage.median_filter(self.changes, 7)
        beside = scipy.ndimage.maximum_filter(self.changes, footprint=[1, 0, 1], mode="constant")
        return self.changes > np.maximum(_CUT_OVER_MEDIAN * median, _CUT_OVER_NEIGHBOURS * beside)

    def only(self, is_kept: Bool[np.ndarray, " W"]) -> Self:
        """Returns the marked windows alone."""
        return dataclasses.replace(self, spans=self.spans[is_kept], evenness=self.evenness[is_kept])

    def sharpest_change(self, first: int, last: int) -> int:
        """Returns the picture from `first` to `last` that differs most from the one before it."""
        return first + int(self.changes[first : last + 1].argmax())

    def _shots(self, plan: WindowPlan, keep_still: bool) -> Int[np.ndarray, "shots 2"]:
        """Returns the spans from cut to cut that are about as long as the planned windows.

        Those with a pause in them are left out, unless `keep_still`.
        """
        cuts = np.flatnonzero(self.is_cut)
        if not len(cuts):
            return np.zeros((0, 2), int)
        starts = np.append(0, cuts)
        stops = np.append(cuts, self.picture_count)
        lengths = stops - starts
        is_kept = (lengths >= plan.lengths[0] / 2) & (lengths <= 1.25 * plan.lengths[-1])
        if not keep_still:
            pauses = np.sort(self.pauses)
            has_pause = pauses.searchsorted(starts) < pauses.searchsorted(stops, "right")
            is_kept &= ~has_pause
        return np.column_stack([starts, stops])[is_kept]

    def _with(self, shots: Int[np.ndarray, "shots 2"]) -> Self:
        """Adds the shots as windows of evenness 1, in place of any window with the same span."""
        spans = np.vstack([shots, self.spans])
        evenness = np.append(np.ones(len(shots)), self.evenness)
        # This sorts by stop and then by start, and keeps the first of equal spans.
        _, order = np.unique(spans[:, ::-1], axis=0, return_index=True)
        return dataclasses.replace(self, spans=spans[order], evenness=evenness[order])


def middles(spans: Int[np.ndarray, "W 2"]) -> Int[np.ndarray, " W"]:
    """Returns the picture in the middle of each span."""
    return spans.sum(axis=1) // 2


def _latest_window(
    length: int, thumbnails: list[UInt8[np.ndarray, "h w 3"]], changes: list[float]
) -> _Window:
    """Describes the window of `length` pictures that ends with the latest one.

    `thumbnails` are those of at least these pictures, and `changes` those of the video so far.
    """
    stop = len(changes)
    start = stop - length
    inner_changes = np.array(changes[start + 1 :])
    evenness = inner_changes.mean() / inner_changes.max() if inner_changes.any() else 1.0
    # Stillness goes by the middle half, since a pause's window may touch the actions beside it.
    quarter = length // 4
    middle_half = thumbnails[-length:][quarter : length - quarter]
    return _Window(start, stop, evenness, _is_still(np.stack(middle_half)))


def _is_still(pictures: UInt8[np.ndarray, "N h w 3"]) -> bool:
    """Says whether nothing moves. A cut between two still scenes counts as still."""
    if len(pictures) < 2:
        return False
    differences = np.abs(np.diff(pictures.astype(np.int16), axis=0)).max(axis=3)
    changed_shares = (differences >= _STILL_GREY_LEVELS).mean(axis=(1, 2))
    scenes = [pictures]
    has_cut = len(pictures) >= 4 and changed_shares.max() > 0.5
    if has_cut:
        scenes = np.split(pictures, [int(changed_shares.argmax()) + 1])
    return all(np.ptp(scene, axis=0).max() < _STILL_GREY_LEVELS for scene in scenes)
