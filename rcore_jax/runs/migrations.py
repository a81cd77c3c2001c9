"""The `config.json` of earlier format versions, as this one would have written it."""

from typing import Any

FORMAT_VERSION = 5


def up_to_date(manifest: dict[str, Any]) -> dict[str, Any]:
    """A field that a manifest lacks takes its default, unless a step here says otherwise."""
    for version in range(manifest["format_version"], FORMAT_VERSION):
        _STEPS[version](manifest)
    return manifest | {"format_version": FORMAT_VERSION}


def _from_1(manifest: dict[str, Any]) -> None:
    """Masks were exact. They stay so, though the config that resumes it does not say so."""
    manifest["config"]["cpr"]["mixing"]["mask_resolution"] = None
    manifest["kept_fields"] = ["cpr.mixing.mask_resolution"]


def _from_2(manifest: dict[str, Any]) -> None:
    """Independent towers shared one best epoch, and `lora` on an image tower had AIM's adapters."""
    manifest["select"] = manifest["config"]["train"].get("select", "harmonic_mean")
    lora = ["model.video.adapters", "model.video.use_lora"]
    manifest["kept_fields"] = manifest.get("kept_fields", []) + lora
    manifest["plugins"] = {}


def _from_3(manifest: dict[str, Any]) -> None:
    """A model answered with its head's scores as they were. `quick`'s leant by `unseen_bias`.

    `quick` was what `quick:light` is now, and such a run goes on with those towers.
    """
    manifest["stays_light"] = manifest["config"]["model"]["video"].get("kind") == "change"
    log_odds = manifest.get("chosen", {}).get("unseen_bias", 0.0)
    manifest["prior"] = {"new_share": None, "fitted_log_odds": log_odds}


def _from_4(manifest: dict[str, Any]) -> None:
    """CPR expanded the label set over the whole batch, and every donor had another object."""
    manifest["config"]["cpr"]["group_size"] = None
    manifest["kept_fields"] = [*manifest["kept_fields"], "cpr.group_size", "cpr.mixing.donor"]


_STEPS = {1: _from_1, 2: _from_2, 3: _from_3, 4: _from_4}
