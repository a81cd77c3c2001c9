"""Which pictures of a folder are one clip's frames, and their order, from their names alone.

A natural sort is not enough. It puts `0.2` before `0.04`, or else `take1.10` before `take1.9`, it
interleaves two cameras, and it does not say which number counts the frames. So the names are
compared with each other, to find what each of their numbers does.
"""

import collections
import dataclasses
import itertools
import os
import re
from collections.abc import Collection, Iterable, Sequence

from input_pipeline.names import folded
from input_pipeline.video import frame_dates

_NUMBER = re.compile(r"(?P<whole>\d+)(?:[.,](?P<fraction>\d+))?")
# A time of day with or without its date, a date, `1m30s`, a Unix time, or a compact `103000`.
_CLOCK = re.compile(
    r"(?<!\d)(?:\d{4}(?:[-_.]\d\d?){2}[-_. t]+)?"
    r"\d\d?[-_:. h]\d\d?[-_:. m]\d\d?(?:[-_:.;]\d\d)?(?!\d)"
    r"|(?<!\d)\d{4}(?:[-_.]\d\d?){2}(?!\d)|\d+m\d+(?:[.,]\d+)?s|\d{8,}|(?<!\d)[12]\d{5}"
)
_SUBSECOND_DIGITS = (3, 6, 9)
_MOST_CAMERAS_AFTER_A_TIME = 4
# Maps each frame's number to its file's name, in order.
FrameSequence = dict[int, str]


@dataclasses.dataclass(frozen=True)
class _Name:
    """A file's name, taken apart.

    Attributes:
        file: The name itself.
        words: The text around its numbers, and its suffix.
        digits: Two *slots* for each number: its whole part, then what follows its point, or `''`.
        in_clock: Whether each slot is part of what looks like a date or a time.
    """

    file: str
    words: tuple[str, ...]
    digits: tuple[str, ...]
    in_clock: tuple[bool, ...]


@dataclasses.dataclass(frozen=True)
class _Field:
    """A slot whose digits vary within a group of like names, and its value in each name.

    The values are as written, unless they are decimals that were padded to one width.
    """

    slot: int
    values: list[int]
    is_time: bool
    is_as_written: bool

    @property
    def distinct_values(self) -> int:
        return len(set(self.values))


def sequences(files: Iterable[str]) -> list[FrameSequence]:
    """Returns each sequence of pictures among a folder's file names, the longest first.

    A frame's number is the counter in its name or, if the names hold times, its place from 0.
    """
    files = sorted(files)
    stems = frame_dates.sortable([folded(os.path.splitext(file)[0]) for file in files])
    names = [name for name in map(_parse, files, stems) if name.digits]
    of_all_names = _by_a_counter_before_free_text(names)
    if of_all_names:
        return [of_all_names]

    alike = collections.defaultdict(list)
    for name in names:
        alike[name.words].append(name)
    found = []
    for group in alike.values():
        found += _sequences_of_like_names(group)
    return sorted(found, key=len, reverse=True)


def _parse(file: str, stem: str) -> _Name:
    """Takes a file's name apart, given its normalised stem."""
    clocks = [range(*match.span()) for match in _CLOCK.finditer(stem)]
    digits = []
    in_clock = []
    for number in _NUMBER.finditer(stem):
        for part in ("whole", "fraction"):
            digits.append(number[part] or "")
            in_clock.append(any(number.start(part) in clock for clock in clocks))
    # A split also returns the pattern's two groups after each piece of text.
    words = _NUMBER.split(stem)[::3]
    words.append(os.path.splitext(file)[1].lower().replace("jpeg", "jpg"))
    return _Name(file, tuple(words), tuple(digits), tuple(in_clock))


def _sequences_of_like_names(names: Sequence[_Name]) -> list[FrameSequence]:
    """Orders names that differ only in numbers into one sequence, or into one for each camera."""
    fields = _varying_fields(names)
    if not fields:
        last_number = next(digits for digits in reversed(names[0].digits) if digits)
        return [{int(last_number): name.file} for name in names]

    # A counter decides, unless it comes after a time, of which it may be only the last part.
    for field in fields:
        if _is_counter(field.values):
            return [_numbered(field.values, names)]
        if field.is_time:
            break

    by_camera = _split_by_camera(names, fields)
    if by_camera:
        return [found for group in by_camera for found in _sequences_of_like_names(group)]

    first = fields[0]
    is_frame_number = first.is_as_written and (len(fields) == 1 or not first.is_time)
    if is_frame_number and first.distinct_values == len(names):
        return [_numbered(first.values, names)]
    files = [name.file for name in names]
    in_order = sorted(zip(_values_by_name(fields), files, strict=True))
    return [{place: file for place, (_values, file) in enumerate(in_order)}]


