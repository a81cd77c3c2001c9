"""A long video as one stream of pictures, evenly spaced in time."""

import dataclasses
import itertools
import math
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Self

import av
from tqdm import tqdm

from input_pipeline import video
from input_pipeline.clips import Source
from input_pipeline.errors import UserError
from input_pipeline.settings import DataSettings
from input_pipeline.video import decoding, timing, transforms

_TIME_TOLERANCE = 1e-6
_PROGRESS = "{desc}: {percentage:3.0f}%|{bar}| {n:.0f}/{total:.0f} s [{elapsed}<{remaining}]"


def delay(path: Path) -> float:
    """Returns the seconds that a player runs before it shows the first frame."""
    clock = timing.clock(path)
    return clock.delay if clock else 0.0


def seconds_of(source: Source) -> tuple[float, float]:
    """Returns a segment's start and end in seconds from its video's first frame."""
    path = source.path
    start, end = source.span
    if source.frames:
        start = _second_of_frame(path, source.frames.start)
        end = _second_of_frame(path, source.frames.stop)
    elif source.time_zero == "player":
        start -= delay(path)
        end -= delay(path)
    return max(start, 0), min(end, timing.length(path))


def _second_of_frame(path: Path, number: int) -> float:
    """Returns when a frame begins. The video is decoded only if nothing cheaper tells that."""
    times = timing.counted_times(path)
    if times is None and timing.has_even_frames(path):
        return number * timing.frame_seconds(path)
    if times is None:
        times = timing.index(path).edges[:-1]
    return float(times[number]) if number < len(times) else math.inf


@dataclasses.dataclass
class Recording:
    """A long video. `seconds` is by its packets, until `pictures` finds the exact length."""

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

    def pictures(self, step: float, data: DataSettings) -> Generator[video.Image, None, None]:
        """Yields the frame at the middle of every `step` seconds, resized and centre-cropped."""
        count = 0
        bar = tqdm(
            desc=self.path.name,
            total=self.seconds,
            bar_format=_PROGRESS,
            disable=None,
            leave=False,
            delay=1,
        )
        with bar, decoding.opened(Source(self.path)) as decoder:

            def framed(frame: av.VideoFrame) -> video.Image:
                image = video.upright(frame, decoder.pixel_aspect, data.short_side, data.is_whole)
                return transforms.centre_crop([image], data.resolution)[0]

            for frame, until in self._shown_until(decoder):
                picture = None
                while (count + 0.5) * step < until - _TIME_TOLERANCE:
                    if picture is None:
                        picture = framed(frame)
                    count += 1
                    bar.update(min(step, bar.total - bar.n))
                    yield picture
            self.seconds = until
            # A video shorter than half a step still gives one picture.
            if not count:
                yield framed(frame)

    def _shown_until(self, decoder: decoding.Decoder) -> Iterator[tuple[av.VideoFrame, float]]:
        """Yields each frame with the second at which it ends, on the clock that labels use."""
        clock = timing.clock(self.path)
        tick = decoder.stream.tick
        frames = decoder.frames()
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
