"""A table of finished cells, and its forms for the terminal and for Markdown."""

import dataclasses
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple, Self


class Heading(NamedTuple):
    """A column's `name`, under a `group` that neighbouring columns may share, or under ""."""

    group: str
    name: str


@dataclasses.dataclass(frozen=True)
class Table:
    """Cells that are text already. The first column names the row, and the others hold values."""

    title: str
    headings: list[Heading]
    rows: list[list[str]]
    note: str = ""

    @property
    def spans(self) -> list[tuple[str, int]]:
        """Each group in the row above the headings, with the number of columns that it spans."""
        groups = itertools.groupby(heading.group for heading in self.headings)
        return [(group, len(list(members))) for group, members in groups]

    @property
    def has_groups(self) -> bool:
        """Whether it needs a row of groups above its headings."""
        return any(heading.group for heading in self.headings)

    def with_columns(self, columns: Sequence[int]) -> Self:
        """Returns the table with only the columns at these indices."""
        headings = [self.headings[column] for column in columns]
        rows = [[row[column] for column in columns] for row in self.rows]
        return dataclasses.replace(self, headings=headings, rows=rows)

    def text(self) -> str:
        """Returns the table for a terminal, with the first column aligned left and others right."""
        lines = [self._flat_headings()]
        lines += self.rows
        name_width, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
        aligned = []
        for name, *values in lines:
            cells = [name.ljust(name_width)]
            cells += [value.rjust(width) for value, width in zip(values, widths, strict=True)]
            aligned.append("   ".join(cells))
        return "\n".join(aligned)

    def markdown(self) -> str:
        """Returns the table in Markdown, under its title."""
        rule = "|---" + "|---:" * (len(self.headings) - 1) + "|"
        lines = [f"### {self.title}", "", _markdown_row(self._flat_headings()), rule]
        lines += [_markdown_row(row) for row in self.rows]
        return "\n".join(lines)

    def _flat_headings(self) -> list[str]:
        """Returns each column's group and name as one text, for a single row of headings."""
        return [f"{heading.group} {heading.name}".strip() for heading in self.headings]


def _markdown_row(cells: Sequence[str]) -> str:
    """Returns a row of a Markdown table, with its cells escaped so that names stay plain text."""
    escaped = []
    for cell in cells:
        on_one_line = " ".join(cell.split())
        escaped.append(re.sub(r"([\\`*_\[\]<>|~&$])", r"\\\1", on_one_line))
    return f"| {' | '.join(escaped)} |"
