"""Context stacking: each step's features beside their means just before and just after it.

One picture rarely shows which action is going on, and what surrounds it often does.
"""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Self

import numpy as np
from jaxtyping import Float, Int

from rcore_jax.timeline.frames.features import APPEARANCE_STRIDE, FrameFeatures

# Both in typical actions: where the spans on each side of a step end, and the length of the moving
# average that stands for the background.
_CONTEXT_SPANS = 1 / 6, 1 / 2, 1
_BACKGROUND_SPAN = 30
# The step itself, and each span on each side.
_BLOCK_COUNT = 1 + 2 * len(_CONTEXT_SPANS)
_ROWS_AT_ONCE = 1024


@dataclasses.dataclass(frozen=True)
class ContextStacker:
    """Turns a recording's features into one long vector for each step.

    Attributes:
        typical_steps: An action's median length, in steps.
        subtracts_background: Whether appearance is taken less its moving average, which removes
            the scene.
        principal_axes: What appearance is projected onto.
        mean: Of the projected appearance and the motion, side by side.
        scale: What each of those columns is divided by.
        usual_background: The mean projected appearance in training, if it is known. It stands for
            the background of a stream that has only just begun.
    """

    typical_steps: float
    subtracts_background: bool
    principal_axes: Float[np.ndarray, "E C"]
    mean: Float[np.ndarray, " D"]
    scale: Float[np.ndarray, " D"]
    usual_background: Float[np.ndarray, " C"] | None = None

    @property
    def width(self) -> int:
        """The length of all blocks side by side."""
        return _BLOCK_COUNT * len(self.mean)

    @property
    def edges(self) -> list[int]:
        """Where the spans begin and end, in steps from the step itself. None is ever empty."""
        edges = [1]
        for least, share in enumerate(_CONTEXT_SPANS, 2):
            edges.append(least + round(self.typical_steps * share))
        return edges

    @property
    def background_steps(self) -> int:
        """The length of the moving average that stands for the background."""
        return round(_BACKGROUND_SPAN * self.typical_steps) + 1

    def at_pace(self, pace: float) -> Self:
        """Returns the stacker for actions that take `pace` times as long."""
        return dataclasses.replace(self, typical_steps=pace * self.typical_steps)

    def stacked(
        self, vectors: Float[np.ndarray, "steps D"], steps: range
    ) -> Iterator[Float[np.ndarray, "_ W"]]:
        """Yields these steps of a recording with their context, some at a time.

        A row is the step's own vector, then its mean over each span after it and before it.
        """
        edges = self.edges
        for first in steps[::_ROWS_AT_ONCE]:
            stop = min(first + _ROWS_AT_ONCE, steps.stop)
            reach_start = max(first - edges[-1], 0)
            sums = _prefix_sums(vectors[reach_start : stop + edges[-1]])
            places = np.arange(first, stop) - reach_start
            blocks = [vectors[first:stop]]
            for near, far in itertools.pairwise(edges):
                blocks.append(_span_means(sums, places + near, places + far))
                blocks.append(_span_means(sums, places - far + 1, places - near + 1))
            yield np.hstack(blocks)

    def step_vectors(self, recording: FrameFeatures) -> Float[np.ndarray, "steps D"]:
        """Returns each step's projected appearance beside its motion, centred and scaled."""
        # In chunks, since a long recording's appearance would be large in float32.
        projected = []
        for first in range(0, len(recording.appearance), _ROWS_AT_ONCE):
            chunk = recording.appearance[first : first + _ROWS_AT_ONCE]
            projected.append(chunk.astype(np.float32) @ self.principal_axes)
        appearance = _at_every_step(np.vstack(projected), recording.step_count)
        if self.subtracts_background:
            appearance -= _moving_average(appearance, self.background_steps)
        return self.standardised(appearance, recording.motion)

    def standardised(
        self, appearance: Float[np.ndarray, "steps C"], motion: Float[np.ndarray, "steps M"]
    ) -> Float[np.ndarray, "steps D"]:
        """Returns `step_vectors`, given the projected appearance less any background."""
        return (np.hstack([appearance, motion]) - self.mean) / self.scale


def _at_every_step(
    samples: Float[np.ndarray, "samples C"], step_count: int
) -> Float[np.ndarray, "steps C"]:
    """Spreads the appearance samples over all steps. A step between two gets the mean of both."""
    positions = np.arange(step_count) / APPEARANCE_STRIDE
    before = np.floor(positions).astype(int)
    after = np.ceil(positions).astype(int)
    return _span_means(_prefix_sums(samples), before, after + 1)


def _moving_average(rows: Float[np.ndarray, "N D"], span: int) -> Float[np.ndarray, "N D"]:
    """Returns the mean of `span` rows around each row. Near an end, the span shifts to fit."""
    last_start = max(len(rows) - span, 0)
    starts = np.clip(np.arange(len(rows)) - span // 2, 0, last_start)
    return _span_means(_prefix_sums(rows), starts, starts + span)


def _prefix_sums(rows: Float[np.ndarray, "N D"]) -> Float[np.ndarray, "N+1 D"]:
    """Returns the sum of the first i rows for each i from 0, so a span's sum is one subtraction."""
    return np.pad(rows.cumsum(axis=0, dtype=np.float64), ((1, 0), (0, 0)))


def _span_means(
    prefix_sums: Float[np.ndarray, "N+1 D"],
    starts: Int[np.ndarray, " K"],
    stops: Int[np.ndarray, " K"],
) -> Float[np.ndarray, "K D"]:
    """Returns the mean of each span of rows. A span that lies outside gets the nearest row."""
    row_count = len(prefix_sums) - 1
    starts = starts.clip(0, row_count - 1)
    stops = stops.clip(starts + 1, row_count)
    sums = prefix_sums[stops] - prefix_sums[starts]
    return (sums / (stops - starts)[:, None]).astype(np.float32)
