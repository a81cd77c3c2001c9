"""What a person did in a review folder, as the spans that training and scoring then read."""

import dataclasses
import itertools
import os
import shutil
import time

import pytest

from input_pipeline.errors import UserError
from input_pipeline.labels import coverage, read_labels, tables
from input_pipeline.settings import ReadingSettings
from input_pipeline.splits.holding_out import clip_groups
from rcore_jax.timeline import formats
from rcore_jax.timeline.segments import Segment, Timeline
from tests import numbered_videos
from tests.timeline.reviews import written

GUESSES = [(2, 6, "lift"), (6, 10, "drop"), (20, 24, "push")]
FIRST = "path,start,end,verb,object,person\nb.mp4,1,3,lift,cup,Ann\nc.mp4,1,3,lift,cup,Ann\n"
LATER = itertools.count(1)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return numbered_videos.write(tmp_path_factory.mktemp("video") / "a.mp4", 40, rate=1)


@pytest.fixture
def review(video, tmp_path):
    shutil.copy(video, tmp_path)
    (tmp_path / "first.csv").write_text(FIRST)
    guess(tmp_path / "review", GUESSES)
    return tmp_path / "review"


def guess(review, rows):
    segments = [Segment(start, end, verb, "cup", 0.9, True) for start, end, verb in rows]
    written(Timeline(review.parent / "a.mp4", segments, 40.0), review)
    dated(review / "a.vtt")


def dated(path):
    """Makes it the newest file, however coarse the file system's clock is."""
    os.utime(path, (time.time() + next(LATER),) * 2)


def save(review, rows, name="a.corrected.csv", person=None):
    """Saves a table as a page does. A row is a start, an end, a verb, and whether it is checked."""
    table = [formats.columns(has_objects=True) + ["person"] * bool(person)]
    for start, end, verb, checked in rows:
        object_ = "" if verb == "idle" else "cup"
        cells = [review.parent / "a.mp4", start, end, verb, object_, 0.9, 1, "player", checked]
        table.append(cells + [person] * bool(person))
    tables.write_table(review / name, table)
    dated(review / name)


