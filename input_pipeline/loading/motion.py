"""Where a clip moves: FAME's foreground masks (Ding et al., 2022), one per frame."""

import functools
import itertools
from typing import NamedTuple

import cv2
import numpy as np
import scipy.sparse
from jaxtyping import Bool, Float, Int, UInt8

_COLOUR_LEVELS = 10
_COLOUR_BINS = _COLOUR_LEVELS**3
_FOREGROUND_SAMPLE = 0.5
_BACKGROUND_SAMPLE = 0.1
_MASK_AREA = 0.4
_RADIANS_PER_DEGREE = np.deg2rad(np.float32(1))


def motion_masks(
    clip: UInt8[np.ndarray, "T R R 3"], resolution: int | None = None
) -> Bool[np.ndarray, "T R R"]:
    """Marks the 40% of each frame whose colours are most typical of its moving pixels.

    Motion and scores are blurred anyway, so they may be kept on a grid of `resolution` cells a
    side. Differences and colours are still taken pixel by pixel.
    """
    side = clip.shape[1]
    cells = min(resolution or side, side)
    motion = _blur(_frame_differences(clip, cells), side)
    scores = _foreground_scores(motion, _colour_bins(clip))
    return _threshold(_blur(scores, side), side)


def _frame_differences(
    clip: UInt8[np.ndarray, "T R R 3"], cells: int
) -> Float[np.ndarray, "T cells cells"]:
    """Returns each cell's mean change to the next frame, a frame at a time to stay in cache."""
    side = clip.shape[1]
    pairs = itertools.pairwise(clip) if len(clip) > 1 else [(clip[0], clip[0])]
    grid = _grid(side, cells)
    totals = [_cell_totals(cv2.absdiff(*pair).reshape(side, -1), grid.edges) for pair in pairs]
    # The last frame has no next one, so it shares the previous frame's difference, and mask.
    if len(totals) < len(clip):
        totals.append(totals[-1])
    return np.divide(totals, grid.areas, dtype=np.float32)


def _cell_totals(
    values: UInt8[np.ndarray, "R R*3"], edges: Int[np.ndarray, " edges"]
) -> Int[np.ndarray, "cells cells"]:
    """Sums a picture's values, of all three channels, within each cell between `edges`."""
    cells = len(edges) - 1
    if len(values) % cells == 0:
        # Equal cells take half the time of running sums.
        rows = values.reshape(cells, len(values) // cells, -1).sum(axis=1, dtype=np.uint16)
        # NumPy adds long lines to each other much faster than it adds up short ones.
        terms = cv2.transpose(rows.reshape(cells**2, -1))
        dtype = np.min_scalar_type(255 * values.size // cells**2)
        return terms.sum(axis=0, dtype=dtype).reshape(cells, cells)
    corners = cv2.integral(values).take(edges, axis=0).take(3 * edges, axis=1)
    return np.diff(np.diff(corners, axis=0), axis=1)


class _Grid(NamedTuple):
    """A square picture divided into cells, whose sides differ by at most a pixel."""

    edges: Int[np.ndarray, " cells+1"]
    areas: Float[np.ndarray, "cells cells"]
    # The pixels' flat indices, cell by cell, and the cell of each.
    pixels: Int[np.ndarray, " R*R"]
    cells: Int[np.ndarray, " R*R"]


@functools.cache
def _grid(side: int, cells: int) -> _Grid:
    line = np.arange(side, dtype=np.int32) * cells // side
    edges = np.searchsorted(line, np.arange(cells + 1))
    areas = np.outer(np.diff(edges), np.diff(edges)).astype(np.float32)
    cell_of_pixel = (line[:, None] * cells + line).ravel()
    pixels = np.argsort(cell_of_pixel, kind="stable")
    return _Grid(edges, areas, pixels, cell_of_pixel[pixels])


def _colour_bins(clip: UInt8[np.ndarray, "T R R 3"]) -> Int[np.ndarray, "R R"]:
    """Returns each pixel's place among 1,000 bins of the HSV cylinder, in the clip's mean image."""
    image = clip.sum(axis=0, dtype=np.uint16).astype(np.float32)
    image /= 255 * len(clip)
    degrees, saturation, value = cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2HSV, image))
    # The hue is already in radians, yet FAME multiplies it by 2π. The masks depend on that.
    angle = 2 * np.pi * (degrees * _RADIANS_PER_DEGREE)
    top = _COLOUR_LEVELS - 1
    x = np.rint((saturation * np.cos(angle) + 1) * (top / 2))
    y = np.rint((saturation * np.sin(angle) + 1) * (top / 2))
    z = np.rint(top * value)
    return ((z * _COLOUR_LEVELS + y) * _COLOUR_LEVELS + x).astype(np.int32)


def _colours_by_cell(bins: Int[np.ndarray, "R R"], grid: _Grid) -> scipy.sparse.coo_array:
    """Counts each cell's pixels of each colour that the clip has, as [cells², colours]."""
    # Neighbours are mostly alike, so each run of them is one entry. Repeated entries add up.
    cell_and_colour = grid.cells * _COLOUR_BINS + bins.take(grid.pixels)
    ends_a_run = np.append(cell_and_colour[1:] != cell_and_colour[:-1], True)
    ends = np.flatnonzero(ends_a_run)
    cells, colours = np.divmod(cell_and_colour[ends], _COLOUR_BINS)
    counts = np.diff(ends, prepend=-1).astype(np.float32)
    column_of_colour = np.cumsum(np.bincount(colours) > 0, dtype=np.int32) - 1
    shape = grid.areas.size, column_of_colour[-1] + 1
    return scipy.sparse.coo_array((counts, (cells, column_of_colour.take(colours))), shape)


def _foreground_scores(
    motion: Float[np.ndarray, "T cells cells"], bins: Int[np.ndarray, "R R"]
) -> Float[np.ndarray, "T cells cells"]:
    """Returns each cell's mean of fg / (fg + bg) over its pixels.

    fg and bg are the shares of a pixel's colour among the frame's most moving cells, and among its
    stillest.
    """
    grid = _grid(len(bins), motion.shape[1])
    colours = _colours_by_cell(bins, grid)
    seeds = _seed_cells(motion.reshape(len(motion), -1))
    histograms = colours.T @ seeds.T.astype(np.float32, order="C")
    moving, still = np.hsplit(histograms.astype(float), 2)
    foreground = moving / moving.sum(axis=0)
    # Every bin of the background counts one pixel more, whether or not the clip has that colour.
    background = (still + 1) / (still.sum(axis=0) + _COLOUR_BINS)
    score_of_colour = (foreground / (foreground + background)).astype(np.float32)
    totals = (colours @ score_of_colour).T.reshape(motion.shape)
    return np.divide(totals, grid.areas, order="C")


def _seed_cells(motion: Float[np.ndarray, "T cells"]) -> Bool[np.ndarray, "2*T cells"]:
    """Marks each frame's most moving cells, followed by each frame's stillest."""
    most = int(_FOREGROUND_SAMPLE * motion.shape[1])
    least = int(_BACKGROUND_SAMPLE * motion.shape[1])
    ranked = np.partition(motion, -most, axis=1)
    # The stillest are all on one side of the first cut.
    ranked[:, :-most].partition(least - 1, axis=1)
    moving = _largest(motion, most, cutoffs=ranked[:, -most])
    still = _largest(-motion, least, cutoffs=-ranked[:, least - 1])
    return np.concatenate([moving, still])


def _threshold(scores: Float[np.ndarray, "T cells cells"], side: int) -> Bool[np.ndarray, "T R R"]:
    """Marks each frame's highest 40% of scores, resized from the cells to `side` pixels."""
    flat = scores.reshape(len(scores), -1)
    count = int(_MASK_AREA * flat.shape[1])
    cutoffs = np.partition(flat, -count, axis=1)[:, -count]
    if scores.shape[1] == side:
        return _largest(flat, count, cutoffs).reshape(scores.shape)
    masks = np.empty((len(scores), side, side), bool)
    for frame, cutoff, mask in zip(scores, cutoffs, masks, strict=True):
        np.greater_equal(cv2.resize(frame, (side, side)), cutoff, out=mask)
    return masks


def _largest(
    values: Float[np.ndarray, "T cells"], count: int, cutoffs: Float[np.ndarray, " T"]
) -> Bool[np.ndarray, "T cells"]:
    """Marks exactly the `count` largest of each row, given its cutoff, even where values tie."""
    chosen = values >= cutoffs[:, None]
    for row, cutoff, marks in zip(values, cutoffs, chosen, strict=True):
        surplus = np.count_nonzero(marks) - count
        if surplus > 0:
            marks[np.flatnonzero(row == cutoff)[-surplus:]] = False
    return chosen


def _blur(
    images: Float[np.ndarray, "T cells cells"], side: int
) -> Float[np.ndarray, "T cells cells"]:
    kernel = _gaussian(side, images.shape[1])
    blurred = np.empty_like(images)
    for image, target in zip(images, blurred, strict=True):
        cv2.sepFilter2D(image, -1, kernel, kernel, target)
    return blurred


@functools.cache
def _gaussian(side: int, cells: int) -> Float[np.ndarray, " taps"]:
    """Returns FAME's blur kernel for frames of `side` pixels, at the scale of the cells."""
    reach = (int(0.1 * side) // 2 + 0.5) * cells / side
    offsets = np.arange(-np.ceil(reach - 0.5), np.ceil(reach + 0.5))
    # It is cut off at 1.5 σ, where it is still large, so a cell across that edge counts in part.
    share_inside = np.minimum(reach + 0.5 - abs(offsets), 1)
    kernel = np.exp(-0.5 * (1.5 * offsets / reach) ** 2) * share_inside
    return kernel / kernel.sum()
