"""Named sets of changes that any config can take: the systems and ablations of the two papers."""

import dataclasses
from typing import Any

Changes = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Base:
    """A tower or a subset, which methods then build on. `method` applies if no other is named."""

    changes: Changes
    method: str = "rcore"


_NO_CPR: Changes = {"cpr.mixing.probability": 0.0, "cpr.margin_loss.weight": 0.0}
_NO_RCORE = _NO_CPR | {"torc.weight": 0.0}
_AIM = _NO_RCORE | {"model.head.kind": "aim"}

_CLASSIFIER = _NO_RCORE | {"model.head.logit_scale": 1.0, "model.head.width": None}
_LINEAR = _CLASSIFIER | {
    "model.head.kind": "linear",
    "loss.component_weight": 1.0,
    "loss.composition_weight": 0.0,
}
_FULL_C2C = _NO_RCORE | {
    "model.head.kind": "c2c",
    "model.head.width": 300,
    "model.head.logit_scale": 20.0,
    "model.labels.kind": "table",
    "loss.component_weight": 0.2,
    "loss.composition_weight": 1.0,
    "loss.independence_weight": 0.1,
    "loss.prior_weight": 0.1,
}

VARIANTS: dict[str, Changes] = {
    "rcore": {},
    "c2c": _NO_RCORE,
    "aim": _AIM,
    "lora": _AIM,
    "released": {
        "cpr.mixing.mode": "box",
        "cpr.mixing.mask_resolution": None,
        "cpr.hard_negatives": "own_object",
        "cpr.margin_loss.weight": 0.5,
    },
    "best": {"model.head.motion_gain": 8.0, "loss.component_weight": 1.0},
    "fast": {"model.video.frozen_temporal_embedding": True},
    # RCORE's ablations.
    "no_cpr": _NO_CPR,
    "no_torc": {"torc.weight": 0.0},
    "no_margin": {"cpr.margin_loss.weight": 0.0},
    # Li and Xiao's recognisers.
    "atomic": _CLASSIFIER
    | {
        "model.head.kind": "atomic",
        "loss.component_weight": 0.0,
        "loss.composition_weight": 1.0,
        "train.select": "seen",
    },
    "shared": _LINEAR,
    "independent": _LINEAR | {"model.towers": "independent", "train.select": "seen"},
    "k3": _LINEAR | {"model.head.components": 3},
    "k4": _LINEAR | {"model.head.components": 4},
    "c2c_shared": _FULL_C2C
    | {"cpr.mixing.probability": 0.5, "cpr.mixing.mode": "cutmix", "loss.crossed_weight": 0.1},
    "c2c_indep": _FULL_C2C | {"model.towers": "independent", "model.frozen_towers": True},
}
