"""Clips that play in a page, as filmstrips: their frames side by side, which CSS steps through."""

import base64
import contextlib
import dataclasses
import io
import math
import os
import urllib.parse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import PIL.Image
from jaxtyping import UInt8

from input_pipeline import video
from input_pipeline.clips import Clip, Source
from input_pipeline.errors import UserError
from input_pipeline.labels import Labels
from input_pipeline.loading.training_set import TrainingSet
from input_pipeline.settings import DataSettings, MixingSettings
from input_pipeline.video import recording, transforms

_FRAMES, _SHORT_SIDE, _LONGEST_SIDE = 10, 112, 224
# A longer clip gets more frames, at this rate and up to this many.
_FRAMES_PER_SECOND, _MOST_FRAMES = 3, 16
_MIXED_CLIPS = 3


@dataclasses.dataclass(frozen=True)
class Filmstrip:
    """A clip's frames in one picture.

    Attributes:
        picture: The frames side by side, as a data URL.
        frames: How many they are. They are evenly spaced in time.
        aspect: A frame's width over its height.
        seconds: How long the clip lasts, or None if it has no times, as a folder of frames.
    """

    picture: str
    frames: int
    aspect: float
    seconds: float | None

    @classmethod
    def of(cls, frames: UInt8[np.ndarray, "T H W 3"], seconds: float | None) -> Self:
        """Makes a filmstrip of thumbnails. A still picture keeps only one."""
        if (frames == frames[0]).all():
            frames = frames[:1]
        thumbnails = [thumbnail(frame) for frame in frames]
        height, width, _ = thumbnails[0].shape
        picture = data_url(np.hstack(thumbnails))
        return cls(picture, len(thumbnails), round(width / height, 3), seconds)

    @classmethod
    def read(cls, source: Source) -> Self | None:
        """Decodes a clip, or returns None, since a report is often made without the videos."""
        seconds = _seconds(source)
        wanted = round(_FRAMES_PER_SECOND * (seconds or 0))
        frames = min(max(wanted, _FRAMES), _MOST_FRAMES)
        try:
            return cls.of(video.read_frames(source, frames, _SHORT_SIDE), seconds)
        except UserError:
            return None


@dataclasses.dataclass(frozen=True)
class MixedClip:
    """A training `clip`, with a clip of the `donor_object` blended in at this `weight`."""

    filmstrip: Filmstrip
    clip: Clip
    donor_object: str
    weight: float


def link(source: Source, home: Path) -> str | None:
    """Returns the relative URL of a clip's video, with its times, for a page in the folder `home`.

    None if a browser could not find the clip there, as when it is given by frame numbers.
    """
    if source.frames or not os.path.isfile(source.path):
        return None
    try:
        path = Path(os.path.relpath(source.path, home.resolve())).as_posix()
    except ValueError:
        # On Windows, there is no relative path to another drive.
        return None
    url = urllib.parse.quote(os.fsencode(path))
    if source.end is not None:
        return f"{url}#t={source.start or 0},{source.end}"
    if source.start:
        return f"{url}#t={source.start}"
    return url


def mixed_clips(labels: Labels, mixing: MixingSettings) -> list[MixedClip]:
    """Returns a few training clips as CPR's augmentation mixes them, for the page to show.

    There are none if mixing is off, and fewer if a video cannot be read.
    """
    clips = labels.split("train")
    if not mixing.probability or not clips:
        return []
    rng = np.random.default_rng(0)
    data = DataSettings(frames=_FRAMES, resolution=_SHORT_SIDE)
    mixed = []
    with contextlib.suppress(UserError):
        training_set = TrainingSet.of(labels, _VideoFiles(clips), data, mixing).with_probability(1)
        order = rng.permutation(len(clips))
        # As in a batch, the next clip is the donor if donors come from a clip's own group.
        neighbours = np.roll(order, -1)
        for index, neighbour in zip(order[:_MIXED_CLIPS], neighbours, strict=False):
            example = training_set.example(index, rng, neighbour)
            filmstrip = Filmstrip.of(example["clips"], _seconds(clips[index].source))
            donor_object = labels.vocabulary.objects[example["donor_object"]]
            weight = float(example["mix_weight"])
            mixed.append(MixedClip(filmstrip, clips[index], donor_object, weight))
    return mixed


def thumbnail(frame: UInt8[np.ndarray, "H W 3"]) -> UInt8[np.ndarray, "h w 3"]:
    """Resizes a frame to the size at which pages embed it, and keeps its shape."""
    height, width, _ = frame.shape
    factor = min(_SHORT_SIDE / min(height, width), _LONGEST_SIDE / max(height, width))
    return transforms.resize(frame, max(round(factor * height), 1), max(round(factor * width), 1))


def data_url(image: UInt8[np.ndarray, "H W 3"]) -> str:
    """Returns an image as a WebP data URL, so that a page needs no other file."""
    file = io.BytesIO()
    PIL.Image.fromarray(image).save(file, "WEBP", quality=55, method=2)
    return f"data:image/webp;base64,{base64.b64encode(file.getvalue()).decode()}"


def _seconds(source: Source) -> float | None:
    """Returns how long a clip lasts. None for a folder of frames, or a video without times."""
    if not os.path.isfile(source.path):
        return None
    try:
        start, end = recording.seconds_of(source)
    except UserError:
        return None
    return round(end - start, 2) if start < end < math.inf else None


@dataclasses.dataclass(frozen=True)
class _VideoFiles:
    """Gives a `TrainingSet` small frames straight from the videos, in place of the cache's."""

    clips: Sequence[Clip]

    def frames(self, index: int) -> UInt8[np.ndarray, "T H W 3"]:
        """Decodes a clip a little larger than it is shown, as the cache does, to allow a crop."""
        return video.read_frames(self.clips[index].source, _FRAMES, _SHORT_SIDE * 8 // 7)

    def some_frames(self, index: int, which: Sequence[int]) -> Iterator[UInt8[np.ndarray, "H W 3"]]:
        """Yields the chosen ones of a clip's `frames`."""
        return iter(self.frames(index)[list(which)])
