"""A review folder's counts and durations, in its table and on its index page."""

import csv
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from input_pipeline.errors import UserError
from input_pipeline.labels import read_labels
from rcore_jax.report.timeline_files import ReviewFolder
from rcore_jax.timeline.segments import Segment, Timeline
from tests import commands
from tests.report.test_pages import assert_accessible
from tests.report.test_pages import browser as browser
from tests.timeline.pages import ROOM, Row, pick, room_page, saved, typed
from tests.timeline.pages import shared_tab as shared_tab
from tests.timeline.pages import tab as tab
from tests.timeline.reviews import SEGMENTS, guesses_in, names, written

FIGURES = "checked_count", "checked_seconds", "guessed_count", "guessed_seconds"
AS_GUESSED = {"sit": (0, 0, 3, 11.6), "walk": (0, 0, 2, 18)}


def rows_of(table):
    with table.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def counts(table):
    """Returns the `FIGURES` of each class in a table of one recording, whose sums it checks."""
    found = {}
    for row in rows_of(table):
        checked, checked_seconds, guessed, guessed_seconds = (float(row[name]) for name in FIGURES)
        assert float(row["count"]) == checked + guessed
        assert float(row["seconds"]) == pytest.approx(checked_seconds + guessed_seconds)
        mean = float(row["seconds"]) / float(row["count"])
        assert float(row["mean_seconds"]) == pytest.approx(mean, abs=0.001)
        found[row["class"]] = checked, checked_seconds, guessed, guessed_seconds
    return found


def refreshed(review):
    commands.call("summarise", review)
    return counts(review / "summary.csv")


def replace_in(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), encoding="utf-8")


def table_on_page(tab, rows):
    return [row.split("\t") for row in tab.locator(rows).all_inner_texts()]


@pytest.fixture
def review(tmp_path):
    room_page(tmp_path)
    return tmp_path / "review"


def test_every_recording_has_a_row_for_every_action(tmp_path):
    written(Timeline(tmp_path / "=a.mp4", SEGMENTS, 10.0, player_offset=0.25), tmp_path)
    written(Timeline(tmp_path / "still.mp4", [], 30.0), tmp_path)
    rows = rows_of(tmp_path / "summary.csv")
    columns = "recording", "verb", "count", "seconds", "mean_seconds", "recording_seconds"
    assert [tuple(row[name] for name in columns) for row in rows] == [
        ("'=a.mp4", "'=1+1", "1", "1.75", "1.75", "10.25"),
        ("'=a.mp4", "pick up", "1", "1.875", "1.875", "10.25"),
        ("'=a.mp4", "öffnen", "1", "1.75", "1.75", "10.25"),
        ("still.mp4", "'=1+1", "0", "0", "", "30.0"),
        ("still.mp4", "pick up", "0", "0", "", "30.0"),
        ("still.mp4", "öffnen", "0", "0", "", "30.0"),
    ]
    assert rows[2]["object"] == "<b>Tür</b> & </script>"


def test_edits_of_the_table_and_of_an_elan_document_are_counted(review, capsys):
    assert counts(review / "summary.csv") == AS_GUESSED
    table = review / "timeline.csv"
    replace_in(table, "2.0,10.0,walk", "2,9,Sit")
    replace_in(table, "../room.mp4,38.0,42.0,sit,0.5,1,player,0\n", "")
    replace_in(table, "70.0,walk,0.5,1,player,0", "70.0,walk,0.5,1,player,1")
    assert refreshed(review) == {"sit": (1, 7, 2, 7.6), "walk": (1, 10, 0, 0)}
    assert "4 actions in 1 recording, 2 of them checked" in capsys.readouterr().out

    replace_in(review / "room.eaf", ">sit<", ">fall<")
    os.utime(review / "room.eaf", (2e9, 2e9))
    assert refreshed(review) == {"fall": (1, 4, 0, 0), "sit": (1, 7, 1, 3.6), "walk": (1, 10, 0, 0)}


def save_by_hand(review, *rows):
    lines = ["path,start,end,class,probability,seen,time_zero,checked"]
    for start, end, label, checked in rows:
        lines.append(f"{review.parent}/room.mp4,{start},{end},{label},0.5,1,player,{checked}")
    (review / "room.corrected.csv").write_text("\n".join(lines))


def test_corrections_stay_among_a_later_models_guesses_even_after_a_move(review, tmp_path):
    save_by_hand(review, Row(2, 10, "fall", 1), ROOM[1], Row(14, 120, "idle", 1))
    assert refreshed(review) == {"fall": (1, 8, 0, 0), "sit": (0, 0, 1, 4)}
    room_page(tmp_path, [Row(1.5, 9, "walk", 0), Row(9, 13, "walk", 0), Row(50, 55, "sit", 0)])
    expected = {"fall": (1, 8, 0, 0), "walk": (0, 0, 1, 3)}
    assert counts(review / "summary.csv") == expected
    assert refreshed(shutil.copytree(review, tmp_path / "elsewhere/review")) == expected


def test_a_guess_that_grew_into_its_checked_neighbour_is_still_one_guess(review):
    save_by_hand(review, Row(2, 7, "walk", 1), Row(7, 14, "sit", 0), Row(14, 120, "idle", 1))
    assert refreshed(review) == {"sit": (0, 0, 1, 7), "walk": (1, 5, 0, 0)}


