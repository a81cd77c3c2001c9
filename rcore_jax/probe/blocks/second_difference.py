"""How the frames in between depart from a straight line from the first frame to the last.

This shows an action that ends where it began, which the difference between the two ends misses.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from rcore_jax.probe.blocks import AnyArray, Components, SequenceBlock, register_block
from rcore_jax.probe.tokens import Tokens


@register_block
class SecondDifference(SequenceBlock):
    kind: str = "second_difference"
    share: float = 0.35
    floor: float = 0.05
    read_for: Components = ("verb",)

    def features(self, tokens: Tokens) -> Float[Array, "B T W"]:
        """Returns each frame's mean residual from that line, weighted to the largest residuals."""
        stills = tokens.stills
        assert stills
        frames = stills.patches.swapaxes(0, 1)
        progress = np.linspace(0, 1, len(frames), dtype=np.float32).reshape(-1, 1, 1, 1)
        residuals = frames - frames[0] * (1 - progress) - frames[-1] * progress
        return jnp.einsum("tbn,tbnd->btd", stills.weights_by_size(residuals), residuals)

    def vector(self, features: Float[AnyArray, "B T W"]) -> Float[AnyArray, "B W"]:
        """Returns the mean over the inner frames. The residuals of the two ends are zero."""
        inner_frames = max(features.shape[1] - 2, 1)
        return features.sum(axis=1) / inner_frames
