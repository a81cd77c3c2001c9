"""What the numbers mean, in a few plain sentences."""

import collections
import dataclasses
from collections.abc import Mapping
from typing import Any

_FEW_CLIPS = 30
_COLLAPSES = {
    "verb": "the right object and the wrong verb",
    "object": "the right verb and the wrong object",
    "dual": "both the verb and the object wrong",
}


@dataclasses.dataclass(frozen=True)
class Verdict:
    headline: str
    details: list[str]


def skipped_notice(metrics: Mapping[str, Any]) -> str | None:
    splits = collections.Counter(clip["split"] for clip in metrics["provenance"]["skipped_clips"])
    counts = ", ".join(f"{count:,} in {split}" for split, count in splits.items())
    return f"Unreadable clips were left out: {counts}. metrics.json lists them." if splits else None


def verdict(metrics: Mapping[str, Any]) -> Verdict:
    seen, unseen = (metrics["open_world"][group]["composition"] for group in ("seen", "unseen"))
    if unseen is None:
        return Verdict(
            "Every clip here shows a pair that the model trained on, so this cannot tell whether "
            "it takes the shortcut.",
            [f"It gets {_percent(seen)} of them right. Hold some pairs out with `rcore split`."],
        )
    clips = metrics["clips"]["unseen"]
    errors = round(clips * (1 - unseen / 100))
    on_seen = "" if seen is None else f", against {_percent(seen)} on pairs it trained on"
    details = [
        f"It gets {_percent(unseen)} of {clips:,} clips of unseen pairs right{on_seen}.",
        *_by_chance(metrics),
        *_order(metrics),
    ]
    if 0 < errors < _FEW_CLIPS:
        details.append(f"With only {errors} such errors, shares of them are rough.")
    return Verdict(_headline(metrics["shortcuts"]), details)


def _headline(shortcuts: Mapping[str, Any]) -> str:
    if shortcuts["fsp"] is None:
        return "It makes no errors on unseen pairs, so there is no sign of the shortcut."
    if shortcuts["fsp"] == 0:
        return "None of its unseen errors fall on pairs it trained on."
    lost, share = max(shortcuts["fsp_collapse"].items(), key=lambda item: item[1])
    how_often = "mostly" if share > 50 else f"most often ({_percent(share)})"
    return (
        f"{_percent(shortcuts['fsp'])} of its unseen errors fall on pairs it trained on, "
        f"{how_often} with {_COLLAPSES[lost]}."
    )


def _by_chance(metrics: Mapping[str, Any]) -> list[str]:
    chance = metrics["shortcuts"]["fsp_by_chance"]
    if not metrics["shortcuts"]["fsp"]:
        return []
    return [f"Errors made at random would fall on a trained pair {_percent(chance)} of the time."]


def _order(metrics: Mapping[str, Any]) -> list[str]:
    if not metrics["temporal"]:
        return []
    before = metrics["open_world"]["unseen"]["verb"]
    after = metrics["temporal"]["shuffled"]["unseen"]["verb"]
    return [
        f"Shuffling the frames takes its verb accuracy on unseen pairs from {_percent(before)} "
        f"to {_percent(after)}."
    ]


def _percent(value: float) -> str:
    """Never rounds "nearly all" up to all, or "a few" down to none."""
    text = f"{value:.0f}"
    return f"{value:.2f}%" if text in ("0", "100") and 0 < value < 100 else f"{text}%"
