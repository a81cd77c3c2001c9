"""The first words of every result: how often the model is right, as it is shipped."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from rcore_jax.evaluation.headline import is_plain
from rcore_jax.evaluation.verdict import clearly_beats

# The accuracy on the tested clips is given too, if it is so many points from the one to expect.
_WORTH_SAYING = 5

Metrics = Mapping[str, Any]


@dataclasses.dataclass(frozen=True)
class Expectation:
    """A sentence with the accuracy to expect, and then its interval and its baselines."""

    title: str
    figures: str


def expectation(metrics: Metrics) -> Expectation | None:
    """Puts the accuracy to expect into words. None for results that did not measure it."""
    if metrics["shipped"] is None:
        return None
    title = f"{_claim(metrics)}{_caution(metrics)}."
    return Expectation(title, " ".join(_figures(metrics)))


def percent(value: float) -> str:
    """Returns a percentage as text, and never rounds "nearly all" to all, or "a few" to none."""
    if 0 < value < 0.1:
        return "under 0.1%"
    if 0 < value < 9.95 or 99.5 <= value < 100:
        return f"{min(value, 99.9):.1f}%"
    return f"{value:.0f}%"


def _claim(metrics: Metrics) -> str:
    """States the accuracy. It is promised for new footage only if the tested clips were new."""
    accuracy = percent(metrics["shipped"]["accuracy"])
    if metrics["provenance"]["split"] == "train":
        return f"It gets {accuracy} of its own training clips right"
    if _trained_on_tested_recordings(metrics):
        return f"It gets {accuracy} right, tested partly on recordings that it trained on"
    if metrics["shipped"]["has_recordings"]:
        return f"Expect {accuracy} right on a new recording"
    return f"Expect {accuracy} right on new clips like these"


def _caution(metrics: Metrics) -> str:
    """Returns a clause for an accuracy that is near the majority baseline or under half, or ""."""
    shipped = metrics["shipped"]
    low, high = shipped["interval"]
    if shipped["accuracy"] <= shipped["commonest_pair"]:
        return f": no better than always {_majority_baseline(metrics)}"
    if not clearly_beats(low, shipped["commonest_pair"]):
        return f": that may be no better than always {_majority_baseline(metrics)}"
    if high < 50:
        return ": it is wrong on most clips"
    return ""


def _figures(metrics: Metrics) -> Iterator[str]:
    """Yields sentences on the accuracy's interval, its baselines, and the footage it is for."""
    shipped = metrics["shipped"]
    low, high = shipped["interval"]
    yield f"The 95% interval is {percent(low)} to {percent(high)}."

    majority = f"Always {_majority_baseline(metrics)} gets {percent(shipped['commonest_pair'])}"
    if is_plain(metrics):
        yield f"{majority}."
    else:
        by_object = percent(shipped["usual_verb"])
        yield f"{majority}, and spotting the object and naming its usual verb gets {by_object}."

    if metrics["clips"]["unseen"]:
        new = "a class that it never trained on" if is_plain(metrics) else "an unseen pair"
        share = "hardly any" if shipped["unseen_clips"] < 1 else percent(shipped["unseen_clips"])
        yield f"That is for footage in which {share} of the clips show {new}."
    as_tested = shipped["on_tested_clips"]
    if abs(as_tested - shipped["accuracy"]) >= _WORTH_SAYING:
        yield f"Of the tested clips, as they are mixed, it gets {percent(as_tested)}."
    if _trained_on_tested_recordings(metrics) and metrics["provenance"]["split"] != "train":
        yield "Expect less on a new recording."


def _majority_baseline(metrics: Metrics) -> str:
    """Returns the words for the baseline that gives every clip the most frequent label."""
    return "naming the commonest class" if is_plain(metrics) else "naming the commonest pair"


def _trained_on_tested_recordings(metrics: Metrics) -> bool:
    """Whether the model trained on any tested clip, or on another clip of its recording."""
    provenance = metrics["provenance"]
    return bool(provenance.get("from_trained_recordings") or provenance.get("trained_on"))
