"""CPR's mixing in JAX, for other people's training loops. Ours mixes on the host instead."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Num

_LEVELS = 10


def cpr_mix(
    clips: Num[Array, "B T H W 3"],
    donor_frames: Num[Array, "B H W 3"],
    mix_weight: Float[Array, " B"],
    masks: Bool[Array, "B T H W"] | None = None,
) -> Float[Array, "B T H W 3"]:
    """Returns the clips, as floats, with a donor's frame blended into the part that moves.

    Args:
        clips: RGB from 0 to 255, `[B, T, H, W, 3]`.
        donor_frames: For each clip, the middle frame of one with another object, `[B, H, W, 3]`.
        mix_weight: λ, `[B]`. RCORE draws 0.5 · Beta(2, 2) for 95% of clips, and 0 for the rest.
        masks: Where to blend, `[B, T, H, W]`, if not under `motion_masks(clips)`.
    """
    if masks is None:
        masks = motion_masks(clips)
    share = (mix_weight[:, None, None, None] * masks)[..., None]
    return (1 - share) * clips + share * donor_frames[:, None]


def motion_masks(clips: Num[Array, "B T H W 3"]) -> Bool[Array, "B T H W"]:
    """Returns FAME's masks `[B, T, H, W]`: the 40% of each frame coloured most like what moves.

    Args:
        clips: RGB from 0 to 255, `[B, T, H, W, 3]`.
    """
    return jax.vmap(_masks)(jax.lax.stop_gradient(jnp.asarray(clips, jnp.float32)))


def _masks(clip: Float[Array, "T H W 3"]) -> Bool[Array, "T H W"]:
    """Returns one clip's masks, by the steps of FAME (Ding et al., 2022)."""
    frames = len(clip)
    # The last frame has no next one, so it shares the previous frame's difference.
    earlier = np.arange(frames).clip(max=max(frames - 2, 0))
    later = np.minimum(earlier + 1, frames - 1)
    motion = _blur(jnp.abs(clip[later] - clip[earlier]).sum(axis=-1))

    bins = _colour_bins(clip.sum(axis=0) / (255 * frames))
    moving = _colour_shares(bins, _largest(motion, 0.5), added_to_each_bin=0)
    still = _colour_shares(bins, _largest(-motion, 0.1), added_to_each_bin=1)
    score_of_colour = moving / (moving + still)
    return _largest(_blur(score_of_colour[:, bins]), 0.4)


def _colour_shares(
    bins: Int[Array, "H W"], chosen: Bool[Array, "T H W"], added_to_each_bin: int
) -> Float[Array, "T bins"]:
    """Returns, for each frame, the normalised histogram of its chosen pixels' colours."""
    counts = jnp.full((len(chosen), _LEVELS**3), added_to_each_bin, jnp.float32)
    counts = counts.at[:, bins].add(chosen)
    return counts / counts.sum(axis=1, keepdims=True)


def _colour_bins(image: Float[Array, "H W 3"]) -> Int[Array, "H W"]:
    """Returns each pixel's place among 1,000 bins of the HSV cylinder, for RGB from 0 to 1."""
    red, green, blue = jnp.moveaxis(image, -1, 0)
    value = image.max(axis=-1)
    chroma = jnp.maximum(jnp.ptp(image, axis=-1), 1e-12)
    saturation = chroma / jnp.maximum(value, 1e-6)
    hue_in_sixths = jnp.select(
        [value == red, value == green],
        [(green - blue) / chroma % 6, (blue - red) / chroma + 2],
        (red - green) / chroma + 4,
    )
    # The hue is already in radians, yet FAME multiplies it by 2π. The masks depend on that.
    angle = 2 * np.pi * hue_in_sixths * np.pi / 3
    x = _level((saturation * jnp.cos(angle) + 1) / 2)
    y = _level((saturation * jnp.sin(angle) + 1) / 2)
    return (_level(value) * _LEVELS + y) * _LEVELS + x


def _level(share: Float[Array, "H W"]) -> Int[Array, "H W"]:
    return jnp.rint((_LEVELS - 1) * share).astype(jnp.int32)


def _largest(images: Float[Array, "T H W"], share: float) -> Bool[Array, "T H W"]:
    """Marks exactly the largest `share` of each image's pixels, even where values tie."""
    flat = images.reshape(len(images), -1)
    ranks = jnp.argsort(jnp.argsort(-flat, axis=1, stable=True), axis=1)
    return (ranks < int(share * flat.shape[1])).reshape(images.shape)


def _blur(images: Float[Array, "T H W"]) -> Float[Array, "T H W"]:
    """Applies a Gaussian that is a tenth of the picture wide, as a product along each axis."""
    _, height, width = images.shape
    taps = int(0.1 * min(height, width)) // 2 * 2 + 1
    offsets = np.arange(taps) - taps // 2
    kernel = np.exp(-0.5 * (offsets / (taps / 3)) ** 2)
    rows = _convolution_matrix(kernel, height)
    columns = _convolution_matrix(kernel, width)
    return jnp.einsum("hi,tij,wj->thw", rows, images, columns, precision="highest")


def _convolution_matrix(kernel: Float[np.ndarray, " taps"], side: int) -> Float[np.ndarray, "S S"]:
    """Returns the matrix that takes a line's mean under `kernel`, reflecting it at both ends."""
    reach = len(kernel) // 2
    reflected = np.pad(np.eye(side), ((reach, reach), (0, 0)), "reflect")
    windows = np.lib.stride_tricks.sliding_window_view(reflected, len(kernel), axis=0)
    return windows @ kernel / kernel.sum()
