"""`rcore compare`: grouping, spread, paired tests, and names that stay text."""

import csv
import json
import shutil
import subprocess
import types

import numpy as np
import pytest
import scipy.stats

import rcore_jax
from input_pipeline.labels import read_labels
from rcore_jax.evaluation import comparison, ranking
from rcore_jax.evaluation.predictions import Predictions
from rcore_jax.evaluation.results import Results
from rcore_jax.report import comparison_text, tables, typesetting
from rcore_jax.report.latex import document
from tests import commands
from tests.reference import DATA

LABELS = read_labels(DATA / "scores")
AWKWARD = "=1+1 & <b>50%|x_y"


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Two systems of three seeds. The second adds a little to the true pair."""
    root, base = tmp_path_factory.mktemp("systems"), np.load(DATA / "scores/test_scores.npy")
    truth = np.eye(base[0].size)[LABELS.pair_indices("test")].reshape(base.shape)
    for name, help_ in ("base", 0), (AWKWARD, 0.03):
        for seed in range(3):
            scores = base + help_ * truth + np.random.default_rng(seed).normal(0, 0.02, base.shape)
            rcore_jax.score(DATA / "scores", scores, out=root / f"{name}-seed{seed}")
    return [root / f"{name}-seed{seed}" for name in ("base", AWKWARD) for seed in range(3)]


def harmonic_means(folders):
    return [commands.metrics(f)["open_world"]["harmonic_mean"]["composition"] for f in folders]


def test_tables(folders, tmp_path):
    commands.call("compare", *folders, f"--out={tmp_path}")
    means = harmonic_means(folders[3:])
    cell = f"{np.mean(means):.2f} ± {np.std(means, ddof=1):.2f}"
    assert r"| =1+1 \& \<b\>50%\|x\_y | 3 |" in (markdown := (tmp_path / "tables.md").read_text())
    assert f"| {cell} |" in markdown
    latex = (tmp_path / "tables.tex").read_text()
    assert r"=1+1 \& \textless{}b\textgreater{}50\%\textbar{}x\_y & 3 &" in latex
    assert cell.replace("±", r"$\pm$") in latex
    rows = {
        (r["system"], r["metric"]): r
        for r in csv.DictReader((tmp_path / "tables.csv").read_text().splitlines())
    }
    row = rows[f"'{AWKWARD}", "open_world.harmonic_mean.composition"]
    assert (float(row["mean"]), row["seeds"]) == (pytest.approx(np.mean(means)), "3")
    assert float(rows["base", "open_world.unseen.gap"]["mean"]) < 0
    assert rows["base", "calibrated.seen"]["mean"] == ""
    assert "<b>50" not in (tmp_path / "report.html").read_text()


def with_settings(folder, **settings):
    metrics = commands.metrics(folder)
    metrics["provenance"] |= {"seed": int(folder.name[-1]), "settings": settings}
    return Results(folder, metrics)


def test_entanglement_of_a_shared_against_an_independent_system(folders):
    """The first run stands for one from before `model.towers` was a field."""
    towers = [{}, *[{"model.towers": "shared"}] * 2, *[{"model.towers": "independent"}] * 3]
    systems = comparison.group(
        [with_settings(f, a=1, **t) for f, t in zip(folders, towers, strict=True)]
    )
    ((joint, solo, parts),) = comparison.entanglements(systems[::-1])
    assert (joint.name, len(joint.runs), solo.name) == ("base", 3, AWKWARD)
    for part, values in parts.items():
        worlds = [commands.metrics(folder)["open_world"] for folder in folders]
        table = np.array([[w["seen"][part], w["unseen"][part]] for w in worlds])
        (seen, unseen), (solo_seen, solo_unseen) = table.reshape(2, 3, 2).mean(axis=1)
        expected = {
            "seen_margin": seen - solo_seen,
            "delta": (seen - unseen) - (solo_seen - solo_unseen),
        }
        assert values == pytest.approx(expected)
    assert f"{parts['verb']['delta']:+.1f}" in tables.entanglement(systems).text()
    assert tables.entanglement(systems[:1]) is None


def test_seeds_are_paired_by_number_whatever_their_order(folders):
    base, other = comparison.group(
        [Results.read(f) for f in [*folders[:3], *folders[:2:-1], folders[0]]]
    )
    expected = scipy.stats.ttest_rel(harmonic_means(folders[3:]), harmonic_means(folders[:3]))
    assert len(base.runs) == 3
    assert comparison.paired_test(other, base)["harmonic_mean_p"] == pytest.approx(expected.pvalue)


def test_one_seed_gets_mcnemars_exact_test(folders):
    base, other = comparison.group([Results.read(folders[0]), Results.read(folders[4])])
    tests = other.runs[0].predictions(), base.runs[0].predictions()
    ours, theirs = (each.right[~each.is_seen] for each in tests)
    assert 100 * ours.mean() == pytest.approx(other.values("open_world.unseen.composition")[0])
    better, worse = (ours & ~theirs).sum(), (theirs & ~ours).sum()
    test = comparison.paired_test(other, base)
    assert test["unseen_p"] == pytest.approx(
        2 * scipy.stats.binom.cdf(min(better, worse), better + worse, 0.5)
    )
    assert test["harmonic_mean_p"] is None


def test_runs_are_grouped_by_their_settings_not_their_names(small_run, tmp_path):
    for name, seed, torc in ("monday", 0, 1.0), ("tuesday", 1, 1.0), ("monday-seed2", 2, 0.0):
        metrics = commands.metrics(small_run)
        metrics["provenance"]["seed"], metrics["provenance"]["settings"]["torc.weight"] = seed, torc
        (shutil.copytree(small_run, tmp_path / name) / "metrics.json").write_text(
            json.dumps(metrics)
        )
    systems = comparison.group([Results.read(folder) for folder in sorted(tmp_path.iterdir())])
    assert [len(system.runs) for system in systems] == [2, 1]
    assert systems[0].name != systems[1].name


def test_the_winner_is_named_with_its_lead(folders, capsys):
    commands.call("compare", *folders)
    lead = np.mean(harmonic_means(folders[3:])) - np.mean(harmonic_means(folders[:3]))
    title, margin, *_ = capsys.readouterr().out.splitlines()
    assert title == f"{AWKWARD} wins the test of composition."
    assert f"leads base by {lead:.1f} points of H.M. (95% interval: " in margin


def test_two_seeds_of_one_system_have_no_winner(folders):
    ranked = ranking.rank([comparison.System(f.name, [Results.read(f)]) for f in folders[:2]])
    assert ranked.leads[0].low < 0 <= ranked.leads[0].value < ranked.leads[0].high
    assert comparison_text.outcome(ranked).title.startswith("No clear winner")


def test_a_lead_that_one_seed_makes_is_not_a_win():
    steady, lucky = np.arange(2000) % 10 < [[[5], [5], [5]], [[9], [5], [5]]]
    lead = ranking.difference(lucky, steady, np.arange(2000) < 1000, np.arange(2000))
    assert lead.value == pytest.approx(40 / 3)
    assert lead.low < 0


def test_the_lead_is_resampled_by_recording():
    ours, theirs = np.arange(400) % 200 < [[[120]], [[100]]]
    is_seen = np.arange(400) < 200
    assert ranking.difference(ours, theirs, is_seen, np.arange(400)).low > 5
    assert ranking.difference(ours, theirs, is_seen, np.arange(400) // 20).low < 0


def test_settings_that_differ_even_in_their_keys(folders):
    plugged = {"torc.weight": 0.25, "plugins.loss.my_loss": "a1"}
    runs = [with_settings(folders[0], **{"torc.weight": 0.5}), with_settings(folders[1], **plugged)]
    assert comparison.differing_settings(comparison.group([*runs, Results.read(folders[3])])) == {
        "plugins.loss.my_loss": ["", '"a1"', ""],
        "torc.weight": ["0.5", "0.25", ""],
    }


def test_the_first_releases_results_can_be_compared(tmp_path, capsys):
    copies = [shutil.copytree(DATA / "stored/v2/run", tmp_path / name) for name in "ab"]
    commands.call("compare", *copies, f"--out={tmp_path / 'out'}")
    assert "No clear winner" in capsys.readouterr().out
    (copies[1] / "predictions.csv").write_text("id,seen,correct\n")
    assert "has been edited" in commands.refusal("compare", *copies)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, with booktabs")
@pytest.mark.parametrize("main", ["tables.tex", "paper.tex"])
def test_the_latex_compiles_alone_and_inside_a_paper(tmp_path, main):
    names = [AWKWARD, r"\fi \input{x} #1 ~^ $", "[1] *", "*", "Zoë’s ß ą 模型 🙂 λ", "a\n\nb\x07"]
    table = typesetting.Table(
        "Against\n% é",
        [typesetting.Heading("", "System"), typesetting.Heading("Δ_ent", "p")],
        [[n, "< 1 ± 2"] for n in names],
    )
    (tmp_path / "tables.tex").write_text(document([table, table]))
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{tables}"
        r"\typeout{The paper goes on.}\end{document}"
    )
    command = "pdflatex", "-halt-on-error", "-interaction=nonstopmode", main
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "Output written" in done.stdout, done.stdout
    assert ("The paper goes on." in done.stdout) == (main == "paper.tex")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, with booktabs")
def test_the_tables_fit_an_articles_page_and_lose_no_cell(folders, tmp_path):
    long = [
        shutil.copytree(f, tmp_path / f"a long name for a system {f.name}") for f in folders[:3]
    ]
    commands.call("compare", *long, *folders[3:], f"--out={tmp_path}")
    command = "pdflatex", "-halt-on-error", "-interaction=nonstopmode", "tables.tex"
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert r"Overfull \hbox" not in done.stdout
    latex, markdown = ((tmp_path / f"tables.{kind}").read_text() for kind in ("tex", "md"))
    assert "% The test of composition" in latex
    assert markdown.startswith("### The model that you will use")
    assert latex.count(r"$\pm$") == markdown.count("±")


def test_equal_models_are_seldom_told_apart_when_a_recordings_clips_are_alike():
    def system(rng):
        right = rng.random(20).repeat(15) + rng.normal(0, 0.1, 300) < 0.5
        tests = Predictions(np.zeros(300, bool), right, right, np.arange(300) // 15)
        run = types.SimpleNamespace(predictions=lambda: tests, metrics={"provenance": {"seed": 0}})
        return comparison.System("", [run])

    rng = np.random.default_rng(0)
    found = [comparison.paired_test(system(rng), system(rng))["unseen_p"] for _ in range(200)]
    assert np.mean(np.array(found) < 0.05) <= 0.05


def test_refusals(folders, small_run, tmp_path):
    assert "different clips" in commands.refusal("compare", folders[0], small_run)
    assert "has no metrics.json" in commands.refusal("compare", tmp_path)
    assert "Choose another --out" in commands.refusal("compare", *folders, f"--out={folders[0]}")


def test_only_distinct_seeds_are_averaged(folders, small_run, tmp_path):
    names = "a/diagnosis", "b/diagnosis", "vit-s16", "vit-s32", "c/seed0", "c/seed1"
    copies = [shutil.copytree(folders[0], tmp_path / name) for name in names]
    systems = comparison.group([Results.read(folder) for folder in copies])
    assert [len(system.runs) for system in systems] == [1, 1, 1, 1, 2]
    again = shutil.copytree(small_run, tmp_path / "again")
    assert len(comparison.group([Results.read(small_run), Results.read(again)])) == 2
