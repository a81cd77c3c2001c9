"""CPR's mixing, for your own training loop."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

_COLOUR_LEVELS = 10


def cpr_mix(
    clips: Tensor, donor_frames: Tensor, mix_weight: Tensor, masks: Tensor | None = None
) -> Tensor:
    """Returns the clips, as floats, with a donor's frame blended into the part that moves.

    Args:
        clips: RGB from 0 to 255, `[B, T, H, W, 3]`.
        donor_frames: For each clip, the middle frame of one with another object, `[B, H, W, 3]`.
        mix_weight: λ, `[B]`. RCORE draws 0.5 · Beta(2, 2) for 95% of clips, and 0 for the rest.
        masks: Where to blend, `[B, T, H, W]`, if not under `motion_masks(clips)`.
    """
    masks = motion_masks(clips) if masks is None else masks
    share = (mix_weight[:, None, None, None] * masks)[..., None]
    return (1 - share) * clips + share * donor_frames[:, None]


def motion_masks(clips: Tensor) -> Tensor:
    """Returns FAME's masks `[B, T, H, W]`: the 40% of each frame coloured most like what moves.

    Args:
        clips: RGB from 0 to 255, `[B, T, H, W, 3]`.
    """
    with torch.autocast(clips.device.type, enabled=False):
        return torch.stack([_clip_masks(clip) for clip in clips.detach().float()])


def _clip_masks(clip: Tensor) -> Tensor:
    """Returns the masks [T, H, W] of one clip [T, H, W, 3], as in FAME (Ding et al., 2022).

    The pixels that change most and least give a histogram each of the moving and the still part's
    colours. Every pixel is then scored by how much likelier its colour is to move.
    """
    # The last frame has no next one, so it shares the previous frame's difference.
    earlier = torch.arange(len(clip)).clamp(max=max(len(clip) - 2, 0))
    later = (earlier + 1).clamp(max=len(clip) - 1)
    motion = _blur((clip[later] - clip[earlier]).abs().sum(dim=-1))
    bins = _colour_bins(clip.sum(dim=0) / (255 * len(clip)))

    moving = _colour_shares(bins, _largest(motion, 0.5), prior_count=0)
    still = _colour_shares(bins, _largest(-motion, 0.1), prior_count=1)
    chance_of_moving = moving / (moving + still)
    return _largest(_blur(chance_of_moving[:, bins]), 0.4)


def _colour_shares(bins: Tensor, chosen: Tensor, prior_count: int) -> Tensor:
    """Returns each frame's histogram of the colour `bins` [H, W] of its `chosen` pixels [T, H, W].

    Every bin starts at `prior_count`, and each histogram adds up to 1.
    """
    shape = len(chosen), _COLOUR_LEVELS**3
    counts = torch.full(shape, prior_count, dtype=torch.float32, device=chosen.device)
    counts.index_add_(1, bins.flatten(), chosen.flatten(1).float())
    return counts / counts.sum(dim=1, keepdim=True)


def _colour_bins(image: Tensor) -> Tensor:
    """From RGB in 0–1, [H, W, 3], to each pixel's cell in a grid over the HSV cylinder, [H, W]."""
    red, green, blue = image.unbind(-1)
    value = image.amax(dim=-1)
    spread = (value - image.amin(dim=-1)).clamp(min=1e-12)
    saturation = spread / value.clamp(min=1e-6)
    # The hue, in sixths of a turn.
    sixths = torch.where(value == green, (blue - red) / spread + 2, (red - green) / spread + 4)
    sixths = torch.where(value == red, (green - blue) / spread % 6, sixths)
    # The hue is already in radians, yet FAME multiplies it by 2π. The masks depend on that.
    angle = 2 * math.pi * sixths * math.pi / 3

    x = _colour_level((saturation * angle.cos() + 1) / 2)
    y = _colour_level((saturation * angle.sin() + 1) / 2)
    z = _colour_level(value)
    return (z * _COLOUR_LEVELS + y) * _COLOUR_LEVELS + x


def _colour_level(coordinate: Tensor) -> Tensor:
    return ((_COLOUR_LEVELS - 1) * coordinate).round().long()


def _largest(images: Tensor, share: float) -> Tensor:
    """Marks exactly the largest `share` of each image's pixels, even where values tie."""
    order = (-images.flatten(1)).argsort(dim=1, stable=True)
    ranks = order.argsort(dim=1)
    return (ranks < int(share * ranks.shape[1])).view_as(images)


def _blur(images: Tensor) -> Tensor:
    """Applies FAME's Gaussian blur to [T, H, W]. Its width is odd, a tenth of the short side."""
    taps = int(0.1 * min(images.shape[1:])) // 2 * 2 + 1
    offsets = torch.arange(taps, device=images.device) - taps // 2
    kernel = (-0.5 * (offsets / (taps / 3)) ** 2).softmax(dim=0)
    padded = F.pad(images[:, None], [taps // 2] * 4, "reflect")
    down_columns = F.conv2d(padded, kernel.view(1, 1, -1, 1))
    return F.conv2d(down_columns, kernel.view(1, 1, 1, -1))[:, 0]
