"""The place to start with your own clips: frozen towers, and a head that is fitted in a second.

    rcore train --config=quick --config.data.labels=clips.csv

The table needs no split. Without one, the report is cross-validated, and the model is fitted on all
clips. It chooses its size from the clips, and `quick:small`, `quick:medium` or `quick:large` fixes
one. `quick:light` leaves out the video model, V-JEPA 2. It is a third of the download, but hardly
reads the verb. `quick:c2c` and `quick:rcore` train the papers' heads on the same cached features.
"""

from ml_collections import ConfigDict

from rcore_jax.config import apply_variant, default_config
from rcore_jax.experiments.methods import ACTION_TOWER, CHANGE_TOWER, METHODS, Changes
from rcore_jax.probe.sizes import SIZES

_SIZES = {size.name: size for size in SIZES}


def get_config(variant: str = "ridge") -> ConfigDict:
    config = default_config()
    config.update_from_flattened_dict(CHANGE_TOWER)
    words = variant.split(",")
    towers: dict[str, Changes] = {name: {} for name in ["light", *_SIZES]}
    names = [name for name in words if name not in towers]
    if not METHODS.keys() & set(names):
        names.insert(0, "ridge")

    # Only the heads that are trained step by step read these.
    config.model.labels.kind = "table"
    config.model.head.hidden = 256
    config.train.update(epochs=20, batch_size=16, warmup_epochs=2)
    config.torc.update(start_epoch=2, end_epoch=5)
    config.cpr.margin_loss.update(start_epoch=7, end_epoch=7)
    config = apply_variant(config, ",".join(names), towers)
    if "light" not in words:
        config.update_from_flattened_dict(ACTION_TOWER)
        if config.model.head.kind == "ridge":
            config.model.video.size = "auto"
    for size in [_SIZES[word] for word in words if word in _SIZES]:
        config.model.video.size = size.name
        config.data.frames = max(config.data.frames, size.least_frames)
    if config.model.head.kind == "c2c":
        config.model.head.width = config.model.head.width or 256
    return config
