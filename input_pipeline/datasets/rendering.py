"""What the rendered datasets are drawn with, and how they are stored. Lengths are in frame sides.

Stored runs rest on these pixels, and so on the order in which random numbers are drawn.
"""

import dataclasses
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np
from filelock import FileLock
from jaxtyping import Float, UInt8

from input_pipeline import cache, files
from input_pipeline.labels import Labels, read_labels

# Each frame's time, from the middle of the clip, as a share of its length.
TIMES = np.linspace(-0.5, 0.5, 16)[:, None]
_SUPERSAMPLING = 4
# With AVX-512, x264 otherwise encodes the same frames differently each time.
_X264 = {"crf": "16", "threads": "1", "x264-params": "cpu-independent=1"}

log = logging.getLogger(__name__)


class Rendered(NamedTuple):
    """A clip that has been drawn, with its labels."""

    verb: str
    object: str
    split: str
    frames: UInt8[np.ndarray, "T H W 3"]


@dataclasses.dataclass(frozen=True)
class Shape:
    """A coloured polygon of radius 1, with every second corner at `inner_radius`."""

    colour: tuple[int, int, int]
    corners: int
    inner_radius: float = 1.0
    striped: bool = False

    def random_tint(self, rng: np.random.Generator) -> Float[np.ndarray, " 3"]:
        """Returns the shape's colour with a little noise on each channel."""
        return np.clip(self.colour + rng.uniform(-15, 15, 3), 0, 255)

    def random_outline(self, rng: np.random.Generator) -> Float[np.ndarray, "corners 2"]:
        """Returns the polygon's corners around the origin, turned by a random angle."""
        corners = np.arange(self.corners)
        angles = rng.uniform(0, 2 * np.pi) + 2 * np.pi * corners / self.corners
        radii = np.where(corners % 2, self.inner_radius, 1.0)
        return (radii * [np.cos(angles), np.sin(angles)]).T


def background(side: int, channels: int, rng: np.random.Generator) -> Float[np.ndarray, "S S C"]:
    """Returns a dark, mottled square of `side` pixels."""
    patches = rng.uniform(30, 50) + rng.uniform(-12, 12, (4, 4, channels))
    return cv2.resize(patches, (side, side))


def coverage(polygon: Float[np.ndarray, "corners 2"], side: int) -> Float[np.ndarray, "S S 1"]:
    """Returns the share of each pixel that the polygon covers, in a square of `side` pixels."""
    fine = side * _SUPERSAMPLING
    canvas = np.zeros((fine, fine), np.uint8)
    cv2.fillPoly(canvas, [np.rint(polygon * fine).astype(np.int32)], (255,))
    return cv2.resize(canvas, (side, side), interpolation=cv2.INTER_AREA)[..., None] / 255


def rendered_once(folder: Path, whose: str, clips: Iterable[Rendered]) -> Labels:
    """Returns the folder's labels. If it has none, writes `clips` first, and the labels last."""
    if (folder / "labels.csv").exists():
        return read_labels(folder / "labels.csv")
    with cache.writing(folder), FileLock(folder / ".lock"):
        (folder / "videos").mkdir(exist_ok=True)
        if not (folder / "labels.csv").exists():
            log.info("Rendering the %s clips in %s", whose, folder)
            rows = ["path,verb,object,split"]
            for number, (verb, object_, split, frames) in enumerate(clips):
                path = f"videos/{number:04d}.mp4"
                write_video(folder / path, frames)
                rows.append(f"{path},{verb},{object_},{split}")
            files.write_text(folder / "labels.csv", "\n".join(rows) + "\n")
    return read_labels(folder / "labels.csv")


def write_video(path: Path, frames: UInt8[np.ndarray, "T H W 3"]) -> None:
    """Encodes RGB frames as H.264 at 12 frames a second."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=12, options=_X264)
        stream.codec_context.height, stream.codec_context.width = frames.shape[1:3]
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())
