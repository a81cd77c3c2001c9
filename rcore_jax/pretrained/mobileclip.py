"""MobileCLIP-B's text encoder (Vasu et al., 2024), in Apple's file or InternVideo2's."""

from input_pipeline.errors import UserError
from rcore_jax.core.config import PAPER_CLIP
from rcore_jax.towers import prompts
from rcore_jax.towers.families import FAMILIES, Family, TextModel, TextWeights, take
from rcore_jax.towers.text import TextSpec
from rcore_jax.weights import blocks, keys
from rcore_jax.weights.blocks import BlockNames
from rcore_jax.weights.hub import Pretrained

_BLOCK = BlockNames(
    norms=("pre_norm_mha.0", "pre_norm_ffn.0"),
    qkv=("pre_norm_mha.1.qkv_proj",),
    out="pre_norm_mha.1.out_proj",
    mlp=("pre_norm_ffn.1", "pre_norm_ffn.4"),
)


def text(model: Pretrained) -> TextModel | None:
    """Describes the MobileCLIP text encoder in this file, or returns None if it holds none."""
    name = model.name
    tensors = keys.under(model.tensors, "text_encoder.")
    if "embedding_layer.weight" not in tensors:
        return None
    token_table = take(tensors, "embedding_layer.weight", name)
    position_table = take(tensors, "positional_embedding.pos_embed.pos_embed", name)[0, 0]
    if "transformer.0.pre_norm_ffn.1.weight" not in tensors or "projection_layer" not in tensors:
        raise UserError(f"{name} is not MobileCLIP-B, whose text blocks are all transformers.")
    mlp_in = r"transformer\.(\d+)\.pre_norm_ffn\.1\.weight"
    spec = TextSpec(
        transformer=blocks.spec_from_tensors(tensors, mlp_in, epsilon=1e-5),
        positions=len(position_table),
        projection=tensors["projection_layer"].shape[1],
    )
    table = [
        *_BLOCK.table("labels.encoder", "transformer", spec.transformer.layers),
        *keys.norm("labels.encoder.final_norm", "final_layer_norm"),
        *keys.tensor("labels.encoder.projection.kernel", "projection_layer"),
    ]
    return TextModel(
        spec,
        table,
        lambda: TextWeights(tensors, token_table, position_table),
        lambda texts, folder: prompts.tokenize(texts, folder or Pretrained(PAPER_CLIP).folder),
    )


FAMILIES.register("mobileclip", Family((), text=text))
