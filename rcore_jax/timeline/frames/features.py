"""What the frame model sees of a recording: its appearance and its motion, step by step."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

from input_pipeline.video import Image

STEP_SECONDS = 0.25
# Appearance costs far more than motion, so it is taken only at every so many steps.
APPEARANCE_STRIDE = 2
_FLOW_RESOLUTION = 96
_FLOW_GRID = 4


class FrameFeatures(NamedTuple):
    """A whole recording's features.

    Attributes:
        appearance: An image model's description of every `APPEARANCE_STRIDE`th step.
        motion: The optical flow into each step, as `with_motion` gives it.
        seconds: The recording's exact length.
    """

    appearance: Float[np.ndarray, "samples E"]
    motion: Float[np.ndarray, "steps M"]
    seconds: float

    @property
    def step_count(self) -> int:
        return len(self.motion)


def with_motion(pictures: Iterable[Image]) -> Iterator[tuple[Image, Float[np.ndarray, " M"]]]:
    """Yields each picture with the optical flow since the one before.

    The flow is the square root of the mean motion right, down, left and up, in each cell of a grid.
    """
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    previous = None
    for picture in pictures:
        grey = _shrunk(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), _FLOW_RESOLUTION)
        if previous is None:
            previous = grey
        flow = estimator.calc(previous, grey, None)  # type: ignore[call-overload]
        # Each direction apart, so that opposite motions in a cell do not cancel.
        by_direction = np.dstack([flow, -flow]).clip(0)
        yield picture, np.sqrt(_shrunk(by_direction, _FLOW_GRID)).ravel()
        previous = grey


def _shrunk(image: np.ndarray, side: int) -> np.ndarray:
    return cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA)
