"""Evenly spaced frames out of a video file, without holding the whole video in memory."""

import contextlib
import math
from collections.abc import Callable, Iterator
from fractions import Fraction

import av
import numpy as np
from av.container import InputContainer
from jaxtyping import UInt8

from input_pipeline import transforms
from input_pipeline.clips import Source
from input_pipeline.errors import UserError

MAX_PIXELS = 8192 * 8192
_TIME_TOLERANCE = 1e-6

Image = UInt8[np.ndarray, "H W 3"]


def read_frames(source: Source, frames: int, short_side: int) -> UInt8[np.ndarray, "T H W 3"]:
    """`frames` upright RGB frames that span the source, with their short side resized."""
    if not source.path.is_file():
        raise UserError(f"{source.path}: there is no such video file.")
    try:
        # Headers misreport frame counts. Packets are cheap to count and nearly always right.
        expected = _count_packets(source)
        images, count = _decode(source, expected, frames, short_side)
        if count != expected:
            images, _ = _decode(source, count, frames, short_side)
    except av.FFmpegError as error:
        raise UserError(f"{source.path}: cannot be decoded ({error.strerror}).") from None
    if not images:
        segment = f" from {source.start:g} s on" if source.start else ""
        raise UserError(f"{source.path}: has no frames{segment}.")
    return np.stack(images)


def _decode(source: Source, expected: int, frames: int, short_side: int) -> tuple[list[Image], int]:
    """The frames to keep if the source has `expected` frames, and how many it really has."""
    wanted = transforms.frame_indices(expected, frames).tolist()
    images: list[Image] = []
    count = 0
    with _opened(source) as (container, stream, seconds):
        for frame in container.decode(stream):
            place = _place_in(source, seconds(frame.pts))
            if place > 0:
                break
            if place == 0:
                if count in wanted:
                    image = _upright(frame, stream.sample_aspect_ratio, short_side)
                    if images:
                        image = transforms.resize(image, *images[0].shape[:2])
                    images += [image] * wanted.count(count)
                count += 1
    return images, count


def _count_packets(source: Source) -> int:
    count = 0
    with _opened(source) as (container, stream, seconds):
        for packet in container.demux(stream):
            if _place_in(source, seconds(packet.dts)) > 0:
                break
            if packet.size and not packet.is_discard:
                count += _place_in(source, seconds(packet.pts)) == 0
    return count


def _place_in(source: Source, time: float | None) -> int:
    """-1 before the source's segment, 0 inside it and 1 after it."""
    if time is None:
        return 0
    start = -math.inf if source.start is None else source.start - _TIME_TOLERANCE
    end = math.inf if source.end is None else source.end - _TIME_TOLERANCE
    return (time >= end) - (time < start)


@contextlib.contextmanager
def _opened(
    source: Source,
) -> Iterator[tuple[InputContainer, av.VideoStream, Callable[[int | None], float | None]]]:
    """The file at the keyframe before the segment, and a clock that starts with its video."""
    with av.open(str(source.path.absolute()), metadata_errors="ignore") as container:
        if not container.streams.video:
            raise UserError(f"{source.path}: has no video stream.")
        stream = container.streams.video[0]
        if stream.width * stream.height > MAX_PIXELS:
            raise UserError(
                f"{source.path}: {stream.width} × {stream.height} is more than "
                f"{MAX_PIXELS:,} pixels a frame, the limit."
            )
        # Clips are decoded side by side, and a decoder's own threads can hang on an early stop.
        stream.codec_context.thread_count = 1
        origin, tick = stream.start_time or 0, stream.time_base or Fraction(1)
        if source.start:
            container.seek(origin + int(source.start / tick), stream=stream)
        yield container, stream, lambda pts: None if pts is None else float((pts - origin) * tick)


def _upright(frame: av.VideoFrame, pixel_aspect: Fraction | None, short_side: int) -> Image:
    shown_width = frame.width * float(pixel_aspect or 1)
    size = transforms.size_with_short_side(frame.height, shown_width, short_side)
    image = transforms.resize(frame.to_ndarray(format="rgb24"), *size)
    return np.ascontiguousarray(np.rot90(image, round(frame.rotation / 90)))
