"""A report agrees with itself: its figures follow from its predictions and from each other."""

import collections
import csv
import dataclasses
import html
import json
import re

import numpy as np
import pytest

from input_pipeline.labels import read_labels
from rcore_jax.core.prior import PairPrior
from rcore_jax.evaluation import score_files
from rcore_jax.evaluation.assessment import Assessment
from rcore_jax.evaluation.folds import pool_assessments
from rcore_jax.report.publishing import publish
from rcore_jax.report.summary import summary
from rcore_jax.training.crossvalidation import made_folds
from tests import commands

# Each pair's clips. A pair of one clip is unseen whenever that clip is tested.
GRID = {"ax": 40, "ay": 20, "bx": 20, "by": 8, "bz": 20, "cy": 20, "cz": 14, "cx": 1, "dz": 1}
CLASSES = {"a": 80, "b": 12, "c": 12, "d": 6, "e": 1}
FIXED_LIST = {"ax": 40, "bx": 20, "cy": 20, "dz": 20, "ez": 2}
PRIOR = PairPrior(new_share=0.1)


def labels_of(counts, held_out=None):
    """Clips in 12 recordings. Any `held_out` pairs are test, with a third of the recordings."""
    rows = []
    for pair, clips in counts.items():
        for _ in range(clips):
            recording = len(rows) % 12
            row = {"path": f"{len(rows)}.mp4", "verb": pair[0], "object": pair[1:]}
            row["recording"] = f"r{recording}"
            if held_out is not None:
                is_test = pair in held_out or recording % 3 == 0
                row["split"] = "test" if is_test else "train"
                row["recording"] += row["split"]
            rows.append(row)
    return read_labels(rows)


def assessed(labels, seed, leads_with_shipped=False):
    """A fair model on the test split, whose shipped prior changes many of its answers."""
    seen = labels.vocabulary.seen
    truth = np.eye(seen.size)[labels.pair_indices("test")]
    scores = np.random.default_rng(seed).normal(2.2 * truth)
    evaluations = []
    for prior in PRIOR, PRIOR.as_fitted():
        evaluation = score_files.evaluate(scores + prior.offsets(seen, 1).ravel(), labels, "test")
        evaluations.append(dataclasses.replace(evaluation, prior=prior))
    return Assessment(*evaluations, leads_with_shipped)


def cross_validated(labels, plain_seed=0, crossed_seed=100):
    """As `quick` is: on plain folds for the model in use, and on crossed ones for composition."""
    crossed, plain = made_folds(labels, 3, 0, is_fit_cheap=True)
    return pool_assessments(
        [(assessed(f, crossed_seed + i), f.split("test")) for i, f in enumerate(crossed)],
        [(assessed(f, plain_seed + i, True), f.split("test")) for i, f in enumerate(plain)],
        labels,
        PRIOR,
    )


def markup(page, element_id):
    """The HTML of the element with this id, or None."""
    opening = re.search(rf'<(\w+)[^>]* id="{element_id}"', page)
    if not opening:
        return None
    depth = 0
    for tag in re.finditer(rf"<(/?){opening[1]}\b[^>]*>", page[opening.start() :]):
        depth += -1 if tag[1] else 1
        if not depth:
            break
    return page[opening.start() : opening.start() + tag.end()]


def text(fragment):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", fragment)).split())


def numbers(words):
    return [float(each) for each in re.findall(r"-?\d+(?:\.\d+)?", words.replace(",", ""))]


def table_rows(fragment):
    """Each row's name, and its cells as numbers. An empty cell is 0."""
    rows = {}
    for row in re.findall("<tr>(.*?)</tr>", fragment.partition("<tbody>")[2], re.DOTALL):
        name, *cells = map(text, re.findall("<t[hd][^>]*>(.*?)</t[hd]>", row, re.DOTALL))
        rows[name] = [sum(numbers(cell)) for cell in cells]
    return rows


def rounded(value, digits=0):
    return pytest.approx(value, abs=0.5001 * 10**-digits)


def percent_right(answers):
    return 100 * np.mean([answer.said == answer.truth for answer in answers])


Answer = collections.namedtuple("Answer", "truth said is_seen")


