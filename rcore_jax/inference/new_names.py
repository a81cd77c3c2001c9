"""A trained model that answers from other names than it trained on."""

from collections.abc import Sequence

import numpy as np

from input_pipeline.errors import UserError, bulleted
from input_pipeline.labels.vocabulary import Vocabulary
from input_pipeline.names import clean_name
from rcore_jax.models.architecture import Architecture
from rcore_jax.models.recogniser import Recogniser, Weights
from rcore_jax.runs.folder import RunFolder
from rcore_jax.towers import text_embeddings
from rcore_jax.towers.labels import LabelSpec


def chosen(
    known: Vocabulary, verbs: Sequence[str] | None, objects: Sequence[str] | None
) -> Vocabulary:
    """Returns a vocabulary of these names, with the model's training counts.

    `known` are the model's own names, for which None stands.
    """
    if objects is not None and not known.has_objects and any(objects):
        raise UserError("This model has plain classes, and no objects. Give classes as verbs.")
    names = _vocabulary(_spelled(verbs, known.verbs), _spelled(objects, known.objects))
    return names.knowing(known)


def unknown(known: Vocabulary, wanted: Vocabulary) -> list[str]:
    """Returns the `wanted` verbs, and then objects, that are not among the `known` ones."""
    verbs = set(wanted.verbs) - set(known.verbs)
    objects = set(wanted.objects) - set(known.objects)
    return sorted(verbs) + sorted(objects)


def widened(
    run: RunFolder, weights: Weights, wanted: Vocabulary
) -> tuple[Architecture, Weights, Vocabulary]:
    """Changes the run's model to score the `wanted` names beside its own.

    Returns the new architecture and weights, and all the names that they score. It raises
    `UserError` if some name is new, and the model has no text tower to read it with.
    """
    architecture = run.architecture
    known = run.vocabulary
    new = unknown(known, wanted)
    if not new:
        return architecture, weights, known
    wider = _vocabulary(set(known.verbs + wanted.verbs), set(known.objects + wanted.objects))
    config = run.manifest.pinned(run.config)
    head = Recogniser(architecture).head
    embed_texts = text_embeddings.TextReader(config.model, config.data)
    refitted = head.with_names(weights, known, wider, run.embeddings(), embed_texts)
    if refitted:
        weights = refitted
        labels: LabelSpec = head.classes(wider, ())
    elif architecture.labels.reads_names and not head.per_class:
        labels, weights = architecture.labels.with_names(wider, weights, config.model.labels)
    else:
        raise UserError(
            f"{run.path} has no text tower, so it knows only the names in its vocabulary.json. "
            f"Train `quick`, or with model.labels.kind=text, for new ones:{bulleted(new)}"
        )
    return architecture.model_copy(update={"labels": labels}), weights, wider


def _spelled(given: Sequence[str] | None, own: tuple[str, ...]) -> set[str]:
    """The given names, cleaned. One that the model knows in another letter case is respelt."""
    if given is None:
        return set(own)
    if isinstance(given, str):
        given = [given]
    spellings = {name.casefold(): name for name in own}
    names = set()
    for name in map(clean_name, given):
        if name:
            names.add(spellings.setdefault(name.casefold(), name))
    if not names:
        raise UserError("A list of verbs or objects is empty. Leave it out for the model's own.")
    return names


def _vocabulary(verbs: set[str], objects: set[str]) -> Vocabulary:
    counts = np.zeros((len(verbs), len(objects)), np.int64)
    return Vocabulary(tuple(sorted(verbs)), tuple(sorted(objects)), counts)
