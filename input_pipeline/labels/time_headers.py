"""The ways in which people head a column of start times, end times or durations."""

import dataclasses
import re

from input_pipeline.labels.tables import header_key

# A header begins with this word once its column has been set aside.
IGNORED = "ignored"
MEANINGS = ("start", "end", "duration")

_WORDS = {
    "start": "start|begin|beginning|onset|from|in|tmin|t0",
    "end": "end|ending|stop|finish|offset|to|out|until|tmax|t1",
    "duration": "duration|dur|length|len",
}
_VAGUE_WORDS = ("from", "in", "t0", "to", "out", "until", "offset", "t1", "length", "len")
_FILLER = "timestamp|timecode|time|ts|tc|t|clip|segment|seg|action|event|video|at|point|pos|in"
_SECONDS = "seconds?|secs?|s|ss_msec|(?:hh?_)?mm?_ss(?:_ms|_[sfm]+)?|hms"
_H = "(?:hh?|hrs?|hours?)"
_M = "(?:mm?|mins?|minutes?)"
_S = "(?:ss?|secs?|seconds?)"
_F = "(?:ff?|frames?)"
_OTHER_UNITS = f"(?:{_H}_)?{_M}_{_S}(?:_{_F}|_ms|_[sfm]+)?|{_H}_{_M}|{_S}_{_F}|{_H}|mins?|minutes?"
# The unit that each pattern in a header states. The first that is found counts.
_UNITS = {
    f"{_H}:{_M}:{_S}:(?:ms|mmm|fff|sss)": "hh:mm:ss:ms",
    f"{_H}[:._ ]{_M}[:._ ]{_S}": None,
    f"{_M}:{_S}:(?:ms|mmm|fff|sss)": "mm:ss:ms",
    f"{_M}[:_]{_S}[:;_]{_F}": "mm:ss:ff",
    f"{_S}:{_F}": "ss:ff",
    f"{_M}[.,]{_S}": "mm.ss",
    f"{_M}[-:_/' ]+{_S}": "mm:ss",
    f"{_H}[:_]{_M}": "hh:mm",
    r"mins?|minutes?|m(?=[)\]]$)": "minutes",
    r"hrs?|hours?|h(?=[)\]]?$)": "hours",
    f"{_S}[.,_](?:ms|msec)": "seconds",
    "milliseconds?|millis|msecs?|ms": "ms",
    "seconds?|secs?|s": "seconds",
}
_MILLISECONDS = "milliseconds?|millis|msecs?|ms"
# One of the words, with any fillers around it, and perhaps a unit: `clip_start_time_ms`.
_HEADER = re.compile(
    rf"(?:(?:{_FILLER})_?)*?(?P<word>{'|'.join(_WORDS.values())})(?:_?(?:{_FILLER}))*?"
    rf"(?:_?(?:(?P<s>{_SECONDS})|(?P<ms>{_MILLISECONDS}))|_(?P<other>{_OTHER_UNITS}))?"
)
# A longer cell is no header, and matching it could be slow.
_LONGEST_HEADER = 49
_STANDARD_HEADER = re.compile(
    r"(start|begin|end|stop|duration)(_time|time|_timestamp)?(_s|_sec|_seconds)?"
)


@dataclasses.dataclass(frozen=True)
class TimeHeader:
    """What a header such as `Clip onset (ms)` says.

    Attributes:
        meaning: `start`, `end` or `duration`.
        word: The word that says so, such as `onset`.
        unit: `ms`, or `s` for any other unit, which becomes seconds. None if it names no unit.
        is_standard: Whether it is as usual as `start` or `end_time`, and can be nothing else.
    """

    meaning: str
    word: str
    unit: str | None
    is_standard: bool

    @property
    def is_vague(self) -> bool:
        """Whether its word also names things other than times, as `from` and `length` do."""
        return self.word in _VAGUE_WORDS


def parse(header: str) -> TimeHeader | None:
    """Returns what a header says about times, or None if it spells no start, end or duration."""
    if len(header) > _LONGEST_HEADER:
        return None
    is_standard = bool(_STANDARD_HEADER.fullmatch(header_key(header)))
    match = _HEADER.fullmatch(header_key(header) if is_standard else snake_case(header))
    if match is None:
        return None
    word = match["word"]
    [found] = [name for name in MEANINGS if word in _WORDS[name].split("|")]
    unit = None
    if match["s"] or match["other"]:
        unit = "s"
    elif match["ms"]:
        unit = "ms"
    return TimeHeader(found, word, unit, is_standard)


def meaning(header: str) -> str | None:
    """Returns `start`, `end` or `duration` if the header is a spelling of one, or else None."""
    parsed = parse(header)
    return parsed.meaning if parsed else None


def unit_of(header: str) -> str | None:
    """Returns the unit that a header states, such as `minutes`, `mm.ss` or `ms`, or None."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).casefold()
    for pattern, unit in _UNITS.items():
        if re.search(f"(?<![^\\W_])(?:{pattern})(?![^\\W_])", text):
            return unit
    return None


def with_unit_of(header: str, name: str) -> str:
    """Returns our name for a column of times, with the unit that the file's own header states."""
    unit = unit_of(header)
    if name not in MEANINGS or unit in (None, "seconds"):
        return name
    return f"{name} ({unit})"


def snake_case(header: str) -> str:
    """Normalises a header for matching its words: `segmentStart (s)` becomes `segment_start_s`."""
    return header_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header))
