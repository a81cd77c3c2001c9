"""Timelines that are learnt from uncut recordings, with each group of them held out in turn.

    python -m benchmarks.uncut LABELS [--by=person] [--seeds=3] [--no_ablations] [--json]

`--by` names the column that groups the recordings. Settings are chosen within each fold's training
recordings, and a seed deals those inner folds anew. Figures are in percent, as the mean ± the
standard deviation over seeds.
"""

import dataclasses
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import commands
from benchmarks.output import Row, show
from input_pipeline.labels import read_labels
from input_pipeline.settings import ReadingSettings
from input_pipeline.splits.recordings import recording_groups
from rcore_jax.devices import compilation_cache
from rcore_jax.experiments import building
from rcore_jax.timeline import scoring
from rcore_jax.timeline.frames import training
from rcore_jax.timeline.frames.alignment import Example
from rcore_jax.timeline.frames.encoder import FrameEncoder
from rcore_jax.timeline.labelled_spans import labelled_spans
from rcore_jax.towers.backbone import HasImageBackbone


def _without(part: str) -> Callable[[Sequence[Example], int], list[Example]]:
    return lambda examples, seed: [
        Example(span, features._replace(**{part: 0 * getattr(features, part)}))
        for span, features in examples
    ]


def _shuffled(examples: Sequence[Example], seed: int) -> list[Example]:
    """Each action keeps its times, and gets the pair of another."""
    pairs = [action.pair for example in examples for action in example.span.actions]
    others = (pairs[i] for i in np.random.default_rng(seed).permutation(len(pairs)))
    shuffled = []
    for span, features in examples:
        actions = []
        for action in span.actions:
            verb, object_ = next(others)
            actions.append(action._replace(verb=verb, object=object_))
        shuffled.append(Example(dataclasses.replace(span, actions=actions), features))
    return shuffled


_ABLATIONS = {
    "without the appearance": _without("appearance"),
    "without the motion": _without("motion"),
    "on shuffled labels": _shuffled,
}


def main() -> None:
    parser = commands.parser(__doc__, "quick:light")
    parser.add_argument("labels", type=Path)
    parser.add_argument("--by", default="recording")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--no_ablations", action="store_true")
    arguments, config = commands.parse(parser)
    compilation_cache.enable(config.data)
    reading = ReadingSettings(columns=f"recording={arguments.by}")
    labels = read_labels(arguments.labels, None, reading).all_in("train")
    architecture, weights = building.load(config, labels.vocabulary)
    tower = architecture.video
    if not isinstance(tower, HasImageBackbone):
        parser.error("A frame model needs the towers of the config `quick`.")
    encode = FrameEncoder(tower.image_backbone(lambda _: weights), config.data, config.train)
    groups, _ = recording_groups(labels.clips)
    spans = labelled_spans(labels, dict(zip(labels.clips, groups, strict=True)))
    examples = [Example(span, encode(span.path)) for span in spans]

    def scores(examples: Sequence[Example], seed: int) -> Any:
        return training.fit_and_test(examples, labels.vocabulary, 0, len(set(groups)), seed).scores

    runs = [scores(examples, seed) for seed in range(arguments.seeds)]
    rows = [_row("the timeline", runs), _row("without the video", [runs[0]["blind"]])]
    if not arguments.no_ablations:
        for name, changed in _ABLATIONS.items():
            rows.append(_row(name, [scores(changed(examples, 0), 0)]))
    show(rows, arguments.json)


def _row(system: str, runs: Sequence[dict[str, Any]]) -> Row:
    def figure(values: list[float]) -> str:
        spread = f" ± {statistics.stdev(values):.1f}" if values[1:] else ""
        return f"{statistics.mean(values):.1f}{spread}"

    figures = {name: figure([run[key] for run in runs]) for key, name in scoring.HEADINGS.items()}
    return {"system": system} | figures


if __name__ == "__main__":
    commands.run(main)
