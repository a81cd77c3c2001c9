"""The handful of metrics that a log line or a comparison shows, and numbers as text."""

from collections.abc import Mapping
from typing import Any

# Where each is in `metrics.json`.
PATHS = {
    "seen": "open_world.seen.composition",
    "unseen": "open_world.unseen.composition",
    "H.M.": "open_world.harmonic_mean.composition",
    "informedness": "informedness",
    "shortcut": "shortcuts.fsp_of_all_unseen",
    "FSP": "shortcuts.fsp",
    "FCP": "shortcuts.fcp",
}


def look_up(metrics: Mapping[str, Any] | None, path: str) -> Any:
    """Returns the value at a dotted path in nested dictionaries, or None if there is none."""
    value: Any = metrics
    for key in path.split("."):
        value = value.get(key) if value else None
    return value


def is_plain(metrics: Mapping[str, Any]) -> bool:
    """Whether these results are of plain classes, whose one object has an empty name."""
    objects = look_up(metrics, "names.objects") or []
    return [each["name"] for each in objects] == [""]


def number(value: float | None, digits: int = 1) -> str:
    """Returns a number as text, never as "-0.0", or "n/a" for None."""
    return "n/a" if value is None else f"{value:z.{digits}f}"


def counted(count: int, noun: str) -> str:
    """Returns a count with its noun, as in "1 clip", "1,200 clips" and "3 classes"."""
    if count == 1:
        return f"1 {noun}"
    plural = f"{noun}es" if noun.endswith("ss") else f"{noun}s"
    return f"{count:,} {plural}"


def p_value(value: float | None) -> str:
    """Returns a p-value as text, to three decimals."""
    if value is None:
        return "n/a"
    if value < 0.001:
        return "< 0.001"
    return f"{value:.3f}"


def line(metrics: Mapping[str, Any]) -> str:
    """Returns the headline metrics on one line, without those that were not measured."""
    figures = []
    for name, path in PATHS.items():
        value = look_up(metrics, path)
        if value is not None:
            figures.append(f"{name} {number(value)}")
    return "  ".join(figures)
