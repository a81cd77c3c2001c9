"""C2C's verb and object encoders, which other heads use too."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from rcore_jax.core.config import HeadSettings
from rcore_jax.layers.block import layer_norm
from rcore_jax.layers.initialisers import linear, torch_default
from rcore_jax.weights import keys

_EPSILON = 1e-5

Frames = Float[Array, "B T D"]


class TemporalConvolution(nn.Module):
    """Convolves over three frames by a matrix product, as `nn.Conv` would need cuDNN on a GPU."""

    width: int

    @nn.compact
    def __call__(self, frames: Frames) -> Float[Array, "B T width"]:
        _, count, depth = frames.shape
        initialise = torch_default(fan_in=3 * depth)
        kernel = self.param("kernel", initialise, (3, depth, self.width))
        bias = self.param("bias", initialise, (self.width,))
        padded = jnp.pad(frames, ((0, 0), (1, 1), (0, 0)))
        windows = jnp.concatenate([padded[:, start : start + count] for start in range(3)], axis=-1)
        return windows @ kernel.reshape(-1, self.width) + bias


class VerbEncoder(nn.Module):
    """Convolves and pools frame features. Over an image tower, it alone sees the frames' order."""

    settings: HeadSettings
    width: int

    @nn.compact
    def __call__(self, frames: Frames) -> Float[Array, "B width"]:
        if self.settings.motion_gain != 1:
            # What stands still is outweighed rather than removed, since static verbs need it.
            still = frames.mean(axis=1, keepdims=True)
            frames = still + self.settings.motion_gain * (frames - still)
        x = TemporalConvolution(self.settings.hidden, name="first")(frames)
        x = nn.relu(layer_norm(_EPSILON, name="norm")(x))
        x = TemporalConvolution(self.width, name="second")(x)
        if self.settings.pooling == "mean":
            return x.mean(axis=1)
        attention = linear(self.width, 1, "attention", use_bias=False)(x)
        return (nn.softmax(attention, axis=1) * x).sum(axis=1)


class ObjectEncoder(nn.Module):
    settings: HeadSettings
    width: int

    @nn.compact
    def __call__(self, frames: Frames) -> Float[Array, "B width"]:
        x = linear(frames.shape[-1], self.settings.hidden, "first")(frames.mean(axis=1))
        x = nn.relu(layer_norm(_EPSILON, name="norm")(x))
        return linear(self.settings.hidden, self.width, "second")(x)


def key_table(ours: str, theirs: str, axes: tuple[int, ...]) -> list[keys.Key]:
    """Maps the weights of the encoder `ours` to those of `theirs` in the authors' layout."""
    return [
        *keys.layer(f"head.{ours}.first", f"{theirs}.mod.0", axes),
        *keys.norm(f"head.{ours}.norm", f"{theirs}.mod.1"),
        *keys.layer(f"head.{ours}.second", f"{theirs}.mod.3", axes),
        *keys.tensor(f"head.{ours}.attention.kernel", f"{theirs}.attention.weight", keys.LINEAR),
    ]
