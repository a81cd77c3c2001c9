"""The figures of `events.figures` as text, for the terminal, pages and model cards."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from input_pipeline.names import pair_name

# Only the commonest confusions are named, and the rest are counted.
_NAMED_CONFUSIONS = 3
# An interval of false alarms an hour that starts below this is shown to start at 0.
_LEAST_RATE = 0.01


class Row(NamedTuple):
    """One action's cells. A figure that has an interval is followed by it, in brackets."""

    action: str
    found: str
    recall: str
    false_alarms: str
    per_hour: str
    confused_with: str


HEADINGS = Row("Action", "Found", "Recall", "False alarms", "An hour", "Missed as")


def rows(scores: Mapping[str, Any]) -> list[Row]:
    """Returns `HEADINGS`, a row for each action of `scores`, and unless that is one, their sum."""
    table = [HEADINGS]
    for action in scores["actions"]:
        table.append(_row(name_of(action), action, confusions(action, action["confused_with"])))
    if len(scores["actions"]) != 1:
        table.append(_row("All actions", scores["overall"], ""))
    return table


def _row(name: str, action: Mapping[str, Any], confused_with: str) -> Row:
    recall = ""
    if action["labelled"]:
        recall = f"{action['recall']:.0f}%"
    if action["recall_interval"]:
        low, high = action["recall_interval"]
        recall += f" ({low:.0f} to {high:.0f})"
    per_hour = rate(action["false_alarms_per_hour"])
    if action["false_alarms_per_hour_interval"]:
        low, high = action["false_alarms_per_hour_interval"]
        if low < _LEAST_RATE:
            low = 0
        per_hour += f" ({rate(low)} to {rate(high)})"
    return Row(
        action=name,
        found=f"{action['found']} of {action['labelled']}",
        recall=recall,
        false_alarms=str(action["false_alarms"]),
        per_hour=per_hour,
        confused_with=confused_with,
    )


def lines(table: Sequence[Row]) -> list[str]:
    """Lays rows out in columns for the terminal: names to the left, and numbers to the right."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    laid_out = []
    for cells in table:
        name, *numbers, _ = cells
        name_width, *number_widths, _ = widths
        padded = [name.ljust(name_width)]
        padded += [cell.rjust(width) for cell, width in zip(numbers, number_widths, strict=True)]
        padded.append(cells.confused_with)
        laid_out.append("  ".join(padded).rstrip())
    return laid_out


def legend(scores: Mapping[str, Any]) -> str:
    """Says what the brackets of `rows` hold, or why there are none."""
    if scores["recordings"] == 1:
        return "There are no intervals, since one recording cannot tell how much others differ."
    if scores.get("is_one_recording"):
        return "The brackets hold 95% intervals, which are for this recording and no other."
    return "Recall and false alarms an hour have their 95% intervals in brackets."


def name_of(entry: Mapping[str, Any]) -> str:
    return pair_name(entry["verb"], entry["object"])


def rate(per_hour: float) -> str:
    """Returns a rate with two significant digits, or as a whole number if it has more."""
    return f"{per_hour:.0f}" if per_hour >= 10 else f"{per_hour:.2g}"


def confusions(action: Mapping[str, Any], others: Sequence[Mapping[str, Any]]) -> str:
    """Lists what was there in place of an action, as in `lying (3), idle (2), wrong edges (1)`."""
    named = others if len(others) <= _NAMED_CONFUSIONS + 1 else others[:_NAMED_CONFUSIONS]
    parts = []
    for other in named:
        name = "wrong edges" if name_of(other) == name_of(action) else name_of(other)
        parts.append(f"{name} ({other['count']})")
    rest = sum(other["count"] for other in others[len(named) :])
    if rest:
        parts.append(f"others ({rest})")
    return ", ".join(parts)