def replace(path, *texts):
    text = path.read_text()
    for old, new in zip(texts[::2], texts[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    path.write_text(text)
    dated(path)


def read(review, *more, **settings):
    reading = ReadingSettings(more_labels=[review, *more], **settings)
    return read_labels(review.parent / "first.csv", None, reading)


def said(review, *more):
    """Returns the spans of the video that are not unknown."""
    [spans] = coverage.of_videos(read(review, *more), [review.parent / "a.mp4"]).values()
    assert [span.interval.start for span in spans[1:]] == [s.interval.end for s in spans[:-1]]
    assert (spans[0].interval.start, spans[-1].interval.end) == (0, 40)
    known = [span for span in spans if span.state is not coverage.State.UNKNOWN]
    return [(*span.interval, span.row.verb if span.row else "gap") for span in known]


def test_a_guess_is_never_the_truth(review, caplog):
    save(review, [(*row, 0) for row in GUESSES])
    assert said(review) == []
    assert [clip.source.path.name for clip in read(review).clips] == ["b.mp4", "c.mp4"]
    assert "are left out: 3 in all" in caplog.text
    for labels in review, review / "timeline.csv", review / "a.eaf":
        with pytest.raises(UserError, match="only a model's guesses"):
            read_labels(labels)


def test_a_page_says_what_is_an_action_and_what_is_idle_and_the_rest_is_unknown(review):
    save(review, [(2, 5, "lift", 1), (5, 6, "idle", 1), (6, 10, "drop", 0), (12, 30, "idle", 1)])
    assert said(review) == [(2, 5, "lift"), (5, 6, "idle"), (12, 30, "idle")]
    assert read(review).vocabulary.verbs == ("lift",)


def test_a_review_leaves_the_first_labels_and_their_gaps_where_it_says_nothing(review):
    (review.parent / "first.csv").write_text(f"{FIRST}a.mp4,1,9,pull,cup,Bo")
    save(review, [(2, 6, "lift", 1), (6, 10, "drop", 0), (20, 24, "push", 0)])
    expected = [(0, 1, "gap"), (1, 2, "pull"), (2, 6, "lift"), (6, 9, "pull"), (9, 40, "gap")]
    assert said(review) == expected


def test_in_the_table_an_edit_is_checked_and_a_deletion_is_idle(review):
    last = (review / "timeline.csv").read_text().splitlines()[-1]
    replace(review / "timeline.csv", "2.0,6.0,lift", "3,6,lift", last, "")
    assert said(review) == [(2, 3, "idle"), (3, 6, "lift"), (20, 24, "idle")]


def test_a_table_that_a_spreadsheet_only_saved_again_holds_no_edit(review):
    replace(review / "timeline.csv", ".0,", ",", ",", ";")
    assert said(review) == []


@pytest.mark.parametrize("name", ["timeline.csv", "a.corrected.csv"])
def test_false_alarms_that_were_all_deleted_are_idle(review, name):
    save(review, [], name)
    assert said(review) == [(2, 6, "idle"), (6, 10, "idle"), (20, 24, "idle")]


def test_a_video_is_not_idle_for_being_absent_from_a_table_that_was_begun_anew(review):
    (review / "timeline.csv").unlink()
    written(Timeline(review.parent / "d.mp4", [Segment(1, 2, "lift", "cup", 1, True)], 9), review)
    replace(review / "timeline.csv", "lift", "drop")
    assert not read(review).idle


def test_a_saved_table_with_no_idle_rows_still_tells_what_was_deleted(review):
    # The edge of `drop` moved along with its neighbour's, which is no check of it.
    save(review, [(2, 7, "lift", 1), (7, 10, "drop", 0)])
    assert said(review) == [(2, 7, "lift"), (20, 24, "idle")]
    save(review, [(2, 6, "lift", 0), (6, 10, "pull", 0), (20, 24, "push", 0)])
    assert said(review) == [(6, 10, "pull")]


def test_a_sliver_of_a_guess_that_the_page_did_not_show_is_not_idle(review):
    save(review, [(2, 6, "lift", 0), (6, 10, "drop", 0), (21, 24, "pull", 1)])
    assert said(review) == [(21, 24, "pull")]


def test_in_elan_an_edit_is_checked_and_so_is_all_under_the_tier_for_that(review):
    replace(review / "a.eaf", ">push<", ">pull<", '"24000"', '"23000"')
    assert said(review) == [(20, 23, "pull"), (23, 24, "idle")]
    mark = (
        '><ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a9" TIME_SLOT_REF1="ts3" '
        'TIME_SLOT_REF2="ts5"><ANNOTATION_VALUE>x</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION>'
        "</ANNOTATION></TIER>"
    )
    tier = '<TIER TIER_ID="checked" LINGUISTIC_TYPE_REF="action"'
    replace(review / "a.eaf", f"{tier} />", tier + mark)
    assert said(review) == [(6, 10, "drop"), (10, 20, "idle"), (20, 23, "pull"), (23, 24, "idle")]


def test_edits_of_the_table_and_of_an_elan_file_add_up(review, caplog):
    replace(review / "a.eaf", ">push<", ">pull<", ">drop<", ">throw<")
    replace(review / "timeline.csv", "drop", "pour")
    assert said(review) == [(6, 10, "pour"), (20, 24, "pull")]
    assert "are not read" not in caplog.text
    read_labels(review / "a.eaf")
    assert "The corrections in timeline.csv are not read" in caplog.text


@pytest.mark.parametrize("folder", ["review", "second"])
def test_rounds_add_up(review, folder):
    save(review, [(2, 6, "lift", 1), (6, 10, "drop", 0)])
    second = review.parent / folder
    guess(second, [(1, 7, "drop"), (30, 34, "push"), (36, 38, "lift")])
    assert said(review) == [(2, 6, "lift"), (20, 24, "idle")]
    rows = [(1, 7, "drop", 0), (30, 34, "push", 1), (36, 38, "lift", 0)]
    save(second, rows, "a.corrected (1).csv")
    assert said(review, second) == [(2, 6, "lift"), (20, 24, "idle"), (30, 34, "push")]


def test_a_table_is_not_compared_with_guesses_that_came_after_it(review):
    save(review, [(2, 6, "lift", 1), (6, 10, "drop", 0)])
    guess(review, [(2, 6, "lift"), (6, 11, "drop"), (30, 34, "push")])
    (review / ".a.round1.vtt").unlink()
    assert said(review) == [(2, 6, "lift")]


def test_a_person_who_is_added_to_a_corrected_table_stays_in_one_fold(review, caplog):
    save(review, [(*row, 1) for row in GUESSES[:2]], person="Ann")
    labels = read(review, columns="recording=person")
    assert {row.recording for row in labels.clips + labels.idle} == {"Ann"}
    assert len(set(clip_groups(labels.clips))) == 1
    assert "grouped by a column" not in caplog.text
    save(review, [(*row, 1) for row in GUESSES])
    read(review, columns="recording=person")
    assert "grouped by a column" in caplog.text


@pytest.mark.parametrize("name", ["timeline.csv", "a.corrected.csv"])
def test_guesses_do_not_become_labels_when_a_column_is_deleted(review, name):
    (review / name).write_text("path,start,end,verb,object,checked\n../a.mp4,2,6,lift,cup,0\n")
    with pytest.raises(UserError, match="lacks the column `probability` or `seen`"):
        read(review)


def test_a_saved_table_whose_guesses_are_not_found_says_that_edits_do_not_count(review, caplog):
    save(review, [(2, 6, "pull", 0), (6, 10, "drop", 0), (20, 24, "push", 0)])
    dated(review / "a.vtt")
    assert said(review) == []
    assert "cannot be matched to the model's guesses" in caplog.text


def test_corrections_of_a_copy_of_a_test_video_stay_out_of_train(review):
    shutil.copy(review.parent / "a.mp4", review.parent / "copy.mp4")
    rows = "b.mp4,1,3,lift,cup,train\ncopy.mp4,2,7,lift,cup,test"
    (review.parent / "first.csv").write_text(f"path,start,end,verb,object,split\n{rows}")
    save(review, [(2, 6, "lift", 1), (6, 10, "idle", 1), (20, 24, "push", 0)])
    labels = read(review)
    splits = [(row.source.path.name, row.split) for row in labels.clips + labels.idle]
    assert splits == [("b.mp4", "train"), ("copy.mp4", "test")] + [("a.mp4", "test")] * 2


def test_a_correction_that_reaches_into_test_footage_is_not_trained_on(review):
    rows = "a.mp4,0,10,lift,cup,train\na.mp4,20,30,lift,cup,test\na.mp4,32,40,lift,cup,train"
    (review.parent / "first.csv").write_text(f"path,start,end,verb,object,split\n{rows}")
    save(review, [(2, 24, "drop", 1), (29.8, 40, "push", 1)])
    splits = {clip.verb: clip.split for clip in read(review).clips if clip.checked}
    assert splits == {"drop": "test", "push": "train"}


@pytest.mark.parametrize("zero", ["0.00", '"0,0"', "FALSE"])
def test_a_zero_in_a_spreadsheets_format_is_no_check(review, zero):
    replace(review / "timeline.csv", "player,0", f"player,{zero}")
    assert said(review) == []


@pytest.mark.parametrize(
    "table",
    [
        "path,start,end,verb,object\na.mp4,1,5,lift,cup\na.mp4,,,unknown,",
        "path,start,end,label\na.mp4,,,unknown\na.mp4,1,5,lift",
        "path,first_frame,last_frame,label\na.mp4,1,4,lift\na.mp4,,,unknown",
    ],
)
def test_an_unknown_row_with_no_times_says_that_only_the_other_rows_are_labelled(review, table):
    (review.parent / "first.csv").write_text(table)
    assert said(review) == [(1, 5, "lift")]


def test_a_run_that_had_unknown_as_a_class_sees_that_its_labels_are_read_otherwise(review):
    (review.parent / "first.csv").write_text("path,start,end,label\na.mp4,1,3,x\na.mp4,4,6,unknown")
    labels = read_labels(review.parent / "first.csv")
    as_a_class = dataclasses.replace(labels, clips=labels.clips + labels.unknown, unknown=())
    assert as_a_class.digest() != labels.digest()


def test_of_overlapping_actions_the_shorter_survives_and_the_user_is_told(review, caplog):
    rows = "a.mp4,12,14,push,cup,Bo\na.mp4,10,30,lift,cup,Bo\na.mp4,35,40,unknown,,Bo"
    (review.parent / "first.csv").write_text(FIRST + rows)
    expected = [
        (0, 10, "gap"),
        (10, 12, "lift"),
        (12, 14, "push"),
        (14, 30, "lift"),
        (30, 35, "gap"),
    ]
    assert said(review) == expected
    labels = read(review)
    coverage.warn_of_overlaps(labels, coverage.of_videos(labels, [review.parent / "a.mp4"]))
    assert "lift · cup in a.mp4 (line 5) loses 2.0 s" in caplog.text
