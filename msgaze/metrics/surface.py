"""What a map needs once, whoever is scored against it: its moments and its ranks."""

from typing import NamedTuple

import numpy as np

from msgaze.maps.values import check_finite
from msgaze.metrics import _kernels


class Density(NamedTuple):
    """A map as a probability distribution: (value - shift) * scale + offset."""

    shift: float
    scale: float
    offset: float

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return (values.astype(np.float64) - self.shift) * self.scale + self.offset


class Surface:
    """A plane with its extremes and moments. `what` names it in errors."""

    def __init__(self, plane: np.ndarray, what: str) -> None:
        exact = np.float32 if np.can_cast(plane.dtype, np.float32) else np.float64
        self._survey(np.ascontiguousarray(plane, exact))
        if not 1e-25 < (max(-self.low, self.high) or 1) < 1e25:
            # No metric depends on a map's scale, and a power of two changes no tie.
            exponent = np.frexp(max(-self.low, self.high))[1]
            self._survey(np.ldexp(self.plane, -exponent))
        check_finite(self.plane, what, self.mass)

    def _survey(self, plane: np.ndarray) -> None:
        self.plane = plane if plane.flags.writeable else plane.copy()  # numba would compile again.
        self.flat, self.size = self.plane.reshape(-1), plane.size
        self.lows, self.highs, self.low, self.high, self.mass, squares = _kernels.survey(self.plane)
        self.constant = self.low == self.high
        above = self.mass / self.size
        self.mean = self.low + above
        self.deviation = 0.0 if self.constant else max(squares / self.size - above * above, 0.0) ** 0.5

    def density(self, stretch: bool = False, uniform_share: float = 0.0) -> Density:
        """Shifted to a minimum of 0 where it is negative, or always with `stretch`. All zeros are uniform."""
        shift = self.low if stretch or self.low < 0 else 0.0
        total = 0.0 if self.constant else self.mass + (self.low - shift) * self.size
        if total <= 0:
            return Density(self.low, 0.0, 1 / self.size)
        return Density(shift, (1 - uniform_share) / total, uniform_share / self.size)

    def levels(self) -> np.ndarray:
        """The values at which the map, stretched to 0..1, reaches 0, 0.1, ... 1."""
        # 8-bit maps have many pixels exactly on a level. A slack of float32's rounding keeps them there
        # in every type that the map may have been saved in.
        span = self.high - self.low
        slack = 2.0**-22 * min(max(-self.low, self.high), 256 * span)
        return (self.low + np.arange(11) / 10 * span - slack).astype(self.plane.dtype)


class Ranks:
    """How a map's pixels fall around some values of interest, the cuts.

    Tallies have a slot for each cut (2k + 1) and for each gap below, between and above them (2k).
    """

    def __init__(self, surface: Surface, values: np.ndarray) -> None:
        self.surface = surface
        self.cuts, self.of_values = _kernels.distinct(values, values.argsort())
        self._table = _kernels.lookup_table(self.cuts)

    def all_pixels(self) -> np.ndarray:
        s = self.surface
        return _kernels.count_pixels(s.plane, s.lows, s.highs, self.cuts, *self._table)

    def weighted(self, pixels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The tally (slot, column) of chosen pixels."""
        return _kernels.weigh_pixels(self.surface.flat, pixels, weights, self.cuts, *self._table)
