"""The pages, in a real browser."""

import csv
import re
import shutil

import numpy as np
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

import rcore_jax
from benchmarks import scoring
from input_pipeline.errors import UserError
from input_pipeline.labels import read_labels
from input_pipeline.video import measures
from rcore_jax.evaluation import score_files
from rcore_jax.evaluation.assessment import Assessment
from rcore_jax.evaluation.explanations import Explanation
from rcore_jax.report import gallery
from rcore_jax.report.publishing import publish
from tests import commands
from tests.evaluation.test_folds import cross_validate

BROWSERS = "chromium", "chromium-browser", "google-chrome"
SLIPS = re.compile(r"\b(None|nan|NaN|undefined|null|n/a|1 (clips|seeds|pairs))\b|`")


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    if path is None:
        pytest.skip("needs Chromium or Chrome on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--disable-background-networking"]
        )


def reload(page):
    """Carries the storage over by hand: on a busy machine, a local file's can fail to reappear."""
    stored = page.evaluate("JSON.stringify(localStorage)")
    page.add_init_script(f"Object.assign(localStorage, {stored})")
    page.reload()


@pytest.fixture
def visit(browser):
    """Opens a page, and checks that it is whole, needs no other file, and fits the window."""
    page, problems = browser.new_page(permissions=["clipboard-read", "clipboard-write"]), []
    page.on("pageerror", lambda error: problems.append(error))

    def visit(folder, width=1200, theme="light"):
        requests = []
        page.on("request", lambda r: r.is_navigation_request() or requests.append(r.url))
        page.set_viewport_size({"width": width, "height": 900})
        page.emulate_media(color_scheme=theme)
        page.goto((folder / "report.html").as_uri())
        page.evaluate("Promise.all([...document.images].map((image) => image.decode()))")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert not SLIPS.findall(page.inner_text("main").replace(str(folder.parent), ""))
        assert not requests
        return page

    yield visit
    page.close()
    assert not problems


def assert_accessible(page):
    found = Axe().run(page).response["violations"]
    assert not [(each["id"], each["nodes"][0]["html"]) for each in found]


def clipboard(page):
    return page.evaluate("navigator.clipboard.readText()")


def is_playing(filmstrip):
    return (
        filmstrip.evaluate("(filmstrip) => filmstrip.firstChild.getAnimations()[0].playState")
        == "running"
    )


@pytest.fixture(scope="module")
def takes_the_shortcut(small_set):
    """The labels, and a model that names its object's usual verb."""
    labels = read_labels(small_set)
    usual = labels.vocabulary.train_counts == 6
    objects = np.eye(3)[labels.pair_indices("test") % 3]
    return labels, Assessment.of(score_files.evaluate(5 * usual * objects[:, None], labels, "test"))


@pytest.fixture(scope="module")
def shortcut_report(takes_the_shortcut, tmp_path_factory):
    folder, calls = tmp_path_factory.mktemp("shortcut_report"), []

    def explain(clip, row):
        calls.append(clip)
        if len(calls) == 2:
            raise UserError("It cannot be read.")
        return Explanation(
            np.zeros((12, 20, 30, 3), np.uint8), np.ones((12, 2, 3)), np.zeros((12, 2, 3))
        )

    labels, evaluation = takes_the_shortcut
    publish(
        folder, evaluation, None, labels, "test", {"trained_on": ["8.mp4"]}, explanations=explain
    )
    assert len(calls) == 3
    return folder


def test_a_runs_report_on_a_dark_phone(visit, small_run):
    page, metrics = visit(small_run, 390, "dark"), commands.metrics(small_run)
    assert page.locator(f".badge.{metrics['verdict']['kind']}").is_visible()
    for part in "#curves", "#trade-off", "#scarce-pairs", "#verbs", ".confusions":
        assert page.is_visible(part), part
    assert page.locator("#mixes .filmstrip").count() == 3
    heights = "(all) => all.map((text) => text.getBoundingClientRect().height)"
    assert min(page.locator(".plot text").evaluate_all(heights)) >= 12
    expect(page.locator("[aria-label='Where unseen errors land'].goes-on + .hint")).to_be_visible()
    wide = page.locator("[aria-label='Where unseen errors land']")
    name = wide.locator("tbody th").first
    left = name.bounding_box()["x"]
    assert wide.evaluate("(box) => { box.scrollLeft = 999; return box.scrollLeft }") > 5
    assert name.bounding_box()["x"] == pytest.approx(left, abs=1)
    assert_accessible(page)
    dark = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.click("#theme")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != dark
    reload(page)
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != dark


