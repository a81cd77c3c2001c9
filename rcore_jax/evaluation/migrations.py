"""Brings the `metrics.json` of an earlier release up to date, as it is read.

No other file knows that results were ever written differently.
"""

from collections.abc import Mapping
from typing import Any

from rcore_jax.core.config import Config, mask_cells
from rcore_jax.evaluation.headline import is_plain
from rcore_jax.evaluation.outcomes import harmonic_mean
from rcore_jax.evaluation.verdict import FIXED_LIST, NO_UNSEEN_PAIRS

_MASKS = "cpr.mixing.mask_resolution"
# Later releases added these figures. Earlier results did not measure them.
_ADDED_FIGURES = (
    "shipped",
    "new_share",
    "informedness",
    "informedness_given_object",
    "object_only",
    "opposite_verbs",
    "names",
)


def up_to_date(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Returns stored metrics with None for each figure and verdict that they did not measure."""
    metrics = dict.fromkeys(_ADDED_FIGURES) | dict(stored)
    metrics["verdict"] = _verdict(stored)
    if metrics["shipped"]:
        metrics["shipped"] = {"weakest": None} | metrics["shipped"]
    if metrics["object_only"]:
        # The H.M. was that of one baseline, though the two accuracies could be of different ones.
        blind = metrics["object_only"]
        mean = harmonic_mean(blind["seen"], blind["unseen"])
        metrics["object_only"] = blind | {"harmonic_mean": mean}
    return metrics


def complete_settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a model's stored settings with those that later releases added.

    Runs of different releases then compare as equal if they computed the same. An imported model
    has no training settings to complete.
    """
    if "imported" in stored:
        return dict(stored)
    settings = Config().defining_fields() | dict(stored)
    # Before there were groups, CPR's label set was built over the whole batch.
    settings["cpr.group_size"] = stored.get("cpr.group_size")
    # Whether to fit a frame model was an option of the ridge head.
    if settings["model.head.kind"] == "ridge" and "model.head.options.frames" in settings:
        settings["timeline.frame_model"] = settings.pop("model.head.options.frames")
    if _MASKS not in stored:
        # Of the configs of that time only `released`, which mixes boxes, now has exact masks.
        is_released = settings["cpr.mixing.mode"] == "box"
        settings[_MASKS] = None if is_released else mask_cells(settings)
    return settings


def _verdict(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the stored verdict in today's terms. Its `kind` is None if it cannot be known."""
    verdict = {"kind": None, "reason": None} | stored.get("verdict", {})
    if "informedness" not in stored and verdict["kind"] in ("composes", "partly"):
        # That verdict rested on accuracy alone, which a model can reach without reading the verb.
        verdict["kind"] = None

    if is_plain(stored):
        verdict["reason"] = FIXED_LIST
    elif not stored["clips"]["unseen"] and verdict["reason"] != FIXED_LIST:
        verdict["reason"] = NO_UNSEEN_PAIRS
    if verdict["reason"] in (FIXED_LIST, NO_UNSEEN_PAIRS) and verdict["kind"] != "not_learnt":
        # Such results were said to have too few clips, however many they had.
        verdict["kind"] = "not_judged"
    return verdict
