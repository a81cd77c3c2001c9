"""Files that belong together are replaced together, wherever the writer is stopped."""

import json
import shutil
from pathlib import Path

import pytest

from input_pipeline import files
from input_pipeline.errors import UserError
from rcore_jax.report.timeline_files import ReviewFolder
from rcore_jax.timeline.segments import Segment, Timeline
from tests.timeline.reviews import names


def contents(folder):
    return {path.name: path.is_file() and path.read_text() for path in folder.iterdir()}


def replace(folder, text, names):
    with files.staged(folder, obsolete=["c*"]) as stage:
        for name in names:
            (stage / name).write_text(text)


def test_after_a_kill_at_any_rename_the_old_files_come_back(tmp_path, monkeypatch):
    folder, killed, rename = tmp_path / "out", [], Path.replace
    replace(folder, "old", "abc")

    def copy_then_rename(source, target):
        killed.append(shutil.copytree(folder, tmp_path / str(len(killed))))
        return rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", copy_then_rename)
        replace(folder, "new", "abd")
    assert contents(folder) == dict.fromkeys("abd", "new")
    assert len(killed) == 7
    for copy in killed:
        files.recover(copy)
        assert contents(copy) | {".staged": 0} == dict.fromkeys("abc", "old") | {".staged": 0}
        replace(copy, "new", "abd")
        assert contents(copy) == contents(folder)


def test_a_folder_is_replaced_whole_and_only_where_one_is_meant(tmp_path):
    for name in "renewed", "c":
        (tmp_path / name).mkdir()
        (tmp_path / name / "old").touch()
    with files.staged(tmp_path, obsolete=["c*"]) as stage:
        (stage / "renewed").mkdir()
        (stage / "renewed/new").touch()
    left = {path.relative_to(tmp_path).as_posix() for path in tmp_path.glob("*/*")}
    assert left == {"renewed/new", "c/old"}


def test_a_failure_leaves_no_new_folder(tmp_path):
    with pytest.raises(KeyboardInterrupt), files.staged(tmp_path / "deep/out"):
        raise KeyboardInterrupt
    assert not contents(tmp_path)


def test_a_journal_moves_nothing_outside_its_folder(tmp_path):
    (tmp_path / "model/.staged").mkdir(parents=True)
    (tmp_path / "model/a").touch()
    (tmp_path / "model/.staged/moves.json").write_text(json.dumps([["../a", "a"]]))
    with pytest.raises(UserError, match="outside"):
        files.recover(tmp_path / "model")
    assert not (tmp_path / "a").exists()


def test_an_interrupted_timeline_is_not_taken_for_an_edited_one(tmp_path, monkeypatch):
    def write(verb):
        segments = [Segment(0, 1, verb, "door", 0.5, True)]
        ReviewFolder(out, [video], names()).add(Timeline(video, segments, 2.0))

    def interrupt(*_):
        raise KeyboardInterrupt

    out, video = tmp_path / "out", tmp_path / "a.mp4"
    write("open")
    old = contents(out)
    with monkeypatch.context() as patch:
        patch.setattr(files, "write_json", interrupt)
        with pytest.raises(KeyboardInterrupt):
            write("close")
    assert contents(out) == old
    write("close")
