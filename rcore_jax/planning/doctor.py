"""Small computations on this machine's devices, each held against an answer from elsewhere."""

import contextlib
import dataclasses
import functools
import importlib.metadata
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import PyTree

from input_pipeline import files
from input_pipeline.errors import UserError, first_line
from input_pipeline.loading import loader
from rcore_jax.core.config import Config, TrainSettings
from rcore_jax.devices import Devices, device_errors
from rcore_jax.experiments.config_files import load_config
from rcore_jax.layers import attention, fused_attention
from rcore_jax.losses import Pairs
from rcore_jax.planning import noise, outline
from rcore_jax.runs import writing
from rcore_jax.runs.checkpoints import Checkpoints
from rcore_jax.runs.folder import RunFolder
from rcore_jax.runs.progress import Progress
from rcore_jax.runs.state import TrainState
from rcore_jax.training import compiling, hosts
from rcore_jax.training.step import Constants

# Relative errors. TF32 or one-pass bfloat16 products in place of float32 would exceed the first.
_FLOAT32, _BFLOAT16 = 1e-4, 3e-2
_SMALL_STEP = {
    "data.frames": 4,
    "model.video.scratch.layers": 1,
    "model.video.adapters": True,
    "train.batch_size": 4,
    "train.precision": "float32",
}
_PROPER_DRIVER = "Check the driver, and install rcore-jax again in a fresh environment."

State = Literal["ok", "skipped", "note", "FAILED"]


@dataclasses.dataclass(frozen=True)
class Finding:
    """The outcome of one check, and a sentence that explains it."""

    state: State
    text: str


def findings(workdir: Path | None = None) -> Iterator[tuple[str, Finding]]:
    """Runs every check on every process. Yields its name, and the first failure or finding."""
    device_errors.start_devices()
    checks = dict(_CHECKS)
    if workdir:
        checks["run folder"] = functools.partial(run_folder, workdir)
    for name, check in checks.items():
        yield name, _of_all_processes(_attempt(check))


def _of_all_processes(own: Finding) -> Finding:
    """Returns the first failure among all processes' findings, or else process 0's finding."""
    found = [Finding(**fields) for fields in hosts.together(lambda: dataclasses.asdict(own))]
    for process, finding in enumerate(found):
        if finding.state == "FAILED":
            where = f"Process {process}: " if process else ""
            return Finding("FAILED", where + finding.text)
    return found[0]


def installation() -> Finding:
    """Checks that JAX uses the accelerator that is here, with one version of cuDNN."""
    installed = {d.name.lower().replace("_", "-") for d in importlib.metadata.distributions()}
    if {"nvidia-cudnn-cu12", "nvidia-cudnn-cu13"} <= installed:
        return Finding(
            "FAILED",
            "cuDNN is installed for both CUDA 12 and 13, and one has overwritten the other. In a "
            "fresh environment, install the `cuda` extra, or PyTorch's CPU build and `cuda12`.",
        )
    about = f"JAX {jax.__version__} on {Devices.all().describe()}."
    if jax.default_backend() != "cpu":
        return Finding("ok", about)
    if shutil.which("nvidia-smi"):
        return Finding(
            "FAILED",
            f"{about} NVIDIA's driver is here, but JAX uses no GPU. Install the `cuda` extra (for "
            "a driver before 580, `cuda12`), and unset JAX_PLATFORMS and CUDA_VISIBLE_DEVICES.",
        )
    return Finding("note", f"{about} An accelerator needs the `cuda` or the `tpu` extra.")


def training_step() -> Finding:
    """Checks a small training step's gradients on the first device against the CPU's."""
    config = load_config("demo", _SMALL_STEP)
    own = jax.local_devices()[0]
    ours = _one_step(config, own)
    if not np.isfinite(ours).all():
        return Finding("FAILED", f"A small step's gradients are not finite. {_PROPER_DRIVER}")
    try:
        cpu = jax.local_devices(backend="cpu")[-1]
    except RuntimeError:
        return Finding(
            "note", "A small step runs. To compare it with the CPU's, add `,cpu` to JAX_PLATFORMS."
        )
    if own == cpu:
        return Finding("ok", "A small step runs. There is no other device to compare it with.")
    subject = "In float32, a small step's gradients differ from the CPU's"
    advice = f"Unset NVIDIA_TF32_OVERRIDE and XLA_FLAGS. {_PROPER_DRIVER}"
    return _compare(ours, _one_step(config, cpu), _FLOAT32, subject, advice)


def fused() -> Finding:
    """Checks cuDNN's fused attention, forward and backward, against plain attention."""
    compute = Devices.first().compute(TrainSettings())
    if not compute.cudnn_attention:
        return Finding("skipped", "It is for NVIDIA's GPUs, from Ampere on.")
    tokens, width = 197, 64
    if error := fused_attention.refusal(tokens, width, compute):
        return Finding(
            "note",
            f"cuDNN refuses it ({first_line(error)}). Training will fall back on slower attention. "
            "Unset LD_LIBRARY_PATH, which may name another cuDNN, and upgrade JAX.",
        )
    padded = tokens + fused_attention.padding(tokens)
    heads = np.random.default_rng(0).standard_normal((3, 2, padded, 4, width), np.float32)
    ours = functools.partial(fused_attention.attend, tokens=tokens, compute=compute)
    plain = functools.partial(attention.over_tokens, mask=np.arange(padded) < tokens)
    return _compare(
        _forward_and_backward(ours, *jnp.asarray(heads, compute.dtype)),
        _forward_and_backward(plain, *heads),
        _BFLOAT16,
        "Its results and gradients differ from plain attention's",
        "Set train.fused_attention=False.",
    )


