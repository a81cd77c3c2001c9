"""The tensor names of torchvision's `mvit_v2_s`."""

from rcore_jax.weights import keys
from rcore_jax.weights.keys import CONV_3D, Key

KINETICS_400 = "https://download.pytorch.org/models/mvit_v2_s-ae3be167.pth"


def key_table(layers: int) -> list[Key]:
    """Maps the weights of our MViT, with so many blocks, to torchvision's names and layouts."""
    rows = [
        *keys.layer("video.stem", "conv_proj", CONV_3D),
        *keys.tensor("video.class_token", "pos_encoding.class_token"),
        *keys.norm("video.post_norm", "norm"),
    ]
    for index in range(layers):
        ours, theirs = f"video.block_{index}", f"blocks.{index}"
        rows += [
            *keys.norm(f"{ours}.attention_norm", f"{theirs}.norm1"),
            *keys.layer(f"{ours}.attention.qkv", f"{theirs}.attn.qkv"),
            *keys.layer(f"{ours}.attention.out", f"{theirs}.attn.project.0"),
            *keys.layer(f"{ours}.skip", f"{theirs}.project"),
            *keys.norm(f"{ours}.mlp_norm", f"{theirs}.norm2"),
            *keys.layer(f"{ours}.mlp_in", f"{theirs}.mlp.0"),
            *keys.layer(f"{ours}.mlp_out", f"{theirs}.mlp.3"),
        ]
        for axis in "thw":
            rows += keys.tensor(
                f"{ours}.attention.relative_{axis}", f"{theirs}.attn.rel_pos_{axis}"
            )
        for part in "query", "key", "value":
            pool, their_pool = f"{ours}.attention.{part}_pool", f"{theirs}.attn.pool_{part[0]}"
            rows += keys.tensor(f"{pool}.kernel", f"{their_pool}.pool.weight", CONV_3D)
            rows += keys.norm(f"{pool}.norm", f"{their_pool}.norm_act.0")
    return rows
