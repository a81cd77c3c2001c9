"""Rewrites the dates and times in pictures' names, so that their numbers sort as time runs."""

import datetime
import math
import re

_YEAR_LAST = re.compile(
    r"(?<!\d)(?P<first>\d\d?)(?P<mark>[-_.])(?P<second>\d\d?)(?P=mark)(?P<year>(?:19|20)\d\d)(?!\d)"
)
_TWELVE_HOURS = re.compile(
    r"(?<!\d)(?P<hour>\d\d?)(?P<rest>(?:[-_:.]\d\d){2}(?:[-_.,]\d+)?)[ _]?(?P<half>[ap])m(?![a-z])"
)


def sortable(names: list[str]) -> list[str]:
    """Returns one clip's lower-case names with a 24-hour clock, and with the year first.

    Dates are left as they are if all are the same, since they then do not affect the order.
    """
    names = [_TWELVE_HOURS.sub(_on_24_hour_clock, name) for name in names]
    matches = [_YEAR_LAST.search(name) for name in names]
    dates = {match[0]: match for match in matches if match}
    if len(dates) < 2:
        return names
    # Whether the day or the month comes first: a clip is short, so its dates lie close together.
    if_day_first = _days_spanned(list(dates.values()), month="second", day="first")
    if_month_first = _days_spanned(list(dates.values()), month="first", day="second")
    if if_day_first <= if_month_first:
        year_first = r"\g<year>-\g<second>-\g<first>"
    else:
        year_first = r"\g<year>-\g<first>-\g<second>"
    return [_YEAR_LAST.sub(year_first, name, count=1) for name in names]


def _on_24_hour_clock(time: re.Match[str]) -> str:
    """Rewrites a time such as `1.05.30 pm` as `13.05.30`."""
    hour = int(time["hour"]) % 12
    if time["half"] == "p":
        hour += 12
    return f"{hour:02d}{time['rest']}"


def _days_spanned(dates: list[re.Match[str]], month: str, day: str) -> float:
    """Returns the days from the first date to the last, with these groups as the month and day.

    It is infinite if some date is impossible when read so.
    """
    try:
        days = [
            datetime.date(int(date["year"]), int(date[month]), int(date[day])) for date in dates
        ]
    except ValueError:
        return math.inf
    return (max(days) - min(days)).days
