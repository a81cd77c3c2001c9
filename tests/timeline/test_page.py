"""Watching and correcting a timeline, in a real browser."""

import collections
import csv
import functools
import http.server
import itertools
import json
import os
import random
import threading
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from input_pipeline.labels import read_labels
from input_pipeline.settings import ReadingSettings
from rcore_jax.timeline.segments import Segment, Timeline
from tests.reference import DATA
from tests.report.test_pages import assert_accessible, reload
from tests.report.test_pages import browser as browser
from tests.timeline.pages import (
    ROOM,
    Row,
    drag,
    pick,
    play_to,
    room_page,
    rows_in,
    saved,
    saved_rows,
    typed,
)
from tests.timeline.pages import shared_tab as shared_tab
from tests.timeline.pages import tab as tab
from tests.timeline.reviews import rows_of, written
from tests.timeline.reviews import timeline as timeline

WALK, SIT, SIT_ON, SIT_LATER, WALK_LATER = ROOM
EDITS = [
    "check", "delete", "label", "split", "merge", "add", "start", "end", "start-here", "end-here",
    "nothing-more", "not-watched",
]  # fmt: skip


@pytest.fixture
def opened(tab, timeline, tmp_path):
    tab.goto(written(timeline, tmp_path / "out").as_uri())
    tab.wait_for_function("video.duration === 10")
    return tab


@pytest.fixture
def room(tab, tmp_path):
    tab.goto(room_page(tmp_path))
    return tab


def checked(row, **changes):
    return row._replace(checked=1, **changes)


def idle(start, end):
    return Row(start, end, "idle", 1)


def press(tab, *keys):
    for key in keys:
        tab.keyboard.press(key)


def assert_says(tab, text):
    expect(tab.locator("#message")).to_contain_text(text)


def test_the_page_follows_clicks_keys_and_the_video(opened):
    tab, now = opened, opened.locator("#now")
    expect(now).to_contain_text("Unknown")
    button = tab.locator("#next").bounding_box()
    tab.locator("#verb .bar").nth(2).click()
    assert tab.evaluate("video.currentTime") == pytest.approx((7.125 + 9) / 2, abs=0.05)
    expect(now).to_contain_text("pick up · cup 34%")
    expect(tab.locator("#next")).to_be_disabled()
    tab.click("#previous")
    expect(now).to_contain_text('=1+1 · a "lid", --> big 50% unseen')
    assert tab.locator("#next").bounding_box() == button
    tab.locator("#rows button").first.press("Enter")
    expect(now).to_contain_text("öffnen · <b>Tür</b> & </script>")
    tab.wait_for_function("video.paused && video.currentTime > 2")
    assert tab.evaluate("video.currentTime") < 2.25
    tab.evaluate("video.play()")
    expect(now).to_contain_text("=1+1")
    tab.evaluate("video.pause()")
    width = tab.evaluate("track.clientWidth")
    tab.click("#in")
    assert tab.evaluate("track.clientWidth") == 2 * width
    assert_accessible(tab)


def test_a_key_goes_from_the_least_sure_action_to_the_next_and_skips_checked_ones(opened):
    visited = []
    for key in "uucuuu":
        opened.keyboard.press(key)
        visited.append(opened.input_value("#edit-verb"))
    assert visited == ["pick up", "=1+1", "=1+1", "öffnen", "pick up", "öffnen"]


