"""The demo's two-block ViT on the rendered benchmark. Needs no download and no accelerator.

    rcore train --config=benchmark
    rcore train --config=benchmark:c2c --config.data.benchmark.skew=2

The schedule and the clips' difficulty were set with the `c2c` and `rcore` variants alone.
"""

from ml_collections import ConfigDict

from rcore_jax.config import apply_variant, default_config


def get_config(variant: str = "rcore") -> ConfigDict:
    config = default_config()
    config.data.update(dataset="benchmark", frames=8, resolution=32, jpeg_quality=98)

    config.model.video.pretrained = None
    config.model.video.scratch.update(patch=16, width=48, layers=2, heads=2)
    config.model.video.adapters = False
    config.model.labels.kind = "table"
    config.model.head.hidden = 96

    config.train.update(epochs=12, batch_size=32, device_batch_size=32)
    config.train.update(warmup_epochs=1, learning_rate=2e-3)
    config.cpr.margin_loss.update(start_epoch=3, end_epoch=3)
    config.torc.update(start_epoch=1, end_epoch=2)
    return apply_variant(config, variant)
