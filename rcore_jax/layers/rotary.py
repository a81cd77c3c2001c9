"""V-JEPA 2's rotary positions, over time, height and width."""

import functools

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from rcore_jax.layers import attention
from rcore_jax.layers.compute import Compute
from rcore_jax.layers.fused_attention import Heads

_LONGEST_PERIOD = 10_000


def angles(grid: tuple[int, int, int], head_width: int) -> Float[np.ndarray, "N d"]:
    """Returns each token's angle in each channel. An axis has a third of them; the rest have 0.

    The two channels of a pair get different frequencies. That is a slip in the original code, and
    the published weights were trained with it.
    """
    pairs = head_width // 6
    frequencies = np.tile(_LONGEST_PERIOD ** -(np.arange(pairs) / pairs), 2)
    by_axis = np.indices(grid).reshape(3, -1, 1) * frequencies
    time, height, width = by_axis
    return np.pad(np.hstack([time, height, width]), ((0, 0), (0, head_width - 6 * pairs)))


@functools.cache
def for_grid(
    grid: tuple[int, int, int], head_width: int, compute: Compute
) -> tuple[attention.Attend, int]:
    """Like `attention.for_sequence`, for tokens on this grid, whose queries and keys are turned."""
    attend, padding = attention.for_sequence(int(np.prod(grid)), head_width, compute)
    angle = np.pad(angles(grid, head_width), ((0, padding), (0, 0)))[:, None]
    # A pair of channels (a, b) is turned to (a cos − b sin, b cos + a sin).
    cos = np.cos(angle)
    sin = np.sin(angle) * np.resize([-1, 1], head_width)

    is_first_of_pair = np.arange(head_width) % 2 == 0

    def turned(x: Heads) -> Heads:
        # Two shifts and a choice are vector instructions on a CPU, while a flip of pairs is not.
        padded = jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(1, 1)])
        partners = jnp.where(is_first_of_pair, padded[..., 2:], padded[..., :-2])
        return (x * cos.astype(np.float32) + partners * sin.astype(np.float32)).astype(x.dtype)

    return lambda q, k, v: attend(turned(q), turned(k), v), padding
