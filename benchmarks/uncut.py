"""Timelines that are learnt from uncut recordings, with each group of them held out in turn.

    python -m benchmarks.uncut LABELS [--by=person] [--folds=N] [--seeds=3] [--no_ablations]
    python -m benchmarks.uncut LABELS --share=0.333 ...      # train on so many of the actions

LABELS must label every action. `--by` names the column that groups the recordings, and by default
each group is a fold. Settings are chosen within each fold's training recordings. A seed deals the
folds, and draws the actions that keep their labels. Held-out recordings are always scored against
all their labels. Figures are in percent, as the mean ± the standard deviation over seeds.
An ablation has one seed.
"""

import dataclasses
import functools
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import commands
from benchmarks.output import Row, show
from input_pipeline.errors import UserError
from input_pipeline.labels import read_labels
from input_pipeline.labels.painting import Interval
from input_pipeline.labels.vocabulary import Vocabulary
from input_pipeline.settings import ReadingSettings
from input_pipeline.splits.recordings import recording_groups
from rcore_jax.core.config import Config
from rcore_jax.devices import compilation_cache
from rcore_jax.experiments import building
from rcore_jax.timeline import scoring
from rcore_jax.timeline.baselines import BlindBaseline, scores_beside_blind
from rcore_jax.timeline.frames.encoder import FrameEncoder
from rcore_jax.timeline.frames.examples import Example
from rcore_jax.timeline.frames.fitting import Method
from rcore_jax.timeline.frames.folds import folds
from rcore_jax.timeline.labelled_spans import labelled_spans
from rcore_jax.towers.backbone import HasImageBackbone

Change = Callable[[Sequence[Example], int], list[Example]]


def unchanged(examples: Sequence[Example], seed: int) -> list[Example]:
    return list(examples)


class _System(NamedTuple):
    """A row of the results: what it does to the training labels, and to all features."""

    labels: Change = unchanged
    features: Change = unchanged
    gaps_are_idle: bool = False
    is_ablation: bool = False


def without(examples: Sequence[Example], seed: int, part: str) -> list[Example]:
    """Blanks one `part` of the features: the appearance or the motion."""
    blanked = []
    for example in examples:
        zeros = np.zeros_like(getattr(example.features, part))
        blanked.append(Example(example.span, example.features._replace(**{part: zeros})))
    return blanked


def with_shuffled_labels(
    examples: Sequence[Example], seed: int, first: Change = unchanged
) -> list[Example]:
    """Each action that `first` leaves keeps its times, and gets the pair of another."""
    examples = first(examples, seed)
    pairs = [action.pair for example in examples for action in example.span.actions]
    others = (pairs[i] for i in np.random.default_rng(seed).permutation(len(pairs)))
    shuffled = []
    for example in examples:
        actions = []
        for action in example.span.actions:
            verb, object_ = next(others)
            actions.append(action._replace(verb=verb, object=object_))
        span = dataclasses.replace(example.span, actions=actions)
        shuffled.append(Example(span, example.features))
    return shuffled


def thinned(
    examples: Sequence[Example], seed: int, share: float, at_random: bool, is_told: bool = False
) -> list[Example]:
    """Keeps a share of each recording's actions: some at random, or else the first ones.

    With `is_told`, the others are marked as unknown, or all that follows the last one that is kept.
    """
    rng = np.random.default_rng(seed)
    kept_examples = []
    for example in examples:
        actions = example.span.actions
        # Rounded at random, so that the share holds on average.
        count = int(share * len(actions) + rng.random())
        if not count:
            continue
        if at_random:
            kept = [actions[index] for index in sorted(rng.permutation(len(actions))[:count])]
            unknown = [action.interval for action in actions if action not in kept]
        else:
            kept = actions[:count]
            unknown = [Interval(kept[-1].end, example.span.end)]
        span = dataclasses.replace(example.span, actions=kept, unknown=unknown if is_told else [])
        kept_examples.append(Example(span, example.features))
    return kept_examples


