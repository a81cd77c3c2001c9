"""Where a clip moves: FAME's foreground masks (Ding et al., 2022), one per frame."""

import functools
import itertools

import cv2
import numpy as np
import scipy.sparse
from jaxtyping import Bool, Float, Int, UInt8

_COLOUR_LEVELS = 10
_COLOUR_BINS = _COLOUR_LEVELS**3
_FOREGROUND_SAMPLE = 0.5
_BACKGROUND_SAMPLE = 0.1
_MASK_AREA = 0.4


def motion_masks(
    clip: UInt8[np.ndarray, "T R R 3"], resolution: int | None = None
) -> Bool[np.ndarray, "T R R"]:
    """The 40% of each frame whose colours are most typical of its moving pixels.

    Motion and scores are blurred anyway, so they may be kept on a grid of `resolution` cells a
    side. Differences and colours are still taken pixel by pixel.
    """
    frames, side = clip.shape[:2]
    cells = min(resolution or side, side)
    motion = _blur(_frame_differences(clip, cells), side)
    scores = _foreground_scores(motion.reshape(len(motion), -1), _colours_by_cell(clip, cells))
    masks = _top_share(_blur(scores.reshape(motion.shape), side), side)
    # The last frame has no next one, so it shares the previous frame's difference, and mask.
    return masks[np.minimum(np.arange(frames), len(masks) - 1)]


def _frame_differences(
    clip: UInt8[np.ndarray, "T R R 3"], cells: int
) -> Float[np.ndarray, "T-1 cells cells"]:
    """Each cell's mean. Frame by frame, the full-size steps stay in the processor's cache."""
    side = clip.shape[1]
    pairs = itertools.pairwise(clip) if len(clip) > 1 else [(clip[0], clip[0])]
    edges = np.searchsorted(_cell_of_line(side, cells), np.arange(cells + 1))
    totals = [_cell_totals(cv2.absdiff(*pair).reshape(side, -1), edges) for pair in pairs]
    return np.divide(totals, np.outer(np.diff(edges), np.diff(edges)), dtype=np.float32)


def _cell_totals(
    values: UInt8[np.ndarray, "R R*3"], edges: Int[np.ndarray, " edges"]
) -> np.ndarray:
    cells = len(edges) - 1
    if len(values) % cells == 0:
        # Equal cells take half the time of running sums.
        rows = values.reshape(cells, len(values) // cells, -1).sum(axis=1, dtype=np.uint16)
        return np.einsum("hwx->hw", rows.astype(np.float32).reshape(cells, cells, -1))
    corners = cv2.integral(values).take(edges, axis=0).take(3 * edges, axis=1)
    return np.diff(np.diff(corners, axis=0), axis=1)


def _cell_of_line(side: int, cells: int) -> Int[np.ndarray, " R"]:
    return np.arange(side, dtype=np.int32) * cells // side


def _colour_bins(clip: UInt8[np.ndarray, "T R R 3"]) -> Int[np.ndarray, "R R"]:
    mean_image = clip.sum(axis=0, dtype=np.uint16).astype(np.float32) / (255 * len(clip))
    degrees, saturation, value = np.moveaxis(cv2.cvtColor(mean_image, cv2.COLOR_RGB2HSV), -1, 0)
    # The hue is already in radians, yet FAME multiplies it by 2π. The masks depend on that.
    angle = 2 * np.pi * np.deg2rad(degrees)
    axes = (saturation * np.cos(angle) + 1) / 2, (saturation * np.sin(angle) + 1) / 2, value
    x, y, z = (np.rint((_COLOUR_LEVELS - 1) * axis).astype(np.int32) for axis in axes)
    return (z * _COLOUR_LEVELS + y) * _COLOUR_LEVELS + x


def _colours_by_cell(clip: UInt8[np.ndarray, "T R R 3"], cells: int) -> scipy.sparse.coo_array:
    """[cells², bins]: how many of each cell's pixels have each colour."""
    line = _cell_of_line(clip.shape[1], cells)
    cell, bins = (line[:, None] * cells + line).ravel(), _colour_bins(clip).ravel()
    return scipy.sparse.coo_array(
        (np.ones(bins.size, np.float32), (cell, bins)), (cells**2, _COLOUR_BINS)
    )


def _foreground_scores(
    motion: Float[np.ndarray, "T cells"], colours: scipy.sparse.coo_array
) -> Float[np.ndarray, "T cells"]:
    chosen = np.concatenate(
        [_largest(motion, _FOREGROUND_SAMPLE), _largest(-motion, _BACKGROUND_SAMPLE)]
    )
    counts = (colours.T @ chosen.T.astype(np.float32, order="C")).T.reshape(2, len(motion), -1)
    counts = counts + np.array([0, 1])[:, None, None]
    foreground, background = counts / counts.sum(axis=-1, keepdims=True)
    by_colour = (foreground / (foreground + background)).T.astype(np.float32, order="C")
    return np.divide((colours @ by_colour).T, colours @ np.ones_like(by_colour[:, 0]), order="C")


def _top_share(scores: Float[np.ndarray, "T cells cells"], side: int) -> Bool[np.ndarray, "T R R"]:
    flat = scores.reshape(len(scores), -1)
    if scores.shape[1] == side:
        return _largest(flat, _MASK_AREA).reshape(scores.shape)
    pairs = zip(scores, _cutoffs(flat, _MASK_AREA), strict=True)
    return np.stack([cv2.resize(frame, (side, side)) >= cutoff for frame, cutoff in pairs])


def _cutoffs(values: Float[np.ndarray, "T cells"], share: float) -> Float[np.ndarray, "T 1"]:
    count = int(share * values.shape[1])
    return np.partition(values, -count, axis=1)[:, -count, None]


def _largest(values: Float[np.ndarray, "T cells"], share: float) -> Bool[np.ndarray, "T cells"]:
    """Exactly this share of each row, even where still pixels tie."""
    count, cutoff = int(share * values.shape[1]), _cutoffs(values, share)
    chosen = values >= cutoff
    for row in np.flatnonzero((surplus := np.count_nonzero(chosen, axis=1) - count) > 0):
        chosen[row, np.flatnonzero(values[row] == cutoff[row])[-surplus[row] :]] = False
    return chosen


def _blur(
    images: Float[np.ndarray, "T cells cells"], side: int
) -> Float[np.ndarray, "T cells cells"]:
    kernel = _gaussian(side, images.shape[1])
    return np.array([cv2.sepFilter2D(image, -1, kernel, kernel) for image in images])


@functools.cache
def _gaussian(side: int, cells: int) -> Float[np.ndarray, " taps"]:
    """FAME's kernel for frames of `side` pixels, at the scale of the cells."""
    reach = (int(0.1 * side) // 2 + 0.5) * cells / side
    offsets = np.arange(-np.ceil(reach - 0.5), np.ceil(reach + 0.5))
    # It is cut off at 1.5 σ, where it is still large, so a cell across that edge counts in part.
    kernel = np.exp(-0.5 * (1.5 * offsets / reach) ** 2) * np.minimum(reach + 0.5 - abs(offsets), 1)
    return kernel / kernel.sum()
