"""Opens a config's pretrained towers without reading their weights, if they were read before.

Making our weights from a published model's, and hashing them, takes many seconds. So the cache
remembers the towers' identities, under a key of all that decides them: the published files, the
towers' sizes and this package's code.
"""

import contextlib
import functools
import hashlib
from collections.abc import Iterable
from pathlib import Path

import pydantic

from input_pipeline import files
from input_pipeline.cache.fingerprints import digest
from input_pipeline.errors import UserError
from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.core.config import Config
from rcore_jax.experiments import building, plugins
from rcore_jax.models.architecture import Architecture
from rcore_jax.runs.tower_files import SharedTowers
from rcore_jax.towers.video import Published
from rcore_jax.weights import hub
from rcore_jax.weights.frozen import FrozenWeights, TowerIdentity
from rcore_jax.weights.keys import Tensors

_IDENTITIES = pydantic.TypeAdapter(list[TowerIdentity])


def load(config: Config, vocabulary: Vocabulary, run: Path) -> tuple[Architecture, FrozenWeights]:
    """Returns what `building.load` does, for the run in the folder `run`, with all weights frozen.

    A tower's weights are read when they are first used: from a run's file of them if there is one,
    and otherwise from the published model.
    """
    opened: dict[str, hub.Pretrained] = {}
    published = building.published(
        config, vocabulary, (), lambda name: opened.setdefault(name, hub.Pretrained(name))
    )
    architecture = published.spec
    # A plug-in may read files that we know nothing of, and a label tower depends on the names.
    is_plugin = plugins.record_of("tower", architecture.video.kind) is not None
    if is_plugin or architecture.head_class.embeds_labels:
        return architecture, _converted(published)

    shared = SharedTowers(run, config.data)
    record = shared.cache_folder / f"{_key(config, architecture, opened.values())}.json"
    try:
        towers = _IDENTITIES.validate_json(record.read_bytes())
    except (OSError, pydantic.ValidationError):
        frozen = _converted(published)
        _remember(frozen, record)
        return architecture, frozen
    # This tells `rcore cache prune` that it is in use.
    with contextlib.suppress(OSError):
        record.touch()
    return architecture, FrozenWeights(towers, _Reader(shared, published, record))


class _Reader:
    """Reads a tower whose identity the cache's `record` gave."""

    def __init__(
        self, shared: SharedTowers, published: Published[Architecture], record: Path
    ) -> None:
        self._shared = shared
        self._published = published
        self._record = record
        self._converted: FrozenWeights | None = None

    def __call__(self, tower: TowerIdentity) -> Tensors:
        if self._converted is None:
            found = self._shared.find(tower)
            if found is not None:
                return found
            self._converted = _converted(self._published)
        if self._converted.towers.get(tower.scope) != tower:
            self._record.unlink(missing_ok=True)
            raise UserError(
                f"The pretrained weights of {tower.scope} are not those that the cache remembered. "
                "It has forgotten them now, so run this again."
            )
        return self._converted.of_tower(tower.scope)


def _converted(published: Published[Architecture]) -> FrozenWeights:
    """Reads the published models' weights, makes ours from them, and hashes those."""
    return FrozenWeights.of(published.weights(), published.spec.tower_scopes)


def _remember(frozen: FrozenWeights, record: Path) -> None:
    """Writes the towers' identities to the cache, unless that is read-only."""
    with contextlib.suppress(OSError):
        record.parent.mkdir(parents=True, exist_ok=True)
        with files.atomic(record, shared=True) as scratch:
            scratch.write_bytes(_IDENTITIES.dump_json(list(frozen.towers.values())))


def _key(config: Config, architecture: Architecture, models: Iterable[hub.Pretrained]) -> str:
    """Returns a hash of all that decides the video towers' weights."""
    versions = [model.version for model in models]
    asked = config.model.video.model_dump_json()
    return digest([asked, architecture.video.model_dump_json(), versions, _code_hash()])


@functools.cache
def _code_hash() -> str:
    """Hashes this package's source, since any change to it might convert weights in another way."""
    hashed = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        hashed.update(path.read_bytes())
    return hashed.hexdigest()
