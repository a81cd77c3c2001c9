"""From a config and a vocabulary to an architecture and its pretrained weights."""

import functools
import re
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Float

from input_pipeline.errors import UserError
from input_pipeline.vocabulary import Vocabulary
from rcore_jax.config import Config, VideoTowerSettings
from rcore_jax.models.architecture import (
    Architecture,
    TableSpec,
    TextSpec,
    TransformerSpec,
    VitSpec,
)
from rcore_jax.models.recogniser import Recogniser
from rcore_jax.weights import families, files, keys, prompts
from rcore_jax.weights.files import ModelFolder
from rcore_jax.weights.keys import Tensors


def load(config: Config, vocabulary: Vocabulary) -> tuple[Architecture, Tensors]:
    """Adapters, heads and whatever else has no pretrained weights are left out."""
    model, resolution = config.model, config.data.resolution
    open_model = functools.cache(files.open_model)
    video_folder = open_model(model.video.pretrained) if model.video.pretrained else None
    native = _family(video_folder).spec(video_folder.config) if video_folder else _scratch(config)
    architecture = Architecture(
        video=configured(native, model.video, resolution),
        labels=TableSpec(verbs=len(vocabulary.verbs), objects=len(vocabulary.objects)),
        head=model.head,
    )
    weights: Tensors = {}
    if model.labels.kind == "text":
        name = model.labels.pretrained or model.video.pretrained
        if name is None or open_model(name).config.get("model_type") != "clip":
            raise UserError(
                f"{name or 'A tower trained from scratch'} has no text encoder. Set "
                "model.labels.kind=table, or model.labels.pretrained to a CLIP model."
            )
        architecture, weights = load_text(open_model(name), architecture, vocabulary)
    if video_folder:
        weights |= _load_video(video_folder, architecture, native.grid)
    return architecture, weights


def resample_positions(
    table: Float[np.ndarray, "tokens D"], grid: int
) -> Float[np.ndarray, "new_tokens D"]:
    """Bicubic with half-pixel centres, as transformers does. The class token's row is kept."""
    native = round((len(table) - 1) ** 0.5)
    along_axis = cv2.resize(np.eye(native), (native, grid), interpolation=cv2.INTER_CUBIC)
    patches = table[1:].reshape(native, native, -1)
    resampled = np.einsum("hi,wj,ijd->hwd", along_axis, along_axis, patches, optimize=True)
    return np.concatenate([table[:1], resampled.reshape(grid**2, -1)], dtype=np.float32)


def _family(folder: ModelFolder) -> families.Family:
    kind = folder.config.get("model_type")
    if kind not in families.FAMILIES:
        raise UserError(
            f"{folder.name} is a {kind!r} model. The video tower loads "
            f"{', '.join(families.FAMILIES)}."
        )
    return families.FAMILIES[kind]


def _scratch(config: Config) -> VitSpec:
    sizes = config.model.video.scratch
    transformer = TransformerSpec(
        width=sizes.width,
        layers=sizes.layers,
        heads=sizes.heads,
        mlp_width=4 * sizes.width,
        activation="gelu",
        epsilon=1e-5,
    )
    return VitSpec(transformer=transformer, resolution=config.data.resolution, patch=sizes.patch)


def configured(native: VitSpec, settings: VideoTowerSettings, resolution: int) -> VitSpec:
    layers, patch, first = native.transformer.layers, native.patch, settings.first_adapted_layer
    if resolution % patch:
        raise UserError(
            f"data.resolution is {resolution}, but must be a multiple of the tower's patch, "
            f"{patch}. Try {resolution + patch - resolution % patch}."
        )
    if first is not None and first >= layers:
        raise UserError(
            f"model.video.first_adapted_layer is {first}, but the tower's layers are "
            f"0 to {layers - 1}."
        )
    if first is None:
        first = layers // 2 if native.first_adapted_layer is None else native.first_adapted_layer
    return native.model_copy(
        update={
            "resolution": resolution,
            "frozen": settings.frozen and settings.pretrained is not None,
            "frozen_temporal_embedding": settings.frozen_temporal_embedding,
            "first_adapted_layer": first if settings.adapters else None,
            "stochastic_depth": settings.stochastic_depth,
        }
    )


def _load_video(folder: ModelFolder, architecture: Architecture, native_grid: int) -> Tensors:
    family, spec = _family(folder), architecture.video
    shapes = Recogniser(architecture).shapes()
    shapes["video.positions"] = 1 + native_grid**2, spec.transformer.width
    table = family.table(spec.transformer.layers)
    weights = keys.convert(_used(folder, family.unused), table, shapes, folder.name)
    if spec.grid != native_grid:
        weights["video.positions"] = resample_positions(weights["video.positions"], spec.grid)
    return weights


def load_text(
    folder: ModelFolder, architecture: Architecture, vocabulary: Vocabulary
) -> tuple[Architecture, Tensors]:
    config = families.clip_text_config(folder.config)
    positions, width = config["max_position_embeddings"], config["hidden_size"]
    ids = prompts.tokenize(folder.path, vocabulary.verbs + vocabulary.objects, positions)
    verb_ids, object_ids = ids[: len(vocabulary.verbs)], ids[len(vocabulary.verbs) :]
    spec = TextSpec(
        transformer=families.transformer_spec(config),
        pretrained=str(folder.path.resolve())
        if Path(folder.name).expanduser().is_dir()
        else folder.name,
        positions=positions,
        projection=config["projection_dim"],
        verb_lengths=tuple(map(len, verb_ids)),
        object_lengths=tuple(map(len, object_ids)),
    )
    architecture = architecture.model_copy(update={"labels": spec})
    shapes = Recogniser(architecture).shapes() | {
        "token_table": (config["vocab_size"], width),
        "position_table": (positions, width),
    }
    table = families.clip_text_table(spec.transformer.layers)
    weights = keys.convert(_used(folder, families.CLIP_UNUSED_BY_TEXT), table, shapes, folder.name)
    tables = weights.pop("token_table"), weights.pop("position_table")
    weights |= prompts.prompt_weights("verb", verb_ids, *tables)
    weights |= prompts.prompt_weights("object", object_ids, *tables)
    return architecture, weights


def _used(folder: ModelFolder, unused: str) -> Tensors:
    # A checkpoint with a classifier keeps the tower under the model's type, as in `vit.encoder`.
    prefix = f"{folder.config['model_type']}."
    tensors = {name.removeprefix(prefix): tensor for name, tensor in folder.tensors.items()}
    return {name: tensor for name, tensor in tensors.items() if not re.fullmatch(unused, name)}
