"""Which devices a run uses, and how a batch is spread over them."""

import dataclasses
import functools
import math
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding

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

    def replicate(self, tree: Any) -> Any:
        """Puts a copy of the arrays on every device. All processes must pass the same arrays."""
        return jax.tree.map(lambda array: _place(array, self.replicated), tree)

    def own_rows(self, batch_size: int) -> list[int]:
        """Returns the rows of a global batch that this process's devices hold."""
        shares = self.by_row.addressable_devices_indices_map((batch_size,)).values()
        return sorted(row for (rows,) in filter(None, shares) for row in range(batch_size)[rows])

    def shard(self, own_rows: Any) -> Any:
        """Assembles a global batch, sharded over the devices, from each process's rows of it."""
        return jax.tree.map(
            lambda rows: jax.make_array_from_process_local_data(self.by_row, rows), own_rows
        )

    def frozen_layout(self, frozen: dict[str, Any], settings: TrainSettings) -> dict[str, Any]:
        """Returns each frozen weight's dtype and sharding. Blocks' matrices are cast just once."""
        compute = self.compute(settings)
        dtype = jnp.bfloat16 if compute.bfloat16_products else compute.dtype

        def layout(name: str, shape: tuple[int, ...]) -> jax.ShapeDtypeStruct:
            if ".block_" not in name or not name.endswith("kernel"):
                return jax.ShapeDtypeStruct(shape, jnp.float32, sharding=self.replicated)
            shards = settings.shard_frozen and shape[0] % self.count == 0
            sharding = self.by_row if shards else self.replicated
            return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding)

        return {name: layout(name, weight.shape) for name, weight in frozen.items()}

    def place_frozen(self, frozen: dict[str, Any], settings: TrainSettings) -> dict[str, Any]:
        return {
            name: _place(np.asarray(frozen[name], layout.dtype), layout.sharding)
            for name, layout in self.frozen_layout(frozen, settings).items()
        }

    def compute(self, settings: TrainSettings) -> Compute:
        """Chooses the precision, attention kernel and rematerialisation for these devices."""
        device = self.mesh.devices.flat[0]
        # NVIDIA's GPUs have bfloat16 units, and cuDNN's fused attention, from Ampere (8.0) on.
        # AMD's give a name here, such as gfx942.
        capability = getattr(device, "compute_capability", "")
        is_cuda = bool(re.fullmatch(r"\d+\.\d+", capability))
        is_ampere = is_cuda and float(capability) >= 8
        has_bfloat16 = is_ampere if is_cuda else device.platform != "cpu"
        precision = settings.precision
        is_free = precision in ("auto", "fastest")
        use_bfloat16 = has_bfloat16 if is_free else precision == "bfloat16"
        is_cpu = device.platform == "cpu"
        return Compute(
            dtype=jnp.bfloat16 if use_bfloat16 else jnp.float32,
            cudnn_attention=settings.fused_attention and use_bfloat16 and is_ampere,
            mesh=self.mesh,
            remat=settings.remat,
            # A CPU has memory to spare, and this would slow its step by a sixth.
            selective_remat=not is_cpu,
            bfloat16_products=precision == "fastest" and is_cpu and cpu_multiplies_bfloat16(),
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
            return _CPU_SHARE * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / len(own)
        return min((device.memory_stats() or {}).get("bytes_limit", math.inf) for device in own)

    def describe(self) -> str:
        processes = f" in {jax.process_count()} processes" if jax.process_count() > 1 else ""
        return f"{self.count} × {self.mesh.devices.flat[0].device_kind}{processes}"


@functools.cache
def cpu_multiplies_bfloat16() -> bool:
    """Whether Linux lists x86's bfloat16 instructions. Without them, float32 is the faster."""
    listing = Path("/proc/cpuinfo")
    return listing.exists() and "avx512_bf16" in listing.read_text().split()


def _place(array: Any, sharding: NamedSharding) -> jax.Array:
    # `device_put` would first send every process's copy to every other, to compare them.
    array = np.asarray(array)
    return jax.make_array_from_callback(array.shape, sharding, lambda index: array[index])
