"""The opening of a model card whose export holds a timeline model."""

import importlib.resources
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from rcore_jax.exchange.timeline_export import TimelineExport
from rcore_jax.report import timeline_scores
from rcore_jax.report.expectation import percent
from rcore_jax.report.tuning import Setting
from rcore_jax.report.typesetting import Heading, Table
from rcore_jax.runs.folder import RunFolder
from rcore_jax.timeline import event_table
from rcore_jax.timeline.frames import live, online
from rcore_jax.timeline.frames.detector import Detector

_TUNED_HEADINGS = "Action", "Sensitivity", "Found", "False alarms an hour", "Share of the time"


def render(run: RunFolder, timeline: TimelineExport) -> str:
    """Returns Markdown on how well the model finds actions, and on how to run it."""
    assert timeline.model
    detector = timeline.model.detector
    scores = run.manifest.timeline
    has_actions = bool(scores and scores.get("actions"))
    text = (importlib.resources.files(__package__) / "timeline_card.md").read_text("utf-8")
    template = jinja2.Template(text, trim_blocks=True, keep_trailing_newline=True)
    return template.render(
        scores=scores,
        title=scores and timeline_scores.title(scores),
        sentences=scores and timeline_scores.sentences(scores),
        actions=_actions(scores) if scores and has_actions else None,
        legend=event_table.legend(scores) if scores and has_actions else None,
        is_tuned=any(timeline.sensitivity.values()),
        tuned=_tuned(scores, detector, run.path) if scores and has_actions else None,
        has_another_prior=detector.new_share != run.prior.expected_share,
        time_zero=timeline.model.time_zero,
        delay=online.DEFAULT_DELAY,
        longest_gap=live.LONGEST_GAP,
    )


def _actions(scores: Mapping[str, Any]) -> Table:
    headings, *rows = event_table.rows(scores)
    return Table("Each action", [Heading("", name) for name in headings], list(map(list, rows)))


def _tuned(scores: Mapping[str, Any], detector: Detector, model: Path) -> Table | None:
    """Tabulates the point of its curve for each action that has a sensitivity, if any has one."""
    assert detector.sensitivities is not None
    names = detector.names
    rows = []
    for action in scores["actions"]:
        pair = names.verbs.index(action["verb"]), names.objects.index(action["object"])
        sensitivity = detector.sensitivities[pair]
        if not sensitivity:
            continue
        figures = ["not measured", "", ""]
        for point in action.get("curve", ()):
            if point["sensitivity"] == sensitivity:
                setting = Setting.of(point, action, scores["seconds"], model)
                found = f"{setting.found} of {action['labelled']}"
                figures = [found, event_table.rate(setting.per_hour), percent(setting.time_share)]
        rows.append([event_table.name_of(action), f"{sensitivity:g}", *figures])
    if not rows:
        return None
    headings = [Heading("", name) for name in _TUNED_HEADINGS]
    return Table("At the sensitivities of this export", headings, rows)
