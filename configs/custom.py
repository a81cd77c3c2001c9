"""Your own clips: DINOv2-S with AIM adapters, and one learned vector for each name.

    rcore train --config=custom --config.data.labels=split.csv

Names may be in any language, since nothing reads them. Besides the usual variants:

    small    6 frames of 84 pixels for 8 epochs: two clips a second on two CPU cores
    clip     CLIP ViT-B/16 at 224 pixels with learned prompts, as in the paper: for English names
    siglip   the same with SigLIP-B/16
    vjepa2   V-JEPA 2, a video model that has learnt 174 verbs, with LoRA
    mvit     MViTv2-S with a linear head for each component, as in Li and Xiao's paper

These settings scale the paper's recipe down, and the warm-up and the ramps follow any
`--config.train.epochs`. The composition loss ranks only the seen pairs, since on a small grid a
group of 16 clips pushes unseen pairs down far harder than on Sth-com. Nothing else has been tuned.
"""

from ml_collections import ConfigDict

from rcore_jax.config import apply_variant, default_config
from rcore_jax.experiments import recipes
from rcore_jax.experiments.variants import Base, Changes
from rcore_jax.pretrained import vjepa2

_READS_NAMES: Changes = {"model.labels.kind": "text"}
_OWN_VARIANTS: dict[str, Changes | Base] = {
    "small": {
        "data.frames": 6,
        "data.resolution": 84,
        "train.epochs": 8,
        "train.batch_size": 8,
        "train.warmup_epochs": 1,
        "torc.start_epoch": 1,
        "torc.end_epoch": 3,
        "cpr.margin_loss.start_epoch": 3,
        "cpr.margin_loss.end_epoch": 3,
    },
    "clip": Base(_READS_NAMES | {"model.video.pretrained": "openai/clip-vit-base-patch16"}),
    "siglip": Base(_READS_NAMES | {"model.video.pretrained": "google/siglip-base-patch16-224"}),
    "vjepa2": Base(recipes.VJEPA2 | {"model.video.pretrained": vjepa2.ON_SOMETHING_SOMETHING}),
    "mvit": Base(recipes.ASSEMBLY, "shared"),
}


def get_config(variant: str = "rcore") -> ConfigDict:
    config = default_config()
    config.data.update(frames=8, resolution=224)
    config.model.video.pretrained = "facebook/dinov2-small"
    config.model.labels.kind = "table"
    config.train.update(epochs=20, batch_size=16, warmup_epochs=2, log_every_steps=10)
    config.train.scale_schedule = True
    config.cpr.label_space = "seen"
    config.torc.update(start_epoch=2, end_epoch=5)
    config.cpr.margin_loss.update(start_epoch=7, end_epoch=7)
    return apply_variant(config, variant, _OWN_VARIANTS)
