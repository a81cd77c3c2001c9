"""Which devices a run uses, and how a batch is spread over them."""

import dataclasses
import functools
import math
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import PyTree

from input_pipeline.errors import UserError
from rcore_jax.core.config import TrainSettings
from rcore_jax.layers.compute import BATCH_AXIS, Compute

# Of the host's memory. The loader and Python need the rest.
_CPU_SHARE = 0.75


@dataclasses.dataclass(frozen=True)
class Devices:
    """Data parallelism: every device holds all weights, and a share of each batch."""

    mesh: Mesh

    @classmethod
    def all(cls) -> Self:
        return cls.of(jax.devices())

    @classmethod
    def local(cls) -> Self:
        """The devices of this process, which can work without the other processes."""
        return cls.of(jax.local_devices())

    @classmethod
    def first(cls) -> Self:
        return cls.of(jax.local_devices()[:1])

    @classmethod
    def of(cls, devices: Sequence[jax.Device]) -> Self:
        # `make_mesh` refuses devices of several slices, which GPUs on several hosts may be.
        return cls(Mesh(np.array(devices), (BATCH_AXIS,), (AxisType.Auto,)))

    @property
    def count(self) -> int:
        return self.mesh.size

    @property
    def replicated(self) -> NamedSharding:
        return NamedSharding(self.mesh, jax.P())

    @property
    def by_row(self) -> NamedSharding:
        return NamedSharding(self.mesh, jax.P(BATCH_AXIS))

    def replicate(self, tree: PyTree) -> PyTree:
        """Puts a copy of the arrays on every device. All processes must pass the same arrays."""
        return jax.tree.map(lambda array: _place(array, self.replicated), tree)

    def own_rows(self, batch_size: int) -> list[int]:
        """Returns the rows of a global batch that this process's devices hold."""
        rows: list[int] = []
        for index in self.by_row.addressable_devices_indices_map((batch_size,)).values():
            if index:
                (row_slice,) = index
                rows += range(batch_size)[row_slice]
        return sorted(rows)

    def shard(self, own_rows: PyTree) -> PyTree:
        """Assembles a global batch, sharded over the devices, from each process's rows of it."""
        return jax.tree.map(
            lambda rows: jax.make_array_from_process_local_data(self.by_row, rows), own_rows
        )

    def frozen_layout(
        self,
        frozen: Mapping[str, jax.Array | np.ndarray | jax.ShapeDtypeStruct],
        settings: TrainSettings,
    ) -> dict[str, jax.ShapeDtypeStruct]:
        """Returns the dtype and the sharding that each frozen weight has on the devices.

        The blocks' matrices, which are nearly all of a tower, are held in the dtype of their
        products, so that no step casts them. With `shard_frozen` they are split among the devices.
        All other weights are replicated in float32.
        """
        compute = self.compute(settings)
        matrix_dtype = jnp.bfloat16 if compute.bfloat16_products else compute.dtype
        layouts = {}
        for name, weight in frozen.items():
            dtype: DTypeLike = jnp.float32
            sharding = self.replicated
            if ".block_" in name and name.endswith("kernel"):
                dtype = matrix_dtype
                if settings.shard_frozen and weight.shape[0] % self.count == 0:
                    sharding = self.by_row
            layouts[name] = jax.ShapeDtypeStruct(weight.shape, dtype, sharding=sharding)
        return layouts

    def place_frozen(self, frozen: dict[str, Any], settings: TrainSettings) -> dict[str, Any]:
        """Puts frozen weights on the devices, as `frozen_layout` lays them out."""
        return {
            name: _place(np.asarray(frozen[name], layout.dtype), layout.sharding)
            for name, layout in self.frozen_layout(frozen, settings).items()
        }

    def compute(self, settings: TrainSettings) -> Compute:
        """Chooses the precision, attention kernel and rematerialisation for these devices."""
        device = self.mesh.devices.flat[0]
        is_cpu = device.platform == "cpu"
        # NVIDIA's GPUs have bfloat16 units, and cuDNN's fused attention, from Ampere (8.0) on.
        capability = _cuda_capability(device)
        is_ampere = capability is not None and capability >= 8
        if settings.precision not in ("auto", "fastest"):
            use_bfloat16 = settings.precision == "bfloat16"
        elif capability is None:
            use_bfloat16 = not is_cpu
        else:
            use_bfloat16 = is_ampere
        is_fastest_on_cpu = is_cpu and settings.precision == "fastest"
        return Compute(
            dtype=jnp.bfloat16 if use_bfloat16 else jnp.float32,
            cudnn_attention=settings.fused_attention and use_bfloat16 and is_ampere,
            mesh=self.mesh,
            remat=settings.remat,
            # A CPU has memory to spare, and this would slow its step by a sixth.
            selective_remat=not is_cpu,
            bfloat16_products=is_fastest_on_cpu and cpu_multiplies_bfloat16(),
        )

    def inference_batch_size(self, settings: TrainSettings) -> int:
        """Returns how many clips each device encodes at once. A CPU gains nothing from a batch."""
        return 1 if self.mesh.devices.flat[0].platform == "cpu" else settings.device_batch_size

    def accumulation_steps(self, settings: TrainSettings) -> int:
        """Returns the fewest equal passes that give no device over `device_batch_size` clips."""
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

    def memory_limit(self) -> float:
        """Returns the bytes that JAX may use on each of this process's devices."""
        own = self.mesh.local_devices
        if own[0].platform == "cpu":
            host_memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
            return _CPU_SHARE * host_memory / len(own)
        return min((device.memory_stats() or {}).get("bytes_limit", math.inf) for device in own)

    def describe(self) -> str:
        """Returns words such as `8 × NVIDIA H100 in 2 processes`."""
        processes = f" in {jax.process_count()} processes" if jax.process_count() > 1 else ""
        return f"{self.count} × {self.mesh.devices.flat[0].device_kind}{processes}"


@functools.cache
def cpu_multiplies_bfloat16() -> bool:
    """Whether Linux lists x86's bfloat16 instructions. Without them, float32 is the faster."""
    listing = Path("/proc/cpuinfo")
    return listing.exists() and "avx512_bf16" in listing.read_text().split()


def _cuda_capability(device: jax.Device) -> float | None:
    """Returns an NVIDIA GPU's compute capability, such as 8.9, or None for any other device."""
    # AMD's GPUs give a name here, such as gfx942.
    capability = getattr(device, "compute_capability", "")
    return float(capability) if re.fullmatch(r"\d+\.\d+", capability) else None


def _place(array: ArrayLike, sharding: NamedSharding) -> jax.Array:
    """Puts an array that every process holds on the devices, each taking its own part of it."""
    # `device_put` would first send every process's copy to every other, to compare them.
    on_host = np.asarray(array)
    return jax.make_array_from_callback(on_host.shape, sharding, lambda index: on_host[index])
