"""The sentences that back a verdict up, made from `metrics.json`.

A function that returns a list gives no sentence where its finding does not apply.
"""

from collections.abc import Mapping
from typing import Any

from input_pipeline.names import pair_name
from rcore_jax.core.prior import EVEN_SHARE
from rcore_jax.evaluation.headline import counted, look_up
from rcore_jax.evaluation.verdict import FEWEST_CLIPS
from rcore_jax.report.expectation import percent

Metrics = Mapping[str, Any]

_GROUPS = "seen", "unseen"
_COLLAPSES = {
    "verb": "the right object and the wrong verb",
    "object": "the right verb and the wrong object",
    "dual": "both the verb and the object wrong",
}
# A cosine between the verb features of a clip and of its reverse.
_BLIND_TO_DIRECTION = 0.9
_ENOUGH_RECORDINGS = 20


def figures(metrics: Metrics) -> str:
    """Gives seen and unseen accuracy beside the object alone, and then the informedness.

    With clips of only one group it is empty, since the accuracy to expect has said as much.
    """
    groups = [group for group in _GROUPS if metrics["clips"][group]]
    if len(groups) < 2 and metrics["shipped"]:
        return ""
    accuracies = " and ".join(
        f"{percent(metrics['open_world'][group]['composition'])} on {group} pairs"
        for group in groups
    )
    if metrics["object_only"] is None:
        return f"It gets {accuracies}."

    subject = "It"
    if metrics["new_share"] == EVEN_SHARE:
        subject = "Set to expect as many unseen clips as seen ones, it"
    blind = " and ".join(percent(metrics["object_only"][group]) for group in groups)
    sentence = f"{subject} gets {accuracies}; by the object alone it could get {blind}."
    if metrics["informedness"] is None:
        return sentence
    return (
        f"{sentence} Its informedness is {_with_interval(metrics, 'informedness')}, where 0 is "
        "blind to the verb and 100 is perfect."
    )


def on_composition(kind: str | None, reason: str | None, metrics: Metrics) -> list[str]:
    """Returns the details that follow a verdict of this `kind` and `reason`, in reading order."""
    sentences = _next_steps(kind, reason, metrics)
    if kind != "not_learnt":
        sentences += _never_right(kind, metrics)
        sentences += _opposite_verbs(metrics)
        sentences += _shortcut_errors(kind, metrics)
        sentences += _frame_order(metrics)
    # The figures with a bias come last, so that no other sentence is taken to be about them.
    return sentences + torc(metrics) + _calibrated_in_train(metrics)


def against_the_object(metrics: Metrics) -> str:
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


def weakest(metrics: Metrics) -> list[str]:
    """Names the seen pair or class with most errors, and says how it does on opposite verbs."""
    sentences = []
    if metrics["seen_failures"]:
        worst = metrics["seen_failures"][0]
        sentences.append(
            f"It loses most on “{_name(worst)}”: {worst['errors']:,} of "
            f"{counted(worst['clips'], 'clip')}, most often to “{_name(worst['predictions'][0])}”."
        )
    return sentences + _opposite_verbs(metrics)


def torc(metrics: Metrics) -> list[str]:
    """Warns if TORC, the loss that teaches the direction of time, was on and did not take hold."""
    settings = metrics["provenance"].get("settings") or {}
    # The entropy term alone does not act on the cosine.
    is_on = settings.get("torc.weight") and settings.get("torc.terms") != "entropy"
    cosine = look_up(metrics, "temporal.reverse_cosine")
    if not is_on or cosine is None or cosine <= _BLIND_TO_DIRECTION:
        return []
    return [
        "TORC has not taken hold in this epoch’s model: a clip and its reverse have almost "
        f"the same verb feature, with a cosine of {cosine:.2f}. Train for longer, or raise "
        "model.head.motion_gain, as the variant best does."
    ]


def _calibrated_in_train(metrics: Metrics) -> list[str]:
    """Gives the figures once more, with the bias on unseen pairs that each fold chose in train.

    A head that hardly ever names an unseen pair has an informedness of 0 whether or not it reads
    the verb. With the bias it names some, so that these figures can tell.
    """
    calibrated = metrics.get("calibrated_in_train")
    if not calibrated:
        return []
    blind = calibrated["object_only"]
    sentences = [
        "With a bias towards unseen pairs, which each fold chose on its training clips, it gets "
        f"{percent(calibrated['seen'])} on seen pairs and {percent(calibrated['unseen'])} on "
        f"unseen pairs; by the object alone it could get {percent(blind['seen'])} and "
        f"{percent(blind['unseen'])}."
    ]
    if calibrated["informedness"] is not None:
        sentences.append(f"Its informedness is then {_with_interval(calibrated, 'informedness')}.")
    return sentences


def _next_steps(kind: str | None, reason: str | None, metrics: Metrics) -> list[str]:
    """Says what left a verdict open or doubtful, and what the user can do about it."""
    is_cross_validated = bool(metrics["provenance"].get("folds"))
    if is_cross_validated:
        get_more = "Film more clips."
    else:
        get_more = "Cross-validate, so that every clip is tested, or film more."

    if not metrics["clips"]["unseen"]:
        if is_cross_validated or metrics["provenance"]["split"] == "train":
            return []
        return ["To find out, hold some pairs out of training, as the split command does."]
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


def _informedness_given_object(metrics: Metrics) -> list[str]:
    """Explains why an informedness that is surely above 0 did not show that the verb is read."""
    lower_bound, _ = metrics["intervals"]["informedness"]
    if lower_bound <= 0 or metrics["informedness_given_object"] is None:
        return []
    given_object = _with_interval(metrics, "informedness_given_object")
    return [f"Among the clips whose object it gets right, that is {given_object}."]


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
    """Names unseen pairs that are never right, which a good average can hide."""
    lost = [
        f"“{_name(pair)}” ({pair['clips']:,} clips)"
        for pair in metrics["failures"]
        if pair["errors"] == pair["clips"] and pair["clips"] >= FEWEST_CLIPS
    ]
    if not lost or kind == "shortcut":
        return []
    return [f"Some unseen pairs it never gets right, such as {' and '.join(lost[:2])}."]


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
    in_order = metrics["open_world"]["unseen"]["verb"]
    if not metrics["temporal"] or in_order is None:
        return []
    shuffled = metrics["temporal"]["shuffled"]["unseen"]["verb"]
    return [
        f"On unseen pairs, it gets {percent(in_order)} of the verbs right, and {percent(shuffled)} "
        "when the frames are shuffled."
    ]


def _with_interval(metrics: Metrics, name: str) -> str:
    """Returns a metric with its 95% interval, as in "29 (15 to 43)"."""
    low, high = metrics["intervals"][name]
    return f"{metrics[name]:z.0f} ({low:z.0f} to {high:z.0f})"


def _name(pair: Mapping[str, Any]) -> str:
    return pair_name(pair["verb"], pair["object"])
