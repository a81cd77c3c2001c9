"""How often is a model that cannot read the verb said to compose, and how often a good one?

    python -m benchmarks.verdicts [--seeds=200] [--json]

Each trial draws clips on a grid of pairs, and cross-validates a model in crossed folds. Three of
the models are `quick`'s head, on features that carry nothing, the object alone, or both the verb
and the object. The first two lean to unseen pairs by a random amount. The fourth spots the object,
more often in some pairs than in others, and often names a verb that its fold lacks. Clips of a
recording look alike. The figures are the percent of the trials that got each verdict.
"""

import argparse
import collections
import dataclasses
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from benchmarks.output import Row, show
from input_pipeline.clips import Clip, Source
from input_pipeline.labels import Labels
from rcore_jax.evaluation import bootstrap, metrics, score_files
from rcore_jax.evaluation.folds import pool
from rcore_jax.evaluation.opposites import NO_OPPOSITE
from rcore_jax.probe import regression
from rcore_jax.probe.problem import Component, Problem, Reversed
from rcore_jax.training.crossvalidation import made_folds

KINDS = "composes", "partly", "shortcut", "not_learnt", "too_few_clips"
_WIDTH = 24


@dataclasses.dataclass(frozen=True)
class Grid:
    pairs: list[tuple[int, int]]
    clips: int
    per_recording: int


GRIDS = {
    "full": Grid([*itertools.product(range(3), range(4))], 180, 3),
    "sparse": Grid([(v, (v + step) % 8) for v in range(8) for step in (0, 1, 3)], 240, 4),
    "tiny": Grid([*itertools.product(range(2), range(2))], 32, 1),
}

Scorer = Callable[[Bool[np.ndarray, " N"], Bool[np.ndarray, " N"]], Float[np.ndarray, "K V O"]]


def _fitted(verb_signal: float, object_signal: float) -> Callable[..., Scorer]:
    def model(verbs: Any, objects: Any, recordings: Any, rng: np.random.Generator) -> Scorer:
        moves, looks, scenes, noise = rng.normal(size=(4, len(verbs), _WIDTH))
        x = verb_signal * moves[verbs] + object_signal * looks[objects] + scenes[recordings] + noise
        lean = regression.EvidenceWeights(unseen_mass=rng.uniform(-1, 3))
        mix = regression.EvidenceWeights(verb=10, object=10) if verb_signal else lean
        mix = mix._replace(verb_both_ways=0, object_both_ways=0)
        names = np.zeros((objects.max() + 1, 1))
        every = np.ones(_WIDTH)
        problem = Problem(
            x,
            verbs=Component(verbs, every, np.zeros((_WIDTH, verbs.max() + 1))),
            objects=Component(objects, every, np.zeros((_WIDTH, objects.max() + 1))),
            object_names=names,
            opposites=np.full(verbs.max() + 1, NO_OPPOSITE),
            reversed=Reversed(x[:0], np.zeros(0, int)),
        )

        def score(train: Any, test: Any) -> Any:
            verb, object_, prior = regression.solve(problem.only(train), mix)
            return verb(x[test])[..., None] + object_(x[test])[:, None] + prior

        return score

    return model


def _names_the_gap(verbs: Any, objects: Any, recordings: Any, rng: np.random.Generator) -> Scorer:
    shape = verbs.max() + 1, objects.max() + 1
    whims = rng.random((len(verbs), shape[0]))[recordings] + rng.random((len(verbs), shape[0]))

    is_spotted = rng.random(len(verbs)) < rng.uniform(0.4, 1, shape)[verbs, objects]
    spotted = np.where(is_spotted, objects, rng.integers(shape[1], size=len(verbs)))

    def score(train: Any, test: Any) -> Any:
        is_missing = np.zeros(shape)
        is_missing[verbs, objects] = 1
        is_missing[verbs[train], objects[train]] = 0
        return 10 * np.eye(shape[1])[spotted[test], None] + whims[test][..., None] + is_missing / 2

    return score


MODELS = {
    "random labels": _fitted(0, 0),
    "object only": _fitted(0, 2),
    "names the gap": _names_the_gap,
    "good": _fitted(3, 3),
}


def verdict(grid: Grid, model: str, seed: int) -> str:
    rng = np.random.default_rng(seed)
    verbs, objects = np.array(grid.pairs)[rng.permutation(grid.clips) % len(grid.pairs)].T
    recordings = np.arange(grid.clips) // grid.per_recording
    clips = (
        Clip(str(i), f"verb {v}", f"object {o}", Source(Path(str(i))), None, str(recording))
        for i, (v, o, recording) in enumerate(zip(verbs, objects, recordings, strict=True))
    )
    labels, tests = Labels(Path("The simulated clips"), tuple(clips)), []
    score = MODELS[model](verbs, objects, recordings, rng)
    for fold in made_folds(labels, 5, seed, is_fit_cheap=True)[0]:
        splits = np.array([clip.split or "" for clip in fold.clips])
        scores = score(splits == "train", splits == "test")
        tests.append((score_files.evaluate(scores, fold, "test"), fold.split("test")))
    pooled = pool(tests, labels)
    tested_in = bootstrap.recordings_of(pooled.clips(labels, "test"))
    return metrics.composition(pooled, tested_in)["verdict"]["kind"]


def measure(grid: str, model: str, seeds: int) -> Row:
    tally = collections.Counter(verdict(GRIDS[grid], model, seed) for seed in range(seeds))
    return {"grid": grid, "model": model} | {kind: 100 * tally[kind] / seeds for kind in KINDS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    cases = itertools.product(MODELS, GRIDS)
    show([measure(grid, model, arguments.seeds) for model, grid in cases], arguments.json)


if __name__ == "__main__":
    main()