@dataclasses.dataclass
class Report:
    """What a user has: the files of a result, and the terminal's summary."""

    folder: object
    # How much unseen clips count in the headline, if not as much as they were tested.
    unseen_weight: float | None = None

    def __post_init__(self):
        self.page = (self.folder / "report.html").read_text()
        self.metrics = commands.metrics(self.folder)
        self.in_use, _, self.on_composition = summary(self.metrics).partition("The test of comp")
        self.rows = list(csv.DictReader((self.folder / "predictions.csv").read_text().splitlines()))

    def text(self, element_id):
        return text(markup(self.page, element_id))

    def table(self, label):
        return table_rows(self.page.partition(f'aria-label="{label}"')[2].partition("</table>")[0])

    def answers(self, prefix="predicted"):
        return [
            Answer(
                (row["verb"], row["object"]),
                (row[f"{prefix}_verb"], row[f"{prefix}_object"]),
                row.get(f"{prefix}_seen", row["seen"]) == "1",
            )
            for row in self.rows
        ]

    def shipped_answers(self):
        """One for each clip."""
        answers = self.answers("shipped" if "shipped_verb" in self.rows[0] else "predicted")
        return list(dict(zip((row["id"] for row in self.rows), answers, strict=True)).values())


def published(folder, assessment, labels, unseen_weight=None):
    origin = {"choices": ["It chose the small size."]}
    publish(folder, assessment, None, labels, "test", origin, name="mine")
    return Report(folder, unseen_weight)


def in_folds(counts):
    labels = labels_of(counts)
    return lambda folder: published(folder, cross_validated(labels), labels)


def on_a_split(counts, held_out, **options):
    labels = labels_of(counts, held_out)
    return lambda folder: published(folder, assessed(labels, 0, **options), labels, PRIOR.new_share)


CASES = {
    "pairs in folds": in_folds(GRID),
    "pairs on a split": on_a_split(GRID, ["ay", "bz"]),
    "pairs at a prior that was asked for": on_a_split(GRID, ["ay", "bz"], leads_with_shipped=True),
    "plain classes": in_folds(CLASSES),
    "a fixed list": on_a_split(FIXED_LIST, ["ez"]),
}


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    return {name: make(tmp_path_factory.mktemp("report")) for name, make in CASES.items()}


@pytest.mark.parametrize("case", CASES)
def test_the_headline_follows_from_the_predictions_and_from_its_parts(reports, case):
    report = reports[case]
    answers = report.shipped_answers()
    seen = [answer for answer in answers if answer.is_seen]
    unseen = [answer for answer in answers if not answer.is_seen]
    weight = report.unseen_weight or len(unseen) / len(answers)
    expected = (1 - weight) * percent_right(seen) + weight * percent_right(unseen)

    assert report.metrics["shipped"]["accuracy"] == pytest.approx(expected)
    assert numbers(report.text("expectation")) == [rounded(expected)]
    assert numbers(report.text("model-all"))[0] == rounded(expected)
    assert report.text("expectation") in report.in_use
    assert "It chose the small size." in report.text("notes")
    assert "It chose the small size." in report.in_use

    from_the_page = 0
    for name, group, share in ("seen", seen, 1 - weight), ("unseen", unseen, weight):
        accuracy, right, clips, percent_of_footage = numbers(report.text(f"model-{name}"))
        assert (right, clips) == (sum(each.said == each.truth for each in group), len(group))
        assert (accuracy, percent_of_footage) == (
            rounded(100 * right / clips),
            rounded(100 * share),
        )
        from_the_page += percent_of_footage * right / clips
    assert from_the_page == pytest.approx(expected, abs=1)
    right, clips, *mixing = numbers(report.text("arithmetic"))
    assert 100 * right / clips == pytest.approx(percent_right(answers))
    if report.unseen_weight:
        as_tested, seen_share, on_seen, unseen_share, on_unseen, total = mixing
        assert as_tested == rounded(percent_right(answers))
        assert total == rounded(expected, 1)
        assert (seen_share * on_seen + unseen_share * on_unseen) / 100 == rounded(total)

    mix = " ".join(report.in_use.split()).partition("footage in which")[2].partition("others.")[0]
    assert numbers(mix) == [
        rounded(100 * weight),
        rounded(percent_right(unseen)),
        rounded(percent_right(seen)),
    ]


