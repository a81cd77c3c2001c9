"""What to tell someone whose device fails."""

import contextlib
import re
from collections.abc import Iterator

import jax

from input_pipeline.errors import UserError, first_line
from rcore_jax.config import Config

_OUT_OF_MEMORY = "RESOURCE_EXHAUSTED|Out of memory"
# The first that matches applies: NCCL, for one, may fail for lack of memory that JAX has taken.
_ADVICE = {
    "Gloo": (
        "Lost contact with another process",
        "The checkpoints are intact: start all processes again.",
    ),
    "NCCL|nccl[A-Z]": (
        "The GPUs could not exchange data",
        "If another process has died, start all again. Otherwise run `NCCL_DEBUG=WARN rcore "
        "doctor`. The usual causes are a small /dev/shm (in Docker: --shm-size), the wrong "
        "network interface (NCCL_SOCKET_IFNAME), and broken links between GPUs "
        "(NCCL_P2P_DISABLE=1).",
    ),
    _OUT_OF_MEMORY: ("The device ran out of memory", "Another program may be using it."),
    "CUDNN|cuDNN|DNN library": (
        "cuDNN failed",
        "Set train.fused_attention=False, after which only MViT needs cuDNN. To repair it, unset "
        "LD_LIBRARY_PATH and install one of the extras `cuda` and `cuda12` in a fresh environment.",
    ),
}


def explanation(error: Exception) -> str | None:
    for pattern, (cause, advice) in _ADVICE.items():
        if re.search(pattern, str(error)):
            return f"{cause} ({first_line(error)}). {advice}"
    return None


def is_out_of_memory(error: Exception) -> bool:
    return bool(re.search(_OUT_OF_MEMORY, str(error)))


@contextlib.contextmanager
def explained(config: Config) -> Iterator[None]:
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if not (message := explanation(error)):
            raise
        if is_out_of_memory(error):
            message += (
                f" Lower train.device_batch_size (now {config.train.device_batch_size}), or set "
                "train.remat: the batch stays the same. Or, in a new run, lower data.frames "
                f"({config.data.frames}) or data.resolution ({config.data.resolution})."
            )
        raise UserError(message) from None
