"""Whether any model takes the shortcut, from its scores alone."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from input_pipeline.errors import UserError
from input_pipeline.labels import read_labels
from input_pipeline.labels.rows import Rows
from input_pipeline.settings import ReadingSettings
from rcore_jax.evaluation import metrics_json, results, score_files
from rcore_jax.evaluation.assessment import Assessment


def score(
    labels: str | Path | Rows,
    test: ArrayLike | os.PathLike[str],
    val: ArrayLike | os.PathLike[str] | None = None,
    *,
    out: str | Path | None = None,
    videos: str | Path | None = None,
    scale: float = 1.0,
    reading: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Every metric of a model's scores, laid out as `metrics.json`.

    Args:
        labels: A CSV file, or a folder of `*_pairs.json`, with a train and a test split. Or
            its rows, as dictionaries with a `path`, `verb`, `object` and `split`.
        test: Scores `[N, V, O]` or `[N, V·O]`, as an array or a `.npy` file. Rows follow the
            split's clips; verbs and objects are each sorted by code point.
        val: The same for the validation split. It tunes the bias on unseen pairs.
        out: A folder for `report.html`, `metrics.json`, and the CSV files of predictions and of
            labels to check.
        videos: Where the clips are, if not beside the labels. Only the report uses it.
        scale: The probabilities in the results are the softmax of `scale` × the scores, unless
            every row is a probability distribution already. No metric depends on it.
        reading: Settings for the label file, such as `{"encoding": "cp1252"}`.
    """
    if not 0 < scale < math.inf:
        raise UserError(f"The scale is {scale}, but must be a number above 0.")
    folder = None if out is None else Path(out).expanduser()
    if folder:
        results.refuse_to_overwrite_a_run(folder)
    labelled = read_labels(labels, videos, ReadingSettings.model_validate(reading or {}))
    validation = None
    if val is not None:
        validation = Assessment.of(score_files.evaluate(val, labelled, "val"))
    assessment = Assessment.of(score_files.evaluate(test, labelled, "test", scale))
    labelled.warn_of_oddities()
    origin = {"scores": str(test) if isinstance(test, str | os.PathLike) else None}
    if folder is None:
        return metrics_json.build(assessment, validation, labelled, "test", origin)
    from rcore_jax.report.publishing import publish

    return publish(folder, assessment, validation, labelled, "test", origin)
