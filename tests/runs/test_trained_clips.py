"""A test clip that a model trained on is noticed, however its part of the video is given."""

from input_pipeline.clips import Clip, Source
from input_pipeline.video import recording
from rcore_jax.runs import trained_clips
from tests import numbered_videos


def test_frames_are_compared_with_seconds(tmp_path):
    path = numbered_videos.write(tmp_path / "a.mp4", 60)
    in_frames = Clip("frames", "open", "door", Source(path, frames=range(30, 40)), "train")
    start, end = recording.seconds_of(in_frames.source)
    assert end < 30

    inside = Clip("inside", "open", "door", Source(path, start + 0.01, end - 0.01), "test")
    before = Clip("before", "open", "door", Source(path, 0, start - 0.01), "test")
    assert trained_clips.among([inside, before], trained_clips.of([in_frames])) == [inside]
    assert trained_clips.among([in_frames], trained_clips.of([inside])) == [in_frames]
    assert not trained_clips.among([in_frames], trained_clips.of([before]))
