"""`report.html`, for one model or for several. Each is one file that needs no network."""

import dataclasses
import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jinja2

from input_pipeline.labels import Labels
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
from rcore_jax.report import charts, films, grids, standings, tables, timeline_scores
from rcore_jax.report.expectation import percent
from rcore_jax.report.gallery import Tests, gallery
from rcore_jax.report.spotlights import explained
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
    evaluation = assessment.main
    metrics, outcomes, vocabulary = results.metrics, evaluation.outcomes, evaluation.vocabulary
    clips = evaluation.clips(labels, metrics["provenance"]["split"])
    tests = Tests.to_show(assessment, labels, metrics["provenance"]["split"])
    doubts = [doubt for doubt in doubts if not doubt.is_systematic][:_DOUBTS]

    def pair_of(names: dict[str, Any]) -> int:
        row = vocabulary.verbs.index(names["verb"])
        return row * len(vocabulary.objects) + vocabulary.objects.index(names["object"])

    failing = [
        (pair_of(failure), is_seen)
        for is_seen, key in enumerate(("failures", "seen_failures"))
        for failure in metrics[key]
    ]
    doubted = [doubt.clip for doubt in doubts]
    # The gallery decodes while the model explains.
    with ThreadPoolExecutor(1) as pool:
        shown = pool.submit(gallery, tests, failing, doubted, results.folder)
        explanations = list(explained(evaluation, clips, explain)) if explain else []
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
        data=vars(grids.pair_map(tests.outcomes, vocabulary)) | dataclasses.asdict(shown.result()),
        frequent_above=None if evaluation.folds else vocabulary.threshold(vocabulary.train_counts),
        confusions=grids.verb_confusions(outcomes, vocabulary),
        curves=charts.learning_curves(history, metrics["provenance"].get("epoch")),
        trade_off=charts.trade_off(evaluation.summaries, metrics),
        support=charts.support_against_accuracy(support.unseen_pairs(evaluation)),
        explained=explanations,
        mixes=list(films.mixes(labels, mixing)) if mixing else [],
    )


def comparison(systems: Sequence[System], ranking: Ranking) -> str:
    return render(
        "comparison.html",
        systems=systems,
        metrics=systems[0].runs[0].metrics,
        ranking=ranking,
        outcome=standings.outcome(ranking),
        verdicts=standings.verdicts,
        settings=standings.settings(systems),
        paths=headline.PATHS,
        summary=tables.summary(systems),
        paired=tables.paired_tests(systems),
        entanglement=tables.entanglement(systems),
        papers=tables.papers(systems),
        curves=charts.overlaid_curves(ranking.systems),
    )


def _by_errors(names: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    tested = [name for name in names if name["clips"] or name["precision"] is not None]
    return sorted(tested, key=lambda name: name["clips"] * ((name["recall"] or 0) - 100))


def render(template: str, **content: Any) -> str:
    return _environment().get_template(template).render(content)


@functools.cache
def _environment() -> jinja2.Environment:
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
