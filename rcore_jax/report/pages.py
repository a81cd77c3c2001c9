"""`report.html`, for one model or for several. Each is one file that needs no network."""

import dataclasses
import functools
import shlex
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jinja2

from input_pipeline.labels import Labels
from input_pipeline.labels.vocabulary import Vocabulary
from input_pipeline.names import pair_name
from input_pipeline.settings import MixingSettings
from rcore_jax.evaluation import failures, headline, scarce_pairs, support
from rcore_jax.evaluation.assessment import Assessment
from rcore_jax.evaluation.comparison import System, are_judged
from rcore_jax.evaluation.explanations import Explain
from rcore_jax.evaluation.label_checks import Doubt
from rcore_jax.evaluation.ranking import Ranking
from rcore_jax.evaluation.results import Results
from rcore_jax.evaluation.verdict import FIXED_LIST, judged_figures
from rcore_jax.report import (
    charts,
    comparison_text,
    filmstrips,
    gallery,
    grids,
    latex,
    notices,
    saliency,
    tables,
    timeline_scores,
)
from rcore_jax.report.expectation import expectation, percent, tested_on
from rcore_jax.report.plots import Plot
from rcore_jax.report.verdict import Verdict, verdict
from rcore_jax.timeline import event_table, scoring
from rcore_jax.timeline.events import HeldOut

_DOUBTS = 8
_CONFUSED_CLASSES, _CONFUSED_VERBS = 16, 12


@dataclasses.dataclass(frozen=True)
class _Composition:
    """The second part of a report, in which every figure is of `Assessment.composition`.

    Attributes:
        metrics: `metrics.json`, with the figures that the verdict rests on.
        verdict: The verdict in words.
        has_own_answers: Whether its answers are others than those of the first part.
        confusions: Those of the verbs of unseen pairs.
        frequent_above: The training count above which a pair is frequent. Folds have no one count.
        trade_off: Seen against unseen accuracy, if both were tested.
        support: Unseen pairs' accuracy against their support, if enough of them were tested.
    """

    metrics: dict[str, Any]
    verdict: Verdict
    has_own_answers: bool
    confusions: grids.Confusions
    frequent_above: float | None
    trade_off: Plot | None
    support: Plot | None


def report(
    results: Results,
    assessment: Assessment,
    labels: Labels,
    doubts: Sequence[Doubt],
    name: str,
    history: charts.History = (),
    mixing: MixingSettings | None = None,
    explain: Explain | None = None,
    timeline: HeldOut | None = None,
) -> str:
    """Returns the page of one model's results.

    Args:
        results: The metrics, and the folder that the page will lie in.
        assessment: The evaluations that the metrics were taken from.
        labels: Every clip.
        doubts: The labels to check, the most doubtful first.
        name: The page's title.
        history: The rows of `history.jsonl`, for the learning curves.
        mixing: CPR's settings, to show a few mixed clips.
        explain: Gives the saliency maps of a clip, if the model is at hand.
        timeline: How the model's timelines did, with which the page then opens.
    """
    metrics, shipped = results.metrics, assessment.shipped
    vocabulary, split = shipped.vocabulary, metrics["provenance"]["split"]
    composition = _composition(metrics, assessment)

    # Labels are doubted, and answers explained, at a prior that may not be the shipped one. The
    # first part shows only the clips on which that makes no difference.
    agrees = assessment.agrees_with_shipped(labels, split)
    is_fixed_list = metrics["verdict"]["reason"] == FIXED_LIST
    calibrates_shipped = assessment.for_probabilities(is_fixed_list) is shipped
    if not calibrates_shipped:
        doubts = [doubt for doubt in doubts if agrees[doubt.index]]
    doubts = [doubt for doubt in doubts if not doubt.is_systematic][:_DOUBTS]

    explained = []
    # The gallery decodes while the model explains.
    with ThreadPoolExecutor(1) as pool:
        shown = pool.submit(_gallery, results, assessment, composition, labels, doubts)
        if explain:
            clips = assessment.main.clips(labels, split)
            explained = list(saliency.explained_clips(assessment.main, clips, agrees, explain))

    confusions = None
    if not vocabulary.has_objects:
        confusions = grids.confusions(shipped.outcomes, vocabulary, _CONFUSED_CLASSES)
    pair_map = grids.pair_map(shipped.outcomes, vocabulary)
    best_epoch = metrics["provenance"].get("epoch")
    return render(
        "report.html",
        name=name,
        is_plain=not vocabulary.has_objects,
        thing="pair" if vocabulary.has_objects else "class",
        metrics=metrics,
        uncut=timeline_scores.section(timeline, results.folder) if timeline else None,
        expectation=expectation(metrics),
        composition=composition,
        labelled_clips=len(labels.clips),
        pair_of=functools.partial(_pair_index, vocabulary),
        confusions=confusions,
        fewest_clips=failures.FEWEST_CLIPS,
        scarce_count=len(scarce_pairs.all_scarce(vocabulary)),
        enough_clips=scarce_pairs.ENOUGH_CLIPS,
        doubts=doubts,
        explained=explained,
        calibrates_shipped=calibrates_shipped,
        data=vars(pair_map) | dataclasses.asdict(shown.result()),
        curves=charts.learning_curves(history, best_epoch, with_unseen=composition is not None),
        mixes=filmstrips.mixed_clips(labels, mixing) if mixing else [],
    )


