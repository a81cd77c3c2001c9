"""What evaluations have measured of a run's current model, read from their `metrics.json`."""

from collections.abc import Iterator
from typing import Any

from rcore_jax.evaluation import headline
from rcore_jax.evaluation.results import Results
from rcore_jax.runs.folder import RunFolder


def provenance(run: RunFolder, epoch: int | None) -> dict[str, Any]:
    """Returns the entries by which a `metrics.json` says which model it is of.

    They are the run's settings and, unless it was imported, its seed and the weights' `epoch`.
    The seed stands apart, so that runs which differ only in it have equal settings.
    """
    manifest = run.manifest
    settings = manifest.settings()
    if manifest.imported:
        return {"settings": settings}
    seed = settings.pop("seed")
    origin = {"epoch": epoch, "seed": seed, "settings": settings}
    if manifest.choices:
        origin["choices"] = list(manifest.choices)
    return origin


def metrics(run: RunFolder) -> dict[str, Any] | None:
    """Returns the run's own metrics, or else those that `rcore evaluate` left in it, or None."""
    return next(_current_metrics(run), None)


def unseen_bias(run: RunFolder) -> float | None:
    """Returns the bias on unseen pairs' scores that was tuned on val, or None if none was."""
    return headline.look_up(metrics(run) or {}, "calibrated.bias")


def temperature(run: RunFolder) -> float | None:
    """Returns what to divide the logits by, for probabilities that match how often it is right.

    The logits are the head's `logit_scale` × the pairs' scores. None if no evaluation fitted one.
    """
    for measured in _current_metrics(run):
        fitted = headline.look_up(measured, "probabilities.temperature")
        if fitted:
            return fitted
    return None


def _current_metrics(run: RunFolder) -> Iterator[dict[str, Any]]:
    """Yields the run's own metrics, then those of `rcore evaluate` on test, then on val.

    Any that are of another epoch than the best are out of date, and are passed over.
    """
    for folder in run.path, run.evaluation("test"), run.evaluation("val"):
        if not (folder / "metrics.json").exists():
            continue
        measured = Results.read(folder).metrics
        if measured["provenance"].get("epoch") == run.best_epoch():
            yield measured