def _systems(share: float | None, has_ablations: bool) -> list[dict[str, _System]]:
    """Returns groups of systems. The first of each is the timeline as it is shipped."""
    if share is None:
        systems = {"the timeline": _System()}
        if has_ablations:
            for part in "appearance", "motion":
                blank = functools.partial(without, part=part)
                systems[f"without the {part}"] = _System(features=blank, is_ablation=True)
            systems["on shuffled labels"] = _System(with_shuffled_labels, is_ablation=True)
        return [systems]

    groups = []
    for how, at_random in ("at random", True), ("from the start", False):
        some = functools.partial(thinned, share=share, at_random=at_random)
        told = functools.partial(some, is_told=True)
        systems = {how: _System(some), "told what is unknown": _System(told, gaps_are_idle=True)}
        if has_ablations:
            systems["all gaps taken as idle"] = _System(some, gaps_are_idle=True, is_ablation=True)
            shuffled = functools.partial(with_shuffled_labels, first=some)
            systems["on shuffled labels"] = _System(shuffled, is_ablation=True)
        groups.append(systems)
    return groups


def _scores(
    system: _System, examples: Sequence[Example], names: Vocabulary, fold_count: int, seed: int
) -> dict[str, Any]:
    method = Method(names, seed=seed, gaps_are_idle=system.gaps_are_idle)
    trials = []
    baselines = []
    for fitted_on, held_out in folds(system.features(examples, seed), fold_count, seed):
        changed = system.labels(fitted_on, seed)
        trials += method.trials(method.fit(changed).hmm, held_out)
        baselines += [BlindBaseline.fit([example.span for example in changed])] * len(held_out)
    return scores_beside_blind(trials, baselines)


def encoded(path: Path, by: str, config: Config) -> tuple[list[Example], Vocabulary]:
    """Returns the labelled recordings with their features, which are cached, and their names."""
    compilation_cache.enable(config.data)
    labels = read_labels(path, None, ReadingSettings(columns=f"recording={by}")).all_in("train")
    architecture, weights = building.load(config, labels.vocabulary)
    tower = architecture.video
    if not isinstance(tower, HasImageBackbone):
        raise UserError("A frame model needs the towers of the config `quick`.")
    encode = FrameEncoder(tower.image_backbone(lambda _: weights), config.data, config.train)
    groups, _ = recording_groups(labels.clips)
    spans = labelled_spans(labels, dict(zip(labels.clips, groups, strict=True)))
    return [Example(span, encode(span.path)) for span in spans], labels.vocabulary


def main() -> None:
    parser = commands.parser(__doc__, "quick:light")
    parser.add_argument("labels", type=Path)
    parser.add_argument("--by", default="recording")
    parser.add_argument("--folds", type=int)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--share", type=float, help="of the training actions that are labelled")
    parser.add_argument("--no_ablations", action="store_true")
    arguments, config = commands.parse(parser)
    examples, names = encoded(arguments.labels, arguments.by, config)
    fold_count = arguments.folds or len(examples)

    rows = []
    for systems in _systems(arguments.share, not arguments.no_ablations):
        runs = {}
        for name, system in systems.items():
            seeds = range(1 if system.is_ablation else arguments.seeds)
            runs[name] = [_scores(system, examples, names, fold_count, seed) for seed in seeds]
            rows.append(_row(name, runs[name]))
        shipped = next(iter(runs.values()))
        rows.append(_row("without the video", [run["blind"] for run in shipped]))
    show(rows, arguments.json)


def _row(system: str, runs: Sequence[dict[str, Any]]) -> Row:
    row = {"system": system}
    for key, name in scoring.HEADINGS.items():
        row[name] = with_spread([run[key] for run in runs])
    return row


def with_spread(values: Sequence[float]) -> str:
    """Returns the mean and, of several values, their standard deviation."""
    spread = f" ± {statistics.stdev(values):.1f}" if values[1:] else ""
    return f"{statistics.mean(values):.1f}{spread}"


if __name__ == "__main__":
    commands.run(main)