def test_edits_survive_a_reload_and_the_table_works_where_it_is_saved(opened, timeline, tmp_path):
    tab = opened
    tab.locator("#verb .bar").nth(2).click()
    typed(tab, "verb", "@drop")
    typed(tab, "end", "0:09,52")
    tab.locator("#edit-start").press("ArrowUp")
    tab.locator("#verb .bar").nth(1).click()
    tab.click("#both")
    drag(tab, "start", 0.2)
    tab.locator("#verb .bar").nth(1).click()
    press(tab, "s", "Delete", "Control+z")
    reload(tab)
    expect(tab.locator("#progress")).to_have_text("4 of 4 checked")
    table = saved(tab, tmp_path / "downloads/deep")
    labels = read_labels(table)
    first, second, third, fourth = rows_of(labels)
    assert first == (0.5, 2, "öffnen", "<b>Tür</b> & </script>")
    assert second == (2, pytest.approx(3, abs=0.09), "=1+1", 'a "lid", --> big')
    assert third == (second[1], 4, "=1+1", 'a "lid", --> big')
    assert fourth == (pytest.approx(7.2, abs=0.06), 9.5, "@drop", "cup")
    assert 12 * fourth[0] == pytest.approx(round(12 * fourth[0]), abs=0.01)
    assert {clip.source.path for clip in labels.clips} == {timeline.path}
    with table.open(encoding="utf-8-sig") as file:
        [cut_off] = [row for row in csv.DictReader(file) if row["verb"] == "idle"]
    assert (cut_off["start"], cut_off["object"], cut_off["checked"]) == ("7.125", "", "1")


def test_an_added_action_is_as_long_as_it_is_made_and_leaves_its_neighbours(room):
    play_to(room, 24)
    room.click("#add")
    room.keyboard.type("Fall\n")
    typed(room, "end", "29")
    room.click("#add")
    assert_says(room, "There is an action here already")
    assert saved_rows(room) == [*ROOM[:3], Row(24, 29, "fall", 1), *ROOM[3:]]


def test_an_edge_moves_one_action_unless_both_are_asked_for(room):
    pick(room, 0)
    typed(room, "end", "8")
    assert saved_rows(room) == [checked(WALK, end=8), idle(8, 10), *ROOM[1:]]
    drag(room, "end", 12 / 120)
    assert saved_rows(room) == [checked(WALK), *ROOM[1:]]
    press(room, "b")
    for end in 12, 9:
        typed(room, "end", str(end))
        assert saved_rows(room) == [checked(WALK, end=end), checked(SIT, start=end), *ROOM[2:]]
    typed(room, "end", "14")
    assert_says(room, "nothing would be left of “sit”")


def test_a_corrected_label_stays_checked_however_often_it_is_checked(room):
    pick(room, 0)
    room.fill("#edit-verb", "fall")
    for _ in range(2):
        room.click("#check")
        assert saved_rows(room) == [checked(WALK, label="fall"), *ROOM[1:]]


@pytest.mark.parametrize(
    ("label", "target"), [("fall", "#rows tr"), ("Idle", "#rows tr"), ("fall", "#verb .bar")]
)
def test_the_first_click_after_typing_selects_what_is_then_deleted_once(room, label, target):
    pick(room, 0)
    room.fill("#edit-verb", label)
    room.locator(target).nth(2).click()
    room.dblclick("#delete")
    press(room, "Delete")
    assert saved_rows(room) == [checked(WALK, label=label.lower()), SIT, idle(14.4, 18), *ROOM[3:]]


def test_merge_joins_only_close_pieces_of_one_action(room):
    pick(room, 0)
    room.click("#merge")
    assert_says(room, "the next action is “sit”")
    pick(room, 1)
    room.dblclick("#merge")
    assert_says(room, "the next action is 20 s away")
    assert saved_rows(room) == [WALK, checked(SIT, end=18), *ROOM[3:]]


def test_space_plays_and_does_not_repeat_a_clicked_button(opened):
    opened.locator("#verb .bar").nth(2).click()
    for button in "#split", "#undo", "#redo", "#theme":
        opened.click(button)
        press(opened, "Space")
        assert not opened.evaluate("video.paused")
        press(opened, "Space")
        assert opened.evaluate("video.paused")
    expect(opened.locator("#progress")).to_have_text("2 of 4 checked")
    opened.locator("#undo").press("Space")
    expect(opened.locator("#progress")).to_have_text("0 of 3 checked")


