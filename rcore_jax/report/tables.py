"""The tables of a comparison, with a row for each system.

The first is of the models as they are shipped. All the others are of the test of composition.
"""

import dataclasses
from collections.abc import Iterator, Sequence

from rcore_jax.evaluation import headline
from rcore_jax.evaluation.comparison import System, are_judged, entanglements, paired_test
from rcore_jax.report.typesetting import Heading, Table


@dataclasses.dataclass(frozen=True)
class Column:
    """A column's heading, and the dotted `path` of its metric in `metrics.json`."""

    group: str
    name: str
    path: str


@dataclasses.dataclass(frozen=True)
class Layout:
    """A table's title, its columns, and a note that explains them."""

    title: str
    columns: list[Column]
    note: str = ""


def _accuracies(group: str, path: str) -> list[Column]:
    """Returns the columns seen, unseen and H.M., whose keys take the place of `{}` in the path."""
    keys = {"seen": "seen", "unseen": "unseen", "H.M.": "harmonic_mean"}
    return [Column(group, name, path.format(key)) for name, key in keys.items()]


_ON_TESTED_CLIPS = Column("", "on the tested clips", "shipped.on_tested_clips")
_USUAL_VERB = Column("", "object's usual verb", "shipped.usual_verb")
_IN_USE = Layout(
    "The model that you will use",
    [
        Column("", "accuracy to expect", "shipped.accuracy"),
        _ON_TESTED_CLIPS,
        Column("", "commonest label", "shipped.commonest_pair"),
        _USUAL_VERB,
    ],
)
_COMPOSITION = Layout(
    "The test of composition",
    [
        Column("", "seen", headline.PATHS["seen"]),
        Column("", "unseen", headline.PATHS["unseen"]),
        Column("", "H.M.", headline.PATHS["H.M."]),
        Column("", "informedness", headline.PATHS["informedness"]),
        Column("", "shortcut", headline.PATHS["shortcut"]),
    ],
)
_OPPOSITE_VERBS = [
    Column("Opposite verbs", "seen", "opposite_verbs.seen"),
    Column("Opposite verbs", "unseen", "opposite_verbs.unseen"),
]
_OVER_ALL_BIASES = [
    Column("Closed world", "best H.M.", "closed_world.best_harmonic_mean"),
    Column("Closed world", "AUC", "closed_world.auc"),
    Column("Paper's grid", "best H.M.", "closed_world.rcore_grid.best_harmonic_mean"),
    Column("Paper's grid", "AUC", "closed_world.rcore_grid.auc"),
]
_PAPERS = [
    Layout(
        "Beside the object alone",
        _accuracies("Object only", "object_only.{}") + _OPPOSITE_VERBS,
        "“Object only” is what a system gets if it keeps the object that it names, and never reads "
        "a clip’s verb. “Opposite verbs” is how often it prefers the true verb to its opposite.",
    ),
    Layout(
        "Open world",
        _accuracies("Verb", "open_world.{}.verb")
        + _accuracies("Object", "open_world.{}.object")
        + _accuracies("Composition", "open_world.{}.composition"),
    ),
    Layout(
        "Shortcuts",
        [
            Column("Gap", "seen", "open_world.seen.gap"),
            Column("Gap", "unseen", "open_world.unseen.gap"),
            Column("Macro gap", "seen", "open_world.seen.macro_gap"),
            Column("Macro gap", "unseen", "open_world.unseen.macro_gap"),
            Column("Unseen clips", "shortcut", headline.PATHS["shortcut"]),
            Column("Unseen clips", "frequent", "shortcuts.fcp_of_all_unseen"),
            Column("Unseen errors", "FSP", "shortcuts.fsp"),
            Column("Unseen errors", "FCP", "shortcuts.fcp"),
            Column("Only right", "verb", "reachability.verb_only"),
            Column("Only right", "object", "reachability.object_only"),
        ],
        "The gap is pair accuracy minus verb accuracy × object accuracy, and its macro form "
        "averages over pairs. Of all unseen clips, “shortcut” is the share taken for a seen "
        "pair, and “frequent” for one with more training clips than the mean plus one standard "
        "deviation. FSP (false seen predictions) and FCP (false co-occurrence predictions) are the "
        "same two as shares of the errors alone, so a better model can score higher on them.",
    ),
    Layout(
        "With a bias",
        _accuracies("Tuned on val", "calibrated.{}")
        + _accuracies("Chosen within train", "calibrated_in_train.{}")
        + [Column("Chosen within train", "informedness", "calibrated_in_train.informedness")]
        + _OVER_ALL_BIASES,
        "A bias on unseen pairs trades seen accuracy for unseen. AUC is the area under that curve, "
        "among the pairs that occur in the data (the closed world). The paper’s grid tries only "
        "the 50 or so biases that RCORE’s paper tries.",
    ),
]
_SYSTEM_HEADINGS = [Heading("", "System"), Heading("", "seeds")]


