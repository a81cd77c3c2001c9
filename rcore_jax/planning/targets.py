"""Devices to compile for: those present, or a named GPU or TPU slice, of which none need be."""

import dataclasses
import math
import os
import re
import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.experimental import topologies
from jax.typing import DTypeLike

from input_pipeline.errors import UserError, first_line
from rcore_jax.devices import Devices, device_errors

_GPUS_PER_HOST = 8
_MOST_DEVICES = 1024
# JAX takes this share of a GPU, unless one of these says otherwise. The second is its older name.
_GPU_SHARE = 0.75
_SHARE_VARIABLES = ("XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION")
_WITHOUT_A_CARD = (
    # Autotuning runs kernels. It is also what rejects the tiles that Triton cannot compile for some
    # of our products, so without it they all go to cuBLAS.
    "--xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false "
    # cuDNN's calls stay in the program, but their kernels are not built. XLA's deviceless mode
    # would build them, but it needs NVIDIA's driver, and works with few versions of cuDNN.
    "--xla_gpu_experimental_disable_binary_libraries=true"
)


@dataclasses.dataclass(frozen=True)
class Target:
    """Devices to compile for, with each one's usable `memory` in bytes and FLOP/s by dtype."""

    devices: Devices
    memory: float
    rate: Callable[[DTypeLike], float]


@dataclasses.dataclass(frozen=True)
class Gpu:
    """A GPU as XLA's compiler needs it described, and its maker's dense bfloat16 `teraflops`."""

    name: str
    capability: int
    memory: int
    teraflops: float
    cores: int
    gigahertz: float
    gigabytes_per_second: int
    l2_mebibytes: int
    minor_capability: int = 0

    def description(self) -> str:
        """Returns the card as a `GpuTargetConfigProto` in text format."""
        extension = "feature_extension: ACCELERATED_FEATURES" if self.capability == 9 else ""
        # The limits of each compute capability, from NVIDIA's CUDA programming guide.
        shared, threads, fpus = {
            (8, 0): (167_936, 2048, 64),
            (8, 9): (102_400, 1536, 128),
            (9, 0): (233_472, 2048, 128),
        }[self.capability, self.minor_capability]
        return f"""
            platform_name: "CUDA"
            device_description_str: "{self.name}"
            dnn_version_info {{ major: 9 minor: 12 }}
            runtime_version {{ major: 13 }}
            gpu_device_info {{
              cuda_compute_capability {{
                major: {self.capability} minor: {self.minor_capability}
                {extension}
              }}
              device_memory_size: {self.memory}
              memory_bandwidth: {self.gigabytes_per_second * 10**9}
              l2_cache_size: {self.l2_mebibytes * 2**20}
              clock_rate_ghz: {self.gigahertz}
              core_count: {self.cores}
              fpus_per_core: {fpus}
              shared_memory_per_core: {shared}
              shared_memory_per_block: 49152
              shared_memory_per_block_optin: {shared - 1024}
              registers_per_core_limit: 65536
              registers_per_block_limit: 65536
              threads_per_warp: 32
              threads_per_block_limit: 1024
              threads_per_core_limit: {threads}
              block_dim_limit_x: 2147483647
              block_dim_limit_y: 65535
              block_dim_limit_z: 65535
            }}"""

    def target(self, sides: list[int]) -> Target:
        """Returns as many of these GPUs as the product of `sides`, to compile for."""
        count = math.prod(sides)
        hosts, remainder = divmod(count, _GPUS_PER_HOST)
        if hosts and remainder:
            raise UserError(f"A host has {_GPUS_PER_HOST} GPUs, so {count} fill no whole number.")
        os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {_WITHOUT_A_CARD}"
        topology = f"1x{hosts or 1}x{remainder or _GPUS_PER_HOST}"
        devices = _absent("cuda", target_config=self.description(), topology=topology)
        return Target(devices, _gpu_share() * self.memory, lambda dtype: self.teraflops * 1e12)


@dataclasses.dataclass(frozen=True)
class Tpu:
    """A TPU under libtpu's `name`. A chip with `megacore` runs its two cores as one device."""

    name: str
    memory: float
    teraflops: float
    megacore: bool = False

    def target(self, sides: list[int]) -> Target:
        """Returns a slice of this TPU with these `sides`, to compile for."""
        dimensions, example = (3, "2x2x1") if self.megacore else (2, "2x2")
        if len(sides) != dimensions:
            raise UserError(
                f"A slice of this TPU has {dimensions} sides. Give them after the colon, "
                f"as {example}."
            )
        # Otherwise libtpu asks a cloud's metadata server what this machine is.
        os.environ.update(
            TPU_SKIP_MDS_QUERY="1",
            TPU_ACCELERATOR_TYPE="v5litepod-4",
            TPU_WORKER_HOSTNAMES="localhost",
        )
        options = {"chip_config_name": "megacore"} if self.megacore else {}
        devices = _absent("tpu", f"{self.name}:{'x'.join(map(str, sides))}", **options)
        return Target(devices, self.memory, lambda dtype: self.teraflops * 1e12)