def _split_by_camera(names: Sequence[_Name], fields: list[_Field]) -> list[list[_Name]] | None:
    """Returns the names of each camera, or None if they are all of one.

    A camera's field is no time, and has the fewest values. Cameras run side by side, so the other
    fields' ranges overlap between its values. If they do not, it counts parts of one recording.
    """
    repeating = [f for f in fields if not f.is_time and f.distinct_values < len(names)]
    if not repeating or len(fields) == 1:
        return None
    camera = min(repeating, key=lambda field: field.distinct_values)
    other_values = _values_by_name([field for field in fields if field is not camera])

    names_by_camera = collections.defaultdict(list)
    values_by_camera = collections.defaultdict(list)
    for number, name, values in zip(camera.values, names, other_values, strict=True):
        names_by_camera[number].append(name)
        values_by_camera[number].append(values)
    ranges = sorted((min(values), max(values)) for values in values_by_camera.values())
    for (_, end), (next_start, _) in itertools.pairwise(ranges):
        if next_start <= end:
            return list(names_by_camera.values())
    return None


def _values_by_name(fields: list[_Field]) -> list[tuple[int, ...]]:
    """Returns for each name its value in each of these fields, as a key to sort by."""
    return list(zip(*(field.values for field in fields), strict=True))


def _varying_fields(names: Sequence[_Name]) -> list[_Field]:
    """Returns the slots whose digits differ between like names, and marks those that tell time."""
    fields: list[_Field] = []
    for slot, column in enumerate(zip(*(name.digits for name in names), strict=True)):
        if len(set(column)) == 1:
            continue
        written = [int(digits or 0) for digits in column]
        width = max(map(len, column))
        is_after_a_point = slot % 2 == 1
        is_fraction = is_after_a_point and _is_fraction(column, written)
        values = [int(digits.ljust(width, "0")) for digits in column] if is_fraction else written

        # A part of a time overflows into the number before it, which is then a time too.
        overflows = is_fraction or _are_seconds_or_subseconds(values, width)
        follows_a_time = bool(fields) and fields[-1].is_time
        slot_of_number_before = slot - 1 if is_after_a_point else slot - 2
        if overflows and fields and fields[-1].slot == slot_of_number_before:
            fields[-1] = dataclasses.replace(fields[-1], is_time=True)
        counts_within_a_time = follows_a_time and len(set(values)) > _MOST_CAMERAS_AFTER_A_TIME
        is_time = overflows or counts_within_a_time or names[0].in_clock[slot]
        fields.append(_Field(slot, values, is_time, is_as_written=values == written))
    return fields


def _are_seconds_or_subseconds(values: list[int], width: int) -> bool:
    """Whether numbers of `width` digits are seconds that wrap at 60, or such as milliseconds."""
    if width == 2:
        return min(values) == 0 and max(values) == 59
    reach_half_a_second = 2 * max(values) >= 10**width
    return width in _SUBSECOND_DIGITS and reach_half_a_second and not _is_counter(set(values))


def _is_fraction(column: Sequence[str], values: Sequence[int]) -> bool:
    """Whether digits after a point are as in `0.04`, `0.2`, and not `take1.9`, `take1.10`."""
    widths = set(map(len, column))
    if _is_counter(set(values)) and min(widths) >= 3:
        return False
    if len(widths - {0}) == 1:
        return True
    # Where the widths vary, a counter has no leading zero, and a fraction has no trailing one.
    longer = [digits for digits in column if len(digits) > 1]
    has_leading_zero = any(digits.startswith("0") for digits in longer)
    has_trailing_zero = any(digits.endswith("0") for digits in longer)
    return has_leading_zero or not has_trailing_zero


def _by_a_counter_before_free_text(names: Sequence[_Name]) -> FrameSequence | None:
    """Orders names such as `0001_open.jpg`, `0002_close.png` by their counter, if they have one.

    It must be the first thing in which they differ, and no two may share its value. It must also
    step evenly, unless most of the names have a text of their own.
    """
    distinct_texts = len({name.words for name in names})
    if distinct_texts < 2:
        return None
    slot = _first_varying_slot(names)
    if slot is None:
        return None
    values = [int(name.digits[slot] or 0) for name in names]
    steps = {later - earlier for earlier, later in itertools.pairwise(sorted(values))}
    if len(names) <= 2 or 0 in steps:
        return None
    if len(steps) == 1 or 2 * distinct_texts > len(names):
        return _numbered(values, names)
    return None


def _first_varying_slot(names: Sequence[_Name]) -> int | None:
    """Returns the first slot whose digits vary, or None if the names' words differ before that."""
    for slot in range(min(len(name.digits) for name in names)):
        words_before = {name.words[: slot // 2 + 1] for name in names}
        if len(words_before) > 1:
            return None
        if len({name.digits[slot] for name in names}) > 1:
            return slot
    return None


def _is_counter(values: Collection[int]) -> bool:
    """Whether these are consecutive integers, each once, in any order."""
    return len(set(values)) == len(values) == max(values) - min(values) + 1


def _numbered(values: Sequence[int], names: Sequence[_Name]) -> FrameSequence:
    """Returns the sequence in which each name has its value for a frame number."""
    files = [name.file for name in names]
    return dict(sorted(zip(values, files, strict=True)))
