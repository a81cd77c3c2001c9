"""What to tell someone whose device fails."""

import contextlib
import re
from collections.abc import Iterator
from typing import NamedTuple

import jax

from input_pipeline.errors import UserError, first_line
from input_pipeline.settings import DataSettings


class _Failure(NamedTuple):
    """A known failure: a regular expression for its error's text, its cause, and what to do."""

    pattern: str
    cause: str
    advice: str


_OUT_OF_MEMORY = _Failure(
    "RESOURCE_EXHAUSTED|Out of memory",
    "The device ran out of memory",
    "Another program may be using it.",
)
# The first that matches applies: NCCL, for one, may fail for lack of memory that JAX has taken.
_FAILURES = (
    _Failure(
        "Gloo",
        "Lost contact with another process",
        "The checkpoints are intact: start all processes again.",
    ),
    _Failure(
        "NCCL|nccl[A-Z]",
        "The GPUs could not exchange data",
        "If another process has died, start all again. Otherwise run `NCCL_DEBUG=WARN rcore "
        "doctor`. The usual causes are a small /dev/shm (in Docker: --shm-size), the wrong "
        "network interface (NCCL_SOCKET_IFNAME), and broken links between GPUs "
        "(NCCL_P2P_DISABLE=1).",
    ),
    _Failure(
        "Shared memory size limit|find output tile sizes",
        "The GPU compiler could not make a kernel",
        "Add --xla_gpu_enable_triton_gemm=false to XLA_FLAGS, which leaves products to cuBLAS.",
    ),
    _OUT_OF_MEMORY,
    _Failure(
        "CUDNN|cuDNN|DNN library",
        "cuDNN failed",
        "Set train.fused_attention=False, after which only MViT needs cuDNN. To repair it, unset "
        "LD_LIBRARY_PATH and install one of the extras `cuda` and `cuda12` in a fresh environment.",
    ),
)


def start_devices() -> None:
    """Starts JAX's backend now, so that a failure to find a device is a clear `UserError`."""
    try:
        jax.devices()
    # JAX asserts that it has a backend, which fails if it may use only a GPU and sees none.
    except (RuntimeError, AssertionError) as error:
        cause = first_line(error) if str(error) else "JAX_PLATFORMS names none that is here"
        raise UserError(
            f"JAX cannot start its devices ({cause}). Check the driver, and that no other program "
            "holds them. With JAX_PLATFORMS=cpu, it does without."
        ) from None


def explanation(error: Exception) -> str | None:
    """Returns the cause of a known device error with advice, or None for any other error."""
    failure = _known_failure(error)
    if failure is None:
        return None
    return f"{failure.cause} ({first_line(error)}). {failure.advice}"


def is_out_of_memory(error: Exception) -> bool:
    return _known_failure(error) is _OUT_OF_MEMORY


def _known_failure(error: Exception) -> _Failure | None:
    for failure in _FAILURES:
        if re.search(failure.pattern, str(error)):
            return failure
    return None


@contextlib.contextmanager
def explained(data: DataSettings) -> Iterator[None]:
    """Turns known device errors in its block into a `UserError` with advice."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        message = explanation(error)
        if message is None:
            raise
        if is_out_of_memory(error):
            message += (
                " Lower train.device_batch_size, below the clips that a pass took, or set "
                "train.remat: the batch stays the same. Or, in a new run, lower data.frames "
                f"({data.frames}) or data.resolution ({data.resolution})."
            )
        raise UserError(message) from None
