"""Which way the patches that changed have moved, in each cell of a coarse grid."""

import math
from collections.abc import Mapping

import jax
import numpy as np
from jaxtyping import Array, Float

from rcore_jax.probe.blocks import AnyArray, Block, Components, register_block
from rcore_jax.probe.tokens import Tokens


@register_block
class Flow(Block):
    """A coarse optical flow from the first frame to the last, found by matching patch tokens.

    Attributes:
        cells: The number of cells along each side of the grid.
        sigma: The standard deviation of a cell's Gaussian window, on axes that run from −1 to 1.
        temperature: Of the softmax over cosines that matches a patch with the other frame's.
    """

    kind: str = "flow"
    share: float = 0.2
    floor: float = 0.01
    read_for: Components = ("verb",)
    cells: int = 4
    sigma: float = 0.25
    temperature: float = 0.02

    def width(self, tower_widths: Mapping[str, int]) -> int:
        """Returns two numbers for each cell of the grid: its motion across, and down."""
        return 2 * self.cells**2

    def features(self, tokens: Tokens) -> Float[Array, "B W"]:
        """Returns how far the changed patches near each cell moved down, and how far right."""
        stills = tokens.stills
        assert stills
        first, last = stills.patches[:, 0], stills.patches[:, -1]
        positions = _cell_centres(math.isqrt(first.shape[1]))
        matches = first @ last.mT / self.temperature
        # Half of (where a position's content went) − (where its new content came from).
        forward, backward = jax.nn.softmax(matches), jax.nn.softmax(matches.mT)
        moves = (forward - backward) @ positions / 2

        offsets = _cell_centres(self.cells)[:, None] - positions
        windows = np.exp(-np.square(offsets).sum(axis=-1) / (2 * self.sigma**2))
        by_cell = windows @ (stills.changed[..., None] * moves)
        return by_cell.reshape(len(by_cell), -1)

    def over_time(self, features: Float[AnyArray, "B W"], steps: int) -> Float[AnyArray, "B T W"]:
        """Scales the flow from −1 at the first step to 1 at the last, so reversal negates it."""
        ramp = np.linspace(-1, 1, steps, dtype=np.float32)[:, None]
        return features[:, None] * ramp


def _cell_centres(side: int) -> Float[np.ndarray, "N 2"]:
    """Returns the (y, x) of each cell's centre in a square grid, row by row, from −1 to 1."""
    rows_and_columns = np.indices((side, side), np.float32).reshape(2, -1).T
    return (rows_and_columns + 0.5) / side * 2 - 1
