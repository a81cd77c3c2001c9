"""A refusal's advice, followed to the letter, gives the right table."""

import re
import zipfile

import pytest

from input_pipeline.errors import UserError
from tests.input_pipeline.labels.test_columns import SPANS, read, spans, workbook
from tests.input_pipeline.labels.test_lerobot import parquet

ROWS = [["path", "verb", "object"], ["a", "öffnen", "Tür"]]


def advice(call):
    with pytest.raises(UserError) as refusal:
        call()
    return re.findall(r'"(\w+=[^"]+)"', str(refusal.value))


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Anfang,Ende", ["0.5,2", "3,62.25"]),
        ("gesture_end,gesture_start", ["2,0.5", "62.25,3"]),
        ("offset,duration", ["0.5,1.5", "3,59.25"]),
    ],
)
def test_times(tmp_path, header, cells, caplog):
    seconds, *_, whole = advice(lambda: spans(tmp_path, header, cells))
    assert spans(tmp_path, header, cells, columns=seconds) == SPANS
    assert spans(tmp_path, header, cells, columns=whole) == [(None, None)] * 2
    assert not caplog.text


def test_all_clashing_columns_at_once(tmp_path):
    header, cells = "noun,start,begin,end,stop", ["x,0.5,9,2,9", "x,3,9,62.25,9"]
    [columns] = advice(lambda: spans(tmp_path, header, cells))
    assert spans(tmp_path, header, cells, columns=columns) == SPANS


def test_the_suggested_encoding(tmp_path):
    (path := tmp_path / "l.csv").write_text("\n".join(map(",".join, ROWS)), encoding="cp1252")
    with pytest.raises(UserError, match="--encoding=cp1252"):
        read(path)
    expected = read(path, encoding="cp1252").clips
    parquet(tmp_path / "l.parquet", [dict(zip(*ROWS, strict=True))])
    assert read(tmp_path / "l.parquet").clips == expected
    with pytest.raises(UserError, match="is not UTF-8 or UTF-16 text"):
        read((tmp_path / "l.parquet").rename(path))


@pytest.mark.parametrize("cell", ["XFD2000", "AZ1048576", "XFD1048575"])
def test_a_stray_cell_counts_only_on_the_sheet_that_is_read(tmp_path, cell):
    book = workbook(path := tmp_path / "l.xlsx", clips=ROWS, notes=[])
    book["clips"]["ZZ900000"].number_format = "0.0"
    book["notes"][cell] = "x"
    book.save(path)
    assert read(path).clips == read(path, sheet="clips").clips
    book["clips"][cell] = "x"
    book.save(path)
    with pytest.raises(UserError, match=f"'clips' reaches to {cell}"):
        read(path)


def test_a_stray_cell_in_an_opendocument_sheet(tmp_path):
    with zipfile.ZipFile(tmp_path / "l.ods", "w") as archive:
        archive.writestr(
            "content.xml",
            '<table:table table:name="a"><table:table-row table:number-rows-repeated="999999"/>'
            '<table:table-row><table:table-cell table:number-columns-repeated="26"/>'
            '<table:table-cell office:value-type="float"/></table:table-row></table:table>',
        )
    with pytest.raises(UserError, match="reaches to AA1000000"):
        read(tmp_path / "l.ods")
