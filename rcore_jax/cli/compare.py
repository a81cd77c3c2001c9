"""Compare runs: the winner if there is one, the papers' tables, and paired tests."""

import argparse

from input_pipeline.errors import UserError
from rcore_jax.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs",
        nargs="+",
        type=options.path,
        metavar="RUN",
        help="run folders, or the output of evaluate or score; the first is the baseline",
    )
    parser.add_argument(
        "--out", type=options.path, metavar="DIR", help="for report.html and tables.{md,tex,csv}"
    )


def run(arguments: argparse.Namespace) -> None:
    from rcore_jax.evaluation import comparison, ranking, results
    from rcore_jax.report import comparison_text, tables

    out = arguments.out
    if out and any((out / name).exists() for name in ("config.json", "metrics.json")):
        raise UserError(f"{out} holds a model's own results. Choose another --out.")
    systems = comparison.group([results.Results.read(folder) for folder in arguments.runs])
    ranked = ranking.rank(systems)

    outcome = comparison_text.outcome(ranked)
    print(outcome.title)
    for sentence in outcome.details:
        print(sentence)
    shown = tables.summaries(systems) + tables.tests(systems)
    settings = comparison_text.settings(systems)
    if settings:
        shown.append(settings)
    for table in shown:
        print(f"\n{table.title}\n{table.text()}")
    if out:
        from rcore_jax.report.publishing import publish_comparison

        publish_comparison(out, systems, ranked)
        print(f"\nSee {out / 'report.html'}")
