"""How a model's timelines did on held-out recordings, for the report and the terminal.

`scores` are the entry `timeline` of a run's metrics. Those of an earlier release lack `actions`.
"""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rcore_jax.evaluation.headline import counted
from rcore_jax.report import held_out_mistakes
from rcore_jax.report.expectation import percent
from rcore_jax.report.tuning import Tuning
from rcore_jax.timeline import event_table, scoring
from rcore_jax.timeline.events import HeldOut

_ACTIONS_IN_TERMINAL = 8


@dataclasses.dataclass(frozen=True)
class ActionPanel:
    """An entry of `actions`, with its `name`, what its false alarms were, and any `tuning`."""

    name: str
    figures: Mapping[str, Any]
    false_alarms_during: str
    tuning: Tuning | None


@dataclasses.dataclass(frozen=True)
class Section:
    """What templates/uncut.html shows. `data` is for its script, which plays the mistakes."""

    title: str
    sentences: list[str]
    table: list[event_table.Row]
    panels: list[ActionPanel]
    data: dict[str, Any]


def section(held_out: HeldOut, home: Path) -> Section:
    """Returns the opening of a report that lies in the folder `home`."""
    scores = held_out.scores
    panels = []
    for action in scores.get("actions", []):
        tuning = Tuning.of(action, scores["seconds"], held_out.model) if "curve" in action else None
        during = event_table.confusions(action, action["false_alarms_during"])
        panels.append(ActionPanel(event_table.name_of(action), action, during, tuning))
    return Section(
        title=title(scores),
        sentences=sentences(scores),
        table=event_table.rows(scores) if panels else [],
        panels=panels,
        data=held_out_mistakes.script_data(held_out.events, home),
    )


def title(scores: Mapping[str, Any]) -> str:
    """Says in one sentence, with no full stop, what the timelines found and at what cost."""
    footage = "new parts of its one recording" if scores["is_one_recording"] else "new recordings"
    if "overall" not in scores:
        return f"In {footage}, it is right for {percent(scores['frames'])} of the time"
    overall = scores["overall"]
    per_hour = event_table.rate(overall["false_alarms_per_hour"])
    false_alarms = {"0": "no false alarm", "1": "1 false alarm an hour"}.get(
        per_hour, f"{per_hour} false alarms an hour"
    )
    found = f"{overall['found']:,} of {counted(overall['labelled'], 'action')}"
    return f"In {footage}, it found {found}, with {false_alarms}"


def sentences(scores: Mapping[str, Any]) -> list[str]:
    """Says what the title rests on, sets it beside a blind guess, and adds any cautions."""
    blind = scores["blind"]
    said = [
        scoring.extent(scores),
        f"The timeline is right for {percent(scores['frames'])} of that time, and the best guess "
        f"without the video for {percent(blind['frames'])}.",
    ]
    if scores.get("left_out_seconds", 0) >= 1:
        said.append(scoring.left_out(scores["left_out_seconds"]))
    elif scores["f1_50"] <= blind["f1_50"]:
        said.append(
            "It places the actions no better than such a guess. Label more recordings, or give a "
            "timeline --window=SECONDS, so that it goes by the model of cut clips."
        )
    if scores["is_one_recording"]:
        said.append("Expect less on another recording.")
    if "actions" not in scores:
        said.append(
            "Train it again for each action's misses and false alarms, and for a blind guess that "
            "tries always answering idle too."
        )
    return said


def table_lines(scores: Mapping[str, Any]) -> list[str]:
    """Returns the table of actions for the terminal, of only the worst ones if there are many."""
    actions = scores.get("actions")
    if not actions:
        return []
    by_mistakes = sorted(actions, key=lambda each: -each["missed"] - each["false_alarms"])
    shown = [action for action in actions if action in by_mistakes[:_ACTIONS_IN_TERMINAL]]
    lines = event_table.lines(event_table.rows({**scores, "actions": shown}))
    lines.append(event_table.legend(scores))
    if len(shown) < len(actions):
        lines.append(f"These {len(shown)} of the {len(actions)} actions have most mistakes.")
    return lines