@pytest.mark.parametrize("case", CASES)
def test_every_count_of_the_first_part_is_of_the_shipped_answers(reports, case):
    report = reports[case]
    answers = report.shipped_answers()
    wrong = [answer for answer in answers if answer.said != answer.truth]

    for verb, (clips, errors, recall, precision) in table_rows(
        markup(report.page, "verbs")
    ).items():
        own = [answer.said[0] for answer in answers if answer.truth[0] == verb]
        called = sum(answer.said[0] == verb for answer in answers)
        assert (clips, errors) == (len(own), len(own) - own.count(verb))
        assert recall == rounded(100 * (clips - errors) / max(clips, 1))
        assert precision == rounded(100 * (clips - errors) / max(called, 1))

    def counts(pair, among):
        own = [answer for answer in among if " · ".join(filter(None, answer.truth)) == pair]
        return [sum(answer.said != answer.truth for answer in own), len(own)]

    seen = [answer for answer in answers if answer.is_seen]
    unseen = [answer for answer in answers if not answer.is_seen]
    lists = {"scarce-pairs": answers}
    if case == "plain classes":
        assert markup(report.page, "map") is None
        for truth, (*cells, clips) in table_rows(markup(report.page, "confusions")).items():
            said = [answer.said[0] for answer in answers if answer.truth[0] == truth]
            assert (cells, clips) == ([said.count(name) for name in CLASSES], len(said))
    else:
        lists |= {"seen-failures": seen, "unseen-failures": unseen}
    for element_id, among in lists.items():
        pattern = r"<b>(.*?)</b>\s*<span>(\d+) of (\d+) wrong"
        entries = re.findall(pattern, markup(report.page, element_id) or "")
        for pair, errors, clips in entries:
            assert [int(errors), int(clips)] == counts(pair, among)
        errors = [int(errors) for _, errors, _ in entries]
        assert errors == sorted(errors, reverse=True)
        assert entries or (case, element_id) == ("a fixed list", "scarce-pairs")

    pair, *figures = re.search(r"weakest on “(.*?)”: (\d+) of (\d+)", report.text("notes")).groups()
    assert [int(figure) for figure in figures] == counts(pair, seen)
    everyone = [counts(" · ".join(filter(None, answer.truth)), seen) for answer in seen]
    highest_rate = max(errors / clips for errors, clips in everyone if clips >= 5)
    assert int(figures[0]) / int(figures[1]) == highest_rate

    data = json.loads(re.sub("</?script[^>]*>", "", markup(report.page, "data")))
    _, _, on_seen, seen_right, on_unseen, unseen_right = np.sum(data["cells"], axis=0)
    assert (on_seen, on_unseen) == (len(seen), len(unseen))
    assert seen_right + unseen_right == len(answers) - len(wrong)
    watchable = data["answers"]["model"].items()
    mistakes = [clip for pair, clips in watchable for clip in clips if clip["called"] != int(pair)]
    assert len(mistakes) == len(wrong)


@pytest.mark.parametrize("case", ["pairs in folds", "pairs on a split"])
def test_the_second_part_follows_from_the_predictions_and_from_its_own_figures(reports, case):
    report = reports[case]
    answers = report.answers()
    groups = {
        "seen": [answer for answer in answers if answer.is_seen],
        "unseen": [answer for answer in answers if not answer.is_seen],
    }
    assert percent_right(groups["unseen"]) > report.metrics["shipped"]["unseen"] + 5
    open_world = report.table("Open world: any pair may be predicted")
    own, blind = (numbers(line) for line in re.findall("  The [mo].*  .*", report.on_composition))
    for column, (name, group) in enumerate(groups.items()):
        tests, accuracy, _, _, by_the_object = numbers(report.text(f"composition-{name}"))
        assert (tests, accuracy) == (len(group), rounded(percent_right(group)))
        assert own[column] == open_world[name.capitalize()][0] == rounded(percent_right(group), 1)
        assert by_the_object == pytest.approx(blind[column], abs=0.55)
    for seen, unseen, mean, *_ in own, blind:
        assert mean == pytest.approx(2 * seen * unseen / (seen + unseen), abs=0.15)
    assert open_world["H.M."][0] == own[2]

    rates = re.search(
        r"named for (\S+)% of its own clips, and for (\S+)%", report.text("composition")
    )
    informedness = float(rates[1]) - float(rates[2])
    assert numbers(report.text("informedness"))[0] == own[3] == pytest.approx(informedness, abs=0.6)

    confusions = table_rows(markup(report.page, "verb-confusions"))
    columns = re.findall('<span title="(.*?)"', markup(report.page, "verb-confusions"))
    verbs_right = sum(cells[columns.index(verb)] for verb, cells in confusions.items())
    assert verbs_right == sum(each.said[0] == each.truth[0] for each in groups["unseen"])
    assert open_world["Unseen"][1] == rounded(100 * verbs_right / len(groups["unseen"]), 1)


@pytest.mark.parametrize(("unseen_pairs", "is_shown"), [(3, False), (10, True)])
def test_a_correlation_is_shown_only_over_enough_pairs(tmp_path, unseen_pairs, is_shown):
    pairs = [verb + object_ for verb in "abcde" for object_ in "vwxyz"]
    counts = {pair: 10 + index for index, pair in enumerate(pairs)}
    held_out = (pairs[::6] + pairs[1::6] + ["ev"])[:unseen_pairs]
    report = on_a_split(counts, held_out)(tmp_path)
    reach = report.metrics["reachability"]
    assert reach["support_pairs"] == unseen_pairs
    assert (
        f"correlation is {reach['support_spearman']:.2f}" in report.text("composition")
    ) == is_shown


