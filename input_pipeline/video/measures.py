"""How long a video is and when its frames begin, for checking labels against it."""

import functools
import os
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from jaxtyping import Float

from input_pipeline.errors import UserError
from input_pipeline.video import streams, timing


class Header(NamedTuple):
    """What a video says of itself. `timecode` is that of its first frame, if it has one."""

    seconds: float
    frame_rate: float
    timecode: str | None

    @property
    def frames(self) -> int:
        """About how many frames the video has."""
        return round(self.seconds * self.frame_rate)


def header(path: Path) -> Header | None:
    """Reads a video's header, which is quick. Returns None for what is no video with times."""
    if not os.path.isfile(path):
        return None
    state = path.stat()
    try:
        return _header(path, state.st_size, state.st_mtime_ns)
    except UserError:
        return None


def length(path: Path) -> float:
    """Returns the seconds from the first frame to the end, as a segment's decoder finds them."""
    clock = timing.clock(path)
    if clock and clock.is_reliable:
        return timing.length(path)
    return float(timing.index(path).edges[-1])


def frame_edges(path: Path) -> Float[np.ndarray, " frames+1"]:
    """Returns the second at which each frame begins, and then the video's length."""
    times = timing.counted_times(path)
    if times is None:
        return timing.index(path).edges
    return np.append(times, timing.length(path))


@functools.lru_cache(maxsize=4096)
def _header(path: Path, _size: int, _modified: int) -> Header | None:
    """Caches a header. The file's size and time of change are only part of the cache's key."""
    with streams.opened(path) as stream:
        if stream.is_bare:
            return None
        duration = stream.container.duration
        # A live recording does not state its length.
        seconds = duration / av.time_base if duration else length(path)
        tags = stream.container.metadata | stream.video.metadata
        return Header(seconds, stream.frame_rate, tags.get("timecode"))