def test_a_bracket_sets_the_end_of_the_chosen_action_after_playing_past_it(opened):
    pick(opened, 0)
    opened.wait_for_function("video.paused && video.currentTime > 2")
    press(opened, "Space")
    opened.wait_for_function("video.currentTime > 2.4 && (video.pause(), true)")
    press(opened, "]")
    assert_says(opened, "turn on Move both")
    expect(opened.locator("#progress")).to_have_text("0 of 3 checked")
    press(opened, "b", "]")
    first, second, _ = saved_rows(opened)
    assert (first.start, second.end) == (0.5, 4)
    assert 2.4 < first.end == second.start < 4


def test_the_selection_follows_the_video_only_away_from_a_chosen_action(room):
    pick(room, 2)
    play_to(room, 20)
    press(room, "]")
    play_to(room, 65)
    press(room, "]")
    assert_says(room, "This would cut “walk” at 1:00.00")
    press(room, "c")
    assert saved_rows(room) == [
        WALK,
        SIT,
        checked(SIT_ON, end=20.04),
        SIT_LATER,
        checked(WALK_LATER),
    ]


def test_an_impossible_time_is_refused_with_its_reason(room):
    for index, edge, text, reason in [
        (1, "end", "50", "“sit” starts at 0:14.400"),
        (1, "start", "9.9", "“walk” ends at 0:10.000"),
        (1, "end", "10", "this action starts at 0:10.000"),
        (1, "start", "15", "this action ends at 0:14.000"),
        (4, "end", "2:01", "the video ends at 2:00.000"),
        (4, "end", "0:75", "is not a time"),
        (0, "start", "-1", "is not a time"),
        (0, "start", "", "is not a time"),
    ]:
        pick(room, index)
        before = room.input_value(f"#edit-{edge}")
        room.fill(f"#edit-{edge}", text)
        room.click("#check")
        assert_says(room, reason)
        assert room.input_value(f"#edit-{edge}") == before
    room.fill("#edit-verb", "fall")
    press(room, "Escape")
    assert saved_rows(room) == ROOM


def test_a_watched_part_is_idle_between_its_actions(room):
    play_to(room, 20)
    expect(room.locator("#now")).to_contain_text("Unknown")
    press(room, "w", "Enter")
    expect(room.locator("#now")).to_contain_text("Idle")
    expect(room.locator("#known")).to_contain_text("16%")
    assert saved_rows(room) == [*ROOM[:3], idle(18, 38), *ROOM[3:]]

    room.click("#watched")
    room.fill("#watched-end", "5:00")
    room.click("#nothing-more")
    expect(room.locator("#watched-problem")).to_contain_text("The video ends at 2:00.000")
    assert_accessible(room)
    room.fill("#watched-end", "50")
    room.click("#nothing-more")
    assert_says(room, "left to check or delete: 1")
    assert saved_rows(room) == [*ROOM[:3], idle(18, 38), SIT_LATER, idle(42, 50), WALK_LATER]

    pick(room, 3)
    press(room, "Delete")
    assert saved_rows(room) == [*ROOM[:3], idle(18, 50), WALK_LATER]
    press(room, "w")
    room.fill("#watched-start", "30")
    room.click("#not-watched")
    assert saved_rows(room) == [*ROOM[:3], idle(18, 30), *ROOM[3:]]


def test_an_empty_timeline_can_be_called_idle_and_given_an_action(tab, tmp_path):
    tab.goto(room_page(tmp_path, guesses=[]))
    expect(tab.locator("#nothing")).to_be_visible()
    press(tab, *"npucsm[]l", "Delete", "Control+z", "Control+y")
    assert saved_rows(tab) == []
    for _ in range(2):
        press(tab, "w", "Enter")
    assert saved_rows(tab) == [idle(0, 120)]
    expect(tab.locator("#known")).to_contain_text("100%")
    play_to(tab, 119.5)
    tab.click("#add")
    assert saved_rows(tab) == [idle(0, 119.48), Row(119.48, 120, "fall", 1)]
    press(tab, "Control+z", "Control+z")
    assert saved_rows(tab) == []


