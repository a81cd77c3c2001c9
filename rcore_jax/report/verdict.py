"""The verdict in words: how good the model is, whether it composes, and any warning."""

import collections
import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

from rcore_jax.evaluation.headline import is_plain
from rcore_jax.report import findings
from rcore_jax.report.expectation import Expectation, expectation

Metrics = Mapping[str, Any]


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
_PLAIN_CLASSES = _Wording(
    "Plain classes", "The labels are plain classes, so composition is not judged."
)
_FIXED_LIST = _Wording(
    "Fixed list", "The labels look like a fixed list of actions, so composition is not judged."
)


@dataclasses.dataclass(frozen=True)
class Verdict:
    """What the report, the terminal and the model card say first.

    Attributes:
        kind: The verdict's kind in `metrics.json`, or None if the results have none.
        label: A word or two for a badge.
        accuracy: How often the shipped model is right, if the results measured that.
        title: A sentence on whether the model composes.
        figures: The figures behind that sentence.
        details: Further findings, a sentence or two each.
        warning: Why the figures may be too kind, if they may.
    """

    kind: str | None
    label: str
    accuracy: Expectation | None
    title: str
    figures: str
    details: list[str]
    warning: str | None

    @property
    def opening(self) -> str:
        """The paragraph on the model that a user gets: any warning, and the accuracy to expect."""
        if self.accuracy is None:
            return self.warning or ""
        return _joined(self.warning, self.accuracy.title, self.accuracy.figures)

    @property
    def headline(self) -> str:
        """The opening and the verdict on composition as one paragraph, without the details."""
        return _joined(self.opening, self.title, self.figures)

    @property
    def paragraphs(self) -> list[str]:
        """The whole text: the opening if there is one, and then all that is said of composition."""
        composition = _joined(self.title, self.figures, *self.details)
        return [self.opening, composition] if self.opening else [composition]


def verdict(metrics: Metrics) -> Verdict:
    """Puts a `metrics.json` into words."""
    kind, reason = metrics["verdict"]["kind"], metrics["verdict"]["reason"]
    if is_plain(metrics):
        wording = _unjudged(_PLAIN_CLASSES, kind)
        figures = ""
        details = findings.weakest(metrics)
    elif reason == "fixed_list":
        wording = _unjudged(_FIXED_LIST, kind)
        figures = findings.against_the_object(metrics)
        details = findings.weakest(metrics) + findings.torc(metrics)
    else:
        # Composition is judged on the head's own scores, whatever prior the other metrics are at.
        judged = {**metrics, **metrics.get("at_even_share", {})}
        wording = _on_composition(kind, reason, judged)
        figures = findings.figures(judged)
        details = findings.on_composition(kind, reason, judged)
    return Verdict(
        kind=kind,
        label=wording.label,
        accuracy=expectation(metrics),
        title=wording.title,
        figures=figures,
        details=details,
        warning=trained_on_notice(metrics),
    )


def skipped_notice(metrics: Metrics) -> str | None:
    """Says how many clips of each split could not be read. None if all could."""
    by_split = collections.Counter(clip["split"] for clip in metrics["provenance"]["skipped_clips"])
    if not by_split:
        return None
    counts = [f"{n:,} in {split}" if split else f"{n:,}" for split, n in by_split.items()]
    return f"Unreadable clips were left out: {', '.join(counts)}. metrics.json lists them."


def trained_on_notice(metrics: Metrics) -> str | None:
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


def _unjudged(wording: _Wording, kind: str | None) -> _Wording:
    """Returns the wording for labels that cannot test composition, badged if nothing was learnt."""
    if kind == "not_learnt":
        return _Wording(_BY_KIND[kind].label, wording.title)
    return wording


def _on_composition(kind: str | None, reason: str | None, metrics: Metrics) -> _Wording:
    """Returns the wording for a verdict, unless the usual one would contradict the accuracies."""
    seen = metrics["open_world"]["seen"]["composition"]
    unseen = metrics["open_world"]["unseen"]["composition"]
    if seen is None or unseen is None:
        missing = "a seen" if seen is None else "an unseen"
        title = f"No clip here shows {missing} pair, so this cannot tell whether it composes."
        return _Wording("Cannot tell", title)
    if reason:
        return _BY_REASON[reason]
    if kind == "partly" and unseen >= seen:
        title = "It partly composes: it gets unseen pairs, but is poor on seen ones."
        return _Wording(_BY_KIND[kind].label, title)
    return _BY_KIND[kind]


def _joined(*sentences: str | None) -> str:
    """Joins the sentences with spaces, and skips any that are missing."""
    return " ".join(sentence for sentence in sentences if sentence)
