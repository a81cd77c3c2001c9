"""Finds actions in frames as they arrive, as from a camera."""

import dataclasses
import logging
import math
import numbers
from typing import Literal

import numpy as np
from jaxtyping import UInt8

from input_pipeline.errors import UserError
from input_pipeline.video.playback import steps_before
from rcore_jax.timeline.frames.detector import Detector
from rcore_jax.timeline.frames.features import STEP_SECONDS, ImageModel, OpticalFlow
from rcore_jax.timeline.frames.online import Change, OnlineDecoder
from rcore_jax.timeline.frames.resizing import squashed
from rcore_jax.timeline.segments import Detection, Segment, named_segment

# In seconds. A longer wait for a frame is an outage, or a jump of the clock.
LONGEST_GAP = 10.0

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class StreamEvent:
    """An action has started or ended. The next event after a `start` is always its `end`.

    At a start, the segment's `end` and `probability` are those of the action's first moments.
    """

    kind: Literal["start", "end"]
    segment: Segment


class Stream:
    """Takes frames one by one, and tells of each action's start and end within `delay` seconds.

    Its memory does not grow, however long it runs. It keeps no clock of its own, so an event comes
    with the first frame after the delay, at the latest. Use one for each camera.
    """

    def __init__(self, detector: Detector, image_model: ImageModel, delay: float) -> None:
        self._detector = detector
        self._image_model = image_model
        self._delay = delay
        self._begin_anew()

    def _begin_anew(self) -> None:
        self._decoder = OnlineDecoder(self._detector, self._delay)
        self._flow = OpticalFlow()
        self._frame: UInt8[np.ndarray, "H W 3"] | None = None
        self._first_seconds = 0.0
        self._last_seconds = 0.0
        self._frame_seconds = 0.0

    @property
    def delay(self) -> float:
        return self._delay

    @property
    def ongoing(self) -> Segment | None:
        """The action that has started and not ended, as far as it is known. None in idle time."""
        detection = self._decoder.ongoing
        return None if detection is None else self._segment(detection)

    def push(self, frame: UInt8[np.ndarray, "H W 3"], seconds: float) -> list[StreamEvent]:
        """Takes the next frame, and returns the events that it settles, which are mostly none.

        A frame stands until the next, so frames may be dropped or come at uneven times. After a gap
        of over `LONGEST_GAP` seconds, the stream is closed where the gap began, and begins anew.

        Args:
            frame: Upright RGB pixels, of any size. They are copied.
            seconds: When it was taken, on any clock that never goes back. Segments use that clock.
        """
        _check_frame(frame)
        if not isinstance(seconds, numbers.Real) or not math.isfinite(seconds):
            raise UserError(f"A frame's time must be a number of seconds, not {seconds!r}.")
        seconds = float(seconds)
        gap = 0.0 if self._frame is None else seconds - self._last_seconds
        if gap < 0:
            raise UserError(
                f"A frame at {seconds:.3f} s follows one at {self._last_seconds:.3f} s. Use a "
                "clock that never goes back, such as time.monotonic(), or close() the stream first."
            )

        events = []
        if gap > LONGEST_GAP:
            log.warning("No frame came for %.1f s, so the stream begins anew.", gap)
            events += self.close()
        if self._frame is None:
            self._first_seconds = seconds
        else:
            events += self._events(self._show_frame_until(seconds))
            self._frame_seconds = gap
        self._frame = frame.copy()
        self._last_seconds = seconds
        return events

    def close(self) -> list[StreamEvent]:
        """Returns the events that the delay still held back. A further frame begins anew."""
        if self._frame is None:
            return []
        # The last frame is taken to last as long as the one before it.
        end = self._last_seconds + self._frame_seconds
        changes = self._show_frame_until(end) + self._decoder.finish()
        events = self._events(changes, end)
        self._begin_anew()
        return events

    def _show_frame_until(self, seconds: float) -> list[Change]:
        """Gives the decoder the last frame for each new step whose middle is before `seconds`."""
        count = steps_before(seconds - self._first_seconds, STEP_SECONDS) - self._decoder.step_count
        if count <= 0:
            return []
        assert self._frame is not None
        picture = squashed(self._frame, self._image_model.resolution)
        changes = []
        for _ in range(count):
            appearance = None
            if self._decoder.wants_appearance:
                appearance = self._image_model.describe_one(picture)
            changes += self._decoder.add(self._flow.into(picture), appearance)
        return changes

    def _events(self, changes: list[Change], end: float | None = None) -> list[StreamEvent]:
        return [StreamEvent(kind, self._segment(detection, end)) for kind, detection in changes]

    def _segment(self, detection: Detection, end: float | None = None) -> Segment:
        """Puts a detection on the frames' clock. The last step lasts until the stream's `end`."""
        start = self._first_seconds + detection.start * STEP_SECONDS
        if end is None or detection.stop < self._decoder.step_count:
            end = self._first_seconds + detection.stop * STEP_SECONDS
        return named_segment(detection, start, end, self._detector.names)


def _check_frame(frame: object) -> None:
    """Raises unless this is one picture of uint8 RGB pixels."""
    if not isinstance(frame, np.ndarray):
        given = type(frame).__name__
    elif frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3 or not frame.size:
        given = f"{frame.dtype} {list(frame.shape)}"
    else:
        return
    raise UserError(f"A frame must be a NumPy array of uint8 RGB [height, width, 3], not {given}.")
