"""Identical footage under two names stays on one side of every split."""

import pytest

from input_pipeline.labels import read_labels
from input_pipeline.splits.folds import CrossedFolds
from input_pipeline.splits.holding_out import clip_groups
from input_pipeline.splits.splitting import split_clips


@pytest.fixture(params=["files", "folders of frames"])
def clips(request, tmp_path):
    """Thirty clips of one size that differ only at their end, and a copy of each."""
    rows = []
    for number in range(30):
        for name in f"{number}", f"{number} (copy)":
            path = file = tmp_path / name
            if request.param != "files":
                path.mkdir()
                (path / "1.jpg").write_bytes(b"the same")
                file = path / "2.jpg"
            file.write_bytes(bytes(20_000) + bytes([number]))
            rows.append({"path": path, "class": "abc"[number % 3], "recording": name})
    return read_labels(rows).clips


def test_copies_share_a_group_and_nothing_else_does(clips):
    groups = clip_groups(clips)
    assert groups[::2] == groups[1::2]
    assert len(set(groups)) == 30


@pytest.mark.parametrize("seed", range(2))
def test_no_fold_and_no_split_parts_them(clips, seed):
    for fold in CrossedFolds.deal(clips, seed=seed).by_recording():
        assert fold.test[::2].tolist() == fold.test[1::2].tolist()
    splits = split_clips(clips, seed=seed)
    assert splits[::2] == splits[1::2]
    assert len(set(splits)) == 3


def test_other_segments_of_a_copy_are_of_the_same_recording(tmp_path):
    rows = []
    for start, (name, content) in enumerate([("a", b"1"), ("a (copy)", b"1"), ("b", b"2")]):
        (tmp_path / name).write_bytes(content)
        rows.append({"path": tmp_path / name, "class": "x", "start": start, "end": start + 1})
    original, copy, other = clip_groups(read_labels(rows).clips)
    assert original == copy != other
