"""Evenly spaced frames out of a clip, without holding the whole of it in memory."""

import os
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
from jaxtyping import UInt8

from input_pipeline.clips import Source
from input_pipeline.errors import UserError
from input_pipeline.settings import DataSettings
from input_pipeline.video import decoding, playback, sources, streams, transforms

# Cached clips are keyed by this. Raise it whenever some source would give other frames than before.
READER_VERSION = 2

Image = UInt8[np.ndarray, "H W 3"]


def read_clip(source: Source, settings: DataSettings) -> UInt8[np.ndarray, "T R R 3"]:
    """Reads a clip as evaluation and prediction take it: sampled, resized and centre-cropped."""
    frames = read_frames(source, settings.frames, settings.short_side, settings.is_whole)
    return transforms.centre_crop(frames, settings.resolution)


def read_frames(
    source: Source, frames: int, short_side: int, whole: bool = False
) -> UInt8[np.ndarray, "T H W 3"]:
    """Reads `frames` evenly spaced, upright RGB frames, with their short side resized.

    With `whole`, they include the first and the last, and are squashed to a square.
    """
    if os.path.isdir(source.path):
        return _read_folder(source, frames, short_side, whole)
    if not os.path.isfile(source.path):
        similar = " or ".join(repr(path.name) for path in sources.similar(source.path))
        hint = f" Did you mean {similar}?" if similar else ""
        raise UserError(f"{source.path}: there is no such video file.{hint}")
    with decoding.opened(source) as decoder:
        expected = decoder.count_packets()
    images, count = _decode(source, expected, frames, short_side, whole)
    if not count:
        raise UserError(f"{source.path}: has no frames.")
    # The packets did not tell the number of frames, so the wrong ones were kept.
    if count != expected:
        images, _ = _decode(source, count, frames, short_side, whole)
    return _stacked(images)


def sample_array(
    video: UInt8[np.ndarray, "N height width 3"], frames: int, short_side: int, whole: bool = False
) -> UInt8[np.ndarray, "T H W 3"]:
    """Samples and resizes a video that is in memory, as `read_frames` does a file."""
    if video.dtype != np.uint8 or video.ndim != 4 or video.shape[-1] != 3 or not video.size:
        raise UserError(
            "A video must be uint8 RGB [frames, height, width, 3], "
            f"not {video.dtype} {list(video.shape)}."
        )
    indices = transforms.frame_indices(len(video), frames, whole)
    return _stacked([resized(video[index], short_side, whole) for index in indices])


def _decode(
    source: Source, expected: int, frames: int, short_side: int, whole: bool
) -> tuple[list[Image], int]:
    """Returns the frames to keep if the source has `expected` frames, and its true count."""
    wanted = transforms.frame_indices(expected, frames, whole).tolist()
    images: list[Image] = []
    count = 0
    with decoding.opened(source) as decoder:
        for frame in decoder.frames():
            if count in wanted:
                image, pixel_aspect = playback.upright(frame, decoder.stream.pixel_aspect)
                images += [resized(image, short_side, whole, pixel_aspect)] * wanted.count(count)
            count += 1
    return images, count


def _read_folder(
    source: Source, frames: int, short_side: int, whole: bool
) -> UInt8[np.ndarray, "T H W 3"]:
    """Reads evenly spaced pictures of a folder of frames, as `read_frames` does a video's."""
    if source.start is not None or source.end is not None:
        raise UserError(
            f"{source.path}: a folder of frames has no times, so takes no start or end."
        )
    if source.frames:
        paths = sources.numbered_files(source.path, source.frames)
        decoding.check_frames(source.path, source.frames, len(paths))
    else:
        paths = sources.frame_files(source.path)
    indices = transforms.frame_indices(len(paths), frames, whole)
    return _stacked([resized(_read_picture(paths[index]), short_side, whole) for index in indices])


def _read_picture(path: Path) -> Image:
    """Decodes a picture as upright RGB. One that is too large is refused before it is decoded."""
    try:
        # Pillow reads the header alone. OpenCV then handles 16 bits and EXIF rotation.
        with PIL.Image.open(path) as picture:
            streams.check_size(path, *picture.size)
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR_RGB)
    except (OSError, PIL.Image.DecompressionBombError) as error:
        raise UserError(f"{path}: cannot be decoded ({error}).") from None
    if image is None:
        raise UserError(f"{path}: cannot be decoded.")
    return image


def resized(image: Image, short_side: int, whole: bool, pixel_aspect: float = 1.0) -> Image:
    """Scales a picture so that its short side is `short_side` or, with `whole`, both sides are."""
    if whole:
        return transforms.resize(image, short_side, short_side)
    height, width, _ = image.shape
    height, width = transforms.size_with_short_side(height, width * pixel_aspect, short_side)
    return transforms.resize(image, height, width)


def _stacked(images: list[Image]) -> UInt8[np.ndarray, "T H W 3"]:
    """Stacks the frames, resizing any that differ to the first one's shape."""
    height, width, _ = images[0].shape
    return np.stack([transforms.resize(image, height, width) for image in images])
