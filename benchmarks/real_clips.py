"""Accuracy and informedness on real clips: `quick`, its ablations, and the papers' heads.

    python -m benchmarks.real_clips LABELS... [--config=quick:light] [--seeds=5] [--json]

Each table is cross-validated in crossed folds, as `rcore crossvalidate` does it. A seed deals the
folds anew. Figures are in percent, as the mean ± the standard deviation over seeds. The papers'
heads train on the same cached features, on the first round of the first seed's folds.
"""

import contextlib
import dataclasses
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import commands
from benchmarks.output import Row, show
from benchmarks.quick_model import QuickModel
from input_pipeline.clips import Clip
from input_pipeline.labels import Labels, read_labels
from rcore_jax import load_config
from rcore_jax.core.config import Config
from rcore_jax.core.prior import PairPrior
from rcore_jax.devices import compilation_cache
from rcore_jax.evaluation import headline, metrics_json
from rcore_jax.evaluation.assessment import Assessment
from rcore_jax.evaluation.evaluation import Evaluation
from rcore_jax.evaluation.folds import EvaluatedFolds, pool_assessments
from rcore_jax.experiments import config_files
from rcore_jax.runs.folder import RunFolder
from rcore_jax.training.crossvalidation import made_folds
from rcore_jax.training.descent import Descent

_ABLATIONS = {
    "without the prior on pairs": {"plausibility": False},
    "without names": {"names": False},
    "without reversed clips": {"backwards": False},
}
_FIGURES = (
    {"as shipped": "shipped.accuracy", "commonest pair": "shipped.commonest_pair"}
    | {name: headline.PATHS[name] for name in ("seen", "unseen", "H.M.", "informedness")}
    | {"opposite verbs": "opposite_verbs.unseen"}
)
_OBJECT_ONLY = {
    "as shipped": "shipped.usual_verb",
    "seen": "object_only.seen",
    "unseen": "object_only.unseen",
    "H.M.": "object_only.harmonic_mean",
    "opposite verbs": "opposite_verbs.object_only.unseen",
}
_NAME_FOLDS = 5


def main() -> None:
    parser = commands.parser(__doc__, "quick")
    parser.add_argument("labels", nargs="+", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--no_ablations", action="store_true")
    parser.add_argument("--no_trained_heads", action="store_true", help="they take minutes")
    arguments, config = commands.parse(parser)
    compilation_cache.enable(config.data)
    tables: dict[str, Any] = {"pairs": [], "new_names": []}
    for path in arguments.labels:
        labels, name = read_labels(path), {"set": path.resolve().parent.name}
        systems: dict[str, Any] = {"quick": {}} | ({} if arguments.no_ablations else _ABLATIONS)
        rows = [*_fitted_rows(config, labels, systems, range(arguments.seeds))]
        for method in () if arguments.no_trained_heads else ("c2c", "rcore"):
            variant = f"{arguments.config}{',' if ':' in arguments.config else ':'}{method}"
            trained = load_config(variant, arguments.overrides)
            tests = [[*_trained(trained, folds)] for folds in made_folds(labels, 5, 0, False)]
            rows.append(_row(method, [_metrics(labels, *tests)]))
        tables["pairs"] += [name | row for row in rows]
        model = QuickModel(config, labels)
        tables["new_names"] += [
            name | new_names(model, labels, kind) for kind in ("verb", "object")
        ]
    show(tables, arguments.json)


def new_names(model: QuickModel, labels: Labels, kind: str) -> Row:
    """A fifth of the names at a time lose all their clips, and come back as words alone."""
    names, hits = getattr(labels.vocabulary, f"{kind}s"), []
    order = np.random.default_rng(0).permutation(len(names))
    for new in (np.sort(order[fold::_NAME_FOLDS]) for fold in range(min(_NAME_FOLDS, len(names)))):
        is_new = [names.index(getattr(clip, kind)) in new for clip in labels.clips]
        train, test = (
            [c for c, flag in zip(labels.clips, is_new, strict=True) if flag == side]
            for side in (0, 1)
        )
        known = Labels(labels.path, tuple(train)).all_in("train")
        logits = model.logits(known, test, labels.vocabulary).max(axis=2 if kind == "verb" else 1)
        hits += [
            names[best] == getattr(clip, kind)
            for best, clip in zip(logits.argmax(axis=1), test, strict=True)
        ]
    return {"new": f"{kind}s", "right": 100 * float(np.mean(hits)), "by chance": 100 / len(names)}


def _fitted_rows(
    config: Config, labels: Labels, systems: dict[str, Any], seeds: range
) -> Iterator[Row]:
    def fitted(labels: Labels, seed: int, options: dict[str, Any]) -> dict[str, Any]:
        changes = {f"model.head.options.{name}": value for name, value in options.items()}
        model = QuickModel(
            config_files.parse(config.model_dump(), changes | {"seed": seed}), labels
        )
        crossed, plain = made_folds(labels, 5, seed, is_fit_cheap=True)
        return _metrics(labels, model.tested(crossed), model.tested(plain, as_shipped=True))

    for system, options in systems.items():
        runs = [fitted(labels, seed, options) for seed in seeds]
        yield _row(system, runs)
        if not options:
            yield _row("by the object alone", runs, _OBJECT_ONLY)
    # Every shuffle has other clips to play backwards, so one has to do.
    yield _row("on shuffled labels", [fitted(_shuffled(labels, 0), 0, {})])


def _shuffled(labels: Labels, seed: int) -> Labels:
    """Each clip gets the pair of another."""
    others = (labels.clips[i] for i in np.random.default_rng(seed).permutation(len(labels.clips)))
    clips = (
        dataclasses.replace(clip, verb=other.verb, object=other.object)
        for clip, other in zip(labels.clips, others, strict=True)
    )
    return Labels(labels.path, tuple(clips))


def _trained(config: Config, folds: Sequence[Labels]) -> Iterator[tuple[Evaluation, list[Clip]]]:
    for fold in folds:
        with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
            learnt = Descent(config, (), stack).learn(fold, RunFolder(Path(scratch)))
            yield learnt.evaluator.evaluate(learnt.weights, "test").main, fold.split("test")


def _metrics(labels: Labels, crossed: EvaluatedFolds, plain: EvaluatedFolds) -> dict[str, Any]:
    pooled = pool_assessments(
        [(Assessment.of(evaluation), clips) for evaluation, clips in crossed],
        [(Assessment.of(evaluation), clips) for evaluation, clips in plain],
        labels,
        PairPrior(),
    )
    return metrics_json.build(pooled, None, labels, "test", {})


def _row(system: str, runs: Sequence[dict[str, Any]], paths: dict[str, str] = _FIGURES) -> Row:
    def figure(path: str) -> str:
        values = [value for run in runs if (value := headline.look_up(run, path)) is not None]
        spread = f" ± {statistics.stdev(values):.1f}" if values[1:] else ""
        return f"{statistics.mean(values):z.1f}{spread}" if values else ""

    kinds = [
        run["verdict"]["reason"] or run["verdict"]["kind"] for run in runs if paths is _FIGURES
    ]
    figures = {name: figure(paths[name]) if name in paths else "" for name in _FIGURES}
    return {"system": system} | figures | {"verdicts": ", ".join(dict.fromkeys(kinds))}


if __name__ == "__main__":
    commands.run(main)
