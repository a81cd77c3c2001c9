"""A whole video file as a player shows it: each frame upright, for as long as it is on the screen.

Exports carry this file and those that it imports, so they may need only NumPy and PyAV.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from jaxtyping import UInt8

from input_pipeline.clips import TimeZero
from input_pipeline.errors import UserError
from input_pipeline.video import streams, timing

_TIME_TOLERANCE = 1e-6


@dataclasses.dataclass
class Playback:
    """A video file and its clock, on which the first frame is at 0.

    Attributes:
        seconds: Its length by its packets, until `sampled` finds the exact one.
        frame_seconds: The usual time between two frames.
        delay: The seconds that a player runs before it shows the first frame.
    """

    path: Path
    seconds: float
    frame_seconds: float
    delay: float

    @classmethod
    def open(cls, path: Path) -> Self:
        """Measures a video file from its packets, without decoding all of it."""
        if path.is_dir():
            raise UserError(f"{path}: a folder of frames has no times. Make a video of it first.")
        if not path.is_file():
            raise UserError(f"{path}: there is no such video file.")
        return cls(path, timing.length(path), timing.usual_frame_seconds(path), delay(path))

    def first_frame(self, time_zero: TimeZero | None) -> float:
        """Returns when the first frame is shown, if times count from `time_zero`."""
        return self.delay if time_zero == "player" else 0.0

    def frames(self) -> Iterator[tuple[UInt8[np.ndarray, "H W 3"], float]]:
        """Yields every frame, upright and in RGB, with the second at which it begins."""
        begins = 0.0
        with streams.opened(self.path) as stream:
            for frame, until in self._shown_until(stream):
                image, _ = upright(frame, stream.pixel_aspect)
                yield image, begins
                begins = until

    def sampled(
        self, step: float, resize: Callable[[np.ndarray, float], np.ndarray]
    ) -> Iterator[UInt8[np.ndarray, "H W 3"]]:
        """Yields the frame at the middle of every `step` seconds.

        Each goes through `resize`, which takes what `upright` returns.
        """
        count = 0
        with streams.opened(self.path) as stream:
            for frame, until in self._shown_until(stream):
                due = steps_before(until, step)
                if due > count:
                    picture = resize(*upright(frame, stream.pixel_aspect))
                    yield from itertools.repeat(picture, due - count)
                    count = due
            self.seconds = until
            # A video shorter than half a step still gives one picture.
            if not count:
                yield resize(*upright(frame, stream.pixel_aspect))

    def _shown_until(self, stream: streams.Stream) -> Iterator[tuple[av.VideoFrame, float]]:
        """Yields each frame with the second at which it ends, on the clock that labels use."""
        clock = timing.clock(self.path)
        tick = stream.tick
        frames = stream.decode(stream.packets())
        if clock is None:
            yield from zip(frames, itertools.count(self.frame_seconds, self.frame_seconds))
        elif not clock.is_reliable:
            yield from zip(frames, map(float, timing.index(self.path).edges[1:]), strict=False)
        else:
            until = 0.0
            for frame, following in itertools.pairwise(itertools.chain(frames, [None])):
                assert frame is not None
                if following is None or following.pts is None:
                    until += frame.duration * tick or timing.frame_seconds(self.path)
                else:
                    until = max(until, (following.pts - clock.zero) * tick)
                yield frame, until


def delay(path: Path) -> float:
    """Returns the seconds that a player runs before it shows the first frame."""
    clock = timing.clock(path)
    return clock.delay if clock else 0.0


def steps_before(seconds: float, step: float) -> int:
    """Counts the steps of this length, from 0 on, whose middle lies before `seconds`."""
    return max(math.ceil((seconds - _TIME_TOLERANCE) / step - 0.5), 0)


def upright(frame: av.VideoFrame, pixel_aspect: float) -> tuple[UInt8[np.ndarray, "H W 3"], float]:
    """Returns a frame in RGB, turned and mirrored as a player shows it.

    `pixel_aspect` is a stored pixel's width over its height. That of a shown one is returned too.
    """
    image = frame.to_ndarray(format="rgb24")
    # Not `frame.side_data`, whose reference cycle would keep the frame until the next collection.
    matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    if matrix is None:
        return image, pixel_aspect
    # It shows the pixel (x, y) at (a·x + c·y, b·x + d·y).
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    horizontal_scale, vertical_scale = a, d
    is_turned_sideways = abs(b) > abs(a)
    if is_turned_sideways:
        image = image.swapaxes(0, 1)
        pixel_aspect = 1 / pixel_aspect
        horizontal_scale, vertical_scale = c, b
    if vertical_scale < 0:
        image = image[::-1]
    if horizontal_scale < 0:
        image = image[:, ::-1]
    return image, pixel_aspect
