"""Context stacking: each step's features beside their means just before and just after it.

One picture rarely shows which action is going on, and what surrounds it often does.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
import scipy
from jaxtyping import Float, Int

from rcore_jax.timeline.frames.features import APPEARANCE_STRIDE, FrameFeatures

_PRINCIPAL_COMPONENTS = 160
_MOST_SAMPLES_TO_FIT = 2000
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
    """

    typical_steps: float
    subtracts_background: bool
    principal_axes: Float[np.ndarray, "E C"]
    mean: Float[np.ndarray, " D"]
    scale: Float[np.ndarray, " D"]

    @classmethod
    def fit(
        cls, recordings: Sequence[FrameFeatures], typical_steps: float, subtracts_background: bool
    ) -> tuple[Self, list[Float[np.ndarray, "steps D"]]]:
        """Finds the principal axes, and the scale that gives appearance and motion equal weight.

        Each recording's `step_vectors` are returned too, since they are found on the way.
        """
        sample_count = sum(len(recording.appearance) for recording in recordings)
        stride = math.ceil(sample_count / _MOST_SAMPLES_TO_FIT)
        samples = [recording.appearance[::stride].astype(np.float32) for recording in recordings]
        if subtracts_background:
            samples = [sample - sample.mean(axis=0) for sample in samples]
        appearance = np.vstack(samples)
        axes = _principal_axes(appearance - appearance.mean(axis=0))

        zero = np.zeros(1, np.float32)
        one = np.ones(1, np.float32)
        unscaled = cls(typical_steps, subtracts_background, axes, mean=zero, scale=one)
        vectors = [unscaled.step_vectors(recording) for recording in recordings]
        steps = np.vstack([each[::stride] for each in vectors])
        # One scale for all of appearance and one for all of motion give each a total variance of 1.
        scales = []
        for variances in np.split(steps.var(axis=0), [axes.shape[1]]):
            scales.append(np.full_like(variances, np.sqrt(variances.sum()) + 1e-6))
        fitted = dataclasses.replace(
            unscaled, mean=steps.mean(axis=0), scale=np.concatenate(scales)
        )
        for each in vectors:
            each -= fitted.mean
            each /= fitted.scale
        return fitted, vectors

    @property
    def width(self) -> int:
        """The length of all blocks side by side."""
        return _BLOCK_COUNT * len(self.mean)

    def at_pace(self, pace: float) -> Self:
        """Returns the stacker for actions that take `pace` times as long."""
        return dataclasses.replace(self, typical_steps=pace * self.typical_steps)

    def stacked(
        self, vectors: Float[np.ndarray, "steps D"], steps: range
    ) -> Iterator[Float[np.ndarray, "_ W"]]:
        """Yields these steps of a recording with their context, some at a time.

        A row is the step's own vector, then its mean over each span after it and before it.
        """
        # The spans' edges, in steps from the step itself. However short the actions, each span
        # holds at least one step.
        edges = [1]
        for least, share in enumerate(_CONTEXT_SPANS, 2):
            edges.append(least + round(self.typical_steps * share))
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
            span = round(_BACKGROUND_SPAN * self.typical_steps) + 1
            appearance -= _moving_average(appearance, span)
        return (np.hstack([appearance, recording.motion]) - self.mean) / self.scale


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


def _principal_axes(rows: Float[np.ndarray, "N E"]) -> Float[np.ndarray, "E C"]:
    """Returns an orthonormal basis for roughly the leading principal subspace of centred rows.

    Two rounds of subspace iteration are far cheaper than an SVD, and the model that follows does
    not depend on the basis within the subspace.
    """
    row_count, width = rows.shape
    axis_count = min(_PRINCIPAL_COMPONENTS, row_count, width)
    axes = np.random.default_rng(0).standard_normal((width, axis_count), np.float32)
    for _ in range(2):
        axes, _ = scipy.linalg.qr(rows.T @ (rows @ axes), mode="economic")
    return axes