def in_use(systems: Sequence[System]) -> Table | None:
    """Returns the accuracy to expect of each system, beside baselines. None if none measured it."""
    columns = list(_IN_USE.columns)
    expected = [system.mean("shipped.accuracy") for system in systems]
    if all(accuracy is None for accuracy in expected):
        return None
    if [system.mean(_ON_TESTED_CLIPS.path) for system in systems] == expected:
        columns.remove(_ON_TESTED_CLIPS)
    if headline.is_plain(systems[0].runs[0].metrics):
        columns.remove(_USUAL_VERB)
    return _table(dataclasses.replace(_IN_USE, columns=columns), systems, digits=1)


def composition(systems: Sequence[System]) -> Table | None:
    """Returns the headline metrics of the test of composition, or None if it is not judged."""
    return _table(_COMPOSITION, systems, digits=1) if are_judged(systems) else None


def summaries(systems: Sequence[System]) -> list[Table]:
    """Returns those of `in_use` and `composition` that apply to these systems."""
    return [table for table in (in_use(systems), composition(systems)) if table]


def papers(systems: Sequence[System]) -> list[Table]:
    """Returns the papers' tables, but for any in which no system has a figure."""
    if not are_judged(systems):
        return []
    tables = [_table(layout, systems, digits=2) for layout in _PAPERS]
    return [table for table in tables if table.headings != _SYSTEM_HEADINGS]


def paired_tests(systems: Sequence[System]) -> Table | None:
    """Returns each system's change from the first, and its p-values.

    None for a single system, or where composition is not judged. A column in which no system has a
    figure is left out.
    """
    baseline, *others = systems
    if not others or not are_judged(systems):
        return None
    headings = [Heading("", "System")]
    headings += [Heading("H.M.", name) for name in ("seeds", "change", "p")]
    headings += [Heading("Unseen", name) for name in ("change", "better", "worse", "p")]
    rows = []
    for system in others:
        test = paired_test(system, baseline)
        row = [
            system.name,
            str(test["seeds"]),
            _signed(test["harmonic_mean"]),
            headline.p_value(test["harmonic_mean_p"]),
            _signed(test["unseen"]),
            str(test["better"]),
            str(test["worse"]),
            headline.p_value(test["unseen_p"]),
        ]
        rows.append(row)
    name_on_one_line = " ".join(baseline.name.split())
    table = Table(f"Against {name_on_one_line}", headings, rows)
    defined = [i for i in range(len(headings)) if any(row[i] != "n/a" for row in rows)]
    return table.with_columns(defined)


def entanglement(systems: Sequence[System]) -> Table | None:
    """Returns Li and Xiao's table of what sharing a tower costs the verb and the object.

    None unless composition is judged, and two systems differ in whether their towers are shared.
    """
    if not are_judged(systems):
        return None
    rows = []
    for shared, independent, parts in entanglements(systems):
        row = [f"{shared.name} against {independent.name}"]
        for part in parts["verb"], parts["object"]:
            row += [_signed(part["seen_margin"]), _signed(part["delta"])]
        rows.append(row)
    if not rows:
        return None
    headings = [Heading("", "Shared, and independent")]
    for group in "Verb", "Object":
        headings += [Heading(group, "seen margin"), Heading(group, "Δ_ent")]
    return Table("Entanglement", headings, rows)


def tests(systems: Sequence[System]) -> list[Table]:
    """Returns those of `paired_tests` and `entanglement` that apply to these systems."""
    return [table for table in (paired_tests(systems), entanglement(systems)) if table]


def csv_rows(systems: Sequence[System]) -> Iterator[list[object]]:
    """Yields the header of `tables.csv`, and an unrounded row for each system and metric."""
    columns = [column for layout in _PAPERS for column in layout.columns]
    columns += _IN_USE.columns + _COMPOSITION.columns
    paths = dict.fromkeys(column.path for column in columns)
    yield ["system", "metric", "seeds", "mean", "std"]
    for system in systems:
        for path in paths:
            seeds = sum(value is not None for value in system.values(path))
            mean, spread = system.mean_and_spread(path)
            yield [system.name, path, seeds, mean, spread]


def _table(layout: Layout, systems: Sequence[System], digits: int) -> Table:
    """Fills in a layout, without the columns in which no system has a figure."""
    columns = [
        column
        for column in layout.columns
        if any(system.mean(column.path) is not None for system in systems)
    ]
    headings = _SYSTEM_HEADINGS + [Heading(column.group, column.name) for column in columns]
    rows = []
    for system in systems:
        cells = [_cell(system, column.path, digits) for column in columns]
        row = [system.name, str(len(system.runs))]
        rows.append(row + cells)
    return Table(layout.title, headings, rows, layout.note)


def _cell(system: System, path: str, digits: int) -> str:
    """Returns a metric's mean over seeds as text, with ± its deviation if there are several."""
    mean, spread = system.mean_and_spread(path)
    text = headline.number(mean, digits)
    return text if spread is None else f"{text} ± {spread:.{digits}f}"


def _signed(value: float | None) -> str:
    """Returns a change as text with its sign, or "n/a" for None."""
    return "n/a" if value is None else f"{value:+z.1f}"
