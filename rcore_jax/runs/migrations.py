"""Brings what earlier format versions stored up to the current one, as it is read.

This is the only place that knows how runs and exports used to be. Each step changes the JSON of one
version into that of the next. A field that no step adds takes its default.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from input_pipeline.cache import Arrays
from rcore_jax.experiments.methods import ACTION_TOWER
from rcore_jax.probe.blocks import Block

FORMAT_VERSION = 5

Json = dict[str, Any]


def up_to_date(manifest: Json) -> Json:
    """Changes a run's `config.json`, of any version, into the current one's, and returns it."""
    for version in range(manifest["format_version"], FORMAT_VERSION):
        _STEPS[version](manifest)
    manifest["format_version"] = FORMAT_VERSION
    return manifest


def export_up_to_date(header: Json) -> Json:
    """Changes the header of an export's weights into the current version's, and returns it."""
    # Up to format 2, frames were always cropped and there were no plug-ins.
    header["preprocessing"].setdefault("framing", "crop")
    header.setdefault("plugins", {})
    # Up to format 3, a model answered with its head's scores as they were.
    header.setdefault("prior", {"new_share": None, "fitted_log_odds": 0.0})
    # Where the header lacks the seen pairs, an import takes them from the labels that it is given.
    header.setdefault("train_counts", None)
    _add_quicks_constants(header["architecture"]["video"])
    _drop_ridge_options(header["architecture"]["head"])
    header["format_version"] = FORMAT_VERSION
    return header


def block_up_to_date(entry: Arrays, block: Block) -> Arrays:
    """Returns a clip's entry in the cache for a block of `quick`, as it would be written today.

    With runs of format 4, every block was cached as `[T, 1, W]`, whether it had time or not.
    """
    if "features" not in entry:
        return entry
    (features,) = block.from_time(entry["features"].swapaxes(0, 1))
    return {"block": np.asarray(features)}


def unsplit_frozen_weights(run: Path) -> Path:
    """Returns the one file in which a run up to format 4, which lists none, holds all towers."""
    return run / "frozen.safetensors"


def _from_1(manifest: Json) -> None:
    """In format 1, motion masks were exact. Such a run keeps them so when it is resumed."""
    manifest["config"]["cpr"]["mixing"]["mask_resolution"] = None
    manifest["kept_fields"] = ["cpr.mixing.mask_resolution"]


def _from_2(manifest: Json) -> None:
    """In format 2 there were no plug-ins, and independent towers shared one best epoch.

    The variant `lora` also left AIM's adapters on an image tower, so such a run keeps both fields.
    """
    manifest["plugins"] = {}
    manifest["select"] = manifest["config"]["train"].get("select", "harmonic_mean")
    manifest.setdefault("kept_fields", [])
    manifest["kept_fields"] += ["model.video.adapters", "model.video.use_lora"]


def _from_3(manifest: Json) -> None:
    """In format 3 there was no prior to apply: a fit built its `unseen_bias` into its own scores.

    The config `quick` was what `quick:light` is now, which format 4 marked as `stays_light`.
    """
    fitted_log_odds = manifest.get("chosen", {}).get("unseen_bias", 0.0)
    manifest["prior"] = {"new_share": None, "fitted_log_odds": fitted_log_odds}
    manifest["stays_light"] = manifest["config"]["model"]["video"].get("kind") == "change"
    _add_quicks_constants(manifest["architecture"]["video"])


def _from_4(manifest: Json) -> None:
    """In format 4, CPR expanded the label set over the whole batch, and every donor had another
    object. What a run keeps of a config that has changed since was not in its manifest.
    """
    manifest["config"]["cpr"]["group_size"] = None
    manifest["kept_fields"] += ["cpr.group_size", "cpr.mixing.donor"]
    head = manifest["config"]["model"]["head"]
    if head.get("kind") == "ridge":
        manifest["config"]["timeline"] = {"frame_model": head["options"].get("frames", True)}
    _drop_ridge_options(head)
    _drop_ridge_options(manifest["architecture"]["head"])

    manifest["earlier_readings"] = _earlier_readings()
    manifest["kept_fields_if"] = []
    if manifest.pop("stays_light", False):
        manifest["kept_fields_if"] += _towers_of_the_earlier_quick()
    if not manifest["config"]["train"].get("scale_schedule"):
        manifest["kept_fields_if"].append(_label_set_of_the_earlier_custom())


def _add_quicks_constants(video: Json) -> None:
    """Adds the constants that `quick` had up to format 3, which did not store them. Never edit."""
    if video["kind"] != "change" or "blocks" in video:
        return
    both = {"version": 1, "floor": 1e-6, "read_for": ["verb", "object"], "name_weight": 0.0}
    verb = both | {"floor": 0.05, "read_for": ["verb"]}
    flow = {"floor": 0.01, "cells": 4, "sigma": 0.25, "temperature": 0.02}
    video["blocks"] = [
        both | {"kind": "focus", "share": 1.0, "name_weight": 1.0},
        both | {"kind": "scene", "share": 0.5, "name_weight": 0.5**0.5},
        both | {"kind": "patches", "share": 1.0},
        verb | {"kind": "difference", "share": 0.7},
        verb | {"kind": "second_difference", "share": 0.35},
        verb | {"kind": "flow", "share": 0.2} | flow,
    ]
    video["change_floor"] = 1e-4
    verb_prompt = "a photo of someone about to {} something."
    video["verb_names"] = {"prompt": verb_prompt, "new_name_scale": 1.0}
    video["object_names"] = {"prompt": "a photo of a {}.", "new_name_scale": 1.5}


def _drop_ridge_options(head: Json) -> None:
    """Drops two options that the ridge head had up to format 4.

    The weights and the prior include `unseen_bias`, and `frames` is now `timeline.frame_model`.
    """
    if head.get("kind") == "ridge":
        head["options"].pop("unseen_bias", None)
        head["options"].pop("frames", None)


def _earlier_readings() -> list[Json]:
    """Returns the settings with which label files are read as they were up to format 4.

    Then a header's unit was ignored, and an empty time was the video's edge. Frames were the
    video's own, except that `frame_rate`, if it was set, applied to Label Studio's.
    """
    times = {"time_unit": "seconds", "empty_times": "video_edge"}
    return [times, times | {"frame_rate": "video"}]


def _towers_of_the_earlier_quick() -> list[Json]:
    """Returns rules by which a run that began before `quick` had a video model stays without one.

    Each field is kept only if it has the value that `quick` gives it, and not one that was typed.
    """
    is_todays_quick = {"model.video.kind": ACTION_TOWER["model.video.kind"]}
    return [
        {"name": name, "when": is_todays_quick | {name: value}}
        for name, value in ACTION_TOWER.items()
    ]


def _label_set_of_the_earlier_custom() -> Json:
    """Returns the rule by which an earlier run of `custom` keeps CPR's expanded label set.

    That config changed to the seen pairs when it began to scale its schedule.
    """
    is_todays_custom = {"train.scale_schedule": True, "cpr.label_space": "seen"}
    return {"name": "cpr.label_space", "when": is_todays_custom}


_STEPS: dict[int, Callable[[Json], None]] = {1: _from_1, 2: _from_2, 3: _from_3, 4: _from_4}
