"""Times that are not in the unit that they seem to be in, as their videos' lengths show.

The commonest are frame numbers under `start`, and minutes that a spreadsheet made hours.
"""

import logging
import re
from pathlib import Path
from typing import NamedTuple

from input_pipeline.errors import UserError
from input_pipeline.labels import time_cells, time_headers, time_units, times
from input_pipeline.labels.tables import Table, header_key
from input_pipeline.labels.video_paths import VideoPaths
from input_pipeline.settings import ReadingSettings
from input_pipeline.video import decoding, measures

_VIDEOS_TO_OPEN = 20
# Under a tenth, with more digits than anyone would give to seconds: 0.000694444 is one minute.
_PART_OF_A_DAY = re.compile(r"0[.,]0\d{3,}|\d(?:[.,]\d+)?[eE]-\d+")
_UNIT_IN_A_TITLE = re.compile(r"(?i)(?:\bin |\(|: ?)(minutes|hours|mm\.ss)\b")
# Hours are 60 times too long, so they overshoot by far more than labels that are merely wrong.
_SURE_OVERSHOOT = 5

log = logging.getLogger(__name__)


class _Sample(NamedTuple):
    """The latest time in a row, taken for seconds, and the name and the header of its video."""

    latest: float
    name: str
    video: measures.Header

    def fits(self, seconds_per_unit: float = 1) -> bool:
        """Says whether the latest time lies within the video, if it is in units of this length."""
        latest = self.latest * seconds_per_unit
        return latest <= self.video.seconds + decoding.MAX_OVERRUN_SECONDS


def checked(
    path: Path, table: Table, videos: VideoPaths, settings: ReadingSettings
) -> ReadingSettings:
    """Returns the settings, with the `time_unit` that the times are surely in if it is unset.

    Times that are probably in another unit are refused. Videos are opened only if the cells have
    the look of one of the slips.
    """
    units = time_cells.units(path, table, settings)
    if settings.time_unit or not set(units.values()) <= {None, "mm:ss"}:
        return settings
    cells = [table.cell(row, name) for name in units for row in table.rows]
    cells = [cell for cell in cells if re.search("[1-9]", cell)]
    if not cells:
        return settings
    if not any(":" in cell for cell in cells):
        _refuse_a_column_of_units(path, table)
        _refuse_units_in_remarks(path, table, list(units))
        _refuse_decimals(path, cells, header_says_a_clock="mm:ss" in units.values())
    if all(re.fullmatch(r"\d+(\.0)?", cell) for cell in cells):
        _refuse_frames(path, table, _samples(table, videos), settings)
        return settings

    # A spreadsheet reads `1:30.5` rightly, so such cells may stand among the others.
    whole = [cell for cell in cells if not re.fullmatch(r"[\d:]+[.,]\d*[1-9]\d*", cell)]
    unit = "seconds"
    if whole and all(time_units.is_whole_minutes(cell) for cell in whole):
        header_says_minutes = "mm:ss" in units.values()
        if _were_minutes(path, whole[0], _samples(table, videos), header_says_minutes):
            unit = "mm:ss"
    return settings.model_copy(update={"time_unit": unit})


def _refuse_a_column_of_units(path: Path, table: Table) -> None:
    """Refuses a column such as `unit` that says that some times are in minutes or hours."""
    for index, header in enumerate(table.header):
        if header_key(header) not in ("unit", "units", "time_unit"):
            continue
        units = {time_headers.unit_of(row.cells[index]) for row in table.rows}
        for unit in "minutes", "hours":
            if unit in units:
                raise UserError(
                    f"{path} says {unit} in {header!r}. If all its times are, set "
                    f"--time_unit={unit} (or data.time_unit). Otherwise write them as 0:01:30."
                )


def _refuse_units_in_remarks(path: Path, table: Table, names: list[str]) -> None:
    """Refuses times under a title such as "Times in minutes", or a header such as `start (%)`."""
    for row in table.above:
        match = _UNIT_IN_A_TITLE.search(" ".join(row.cells))
        if match:
            raise UserError(
                f"{path}, {row.place}: says {match[0]!r}. If its times are, set "
                f"--time_unit={match[1].lower()}. If they are seconds, set --time_unit=seconds (or "
                "data.time_unit)."
            )
    for name in names:
        header = table.header[table.columns[name]]
        if "%" in header:
            raise UserError(f"{path} has percentages in {header!r}. Write its times in seconds.")


