"""Warnings that hold for all the figures of a result."""

import collections
from collections.abc import Mapping
from typing import Any


def skipped_notice(metrics: Mapping[str, Any]) -> str | None:
    """Says how many clips of each split could not be read. None if all could."""
    by_split = collections.Counter(clip["split"] for clip in metrics["provenance"]["skipped_clips"])
    if not by_split:
        return None
    counts = [f"{n:,} in {split}" if split else f"{n:,}" for split, n in by_split.items()]
    return f"Unreadable clips were left out: {', '.join(counts)}. metrics.json lists them."


def trained_on_notice(metrics: Mapping[str, Any]) -> str | None:
    """Warns that the model trained on tested clips, which flatters it. None if it did not."""
    provenance = metrics["provenance"]
    if provenance["split"] == "train":
        return "These are training clips, so the figures do not say how it does on new ones."
    ids = provenance.get("trained_on")
    if ids:
        return (
            f"The figures are too kind: the model, or one that it started from, trained on "
            f"{len(ids):,} of these clips."
        )
    return None
