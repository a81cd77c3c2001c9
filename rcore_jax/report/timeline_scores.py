"""The cross-validated scores of a model's timelines, in words."""

from collections.abc import Mapping
from typing import Any

from rcore_jax.evaluation.headline import counted
from rcore_jax.report.expectation import percent
from rcore_jax.timeline import scoring


def outcome(scores: Mapping[str, Any]) -> str:
    """Says how a timeline did on held-out recordings, beside a blind guess, and what to try next.

    `scores` are the entry `timeline` of a run's metrics.
    """
    blind = scores["blind"]
    footage = "parts of the one recording" if scores["is_one_recording"] else "recordings"
    sentences = [
        f"On uncut {footage} that it did not train on, its timeline gets an F1@50 of "
        f"{scores['f1_50']:.0f}, and {percent(scores['frames'])} of the frames. A guess without "
        f"the video gets {blind['f1_50']:.0f} and {percent(blind['frames'])}. "
        f"That is from {counted(scores['segments'], 'action')} in {scores['folds']} folds."
    ]
    sentences.append(scoring.extent(scores))
    if scores.get("left_out_seconds", 0) >= 1:
        sentences.append(scoring.left_out(scores["left_out_seconds"]))
    if scores["is_one_recording"]:
        sentences.append("Expect less on another recording.")
    if scores["f1_50"] <= blind["f1_50"] and not scores.get("left_out_seconds"):
        sentences.append(
            "So it has not learnt to find the actions. Label more recordings, or give a "
            "timeline --window=SECONDS, so that it goes by the model of cut clips."
        )
    return " ".join(sentences)
