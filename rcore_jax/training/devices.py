"""Which devices a run uses, and how a batch is spread over them."""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding

from input_pipeline.errors import UserError
from rcore_jax.config import TrainSettings
from rcore_jax.models.compute import BATCH_AXIS, Compute
from rcore_jax.models.recogniser import Weights


@dataclasses.dataclass(frozen=True)
class Devices:
    """Data parallelism: every device holds all weights, and a share of each batch."""

    mesh: Mesh

    @classmethod
    def all(cls) -> Self:
        return cls(jax.make_mesh((jax.device_count(),), (BATCH_AXIS,), (AxisType.Auto,)))

    @classmethod
    def first(cls) -> Self:
        return cls(
            jax.make_mesh((1,), (BATCH_AXIS,), (AxisType.Auto,), devices=jax.local_devices()[:1])
        )

    @property
    def count(self) -> int:
        return self.mesh.size

    @property
    def replicated(self) -> NamedSharding:
        return NamedSharding(self.mesh, jax.P())

    def replicate(self, tree: Any) -> Any:
        return jax.device_put(tree, self.replicated)

    def shard(self, batch: Any) -> Any:
        return jax.device_put(batch, NamedSharding(self.mesh, jax.P(BATCH_AXIS)))

    def replicate_frozen(self, frozen: Weights, compute: Compute) -> Weights:
        """The blocks' matrices are cast here once, rather than in every step."""
        return self.replicate(
            {
                name: np.asarray(weight, compute.dtype) if _is_block_matrix(name) else weight
                for name, weight in frozen.items()
            }
        )

    def compute(self, settings: TrainSettings) -> Compute:
        device = self.mesh.devices.flat[0]
        # NVIDIA's GPUs have bfloat16 units, and cuDNN's fused attention, from Ampere on.
        is_cuda = device.platform == "gpu" and "cuda" in device.client.platform_version.lower()
        is_ampere = is_cuda and float(device.compute_capability) >= 8
        has_bfloat16 = is_ampere if is_cuda else device.platform != "cpu"
        use_bfloat16 = {"auto": has_bfloat16, "bfloat16": True, "float32": False}[
            settings.precision
        ]
        return Compute(
            dtype=jnp.bfloat16 if use_bfloat16 else jnp.float32,
            cudnn_attention=settings.fused_attention and use_bfloat16 and is_ampere,
            mesh=self.mesh,
        )

    def accumulation_steps(self, settings: TrainSettings) -> int:
        """The fewest equal passes in which no device takes over `device_batch_size` clips."""
        share, remainder = divmod(settings.batch_size, self.count)
        if remainder:
            raise UserError(
                f"train.batch_size is {settings.batch_size}, which {self.count} devices cannot "
                f"share equally. Try {(share + 1) * self.count}."
            )
        return next(
            passes
            for passes in range(1, share + 1)
            if share % passes == 0 and share // passes <= settings.device_batch_size
        )

    def describe(self) -> str:
        return f"{self.count} × {self.mesh.devices.flat[0].device_kind}"


def _is_block_matrix(name: str) -> bool:
    return ".block_" in name and name.endswith("kernel")
