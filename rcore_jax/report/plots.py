"""Charts as data, which `templates/chart.html` draws in the page's own colours and type size."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

_SI_PREFIXES = "", "k", "M", "G", "T", "P", "E"
_DOT_RADIUS = 3


@dataclasses.dataclass(frozen=True)
class Axis:
    """An axis from `low` to `high`. `ticks` has the text to show at each of some values."""

    title: str
    low: float
    high: float
    ticks: dict[float, str]

    @classmethod
    def percent(cls, title: str = "", most: float = 100) -> Self:
        """Returns an axis in percent, from 0 to the first round number that holds `most`."""
        high = next(end for end in (4, 8, 20, 40, 60, 80, 100) if end >= min(most, 100))
        return cls(title, 0, high, {tick: f"{tick:g}%" for tick in np.linspace(0, high, 5)})

    @classmethod
    def from_zero(cls, title: str, most: float) -> Self:
        """Returns an axis from 0 to a round number that holds `most`, with up to six ticks."""
        hundredths = next(step for step in _round_numbers() if 100 * most <= 5 * step)
        step = hundredths / 100
        ticks = [index * step for index in range(max(math.ceil(most / step), 1) + 1)]
        return cls(title, 0, ticks[-1], {tick: f"{tick:g}" for tick in ticks})

    @classmethod
    def epochs(cls, count: int) -> Self:
        """Returns an axis of so many epochs, with up to six ticks at round numbers."""
        step = next(step for step in _round_numbers() if count <= 6 * step)
        ticks: dict[float, str] = {epoch: str(epoch) for epoch in range(step, count + 1, step)}
        return cls("Epoch", 1, max(count, 2), ticks)

    @classmethod
    def powers_of_ten(cls, title: str, exponents: Float[np.ndarray, " N"]) -> Self:
        """Returns a log axis for values given as base-10 `exponents`, with ticks such as "10k"."""
        low = math.floor(exponents.min())
        high = max(math.ceil(exponents.max()), low + 1)
        ticks: dict[float, str] = {}
        for exponent in range(low, high + 1, math.ceil((high - low) / 5)):
            thousands, rest = divmod(exponent, 3)
            ticks[exponent] = f"{10**rest}{_SI_PREFIXES[thousands]}"
        return cls(title, low, high, ticks)

    def place(self, values: ArrayLike) -> Float[np.ndarray, "..."]:
        """Returns where values lie along the axis, from 0 at its low end to 100 at its high one."""
        shares = (np.asarray(values, float) - self.low) / (self.high - self.low)
        return (100 * shares.clip(0, 1)).round(2)


@dataclasses.dataclass(frozen=True)
class Series:
    """A line, or dots if it has `radii`. `style` picks its colour, and `spread` adds a band."""

    name: str
    x: ArrayLike
    y: ArrayLike
    style: int
    radii: ArrayLike | None = None
    spread: ArrayLike | None = None


@dataclasses.dataclass(frozen=True)
class Plot:
    """A chart of some series. `marker` is an x at which to draw a dotted line."""

    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    marker: float | None = None

    def line(self, series: Series) -> str:
        """Returns the `points` of an SVG polyline through the series."""
        return self._points(series.x, series.y)

    def band(self, series: Series) -> str:
        """Returns the `points` of an SVG polygon: out along y + spread, back along y − spread."""
        x = np.asarray(series.x, float)
        y = np.asarray(series.y, float)
        spread = np.asarray(series.spread, float)
        upper, lower = y + spread, y - spread
        return self._points(np.concatenate([x, x[::-1]]), np.concatenate([upper, lower[::-1]]))

    def dots(self, series: Series) -> list[tuple[float, float, float]]:
        """Returns the SVG x, y and radius of each distinct dot. A line of one point is a dot."""
        is_line = series.radii is None and np.isfinite(np.asarray(series.y, float)).sum() > 1
        if is_line:
            return []
        across, down = self._in_svg(series.x, series.y)
        radii = _DOT_RADIUS if series.radii is None else series.radii
        dots = np.column_stack([across, down, np.broadcast_to(radii, across.shape)])
        defined = dots[np.isfinite(dots).all(axis=1)]
        return [tuple(dot) for dot in np.unique(defined.round(1), axis=0)]

    def _in_svg(
        self, x: ArrayLike, y: ArrayLike
    ) -> tuple[Float[np.ndarray, " N"], Float[np.ndarray, " N"]]:
        """Returns values as places in a square of 100, where y runs downwards."""
        return self.x.place(x), 100 - self.y.place(y)

    def _points(self, x: ArrayLike, y: ArrayLike) -> str:
        """Returns values as SVG `points`, without those whose y is undefined."""
        points = zip(*self._in_svg(x, y), strict=True)
        return " ".join(f"{across:g},{down:.4g}" for across, down in points if np.isfinite(down))


def _round_numbers() -> Iterator[int]:
    """Yields 1, 2, 5, 10, 20, 50, and so on without end."""
    for exponent in itertools.count():
        for digit in 1, 2, 5:
            yield digit * 10**exponent
