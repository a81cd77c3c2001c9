"""Writes a result whole: its metrics, its predictions, the labels to check and the page."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from input_pipeline import files
from input_pipeline.labels import Labels
from input_pipeline.labels.tables import write_results
from input_pipeline.settings import MixingSettings
from rcore_jax.evaluation import label_checks, metrics_json, predictions, results
from rcore_jax.evaluation.assessment import Assessment
from rcore_jax.evaluation.comparison import System
from rcore_jax.evaluation.explanations import Explain
from rcore_jax.evaluation.ranking import Ranking
from rcore_jax.evaluation.verdict import FIXED_LIST
from rcore_jax.report import latex, pages, tables
from rcore_jax.timeline.events import HeldOut


def publish(
    folder: Path,
    assessment: Assessment,
    validation: Assessment | None,
    labels: Labels,
    split: str,
    origin: Mapping[str, Any],
    *,
    name: str | None = None,
    history: Sequence[Mapping[str, Any]] = (),
    mixing: MixingSettings | None = None,
    explanations: Explain | None = None,
    timeline: HeldOut | None = None,
) -> dict[str, Any]:
    """Writes `results.FILES`, and returns the metrics. A failure leaves the old files.

    Args:
        folder: Made if need be. Its other files are left alone.
        assessment: A model on one split, or the pooled folds of a cross-validation.
        validation: The same model on val, which tunes the bias on unseen pairs.
        labels: Every clip. The evaluated ones are those of `split`, or those of the folds.
        split: `train`, `val` or `test`. Give `test` for pooled folds.
        origin: Further `provenance`: any of `epoch` (which may be None), `seed`, `settings`, and
            `trained_on`, the ids of evaluated clips that the model or its parent trained on.
        name: The page's title. By default, the folder's name.
        history: The rows of `history.jsonl`, for the learning curves.
        mixing: CPR's settings, to show a few mixed clips.
        explanations: Called for a handful of clips, to show what drove their predictions. It may
            raise `UserError` for a clip that cannot be read.
        timeline: How the model's timelines did on held-out recordings, if it has a frame model.
    """
    metrics = metrics_json.build(assessment, validation, labels, split, origin)
    if timeline:
        metrics["timeline"] = timeline.scores
    judge = assessment.for_probabilities(metrics["verdict"]["reason"] == FIXED_LIST)
    reads_unseen = metrics["verdict"]["kind"] == "composes"
    doubts = label_checks.doubts(judge, judge.clips(labels, split), labels, reads_unseen)
    name = name or folder.resolve().name
    result = results.Results(folder, metrics)
    page = pages.report(
        result, assessment, labels, doubts, name, history, mixing, explanations, timeline
    )
    with files.staged(folder) as scratch:
        write_results(scratch / "predictions.csv", predictions.rows(assessment, labels, split))
        write_results(scratch / "labels_to_check.csv", label_checks.rows(doubts))
        files.write_json(scratch / "metrics.json", metrics)
        files.write_text(scratch / "report.html", page)
    return metrics


def publish_comparison(folder: Path, systems: Sequence[System], ranking: Ranking) -> None:
    """Writes the page, and its tables as Markdown, LaTeX and CSV."""
    every = tables.summaries(systems)
    every += tables.papers(systems)
    every += tables.tests(systems)
    markdown = "\n\n".join(table.markdown() for table in every)
    with files.staged(folder) as scratch:
        files.write_text(scratch / "tables.md", f"{markdown}\n")
        files.write_text(scratch / "tables.tex", latex.document(every))
        write_results(scratch / "tables.csv", tables.csv_rows(systems))
        files.write_text(scratch / "report.html", pages.comparison(systems, ranking))
