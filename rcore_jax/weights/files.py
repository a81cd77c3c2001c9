"""Model folders and single weight files, on disk or on the Hugging Face Hub."""

import contextlib
import dataclasses
import functools
import importlib
import pickle
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import flax.serialization
import huggingface_hub
import numpy as np
import safetensors
import safetensors.numpy
from flax import traverse_util

from input_pipeline import files
from input_pipeline.errors import UserError
from rcore_jax.weights.keys import Tensors

_STATE_KEYS = "state_dict", "module", "model"


@dataclasses.dataclass(frozen=True)
class ModelFolder:
    name: str
    path: Path
    weights_file: str

    @functools.cached_property
    def config(self) -> dict[str, Any]:
        return files.read_json(self.path / "config.json")

    @functools.cached_property
    def tensors(self) -> Tensors:
        """Under PyTorch's names and in its layouts, whichever format holds them."""
        index = f"{self.weights_file}.index.json"
        shards = {self.weights_file}
        if not (self.path / self.weights_file).exists():
            shards = set(files.read_json(self.path / index)["weight_map"].values())
        tensors = {}
        for file in sorted(shards):
            with reading(self.path / file):
                tensors.update(_READERS[self.weights_file](self.path / file))
        return tensors

    @property
    def tower_tensors(self) -> Tensors:
        """A checkpoint with a task head keeps the tower under the model's type: `vit.encoder`."""
        prefix = f"{self.config['model_type'].removeprefix('xlm-')}."
        return {name.removeprefix(prefix): tensor for name, tensor in self.tensors.items()}


class Sources:
    """Opens each model once, since one may hold both towers."""

    def __init__(self) -> None:
        self.folder = functools.cache(open_model)
        self.file = functools.cache(read_file)


def is_file_name(name: str) -> bool:
    return Path(name).suffix.lower() in (".bin", ".pt", ".pth", ".safetensors")


def read_file(name: str) -> Tensors:
    """A path, or `OWNER/REPOSITORY/FILE` on the Hub."""
    path, on_hub = Path(name).expanduser(), re.fullmatch(r"(\w[\w.-]*/[\w.-]+)/(.+)", name)
    if not is_file_name(name):
        raise UserError(f"{name} is not a file of weights: give a .pt, .pth, .bin or .safetensors.")
    if on_hub and not Path(path.parts[0]).exists():
        with _downloading(name):
            path = Path(huggingface_hub.hf_hub_download(on_hub[1], on_hub[2]))
    return read_weights(path)


def read_weights(path: Path) -> Tensors:
    with reading(path):
        is_safetensors = path.suffix.lower() == ".safetensors"
        tensors = read_safetensors(path) if is_safetensors else read_torch_state(path)
    # What DistributedDataParallel and torch.compile add.
    return {re.sub(r"^(module\.|_orig_mod\.)+", "", key): value for key, value in tensors.items()}


def tokenizer_folder(name: str) -> Path:
    local = Path(name).expanduser()
    return local if local.is_dir() else download(name)


def open_model(name: str) -> ModelFolder:
    """A folder, or a Hub name, of which only the first format that it has is downloaded."""
    local = Path(name).expanduser()
    for file in _READERS:
        path = local if local.is_dir() else download(name, file.replace(".", "*.") + "*")
        if (path / file).exists() or (path / f"{file}.index.json").exists():
            return ModelFolder(name, path, file)
    raise UserError(f"{name} has no weights: none of {', '.join(_READERS)}.")


def download(name: str, *patterns: str) -> Path:
    """A Hub model's configs and tokenizer, and its files that match these patterns."""
    if not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name):
        raise UserError(f"There is no model folder at {name}.")
    wanted = ["*config.json", "tokenizer.json", "vocab.json", "merges.txt", "vocab.txt", *patterns]
    with _downloading(name):
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=wanted))


@contextlib.contextmanager
def _downloading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise UserError(
            f"{name} is not on this disk, and could not be downloaded from the Hugging Face Hub "
            f"({str(error).strip().splitlines()[0]}). Check the name, or download the model "
            "elsewhere and give its path instead."
        ) from None


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise UserError(f"{path} is missing.") from None
    except (EOFError, RuntimeError, ValueError, safetensors.SafetensorError) as error:
        raise UserError(f"{path} is damaged or incomplete: {error}") from None


def read_safetensors(path: Path) -> Tensors:
    with reading(path):
        return safetensors.numpy.load_file(path)


def write_safetensors(path: Path, tensors: Tensors, metadata: dict[str, str] | None = None) -> None:
    # safetensors writes an array's memory as it lies, which is wrong for a transposed view.
    in_order = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
    with files.atomic(path) as scratch:
        scratch.write_bytes(safetensors.numpy.save(in_order, metadata))


def import_torch(purpose: str) -> ModuleType:
    try:
        return importlib.import_module("torch")
    except ImportError:
        raise UserError(f"{purpose} needs PyTorch: pip install torch") from None


def read_torch_state(path: Path) -> Tensors:
    """A state dict, bare or under a usual key. Nothing in the file is ever run."""
    torch = import_torch(f"Reading {path}")
    # Training scripts save their best metric beside the weights, often as a NumPy number.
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


def _read_flax(path: Path) -> Tensors:
    tree = flax.serialization.msgpack_restore(path.read_bytes())
    tensors = {}
    for (*parents, leaf), value in traverse_util.flatten_dict(tree).items():
        array = np.asarray(value)
        if leaf == "kernel":
            array = array.transpose((3, 2, 0, 1) if array.ndim == 4 else (1, 0))
        name = "weight" if leaf in ("kernel", "scale", "embedding") else leaf
        tensors[".".join([*parents, name])] = array
    return tensors


# In order of preference. OpenAI's CLIP has no safetensors, and its Flax file needs no PyTorch.
_READERS: dict[str, Callable[[Path], Tensors]] = {
    "model.safetensors": safetensors.numpy.load_file,
    "flax_model.msgpack": _read_flax,
    "pytorch_model.bin": read_torch_state,
}
