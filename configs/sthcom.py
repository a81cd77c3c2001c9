"""Sth-com with CLIP ViT-B/16 and AIM adapters: the recipe of the paper's Table 7.

    python -m rcore_jax.main --config=configs/sthcom.py \\
        --config.data.videos=FOLDER_OF_VIDEOS --config.data.labels=FOLDER_OF_SPLITS

40 epochs at a batch of 128, accumulated 16 clips a device at a time. docs/paper-experiment.md says
what that takes, and docs/papers.md has the paper's figures.

`best` is our own recipe, which is untested on this dataset.
`released` is RCORE as the authors' code computes it, where that differs from their paper.
`released,c2c` is their code's baseline, which trains for 30 epochs.
`internvideo2` and `internvideo2_1b` change the towers, as in `internvideo2,c2c`.
`vjepa2` is ours, and untested: self-supervised V-JEPA 2 with LoRA, and CLIP's text tower.
`balanced,joint`, `diagonal` and `diagonal,joint` are the controlled experiments of Figure 2.
"""

from ml_collections import ConfigDict

from rcore_jax.config import apply_variant, default_config
from rcore_jax.experiments import recipes
from rcore_jax.experiments.methods import METHODS
from rcore_jax.experiments.variants import Base, Changes

_SMALL_SET: Changes = {"data.frames": 8, "train.batch_size": 32}
_OWN_VARIANTS = {
    "internvideo2": Base(recipes.INTERNVIDEO2_BASE | {"train.epochs": 50}),
    "internvideo2_1b": Base(recipes.INTERNVIDEO2_1B | {"train.epochs": 50}),
    "vjepa2": Base(recipes.VJEPA2 | {"model.labels.pretrained": "openai/clip-vit-base-patch16"}),
    "balanced": Base(_SMALL_SET | {"data.subset": "balanced"}),
    "diagonal": Base(_SMALL_SET | {"data.subset": "diagonal"}, "aim"),
    "joint": Base(recipes.JOINT_FROM_SCRATCH | {"train.learning_rate": 1e-4}, "shared"),
}


def get_config(variant: str = "rcore") -> ConfigDict:
    config = default_config()
    config.data.dataset = "sthcom"
    config.data.frames = 16
    config.data.resolution = 224
    config.model.video.pretrained = "openai/clip-vit-base-patch16"

    config.train.epochs = 40
    config.train.batch_size = 128
    config.train.warmup_epochs = 3
    config.train.learning_rate = 5e-4
    config.train.weight_decay = 1e-4
    config.train.text_learning_rate = 1e-4
    config.train.text_weight_decay = 1e-5

    config.cpr.mixing.probability = 0.95
    config.cpr.margin_loss.update(weight=0.1, start_epoch=15, end_epoch=15)
    config.torc.update(weight=1.0, start_epoch=5, end_epoch=10)

    names = variant.split(",")
    methods = [name for name in names if name in METHODS]
    if methods[-2:] == ["released", "c2c"]:
        # The released baseline differs from the paper's only in its length.
        config.train.epochs = 30
        names.remove("released")
    return apply_variant(config, ",".join(names), _OWN_VARIANTS)