def convolution() -> Finding:
    """Checks a 3D convolution against NumPy. Only MViT has any, and on a GPU they are cuDNN's."""
    rng = np.random.default_rng(0)
    volume, kernel = (rng.standard_normal((n, 8, 3, 3, 3), np.float32) for n in (2, 4))
    return _compare(
        jax.lax.conv(jnp.asarray(volume), jnp.asarray(kernel), (1, 1, 1), "VALID", "highest"),
        np.einsum("bcthw,octhw->bo", volume, kernel),
        _FLOAT32,
        "A 3D convolution, as MViT has, differs from NumPy's",
        _PROPER_DRIVER,
    )


def collectives() -> Finding:
    """Checks that a sum and a gather across all devices give what NumPy does."""
    devices = Devices.all()
    if devices.count == 1:
        return Finding("skipped", "There is one device.")
    rows = np.random.default_rng(0).standard_normal((devices.count, 2**16), np.float32)
    exchange = jax.jit(lambda x: (x.sum(axis=0), x), out_shardings=devices.replicated)
    sharded = devices.shard(rows[devices.own_rows(devices.count)])
    return _compare(
        jax.device_get(exchange(sharded)),
        (rows.sum(axis=0), rows),
        _FLOAT32,
        f"A sum and a gather over {devices.count} devices differ from NumPy's",
        "On GPUs, try NCCL_P2P_DISABLE=1: with IOMMU on, direct copies can lose data.",
    )


def host() -> Finding:
    """Checks that this host's shared memory has room for the loader of the paper's experiment."""
    config = load_config("sthcom")
    free = loader.free_shared_memory()
    workers = config.data.worker_count
    clips = config.train.batch_size // jax.process_count()
    here = hosts.processes_here()
    needed = here * loader.shared_memory(config.data, clips, workers)
    about = (
        f"Sth-com's {here * workers} loader worker(s) would take {needed / 1e9:.1f} GB of /dev/shm"
    )
    if needed <= free:
        return Finding("ok", f"{about}, and there is room.")
    return Finding(
        "note",
        f"{about}, which has {free / 1e9:.1f} GB free, so fewer would run. Enlarge it (in Docker: "
        "--shm-size).",
    )


def run_folder(workdir: Path) -> Finding:
    """Does in a scratch folder what a run does: it locks, replaces files, and saves twice."""
    weights = {"weight": np.arange(4, dtype=np.float32)}
    try:
        workdir.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(".doctor", ".", workdir) as scratch:
            run = RunFolder(Path(scratch))
            with (
                writing.locked(run),
                contextlib.closing(Checkpoints(run.checkpoints)) as checkpoints,
            ):
                for step in 1, 2:
                    with files.staged(run.path) as stage:
                        files.write_json(stage / "metrics.json", step)
                    checkpoints.save(TrainState.initial(weights), Progress(step=step))
                checkpoints.wait()
                found = checkpoints.state().trainable
    except (OSError, UserError) as error:
        return Finding("FAILED", f"A run cannot be kept in {workdir}: {first_line(error)}")
    if np.array_equal(found["weight"], weights["weight"]):
        return Finding("ok", f"{workdir} takes a run's locks, files and checkpoints.")
    return Finding("FAILED", f"A checkpoint in {workdir} reads back wrongly. Choose another.")


_CHECKS = {
    "installation": installation,
    "training step": training_step,
    "fused attention": fused,
    "convolution": convolution,
    "collectives": collectives,
    "host": host,
}


def _attempt(check: Callable[[], Finding]) -> Finding:
    """Runs a check, and turns an error of the device into a failure with advice."""
    try:
        return check()
    except (RuntimeError, SystemError, ValueError) as error:
        advice = device_errors.explanation(error) or f"{first_line(error)} {_PROPER_DRIVER}"
        return Finding("FAILED", advice)


def _compare(ours: PyTree, expected: PyTree, limit: float, subject: str, advice: str) -> Finding:
    """Passes if the relative error of `ours` is within `limit`. `subject` begins the sentence."""
    found = _as_vector(ours)
    right = _as_vector(expected)
    error = np.linalg.norm(found - right) / np.linalg.norm(right)
    if error <= limit:
        return Finding("ok", f"{subject} by {error:.1g}.")
    return Finding("FAILED", f"{subject} by {error:.1g}, where {limit:g} is allowed. {advice}")


def _as_vector(arrays: PyTree) -> np.ndarray:
    return np.concatenate([np.asarray(x, np.float64).ravel() for x in jax.tree.leaves(arrays)])


def _one_step(config: Config, device: jax.Device) -> np.ndarray:
    """Runs one step, and returns Adam's first moments, which are a tenth of the gradients."""
    devices = Devices.of([device])
    step = compiling.step_for(config, outline.architecture(config), devices, per_epoch=1)
    trainable, frozen = step.model.partition(noise.weights(step.model))
    constants = Constants(frozen, Pairs.of(outline.vocabulary()), np.int32(0))  # type: ignore[arg-type]
    batch = noise.batch(config, config.train.batch_size)
    arguments = devices.replicate((TrainState.initial(trainable), constants, batch))
    state, _ = step.jitted()(*arguments)
    return np.concatenate([np.ravel(x) for x in jax.device_get(state.first_moments).values()])


def _forward_and_backward(attend: attention.Attend, *heads: ArrayLike) -> PyTree:
    """Returns the attention of queries, keys and values, and a gradient with respect to each."""

    @jax.jit
    def run(*heads: jax.Array) -> PyTree:
        attended, backward = jax.vjp(attend, *heads)
        return attended, backward(heads[0])

    with jax.default_matmul_precision("highest"):
        return run(*heads)