def _refuse_decimals(path: Path, cells: list[str], header_says_a_clock: bool) -> None:
    """Refuses `1.05` under `mm:ss`, and a spreadsheet's times that have lost their format."""
    dotted = [cell for cell in cells if time_units.may_be_minutes_dot_seconds(cell)]
    if header_says_a_clock and dotted:
        raise UserError(
            f"{path} has times such as {dotted[0]} under a header that says mm:ss. If they are "
            "minutes and seconds, set --time_unit=mm.ss. If they are seconds, set "
            "--time_unit=seconds (or data.time_unit)."
        )
    if all(_PART_OF_A_DAY.fullmatch(cell) for cell in cells):
        raise UserError(
            f"{path} has only times as small as {cells[0]}. A spreadsheet shows a time as a part "
            "of a day if its cell has lost its format. If so, set --time_unit=days. If they are "
            "seconds, set --time_unit=seconds (or data.time_unit)."
        )


def _samples(table: Table, videos: VideoPaths) -> list[_Sample]:
    """Returns the rows of the first few videos, without those that cannot be read or opened."""
    samples = []
    opened: set[str] = set()
    for row in table.rows:
        name = table.cell(row, "path")
        if name not in opened and len(opened) == _VIDEOS_TO_OPEN:
            continue
        opened.add(name)
        try:
            segment = times.segment_of(table, row)
            header = measures.header(videos.file(row))
        except UserError:
            continue
        latest = segment.end or segment.start
        if header and latest:
            samples.append(_Sample(latest, name, header))
    return samples


def _were_minutes(path: Path, example: str, samples: list[_Sample], header_says_so: bool) -> bool:
    """Says whether times such as `1:30:00` surely stand for 1:30. Refuses them if they may."""
    if not all(sample.fits(1 / 60) for sample in samples):
        return False
    meant = example.rpartition(":")[0]
    cause = f"A spreadsheet takes {meant} for hours and minutes, and makes it {example}."
    if any(sample.latest > _SURE_OVERSHOOT * sample.video.seconds for sample in samples):
        log.warning(
            "%s: the times are read as minutes and seconds, since as hours they lie far past their "
            "videos. %s",
            path,
            cause,
        )
        return True
    advice = (
        f"{path}: every time is in whole minutes. {cause} If you meant minutes and seconds, set "
        "--time_unit=mm:ss. If the times are right, set --time_unit=seconds (or data.time_unit)."
    )
    if header_says_so or not all(sample.fits() for sample in samples):
        raise UserError(advice)
    log.warning("%s", advice)
    return False


def _refuse_frames(
    path: Path, table: Table, samples: list[_Sample], settings: ReadingSettings
) -> None:
    """Refuses whole numbers that mostly lie past their videos, but fit as frames or as ms."""
    beyond = [sample for sample in samples if not sample.fits()]
    if not beyond or 2 * len(beyond) < len(samples):
        return
    theirs = dict(settings.column_pairs)
    headers = {}
    for name in "start", "end", "duration":
        if name in table.columns:
            headers[name] = theirs.get(name) or table.header[table.columns[name]]

    ways = []
    rates = [settings.counted_rate or sample.video.frame_rate for sample in samples]
    fit_as_frames = all(each.fits(1 / rate) for each, rate in zip(samples, rates, strict=True))
    if fit_as_frames and "start" in headers and ("end" in headers or "duration" not in headers):
        frames = f"first_frame={headers['start']}"
        if "end" in headers:
            frames += f",last_frame={headers['end']}"
        ways.append(f'"{frames}" if they are frame numbers that count from 0')
    if all(sample.fits(1 / 1000) for sample in samples):
        milliseconds = ",".join(f"{name}_ms={header}" for name, header in headers.items())
        ways.append(f'"{milliseconds}" if they are milliseconds')
    if ways:
        example = beyond[0]
        raise UserError(
            f"{path} has times that do not seem to be seconds: {example.name} is "
            f"{example.video.seconds:.2f} s long, but is labelled up to {example.latest:g}. Add to "
            f"the `columns` setting (--columns, or --config.data.columns) {', or '.join(ways)}. "
            "If they are seconds, set --time_unit=seconds (or data.time_unit)."
        )