@pytest.fixture
def served_room(room, tmp_path):
    """The page on loopback, since Chromium's tabs do not always share a local file's storage."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        room.goto(room.url.replace(tmp_path.as_uri(), f"http://127.0.0.1:{server.server_port}"))
        assert room.url.startswith("http:")
        yield room
        server.shutdown()


@pytest.mark.parametrize("is_told", [True, False])
def test_two_tabs_add_to_each_others_edits(served_room, is_told):
    room = served_room
    other = room.context.new_page()
    if not is_told:
        # A tab that the browser has put to sleep hears of no change.
        other.add_init_script(
            "for (const type of ['storage', 'focus'])"
            "  addEventListener(type, (event) => event.stopImmediatePropagation());"
        )
    other.goto(room.url)
    pick(other, 4)
    pick(room, 0)
    press(room, "Delete")
    stored = room.evaluate("localStorage.length")
    other.wait_for_function(f"localStorage.length === {stored}")
    expect(other.locator("#progress")).to_have_text(
        "0 of 4 checked" if is_told else "0 of 5 checked"
    )
    press(other, "c")
    expect(room.locator("#progress")).to_have_text("1 of 4 checked")
    assert saved_rows(room) == saved_rows(other) == [idle(2, 10), *ROOM[1:4], checked(WALK_LATER)]


def test_going_back_to_the_models_answer_can_be_undone_after_a_reload(room):
    pick(room, 0)
    press(room, "Delete", "n", "c")
    for _ in range(2):
        room.click("#reset")
    reload(room)
    assert saved_rows(room) == ROOM
    room.click("#undo")
    assert saved_rows(room) == [idle(2, 10), checked(SIT), *ROOM[2:]]


def open_with_storage(tab, address, stored):
    tab.add_init_script(f"Object.assign(localStorage, {stored})")
    tab.goto(address)


def test_the_next_models_page_shows_its_guesses_around_the_corrections(room, tmp_path):
    pick(room, 0)
    press(room, "Delete", "n", "c")
    guesses = [Row(0, 9, "fall", 0), Row(10, 14.2, "sit", 0), Row(80, 85, "fall", 0)]
    address = room_page(tmp_path, guesses, review="second round")
    open_with_storage(room, address, room.evaluate("JSON.stringify(localStorage)"))
    expect(room.locator("#rows th")).to_have_text(["fall", "sit", "fall"])
    table = saved(room, tmp_path / "second round")
    rests = Row(0, 2, "fall", 0), Row(14, 14.2, "sit", 0)
    rows = rows_in(table.read_text(encoding="utf-8"))
    assert rows == [rests[0], idle(2, 10), checked(SIT), rests[1], guesses[2]]
    labels = read_labels(table)
    assert rows_of(labels) == [(10, 14, "sit", "")]
    assert [row.source.span for row in labels.idle] == [(2, 10)]


def test_a_later_save_takes_back_what_was_undone_and_no_other_work(room, tmp_path):
    review = tmp_path / "review"

    def save_as(name):
        path = saved(room, tmp_path).rename(review / f"room.corrected{name}.csv")
        # As in a copy of the folder, the files' dates say nothing of their order.
        os.utime(path, (2e9 - len(list(review.iterdir())),) * 2)
        return path

    def said(*sources):
        labels = read_labels(sources[0], None, ReadingSettings(more_labels=sources[1:]))
        return sorted((*row.source.span, row.verb) for row in labels.clips + labels.idle)

    pick(room, 1)
    press(room, "c")
    pick(room, 0)
    press(room, "Delete")
    first = save_as("")
    assert said(review) == [(2, 10, "idle"), (10, 14, "sit")]
    room.click("#undo")
    second = save_as(" (1)")
    assert said(review) == said(first, second) == [(10, 14, "sit")]

    # Another browser knows nothing of that work.
    room.evaluate("localStorage.clear()")
    room.reload()
    pick(room, 4)
    press(room, "c")
    save_as(" (2)")
    assert said(review) == [(10, 14, "sit"), (60, 70, "walk")]
    pick(room, 1)
    typed(room, "verb", "fall")
    save_as(" (3)")
    assert said(review) == [(10, 14, "fall"), (60, 70, "walk")]

    # Nor does any page know of an edit by hand.
    first.write_bytes(first.read_bytes().replace(b'"38","42","sit"', b'"38","42","fall"'))
    assert (38, 42, "fall") in said(review)


def test_edits_that_a_released_page_kept_come_back(tab, tmp_path):
    kept = (DATA / "stored/page_v1/edits.json").read_text()
    key = f"rcore-timeline {(tmp_path / 'room.mp4').as_posix()}"
    open_with_storage(tab, room_page(tmp_path), json.dumps({key: kept}))
    assert_says(tab, "Your edits are back")
    expected = [
        checked(WALK, end=11),
        # It moved with the edge of the walk, and nobody looked at it.
        SIT._replace(start=11),
        # It was labelled and then checked, which that page took for unchecking.
        checked(SIT_ON, label="fall"),
        idle(38, 42),
        checked(WALK_LATER, end=65),
        idle(65, 70),
    ]
    assert saved_rows(tab) == expected
    pick(tab, 1)
    press(tab, "c")
    reload(tab)
    expected[1] = checked(expected[1])
    assert saved_rows(tab) == expected


def test_a_browser_that_keeps_nothing_says_so_until_the_table_is_saved(room):
    pick(room, 0)
    press(room, "c")
    room.evaluate("() => { Storage.prototype.setItem = () => { throw new Error('full'); }; }")
    press(room, "n", "c", "n", "c")
    expect(room.locator("#at-risk")).to_be_visible()
    assert [row.checked for row in saved_rows(room)] == [1, 1, 1, 0, 0]
    expect(room.locator("#at-risk")).to_be_hidden()


def random_step(rng):
    return {
        "edit": rng.choice(EDITS),
        "row": rng.random(),
        "offset": rng.uniform(-2, 5),
        "label": rng.choice(["sit", "sit", "walk", "new", "idle", " "]),
        "both": rng.random() < 0.4,
    }


def named_actions(step, actions, selected):
    """The actions that a step may change: the selected one, and a neighbour if it asks for it."""
    edit = step["edit"]
    if selected < 0 or edit in ("add", "nothing-more", "not-watched"):
        return []
    if edit == "merge":
        pieces = actions[selected : selected + 2]
        return [piece for piece in pieces if piece.label == actions[selected].label]
    if step["both"] and edit.startswith("end"):
        return actions[selected : selected + 2]
    if step["both"] and edit.startswith("start"):
        return actions[max(selected - 1, 0) : selected + 1]
    return [actions[selected]]


def milliseconds_of(rows):
    """Says of each millisecond of the room's video whether one of these rows covers it."""
    is_covered = np.zeros(120_000, bool)
    for row in rows:
        is_covered[round(1000 * row.start) : round(1000 * row.end)] = True
    return is_covered


