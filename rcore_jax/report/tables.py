"""The papers' tables across systems, as text, Markdown, LaTeX and CSV."""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence

from rcore_jax.evaluation import headline
from rcore_jax.evaluation.comparison import System, entanglements, paired_test

_GROUPS = {"seen": "seen", "unseen": "unseen", "H.M.": "harmonic_mean"}
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
_LATEX |= {"Δ": r"$\Delta$", "±": r"$\pm$", "*": "{*}"} | {char: f"\\{char}" for char in "#$%&_{}"}


@dataclasses.dataclass(frozen=True)
class Column:
    group: str
    name: str
    path: str


def _columns(group: str, **paths: str) -> list[Column]:
    return [Column(group, name, path) for name, path in paths.items()]


def _accuracies(world: str, component: str) -> list[Column]:
    paths = {name: f"{world}.{group}.{component}" for name, group in _GROUPS.items()}
    return _columns(component.capitalize(), **paths)


_LAYOUTS = {
    "Open world": [
        *itertools.chain(
            *(_accuracies("open_world", c) for c in ("verb", "object", "composition"))
        ),
    ],
    "Shortcuts": [
        *_columns("Gap", seen="open_world.seen.gap", unseen="open_world.unseen.gap"),
        *_columns(
            "Macro gap", seen="open_world.seen.macro_gap", unseen="open_world.unseen.macro_gap"
        ),
        *_columns("Unseen errors", FSP="shortcuts.fsp", FCP="shortcuts.fcp"),
        *_columns("Only right", verb="reachability.verb_only", object="reachability.object_only"),
    ],
    "With a bias": [
        *_columns(
            "Tuned on val", **{name: f"calibrated.{group}" for name, group in _GROUPS.items()}
        ),
        *(
            Column(group, name, f"closed_world.{prefix}{key}")
            for group, prefix in (("Closed world", ""), ("Paper's grid", "rcore_grid."))
            for name, key in (("best H.M.", "best_harmonic_mean"), ("AUC", "auc"))
        ),
    ],
}


@dataclasses.dataclass(frozen=True)
class Table:
    """Finished text. A heading is a (group, name), and the first column names the system."""

    title: str
    headings: list[tuple[str, str]]
    rows: list[list[str]]

    @property
    def spans(self) -> list[tuple[str, int]]:
        groups = itertools.groupby(group for group, _ in self.headings)
        return [(group, len(list(members))) for group, members in groups]

    def text(self) -> str:
        lines = [self._flat_headings(), *self.rows]
        first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
        return "\n".join(
            "   ".join([name.ljust(first), *map(str.rjust, cells, widths)])
            for name, *cells in lines
        )

    def markdown(self) -> str:
        def line(cells: Sequence[str]) -> str:
            escaped = (
                re.sub(r"([\\`*_\[\]<>|~&$])", r"\\\1", " ".join(cell.split())) for cell in cells
            )
            return f"| {' | '.join(escaped)} |"

        rule = "|---" + "|---:" * (len(self.headings) - 1) + "|"
        return "\n".join(
            [f"### {self.title}\n", line(self._flat_headings()), rule, *map(line, self.rows)]
        )

    def latex(self) -> str:
        def escape(text: str) -> str:
            return " ".join(text.split()).translate(str.maketrans(_LATEX))

        groups = [rf"\multicolumn{{{span}}}{{c}}{{{escape(group)}}}" for group, span in self.spans]
        names = [escape(name) for _, name in self.headings]
        head, body = [groups, names], [map(escape, row) for row in self.rows]
        return "\n".join(
            [
                f"% {self.title}. Needs the booktabs package.",
                rf"\begin{{tabular}}{{l{'r' * (len(names) - 1)}}}",
                r"\toprule",
                *(" & ".join(cells) + r" \\" for cells in head),
                r"\midrule",
                *(" & ".join(cells) + r" \\" for cells in body),
                r"\bottomrule",
                r"\end{tabular}",
            ]
        )

    def _flat_headings(self) -> list[str]:
        return [" ".join(heading).strip() for heading in self.headings]


def summary(systems: Sequence[System]) -> Table:
    return _table("Summary", _columns("", **headline.PATHS), systems, digits=1)


def papers(systems: Sequence[System]) -> list[Table]:
    return [_table(title, columns, systems, digits=2) for title, columns in _LAYOUTS.items()]


def paired_tests(systems: Sequence[System]) -> Table | None:
    baseline, *others = systems
    rows = []
    for system in others:
        test = paired_test(system, baseline)
        seeds = [
            str(test["seeds"]),
            _signed(test["harmonic_mean"]),
            headline.p_value(test["harmonic_mean_p"]),
        ]
        clips = [
            _signed(test["unseen"]),
            str(test["better"]),
            str(test["worse"]),
            headline.p_value(test["unseen_p"]),
        ]
        rows.append([system.name, *seeds, *clips])
    headings = [("", "System"), *(("H.M.", name) for name in ("seeds", "change", "p"))]
    headings += [("Unseen", name) for name in ("change", "better", "worse", "p")]
    return Table(f"Against {' '.join(baseline.name.split())}", headings, rows) if rows else None


def entanglement(systems: Sequence[System]) -> Table | None:
    rows = [
        [
            f"{joint.name} against {solo.name}",
            *(_signed(part[key]) for part in parts.values() for key in ("seen_margin", "delta")),
        ]
        for joint, solo, parts in entanglements(systems)
    ]
    headings = [(part, name) for part in ("Verb", "Object") for name in ("seen margin", "Δ_ent")]
    return (
        Table("Entanglement", [("", "Shared, and independent"), *headings], rows) if rows else None
    )


def csv_rows(systems: Sequence[System]) -> Iterator[list[object]]:
    """One row per system and metric, at full precision."""
    yield ["system", "metric", "seeds", "mean", "std"]
    for system, column in itertools.product(systems, itertools.chain(*_LAYOUTS.values())):
        defined = sum(value is not None for value in system.values(column.path))
        yield [system.name, column.path, defined, *system.mean_and_spread(column.path)]


def _table(title: str, columns: list[Column], systems: Sequence[System], digits: int) -> Table:
    def cell(system: System, column: Column) -> str:
        mean, spread = system.mean_and_spread(column.path)
        return headline.number(mean, digits) + ("" if spread is None else f" ± {spread:.{digits}f}")

    headings = [("", "System"), ("", "seeds"), *((column.group, column.name) for column in columns)]
    rows = [[s.name, str(len(s.runs)), *(cell(s, column) for column in columns)] for s in systems]
    return Table(title, headings, rows)


def _signed(value: float | None) -> str:
    return "n/a" if value is None else f"{value:+z.1f}"
