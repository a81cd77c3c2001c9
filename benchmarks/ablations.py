"""What CPR, TORC and independent towers each do on the rendered benchmark, on two schedules.

    python -m benchmarks.ablations [--epochs 12 36] [--variants c2c rcore] [--seeds 1 2 3] [--json]

Each figure is an H.M. at the epoch chosen on val, as the mean ± the standard deviation over seeds.
All but the first are on test. The ramps keep their share of the schedule. Finished runs are read,
so the command can be stopped and run again.
"""

import csv
import itertools
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks import commands, experiments
from benchmarks.experiments import spread
from benchmarks.output import Row, show
from input_pipeline.datasets import scenes
from input_pipeline.datasets.benchmark import STATIC_VERBS
from rcore_jax import load_config
from rcore_jax.runs.folder import RunFolder

# A method with one field changed.
_CHANGED: dict[str, tuple[str, dict[str, Any]]] = {
    "groups_of_32": ("rcore", {"cpr.group_size": 32}),
    "groups_of_3": ("rcore", {"cpr.group_size": 3}),
    "groups_of_1": ("rcore", {"cpr.group_size": 1}),
    "seen_labels": ("rcore", {"cpr.label_space": "seen"}),
    "shared_gain": ("shared", {"model.head.motion_gain": 8}),
    "independent_gain": ("independent", {"model.head.motion_gain": 8}),
}
_VARIANTS = "c2c", "no_cpr", "rcore", "best", "shared", "independent", *_CHANGED
_GROUPS = {
    "all verbs": {*scenes.VERBS},
    "moving": {*scenes.VERBS} - {*STATIC_VERBS},
    "static": {*STATIC_VERBS},
}


def main() -> None:
    parser = commands.parser(__doc__)
    experiments.add_options(parser, "runs/ablations", (1, 2, 3))
    parser.add_argument("--epochs", type=int, nargs="+", default=(12, 36))
    parser.add_argument("--variants", nargs="+", default=_VARIANTS)
    arguments = parser.parse_args()
    cases = itertools.product(arguments.epochs, arguments.variants)
    show([_row(*case, arguments.seeds, arguments.out) for case in cases], arguments.json)


def _row(epochs: int, variant: str, seeds: Sequence[int], out: Path) -> Row:
    method, change = _CHANGED.get(variant, (variant, {}))
    usual = load_config(name := f"benchmark:{method}")
    ramps = {"torc": usual.torc, "cpr.margin_loss": usual.cpr.margin_loss}
    fields: dict[str, int | str] = {"train.epochs": epochs} | {
        f"{part}.{edge}": getattr(ramp, edge) * epochs // usual.train.epochs
        for part, ramp in ramps.items()
        for edge in ("start_epoch", "end_epoch")
    }
    out /= f"{epochs}-epochs"
    runs = experiments.train(name, seeds, out / variant if change else out, fields | change)
    on_val = spread([_best_on_val(run.folder) for run in runs])
    return {"epochs": epochs, "variant": variant, "val": on_val} | {
        group: spread([_harmonic_mean(run.folder, verbs) for run in runs])
        for group, verbs in _GROUPS.items()
    }


def _best_on_val(run: Path) -> float:
    validations = [epoch["val"] for epoch in RunFolder(run).history() if epoch["val"]]
    return max(float(val["open_world"]["harmonic_mean"]["composition"]) for val in validations)


def _harmonic_mean(run: Path, verbs: set[str]) -> float:
    with (run / "predictions.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["verb"] in verbs]
    return statistics.harmonic_mean(
        statistics.mean(100 * int(row["correct"]) for row in rows if row["seen"] == seen)
        for seen in "01"
    )


if __name__ == "__main__":
    commands.run(main)
