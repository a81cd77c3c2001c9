"""The sentences that back a verdict up, made from the figures of the test of composition.

A function that returns a list gives no sentence where its finding does not apply.
"""

from collections.abc import Mapping
from typing import Any

from input_pipeline.names import pair_name
from rcore_jax.evaluation.headline import counted, number
from rcore_jax.evaluation.verdict import FEWEST_CLIPS
from rcore_jax.report.expectation import percent

Metrics = Mapping[str, Any]

_COLLAPSES = {
    "verb": "the right object and the wrong verb",
    "object": "the right verb and the wrong object",
    "dual": "both the verb and the object wrong",
}
_ENOUGH_RECORDINGS = 20


def details(kind: str | None, metrics: Metrics) -> list[str]:
    """Returns the findings that follow a verdict, or none if too few clips would carry them."""
    if kind == "not_learnt" or metrics["clips"]["unseen"] < FEWEST_CLIPS:
        return []
    sentences = _never_right(kind, metrics)
    sentences += _opposite_verbs(metrics)
    sentences += _shortcut_errors(kind, metrics)
    sentences += _frame_order(metrics)
    return sentences


def next_steps(kind: str | None, reason: str | None, metrics: Metrics) -> list[str]:
    """Says what left a verdict open or doubtful, and what the user can do about it."""
    is_cross_validated = bool(metrics["provenance"].get("folds"))
    if is_cross_validated:
        get_more = "Film more clips."
    else:
        get_more = "Cross-validate, so that every clip is tested, or film more."

    if not metrics["clips"]["seen"]:
        if is_cross_validated:
            return ["Film each pair in several recordings."]
        return ["Test some clips of seen pairs too."]
    if reason == "verb_untested":
        return ["Test each object with two verbs or more."]
    if reason in ("verb_not_read", "verb_unproven"):
        sentences = _informedness_given_object(metrics)
        if reason == "verb_unproven":
            sentences.append(get_more)
        return sentences
    if kind == "too_few_clips":
        return [_why_too_few(metrics), get_more]
    if kind == "not_learnt":
        return ["Check that the labels line up with the clips, and with any scores."]
    return []


def with_interval(metrics: Metrics, name: str) -> str:
    """Returns a metric with its 95% interval, as in "29 (15 to 43)", or "n/a" if it has none."""
    if metrics[name] is None:
        return number(None)
    low, high = metrics["intervals"][name]
    return f"{metrics[name]:z.0f} ({low:z.0f} to {high:z.0f})"


def _informedness_given_object(metrics: Metrics) -> list[str]:
    """Explains why an informedness that is surely above 0 did not show that the verb is read."""
    lower_bound, _ = metrics["intervals"]["informedness"]
    if lower_bound <= 0 or metrics["informedness_given_object"] is None:
        return []
    given_object = with_interval(metrics, "informedness_given_object")
    return [
        f"Among the clips whose object it gets right, its informedness is {given_object}, "
        "and so may be 0."
    ]


def _why_too_few(metrics: Metrics) -> str:
    """Says whether a verdict lacked clips, recordings, or only a narrow enough interval."""
    clips = metrics["clips"]
    fewest_clips = min(clips.values())
    fewest_recordings = min(metrics["recordings"].values())
    if fewest_clips < FEWEST_CLIPS:
        return (
            f"It was tested on {counted(clips['seen'], 'clip')} of seen pairs and "
            f"{clips['unseen']:,} of unseen ones, and a verdict needs {FEWEST_CLIPS} of each."
        )
    if fewest_recordings < min(_ENOUGH_RECORDINGS, fewest_clips):
        return f"One of the two groups comes from only {counted(fewest_recordings, 'recording')}."
    return "The intervals leave room for more than one answer."


def _never_right(kind: str | None, metrics: Metrics) -> list[str]:
    """Names pairs that are never right while they are unseen, which a good average can hide."""
    lost = [
        f"“{_name(pair)}” (0 of {pair['clips']:,})"
        for pair in metrics["failures"]
        if pair["errors"] == pair["clips"] and pair["clips"] >= FEWEST_CLIPS
    ]
    if not lost or kind == "shortcut":
        return []
    examples = " and ".join(lost[:2])
    return [f"Some pairs are always wrong when they are left out of training, such as {examples}."]


def _opposite_verbs(metrics: Metrics) -> list[str]:
    """Gives the accuracy between opposite verbs, on unseen pairs if enough of them were tested."""
    found = metrics["opposite_verbs"]
    if not found:
        return []
    verb, opposite = found["verbs"][0]
    for group in "unseen", "seen":
        if found["clips"][group] >= FEWEST_CLIPS:
            return [
                f"Between opposite verbs, such as “{verb}” and “{opposite}”, it is right on "
                f"{percent(found[group])} of the clips of {group} pairs, and would be on "
                f"{percent(found['object_only'][group])} without watching."
            ]
    return []


def _shortcut_errors(kind: str | None, metrics: Metrics) -> list[str]:
    """Says how often an unseen pair is taken for a seen one, and which half is then wrong.

    It is said only of a model that takes the shortcut, or that has no verdict.
    """
    shortcuts = metrics["shortcuts"]
    if kind not in ("shortcut", None) or not shortcuts["fsp"]:
        return []
    shares = shortcuts["fsp_collapse"]
    commonest = max(shares, key=shares.get)
    how_often = "mostly" if shares[commonest] > 50 else "most often"
    return [
        f"It takes {percent(shortcuts['fsp_of_all_unseen'])} of the clips of unseen pairs for a "
        f"seen pair, {how_often} with {_COLLAPSES[commonest]}."
    ]


def _frame_order(metrics: Metrics) -> list[str]:
    """Compares verb accuracy on unseen pairs with the frames in order and shuffled."""
    if not metrics["temporal"]:
        return []
    in_order = metrics["open_world"]["unseen"]["verb"]
    shuffled = metrics["temporal"]["shuffled"]["unseen"]["verb"]
    return [
        f"On unseen pairs, it gets {percent(in_order)} of the verbs right, and {percent(shuffled)} "
        "when the frames are shuffled."
    ]


def _name(pair: Mapping[str, Any]) -> str:
    return pair_name(pair["verb"], pair["object"])