def test_what_cannot_be_read_is_named_and_stops_nothing_else(review, tmp_path):
    (review / "room.corrected.csv").write_text("nonsense\n")
    room_page(tmp_path)
    assert "room.corrected.csv are not counted" in (review / "index.html").read_text()
    assert "room.corrected.csv" in commands.refusal("summarise", review)
    assert counts(review / "summary.csv") == AS_GUESSED
    (review / "room.html").unlink()
    assert "room.html is missing" in commands.refusal("summarise", review)
    assert "is not a review folder" in commands.refusal("summarise", tmp_path)


def test_the_summary_is_never_read_as_labels(tmp_path):
    written(Timeline(tmp_path / "a.mp4", SEGMENTS, 10.0), tmp_path)
    replace_in(tmp_path / "summary.csv", "pick up", "drop")
    assert [clip.verb for clip in guesses_in(tmp_path)] == [each.verb for each in SEGMENTS]
    with pytest.raises(UserError, match="path"):
        read_labels(tmp_path / "summary.csv")


def test_the_summary_replaces_no_page_of_a_video_and_no_file_of_a_person(tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    for _ in range(2):
        page = written(Timeline(tmp_path / "Index.mp4", SEGMENTS, 10.0), tmp_path)
    assert page.name == "Index-2.html"
    assert "all recordings</title>" in (tmp_path / "index.html").read_text()

    (tmp_path / "index.html").write_text("mine")
    for _ in range(2):
        commands.call("summarise", tmp_path)
    assert (tmp_path / "index.html").read_text() == (tmp_path / "summary.csv").read_text() == "mine"
    assert {path.name for path in tmp_path.glob("*.html")} == {
        "index.html",
        "Index-2.html",
        "index-3.html",
    }
    assert len(rows_of(tmp_path / "summary-2.csv")) == 3


def test_commands_that_run_at_the_same_time_are_all_counted(tmp_path):
    def add(number):
        video = tmp_path / f"{number}/a.mp4"
        segments = [Segment(0, number, "pick up", "cup", 0.5, True)]
        ReviewFolder(tmp_path / "out", [video], names()).add(Timeline(video, segments, 10.0))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(1, 5)))
    found = [(row["recording"], row["seconds"]) for row in rows_of(tmp_path / "out/summary.csv")]
    assert found == [(f"../{number}/a.mp4", f"{number}.0") for number in range(1, 5)]


def test_the_index_counts_a_browsers_edits_as_the_folder_does_once_they_are_saved(tab, review):
    def shown():
        tab.goto((review / "index.html").as_uri())
        return counts(saved(tab, review.parent))

    def open_the_video():
        tab.goto((review / "room.html").as_uri())

    open_the_video()
    pick(tab, 0)
    tab.click("#both")
    typed(tab, "end", "6")
    pick(tab, 3)
    typed(tab, "verb", "fall")
    pick(tab, 4)
    tab.click("#delete")
    edited = {"fall": (1, 4, 0, 0), "sit": (1, 8, 1, 3.6), "walk": (1, 4, 0, 0)}
    assert shown() == edited
    expect(tab.locator("#unsaved")).to_be_visible()
    assert_accessible(tab)
    assert counts(review / "summary.csv") == AS_GUESSED

    open_the_video()
    saved(tab, review)
    assert refreshed(review) == shown() == edited
    expect(tab.locator("#unsaved")).to_be_hidden()
    assert table_on_page(tab, "#actions tr") == [
        ["fall", "1", "1", "4.0 s", "4.0 s"],
        ["sit", "2", "1", "11.6 s", "5.8 s"],
        ["walk", "1", "1", "4.0 s", "4.0 s"],
    ]

    open_the_video()
    tab.click("#undo")
    assert shown() == edited | {"walk": (1, 4, 1, 10)}
    expect(tab.locator("#unsaved")).to_be_visible()


def test_one_action_is_followed_from_the_index_through_a_videos_page(tab, review):
    tab.goto((review / "index.html").as_uri())
    tab.select_option("#filter", "walk")
    assert table_on_page(tab, "#recordings tbody tr") == [
        ["room.mp4 2 min 0 s", "2", "0", "18.0 s", "9.0 s"]
    ]
    tab.click("#recordings a")
    expect(tab.locator("#filter option:checked")).to_have_text("walk (2, 18.0 s)")
    assert table_on_page(tab, "#rows tr") == [
        ["walk", "0:02.00", "0:10.00", "8.0 s", "50%"],
        ["walk", "1:00.00", "1:10.00", "10.0 s", "50%"],
    ]
    expect(tab.locator("#verb .bar:not(.left-out)")).to_have_count(2)
    for key in "nnc":
        tab.keyboard.press(key)
    assert tab.input_value("#edit-start") == "1:00.000"
    tab.keyboard.press("u")
    typed(tab, "verb", "sit")
    expect(tab.locator("#rows tr")).to_have_count(1)
    expect(tab.locator("#doubt")).to_be_disabled()
    tab.select_option("#filter", "")
    expect(tab.locator("#rows tr")).to_have_count(len(ROOM))
    tab.get_by_text("All recordings").click()
    expect(tab.locator("#standing")).to_contain_text("Checked by a person: 2")
