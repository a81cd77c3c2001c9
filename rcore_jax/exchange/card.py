"""An export's model card."""

import importlib.resources
import math
from typing import Any

import jinja2

from rcore_jax import losses
from rcore_jax.exchange import timeline_card
from rcore_jax.exchange.timeline_export import TimelineExport
from rcore_jax.models.recogniser import Recogniser
from rcore_jax.report.expectation import expectation
from rcore_jax.report.notices import skipped_notice, trained_on_notice
from rcore_jax.report.verdict import verdict
from rcore_jax.runs import stored_results
from rcore_jax.runs.folder import RunFolder


def render(
    run: RunFolder,
    description: dict[str, Any],
    onnx_files: set[str],
    timeline: TimelineExport,
    int8_check: str = "",
) -> str:
    """Returns the card's Markdown, given the export's `model.json` and its ONNX files' names.

    `int8_check` says how its 8-bit file did, if it has one.
    """
    metrics = stored_results.metrics(run)
    architecture = run.architecture
    video = architecture.video
    frames = run.config.data.frames
    text = (importlib.resources.files(__package__) / "model_card.md").read_text("utf-8")
    template = jinja2.Template(text, trim_blocks=True, keep_trailing_newline=True)
    return template.render(
        description,
        detector=timeline_card.render(run, timeline) if timeline.model else None,
        timeline_absence=timeline.absence,
        config=run.config,
        epoch=run.best_epoch(),
        trained_with=_trained_with(run),
        fitted=run.manifest.is_closed_form,
        cross_validated=run.manifest.cross_validated,
        imported=run.manifest.imported,
        weights=sum(map(math.prod, Recogniser(architecture).shapes().values())),
        feature_shape=(video.feature_frames or frames, video.feature_width),
        reads_blocks=architecture.head_blocks is not None,
        unit_features=architecture.has_unit_features,
        extras=architecture.extra_names,
        seen_only=bool(getattr(architecture.labels, "seen_pairs", ())),
        onnx_files=onnx_files,
        int8_check=int8_check,
        metrics=metrics,
        own_share=run.prior.new_share,
        skipped=metrics and skipped_notice(metrics),
        warning=metrics and trained_on_notice(metrics),
        expectation=metrics and expectation(metrics),
        verdict=metrics and verdict(metrics),
    )


def _trained_with(run: RunFolder) -> list[str]:
    """Names the mixing and the loss terms that had begun by the epoch that was kept."""
    config = run.config
    epoch = run.best_epoch() or 0
    ramps = {}
    for term in losses.LOSSES.built_in().values():
        if term.title and term.is_on(config):
            ramps[term.title] = term.ramp(config)
    for name, ramp in config.loss.terms.items():
        ramps[f"the loss `{name}`"] = ramp

    used = []
    mixing = config.cpr.mixing
    if mixing.probability:
        used.append("CutMix" if mixing.mode == "cutmix" else "CPR's mixing")
    used += [name for name, ramp in ramps.items() if ramp.weight and ramp.first_epoch < epoch]
    return used
