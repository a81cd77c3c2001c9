"""Files whose stated frame rate says little of how long they are."""

import numpy as np
import pytest

from input_pipeline.clips import Source
from input_pipeline.video import recording
from input_pipeline.video.recording import Recording
from tests.numbered_videos import write

JITTER = np.random.default_rng(0).integers(-4, 5, 300)
# A webcam that stamps 30 frames a second by a clock of milliseconds.
WEBCAM = [0, *(np.arange(300) * 100 // 3 + JITTER)[1:].tolist()]
# A camera that drops two frames in five.
DROPPING = [tick for tick in range(300) if tick % 5 in (0, 1, 4)]


@pytest.mark.parametrize(
    ("name", "codec", "rate", "ticks", "context"),
    [
        ("a.wmv", "wmv2", 1000, WEBCAM, {}),
        ("a.avi", "mpeg4", 30, DROPPING, {"max_b_frames": 1}),
        ("a.avi", "mpeg4", 30, DROPPING, {"max_b_frames": 0}),
        ("a.avi", "libx264", 30, DROPPING, {}),
        ("a.avi", "mpeg4", 30, list(range(300)), {"max_b_frames": 1}),
        ("a.mkv", "mpeg4", 1000, WEBCAM, {}),
    ],
)
def test_a_video_is_as_long_as_a_player_shows(tmp_path, name, codec, rate, ticks, context):
    path = write(tmp_path / name, len(ticks), codec, rate, ticks=ticks, **context)
    opened = Recording.open(path)
    assert opened.seconds == pytest.approx(10, abs=0.15)
    assert opened.frame_seconds == pytest.approx(1 / 30, rel=0.15)
    assert recording.seconds_of(Source(path, 7, 9)) == (7, 9)
    by_frames = recording.seconds_of(Source(path, frames=range(90, 150)))
    assert by_frames == pytest.approx((ticks[90] / rate, ticks[150] / rate), abs=0.15)