def test_the_map_and_the_clips_by_mouse(visit, shortcut_report, small_set):
    page = visit(shortcut_report)
    assert "trained on 1 of these clips. 8.mp4" in page.inner_text("#trained-on")
    assert page.locator(".saliency img").count() == 2 * 2 * 8
    assert (page.locator("rect.cell").count(), page.locator("circle.cell").count()) == (6, 3)
    page.hover("rect.cell")
    assert (
        page.inner_text("#readout")
        == "grow · blue cone: 6 training clips; 2 of 2 test clips right."
    )
    page.locator("circle.cell").last.click()
    assert page.inner_text("#chosen b") == "move right · blue cone"
    assert page.locator("#chosen .wrong").all_inner_texts() == ["Called grow · blue cone"] * 2
    filmstrip = page.locator("#chosen .filmstrip").first
    assert is_playing(filmstrip)
    loop = filmstrip.evaluate("(each) => each.firstChild.getAnimations()[0].effect.getTiming()")
    seconds = measures.length(small_set.with_name("1.mp4"))
    assert loop["duration"] == pytest.approx(1000 * seconds, abs=5)
    filmstrip.click()
    assert not is_playing(filmstrip)
    page.click("#seen-failures summary")
    expect(page.locator("#seen-failures .filmstrip")).to_have_count(2)
    assert not page.is_visible("#doubts")
    assert_accessible(page)


def test_the_clips_by_keyboard(visit, shortcut_report):
    page = visit(shortcut_report)
    page.focus("#colour")
    for key in "Tab", "Enter", "Tab":
        page.keyboard.press(key)
    assert page.inner_text("#chosen b") == "grow · blue cone"
    page.keyboard.press("Space")
    assert not is_playing(page.locator("#chosen .filmstrip").first)
    for key in "Tab", "Tab", "Enter":
        page.keyboard.press(key)
    expect(page.locator("#seen-failures .filmstrip")).to_have_count(2)


def test_a_label_to_check_names_its_file_and_can_be_enlarged(visit, small_set, tmp_path):
    labels = read_labels(small_set)
    answers = labels.pair_indices("test").copy()
    answers[0] = answers[-1]
    publish(
        tmp_path,
        Assessment.of(score_files.evaluate(5 * np.eye(9)[answers], labels, "test")),
        None,
        labels,
        "test",
        {},
    )
    page = visit(tmp_path)
    assert labels.split("test")[0].source.path.name in page.inner_text("#doubts")
    page.click("text=Enlarge")
    page.wait_for_function("document.querySelector('dialog video')?.currentTime > 0")
    assert (
        page.locator("dialog video").bounding_box()["width"]
        > 3 * page.locator("#doubts .filmstrip").bounding_box()["width"]
    )
    assert_accessible(page)
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_have_count(0)


def test_the_map_at_sthcoms_size(visit, tmp_path):
    rng = np.random.default_rng(0)
    truth = scoring.write_labels(tmp_path / "l.csv", 300, rng)
    scoring.write_scores(tmp_path / "s.npy", truth, rng)
    rcore_jax.score(tmp_path / "l.csv", tmp_path / "s.npy", out=tmp_path)
    assert (tmp_path / "report.html").stat().st_size < 1e6
    page = visit(tmp_path)
    assert page.locator(".cell").count() > 3000
    assert page.locator(".confusions thead [title]").count() == 12
    # No unseen pair has enough clips for a correlation.
    assert not page.is_visible("#support")

    for key in "Home", "End", *["PageDown"] * 17:
        page.press("#map", key)
    assert page.inner_text("#readout") == ""
    expect(page.locator(".cursor")).to_be_in_viewport()
    page.press("#map", "Shift+ArrowLeft")
    expect(page.locator("#readout")).to_be_in_viewport(ratio=1)
    assert page.inner_text("#readout").startswith(page.inner_text(".verbs span:last-child"))

    verb, object_ = divmod(truth[0], scoring.OBJECTS)
    page.fill("#find-verb", f"{verb:03d} VERB")
    page.fill("#find-object", f"{object_:03d}")
    page.click(".cell")
    assert page.inner_text("#chosen b") == f"verb {verb:03d} · object {object_:03d}"
    page.fill("#find-verb", "juggle")
    assert page.inner_text("#readout") == "No name matches."


def test_clips_past_the_budget_play_from_their_files(
    visit, takes_the_shortcut, tmp_path, monkeypatch
):
    monkeypatch.setattr(gallery, "EMBEDDED_BYTES", 0)
    publish(tmp_path, takes_the_shortcut[1], None, takes_the_shortcut[0], "test", {})
    page = visit(tmp_path)
    assert page.locator(".filmstrip").count() == 0
    page.click("#unseen-failures summary")
    page.wait_for_function("document.querySelector('#unseen-failures video')?.currentTime > 0")


