"""Pretrained models, on disk or on the Hugging Face Hub. Weights are fetched only when read."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub.errors import GatedRepoError

from input_pipeline.errors import UserError, first_line
from input_pipeline.files import read_json
from rcore_jax.weights import files
from rcore_jax.weights.keys import Tensors

# In order of preference. OpenAI's CLIP has no safetensors, and its Flax file needs no PyTorch.
_READERS: dict[str, Callable[[Path], Tensors]] = {
    "model.safetensors": files.read_safetensors,
    "flax_model.msgpack": files.read_flax,
    "pytorch_model.bin": files.read_torch_state,
}
_SMALL_FILES = ["*config.json", "tokenizer.json", "vocab.json", "merges.txt", "vocab.txt"]


@dataclasses.dataclass(frozen=True)
class Pretrained:
    """`name` is a folder or a Hub name, or else one file: a path, or `OWNER/REPOSITORY/FILE`."""

    name: str
    offline: bool = False

    @property
    def is_file(self) -> bool:
        return files.is_file_name(self.name)

    @property
    def lasting_name(self) -> str:
        """The same from any working directory."""
        return str(self._local.resolve()) if self._local.exists() else self.name

    @functools.cached_property
    def folder(self) -> Path:
        """With the configs and the tokenizer."""
        return self._with_files(_SMALL_FILES)

    @functools.cached_property
    def config(self) -> dict[str, Any]:
        return {} if self.is_file else read_json(self.folder / "config.json")

    @functools.cached_property
    def tensors(self) -> Tensors:
        """Under PyTorch's names and in its layouts, whichever format holds them."""
        if self.is_file:
            return files.read_weights(self._file())
        # A checkpoint with a task head keeps the tower under the model's type: `vit.encoder`.
        prefix = f"{self.config.get('model_type', '').removeprefix('xlm-')}."
        return {name.removeprefix(prefix): tensor for name, tensor in self._read_folder().items()}

    @property
    def file_tensors(self) -> Tensors:
        """For a model that is published as one file."""
        if not self.is_file:
            raise UserError(
                f"{self.name} is not a file of weights: give a .pt, .pth, .bin or .safetensors."
            )
        return self.tensors

    @property
    def _local(self) -> Path:
        return Path(self.name).expanduser()

    def _file(self) -> Path:
        on_hub = re.fullmatch(r"(\w[\w.-]*/[\w.-]+)/(.+)", self.name)
        if not on_hub or Path(self._local.parts[0]).exists():
            return self._local
        return self._fetch(huggingface_hub.hf_hub_download, on_hub[1], on_hub[2])

    def _read_folder(self) -> Tensors:
        """Only the first format that it has is downloaded."""
        failure = UserError(f"{self.name} has no weights: none of {', '.join(_READERS)}.")
        for file, read in _READERS.items():
            try:
                folder = self._with_files([file.replace(".", "*.") + "*"])
            except _NotDownloaded as error:
                # Offline, a later format may be the one in the cache.
                failure = error
                continue
            if (folder / file).exists():
                shards = {file}
            elif (index := folder / f"{file}.index.json").exists():
                shards = set(read_json(index)["weight_map"].values())
            else:
                continue
            tensors = {}
            for shard in sorted(shards):
                with files.reading(folder / shard):
                    tensors.update(read(folder / shard))
            return tensors
        raise failure

    def _with_files(self, patterns: list[str]) -> Path:
        if self._local.is_dir():
            return self._local
        if not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", self.name):
            raise UserError(f"There is no model folder at {self.name}.")
        return self._fetch(huggingface_hub.snapshot_download, self.name, allow_patterns=patterns)

    def _fetch(self, download: Callable[..., Any], *names: str, **options: Any) -> Path:
        with _downloading(self.name, self.offline):
            return Path(download(*names, local_files_only=self.offline, **options))


Open = Callable[[str], Pretrained]


def opener() -> Open:
    """Opens each model once, since one may hold both towers."""
    return functools.cache(Pretrained)


class _NotDownloaded(UserError):
    pass


@contextlib.contextmanager
def _downloading(name: str, offline: bool) -> Iterator[None]:
    try:
        yield
    except GatedRepoError:
        raise UserError(
            f"{name} is gated. Accept its terms on its page at huggingface.co, log in with "
            "`hf auth login`, and run this again."
        ) from None
    # A broken connection raises whatever the Hub's HTTP or Xet client of the day does.
    except Exception as error:
        if offline:
            raise _NotDownloaded(
                f"{name} is not on this disk, and this command downloads nothing. Fetch it with "
                "`hf download`, or give the path of its folder."
            ) from None
        kind = _NotDownloaded if isinstance(error, FileNotFoundError) else UserError
        raise kind(
            f"{name} is not on this disk, and could not be downloaded from the Hugging Face Hub "
            f"({first_line(error)}). Check the name and run this again, or download the model "
            "elsewhere and give its path instead."
        ) from None
