"""Brings what earlier format versions stored up to the current one, as it is read.

This is the only place that knows how runs and exports used to be. Each step changes the JSON of one
version into that of the next. A field that no step adds takes its default.
"""

from collections.abc import Callable
from typing import Any

from rcore_jax.experiments.methods import ACTION_TOWER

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
    header["format_version"] = FORMAT_VERSION
    return header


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


def _from_4(manifest: Json) -> None:
    """In format 4, CPR expanded the label set over the whole batch, and every donor had another
    object. What a run keeps of a config that has changed since was not in its manifest.
    """
    manifest["config"]["cpr"]["group_size"] = None
    manifest["kept_fields"] += ["cpr.group_size", "cpr.mixing.donor"]

    manifest["kept_fields_if"] = []
    if manifest.pop("stays_light", False):
        manifest["kept_fields_if"] += _towers_of_the_earlier_quick()
    if not manifest["config"]["train"].get("scale_schedule"):
        manifest["kept_fields_if"].append(_label_set_of_the_earlier_custom())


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
