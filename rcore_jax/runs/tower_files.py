"""A run's frozen weights on disk: one file for each tower, which runs on the same disk share.

A file is named by a hash of its weights. Runs that have the same tower hold hard links to one file,
and so does the cache, where the next run finds it. A hard link is an ordinary file in every way,
so a run can be moved or copied, and deleting a run or the cache takes nothing from any other.

The files are read-only, and are replaced but never written to. One is hashed before another run
takes it, so that a damaged file does not spread.
"""

import contextlib
import dataclasses
import glob
import logging
import math
import os
import re
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pydantic

from input_pipeline import cache, files
from input_pipeline.cache.cache_contents import TOWER_FILE, TOWERS
from input_pipeline.errors import UserError, first_line
from input_pipeline.settings import DataSettings, Settings
from rcore_jax.runs import migrations
from rcore_jax.weights.files import map_safetensors, read_safetensors, write_safetensors
from rcore_jax.weights.frozen import FrozenWeights, TowerIdentity
from rcore_jax.weights.keys import Tensors

LISTING = "towers.json"
_WRITE_PERMISSIONS = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH

log = logging.getLogger(__name__)


class ListedTower(Settings):
    """What a run's `towers.json` says of one tower.

    Attributes:
        scope: What its weights' names begin with, such as `video.motion`.
        source: The pretrained model, run or checkpoint that they came from, if any.
        parameters: How many numbers they are.
        file: The name of their file in the run.
        modified_ns: That file's time of modification when it was last known to be whole.
    """

    scope: str
    source: str | None
    parameters: int
    file: str = pydantic.Field(pattern=f"^{TOWER_FILE}$")
    modified_ns: int


def listing(run: Path) -> list[ListedTower]:
    """Returns the towers of the run in this folder, or an empty list if it lists none."""
    path = run / LISTING
    if not path.exists():
        return []
    try:
        return pydantic.TypeAdapter(list[ListedTower]).validate_python(files.read_json(path))
    except pydantic.ValidationError as error:
        raise UserError(f"{path} is damaged: {first_line(error)}") from None


def read(run: Path, prefix: str = "") -> Tensors:
    """Returns those of a run's frozen weights whose names begin with `prefix`."""
    unsplit = migrations.unsplit_frozen_weights(run)
    if not (run / LISTING).exists():
        if not unsplit.exists():
            raise UserError(f"{run / LISTING} is missing.")
        return read_safetensors(unsplit, prefix)
    weights = Tensors()
    for tower in listing(run):
        path = run / tower.file
        weights |= map_safetensors(path, prefix)
        # A write through another run's link would have changed the time. Copying changes it too,
        # but a copy is no longer shared.
        state = path.stat()
        is_suspect = state.st_nlink > 1 and state.st_mtime_ns != tower.modified_ns
        if is_suspect and _whole_weights(path, tower.scope, tower.file) is None:
            raise UserError(
                f"{path} has been overwritten, here or in a run that shares it. Put back a whole "
                "copy of that file, or train the run again."
            )
    return weights


def remove_unlisted(run: Path) -> None:
    """Removes the files of frozen weights that the run's listing has replaced."""
    if not (run / LISTING).exists():
        return
    listed = {tower.file for tower in listing(run)}
    for path in run.iterdir():
        if re.fullmatch(TOWER_FILE, path.name) and path.name not in listed:
            path.unlink()
    migrations.unsplit_frozen_weights(run).unlink(missing_ok=True)


