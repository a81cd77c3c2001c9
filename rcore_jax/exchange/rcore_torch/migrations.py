"""Brings the `model.json` of an earlier format up to date, so that older exports open too."""

from .registry import Spec

# What a head did before it had these settings.
_EARLIER_HEAD = {"width": None, "dropout": 0.0, "motion_gain": 1.0, "pooling": "mean"}
# Up to format 3, an export of `quick` did not list its constants. Never edit these.
_FORMAT_3_QUICK = {
    "change_floor": 1e-4,
    "blocks": (
        {"kind": "focus", "share": 1.0, "floor": 1e-6},
        {"kind": "scene", "share": 0.5, "floor": 1e-6},
        {"kind": "patches", "share": 1.0, "floor": 1e-6},
        {"kind": "difference", "share": 0.7, "floor": 0.05},
        {"kind": "second_difference", "share": 0.35, "floor": 0.05},
        {
            "kind": "flow",
            "share": 0.2,
            "floor": 0.01,
            "cells": 4,
            "sigma": 0.25,
            "temperature": 0.02,
        },
    ),
}


def up_to_date(description: Spec) -> Spec:
    """Adds to an export's description what its format did not store, and returns it."""
    description["preprocessing"].setdefault("framing", "crop")
    architecture = description["architecture"]
    architecture.setdefault("towers", "shared")
    architecture["head"] = _EARLIER_HEAD | architecture["head"]
    for tower in architecture["video"], architecture["labels"]:
        if "transformer" in tower:
            tower["transformer"].setdefault("post_norm", False)
    if architecture["labels"]["kind"] == "text":
        architecture["labels"].setdefault("pooling", "end")
    if architecture["video"]["kind"] == "change":
        architecture["video"] = _FORMAT_3_QUICK | architecture["video"]
    return description
