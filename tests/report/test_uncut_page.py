"""The report of uncut recordings agrees with its saved timelines, and plays their mistakes."""

import argparse
import collections
import csv
import html
import re
import shlex

import pytest

from rcore_jax.cli import timeline as timeline_command
from rcore_jax.report import held_out_mistakes, timeline_scores, tuning
from rcore_jax.report.publishing import publish
from rcore_jax.runs.folder import HELD_OUT_TIMELINES, RunFolder
from rcore_jax.timeline import events, held_out
from rcore_jax.timeline.baselines import BlindBaseline, scores_beside_blind
from rcore_jax.timeline.frames.curves import Point
from rcore_jax.timeline.labelled_spans import LabelledSpan
from rcore_jax.timeline.matching import Trial
from tests import numbered_videos
from tests.report import test_agreement as agreement
from tests.report.test_agreement import numbers, rounded
from tests.report.test_pages import assert_accessible
from tests.report.test_pages import browser as browser
from tests.report.test_pages import visit as visit
from tests.timeline.test_scoring import actions

FALL = "=fall's <b>$(x)</b>"
NAMES = {"f": FALL, "s": "sit"}
# Each video's codec, and second by second its labels and its timeline.
VIDEOS = {
    "a #1.webm": ("libvpx", "..ff..ss..ff....ss..", "..ff..ss..ss..f.ss.."),
    "b.webm": ("libvpx", ".fff...ss....fff....", "..fff..ff....fff..s."),
    "c.avi": ("mpeg4", "ss....ff....ss......", "ss..........ss......"),
}
# The sensitivity, what it finds, its false alarms, and their seconds.
CURVE = (-4, 0, 0, 0), (-2, 3, 1, 6), (0, 3, 2, 11), (1, 3, 3, 14), (2, 4, 5, 18), (4, 4, 3, 20)
POINTS = [Point(*point)._asdict() for point in CURVE]


def named(seconds):
    return [action._replace(verb=NAMES[action.verb], object="") for action in actions(seconds)]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    run = RunFolder(tmp_path_factory.mktemp("my run"))
    trials = []
    for group, (name, (codec, labelled, predicted)) in enumerate(VIDEOS.items()):
        path = numbered_videos.write(run.path / name, 80, codec, rate=4)
        trials.append(Trial(LabelledSpan(path, 0, 20, named(labelled), group), named(predicted)))
    baseline = BlindBaseline.fit([trials[0].span])
    scores = scores_beside_blind(trials, [baseline] * 3) | {"folds": 3, "is_one_recording": False}
    scores["actions"][0]["curve"] = POINTS
    held_out.write(events.of_trials(trials), run)
    timeline = events.HeldOut(run.path, scores, held_out.events_of(run))
    labels = agreement.labels_of(agreement.CLASSES)
    assessment = agreement.cross_validated(labels)
    publish(run.path, assessment, None, labels, "test", {}, timeline=timeline)
    return agreement.Report(run.path)


def saved_outcomes(report):
    """Counts each action's outcomes from the saved segments' times alone."""
    rows = list(csv.DictReader((report.folder / HELD_OUT_TIMELINES).read_text().splitlines()))
    seconds = collections.defaultdict(list)
    for row in rows:
        is_label = row["outcome"] in ("found", "missed")
        own = {(row["path"], s) for s in range(int(float(row["start"])), int(float(row["end"])))}
        seconds[row["verb"].lstrip("'"), is_label].append(own)
    counts = {}
    for name in NAMES.values():
        labelled, predicted = seconds[name, True], seconds[name, False]
        found = sum(any(label & each for each in predicted) for label in labelled)
        counts[name] = found, len(labelled), len(predicted) - found
    return counts


