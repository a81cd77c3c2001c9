"""BERT and its relatives, as transformers saves them or inside InternVideo2-1B's file."""

from typing import Any

from input_pipeline import files
from input_pipeline.errors import UserError
from rcore_jax.towers import prompts
from rcore_jax.towers.families import FAMILIES, Family, TextModel, TextWeights, take
from rcore_jax.towers.text import TextSpec
from rcore_jax.weights import blocks, keys
from rcore_jax.weights.blocks import BASE_SIZES, BlockNames
from rcore_jax.weights.hub import Pretrained
from rcore_jax.weights.keys import Key, Tensors

# As many as CLIP has. A BERT's other 435 would be trained, stored and never used.
_MOST_POSITIONS = 77
_INTERNVIDEO2_TOKENIZER = "google-bert/bert-large-uncased"
_DEFAULTS: dict[str, Any] = BASE_SIZES | {"layer_norm_eps": 1e-12, "max_position_embeddings": 512}
_POSITIONS = "embeddings.position_embeddings.weight"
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


def from_folder(model: Pretrained) -> TextModel:
    """Describes the text encoder of a BERT, DistilBERT or RoBERTa that transformers saved."""
    config = dict(_DEFAULTS)
    for name, value in model.config.items():
        config[_DISTILBERT_NAMES.get(name, name)] = value
    if config.get("position_embedding_type", "absolute") != "absolute":
        raise UserError(f"{model.name} has relative positions. Choose a BERT with absolute ones.")
    # sentence-transformers says beside the weights how it reads the tokens.
    modes = model.optional("1_Pooling/config.json")
    takes_mean = modes and files.read_json(modes).get("pooling_mode_mean_tokens")
    # RoBERTa counts its positions from after its padding token's number.
    first = config.get("pad_token_id", 1) + 1 if "roberta" in config["model_type"] else 0
    spec = TextSpec(
        transformer=blocks.spec_from_config(config, post_norm=True),
        positions=min(config["max_position_embeddings"] - first, _MOST_POSITIONS),
        projection=None,
        pooling="mean" if takes_mean else "first",
    )
    return TextModel(
        spec,
        _key_table(spec, is_distilled=config["model_type"] == "distilbert"),
        lambda: _read(model.tensors, model.name, first),
        lambda texts, folder: prompts.tokenize(texts, folder or model.folder, is_clip=False),
    )


def from_internvideo2(model: Pretrained) -> TextModel | None:
    """Reads the BERT in InternVideo2's file, less the layers that fuse it with video, or None."""
    tensors = keys.under(model.tensors, "text_encoder.bert.")
    fusing = blocks.layers_matching(tensors, r"encoder\.layer\.(\d+)\.crossattention\..*")
    for layer in blocks.layers_matching(tensors, r"encoder\.layer\.(\d+)\..*"):
        if fusing and layer >= fusing[0]:
            tensors = keys.other_than(tensors, rf"encoder\.layer\.{layer}\..*")
    mlp_in = r"encoder\.layer\.(\d+)\.intermediate\.dense\.weight"
    if not blocks.layers_matching(tensors, mlp_in):
        return None
    weights = _read(tensors, model.name)
    spec = TextSpec(
        transformer=blocks.spec_from_tensors(tensors, mlp_in, epsilon=1e-12, post_norm=True),
        positions=len(weights.position_table),
        projection=None,
        pooling="first",
    )
    usual = Pretrained(_INTERNVIDEO2_TOKENIZER)
    return TextModel(
        spec,
        _key_table(spec),
        lambda: weights,
        lambda texts, folder: prompts.tokenize(texts, folder or usual.folder, is_clip=False),
    )


def _key_table(spec: TextSpec, is_distilled: bool = False) -> list[Key]:
    """Maps our text encoder's weights to a BERT's names, or to a DistilBERT's."""
    layers = spec.transformer.layers
    if is_distilled:
        table = _DISTILBERT_BLOCK.table("labels.encoder", "transformer.layer", layers)
    else:
        table = _BERT_BLOCK.table("labels.encoder", "encoder.layer", layers)
    return table + keys.norm("labels.encoder.first_norm", "embeddings.LayerNorm")


def _read(tensors: Tensors, name: str, first_position: int = 0) -> TextWeights:
    """Parts a BERT's tensors into its encoder's, its token table and its position table."""
    # Google's own files keep TensorFlow's names for a norm's weights. Task heads are left out.
    tensors = {
        key.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias"): tensor
        for key, tensor in tensors.items()
        if key.startswith(("embeddings.", "encoder.", "transformer.")) and not key.endswith("_ids")
    }
    token_table = take(tensors, "embeddings.word_embeddings.weight", name)
    positions = take(tensors, _POSITIONS, name)[first_position:][:_MOST_POSITIONS]
    token_types = tensors.pop("embeddings.token_type_embeddings.weight", None)
    if token_types is not None:
        # Every token of a single sentence has the first type, so it is added to all positions.
        positions = positions + token_types[0]
    return TextWeights(tensors, token_table, positions)


FAMILIES.register(
    "bert", Family(("bert", "distilbert", "roberta", "xlm-roberta"), text=from_folder)
)
FAMILIES.register("internvideo2", Family((), text=from_internvideo2))
