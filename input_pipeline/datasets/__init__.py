"""One reader per dataset. `data.dataset` chooses it."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping
from typing import TypeVar

from input_pipeline.cache import prepared
from input_pipeline.errors import UserError
from input_pipeline.labels import Labels, read_labels
from input_pipeline.labels.rows import Rows
from input_pipeline.registry import Registry
from input_pipeline.settings import DataSettings

VerbGroups = Mapping[str, Collection[str]]
Reader = TypeVar("Reader", bound=Callable[[DataSettings], Labels | Rows])

_OPTIONAL_FIELDS = "annotations", "view", "hand", "subset"


@dataclasses.dataclass(frozen=True)
class Dataset:
    read: Callable[[DataSettings], Labels | Rows]
    fields: tuple[str, ...]
    verb_groups: VerbGroups


DATASETS = Registry[Dataset]("dataset", __name__)


def register_dataset(
    name: str, *, fields: Collection[str] = (), verb_groups: VerbGroups | None = None
) -> Callable[[Reader], Reader]:
    """Decorates a function that takes `config.data` and returns a row for each clip.

    A row is a dictionary with the columns of a label table: `path`, `verb`, `object`, `split`, and
    any others. Relative paths start from `data.videos`, or else from the working directory.

    Args:
        name: The value of `data.dataset` that chooses it.
        fields: Which of `annotations`, `view`, `hand` and `subset` it reads. Others are refused.
        verb_groups: Named sets of verbs, for each of which the report shows the effect of
            shuffling and reversing the frames.
    """

    def register(read: Reader) -> Reader:
        DATASETS.register(name, Dataset(read, tuple(fields), verb_groups or {}), read)
        return read

    return register


def read(settings: DataSettings) -> Labels:
    """Returns the labels of the chosen dataset, or of the prepared folder in `data.labels`."""
    check(settings)
    if prepared.is_named_by(settings):
        return prepared.named_by(settings).labels
    found = DATASETS[settings.dataset].read(settings)
    return found if isinstance(found, Labels) else read_labels(found, settings.videos, settings)


def check(settings: DataSettings) -> None:
    """Raises `UserError` if a field is set that the chosen dataset does not read."""
    dataset = DATASETS[settings.dataset]
    for field in _OPTIONAL_FIELDS:
        if getattr(settings, field) is not None and field not in dataset.fields:
            readers = [name for name, other in DATASETS.built_in().items() if field in other.fields]
            raise UserError(
                f"data.{field} is for {' and '.join(readers)}, not for {settings.dataset}. "
                f"Set data.{field}=None."
            )


def verb_groups(name: str) -> VerbGroups:
    """Returns a dataset's verb groups plus the built-in ones, as `custom` may read those labels."""
    return _built_in_verb_groups() | dict(DATASETS[name].verb_groups)


@functools.cache
def _built_in_verb_groups() -> dict[str, Collection[str]]:
    datasets = DATASETS.built_in().values()
    return {name: verbs for dataset in datasets for name, verbs in dataset.verb_groups.items()}
