"""An action's curve of misses against false alarms, as a chart and as settings to choose among."""

import dataclasses
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from rcore_jax.report.plots import Axis, Plot, Series
from rcore_jax.timeline import event_table

_Point = Mapping[str, Any]


@dataclasses.dataclass(frozen=True)
class Setting:
    """A sensitivity, what it gave on held-out recordings, and the `command` that uses it.

    `time_share` is the percentage of the footage that the timeline gave this action.
    """

    sensitivity: float
    found: int
    recall: float
    per_hour: float
    time_share: float
    command: str

    @classmethod
    def of(cls, point: _Point, action: Mapping[str, Any], seconds: float, model: Path) -> Self:
        """Takes a point of the action's `curve`. The other arguments are those of `Tuning.of`."""
        sensitivity = point["sensitivity"]
        words = ["rcore", "timeline", f"--model={model}"]
        if sensitivity:
            words.append(f"--sensitivity={event_table.name_of(action)}={sensitivity:g}")
        return cls(
            sensitivity=sensitivity,
            found=point["found"],
            recall=100 * point["found"] / action["labelled"],
            per_hour=3600 * point["false_alarms"] / seconds,
            time_share=100 * point["seconds"] / seconds,
            command=f"{shlex.join(words)} VIDEO",
        )


@dataclasses.dataclass(frozen=True)
class Tuning:
    """One action's chart, and the settings on it that are worth a choice, from low to high."""

    plot: Plot
    settings: list[Setting]

    @classmethod
    def of(cls, action: Mapping[str, Any], seconds: float, model: Path) -> Self:
        """Takes an action with a `curve`, the `seconds` that were scored, and the run's folder."""
        points = worth_a_choice(action["curve"])
        settings = [Setting.of(point, action, seconds, model) for point in points]
        return cls(_plot(settings), settings)


def worth_a_choice(curve: Sequence[_Point]) -> list[_Point]:
    """Returns the point at 0, and those that gain something over all that are nearer to 0.

    Above 0 that is to find more, and below 0 to raise fewer false alarms and still find something.
    So a wanted recall gets the least sensitivity that reaches it, even where a higher one counts
    fewer false alarms because they have grown together.
    """
    [untuned] = [point for point in curve if point["sensitivity"] == 0]
    chosen = [untuned]
    for point in curve:
        if point["sensitivity"] > 0 and point["found"] > chosen[-1]["found"]:
            chosen.append(point)
    for point in reversed(curve):
        is_quieter = point["false_alarms"] < chosen[0]["false_alarms"]
        if point["sensitivity"] < 0 and is_quieter and point["found"]:
            chosen.insert(0, point)
    return chosen


def _plot(settings: Sequence[Setting]) -> Plot:
    """Returns a chart of the recall against false alarms, with a larger dot for no tuning."""
    rates = [setting.per_hour for setting in settings]
    recalls = [setting.recall for setting in settings]
    radii = [3 if setting.sensitivity else 6 for setting in settings]
    series = [Series("curve", rates, recalls, 0), Series("settings", rates, recalls, 0, radii)]
    x = Axis.from_zero("False alarms an hour", max(rates))
    return Plot("Recall", x, Axis.percent(), series)
