"""The test of composition in words: whether the model composes, and the figures behind that.

None of these figures is of the model that a user gets, unless that gives the very same answers.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

from rcore_jax.evaluation.headline import look_up, number
from rcore_jax.evaluation.verdict import judged_figures
from rcore_jax.report import findings
from rcore_jax.report.expectation import percent
from rcore_jax.report.typesetting import Heading, Table

Metrics = Mapping[str, Any]

_ACCURACIES = {"seen": "seen", "unseen": "unseen", "H.M.": "harmonic_mean"}


class _Wording(NamedTuple):
    """A `label` for a badge, and the sentence beside it."""

    label: str
    title: str


_BY_KIND = {
    "composes": _Wording("Composes", "It composes: unseen pairs cost it little or nothing."),
    "partly": _Wording(
        "Partly composes", "It partly composes: it does worse on unseen pairs than on seen ones."
    ),
    "shortcut": _Wording(
        "Shortcut", "It takes the shortcut: it knows seen pairs, and fails on unseen ones."
    ),
    "not_learnt": _Wording(
        "Not learnt", "It has not learnt: even on seen pairs, it does not beat guessing."
    ),
    "too_few_clips": _Wording(
        "Too few clips", "There are too few test clips to tell whether it composes."
    ),
    None: _Wording(
        "No verdict", "These results do not say whether it composes: train or evaluate it again."
    ),
}
_BY_REASON = {
    "verb_untested": _Wording(
        "Cannot tell",
        "These clips cannot show whether it reads the verb: no unseen pair was tested beside "
        "another verb on the same object.",
    ),
    "verb_unproven": _Wording(
        "Cannot tell", "It has not been shown to read the verb of an unseen pair."
    ),
    "verb_not_read": _Wording(
        "Shortcut", "It takes the shortcut: on unseen pairs, it guesses the verb from the object."
    ),
    "verb_barely_read": _Wording(
        "Partly composes",
        "It partly composes: on unseen pairs it reads the verb a little, and mostly guesses it "
        "from the object.",
    ),
}


@dataclasses.dataclass(frozen=True)
class Verdict:
    """What the report, the terminal and the model card say of composition.

    Attributes:
        kind: The verdict's kind in `metrics.json`, or None if the results have none.
        label: A word or two for a badge.
        title: A sentence on whether the model composes.
        setting: Sentences on how this test differs from the model that a user gets.
        figures: The accuracies and the informedness, beside those of the object alone.
        next_steps: Sentences on what left the verdict open, and on what would settle it.
        details: Further findings, a sentence or two each.
    """

    kind: str | None
    label: str
    title: str
    setting: list[str]
    figures: Table
    next_steps: list[str]
    details: list[str]


def verdict(metrics: Metrics) -> Verdict | None:
    """Puts the verdict of a `metrics.json` into words. None if composition is not judged."""
    judged = judged_figures(metrics)
    if judged is None:
        return None
    kind, reason = judged["verdict"]["kind"], judged["verdict"]["reason"]
    wording = _wording(kind, reason, judged)
    return Verdict(
        kind=kind,
        label=wording.label,
        title=wording.title,
        setting=_setting(judged),
        figures=_figures(judged),
        next_steps=findings.next_steps(kind, reason, judged),
        details=findings.details(kind, judged),
    )


def _wording(kind: str | None, reason: str | None, metrics: Metrics) -> _Wording:
    """Returns the wording for a verdict, unless the usual one would contradict the accuracies."""
    seen = metrics["open_world"]["seen"]["composition"]
    unseen = metrics["open_world"]["unseen"]["composition"]
    if seen is None:
        title = "No clip here shows a seen pair, so this cannot tell whether it composes."
        return _Wording("Cannot tell", title)
    if reason:
        return _BY_REASON[reason]
    if kind == "partly" and unseen >= seen:
        title = "It partly composes: it gets unseen pairs, but is poor on seen ones."
        return _Wording(_BY_KIND[kind].label, title)
    return _BY_KIND[kind]


def _setting(metrics: Metrics) -> list[str]:
    """Says whose figures these are, if not those of the one model that a user gets."""
    sentences = []
    folds = metrics["provenance"].get("folds")
    if folds:
        sentences.append(f"The test pools {folds} models, each trained without some of the pairs.")
    share = metrics["new_share"]
    if share is not None and share != look_up(metrics, "shipped.new_share"):
        expected = percent(100 * share)
        subject = "They are" if folds else "For this test, it is"
        sentences.append(f"{subject} set to expect an unseen pair in {expected} of the clips.")
    return sentences


def _figures(metrics: Metrics) -> Table:
    """Returns the table behind the verdict, without any column that was not measured."""
    accuracies = {key: metrics["open_world"][key]["composition"] for key in _ACCURACIES.values()}
    rows = _beside_the_object("The model", "The object alone", {**metrics, **accuracies})
    calibrated = metrics.get("calibrated_in_train")
    if calibrated:
        rows += _beside_the_object(
            "With a bias towards unseen pairs", "The object alone, with that bias", calibrated
        )
    headings = [Heading("", "Percent right")]
    headings += [Heading("", name) for name in _ACCURACIES]
    headings.append(Heading("", "informedness"))
    measured = [column for column, cell in enumerate(rows[0]) if cell != number(None)]
    return Table("Beside the object alone", headings, rows).with_columns(measured)


def _beside_the_object(name: str, blind_name: str, figures: Metrics) -> list[list[str]]:
    """Returns a row with a model's figures, and one with those of the object alone if measured."""
    own = [name]
    own += [number(figures[key]) for key in _ACCURACIES.values()]
    own.append(findings.with_interval(figures, "informedness"))
    if figures["object_only"] is None:
        return [own]
    blind = [blind_name]
    blind += [number(figures["object_only"][key]) for key in _ACCURACIES.values()]
    blind.append("0")
    return [own, blind]
