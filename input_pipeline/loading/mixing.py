"""CPR's new compositions: another clip's object, blended into the part of a clip that moves."""

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

_SMOOTHING_RADIUS = 2


def mix_in_place(
    clip: UInt8[np.ndarray, "T H W 3"],
    masks: Bool[np.ndarray, "T H W"],
    donor_frame: UInt8[np.ndarray, "H W 3"],
    weight: float,
) -> UInt8[np.ndarray, "T H W 3"]:
    """Blends the donor's frame into `clip` under its masks (the paper's Eq. 3), in place."""
    for frame, mask in zip(clip, masks, strict=True):
        _blend(frame, donor_frame, mask, weight)
    return clip


def mix_boxes(
    clip: UInt8[np.ndarray, "T H W 3"],
    masks: Bool[np.ndarray, "T H W"],
    donor: UInt8[np.ndarray, "T H W 3"],
    donor_masks: Bool[np.ndarray, "T H W"],
    weight: float,
) -> UInt8[np.ndarray, "T H W 3"]:
    """Mixes as the released code does: the donor's moving part, resized into the clip's own."""
    middle = len(donor) // 2
    donor_box = _window(_smoothed(bounding_boxes(donor_masks), middle))
    patch = donor[middle][donor_box]
    patch_mask = _smoothed(donor_masks, middle)[donor_box]
    boxes = bounding_boxes(masks)
    mixed = clip.copy()
    for index, frame in enumerate(mixed):
        target = frame[_window(_smoothed(boxes, index))]
        size = target.shape[1], target.shape[0]
        _blend(target, cv2.resize(patch, size), cv2.resize(patch_mask, size) > 0.5, weight)
    return mixed


def mix_everywhere(
    clip: UInt8[np.ndarray, "T H W 3"], donor: UInt8[np.ndarray, "#T H W 3"], weight: float
) -> UInt8[np.ndarray, "T H W 3"]:
    """Blends whole frames: Mixup with a donor's clip, or CPR without a mask with one frame."""
    pairs = zip(clip, np.broadcast_to(donor, clip.shape), strict=True)
    return np.stack([cv2.addWeighted(own, 1 - weight, other, weight, 0) for own, other in pairs])


def cut_mix(
    clip: UInt8[np.ndarray, "T R R 3"],
    donor: UInt8[np.ndarray, "T R R 3"],
    rng: np.random.Generator,
) -> tuple[UInt8[np.ndarray, "T R R 3"], float]:
    """Applies CutMix (Yun et al., 2019), one box for all frames. Also returns the box's share."""
    side = clip.shape[1]
    reach = int(side * np.sqrt(rng.random())) // 2
    centre_row, centre_column = rng.integers(side, size=2)
    rows = slice(max(centre_row - reach, 0), centre_row + reach + 1)
    columns = slice(max(centre_column - reach, 0), centre_column + reach + 1)
    mixed = clip.copy()
    mixed[:, rows, columns] = donor[:, rows, columns]
    return mixed, mixed[0, rows, columns, 0].size / side**2


def bounding_boxes(masks: Bool[np.ndarray, "T H W"]) -> Int[np.ndarray, "T 4"]:
    """Returns each mask's bounding box as (xmin, ymin, xmax, ymax), both ends included."""
    rectangles = [cv2.boundingRect(mask.view(np.uint8)) for mask in masks]
    return np.array([(x, y, x + width - 1, y + height - 1) for x, y, width, height in rectangles])


def _smoothed(values: np.ndarray, frame: int) -> Float[np.ndarray, "..."]:
    """Returns the mean of `values` over a frame and the two on each side, as far as they exist."""
    neighbours = values[max(frame - _SMOOTHING_RADIUS, 0) : frame + _SMOOTHING_RADIUS + 1]
    return neighbours.mean(axis=0, dtype=np.float32)


def _window(box: Float[np.ndarray, " 4"]) -> tuple[slice, slice]:
    """Returns a box's rows and columns. As in the released code, the far edges are left out."""
    left, top, right, bottom = box.astype(int)
    return slice(top, bottom), slice(left, right)


def _blend(
    target: UInt8[np.ndarray, "H W 3"],
    overlay: UInt8[np.ndarray, "H W 3"],
    where: Bool[np.ndarray, "H W"],
    weight: float,
) -> None:
    """Blends `overlay` into `target` in place, where the mask is set."""
    blended = cv2.addWeighted(target, 1 - weight, overlay, weight, 0)
    cv2.copyTo(blended, where.view(np.uint8), target)
