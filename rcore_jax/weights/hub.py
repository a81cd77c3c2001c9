"""Pretrained models, on disk or on the Hugging Face Hub. Weights are fetched only when read."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub.errors import EntryNotFoundError, GatedRepoError

from input_pipeline.cache.fingerprints import state_of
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
# The commit of each Hub name's first file, from which this process takes all its other files.
_commits: dict[str, str] = {}


@dataclasses.dataclass(frozen=True)
class Pretrained:
    """`name` is a folder or a Hub name, or else one file: a path, or `OWNER/REPOSITORY/FILE`.

    On the Hub it may end in `@COMMIT`. With `offline`, only files on this disk are used.
    """

    name: str
    offline: bool = False

    @property
    def is_file(self) -> bool:
        """Whether it is a single file of weights, with no config beside it."""
        return files.is_file_name(self._plain_name)

    @property
    def lasting_name(self) -> str:
        """A name for the same files at any time and place: absolute, or with the commit in use."""
        if self._local.exists():
            return str(self._local.resolve())
        return f"{self._plain_name}@{self._commit}" if self._commit else self.name

    @property
    def version(self) -> str:
        """Text that changes whenever its files do. A model on the Hub is pinned by its commit."""
        if self._local.exists():
            return f"{self.lasting_name} {state_of(self._local)}"
        if self._commit is None:
            # Fetching a first file pins it.
            _ = self.weights_file if self.is_file else self.config
        return self.lasting_name

    @functools.cached_property
    def folder(self) -> Path:
        """The folder with its tokenizer, which is fetched if need be."""
        vocabulary = self._first("tokenizer.json", "vocab.json", "vocab.txt")
        if vocabulary is None:
            return self._local
        self.optional("config.json")
        self.optional("tokenizer_config.json")
        if vocabulary.name == "vocab.json":
            self.optional("merges.txt")
        return vocabulary.parent

    @functools.cached_property
    def config(self) -> dict[str, Any]:
        """Its config.json, which is fetched if need be. A single file has an empty one."""
        return {} if self.is_file else read_json(self._required("config.json"))

    @functools.cached_property
    def tensors(self) -> Tensors:
        """Its weights, with PyTorch's names and layouts, whichever format holds them."""
        if self.is_file:
            return files.read_weights(self.weights_file)
        # A checkpoint with a task head keeps the tower under the model's type: `vit.encoder`.
        prefix = f"{self.config.get('model_type', '').removeprefix('xlm-')}."
        return {name.removeprefix(prefix): tensor for name, tensor in self._read_folder().items()}

    @property
    def weights_file(self) -> Path:
        """The file of its weights, or their index. Only the first format that it has is fetched."""
        if self.is_file:
            return self._file()
        choices = []
        for file in _READERS:
            choices += [file, f"{file}.index.json"]
        found = self._first(*choices)
        if found is None:
            raise UserError(f"{self.name} has no weights: none of {', '.join(_READERS)}.")
        return found

    @property
    def file_tensors(self) -> Tensors:
        """Its weights, for a kind of model that is published as one file. It refuses a folder."""
        if not self.is_file:
            raise UserError(
                f"{self.name} is not a file of weights: give a .pt, .pth, .bin or .safetensors."
            )
        return self.tensors

    def optional(self, file: str) -> Path | None:
        """The path of one of its files, fetched if need be. None if it is not to be had."""
        with contextlib.suppress(_Unavailable):
            return self._first(file)
        return None

    @property
    def _local(self) -> Path:
        return Path(self.name).expanduser()

    @property
    def _plain_name(self) -> str:
        """Its name without any `@COMMIT`."""
        return re.sub(r"@[0-9a-f]{40}$", "", self.name)

    @property
    def _commit(self) -> str | None:
        """The commit that its name gives, or else that of its first fetched file, if any."""
        if self.name != self._plain_name:
            return self.name.removeprefix(f"{self._plain_name}@")
        return _commits.get(self.name)

    def _file(self) -> Path:
        """Returns the path of a single file, and fetches one that is `OWNER/REPOSITORY/FILE`."""
        on_hub = re.fullmatch(r"(\w[\w.-]*/[\w.-]+)/(.+)", self._plain_name)
        # If a local folder has the owner's name, the whole is a path.
        if not on_hub or Path(self._local.parts[0]).exists():
            return self._local
        repository, file = on_hub.groups()
        return self._download(repository, file)

    def _read_folder(self) -> Tensors:
        """Reads its weights from one file, or from all the shards that an index lists."""
        found = self.weights_file
        file = found.name.removesuffix(".index.json")
        shards = {file}
        if found.name != file:
            shards = set(read_json(found)["weight_map"].values())
        tensors = Tensors()
        for shard in sorted(shards):
            path = self._required(shard)
            with files.reading(path):
                tensors |= _READERS[file](path)
        return tensors

    def _required(self, file: str) -> Path:
        """Returns one file's path, even if a local folder lacks it: reading it then says so."""
        return self._first(file) or self._local / file

    def _first(self, *choices: str) -> Path | None:
        """Returns the path of the first of these files that it has, fetched if need be.

        If it has none, that is None for a local folder, and an error for a model on the Hub.
        """
        if self._local.is_dir():
            paths = [self._local / file for file in choices]
            return next((path for path in paths if path.exists()), None)
        if not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", self._plain_name):
            raise UserError(f"There is no model folder at {self.name}.")
        failures = []
        for file in choices:
            try:
                return self._download(self._plain_name, file)
            except _Unavailable as error:
                failures.append(error)
        raise failures[0]

    def _download(self, repository: str, file: str) -> Path:
        """Returns a file's path in the Hub's cache, and pins this model to that file's commit."""
        commit = self._commit
        try:
            # What the cache knows of a commit, even that it lacks a file, needs no request. Even
            # with `local_files_only`, `hf_hub_download` may make one.
            path = huggingface_hub.try_to_load_from_cache(repository, file, revision=commit)
            if not self.offline and not (commit and path):
                path = huggingface_hub.hf_hub_download(repository, file, revision=commit)
            if not isinstance(path, str):
                raise EntryNotFoundError(f"It has no {file}")
        except GatedRepoError:
            raise UserError(
                f"{self.name} is gated. Accept its terms on its page at huggingface.co, log in "
                "with `hf auth login`, and run this again."
            ) from None
        # A broken connection raises whatever the Hub's HTTP or Xet client of the day does.
        except Exception as error:
            kind = _Unavailable if isinstance(error, EntryNotFoundError) else UserError
            if self.offline:
                raise kind(
                    f"{self.name} is not on this disk, and this command downloads nothing. Fetch "
                    "it with `hf download`, or give the path of its folder."
                ) from None
            raise kind(
                f"{file} of {self.name} is not on this disk, and could not be downloaded from the "
                f"Hugging Face Hub ({first_line(error.__cause__ or error)}). Check the name and "
                "run this again, or download the model elsewhere and give its path instead."
            ) from None
        # The Hub's cache keeps a file at snapshots/COMMIT/FILE.
        _commits[self.name] = Path(path).parents[file.count("/")].name
        return Path(path)


Open = Callable[[str], Pretrained]


def opener() -> Open:
    """Returns a function that opens each named model only once, since one may hold both towers."""
    return functools.cache(Pretrained)


class _Unavailable(UserError):
    """The Hub lacks a file, or cannot be reached. A mirror's 404 raises the same as the latter."""
