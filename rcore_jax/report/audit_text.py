"""Puts the findings of `rcore audit` into words, for reading in a terminal.

Each section takes the audit's JSON and yields its lines, or none if it has nothing to say.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from input_pipeline.errors import bulleted
from input_pipeline.names import pair_name
from rcore_jax.evaluation import audit
from rcore_jax.evaluation.headline import counted, number
from rcore_jax.evaluation.scarce_pairs import ENOUGH_CLIPS

_SHOWN = 8


def describe(findings: Mapping[str, Any]) -> str:
    """Returns the audit as text, with a paragraph for each section that has something to say."""
    if findings["has_objects"]:
        sections = [_size, _leaks, _shortcut, _missing_pairs, _held_out, _scarce_pairs]
    else:
        sections = [_classes, _leaks, _scarce_pairs]
    paragraphs = ["\n".join(section(findings)) for section in sections]
    return "\n\n".join(paragraph for paragraph in paragraphs if paragraph)


def _classes(found: Mapping[str, Any]) -> Iterator[str]:
    """For plain classes, says how many clips there are, and how evenly the classes share them."""
    clips, skew = found["clips"], found["skew"]
    size = f"{counted(sum(clips.values()), 'clip')} of {counted(found['verbs'], 'class')}"
    if found["is_split"]:
        by_split = ", ".join(f"{count:,} in {split}" for split, count in clips.items())
        yield f"{size}: {by_split}."
    else:
        yield f"{size}."
    yield (
        f"A typical class has {skew['median_clips']:g} to train on, and the commonest has "
        f"{skew['most_clips']:,}, or {100 * skew['most_clips'] / clips['train']:.0f}%."
    )


def _size(found: Mapping[str, Any]) -> Iterator[str]:
    """Says how many clips there are, and how fully and evenly train covers the grid of pairs."""
    verbs, objects = found["verbs"], found["objects"]
    clips, skew = found["clips"], found["skew"]
    if found["is_split"]:
        unseen = found["unseen_clips"]
        yield (
            f"{clips['train']:,} train, {clips['val']:,} val and {clips['test']:,} test clips; "
            f"{unseen['val']:,} in val and {unseen['test']:,} in test show unseen pairs."
        )
    else:
        yield f"{counted(clips['train'], 'clip')}, counted as train. `rcore split` makes a split."
    yield (
        f"{counted(verbs, 'verb')} × {counted(objects, 'object')}. Train covers "
        f"{counted(found['seen_pairs'], 'pair')}, {number(found['coverage'])}% of the grid."
    )
    yield (
        f"Skew: the commonest tenth of those pairs has {number(skew['top_tenth_share'])}% of the "
        f"clips (median {skew['median_clips']:g} a pair, most {skew['most_clips']:,})."
    )
    component = found["bottleneck"]
    if component:
        yield f"Likely bottleneck on unseen pairs: the {component}, with the larger vocabulary."


def _leaks(found: Mapping[str, Any]) -> Iterator[str]:
    """Lists footage that is in several splits, names that train lacks, and repeated ids."""
    leaks = found["leaks"]
    for noun in "clip", "recording":
        lines = [f"{leak['name']}: {', '.join(leak['splits'])}" for leak in leaks[f"{noun}s"]]
        if lines:
            yield f"LEAK: {counted(len(lines), noun)} in several splits:{bulleted(lines, _SHOWN)}"
    for component in "verb", "object":
        names = leaks[f"{component}s_not_in_train"]
        if names:
            noun = component if found["has_objects"] else "class"
            yield f"LEAK: {counted(len(names), noun)} never in train:{bulleted(names, _SHOWN)}"
    duplicates = found["duplicate_ids"]
    if duplicates:
        lines = [f"{id_}: {'; '.join(places[:5])}" for id_, places in duplicates.items()]
        yield f"{counted(len(duplicates), 'clip')} listed more than once:{bulleted(lines, _SHOWN)}"
    if found["is_split"] and not any(leaks.values()):
        things = "verb and object" if found["has_objects"] else "class"
        yield f"No leaks: no clip or recording in two splits, and every {things} in train."


def _shortcut(found: Mapping[str, Any]) -> Iterator[str]:
    """Says how well the object alone predicts the verb, and lists the objects that give it away."""
    split = "test" if found["verb_from_object"]["test"]["seen"] is not None else "train"
    guess = found["verb_from_object"][split]
    yield (
        f"Guessing the verb from the object gets {number(guess['seen'])}% of the seen {split} "
        f"clips (always the commonest verb: {number(guess['commonest_verb'])}%), and no unseen one."
    )
    lines = [
        "{object} → {verb}: {verb_given_object:.0f}% ({clips:,} clips)".format_map(pair)
        for pair in found["giveaway_objects"]
    ]
    if lines:
        yield f"Objects that give their verb away ({len(lines):,}):{bulleted(lines, _SHOWN)}"


def _missing_pairs(found: Mapping[str, Any]) -> Iterator[str]:
    """Counts the pairs that no clip shows, and lists a few."""
    count = found["verbs"] * found["objects"] - found["seen_pairs"] - found["unseen_pairs"]
    lines = [_name(pair) for pair in found["missing_pairs"][:_SHOWN]]
    if lines:
        yield (
            f"No clip shows {counted(count, 'pair')}, though not all may be possible. These have "
            f"the commonest verbs and objects:{bulleted(lines)}"
        )


def _held_out(found: Mapping[str, Any]) -> Iterator[str]:
    """Counts the unseen pairs, and lists those whose verb or object has few training clips."""
    if not found["held_out_pairs"]:
        if found["is_split"]:
            yield "No pair is held out, so this split cannot show the shortcut. Try `rcore split`."
        return
    weak = [
        f"{_name(pair)}: verb {pair['verb_train_clips']:,}, object {pair['object_train_clips']:,}"
        for pair in found["held_out_pairs"]
        if pair["low_support"]
    ]
    ending = f":{bulleted(weak, _SHOWN)}" if weak else "."
    yield (
        f"{counted(found['unseen_pairs'], 'pair')} held out. In {len(weak):,}, the verb or the "
        f"object has under {audit.LOW_SUPPORT_CLIPS} training clips{ending}"
    )


def _scarce_pairs(found: Mapping[str, Any]) -> Iterator[str]:
    """Lists the trained pairs or classes that have the fewest clips."""
    lines = [f"{_name(pair)}: {pair['train_clips']}" for pair in found["what_to_film"]]
    if lines:
        things = "pairs" if found["has_objects"] else "classes"
        listed = bulleted(lines, None)
        yield f"The scarcest {things}, which have under {ENOUGH_CLIPS} training clips:{listed}"


def _name(pair: Mapping[str, Any]) -> str:
    return pair_name(pair["verb"], pair["object"])
