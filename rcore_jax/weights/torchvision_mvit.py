"""torchvision's `mvit_v2_s`: its sizes and tensor names."""

from pathlib import Path

from input_pipeline.errors import UserError
from rcore_jax.config import Config
from rcore_jax.models.architecture import MvitSpec
from rcore_jax.models.recogniser import video_shapes
from rcore_jax.weights import keys
from rcore_jax.weights.files import Sources
from rcore_jax.weights.keys import CONV_3D, Key, Tensors

KINETICS_400 = "https://download.pytorch.org/models/mvit_v2_s-ae3be167.pth"
_NATIVE = {"frames": 16, "resolution": 224}


def spec(config: Config) -> MvitSpec:
    """The third stage takes the layers that the others leave: (1, 2, 11, 2) of 16."""
    sizes = config.model.video.scratch
    if sizes.layers < 4:
        raise UserError("MViT has four stages, so model.video.scratch.layers must be 4 or more.")
    short = 2 if sizes.layers > 5 else 1
    return MvitSpec(
        **_NATIVE,
        width=sizes.width,
        heads=sizes.heads,
        depths=(1, short, sizes.layers - 1 - 2 * short, short),
        pixel_mean=(0.45, 0.45, 0.45),
        pixel_std=(0.225, 0.225, 0.225),
    )


def load(config: Config, sources: Sources) -> tuple[MvitSpec, Tensors]:
    name, native = str(config.model.video.pretrained), spec(config)
    if name == Path(KINETICS_400).name and not Path(name).exists():
        raise UserError(
            f"Download torchvision's Kinetics-400 weights from {KINETICS_400} into this folder, or "
            "give their path as model.video.pretrained."
        )
    shapes = video_shapes(native)
    rows = [key for key in table(native) if key.ours in shapes]
    return native, keys.convert(
        keys.other_than(sources.file(name), r"head\..*"), rows, shapes, name
    )


def table(tower: MvitSpec) -> list[Key]:
    rows = [
        *keys.layer("video.stem", "conv_proj", CONV_3D),
        *keys.tensor("video.class_token", "pos_encoding.class_token"),
        *keys.norm("video.post_norm", "norm"),
    ]
    for index in range(sum(tower.depths)):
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
