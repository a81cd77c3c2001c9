"""How a model is run. Nothing here changes its weights' names, shapes or meaning."""

import dataclasses

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

BATCH_AXIS = "batch"


@dataclasses.dataclass(frozen=True)
class Compute:
    """`dtype` is the towers'. Norm statistics, softmaxes, heads and losses stay in float32."""

    dtype: DTypeLike = jnp.float32
    cudnn_attention: bool = False
    mesh: jax.sharding.Mesh | None = None

    @property
    def matmul_precision(self) -> str:
        """Left alone, accelerators multiply float32 matrices with fewer bits."""
        return "highest" if self.dtype == jnp.float32 else "default"
