"""AIM's adapters (Yang et al., 2023): the small trainable layers inside a frozen block."""

import flax.linen as nn
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from rcore_jax.layers.affine import Affine, AffineWeights


class Adapter(nn.Module):
    """A bottleneck that outputs zero at first, so training starts from the pretrained tower."""

    dtype: DTypeLike

    @nn.compact
    def __call__(
        self, x: Float[Array, "*batch D"], after: Affine | None = None
    ) -> Float[Array, "*batch D"]:
        """Adapts `x`, or else `after(x)`, which is never computed but folded into `down`."""
        width, init = x.shape[-1], nn.initializers
        down = AffineWeights((width, width // 4), self.dtype, init.normal(0.02), name="down")()
        if after:
            down = after.then(down)
        x = nn.gelu(down(x), approximate=False)
        return nn.Dense(width, kernel_init=init.zeros, dtype=self.dtype, name="up")(x)


class Adapters(nn.Module):
    """A block's four: before and after attention across time, after that in space, by the MLP."""

    dtype: DTypeLike

    def setup(self) -> None:
        self.temporal_in = Adapter(self.dtype)
        self.temporal = Adapter(self.dtype)
        self.spatial = Adapter(self.dtype)
        self.mlp = Adapter(self.dtype)