@dataclasses.dataclass(frozen=True)
class SharedTowers:
    """Finds and shares the files of towers, for the run in the folder `run`.

    `data` says where the cache is.
    """

    run: Path
    data: DataSettings

    @property
    def cache_folder(self) -> Path:
        return cache.root(self.data) / TOWERS

    def find(self, tower: TowerIdentity) -> Tensors | None:
        """Returns a tower's weights from any whole file of them. None if there is no such file."""
        for path in self._copies(tower):
            weights = self._checked(path, tower)
            if weights is not None:
                return weights
        return None

    def write(self, frozen: FrozenWeights, sources: Mapping[str, str], draft: Path) -> None:
        """Puts the listing of these towers into `draft`, with each file that the run lacks.

        `draft` is the run's folder, or one whose files will move into it. `sources` names what each
        tower came from, by its scope.
        """
        listed = []
        for scope, tower in frozen.towers.items():
            path = self.run / tower.file_name
            if not self._has_whole(tower):
                path = draft / tower.file_name
                if not self._link(tower, path):
                    _write_tower(path, frozen.of_tower(scope))
            self._share(path)
            entry = ListedTower(
                scope=scope,
                source=sources.get(scope),
                parameters=sum(map(math.prod, tower.shapes.values())),
                file=path.name,
                modified_ns=path.stat().st_mtime_ns,
            )
            listed.append(entry.model_dump())
        files.write_json(draft / LISTING, listed)

    def _has_whole(self, tower: TowerIdentity) -> bool:
        """Whether the run has the tower's file already. It is hashed only if its time changed."""
        path = self.run / tower.file_name
        if not path.is_file():
            return False
        # A refit mends a damaged listing.
        with contextlib.suppress(UserError):
            for listed in listing(self.run):
                if listed.file == path.name and listed.modified_ns == path.stat().st_mtime_ns:
                    return True
        return self._checked(path, tower) is not None

    def _link(self, tower: TowerIdentity, target: Path) -> bool:
        """Makes `target` a hard link to a whole file of the tower. False if none can be made."""
        scratch = target.with_name(f".{target.name}.link")
        for source in self._copies(tower):
            try:
                scratch.unlink(missing_ok=True)
                scratch.hardlink_to(source)
                if self._checked(source, tower) is not None:
                    scratch.replace(target)
                    return True
            except OSError as error:
                # It is on another disk, or the file system has no links.
                log.debug("Cannot link %s: %s", source, error)
            finally:
                scratch.unlink(missing_ok=True)
        return False

    def _share(self, path: Path) -> None:
        """Makes a tower's file read-only, and links it into the cache, where either can be done."""
        with contextlib.suppress(OSError):
            path.chmod(path.stat().st_mode & ~_WRITE_PERMISSIONS)
        with contextlib.suppress(OSError):
            self.cache_folder.mkdir(parents=True, exist_ok=True)
            (self.cache_folder / path.name).hardlink_to(path)

    def _copies(self, tower: TowerIdentity) -> Iterator[Path]:
        """Yields the files that have the tower's name, each once, however many links it has.

        They are looked for in the cache, and since that may be on another disk, in this run and
        those beside it. A fold of a cross-validation lies two levels under the run that it is of.
        Another user's file is passed over, since they could change it.
        """
        beside = sorted(glob.glob(f"{glob.escape(str(self.run.parent))}/*/"))
        folders = [self.cache_folder, self.run, self.run.parent.parent]
        folders += map(Path, beside)
        met = set()
        for folder in folders:
            try:
                state = (folder / tower.file_name).lstat()
            except OSError:
                continue
            file = state.st_dev, state.st_ino
            if stat.S_ISREG(state.st_mode) and state.st_uid == os.getuid() and file not in met:
                met.add(file)
                yield folder / tower.file_name

    def _checked(self, path: Path, tower: TowerIdentity) -> Tensors | None:
        """Returns the weights in a tower's file, or None, with a warning, if it is damaged."""
        weights = _whole_weights(path, tower.scope, tower.file_name)
        if weights is not None:
            return weights
        log.warning("%s is damaged, so it is not used. Nor can the runs that share it be.", path)
        cached = self.cache_folder / path.name
        with contextlib.suppress(OSError):
            # A failing disk leaves the time as it was. A new one makes those runs hash the file.
            os.utime(path)
            if cached.samefile(path):
                cached.unlink()
        return None


def _write_tower(path: Path, weights: Tensors) -> None:
    """Writes weights in float32, which is how they are hashed and used."""
    write_safetensors(path, {name: np.asarray(each, np.float32) for name, each in weights.items()})


def _whole_weights(path: Path, scope: str, file_name: str) -> Tensors | None:
    """Returns the weights in a file, or None unless they are those that `file_name` stands for."""
    try:
        weights = map_safetensors(path)
    except (OSError, UserError):
        return None
    return weights if TowerIdentity.of(scope, weights).file_name == file_name else None
