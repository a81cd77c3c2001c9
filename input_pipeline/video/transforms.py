"""Which frames of a clip are kept, and which part of them."""

import dataclasses
import itertools
from collections.abc import Iterator

import cv2
import numpy as np
from jaxtyping import Int, UInt8
from PIL import Image

Frames = UInt8[np.ndarray, "T H W 3"] | list[UInt8[np.ndarray, "H W 3"]]

_CROP_SCALES = (1.0, 0.875, 0.75, 0.66)
# The sides of a crop are the same or neighbouring scales, so that it is nearly square.
_CROP_SHAPES = [
    (height, width)
    for (i, height), (j, width) in itertools.product(enumerate(_CROP_SCALES), repeat=2)
    if abs(i - j) <= 1
]
# In quarters of the free space: corners, edge midpoints and centre, then the quarter points.
_CROP_PLACES = [*itertools.product((0, 2, 4), repeat=2), *itertools.product((1, 3), repeat=2)]


@dataclasses.dataclass(frozen=True)
class Crop:
    top: int
    left: int
    height: int
    width: int

    def window(self, frame: UInt8[np.ndarray, "H W 3"]) -> UInt8[np.ndarray, "height width 3"]:
        return frame[self.top : self.top + self.height, self.left : self.left + self.width]


def frame_indices(count: int, frames: int, whole: bool = False) -> Int[np.ndarray, " T"]:
    """Returns the midpoints of `frames` equal segments of a video with `count` frames.

    With `whole`, they run from the very first frame to the very last instead.
    """
    if whole and frames > 1:
        last = max(count - 1, 0)
        steps = frames - 1
        # i × last / steps, rounded half up, is floor((2 × i × last + steps) / (2 × steps)).
        return (2 * np.arange(frames) * last + steps) // (2 * steps)
    cuts = np.linspace(0, count, frames + 1).astype(np.int64)
    return np.minimum((cuts[:-1] + cuts[1:]) // 2, count - 1)


def size_with_short_side(height: float, width: float, short_side: int) -> tuple[int, int]:
    """Returns the height and width of a picture scaled to this short side, in the same shape."""
    if height <= width:
        return short_side, int(short_side * width / height)
    return int(short_side * height / width), short_side


def resize(
    image: UInt8[np.ndarray, "H W 3"], height: int, width: int
) -> UInt8[np.ndarray, "height width 3"]:
    # Pillow's bilinear filter widens when it shrinks a picture. OpenCV's does not, and aliases.
    picture = Image.fromarray(image)
    # Width first: left to choose, Pillow orders the two passes differently in different versions.
    for size in (width, picture.height), (width, height):
        picture = picture.resize(size, Image.Resampling.BILINEAR)
    return np.asarray(picture)


def centre_crop(clip: Frames, resolution: int) -> UInt8[np.ndarray, "T R R 3"]:
    """Cuts the square of this side out of the middle of every frame."""
    top, left = (round((side - resolution) / 2) for side in clip[0].shape[:2])
    return np.stack([frame[top : top + resolution, left : left + resolution] for frame in clip])


def draw_crop(height: int, width: int, rng: np.random.Generator) -> Crop:
    """Draws one of 10 shapes at one of 13 places. It never flips, which swaps left and right."""
    scales = _CROP_SHAPES[rng.integers(len(_CROP_SHAPES))]
    crop_height, crop_width = (int(min(height, width) * scale) for scale in scales)
    row, column = _CROP_PLACES[rng.integers(len(_CROP_PLACES))]
    top = row * ((height - crop_height) // 4)
    left = column * ((width - crop_width) // 4)
    return Crop(top, left, crop_height, crop_width)


def random_crop(
    frames: Iterator[UInt8[np.ndarray, "H W 3"]],
    count: int,
    resolution: int,
    rng: np.random.Generator,
) -> UInt8[np.ndarray, "T R R 3"]:
    """Takes one random crop from all `count` frames, and resizes it to `resolution`."""
    first = next(frames)
    crop = draw_crop(first.shape[0], first.shape[1], rng)
    clip = np.empty((count, resolution, resolution, 3), np.uint8)
    for frame, target in zip(itertools.chain([first], frames), clip, strict=True):
        cv2.resize(crop.window(frame), (resolution, resolution), target)
    return clip
