"""One way of printing every benchmark's results."""

import json
from typing import Any


def show(rows: list[dict[str, Any]], as_json: bool) -> None:
    if as_json:
        print(json.dumps(rows, indent=2))
        return
    lines = [list(rows[0]), *([_cell(value) for value in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("   ".join(map(str.rjust, line, widths)))


def _cell(value: Any) -> str:
    return f"{value:,.2f}" if isinstance(value, float) else "n/a" if value is None else str(value)