CHIPS: dict[str, Gpu | Tpu] = {
    "a100": Gpu(
        "NVIDIA A100-SXM4-80GB",
        capability=8,
        memory=85_100_068_864,
        teraflops=312,
        cores=108,
        gigahertz=1.41,
        gigabytes_per_second=2039,
        l2_mebibytes=40,
    ),
    "a100-40gb": Gpu(
        "NVIDIA A100-SXM4-40GB",
        capability=8,
        memory=42_331_013_120,
        teraflops=312,
        cores=108,
        gigahertz=1.41,
        gigabytes_per_second=1555,
        l2_mebibytes=40,
    ),
    "h100": Gpu(
        "NVIDIA H100 80GB HBM3",
        capability=9,
        memory=84_942_979_072,
        teraflops=989,
        cores=132,
        gigahertz=1.98,
        gigabytes_per_second=3352,
        l2_mebibytes=50,
    ),
    "h200": Gpu(
        "NVIDIA H200",
        capability=9,
        memory=151_397_597_184,
        teraflops=989,
        cores=132,
        gigahertz=1.98,
        gigabytes_per_second=4800,
        l2_mebibytes=50,
    ),
    "rtx4090": Gpu(
        "NVIDIA GeForce RTX 4090",
        capability=8,
        memory=25_250_627_584,
        teraflops=165,
        cores=128,
        gigahertz=2.52,
        gigabytes_per_second=1008,
        l2_mebibytes=72,
        minor_capability=9,
    ),
    "v4": Tpu("v4", memory=34.4e9, teraflops=275, megacore=True),
    "v5e": Tpu("v5e", memory=17.2e9, teraflops=197),
    "v5p": Tpu("v5", memory=103e9, teraflops=459, megacore=True),
    "v6e": Tpu("v6e", memory=34.4e9, teraflops=918),
}


def present() -> Target:
    """Returns the target of the devices that are here."""
    device_errors.start_devices()
    devices = Devices.all()
    return Target(devices, devices.memory_limit(), product_rate)


def named(name: str) -> Target:
    """Returns a target such as `a100:8` or `v5e:2x2`. The process then loses real accelerators."""
    match = re.fullmatch(r"([\w-]+)(?::([1-9]\d*(?:x[1-9]\d*)*))?", name.strip().lower())
    if not match or match[1] not in CHIPS:
        raise UserError(
            f"There is no target {name!r}. Give one of {', '.join(CHIPS)}, with a number of GPUs "
            "or a slice's shape after a colon, as in h100:8 or v5e:2x2."
        )
    sides = [int(side) for side in (match[2] or "1").split("x")]
    if math.prod(sides) > _MOST_DEVICES:
        raise UserError(f"{name} has more than {_MOST_DEVICES:,} devices, which is the limit.")
    return CHIPS[match[1]].target(sides)


def product_rate(dtype: DTypeLike) -> float:
    """Measures the first device's FLOP/s in a large matrix product."""
    side, calls = (2048, 3) if jax.default_backend() == "cpu" else (8192, 20)
    matrix = jax.random.normal(jax.random.key(0), (side, side), dtype)
    product = jax.jit(lambda x: jnp.matmul(x, x, precision="highest"))
    product(matrix).block_until_ready()
    started = time.perf_counter()
    for _ in range(calls):
        result = product(matrix)
    result.block_until_ready()
    return 2 * side**3 * calls / (time.perf_counter() - started)


def _gpu_share() -> float:
    """Returns the share of a GPU's memory that JAX would take in this environment."""
    for variable in _SHARE_VARIABLES:
        if os.environ.get(variable):
            return float(os.environ[variable])
    return _GPU_SHARE


def _absent(platform: str, name: str = "", **options: str) -> Devices:
    """Returns devices that need not exist, which JAX can compile for but not run on."""
    jax.config.update("jax_platforms", "cpu")
    # Plug-ins register their compilers when the first backend starts.
    jax.devices()
    try:
        return Devices.of(topologies.get_topology_desc(name, platform, **options).devices)
    except RuntimeError as error:
        raise UserError(
            f"Cannot compile for this target ({first_line(error)}). Its compiler needs no "
            f'hardware, and comes with `pip install ".[{platform}]"`.'
        ) from None
