"""What the frame model sees of a recording: its appearance and its motion, step by step."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from numpy.typing import ArrayLike

from input_pipeline.video.playback import Playback

STEP_SECONDS = 0.25
# Appearance costs far more than motion, so it is taken only at every so many steps.
APPEARANCE_STRIDE = 2
_FLOW_RESOLUTION = 96
_FLOW_GRID = 4


class FrameFeatures(NamedTuple):
    """A whole recording's features.

    Attributes:
        appearance: An image model's description of every `APPEARANCE_STRIDE`th step.
        motion: The optical flow into each step, as `OpticalFlow` gives it.
        seconds: The recording's exact length.
    """

    appearance: Float[np.ndarray, "samples E"]
    motion: Float[np.ndarray, "steps M"]
    seconds: float

    @property
    def step_count(self) -> int:
        return len(self.motion)


class ImageModel(Protocol):
    """Describes the appearance of square pictures, in JAX for a run and in ONNX for an export."""

    @property
    def resolution(self) -> int:
        """The side of the pictures that it takes."""

    @property
    def batch_size(self) -> int:
        """The most pictures that it takes at once."""

    def describe(self, pictures: UInt8[np.ndarray, "N R R 3"]) -> ArrayLike:
        """Returns a float16 row for each picture, then any padding. The rows may be a future."""

    def describe_one(self, picture: UInt8[np.ndarray, "R R 3"]) -> Float[np.ndarray, " E"]:
        """Returns the row of a single picture, as a stream needs it."""


class OpticalFlow:
    """Describes the motion from each picture to the next."""

    def __init__(self) -> None:
        self._estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        self._previous: np.ndarray | None = None

    def into(self, picture: UInt8[np.ndarray, "R R 3"]) -> Float[np.ndarray, " M"]:
        """Returns the flow since the picture before, in float16.

        It is the square root of the mean motion right, down, left and up, in each cell of a grid.
        """
        grey = _shrunk(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), _FLOW_RESOLUTION)
        previous = grey if self._previous is None else self._previous
        self._previous = grey
        flow = self._estimator.calc(previous, grey, None)  # type: ignore[call-overload]
        # Each direction apart, so that opposite motions in a cell do not cancel.
        by_direction = np.dstack([flow, -flow]).clip(0)
        return np.sqrt(_shrunk(by_direction, _FLOW_GRID)).ravel().astype(np.float16)


def frame_features(
    playback: Playback, pictures: Iterator[UInt8[np.ndarray, "R R 3"]], image_model: ImageModel
) -> FrameFeatures:
    """Computes a video's features batch by batch, from the `pictures` of its steps."""
    flow = OpticalFlow()
    steps_per_batch = APPEARANCE_STRIDE * image_model.batch_size
    appearances = []
    motions = []
    while batch := list(itertools.islice(pictures, steps_per_batch)):
        motions.append(np.array([flow.into(picture) for picture in batch]))
        appearances.append(image_model.describe(np.stack(batch[::APPEARANCE_STRIDE])))
        # Waiting for the batch before this one lets decoding overlap with the devices' work, and
        # keeps pictures from piling up.
        if len(appearances) > 1:
            appearances[-2] = np.asarray(appearances[-2])
    motion = np.concatenate(motions)
    # The last batch may have been padded.
    sample_count = math.ceil(len(motion) / APPEARANCE_STRIDE)
    return FrameFeatures(np.concatenate(appearances)[:sample_count], motion, playback.seconds)


def _shrunk(image: np.ndarray, side: int) -> np.ndarray:
    return cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA)