def comparison(systems: Sequence[System], ranking: Ranking) -> str:
    """Returns the page that compares systems."""
    return render(
        "comparison.html",
        systems=systems,
        metrics=systems[0].runs[0].metrics,
        ranking=ranking,
        outcome=comparison_text.outcome(ranking),
        verdicts=comparison_text.verdicts,
        settings=comparison_text.settings(systems),
        paths=headline.PATHS,
        in_use=tables.in_use(systems),
        composition=tables.composition(systems),
        paired=tables.paired_tests(systems),
        entanglement=tables.entanglement(systems),
        papers=tables.papers(systems),
        latex=latex.source,
        curves=charts.overlaid_curves(ranking.systems, with_unseen=are_judged(systems)),
    )


def _composition(metrics: dict[str, Any], assessment: Assessment) -> _Composition | None:
    """Returns the second part of a report, or None if composition is not judged."""
    judged, in_words = judged_figures(metrics), verdict(metrics)
    if judged is None or in_words is None:
        return None
    evaluation = assessment.composition
    vocabulary = evaluation.vocabulary
    support_chart = None
    reach = judged["reachability"]
    if reach["support_pairs"] >= support.MIN_PAIRS and reach["support_spearman"] is not None:
        support_chart = charts.support_against_accuracy(support.unseen_pairs(evaluation))
    return _Composition(
        metrics=judged,
        verdict=in_words,
        has_own_answers=evaluation is not assessment.shipped,
        confusions=grids.confusions(evaluation.outcomes.unseen, vocabulary, _CONFUSED_VERBS),
        frequent_above=None if evaluation.folds else vocabulary.threshold(vocabulary.train_counts),
        trade_off=charts.trade_off(evaluation.summaries, judged),
        support=support_chart,
    )


def _gallery(
    results: Results,
    assessment: Assessment,
    composition: _Composition | None,
    labels: Labels,
    doubts: Sequence[Doubt],
) -> gallery.Gallery:
    """Returns the clips that the two parts of a report can play."""
    metrics, shipped = results.metrics, assessment.shipped
    split = metrics["provenance"]["split"]

    def groups(
        part: gallery.Part, entries: list[dict[str, Any]], is_seen: bool
    ) -> list[gallery.Group]:
        pairs = [_pair_index(shipped.vocabulary, entry) for entry in entries]
        return [gallery.Group(part, pair, is_seen) for pair in pairs]

    answers = gallery.answers_of("model", shipped, shipped.clips(labels, split))
    listed = groups("model", metrics["seen_failures"], is_seen=True)
    listed += groups("model", metrics["shipped"]["unseen_failures"], is_seen=False)
    if composition and composition.has_own_answers:
        # The second part plays only the pairs that it lists.
        worst = groups("composition", composition.metrics["failures"], is_seen=False)
        evaluation = assessment.composition
        own = gallery.answers_of("composition", evaluation, evaluation.clips(labels, split))
        answers += [answer for answer in own if answer.group in worst]
        listed += worst
    return gallery.gallery(answers, listed, [doubt.clip for doubt in doubts], results.folder)


def _pair_index(vocabulary: Vocabulary, names: dict[str, Any]) -> int:
    """Returns the index of the pair with this `verb` and `object`, by which the script knows it."""
    verb = vocabulary.verbs.index(names["verb"])
    object_ = vocabulary.objects.index(names["object"])
    return verb * len(vocabulary.objects) + object_


def render(template: str, **content: Any) -> str:
    """Fills in a template from `templates/`. Text is escaped, and a missing value is an error."""
    return _environment().get_template(template).render(content)


@functools.cache
def _environment() -> jinja2.Environment:
    """Returns the templates' loader, with the filters that turn figures into text."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number=headline.number,
        counted=headline.counted,
        pair_name=lambda names: pair_name(*names),
        p_value=headline.p_value,
        commas="{:,}".format,
        percent=percent,
        fields=dataclasses.asdict,
        tested_on=tested_on,
        skipped_notice=notices.skipped_notice,
        trained_on_notice=notices.trained_on_notice,
        rate=event_table.rate,
        shell_word=shlex.quote,
    )
    environment.globals["timeline_headings"] = scoring.HEADINGS
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment
