"""Whether trained adapters learn the direction of an action, on real clips of new recordings.

    python -m benchmarks.reversal --labels=events.csv --verb=sitdown --opposite=standup

It trains `custom:small` on plain classes, whose table needs a `recording` column. The recordings
are dealt into as many parts as there are seeds, and each seed tests another part. So every clip is
tested once, and the spread covers both the seed and the recordings. The last epoch is tested, since
a few hundred clips leave too few for choosing one. A run that was stopped goes on.
"""

import collections
import contextlib
import dataclasses
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import rcore_jax
from benchmarks import commands, experiments
from benchmarks.output import Row, show
from input_pipeline.clips import Clip
from input_pipeline.labels import Labels, read_labels
from rcore_jax.cli import options
from rcore_jax.core.config import Config
from rcore_jax.devices import compilation_cache
from rcore_jax.runs.folder import RunFolder
from rcore_jax.training.descent import Descent


def main() -> None:
    parser = commands.parser(__doc__)
    experiments.add_options(parser, "runs/reversal", (1, 2, 3))
    parser.add_argument("--labels", type=options.path, required=True)
    parser.add_argument("--verb", required=True, help="whose clips are played backwards")
    parser.add_argument("--opposite", required=True, help="which they should then be called")
    parser.add_argument("--methods", nargs="+", default=("c2c", "rcore"))
    parser.add_argument("--shuffled", action="store_true", help="train on shuffled labels")
    arguments = parser.parse_args()
    if len(arguments.seeds) < 2:
        parser.error("give two seeds or more, since each tests what the others train on")
    clips = read_labels(arguments.labels).clips
    parts = _deal_recordings(clips, len(arguments.seeds))
    out = arguments.out / ("shuffled" if arguments.shuffled else "true")

    rows = []
    for method in arguments.methods:
        measured = []
        for seed, tested in zip(arguments.seeds, parts, strict=True):
            fold = _fold(clips, tested, seed if arguments.shuffled else None)
            config = rcore_jax.load_config(f"custom:small,{method}", {"seed": seed})
            labels = Labels(arguments.labels, fold)
            folder = out / f"{method}-seed{seed}"
            measured.append(_measure(config, labels, folder, arguments.verb, arguments.opposite))
            print(f"{folder}: {measured[-1]}", file=sys.stderr)
        row = Row(method=method)
        for name in measured[0]:
            row[name] = experiments.spread([figures[name] for figures in measured])
        rows.append(row)
    show(rows, arguments.json)


def _deal_recordings(clips: Sequence[Clip], count: int) -> list[list[str | None]]:
    """Divides the recordings into parts with about as many clips, by placing the largest first."""
    sizes = collections.Counter(clip.recording for clip in clips)
    parts: list[list[str | None]] = [[] for _ in range(count)]
    for recording, _ in sizes.most_common():
        smallest = min(parts, key=lambda part: sum(sizes[name] for name in part))
        smallest.append(recording)
    return parts


def _fold(
    clips: Sequence[Clip], tested: Sequence[str | None], shuffling_seed: int | None
) -> tuple[Clip, ...]:
    """Tests the `tested` recordings and trains on the others, whose labels a seed shuffles."""
    test = [dataclasses.replace(c, split="test") for c in clips if c.recording in tested]
    others = [clip for clip in clips if clip.recording not in tested]
    verbs = [clip.verb for clip in others]
    if shuffling_seed is not None:
        np.random.default_rng(shuffling_seed).shuffle(verbs)
    train = [
        dataclasses.replace(clip, verb=verb, split="train")
        for clip, verb in zip(others, verbs, strict=True)
    ]
    return tuple(train + test)


def _measure(
    config: Config, labels: Labels, folder: Path, verb: str, opposite: str
) -> dict[str, float]:
    """Trains one model, and returns its figures on the test clips, each times 100."""
    compilation_cache.enable(config.data)
    learnt = Descent(config, (), contextlib.ExitStack()).learn_fold(labels, RunFolder(folder))
    evaluation = learnt.evaluator.evaluate_at(learnt.evaluator.prior, learnt.weights, "test")
    probes = evaluation.probes
    assert probes
    assert probes.reverse_cosine is not None

    # With plain classes, a pair's index is its verb's.
    truth = evaluation.outcomes.truth
    predicted = evaluation.outcomes.predicted
    shows_verb = truth == labels.vocabulary.verbs.index(verb)
    opposite_index = labels.vocabulary.verbs.index(opposite)
    shares = {
        "accuracy": predicted == truth,
        "commonest class": labels.vocabulary.train_counts.argmax() == truth,
        "frames shuffled": probes.shuffled == truth,
        "reverse cosine": probes.reverse_cosine,
        f"{verb} called {opposite}": predicted[shows_verb] == opposite_index,
        "the same, reversed": probes.reversed[shows_verb] == opposite_index,
    }
    return {name: 100 * float(np.mean(values)) for name, values in shares.items()}


if __name__ == "__main__":
    commands.run(main)
