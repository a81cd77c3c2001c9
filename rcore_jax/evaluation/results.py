"""What an evaluation leaves in a folder: `metrics.json` and `predictions.csv`."""

import dataclasses
from pathlib import Path
from typing import Any, Self

from input_pipeline import files
from input_pipeline.errors import UserError
from rcore_jax.evaluation import predictions
from rcore_jax.evaluation.metrics import FORMAT_VERSION

FILES = "predictions.csv", "labels_to_check.csv", "metrics.json", "report.html"


@dataclasses.dataclass(frozen=True)
class Results:
    folder: Path
    metrics: dict[str, Any]

    @classmethod
    def read(cls, folder: Path) -> Self:
        files.recover(folder)
        if not (folder / "metrics.json").is_file():
            raise UserError(
                f"{folder} has no metrics.json. Give a finished run, or the --out folder of "
                "`rcore evaluate` or `rcore score`."
            )
        metrics = files.read_json(folder / "metrics.json")
        if not isinstance(metrics, dict) or not {"provenance", "format_version"} <= metrics.keys():
            raise UserError(f"{folder / 'metrics.json'} was not written by rcore-jax.")
        if metrics["format_version"] > FORMAT_VERSION:
            raise UserError(f"{folder} was written by a newer rcore-jax. Upgrade to read it.")
        return cls(folder, metrics)

    @property
    def clips_digest(self) -> str:
        return self.metrics["provenance"]["clips_digest"]

    def shares_clips_with(self, other: Self) -> bool:
        """Whether both tested the same clips, or one just the first round of the other's folds."""
        return any(
            a.clips_digest in (b.clips_digest, b.metrics["provenance"].get("first_round_digest"))
            for a, b in ((self, other), (other, self))
        )

    @property
    def settings(self) -> dict[str, Any] | None:
        """The config fields that made the model, but for the seed. None for others' scores."""
        return self.metrics["provenance"].get("settings")

    def history(self) -> list[dict[str, Any]]:
        return files.read_json_lines(self.folder / "history.jsonl")

    def predictions(self) -> predictions.Predictions:
        return predictions.read(
            self.folder / "predictions.csv", sum(self.metrics["clips"].values())
        )


def refuse_to_overwrite_a_run(folder: Path) -> None:
    if (folder / "config.json").exists():
        raise UserError(
            f"{folder} holds a model, whose own results would be lost. Choose another --out."
        )
