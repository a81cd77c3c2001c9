"""What must stay the same for a run to go on."""

import logging

from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels import Labels
from rcore_jax import losses
from rcore_jax.core.config import SCHEDULE, Config, flatten
from rcore_jax.devices import Devices
from rcore_jax.experiments import config_files, plugins
from rcore_jax.runs import training_labels
from rcore_jax.runs.folder import RunFolder
from rcore_jax.runs.manifest import Manifest
from rcore_jax.training import transfer

log = logging.getLogger(__name__)


def clips_per_pass(config: Config, devices: Devices) -> int | None:
    """Returns the clips in one forward pass if a loss compares them, and otherwise None.

    Only with such a loss does the size of a pass change what a run learns.
    """
    terms = losses.terms_of(config).values()
    if not any(term.across_clips and term.is_on(config) for term in terms):
        return None
    return config.train.batch_size // devices.accumulation_steps(config.train)


def as_begun(asked: Config, run: RunFolder) -> Config:
    """Returns the `asked` config, with the fields that the run in this folder keeps as its own.

    They are those that its manifest lists, the schedule that it has followed so far, and the way in
    which its labels were read.
    """
    if not (run.is_finished or run.has_begun):
        return asked
    manifest = run.manifest
    kept = manifest.fields_kept_against(flatten(asked.model_dump()))
    if _would_move_the_schedule(asked, manifest):
        kept += [*SCHEDULE, "train.scale_schedule"]
    config = config_files.with_sections(asked, manifest.config, kept)
    # A closed form is fitted anew from whatever the labels now say, so it need keep no wrong time.
    data = training_labels.reading_as_begun(run, config.data, manifest.is_closed_form)
    config = config.model_copy(update={"data": data})

    asked_fields = asked.defining_fields()
    differences = [
        f"{name}={value}"
        for name, value in config.defining_fields().items()
        if value != asked_fields.get(name)
    ]
    if differences:
        log.warning("%s keeps %s. A new folder would not.", run.path, ", ".join(differences))
    return config


def _would_move_the_schedule(asked: Config, manifest: Manifest) -> bool:
    """Says whether `asked` scales its warm-up and ramps to another length than the run did."""
    if not asked.train.scale_schedule:
        return False
    begun = manifest.config.train
    is_longer = bool(manifest.extended_from) or asked.train.epochs != begun.epochs
    return is_longer or not begun.scale_schedule


def continued(config: Config, run: RunFolder, devices: Devices) -> Config:
    """Returns the config to resume `run` with. Raises `UserError` if the maths would change."""
    manifest = run.manifest
    config = _with_inherited_towers(config, manifest.config)
    changes = _changed_fields(config, run) + _changed_plugins(config, manifest)
    if not changes:
        changes = _changed_pass_size(config, manifest, devices)
    if changes:
        raise UserError(
            f"{run.path} holds a run with other settings. Restore them to resume it, or "
            f"choose another --workdir:{bulleted(changes)}"
        )
    return config


def record(config: Config, labels: Labels, run: RunFolder) -> None:
    """Writes into the manifest that `run` goes on with this config. Refuses changed labels."""
    manifest = run.manifest
    if not manifest.began_with(labels):
        raise UserError(
            f"data.labels: the usable clips of {labels.path}, or their labels, are not those "
            f"that the run in {run.path} began with. Restore them, or use another --workdir."
        )
    if _extends(config.train.epochs, run):
        earlier_ends = (*manifest.extended_from, manifest.config.train.epochs)
        manifest = manifest.updated(extended_from=earlier_ends)
    manifest.resumed(config, labels).write(run.path)


def _extends(epochs: int, run: RunFolder) -> bool:
    """Says whether the run has done all of its epochs, and `epochs` asks for more."""
    planned = run.config.train.epochs
    return len(run.history()) == planned and epochs > planned


def _with_inherited_towers(config: Config, stored: Config) -> Config:
    """Gives the config of a fine-tuning run the towers' fields that it took from its parent."""
    if not stored.model.start_from:
        return config
    inherited = list(transfer.INHERITED)
    if config.model.video.pretrained is None:
        inherited.append("model.video.frozen")
    return config_files.with_sections(config, stored, inherited)


def _changed_fields(config: Config, run: RunFolder) -> list[str]:
    """Describes each field that would change the maths. More epochs after the last are allowed."""
    before = run.config.defining_fields()
    now = config.defining_fields()
    if _extends(config.train.epochs, run):
        before["train.epochs"] = config.train.epochs
    return [
        f"{name} was {before.get(name)!r}, and is now {now.get(name)!r}"
        for name in before | now
        if before.get(name) != now.get(name)
    ]


def _changed_plugins(config: Config, manifest: Manifest) -> list[str]:
    """Describes each plug-in whose code is not what the run began with."""
    changes = []
    for name, plugin in plugins.used_by(config).items():
        stored = manifest.plugins.get(name)
        if stored and stored.digest != plugin.digest:
            changes.append(f"the code of the plug-in {name}, in {plugin.source}, has changed")
    return changes


def _changed_pass_size(config: Config, manifest: Manifest, devices: Devices) -> list[str]:
    """Describes a change in the number of clips that the losses compare, if there is one."""
    now = clips_per_pass(config, devices)
    if now is None:
        return []
    before = manifest.clips_per_pass or clips_per_pass(manifest.config, devices)
    if now == before:
        return []
    return [
        f"a pass had {before} clips, which its losses compare, and would now have {now}: "
        "train.device_batch_size × the devices decides that"
    ]
