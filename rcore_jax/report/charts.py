"""The charts of a report and of a comparison: which series each one has, and on what axes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from rcore_jax.evaluation import calibration, headline
from rcore_jax.evaluation.comparison import System
from rcore_jax.evaluation.summaries import Summaries
from rcore_jax.evaluation.support import MIN_CLIPS, PairResults
from rcore_jax.report.plots import Axis, Plot, Series

# The rows of `history.jsonl`, one for each epoch.
History = Sequence[Mapping[str, Any]]

_COSINE = "temporal.reverse_cosine"
_COSINE_TITLE = "Cosine of the verb feature, forward against reversed"
_COSINE_AXIS = Axis("", -1, 1, {-1: "−1", 0: "0", 1: "1"})
_SHORTCUT_TITLE = "Unseen clips taken for a seen pair"
_MOST_POINTS = 400
# A series' style picks its colour.
_GREY, _FIRST_COLOUR, _THIRD_COLOUR = -1, 0, 2


def learning_curves(history: History, best_epoch: int | None, with_unseen: bool) -> list[Plot]:
    """Returns charts of a run's metrics on val by epoch, with the epoch that was kept marked.

    Only `with_unseen` do they show how it did on unseen pairs.
    """
    panels = {"Accuracy": {"seen": headline.PATHS["seen"]}}
    if with_unseen:
        panels["Accuracy"] |= {name: headline.PATHS[name] for name in ("unseen", "H.M.")}
        panels[_SHORTCUT_TITLE] = {
            "any seen pair": headline.PATHS["shortcut"],
            "a frequent one": "shortcuts.fcp_of_all_unseen",
        }
    panels[_COSINE_TITLE] = {"cosine": _COSINE}
    epochs = np.arange(1, len(history) + 1)
    lines = {}
    for title, paths in panels.items():
        lines[title] = [
            Series(name, epochs, _on_val(history, path), style)
            for style, (name, path) in enumerate(paths.items())
        ]
    return _plots_by_epoch(lines, best_epoch)


def overlaid_curves(systems: Sequence[System], with_unseen: bool) -> list[Plot]:
    """Returns charts of metrics on val by epoch, with a line for each system that has a history.

    Only `with_unseen` do they show how each did on unseen pairs.
    """
    panels = {"Seen accuracy": headline.PATHS["seen"]}
    if with_unseen:
        panels["Unseen accuracy"] = headline.PATHS["unseen"]
        panels[_SHORTCUT_TITLE] = headline.PATHS["shortcut"]
    panels[_COSINE_TITLE] = _COSINE
    lines: dict[str, list[Series]] = {title: [] for title in panels}
    for style, system in enumerate(systems):
        histories = [run.history() for run in system.runs]
        histories = [history for history in histories if history]
        if histories:
            for title, path in panels.items():
                lines[title].append(_mean_over_seeds(system.name, histories, path, style))
    return _plots_by_epoch(lines)


def trade_off(summaries: Summaries, metrics: Mapping[str, Any]) -> Plot | None:
    """Returns a chart of seen against unseen accuracy, as the bias on unseen pairs grows.

    Dots mark no bias, and any that was tuned. None unless there are both seen and unseen clips.
    """
    if not calibration.has_trade_off(summaries.open_world):
        return None
    worlds = {"open world": summaries.open_world, "closed world": summaries.closed_world}
    if np.array_equal(summaries.open_world.unseen.pair, summaries.closed_world.unseen.pair):
        worlds = {"open and closed world": summaries.open_world}
    series = []
    for style, (name, world) in enumerate(worlds.items()):
        curve = calibration.Sweep.of(world).curve
        shown = np.unique(np.linspace(0, len(curve.seen) - 1, _MOST_POINTS).astype(int))
        series.append(Series(name, curve.unseen[shown], curve.seen[shown], style))

    unbiased = {group: metrics["open_world"][group]["composition"] for group in ("seen", "unseen")}
    series.append(_dot("no bias", unbiased, _GREY))
    if metrics["calibrated"]["bias"] is not None:
        series.append(_dot("bias tuned on val", metrics["calibrated"], _THIRD_COLOUR))
    if "calibrated_in_train" in metrics:
        series.append(_dot("bias chosen in train", metrics["calibrated_in_train"], _THIRD_COLOUR))

    x = Axis.percent("Unseen accuracy", most=max(np.max(each.x) for each in series))
    y = Axis.percent(most=max(np.max(each.y) for each in series))
    return Plot("Seen accuracy", x, y, series)


def support_against_accuracy(pairs: PairResults) -> Plot | None:
    """Returns a chart with a dot for each unseen pair, sized by its clips, and grey if it has few.

    Support is the training clips of a pair's verb times those of its object, on a log scale. None
    if it is the same for all.
    """
    if len(np.unique(pairs.support)) < 2:
        return None
    exponents = np.log10(np.maximum(pairs.support, 1))
    radii = 2 + 5 * np.sqrt(pairs.clips / max(pairs.clips.max(), 50))
    has_enough = pairs.clips >= MIN_CLIPS
    groups = [
        (f"under {MIN_CLIPS} clips", ~has_enough, _GREY),
        (f"{MIN_CLIPS} or more", has_enough, _FIRST_COLOUR),
    ]
    series = [
        Series(name, exponents[chosen], pairs.accuracy[chosen], style, radii[chosen])
        for name, chosen, style in groups
        if chosen.any()
    ]
    x = Axis.powers_of_ten("Support", exponents)
    return Plot("Accuracy of an unseen pair", x, Axis.percent(), series)


def _dot(name: str, accuracies: Mapping[str, float], style: int) -> Series:
    """Returns one point of the chart of seen against unseen accuracy."""
    return Series(name, [accuracies["unseen"]], [accuracies["seen"]], style, radii=5)


def _on_val(history: History, path: str) -> Float[np.ndarray, " epochs"]:
    """Returns the val metric at a dotted path for each epoch, with NaN where it is undefined."""
    return np.array([headline.look_up(row.get("val"), path) for row in history], float)


def _mean_over_seeds(name: str, histories: Sequence[History], path: str, style: int) -> Series:
    """Returns a val metric's mean over seeds, in a band of one deviation, for the shared epochs."""
    epochs = min(len(history) for history in histories)
    values = np.ma.masked_invalid([_on_val(history[:epochs], path) for history in histories])
    mean = values.mean(axis=0).filled(np.nan)
    spread = values.std(axis=0, ddof=1).filled(0) if len(histories) > 1 else None
    return Series(name, np.arange(1, epochs + 1), mean, style, spread=spread)


def _plots_by_epoch(lines: Mapping[str, list[Series]], marker: int | None = None) -> list[Plot]:
    """Returns a chart for each title's lines. Lines and charts that have no values are left out."""
    plots = []
    for title, candidates in lines.items():
        series = [line for line in candidates if np.isfinite(line.y).any()]
        if series:
            x = Axis.epochs(max(np.size(line.x) for line in series))
            y = _COSINE_AXIS if title == _COSINE_TITLE else Axis.percent()
            plots.append(Plot(title, x, y, series, marker))
    return plots