def test_every_figure_follows_from_the_saved_timelines(report):
    counts = saved_outcomes(report)
    assert counts == {FALL: (3, 5, 2), "sit": (4, 5, 2)}
    counts["All actions"] = tuple(map(sum, zip(*counts.values(), strict=True)))
    seconds, *_ = numbers(report.text("timeline-basis"))
    per_alarm = 3600 / seconds

    table = report.page.partition('aria-label="Each action in uncut recordings"')[2]
    rows = re.findall("<tr>(.*?)</tr>", table.partition("</table>")[0], re.DOTALL)[1:]
    stored = [*report.metrics["timeline"]["actions"], report.metrics["timeline"]["overall"]]
    for row, entry, (name, (found, labelled, false)) in zip(
        rows, stored, counts.items(), strict=True
    ):
        shown_name, *cells = map(agreement.text, re.findall("<t[hd].*?>(.*?)</t[hd]>", row))
        assert shown_name == name
        recall = rounded(100 * found / labelled), *map(rounded, entry["recall_interval"])
        rate = false * per_alarm, *map(rounded, entry["false_alarms_per_hour_interval"])
        assert numbers(" ".join(cells[:4])) == [found, labelled, *recall, false, *rate]
        assert name == "All actions" or sum(numbers(cells[4])) == labelled - found
        assert (entry["found"], entry["labelled"], entry["false_alarms"]) == counts[name]
        [line] = [line for line in report.in_use.splitlines() if name in line[: len(name) + 4]]
        assert line.split() == " ".join([name, *cells]).split()

    found, labelled, false = counts["All actions"]
    assert numbers(report.text("timelines")) == [found, labelled, false * per_alarm]
    assert report.text("timelines") in report.in_use.splitlines()[1]
    assert report.page.index('id="timelines"') < report.page.index('id="expectation"')
    f1_10, *_ = report.table("Scores of the timeline")["The timeline"]
    assert f1_10 == rounded(200 * found / (labelled + found + false), 1)

    pairs = [pair for _, *both in VIDEOS.values() for pair in zip(*both, strict=True)]
    right = 100 * sum(label == said for label, said in pairs) / len(pairs)
    idle = 100 * sum(label == "." for label, _ in pairs) / len(pairs)
    assert numbers(report.text("timeline-basis"))[1:3] == [rounded(right), rounded(idle)]


def test_each_command_asks_for_the_sensitivity_of_its_row(report):
    parser = argparse.ArgumentParser()
    timeline_command.add_arguments(parser)
    asked = []
    for command in re.findall('data-copy="(rcore timeline .*?)"', report.page):
        arguments = parser.parse_args(shlex.split(html.unescape(command))[2:])
        assert (arguments.model, arguments.videos) == (report.folder, ["VIDEO"])
        asked.append(arguments.sensitivity)
    assert asked == [{FALL: -2}, {}, {FALL: 2}]
    rows = agreement.table_rows(agreement.markup(report.page, "action-1"))
    # The cell of what is found holds a count and a percentage.
    assert rows["2"][:3] == [4 + 80, 5 * 60, 30]
    assert "--config.timeline.curves=sit" in report.text("action-2")


def test_a_wanted_recall_gets_the_least_sensitivity_though_a_higher_counts_fewer_alarms():
    assert [point["sensitivity"] for point in tuning.worth_a_choice(POINTS)] == [-2, 0, 2]


def test_a_mistake_plays_from_its_file_or_else_from_the_page(report, visit):
    page = visit(report.folder, width=390)
    assert_accessible(page)
    assert page.locator("#action-1 .mistakes button").all_inner_texts() == [
        "sit 0:10",
        "idle 0:06",
        "idle 0:14",
        "sit 0:07",
    ]
    page.click("#action-1 .mistakes button")
    assert page.inner_text("dialog b") == f"Labelled {FALL}, but the timeline says sit."
    page.wait_for_function("document.querySelector('dialog video').currentTime > 8")
    assert page.evaluate("document.querySelector('dialog video').currentTime") < 15
    page.click("text=Next")
    assert page.inner_text("dialog .filmstrip") == "2.0 s"
    page.keyboard.press("Escape")
    page.click("a[href='#action-2']")
    assert page.locator("#action-2 .mistakes button").last.inner_text() == "idle 0:18"


def test_a_full_page_keeps_some_mistakes_of_every_kind(report, monkeypatch):
    monkeypatch.setattr(held_out_mistakes, "MOST_MISTAKES", 4)
    saved = held_out.events_of(RunFolder(report.folder))
    mistakes = held_out_mistakes.script_data(saved, report.folder)["mistakes"]
    for name in NAMES.values():
        assert sorted(each["outcome"] for each in mistakes[name]) == ["false alarm", "missed"]


def test_the_scores_of_an_earlier_release_are_still_reported(report, tmp_path):
    new_keys = "actions", "overall", "recordings"
    scores = {k: v for k, v in report.metrics["timeline"].items() if k not in new_keys}
    labels = agreement.labels_of(agreement.CLASSES)
    timeline = events.HeldOut(tmp_path, scores, [])
    publish(
        tmp_path, agreement.cross_validated(labels), None, labels, "test", {}, timeline=timeline
    )
    old = agreement.Report(tmp_path)
    assert numbers(old.text("timelines")) == [rounded(scores["frames"])]
    assert "Train it again" in old.text("timeline-basis")
    assert timeline_scores.title(scores) in old.in_use
