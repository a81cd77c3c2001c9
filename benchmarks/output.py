"""One way of printing every benchmark's results."""

import json
from typing import Any

Row = dict[str, Any]


def show(results: list[Row] | dict[str, Any], as_json: bool) -> None:
    """A table, or named values and tables."""
    if as_json:
        print(json.dumps(results, indent=2))
    elif isinstance(results, list):
        print(_table(results))
    else:
        for name, value in results.items():
            print(f"\n{_table(value)}" if isinstance(value, list) else f"{name}: {_cell(value)}")


def _table(rows: list[Row]) -> str:
    lines = [list(rows[0]), *([_cell(value) for value in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("   ".join(map(str.rjust, line, widths)) for line in lines)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.2f}" if abs(value) >= 1 else f"{value:.4g}"
    return "n/a" if value is None else str(value)
