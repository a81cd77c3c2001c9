"""A dense layer as a value, so that two in a row can be multiplied out before the tokens come."""

import dataclasses

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float


def product(x: Float[Array, "*batch D"], kernel: Float[Array, "D E"]) -> Float[Array, "*batch E"]:
    """Returns `x @ kernel` in the type of `x`. If either is bfloat16, it multiplies in that."""
    if (x.dtype, kernel.dtype) != (jnp.float32, jnp.bfloat16):
        return x @ kernel.astype(x.dtype)
    # XLA has a fast bfloat16 kernel for the CPU only if the result is float32.
    return jnp.matmul(
        x.astype(kernel.dtype), kernel, precision="default", preferred_element_type=x.dtype
    )


@dataclasses.dataclass(frozen=True)
class Affine:
    """The function `x @ kernel + bias`."""

    kernel: Float[Array, "D E"]
    bias: Float[Array, " E"]

    def __call__(self, x: Float[Array, "*batch D"]) -> Float[Array, "*batch E"]:
        return product(x, self.kernel) + self.bias

    def then(self, other: "Affine") -> "Affine":
        """Returns one layer that does this one and then `other`."""
        return Affine(self.kernel @ other.kernel, other(self.bias))


class AffineWeights(nn.Module):
    """Holds weights under the names that `nn.Dense` uses, and returns them as an `Affine`."""

    shape: tuple[int, int]
    dtype: DTypeLike
    kernel_init: nn.initializers.Initializer = nn.linear.default_kernel_init

    @nn.compact
    def __call__(self) -> Affine:
        kernel = self.param("kernel", self.kernel_init, self.shape)
        bias = self.param("bias", nn.initializers.zeros, self.shape[1:])
        # A kernel that was placed as bfloat16 stays so, for `product` to multiply in that.
        narrower = jnp.bfloat16 if kernel.dtype == jnp.bfloat16 else self.dtype
        return Affine(jnp.asarray(kernel, narrower), jnp.asarray(bias, self.dtype))
