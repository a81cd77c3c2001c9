"""Evenly spaced frames out of a clip, without holding the whole of it in memory."""

import contextlib
import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import PIL.Image
from av.container import InputContainer
from jaxtyping import UInt8

from input_pipeline import sources, transforms
from input_pipeline.clips import Source
from input_pipeline.errors import UserError

MAX_PIXELS = 8192 * 8192
MAX_ASPECT = 32
_TIME_TOLERANCE = 1e-6

Image = UInt8[np.ndarray, "H W 3"]


def read_frames(source: Source, frames: int, short_side: int) -> UInt8[np.ndarray, "T H W 3"]:
    """`frames` upright RGB frames that span the source, with their short side resized."""
    if source.path.is_dir():
        return _read_folder(source, frames, short_side)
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
    return _stacked(images)


def sample_array(
    video: UInt8[np.ndarray, "N height width 3"], frames: int, short_side: int
) -> UInt8[np.ndarray, "T H W 3"]:
    if video.dtype != np.uint8 or video.ndim != 4 or video.shape[-1] != 3 or not video.size:
        raise UserError(
            f"A video must be uint8 RGB [frames, height, width, 3], "
            f"not {video.dtype} {list(video.shape)}."
        )
    return _stacked(
        [_resized(video[i], short_side) for i in transforms.frame_indices(len(video), frames)]
    )


def _read_folder(source: Source, frames: int, short_side: int) -> UInt8[np.ndarray, "T H W 3"]:
    if source.start is not None or source.end is not None:
        raise UserError(
            f"{source.path}: a folder of frames has no times, so it takes no start or end."
        )
    paths = sources.frame_files(source.path)
    return _stacked(
        [
            _resized(_read_picture(paths[i]), short_side)
            for i in transforms.frame_indices(len(paths), frames)
        ]
    )


def _read_picture(path: Path) -> Image:
    try:
        # Only the header is read here.
        with PIL.Image.open(path) as picture:
            _check_size(path, *picture.size)
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR_RGB)
    except (OSError, PIL.Image.DecompressionBombError) as error:
        raise UserError(f"{path}: cannot be decoded ({error}).") from None
    if image is None:
        raise UserError(f"{path}: cannot be decoded.")
    return image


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
        _check_size(source.path, stream.width, stream.height)
        # Clips are decoded side by side, and a decoder's own threads can hang on an early stop.
        stream.codec_context.thread_count = 1
        origin, tick = stream.start_time or 0, stream.time_base or Fraction(1)
        if source.start:
            container.seek(origin + int(source.start / tick), stream=stream)
        yield container, stream, lambda pts: None if pts is None else float((pts - origin) * tick)


def _check_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS or max(width, height) > MAX_ASPECT * min(width, height):
        raise UserError(
            f"{path}: frames of {width} × {height} are past the limits: {MAX_PIXELS:,} pixels, "
            f"and sides {MAX_ASPECT} to 1."
        )


def _upright(frame: av.VideoFrame, pixel_aspect: Fraction | None, short_side: int) -> Image:
    turns, aspect = round(frame.rotation / 90), float(pixel_aspect or 1)
    image = np.rot90(frame.to_ndarray(format="rgb24"), turns)
    return _resized(image, short_side, 1 / aspect if turns % 2 else aspect)


def _resized(image: Image, short_side: int, pixel_aspect: float = 1.0) -> Image:
    height, width, _ = image.shape
    return transforms.resize(
        image, *transforms.size_with_short_side(height, width * pixel_aspect, short_side)
    )


def _stacked(images: list[Image]) -> UInt8[np.ndarray, "T H W 3"]:
    """Where the size changes midway, the first frame's shape holds."""
    return np.stack([transforms.resize(image, *images[0].shape[:2]) for image in images])
