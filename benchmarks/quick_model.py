"""The quick model's head, fitted many times on one set's cached features."""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from benchmarks import commands
from input_pipeline.clips import Clip
from input_pipeline.labels import Labels, read_labels
from input_pipeline.labels.vocabulary import Vocabulary
from input_pipeline.loading.feature_set import FeaturesInMemory
from rcore_jax.core.config import Config
from rcore_jax.evaluation import score_files
from rcore_jax.evaluation.folds import EvaluatedFolds
from rcore_jax.experiments import building
from rcore_jax.inference import features
from rcore_jax.models.recogniser import Recogniser
from rcore_jax.towers import text_embeddings


class QuickModel:
    """It scores in NumPy, since JAX would compile for every size of test part."""

    def __init__(self, config: Config, labels: Labels) -> None:
        self._architecture, towers = building.load(config, labels.vocabulary)
        records, _ = features.cached(
            self._architecture, towers, labels.clips, config.data, config.train
        )
        self._features = records.by_source()
        self._read = text_embeddings.TextReader(config.model, config.data)

    def logits(
        self,
        train: Sequence[Clip],
        test: Sequence[Clip],
        vocabulary: Vocabulary,
        seed: int = 0,
        options: Mapping[str, Any] | None = None,
        as_shipped: bool = False,
    ) -> Float[np.ndarray, "N V O"]:
        """Names of `vocabulary` that `train` lacks are scored as `predict` scores new names."""
        settings = self._architecture.head.model_copy(update={"options": dict(options or {})})
        head: Any = Recogniser(self._architecture.model_copy(update={"head": settings})).head
        labels = Labels(Path("The training clips"), tuple(train)).all_in("train")
        fit = head.fit(labels, self._of(train), self._read, seed)
        weights = head.with_names(
            fit.weights, labels.vocabulary, vocabulary, fit.embeddings, self._read
        )
        x = head.architecture.blocks.clip_vectors(self._of(test))
        verb, object_ = (
            x @ weights[f"head.{n}.kernel"] + weights[f"head.{n}.bias"] for n in ("verb", "object")
        )
        prior = fit.prior if as_shipped else fit.prior.as_fitted()
        bias = prior.offsets(vocabulary.seen, logit_scale=1)
        return verb[..., None] + object_[:, None] + weights["head.prior"] + bias

    def tested(self, folds: Sequence[Labels], **arguments: Any) -> EvaluatedFolds:
        """Each fold's evaluation and its test clips. The `arguments` are those of `logits`."""
        results = []
        for fold in folds:
            test = fold.split("test")
            logits = self.logits(fold.split("train"), test, fold.vocabulary, **arguments)
            results.append((score_files.evaluate(logits, fold, "test"), test))
        return results

    def _of(self, clips: Sequence[Clip]) -> Mapping[str, np.ndarray]:
        return FeaturesInMemory.of([self._features[clip.source] for clip in clips]).blocks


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
