"""A long video as one stream of pictures, evenly spaced in time."""

import math
from collections.abc import Generator
from pathlib import Path

from tqdm import tqdm

from input_pipeline import video
from input_pipeline.clips import Source
from input_pipeline.settings import DataSettings
from input_pipeline.video import timing, transforms
from input_pipeline.video.playback import Playback, delay

_PROGRESS = "{desc}: {percentage:3.0f}%|{bar}| {n:.0f}/{total:.0f} s [{elapsed}<{remaining}]"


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


class Recording(Playback):
    """A long video that is read as a config's `data` say, under a progress bar."""

    def pictures(self, step: float, data: DataSettings) -> Generator[video.Image, None, None]:
        """Yields the frame at the middle of every `step` seconds, resized and centre-cropped."""

        def framed(image: video.Image, pixel_aspect: float) -> video.Image:
            resized = video.resized(image, data.short_side, data.is_whole, pixel_aspect)
            return transforms.centre_crop([resized], data.resolution)[0]

        bar = tqdm(
            desc=self.path.name,
            total=self.seconds,
            bar_format=_PROGRESS,
            disable=None,
            leave=False,
            delay=1,
        )
        with bar:
            for picture in self.sampled(step, framed):
                bar.update(min(step, bar.total - bar.n))
                yield picture
