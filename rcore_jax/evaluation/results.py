"""Reads what an evaluation left in a folder: `metrics.json` and `predictions.csv`."""

import dataclasses
from pathlib import Path
from typing import Any, Self

from input_pipeline import files
from input_pipeline.errors import UserError
from rcore_jax.evaluation import migrations, predictions
from rcore_jax.evaluation.metrics import FORMAT_VERSION

FILES = "predictions.csv", "labels_to_check.csv", "metrics.json", "report.html"


@dataclasses.dataclass(frozen=True)
class Results:
    """A folder of results, and the content of its `metrics.json`."""

    folder: Path
    metrics: dict[str, Any]

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Reads the results of this release or an earlier one, and refuses anything else."""
        files.recover(folder)
        path = folder / "metrics.json"
        if not path.is_file():
            raise UserError(
                f"{folder} has no metrics.json. Give a finished run, or the --out folder of "
                "`rcore evaluate` or `rcore score`."
            )
        metrics = files.read_json(path)
        if not isinstance(metrics, dict) or not {"provenance", "format_version"} <= metrics.keys():
            raise UserError(f"{path} was not written by rcore-jax.")
        if metrics["format_version"] > FORMAT_VERSION:
            raise UserError(f"{folder} was written by a newer rcore-jax. Upgrade to read it.")
        return cls(folder, migrations.up_to_date(metrics))

    @property
    def clips_digest(self) -> str:
        """A hash of the tested clips, their labels, and whether each was seen."""
        return self.metrics["provenance"]["clips_digest"]

    @property
    def first_round_digest(self) -> str | None:
        """The same for the first round of a cross-validation's folds. None without folds."""
        return self.metrics["provenance"].get("first_round_digest")

    def shares_clips_with(self, other: Self) -> bool:
        """Whether both tested the same clips, or one just the first round of the other's folds."""
        return (
            self.clips_digest == other.clips_digest
            or self.clips_digest == other.first_round_digest
            or other.clips_digest == self.first_round_digest
        )

    @property
    def settings(self) -> dict[str, Any] | None:
        """The config fields that made the model, but for the seed. None for others' scores."""
        stored = self.metrics["provenance"].get("settings")
        return migrations.complete_settings(stored) if stored else None

    def history(self) -> list[dict[str, Any]]:
        """Returns a row for each epoch of training, or none if the folder is not a run."""
        return files.read_json_lines(self.folder / "history.jsonl")

    def predictions(self) -> predictions.Predictions:
        """Reads `predictions.csv`, which must have a row for each test that the metrics count."""
        tests = sum(self.metrics["clips"].values())
        return predictions.read(self.folder / "predictions.csv", tests)


def refuse_to_overwrite_a_run(folder: Path) -> None:
    """Raises `UserError` if the folder for some results holds a model, with results of its own."""
    if (folder / "config.json").exists():
        raise UserError(
            f"{folder} holds a model, whose own results would be lost. Choose another --out."
        )
