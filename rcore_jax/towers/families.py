"""What towers ask of a pretrained family, and the registry that `rcore_jax.pretrained` fills."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from input_pipeline import files
from input_pipeline.errors import UserError
from input_pipeline.registry import Registry
from rcore_jax.towers.patch_spec import PatchSpec
from rcore_jax.towers.video import Published
from rcore_jax.weights import keys
from rcore_jax.weights.hub import Pretrained
from rcore_jax.weights.keys import Key, Tensors


@dataclasses.dataclass(frozen=True)
class ImageModel:
    """How to load one family's image tower.

    Attributes:
        spec: Its sizes.
        table: How our weights are made from its tensors.
        unused: A regular expression for the tensors to leave out. Any other spare one is an error.
        reads_preprocessor: Whether a preprocessor_config.json overrides the pixel statistics.
    """

    spec: PatchSpec
    table: list[Key]
    unused: str
    reads_preprocessor: bool = True


class TextWeights(NamedTuple):
    """A text encoder's tensors under their own names, and apart from them its two embeddings."""

    tensors: Tensors
    token_table: Float[np.ndarray, "tokens D"]
    position_table: Float[np.ndarray, "positions D"]


@dataclasses.dataclass(frozen=True)
class TextModel:
    """How to load one family's text encoder.

    Attributes:
        spec: Its sizes, as a `TextSpec` that has no prompts yet.
        table: How our weights are made from its tensors.
        read: Reads its weights, which may take a download.
        tokenize: Returns token ids, given texts and any tokenizer folder that the user named.
        padding: The token that fills up a short prompt.
    """

    spec: Any
    table: list[Key]
    read: Callable[[], TextWeights]
    tokenize: Callable[[Sequence[str], Path | None], list[list[int]]]
    padding: int = 0


@dataclasses.dataclass(frozen=True)
class Family:
    """The readers of one family's image and text models, for the `model_types` in config.json.

    A family with no types comes as single files, and its `text` gives None for another's file.
    """

    model_types: tuple[str, ...]
    image: Callable[[Mapping[str, Any]], ImageModel] | None = None
    text: Callable[[Pretrained], TextModel | None] | None = None


FAMILIES = Registry[Family]("pretrained family", "rcore_jax.pretrained")


def image_model(model: Pretrained) -> Published[Any]:
    """Returns an image tower's spec and lazy weights. An unsupported one fails before any fetch."""
    readers: dict[str, Callable[[Mapping[str, Any]], ImageModel]] = {}
    for family in FAMILIES.built_in().values():
        if family.image:
            readers |= dict.fromkeys(family.model_types, family.image)
    kind = model.config.get("model_type")
    if kind not in readers:
        found = "a single file" if model.is_file else f"a {kind!r} model"
        raise UserError(f"{model.name} is {found}. The vit tower loads {', '.join(readers)}.")
    image = readers[kind](model.config)
    # As in the published convolution, pixels that fill no patch are left out.
    changes: dict[str, object] = {"resolution": image.spec.grid * image.spec.patch}
    if image.reads_preprocessor:
        preprocessor = model.optional("preprocessor_config.json")
        if preprocessor:
            changes |= _pixel_statistics(files.read_json(preprocessor))
    spec = type(image.spec)(**vars(image.spec) | changes)

    def weights() -> Tensors:
        tensors = keys.other_than(model.tensors, image.unused)
        return keys.convert(tensors, image.table, spec.shapes(), model.name)

    return Published(spec, weights)


def _pixel_statistics(preprocessor: Mapping[str, Any]) -> dict[str, list[float]]:
    """Returns the spec's `pixel_mean` and `pixel_std`, where a preprocessor's config has them."""
    if not preprocessor.get("do_normalize", True):
        preprocessor = {"image_mean": 0, "image_std": 1}
    statistics = {}
    for name in "mean", "std":
        value = preprocessor.get(f"image_{name}")
        if value is not None:
            # One number stands for all three colours.
            statistics[f"pixel_{name}"] = np.resize(value, 3).tolist()
    return statistics


def text_model(model: Pretrained) -> TextModel | None:
    """Returns how to load the model's text encoder, or None if no family knows of one in it."""
    kind = model.config.get("model_type")
    for family in FAMILIES.built_in().values():
        # A single file has no type, and is offered to each family that has none either.
        fits = kind in family.model_types if family.model_types else kind is None
        if fits and family.text:
            text = family.text(model)
            if text is not None:
                return text
    return None


def with_text() -> list[str]:
    """Returns the names of the families that have a text encoder."""
    return [name for name, family in FAMILIES.built_in().items() if family.text]


def take(tensors: Tensors, key: str, source: str) -> np.ndarray:
    """Removes a tensor from `tensors` and returns it as float32. An error names `source`."""
    if key not in tensors:
        raise UserError(f"{source} has no tensor {key}.")
    return tensors.pop(key).astype(np.float32)
