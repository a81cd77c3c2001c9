"""`report.html`, for one model or for several. Each is one file that needs no network."""

import dataclasses
import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jinja2

from input_pipeline.labels import Labels
from input_pipeline.labels.vocabulary import Vocabulary
from input_pipeline.names import pair_name
from input_pipeline.settings import MixingSettings
from rcore_jax.evaluation import headline, support
from rcore_jax.evaluation.assessment import Assessment
from rcore_jax.evaluation.comparison import System
from rcore_jax.evaluation.explanations import Explain
from rcore_jax.evaluation.label_checks import Doubt
from rcore_jax.evaluation.ranking import Ranking
from rcore_jax.evaluation.results import Results
from rcore_jax.evaluation.scarce_pairs import ENOUGH_CLIPS
from rcore_jax.report import (
    charts,
    comparison_text,
    filmstrips,
    grids,
    latex,
    saliency,
    tables,
    timeline_scores,
)
from rcore_jax.report.expectation import percent
from rcore_jax.report.gallery import Answers, gallery
from rcore_jax.report.verdict import skipped_notice, verdict
from rcore_jax.timeline import scoring

_DOUBTS = 8


def report(
    results: Results,
    assessment: Assessment,
    labels: Labels,
    doubts: Sequence[Doubt],
    name: str,
    history: charts.History = (),
    mixing: MixingSettings | None = None,
    explain: Explain | None = None,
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
    """
    metrics, evaluation = results.metrics, assessment.main
    vocabulary, split = evaluation.vocabulary, metrics["provenance"]["split"]
    answers = Answers.to_show(assessment, labels, split)
    doubts = [doubt for doubt in doubts if not doubt.is_systematic][:_DOUBTS]

    pair_of = functools.partial(_pair_index, vocabulary)
    failing = [(pair_of(failure), False) for failure in metrics["failures"]]
    failing += [(pair_of(failure), True) for failure in metrics["seen_failures"]]
    doubted = [doubt.clip for doubt in doubts]
    explained = []
    # The gallery decodes while the model explains.
    with ThreadPoolExecutor(1) as pool:
        shown = pool.submit(gallery, answers, failing, doubted, results.folder)
        if explain:
            clips = evaluation.clips(labels, split)
            explained = list(saliency.explained_clips(evaluation, clips, explain))
    pair_map = grids.pair_map(answers.outcomes, vocabulary)
    return render(
        "report.html",
        name=name,
        is_plain=not vocabulary.has_objects,
        thing="pair" if vocabulary.has_objects else "class",
        metrics=metrics,
        verdict=verdict(metrics),
        pair_of=pair_of,
        by_errors=_by_errors,
        doubts=doubts,
        enough_clips=ENOUGH_CLIPS,
        data=vars(pair_map) | dataclasses.asdict(shown.result()),
        frequent_above=None if evaluation.folds else vocabulary.threshold(vocabulary.train_counts),
        confusions=grids.verb_confusions(evaluation.outcomes, vocabulary),
        curves=charts.learning_curves(history, metrics["provenance"].get("epoch")),
        trade_off=charts.trade_off(evaluation.summaries, metrics),
        support=charts.support_against_accuracy(support.unseen_pairs(evaluation)),
        explained=explained,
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
        summary=tables.summary(systems),
        paired=tables.paired_tests(systems),
        entanglement=tables.entanglement(systems),
        papers=tables.papers(systems),
        latex=latex.source,
        curves=charts.overlaid_curves(ranking.systems),
    )


def _pair_index(vocabulary: Vocabulary, names: dict[str, Any]) -> int:
    """Returns the index of the pair with this `verb` and `object`, by which the script knows it."""
    verb = vocabulary.verbs.index(names["verb"])
    object_ = vocabulary.objects.index(names["object"])
    return verb * len(vocabulary.objects) + object_


def _by_errors(names: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Returns the rows of the names that were tested or predicted, with most missed clips first."""

    def missed(name: dict[str, Any]) -> float:
        return name["clips"] * (100 - (name["recall"] or 0))

    occurring = [name for name in names if name["clips"] or name["precision"] is not None]
    return sorted(occurring, key=missed, reverse=True)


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
        skipped_notice=skipped_notice,
        timeline_outcome=timeline_scores.outcome,
    )
    environment.globals["timeline_headings"] = scoring.HEADINGS
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment
