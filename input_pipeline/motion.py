"""Where a clip moves: FAME's foreground masks (Ding et al., 2022), one per frame."""

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

_COLOUR_LEVELS = 10
_COLOUR_BINS = _COLOUR_LEVELS**3
_FOREGROUND_SAMPLE = 0.5
_BACKGROUND_SAMPLE = 0.1
_MASK_AREA = 0.4


def motion_masks(clip: UInt8[np.ndarray, "T H W 3"]) -> Bool[np.ndarray, "T H W"]:
    """The 40% of each frame whose colours are most typical of its moving pixels."""
    frames, height, width, _ = clip.shape
    bins = _colour_bins(clip).ravel()
    scores = _foreground_scores(_blur(_frame_differences(clip)).reshape(-1, bins.size), bins)
    blurred = _blur(scores.reshape(-1, height, width)).reshape(len(scores), -1)
    masks = _largest(blurred, _MASK_AREA).reshape(-1, height, width)
    # The last frame has no next one, so it shares the previous frame's difference, and mask.
    return masks[np.minimum(np.arange(frames), len(masks) - 1)]


def _frame_differences(clip: UInt8[np.ndarray, "T H W 3"]) -> Float[np.ndarray, "T-1 H W"]:
    _, height, width, _ = clip.shape
    earlier, later = (clip[:-1], clip[1:]) if len(clip) > 1 else (clip, clip)
    change = cv2.absdiff(earlier.reshape(-1, width, 3), later.reshape(-1, width, 3))
    total = change[..., 0].astype(np.uint16) + change[..., 1] + change[..., 2]
    return total.reshape(-1, height, width).astype(np.float32)


def _colour_bins(clip: UInt8[np.ndarray, "T H W 3"]) -> Int[np.ndarray, "H W"]:
    mean_image = clip.sum(axis=0, dtype=np.uint16).astype(np.float32) / (255 * len(clip))
    degrees, saturation, value = cv2.split(cv2.cvtColor(mean_image, cv2.COLOR_RGB2HSV))
    # The hue is already in radians, yet FAME multiplies it by 2π. The masks depend on that.
    angle = 2 * np.pi * np.deg2rad(degrees)
    axes = (saturation * np.cos(angle) + 1) / 2, (saturation * np.sin(angle) + 1) / 2, value
    x, y, z = (np.rint((_COLOUR_LEVELS - 1) * axis).astype(np.intp) for axis in axes)
    return (z * _COLOUR_LEVELS + y) * _COLOUR_LEVELS + x


def _foreground_scores(
    motion: Float[np.ndarray, "T pixels"], bins: Int[np.ndarray, " pixels"]
) -> Float[np.ndarray, "T pixels"]:
    def histograms(chosen: Bool[np.ndarray, "T pixels"], prior: int) -> Float[np.ndarray, "T bins"]:
        counts = (
            np.stack([np.bincount(bins[row], minlength=_COLOUR_BINS) for row in chosen]) + prior
        )
        return counts / counts.sum(axis=1, keepdims=True)

    foreground = histograms(_largest(motion, _FOREGROUND_SAMPLE), prior=0)
    background = histograms(_largest(-motion, _BACKGROUND_SAMPLE), prior=1)
    return (foreground / (foreground + background)).astype(np.float32).take(bins, axis=1)


def _largest(values: Float[np.ndarray, "T pixels"], share: float) -> Bool[np.ndarray, "T pixels"]:
    """Exactly this share of each row, even where still pixels tie."""
    count = int(share * values.shape[1])
    cutoff = np.partition(values, -count, axis=1)[:, -count, None]
    chosen = values >= cutoff
    for row in np.flatnonzero((surplus := np.count_nonzero(chosen, axis=1) - count) > 0):
        chosen[row, np.flatnonzero(values[row] == cutoff[row])[-surplus[row] :]] = False
    return chosen


def _blur(images: Float[np.ndarray, "T H W"]) -> Float[np.ndarray, "T H W"]:
    side = int(0.1 * images.shape[1]) // 2 * 2 + 1
    return np.stack([cv2.GaussianBlur(image, (side, side), side / 3) for image in images])
