"""The pictures in a page, decoded again."""

import base64
import io
from pathlib import Path

import av
import numpy as np
import PIL.Image
import pytest

from input_pipeline.clips import Source
from rcore_jax.report import filmstrips
from rcore_jax.report.saliency import overlays


def decoded(picture):
    return np.asarray(PIL.Image.open(io.BytesIO(base64.b64decode(picture.partition(",")[2]))))


def test_a_filmstrip_holds_each_frame_whole_and_in_order_so_that_a_pause_lasts():
    colours = np.array([[200, 0, 0], [200, 0, 0], [0, 0, 200]], np.uint8)
    frames = np.tile(colours[:, None, None], (1, 90, 160, 1))
    filmstrip = filmstrips.Filmstrip.of(frames, 3.0)
    assert (filmstrip.frames, round(filmstrip.aspect, 2)) == (3, 1.78)
    np.testing.assert_allclose(decoded(filmstrip.picture)[50, [50, 300, -50]], colours, atol=4)
    assert filmstrips.Filmstrip.of(frames[:2], 3.0).frames == 1


def test_a_filmstrip_knows_how_long_its_clip_lasts(small_set, tmp_path):
    path = small_set.with_name("1.mp4")
    with av.open(path) as container:
        stream = container.streams.video[0]
        rate, count = float(stream.average_rate), stream.frames
    for source, frames in [
        (Source(path), count),
        (Source(path, frames=range(2, 6)), 4),
        (Source(path, start=3 / rate), count - 3),
    ]:
        assert filmstrips.Filmstrip.read(source).seconds == pytest.approx(frames / rate, abs=0.01)
    PIL.Image.new("RGB", (40, 30)).save(tmp_path / "1.png")
    assert filmstrips.Filmstrip.read(Source(tmp_path)).seconds is None


def test_the_light_falls_on_the_frame_and_region_that_mattered():
    heat = np.zeros((16, 4, 4))
    heat[5, 0, 3] = 7
    lit = overlays(np.full((16, 112, 112, 3), 200, np.uint8), heat)
    assert [frame.weight for frame in lit] == [0, 0, 1, 0, 0, 0, 0, 0]
    red = decoded(lit[2].picture)[..., 0]
    assert red[5, -5] > 200 > 100 > max(red[5, 5], red[-5, -5])


def test_a_link_is_relative_and_names_the_segment(tmp_path):
    (tmp_path / "take #1.mp4").touch()
    source = Source(tmp_path / "take #1.mp4", 1.5, 4.0)
    assert filmstrips.link(source, tmp_path / "out") == "../take%20%231.mp4#t=1.5,4.0"
    assert filmstrips.link(Source(Path("/nowhere.mp4")), tmp_path) is None
