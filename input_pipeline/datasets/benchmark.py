"""A rendered benchmark for comparing methods, with dials for how sparse and how skewed train is.

Its verbs are motions, changes of state and static relations, so a method that only looks at what
moves is found out. Val and test hold every pair equally often, and do not change with `sparsity` or
`skew`.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from jaxtyping import Int

from input_pipeline.clips import SPLITS
from input_pipeline.datasets import custom, register_dataset, scenes
from input_pipeline.datasets.rendering import Rendered, rendered_once
from input_pipeline.labels import Labels
from input_pipeline.settings import BenchmarkSettings, DataSettings

STATIC_VERBS = tuple(verb for verb, action in scenes.VERBS.items() if action.on_mat is not None)

_VERSION = 1
_TRAIN_CLIPS_PER_OBJECT = 256
_CLIPS_PER_PAIR = {"val": 5, "test": 10}


@register_dataset("benchmark")
def read(settings: DataSettings) -> Labels:
    """Returns the benchmark's labels, rendering its clips once, unless `data.labels` is set."""
    if settings.labels is not None:
        return custom.read(settings)
    dials = settings.benchmark
    name = f"benchmark-v{_VERSION}-sparsity{dials.sparsity}-skew{dials.skew}-seed{dials.seed}"
    folder = Path(settings.cache).expanduser() / name
    return rendered_once(folder, "benchmark's", _clips(dials))


def train_counts(dials: BenchmarkSettings) -> Int[np.ndarray, "V O"]:
    """Returns the number of training clips of each pair.

    Each object ranks the verbs, drops the last ones, and shares its clips by Zipf's law. The ranks
    form a Latin square, so all verbs and all objects are equally common.
    """
    size = len(scenes.VERBS)
    rng = np.random.default_rng(dials.seed)
    ranks = (rng.permutation(size)[:, None] + rng.permutation(size)) % size
    kept = size - round(dials.sparsity * size)
    shares = np.arange(1.0, kept + 1) ** -dials.skew
    counts = np.maximum(np.rint(_TRAIN_CLIPS_PER_OBJECT * shares / shares.sum()), 1)
    counts_by_rank = np.pad(counts.astype(np.int64), (0, size - kept))
    return counts_by_rank[ranks]


def _clips(dials: BenchmarkSettings) -> Iterator[Rendered]:
    for verb, object_, split, rng in _plan(dials):
        yield Rendered(verb, object_, split, scenes.render(verb, object_, rng))


def _plan(dials: BenchmarkSettings) -> Iterator[tuple[str, str, str, np.random.Generator]]:
    """Yields each clip's verb, object and split, and a random generator of its own.

    Its seed does not depend on the other clips, so val and test do not change when train does.
    """
    verbs = list(scenes.VERBS)
    objects = list(scenes.OBJECTS)
    for (i, j), trained in np.ndenumerate(train_counts(dials)):
        counts = {"train": int(trained)} | _CLIPS_PER_PAIR
        for split, count in counts.items():
            for take in range(count):
                rng = np.random.default_rng([dials.seed, SPLITS.index(split), i, j, take])
                yield verbs[i], objects[j], split, rng
