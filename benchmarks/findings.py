"""Do the papers' findings hold on the generated clips?

    python -m benchmarks.findings [--seeds 1 2 3] [--out=runs/findings] [--json]

Each figure is a mean over seeds ± their standard deviation: on test, at the epoch chosen on val.
"""

from collections.abc import Sequence

from benchmarks import commands, experiments
from benchmarks.experiments import spread
from benchmarks.output import Row, show
from rcore_jax.evaluation import comparison, headline
from rcore_jax.evaluation.results import Results

_PARTS = "verb", "object"


def main() -> None:
    parser = commands.parser(__doc__)
    experiments.add_options(parser, "runs/findings", (1, 2, 3))
    arguments = parser.parse_args()
    runs = {
        variant: experiments.train(f"demo:{variant}", arguments.seeds, arguments.out)
        for variant in ("balanced,joint", "diagonal,joint", "atomic", "shared", "independent")
    }
    systems = comparison.group(runs["shared"] + runs["independent"])
    ((_, _, entanglement),) = comparison.entanglements(systems)
    results = {
        "learning": [_learning(runs["balanced,joint"], part) for part in _PARTS],
        "conflict": [_conflict(runs["diagonal,joint"], part) for part in _PARTS],
        "recognisers": [
            {"recogniser": name}
            | {key: _metric(runs[name], headline.PATHS[key]) for key in ("seen", "unseen", "H.M.")}
            for name in ("atomic", "shared", "independent")
        ],
        "entanglement": [{"component": part} | entanglement[part] for part in _PARTS],
    }
    show(results, arguments.json)


def _metric(runs: Sequence[Results], path: str) -> str:
    return spread([headline.look_up(run.metrics, path) for run in runs])


def _learning(runs: Sequence[Results], part: str) -> Row:
    curves = [[row["val"]["open_world"]["seen"][part] for row in run.history()] for run in runs]
    return {
        "balanced 10 × 10": part,
        **{
            f"val, epoch {n}": spread([curve[n - 1] for curve in curves]) for n in (1, 2, 5, 10, 20)
        },
        "test": _metric(runs, f"open_world.seen.{part}"),
    }


def _conflict(runs: Sequence[Results], part: str) -> Row:
    return {
        "diagonal 4 × 4": part,
        "aligned pairs": _metric(runs, f"open_world.seen.{part}"),
        "conflicting pairs": _metric(runs, f"open_world.unseen.{part}"),
        "chance": 25.0,
    }


if __name__ == "__main__":
    commands.run(main)
