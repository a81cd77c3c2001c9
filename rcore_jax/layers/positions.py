"""Learned position tables, resampled for other sizes than they were trained at."""

import cv2
import numpy as np
from jaxtyping import Float


def resampled_volume(
    table: Float[np.ndarray, "tokens D"], old: tuple[int, int], new: tuple[int, int]
) -> Float[np.ndarray, "new_tokens D"]:
    """Resamples a position table from one size to another, each as (frames, patches a side).

    It is bicubic in space, as in transformers, and linear in time. A class token's row is kept.
    """
    frames, grid = old
    new_frames, new_grid = new
    first = len(table) - frames * grid**2
    time = _resampling(frames, new_frames, cv2.INTER_LINEAR)
    space = _resampling(grid, new_grid, cv2.INTER_CUBIC)
    volume = table[first:].reshape(frames, grid, grid, -1).astype(np.float64)
    volume = np.einsum("ts,hi,wj,sijd->thwd", time, space, space, volume, optimize=True)
    return np.concatenate([table[:first], volume.reshape(-1, table.shape[1])], dtype=np.float32)


def resampled_rows(table: Float[np.ndarray, "old D"], rows: int) -> Float[np.ndarray, "rows D"]:
    """Interpolates a table linearly to so many rows."""
    return _resampling(len(table), rows, cv2.INTER_LINEAR) @ table


def _resampling(old: int, new: int, interpolation: int) -> Float[np.ndarray, "new old"]:
    """Returns the matrix that interpolates `old` samples to `new`, with half-pixel centres."""
    return cv2.resize(np.eye(old), (old, new), interpolation=interpolation).astype(np.float32)
