"""Tables in LaTeX, which compile with only booktabs and fit the page of an article."""

import itertools
import unicodedata
from collections.abc import Iterable, Sequence

from rcore_jax.report.typesetting import Table

_ESCAPES = {char: f"\\{char}" for char in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, these would be read as options of the \\ before it.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    '"': "''",
    "’": "'",
    "–": "--",
    "−": "$-$",
    "±": r"$\pm$",
    "×": r"$\times$",
    "Δ": r"$\Delta$",
    "λ": r"$\lambda$",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "Ø": r"\O{}",
    "æ": r"\ae{}",
    "ł": r"\l{}",
}
_ACCENTS = {
    "\N{COMBINING GRAVE ACCENT}": "`",
    "\N{COMBINING ACUTE ACCENT}": "'",
    "\N{COMBINING CIRCUMFLEX ACCENT}": "^",
    "\N{COMBINING TILDE}": "~",
    "\N{COMBINING DIAERESIS}": '"',
    "\N{COMBINING RING ABOVE}": "r",
    "\N{COMBINING CARON}": "v",
    "\N{COMBINING CEDILLA}": "c",
}

# The text of the class `article`, a broad letter of its font, and the space around a cell.
_PAGE_POINTS, _LETTER_POINTS, _PADDING_POINTS = 345, 5.3, 12
# A longer name in the first column is wrapped.
_LONGEST_NAME = 24

_OPENING = r"""% Compile this file alone, or \input it in a document that uses booktabs.
\ifdefined\toprule\let\rcoreend\relax\else
\documentclass{article}
\usepackage{booktabs}
\def\rcoreend{\end{document}}
\begin{document}\setlength{\parskip}{2em}
\fi"""


def document(tables: Sequence[Table]) -> str:
    """Returns a file of the tables that compiles alone, and can be `\\input` in a paper too."""
    parts = [_OPENING]
    parts += [source(table) for table in tables]
    parts.append("\\rcoreend\n")
    return "\n\n".join(parts)


def source(table: Table) -> str:
    """Returns a table in LaTeX. One too wide for the page goes on in further ones below."""
    tabulars = [_tabular(_part(table, columns)) for columns in _columns_by_part(table)]
    return f"% {_escaped(table.title)}. Needs the booktabs package.\n" + "\n\n".join(tabulars)


def _part(table: Table, columns: list[int]) -> Table:
    """Returns a table of these columns, after the first one, which names the rows."""
    return table.with_columns([0, *columns])


def _columns_by_part(table: Table) -> list[list[int]]:
    """Splits the columns after the first into parts that each fit the page.

    A group's columns stay together, unless the group alone is too wide.
    """
    value_columns = range(1, len(table.headings))
    inseparable = []
    for _, members in itertools.groupby(value_columns, lambda i: table.headings[i].group):
        group = list(members)
        if _width(_part(table, group)) <= _PAGE_POINTS:
            inseparable.append(group)
        else:
            inseparable += [[column] for column in group]

    parts: list[list[int]] = [[]]
    for columns in inseparable:
        if parts[-1] and _width(_part(table, parts[-1] + columns)) > _PAGE_POINTS:
            parts.append([])
        parts[-1] += columns
    return parts


def _width(table: Table) -> float:
    """Returns an upper estimate of a table's typeset width, in points."""
    names = [heading.name for heading in table.headings]
    letters = [max(map(len, column)) for column in zip(names, *table.rows, strict=True)]
    letters[0] = min(letters[0], _LONGEST_NAME)
    total, start = 0.0, 0
    for group, span in table.spans:
        of_columns = sum(_cell_width(count) for count in letters[start : start + span])
        total += max(of_columns, _cell_width(len(group)))
        start += span
    return total


def _cell_width(letters: int) -> float:
    """Estimates the width in points of a cell with so many letters, to see if a table fits."""
    return _LETTER_POINTS * letters + _PADDING_POINTS


def _tabular(table: Table) -> str:
    """Returns one booktabs `tabular`, with any groups in a row above the headings."""
    first_column = "l"
    if any(len(row[0]) > _LONGEST_NAME for row in table.rows):
        first_column = f"p{{{_LETTER_POINTS * _LONGEST_NAME:.0f}pt}}"
    alignment = first_column + "r" * (len(table.headings) - 1)

    lines = [rf"\noindent\begin{{tabular}}{{{alignment}}}", r"\toprule"]
    if table.has_groups:
        groups = [rf"\multicolumn{{{span}}}{{c}}{{{_escaped(name)}}}" for name, span in table.spans]
        lines.append(_row(groups))
    lines.append(_row(_escaped(heading.name) for heading in table.headings))
    lines.append(r"\midrule")
    lines += [_row(map(_escaped, row)) for row in table.rows]
    lines += [r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines)


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _escaped(text: str) -> str:
    """Returns text on one line, as pure ASCII that LaTeX prints and does not run."""
    on_one_line = " ".join(text.split())
    return "".join(map(_escaped_character, unicodedata.normalize("NFC", on_one_line)))


def _escaped_character(char: str) -> str:
    """Returns LaTeX for a character. One that its basic fonts lack is shown as a code point."""
    if char in _ESCAPES:
        return _ESCAPES[char]
    if char.isascii() and char.isprintable():
        return char
    decomposed = unicodedata.normalize("NFD", char)
    letter, accent = decomposed[0], decomposed[1:]
    if letter.isascii() and accent in _ACCENTS:
        return f"\\{_ACCENTS[accent]}{{{letter}}}"
    return f"{{[}}U+{ord(char):04X}{{]}}"