def test_a_cross_validation_shows_each_pair_both_ways(visit, tmp_path):
    cross_validate(tmp_path)
    page = visit(tmp_path)
    assert "cross-validated" in page.inner_text(".masthead")
    page.hover("circle.cell")
    pattern = r"a · x: 35 clips. When seen, \d+ of \d+ .* When unseen, \d+ of 35 test clips right."
    assert re.fullmatch(pattern, page.inner_text("#readout"))
    page.locator("#grid").hover(position={"x": 115, "y": 115})
    assert page.inner_text("#readout") == ""
    page.click("circle.cell")
    captions = " ".join(page.locator("#chosen figcaption").all_inner_texts())
    assert "when unseen" in captions
    assert "when seen" in captions

    page.click("#unseen-failures summary")
    errors = int(page.get_attribute("#unseen-failures details", "data-errors"))
    assert errors > 12
    expect(page.locator("#unseen-failures .count")).to_contain_text(f"4 of {errors} mistakes")
    more = page.locator("#unseen-failures").get_by_text("Show more mistakes")
    while more.is_visible():
        more.click()
    assert page.locator("#unseen-failures .wrong").count() == errors
    assert f"{errors} of {errors} mistakes" in page.inner_text("#unseen-failures .count")


def test_plain_classes_get_a_confusion_matrix_that_plays_its_clips(visit, small_set, tmp_path):
    clips = read_labels(small_set).clips
    rows = [{"path": clip.source.path, "class": clip.verb, "split": clip.split} for clip in clips]
    answers = read_labels(rows).pair_indices("test").copy()
    answers[np.flatnonzero(answers == 0)[:2]] = 1
    rcore_jax.score(rows, np.eye(3)[answers], out=tmp_path)
    page = visit(tmp_path, 390)
    assert not page.is_visible("#map")
    assert page.locator("#chosen .wrong").all_inner_texts() == ["Called move left"] * 2
    page.press("[aria-label='4: grow called grow']", "Enter")
    assert page.inner_text("#chosen .count") == "Showing 2 of 4 right answers."
    page.select_option("#class", label="grow")
    assert page.inner_text("#chosen .count") == "Showing 2 of 2 mistakes and 2 of 4 right answers."
    assert_accessible(page)


@pytest.mark.parametrize(("tested", "verdict"), [(1, "too few test clips"), (0, "fixed list")])
def test_names_stay_text_and_empty_cases_get_a_verdict(visit, tmp_path, tested, verdict):
    verbs, objects = ['"></script><i>$x^{$', "=1+1"], ["<img src=x>", "{{ 7 * 7 }} &amp;"]
    rows = [("a", verbs[0], objects[0], "train"), ("b", verbs[1], objects[1], "train")]
    rows += [("<i>", verbs[0], objects[tested], "test"), ("d", verbs[1], objects[1], "test")]
    with (tmp_path / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "verb", "object", "split"), *rows])
    rcore_jax.score(tmp_path / "labels.csv", np.eye(4)[[2, 3]], out=tmp_path)
    page = visit(tmp_path)
    assert verdict in page.inner_text("main")
    assert page.locator("#map span").all_text_contents() == objects + verbs
    assert page.locator("i, img[src=x]").count() == 0
    assert all(name in page.inner_text("#scarce-pairs") for name in verbs)
    assert "d,'=1+1," in (tmp_path / "predictions.csv").read_text()


def test_a_comparison(visit, small_run, tmp_path):
    other = shutil.copytree(small_run, tmp_path / '$other^{$"<i>')
    text = (other / "metrics.json").read_text()
    (other / "metrics.json").write_text(text.replace('"torc.weight": 1.0', '"torc.weight": 0.0'))
    commands.call("compare", small_run, other, f"--out={tmp_path / 'out'}")
    page = visit(tmp_path / "out", 390)
    assert page.inner_text("h1").startswith("No clear winner")
    assert other.name in page.inner_text("h1")
    assert page.is_visible("#curves")
    assert page.inner_text("[aria-label='Settings that differ'] tbody").split() == [
        "torc.weight",
        "1.0",
        "0.0",
    ]
    for button, file in ("Copy LaTeX", "tables.tex"), ("Copy Markdown", "tables.md"):
        for each in page.get_by_text(button).element_handles()[:-1]:
            each.press("Enter")
            assert "other" in clipboard(page)
            assert clipboard(page) in (tmp_path / "out" / file).read_text()
    for link in page.locator("a").all():
        assert (tmp_path / "out" / link.get_attribute("href")).is_file()
    assert_accessible(page)