def assert_changes_only_what_it_names(step, outcome, before, after):
    assert all(0 <= row.start < row.end <= 120 for row in after)
    assert all(row.end <= following.start for row, following in itertools.pairwise(after))
    old_actions = [row for row in before if row.label != "idle"]
    new_actions = [row for row in after if row.label != "idle"]
    was_idle = milliseconds_of(set(before) - set(old_actions))
    is_idle = milliseconds_of(set(after) - set(new_actions))
    stretch = milliseconds_of([idle(*outcome["stretch"])])

    if step["edit"] == "not-watched":
        # Guesses that were deleted there come back, so only they may differ.
        assert {row for row in old_actions if row.checked} == {r for r in new_actions if r.checked}
        assert milliseconds_of(new_actions)[milliseconds_of(old_actions)].all()
        assert np.array_equal(is_idle, was_idle & ~stretch)
        return
    named = named_actions(step, old_actions, outcome["selected"])
    assert set(old_actions) - set(new_actions) <= set(named)
    assert all(row.checked for row in set(after) - set(before))
    said_to_be_idle = was_idle | milliseconds_of(named)
    if step["edit"] == "nothing-more":
        said_to_be_idle |= stretch
    assert np.array_equal(is_idle, said_to_be_idle & ~milliseconds_of(new_actions))


