"""Examples' steps with their context, for the many models that are fitted on parts of them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float

from rcore_jax.timeline.frames.context import ContextStacker
from rcore_jax.timeline.frames.examples import Example
from rcore_jax.timeline.frames.features import STEP_SECONDS

# Stacked steps are seven times as large as others, so only so many are kept: about 80 minutes.
_MOST_STEPS_KEPT = 20_000


class Stacks:
    """Fits a `ContextStacker` to the examples, and then projects each video only once."""

    def __init__(self, examples: Sequence[Example], subtracts_background: bool = True) -> None:
        seconds = [action.seconds for example in examples for action in example.span.actions]
        typical_steps = max(float(np.median(seconds)) / STEP_SECONDS, 1.0)
        recordings = {example.span.path: example.features for example in examples}
        self.stacker, vectors = ContextStacker.fit(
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
