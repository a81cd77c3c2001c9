"""Do the intervals cover the truth, and is the verdict right, for simulated models of known nature?

    python -m benchmarks.intervals [--seeds=200] [--json]

Half of the clips show trained pairs, of 6 verbs × 6 objects. In recordings of five clips, a
recording's own accuracy is drawn around the model's, so that its clips correlate by 0.3.
"""

import argparse
import collections
import dataclasses
import itertools

import numpy as np
from jaxtyping import Int

from benchmarks.output import Row, show
from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.evaluation import metrics, ranking
from rcore_jax.evaluation.evaluation import Evaluation
from rcore_jax.evaluation.outcomes import harmonic_mean
from rcore_jax.evaluation.summaries import summarise

SIDE, CORRELATION = 6, 0.3
KINDS = "composes", "partly", "shortcut", "not_learnt", "too_few_clips"
VOCABULARY = Vocabulary(
    tuple("abcdef"),
    tuple("uvwxyz"),
    np.array([np.roll([20, 8, 4, 0, 0, 0], i) for i in range(SIDE)]),
)


@dataclasses.dataclass(frozen=True)
class Model:
    """Its accuracies, and whether a wrong answer is the object's usual pair where it can be."""

    kind: str
    seen: float
    unseen: float
    errs_to_usual_pair: bool = True


MODELS = {
    "good": Model("composes", 0.9, 0.88),
    "half good": Model("partly", 0.9, 0.47),
    "shortcut": Model("shortcut", 0.9, 0.03),
    "random": Model("not_learnt", 1 / SIDE**2, 1 / SIDE**2, errs_to_usual_pair=False),
}


def simulate(
    model: Model, clips: int, per_recording: int, rng: np.random.Generator
) -> tuple[Evaluation, Int[np.ndarray, " N"]]:
    """An evaluation, and each clip's recording."""
    seen, pairs = VOCABULARY.seen, SIDE**2
    is_seen, recordings = np.arange(clips) < clips // 2, np.arange(clips) // per_recording
    truth = np.where(is_seen, *(rng.choice(np.flatnonzero(mask), clips) for mask in (seen, ~seen)))
    accuracy = np.where(is_seen, model.seen, model.unseen)
    total = 1 / CORRELATION - 1
    own = rng.beta(total * accuracy, total * (1 - accuracy))[recordings * per_recording]
    wrong, usual = (truth + rng.integers(1, pairs, clips)) % pairs, truth % SIDE * (SIDE + 1)
    wrong = np.where(model.errs_to_usual_pair & (usual != truth), usual, wrong)
    scores = np.eye(pairs)[np.where(rng.random(clips) < own, truth, wrong)]
    return Evaluation(VOCABULARY, summarise([scores], truth, VOCABULARY, seen)), recordings


def measure(name: str, clips: int, per_recording: int, seeds: int) -> Row:
    """In percent of the seeds: each interval's coverage, each verdict, and false winners."""
    model, tally = MODELS[name], collections.Counter[str]()
    truths = {
        "seen": model.seen,
        "unseen": model.unseen,
        "harmonic_mean": harmonic_mean(model.seen, model.unseen) or 0,
    }
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        (evaluation, recordings), (twin, _) = (
            simulate(model, clips, per_recording, rng) for _ in range(2)
        )
        judged = metrics.composition(evaluation, recordings)
        for metric, interval in judged["intervals"].items():
            if interval and metric in truths:
                tally[metric] += interval[0] <= 100 * truths[metric] <= interval[1]
        tally[judged["verdict"]["kind"]] += 1
        ours, theirs = evaluation.outcomes, twin.outcomes
        lead = ranking.difference(ours.right[None], theirs.right[None], ours.is_seen, recordings)
        tally["false_winner"] += not lead.low <= 0 <= lead.high
    shares = {key: 100 * tally[key] / seeds for key in (*truths, *KINDS, "false_winner")}
    return {"model": name, "clips": clips, "per_recording": per_recording} | shares


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    cases = itertools.product((1, 5), (10, 100, 1000), MODELS)
    show([measure(name, n, size, arguments.seeds) for size, n, name in cases], arguments.json)


if __name__ == "__main__":
    main()
