"""Resizing and the choice of frames, exactly as in training."""

import torch
from torch import Tensor


def resize(image: Tensor, axis: int, size: int) -> Tensor:
    """Resizes one axis of a uint8 image, in the 22-bit arithmetic of Pillow's bilinear filter.

    `F.interpolate` is the same filter, but rounds some pixels the other way.
    """
    weights = (bilinear_weights(image.shape[axis], size) * 2**22 + 0.5).floor()
    resized = image.cpu().movedim(axis, -1).double() @ weights.T
    return (resized / 2**22 + 0.5).floor().clamp(0, 255).byte().movedim(-1, axis)


def bilinear_weights(old: int, new: int) -> Tensor:
    """Returns the matrix [new, old] of a bilinear filter that widens when it shrinks a picture."""
    scale = old / new
    old_centres = torch.arange(old, dtype=torch.float64) + 0.5
    new_centres = scale * (torch.arange(new, dtype=torch.float64) + 0.5)
    distances = (old_centres - new_centres[:, None]).abs()
    weights = (1 - distances / max(scale, 1)).clamp(min=0)
    return weights / weights.sum(dim=1, keepdim=True)


def from_first_to_last(count: int, frames: int) -> list[int]:
    """Returns the indices of so many evenly spaced `frames` among `count`, with both ends."""
    # i · (count − 1) / (frames − 1), rounded half up, in whole numbers.
    return [(2 * i * (count - 1) + frames - 1) // (2 * frames - 2) for i in range(frames)]
