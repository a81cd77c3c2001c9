"""Files of weights: safetensors, PyTorch's and Flax's. Nothing in one is ever run."""

import contextlib
import importlib
import math
import pickle
import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import flax.serialization
import numpy as np
import safetensors
import safetensors.numpy
from flax import traverse_util

from input_pipeline import files
from input_pipeline.errors import UserError
from rcore_jax.weights.keys import Tensors

_STATE_KEYS = "state_dict", "module", "model"


def is_file_name(name: str) -> bool:
    """Whether a model's name is that of one file of weights, rather than of a folder."""
    return Path(name).suffix.lower() in (".bin", ".pt", ".pth", ".safetensors")


def read_weights(path: Path) -> Tensors:
    """Reads a safetensors or a PyTorch file, and strips the prefixes that wrappers add to names."""
    with reading(path):
        is_safetensors = path.suffix.lower() == ".safetensors"
        tensors = read_safetensors(path) if is_safetensors else read_torch_state(path)
    # What DistributedDataParallel and torch.compile add.
    return {re.sub(r"^(module\.|_orig_mod\.)+", "", key): value for key, value in tensors.items()}


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns the errors of reading a missing or damaged file into a `UserError` that names it."""
    try:
        yield
    except FileNotFoundError:
        raise UserError(f"{path} is missing.") from None
    except (EOFError, RuntimeError, ValueError, safetensors.SafetensorError) as error:
        raise UserError(f"{path} is damaged or incomplete: {error}") from None


def read_safetensors(path: Path, prefix: str = "") -> Tensors:
    """Reads the tensors whose names begin with `prefix`."""
    with reading(path), safetensors.safe_open(path, "numpy") as file:
        return {
            name: file.get_tensor(name) for name in file.offset_keys() if name.startswith(prefix)
        }


def map_safetensors(path: Path, prefix: str = "") -> Tensors:
    """Does as `read_safetensors` for a file of float32, but leaves the tensors in the file.

    They are read as they are used, so gigabytes need not be copied first. A change to one of the
    arrays does not reach the file.
    """
    # Opening it checks that the tensors follow one another without gaps, up to the file's end.
    with reading(path), safetensors.safe_open(path, "numpy") as file:
        parts = {name: file.get_slice(name) for name in file.offset_keys()}
        if any(part.get_dtype() != "F32" for part in parts.values()):
            raise ValueError("not all of it is float32")
        shapes = {name: part.get_shape() for name, part in parts.items()}
        content = np.asarray(np.memmap(path, np.uint8, mode="c"))
    count = sum(map(math.prod, shapes.values()))
    values = content[len(content) - 4 * count :].view("<f4")
    tensors = {}
    start = 0
    for name, shape in shapes.items():
        stop = start + math.prod(shape)
        if name.startswith(prefix):
            tensors[name] = values[start:stop].reshape(shape)
        start = stop
    return tensors


def write_safetensors(path: Path, tensors: Tensors, metadata: dict[str, str] | None = None) -> None:
    """Writes the tensors so that the file appears whole or not at all."""
    # safetensors writes an array's memory as it lies, which is wrong for a transposed view.
    in_order = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
    with files.atomic(path) as scratch:
        # `save` would copy the tensors twice. `save_file` makes a file that only its owner reads.
        scratch.touch()
        usual_mode = scratch.stat().st_mode
        try:
            safetensors.numpy.save_file(in_order, scratch, metadata)
        except safetensors.SafetensorError as error:
            raise OSError(None, str(error)) from None
        scratch.chmod(usual_mode)


def import_torch(purpose: str) -> ModuleType:
    """Imports PyTorch, which is optional. If it is missing, the error names this `purpose`."""
    try:
        return importlib.import_module("torch")
    except ImportError:
        raise UserError(f"{purpose} needs PyTorch: pip install torch") from None


def read_torch_state(path: Path) -> Tensors:
    """Reads a PyTorch state dict as float32, bare or under a usual key, and runs no code."""
    torch = import_torch(f"Reading {path}")
    # Training scripts save their best metric beside the weights, often as a NumPy number.
    # Its pickle calls this function, which NumPy 1 kept under another name.
    scalar = np.float64(0).__reduce__()[0]
    numbers = [scalar, (scalar, "numpy.core.multiarray.scalar"), np.dtype]
    numbers += [type(np.dtype(kind)) for kind in (np.float32, np.float64, np.int64)]
    try:
        with torch.serialization.safe_globals(numbers):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, IndexError, KeyError):
        raise UserError(
            f"{path} is not a PyTorch file of plain tensors, and loading anything else could run "
            "code. Save the tensors alone, or as safetensors."
        ) from None
    state = content
    if isinstance(content, dict):
        state = next((content[key] for key in _STATE_KEYS if key in content), content)
    if not isinstance(state, dict) or not all(map(torch.is_tensor, state.values())):
        raise UserError(f"{path} holds no state dict, alone or under {', '.join(_STATE_KEYS)}.")
    return {name: tensor.detach().float().numpy() for name, tensor in state.items()}


def read_flax(path: Path) -> Tensors:
    """Reads a Flax checkpoint of transformers, and gives it PyTorch's names and layouts."""
    tree = flax.serialization.msgpack_restore(path.read_bytes())
    tensors = {}
    for (*parents, leaf), value in traverse_util.flatten_dict(tree).items():
        array = np.asarray(value)
        if leaf == "kernel":
            array = array.transpose((3, 2, 0, 1) if array.ndim == 4 else (1, 0))
        name = "weight" if leaf in ("kernel", "scale", "embedding") else leaf
        tensors[".".join([*parents, name])] = array
    return tensors
