"""The text encoders that the label tower loads: CLIP's, MobileCLIP's, and BERTs."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from input_pipeline import files
from input_pipeline.errors import UserError
from rcore_jax.config import PAPER_CLIP
from rcore_jax.models.architecture import TextSpec, TransformerSpec
from rcore_jax.weights import families, keys
from rcore_jax.weights.families import BlockNames
from rcore_jax.weights.files import ModelFolder, Sources, is_file_name
from rcore_jax.weights.keys import LINEAR, Key, Tensors

# As many as CLIP has. A BERT's other 435 would be trained, stored and never used.
_MOST_POSITIONS = 77
_HEAD_WIDTH = 64
_BERT_TOKENIZER = "google-bert/bert-large-uncased"
_BERT_DEFAULTS = families.BASE | {"layer_norm_eps": 1e-12}
_DISTILBERT_NAMES = {
    "dim": "hidden_size",
    "hidden_dim": "intermediate_size",
    "n_layers": "num_hidden_layers",
    "n_heads": "num_attention_heads",
    "activation": "hidden_act",
}
_BERT_BLOCK = BlockNames(
    norms=("attention.output.LayerNorm", "output.LayerNorm"),
    qkv=("attention.self.query", "attention.self.key", "attention.self.value"),
    out="attention.output.dense",
    mlp=("intermediate.dense", "output.dense"),
)
_DISTILBERT_BLOCK = BlockNames(
    norms=("sa_layer_norm", "output_layer_norm"),
    qkv=("attention.q_lin", "attention.k_lin", "attention.v_lin"),
    out="attention.out_lin",
    mlp=("ffn.lin1", "ffn.lin2"),
)
_MOBILECLIP_BLOCK = BlockNames(
    norms=("pre_norm_mha.0", "pre_norm_ffn.0"),
    qkv=("pre_norm_mha.1.qkv_proj",),
    out="pre_norm_mha.1.out_proj",
    mlp=("pre_norm_ffn.1", "pre_norm_ffn.4"),
)


@dataclasses.dataclass(frozen=True)
class Encoder:
    """`spec` has no prompts yet. `table` names all of `tensors`."""

    spec: TextSpec
    tensors: Tensors
    table: list[Key]
    token_table: Any
    position_table: Any
    tokenizer: str


def open_encoder(name: str, sources: Sources) -> Encoder | None:
    """None if this model has no text encoder that we know."""
    if is_file_name(name):
        tensors = keys.under(sources.file(name), "text_encoder.")
        if "embedding_layer.weight" in tensors:
            return _mobileclip(tensors, name)
        return _internvideo2_bert(keys.under(tensors, "bert."), name) if tensors else None
    folder = sources.folder(name)
    kind = folder.config.get("model_type")
    if kind == "clip":
        return _clip(folder)
    return (
        _bert_folder(folder) if kind in ("bert", "distilbert", "roberta", "xlm-roberta") else None
    )


def unprompted(transformer: TransformerSpec, positions: int, **more: Any) -> TextSpec:
    return TextSpec(
        transformer=transformer, positions=positions, verb_lengths=(), object_lengths=(), **more
    )


def _clip(folder: ModelFolder) -> Encoder:
    config = families.clip_text_config(folder.config)
    unused = r"vision_model\..*|visual_projection\.weight|logit_scale|.*\.position_ids"
    tensors = keys.other_than(folder.tower_tensors, unused)
    token_table, position_table = (
        _take(tensors, f"text_model.embeddings.{table}_embedding.weight", folder.name)
        for table in ("token", "position")
    )
    transformer = families.transformer_spec(config)
    table = [
        *families.CLIP_BLOCK.table(
            "labels.encoder", "text_model.encoder.layers", transformer.layers
        ),
        *keys.norm("labels.encoder.final_norm", "text_model.final_layer_norm"),
        *keys.tensor("labels.encoder.projection.kernel", "text_projection.weight", LINEAR),
    ]
    spec = unprompted(transformer, len(position_table), projection=config["projection_dim"])
    return Encoder(spec, tensors, table, token_table, position_table, str(folder.path))


def _mobileclip(tensors: Tensors, name: str) -> Encoder:
    token_table = _take(tensors, "embedding_layer.weight", name)
    position_table = _take(tensors, "positional_embedding.pos_embed.pos_embed", name)[0, 0]
    if "transformer.0.pre_norm_ffn.1.weight" not in tensors or "projection_layer" not in tensors:
        raise UserError(f"{name} is not MobileCLIP-B, whose text blocks are all transformers.")
    transformer = _sized_by(tensors, r"transformer\.(\d+)\.pre_norm_ffn\.1\.weight", epsilon=1e-5)
    table = [
        *_MOBILECLIP_BLOCK.table("labels.encoder", "transformer", transformer.layers),
        *keys.norm("labels.encoder.final_norm", "final_layer_norm"),
        *keys.tensor("labels.encoder.projection.kernel", "projection_layer"),
    ]
    spec = unprompted(
        transformer, len(position_table), projection=tensors["projection_layer"].shape[1]
    )
    return Encoder(spec, tensors, table, token_table, position_table, PAPER_CLIP)


def _internvideo2_bert(tensors: Tensors, name: str) -> Encoder | None:
    """Its last layers fuse text with video. Those below the first of them are the text encoder."""
    fusing = _layers(tensors, r"encoder\.layer\.(\d+)\.crossattention\..*")
    for layer in _layers(tensors, r"encoder\.layer\.(\d+)\..*"):
        if fusing and layer >= fusing[0]:
            tensors = keys.other_than(tensors, rf"encoder\.layer\.{layer}\..*")
    pattern = r"encoder\.layer\.(\d+)\.intermediate\.dense\.weight"
    if not _layers(tensors, pattern):
        return None
    transformer = _sized_by(tensors, pattern, epsilon=1e-12)
    return _bert(tensors, transformer, name, _BERT_TOKENIZER)


def _bert_folder(folder: ModelFolder) -> Encoder:
    config = {_DISTILBERT_NAMES.get(name, name): value for name, value in folder.config.items()}
    if config.get("position_embedding_type", "absolute") != "absolute":
        raise UserError(f"{folder.name} has relative positions. Choose a BERT with absolute ones.")
    # sentence-transformers says beside the weights how it reads the tokens.
    modes = folder.path / "1_Pooling/config.json"
    takes_mean = modes.exists() and files.read_json(modes).get("pooling_mode_mean_tokens")
    return _bert(
        folder.tower_tensors,
        families.transformer_spec(_BERT_DEFAULTS | config),
        folder.name,
        str(folder.path),
        pooling="mean" if takes_mean else "first",
        # RoBERTa counts its positions from after its padding token's number.
        first_position=config.get("pad_token_id", 1) + 1
        if "roberta" in config["model_type"]
        else 0,
    )


def _bert(
    tensors: Tensors,
    transformer: TransformerSpec,
    name: str,
    tokenizer: str,
    pooling: str = "first",
    first_position: int = 0,
) -> Encoder:
    # Google's own files keep TensorFlow's names for a norm's weights. Task heads are left out.
    tensors = {
        key.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias"): tensor
        for key, tensor in tensors.items()
        if key.startswith(("embeddings.", "encoder.", "transformer.")) and not key.endswith("_ids")
    }
    token_table = _take(tensors, "embeddings.word_embeddings.weight", name)
    positions = _take(tensors, "embeddings.position_embeddings.weight", name)
    positions = positions[first_position:][:_MOST_POSITIONS]
    if (types := tensors.pop("embeddings.token_type_embeddings.weight", None)) is not None:
        positions = positions + types[0]
    is_distilled = any(key.startswith("transformer.") for key in tensors)
    block, layers = (
        (_DISTILBERT_BLOCK, "transformer.layer") if is_distilled else (_BERT_BLOCK, "encoder.layer")
    )
    table = block.table("labels.encoder", layers, transformer.layers)
    table += keys.norm("labels.encoder.first_norm", "embeddings.LayerNorm")
    transformer = transformer.model_copy(update={"post_norm": True})
    spec = unprompted(transformer, len(positions), projection=None, pooling=pooling)
    return Encoder(spec, tensors, table, token_table, positions, tokenizer)


def _take(tensors: Tensors, key: str, name: str) -> Any:
    if key not in tensors:
        raise UserError(f"{name} has no tensor {key}.")
    return tensors.pop(key).astype("float32")


def _layers(tensors: Mapping[str, Any], pattern: str) -> list[int]:
    return sorted({int(match[1]) for key in tensors if (match := re.fullmatch(pattern, key))})


def _sized_by(tensors: Tensors, mlp_in: str, epsilon: float) -> TransformerSpec:
    """For a file with no config beside it."""
    hidden, width = next(tensors[key].shape for key in tensors if re.fullmatch(mlp_in, key))
    return TransformerSpec(
        width=width,
        layers=_layers(tensors, mlp_in)[-1] + 1,
        heads=max(width // _HEAD_WIDTH, 1),
        mlp_width=hidden,
        activation="gelu",
        epsilon=epsilon,
    )
