"""The papers' methods, and ours. Each is a whole choice of head, loss terms and mixing.

A method is written as its changes to RCORE, which every config starts from. Only one ever applies.
"""

from typing import Any

Changes = dict[str, Any]

NO_CPR: Changes = {"cpr.mixing.probability": 0.0, "cpr.margin_loss.weight": 0.0}
_PLAIN = NO_CPR | {"torc.weight": 0.0}
_AIM = _PLAIN | {"model.head.kind": "aim"}

_CLASSIFIER = _PLAIN | {"model.head.logit_scale": 1.0, "model.head.width": None}
_LINEAR = _CLASSIFIER | {
    "model.head.kind": "linear",
    "loss.component_weight": 1.0,
    "loss.composition_weight": 0.0,
}
_FULL_C2C = _PLAIN | {
    "model.head.kind": "c2c",
    "model.head.width": 300,
    "model.head.logit_scale": 20.0,
    "model.labels.kind": "table",
    "loss.component_weight": 0.2,
    "loss.composition_weight": 1.0,
    "loss.independence_weight": 0.1,
    "loss.prior_weight": 0.1,
}

FROZEN: Changes = {
    "model.frozen_towers": True,
    "model.video.adapters": False,
    "train.cache_features": True,
}
CHANGE_TOWER = FROZEN | {
    "data.frames": 3,
    "data.resolution": 224,
    "data.framing": "whole",
    "model.video.kind": "change",
    "model.video.pretrained": "google/siglip-base-patch16-224",
    "model.video.overlay": None,
}

# What `quick` adds. Of nine frames, the image towers see the first, the middle and the last, and
# V-JEPA 2 all but the middle.
ACTION_TOWER: Changes = {
    "model.video.kind": "action",
    "data.frames": 9,
    "train.precision": "fastest",
}

METHODS: dict[str, Changes] = {
    "rcore": {},
    "c2c": _PLAIN,
    "aim": _AIM,
    "lora": _AIM | {"model.video.adapters": True, "model.video.use_lora": True},
    "released": {
        "cpr.mixing.mode": "box",
        "cpr.mixing.donor": "group",
        "cpr.mixing.mask_resolution": None,
        "cpr.label_space": "expanded",
        "cpr.hard_negatives": "own_object",
        "cpr.margin_loss.weight": 0.5,
    },
    "best": {"model.head.motion_gain": 8.0, "loss.component_weight": 1.0},
    "ridge": _CLASSIFIER | CHANGE_TOWER | {"model.head.kind": "ridge"},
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
    "c2c_shared": _FULL_C2C
    | {"cpr.mixing.probability": 0.5, "cpr.mixing.mode": "cutmix", "cpr.label_space": "expanded"}
    | {"loss.crossed_weight": 0.1},
    "c2c_indep": _FULL_C2C | {"model.towers": "independent", "model.frozen_towers": True},
}
