"""The model that a user gets, in words: how often it is right, and where it is weak.

Every figure here is of that model, at the prior that it is shipped with. None is from the test of
composition.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

from input_pipeline.names import pair_name
from rcore_jax.evaluation import failures
from rcore_jax.evaluation.headline import counted, is_plain, look_up
from rcore_jax.evaluation.verdict import FIXED_LIST, NO_UNSEEN_PAIRS, clearly_beats

# A cosine between the verb features of a clip and of its reverse.
_BLIND_TO_DIRECTION = 0.9

Metrics = Mapping[str, Any]


@dataclasses.dataclass(frozen=True)
class Expectation:
    """What is said of the model that a user gets.

    Attributes:
        title: A sentence with the accuracy to expect.
        figures: Sentences on its interval and its baselines.
        mix: If unseen clips were tested, how they and the seen ones make up that accuracy.
        notes: Further findings and advice, a sentence or two each.
    """

    title: str
    figures: list[str]
    mix: list[str]
    notes: list[str]


def expectation(metrics: Metrics) -> Expectation | None:
    """Puts the accuracy to expect into words. None for results that did not measure it."""
    if metrics["shipped"] is None:
        return None
    claim = _claim(metrics)
    if "timeline" in metrics:
        claim = f"on clips cut at their true edges, {claim}"
    title = f"{claim[0].upper()}{claim[1:]}{_caution(metrics)}."

    notes = _weakest(metrics)
    notes += _without_a_verdict(metrics)
    notes += _torc(metrics)
    notes += metrics["provenance"].get("choices") or []
    return Expectation(title, _figures(metrics), _mix_of_footage(metrics), notes)


def tested_on(metrics: Metrics) -> str:
    """Returns what was tested, as in "cross-validated" or "on test, at epoch 3"."""
    provenance = metrics["provenance"]
    if provenance.get("folds"):
        return "cross-validated"
    if provenance.get("epoch"):
        return f"on {provenance['split']}, at epoch {provenance['epoch']}"
    return f"on {provenance['split']}"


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
        return f"it gets {accuracy} of its own training clips right"
    if _trained_on_tested_recordings(metrics):
        return f"it gets {accuracy} right, tested partly on recordings that it trained on"
    if metrics["shipped"]["has_recordings"]:
        return f"expect {accuracy} right on a new recording"
    return f"expect {accuracy} right on new clips like these"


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


def _figures(metrics: Metrics) -> list[str]:
    """Returns sentences on the accuracy's interval and its baselines."""
    shipped = metrics["shipped"]
    low, high = shipped["interval"]
    sentences = [f"The 95% interval is {percent(low)} to {percent(high)}."]

    majority = f"Always {_majority_baseline(metrics)} gets {percent(shipped['commonest_pair'])}"
    if is_plain(metrics):
        sentences.append(f"{majority}.")
    else:
        by_object = percent(shipped["usual_verb"])
        sentences.append(
            f"{majority}, and spotting the object and naming its usual verb gets {by_object}."
        )

    if _trained_on_tested_recordings(metrics) and metrics["provenance"]["split"] != "train":
        sentences.append("Expect less on a new recording.")
    return sentences


def _mix_of_footage(metrics: Metrics) -> list[str]:
    """Says how the accuracies on seen and on unseen clips make up the accuracy to expect."""
    shipped = metrics["shipped"]
    new = f"a {'class' if is_plain(metrics) else 'pair'} that it never trained on"
    if shipped["unseen"] is None:
        return []
    if shipped["seen"] is None:
        return [f"Every tested clip shows {new}."]
    share = percent(shipped["unseen_clips"]) if shipped["unseen_clips"] else "none"
    return [
        f"The figures are for footage in which {share} of the clips show {new}. It gets "
        f"{percent(shipped['unseen'])} of such clips right, and {percent(shipped['seen'])} of the "
        "others."
    ]


def _weakest(metrics: Metrics) -> list[str]:
    """Names the seen pair or the class with the highest error rate, if one stands out."""
    worst = metrics["shipped"]["weakest"]
    if not worst:
        return []
    things = "classes" if is_plain(metrics) else "seen pairs"
    called = worst["predictions"][0]
    return [
        f"Of the {things} with {failures.FEWEST_CLIPS} tested clips or more, it is weakest on "
        f"“{pair_name(worst['verb'], worst['object'])}”: {worst['errors']:,} of "
        f"{counted(worst['clips'], 'clip')} wrong, most often as "
        f"“{pair_name(called['verb'], called['object'])}”."
    ]


def _without_a_verdict(metrics: Metrics) -> list[str]:
    """Where composition is not judged, says why not, and what is known all the same."""
    kind, reason = metrics["verdict"]["kind"], metrics["verdict"]["reason"]
    if reason not in (FIXED_LIST, NO_UNSEEN_PAIRS):
        return []
    sentences = []
    if kind == "not_learnt":
        sentences.append("It does not beat guessing. Check that the labels line up with the clips.")
    if is_plain(metrics):
        return sentences

    untested = "so new combinations of a verb and an object are not tested"
    if reason == FIXED_LIST:
        sentences.append(_against_the_object(metrics))
        sentences.append(f"The labels look like a fixed list of actions, {untested}.")
    elif metrics["provenance"]["split"] != "train":
        sentences.append(
            f"No clip here shows an unseen pair, {untested}. To test them, hold some pairs out of "
            "training, as the split command does."
        )
    return sentences


def _against_the_object(metrics: Metrics) -> str:
    """Says whether a model of a fixed list of actions beats naming each object's usual verb."""
    shipped = metrics["shipped"]
    confuses_verbs = False
    for failure in metrics["seen_failures"]:
        if any(mistake["object"] == failure["object"] for mistake in failure["predictions"]):
            confuses_verbs = True
    if shipped["usual_verb"] == shipped["accuracy"] and not confuses_verbs:
        return "The object gives the action away, so it is not known whether it reads the verb."
    lower_bound, _ = shipped["interval"]
    if lower_bound > shipped["usual_verb"]:
        return "It does more than spot the object."
    return "It may do no more than spot the object."


def _torc(metrics: Metrics) -> list[str]:
    """Warns if TORC, the loss that teaches the direction of time, was on and did not take hold."""
    settings = metrics["provenance"].get("settings") or {}
    # The entropy term alone does not act on the cosine.
    is_on = settings.get("torc.weight") and settings.get("torc.terms") != "entropy"
    cosine = look_up(metrics, "temporal.reverse_cosine")
    if not is_on or cosine is None or cosine <= _BLIND_TO_DIRECTION or is_plain(metrics):
        return []
    return [
        "TORC has not taken hold in this epoch’s model: a clip and its reverse have almost "
        f"the same verb feature, with a cosine of {cosine:.2f}. Train for longer, or raise "
        "model.head.motion_gain, as the variant best does."
    ]


def _majority_baseline(metrics: Metrics) -> str:
    """Returns the words for the baseline that gives every clip the most frequent label."""
    return "naming the commonest class" if is_plain(metrics) else "naming the commonest pair"


def _trained_on_tested_recordings(metrics: Metrics) -> bool:
    """Whether the model trained on any tested clip, or on another clip of its recording."""
    provenance = metrics["provenance"]
    return bool(provenance.get("from_trained_recordings") or provenance.get("trained_on"))
