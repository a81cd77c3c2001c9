"""Finds actions in long videos, and in frames as they arrive. It was exported by rcore-jax.

An export's folder `rcore_timeline` holds both the code and the model, and may be copied anywhere.
It needs Python 3.11, onnxruntime, numpy, opencv-python-headless and av.

    model = rcore_timeline.load()
    segments = model.timeline("shift.mp4")

    stream = model.stream()
    for frame, seconds in camera:
        events = stream.push(frame, seconds)

Its other files are rcore-jax's own, with only their imports changed.

SPDX-License-Identifier: Apache-2.0
"""

from input_pipeline.errors import UserError
from rcore_jax.exchange.rcore_timeline.model import Model, load
from rcore_jax.timeline.frames.live import Stream, StreamEvent
from rcore_jax.timeline.segments import Segment

__all__ = ["Model", "Segment", "Stream", "StreamEvent", "UserError", "load"]
