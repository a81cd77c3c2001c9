"""A result in a few lines for the terminal, in the same parts as its page."""

import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

from rcore_jax.report import notices, timeline_scores
from rcore_jax.report.expectation import expectation, tested_on
from rcore_jax.report.verdict import verdict

_WIDTH, _INDENT = 100, "  "


def summary(metrics: Mapping[str, Any]) -> str:
    """Returns the text for a `metrics.json`: any warnings, the model in use, and its verdict."""
    blocks = []
    for notice in notices.trained_on_notice(metrics), notices.skipped_notice(metrics):
        if notice:
            blocks.append(textwrap.fill(notice, _WIDTH))

    in_use = [f"The model that you will use, {tested_on(metrics)}"]
    if "timeline" in metrics:
        in_use += _timeline_lines(metrics["timeline"])
    expected = expectation(metrics)
    if expected:
        in_use += _indented([expected.title, " ".join(expected.figures)])
        in_use += _indented(expected.mix)
        in_use += _indented(expected.notes)
    blocks.append("\n".join(in_use))

    judged = verdict(metrics)
    if judged:
        composition = ["The test of composition"]
        composition += _indented([judged.title])
        composition += _indented([" ".join(judged.setting)])
        composition.append(textwrap.indent(judged.figures.text(), 2 * _INDENT))
        composition += _indented([" ".join(judged.next_steps)])
        blocks.append("\n".join(composition))
    return "\n\n".join(blocks)


def _timeline_lines(scores: Mapping[str, Any]) -> list[str]:
    """Returns what the model finds in uncut recordings, and then a blank line."""
    lines = _indented([f"{timeline_scores.title(scores)}."])
    lines += [2 * _INDENT + line for line in timeline_scores.table_lines(scores)]
    lines += _indented([" ".join(timeline_scores.sentences(scores))])
    if "actions" in scores:
        lines += _indented(
            ["The report shows how --sensitivity trades misses against false alarms."]
        )
    lines.append("")
    return lines


def _indented(paragraphs: Iterable[str]) -> list[str]:
    """Wraps each paragraph that is not empty, to stand under a heading."""
    wrapper = textwrap.TextWrapper(_WIDTH, initial_indent=_INDENT, subsequent_indent=_INDENT)
    return [wrapper.fill(paragraph) for paragraph in paragraphs if paragraph]
