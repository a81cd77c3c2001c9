"""Final accuracy after training in float32 and in bfloat16, from the same seeds.

    python -m benchmarks.precision_accuracy [--config=demo] [--seeds 1 2 3] [--out=DIR] [--json]

The figures are of test, at the epoch chosen on val. A run is tested in the precision it trained in.
"""

from benchmarks import commands, experiments
from benchmarks.output import show
from rcore_jax.evaluation import headline


def main() -> None:
    parser = commands.parser(__doc__, "demo")
    experiments.add_options(parser, "runs/precision", (1, 2, 3))
    arguments, _ = commands.parse(parser)
    rows = []
    for precision in "float32", "bfloat16":
        fields = arguments.overrides | {"train.precision": precision}
        out = arguments.out / precision
        runs = experiments.train(arguments.config, arguments.seeds, out, fields)
        for name in "seen", "unseen", "H.M.":
            values = [headline.look_up(run.metrics, headline.PATHS[name]) for run in runs]
            rows.append(
                {"precision": precision, "accuracy": name}
                | {f"seed {seed}": v for seed, v in zip(arguments.seeds, values, strict=True)}
                | {"mean ± s.d.": experiments.spread(values)}
            )
    show(rows, arguments.json)


if __name__ == "__main__":
    commands.run(main)