def test_asking_for_a_prior_leaves_the_test_of_composition_as_it_was(reports):
    usual, asked = reports["pairs on a split"], reports["pairs at a prior that was asked for"]
    # The probabilities are then those of the model in use, and move to the first part.
    assert usual.text("composition").startswith(asked.text("composition"))
    assert markup(markup(asked.page, "model"), "probabilities")
    assert usual.on_composition == asked.on_composition


def test_no_figure_crosses_between_the_parts(reports, tmp_path):
    def first_part(report):
        return report.in_use, re.sub('<span class="badge.*', "", markup(report.page, "model"))

    def second_part(report):
        return report.on_composition, markup(report.page, "composition")

    labels, before = labels_of(GRID), reports["pairs in folds"]
    after = published(tmp_path, cross_validated(labels, crossed_seed=200), labels)
    assert first_part(after) == first_part(before)
    assert second_part(after) != second_part(before)
    after = published(tmp_path, cross_validated(labels, plain_seed=200), labels)
    assert first_part(after) != first_part(before)
    assert second_part(after) == second_part(before)


@pytest.mark.parametrize("case", ["plain classes", "a fixed list"])
def test_where_composition_is_not_judged_nothing_is_said_of_it(reports, case):
    report = reports[case]
    assert report.metrics["verdict"]["kind"] == "not_judged"
    assert (markup(report.page, "composition"), report.on_composition) == (None, "")
    said = report.text("model") + report.in_use
    assert not re.findall(r"compos|FSP|H\.M\.|nformedness|shortcut", said)
    assert report.table("Calibration")["Probability"][1] == rounded(
        percent_right(report.shipped_answers()), 1
    )


def compared(first, second, capsys):
    """What `rcore compare` prints, and each system's first figure in each of its tables."""
    commands.call("compare", first.folder, second.folder, f"--out={second.folder / 'out'}")
    opening, *tables, _ = capsys.readouterr().out.split("\n\n")
    by_title = {}
    for table in tables:
        title, _, *rows = table.splitlines()
        by_title[title] = [numbers(row.partition(" ")[2])[1:] for row in rows]
    return opening, by_title


def test_a_comparison_of_fixed_lists_goes_by_the_shipped_answers(reports, tmp_path, capsys):
    labels = labels_of(FIXED_LIST, ["ez"])
    both = reports["a fixed list"], published(tmp_path, assessed(labels, 1), labels)
    opening, tables = compared(*both, capsys)
    accuracies = [percent_right(report.shipped_answers()) for report in both]
    assert accuracies != [percent_right(report.answers()) for report in both]
    assert f"by {np.ptp(accuracies):.1f} points of accuracy on the tested clips" in opening
    ((_, rows),) = tables.items()
    for row, report, on_tested_clips in zip(rows, both, accuracies, strict=True):
        assert row[:2] == [
            rounded(report.metrics["shipped"]["accuracy"], 1),
            rounded(on_tested_clips, 1),
        ]
    page = (tmp_path / "out/report.html").read_text().partition("<main>")[2].partition("<footer")[0]
    assert not re.findall(r"composition|H\.M\.|FSP", text(page))


def test_a_comparison_says_when_its_two_parts_have_different_leaders(reports, tmp_path, capsys):
    labels, first = labels_of(GRID), reports["pairs in folds"]
    second = published(tmp_path, cross_validated(labels, plain_seed=200, crossed_seed=200), labels)
    opening, tables = compared(first, second, capsys)
    in_use = [row[0] for row in tables["The model that you will use"]]
    assert in_use == [rounded(percent_right(each.shipped_answers()), 1) for each in (first, second)]
    means = [row[2] for row in tables["The test of composition"]]
    lead = float(re.search(r"by (\S+) points of H.M.", opening)[1])
    assert lead == pytest.approx(np.ptp(means), abs=0.15)
    assert np.argmax(in_use) != np.argmax(means)
    assert f"But {(first, second)[np.argmax(in_use)].folder.name} has the highest" in opening


@pytest.mark.parametrize("case", CASES)
def test_the_page_does_without_the_codes_own_words(reports, case):
    report = reports[case]
    said = text(report.page.partition("<main>")[2].partition("<script")[0])
    assert not re.findall(r"\b(?:folds?|shipped|logits?|softmax|prior)\b", said)
