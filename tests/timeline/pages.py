"""Opens a timeline's page in a browser, works it as a person does, and reads what it saves."""

import csv
import io
from typing import NamedTuple

import pytest

from input_pipeline.labels import read_labels
from rcore_jax.report.timeline_files import ReviewFolder
from rcore_jax.timeline.segments import Segment, Timeline


class Row(NamedTuple):
    start: float
    end: float
    label: str
    checked: int


# Two minutes of plain classes, at 25 frames a second.
ROOM = [
    Row(2, 10, "walk", 0),
    Row(10, 14, "sit", 0),
    Row(14.4, 18, "sit", 0),
    Row(38, 42, "sit", 0),
    Row(60, 70, "walk", 0),
]


@pytest.fixture(scope="module")
def shared_tab(browser):
    """One tab for all tests, since a new one takes longer than most of them."""
    return browser.new_context().new_page()


@pytest.fixture
def tab(shared_tab):
    """A tab that must raise no error and ask for nothing online. So must those opened beside it."""
    context = shared_tab.context
    problems = []

    def note_error(error):
        problems.append(error.error)

    def note_if_online(request):
        if not request.url.startswith(("file:", "data:", "blob:", "http://127.0.0.1:")):
            problems.append(request.url)

    context.on("weberror", note_error)
    context.on("request", note_if_online)
    shared_tab.set_viewport_size({"width": 1280, "height": 800})
    shared_tab.emulate_media(color_scheme="light")
    yield shared_tab
    shared_tab.evaluate("localStorage.clear()")
    for other in context.pages[1:]:
        other.close()
    context.remove_listener("weberror", note_error)
    context.remove_listener("request", note_if_online)
    assert not problems


def room_page(folder, guesses=ROOM, review="review"):
    """Returns the address of a page with these guesses. Its video does not exist."""
    segments = [Segment(row.start, row.end, row.label, "", 0.5, True) for row in guesses]
    timeline = Timeline(folder / "room.mp4", segments, 120.0)
    labels = read_labels([{"path": "a.mp4", "class": name} for name in ("fall", "sit", "walk")])
    names = labels.all_in("train").vocabulary
    return ReviewFolder(folder / review, [timeline.path], names).add(timeline).as_uri()


def pick(tab, index):
    tab.locator("#rows tr").nth(index).click()


def play_to(tab, seconds):
    """Tells the page that the video has played on to this time."""
    script = "(time) => { video.currentTime = time; video.dispatchEvent(new Event('timeupdate')); }"
    tab.evaluate(script, seconds)


def typed(tab, field, text):
    tab.fill(f"#edit-{field}", text)
    tab.keyboard.press("Enter")


def drag(tab, edge, share):
    """Drags an edge of the selected action to this share of the video."""
    handle = tab.locator(f"[data-edge={edge}]").bounding_box()
    track = tab.locator("#track").bounding_box()
    grip = handle["x"] + handle["width"] * {"start": 0.75, "end": 0.25}[edge]
    height = handle["y"] + handle["height"] / 2
    tab.mouse.move(grip, height)
    tab.mouse.down()
    tab.mouse.move(track["x"] + share * track["width"], height, steps=3)
    tab.mouse.up()


def saved(tab, folder):
    """Saves the table into `folder`, and returns its path."""
    with tab.expect_download() as download:
        tab.click("#save")
    path = folder / download.value.suggested_filename
    download.value.save_as(path)
    return path


def rows_in(table):
    """Returns the rows in the text of a saved table. A pair's label is its verb."""
    rows = []
    for cells in csv.DictReader(io.StringIO(table.removeprefix("\ufeff"))):
        label = cells.get("class") or cells["verb"]
        rows.append(Row(float(cells["start"]), float(cells["end"]), label, int(cells["checked"])))
    return rows


def saved_rows(tab):
    with tab.expect_download() as download:
        tab.click("#save")
    return rows_in(download.value.path().read_text(encoding="utf-8"))
