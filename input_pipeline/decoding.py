"""The frames of a video file, or of a segment of it, in order."""

import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from jaxtyping import Float

from input_pipeline.clips import Source
from input_pipeline.errors import UserError

MAX_PIXELS = 8192 * 8192
MAX_ASPECT = 32
MAX_OVERRUN_SECONDS = 1.0
MAX_MISSING_FRAMES = 12
_TIME_TOLERANCE = 1e-6
_OPEN_OPTIONS: dict[str, Any] = {"container_options": {"protocol_whitelist": "file"}}
# Older PyAV fails on tags that are not UTF-8 unless it is told not to. PyAV 19 never does.
if int(av.__version__.partition(".")[0]) < 19:
    _OPEN_OPTIONS["metadata_errors"] = "ignore"


def check_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS or max(width, height) > MAX_ASPECT * min(width, height) > 0:
        raise UserError(
            f"{path}: frames of {width} × {height} are past the limits: {MAX_PIXELS:,} pixels, "
            f"and sides of {MAX_ASPECT} to 1."
        )


def check_frames(path: Path, wanted: range, present: int) -> None:
    if not present or len(wanted) - present > MAX_MISSING_FRAMES:
        raise UserError(
            f"{path}: has {present} of the frames {wanted[0]} to {wanted[-1]}. "
            "Is it cut short, or at another frame rate than its labels?"
        )


@dataclasses.dataclass(frozen=True)
class Decoder:
    """Times count from the video's first frame. A segment holds the frames that begin in it."""

    source: Source
    container: InputContainer
    stream: av.VideoStream

    @property
    def pixel_aspect(self) -> float:
        return float(self.stream.sample_aspect_ratio or 1)

    def count_packets(self) -> int:
        """Nearly always the number of frames, at a fraction of the cost. Headers often are not."""
        self._seek(self._start)
        count = 0
        for packet in self.container.demux(self.stream):
            if packet.dts is not None and self._seconds(packet.dts) >= self._end:
                break
            inside = packet.pts is None or self._start <= self._seconds(packet.pts) < self._end
            count += bool(packet.size and inside and not packet.is_discard)
        return count

    def frame_times(self) -> Float[np.ndarray, " N"]:
        """When each frame of the whole video begins, without decoding any."""
        packets = (p for p in self.container.demux(self.stream) if p.size and not p.is_discard)
        return np.sort([self._time(packet) for packet in packets])

    def frames(self) -> Iterator[av.VideoFrame]:
        if self.source.start is None and self.source.end is None:
            yield from self._decode()
            return
        previous = None
        for frame in self._decode_from_start():
            if self._time(frame) >= self._end:
                break
            if self._time(frame) >= self._start:
                yield frame
            previous = frame
        else:
            self._refuse_overrun(previous)
        # A segment that falls between two frames shows the earlier one.
        if previous is not None and self._time(previous) < self._start:
            yield previous

    @property
    def _start(self) -> float:
        return self.source.start - _TIME_TOLERANCE if self.source.start else -math.inf

    @property
    def _end(self) -> float:
        return math.inf if self.source.end is None else self.source.end - _TIME_TOLERANCE

    @property
    def _tick(self) -> float:
        return float(self.stream.time_base or 1)

    def _seconds(self, ticks: int) -> float:
        return (ticks - (self.stream.start_time or 0)) * self._tick

    def _time(self, frame: av.VideoFrame | av.Packet) -> float:
        if frame.pts is None:
            raise UserError(f"{self.source.path}: has no timestamps, so it takes no start or end.")
        return self._seconds(frame.pts)

    def _seek(self, seconds: float) -> None:
        if math.isfinite(seconds):
            ticks = (self.stream.start_time or 0) + math.floor(seconds / self._tick)
            self.container.seek(ticks, stream=self.stream)

    def _decode(self) -> Iterator[av.VideoFrame]:
        for packet in self.container.demux(self.stream):
            if packet.is_corrupt:
                raise UserError(f"{self.source.path}: is damaged or cut short.")
            for frame in self.stream.decode(packet):
                check_size(self.source.path, frame.width, frame.height)
                yield frame

    def _decode_from_start(self) -> Iterator[av.VideoFrame]:
        """Open GOPs, and files with no index, can resume later than asked: then go further back."""
        lead = 0.0
        while True:
            self._seek(self._start - lead)
            frames = self._decode()
            first = list(itertools.islice(frames, 1))
            if lead > self._start + 1 or (
                first and self._time(first[0]) <= self._start + 2 * _TIME_TOLERANCE
            ):
                return itertools.chain(first, frames)
            lead = 2 * lead + 1

    def _refuse_overrun(self, last: av.VideoFrame | None) -> None:
        length = 0.0 if last is None else self._time(last) + (last.duration or 1) * self._tick
        start, end = self.source.start or 0, self.source.end or 0
        if start >= length - _TIME_TOLERANCE or end > length + MAX_OVERRUN_SECONDS:
            edge = (
                f"ends at {end:g}" if start < length - _TIME_TOLERANCE else f"starts at {start:g}"
            )
            raise UserError(
                f"{self.source.path}: is {length:.2f} s long, but the segment {edge} s."
            )


@contextlib.contextmanager
def opened(source: Source) -> Iterator[Decoder]:
    """Good for one pass. Only local files are ever opened, even if this one names others."""
    try:
        with av.open(str(source.path.absolute()), **_OPEN_OPTIONS) as container:
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                raise UserError(f"{source.path}: has no video stream that can be decoded.")
            codec = stream.codec_context
            check_size(source.path, codec.width, codec.height)
            # Clips are decoded side by side, and a decoder's own threads can hang on an early stop.
            codec.thread_count = 1
            yield Decoder(source, container, stream)
    except av.FFmpegError as error:
        raise UserError(f"{source.path}: cannot be decoded ({error.strerror}).") from None


def in_seconds(path: Path, frames: range) -> Source:
    """The segment that holds these frames, also where the frame rate varies."""
    state = path.stat()
    times = _frame_times(path, (state.st_size, state.st_mtime_ns))
    check_frames(path, frames, len(times[frames.start : frames.stop]))
    start = float(times[frames.start]) if frames.start else None
    return Source(path, start, float(times[frames.stop]) if frames.stop < len(times) else None)


@functools.lru_cache(maxsize=256)
def _frame_times(path: Path, _state: tuple[int, int]) -> Float[np.ndarray, " N"]:
    with opened(Source(path)) as decoder:
        return decoder.frame_times()
