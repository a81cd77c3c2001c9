"""Plain classes, from training to a report, predictions, a timeline and an export."""

import csv
import json
import re

from input_pipeline.labels import read_labels, tables
from rcore_jax.exchange import rcore_torch
from tests import commands
from tests.report.test_pages import browser as browser
from tests.report.test_pages import visit as visit
from tests.timeline.test_uncut import record

CLASSES = {"red": "Walk forward", "blue": "Wash dishes"}


def test_no_object_is_ever_shown(light_fields, tmp_path, capsys, visit):
    rows = [(*r[:3], CLASSES[r[4]]) for s in range(3) for r in record(tmp_path / f"{s}.webm", s)]
    tables.write_table(labels := tmp_path / "l.csv", [("path", "start", "end", "label"), *rows])
    run, video = tmp_path / "run", tmp_path / "0.webm"
    commands.call(*commands.training(run, light_fields | {"data.labels": labels}, "quick:light"))
    commands.call("audit", f"--labels={labels}")
    commands.call("split", f"--labels={labels}", f"--out={tmp_path}/split.csv")
    commands.call("evaluate", f"--model={run}", f"--labels={tmp_path}/split.csv")
    commands.call("predict", f"--model={run}", "--nearest=1", f"{video}@0-2")
    commands.call("timeline", f"--model={run}", f"--labels={labels}", f"--out={tmp_path}/review")
    shown = capsys.readouterr().out + visit(run).inner_text("main")
    assert not re.findall(
        r"(?i).{0,30}(?:\b(?:objects?|verbs?|pairs?|unseen)\b|(?:ward|hes) ·)",
        shown.replace(str(tmp_path), ""),
    )
    assert commands.metrics(run)["shipped"]["accuracy"] > 70
    table = tmp_path / "review/timeline.csv"
    with table.open(encoding="utf-8-sig", newline="") as file:
        guesses = list(csv.DictReader(file))
    checked = [(guess | {"checked": "1"}).values() for guess in guesses]
    tables.write_table(table, [list(guesses[0]), *map(list, checked)])
    for again in tmp_path / "review", table:
        assert {(c.verb, c.object) for c in read_labels(again).clips} == {
            (x, "") for x in CLASSES.values()
        }
    commands.call("export", f"--model={run}", f"--out={tmp_path}/export")
    module = rcore_torch.load(tmp_path / "export")
    assert module.names(0) == ("Walk forward", "")
    capsys.readouterr()
    commands.call("predict", f"--model={run}", "--json", f"{video}@0-2")
    best = json.loads(capsys.readouterr().out)[0]["predictions"][0]
    assert (best["verb"], best["object"]) == (rows[0][3], "")