def test_no_edit_changes_an_action_that_it_does_not_name_and_undo_restores_all(tab, tmp_path):
    rng = random.Random(0)
    # The edges lie between frames, and half of the guesses touch the next.
    guesses = []
    for start in range(0, 120, 3):
        end = round(start + rng.choice([3, 3, 2.51, 1.25]), 2)
        guesses.append(Row(start, end, rng.choice(["sit", "sit", "walk"]), 0))
    steps = [random_step(rng) for _ in range(250)]
    tab.goto(room_page(tmp_path, guesses))
    result = tab.evaluate(Path(__file__).with_name("random_edits.js").read_text(), steps)

    tables = [result["first"]]
    effective = collections.Counter()
    before = guesses
    for step, outcome in zip(steps, result["done"], strict=True):
        # The table also holds the slivers of guesses, which the page does not list.
        rows = rows_in(outcome["table"])
        after = [row for row in rows if row.checked or row.start in outcome["listed"]]
        assert_changes_only_what_it_names(step, outcome, before, after)
        before = after
        if outcome["table"] != tables[-1]:
            tables.append(outcome["table"])
            effective[step["edit"]] += 1
    assert min(effective[edit] for edit in EDITS) >= 3
    assert rows_in(tables[0]) == guesses
    assert result["undone"] == tables[-2::-1]
    assert result["redone"] == tables[1:]


@pytest.mark.parametrize("width", [390, 1280])
def test_the_video_the_editor_and_the_list_are_seen_together(opened, width):
    opened.set_viewport_size({"width": width, "height": 800})
    for part in "#video", "#viewport", "#next", "#redo", "#message", "#rows tr:nth-child(2)":
        expect(opened.locator(part)).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("width", [320, 390])
def test_a_phone_steps_by_frames_has_large_targets_and_cuts_off_no_words(opened, width):
    opened.set_viewport_size({"width": width, "height": 800})
    opened.locator("#verb .bar").nth(0).click()
    frame = int(12 * opened.evaluate("video.currentTime"))
    for button in "#forward", "#forward", "#back", "#end-here":
        opened.click(button)
    assert saved_rows(opened)[0].end == pytest.approx((frame + 2) / 12, abs=1e-3)

    typed(opened, "end", "9")
    assert_says(opened, "turn on Move both")
    cut_off = """(nodes) => nodes
        .filter((n) => n.scrollWidth > n.clientWidth || n.scrollHeight > n.clientHeight)
        .map((node) => node.outerHTML)"""
    assert not opened.locator("h1, #progress, #known, #message, #desk button").evaluate_all(cut_off)
    too_small = """(nodes) => nodes
        .filter((node) => Math.min(node.offsetWidth, node.offsetHeight) < 44)
        .map((node) => node.outerHTML)"""
    assert not opened.locator("#desk :is(button, input, .handle)").evaluate_all(too_small)
    assert opened.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_an_hour_on_a_dark_phone_without_its_video(tab, tmp_path):
    many = [Segment(4 * i, 4 * i + 2, f"verb {i % 7}", "x", 0.5, True) for i in range(900)]
    tab.set_viewport_size({"width": 390, "height": 800})
    tab.emulate_media(color_scheme="dark")
    tab.goto(written(Timeline(tmp_path / "gone.mp4", many, 3600.0), tmp_path).as_uri())
    expect(tab.locator("#unplayable")).to_be_visible()
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
    tab.click("#overview")
    expect(tab.locator("#ruler")).to_contain_text("0:30:00")
    expect(tab.locator("#playhead")).to_be_in_viewport()
    tab.goto(written(Timeline(tmp_path / "gone.mp4", [], 5.0), tmp_path).as_uri())
    expect(tab.locator("main")).to_contain_text("No action was found")
    assert_accessible(tab)
