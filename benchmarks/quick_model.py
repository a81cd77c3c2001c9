"""The quick model, fitted many times on one set's cached features."""

import argparse
import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from benchmarks import commands
from input_pipeline.clips import Clip
from input_pipeline.labels import Labels, read_labels
from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.core.config import Config
from rcore_jax.evaluation import score_files
from rcore_jax.evaluation.folds import EvaluatedFolds
from rcore_jax.towers import text_embeddings
from rcore_jax.training.fitting import Fitting


class QuickModel:
    """Fits as a fold of `rcore crossvalidate` does, with its own choice of size.

    It scores in NumPy, since JAX would compile for every size of test part.
    """

    def __init__(self, config: Config, labels: Labels) -> None:
        self._fitting = Fitting(config, (), contextlib.ExitStack())
        self.choice, _ = self._fitting.encode(labels.all_in("train"), Path.cwd())
        self._read = text_embeddings.TextReader(config.model, config.data)

    def logits(
        self, labels: Labels, test: Sequence[Clip], vocabulary: Vocabulary, as_shipped: bool = False
    ) -> Float[np.ndarray, "N V O"]:
        """Fits on the train split of `labels`, and scores the `test` clips.

        Names of `vocabulary` that the labels lack are scored as `predict` scores new names.
        """
        encoded = self._fitting.chosen_for(labels)
        fit, learnt = self._fitting.fit(encoded, labels)
        head: Any = learnt.evaluator.model.head
        weights = head.with_names(
            fit.weights, labels.vocabulary, vocabulary, fit.embeddings, self._read
        )
        x = head.architecture.blocks.clip_vectors(encoded.features_of(test).blocks)
        verb = x @ weights["head.verb.kernel"] + weights["head.verb.bias"]
        object_ = x @ weights["head.object.kernel"] + weights["head.object.bias"]
        prior = fit.prior if as_shipped else fit.prior.as_fitted()
        bias = prior.offsets(vocabulary.seen, logit_scale=1)
        return verb[..., None] + object_[:, None] + weights["head.prior"] + bias

    def tested(self, folds: Sequence[Labels], as_shipped: bool = False) -> EvaluatedFolds:
        """Returns each fold's evaluation, and its test clips."""
        results = []
        for fold in folds:
            test = fold.split("test")
            logits = self.logits(fold, test, fold.vocabulary, as_shipped)
            results.append((score_files.evaluate(logits, fold, "test"), test))
        return results


def sampling_parser(description: str | None) -> argparse.ArgumentParser:
    """For a benchmark that takes a `sample` of each of some tables, over several seeds."""
    parser = commands.parser(description, "quick")
    parser.add_argument("labels", nargs="+", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--clips", type=int, help="use a sample of so many of the training clips")
    return parser


def sample(path: Path, most: int | None) -> Labels:
    """A table's clips, or a seeded sample of its train split."""
    labels = read_labels(path)
    if most is None:
        return labels
    clips = labels.split("train") or labels.clips
    chosen = np.sort(np.random.default_rng(0).permutation(len(clips))[:most])
    return Labels(labels.path, tuple(clips[index] for index in chosen))
