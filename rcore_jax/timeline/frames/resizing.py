"""Pillow's bilinear resizing, to the last bit, for where Pillow is not installed.

Training resizes with Pillow. Its filter widens when it shrinks a picture, and none of OpenCV's
gives the same pixels.
"""

import functools
import math

import cv2
import numpy as np
from jaxtyping import Int, UInt8

# Pillow's weights are whole numbers, with so many bits after the point.
_BITS = 22


def squashed(image: UInt8[np.ndarray, "H W 3"], side: int) -> UInt8[np.ndarray, "side side 3"]:
    """Resizes a whole picture to a square: first its width, and then its height."""
    columns = _with_rows(cv2.transpose(image), side)
    return _with_rows(cv2.transpose(columns), side)


def _with_rows(image: UInt8[np.ndarray, "H W 3"], count: int) -> UInt8[np.ndarray, "count W 3"]:
    """Resizes a picture's height to `count` rows."""
    sums = np.full((count, *image.shape[1:]), 2 ** (_BITS - 1), np.int32)
    for rows, weights in zip(*_filter(len(image), count), strict=True):
        sums += image[rows] * weights[:, None, None]
    return (sums >> _BITS).clip(0, 255).astype(np.uint8)


@functools.lru_cache(maxsize=8)
def _filter(old: int, new: int) -> tuple[Int[np.ndarray, "taps new"], Int[np.ndarray, "taps new"]]:
    """Returns which old rows each new row is mixed from, and their weights."""
    scale = old / new
    radius = max(scale, 1)
    centres = scale * (np.arange(new) + 0.5)
    first_rows = np.floor(centres - radius + 0.5).astype(int)
    rows = first_rows + np.arange(math.ceil(2 * radius))[:, None]
    weights = np.maximum(1 - np.abs(rows + 0.5 - centres) / radius, 0)
    weights[(rows < 0) | (rows >= old)] = 0
    weights /= weights.sum(axis=0)
    return rows.clip(0, old - 1), np.floor(weights * 2**_BITS + 0.5).astype(np.int32)
