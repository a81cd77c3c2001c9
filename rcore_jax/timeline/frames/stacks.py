"""Examples' steps with their context, for the many models that are fitted on parts of them."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import scipy
from jaxtyping import Float

from rcore_jax.timeline.frames.context import ContextStacker
from rcore_jax.timeline.frames.examples import Example
from rcore_jax.timeline.frames.features import STEP_SECONDS, FrameFeatures

_PRINCIPAL_COMPONENTS = 160
_MOST_SAMPLES_TO_FIT = 2000
# Stacked steps are seven times as large as others, so only so many are kept: about 80 minutes.
_MOST_STEPS_KEPT = 20_000


class Stacks:
    """Fits a `ContextStacker` to the examples, and then projects each video only once."""

    def __init__(self, examples: Sequence[Example], subtracts_background: bool = True) -> None:
        seconds = [action.seconds for example in examples for action in example.span.actions]
        typical_steps = max(float(np.median(seconds)) / STEP_SECONDS, 1.0)
        recordings = {example.span.path: example.features for example in examples}
        self.stacker, vectors = _fit_stacker(
            list(recordings.values()), typical_steps, subtracts_background
        )
        self._vectors = dict(zip(recordings, vectors, strict=True))
        self._kept: dict[tuple[Path, range, float], list[Float[np.ndarray, "_ W"]]] = {}
        self._steps_kept = 0

    def chunks(self, example: Example) -> Iterator[Float[np.ndarray, "_ W"]]:
        """Yields the stacked steps of an example's span in order, some at a time."""
        path = example.span.path
        key = path, example.steps, example.pace
        if key in self._kept:
            return iter(self._kept[key])
        if path not in self._vectors:
            self._vectors[path] = self.stacker.step_vectors(example.features)
        chunks = self.stacker.at_pace(example.pace).stacked(self._vectors[path], example.steps)
        if self._steps_kept + len(example.steps) > _MOST_STEPS_KEPT:
            return chunks
        self._steps_kept += len(example.steps)
        self._kept[key] = list(chunks)
        return iter(self._kept[key])


def _fit_stacker(
    recordings: Sequence[FrameFeatures], typical_steps: float, subtracts_background: bool
) -> tuple[ContextStacker, list[Float[np.ndarray, "steps D"]]]:
    """Finds the principal axes, and the scale that gives appearance and motion equal weight.

    Each recording's `step_vectors` are returned too, since they are found on the way.
    """
    sample_count = sum(len(recording.appearance) for recording in recordings)
    stride = math.ceil(sample_count / _MOST_SAMPLES_TO_FIT)
    samples = [recording.appearance[::stride].astype(np.float32) for recording in recordings]
    mean_appearance = np.mean([sample.mean(axis=0) for sample in samples], axis=0)
    if subtracts_background:
        samples = [sample - sample.mean(axis=0) for sample in samples]
    appearance = np.vstack(samples)
    axes = _principal_axes(appearance - appearance.mean(axis=0))

    unscaled = ContextStacker(
        typical_steps,
        subtracts_background,
        axes,
        mean=np.zeros(1, np.float32),
        scale=np.ones(1, np.float32),
        usual_background=mean_appearance @ axes,
    )
    vectors = [unscaled.step_vectors(recording) for recording in recordings]
    steps = np.vstack([each[::stride] for each in vectors])
    # One scale for all of appearance and one for all of motion give each a total variance of 1.
    scales = []
    for variances in np.split(steps.var(axis=0), [axes.shape[1]]):
        scales.append(np.full_like(variances, np.sqrt(variances.sum()) + 1e-6))
    fitted = dataclasses.replace(unscaled, mean=steps.mean(axis=0), scale=np.concatenate(scales))
    for each in vectors:
        each -= fitted.mean
        each /= fitted.scale
    return fitted, vectors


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
